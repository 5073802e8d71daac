//! Measures this machine with small pipelines, so that the figures are those of the compiler's own code.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use loopwright_core::compile;
use loopwright_core::ir::{Buffer, Range, Scalar, Type};
use loopwright_core::lang;
use loopwright_core::options::Options;
use loopwright_core::runtime::{Arguments, Kernel};
use loopwright_core::target::{Probe, Probes, Target};
use rustix::time::{ClockId, clock_gettime};

use crate::log::parse_schedule;
use crate::measure::{Effort, fastest, time_kernel};

/// The probes take turns, so that a slow spell of the machine spoils one turn of each.
const ROUNDS: usize = 8;
const TURN: Effort = Effort { budget: Duration::from_millis(3), min_runs: 1, max_runs: 50, to_beat: None };

/// Independent chains of operations: enough to hide any latency, and few enough for sixteen registers.
const CHAINS: usize = 10;
const STEPS: usize = 20_000;
/// Of the buffers that are meant to stay in level 1, and to fit in no cache.
const SMALL_BYTES: usize = 16 << 10;
const MOST_BYTES: usize = 256 << 20;
/// `malloc` maps a block of this size afresh each time.
const FRESH_BYTES: usize = 33 << 20;
const PAGE_BYTES: usize = 4096;

/// A machine is idle if a thread for each core gets this share of this long.
const IDLE_SHARE: f64 = 0.8;
const IDLE_TEST: Duration = Duration::from_millis(25);

/// None if other work had the cores for much of the time.
pub fn measure(host: &Target) -> Result<Option<Probes>> {
    if !(0..2).any(|_| is_idle(host.threads)) {
        return Ok(None);
    }
    let mut probes = Probes { cores: host.threads, ..Probes::typical(host.isa) };
    let inputs = Inputs::new(host)?;
    let ready = Probe::all().filter_map(|probe| Some((probe, program(probe, host)?)));
    let ready: Vec<_> = ready.map(|(probe, it)| Ok((probe, it.compile(host)?, it))).collect::<Result<_>>()?;
    let (mut best, mut busy_rounds) = (probes.nanoseconds.map(|_, _| f64::INFINITY), 0);
    for _ in 0..ROUNDS {
        for (probe, kernel, program) in &ready {
            best[*probe] = best[*probe].min(program.seconds_each(kernel, &inputs)?);
        }
        best[Probe::PageFault] = best[Probe::PageFault].min(fault_seconds());
        busy_rounds += usize::from(!is_idle(host.threads));
    }
    for (probe, seconds) in best.into_iter().filter(|(_, seconds)| seconds.is_finite()) {
        probes.nanoseconds[probe] = format!("{:.2e}", seconds * 1e9).parse()?;
    }
    Ok((busy_rounds <= ROUNDS / 4).then_some(probes))
}

fn is_idle(cores: usize) -> bool {
    let barrier = Barrier::new(cores);
    let own_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let spin = || {
        barrier.wait();
        let before = own_time();
        let start = Instant::now();
        while start.elapsed() < IDLE_TEST {}
        own_time() - before
    };
    let got: Duration = thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(spin)).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).sum()
    });
    got >= IDLE_TEST.mul_f64(IDLE_SHARE * cores as f64)
}

/// For each byte.
fn fault_seconds() -> f64 {
    let (mut fresh, start) = (vec![0_u8; FRESH_BYTES], Instant::now());
    let touched = &mut fresh[..FRESH_BYTES / 4];
    touched.iter_mut().step_by(PAGE_BYTES).for_each(|byte| *byte = 1);
    let bytes = black_box(touched).len();
    start.elapsed().as_secs_f64() / bytes as f64
}

/// The definitions of `f(x, t)`, which may read `a` and the parameters `p` and `q`. Each `t` is a task.
struct Program {
    element: Type,
    width: usize,
    tasks: usize,
    update: String,
    /// Of the update.
    directives: String,
    /// How many of the probe's units a task does.
    units: usize,
}

