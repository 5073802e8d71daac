//! Random filters, against scans that are written out here.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::*;
use crate::pipeline::filter::{Border, Direction, Filter, Scan};
use crate::schedule::{plain, random};
use crate::target::Target;

const LABELS: [&str; 3] = ["x", "y", "z"];

struct Case {
    source: String,
    pipeline: Pipeline,
    rewrites: String,
    input: Buffer,
    /// Around the input's, or inside it.
    shape: Vec<Range>,
}

impl Case {
    fn new(seed: u64) -> Case {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (ty, dims) =
            (*[Type::F64, Type::F32, Type::U16, Type::I32].choose(rng).unwrap(), rng.random_range(1..=3));
        let is_clamped = rng.random_bool(0.4);
        let scans = (0..rng.random_range(1..=4)).map(|_| scan(rng, ty, dims, is_clamped)).join(", ");
        let source = format!(
            "input a: {ty}[{}]  param one: {ty} = 1  f = recursive_filter(a, {scans}, {})  output f",
            LABELS[..dims].join(", "),
            if is_clamped { "clamped" } else { "zero" }
        );
        let pipeline = pipeline(&source);
        let filter = &pipeline.filters[0];
        let range =
            |_| Range { min: rng.random_range(-3..=3), extent: rng.random_range(1..=[60, 20, 9][dims - 1]) };
        let mut input = Buffer::new(ty, &(0..dims).map(range).collect_vec()).unwrap();
        (0..input.len()).for_each(|offset| input.set(offset, Scalar::Int(rng.random_range(0..100))));
        let mut shape = input.shape().to_vec();
        for &dim in filter.ranges.keys() {
            shape[dim].min += rng.random_range(-2..=2);
        }
        Case { rewrites: rewrites(rng, filter), source, pipeline, input, shape }
    }

    #[track_caller]
    fn check(&self, what: &str, actual: &[f64]) {
        let (filter, mut result) = (&self.pipeline.filters[0], self.input.clone());
        filter.scans.iter().for_each(|scan| apply(scan, &mut result));
        let output = Buffer::new(result.element(), &self.shape).unwrap();
        let expected = (0..output.len()).map(|offset| {
            let nearest = |(at, range): (i64, &Range)| at.clamp(range.min.into(), Range::max(*range));
            let site = output.coordinates(offset).into_iter().zip(result.shape()).map(nearest).collect_vec();
            result.get(result.offset(&site).unwrap()).to_f64()
        });
        let largest = elements(&result).into_iter().fold(100.0, |most: f64, value| most.max(value.abs()));
        let tolerance = largest
            * [(Type::F32, 1e-5), (Type::F64, 1e-13)]
                .iter()
                .find(|it| it.0 == filter.element)
                .map_or(0.0, |it| it.1);
        let Case { source, rewrites, input, .. } = self;
        for (offset, (want, got)) in expected.zip_eq(actual).enumerate() {
            assert!(
                (want - got).abs() <= tolerance,
                "{what}: {got} for {want} at {offset}\n{source}\n{rewrites}\n{input:?}"
            );
        }
    }
}

/// Float feedback sums to less than one, so that rounding errors stay small.
fn scan(rng: &mut impl Rng, ty: Type, dims: usize, is_clamped: bool) -> String {
    let (taps, order) = (if is_clamped { 1 } else { rng.random_range(1..=3) }, rng.random_range(0..=4));
    let order = if taps == 1 { order.max(1) } else { order };
    let factor = if rng.random_bool(0.3) { " * one" } else { "" };
    let mut numbers = |count: usize| {
        let number = |_| match ty.is_float() {
            true => format!("{:.3}{factor}", rng.random_range(-1.0..1.0) / count as f64),
            false if factor.is_empty() => rng.random_range(-3..=3).to_string(),
            false => format!("{}{factor}", rng.random_range(0..=3)),
        };
        (0..count).map(number).join(", ")
    };
    let (feedforward, feedback) = (numbers(taps), numbers(order));
    let direction = ["causal", "anticausal"].choose(rng).unwrap();
    format!("{direction}({}, [{feedforward}], [{feedback}])", LABELS[rng.random_range(0..dims)])
}

