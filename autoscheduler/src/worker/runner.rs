//! The parent's side: turns schedules into measurements, whatever becomes of the worker.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use loopwright_core::ir::Buffer;

use super::process::Process;
use super::protocol::{Baseline, Fault, Load, Reply, Request};
use crate::deadline::{Deadline, Deadlines};
use crate::log::{Machine, Measurement, Outcome, Workload};
use crate::measure::{Effort, Timings, Turn};

/// Compiling or running times out at this multiple of the plain schedule's time, plus the slack.
const PATIENCE: f64 = 10.0;
const COMPILE_SLACK: Duration = Duration::from_secs(5);
const RUN_SLACK: Duration = Duration::from_secs(2);
/// A shorter run is slowed by cold caches for several repeats, so its checked run confirms nothing.
const LONG_RUN_SECONDS: f64 = 0.02;
/// The plain schedule has nothing to be compared with.
const LOAD_LIMIT: Duration = Duration::from_secs(600);
/// Workers that may die in a row with no trial to blame.
const RESTARTS: usize = 3;

/// What a [`Runner`] tries schedules on.
#[derive(Clone, Debug)]
pub struct Job {
    pub machine: Machine,
    pub workload: Workload,
    /// With none, they are random.
    pub inputs: Option<Vec<Buffer>>,
    pub seed: u64,
}

/// The plain schedule failed, so that there is nothing to check other schedules against.
#[derive(Debug, thiserror::Error)]
#[error("cannot run the pipeline with the plain schedule: {message}")]
pub struct Unusable {
    pub outcome: Outcome,
    pub message: String,
}

/// Where trials take place: in a [`Runner`], or in those of other hosts.
pub trait Bench: Send {
    /// Turns to another job, and gives the interpreter some time to confirm the plain schedule's output.
    /// The error is an [`Unusable`] where the job is at fault.
    fn load(&mut self, job: Job, interpret_within: Duration) -> Result<Baseline>;

    /// Compiles distinct `schedules` on all cores, then checks and times them with the machine to
    /// themselves. They take turns of `effort` each, so that a slow spell of the machine hits all
    /// alike. Each has the least number of `turns`, and more until a second turn confirms its fastest.
    /// Those that are not reached in time have no measurement.
    fn measure(
        &mut self,
        schedules: &[String],
        effort: Effort,
        turns: RangeInclusive<usize>,
        deadlines: Deadlines,
    ) -> Result<Vec<Option<Measurement>>>;

    fn hosts(&self) -> usize {
        1
    }
}

/// Keeps a worker alive from one trial to the next, and replaces it when it fails.
pub struct Runner {
    executable: PathBuf,
    process: Option<Process>,
    job: Option<Job>,
    baseline: Baseline,
}

impl Bench for Runner {
    fn load(&mut self, job: Job, interpret_within: Duration) -> Result<Baseline> {
        let _turn = Turn::to_compute()?;
        self.job = Some(job);
        self.baseline = self.send_job(Some(interpret_within))?;
        Ok(self.baseline)
    }

    fn measure(
        &mut self,
        schedules: &[String],
        effort: Effort,
        turns: RangeInclusive<usize>,
        deadlines: Deadlines,
    ) -> Result<Vec<Option<Measurement>>> {
        let entries = schedules.iter().map(|schedule| Entry { schedule, ..Entry::default() }).collect();
        let mut batch = Batch { entries, effort, turns, deadlines, together: schedules.len() };
        let mut restarts = 0;
        while !batch.pending().is_empty() && !deadlines.to_start.has_passed() {
            let before = batch.pending().len();
            let mut process = self.take_process()?;
            let baseline = self.baseline;
            let is_alive = batch.compile(&mut process, baseline)? && batch.time(&mut process, baseline)?;
            self.process = is_alive.then_some(process);
            restarts = if is_alive || batch.pending().len() < before { 0 } else { restarts + 1 };
            if restarts > RESTARTS {
                bail!(
                    "the worker keeps dying between trials\nhelp: see whether the machine is out of memory"
                );
            }
        }
        Ok(batch.entries.into_iter().map(Entry::into_measurement).collect())
    }
}

