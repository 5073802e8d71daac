// Prints the first row of the generator's result, on a picture of ones that is just large enough.
#include <cstdio>

#include "HalideBuffer.h"
#include "box.h"

using Halide::Runtime::Buffer;

extern "C" int twice(int value) {
    return 2 * value;
}

extern "C" int negate(halide_buffer_t *from, void *, halide_buffer_t *to) {
    if (from->is_bounds_query()) {
        for (int dim = 0; dim < 2; dim++) {
            from->dim[dim].min = to->dim[dim].min, from->dim[dim].extent = to->dim[dim].extent;
        }
    } else if (!to->is_bounds_query()) {
        Buffer<int> source(*from), result(*to);
        result.for_each_element([&](int x, int y) { result(x, y) = -source(x, y); });
    }
    return 0;
}

int main() {
    Buffer<uint8_t> photo(7, 9);
    Buffer<int> result(3, 5);
    const int error = box(photo.fill(1), 7, nullptr, result);
    std::printf("%d %d %d\n", result(0, 0), result(1, 0), result(2, 0));
    return error;
}
