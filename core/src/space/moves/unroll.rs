//! Unrolls short dimensions, short reductions, and a few iterations of any loop.

use super::Move;
use crate::ir::LoopKind;
use crate::space::steps::{Around, Editing, LoopEditor, Shaping, Tiler, Tiling};
use crate::space::{Certainty, Loop, Placement, SHORT};

/// A reduction of up to so many trips starts out unrolled, since its loop would cost as much as its terms.
const USUAL_TRIPS: u32 = SHORT + 1;

pub const MOVE: Move = Move {
    name: "unroll",
    summary: "Unrolls short dimensions such as channels, reductions of constant extent, and a few iterations of any loop",
    usual,
    tilings,
    edits,
    ..Move::IDLE
};

fn usual(tiler: &Tiler, _: Option<usize>, tiling: &mut Tiling) {
    let most = USUAL_TRIPS.min(tiler.graph.config.limits.copies);
    tiling.unroll_reduction =
        tiler.stage.can_unroll_reduction && tiler.stage.reduction_trips() <= most.into();
}

fn tilings(&Shaping { tiler, along, .. }: &Shaping) -> Vec<Tiling> {
    let mut all = Vec::new();
    for (_, usual) in along {
        let mut unrolled = usual.clone();
        for var in tiler.pure_vars().filter(|&var| tiler.extent(var) <= SHORT) {
            unrolled.unroll[var] *= tiler.blocks(usual, var);
        }
        all.extend((unrolled != *usual).then(|| tiler.recut(unrolled)));
        if tiler.stage.reduction_trips() > 1.0 && tiler.stage.can_unroll_reduction {
            all.push(Tiling { reduction: Around::Block, unroll_reduction: true, ..tiler.rolled(usual) });
        }
    }
    all
}

fn edits(at: &Editing) -> Vec<Placement> {
    let most = at.nest.graph().config.limits.rows;
    let others = |copies: u32, whole: u32| {
        [1, copies - 1, copies + 1, copies * 2].map(|it| it.min(whole).min(most)).into()
    };
    at.editors
        .iter()
        .flat_map(|editor| [editor.rescaled(LoopKind::Unrolled, others), one_more(editor)].concat())
        .collect()
}

/// One more variable unrolled: a pure one, or the innermost of the reduction.
fn one_more(editor: &LoopEditor) -> Vec<Placement> {
    let is_unrolled =
        |var: usize| editor.each().any(|(_, each)| each.var == var && each.kind == LoopKind::Unrolled);
    let vars = editor.stage.variables().filter(|&(var, _)| !is_unrolled(var));
    let edits = vars.filter_map(|(var, variable)| {
        let blocks = editor.extent(var).div_ceil(editor.loops.block(var));
        let unrolled = Loop::new(var, Some(if blocks <= SHORT { blocks } else { 2 }), LoopKind::Unrolled);
        if variable.pure {
            return (blocks > 1)
                .then(|| editor.edited(|loops| loops.list.insert(editor.block_end(), unrolled)));
        }
        let first_serial = editor.each().find(|(_, each)| !each.is_flat());
        let (position, each) =
            first_serial.filter(|(_, each)| each.var == var && each.step == 1 && blocks > 1)?;
        let is_constant = each.factor.is_none() && editor.ranges[var].certainty == Certainty::Exact;
        Some(editor.edited(|loops| match is_constant && blocks <= SHORT {
            true => loops.list[position].kind = LoopKind::Unrolled,
            false => loops.list.insert(position, unrolled),
        }))
    });
    edits.collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn channels_and_short_sums_are_unrolled() {
        let source = "input a: f32[x, c] estimate [1030, 3] output g(x, c) estimate [1024, 3] += a(x + k, c) over k in 0..5";
        offers(&MOVE, source, "unroll(k)");
        offers(&MOVE, source, "split(c, c, ci, 3");
    }
}
