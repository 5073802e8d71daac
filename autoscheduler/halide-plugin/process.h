// Child processes, and lines of text between them and this one.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace loopwright {

// A child whose standard input and output are a socket. It is killed when this goes.
class Process {
public:
    // Starts a program, whose standard error goes to the file `errors`. `failure` says why it could not.
    Process(std::vector<std::string> command, const std::string &errors);
    // Has a copy of this process send the line that `work` gives.
    explicit Process(const std::function<std::string()> &work);
    ~Process();
    Process(const Process &) = delete;
    Process &operator=(const Process &) = delete;

    // None once the child has ended, or if it stays silent for `seconds`.
    std::optional<std::string> receive(std::optional<double> seconds = {});
    void send(const std::string &line);

    int failure = 0;

private:
    pid_t child = 0;
    int ours = -1, theirs = -1;

    void connect();
};

}  // namespace loopwright
