//! Times compiled pipelines.

mod turn;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use loopwright_core::ir::Buffer;
use loopwright_core::runtime::{Arguments, Kernel, RunError, Trace};
use serde::{Deserialize, Serialize};

pub use turn::Turn;

/// A run this many times slower than the one to beat is repeated for only half as long.
const FAR_BEHIND: f64 = 2.0;

/// Two turns agree if they are this close; or for a schedule that is far behind, this close.
const AGREEMENT: [f64; 2] = [1.025, 1.06];

/// How long to go on timing.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Effort {
    /// Runs are repeated until this much time has passed,
    pub budget: Duration,
    /// but at least this often, unless they are far behind `to_beat`,
    pub min_runs: usize,
    /// and at most this often.
    pub max_runs: usize,
    /// The seconds that the best rival takes.
    pub to_beat: Option<f64>,
}

impl Effort {
    pub fn within(budget: Duration) -> Effort {
        Effort { budget, min_runs: 3, max_runs: 10_000, to_beat: None }
    }

    /// Whether another of the times of `turns` is near the fastest. A virtual machine can lose a
    /// core for milliseconds, which spoils a whole turn, but seldom two in the same way.
    pub fn is_confirmed(&self, turns: &[f64]) -> bool {
        let Some(best) = fastest(turns) else { return false };
        let near = best * AGREEMENT[usize::from(self.is_far_behind(best))];
        turns.iter().filter(|&&seconds| seconds <= near).count() > 1
    }

    fn is_far_behind(&self, seconds: f64) -> bool {
        self.to_beat.is_some_and(|rival| seconds > FAR_BEHIND * rival)
    }
}

/// What some runs of one kernel took.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    /// Of each run.
    pub seconds: Vec<f64>,
    /// The fastest time of each outermost loop nest, by the Func at its root.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub nest_seconds: BTreeMap<String, f64>,
}

impl Timings {
    /// Adds one run of `kernel`, and returns its seconds.
    pub fn run(
        &mut self,
        kernel: &Kernel,
        arguments: &Arguments,
        outputs: &mut [Buffer],
    ) -> Result<f64, RunError> {
        let start = Instant::now();
        let laps = kernel.run_in_laps(arguments, outputs)?;
        let seconds = start.elapsed().as_secs_f64();
        let nest_seconds = laps.iter().map(|(func, lap)| (func.to_string(), lap.as_secs_f64())).collect();
        self.extend(Timings { seconds: vec![seconds], nest_seconds });
        Ok(seconds)
    }

    pub fn extend(&mut self, more: Timings) {
        self.seconds.extend(more.seconds);
        for (func, seconds) in more.nest_seconds {
            self.nest_seconds.entry(func).and_modify(|best| *best = best.min(seconds)).or_insert(seconds);
        }
    }

    pub fn fastest(&self) -> Option<f64> {
        fastest(&self.seconds)
    }
}

/// Runs `kernel` once to warm up, then returns the seconds that each further run took.
pub fn time_kernel(
    kernel: &Kernel,
    arguments: &Arguments,
    outputs: &mut [Buffer],
    effort: Effort,
) -> Result<Vec<f64>, RunError> {
    kernel.run(arguments, outputs)?;
    repeat(effort, || time_once(kernel, arguments, outputs))
}

/// Likewise on one thread, with the least time that each task took.
pub fn trace_kernel(
    kernel: &Kernel,
    arguments: &Arguments,
    outputs: &mut [Buffer],
    effort: Effort,
) -> Result<Trace, RunError> {
    // The first run may have more loops, for the work on constant inputs.
    kernel.trace(arguments, outputs)?;
    let mut least = kernel.trace(arguments, outputs)?;
    repeat(effort, || {
        least = kernel.trace(arguments, outputs)?.least(&least);
        Ok(least.total().as_secs_f64())
    })?;
    Ok(least)
}

pub fn time_once(kernel: &Kernel, arguments: &Arguments, outputs: &mut [Buffer]) -> Result<f64, RunError> {
    let start = Instant::now();
    kernel.run(arguments, outputs)?;
    Ok(start.elapsed().as_secs_f64())
}

/// Collects the seconds that `run` reports, at least once, for as long as `effort` says.
pub fn repeat<E>(effort: Effort, mut run: impl FnMut() -> Result<f64, E>) -> Result<Vec<f64>, E> {
    let (mut seconds, mut best, mut spent) = (Vec::new(), f64::INFINITY, 0.0);
    loop {
        let latest = run()?;
        seconds.push(latest);
        (best, spent) = (best.min(latest), spent + latest);
        let is_spent = spent >= effort.budget.as_secs_f64();
        // Short runs take several repeats to reach their speed, so even a loser gets some time.
        let is_enough = match effort.is_far_behind(best) {
            true => 2.0 * spent >= effort.budget.as_secs_f64(),
            false => is_spent && seconds.len() >= effort.min_runs,
        };
        if is_enough || seconds.len() >= effort.max_runs {
            return Ok(seconds);
        }
    }
}

/// The figure that stands for some raw timings: noise only ever adds.
pub fn fastest(seconds: &[f64]) -> Option<f64> {
    seconds.iter().copied().reduce(f64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(each: f64, to_beat: Option<f64>) -> usize {
        let effort = Effort { max_runs: 50, to_beat, ..Effort::within(Duration::from_secs(1)) };
        repeat(effort, || Ok::<_, ()>(each)).unwrap().len()
    }

    #[test]
    fn runs_fill_the_budget_between_the_least_and_the_most() {
        assert_eq!([runs(0.125, None), runs(5.0, None), runs(0.001, None)], [8, 3, 50]);
    }

    #[test]
    fn only_a_second_turn_near_the_fastest_confirms_it() {
        let effort = Effort { to_beat: Some(1.0), ..Effort::within(Duration::ZERO) };
        let turns: [&[f64]; 5] = [&[1.0], &[3.0, 3.0, 1.0], &[1.0, 1.05], &[1.02, 3.0, 1.0], &[3.0, 3.15]];
        assert_eq!(turns.map(|turns| effort.is_confirmed(turns)), [false, false, false, true, true]);
    }

    #[test]
    fn a_loser_stops_early() {
        assert_eq!([runs(0.125, Some(0.1)), runs(0.125, Some(0.01)), runs(5.0, Some(0.01))], [8, 4, 1]);
    }
}