impl Runner {
    /// `executable` must call [`serve`](super::serve) when given [`SUBCOMMAND`](super::SUBCOMMAND).
    pub fn new(executable: &Path) -> Runner {
        Runner { executable: executable.to_owned(), process: None, job: None, baseline: Baseline::default() }
    }

    fn take_process(&mut self) -> Result<Process> {
        if self.process.is_none() {
            let _turn = Turn::to_compute()?;
            self.send_job(None)?;
        }
        self.process.take().context("there is no worker")
    }

    /// A failure gets a second chance in a new worker, since the old one may have died of anything.
    fn send_job(&mut self, interpret_within: Option<Duration>) -> Result<Baseline> {
        match self.send_job_once(interpret_within)? {
            Err(Fault { outcome: Outcome::Crash, .. }) => self.send_job_once(interpret_within)?,
            other => other,
        }
        .map_err(|Fault { outcome, message }| Unusable { outcome, message }.into())
    }

    fn send_job_once(&mut self, interpret_within: Option<Duration>) -> Result<Result<Baseline, Fault>> {
        let Job { machine, workload, inputs, seed } = self.job.as_ref().context("no job is loaded")?;
        let mut process = self.process.take().map_or_else(|| Process::spawn(&self.executable), Ok)?;
        let describe = |input: &Buffer| (input.element(), input.shape().to_vec());
        let load = Load {
            machine: machine.clone(),
            workload: workload.clone(),
            seed: *seed,
            inputs: inputs.as_ref().map(|inputs| inputs.iter().map(describe).collect()),
            interpret_within,
        };
        let payload: Vec<&[u8]> = inputs.iter().flatten().map(Buffer::bytes).collect();
        process.send(&Request::Load(Box::new(load)), &payload);
        Ok(process.receive("loading", LOAD_LIMIT).and_then(|reply| match reply {
            Reply::Loaded(baseline) => {
                self.process = Some(process);
                Ok(baseline)
            }
            other => Err(unexpected(&other)),
        }))
    }
}

fn unexpected(reply: &Reply) -> Fault {
    Fault::new(Outcome::Crash, format!("the worker unexpectedly said {reply:?}"))
}

fn limit(slack: Duration, usual_seconds: f64) -> Duration {
    slack + Duration::from_secs_f64(PATIENCE * usual_seconds)
}

struct Batch<'a> {
    entries: Vec<Entry<'a>>,
    effort: Effort,
    turns: RangeInclusive<usize>,
    deadlines: Deadlines,
    /// How many are compiled at once.
    together: usize,
}

#[derive(Default)]
struct Entry<'a> {
    schedule: &'a str,
    compile_seconds: Option<f64>,
    /// Whether the present worker has its kernel.
    is_ready: bool,
    timings: Timings,
    /// The seconds of the checked run, then of the fastest run of each turn.
    turns: Vec<f64>,
    fault: Option<Fault>,
}

