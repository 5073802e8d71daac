// Makes the Halide calls that `loopwright emit --as json` lists. docs/schedules.md has the format.
#pragma once

#include <nlohmann/json.hpp>

#include "Halide.h"

namespace loopwright {

using nlohmann::json;

// What the names in those calls stand for.
struct Names {
    explicit Names(const Halide::Pipeline &pipeline);

    // An input's name gives the Func that stands in for it.
    std::map<std::string, Halide::Func> funcs;
    // Those of each Func's updates before any call, as `rfactor` takes some away.
    std::map<std::string, std::vector<std::vector<Halide::RVar>>> rvars;
    // Inputs and outputs.
    std::map<std::string, Halide::Parameter> buffers;
    std::map<std::string, Halide::Parameter> scalars;
};

// A variable such as `src.extent.0`.
Halide::Expr buffer_field(const Halide::Parameter &buffer, const std::string &field, int dim);

// It knows the methods that a search uses.
void apply(const json &call, Names &names);

}  // namespace loopwright
