//! The `loopwright` executable. The commands live in the library, beside the code they share with its API.

fn main() -> std::process::ExitCode {
    loopwright::command_line()
}
