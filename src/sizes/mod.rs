//! Completes the sizes that a user gave into those of every input, output and parameter.
//!
//! What was given is never changed. The rest follows from the pipeline's declarations, then from
//! its estimates, and last from the regions that its outputs read.

mod fields;
mod regions;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use loopwright_core::ir::{Name, Scalar};
use loopwright_core::pipeline::{Pipeline, Sizes};

use fields::Fields;

/// What a user said of one use of a pipeline. Each list of extents has its buffer's length.
#[derive(Clone, Debug, Default)]
pub struct Given {
    pub extents: IndexMap<Name, Vec<i32>>,
    /// In place of the pipeline's own.
    pub estimates: IndexMap<Name, Vec<i32>>,
    pub estimated_mins: IndexMap<Name, Vec<Option<i32>>>,
    pub params: IndexMap<Name, Scalar>,
}

pub fn resolve(pipeline: &Pipeline, given: &Given) -> Result<Sizes> {
    let mut sizes = Sizes::default();
    for param in &pipeline.params {
        let name = param.name;
        let missing = || format!("the parameter `{name}` has no default\n  help: add `--param {name}=VALUE`");
        sizes.params.insert(name, given.params.get(&name).copied().or(param.default).with_context(missing)?);
    }
    let mut fields = Fields::new(pipeline, given, &sizes);
    fields.complete();
    for output in &pipeline.outputs {
        let name = output.func;
        let missing = || {
            let extents = example_extents(dimensions(pipeline, name));
            format!(
                "the size of the output `{name}` is unknown\n  help: add its extents, as in `--size {name}={extents}`"
            )
        };
        sizes.buffers.insert(name, fields.output_shape(name)?.with_context(missing)?);
    }
    regions::add_inputs(pipeline, given, &fields, &mut sizes)?;
    Ok(sizes)
}

/// The number of dimensions of an input or an output.
pub fn dimensions(pipeline: &Pipeline, buffer: Name) -> usize {
    pipeline.input(buffer).map_or_else(|| pipeline.funcs[&buffer].args.len(), |input| input.dims.len())
}

/// Extents to show in a message.
pub fn example_extents(dimensions: usize) -> String {
    (0..dimensions).map(|dim| ["640", "480", "3"][dim.min(2)]).join("x")
}
