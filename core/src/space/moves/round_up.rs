//! Lets the last block of an inner Func compute points that nobody needs.

use super::Move;
use crate::schedule::Tail;
use crate::space::bit;
use crate::space::nest::Overhang;

pub const MOVE: Move = Move {
    name: "round_up",
    summary: "Leaves a block unguarded where its extra points can read inputs only through a clamp to their bounds",
    tail,
    ..Move::IDLE
};

fn tail(&Overhang { graph, stage, loops, dim, slides }: &Overhang) -> Option<Tail> {
    // Extra rows would overwrite those that a folded window still holds.
    let folds = slides && loops.vector().is_none_or(|vector| vector.var != dim);
    (graph[stage.func].may_overcompute & bit(dim) != 0 && !folds).then_some(Tail::RoundUp)
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn only_a_func_behind_a_boundary_condition_is_rounded_up() {
        offers(
            &MOVE,
            &STENCIL.replace("f(x, y) = a(x, y)", "e = repeat_edge(a) f(x, y) = e(x, y)"),
            "vectorize(x, 16, round_up)",
        );
        is_idle(&MOVE, STENCIL);
    }
}
