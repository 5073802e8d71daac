//! Allocates a Func once for many of its realizations.

use super::Move;
use crate::space::steps::Editing;
use crate::space::{Placement, Realization};

pub const MOVE: Move = Move {
    name: "hoist_storage",
    summary: "Allocates a Func in a loop once per task, or once for the whole run if no parallel loop is around it",
    needs: &["compute_at"],
    edits,
    ..Move::IDLE
};

fn edits(
    &Editing { nest, placement, realization: &Realization { store, .. }, demand, .. }: &Editing,
) -> Vec<Placement> {
    let saves =
        |&frame: &usize| demand[frame].count < demand[store].count && nest.can_hoist(demand, store, frame);
    let outermost = (0..store).find(saves).map(|frame| demand[frame].site);
    vec![Placement { hoist: outermost.filter(|_| placement.hoist.is_none()), ..placement.clone() }]
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn memory_leaves_the_loops_of_a_task_and_never_the_task() {
        offers(&MOVE, STENCIL, "f.hoist_storage(g, y).compute_at(g, yi)");
        offers(&MOVE, &STENCIL.replace("1024", "64"), "f.hoist_storage_root().compute_at(g, y)");
        is_idle(&MOVE, POINTWISE);
    }
}
