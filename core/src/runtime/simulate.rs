//! Foresees a run on more cores than there are, from the time of each task on one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::parallel::claim_size;

/// To post a loop and to see that it has ended, and for each claim of iterations, which moves a cache line.
const LAUNCH: Duration = Duration::from_micros(1);
const CLAIM: Duration = Duration::from_nanos(50);

/// One run on one thread.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// All that was outside parallel loops.
    pub serial: Duration,
    /// The time of each iteration of each outermost parallel loop.
    pub loops: Vec<Vec<Duration>>,
}

impl Trace {
    pub fn total(&self) -> Duration {
        self.serial + self.loops.iter().flatten().sum::<Duration>()
    }

    /// The lesser time of each part of two runs on the same data. Noise only ever adds.
    pub fn least(mut self, other: &Trace) -> Trace {
        self.serial = self.serial.min(other.serial);
        let tasks = self.loops.iter_mut().flatten().zip(other.loops.iter().flatten());
        tasks.for_each(|(own, other)| *own = (*own).min(*other));
        self
    }

    /// If no core slows another down.
    pub fn on(&self, cores: usize) -> Duration {
        self.serial + self.loops.iter().map(|tasks| span(tasks, cores)).sum::<Duration>()
    }
}

/// Whichever core is free first claims the next iterations, as in a real team.
fn span(mut tasks: &[Duration], cores: usize) -> Duration {
    if cores <= 1 || tasks.len() <= 1 {
        return tasks.iter().sum();
    }
    let (mut free, mut last_claim) = (BinaryHeap::from(vec![Reverse(LAUNCH); cores]), Duration::ZERO);
    while let Some(mut first) = free.peek_mut().filter(|_| !tasks.is_empty()) {
        let (claimed, rest) = tasks.split_at(claim_size(tasks.len() as i64, cores) as usize);
        last_claim = last_claim.max(first.0) + CLAIM;
        (first.0, tasks) = (last_claim + claimed.iter().sum::<Duration>(), rest);
    }
    free.into_iter().map(|end| end.0).max().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn milliseconds(serial: u64, tasks: &[u64], cores: usize) -> u128 {
        let loops = vec![tasks.iter().copied().map(Duration::from_millis).collect()];
        Trace { serial: Duration::from_millis(serial), loops }.on(cores).as_millis()
    }

    #[test]
    fn a_loop_lasts_until_its_last_task_ends() {
        assert_eq!([1, 4, 5, 8, 64].map(|cores| milliseconds(3, &[10; 8], cores)), [83, 23, 23, 13, 13]);
        assert_eq!(milliseconds(0, &[1, 1, 1, 1, 30], 2), 32);
    }

    #[test]
    fn early_claims_take_several_iterations() {
        // The first claim is an eighth of the loop, and has both long tasks.
        assert_eq!(milliseconds(0, &[[50; 2].as_slice(), &[1; 14]].concat(), 2), 100);
    }
}
