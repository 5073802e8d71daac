//! Changes one decision of a nest, and keeps the others as far as they remain legal.

use crate::space::nest::position;
use crate::space::{Choice, FuncId, LoopNest, Loops, Placement, Site, Span};

impl LoopNest {
    /// This nest with one of [`LoopNest::mutations`].
    pub fn with_choice(&self, func: FuncId, choice: Choice) -> LoopNest {
        match choice {
            Choice::Stored(placement) if self[func].realization.is_some() => {
                self.with_placement(func, placement)
            }
            _ => self.before(func).followed_by([choice]).completed_like(self),
        }
    }

    /// The nests in which `func` is stored if it is now inline, and inline in any other way.
    pub fn with_inlining_changed(&self, func: FuncId) -> Vec<LoopNest> {
        let (prefix, old) = (self.before(func), &self[func].choice);
        let mut starts = prefix.inlined();
        starts.retain(|nest| nest[func].choice != *old);
        if matches!(old, Choice::Inline { .. }) {
            let demand = prefix.demand(func);
            if prefix.may_be_stored(func, &demand) {
                starts.extend(prefix.placed(&demand, 0..demand.len()));
            }
        }
        starts.into_iter().map(|nest| nest.completed_like(self)).collect()
    }

    /// This nest with its other Funcs decided as nearly as is legal like those of `model`.
    pub fn completed_like(self, model: &LoopNest) -> LoopNest {
        let rest = self.next_func().until(model.next_func());
        self.followed_by(rest.map(|func| model[func].choice.clone()))
    }

    /// This nest as it was when `func` was the next to decide.
    pub fn before(&self, func: FuncId) -> LoopNest {
        let choices = self.nodes()[..func.position()].iter().map(|node| node.choice.clone());
        LoopNest::new(self.graph().clone()).followed_by(choices)
    }

    /// Decides the next Funcs as nearly like `choices` as is legal.
    pub(crate) fn followed_by(mut self, choices: impl IntoIterator<Item = Choice>) -> LoopNest {
        for choice in choices {
            if matches!(choice, Choice::Inline { .. }) && self.inlinings().contains(&choice) {
                self.push(choice, &[]);
                continue;
            }
            let func = self.next_func();
            let demand = self.demand(func);
            let placement = match choice {
                Choice::Stored(placement) => placement,
                Choice::Inline { .. } => self.usual_placement(func, &demand, [0, 0]),
            };
            self.push(Choice::Stored(self.settled(func, placement, &demand)), &demand);
        }
        self
    }

    /// Gives a stored Func another placement, and redoes the Funcs in the same outermost loop.
    pub(super) fn with_placement(&self, func: FuncId, placement: Placement) -> LoopNest {
        let (mut nest, demand) = (self.clone(), self.demand(func));
        nest.replace(func, self.settled(func, placement, &demand), &demand);
        let roots = [self.root_of(func), nest.root_of(func)];
        for later in func.next().until(self.next_func()).filter(|&later| roots.contains(&self.root_of(later)))
        {
            let Some(old) = self[later].placement().filter(|old| old.compute != Site::Root) else { continue };
            let demand = nest.demand(later);
            let mut placement = nest.settled(later, old.clone(), &demand);
            let sites = [placement.compute, placement.store].map(|site| position(&demand, site));
            // An accumulator goes on matching the block that it is computed for.
            if sites[0] == 0
                || (self.is_one_block(later) && !self.has_region(later, &demand[sites[0]].region))
            {
                placement = nest.settled(later, nest.usual_placement(later, &demand, sites), &demand);
            }
            nest.replace(later, placement, &demand);
        }
        let next =
            func.next().until(self.next_func()).find_map(|later| Some((later, nest[later].placement()?)));
        match next.filter(|(_, placement)| placement.joins) {
            // It follows its sibling's loops, if it still can.
            Some((later, old)) if nest[func].placement().is_some_and(|it| it.stages.len() == 1) => nest
                .with_placement(
                    later,
                    Placement { stages: vec![nest.loops(func.stage(0)).clone()], ..old.clone() },
                ),
            _ => nest,
        }
    }

    fn has_region(&self, func: FuncId, region: &[Span]) -> bool {
        let present = self[func].realization.iter().flat_map(|realization| &realization.region);
        present.zip(region).all(|(present, span)| present.extent() == span.extent())
    }

    fn is_one_block(&self, func: FuncId) -> bool {
        let Some((placement, realization)) = self[func].stored() else { return false };
        let covers = |loops: &Loops| {
            realization.region.iter().enumerate().all(|(dim, span)| loops.block(dim) >= span.extent())
        };
        placement.stages[1..].iter().any(covers)
    }
}
