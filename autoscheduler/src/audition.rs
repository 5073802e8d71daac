//! Picks a schedule by the times that another compiler gives it.
//!
//! Each trial takes seconds there, so a budget holds a few dozen at most, and no model is retrained on them.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use loopwright_core::schedule::Schedule;
use loopwright_cost_model::Cost;

use crate::deadline::Deadline;
use crate::search::{Explorer, SearchOptions, neighbours};

/// A later schedule must gain more than noise could.
const LEAST_GAIN: f64 = 1.03;
/// The favourite's trial, times this, is the limit for the others. That keeps the build quick, too.
const SLOWEST_TRIAL: f64 = 1.5;
const LEAST_PATIENCE: Duration = Duration::from_secs(4);
const NOISE: f64 = 0.4;
/// After so many proposals in a row that were tried before, the space is taken to hold no others.
const MOST_REPEATS: usize = 16;

/// The fastest of `finalists`, and of those that searches find while there is time. `time` gives the seconds of
/// a run, unless its trial fails or passes the limit. There is no winner if the first finalist gets no time.
pub fn audition(
    explorer: &Explorer,
    cost: &dyn Cost,
    finalists: Vec<Schedule>,
    deadline: Deadline,
    mut time: impl FnMut(&Schedule, Duration) -> Result<Option<f64>>,
) -> Result<Option<Schedule>> {
    let (mut finalists, mut tried) = (finalists.into_iter(), HashSet::new());
    let (mut best, mut patience, mut repeats) = (None::<(f64, Schedule)>, Duration::MAX, 0);
    for seed in 1.. {
        let left = deadline.left().unwrap_or(Duration::MAX);
        if left.is_zero() || repeats > MOST_REPEATS {
            break;
        }
        let schedule = match (finalists.next(), &best) {
            (Some(finalist), _) => finalist,
            (None, Some((_, best))) => proposal(explorer, cost, best, seed, left)?,
            (None, None) => break,
        };
        if !tried.insert(schedule.to_string()) {
            repeats += 1;
            continue;
        }
        let limit = move || patience.min(deadline.left().unwrap_or(Duration::MAX));
        let start = Instant::now();
        let seconds = time(&schedule, limit())?;
        match (seconds, &best) {
            (None, None) => break,
            (Some(seconds), None) => {
                patience = start.elapsed().mul_f64(SLOWEST_TRIAL).max(LEAST_PATIENCE);
                best = Some((seconds, schedule));
            }
            (Some(seconds), Some((least, leader))) if seconds * LEAST_GAIN < *least => {
                // The leader's time may be from a busier moment.
                best = match time(leader, limit())? {
                    Some(again) if seconds * LEAST_GAIN < again => Some((seconds, schedule)),
                    again => Some((again.unwrap_or(*least), leader.clone())),
                }
            }
            _ => {}
        }
        repeats = 0;
    }
    Ok(best.map(|(_, schedule)| schedule))
}

/// In turn, what a search under noise finds, and a neighbour of `best`.
fn proposal(
    explorer: &Explorer,
    cost: &dyn Cost,
    best: &Schedule,
    seed: u64,
    left: Duration,
) -> Result<Schedule> {
    let options = SearchOptions { beam: 8, seed, noise: NOISE, time_limit: Some(left), count: 1 };
    let parent = explorer.recover(best).filter(|_| seed.is_multiple_of(2));
    let child =
        parent.and_then(|parent| explorer.candidate(&neighbours(&parent, cost, &options).pop()?, cost).ok());
    Ok(child.map_or_else(|| explorer.search(cost, &options).map(|mut found| found.remove(0)), Ok)?.schedule)
}

#[cfg(test)]
mod tests {
    use loopwright_core::ir::Range;
    use loopwright_core::options::Options;
    use loopwright_core::pipeline::Sizes;
    use loopwright_core::target::{Isa, Target};
    use loopwright_cost_model::Model;

    use super::*;

    #[test]
    fn a_finalist_must_gain_more_than_noise_on_a_leader_that_is_timed_again() {
        let source = "output f(x) = x";
        let pipeline = loopwright_core::lang::parse(source).unwrap().pipeline;
        let sizes = Sizes { buffers: [("f".into(), vec![Range::from_zero(4)])].into(), ..Sizes::default() };
        let options =
            Options { target: Target { threads: 1, ..Target::generic(Isa::Avx2) }, strict_float: false };
        let explorer =
            Explorer::new(&pipeline, &sizes, &options, &Default::default(), &Default::default()).unwrap();
        let finalists = [2, 2, 3, 5, 7].map(|factor| {
            let text = format!("f.split(x, x, part, {factor}, guard)");
            loopwright_core::lang::parse_schedule(&text, &pipeline).unwrap().schedule
        });
        let winner = |seconds: &[Option<f64>]| {
            let mut seconds = seconds.iter().copied();
            let time = |_: &Schedule, _| Ok(seconds.next().flatten());
            audition(&explorer, &Model::shipped(), finalists.to_vec(), Deadline::NEVER, time).unwrap()
        };
        // A time that beats the leader's is followed by the leader's second.
        assert_eq!(
            winner(&[Some(2.0), None, Some(1.0), Some(2.1), Some(0.99)]).as_ref(),
            Some(&finalists[3])
        );
        assert_eq!(winner(&[Some(2.0), Some(1.0), Some(0.9), Some(0.95)]).as_ref(), Some(&finalists[0]));
        assert_eq!(winner(&[Some(2.0), Some(1.0), None]).as_ref(), Some(&finalists[0]));
        assert_eq!(winner(&[None, Some(1.0)]), None);
    }
}
