//! Copies an operand into the order in which a reduction reads it.

use itertools::Itertools;

use super::Move;
use crate::space::steps::{Rewriting, Wrapper};
use crate::space::{Access, SHORT, bit};

pub const MOVE: Move = Move {
    name: "pack",
    summary: "Wraps an input that a long reduction reads many times, if it is larger than the level 1 cache",
    needs: &["inline"],
    wrappers,
    ..Move::IDLE
};

fn wrappers(at: &Rewriting) -> Vec<Wrapper> {
    let (graph, mut all) = (at.graph, Vec::new());
    for func in at.contractions() {
        let region = &graph.buffer(func).region;
        let is_reused = |read: &&Access| {
            let is_shared = |dim: usize| region[dim].extent() > SHORT && read.varies() & bit(dim) == 0;
            let is_plain = read.indices.len() > 1
                && read.indices.iter().all(|index| !index.is_clamped() && index.irregular == 0);
            is_plain
                && graph[read.buffer].total_bytes() > graph.target.caches[0] as f64
                && (0..region.len()).any(is_shared)
        };
        let long = graph[func].stages.iter().filter(|stage| at.is_long_reduction(stage));
        let operands =
            long.flat_map(|stage| &stage.body.reads).filter(is_reused).map(|read| graph[read.buffer].name);
        let inputs = operands
            .unique()
            .filter(|&name| at.pipeline.input(name).is_some() && !at.mentioned.contains(&name));
        all.extend(inputs.map(|producer| Wrapper {
            producer,
            consumers: vec![graph[func].func.name],
            suffix: "packed",
        }));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn operands_are_packed_unless_they_fit_in_the_cache() {
        offers(&MOVE, PRODUCT, "b.in(c as b_packed)");
        is_idle(&MOVE, &PRODUCT.replace("1024", "16"));
    }
}
