//! Why a schedule costs what it does: its loops, and what is predicted and measured of each stage.

use std::time::Duration;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use loopwright_core::codegen;
use loopwright_core::count::{self, StageCounts};
use loopwright_core::ir::{Buffer, LoopKind, Name};
use loopwright_core::lower::{Passes, lower};
use loopwright_core::options::Options;
use loopwright_core::pipeline::Sizes;
use loopwright_core::policy::Accesses;
use loopwright_core::runtime::Arguments;
use loopwright_core::schedule::Plan;
use loopwright_core::space::{FuncId, LoopId, LoopNest, Site, StageId};
use loopwright_cost_model::{Model, StageFacts, TERMS};
use serde::Serialize;

use crate::advice;
use crate::measure::{Effort, Timings, Turn, repeat};

/// How long runs are timed for, and then sampled for.
const MEASURING: Duration = Duration::from_millis(500);

pub struct Explanation {
    /// In the order in which they run.
    pub lines: Vec<Line>,
    pub stages: Vec<StageReport>,
    /// The Funcs that have no loops of their own.
    pub inline: Vec<Name>,
}

pub struct Line {
    pub depth: usize,
    pub text: String,
    /// The position in `stages` of the stage that starts here.
    pub stage: Option<usize>,
}

#[derive(Serialize)]
pub struct StageReport {
    pub func: Name,
    /// Zero for the pure definition, and one more than its number for an update.
    pub stage: usize,
    pub predicted_seconds: f64,
    /// Without the stages that are computed in its loops.
    pub seconds: Option<f64>,
    /// Points computed per point needed.
    pub recomputation: f64,
    /// Bytes that one realization touches.
    pub working_set: f64,
    pub lanes: f64,
    /// The share of lanes that compute a point.
    pub lane_use: f64,
    /// Per start of the parallel loops around it.
    pub tasks: f64,
    /// The predicted seconds of each term that has any, largest first.
    pub terms: IndexMap<&'static str, f64>,
    /// What a change of the schedule or of the pipeline might mend.
    pub advice: Vec<String>,
    /// What the cost model foresees, and what the lowered code does, if that was counted.
    pub facts: Work,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<Work>,
    /// The Func whose outermost loop nest it is in.
    #[serde(skip)]
    root: Name,
}

/// Totals for one run. Vectors are counted in native ones.
#[derive(Serialize)]
pub struct Work {
    pub points: f64,
    pub vector_operations: f64,
    pub scalar_operations: f64,
    pub loads: Accesses,
    pub stores: Accesses,
    pub heap_allocations: f64,
    pub tasks: f64,
}

impl From<StageCounts> for Work {
    fn from(StageCounts { points, operations, heap_allocations, tasks }: StageCounts) -> Work {
        let [vector_operations, scalar_operations] =
            [operations.vector, operations.scalar].map(|it| it.iter().sum());
        Work {
            points,
            vector_operations,
            scalar_operations,
            loads: operations.loads,
            stores: operations.stores,
            heap_allocations,
            tasks,
        }
    }
}

impl StageReport {
    pub fn title(&self) -> String {
        self.stage
            .checked_sub(1)
            .map_or(self.func.to_string(), |update| format!("{}.update({update})", self.func))
    }
}

impl Explanation {
    pub fn new(nest: &LoopNest, model: &Model) -> Explanation {
        let inline = nest.funcs().rev().filter(|&func| nest[func].placement().is_none());
        let inline = inline.map(|func| nest.graph().buffer(func).name).collect();
        let mut explanation = Explanation { lines: Vec::new(), stages: Vec::new(), inline };
        explanation.add_site(nest, model, Site::Root, 0);
        explanation
    }

    /// Adds the Funcs that are computed at `site`.
    fn add_site(&mut self, nest: &LoopNest, model: &Model, site: Site, depth: usize) {
        let is_here = |&func: &FuncId| {
            nest[func].stored().is_some_and(|(_, own)| own.frames[0][own.compute].site == site)
        };
        for facts in nest.funcs().rev().filter(is_here).flat_map(|func| StageFacts::of_func(nest, func)) {
            let report = report(nest, model, &facts);
            let text = report.title() + if facts.slides { ", a sliding window" } else { "" };
            self.lines.push(Line { depth, text, stage: Some(self.stages.len()) });
            self.stages.push(report);
            for (level, text) in loops(nest, facts.id).into_iter().enumerate() {
                self.lines.push(Line { depth: depth + level + 1, text, stage: None });
                self.add_site(
                    nest,
                    model,
                    Site::Loop(LoopId { stage: facts.id, depth: level }),
                    depth + level + 2,
                );
            }
        }
    }

