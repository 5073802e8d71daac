//! Turns a directive that knows loops by their tags into the one for a certain stage.

use itertools::Itertools;

use super::Directive;
use super::error::{Checked, Refusal};
use crate::ir::Name;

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
