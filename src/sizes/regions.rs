//! Shapes the inputs that nobody gave a size, so that they hold what the outputs read.

use anyhow::{Context, Result};
use indexmap::IndexMap;
use loopwright_core::bounds::required_inputs;
use loopwright_core::ir::{Name, Range};
use loopwright_core::pipeline::{Pipeline, Sizes};

use super::{Fields, Given};

/// Adds the inputs to `sizes`, which has the outputs and the parameters.
pub fn add_inputs(pipeline: &Pipeline, given: &Given, fields: &Fields, sizes: &mut Sizes) -> Result<()> {
    let model = sizes.buffers.values().rev().max_by_key(|shape| shape.len()).cloned().unwrap_or_default();
    let mut guessed = Vec::new();
    for input in &pipeline.inputs {
        let range = |dim: usize| {
            let extent = fields.extent(input.name, dim).unwrap_or_else(|| {
                guessed.push((input.name, dim));
                guess(&model, dim)
            });
            Range { min: fields.min(input.name, dim), extent }
        };
        sizes.buffers.insert(input.name, (0..input.dims.len()).map(range).collect());
    }
    if !guessed.is_empty() {
        replace_guesses(pipeline, &guessed, sizes)?;
    } else if given.extents.is_empty() && given.estimates.is_empty() && given.params.is_empty() {
        return Ok(());
    }
    grow_to_fit(pipeline, given, sizes)
}

/// The extent of `output` in dimension `dim`, or else that of a square picture with three channels.
fn guess(output: &[Range], dim: usize) -> i32 {
    match (output.get(dim), dim) {
        (Some(range), _) => range.extent,
        (None, 0 | 1) => output.first().map_or(1024, |range| range.extent),
        (None, _) => 3,
    }
}

/// Where the region read does not depend on the guesses, it is a better shape than they are. Behind
/// a boundary condition, or under a reduction over the whole input, it does, and the guess stays.
fn replace_guesses(pipeline: &Pipeline, guessed: &[(Name, usize)], sizes: &mut Sizes) -> Result<()> {
    let mut larger = sizes.clone();
    for &(input, dim) in guessed {
        let extent = &mut larger.buffers[&input][dim].extent;
        *extent = extent.saturating_add(*extent / 2 + 1);
    }
    let (regions, larger_regions) = (regions(pipeline, sizes)?, regions(pipeline, &larger)?);
    for &(input, dim) in guessed {
        if let (Some(region), Some(larger_region)) = (regions.get(&input), larger_regions.get(&input))
            && region[dim] == larger_region[dim]
        {
            let range = &mut sizes.buffers[&input][dim];
            *range = hull(Range { extent: 1, ..*range }, region[dim]);
        }
    }
    Ok(())
}

fn grow_to_fit(pipeline: &Pipeline, given: &Given, sizes: &mut Sizes) -> Result<()> {
    // One input's size may decide how much is read of the next, so each may need a round.
    for _ in pipeline.inputs.iter().filter(|input| !given.extents.contains_key(&input.name)) {
        let before = sizes.clone();
        for (input, region) in regions(pipeline, sizes)? {
            if let Some(shape) = sizes.buffers.get_mut(&input).filter(|_| !given.extents.contains_key(&input))
            {
                shape.iter_mut().zip(region).for_each(|(range, read)| *range = hull(*range, read));
            }
        }
        if *sizes == before {
            break;
        }
    }
    Ok(())
}

fn regions(pipeline: &Pipeline, sizes: &Sizes) -> Result<IndexMap<Name, Vec<Range>>> {
    required_inputs(pipeline, sizes).context("cannot tell how large the inputs must be")
}

fn hull(range: Range, read: Range) -> Range {
    if read.extent <= 0 {
        return range;
    }
    let min = range.min.min(read.min);
    let extent = range.max().max(read.max()) - i64::from(min) + 1;
    Range { min, extent: extent.try_into().unwrap_or(i32::MAX) }
}
