//! The command line: one file per command, and the flags that they share.

mod autotune;
mod bench;
mod bindings;
mod buffers;
mod calibrate;
mod collect;
mod compile;
mod emit;
mod evaluate;
mod explain;
mod export;
mod flags;
mod plug_in;
mod probe;
mod report;
mod run;
mod schedule;
mod toolchain;
mod train;
mod trials;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use loopwright_autoscheduler::worker;

pub use flags::show_seconds;

/// Finds fast CPU schedules for image and tensor pipelines
#[derive(Debug, Parser)]
#[command(name = "loopwright", version, after_help = EXAMPLE)]
enum Command {
    Run(run::Run),
    Schedule(schedule::Search),
    Autotune(autotune::Autotune),
    Bench(bench::Bench),
    Explain(explain::Explain),
    Emit(emit::Emission),
    Compile(compile::Compile),
    Probe(probe::Probe),
    Calibrate(calibrate::Calibrate),
    Collect(collect::Collect),
    Train(train::Train),
    Evaluate(evaluate::Evaluate),
    Report(report::Report),
    Export(export::Export),
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(loopwright completions bash)")]
    Completions {
        shell: Shell,
    },
    /// Schedules for the Halide plug-in, which starts it
    #[command(hide = true)]
    PlugIn(plug_in::PlugIn),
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
        Command::Probe(command) => command.execute(),
        Command::Calibrate(command) => command.execute(),
        Command::Collect(command) => command.execute(),
        Command::Train(command) => command.execute(),
        Command::Evaluate(command) => command.execute(),
        Command::Explain(command) => command.execute(),
        Command::Compile(command) => command.execute(),
        Command::Report(command) => command.execute(),
        Command::Export(command) => command.execute(),
        Command::Completions { shell } => print_completions(shell),
        Command::PlugIn(command) => command.execute(),
        Command::Worker => worker::serve(),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        usage.exit();
    }
    tell(&format!("error: {error:#}"));
    ExitCode::FAILURE
}

fn print_completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "loopwright", &mut script);
    print(&String::from_utf8(script)?)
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
