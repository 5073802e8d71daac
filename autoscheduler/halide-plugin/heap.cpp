#include "heap.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <cstdint>
#include <cstdlib>
#include <future>
#include <stdexcept>

namespace loopwright {
namespace {

constexpr size_t ALIGNMENT = 128;

// Those of a second copy of the C library, which nothing else has used.
void *(*new_malloc)(size_t);
void (*new_free)(void *);

}  // namespace

double on_a_new_heap(const std::function<double()> &measure) {
    void *library = dlmopen(LM_ID_NEWLM, LIBC_SO, RTLD_NOW);
    if (!library) {
        throw std::runtime_error(dlerror());
    }
    new_malloc = reinterpret_cast<decltype(new_malloc)>(dlsym(library, "malloc"));
    new_free = reinterpret_cast<decltype(new_free)>(dlsym(library, "free"));
    // The first thread to allocate gets the main arena, which in a copy cannot shrink. So another does the work.
    new_free(new_malloc(1));
    return std::async(std::launch::async, measure).get();
}

void *take(size_t bytes) {
    char *block = static_cast<char *>(new_malloc(bytes + 2 * ALIGNMENT));
    if (!block) {
        return nullptr;
    }
    void **aligned = reinterpret_cast<void **>(block + ALIGNMENT - reinterpret_cast<uintptr_t>(block) % ALIGNMENT);
    aligned[-1] = block;
    return aligned;
}

void give_back(void *aligned) {
    new_free(static_cast<void **>(aligned)[-1]);
}

}  // namespace loopwright
