//! Unrolls by the period of a `select` or a `mux`, so that each copy has one arm.

use itertools::Itertools;

use super::Move;
use crate::ir::LoopKind;
use crate::space::steps::{Editing, LoopEditor};
use crate::space::{Loop, Mask, Placement, SHORT, bit};

pub const MOVE: Move = Move {
    name: "unroll_phases",
    summary: "Unrolls by the period of a `select` or `mux` on a variable, and aligns the bounds, so that each copy has one arm",
    needs: &["unroll"],
    edits,
    ..Move::IDLE
};

fn edits(at: &Editing) -> Vec<Placement> {
    at.editors.iter().flat_map(|editor| in_phases(editor, at.nest.body(editor.id).picked())).collect()
}

/// The variables of `picked` one at a time and all together, for each period. A short one is unrolled whole.
fn in_phases(editor: &LoopEditor, picked: Mask) -> Vec<Placement> {
    let is_open = |&var: &usize| {
        picked & bit(var) != 0
            && editor.stage.is_pure(var)
            && editor.loops.phases(var).is_none()
            && editor.extent(var) > 1
    };
    let (open, periods) = ((0..editor.ranges.len()).filter(is_open).collect_vec(), &editor.graph.periods);
    let sets = open.iter().map(|&var| vec![var]).chain((open.len() > 1).then(|| open.clone()));
    let unrolled = |(vars, period): (Vec<usize>, Option<u32>)| {
        let phases = |var: usize| Some((var, Some(editor.extent(var)).filter(|&it| it <= SHORT).or(period)?));
        let phases: Vec<(usize, u32)> = vars.into_iter().map(phases).collect::<Option<_>>()?;
        let mut placement = editor.edited(|loops| {
            for &(var, copies) in &phases {
                let position = if loops.vector().is_some_and(|vector| vector.var == var) {
                    0
                } else {
                    editor.block_end()
                };
                loops.list.insert(position, Loop::new(var, Some(copies), LoopKind::Unrolled));
            }
        });
        let periodic = phases.into_iter().filter(|(_, copies)| periods.contains(copies));
        placement.aligned = periodic.chain(placement.aligned).unique_by(|&(dim, _)| dim).sorted().collect();
        Some(placement)
    };
    sets.cartesian_product(periods.iter().copied().map(Some).chain([None])).filter_map(unrolled).collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn any_short_period_is_unrolled_and_aligned() {
        for period in [2, 3] {
            let source = format!(
                "input a: f32[x, y] estimate [1024, 512]
                e = repeat_edge(a)
                f(x, y) = select(y % {period} == 0, e(x, y), sqrt(e(x, y + 1)))
                output g(x, y) estimate [1024, 512] = f(x, y) + f(x, y + 1)"
            );
            offers(&MOVE, &source, &format!("align_bounds(y, {period})"));
        }
        is_idle(&MOVE, STENCIL);
    }
}
