mod random;
mod text;

use itertools::Itertools;

use crate::compile;
use crate::interpret::interpret;
use crate::ir::{Buffer, Range, Scalar, Type};
use crate::lang;
use crate::options::Options;
use crate::pipeline::Pipeline;
use crate::runtime::Arguments;
use crate::schedule::Schedule;

#[track_caller]
fn pipeline(source: &str) -> Pipeline {
    lang::parse(source).unwrap_or_else(|fault| panic!("{}", fault.render("test.lw", source))).pipeline
}

#[track_caller]
fn schedule(text: &str, pipeline: &Pipeline) -> Schedule {
    let parsed = lang::parse_schedule(text, pipeline).and_then(|it| it.apply(pipeline).map(|_| it.schedule));
    parsed.unwrap_or_else(|fault| panic!("{}", fault.render("test.schedule", text)))
}

fn line(ty: Type, values: &[f64]) -> Buffer {
    let mut buffer = Buffer::new(ty, &[Range::from_zero(values.len() as i32)]).unwrap();
    values.iter().enumerate().for_each(|(offset, &value)| buffer.set(offset, Scalar::Float(value)));
    buffer
}

fn elements(buffer: &Buffer) -> Vec<f64> {
    (0..buffer.len()).map(|offset| buffer.get(offset).to_f64()).collect()
}

/// The only output, in `shape`. With a schedule it is compiled.
#[track_caller]
fn run(pipeline: &Pipeline, schedule: Option<&Schedule>, input: &Buffer, shape: &[Range]) -> Vec<f64> {
    let params = pipeline.params.iter().filter_map(|param| param.default).collect();
    let arguments = Arguments { inputs: vec![input.clone()], params };
    let mut outputs = [Buffer::new(pipeline.funcs[&pipeline.outputs[0].func].types()[0], shape).unwrap()];
    match schedule {
        Some(schedule) => {
            compile(pipeline, schedule, &Options::default()).unwrap().run(&arguments, &mut outputs)
        }
        None => interpret(pipeline, &arguments, &mut outputs),
    }
    .unwrap();
    elements(&outputs[0])
}

#[track_caller]
fn filtered(definition: &str, ty: Type, values: &[f64]) -> Vec<f64> {
    let input = line(ty, values);
    run(&pipeline(&format!("input a: {ty}[x]  f = {definition}  output f")), None, &input, input.shape())
}

#[test]
fn scans_give_values_worked_by_hand() {
    let cases = [
        ("causal(x, 2, 0.5)", [8.0, 4.0, 18.0]),
        ("anticausal(x, 2, 0.5)", [12.0, 8.0, 16.0]),
        ("causal(x, 1, 1, 2), clamped", [16.0, 48.0, 88.0]),
        ("causal(x, [1, -1], 0.5)", [4.0, -2.0, 7.0]),
        ("biquad(x, 1, 2, 3, 0.5, -1)", [4.0, 6.0, 21.0]),
    ];
    for (scans, expected) in cases {
        assert_eq!(
            filtered(&format!("recursive_filter(a, {scans})"), Type::F32, &[4.0, 0.0, 8.0]),
            expected,
            "{scans}"
        );
    }
    assert_eq!(
        filtered("recursive_filter(a, causal(x, 1, 2, -1))", Type::U8, &[100.0, 0.0, 0.0]),
        [100.0, 200.0, 44.0]
    );
    assert_eq!(filtered("box_sum(a, 1)", Type::I32, &[1.0, -2.0, 4.0, 8.0]), [-1.0, 3.0, 10.0, 12.0]);
}

#[test]
fn a_gaussian_has_the_area_and_the_spread_that_it_is_asked_for() {
    let impulse = (0..401).map(|x| f64::from(x == 200)).collect_vec();
    for sigma in [1.0, 4.0, 16.0] {
        let bell = filtered(&format!("recursive_filter(a, gaussian(x, {sigma:?}))"), Type::F64, &impulse);
        let moment =
            |power: i32| bell.iter().zip(-200..).map(|(y, x)| y * f64::from(x).powi(power)).sum::<f64>();
        assert!(
            (moment(0) - 1.0).abs() < 1e-4 && (moment(2).sqrt() / sigma - 1.0).abs() < 0.01,
            "{sigma}: {}",
            moment(2)
        );
    }
}

#[test]
fn a_filter_whose_tiles_would_overflow_takes_the_serial_path() {
    let input = line(Type::F32, &(0..200).map(|x| f64::from(x == 190)).collect_vec());
    let expected = (0..200).map(|x| if x < 190 { 0.0 } else { 8.0_f64.powi(x - 190) }).collect_vec();
    for pole in ["8.0", "pole"] {
        let pipeline = pipeline(&format!(
            "input a: f32[x]  param pole: f32 = 8.0  f = recursive_filter(a, causal(x, 1, {pole}))  output f"
        ));
        let tiled = schedule("f.tile_scans(x, 64)", &pipeline);
        assert_eq!(run(&pipeline, Some(&tiled), &input, input.shape()), expected, "{pole}");
    }
}

#[test]
fn only_a_filter_that_may_be_wild_has_a_serial_path() {
    // A double pole at 1, poles at 1.1i and at 1.25i, and poles at 1.25 and 0.5.
    let cases =
        [("2, -1", false), ("0, -1.21", false), ("0, -1.5625", true), ("1.75, -0.625", true), ("p", true)];
    for (feedback, is_serial) in cases {
        let pipeline = pipeline(&format!(
            "input a: f32[x]  param p: f32  f = recursive_filter(a, causal(x, 1, {feedback}))  output f"
        ));
        let derived = schedule("f.tile_scans(x, 64)", &pipeline).derive(&pipeline).unwrap();
        assert_eq!(derived.source("f_serial_x".into()).is_some(), is_serial, "{feedback}");
    }
}
