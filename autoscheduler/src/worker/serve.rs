//! The worker's side: compiles, checks and times what the parent asks for.

use std::io::{self, BufRead, Read};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use loopwright_core::compare::compare_at;
use loopwright_core::ir::Buffer;
use loopwright_core::lower::lower;
use loopwright_core::options::Options;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::runtime::{Arguments, Kernel};
use loopwright_core::{codegen, schedule};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use signal_hook::low_level;

use super::protocol::{self, Baseline, Fault, Load, Reply, Request};
use super::reference::{Witness, poison};
use crate::data::{output_buffers, random_arguments};
use crate::log::{Outcome, parse_schedule};
use crate::measure::{Effort, Timings, repeat, time_once};

/// Answers requests on standard input until it is closed, as it is when the parent dies.
pub fn serve() -> Result<()> {
    // When memory runs out, this is the process to lose. Not every system lets it say so.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let (sender, requests) = mpsc::channel();
    // A thread of its own notices the end of the input even while a kernel hangs. An ordinary exit
    // would destroy LLVM's tables under a compilation.
    thread::spawn(move || low_level::exit(listen(&sender).is_err().into()));
    let mut bench = None;
    for (request, inputs) in requests {
        let answer = match (request, &mut bench) {
            (Request::Load(load), bench) => {
                *bench = None;
                Bench::load(&load, inputs).map(|loaded| Reply::Loaded(bench.insert(loaded).baseline))
            }
            (_, None) => Err(Fault::error("no pipeline is loaded")),
            (Request::Compile { schedules, within }, Some(bench)) => Ok(bench.compile(&schedules, within)),
            (Request::Check { schedule }, Some(bench)) => bench.check(&schedule),
            (Request::Time { schedule, effort }, Some(bench)) => bench.time(&schedule, effort),
        };
        protocol::send(io::stdout().lock(), &answer.unwrap_or_else(Reply::Failed))?;
    }
    Ok(())
}

fn listen(requests: &Sender<(Request, Vec<Buffer>)>) -> Result<()> {
    let (mut stdin, mut line) = (io::stdin().lock(), String::new());
    while stdin.read_line(&mut line)? > 0 {
        let (request, mut inputs) = (serde_json::from_str(&std::mem::take(&mut line))?, Vec::new());
        if let Request::Load(load) = &request {
            for (element, shape) in load.inputs.iter().flatten() {
                let mut input = Buffer::new(*element, shape)?;
                stdin.read_exact(input.bytes_mut())?;
                inputs.push(input);
            }
        }
        requests.send((request, inputs))?;
    }
    Ok(())
}

/// If the parent is not there to hear, the listening thread is about to end this process.
fn reply(reply: &Reply) {
    let _ = protocol::send(io::stdout().lock(), reply);
}

/// One pipeline, its data, and the kernels under trial.
struct Bench {
    pipeline: Pipeline,
    sizes: Sizes,
    options: Options,
    arguments: Arguments,
    expected: Vec<Buffer>,
    outputs: Vec<Buffer>,
    baseline: Baseline,
    /// By schedule, with the seconds that each took to compile.
    kernels: FxHashMap<String, (Kernel, f64)>,
}

impl Bench {
    fn load(load: &Load, inputs: Vec<Buffer>) -> Result<Bench, Fault> {
        let Load { machine, workload, seed, .. } = load;
        let (pipeline, sizes) = (workload.pipeline().map_err(Fault::error)?, &workload.sizes);
        let options = Options { target: machine.target.clone(), strict_float: machine.strict_float };
        let mut arguments = random_arguments(&pipeline, sizes, *seed).map_err(Fault::error)?;
        if load.inputs.is_some() {
            arguments.inputs = inputs;
        }
        let mut expected = output_buffers(&pipeline, sizes).map_err(Fault::error)?;
        poison(&mut expected);

        let plain = schedule::plain(&pipeline, sizes, &options.target).to_string();
        let (kernel, compile_seconds) = build(&pipeline, sizes, &plain, &options)?;
        let seconds = time_once(&kernel, &arguments, &mut expected).map_err(Fault::error)?;
        let mut baseline = Baseline { compile_seconds, seconds, is_confirmed: false };
        if let Some(within) = load.interpret_within {
            let witness = Witness { pipeline: &pipeline, strict_float: options.strict_float, within };
            baseline.is_confirmed = witness.confirms(&arguments, &expected)?
                || witness.confirms_in_small(&kernel, sizes, *seed)?;
        }
        let kernels = FxHashMap::from_iter([(plain, (kernel, compile_seconds))]);
        let (sizes, outputs) = (sizes.clone(), expected.clone());
        Ok(Bench { pipeline, sizes, options, arguments, outputs, expected, baseline, kernels })
    }

    fn compile(&mut self, schedules: &[String], within: Duration) -> Reply {
        let Bench { pipeline, sizes, options, kernels, .. } = self;
        kernels.retain(|schedule, _| schedules.contains(schedule));
        let mut missing = Vec::new();
        for (index, schedule) in schedules.iter().enumerate() {
            match kernels.get(schedule) {
                Some(&(_, seconds)) => reply(&Reply::Compiled(index, Ok(seconds))),
                None => missing.push((index, schedule)),
            }
        }
        let start = Instant::now();
        // A bridge hands out the schedules in order, so the most promising ones beat the deadline.
        let built = missing.into_iter().par_bridge().filter(|_| start.elapsed() < within).filter_map(
            |(index, schedule)| {
                reply(&Reply::Compiling(index));
                let built = build(pipeline, sizes, schedule, options);
                reply(&Reply::Compiled(index, built.as_ref().map(|built| built.1).map_err(Fault::clone)));
                Some((schedule.clone(), built.ok()?))
            },
        );
        kernels.extend(built.collect::<Vec<_>>());
        Reply::Idle
    }

    fn check(&mut self, schedule: &str) -> Result<Reply, Fault> {
        poison(&mut self.outputs);
        let mut timings = Timings::default();
        self.run(schedule, &mut timings)?;
        compare_at(&self.pipeline, &self.sizes, self.options.strict_float, &self.expected, &self.outputs)
            .map_err(|mismatch| Fault::new(Outcome::Wrong, mismatch))?;
        Ok(Reply::Ran(timings))
    }

    fn time(&mut self, schedule: &str, effort: Effort) -> Result<Reply, Fault> {
        let mut timings = Timings::default();
        repeat(effort, || self.run(schedule, &mut timings))?;
        Ok(Reply::Ran(timings))
    }

    fn run(&mut self, schedule: &str, timings: &mut Timings) -> Result<f64, Fault> {
        let (kernel, _) = self.kernels.get(schedule).ok_or_else(|| Fault::error("it was not compiled"))?;
        timings.run(kernel, &self.arguments, &mut self.outputs).map_err(Fault::error)
    }
}

/// The kernel for a schedule's text, and the seconds that it took to make. It runs at `sizes` alone.
fn build(
    pipeline: &Pipeline,
    sizes: &Sizes,
    schedule: &str,
    options: &Options,
) -> Result<(Kernel, f64), Fault> {
    let schedule = parse_schedule(schedule, pipeline).map_err(Fault::error)?;
    let start = Instant::now();
    let mut plan = schedule.apply_under(pipeline, options.strict_float).map_err(Fault::error)?;
    plan.confine_to(sizes);
    let kernel =
        codegen::jit(&lower(&plan, options).map_err(Fault::error)?, options).map_err(Fault::error)?;
    Ok((kernel.with_constants_bound(), start.elapsed().as_secs_f64()))
}