/// None for a probe that takes no program, or more cores than there are.
fn program(probe: Probe, host: &Target) -> Option<Program> {
    let (lanes, cores, [_, level_2, level_3]) = (host.vector_bytes() / 4, host.threads, host.caches);
    let block = |lanes: usize, copies: usize, element, update: String, units| {
        let vectors = if lanes > 1 { format!(".vectorize(xi, {lanes})") } else { String::new() };
        let directives =
            format!(".split(x, x, xi, {}).reorder(xi, r, s){vectors}.unroll(xi)", lanes * copies);
        Program { element, width: lanes * copies, tasks: 1, update, directives, units }
    };
    let chains = |lanes, copies, element, step: &str, each: usize| {
        block(
            lanes,
            copies,
            element,
            format!("= {step} over r in 0..{STEPS}, s in 0..2"),
            2 * STEPS * copies * each,
        )
    };
    // Tasks read the same bytes from a cache, and each its own from memory.
    let reading = |bytes: usize, tasks: usize, is_cached: bool| {
        let (width, passes) = (8 * lanes, if is_cached { ((16 << 20) / bytes).max(2) } else { 1 });
        let rows = bytes / 4 / width / if is_cached { 1 } else { tasks };
        let first = if is_cached { 0 } else { rows };
        let update = format!("+= a(x + {width} * (r + {first} * t)) over r in 0..{rows}, s in 0..{passes}");
        Program { tasks, ..block(lanes, 8, Type::I32, update, 4 * width * rows * passes) }
    };
    let in_level_3 = (8 * level_2).min(level_3 / 2).max(2 * level_2).min(memory_bytes(host));
    Some(match probe {
        Probe::Scalar => chains(1, 8, Type::I32, "(f(x, t) ^ p) + q", 2),
        Probe::Simple => chains(lanes, CHAINS, Type::I32, "(f(x, t) ^ p) + q", 2),
        Probe::Multiply => chains(lanes, CHAINS, Type::I32, "(f(x, t) * p) ^ q", 1),
        Probe::Float => chains(lanes, CHAINS, Type::F32, "f(x, t) * f32(p) + f32(q)", 1),
        Probe::Divide => chains(lanes, CHAINS, Type::F32, "f32(p) / f(x, t) + f32(q)", 1),
        Probe::FloatLatency => chains(lanes, 1, Type::F32, "f(x, t) * f32(p) + f32(q)", 1),
        Probe::Load => {
            let program = reading(SMALL_BYTES, 1, true);
            Program { units: program.units / host.vector_bytes(), ..program }
        }
        Probe::Store => Program {
            width: SMALL_BYTES / 4,
            directives: format!(
                ".split(x, x, xi, {}).reorder(xi, x, r).vectorize(xi, {lanes}).unroll(xi)",
                8 * lanes
            ),
            ..block(
                lanes,
                8,
                Type::I32,
                "= (f(x, t) ^ p) + q over r in 0..512".into(),
                128 * SMALL_BYTES / lanes,
            )
        },
        Probe::Gather => chains(lanes, 1, Type::I32, "f(x, t) + a(((x + r) * 37 * p) & 1023)", lanes),
        Probe::Level2 => reading(level_2 / 2, 1, true),
        Probe::Level2Shared => reading(level_2 / 2, cores, true),
        Probe::Level3 => reading(in_level_3, 1, true),
        Probe::Level3Shared => reading(in_level_3, cores, true),
        Probe::Memory => reading(memory_bytes(host), 1, false),
        Probe::MemoryShared => reading(memory_bytes(host), cores, false),
        Probe::Launch if cores > 1 => Program {
            tasks: cores,
            directives: ".reorder(x, t, r)".into(),
            ..block(16, 2, Type::I32, "= (f(x, t) ^ p) + q over r in 0..256".into(), 256)
        },
        Probe::Launch | Probe::PageFault => return None,
    })
}

fn memory_bytes(host: &Target) -> usize {
    (4 * host.caches[2]).clamp(MOST_BYTES / 4, MOST_BYTES)
}

struct Inputs(Arguments);

impl Inputs {
    fn new(host: &Target) -> Result<Inputs> {
        let mut data = Buffer::new(Type::I32, &[Range::from_zero(memory_bytes(host) as i32 / 4)])?;
        // Pages that were never written are all one page.
        data.bytes_mut().fill(1);
        Ok(Inputs(Arguments { inputs: vec![data], params: vec![Scalar::Int(1), Scalar::Int(3)] }))
    }
}

impl Program {
    fn compile(&self, host: &Target) -> Result<Kernel> {
        let Program { element, width, tasks, update, directives, .. } = self;
        let source = format!(
            "input a: i32[x] param p: i32 param q: i32
            output f(x, t) like [{width}, {tasks}] = {element}(x + 1)
            f(x, t) {update}"
        );
        let pipeline =
            lang::parse(&source).map_err(|error| anyhow!(error.render("probe", &source)))?.pipeline;
        let schedule = parse_schedule(&format!("f.update(0){directives}.parallel(t)"), &pipeline)?;
        Ok(compile(&pipeline, &schedule, &Options { target: host.clone(), strict_float: false })?)
    }

    fn seconds_each(&self, kernel: &Kernel, inputs: &Inputs) -> Result<f64> {
        let shape = [self.width, self.tasks].map(|extent| Range::from_zero(extent as i32));
        let runs = time_kernel(kernel, &inputs.0, &mut [Buffer::new(self.element, &shape)?], TURN)?;
        Ok(fastest(&runs).unwrap_or(f64::INFINITY) / self.units as f64)
    }
}

#[cfg(test)]
mod tests {
    use loopwright_core::target::Isa;

    use super::*;

    #[test]
    fn every_program_runs_on_any_kind_of_machine() {
        let odd = Target { caches: [16 << 10, 8 << 20, 4 << 20], threads: 3, ..Target::generic(Isa::Sse2) };
        for target in [Target::host(), odd].iter().filter(|target| target.is_runnable()) {
            let inputs = Inputs::new(target).unwrap();
            for program in Probe::all().filter_map(|probe| program(probe, target)) {
                let seconds = program.seconds_each(&program.compile(target).unwrap(), &inputs).unwrap();
                assert!(seconds.is_finite(), "{}", program.update);
            }
        }
    }

    #[test]
    fn more_threads_than_cores_are_load() {
        let crowd = Target { threads: 4 * thread::available_parallelism().unwrap().get(), ..Target::host() };
        assert_eq!(measure(&crowd).unwrap(), None);
    }
}
