//! How far the tails of splits may lead a Func beyond the region that is needed.

use rustc_hash::FxHashMap;

use crate::bounds::{Region, Span};
use crate::ir::{Expr, Name};
use crate::pipeline::Func;
use crate::schedule::{FuncPlan, Split, StagePlan, Tail};

/// For each dimension, the offsets from the two ends of the region. They may be too wide.
pub(super) fn overshoot(func: &Func, plan: &FuncPlan) -> Region {
    let mut margins = vec![Span::point(&Expr::index(0)); func.args.len()];
    plan.stages.iter().for_each(|stage| widen(&mut margins, &func.args, stage));
    margins
}

fn widen(margins: &mut [Span], args: &[Name], stage: &StagePlan) {
    // The dimension that each loop walks, and its stride there. A split of a fused loop is always guarded.
    let mut walks: FxHashMap<Name, (usize, Expr)> =
        args.iter().enumerate().map(|(dim, &var)| (var, (dim, Expr::index(1)))).collect();
    for split in &stage.splits {
        match *split {
            Split::Split { old, outer, inner, ref factor, tail, .. } => {
                let Some((dim, stride)) = walks.remove(&old) else { continue };
                let (margin, tile) = (&mut margins[dim], &stride * factor.max(1));
                match tail {
                    Tail::ShiftInwards => margin.min = &margin.min - (&tile - &stride),
                    Tail::RoundUp => margin.max = &margin.max + (&tile - &stride),
                    _ => {}
                }
                walks.extend([(outer, (dim, tile)), (inner, (dim, stride))]);
            }
            Split::Rename { old, new } | Split::Purify { old, new } => {
                let walk = walks.remove(&old);
                walks.extend(walk.map(|walk| (new, walk)));
            }
            Split::Fuse { inner, outer, .. } => walks.retain(|var, _| ![inner, outer].contains(var)),
        }
    }
    stage.specializations.iter().for_each(|branch| widen(margins, args, &branch.plan));
}