impl Batch<'_> {
    fn pending(&self) -> Vec<usize> {
        self.entries
            .iter()
            .positions(|entry| entry.timings.seconds.is_empty() && entry.fault.is_none())
            .collect()
    }

    /// Says whether the worker can go on.
    fn compile(&mut self, process: &mut Process, baseline: Baseline) -> Result<bool> {
        let _turn = Turn::to_compute()?;
        self.entries.iter_mut().for_each(|entry| entry.is_ready = false);
        let chosen: Vec<usize> = self.pending().into_iter().take(self.together).collect();
        let schedules = chosen.iter().map(|&index| self.entries[index].schedule.to_owned()).collect();
        // Half of the time is kept for what is under way, and for timing.
        let within = self
            .deadlines
            .to_finish
            .halfway()
            .or_sooner(self.deadlines.to_start)
            .left()
            .unwrap_or(Duration::MAX);
        process.send(&Request::Compile { schedules, within }, &[]);
        let mut under_way = Vec::new();
        let fault = loop {
            match process.receive("compiling", limit(COMPILE_SLACK, baseline.compile_seconds)) {
                Ok(Reply::Idle) => return Ok(true),
                Ok(Reply::Compiling(position)) => under_way.push(chosen[position]),
                Ok(Reply::Compiled(position, result)) => {
                    under_way.retain(|&index| index != chosen[position]);
                    let entry = &mut self.entries[chosen[position]];
                    entry.is_ready = result.is_ok();
                    (entry.compile_seconds, entry.fault) = (result.clone().ok(), result.err());
                }
                Ok(other) => break unexpected(&other),
                Err(fault) => break fault,
            }
        };
        if fault.outcome == Outcome::Crash && under_way.len() > 1 {
            // Any of them may be to blame, so go on with one at a time.
            self.together = 1;
        } else {
            under_way.into_iter().for_each(|index| self.entries[index].fault = Some(fault.clone()));
        }
        Ok(false)
    }

    /// Says whether the worker can go on. After a wrong result it cannot: its memory may be spoiled.
    fn time(&mut self, process: &mut Process, baseline: Baseline) -> Result<bool> {
        let _turn = Turn::to_time()?;
        // Checks leave cores idle, and those may be slow to wake. So they all come before the first turn.
        let checks_end = self.deadlines.to_finish.halfway();
        // Under a deadline, a schedule that is far behind the best one is not worth waiting for.
        let rival = self.effort.to_beat.filter(|_| self.deadlines.to_finish != Deadline::NEVER);
        let usual_seconds = rival.map_or(baseline.seconds, |rival| rival.min(baseline.seconds));
        for (position, entry) in self.entries.iter_mut().filter(|entry| entry.is_ready).enumerate() {
            entry.is_ready = position == 0 || !checks_end.has_passed();
            if entry.is_ready && !entry.attempt(|entry| entry.check(process, usual_seconds)) {
                return Ok(false);
            }
        }
        for round in 0..*self.turns.end() {
            for entry in self.entries.iter_mut().filter(|entry| entry.is_ready) {
                if self.deadlines.to_finish.has_passed() {
                    return Ok(true);
                }
                if round >= *self.turns.start() && self.effort.is_confirmed(entry.warm_turns()) {
                    continue;
                }
                if !entry.attempt(|entry| entry.take_turn(process, self.effort)) {
                    return Ok(false);
                }
                let rivals = entry.timings.fastest().into_iter().chain(self.effort.to_beat);
                self.effort.to_beat = self.effort.to_beat.and(rivals.reduce(f64::min));
            }
        }
        Ok(true)
    }
}

fn run(process: &mut Process, request: &Request, limit: Duration) -> Result<Timings, Fault> {
    process.send(request, &[]);
    match process.receive("running", limit)? {
        Reply::Ran(timings) => Ok(timings),
        other => Err(unexpected(&other)),
    }
}

impl Entry<'_> {
    /// Says whether `step` succeeded, and keeps its fault otherwise.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<(), Fault>) -> bool {
        self.fault = step(self).err();
        self.fault.is_none()
    }

    fn warm_turns(&self) -> &[f64] {
        &self.turns[usize::from(self.turns[0] < LONG_RUN_SECONDS)..]
    }

    /// The run that is checked is also the warm-up.
    fn check(&mut self, process: &mut Process, usual_seconds: f64) -> Result<(), Fault> {
        let request = Request::Check { schedule: self.schedule.to_owned() };
        self.turns = run(process, &request, limit(RUN_SLACK, usual_seconds))?.seconds;
        Ok(())
    }

    fn take_turn(&mut self, process: &mut Process, effort: Effort) -> Result<(), Fault> {
        let limit = limit(RUN_SLACK + effort.budget, self.turns[0] * effort.min_runs as f64);
        let timings = run(process, &Request::Time { schedule: self.schedule.to_owned(), effort }, limit)?;
        self.turns.extend(timings.fastest());
        self.timings.extend(timings);
        Ok(())
    }

    fn into_measurement(self) -> Option<Measurement> {
        let Entry { compile_seconds, timings, fault, .. } = self;
        match fault {
            Some(Fault { outcome, message }) => Some(Measurement::failed(outcome, compile_seconds, message)),
            None if timings.seconds.is_empty() => None,
            None => Some(Measurement { outcome: Outcome::Ok, compile_seconds, timings, message: None }),
        }
    }
}
