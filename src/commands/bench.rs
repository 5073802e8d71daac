//! `loopwright bench`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use itertools::Itertools;
use loopwright_autoscheduler::data::output_buffers;
use loopwright_autoscheduler::measure::{Effort, Turn, fastest, time_kernel, trace_kernel};
use serde::Serialize;

use super::bindings::PipelineFlags;
use super::flags::{CompileFlags, ReportFlags, ScheduleFlags, show_seconds};
use crate::{Compiler, Kernel, Pipeline, Schedule};

/// How long runs are repeated for.
const TIMING: Duration = Duration::from_millis(500);

/// Time one schedule
#[derive(Args, Debug)]
#[command(
    after_help = "Example:\n  loopwright bench unsharp.lw --schedule unsharp.schedule --size 2560x1536x3"
)]
pub struct Bench {
    #[command(flatten)]
    pipeline: PipelineFlags,

    #[command(flatten)]
    schedule: ScheduleFlags,

    /// Also give the time of each lowering pass and LLVM phase
    #[arg(long)]
    timings: bool,

    /// Time each task on one core, and work out the run on as many cores as `--threads` says
    #[arg(long)]
    simulate: bool,

    #[command(flatten)]
    compile: CompileFlags,

    #[command(flatten)]
    report: ReportFlags,
}

#[derive(Serialize)]
struct Report {
    seconds: f64,
    compile_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    one_core_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    timings: Vec<Timing>,
}

#[derive(Serialize)]
struct Timing {
    part: &'static str,
    name: String,
    seconds: f64,
}

impl Bench {
    pub fn execute(self) -> Result<()> {
        let (pipeline, bindings, mut sources) = self.pipeline.load(self.schedule.ledger(&self.compile))?;
        let sizes = bindings.sizes()?;
        let files = self.pipeline.output_files(&pipeline, &sizes, &mut sources)?;
        let compiler = self.compile.compiler();
        compiler.target.check_runnable()?;
        let schedule = self.schedule.schedule(&pipeline, &bindings, &self.compile)?;

        let turn = Turn::to_time()?;
        warm_up(&compiler)?;
        let start = Instant::now();
        let kernel = compiler.compile(&pipeline, &schedule)?;
        let compile_seconds = start.elapsed().as_secs_f64();

        let arguments = bindings.arguments(&sizes, self.schedule.model.seed)?;
        let mut outputs = output_buffers(&pipeline.inner, &sizes)?;
        let bound = kernel.inner.with_constants_bound();
        let (seconds, one_core_seconds, method) = if self.simulate {
            let trace = trace_kernel(&bound, &arguments, &mut outputs, Effort::within(TIMING))?;
            let (cores, one) = (compiler.target.0.threads, trace.total().as_secs_f64());
            let all = trace.on(cores).as_secs_f64();
            (all, Some(one), format!("simulated: {:.1} times as fast on {cores} cores as on one", one / all))
        } else {
            let runs = time_kernel(&bound, &arguments, &mut outputs, Effort::within(TIMING))?;
            (fastest(&runs).context("no run was timed")?, None, format!("the fastest of {}", runs.len()))
        };
        drop(turn);
        files.write(&outputs)?;

        let timings = if self.timings { timings(&kernel) } else { Vec::new() };
        let mut lines = timings
            .iter()
            .map(|step| format!("{:<9}{:<24}{:>10}\n", step.part, step.name, show_seconds(step.seconds)))
            .collect_vec();
        let shapes = sizes.buffers.iter().filter(|(_, shape)| !shape.is_empty()).format_with(
            ", ",
            |(name, shape), f| {
                f(&format_args!("{name} {}", shape.iter().map(|range| range.extent).format("x")))
            },
        );
        lines.push(format!("sizes    {shapes}\n"));
        lines.push(format!("compile  {}\n", show_seconds(compile_seconds)));
        lines.push(format!("run      {}, {method}\n", show_seconds(seconds)));
        self.report.print(&Report { seconds, compile_seconds, one_core_seconds, timings }, &lines.concat())
    }
}

/// Pays what a process pays once: starting LLVM and building the rule tables.
fn warm_up(compiler: &Compiler) -> Result<()> {
    let pipeline = Pipeline::parse("input a: u8[x, y]\noutput b(x, y) = a(x, y) + 1")?;
    compiler.compile(&pipeline, &Schedule::plain(&pipeline, &compiler.target))?;
    Ok(())
}

fn timings(kernel: &Kernel) -> Vec<Timing> {
    let lowering = kernel.lowering.iter().map(|(name, time)| ("lowering", name.as_str(), time));
    let llvm = kernel.inner.timings().iter().map(|(name, time)| ("llvm", *name, time));
    lowering
        .chain(llvm)
        .map(|(part, name, time)| Timing { part, name: name.into(), seconds: time.as_secs_f64() })
        .collect()
}
