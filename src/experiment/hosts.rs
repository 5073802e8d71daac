//! Trials on many hosts of one kind.

use std::ops::RangeInclusive;
use std::time::Duration;

use itertools::Itertools;
use loopwright_autoscheduler::deadline::Deadlines;
use loopwright_autoscheduler::log::Measurement;
use loopwright_autoscheduler::measure::Effort;
use loopwright_autoscheduler::worker::{Baseline, Bench, Job};

use super::Trial;
use crate::{Result, Target};

/// Machines of one kind, each with a [`Lab`](super::Lab) for the same problem.
pub trait Hosts: Send {
    /// What [`Target::host`] gives on each.
    fn target(&self) -> Target;

    fn count(&self) -> usize;

    /// What [`Lab::measure`](super::Lab::measure) gives for each shard, on any one of the hosts.
    fn measure(&mut self, shards: Vec<Vec<String>>) -> Result<Vec<Vec<Trial>>>;
}

pub(super) struct Cluster<H>(pub H);

impl<H: Hosts> Bench for Cluster<H> {
    /// Each host has the job already, and consults the interpreter itself.
    fn load(&mut self, _: Job, _: Duration) -> anyhow::Result<Baseline> {
        Ok(Baseline { is_confirmed: true, ..Baseline::default() })
    }

    /// Every host times the first schedule, which is the leader. Hosts differ in their load and their clocks, so the
    /// times of each are scaled to what they would be where the leader was fastest.
    fn measure(
        &mut self,
        schedules: &[String],
        _: Effort,
        _: RangeInclusive<usize>,
        deadlines: Deadlines,
    ) -> anyhow::Result<Vec<Option<Measurement>>> {
        let Some((leader, others)) = schedules.split_first().filter(|_| !deadlines.to_start.has_passed())
        else {
            return Ok(vec![None; schedules.len()]);
        };
        let count = self.hosts().min(others.len()).max(1);
        let shard =
            |host| [leader].into_iter().chain(others.iter().skip(host).step_by(count)).cloned().collect();
        let shards = self.0.measure((0..count).map(shard).collect())?;
        let pace = |shard: &Vec<Trial>| shard.first()?.seconds;
        let fastest = shards.iter().filter_map(pace).reduce(f64::min);
        let measurement = |host: usize, position: usize| {
            let shard = shards.get(host)?;
            let factor = fastest.zip(pace(shard)).map_or(1.0, |(fastest, own)| fastest / own);
            Some(shard.get(position)?.measurement(factor))
        };
        // The leader must pass everywhere.
        let judge = shards.iter().find_position(|shard| pace(shard).is_none()).map_or(0, |(host, _)| host);
        let others = (0..others.len()).map(|at| measurement(at % count, 1 + at / count));
        Ok([measurement(judge, 0)].into_iter().chain(others).collect())
    }

    fn hosts(&self) -> usize {
        self.0.count()
    }
}

#[cfg(test)]
mod tests {
    use loopwright_autoscheduler::deadline::Deadline;
    use serde_json::json;

    use super::*;

    /// A schedule's text is its seconds on the first host. The second is three times as slow.
    struct Uneven;

    impl Hosts for Uneven {
        fn target(&self) -> Target {
            Target::host()
        }

        fn count(&self) -> usize {
            2
        }

        fn measure(&mut self, shards: Vec<Vec<String>>) -> Result<Vec<Vec<Trial>>> {
            let trial = |text: &String, pace: f64| {
                let seconds = pace * text.parse::<f64>().unwrap();
                let fields = json!({
                    "schedule": text, "outcome": "ok", "seconds": seconds, "runs": [seconds], "nest_seconds": {}, "origin": "",
                    "timestamp": 0, "name": "", "processor": "", "pipeline": "", "machine": "", "revision": 0,
                });
                serde_json::from_value(fields).unwrap()
            };
            Ok(shards
                .iter()
                .zip([1.0, 3.0])
                .map(|(shard, pace)| shard.iter().map(|it| trial(it, pace)).collect())
                .collect())
        }
    }

    #[test]
    fn trials_rank_by_their_ratio_to_the_leader() {
        let (schedules, effort) = (["4", "5", "2", "8"].map(String::from), Effort::within(Duration::ZERO));
        let measured = Cluster(Uneven).measure(&schedules, effort, 1..=1, Deadline::NEVER.into()).unwrap();
        let seconds = measured.into_iter().map(|it| it.unwrap().best_seconds().unwrap()).collect_vec();
        assert_eq!(seconds, [4.0, 5.0, 2.0, 8.0]);
    }
}
