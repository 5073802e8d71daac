// Tells `loopwright` all that Halide knows of a pipeline and a target.
#pragma once

#include "calls.h"

namespace loopwright {

using Words = std::vector<std::string>;

// The same pipeline, with the constraints on its buffers as requirements, since only those are serialized.
Halide::Pipeline with_constraints(const Halide::Pipeline &pipeline, const Names &names);

// The estimates that a serialized pipeline leaves out.
Words estimate_flags(const Names &names);

Words target_flags(const Halide::Target &target);

// The estimate of a scalar, or else its present value, or else 1. It is within the scalar's range.
Halide::Expr typical_value(const Halide::Parameter &scalar);

}  // namespace loopwright
