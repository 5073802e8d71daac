//! Makes schedules from measured ones.
//!
//! Outermost loop nests are timed apart. So one trial can test a mutation in each of them, and the
//! best version of each can then be brought together.

use std::sync::Arc;

use loopwright_core::space::{FuncId, LoopNest};
use rustc_hash::FxHashSet;

use crate::measure::Timings;

/// A version of a loop nest replaces another if it saves this share of that nest's time,
const LEAST_GAIN: f64 = 0.02;
/// and is not mutated if it takes less than this share of the whole, and less than the mean.
const LEAST_SHARE: f64 = 0.02;

/// A schedule that has had its trial.
#[derive(Clone)]
pub(super) struct Measured {
    pub text: String,
    pub nest: LoopNest,
    pub seconds: f64,
    /// By Func: the time of the outermost loop nest that it heads, or zero.
    by_root: Vec<f64>,
}

impl Measured {
    /// `speed` is how much faster than usual the machine was at the time.
    pub fn new(text: &str, nest: LoopNest, timings: &Timings, speed: f64) -> Option<Measured> {
        let funcs = nest.funcs().map(|func| &nest.graph()[func]);
        let by_root =
            funcs.map(|info| timings.nest_seconds.get(info.func.name.as_str()).map_or(0.0, |it| it * speed));
        Some(Measured {
            text: text.into(),
            by_root: by_root.collect(),
            seconds: timings.fastest()? * speed,
            nest,
        })
    }

    fn seconds_of(&self, funcs: &[FuncId]) -> f64 {
        funcs.iter().map(|func| self.by_root[func.position()]).sum()
    }

    /// Logs from before nests were timed apart say nothing of them.
    fn has_nest_times(&self) -> bool {
        self.nest.roots().all(|root| self.seconds_of(&[root]) > 0.0)
    }
}

#[derive(Default)]
pub(super) struct Breeder {
    /// Fastest first.
    population: Vec<Measured>,
    /// The keys of the nodes that have been in a trial.
    tried: FxHashSet<u64>,
}

impl Breeder {
    pub fn leaders(&self) -> &[Measured] {
        &self.population
    }

    pub fn add(&mut self, measured: Measured) {
        self.mark_tried(&measured.nest);
        let rank = self.population.partition_point(|other| other.seconds <= measured.seconds);
        self.population.insert(rank, measured);
    }

    /// The leader with the fastest known version of each of its loop nests, if that is another schedule.
    pub fn recombined(&self) -> Option<LoopNest> {
        let mut usable = self.population.iter().filter(|measured| measured.has_nest_times());
        let (mut best, mut is_new) = (usable.next()?.clone(), false);
        for donor in usable {
            if !Arc::ptr_eq(donor.nest.graph(), best.nest.graph()) {
                continue;
            }
            for funcs in best.nest.differences(&donor.nest) {
                if donor.seconds_of(&funcs) < best.seconds_of(&funcs) * (1.0 - LEAST_GAIN) {
                    (best.nest, is_new) = (best.nest.crossed(&donor.nest, &funcs), true);
                    funcs
                        .iter()
                        .for_each(|func| best.by_root[func.position()] = donor.by_root[func.position()]);
                }
            }
        }
        is_new.then_some(best.nest)
    }

    /// Up to `count` children of `parent`. Each has the first of `neighbours` that is new, and as many
    /// of the next as change other loop nests.
    pub fn mutants(&mut self, parent: &Measured, neighbours: Vec<LoopNest>, count: usize) -> Vec<LoopNest> {
        let share = LEAST_SHARE.min(1.0 / parent.nest.roots().count() as f64);
        let matters =
            |funcs: &[FuncId]| !parent.has_nest_times() || parent.seconds_of(funcs) >= share * parent.seconds;
        let changes = neighbours.into_iter().map(|nest| (parent.nest.differences(&nest).concat(), nest));
        let changes: Vec<_> = changes.filter(|(funcs, _)| matters(funcs)).collect();
        let child = || {
            let (mut child, mut changed) = (None::<LoopNest>, FxHashSet::default());
            for (funcs, nest) in &changes {
                if !funcs.iter().any(|func| changed.contains(func)) && self.mark_tried(nest) {
                    child = Some(child.map_or_else(|| nest.clone(), |child| child.crossed(nest, funcs)));
                    changed.extend(funcs.iter().copied());
                }
            }
            child
        };
        std::iter::from_fn(child).take(count).collect()
    }

