// A heap like that of a program which has just started.
//
// Whether `free` returns scratch memory to the system, so that each run faults it in again, can halve a schedule's
// speed. A process that has compiled hides that: its heap has holes to spare, and glibc's thresholds have risen.
#pragma once

#include <cstddef>
#include <functional>

namespace loopwright {

// The result of `measure`, which may use the two functions below, on any thread.
double on_a_new_heap(const std::function<double()> &measure);

// Aligned within a larger block, as by Halide's runtime. Null if there is no memory.
void *take(size_t bytes);
void give_back(void *aligned);

}  // namespace loopwright
