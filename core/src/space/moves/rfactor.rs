//! Factors a reduction into partial results.

use itertools::Itertools;

use super::{Move, VECTORS_IN_FLIGHT};
use crate::ir::Expr;
use crate::schedule::{Chain, Directive, Schedule, Tail};
use crate::space::steps::{Rewriting, fresh, nth_of_each};
use crate::space::{Access, Region, StageId, bit, points};

/// Stages with less than this share of the work are left as they are.
const LEAST_SHARE: f64 = 0.02;
/// Strips for each thread.
const STRIPS: u32 = 4;
/// Fewer trips than this are over before another thread wakes.
const LEAST_SHARED_TRIPS: f64 = 4096.0;
/// Each lane's partial result should have so many terms, to be worth merging.
const TERMS_PER_LANE: u32 = 8;

pub const MOVE: Move = Move {
    name: "rfactor",
    summary: "Gives a long reduction partial results: by strips for threads, by lanes for vectors, or by panels for an output",
    rewrites,
    ..Move::IDLE
};

fn rewrites(at: &Rewriting) -> Vec<Vec<Chain>> {
    let graph = at.graph;
    let stages = || graph.funcs().flat_map(|func| graph.stages(func));
    let total: f64 = stages().map(|stage| points(&graph.ranges(stage))).sum();
    let is_worth_it = |&id: &StageId| {
        graph[id].is_order_free
            && graph[id].tested == 0
            && at.is_long_reduction(&graph[id])
            && !at.mentioned.contains(&graph[id.func].func.name)
            && points(&graph.ranges(id)) >= LEAST_SHARE * total
    };
    let is_legal = |chain: &Chain| {
        Schedule { chains: vec![chain.clone()] }.apply_under(at.pipeline, at.options.strict_float).is_ok()
    };
    let ways = |id: StageId| {
        let reduction = Reduction { at, id, ranges: graph.ranges(id), first: graph[id.func].func.args.len() };
        reduction.ways().iter().map(|cuts| reduction.chain(cuts)).filter(is_legal).collect_vec()
    };
    nth_of_each(&stages().filter(is_worth_it).map(ways).collect_vec()).collect()
}

struct Reduction<'a> {
    at: &'a Rewriting<'a>,
    id: StageId,
    ranges: Region,
    /// The innermost of its variables that are not pure.
    first: usize,
}

/// A split of a reduction variable, one part of which becomes a pure one.
#[derive(Clone, Copy)]
struct Cut {
    var: usize,
    factor: u32,
    keeps_inner: bool,
}

impl Reduction<'_> {
    fn last(&self) -> usize {
        self.ranges.len() - 1
    }

    fn accumulates(&self) -> bool {
        (self.first..=self.last()).all(|var| self.at.graph[self.id].store.varies() & bit(var) == 0)
    }

    fn ways(&self) -> Vec<Vec<Cut>> {
        let (strips, lanes) = (self.strips(), self.lanes());
        let mut ways = strips.into_iter().chain(lanes).map(|cut| vec![cut]).collect_vec();
        ways.extend(strips.zip(lanes).map(|(strips, lanes)| vec![strips, lanes]));
        // An output cannot be wrapped, so partial results are what can stay in registers.
        if self.at.graph[self.id.func].is_output && self.accumulates() && self.first > 0 {
            ways.push(Vec::new());
            ways.extend(self.panels().map(|cut| vec![cut]));
        }
        ways
    }

    /// Too few pure points to keep the threads busy: each strip of the domain gets its own result.
    fn strips(&self) -> Option<Cut> {
        let graph = self.at.graph;
        let (tasks, extent) = (STRIPS * graph.target.threads as u32, self.ranges[self.last()].extent());
        let is_narrow = points(&self.ranges[..self.first])
            < f64::from(tasks) * f64::from(graph.config.limits.tasks_per_thread);
        (graph.target.threads > 1
            && is_narrow
            && extent >= tasks
            && graph[self.id].reduction_trips() >= LEAST_SHARED_TRIPS)
            .then(|| Cut { var: self.last(), factor: extent.div_ceil(tasks), keeps_inner: false })
    }

    /// Operands that are contiguous along the reduction: each lane gets its own result.
    fn lanes(&self) -> Option<Cut> {
        let (stage, extent) = (&self.at.graph[self.id], self.ranges[self.first].extent());
        let lanes = (self.at.graph.target.vector_bytes() / stage.store.bytes) as u32;
        let factor =
            lanes * (extent / (TERMS_PER_LANE * lanes)).clamp(1, VECTORS_IN_FLIGHT).next_power_of_two();
        let along = |read: &Access, var: usize| {
            read.indices.first().is_some_and(|index| index.coefficient(var) == 1.0)
        };
        let is_column =
            |read: &Access| along(read, self.first) && !along(read, 0) && read.varies() & bit(0) != 0;
        let has_columns = self.first == 0 || stage.body.reads.iter().any(is_column);
        (self.accumulates() && has_columns && extent >= 2 * factor).then_some(Cut {
            var: self.first,
            factor,
            keeps_inner: true,
        })
    }

    /// As many steps at a time as leave an operand that is two vectors wide in the level 1 cache.
    fn panels(&self) -> Option<Cut> {
        let target = &self.at.graph.target;
        let factor = 1 << (target.caches[0] / (2 * target.vector_bytes())).max(2).ilog2();
        (self.ranges[self.last()].extent() / 2 >= factor).then(|| Cut {
            var: self.last(),
            factor,
            keeps_inner: false,
        })
    }

    fn chain(&self, cuts: &[Cut]) -> Chain {
        let (info, stage) = (&self.at.graph[self.id.func], &self.at.graph[self.id]);
        let names = stage.variables().map(|(_, variable)| variable.name);
        let mut taken = names.chain(info.func.args.iter().copied()).collect_vec();
        let mut new = |stem: &str| {
            let name = fresh(stem, |name| taken.contains(&name));
            taken.push(name);
            name
        };
        let (mut directives, mut preserved) = (vec![Directive::Update(self.id.index - 1)], Vec::new());
        let mut rest = stage.vars.iter().map(|variable| variable.map(|variable| variable.name)).collect_vec();
        for &Cut { var, factor, keeps_inner } in cuts {
            let Some(old) = rest[var] else { continue };
            let [kept, other, pure] =
                if keeps_inner { ["lanes", "step", "lane"] } else { ["strips", "row", "strip"] }
                    .map(&mut new);
            let (outer, inner) = if keeps_inner { (other, kept) } else { (kept, other) };
            directives.push(Directive::Split {
                old,
                outer,
                inner,
                factor: Expr::index(factor.into()),
                tail: Tail::Auto,
            });
            preserved.push((kept, pure));
            rest[var] = Some(other);
        }
        let suffix = if info.stages.len() > 2 { self.id.index.to_string() } else { String::new() };
        let name = self.at.fresh_func(&format!("{}_partial{suffix}", info.func.name), |_| false);
        directives.push(Directive::Rfactor { preserved, name });
        Chain { func: info.func.name, directives }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_long_sum_is_cut_for_threads_for_lanes_and_for_the_cache() {
        offers(&MOVE, TOTAL, "split(y, strips, row, 32).rfactor(strips, strip as total_partial)");
        offers(&MOVE, TOTAL, "split(x, step, lanes, 64).rfactor(lanes, lane as total_partial)");
        offers(&MOVE, PRODUCT, "split(k, strips, row, 256).rfactor");
        is_idle(&MOVE, &PRODUCT.replace("1024", "15"));
    }
}
