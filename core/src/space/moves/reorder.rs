//! Changes the order of the loops over pure variables.

use super::Move;

pub const MOVE: Move = Move {
    name: "reorder",
    summary: "Swaps two adjacent loops over pure variables",
    edits: |at| at.editors.iter().flat_map(|editor| editor.swapped(true)).collect(),
    ..Move::IDLE
};

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn columns_may_come_first_where_there_are_any() {
        offers(&MOVE, &POINTWISE.replace("512", "32").replace("1024", "256"), "reorder(xi, y, x)");
        is_idle(&MOVE, "input a: f32[x] estimate [999] output g(x) estimate [999] = a(x) * 3");
    }
}
