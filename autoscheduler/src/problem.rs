//! One pipeline at given sizes on this machine, and the ways of proposing schedules for it.

use anyhow::{Context, Result};
use loopwright_core::ir::Buffer;
use loopwright_core::options::Options;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::schedule::{self, Schedule};
use loopwright_core::space::{LoopNest, SpaceConfig};
use loopwright_cost_model::Cost;
use rand::Rng;

use crate::log::{Machine, Workload, parse_schedule};
use crate::search::{Candidate, Explorer, SearchOptions};
use crate::worker::Job;

pub struct Problem {
    pub name: String,
    pub pipeline: Pipeline,
    pub sizes: Sizes,
    pub options: Options,
    /// The text that every schedule must start with.
    kept: String,
    pub explorer: Explorer,
}

/// A schedule that is worth a trial.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub text: String,
    pub origin: &'static str,
    pub predicted_seconds: Option<f64>,
}

impl Problem {
    /// Its schedules will start with `kept`, and add only what that leaves open.
    pub fn new(
        name: &str,
        pipeline: &Pipeline,
        sizes: &Sizes,
        options: Options,
        config: &SpaceConfig,
        kept: &Schedule,
    ) -> Result<Problem> {
        let explorer = Explorer::new(pipeline, sizes, &options, config, kept);
        let explorer = explorer.with_context(|| format!("cannot schedule `{name}`"))?;
        let (pipeline, sizes, kept) = (pipeline.clone(), sizes.clone(), kept.to_string());
        Ok(Problem { name: name.into(), pipeline, sizes, options, kept, explorer })
    }

    /// Whether a schedule has the directives that are to be kept.
    pub fn allows(&self, text: &str) -> bool {
        text.starts_with(&self.kept)
    }

    /// This problem as the worker and the log know it. With no `inputs`, they are drawn from `seed`.
    pub fn job(&self, inputs: Option<Vec<Buffer>>, seed: u64) -> Job {
        let machine = Machine::new(&self.options.target, self.options.strict_float);
        Job { machine, workload: Workload::new(&self.name, &self.pipeline, &self.sizes), inputs, seed }
    }

    pub fn parse(&self, text: &str) -> Result<Schedule> {
        parse_schedule(text, &self.pipeline)
    }

    pub fn predict(&self, model: &dyn Cost, schedule: &Schedule) -> Option<f64> {
        self.explorer.predict(schedule, model).ok()
    }

    pub fn plain(&self, model: &dyn Cost) -> Proposal {
        self.propose("plain", model, &schedule::plain(&self.pipeline, &self.sizes, &self.options.target))
    }

    pub fn random(&self, model: &dyn Cost, rng: &mut impl Rng) -> Proposal {
        self.propose("random", model, &self.explorer.random(rng))
    }

    /// What a beam search finds, best first. There is at least one.
    pub fn search(&self, model: &dyn Cost, options: &SearchOptions) -> Result<Vec<Proposal>> {
        let origin = if options.noise > 0.0 { "noisy_beam" } else { "beam" };
        Ok(self.explorer.search(model, options)?.into_iter().map(|found| proposal(origin, found)).collect())
    }

    /// None for a schedule that no search would give, such as the plain one.
    pub fn nest(&self, text: &str) -> Option<LoopNest> {
        self.explorer.recover(&self.parse(text).ok()?)
    }

    /// The schedules of `nests`, less those that kept directives make illegal.
    pub fn proposals(
        &self,
        origin: &'static str,
        model: &dyn Cost,
        nests: impl IntoIterator<Item = LoopNest>,
    ) -> Vec<Proposal> {
        let candidates = nests.into_iter().filter_map(|nest| self.explorer.candidate(&nest, model).ok());
        candidates.map(|candidate| proposal(origin, candidate)).collect()
    }

    pub fn propose(&self, origin: &'static str, model: &dyn Cost, schedule: &Schedule) -> Proposal {
        Proposal { text: schedule.to_string(), origin, predicted_seconds: self.predict(model, schedule) }
    }
}

fn proposal(origin: &'static str, Candidate { schedule, predicted_seconds }: Candidate) -> Proposal {
    Proposal { text: schedule.to_string(), origin, predicted_seconds: Some(predicted_seconds) }
}
