// scratch new|trial BLOCKS BYTES: prints the page faults of a warm run that needs so much scratch memory.
#include <sys/resource.h>

#include <cstdlib>
#include <cstring>
#include <iostream>
#include <string>
#include <vector>

#include "heap.h"

long faults() {
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

// Leaves the heap as a compiler does: with high thresholds, and a large hole.
void wear_the_heap() {
    free(malloc(16 << 20));
    void *hole = malloc(8 << 20);
    static void *pin = malloc(1 << 20);
    free(hole);
}

int main(int, char **argv) {
    std::vector<void *> blocks(std::stoul(argv[2]));
    const size_t bytes = std::stoul(argv[3]);
    const auto warm_run = [&](void *(*take)(size_t), void (*give_back)(void *)) {
        long before = 0;
        for (int run = 0; run < 4; run++) {
            before = faults();
            for (void *&block : blocks) {
                block = std::memset(take(bytes), 1, bytes);
            }
            for (void *block : blocks) {
                give_back(block);
            }
        }
        return faults() - before;
    };
    if (argv[1] == std::string("new")) {
        std::cout << warm_run(malloc, free);
    } else {
        wear_the_heap();
        std::cout << loopwright::on_a_new_heap([&] { return warm_run(loopwright::take, loopwright::give_back); });
    }
}
