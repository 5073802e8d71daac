//! Stores a constant operand in panels, so that each register tile reads it in one run.
//!
//! A panel is as wide as its reader's block, so there is nothing to choose, and a nest has no field for it.

use super::Move;
use crate::space::{Certainty, FuncId, LoopNest, SHORT, Site};

pub const MOVE: Move = Move {
    name: "split_storage",
    summary: "Stores a Func of constant inputs in panels as wide as the vectors of the reduction that reads it",
    needs: &["vectorize"],
    ..Move::IDLE
};

impl LoopNest {
    /// The points of the contiguous dimension in each panel of `func`, if it is stored in panels.
    pub fn panel_width(&self, func: FuncId) -> Option<u32> {
        let (graph, info) = (self.graph(), &self.graph()[func]);
        let node =
            self.nodes().get(func.position()).filter(|_| info.is_constant && info.pin.innermost.is_none())?;
        let dim =
            node.placement().filter(|it| it.compute == Site::Root && info.func.args.len() > 1)?.innermost;
        let [reader] = node.readers[..] else { return None };
        let (loops, (_, realization)) = (self.loops(reader), self[reader.func].stored()?);
        let (var, lanes) = loops.vector().and_then(|vector| Some((vector.var, vector.factor?)))?;
        let (whole, tile, width) =
            (graph.buffer(func).region[dim], realization.region.get(var)?, loops.block(var));

        // The compiler must see that no vector straddles two panels, or it would gather.
        let is_aligned = whole.certainty == Certainty::Exact
            && whole == graph.ranges(reader)[var]
            && [whole.extent(), tile.extent()].iter().all(|extent| extent.is_multiple_of(lanes))
            && self.body(reader).reads_of(func).all(|read| read.indices[dim].shifted_variable() == Some(var));
        let pays = whole.extent() > width && graph[reader].reduction_trips() > SHORT.into();
        (is_aligned && pays && graph.config.moves().any(|each| each.name == MOVE.name)).then_some(width)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn only_a_constant_operand_of_known_width_gets_panels() {
        let pinned = PRODUCT.replace("c(j, i) estimate", "c(j, i) like [256, 256] estimate");
        offers(
            &MOVE,
            &pinned.replace("input b", "constant input b"),
            "b_packed.compute_root().split_storage(j, 64)",
        );
        is_idle(&MOVE, &pinned);
        is_idle(&MOVE, &PRODUCT.replace("input b", "constant input b"));
    }
}
