//! The directives that concern a whole Func: its levels, its layout and its bounds.

use itertools::Itertools;

use super::loops::permuted;
use super::operand::{folded, index, positive};
use crate::ir::Name;
use crate::pipeline::{Func, Parts};
use crate::schedule::error::{Checked, Refusal, distinct, listed};
use crate::schedule::{Directive, FuncPlan};

/// Applies `directive`, if it is one of these. Levels are checked once all loops are known.
pub(super) fn apply(parts: &Parts, func: &Func, plan: &mut FuncPlan, directive: &Directive) -> Checked {
    let dim = |var: &Name| {
        func.args.iter().position(|arg| arg == var).ok_or_else(|| {
            Refusal::new(format!("`{}` has no dimension `{var}`", func.name))
                .note(format!("its dimensions: {}", listed(func.args.iter().copied())))
        })
    };
    let order: Vec<Name> = plan.storage.iter().map(|stored| stored.var).collect();
    let stored = |var: &Name| dim(var).map(|_| order.iter().take_while(|other| *other != var).count());
    match directive {
        Directive::Compute(level) => plan.compute = *level,
        Directive::Store(level) => plan.store = *level,
        Directive::HoistStorage(level) => plan.hoist = *level,
        Directive::StoreIn(memory) => plan.memory = *memory,
        Directive::StreamStores if parts.output(func.name).is_none() => {
            return Err(Refusal::new(format!("`{}` is not an output, so it is read again soon", func.name)));
        }
        Directive::StreamStores => plan.streams = true,
        Directive::ReorderStorage(vars) => {
            distinct(vars.iter().copied())?;
            let positions: Vec<usize> = vars.iter().map(stored).try_collect()?;
            plan.storage = permuted(&plan.storage, &positions);
        }
        Directive::FoldStorage { var, factor } => {
            plan.storage[stored(var)?].fold = Some(positive(parts, "factor", factor)?);
        }
        Directive::AlignStorage { var, alignment } => {
            plan.storage[stored(var)?].alignment = Some(positive(parts, "alignment", alignment)?);
        }
        Directive::SplitStorage { var, width } => {
            plan.storage[stored(var)?].panel = Some(positive(parts, "width", width)?);
        }
        Directive::BoundStorage { var, extent } => {
            plan.storage[stored(var)?].extent = Some(positive(parts, "extent", extent)?);
        }
        Directive::Bound { var, min, extent } => {
            let bound = &mut plan.bounds[dim(var)?];
            bound.min = Some(index(parts, "minimum", min)?);
            bound.extent = Some(positive(parts, "extent", extent)?);
        }
        Directive::BoundExtent { var, extent } => {
            plan.bounds[dim(var)?].extent = Some(positive(parts, "extent", extent)?);
        }
        Directive::AlignBounds { var, modulus, remainder } => {
            let (bound, modulus) = (&mut plan.bounds[dim(var)?], positive(parts, "modulus", modulus)?);
            bound.remainder = Some(folded(&(index(parts, "remainder", remainder)? % &modulus)));
            bound.modulus = Some(modulus);
        }
        Directive::AlignExtent { var, modulus } => {
            let bound = &mut plan.bounds[dim(var)?];
            (bound.modulus, bound.remainder) = (Some(positive(parts, "modulus", modulus)?), None);
        }
        _ => {}
    }
    Ok(())
}
