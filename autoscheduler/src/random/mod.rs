//! Seeded random pipelines, on which the cost model is trained.
//!
//! Each is written as `.lw` text, one step after another. It is valid at every size and has no
//! undefined arithmetic. Its floats stay near `[0, 1]` and feed only continuous functions, so that
//! rounding cannot be mistaken for a wrong result.

mod networks;
mod photos;
mod reductions;
mod stencils;
mod tensor;
#[cfg(test)]
mod tests;
mod writer;

use std::ops;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use loopwright_core::ir::{Range, Scalar, Type};
use loopwright_core::options::Options;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::space::SpaceConfig;
use loopwright_core::{bounds, lang};
use rand::Rng;
use rand::seq::IndexedRandom;

use tensor::{Extent, Tensor};
use writer::Writer;

use crate::problem::Problem;

const MOST_STAGES: usize = 60;
/// The operations in one run of a pipeline, which takes from a tenth of a millisecond to some tens.
const WORK: (f64, f64) = (2e7, 8e8);
/// The elements of the first input, from what the second-level cache holds to what no cache does.
const ELEMENTS: (f64, f64) = (1e4, 8e6);

/// The text of the pipeline that `seed` stands for.
pub fn source(seed: u64) -> String {
    let mut writer = Writer::new(seed);
    let (family, steps, most_stages) = writer.pick(FAMILIES);
    // Short pipelines are the most common, since their times say most about each decision.
    let stages = (2.0 * (0.4 * most_stages as f64).powf(writer.rng.random::<f64>().powi(2))) as usize;
    let work_per_stage = writer.log_uniform(WORK.0, WORK.1) / stages as f64;
    let mut head = family(&mut writer, (work_per_stage / 10.0).clamp(ELEMENTS.0, ELEMENTS.1));
    writer.work_per_stage = work_per_stage;
    let start = head.name.clone();
    while head.name == start || writer.stages() + 1 < stages {
        let (step, _) =
            steps.choose_weighted(&mut writer.rng, |(_, weight)| *weight).expect("weights are positive");
        head = step(&mut writer, &head).unwrap_or(head);
    }
    writer.output(&head);
    if writer.chance(0.15) {
        let other = writer.earlier(|tensor| tensor.name != head.name).unwrap_or(head);
        writer.output(&other);
    }
    writer.finish()
}

pub fn pipeline(seed: u64) -> Result<Pipeline> {
    Draw::Pipeline(seed).pipeline()
}

/// A seed, and the generator that it is for.
#[derive(Clone, Copy, Debug)]
pub enum Draw {
    Pipeline(u64),
    Network(u64),
}

impl Draw {
    /// Those of both ranges, in turns.
    pub fn all(pipelines: ops::Range<u64>, networks: ops::Range<u64>) -> impl Iterator<Item = Draw> {
        pipelines.map(Draw::Pipeline).interleave(networks.map(Draw::Network))
    }

    pub fn name(self) -> String {
        match self {
            Draw::Pipeline(seed) => format!("random_{seed}"),
            Draw::Network(seed) => format!("network_{seed}"),
        }
    }

    pub fn pipeline(self) -> Result<Pipeline> {
        let source = match self {
            Draw::Pipeline(seed) => source(seed),
            Draw::Network(seed) => networks::source(seed),
        };
        Ok(lang::parse(&source).map_err(|error| anyhow!(error.render(&self.name(), &source)))?.pipeline)
    }

    /// At the sizes that it was made for.
    pub fn problem(self, options: &Options, space: &SpaceConfig) -> Result<Problem> {
        let pipeline = self.pipeline()?;
        Problem::new(
            &self.name(),
            &pipeline,
            &sizes(&pipeline, i32::MAX)?,
            options.clone(),
            space,
            &Default::default(),
        )
    }
}

/// The sizes that a random pipeline was made for, with its width, height and other variable lengths cut to `most`.
pub fn sizes(pipeline: &Pipeline, most: i32) -> Result<Sizes> {
    let mut sizes = Sizes::default();
    for param in &pipeline.params {
        let value = match param.default.context("a parameter has no default")? {
            Scalar::Int(extent) => Scalar::Int(extent.min(most.into())),
            ratio => ratio,
        };
        sizes.params.insert(param.name, value);
    }
    let cut = |extent: i32| Range::from_zero(extent.min(most));
    for input in &pipeline.inputs {
        let shape =
            input.estimate.as_ref().map(|shape| shape.iter().map(|range| cut(range.extent)).collect());
        sizes.buffers.extend(shape.map(|shape| (input.name, shape)));
    }
    for output in &pipeline.outputs {
        let extents = output
            .extents
            .iter()
            .flatten()
            .map(|e| Some(Range::from_zero(sizes.evaluate(e)?.to_i128() as i32)));
        let shape = extents.collect::<Option<_>>().context("an output's size is not known")?;
        sizes.buffers.insert(output.func, shape);
    }
    for (input, shape) in bounds::required_inputs(pipeline, &sizes)? {
        sizes.buffers.entry(input).or_insert(shape);
    }
    Ok(sizes)
}

/// Makes the first input, of about so many elements.
type Start = fn(&mut Writer, f64) -> Tensor;
/// Adds stages that read a tensor and returns the last, unless the tensor does not suit.
type Step = fn(&mut Writer, &Tensor) -> Option<Tensor>;

type Steps = &'static [(Step, u32)];

