//! A log that is being written, perhaps by several runs at once.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::record::VERSION;
use super::{History, Line, Machine, Record, Trial, Workload, is_compressed};

/// A history that grows, and the file, if any, that keeps it.
#[derive(Debug, Default)]
pub struct Log {
    /// Its position is just past the last line that is in the history.
    file: Option<(PathBuf, File)>,
    lines: usize,
    history: History,
}

impl Log {
    /// Reads the log at `path`, which is created if there is none, and goes on from its end.
    pub fn open(path: &Path) -> Result<Log> {
        let shown = path.display();
        ensure!(
            !is_compressed(path),
            "cannot append to the compressed log `{shown}`\nhelp: unpack it with `zstd -d`, or name a new log"
        );
        let file = File::options().read(true).append(true).create(true).open(path);
        let file = file.with_context(|| format!("cannot open the log `{shown}`"))?;
        let mut log = Log { file: Some((path.to_owned(), file)), ..Log::default() };
        log.catch_up()?;
        Ok(log)
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Leaves the trials of `workload` that a run can go on from: not damaged, and not stale.
    pub fn drop_unusable(&mut self, workload: &Workload) {
        self.history.drop_stale(workload);
        self.history.drop_unusable(Some(workload));
    }

    /// About what was skipped since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.history.warnings)
    }

    /// Takes in what other runs have appended.
    pub fn catch_up(&mut self) -> Result<()> {
        self.extend(|_| Vec::new())
    }

    /// Appends trials, after the records that they refer to if those are new. A trial is left out if
    /// another run has just logged the same schedule with the same outcome.
    pub fn append(&mut self, machine: &Machine, workload: &Workload, trials: &[Trial]) -> Result<()> {
        let known = self.history.trials_of(machine, workload).len();
        self.extend(|history| {
            let new_machine = history.lacks(machine).then(|| Record::Machine(machine.clone()));
            let new_workload =
                (!history.workloads.contains_key(&workload.id)).then(|| Record::Pipeline(workload.clone()));
            let is_new = |trial: &&Trial| {
                let mut others = history.trials_of(machine, workload)[known..].iter();
                !others.any(|it| {
                    (&it.schedule, it.measurement.outcome) == (&trial.schedule, trial.measurement.outcome)
                })
            };
            let trials = trials.iter().filter(is_new).cloned().map(Record::Trial);
            new_machine.into_iter().chain(new_workload).chain(trials).collect()
        })
    }

    /// Under one lock, reads to the end of the file and appends the `records` for the history as it is then.
    fn extend(&mut self, records: impl FnOnce(&History) -> Vec<Record>) -> Result<()> {
        let Log { file, lines, history } = self;
        let records = match file {
            None => records(history),
            Some((path, file)) => {
                let failure = |verb: &str| format!("cannot {verb} the log `{}`", path.display());
                file.lock().with_context(|| failure("lock"))?;
                let written =
                    history.read_lines(&*file, path, lines).with_context(|| failure("read")).and_then(|()| {
                        let records = records(history);
                        write(file, &records).with_context(|| failure("write to")).map(|()| records)
                    });
                file.unlock()?;
                written?
            }
        };
        *lines += records.len();
        records.into_iter().for_each(|record| history.add(record));
        Ok(())
    }
}

fn write(mut file: &File, records: &[Record]) -> Result<()> {
    let mut text = String::new();
    for record in records {
        text += &(serde_json::to_string(&Line { version: VERSION, record })? + "\n");
    }
    if !text.is_empty() {
        end_torn_line(file)?;
        file.write_all(text.as_bytes())?;
    }
    Ok(())
}

/// A writer that was killed may have left half a line, which must not swallow the next one.
fn end_torn_line(mut file: &File) -> std::io::Result<()> {
    let mut last = *b"\n";
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    if last == *b"\n" { Ok(()) } else { file.write_all(b"\n") }
}
