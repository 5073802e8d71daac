//! Combines the decisions of two nests. Outermost loop nests hardly affect each other, so what was
//! best for one in some schedule stays good in another.

use itertools::Itertools;

use crate::space::{FuncId, LoopNest};

impl LoopNest {
    /// The ways in which two complete nests of one space differ, as disjoint sets of Funcs. Each
    /// holds whole outermost loop nests of both, and can be [crossed](LoopNest::crossed) without the rest.
    pub fn differences(&self, other: &LoopNest) -> Vec<Vec<FuncId>> {
        let differs = |func: FuncId| self[func].choice != other[func].choice;
        let layout = |nest: &LoopNest, func: FuncId| nest[func].placement().map(|own| own.innermost);
        let mut sets = self.funcs().collect_vec();
        for (nest, func) in [self, other].into_iter().cartesian_product(self.funcs()) {
            let concerns_readers =
                layout(self, func) != layout(other, func) || nest[func].placement().is_none();
            let readers = nest[func]
                .readers
                .iter()
                .map(|reader| reader.func)
                .filter(|_| differs(func) && concerns_readers);
            for partner in readers.chain([nest.root_of(func)]) {
                let [first, second] = [func, partner].map(|func| representative(&sets, func));
                sets[first.max(second).position()] = first.min(second);
            }
        }
        let groups = self.funcs().into_group_map_by(|&func| representative(&sets, func));
        groups.into_values().filter(|funcs| funcs.iter().any(|&func| differs(func))).sorted().collect()
    }

    /// This nest with the decisions of `donor` for `funcs`.
    pub fn crossed(&self, donor: &LoopNest, funcs: &[FuncId]) -> LoopNest {
        let choice = |func: FuncId| if funcs.contains(&func) { donor } else { self }[func].choice.clone();
        LoopNest::new(self.graph().clone()).followed_by(self.funcs().map(choice))
    }
}

/// Each Func points to an earlier one of its set, and the first to itself.
fn representative(sets: &[FuncId], mut func: FuncId) -> FuncId {
    while sets[func.position()] != func {
        func = sets[func.position()];
    }
    func
}
