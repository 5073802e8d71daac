//! Generated code stays inside its buffers: each lies against a page that faults, at one end and then at the other.
//!
//! `SEEDS=0..1000` sets the random pipelines to try. A fault kills the test, whose last line then names the case.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::{env, ptr, slice, thread};

use loopwright_autoscheduler::data::{output_buffers, random_arguments};
use loopwright_autoscheduler::random;
use loopwright_autoscheduler::search::{Explorer, SearchOptions};
use loopwright_core::ir::Memory;
use loopwright_core::lower::lower;
use loopwright_core::options::Options;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::runtime::{Buffer, Kernel, Range, RunError};
use loopwright_core::schedule::{self, Schedule};
use loopwright_core::target::{Isa, Target};
use loopwright_core::{codegen, lang};
use loopwright_cost_model::Analytic;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

const PAGE: usize = 4096;

thread_local!(static AT_END: Cell<bool> = const { Cell::new(false) });

/// Memory between two pages that fault. It touches the first or, under `AT_END`, the second.
fn guarded(bytes: usize) -> *mut u8 {
    let inside = bytes.next_multiple_of(PAGE);
    // SAFETY: this maps new memory, and opens a part of it.
    unsafe {
        let start =
            libc::mmap(ptr::null_mut(), inside + 2 * PAGE, 0, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        libc::mprotect(start.add(PAGE), inside, libc::PROT_READ | libc::PROT_WRITE);
        start.cast::<u8>().add(PAGE + if AT_END.get() { inside - bytes } else { 0 })
    }
}

/// # Safety
/// `start` must be from `guarded(bytes)`, and be used no more.
unsafe fn unguard(start: *mut u8, bytes: usize) {
    // SAFETY: this is the whole of that mapping.
    unsafe {
        libc::munmap(start.sub(start.addr() % PAGE + PAGE).cast(), bytes.next_multiple_of(PAGE) + 2 * PAGE)
    };
}

/// Scratch memory is what is aligned to a cache line.
struct GuardedScratch;

// SAFETY: such blocks are whole cache lines, so they are aligned at either end; each goes back to where it came from.
unsafe impl GlobalAlloc for GuardedScratch {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise holds for the system's allocator too.
        if layout.align() == 64 { guarded(layout.size()) } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: likewise.
        unsafe {
            if layout.align() == 64 { unguard(start, layout.size()) } else { System.dealloc(start, layout) }
        }
    }
}

#[global_allocator]
static ALLOCATOR: GuardedScratch = GuardedScratch;

/// A copy of a buffer, with odd strides and no spare byte at its ends.
struct Spread {
    start: *mut u8,
    bytes: usize,
    strides: Vec<usize>,
}

impl Spread {
    fn of(buffer: &Buffer) -> Spread {
        let next = |stride: &mut usize, range: &Range| {
            Some(std::mem::replace(stride, (*stride * range.extent as usize + 2) | 1))
        };
        let mut spread = Spread {
            start: ptr::null_mut(),
            bytes: 0,
            strides: buffer.shape().iter().scan(1, next).collect(),
        };
        let size = buffer.element().bytes();
        spread.bytes = buffer.len().checked_sub(1).map_or(0, |last| spread.place(buffer, last) + size);
        spread.start = guarded(spread.bytes);
        for (offset, element) in buffer.bytes().chunks(size).enumerate() {
            let place = spread.place(buffer, offset);
            spread.memory()[place..][..size].copy_from_slice(element);
        }
        spread
    }

    fn place(&self, buffer: &Buffer, offset: usize) -> usize {
        let steps = buffer
            .coordinates(offset)
            .into_iter()
            .zip(buffer.shape())
            .map(|(at, range)| (at - i64::from(range.min)) as usize);
        steps.zip(&self.strides).map(|(steps, stride)| steps * stride * buffer.element().bytes()).sum()
    }