fn rewrites(rng: &mut impl Rng, filter: &Filter) -> String {
    let (opening, filters) = match rng.random_range(0..6) {
        0 => ("f.merge_scans()".into(), vec![filter.merge_scans()]),
        1 => (
            "f.cascade(dimension)".into(),
            filter.cascade(&crate::pipeline::filter::Grouping::Dimension).unwrap(),
        ),
        2 if filter.scans.len() > 1 => {
            let rest = (1..filter.scans.len()).collect_vec();
            (format!("f.cascade([0], {rest:?}) f.overlap()"), vec![filter.clone()])
        }
        _ => (String::new(), vec![filter.clone()]),
    };
    let mut tiled = |filter: &Filter| {
        let dims = filter.ranges.keys().copied().collect_vec();
        let count = rng.random_range(1..=dims.len());
        let dims = dims.choose_multiple(rng, count).collect_vec();
        let tile =
            |&dim: &usize| format!("{}, {}", LABELS[dim], filter.least_tile(dim) + rng.random_range(0..5));
        format!(" {}.tile_scans({})", filter.name, dims.into_iter().map(tile).join(", "))
    };
    opening + &filters.iter().map(&mut tiled).join("")
}

fn apply(scan: &Scan, buffer: &mut Buffer) {
    let (input, range) = (buffer.clone(), buffer.shape()[scan.dim]);
    let step = if scan.direction == Direction::Causal { 1 } else { -1 };
    let offsets = (0..buffer.len()).sorted_by_key(|&offset| step * offset as i64);
    for offset in offsets {
        let earlier = |from: &Buffer, back: i64| {
            let mut site = from.coordinates(offset);
            site[scan.dim] -= step * back;
            if scan.border == Border::Clamped {
                site[scan.dim] = site[scan.dim].clamp(range.min.into(), range.max());
            }
            from.offset(&site).map_or(Scalar::Int(0), |at| from.get(at))
        };
        let inputs = scan.feedforward.iter().zip((0..).map(|back| earlier(&input, back)));
        let terms = inputs.chain(scan.feedback.iter().zip((1..).map(|back| earlier(buffer, back))));
        let terms = terms.map(|(weight, value)| {
            (weight.evaluate(|leaf| leaf.as_const().or(Some(Scalar::Int(1)))).unwrap(), value)
        });
        let sum = match buffer.element().is_float() {
            true => Scalar::Float(terms.map(|(weight, value)| weight.to_f64() * value.to_f64()).sum()),
            false => Scalar::Int(terms.map(|(weight, value)| weight.to_i128() * value.to_i128()).sum()),
        };
        buffer.set(offset, sum);
    }
}

#[test]
fn the_serial_and_the_tiled_funcs_compute_the_scans() {
    (0..400).into_par_iter().for_each(|seed| {
        let case @ Case { pipeline, input, shape, .. } = &Case::new(seed);
        case.check("serial", &run(pipeline, None, input, shape));
        case.check(
            "tiled",
            &run(&schedule(&case.rewrites, pipeline).derive(pipeline).unwrap(), None, input, shape),
        );
    });
}

#[test]
fn tiled_funcs_compile_under_any_schedule() {
    (400..436).into_par_iter().for_each(|seed| {
        let case @ Case { pipeline, input, shape, .. } = &Case::new(seed);
        let rewrites = schedule(&case.rewrites, pipeline);
        let derived = rewrites.derive(pipeline).unwrap();
        let (pipeline, schedule) = match seed % 3 {
            0 => (pipeline, rewrites),
            1 => (&derived, plain(&derived, &Default::default(), &Target::host())),
            _ => (&derived, random(&derived, &Default::default(), &mut ChaCha8Rng::seed_from_u64(seed))),
        };
        let kernel = compile(pipeline, &schedule, &Options::default()).unwrap();
        let arguments =
            Arguments { inputs: vec![input.clone()], params: vec![pipeline.params[0].default.unwrap()] };
        let mut outputs = [Buffer::new(input.element(), shape).unwrap()];
        match kernel.run(&arguments, &mut outputs) {
            Ok(()) => case.check(&schedule.to_string(), &elements(&outputs[0])),
            // A random tail or bound may need more than a small buffer holds.
            Err(error) => {
                assert!(seed % 3 == 2 && error.0.contains("schedule"), "{error}\n{}\n{schedule}", case.source)
            }
        }
    });
}

#[test]
fn filters_and_their_rewrites_print_as_they_parse() {
    for seed in 0..100 {
        let Case { pipeline: original, rewrites, .. } = Case::new(seed);
        assert_eq!(pipeline(&lang::print(&original)), original);
        let rewrites = schedule(&rewrites, &original);
        assert_eq!(schedule(&rewrites.to_string(), &original), rewrites);
    }
}
