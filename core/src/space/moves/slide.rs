//! Sliding windows.

use super::Move;
use crate::space::steps::Placing;

pub const MOVE: Move = Move {
    name: "slide",
    summary: "Stores a Func one loop further out, where that loop is serial and moves it by whole rows that overlap",
    needs: &["compute_at"],
    sites,
    ..Move::IDLE
};

fn sites(at: &Placing) -> Vec<[usize; 2]> {
    let slides = |&depth: &usize| at.nest.can_slide(at.func, at.demand, depth) && at.is_affordable(depth - 1);
    at.loops.iter().copied().filter(slides).map(|depth| [depth, depth - 1]).collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_window_slides_down_rows_and_not_along_them() {
        offers(&MOVE, STENCIL, "f.store_at(g, y).compute_at(g, yi)");
        is_idle(&MOVE, &STENCIL.replace("f(x, y + 2)", "f(x + 2, y)"));
    }
}
