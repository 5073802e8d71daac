//! Adds up the costs of nests, working out each Func's only once for all the nests that share it.

use std::cmp::Ordering;

use itertools::Itertools;
use loopwright_core::space::{FuncId, LoopNest, key_of};
use loopwright_cost_model::{Cost, StageFacts};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// Funcs per call of the cost function. It is fixed because rounding may depend on it.
const BATCH: usize = 96;

/// The cache is emptied when it has this many entries.
const MOST_ENTRIES: usize = 1 << 21;

#[derive(Clone)]
pub struct Scored {
    pub nest: LoopNest,
    pub seconds: f64,
}

impl Scored {
    pub fn order(&self, other: &Scored) -> Ordering {
        self.seconds.total_cmp(&other.seconds)
    }
}

pub struct Scorer<'a> {
    cost: &'a dyn Cost,
    noise: f64,
    seed: u64,
    /// By the key of a node.
    seconds: FxHashMap<u64, f64>,
    /// By [`likeness`]: how much slower than its facts the lowered form of a Func was.
    corrections: FxHashMap<u64, f64>,
}

impl<'a> Scorer<'a> {
    pub fn new(cost: &'a dyn Cost, noise: f64, seed: u64) -> Scorer<'a> {
        Scorer { cost, noise, seed, seconds: FxHashMap::default(), corrections: FxHashMap::default() }
    }

    /// From now on, Funcs like `func` in `nest` cost `factor` times their prediction.
    pub fn correct(&mut self, nest: &LoopNest, func: FuncId, factor: f64) {
        self.corrections.insert(likeness(nest, func), factor);
        self.seconds.clear();
    }

    pub fn score(&mut self, nests: Vec<LoopNest>) -> Vec<Scored> {
        if self.seconds.len() > MOST_ENTRIES {
            self.seconds.clear();
        }
        let mut missing: Vec<(u64, &LoopNest, FuncId)> = (nests.par_iter())
            .flat_map_iter(|nest| {
                let keys = nest.funcs().map(move |func| (nest[func].key, nest, func));
                keys.filter(|(key, ..)| *key != 0 && !self.seconds.contains_key(key))
            })
            .collect();
        let mut seen = FxHashSet::default();
        missing.retain(|(key, ..)| seen.insert(*key));
        let costed: Vec<(u64, f64)> =
            missing.par_chunks(BATCH).flat_map_iter(|batch| self.batch(batch)).collect();
        self.seconds.extend(costed);
        let total =
            |nest: &LoopNest| nest.nodes().iter().filter_map(|node| self.seconds.get(&node.key)).sum();
        nests.into_par_iter().map(|nest| Scored { seconds: total(&nest), nest }).collect()
    }

    /// Of one Func of a scored nest.
    pub fn seconds_of(&self, nest: &LoopNest, func: FuncId) -> f64 {
        self.seconds.get(&nest[func].key).copied().unwrap_or(0.0)
    }

    /// The `count` Funcs of a scored nest that cost most, in their order.
    pub fn costliest(&self, nest: &LoopNest, count: usize) -> Vec<FuncId> {
        let seconds = |func: &FuncId| self.seconds_of(nest, *func);
        nest.funcs().sorted_by(|a, b| seconds(b).total_cmp(&seconds(a))).take(count).sorted().collect()
    }

    fn batch(&self, funcs: &[(u64, &LoopNest, FuncId)]) -> Vec<(u64, f64)> {
        let (mut stages, mut counts) = (Vec::new(), Vec::new());
        for &(_, nest, func) in funcs {
            let own = StageFacts::of_func(nest, func);
            counts.push(own.len());
            stages.extend(own);
        }
        let seconds = self.cost.stage_seconds(&stages).into_iter();
        let mut seconds =
            seconds.zip(&stages).map(|(seconds, stage)| seconds + stage.compile_charge(seconds));
        let total = |(&(key, nest, func), count): (&(u64, _, _), usize)| {
            let correction =
                (!self.corrections.is_empty()).then(|| self.corrections.get(&likeness(nest, func)));
            (
                key,
                seconds.by_ref().take(count).sum::<f64>()
                    * self.error(key)
                    * correction.flatten().unwrap_or(&1.0),
            )
        };
        funcs.iter().zip(counts).map(total).collect()
    }

    /// A factor whose logarithm is uniform, with a deviation of `noise`.
    fn error(&self, key: u64) -> f64 {
        let uniform = key_of((key_of((key, self.seed)), self.seed)) as f64 / u64::MAX as f64;
        (self.noise * 12.0_f64.sqrt() * (uniform - 0.5)).exp()
    }
}

/// Equal where a Func is likely to surprise in the same way: it has the same code inlined, its vectors run
/// the same way, and it is or is not a window. Sizes are left out.
fn likeness(nest: &LoopNest, func: FuncId) -> u64 {
    let is_window = nest[func].placement().map(|placement| placement.store != placement.compute);
    nest.graph().stages(func).fold(key_of((func, is_window)), |key, stage| {
        key_of((key, nest.body(stage).key, nest.loops(stage).vector().map(|vector| vector.var)))
    })
}