/// How a kind of pipeline starts, how likely each step is in it, and about how many stages it may have.
const FAMILIES: &[(Start, Steps, usize)] = &[
    (image, IMAGE_STEPS, MOST_STAGES),
    (image, IMAGE_STEPS, MOST_STAGES),
    (image, IMAGE_STEPS, MOST_STAGES),
    (image, IMAGE_STEPS, MOST_STAGES),
    (image, PHOTO_STEPS, 20),
    (image, PHOTO_STEPS, 20),
    (interleaved, IMAGE_STEPS, MOST_STAGES),
    (interleaved, PHOTO_STEPS, 20),
    (interleaved, PHOTO_STEPS, 20),
    (interleaved, PHOTO_STEPS, 20),
    (interleaved, PHOTO_STEPS, 20),
    (signal, IMAGE_STEPS, MOST_STAGES),
    (layers, LAYER_STEPS, MOST_STAGES),
    (layers, LAYER_STEPS, MOST_STAGES),
    (matrix, MATRIX_STEPS, MOST_STAGES),
    (matrix, MATRIX_STEPS, 10),
];

const PHOTO_STEPS: Steps = &[
    (stencils::pointwise, 4),
    (stencils::convert, 4),
    (stencils::join, 4),
    (stencils::fork, 2),
    (stencils::stencil, 6),
    (stencils::separable, 6),
    (stencils::downsample, 3),
    (stencils::upsample, 1),
    (stencils::transpose, 2),
    (stencils::lookup, 2),
    (stencils::mix_channels, 8),
    (stencils::resample, 2),
    (photos::relayout, 5),
    (photos::reverse, 2),
    (photos::fixed_point, 6),
    (photos::rank, 2),
    (photos::subsampled, 3),
    (photos::rotate, 2),
    (photos::resize, 3),
    (reductions::window, 4),
    (reductions::histogram, 1),
];

const IMAGE_STEPS: Steps = &[
    (stencils::pointwise, 8),
    (stencils::convert, 5),
    (stencils::join, 10),
    (stencils::fork, 6),
    (stencils::stencil, 14),
    (stencils::separable, 12),
    (stencils::downsample, 2),
    (stencils::upsample, 2),
    (stencils::pyramid, 4),
    (stencils::transpose, 2),
    (stencils::lookup, 4),
    (stencils::mix_channels, 5),
    (stencils::warp, 1),
    (stencils::resample, 4),
    (reductions::window, 7),
    (reductions::weighted_window, 2),
    (reductions::histogram, 3),
    (reductions::scan, 3),
    (reductions::filter, 4),
    (reductions::normalize, 2),
    (reductions::pool, 1),
];

const LAYER_STEPS: Steps = &[
    (reductions::convolve, 10),
    (reductions::contract, 5),
    (reductions::window, 5),
    (reductions::pool, 3),
    (reductions::normalize, 2),
    (stencils::pointwise, 3),
    (stencils::join, 3),
    (stencils::upsample, 1),
];

const MATRIX_STEPS: Steps = &[
    (reductions::contract, 12),
    (reductions::normalize, 4),
    (reductions::scan, 1),
    (stencils::transpose, 2),
    (stencils::pointwise, 3),
    (stencils::join, 3),
];

fn image(writer: &mut Writer, elements: f64) -> Tensor {
    let channels = writer.pick(&[1, 1, 3, 3, 4]);
    let mut dims = plane(writer, elements / f64::from(channels));
    if channels > 1 {
        dims.push(Extent::channels(channels));
    }
    let ty = writer.pick(&[Type::U8, Type::U8, Type::U16, Type::U16, Type::F32, Type::F32, Type::F32]);
    writer.image(ty, dims)
}

/// An image whose channels are innermost, as files hold them.
fn interleaved(writer: &mut Writer, elements: f64) -> Tensor {
    let channels = writer.pick(&[2, 3, 3, 3, 4]);
    let dims = [vec![Extent::channels(channels)], plane(writer, elements / f64::from(channels))].concat();
    let ty = writer.pick(&[Type::U8, Type::U8, Type::U8, Type::U8, Type::U16, Type::F32]);
    writer.image(ty, dims)
}

/// Samples in time, perhaps of several channels.
fn signal(writer: &mut Writer, elements: f64) -> Tensor {
    let channels = writer.pick(&[1, 1, 2, 8]);
    let mut dims = vec![writer.size_param("length", elements as i32 / 4 / channels)];
    dims.extend((channels > 1).then(|| Extent::channels(channels)));
    let ty = writer.pick(&[Type::U16, Type::F32, Type::F32]);
    writer.image(ty, dims)
}

/// Feature maps, with the channels innermost or after the rows, and perhaps a batch.
fn layers(writer: &mut Writer, elements: f64) -> Tensor {
    let (channels, batch) = (writer.pick(&[8, 16, 24, 32, 64, 128]), writer.pick(&[1, 1, 2, 4, 5]));
    let mut dims = plane(writer, elements / 4.0 / f64::from(channels * batch));
    dims.insert(writer.pick(&[0, 2]), Extent::channels(channels));
    if batch > 1 {
        dims.push(Extent::batch(batch));
    }
    let ty = writer.pick(&[Type::F32, Type::F32, Type::F32, Type::U8]);
    writer.image(ty, dims)
}

fn matrix(writer: &mut Writer, elements: f64) -> Tensor {
    let dims = plane(writer, elements / 8.0);
    let ty = writer.pick(&[Type::F32, Type::F32, Type::F32, Type::F32, Type::F64, Type::U8, Type::U8]);
    writer.image(ty, dims)
}

/// A width and a height, which are often round, as real ones are.
fn plane(writer: &mut Writer, area: f64) -> Vec<Extent> {
    let (aspect, multiple) = (writer.log_uniform(0.7, 1.6), writer.pick(&[1, 2, 8, 32, 64, 256]));
    let mut side = |name, length: f64| {
        let length = (length as i32).max(7);
        writer.size_param(name, if length > multiple { length / multiple * multiple } else { length })
    };
    vec![side("width", area.sqrt() * aspect), side("height", area.sqrt() / aspect)]
}