    /// Says whether any part of `nest` was new.
    fn mark_tried(&mut self, nest: &LoopNest) -> bool {
        let before = self.tried.len();
        self.tried.extend(nest.nodes().iter().map(|node| node.key));
        self.tried.len() > before
    }
}

#[cfg(test)]
mod tests {
    use loopwright_core::ir::Range;
    use loopwright_core::lang;
    use loopwright_core::options::Options;
    use loopwright_core::pipeline::Sizes;
    use loopwright_core::space::Space;
    use loopwright_core::target::{Isa, Target};

    use super::*;

    /// The nests of `g` and then `f`, both at root, with the given lanes.
    fn with_lanes() -> impl Fn([u32; 2]) -> LoopNest {
        let source = "input a: f32[x] f(x) = a(x) * 3 output g(x) = f(x) - f(x + 2)";
        let pipeline = lang::parse(source).unwrap().pipeline;
        let buffers =
            [("a", 4098), ("g", 4096)].map(|(name, extent)| (name.into(), vec![Range::from_zero(extent)]));
        let sizes = Sizes { buffers: buffers.into(), ..Sizes::default() };
        let options = Options { target: Target::generic(Isa::Avx512), strict_float: false };
        let space = Space::all(&pipeline, &sizes, &options, &Default::default(), &Default::default())
            .unwrap()
            .remove(0);
        move |[g, f]| {
            let text = format!("g.vectorize(x, {g}, guard) f.compute_root().vectorize(x, {f}, guard)");
            space.recover(&lang::parse_schedule(&text, &pipeline).unwrap().schedule, &sizes).unwrap()
        }
    }

    fn measured(nest: LoopNest, [g, f]: [f64; 2]) -> Measured {
        let timings =
            Timings { seconds: vec![g + f], nest_seconds: [("g".into(), g), ("f".into(), f)].into() };
        Measured::new("", nest, &timings, 1.0).unwrap()
    }

    fn lanes(nest: &LoopNest) -> [u32; 2] {
        [0, 1].map(|func| nest.nodes()[func].placement().unwrap().stages[0].block(0))
    }

    #[test]
    fn the_best_of_each_nest_come_together() {
        let (nest, mut breeder) = (with_lanes(), Breeder::default());
        breeder.add(measured(nest([4, 4]), [2.0, 2.0]));
        assert!(breeder.recombined().is_none());
        breeder.add(measured(nest([8, 8]), [1.0, 9.0]));
        breeder.add(measured(nest([16, 16]), [5.0, 1.5]));
        assert_eq!(lanes(&breeder.recombined().unwrap()), [8, 16]);
    }

    #[test]
    fn a_child_has_one_new_mutation_in_each_nest_that_matters() {
        let nest = with_lanes();
        let children = |times| {
            let (parent, mut breeder) = (measured(nest([4, 4]), times), Breeder::default());
            breeder.add(parent.clone());
            breeder.add(measured(nest([2, 4]), [9.0, 9.0]));
            let neighbours = [[2, 4], [8, 4], [16, 4], [4, 32]].map(&nest).into();
            breeder.mutants(&parent, neighbours, 5).iter().map(lanes).collect::<Vec<_>>()
        };
        assert_eq!(children([1.0, 1.0]), [[8, 32], [16, 4]]);
        assert_eq!(children([1.0, 0.01]), [[8, 4], [16, 4]]);
    }
}
