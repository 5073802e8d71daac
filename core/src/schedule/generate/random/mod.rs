//! Random schedules, for testing that none changes a result.
//!
//! Ensures: a schedule is legal even under strict float arithmetic, its code and its recomputation
//! stay within small multiples of the algorithm's, and it seldom needs more than the buffers hold.
//! Each choice is tried on a plan and dropped if it is refused, so legality is decided in one place.

mod loops;
mod place;
mod reach;
mod rewrites;

use rand::Rng;
use rand::seq::IndexedRandom;

use crate::ir::{Expr, Field};
use crate::pipeline::{Pipeline, Sizes};
use crate::schedule::{Chain, Directive, Level, Schedule};

/// A legal schedule for `pipeline` that may use any directive whose soundness is checked. It stores
/// nothing that inputs of `sizes` would not cover; those may lack any.
pub fn random(pipeline: &Pipeline, sizes: &Sizes, rng: &mut impl Rng) -> Schedule {
    let mut dice = Dice::new(pipeline, rng);
    // The pieces of a filter start at root, and all that follows takes each Func to start inline.
    let (pipeline, defaults) = &Schedule::default().spelled_out(pipeline).expect("no directive is at fault");
    let inline =
        |chain: &Chain| Chain { func: chain.func, directives: vec![Directive::Compute(Level::Inline)] };
    let mut schedule = Schedule { chains: defaults.chains.iter().map(inline).collect() };
    if let Some(plan) = rewrites::draw(pipeline, &mut schedule, &mut dice) {
        place::draw(plan, sizes, &mut schedule, &mut dice);
    }
    schedule.chains.extend(buffers(pipeline, sizes, &mut dice));
    schedule
}

/// Directives for the inputs and the outputs. Most of the layouts are the ones that `sizes` have.
fn buffers(pipeline: &Pipeline, sizes: &Sizes, dice: &mut Dice) -> Vec<Chain> {
    let outputs = || pipeline.outputs.iter().map(|output| output.func);
    let mut chains = Vec::new();
    if dice.percent(15) {
        let names = pipeline.inputs.iter().map(|input| input.name).chain(outputs());
        for func in names.filter(|&name| pipeline.source(name).is_some_and(|it| it.dimensions() > 1)) {
            let extent = sizes
                .buffers
                .get(&func)
                .filter(|_| dice.percent(95))
                .map_or(3, |shape| shape[0].extent.max(1));
            chains.push(Chain { func, directives: vec![Directive::SpecializeLayout(vec![extent as usize])] });
        }
    }
    let streamed = outputs().filter(|_| dice.percent(10));
    chains.extend(streamed.map(|func| Chain { func, directives: vec![Directive::StreamStores] }));
    chains
}

struct Dice<'a> {
    rng: &'a mut dyn rand::RngCore,
    /// The extents of the inputs and outputs, from which run-time factors and conditions are made.
    extents: Vec<Expr>,
    params: Vec<Expr>,
}

impl<'a> Dice<'a> {
    fn new(pipeline: &Pipeline, rng: &'a mut impl Rng) -> Dice<'a> {
        let inputs = pipeline.inputs.iter().map(|input| (input.name, input.dims.len()));
        let outputs =
            pipeline.outputs.iter().map(|output| (output.func, pipeline.funcs[&output.func].args.len()));
        let extents = |(name, dims)| (0..dims).map(move |dim| Expr::field(name, Field::Extent, dim));
        let params = pipeline.params.iter().map(|param| Expr::param(param.name, param.ty)).collect();
        Dice { rng, extents: inputs.chain(outputs).flat_map(extents).collect(), params }
    }

    fn percent(&mut self, chance: u32) -> bool {
        self.rng.random_ratio(chance, 100)
    }

    fn below(&mut self, count: usize) -> usize {
        self.rng.random_range(0..count)
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        items.choose(self.rng).cloned()
    }

    fn one_of<T: Clone, const N: usize>(&mut self, items: [T; N]) -> T {
        items[self.below(N)].clone()
    }

    /// At most `count` of `items`, in random order.
    fn some<T: Clone>(&mut self, items: &[T], count: usize) -> Vec<T> {
        items.choose_multiple(self.rng, count).cloned().collect()
    }

    fn constant_factor(&mut self) -> Expr {
        Expr::index(self.one_of([1, 2, 2, 3, 4, 4, 5, 7, 8, 8, 16]))
    }

    fn factor(&mut self) -> Expr {
        match self.extents.choose(self.rng).cloned() {
            Some(extent) if self.percent(6) => extent % 3 + 2,
            Some(extent) if self.percent(6) => (extent / 4).clamp(1, 9),
            _ => self.constant_factor(),
        }
    }

    fn condition(&mut self) -> Option<Expr> {
        if let Some(param) = self.params.choose(self.rng).cloned().filter(|_| self.percent(30)) {
            return Some(if param.ty().is_bool() { param } else { param.gt(self.one_of([0, 1, 2])) });
        }
        let (extent, size) = (self.extents.choose(self.rng)?, self.rng.random_range(1..=4) as u32);
        Some(match self.rng.random_range(0..4) {
            0 => (extent % i64::from(size + 1)).equals(0),
            1 => extent.equals(i64::from(size)),
            _ => extent.ge(2_i64.pow(size)),
        })
    }
}
