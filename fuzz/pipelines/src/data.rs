//! Sizes, parameters and the contents of inputs.

use loopwright_autoscheduler::random;
use loopwright_core::ir::{Buffer, Expr, Field, Range, Scalar, Type};
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::runtime::Arguments;
use rand::Rng;
use rand::seq::IndexedRandom;

/// The widths and heights of a run, none of which fills its vectors or its tiles.
pub const SHAPES: [[i32; 2]; 6] = [[1, 1], [7, 5], [67, 2], [19, 11], [2, 35], [37, 3]];
/// Those that a search is told to expect.
pub const ESTIMATES: [[i32; 2]; 3] = [[2000, 1000], [256, 64], [37, 3]];
/// A parameter whose name starts so keeps its default, on which reads rely to stay inside an input.
const TAME: &str = "tame_";
/// The least coordinate of every picture.
const MINS: [i32; 8] = [0, 0, 0, 0, 0, -5, 3, 500_000_000];

/// The sizes of a pipeline from [`generate`](crate::generate), or of one for training, whose sizes are parameters.
pub fn sizes(pipeline: &Pipeline, [width, height]: [i32; 2], is_hostile: bool, rng: &mut impl Rng) -> Sizes {
    if pipeline.inputs.first().is_some_and(|input| input.name == "in1") {
        return random::sizes(pipeline, width).expect("its outputs have sizes");
    }
    let (mut sizes, pinned, min) =
        (Sizes::default(), pipeline.pinned_fields(), *MINS.choose(rng).expect("not empty"));
    for param in &pipeline.params {
        let is_extreme = is_hostile && !param.name.starts_with(TAME) && rng.random();
        let value = if is_extreme { Some(extreme(param.ty, rng)) } else { param.default };
        sizes.params.extend(value.map(|value| (param.name, value)));
    }
    let inputs = pipeline.inputs.iter().map(|input| (input.name, input.dims.clone()));
    let outputs =
        pipeline.outputs.iter().map(|output| (output.func, pipeline.funcs[&output.func].args.clone()));
    for (name, labels) in inputs.chain(outputs) {
        // An output that reads no input directly may have any size.
        let more = if name.starts_with("free") { rng.random_range(0..3) } else { 0 };
        let range = |(dim, label): (usize, &str)| {
            let fixed = |field| Some(pinned.get(&Expr::field(name, field, dim))?.as_i64()? as i32);
            let (min, extent) = match label {
                "x" => (min, width + more),
                "y" => (min, (height - more).max(1)),
                "c" => (0, 3),
                _ => (0, [4, 16, 256][rng.random_range(0..3)]),
            };
            Range { min: fixed(Field::Min).unwrap_or(min), extent: fixed(Field::Extent).unwrap_or(extent) }
        };
        let shape = labels.iter().map(|label| label.as_str()).enumerate().map(range).collect();
        sizes.buffers.insert(name, shape);
    }
    sizes
}

/// Tame floats are short enough to add exactly, and tame integers are small. The input `map` holds coordinates
/// from 0 to 3. Hostile inputs have NaN, infinities and the ends of their types among those.
pub fn arguments(pipeline: &Pipeline, sizes: &Sizes, is_hostile: bool, rng: &mut impl Rng) -> Arguments {
    let mut inputs = Vec::new();
    for input in &pipeline.inputs {
        let mut buffer = Buffer::new(input.element, &sizes.buffers[&input.name]).expect("it is small");
        let share = if is_hostile { [0.0, 0.02, 0.2, 0.9][rng.random_range(0..4)] } else { 0.0 };
        for offset in 0..buffer.len() {
            let value = match input.element {
                ty if rng.random_bool(share) => extreme(ty, rng),
                _ if input.name == "map" => Scalar::Int(rng.random_range(0..4)),
                ty if ty.is_float() => Scalar::Float(f64::from(rng.random_range(-4..=12)) / 4.0),
                ty if ty.bits == 8 => Scalar::Int(rng.random_range(0..256)),
                ty => Scalar::Int(rng.random_range(if ty.is_signed() { -9 } else { 0 }..=9)),
            };
            buffer.set(offset, value);
        }
        inputs.push(buffer);
    }
    Arguments { inputs, params: pipeline.params.iter().map(|param| sizes.params[&param.name]).collect() }
}

fn extreme(ty: Type, rng: &mut impl Rng) -> Scalar {
    let value = if ty.is_float() {
        let size =
            *[0.0, 1e-40, 3e9, 1e20, 3e38, f64::INFINITY, f64::NAN, f64::NAN].choose(rng).expect("not empty");
        Scalar::Float(if rng.random() { size } else { -size })
    } else {
        let inwards = rng.random_range(0..3);
        Scalar::Int(
            [ty.min_value() + inwards, ty.max_value() - inwards, ty.max_value() / 2 + 1]
                [rng.random_range(0..3)],
        )
    };
    Scalar::from_bits(value.to_bits(ty), ty)
}
