#include "trial.h"

#include <chrono>
#include <random>

#include "describe.h"
#include "heap.h"
#include "process.h"

using namespace Halide;

namespace loopwright {
namespace {

constexpr double TIMING_SECONDS = 0.3;
constexpr int FEWEST_RUNS = 3;

// Laid out in the order that the constant strides of `like` give.
Buffer<> allocate(const Parameter &like, const json &shape) {
    std::vector<int> mins, extents, order;
    for (const json &range : shape) {
        order.push_back(mins.size());
        mins.push_back(range.at("min"));
        extents.push_back(range.at("extent"));
    }
    const auto stride = [&](int dim) { return Internal::as_const_int(like.stride_constraint(dim)).value_or(INT64_MAX); };
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return stride(a) < stride(b); });
    Buffer<> buffer(like.type(), extents, order);
    buffer.set_min(mins);
    return buffer;
}

template<typename T>
void fill(Buffer<> &buffer, const std::function<T()> &next) {
    std::generate_n(static_cast<T *>(buffer.data()), buffer.size_in_bytes() / sizeof(T), next);
}

// Floats lie between 0 and 1.
void randomize(Buffer<> &buffer) {
    std::mt19937 bits;
    const auto unit = [&] { return bits() * 0x1p-32; };
    const Type type = buffer.type();
    type == Float(64)    ? fill<double>(buffer, unit)
    : type == Float(32)  ? fill<float>(buffer, unit)
    : type == Float(16)  ? fill<float16_t>(buffer, [&] { return float16_t(unit()); })
    : type == BFloat(16) ? fill<bfloat16_t>(buffer, [&] { return bfloat16_t(unit()); })
                         : fill<uint8_t>(buffer, [&] { return bits() & (type.is_bool() ? 1 : 255); });
}

// Binds every parameter, and returns the buffers for the outputs.
Realization bind(const Pipeline &pipeline, Names &names, const json &shapes) {
    std::vector<Buffer<>> results;
    std::set<std::string> outputs;
    for (const Func &output : pipeline.outputs()) {
        outputs.insert(output.name());
        for (const Parameter &element : output.function().output_buffers()) {
            results.push_back(allocate(element, shapes.at(output.name())));
        }
    }
    for (auto &[name, parameter] : names.buffers) {
        if (!outputs.count(name)) {
            Buffer<> input = allocate(parameter, shapes.at(name));
            randomize(input);
            parameter.set_buffer(input);
        }
    }
    for (auto &[name, scalar] : names.scalars) {
        Func value;
        value() = cast(scalar.type(), typical_value(scalar));
        halide_scalar_value_t bits;
        const Buffer<> computed = value.realize();
        std::memcpy(&bits.u, computed.data(), scalar.type().bytes());
        scalar.set_scalar(scalar.type(), bits);
    }
    return Realization(std::move(results));
}

Pipeline compiled(const Pipeline &pipeline, const Target &target) {
    Pipeline scheduled(pipeline.outputs(), pipeline.requirements());
    scheduled.compile_jit(target);
    scheduled.jit_handlers().custom_malloc = [](JITUserContext *, size_t bytes) { return take(bytes); };
    scheduled.jit_handlers().custom_free = [](JITUserContext *, void *block) { give_back(block); };
    return scheduled;
}

double fastest_run(Pipeline pipeline, const Target &target, Realization &results) {
    using Clock = std::chrono::steady_clock;
    double fastest = INFINITY, total = 0;
    for (int run = 0; run < FEWEST_RUNS || total < TIMING_SECONDS; run++) {
        const auto start = Clock::now();
        pipeline.realize(results, target);
        const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
        fastest = std::min(fastest, seconds), total += seconds;
    }
    return fastest;
}

// A child would wait for the threads of the runtime's pool, which it does not inherit. They start again when needed.
void stop_thread_pool(const Target &target) {
    for (const Internal::JITModule &runtime : Internal::JITSharedRuntime::get(nullptr, target, false)) {
        if (void *stop = runtime.find_symbol_by_name("halide_shutdown_thread_pool").address) {
            reinterpret_cast<void (*)()>(stop)();
        }
    }
}

// `target`, less what concerns linking and devices.
Target for_jit(Target target) {
    target.set_features({Target::NoRuntime, Target::CPlusPlusMangling, Target::Profile, Target::Debug, Target::CUDA,
                         Target::OpenCL, Target::Metal, Target::Vulkan, Target::D3D12Compute, Target::WebGPU},
                        false);
    return target.with_feature(Target::JIT);
}

}  // namespace

json trial(const Pipeline &pipeline, const Target &target, Names &names, const json &request) {
    stop_thread_pool(for_jit(target));
    Process child([&] {
        for (const json &call : request.at("calls")) {
            apply(call, names);
        }
        Realization results = bind(pipeline, names, request.at("sizes").at("buffers"));
        Pipeline scheduled = compiled(pipeline, for_jit(target));
        return json(on_a_new_heap([&] { return fastest_run(scheduled, for_jit(target), results); })).dump();
    });
    return json::parse(child.receive(request.at("limit").get<double>()).value_or("null"));
}

}  // namespace loopwright
