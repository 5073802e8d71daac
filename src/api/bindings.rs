//! Inputs, parameter values and sizes, by name.

use std::borrow::Cow;

use anyhow::{Context, anyhow};
use itertools::Itertools;
use loopwright_autoscheduler::data::{output_buffers, random_arguments};
use loopwright_core::ir::{self, Name, Scalar, Type};
use loopwright_core::pipeline::{self, Sizes};
use loopwright_core::runtime::{Arguments, RunError};

use super::buffer::narrow;
use super::error::require;
use crate::files::{Declared, npy};
use crate::names::{self, Role};
use crate::sizes::{self, Given};
use crate::{Buffer, Error, Number, Outputs, Pipeline, Result};

/// The inputs, parameter values and sizes for one use of a pipeline.
///
/// A parameter that is left out has its default. An output that is given no size has the one that
/// it declares in terms of the inputs, or else its estimate. A run needs every input; a search needs none.
#[derive(Clone, Debug)]
pub struct Bindings {
    pub(crate) pipeline: pipeline::Pipeline,
    given: Given,
    /// With placeholders for what is not bound, so that a run can borrow it as it is.
    arguments: Arguments,
    unbound_inputs: Vec<Name>,
}

impl Bindings {
    /// Nothing bound yet.
    pub fn new(pipeline: &Pipeline) -> Bindings {
        let pipeline = pipeline.inner.clone();
        let placeholder = ir::Buffer::new(Type::U8, &[]).expect("one element fits");
        let arguments = Arguments {
            inputs: vec![placeholder; pipeline.inputs.len()],
            params: pipeline.params.iter().map(|param| param.default.unwrap_or(Scalar::Int(0))).collect(),
        };
        let unbound_inputs = pipeline.inputs.iter().map(|input| input.name).collect();
        Bindings { pipeline, given: Given::default(), arguments, unbound_inputs }
    }

    /// Binds an input to a buffer of its declared type and number of dimensions.
    pub fn input(&mut self, name: &str, Buffer(buffer): Buffer) -> Result<&mut Bindings> {
        let index = Role::Input.find(&self.pipeline, name).map_err(Error)?;
        let input = &self.pipeline.inputs[index];
        let (element, dimensions) = (buffer.element(), buffer.shape().len());
        require!(
            (element, dimensions) == (input.element, input.dims.len()),
            "the input `{name}` is {}[{}], but its buffer is {element} with {dimensions} dimensions",
            input.element,
            input.dims.iter().format(", ")
        );
        self.given.extents.insert(input.name, buffer.shape().iter().map(|range| range.extent).collect());
        self.unbound_inputs.retain(|&unbound| unbound != input.name);
        self.arguments.inputs[index] = buffer;
        Ok(self)
    }

    /// Sets a parameter. An integer parameter takes any integer in its range, and a float one any number.
    pub fn param(&mut self, name: &str, value: impl Into<Number>) -> Result<&mut Bindings> {
        self.scalar(name, value.into().0)
    }

    /// As [`Bindings::size`], for an array that may have its axes in another order than the pipeline declares.
    /// That is an error where it breaks a pinned extent, or makes a picture's rows its channels.
    pub fn array(&mut self, name: &str, extents: &[usize]) -> Result<&mut Bindings> {
        let (buffer, narrowed) = self.shape(name, extents)?;
        if let Some(input) = self.pipeline.input(buffer) {
            let declared = Declared::input(&self.pipeline, input);
            let refusal = format!("cannot bind the input `{name}`");
            let doubt = npy::check_order(&narrowed, &declared).context(refusal.clone()).map_err(Error)?;
            if let Some(doubt) = doubt.filter(|_| !declared.expects_many_channels()) {
                return Err(Error(anyhow!(
                    "{refusal}: {doubt}\n  help: if the axes are right, declare an estimate"
                )));
            }
        }
        self.size(name, extents)
    }

    /// Sets the extents, innermost first, of an output or of an input that has no buffer.
    pub fn size(&mut self, name: &str, extents: &[usize]) -> Result<&mut Bindings> {
        let (name, extents) = self.shape(name, extents)?;
        require!(
            !self.has_buffer(name) || self.given.extents[&name] == extents,
            "the input `{name}` is {}, so its size cannot be {}\n  help: leave out its size or its data",
            self.given.extents[&name].iter().format("x"),
            extents.iter().format("x")
        );
        self.given.extents.insert(name, extents);
        Ok(self)
    }

    pub(crate) fn estimate(&mut self, name: &str, mins: Vec<Option<i32>>, extents: &[usize]) -> Result<()> {
        let (name, extents) = self.shape(name, extents)?;
        self.given.estimated_mins.insert(name, mins);
        self.given.estimates.insert(name, extents);
        Ok(())
    }

