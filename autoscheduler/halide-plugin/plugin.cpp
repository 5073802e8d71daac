// The Halide autoscheduler `Loopwright`. It hands the pipeline to the executable, and applies the answer.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <iomanip>

#include "calls.h"

using namespace Halide;

namespace loopwright {
namespace {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words &rest) {
    first.insert(first.end(), rest.begin(), rest.end());
    return first;
}

std::string contents(const Internal::TemporaryFile &file) {
    const std::vector<char> bytes = Internal::read_entire_file(file.pathname());
    return {bytes.begin(), bytes.end()};
}

// What the executable prints for `arguments`. Its complaint becomes Halide's error.
std::string run(const Words &arguments) {
    const char *chosen = std::getenv("LOOPWRIGHT");
    Words words = Words{chosen && *chosen ? chosen : "loopwright"} + arguments;
    std::vector<char *> argv;
    for (std::string &word : words) {
        argv.push_back(word.data());
    }
    argv.push_back(nullptr);

    const Internal::TemporaryFile out("loopwright", ".out"), err("loopwright", ".err");
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, out.pathname().c_str(), O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&streams, STDERR_FILENO, err.pathname().c_str(), O_WRONLY, 0);
    pid_t child = 0;
    const int error = posix_spawnp(&child, argv[0], &streams, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&streams);
    _halide_user_assert(error == 0) << "cannot start '" << words[0] << "': " << std::strerror(error)
                                    << "\nPut loopwright on PATH, or set LOOPWRIGHT to its path.\n";
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    _halide_user_assert(status == 0) << "loopwright " << arguments[0] << " failed:\n" << contents(err);
    std::cerr << contents(err);
    return contents(out);
}

std::string instruction_set(const Target &target) {
    _halide_user_assert(target.bits == 64 && (target.arch == Target::X86 || target.arch == Target::ARM) &&
                        !target.has_gpu_feature())
        << "Loopwright schedules for x86-64 and AArch64 processors, not for " << target.to_string() << "\n";
    return target.arch == Target::ARM ? "aarch64" : target.natural_vector_size<float>() >= 16 ? "avx512" : "avx2";
}

Words target_flags(const Target &target) {
    const std::string wanted = instruction_set(target);
    const Words flags = {"--target", wanted == instruction_set(get_host_target()) ? "host" : wanted};
    return target.has_feature(Target::StrictFloat) ? flags + Words{"--strict-float"} : flags;
}

// Empty unless `e` is a constant.
std::string number(const Expr &e) {
    const Expr value = e.defined() ? Internal::simplify(Internal::substitute_var_estimates(e)) : e;
    std::ostringstream text;
    if (const auto integer = Internal::as_const_int(value)) {
        text << *integer;
    } else if (const auto natural = Internal::as_const_uint(value)) {
        text << *natural;
    } else if (const auto real = Internal::as_const_float(value)) {
        text << std::showpoint << std::setprecision(17) << *real;
    }
    return text.str();
}

// The estimates that a serialized pipeline leaves out.
Words estimate_flags(const Names &names) {
    Words flags;
    for (const auto &[name, scalar] : names.scalars) {
        std::string value = number(scalar.estimate());
        value = value.empty() && scalar.has_scalar_value() ? number(scalar.scalar_expr()) : value;
        flags.push_back("--param=" + name + "=" + (value.empty() ? "1" : value));
    }
    for (const auto &[name, buffer] : names.buffers) {
        std::string extents;
        bool is_known = buffer.dimensions() > 0;
        for (int dim = 0; dim < buffer.dimensions(); dim++) {
            const std::string extent = number(buffer.extent_constraint_estimate(dim));
            is_known &= !extent.empty();
            extents += (dim > 0 ? "x" : "") + extent;
        }
        if (is_known) {
            flags.push_back("--estimate=" + name + "=" + extents);
        }
    }
    return flags;
}

// The command that finds a schedule, with the flags for the user's parameters.
Words search_command(const AutoschedulerParams &params) {
    const std::map<std::string, std::string> flags = {
        {"parallelism", "--threads"}, {"budget", "--budget"}, {"weights", "--weights"}, {"log", "--log"}};
    Words command = {params.extra.count("budget") ? "autotune" : "schedule"};
    for (const auto &[key, value] : params.extra) {
        _halide_user_assert(flags.count(key))
            << "Loopwright has no parameter '" << key << "'. It takes parallelism, budget, weights and log.\n";
        command.push_back(flags.at(key) + "=" + value);
    }
    command.push_back("--profile=halide");
    return command;
}

void autoschedule(const Pipeline &pipeline, const Target &target, const AutoschedulerParams &params,
                  AutoSchedulerResults *results) {
    const Internal::TemporaryFile file("loopwright", ".hlpipe"), schedule("loopwright", ".schedule");
    serialize_pipeline(pipeline, file.pathname());
    Names names(pipeline);
    run(search_command(params) + Words{file.pathname(), "-o", schedule.pathname()} + target_flags(target) +
        estimate_flags(names));
    const json answer = json::parse(run({"emit", file.pathname(), "--schedule", schedule.pathname(), "--as", "json"}));
    const json &halide = answer.at("halide");
    _halide_user_assert(!halide.at("is_scheduled").get<bool>())
        << "Loopwright needs a pipeline with no schedule. Remove its directives, other than bounds and estimates.\n";
    for (const json &call : halide.at("calls")) {
        apply(call, names);
    }
    results->target = target;
    results->autoscheduler_params = params;
    results->schedule_source = halide.at("source").get<std::string>();
}

const bool is_registered = (Pipeline::add_autoscheduler("Loopwright", autoschedule), true);

}  // namespace
}  // namespace loopwright
