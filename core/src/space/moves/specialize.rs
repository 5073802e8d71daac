//! Takes the guards off the unrolled blocks of an output, in a branch that tests its extents.

use super::Move;
use crate::ir::LoopKind;
use crate::schedule::Tail;
use crate::space::nest::Overhang;

pub const MOVE: Move = Move {
    name: "specialize",
    summary: "Leaves the unrolled blocks of an output unguarded, in a branch that tests its extents",
    needs: &["unroll"],
    tail,
    ..Move::IDLE
};

fn tail(&Overhang { graph, stage, loops, dim, .. }: &Overhang) -> Option<Tail> {
    let info = &graph[stage.func];
    let is_dimension = |var: usize| graph[stage].vars[var].is_some_and(|variable| variable.domain.is_none());
    if !info.is_output
        || !loops.list.iter().any(|each| each.kind == LoopKind::Unrolled && is_dimension(each.var))
    {
        return None;
    }
    let (extent, block) = (graph.buffer(stage.func).region[dim].extent(), loops.block(dim));
    // Otherwise more of it may be computed than its buffer holds, and the test says nothing of that.
    let is_exact = info.consumers.is_empty() && info.func.is_always_pure_in(dim);
    match stage.index {
        // Shifting inwards recomputes points, from what may have been overwritten: so not in place, nor in an update.
        0 if extent >= block && !info.may_be_in_place => Some(Tail::ShiftInwards),
        _ => (extent.is_multiple_of(block) && is_exact).then_some(Tail::RoundUp),
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_pure_stage_shifts_inwards_and_an_update_needs_whole_blocks() {
        offers(&MOVE, STENCIL, "g.specialize(16 <= g.0.extent && 2 <= g.1.extent)");
        offers(&MOVE, PRODUCT, "c.update(0).specialize(c.0.extent % 64 == 0)");
    }

    #[test]
    fn an_output_that_could_be_its_input_needs_whole_blocks_too() {
        offers(&MOVE, POINTWISE, "g.specialize(g.0.extent % 16 == 0 && g.1.extent % 2 == 0)");
        is_idle(&MOVE, &POINTWISE.replace("1024, 512", "1021, 509"));
        let stretched = POINTWISE.replace("* 3", "/ maximum(i in a.x, j in a.y, a(i, j))");
        offers(&MOVE, &stretched, "g.specialize(g.0.extent % 16 == 0 && g.1.extent % 2 == 0)");
    }
}
