//! Adds up what a stage does over all its tiles: whole and partial, at borders and between them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::iterations::{Ends, Iterations, extent};
use super::{LoopNest, Loops};
use crate::ir::with_stack;
use crate::schedule::Tail;
use crate::space::{FuncId, StageId};

/// Totals for one run.
pub struct Census {
    pub realizations: f64,
    /// Of each element of the Func.
    pub allocations: f64,
    /// The points that are asked for, and those that are computed: more with tails, and fewer with `where`.
    pub required: f64,
    pub computed: f64,
    /// The mean trips of each of the stage's loops.
    pub trips: SmallVec<[f64; 8]>,
    /// By variable: the share of the blocks that are cut short along it.
    pub partial: SmallVec<[f64; 8]>,
}

impl LoopNest {
    /// Of a stage whose Func is stored.
    pub fn census(&self, stage: StageId) -> Census {
        let (placement, realization) = self[stage.func].stored().expect("the Func is stored");
        let (loops, all) = (&placement.stages[stage.index], self.iterations(stage, realization.compute));
        let padded = |var: usize, extent: u32| match realization.slides == Some(var) {
            // The compiler guards any tail that would spoil a window.
            true => extent,
            false => padded(loops, var, extent, &[Tail::RoundUp, Tail::ShiftInwards]),
        };
        let steps = |var: usize, step: u32| all.mean(var, |extent| padded(var, extent).div_ceil(step).into());
        let trips = loops.list.iter().map(|each| {
            let others = loops.list.iter().filter(|other| other.var == each.var).map(|other| other.step);
            let outer = if each.factor == Some(1) {
                Some(each.step)
            } else {
                others.filter(|&step| step > each.step).min()
            };
            steps(each.var, each.step)
                / outer.map_or(1.0, |step| steps(each.var, step).max(f64::MIN_POSITIVE))
        });
        let partial = |var: usize| match loops.block(var) {
            1 => 0.0,
            block => {
                all.mean(var, |extent| (!padded(var, extent).is_multiple_of(block)).into())
                    / steps(var, block).max(1.0)
            }
        };
        Census {
            realizations: all.count(),
            allocations: self.iterations(stage.func.stage(0), realization.hoist).count(),
            required: all.total(|_, extent| extent.into()),
            computed: all.total(|var, extent| padded(var, extent).into()) * self.graph[stage].selectivity,
            trips: trips.collect(),
            partial: (0..self.graph[stage].vars.len()).map(partial).collect(),
        }
    }

    /// The ranges of the variables of `stage` in its frame at `position`.
    fn iterations(&self, stage: StageId, position: usize) -> Arc<Iterations> {
        let (placement, realization) = self[stage.func].stored().expect("the Func is stored");
        realization.iterations.get([stage.index, position], || {
            let Some(depth) = position.checked_sub(realization.compute + 1) else {
                return match stage.index {
                    0 => with_stack(|| self.required(stage.func, position)),
                    _ => self.iterations(stage.func.stage(0), position).of_stage(&self.graph[stage]),
                };
            };
            let (loops, mut outer) = (&placement.stages[stage.index], self.iterations(stage, position - 1));
            let rounded = loops
                .list
                .iter()
                .filter(|each| each.tail == Tail::RoundUp && realization.slides != Some(each.var));
            for each in rounded.filter(|_| depth == 0) {
                let end = |ends: Ends| {
                    ends[0].saturating_add_unsigned(padded(loops, each.var, extent(ends), &[Tail::RoundUp]))
                        - 1
                };
                Arc::make_mut(&mut outer).widen(each.var, |ends| [ends[0], end(ends)]);
            }
            let (inside, each) = (&loops.list[..loops.position(depth)], &loops.list[loops.position(depth)]);
            let shifted =
                inside.iter().filter(|inner| inner.var == each.var && inner.tail == Tail::ShiftInwards);
            outer.tiled(
                each.var,
                each.step,
                shifted.filter_map(|inner| inner.reach()).max().unwrap_or(1),
                &self.graph,
            )
        })
    }

    /// What is computed of `func` in each iteration of the loop at `position`, which is around it.
    fn required(&self, func: FuncId, position: usize) -> Iterations {
        let (placement, realization) = self[func].stored().expect("the Func is stored");
        let mut region = None;
        for &reader in self[func].readers.iter().filter(|_| position > 0) {
            let vars = self.iterations(reader, position);
            self.body(reader).reads_of(func).for_each(|read| vars.include(read, &mut region));
        }
        for update in self.graph[func].stages[1..].iter().filter(|_| !self.graph[func].func.is_pointwise()) {
            if let Some(vars) = region.as_ref().map(|region| region.of_stage(update)) {
                update.own_accesses().for_each(|access| vars.include(access, &mut region));
            }
        }
        let mut region = region.unwrap_or_else(|| Iterations::once(&self.graph.buffer(func).region));
        if let Some(dim) = realization.slides.filter(|_| position == realization.compute) {
            region.slide(dim);
        }
        for &(dim, modulus) in &placement.aligned {
            let down = |end: i32| end - end.rem_euclid(modulus as i32);
            region.widen(dim, |[min, max]| [down(min), down(max).saturating_add_unsigned(modulus - 1)]);
        }
        region
    }
}

/// `extent`, rounded up for each split of `var` that has one of `tails`.
fn padded(loops: &Loops, var: usize, extent: u32, tails: &[Tail]) -> u32 {
    let splits = loops.list.iter().filter(|each| each.var == var && tails.contains(&each.tail));
    splits
        .filter_map(|each| each.reach())
        .fold(extent, |extent, reach| extent.div_ceil(reach).saturating_mul(reach))
}
