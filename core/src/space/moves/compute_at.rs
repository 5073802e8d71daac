//! Computes a Func inside a loop of its readers.

use super::Move;
use crate::space::steps::Placing;

pub const MOVE: Move = Move {
    name: "compute_at",
    summary: "Computes a Func in a loop around all its uses, unless that recomputes too much",
    sites,
    ..Move::IDLE
};

fn sites(at: &Placing) -> Vec<[usize; 2]> {
    // A loop of one trip further in gives the same, with a region that is surely bounded.
    let has_twin = |depth: usize| {
        at.loops.contains(&(depth + 1)) && at.demand[depth + 1].count == at.demand[depth].count
    };
    at.loops
        .iter()
        .filter(|&&depth| !has_twin(depth) && at.is_affordable(depth))
        .map(|&depth| [depth; 2])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_producer_goes_into_its_reader_unless_each_iteration_needs_all_of_it() {
        offers(&MOVE, STENCIL, "f.compute_at(g, yi)");
        is_idle(
            &MOVE,
            "input a: f32[x] estimate [4096] f() = a(0) * a(1) output g(x) estimate [64] = f() output h() = f()",
        );
    }
}
