//! The command line: one file per command, and the flags that they share.

mod autotune;
mod bench;
mod bindings;
mod collect;
mod emit;
mod evaluate;
mod flags;
mod run;
mod schedule;
mod train;
mod trials;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use loopwright_autoscheduler::worker;

/// Finds fast CPU schedules for image and tensor pipelines
#[derive(Debug, Parser)]
#[command(name = "loopwright", version, after_help = EXAMPLE)]
enum Command {
    Run(run::Run),
    Schedule(schedule::Search),
    Autotune(autotune::Autotune),
    Bench(bench::Bench),
    Emit(emit::Emission),
    Collect(collect::Collect),
    Train(train::Train),
    Evaluate(evaluate::Evaluate),
    /// Tries schedules for `autotune` and `collect`, which start it
    #[command(name = worker::SUBCOMMAND, hide = true)]
    Worker,
}

const EXAMPLE: &str = "Example:
  loopwright run unsharp.lw --input photo=coffee.png --output sharp=sharp.png";

/// Runs the command that this process's arguments name.
pub fn command_line() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(command) => command.execute(),
        Command::Schedule(command) => command.execute(),
        Command::Autotune(command) => command.execute(),
        Command::Bench(command) => command.execute(),
        Command::Emit(command) => command.execute(),
        Command::Collect(command) => command.execute(),
        Command::Train(command) => command.execute(),
        Command::Evaluate(command) => command.execute(),
        Command::Worker => worker::serve(),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        usage.exit();
    }
    tell(&format!("error: {error:#}"));
    ExitCode::FAILURE
}

/// Writes a result. A reader that has gone away, as `head` does, is no failure.
fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

fn warn(message: &str) {
    tell(&format!("warning: {message}"));
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
fn tell(line: &str) {
    let _ = writeln!(io::stderr(), "{}", line.trim_end());
}