    /// Fills in the counts of each stage.
    pub fn count(&mut self, plan: &Plan, options: &Options, sizes: &Sizes) -> Result<()> {
        let mut counts = count::count(plan, options, sizes, count::Effort::Exact)?;
        for stage in &mut self.stages {
            stage.counts = Some(counts.swap_remove(&(stage.func, stage.stage)).unwrap_or_default().into());
        }
        Ok(())
    }

    /// Returns the seconds of one run. Each outermost loop nest is timed as usual, and its time is shared
    /// among its stages by sampling a second kernel that says where it is.
    pub fn measure(
        &mut self,
        plan: &Plan,
        options: &Options,
        arguments: &Arguments,
        outputs: &mut [Buffer],
    ) -> Result<f64> {
        let mut marking = Passes::default();
        marking.marks_stages = true;
        let marked = codegen::jit(&marking.run(plan, options, &mut |_, _, _| {})?, options)?;
        let (kernel, mut timings) = (codegen::jit(&lower(plan, options)?, options)?, Timings::default());
        let [marked, kernel] = [marked, kernel].map(|it| it.with_constants_bound());
        let _turn = Turn::to_time()?;
        repeat(Effort::within(MEASURING), || timings.run(&kernel, arguments, outputs))?;
        let samples = marked.sample(arguments, outputs, MEASURING)?;

        let count =
            |stage: &StageReport| samples.get(&(stage.func, stage.stage)).map_or(0.0, |&count| count as f64);
        let totals = self.stages.iter().map(|stage| (stage.root, count(stage))).into_grouping_map().sum();
        for stage in &mut self.stages {
            let share = count(stage) / totals[&stage.root].max(1.0);
            stage.seconds = timings.nest_seconds.get(stage.root.as_str()).map(|seconds| seconds * share);
            stage
                .advice
                .extend(stage.seconds.and_then(|it| advice::of_prediction(stage.predicted_seconds, it)));
        }
        timings.fastest().context("no run was timed")
    }
}

fn report(nest: &LoopNest, model: &Model, facts: &StageFacts) -> StageReport {
    let (name, StageId { func, index: stage }) = (|func: FuncId| nest.graph().buffer(func).name, facts.id);
    let terms = TERMS.iter().map(|term| term.name).zip(model.term_seconds(facts)).filter(|term| term.1 > 0.0);
    let terms: IndexMap<_, _> = terms.sorted_by(|a, b| b.1.total_cmp(&a.1)).collect();
    StageReport {
        func: name(func),
        stage,
        predicted_seconds: terms.values().sum(),
        seconds: None,
        recomputation: facts.points / facts.points_needed,
        working_set: facts.traffic.working_set,
        lanes: facts.lanes,
        lane_use: facts.lane_use(),
        tasks: facts.tasks,
        terms,
        advice: advice::of_stage(nest, facts),
        facts: facts.counts().into(),
        counts: None,
        root: name(nest.root_of(func)),
    }
}

/// A line for each loop of a stage, outermost first.
fn loops(nest: &LoopNest, stage: StageId) -> Vec<String> {
    let (list, frames) = (&nest.loops(stage).list, nest.frames(stage));
    let around = &frames[frames.len() - list.len() - 1..];
    let lines = list.iter().rev().zip(around).map(|(each, outer)| {
        let keyword = match each.kind {
            LoopKind::Serial => "for",
            LoopKind::Parallel => "parallel",
            LoopKind::Vectorized => "vectorized",
            LoopKind::Unrolled => "unrolled",
        };
        let var = nest.graph()[stage].vars[each.var].map(|it| it.name).unwrap_or_default();
        let step = if each.step > 1 { format!(" by {}", each.step) } else { String::new() };
        format!("{keyword} {var} in 0..{}{step}", outer.region[each.var].extent())
    });
    lines.collect()
}
