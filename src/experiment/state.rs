//! A search, one decision at a time.

use std::fmt;

use loopwright_core::space::LoopNest;
use loopwright_cost_model::{Cost, StageFacts};

use super::{Problem, Stage};
use crate::Schedule;

/// The move of a child that takes what there is: the pipeline as it was written, or the loops that a Func starts with.
const USUAL: &str = "usual";

/// A partial schedule. The first decision is how to rewrite the pipeline, where there is a choice. Then each Func,
/// from the outputs back, gets its place and, unless it is inline, its loops.
#[derive(Clone)]
pub struct State {
    problem: Problem,
    nest: LoopNest,
    next: Decision,
    last_move: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Decision {
    Rewrite,
    Place,
    Loops,
}

impl State {
    pub(super) fn start(problem: &Problem) -> State {
        let spaces = problem.inner().explorer.spaces();
        let next = if spaces.len() > 1 { Decision::Rewrite } else { Decision::Place };
        State { problem: problem.clone(), nest: spaces[0].root(), next, last_move: None }
    }

    pub fn is_done(&self) -> bool {
        self.next == Decision::Place && self.nest.is_complete()
    }

    /// The states with one more decision. There are some unless this is done.
    pub fn children(&self) -> Vec<State> {
        let options = match self.next {
            _ if self.is_done() => Vec::new(),
            Decision::Rewrite => {
                let spaces = self.problem.inner().explorer.spaces().iter();
                spaces.map(|space| (space.rewrite.unwrap_or(USUAL), space.root())).collect()
            }
            Decision::Place => self.nest.named_placements(true),
            Decision::Loops => [vec![(USUAL, self.nest.clone())], self.nest.named_tilings()].concat(),
        };
        let child = |(name, nest): (&'static str, LoopNest)| {
            let is_stored = nest.nodes().last().is_some_and(|node| node.placement().is_some());
            let next =
                if self.next == Decision::Place && is_stored { Decision::Loops } else { Decision::Place };
            State { problem: self.problem.clone(), nest, next, last_move: Some(name) }
        };
        options.into_iter().map(child).collect()
    }

    /// The name of the move that led here, or `usual` if the decision was to change nothing.
    pub fn last_move(&self) -> Option<&'static str> {
        self.last_move
    }

    /// The Func that the last decision was about.
    pub fn func(&self) -> Option<&str> {
        self.nest.funcs().next_back().map(|func| self.nest.graph().buffer(func).name.as_str())
    }

    /// Of the Funcs that are decided. It changes as their producers are inlined.
    pub fn predicted_seconds(&self) -> f64 {
        self.problem.autoscheduler().model().nest_seconds(&self.nest)
    }

    /// Those of the Funcs that are decided and stored.
    pub fn stages(&self) -> Vec<Stage> {
        StageFacts::of_nest(&self.nest).into_iter().map(Stage).collect()
    }

    /// None until this is done.
    pub fn schedule(&self) -> Option<Schedule> {
        self.is_done().then(|| self.problem.schedule_of(&self.nest)).flatten()
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State")
            .field("func", &self.func())
            .field("last_move", &self.last_move)
            .finish_non_exhaustive()
    }
}
