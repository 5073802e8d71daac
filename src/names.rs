//! Finds what a user's name refers to.

use anyhow::Result;
use itertools::Itertools;
use loopwright_core::diagnostic::Diagnostic;
use loopwright_core::ir::{Name, Type};
use loopwright_core::pipeline::Pipeline;

/// What a binding can name.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    Input,
    Param,
    /// An output or an input.
    Sized,
    /// One of [`output_slots`].
    Output,
}

impl Role {
    pub fn noun(self) -> &'static str {
        match self {
            Role::Input => "input",
            Role::Param => "parameter",
            Role::Sized => "output or input",
            Role::Output => "output",
        }
    }

    pub fn names(self, pipeline: &Pipeline) -> Vec<String> {
        let inputs = pipeline.inputs.iter().map(|input| input.name.to_string());
        match self {
            Role::Input => inputs.collect(),
            Role::Param => pipeline.params.iter().map(|param| param.name.to_string()).collect(),
            Role::Sized => {
                pipeline.outputs.iter().map(|output| output.func.to_string()).chain(inputs).collect()
            }
            Role::Output => output_slots(pipeline).map(|slot| slot.name).collect(),
        }
    }

    /// The position of `name` among [`Role::names`].
    pub fn find(self, pipeline: &Pipeline, name: &str) -> Result<usize> {
        position(self.noun(), &self.names(pipeline), name)
    }
}

/// The position of `name` among `names`, or an error that says what there is to choose from.
pub fn position(noun: &str, names: &[String], name: &str) -> Result<usize> {
    if let Some(position) = names.iter().position(|known| known == name) {
        return Ok(position);
    }
    let error = Diagnostic::error(format!("there is no {noun} called `{name}`"));
    let help = if names.is_empty() { "leave it out".into() } else { format!("choose from {}", list(names)) };
    Err(error.help(help).suggest(name, names).into())
}

pub fn list(names: &[String]) -> String {
    names.iter().map(|name| format!("`{name}`")).join(", ")
}

/// One of the buffers that a pipeline fills.
pub struct OutputSlot {
    /// The Func's name, followed for a tuple by a dot and the element's number.
    pub name: String,
    pub func: Name,
    pub element: Type,
}

/// In the order in which kernels and the interpreter take them.
pub fn output_slots(pipeline: &Pipeline) -> impl Iterator<Item = OutputSlot> {
    pipeline.outputs.iter().flat_map(|output| {
        let (func, types) = (output.func, pipeline.funcs[&output.func].types());
        let is_tuple = types.len() > 1;
        types.into_iter().enumerate().map(move |(index, element)| {
            let name = if is_tuple { format!("{func}.{index}") } else { func.to_string() };
            OutputSlot { name, func, element }
        })
    })
}
