//! `loopwright collect`.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use loopwright_autoscheduler::collect::Collector;
use loopwright_autoscheduler::deadline::Deadline;
use loopwright_autoscheduler::lab::Counts;
use loopwright_autoscheduler::problem::Problem;
use loopwright_autoscheduler::random::Draw;
use loopwright_core::options::Options;
use loopwright_core::schedule::Schedule;
use loopwright_core::space::SpaceConfig;

use super::flags::{CompileFlags, ModelFlags, ReportFlags, duration};
use super::trials::{open_lab, pipeline_name, progress_bar, warn_if_interrupted};
use crate::{Bindings, Pipeline};

/// Time many schedules of many pipelines, for `train`
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  loopwright collect --seeds 0..1000 --budget 8h --log timings.jsonl")]
pub struct Collect {
    /// Pipelines to time at their estimates, before any random ones
    #[arg(value_name = "FILE", required_unless_present_any = ["seeds", "networks"])]
    files: Vec<PathBuf>,

    /// The random pipelines from A up to B, which is left out
    #[arg(long, value_name = "A..B", value_parser = seeds)]
    seeds: Option<Range<u64>>,

    /// Likewise for random layers of networks, which take turns with those
    #[arg(long, value_name = "A..B", value_parser = seeds)]
    networks: Option<Range<u64>>,

    /// Append every trial to this log, and skip what it holds
    #[arg(long, value_name = "FILE")]
    log: PathBuf,

    /// Stop after this long, as in 90s or 8h [default: when all are done]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget: Option<Duration>,

    /// Start no more trials of a pipeline after this long [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    budget_each: Option<Duration>,

    /// The trials for each pipeline, with those in the log
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = value_parser!(u16).range(1..))]
    trials: u16,

    #[command(flatten)]
    model: ModelFlags,

    #[command(flatten)]
    compile: CompileFlags,

    #[command(flatten)]
    report: ReportFlags,
}

impl Collect {
    pub fn execute(self) -> Result<()> {
        let mut ledger = self.model.ledger(&self.compile);
        ledger.reads("the pipeline", &self.files);
        let pipelines: Vec<Pipeline> = self.files.iter().map(Pipeline::load).collect::<Result<_, _>>()?;
        ledger.reads("a file that the pipeline imports", pipelines.iter().flat_map(|it| it.imports.iter()));
        ledger.claim("the log", &self.log)?;
        let deadline = Deadline::after(self.budget.unwrap_or(Duration::MAX));
        let compiler = self.compile.compiler();
        compiler.target.check_runnable()?;
        let (model, options) = (self.model.model(&self.compile)?, compiler.search_options());
        let space = self.model.space()?.0;
        let named = self.named_problems(&pipelines, &options, &space)?;
        let [seeds, networks] = [&self.seeds, &self.networks].map(|range| range.clone().unwrap_or_default());
        let mut collector = Collector {
            lab: open_lab(Some(&self.log))?,
            model: &model,
            seed: self.model.seed,
            trials_each: self.trials.into(),
            deadline,
            budget_each: self.budget_each.unwrap_or(Duration::MAX),
            counts: Counts::default(),
        };

        let counts = [seeds.end - seeds.start, networks.end - networks.start, named.len() as u64];
        let progress = progress_bar(counts.into_iter().fold(0, u64::saturating_add));
        let random = Draw::all(seeds, networks).map(|draw| draw.problem(&options, &space));
        for problem in named.into_iter().map(Ok).chain(random).take_while(|_| !deadline.has_passed()) {
            let problem = problem?;
            let name = &problem.name;
            progress.set_message(format!("{name}; {}", describe(collector.counts)));
            collector.collect(&problem).with_context(|| format!("cannot collect for `{name}`"))?;
            progress.inc(1);
        }
        drop(progress);
        warn_if_interrupted();
        self.report.print(&collector.counts, &(describe(collector.counts) + "\n"))
    }

    fn named_problems(
        &self,
        pipelines: &[Pipeline],
        options: &Options,
        space: &SpaceConfig,
    ) -> Result<Vec<Problem>> {
        let load = |(file, pipeline): (&PathBuf, &Pipeline)| {
            let sizes = Bindings::new(pipeline).sizes();
            let sizes = sizes.with_context(|| format!("cannot find the sizes of `{}`", file.display()))?;
            Problem::new(
                &pipeline_name(file),
                &pipeline.inner,
                &sizes,
                options.clone(),
                space,
                &Schedule::default(),
            )
        };
        self.files.iter().zip(pipelines).map(load).collect()
    }
}

fn describe(Counts { trials, timeouts, failures }: Counts) -> String {
    format!("{trials} trials, {timeouts} timed out, {failures} failed")
}

fn seeds(text: &str) -> Result<Range<u64>> {
    let ends = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    let seeds = ends.context("give two whole numbers, as in 0..100")?;
    ensure!(!seeds.is_empty(), "the range is empty, since its end is left out");
    Ok(seeds)
}
