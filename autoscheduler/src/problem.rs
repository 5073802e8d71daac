//! One pipeline at given sizes on this machine, and the ways of proposing schedules for it.

use anyhow::{Context, Result};
use loopwright_core::options::Options;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::runtime::Buffer;
use loopwright_core::schedule::{self, Schedule};
use loopwright_cost_model::Model;
use rand::Rng;

use crate::log::{Machine, Workload, parse_schedule};
use crate::search::{Candidate, Explorer, SearchOptions};
use crate::worker::Job;

pub struct Problem {
    pub name: String,
    pub pipeline: Pipeline,
    pub sizes: Sizes,
    pub options: Options,
    explorer: Explorer,
}

/// A schedule that is worth a trial.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub text: String,
    pub origin: &'static str,
    pub predicted_seconds: Option<f64>,
}

impl Problem {
    pub fn new(name: &str, pipeline: &Pipeline, sizes: &Sizes, options: Options) -> Result<Problem> {
        let explorer = Explorer::new(pipeline, sizes, &options.target, options.strict_float);
        let explorer = explorer.with_context(|| format!("cannot schedule `{name}`"))?;
        Ok(Problem { name: name.into(), pipeline: pipeline.clone(), sizes: sizes.clone(), options, explorer })
    }

    /// This problem as the worker and the log know it. With no `inputs`, they are drawn from `seed`.
    pub fn job(&self, inputs: Option<Vec<Buffer>>, seed: u64) -> Job {
        let machine = Machine::new(&self.options.target, self.options.strict_float);
        Job { machine, workload: Workload::new(&self.name, &self.pipeline, &self.sizes), inputs, seed }
    }

    pub fn parse(&self, text: &str) -> Result<Schedule> {
        parse_schedule(text, &self.pipeline)
    }

    pub fn predict(&self, model: &Model, schedule: &Schedule) -> Option<f64> {
        model.predict(&self.pipeline, &self.sizes, &self.options.target, schedule).ok()
    }

    pub fn plain(&self, model: &Model) -> Proposal {
        self.propose("plain", model, &schedule::plain(&self.pipeline, &self.options.target))
    }

    pub fn random(&self, model: &Model, rng: &mut impl Rng) -> Proposal {
        self.propose("random", model, &self.explorer.random(rng))
    }

    /// What a beam search finds, best first. There is at least one.
    pub fn search(&self, model: &Model, options: &SearchOptions) -> Result<Vec<Proposal>> {
        let origin = if options.noise > 0.0 { "noisy_beam" } else { "beam" };
        Ok(proposals(origin, self.explorer.search(model, options)?))
    }

    /// Schedules that differ from `text` in one decision, best first.
    pub fn mutate(&self, text: &str, model: &Model, options: &SearchOptions) -> Result<Vec<Proposal>> {
        Ok(proposals("mutation", self.explorer.neighbours(&self.parse(text)?, model, options)?))
    }

    fn propose(&self, origin: &'static str, model: &Model, schedule: &Schedule) -> Proposal {
        Proposal { text: schedule.to_string(), origin, predicted_seconds: self.predict(model, schedule) }
    }
}

fn proposals(origin: &'static str, candidates: Vec<Candidate>) -> Vec<Proposal> {
    let propose = |Candidate { schedule, predicted_seconds }| Proposal {
        text: schedule.to_string(),
        origin,
        predicted_seconds: Some(predicted_seconds),
    };
    candidates.into_iter().map(propose).collect()
}
