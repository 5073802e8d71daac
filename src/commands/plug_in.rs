//! `loopwright plug-in`, which Halide's autoscheduler `Loopwright` starts. They talk in lines of JSON.
//!
//! A line with `calls`, `sizes` and a `limit` in seconds asks for a trial, and is answered by the seconds of a run,
//! or by `null`. The last line has the `calls` to keep, and their `source`.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use loopwright_autoscheduler::audition::audition;
use loopwright_autoscheduler::deadline::Deadline;
use loopwright_autoscheduler::problem::Problem;
use loopwright_autoscheduler::search::SearchOptions;
use loopwright_autoscheduler::tune::{Method, Roles, tune};
use loopwright_core::halide::{self, Outline};
use loopwright_core::ir::{Field, Op};
use loopwright_core::schedule::Schedule;
use loopwright_cost_model::Model;
use serde_json::json;

use super::bindings::PipelineFlags;
use super::flags::{CompileFlags, ModelFlags, duration};
use super::trials::{open_lab, pipeline_name};
use crate::Pipeline;

/// The share of a budget that goes to trials in our own compiler, which are far quicker than Halide's.
const OWN_SHARE: f64 = 0.25;

// A user's `machine` comes after the target that the plug-in works out.
#[derive(Args, Debug)]
#[command(args_override_self = true)]
pub struct PlugIn {
    #[command(flatten)]
    pipeline: PipelineFlags,

    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,

    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,

    /// Halide will compile for another machine
    #[arg(long)]
    cross: bool,

    #[command(flatten)]
    model: ModelFlags,

    #[command(flatten)]
    compile: CompileFlags,
}

impl PlugIn {
    pub fn execute(self) -> Result<()> {
        let deadline = self.budget.map(Deadline::after);
        let outline = halide::outline(&std::fs::read(&self.pipeline.file)?)?;
        let pipeline = Pipeline::bare(outline.pipeline.clone());
        let (bindings, mut sources) = self.pipeline.bind(&pipeline, self.model.ledger(&self.compile))?;
        if let Some(log) = &self.log {
            sources.ledger.claim("the log", log)?;
        }
        let (name, options) = (pipeline_name(&self.pipeline.file), self.compile.compiler().search_options());
        let space = self.model.space()?.for_halide();
        let problem =
            Problem::new(&name, &outline.pipeline, &bindings.sizes()?, options, &space.0, &outline.kept)?;
        let autoscheduler = self.model.autoscheduler(&self.compile)?.with_space(space);
        let model = autoscheduler.model();
        let favourite = problem.explorer.search(model, &SearchOptions::default())?.remove(0).schedule;
        // A refusal comes before the budget is spent.
        let mut answer = halide::remaining_calls(&outline, &favourite)?;
        match deadline {
            None => {}
            Some(_) if self.cross => super::warn("the target is not this machine, so nothing is timed"),
            Some(_) if outline.has_stand_ins => {
                super::warn("the pipeline has extern code, so nothing is timed")
            }
            Some(deadline) => match self.winner(&outline, &problem, model, favourite, deadline)? {
                Some(winner) => answer = halide::remaining_calls(&outline, &winner)?,
                None => super::warn("Halide timed no schedule at the estimates within the budget"),
            },
        }
        super::print(&format!("{answer}\n"))
    }

    fn winner(
        &self,
        outline: &Outline,
        problem: &Problem,
        model: &Model,
        favourite: Schedule,
        deadline: Deadline,
    ) -> Result<Option<Schedule>> {
        let finalists = [favourite].into_iter().chain(self.tuned_here(problem, model, deadline)?).collect();
        audition(&problem.explorer, model, finalists, deadline, |schedule, limit| {
            let mut request = halide::remaining_calls(outline, schedule)?;
            (request["sizes"], request["limit"]) = (json!(problem.sizes), json!(limit.as_secs_f64()));
            super::print(&format!("{request}\n"))?;
            let reply = io::stdin().lines().next().context("the plug-in has gone")??;
            Ok(serde_json::from_str(&reply)?)
        })
    }

    /// The winner in our own compiler, if that can run the pipeline on made-up inputs.
    fn tuned_here(
        &self,
        problem: &Problem,
        starting: &Model,
        deadline: Deadline,
    ) -> Result<Option<Schedule>> {
        if problem.pipeline.pinned_fields().keys().any(|it| matches!(it.op(), Op::Field(_, Field::Stride, _)))
        {
            return Ok(None);
        }
        let (mut lab, job) = (open_lab(self.log.as_deref())?, problem.job(None, self.model.seed));
        let (mut strategy, mut model) = (Method::Beam.strategy(&job, &lab), starting.clone());
        let roles = Roles { strategy: &mut *strategy, model: &mut model, starting };
        let budget = deadline.left().unwrap_or_default().mul_f64(OWN_SHARE);
        let tuned = tune(problem, &job, roles, &mut lab, budget, |_, _| {});
        Ok(tuned.inspect_err(|error| super::warn(&format!("{error:#}"))).ok().map(|tuned| tuned.schedule))
    }
}
