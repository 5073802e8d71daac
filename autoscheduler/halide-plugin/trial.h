// Compiles and times one schedule, in a child process, so that the pipeline itself stays as it is.
#pragma once

#include "calls.h"

namespace loopwright {

// The seconds of a run under the `calls` of `request`, at its `sizes`. Null on failure, or past its `limit`.
json trial(const Halide::Pipeline &pipeline, const Halide::Target &target, Names &names, const json &request);

}  // namespace loopwright
