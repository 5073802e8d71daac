//! Makes schedules from measured ones.
//!
//! Outermost loop nests are timed apart. So one trial can test a mutation in each of them, and the
//! best version of each can then be brought together.

use std::sync::Arc;

use itertools::Itertools;
use loopwright_core::space::{FuncId, LoopNest};
use rustc_hash::FxHashSet;

use super::versions::{Keys, Versions};
use crate::measure::Timings;

/// A version of a loop nest replaces another if it saves this share of that nest's time,
const LEAST_GAIN: f64 = 0.01;
/// and is not mutated if it takes less than this share of the whole, and a quarter of the mean.
const LEAST_SHARE: f64 = 0.02;

/// A schedule whose loop nests have all been timed, though perhaps not together.
#[derive(Clone)]
pub(super) struct Parent {
    pub nest: LoopNest,
    /// By Func: the time of the outermost loop nest that it heads, or zero.
    by_root: Vec<f64>,
}

impl Parent {
    fn seconds(&self) -> f64 {
        self.by_root.iter().sum()
    }

    fn seconds_of(&self, funcs: &[FuncId]) -> f64 {
        funcs.iter().map(|func| self.by_root[func.position()]).sum()
    }
}

/// A schedule that has had its trial.
pub(super) struct Measured {
    pub text: String,
    pub parent: Parent,
    keys: Keys,
}

#[derive(Default)]
pub(super) struct Breeder {
    /// Fastest first.
    population: Vec<Measured>,
    versions: Versions,
    /// The keys of the nodes that have been in a trial.
    tried: FxHashSet<u64>,
}

impl Breeder {
    pub fn leaders(&self) -> &[Measured] {
        &self.population
    }

    /// Takes in the texts, the nests and the times of schedules that took turns, whether they are new or not.
    pub fn add(&mut self, batch: Vec<(&str, LoopNest, &Timings)>) {
        self.versions.record(batch.iter().map(|(_, nest, timings)| (nest, *timings)));
        for (text, nest, _) in batch {
            if self.population.iter().all(|known| known.text != text) {
                self.mark_tried(&nest);
                let (keys, parent) = (Keys::of(&nest), Parent { nest, by_root: Vec::new() });
                self.population.push(Measured { text: text.into(), parent, keys });
            }
        }
        self.population.iter_mut().for_each(|it| it.parent.by_root = self.versions.seconds(&it.keys));
        self.population.sort_by(|a, b| a.parent.seconds().total_cmp(&b.parent.seconds()));
    }

    /// The leader, with the fastest known version of each of its loop nests.
    pub fn recombined(&self) -> Option<Parent> {
        let mut parents = self.population.iter().map(|measured| &measured.parent);
        let mut best = parents.next()?.clone();
        for donor in
            parents.filter(|donor| Arc::ptr_eq(donor.nest.graph(), self.population[0].parent.nest.graph()))
        {
            let gains =
                |funcs: &Vec<FuncId>| donor.seconds_of(funcs) < best.seconds_of(funcs) * (1.0 - LEAST_GAIN);
            let funcs = best.nest.differences(&donor.nest).into_iter().filter(gains).concat();
            if !funcs.is_empty() {
                best.nest = best.nest.crossed(&donor.nest, &funcs);
                funcs.iter().for_each(|func| best.by_root[func.position()] = donor.by_root[func.position()]);
            }
        }
        Some(best)
    }

    /// `parent` with the fastest of each set of twins in place of the others, if that is new. So twins share the
    /// work of exploring, and a gain is found once.
    pub fn with_twins_alike(&mut self, parent: &Parent) -> Option<LoopNest> {
        let pairs = parent.nest.twins().into_iter().flat_map(|mut roots| {
            roots.sort_by(|a, b| parent.seconds_of(&[*a]).total_cmp(&parent.seconds_of(&[*b])));
            let best = roots.remove(0);
            roots.into_iter().map(move |root| [best, root])
        });
        Some(parent.nest.copied(&pairs.collect_vec())).filter(|nest| self.mark_tried(nest))
    }

