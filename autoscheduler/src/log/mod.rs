//! The log of trials: JSON Lines, only ever appended to.
//!
//! It stores decisions and raw times, never features, so that old data trains new models. Lines
//! refer to each other by content hashes, so logs can be concatenated.

mod record;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use record::VERSION;
pub(crate) use record::parse_schedule;
pub use record::{Machine, Measurement, Outcome, Record, Trial, Workload};

/// No record comes near this many bytes, so a file with such a line is something else.
const LONGEST_LINE: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Line<R> {
    version: u32,
    #[serde(flatten)]
    record: R,
}

/// What some logs hold.
#[derive(Debug, Default)]
pub struct History {
    pub machines: IndexMap<String, Machine>,
    pub workloads: IndexMap<String, Workload>,
    /// By the ids of their machine and their workload, oldest first.
    trials: IndexMap<(String, String), Vec<Trial>>,
    /// About lines that were skipped.
    pub warnings: Vec<String>,
}

impl History {
    /// Reads logs, of which those that end in `.zst` are compressed.
    pub fn read(paths: &[PathBuf]) -> Result<History> {
        let mut history = History::default();
        for path in paths {
            history.read_file(path).with_context(|| format!("cannot read the log `{}`", path.display()))?;
        }
        let History { machines, workloads, trials, warnings } = &mut history;
        trials.retain(|(machine, workload), trials| {
            let is_whole = machines.contains_key(machine) && workloads.contains_key(workload);
            if !is_whole {
                warnings
                    .push(format!("skipped {} trials whose machine or pipeline is missing", trials.len()));
            }
            is_whole
        });
        Ok(history)
    }

    /// The trials whose times can be compared, with what they have in common.
    pub fn groups(&self) -> impl Iterator<Item = (&Machine, &Workload, &[Trial])> {
        (self.trials.iter()).map(|((machine, workload), trials)| {
            (&self.machines[machine], &self.workloads[workload], &trials[..])
        })
    }

    pub fn trials_of(&self, machine: &Machine, workload: &Workload) -> &[Trial] {
        self.trials.get(&(machine.id.clone(), workload.id.clone())).map_or(&[], Vec::as_slice)
    }

    fn read_file(&mut self, path: &Path) -> Result<()> {
        let file = File::open(path)?;
        file.lock_shared()?;
        let bytes: Box<dyn Read> =
            if is_compressed(path) { Box::new(zstd::Decoder::new(file)?) } else { Box::new(file) };
        let (mut reader, mut line, mut is_first) = (BufReader::new(bytes), Vec::new(), true);
        for number in 1.. {
            line.clear();
            if reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if text.is_empty() {
                continue;
            }
            match parse(text)? {
                Ok(record) => self.add(record),
                Err(_) if is_first && !starts_like_a_record(text) => {
                    bail!("it is not a Loopwright log: line {number} is no record")
                }
                Err(error) => {
                    let fault = if error.is_eof() { "torn" } else { "damaged" };
                    self.warnings.push(format!("{}:{number}: skipped a {fault} line", path.display()));
                }
            }
            is_first = false;
        }
        Ok(())
    }

    fn add(&mut self, record: Record) {
        match record {
            Record::Machine(machine) => _ = self.machines.insert(machine.id.clone(), machine),
            Record::Pipeline(workload) => _ = self.workloads.insert(workload.id.clone(), workload),
            Record::Trial(trial) => {
                self.trials.entry((trial.machine.clone(), trial.pipeline.clone())).or_default().push(trial)
            }
            Record::Unknown => {}
        }
    }
}

/// The outer error is for a record of a newer version, and the inner one for a broken line.
fn parse(text: &[u8]) -> Result<serde_json::Result<Record>> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    if let Ok(Header { version }) = serde_json::from_slice(text) {
        ensure!(
            version <= VERSION,
            "it has records of version {version}, and this Loopwright reads up to version {VERSION}\n\
             help: upgrade Loopwright, or use another log"
        );
    }
    Ok(serde_json::from_slice(text).map(|line: Line<Record>| line.record))
}

fn starts_like_a_record(text: &[u8]) -> bool {
    text.iter().zip(br#"{"version":1,"kind":"#).all(|(found, wanted)| found == wanted)
}

fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zst"))
}

/// A history that grows, and the file, if any, that keeps it.
#[derive(Debug, Default)]
pub struct Log {
    file: Option<(PathBuf, File)>,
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
        Ok(Log { history: History::read(&[path.to_owned()])?, file: Some((path.to_owned(), file)) })
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Appends trials, after the records that they refer to if those are new.
    pub fn append(&mut self, machine: &Machine, workload: &Workload, trials: &[Trial]) -> Result<()> {
        let mut records = Vec::new();
        if !self.history.machines.contains_key(&machine.id) {
            records.push(Record::Machine(machine.clone()));
        }
        if !self.history.workloads.contains_key(&workload.id) {
            records.push(Record::Pipeline(workload.clone()));
        }
        records.extend(trials.iter().cloned().map(Record::Trial));
        if let Some((path, file)) = &self.file {
            write(file, &records).with_context(|| format!("cannot write to the log `{}`", path.display()))?;
        }
        records.into_iter().for_each(|record| self.history.add(record));
        Ok(())
    }
}

fn write(mut file: &File, records: &[Record]) -> Result<()> {
    let mut text = String::new();
    for record in records {
        text += &(serde_json::to_string(&Line { version: VERSION, record })? + "\n");
    }
    file.lock()?;
    let written = end_torn_line(file).and_then(|()| file.write_all(text.as_bytes()));
    file.unlock()?;
    Ok(written?)
}

/// A writer that was killed may have left half a line, which must not swallow the next one.
fn end_torn_line(mut file: &File) -> std::io::Result<()> {
    let mut last = *b"\n";
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    if last == *b"\n" { Ok(()) } else { file.write_all(b"\n") }
}
