// The Halide autoscheduler `Loopwright`. It hands the pipeline to the executable, times the schedules that that
// asks about, and applies the answer. `src/commands/plug_in.rs` is the other end.
#include <dlfcn.h>

#include <cstring>
#include <filesystem>

#include "describe.h"
#include "process.h"
#include "trial.h"

using namespace Halide;

namespace loopwright {
namespace {

Words operator+(Words first, const Words &rest) {
    first.insert(first.end(), rest.begin(), rest.end());
    return first;
}

std::string contents(const Internal::TemporaryFile &file) {
    const std::vector<char> bytes = Internal::read_entire_file(file.pathname());
    return {bytes.begin(), bytes.end()};
}

// The one that `LOOPWRIGHT` names, or that was installed with this library, or that is on the path.
std::string executable() {
    if (const char *chosen = std::getenv("LOOPWRIGHT"); chosen && *chosen) {
        return chosen;
    }
    Dl_info library{};
    dladdr(reinterpret_cast<void *>(&executable), &library);
    const auto installed = std::filesystem::weakly_canonical(library.dli_fname).parent_path() / "../bin/loopwright";
    return std::filesystem::exists(installed) ? installed.string() : "loopwright";
}

Words user_flags(const AutoschedulerParams &params) {
    const std::map<std::string, std::string> known = {
        {"parallelism", "--threads"}, {"budget", "--budget"}, {"weights", "--weights"}, {"log", "--log"},
        {"machine", "--target"}};
    Words flags;
    for (const auto &[key, value] : params.extra) {
        _halide_user_assert(known.count(key))
            << "Loopwright has no parameter '" << key << "'. It takes parallelism, budget, weights, log and machine.\n";
        flags.push_back(known.at(key) + "=" + value);
    }
    return flags;
}

void autoschedule(const Pipeline &pipeline, const Target &target, const AutoschedulerParams &params,
                  AutoSchedulerResults *results) {
    const Internal::TemporaryFile file("loopwright", ".hlpipe"), errors("loopwright", ".err");
    Names names(pipeline);
    serialize_pipeline(with_constraints(pipeline, names), file.pathname());
    const Words command = Words{executable(), "plug-in", file.pathname()} + target_flags(target) + user_flags(params) +
                          estimate_flags(names);
    Process search(command, errors.pathname());
    _halide_user_assert(search.failure == 0) << "cannot start '" << command[0] << "': " << std::strerror(search.failure)
                                             << "\nPut loopwright on PATH, or set LOOPWRIGHT to its path.\n";
    const auto next = [&] {
        const std::optional<std::string> line = search.receive();
        _halide_user_assert(line) << "loopwright failed:\n" << contents(errors);
        return json::parse(*line);
    };
    json answer = next();
    for (; answer.contains("limit"); answer = next()) {
        search.send(trial(pipeline, target, names, answer).dump());
    }
    std::cerr << contents(errors);
    for (const json &call : answer.at("calls")) {
        apply(call, names);
    }
    results->target = target;
    results->autoscheduler_params = params;
    results->schedule_source = answer.at("source").get<std::string>();
}

const bool is_registered = (Pipeline::add_autoscheduler("Loopwright", autoschedule), true);

}  // namespace
}  // namespace loopwright
