//! Search strategies of a user's own.

use std::fmt;

use loopwright_autoscheduler::problem::Proposal;
use loopwright_autoscheduler::search;
use loopwright_autoscheduler::tune::{self, Round};
use loopwright_core::space::LoopNest;

use super::Trial;
use crate::Schedule;

/// Chooses what to try.
pub trait Strategy {
    /// The next batch, most promising first; about a dozen schedules keep the machine busy. Those that have had
    /// a trial are skipped, and tuning ends early if there are no others for long. The first batch must not be empty.
    fn propose(&mut self, space: &Space<'_>) -> Vec<Schedule>;
}

/// The schedules of one pipeline as a tree of decisions, and what is known of them so far.
pub struct Space<'a>(Round<'a>);

/// The decisions for some Funcs, from the outputs back. It is cheap to clone.
#[derive(Clone)]
pub struct Nest(LoopNest);

impl Space<'_> {
    /// The nests in which nothing is decided: one for each way of factoring reductions and tiling filters.
    pub fn roots(&self) -> Vec<Nest> {
        self.0.problem.explorer.spaces().iter().map(|space| Nest(space.root())).collect()
    }

    /// The predicted seconds of what `nest` has decided, by the model as it is now.
    pub fn predict(&self, nest: &Nest) -> f64 {
        self.0.model.nest_seconds(&nest.0)
    }

    /// None unless `nest` is complete, and of this space.
    pub fn schedule(&self, nest: &Nest) -> Option<Schedule> {
        let candidate = nest.is_complete().then(|| self.0.problem.explorer.candidate(&nest.0, self.0.model));
        Some(Schedule(candidate?.ok()?.schedule))
    }

    /// None for a schedule that no moves reach, such as the plain one.
    pub fn nest(&self, schedule: &Schedule) -> Option<Nest> {
        self.0.problem.explorer.recover(&schedule.0).map(Nest)
    }

    /// Every trial so far, oldest first.
    pub fn trials(&self) -> Vec<Trial> {
        Trial::all_of(self.0.job, self.0.lab.trials(self.0.job))
    }

    /// The schedules that passed their trials, with their seconds, fastest first.
    pub fn measured(&self) -> impl Iterator<Item = (Schedule, f64)> {
        self.0.lab.leaders(self.0.job).into_iter().filter_map(|trial| {
            Some((Schedule(self.0.problem.parse(&trial.schedule).ok()?), trial.measurement.best_seconds()?))
        })
    }
}

impl Nest {
    pub fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    /// The nests with one more Func decided. There are some unless this is complete.
    pub fn children(&self) -> Vec<Nest> {
        let tilings = |nest: LoopNest| match nest.nodes().last().and_then(|node| node.placement()) {
            Some(_) => nest.tilings(),
            None => vec![nest],
        };
        let placed = if self.is_complete() { Vec::new() } else { self.0.placements(false) };
        placed.into_iter().flat_map(tilings).map(Nest).collect()
    }

    /// The nests that differ from a complete one in one decision, such as a tile size or the place of a Func.
    pub fn neighbours(&self) -> Vec<Nest> {
        self.0
            .funcs()
            .filter(|_| self.is_complete())
            .flat_map(|func| search::changes(&self.0, func, true))
            .map(Nest)
            .collect()
    }
}

pub(super) struct Own<'a, 'b>(pub &'a mut (dyn Strategy + 'b));

impl tune::Strategy for Own<'_, '_> {
    fn propose(&mut self, round: Round) -> anyhow::Result<Vec<Proposal>> {
        let schedules = self.0.propose(&Space(round));
        Ok(schedules
            .iter()
            .map(|schedule| round.problem.propose(super::lab::ORIGIN, round.model, &schedule.0))
            .collect())
    }
}

impl fmt::Debug for Space<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Space").finish_non_exhaustive()
    }
}

impl fmt::Debug for Nest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nest").field("decided", &self.0.nodes().len()).finish_non_exhaustive()
    }
}
