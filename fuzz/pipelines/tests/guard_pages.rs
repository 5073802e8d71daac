//! Generated code stays inside its buffers, and gives the values that the language defines.

use loopwright_autoscheduler::data::{output_buffers, random_arguments};
use loopwright_core::interpret::interpret;
use loopwright_core::ir::{Range, Scalar};
use loopwright_core::lang;
use loopwright_core::options::Options;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::runtime::Kernel;
use loopwright_core::target::Target;
use loopwright_fuzz_pipelines::{Case, Tally, run_guarded};
use rayon::prelude::*;

/// A fault kills the test, whose last lines then name the seeds. `scripts/fuzz pipelines` runs many more.
#[test]
fn random_cases_pass() {
    let attempt = |seed: u64| {
        println!("seed {seed}");
        let check =
            |case: Case| case.check().unwrap_or_else(|failure| panic!("seed {seed}: {failure}\n{case}"));
        Case::draw(seed).into_iter().map(check).sum::<Tally>()
    };
    let tally: Tally = (0..60_u64).into_par_iter().map(attempt).sum();
    println!("{tally}");
    assert!(tally.runs > 4 * tally.refusals && tally.compared > tally.undefined, "{tally}");
}

#[test]
fn the_cases_that_once_failed_pass() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let case: Case = std::fs::read_to_string(&path).unwrap().parse().unwrap();
        case.check().unwrap_or_else(|failure| panic!("{}: {failure}", path.display()));
    }
}

fn shaped(shapes: &[(&str, &[(i32, i32)])]) -> Sizes {
    let ranges = |shape: &[(i32, i32)]| shape.iter().map(|&(min, extent)| Range { min, extent }).collect();
    Sizes {
        buffers: shapes.iter().map(|&(name, shape)| (name.into(), ranges(shape))).collect(),
        ..Sizes::default()
    }
}

fn compiled(pipeline: &Pipeline, schedule: &str) -> Kernel {
    let schedule = lang::parse_schedule(schedule, pipeline).unwrap().schedule;
    let options = Options { target: Target { threads: 1, ..Target::host() }, strict_float: false };
    loopwright_core::compile(pipeline, &schedule, &options).unwrap()
}

#[test]
fn coordinates_and_scratch_that_are_too_large_are_errors() {
    let cases = [
        ("output out(x) = src(x * 65536)", "", (65536, 1), "needs 4294967296 to 4294967296"),
        ("f(x) = x  output out(x) = f(x + 9)", "f.compute_root()", (i32::MAX - 8, 4), "do not fit 32 bits"),
        (
            "e = repeat_edge(src)  output out(x) = e(x * 44101 / 48000)",
            "out.vectorize(x, 8)",
            (0, 50_000),
            "do not fit 32 bits",
        ),
        (
            "f(x) = x  output out(x) = f(x)",
            "f.compute_root().vectorize(x, 8, shift_inwards)",
            (i32::MIN, 1),
            "do not fit 32 bits",
        ),
        (
            "f(x) = x  output out(x) = f(x)",
            "f.compute_root().vectorize(x, 8, round_up)",
            (i32::MAX - 2, 1),
            "do not fit 32 bits",
        ),
        (
            "e = repeat_edge(src)  output out(x) = e(x + 9)",
            "src.in().compute_root()  out.vectorize(x, 8)",
            (i32::MAX - 15, 8),
            "do not fit 32 bits",
        ),
        (
            "e = repeat_edge(src)  output out(x) = e(i32(f32(x) * 3e9) + 1)",
            "src.in().compute_root()  out.vectorize(x, 8)",
            (1, 8),
            "do not fit 32 bits",
        ),
        ("f(x, y) = src(0)  output out(x) = f(x, x)", "f.compute_root()", (0, 50_000), "scratch memory"),
    ];
    for (text, schedule, range, message) in cases {
        let pipeline = lang::parse(&format!("input src: u8[x]  {text}")).unwrap().pipeline;
        let kernel = compiled(&pipeline, schedule);
        let sizes = shaped(&[("src", &[(0, 16)]), ("out", &[range])]);
        let (arguments, blank) =
            (random_arguments(&pipeline, &sizes, 0).unwrap(), output_buffers(&pipeline, &sizes).unwrap());
        let error = run_guarded(&kernel, &pipeline, &arguments, &blank).unwrap_err();
        assert!(error.0.contains(message), "{text}: {error}");
    }
}

