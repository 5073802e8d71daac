//! Runs two Funcs in one loop nest, so that what both read comes from memory once.

use super::Move;
use crate::space::Placement;
use crate::space::steps::Editing;

pub const MOVE: Move = Move {
    name: "compute_with",
    summary: "Shares the loops of two pure Funcs at root that have one shape, if one reads no large buffer but the other's",
    edits,
    ..Move::IDLE
};

fn edits(at: &Editing) -> Vec<Placement> {
    let (nest, graph) = (at.nest, at.nest.graph());
    let Some(sibling) = nest.sibling(at.func).filter(|_| graph.config.profile.shares_loops) else {
        return Vec::new();
    };
    let reads = nest.body(at.func.stage(0)).reads.iter().map(|read| read.buffer);
    let mut large =
        reads.filter(|&buffer| graph[buffer].total_bytes() > graph.target.caches[1] as f64).peekable();
    let is_shared =
        large.peek().is_some() && large.all(|it| nest.body(sibling.stage(0)).reads_of(it).next().is_some());
    let stages = vec![nest.loops(sibling.stage(0)).clone()];
    is_shared.then(|| Placement { joins: true, stages, ..at.placement.clone() }).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn siblings_share_loops_if_they_share_their_input() {
        let siblings = |source| {
            format!(
                "{POINTWISE} input b: f32[x, y] estimate [1024, 512] output h(x, y) estimate [1024, 512] = {source}(x, y) + 1"
            )
        };
        offers(&MOVE, &siblings("a"), "compute_with(h, x)");
        is_idle(&MOVE, &siblings("b"));
        is_idle(&MOVE, STENCIL);
    }
}
