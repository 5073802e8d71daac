//! What the commands that write or read logs of trials share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use loopwright_autoscheduler::deadline;
use loopwright_autoscheduler::lab::{Counts, Lab};
use loopwright_autoscheduler::log::{History, Log, Trial};
use loopwright_autoscheduler::measure::Turn;
use loopwright_autoscheduler::samples::samples;
use loopwright_cost_model::Sample;

use crate::files::Ledger;

/// Warnings about a log beyond this many are only counted.
const WARNINGS_SHOWN: usize = 5;

/// A lab whose worker is this executable.
pub fn open_lab(log: Option<&Path>) -> Result<Lab> {
    let mut log = log.map(Log::open).transpose()?.unwrap_or_default();
    warn_of_skipped(&log.take_warnings());
    deadline::heed_interruptions()?;
    Ok(Lab::new(&std::env::current_exe().context("cannot find this executable, to start a worker")?, log))
}

pub fn warn_if_interrupted() {
    if deadline::is_interrupted() {
        super::warn("interrupted; this is the result so far");
    }
}

/// A ledger that knows of the logs that a command reads.
pub fn ledger_of(logs: &[PathBuf]) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.reads("the log", logs);
    ledger
}

pub fn read_logs(paths: &[PathBuf]) -> Result<History> {
    History::read(paths).inspect(|history| warn_of_skipped(&history.warnings))
}

/// Which trials of the logs count.
#[derive(clap::Args, Debug)]
pub struct TrialFlags {
    /// Leave out the trials that another revision of the code generator timed
    #[arg(long)]
    fresh: bool,
}

/// What there is to learn from in the logs.
pub fn read_samples(paths: &[PathBuf], flags: &TrialFlags) -> Result<Vec<Sample>> {
    let mut history = History::read(paths)?;
    let _turn = Turn::to_compute()?;
    history.drop_unusable(None);
    warn_of_skipped(&history.warnings);
    let samples = samples(&history, |trial| !(flags.fresh && trial.is_stale()))?;
    ensure!(
        !(flags.fresh && samples.is_empty()),
        "no trial was timed by this revision of the code generator; leave out `--fresh`"
    );
    Ok(samples)
}

pub fn warn_of_skipped(warnings: &[String]) {
    warnings.iter().take(WARNINGS_SHOWN).for_each(|warning| super::warn(warning));
    if warnings.len() > WARNINGS_SHOWN {
        super::warn(&format!("and {} more like these", warnings.len() - WARNINGS_SHOWN));
    }
}

/// `counts` is of the last of `trials`.
pub fn warn_of_failures(counts: Counts, trials: &[Trial]) {
    let last =
        trials.iter().rfind(|trial| trial.measurement.outcome.is_failure()).filter(|_| counts.failures > 0);
    if let Some(message) = last.and_then(|trial| trial.measurement.message.as_ref()) {
        super::warn(&format!(
            "{} trials failed, which is a bug in Loopwright; the last: {message}",
            counts.failures
        ));
    }
}

/// What the log calls the pipeline in `file`.
pub fn pipeline_name(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// A bar on standard error, if that is a terminal, which goes away when it is dropped. It has no
/// thread of its own to redraw it, since that would disturb the timings.
pub fn progress_bar(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {elapsed:>4}  {msg}").expect("the template is valid");
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}
