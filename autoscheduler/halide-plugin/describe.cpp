#include "describe.h"

#include <iomanip>

using namespace Halide;

namespace loopwright {
namespace {

// `e` at the estimates.
Expr estimated(const Expr &e) {
    return e.defined() ? Internal::simplify(Internal::substitute_var_estimates(e)) : e;
}

// Empty unless `value` is a number.
std::string number(const Expr &value) {
    std::ostringstream text;
    if (const auto integer = Internal::as_const_int(value)) {
        text << *integer;
    } else if (const auto natural = Internal::as_const_uint(value)) {
        text << *natural;
    } else if (const auto real = Internal::as_const_float(value); real && !std::isnan(*real)) {
        text << std::showpoint << std::setprecision(17) << *real;
    }
    return text.str();
}

// Empty unless every extent has an estimate.
std::string shape(const Parameter &buffer) {
    std::string text;
    for (int dim = 0; dim < buffer.dimensions(); dim++) {
        const auto extent = Internal::as_const_int(estimated(buffer.extent_constraint_estimate(dim)));
        const int64_t min = Internal::as_const_int(estimated(buffer.min_constraint_estimate(dim))).value_or(0);
        if (!extent) {
            return "";
        }
        text += (dim > 0 ? "x" : "") + std::to_string(min) + ".." + std::to_string(min + *extent);
    }
    return text;
}

// The one of ours that has vectors of the target's width.
std::string instruction_set(const Target &target) {
    const int bytes = 4 * target.natural_vector_size<float>();
    return bytes >= 64 ? "avx512" : bytes == 32 ? "avx2" : target.arch == Target::X86 ? "sse2" : "aarch64";
}

bool runs_here(const Target &target) {
    const Target host = get_host_target();
    const Target::Feature vectors[] = {
        Target::SSE41,         Target::AVX,          Target::AVX2,           Target::FMA,
        Target::FMA4,          Target::F16C,         Target::AVXVNNI,        Target::AVX512,
        Target::AVX512_KNL,    Target::AVX512_Zen4,  Target::AVX512_Skylake, Target::AVX512_Cannonlake,
        Target::AVX512_Zen5,   Target::AVX10_1,      Target::X86APX,         Target::AVX512_SapphireRapids,
        Target::ARMDotProd,    Target::ARMFp16,      Target::SVE,            Target::SVE2};
    const auto is_missing = [&](Target::Feature it) { return target.has_feature(it) && !host.has_feature(it); };
    return std::tie(target.os, target.arch, target.bits) == std::tie(host.os, host.arch, host.bits) &&
           std::none_of(std::begin(vectors), std::end(vectors), is_missing);
}

}  // namespace

Pipeline with_constraints(const Pipeline &pipeline, const Names &names) {
    Pipeline copy(pipeline.outputs(), pipeline.requirements());
    for (const auto &[name, buffer] : names.buffers) {
        const auto require = [&, &buffer = buffer](const char *field, int dim, const Expr &value) {
            if (value.defined()) {
                copy.add_requirement(buffer_field(buffer, field, dim) == value);
            }
        };
        for (int dim = 0; dim < buffer.dimensions(); dim++) {
            require("min", dim, buffer.min_constraint(dim));
            require("extent", dim, buffer.extent_constraint(dim));
            // Dense rows are the rule in both compilers, and strides that are not constant change no choice.
            const Expr stride = buffer.stride_constraint(dim);
            if (stride.defined() && Internal::is_const(stride) && !(dim == 0 && Internal::is_const_one(stride))) {
                require("stride", dim, stride);
            }
        }
    }
    return copy;
}

Expr typical_value(const Parameter &scalar) {
    Expr value = estimated(scalar.estimate());
    if (number(value).empty() && scalar.has_scalar_value()) {
        value = scalar.scalar_expr();
    }
    value = number(value).empty() ? Internal::make_one(scalar.type()) : value;
    for (const auto &[end, is_least] : {std::pair(scalar.min_value(), true), std::pair(scalar.max_value(), false)}) {
        if (const Expr limit = estimated(end); !number(limit).empty()) {
            value = Internal::simplify(is_least ? max(value, limit) : min(value, limit));
        }
    }
    return value;
}

Words estimate_flags(const Names &names) {
    Words flags;
    for (const auto &[name, scalar] : names.scalars) {
        flags.push_back("--param=" + name + "=" + number(typical_value(scalar)));
    }
    for (const auto &[name, buffer] : names.buffers) {
        if (const std::string text = shape(buffer); !text.empty()) {
            flags.push_back("--estimate=" + name + "=" + text);
        }
    }
    return flags;
}

Words target_flags(const Target &target) {
    const bool is_here = runs_here(target);
    const std::string wanted = instruction_set(target);
    Words flags = {"--target", is_here && wanted == instruction_set(get_host_target()) ? "host" : wanted};
    if (!is_here) {
        flags.push_back("--cross");
    }
    if (target.has_feature(Target::StrictFloat)) {
        flags.push_back("--strict-float");
    }
    return flags;
}

}  // namespace loopwright
