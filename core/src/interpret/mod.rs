//! The reference evaluator, which defines what a pipeline computes.
//!
//! It shares no constant folding, simplification, bounds inference or lowering with the compiler,
//! so that the two are unlikely to share a mistake.

mod grid;
mod machine;
mod program;
mod scalar;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use itertools::Itertools;

use machine::Machine;
pub use scalar::{is_defined, operate};

use crate::ir::{Buffer, Name, Scalar, Type};
use crate::pipeline::Pipeline;
use crate::runtime::{Arguments, RunError};

/// Fills `outputs`, which has one buffer per tuple element of each output, in order.
pub fn interpret(pipeline: &Pipeline, arguments: &Arguments, outputs: &mut [Buffer]) -> Result<(), RunError> {
    let before = outputs.to_vec();
    let world = World::new(pipeline, arguments, &before)?;
    let mut machine = Machine::new(&world, None)?;
    for (buffer, slot) in outputs.iter_mut().zip(&world.slots) {
        (0..buffer.len()).try_for_each(|offset| slot.fill(&mut machine, buffer, offset))?;
    }
    Ok(())
}

/// Overwrites as many elements of `outputs` as can be evaluated `within` the time: the last and
/// the first of each, and then others scattered all over. Says whether it got to every buffer.
pub fn interpret_some(
    pipeline: &Pipeline,
    arguments: &Arguments,
    outputs: &mut [Buffer],
    within: Duration,
) -> Result<bool, RunError> {
    /// A prime above every buffer's length, so that its multiples come to each offset once.
    const STEP: usize = 2_654_435_761;
    let before = outputs.to_vec();
    let world = World::new(pipeline, arguments, &before)?;
    let mut machine = Machine::new(&world, Instant::now().checked_add(within))?;
    for count in 0..=before.iter().map(Buffer::len).max().unwrap_or(0) {
        for (buffer, slot) in outputs.iter_mut().zip(&world.slots).filter(|(buffer, _)| !buffer.is_empty()) {
            let offset = count.checked_sub(1).map_or(buffer.len() - 1, |count| count * STEP % buffer.len());
            match slot.fill(&mut machine, buffer, offset) {
                Err(_) if machine.is_late() => return Ok(count > 0),
                other => other?,
            }
        }
    }
    Ok(true)
}

/// What one output buffer receives.
struct Slot {
    /// A position in the pipeline's Funcs.
    func: usize,
    element: usize,
}

impl Slot {
    fn fill(&self, machine: &mut Machine, buffer: &mut Buffer, offset: usize) -> Result<(), RunError> {
        let point: grid::Point = buffer.coordinates(offset).into_iter().map(|at| at as i32).collect();
        buffer.set(offset, machine.value(self.func, self.element, &point)?);
        Ok(())
    }
}

fn output_slots(pipeline: &Pipeline) -> Vec<Slot> {
    let funcs = pipeline.outputs.iter().filter_map(|output| pipeline.funcs.get_full(&output.func));
    funcs.flat_map(|(func, _, f)| (0..f.types().len()).map(move |element| Slot { func, element })).collect()
}

/// Everything that a run is given.
struct World<'a> {
    pipeline: &'a Pipeline,
    arguments: &'a Arguments,
    slots: Vec<Slot>,
    /// As they were before the run.
    outputs: &'a [Buffer],
}

impl<'a> World<'a> {
    fn new(
        pipeline: &'a Pipeline,
        arguments: &'a Arguments,
        outputs: &'a [Buffer],
    ) -> Result<Self, RunError> {
        let world = World { pipeline, arguments, slots: output_slots(pipeline), outputs };
        world.check()?;
        Ok(world)
    }

    fn param(&self, name: Name) -> Option<Scalar> {
        let position = self.pipeline.params.iter().position(|param| param.name == name)?;
        self.arguments.params.get(position).copied()
    }

    /// An input, a table, or one tuple element of an output.
    fn buffer(&self, name: Name, element: usize) -> Option<&'a Buffer> {
        let World { pipeline, arguments, .. } = *self;
        let is_wanted = |slot: &Slot| pipeline.funcs[slot.func].name == name && slot.element == element;
        let input = pipeline.inputs.iter().position(|input| input.name == name);
        (input.and_then(|position| arguments.inputs.get(position)))
            .or_else(|| pipeline.tables.iter().find(|table| table.name == name).map(|table| &*table.data))
            .or_else(|| self.outputs.get(self.slots.iter().position(is_wanted)?))
    }

    fn check(&self) -> Result<(), RunError> {
        let World { pipeline, arguments, .. } = *self;
        check_count("inputs", pipeline.inputs.len(), arguments.inputs.len())?;
        check_count("parameters", pipeline.params.len(), arguments.params.len())?;
        check_count("output buffers", self.slots.len(), self.outputs.len())?;
        for (input, buffer) in pipeline.inputs.iter().zip_eq(&arguments.inputs) {
            check_buffer(input.name, input.element, input.dims.len(), buffer)?;
        }
        for (slot, buffer) in self.slots.iter().zip_eq(self.outputs) {
            let func = &pipeline.funcs[slot.func];
            check_buffer(func.name, func.types()[slot.element], func.args.len(), buffer)?;
        }
        for requirement in &pipeline.requirements {
            if program::constant(self, &requirement.condition)? == Scalar::Int(0) {
                return Err(RunError(requirement.message.clone()));
            }
        }
        Ok(())
    }
}

fn check_count(what: &str, wanted: usize, given: usize) -> Result<(), RunError> {
    if wanted == given {
        return Ok(());
    }
    Err(RunError(format!("the pipeline takes {wanted} {what}, but was given {given}")))
}

fn check_buffer(name: Name, element: Type, dims: usize, buffer: &Buffer) -> Result<(), RunError> {
    let (given_element, given_dims) = (buffer.element(), buffer.shape().len());
    if (element, dims) == (given_element, given_dims) {
        return Ok(());
    }
    Err(RunError(format!(
        "`{name}` is {dims}-dimensional {element}, but its buffer is {given_dims}-dimensional {given_element}"
    )))
}
