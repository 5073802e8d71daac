//! Combines the decisions of two nests. Outermost loop nests hardly affect each other, so what was
//! best for one in some schedule stays good in another.

use itertools::Itertools;

use super::nest::LoopNest;

impl LoopNest {
    /// The ways in which two complete nests of one space differ, as disjoint sets of Funcs. Each
    /// holds whole outermost loop nests of both, and can be [grafted](LoopNest::grafted) without the rest.
    pub fn differences(&self, other: &LoopNest) -> Vec<Vec<usize>> {
        let differs = |func: usize| self.nodes()[func].choice != other.nodes()[func].choice;
        let layout = |nest: &LoopNest, func: usize| nest.nodes()[func].placement().map(|own| own.innermost);
        let mut sets = (0..self.nodes().len()).collect_vec();
        for nest in [self, other] {
            for (func, node) in nest.nodes().iter().enumerate() {
                let concerns_readers =
                    layout(self, func) != layout(other, func) || node.placement().is_none();
                let readers =
                    node.readers.iter().map(|reader| reader.0).filter(|_| differs(func) && concerns_readers);
                for partner in readers.chain([nest.root_of(func)]) {
                    let [first, second] = [func, partner].map(|func| representative(&sets, func));
                    sets[first.max(second)] = first.min(second);
                }
            }
        }
        let groups = (0..sets.len()).into_group_map_by(|&func| representative(&sets, func));
        groups.into_values().filter(|funcs| funcs.iter().any(|&func| differs(func))).sorted().collect()
    }

    /// This nest with the decisions of `donor` for `funcs`.
    pub fn grafted(&self, donor: &LoopNest, funcs: &[usize]) -> LoopNest {
        let choice =
            |func: usize| if funcs.contains(&func) { donor } else { self }.nodes()[func].choice.clone();
        LoopNest::new(self.graph().clone()).followed_by((0..self.nodes().len()).map(choice))
    }
}

/// Each Func points to an earlier one of its set, and the first to itself.
fn representative(sets: &[usize], mut func: usize) -> usize {
    while sets[func] != func {
        func = sets[func];
    }
    func
}