#[test]
fn a_magnitude_needs_only_the_coordinates_that_it_reaches() {
    let cases = [
        ("i32(abs(x - 3))", (1003, 16), (1000, 16)),
        ("i32(abs(x - 3))", (-1012, 16), (1000, 16)),
        ("i32(abs(x - 3))", (0, 16), (0, 13)),
        ("i32(absd(x, 2000))", (985, 16), (1000, 16)),
        ("i32(abs(f32(x)))", (-1015, 16), (1000, 16)),
        ("i32(f32(x) * f32(x))", (-115, 16), (10_000, 3226)),
    ];
    for (index, computed, read) in cases {
        let text = format!("input src: u8[x]  f(x) = src(x)  output out(x) = f({index})");
        let pipeline = lang::parse(&text).unwrap().pipeline;
        let sizes = shaped(&[("src", &[read]), ("out", &[computed])]);
        let (arguments, blank) =
            (random_arguments(&pipeline, &sizes, 0).unwrap(), output_buffers(&pipeline, &sizes).unwrap());
        let mut expected = blank.clone();
        interpret(&pipeline, &arguments, &mut expected).unwrap();
        for schedule in ["f.compute_root()", "out.split(x, xo, xi, 4).vectorize(xi)  f.compute_at(out, xo)"] {
            let kernel = compiled(&pipeline, schedule);
            let results = run_guarded(&kernel, &pipeline, &arguments, &blank)
                .unwrap_or_else(|error| panic!("{index} under {schedule}: {error}"));
            assert!(results.iter().all(|outputs| *outputs == expected), "{index} under {schedule}");
        }
    }
}

#[test]
fn lanes_that_data_makes_overflow_harm_no_others() {
    let (least, most) = (i64::from(i32::MIN), i64::from(i32::MAX));
    let shifts = [most, most - 4, most / 2, 3, least / 2, least + 4, least];
    let sizes = shaped(&[("src", &[(0, 40)]), ("shift", &[(0, 7)]), ("out", &[(-9, 19), (0, 7)])]);
    for (index, of_x, of_shift) in
        [("x + shift(y)", 1, 1), ("x + (shift(y) + shift(y))", 1, 2), ("2 * (x + shift(y))", 2, 2)]
    {
        let text = format!(
            "input src: i32[x]  input shift: i32[y]  edge = repeat_edge(src)  output out(x, y) = edge({index})"
        );
        let pipeline = lang::parse(&text).unwrap().pipeline;
        let kernel = compiled(&pipeline, "out.vectorize(x, 8, guard)");
        let (mut arguments, blank) =
            (random_arguments(&pipeline, &sizes, 0).unwrap(), output_buffers(&pipeline, &sizes).unwrap());
        (0..40).for_each(|x| arguments.inputs[0].set(x, Scalar::Int(x as i128)));
        (0..7).for_each(|y| arguments.inputs[1].set(y, Scalar::Int(shifts[y].into())));
        for outputs in run_guarded(&kernel, &pipeline, &arguments, &blank).unwrap() {
            for (y, x) in itertools::iproduct!(0..7, -9..10) {
                let shift = of_shift * shifts[y as usize];
                let at = of_x * x + shift;
                if [shift, at].iter().all(|it| (least..=most).contains(it)) {
                    let found = outputs[0].get(outputs[0].offset(&[x, y]).unwrap());
                    assert_eq!(found, Scalar::Int(at.clamp(0, 39).into()), "{index} at {x}, {y}");
                }
            }
        }
    }
}

#[test]
fn a_where_may_give_each_lane_a_vast_limit() {
    let conditions = [
        "z + x >= limit",
        "3 * z + x >= limit",
        "z + x / 2 >= limit",
        "z + min(x, 20) >= limit",
        "2 * z + select(x > 9, x, 3) >= limit",
        "z + min(x, limit) <= limit",
        "z + min(x, limit) == limit",
    ];
    let schedule = "
        out.split(x, x, xii, 8, guard).split(x, x, xi, 16, guard)
        total.compute_at(out, x).update(0).split(x, x, xi, 32, guard).split(xi, xi, xii, 8)
            .reorder(xii, xi, z, x).vectorize(xii)
        f.compute_at(total, xii)";
    for condition in conditions {
        let text = format!(
            "param limit: i32 = 2  f(x, z) = 7 * x + z
            total(x) += f(x, z) over z in 0..4 where {condition}
            output out(x) = total(x)"
        );
        let pipeline = lang::parse(&text).unwrap().pipeline;
        let kernel = compiled(&pipeline, schedule);
        for limit in [i32::MIN, i32::MIN + 7, 11, i32::MAX] {
            let mut sizes = shaped(&[("out", &[(0, 40)])]);
            sizes.params.insert("limit".into(), Scalar::Int(limit.into()));
            let (arguments, blank) =
                (random_arguments(&pipeline, &sizes, 0).unwrap(), output_buffers(&pipeline, &sizes).unwrap());
            let mut expected = blank.clone();
            interpret(&pipeline, &arguments, &mut expected).unwrap();
            let results = run_guarded(&kernel, &pipeline, &arguments, &blank).unwrap();
            assert!(results.iter().all(|outputs| *outputs == expected), "{condition} at {limit}");
        }
    }
}
