//! No schedule changes a result: random ones are compared with the interpreter at awkward sizes.
//!
//! `SEEDS=0..1000` sets the schedules to try on each pipeline, and `ONLY=name` picks pipelines.
//! `CHECKED=1` checks the accesses of every schedule, to track down a crash.

mod checked;

use std::ops::Range as Seeds;
use std::path::{Path, PathBuf};
use std::{env, fs, panic};

use loopwright_core::compare::compare;
use loopwright_core::interpret::interpret;
use loopwright_core::ir::{Buffer, Expr, Field, Name, Range, Scalar};
use loopwright_core::lower::Passes;
use loopwright_core::options::Options;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::runtime::{Arguments, Kernel};
use loopwright_core::schedule::{self, Directive, Schedule, Tail};
use loopwright_core::target::{Isa, Target};
use loopwright_core::{CompileError, codegen, lang};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

/// The extents of the first dimensions of each input, and the least coordinate of every buffer.
const SHAPES: [([i32; 4], i32); 5] =
    [([1, 1, 1, 1], 0), ([7, 5, 3, 2], 0), ([67, 3, 2, 1], 0), ([19, 34, 3, 1], 0), ([37, 9, 3, 1], -5)];

/// One use of a pipeline, and the right answer.
struct Case {
    arguments: Arguments,
    expected: Vec<Buffer>,
}

/// `None` for a pipeline that takes its buffers to start at zero, when these do not.
fn case(pipeline: &Pipeline, (extents, min): ([i32; 4], i32)) -> Option<Case> {
    let (mut sizes, pinned) = (Sizes::default(), pipeline.pinned_fields());
    sizes.params.extend(pipeline.params.iter().map(|param| (param.name, param.default.unwrap())));
    let range = |sizes: &Sizes, buffer: Name, dim: usize, extent: Expr| {
        let field = |field: Field, free: Expr| {
            sizes.evaluate(pinned.get(&Expr::field(buffer, field, dim)).unwrap_or(&free)).unwrap().to_i128()
                as i32
        };
        Range { min: field(Field::Min, Expr::index(min.into())), extent: field(Field::Extent, extent) }
    };
    let (mut inputs, mut expected) = (Vec::new(), Vec::new());
    for input in &pipeline.inputs {
        let ranges =
            (0..input.dims.len()).map(|dim| range(&sizes, input.name, dim, Expr::index(extents[dim].into())));
        let mut buffer = Buffer::new(input.element, &ranges.collect::<Vec<_>>()).unwrap();
        buffer.randomize(&mut ChaCha8Rng::seed_from_u64(inputs.len() as u64));
        sizes.buffers.insert(input.name, buffer.shape().to_vec());
        inputs.push(buffer);
    }
    for output in &pipeline.outputs {
        let extents = output.extents.iter().flatten().cloned().enumerate();
        let shape: Vec<Range> =
            extents.map(|(dim, extent)| range(&sizes, output.func, dim, extent)).collect();
        expected
            .extend(pipeline.funcs[&output.func].types().iter().map(|&ty| Buffer::new(ty, &shape).unwrap()));
    }
    let arguments = Arguments { inputs, params: sizes.params.values().copied().collect() };
    match interpret(pipeline, &arguments, &mut expected) {
        Ok(()) => Some(Case { arguments, expected }),
        Err(_) if min != 0 => None,
        Err(error) => panic!("{error}"),
    }
}

fn any_directive(schedule: &Schedule, test: impl Fn(&Directive) -> bool) -> bool {
    schedule.chains.iter().flat_map(|chain| &chain.directives).any(test)
}

/// Whether the directive may make a schedule need more than small buffers hold.
fn may_overcompute(directive: &Directive) -> bool {
    match directive {
        Directive::Split { tail, .. }
        | Directive::Tile { tail, .. }
        | Directive::Mark { split: Some((_, tail)), .. } => {
            matches!(tail, Tail::Auto | Tail::RoundUp | Tail::ShiftInwards)
        }
        Directive::Bound { .. } | Directive::BoundExtent { .. } | Directive::BoundStorage { .. } => true,
        Directive::AlignBounds { .. } | Directive::AlignExtent { .. } | Directive::SpecializeFail(_) => true,
        _ => false,
    }
}

fn build(
    pipeline: &Pipeline,
    schedule: &Schedule,
    options: &Options,
    checked: bool,
) -> Result<Kernel, CompileError> {
    let mut passes = Passes::default();
    passes.add("check-accesses", if checked { checked::check_accesses } else { |_: &mut _| {} });
    let module = passes.run(&schedule.apply_under(pipeline, true)?, options, &mut |_, _, _| {})?;
    Ok(codegen::jit(&module, options)?)
}

