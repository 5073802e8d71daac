//! What each version of each outermost loop nest takes, from all the trials that had it.
//!
//! The fastest of many noisy times is a lucky one. So a version counts by the median of its times, and one that has
//! few must be ahead by more.

use std::sync::Arc;

use itertools::Itertools;
use loopwright_core::space::{FuncId, LoopNest, key_of};
use rustc_hash::FxHashMap;

use crate::measure::Timings;

/// The handicap of a version that was timed once.
const DOUBT: f64 = 0.02;

/// By Func: what identifies the outermost loop nest that it heads, if it heads one.
#[derive(Clone)]
pub(super) struct Keys(Vec<Option<u64>>);

impl Keys {
    pub fn of(nest: &LoopNest) -> Keys {
        let mut keys = vec![None; nest.nodes().len()];
        for func in nest.funcs().filter(|&func| nest[func].placement().is_some()) {
            let key = &mut keys[nest.root_of(func).position()];
            *key = Some(key_of((key.unwrap_or_else(|| key_of(Arc::as_ptr(nest.graph()))), nest[func].key)));
        }
        Keys(keys)
    }
}

#[derive(Default)]
pub(super) struct Versions {
    /// In order, and as they would be at the machine's speed in the first batch.
    seconds: FxHashMap<u64, Vec<f64>>,
}

impl Versions {
    /// Takes in schedules that were timed in turns. The versions that are known already show how the machine has drifted.
    pub fn record<'a>(&mut self, batch: impl Iterator<Item = (&'a LoopNest, &'a Timings)>) {
        let times =
            batch.flat_map(|(nest, timings)| times(nest, timings)).filter(|it| it.1 > 0.0).collect_vec();
        let known = times
            .iter()
            .filter_map(|(key, now)| self.seconds.get(key).map(|it| (median(it) / now, median(it))));
        let speed = weighted_median(known.collect()).unwrap_or(1.0);
        for (key, seconds) in times {
            let all = self.seconds.entry(key).or_default();
            all.insert(all.partition_point(|&other| other < seconds * speed), seconds * speed);
        }
    }

    /// By Func: the time of the outermost loop nest that it heads, or zero.
    pub fn seconds(&self, keys: &Keys) -> Vec<f64> {
        let estimate = |all: &Vec<f64>| median(all) * (1.0 + DOUBT / all.len() as f64);
        keys.0.iter().map(|key| key.and_then(|key| self.seconds.get(&key)).map_or(0.0, estimate)).collect()
    }
}

/// Where the nests were not timed apart, the first has all the time.
fn times(nest: &LoopNest, timings: &Timings) -> Vec<(u64, f64)> {
    let seconds = |root: FuncId| match timings.nest_seconds.is_empty() {
        true => timings.fastest().filter(|_| root.position() == 0),
        false => timings.nest_seconds.get(nest.graph()[root].func.name.as_str()).copied(),
    };
    nest.funcs().zip(Keys::of(nest).0).filter_map(|(root, key)| key.zip(seconds(root))).collect()
}

fn median(sorted: &[f64]) -> f64 {
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// Of values, each with its weight.
fn weighted_median(mut values: Vec<(f64, f64)>) -> Option<f64> {
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = values.iter().map(|it| it.1).sum::<f64>() / 2.0;
    let is_halfway = |&(_, weight): &(f64, f64)| {
        left -= weight;
        left <= 0.0
    };
    values.into_iter().find(is_halfway).map(|it| it.0)
}
