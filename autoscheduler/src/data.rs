//! Buffers to run a pipeline on when the user has none.

use anyhow::{Context, Result};
use loopwright_core::bounds::index_ranges;
use loopwright_core::ir::{Buffer, Name, Range, Scalar, Type};
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::runtime::Arguments;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Seeded random inputs of the given sizes, and the given parameters or else their defaults. Values that
/// become coordinates are kept to those that can be read.
pub fn random_arguments(pipeline: &Pipeline, sizes: &Sizes, seed: u64) -> Result<Arguments> {
    let (mut rng, ranges) = (ChaCha8Rng::seed_from_u64(seed), index_ranges(pipeline, sizes));
    let inputs = pipeline.inputs.iter().map(|input| {
        let mut buffer = zeros(input.name, input.element, sizes)?;
        buffer.randomize(&mut rng);
        if let Some(range) = ranges.get(&input.name) {
            (0..buffer.len()).for_each(|offset| buffer.set(offset, draw(*range, input.element, &mut rng)));
        }
        Ok(buffer)
    });
    let params = pipeline.params.iter().map(|param| {
        let value = sizes.params.get(&param.name).copied().or(param.default);
        value.with_context(|| format!("the parameter `{}` has no value", param.name))
    });
    Ok(Arguments { inputs: inputs.collect::<Result<_>>()?, params: params.collect::<Result<_>>()? })
}

fn draw(range: Range, ty: Type, rng: &mut impl Rng) -> Scalar {
    let value = rng.random_range(range.min.into()..=range.max().max(range.min.into()));
    match ty.is_float() {
        true => Scalar::Float(value as f64),
        false => Scalar::Int(i128::from(value).clamp(ty.min_value(), ty.max_value())),
    }
}

/// A buffer of zeros for each tuple element of each output, in order.
pub fn output_buffers(pipeline: &Pipeline, sizes: &Sizes) -> Result<Vec<Buffer>> {
    let elements = |name| pipeline.funcs[&name].types().into_iter().map(move |ty| zeros(name, ty, sizes));
    pipeline.outputs.iter().flat_map(|output| elements(output.func)).collect()
}

fn zeros(name: Name, element: Type, sizes: &Sizes) -> Result<Buffer> {
    let shape = sizes.buffers.get(&name).with_context(|| format!("the size of `{name}` is not known"))?;
    Buffer::new(element, shape).with_context(|| format!("cannot make a buffer for `{name}`"))
}