    fn shape(&self, name: &str, extents: &[usize]) -> Result<(Name, Vec<i32>)> {
        Role::Sized.find(&self.pipeline, name).map_err(Error)?;
        let (name, extents) = (Name::from(name), narrow(extents)?);
        let dimensions = sizes::dimensions(&self.pipeline, name);
        require!(
            extents.len() == dimensions,
            "`{name}` has {dimensions} dimensions, but its size has {}\n  \
             help: give one extent for each, innermost first, as in `--size {name}={}`",
            extents.len(),
            sizes::example_extents(dimensions)
        );
        Ok((name, extents))
    }

    pub(crate) fn scalar(&mut self, name: &str, value: Scalar) -> Result<&mut Bindings> {
        let index = Role::Param.find(&self.pipeline, name).map_err(Error)?;
        let stored = stored(&self.pipeline.params[index], value)?;
        self.given.params.insert(name.into(), stored);
        self.arguments.params[index] = stored;
        Ok(self)
    }

    /// For each input, its buffer if it is a constant one that has been bound.
    pub(crate) fn constants(&self) -> impl Iterator<Item = Option<&ir::Buffer>> {
        let inputs = self.pipeline.inputs.iter().zip(&self.arguments.inputs);
        inputs.map(|(input, buffer)| (input.is_constant && self.has_buffer(input.name)).then_some(buffer))
    }

    pub(crate) fn has_buffer(&self, name: Name) -> bool {
        self.pipeline.input(name).is_some() && !self.unbound_inputs.contains(&name)
    }

    /// The shape of every input and output, and the value of every parameter.
    pub(crate) fn sizes(&self) -> anyhow::Result<Sizes> {
        sizes::resolve(&self.pipeline, &self.given)
    }

    pub(crate) fn require_inputs(&self) -> anyhow::Result<()> {
        let Some(name) = self.unbound_inputs.first() else { return Ok(()) };
        Err(anyhow!("the input `{name}` is missing\n  help: add `--input {name}=FILE`"))
    }

    /// What to run on at `sizes`, with data drawn from `seed` for the inputs that have none.
    pub(crate) fn arguments(&self, sizes: &Sizes, seed: u64) -> anyhow::Result<Cow<'_, Arguments>> {
        let bound = self.pipeline.inputs.iter().zip(&self.arguments.inputs);
        if self.unbound_inputs.is_empty()
            && bound.clone().all(|(input, buffer)| buffer.shape() == sizes.buffers[&input.name])
        {
            return Ok(Cow::Borrowed(&self.arguments));
        }
        // These have the resolved shapes, so copying into them also moves an input to a pinned minimum.
        let mut arguments =
            random_arguments(&self.pipeline, sizes, seed).context("cannot make the inputs")?;
        for ((input, buffer), argument) in bound.zip(&mut arguments.inputs) {
            if self.has_buffer(input.name) {
                argument.bytes_mut().copy_from_slice(buffer.bytes());
            }
        }
        Ok(Cow::Owned(arguments))
    }

    /// Has `compute` fill new outputs from the bound inputs.
    pub(crate) fn run(
        &self,
        compute: impl FnOnce(&Arguments, &mut [ir::Buffer]) -> std::result::Result<(), RunError>,
    ) -> anyhow::Result<Outputs> {
        self.require_inputs()?;
        let sizes = self.sizes()?;
        let mut buffers = output_buffers(&self.pipeline, &sizes)?;
        compute(&*self.arguments(&sizes, 0)?, &mut buffers)?;
        let names = names::output_slots(&self.pipeline).map(|slot| slot.name);
        Ok(Outputs(names.zip(buffers.into_iter().map(Buffer)).collect()))
    }

    pub(crate) fn check_pipeline(&self, pipeline: &pipeline::Pipeline) -> Result<()> {
        require!(self.pipeline == *pipeline, "these bindings were made for another pipeline");
        Ok(())
    }
}

/// `value` in the type of a parameter, if that has it.
pub(super) fn stored(&pipeline::Param { name, ty, .. }: &pipeline::Param, value: Scalar) -> Result<Scalar> {
    let stored = Scalar::from_bits(value.to_bits(ty), ty);
    if ty.is_float() {
        require!(
            stored.to_f64().is_finite() || value.to_f64().is_infinite(),
            "the parameter `{name}` is {ty}, which has no number {value}"
        );
    } else {
        let (least, greatest) = (ty.min_value(), ty.max_value());
        require!(
            stored == value,
            "the parameter `{name}` is {ty}, an integer from {least} to {greatest}, which {value} is not"
        );
    }
    Ok(stored)
}
