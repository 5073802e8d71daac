//! Turns a directive that knows loops by their tags into the one for a certain stage.

use itertools::Itertools;

use crate::ir::Name;
use crate::pipeline::Func;
use crate::pipeline::filter::Tags;
use crate::schedule::error::{Checked, Refusal};
use crate::schedule::{Directive, Split, StagePlan};

/// The tag and the name of each loop of a stage after `splits`. The outer loop of a split takes
/// over the tag, and the inner one of split number `n` is `split_n`.
pub fn tagged_loops(tags: &Tags, func: &Func, stage: usize, splits: &[Split]) -> Vec<(Name, Name)> {
    let vars = StagePlan::new(func, stage).dims.iter().map(|dim| dim.var).collect_vec();
    let tagged = |(position, &var): (usize, &Name)| {
        let number = vars[..position].iter().filter(|&&other| tags.kind(other) == tags.kind(var)).count();
        (tags.kind(var).tag(number), var)
    };
    let (mut loops, mut numbers) = (vars.iter().enumerate().map(tagged).collect_vec(), 0..);
    for split in splits {
        let (consumed, produced) = (split.consumed(), split.produced());
        loops.retain(|(_, var)| !consumed[1..].contains(var));
        loops.iter_mut().filter(|(_, var)| *var == consumed[0]).for_each(|(_, var)| *var = produced[0]);
        let inner = produced[1..].iter().zip(&mut numbers);
        loops.extend(inner.map(|(&var, number)| (format!("split_{number}").into(), var)));
    }
    loops
}

/// `loops` has the tag and the name of each loop. There is no directive if one that it needs is missing.
pub(super) fn for_stage(directive: &Directive, loops: &[(Name, Name)]) -> Checked<Option<Directive>> {
    use Directive::*;
    let find = |var: Name| {
        let by_name = || loops.iter().find(|(_, name)| *name == var);
        loops.iter().find(|(tag, _)| *tag == var).or_else(by_name).map(|(_, name)| *name)
    };
    let mut own = directive.clone();
    let (needed, made): (Vec<&mut Name>, Vec<&mut Name>) = match &mut own {
        Split { old, outer, inner, .. } => (vec![old], vec![outer, inner]),
        Tile { old, outer, inner, .. } => (old.iter_mut().collect(), outer.iter_mut().chain(inner).collect()),
        Fuse { inner, outer, fused } => (vec![inner, outer], vec![fused]),
        Rename { old, new } => (vec![old], vec![new]),
        Reorder(vars) | ReorderStorage(vars) => {
            *vars = vars.iter().copied().filter_map(find).collect_vec();
            return Ok((!vars.is_empty()).then_some(own));
        }
        Mark { var, .. }
        | Partition { var, .. }
        | FoldStorage { var, .. }
        | AlignStorage { var, .. }
        | SplitStorage { var, .. }
        | BoundStorage { var, .. }
        | Bound { var, .. }
        | BoundExtent { var, .. }
        | AlignBounds { var, .. }
        | AlignExtent { var, .. } => (vec![var], Vec::new()),
        Atomic { .. } | AllowRaceConditions | Compute(_) | Store(_) | HoistStorage(_) | StoreIn(_) => {
            return Ok(Some(own));
        }
        _ => {
            return Err(Refusal::new(format!(
                "`{}` applies to one Func, so it cannot follow `stages`",
                directive.name()
            ))
            .help("start another chain with that Func"));
        }
    };
    for var in needed {
        let Some(name) = find(*var) else { return Ok(None) };
        *var = name;
    }
    made.into_iter().for_each(|var| *var = find(*var).unwrap_or(*var));
    Ok(Some(own))
}
