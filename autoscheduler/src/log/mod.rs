//! The log of trials: JSON Lines, only ever appended to.
//!
//! It stores decisions and raw times, never features, so that old data trains new models. Lines
//! refer to each other by content hashes, so logs can be concatenated.

mod record;
mod shared;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use record::VERSION;
pub use record::{Machine, Measurement, Outcome, Record, Trial, Workload};
pub(crate) use record::{content_id, parse_schedule};
pub use shared::Log;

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

    /// Drops, with a warning, the trials whose pipeline or schedule is damaged, and so cannot be learned from.
    /// Checking takes time, so `only` may name the one workload that matters.
    pub fn drop_unusable(&mut self, only: Option<&Workload>) {
        let History { workloads, trials, warnings, .. } = self;
        let faults = trials.par_iter_mut().filter_map(|((_, id), trials)| {
            let workload = workloads.get(id).filter(|_| only.is_none_or(|only| only.id == *id))?;
            let count = trials.len();
            let pipeline = workload.pipeline().ok();
            trials.retain(|trial| {
                trial.measurement.best_seconds().is_none()
                    || pipeline.as_ref().is_some_and(|it| trial.is_legal_for(it))
            });
            (trials.len() < count)
                .then(|| format!("skipped {} damaged trials of `{}`", count - trials.len(), workload.name))
        });
        warnings.par_extend(faults);
    }

    /// Drops the trials of a workload that another revision of the code generator timed.
    fn drop_stale(&mut self, workload: &Workload) {
        let own = self.trials.iter_mut().filter(|((_, id), _)| *id == workload.id);
        own.for_each(|(_, trials)| trials.retain(|trial| !trial.is_stale()));
    }

    /// The trials whose times can be compared, with what they have in common.
    pub fn groups(&self) -> impl Iterator<Item = (&Machine, &Workload, &[Trial])> {
        (self.trials.iter()).filter_map(|((machine, workload), trials)| {
            Some((self.machines.get(machine)?, self.workloads.get(workload)?, &trials[..]))
        })
    }

    pub fn trials_of(&self, machine: &Machine, workload: &Workload) -> &[Trial] {
        self.trials.get(&(machine.id.clone(), workload.id.clone())).map_or(&[], Vec::as_slice)
    }

    fn read_file(&mut self, path: &Path) -> Result<()> {
        let file = File::open(path)?;
        file.lock_shared()?;
        match is_compressed(path) {
            true => self.read_lines(zstd::Decoder::new(file)?, path, &mut 0),
            false => self.read_lines(file, path, &mut 0),
        }
    }

    /// `number` counts the lines that have been read of the file at `path`.
    fn read_lines(&mut self, bytes: impl Read, path: &Path, number: &mut usize) -> Result<()> {
        let (mut reader, mut line, mut is_first) = (BufReader::new(bytes), Vec::new(), *number == 0);
        loop {
            line.clear();
            if reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            *number += 1;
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
    }

    fn add(&mut self, record: Record) {
        match record {
            Record::Machine(mut machine) => {
                machine.target.probes.take_if(|probes| probes.implausible().is_some());
                if self.lacks(&machine) {
                    self.machines.insert(machine.id.clone(), machine);
                }
            }
            Record::Pipeline(workload) => _ = self.workloads.insert(workload.id.clone(), workload),
            Record::Trial(trial) => {
                self.trials.entry((trial.machine.clone(), trial.pipeline.clone())).or_default().push(trial)
            }
            Record::Unknown => {}
        }
    }

    /// Whether the record of `machine` would add anything: the machine itself, or its first probes.
    fn lacks(&self, machine: &Machine) -> bool {
        let has_probes = |machine: &Machine| machine.target.probes.is_some();
        self.machines.get(&machine.id).is_none_or(|known| has_probes(machine) && !has_probes(known))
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
