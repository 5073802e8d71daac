//! Computes a Func at each use, and stores nothing.

use super::Move;
use crate::space::{Choice, LoopNest, StageId};

pub const MOVE: Move = Move {
    name: "inline",
    summary: "Computes a Func at each use, while its readers stay small. A reduction must be called at one place, and may be unrolled",
    inlinings,
    ..Move::IDLE
};

fn inlinings(nest: &LoopNest) -> Vec<Choice> {
    let (graph, func) = (nest.graph(), nest.next_func());
    let (info, readers, limits) = (&graph[func], nest.readers(func), &graph.config.limits);
    // Calls at several places would have a Func with updates computed over the box around them.
    let is_called_once = || readers.iter().all(|&reader| nest.body(reader).sites(func).len() == 1);
    if info.is_output || (info.func.has_updates() && !(info.func.is_pointwise() && is_called_once())) {
        return Vec::new();
    }
    // Any arithmetic would make such a stage larger still, and finding that out takes as long as it is.
    let is_huge = |&reader: &StageId| nest.body(reader).call_count() > 4 * limits.calls as usize;
    if info.stages[0].body.size > 1.0 && readers.iter().any(is_huge) {
        return Vec::new();
    }
    let stays_small = |&unrolled: &bool| {
        readers.iter().map(|&reader| nest.body(reader)).all(|before| {
            let after = graph.inline(before, func, unrolled);
            after.size <= before.size
                || (after.call_count() <= limits.calls as usize && after.size <= limits.operations.into())
        })
    };
    let forms = [false, true].into_iter().filter(|&unrolled| !unrolled || info.inline[1].is_some());
    forms.filter(stays_small).map(|unrolled| Choice::Inline { unrolled }).collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;
    use crate::space::SpaceConfig;

    #[test]
    fn a_func_is_inline_unless_its_reader_would_grow_too_large() {
        let is_inline =
            |config: SpaceConfig| reached(STENCIL, &config).iter().any(|text| !text.contains("compute_"));
        assert!(is_inline(SpaceConfig::default()));
        assert!(!is_inline(SpaceConfig::default().without(MOVE.name).unwrap()));
        assert!(!is_inline(SpaceConfig::default().with_limit("operations", 4).unwrap()));
    }
}