    /// Up to `count` children of `parent`. Each has the first of `neighbours` that is new, and as many
    /// of the next as change other loop nests.
    pub fn mutants(&mut self, parent: &Parent, neighbours: Vec<LoopNest>, count: usize) -> Vec<LoopNest> {
        let least = LEAST_SHARE.min(0.25 / parent.nest.roots().count() as f64) * parent.seconds();
        let changes = neighbours.into_iter().map(|nest| (parent.nest.differences(&nest).concat(), nest));
        let changes: Vec<_> = changes.filter(|(funcs, _)| parent.seconds_of(funcs) >= least).collect();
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

    /// The nests of `g` and then `f`, which are twins at root, with the given lanes.
    fn with_lanes() -> impl Fn([u32; 2]) -> LoopNest {
        let source = "input a: f32[x] f(x) = a(x) * 3 output g(x) = f(x) * 5";
        let pipeline = lang::parse(source).unwrap().pipeline;
        let buffers = ["a", "g"].map(|name| (name.into(), vec![Range::from_zero(4096)]));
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

    /// One batch, with the lanes and the seconds of each nest.
    fn add(breeder: &mut Breeder, nest: impl Fn([u32; 2]) -> LoopNest, batch: &[([u32; 2], [f64; 2])]) {
        let timings = |[g, f]: [f64; 2]| Timings {
            seconds: vec![g + f],
            nest_seconds: [("g".into(), g), ("f".into(), f)].into(),
        };
        let batch = batch
            .iter()
            .map(|&(lanes, seconds)| (format!("{lanes:?}"), lanes, timings(seconds)))
            .collect_vec();
        breeder
            .add(batch.iter().map(|(text, lanes, timings)| (text.as_str(), nest(*lanes), timings)).collect());
    }

    fn lanes(nest: &LoopNest) -> [u32; 2] {
        [0, 1].map(|func| nest.nodes()[func].placement().unwrap().stages[0].block(0))
    }

    #[test]
    fn the_best_of_each_nest_come_together() {
        let (nest, mut breeder) = (with_lanes(), Breeder::default());
        add(&mut breeder, &nest, &[([4, 4], [2.0, 2.0]), ([8, 8], [1.0, 9.0]), ([16, 16], [5.0, 1.5])]);
        assert_eq!(lanes(&breeder.recombined().unwrap().nest), [8, 16]);
    }

    #[test]
    fn a_slow_spell_hides_no_gain_and_luck_wears_off() {
        let (nest, mut breeder) = (with_lanes(), Breeder::default());
        add(&mut breeder, &nest, &[([4, 4], [2.0, 2.0])]);
        add(&mut breeder, &nest, &[([4, 4], [4.0, 4.0]), ([8, 4], [3.0, 4.0])]);
        assert_eq!(breeder.leaders()[0].text, "[8, 4]");
        for _ in 0..2 {
            add(&mut breeder, &nest, &[([8, 4], [2.2, 2.0]), ([4, 4], [2.0, 2.0])]);
        }
        assert_eq!(breeder.leaders().iter().map(|it| &it.text).collect_vec(), ["[4, 4]", "[8, 4]"]);
    }

    #[test]
    fn a_nest_takes_over_the_loops_of_a_faster_twin_once() {
        for (seconds, both) in [([1.0, 2.0], 8), ([2.0, 1.0], 4)] {
            let (nest, mut breeder) = (with_lanes(), Breeder::default());
            add(&mut breeder, &nest, &[([8, 4], seconds)]);
            let parent = breeder.recombined().unwrap();
            assert_eq!(lanes(&breeder.with_twins_alike(&parent).unwrap()), [both; 2]);
            assert!(breeder.with_twins_alike(&parent).is_none());
        }
    }

    #[test]
    fn a_child_has_one_new_mutation_in_each_nest_that_matters() {
        let nest = with_lanes();
        let children = |times| {
            let mut breeder = Breeder::default();
            add(&mut breeder, &nest, &[([4, 4], times), ([2, 4], [9.0, times[1]])]);
            let (parent, neighbours) =
                (breeder.recombined().unwrap(), [[2, 4], [8, 4], [16, 4], [4, 32]].map(&nest).into());
            breeder.mutants(&parent, neighbours, 5).iter().map(lanes).collect::<Vec<_>>()
        };
        assert_eq!(children([1.0, 1.0]), [[8, 32], [16, 4]]);
        assert_eq!(children([1.0, 0.01]), [[8, 4], [16, 4]]);
    }
}
