#include "process.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace loopwright {

void Process::connect() {
    int ends[2] = {-1, -1};
    failure = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? 0 : errno;
    ours = ends[0], theirs = ends[1];
}

Process::Process(std::vector<std::string> command, const std::string &errors) {
    connect();
    std::vector<char *> argv;
    for (std::string &word : command) {
        argv.push_back(word.data());
    }
    argv.push_back(nullptr);
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, theirs, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&streams, theirs, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&streams, STDERR_FILENO, errors.c_str(), O_WRONLY, 0);
    failure = failure ? failure : posix_spawnp(&child, argv[0], &streams, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&streams);
    close(theirs);
}

Process::Process(const std::function<std::string()> &work) {
    connect();
    child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        ours = theirs;
        try {
            send(work());
        } catch (...) {
            // It must not unwind into the copy of its parent's frames. Silence tells of the failure.
        }
        _exit(0);
    }
    close(theirs);
}

Process::~Process() {
    close(ours);
    if (child > 0) {
        kill(child, SIGKILL);
        while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
        }
    }
}

std::optional<std::string> Process::receive(std::optional<double> seconds) {
    const int milliseconds = seconds ? static_cast<int>(std::min<double>(*seconds * 1e3, INT_MAX)) : -1;
    std::string line;
    // Neither side sends a second line before it has an answer to the first.
    while (line.empty() || line.back() != '\n') {
        pollfd readable{ours, POLLIN, 0};
        char bytes[4096];
        const int ready = poll(&readable, 1, milliseconds);
        const ssize_t count = ready > 0 ? read(ours, bytes, sizeof bytes) : ready;
        if (count > 0) {
            line.append(bytes, count);
        } else if (count == 0 || errno != EINTR) {
            return {};
        }
    }
    return line;
}

void Process::send(const std::string &line) {
    ::send(ours, (line + "\n").data(), line.size() + 1, MSG_NOSIGNAL);
}

}  // namespace loopwright
