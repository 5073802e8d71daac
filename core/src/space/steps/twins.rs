//! Finds outermost loop nests that compute the same thing of other data, as the repeated layers of a network do.

use itertools::Itertools;

use crate::space::{Choice, FuncId, LoopId, LoopNest, Site, key_of};

impl LoopNest {
    /// The roots of each set of two or more such nests.
    pub fn twins(&self) -> Vec<Vec<FuncId>> {
        let signature = |&root: &FuncId| {
            let place = |func: FuncId| (func.position() - root.position(), self.likeness(func));
            self.members(root).into_iter().map(place).collect_vec()
        };
        let sets = self.roots().filter(|&root| !self.graph()[root].is_constant).into_group_map_by(signature);
        sets.into_values().filter(|roots| roots.len() > 1).sorted().collect()
    }

    /// This nest, with the decisions under the first root of each pair also made under its twin, the second.
    pub fn copied(&self, pairs: &[[FuncId; 2]]) -> LoopNest {
        let mut choices = self.nodes().iter().map(|node| node.choice.clone()).collect_vec();
        for &[from, to] in pairs {
            let twin = |func: FuncId| FuncId::new(func.position() + to.position() - from.position());
            let moved = |site: Site| match site {
                Site::Loop(id) => {
                    Site::Loop(LoopId { stage: twin(id.stage.func).stage(id.stage.index), ..id })
                }
                Site::Root => site,
            };
            for func in self.members(from) {
                let mut choice = self[func].choice.clone();
                if let Choice::Stored(it) = &mut choice {
                    (it.compute, it.store, it.hoist) =
                        (moved(it.compute), moved(it.store), it.hoist.map(moved));
                }
                choices[twin(func).position()] = choice;
            }
        }
        LoopNest::new(self.graph().clone()).followed_by(choices)
    }

    /// The Funcs in the loops of `root`, and those that only they read and that are inline or constant.
    fn members(&self, root: FuncId) -> Vec<FuncId> {
        let is_inside = |func: FuncId| self[func].placement().is_some() && self.root_of(func) == root;
        let serves = |func: FuncId| {
            let node = &self[func];
            (node.placement().is_none() || self.graph()[func].is_constant)
                && !node.readers.is_empty()
                && node.readers.iter().all(|reader| is_inside(reader.func))
        };
        root.until(self.next_func()).filter(|&func| is_inside(func) || serves(func)).collect()
    }

    /// Equal for Funcs with the same loops and about the same work in them.
    fn likeness(&self, func: FuncId) -> u64 {
        let graph = self.graph();
        graph.stages(func).fold(key_of(graph.buffer(func).bytes), |key, stage| {
            let reads =
                graph[stage].body.reads.iter().flat_map(|read| &read.indices).map(|index| index.shape_key());
            let reads = reads.fold(0, u64::wrapping_add);
            key_of((key, graph.ranges(stage), graph[stage].body.size.to_bits(), reads))
        })
    }
}