fn is_checked(seed: u64) -> bool {
    seed.is_multiple_of(3) || env::var_os("CHECKED").is_some()
}

/// The number of cases that ran to the end, or what went wrong.
fn try_schedule(
    pipeline: &Pipeline,
    schedule: &Schedule,
    cases: &[Case],
    seed: u64,
) -> Result<usize, String> {
    let target = Some(Target::generic(Isa::Avx2))
        .filter(|it| seed % 4 == 3 && it.is_runnable())
        .unwrap_or_else(Target::host);
    let options = Options { target, strict_float: true };
    let kernel = panic::catch_unwind(|| build(pipeline, schedule, &options, is_checked(seed)));
    let kernel = kernel.map_err(|_| "the compiler panicked")?.map_err(|error| error.to_string())?;
    let mut compared = 0;
    for Case { arguments, expected } in cases {
        let mut actual = expected.clone();
        actual
            .iter_mut()
            .for_each(|buffer| (0..buffer.len()).for_each(|at| buffer.set(at, Scalar::Int(113))));
        let size = format!(
            "at {:?}",
            arguments.inputs[0].shape().iter().map(|range| range.extent).collect::<Vec<_>>()
        );
        match kernel.run(arguments, &mut actual) {
            Ok(()) => compare(pipeline, true, expected, &actual)
                .map_err(|mismatch| format!("{size}: {mismatch}"))?,
            Err(error) if error.0.contains("schedule") && any_directive(schedule, may_overcompute) => {
                continue;
            }
            Err(error) => return Err(format!("{size}: {error}")),
        }
        compared += 1;
    }
    Ok(compared)
}

fn seeds(default: u64) -> Seeds<u64> {
    let Ok(text) = env::var("SEEDS") else { return 0..default };
    let (first, end) = text.split_once("..").expect("SEEDS looks like 0..1000");
    first.parse().unwrap()..end.parse().unwrap()
}

fn check_folder(folder: &str, schedules: u64) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let is_chosen = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.ends_with(".lw")
            && env::var("ONLY").ok().is_none_or(|only| only.split(',').any(|part| name.contains(part)))
    };
    let mut paths: Vec<PathBuf> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(is_chosen).collect();
    paths.sort();
    let mut failures = 0;
    for path in paths {
        let name = path.file_stem().unwrap().to_string_lossy();
        let source = fs::read_to_string(&path).unwrap();
        let pipeline = lang::parse(&source).unwrap_or_else(|error| panic!("{name}: {error:?}")).pipeline;
        let cases: Vec<Case> = SHAPES.into_iter().filter_map(|shape| case(&pipeline, shape)).collect();
        let attempt = |seed: u64| {
            let schedule =
                schedule::random(&pipeline, &Default::default(), &mut ChaCha8Rng::seed_from_u64(seed));
            try_schedule(&pipeline, &schedule, &cases, seed)
                .inspect_err(|fault| println!("FAILED {name}, seed {seed}: {fault}\n{schedule}"))
        };
        // Large pipelines get fewer, since each of theirs holds many times the decisions.
        let seeds = seeds(schedules.div_ceil(pipeline.funcs.len().div_ceil(12) as u64));
        let outcomes: Vec<Result<usize, String>> = seeds.into_par_iter().map(attempt).collect();
        let compared: usize = outcomes.iter().flatten().sum();
        println!("{name}: {} schedules, {compared} results compared", outcomes.len());
        failures += outcomes.iter().filter(|outcome| outcome.is_err()).count() + usize::from(compared == 0);
    }
    assert_eq!(failures, 0);
}

#[test]
fn small_pipelines_give_the_interpreters_results() {
    check_folder("tests/pipelines", 40);
}

#[test]
fn suite_pipelines_give_the_interpreters_results() {
    check_folder("../datasets/pipelines", 6);
}

/// The schedules in `tests/pipelines/` each gave a wrong result once. `a.b.schedule` is for `a.lw`.
#[test]
fn known_hard_schedules_give_the_interpreters_results() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/pipelines");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "schedule")) {
        let source = fs::read_to_string(path.with_extension("").with_extension("lw")).unwrap();
        let pipeline = lang::parse(&source).unwrap().pipeline;
        let schedule = lang::parse_schedule(&fs::read_to_string(&path).unwrap(), &pipeline).unwrap().schedule;
        let cases: Vec<Case> = SHAPES.into_iter().filter_map(|shape| case(&pipeline, shape)).collect();
        assert_eq!(try_schedule(&pipeline, &schedule, &cases, 0), Ok(cases.len()), "{}", path.display());
    }
}