    fn memory(&mut self) -> &mut [u8] {
        // SAFETY: this owns so many bytes there.
        unsafe { slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

impl Drop for Spread {
    fn drop(&mut self) {
        // SAFETY: `of` made it.
        unsafe { unguard(self.start, self.bytes) }
    }
}

/// Runs on dense buffers, and then on spread ones, which must get the same elements and nothing between them.
fn run(kernel: &Kernel, pipeline: &Pipeline, sizes: &Sizes) -> Result<(), RunError> {
    let (arguments, blank) =
        (random_arguments(pipeline, sizes, 0).unwrap(), output_buffers(pipeline, sizes).unwrap());
    let mut expected = blank.clone();
    kernel.run(&arguments, &mut expected)?;
    let against = |at_end: bool| {
        AT_END.set(at_end);
        let (mut spreads, mut words) = (Vec::new(), Vec::new());
        for buffer in arguments.inputs.iter().chain(&blank) {
            let spread = Spread::of(buffer);
            words.push(spread.start as u64);
            let dims = buffer.shape().iter().zip(&spread.strides);
            words.extend(
                dims.flat_map(|(range, &stride)| [range.min as u64, range.extent as u64, stride as u64]),
            );
            spreads.push(spread);
        }
        words.extend(
            arguments.params.iter().zip(&pipeline.params).map(|(value, param)| value.to_bits(param.ty)),
        );
        // SAFETY: the words describe those buffers, which are apart and have dense rows.
        unsafe { kernel.enter(&words, None) }.unwrap();
        for (spread, dense) in spreads.iter_mut().zip(arguments.inputs.iter().chain(&expected)) {
            assert!(spread.memory() == Spread::of(dense).memory(), "the layout changed a result");
        }
    };
    // A new thread has no scratch memory to reuse.
    [false, true]
        .into_iter()
        .for_each(|at_end| thread::scope(|scope| drop(scope.spawn(move || against(at_end)))));
    Ok(())
}

/// The runs that were not refused, under a random schedule and a searched one.
fn check(name: &str, pipeline: &Pipeline, estimates: &Sizes, shapes: &[Sizes], seed: u64) -> usize {
    let target = if seed % 3 == 2 { Target::generic(Isa::Avx2) } else { Target::host() };
    let options = Options { target: target.clone(), strict_float: true };
    let explorer = Explorer::new(pipeline, estimates, &options, &Schedule::default()).unwrap();
    let searched =
        explorer.search(&Analytic, &SearchOptions { beam: 1, noise: 0.4, seed, ..Default::default() });
    let (searched, mut runs) = (searched.unwrap().remove(0).schedule, 0);
    for schedule in [schedule::random(pipeline, &mut ChaCha8Rng::seed_from_u64(seed)), searched.clone()] {
        let mut plan = schedule.apply_under(pipeline, true).unwrap();
        if !seed.is_multiple_of(4) {
            plan.funcs.values_mut().for_each(|func| func.memory = Memory::Heap);
        }
        let options = Options { target: Target { threads: 1, ..target.clone() }, ..options.clone() };
        let kernel = codegen::jit(&lower(&plan, &options).unwrap(), &options).unwrap();
        for sizes in shapes {
            println!("{name}, seed {seed}, {sizes:?}\n{schedule}");
            match run(&kernel, pipeline, sizes) {
                Ok(()) => runs += 1,
                Err(RunError(message)) => {
                    assert!(schedule != searched && message.contains("schedule"), "{name}: {message}")
                }
            }
        }
    }
    runs
}

#[test]
fn random_pipelines_stay_inside_their_buffers() {
    let seeds = env::var("SEEDS").unwrap_or("0..24".into());
    let (first, end): (u64, u64) =
        seeds.split_once("..").map(|(a, b)| (a.parse().unwrap(), b.parse().unwrap())).unwrap();
    let attempt = |seed| {
        let pipeline = random::pipeline(seed).unwrap();
        let [estimates, shapes @ ..] =
            [i32::MAX, 1, 7, 37].map(|most| random::sizes(&pipeline, most).unwrap());
        if pipeline.funcs.len() > 16 {
            0
        } else {
            check(&random::name(seed), &pipeline, &estimates, &shapes, seed)
        }
    };
    let runs: usize = (first..end).into_par_iter().map(attempt).sum();
    println!("{runs} runs");
    assert!(runs as u64 > 2 * (end - first));
}

const LOOKUPS: &str = "
    input src: u8[x, y]
    input curve: u8[i]
    edge = repeat_edge(src)
    mapped(x, y) = curve(clamp(i32(edge(x + 1, y - 1)), curve.i.min, curve.i.max))
    counts(level) = 0
    counts(src(x, y)) += 1 over x in src.x, y in src.y
    output out(x, y) = counts(mapped(x, y)) + i32(edge(x + i32(mapped(x - 1, y + 1)) - 128, y))";

fn shaped(shapes: &[(&str, &[(i32, i32)])]) -> Sizes {
    let ranges = |shape: &[(i32, i32)]| shape.iter().map(|&(min, extent)| Range { min, extent }).collect();
    Sizes {
        buffers: shapes.iter().map(|&(name, shape)| (name.into(), ranges(shape))).collect(),
        ..Sizes::default()
    }
}

#[test]
fn indices_from_data_stay_inside_buffers_that_start_anywhere() {
    let pipeline = lang::parse(LOOKUPS).unwrap().pipeline;
    let sizes = |min: i32, [width, height]: [i32; 2]| {
        let src = [(min, width.max(1)), (-min, height.max(1))];
        shaped(&[("src", &src), ("curve", &[(3, 201)]), ("out", &[(min, width), (-min, height)])])
    };
    let shapes = [
        sizes(0, [0, 5]),
        sizes(-7, [5, 0]),
        sizes(9, [1, 1]),
        sizes(-70, [131, 9]),
        sizes(500_000_000, [67, 35]),
    ];
    let runs: usize = (0..16)
        .into_par_iter()
        .map(|seed| check("lookups", &pipeline, &sizes(0, [2000, 1000]), &shapes, seed))
        .sum();
    assert!(runs > 16 * shapes.len());
}

#[test]
fn coordinates_and_scratch_that_are_too_large_are_errors() {
    let cases = [
        ("output out(x) = src(x * 65536)", "", (65536, 1), "do not fit 32 bits"),
        ("output out(x) = src(x + 9)", "", (i32::MAX - 8, 4), "do not fit 32 bits"),
        ("f(x, y) = src(0)  output out(x) = f(x, x)", "f.compute_root()", (0, 50_000), "scratch memory"),
    ];
    for (text, schedule, range, message) in cases {
        let pipeline = lang::parse(&format!("input src: u8[x]  {text}")).unwrap().pipeline;
        let schedule = lang::parse_schedule(schedule, &pipeline).unwrap().schedule;
        let kernel = loopwright_core::compile(&pipeline, &schedule, &Options::default()).unwrap();
        let error = run(&kernel, &pipeline, &shaped(&[("src", &[(0, 16)]), ("out", &[range])])).unwrap_err();
        assert!(error.0.contains(message), "{text}: {error}");
    }
}
