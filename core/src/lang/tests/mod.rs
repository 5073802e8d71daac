mod errors;
mod meaning;
mod round_trip;
mod suite;

use itertools::Itertools;

use super::parse;
use crate::interpret::interpret;
use crate::ir::{Buffer, Range};
use crate::pipeline::Pipeline;
use crate::runtime::Arguments;

#[track_caller]
fn pipeline(source: &str) -> Pipeline {
    parse(source).unwrap_or_else(|fault| panic!("{}", fault.render("test.lw", source))).pipeline
}

/// The buffers of the only output, with every parameter at its default.
#[track_caller]
fn run(pipeline: &Pipeline, inputs: Vec<Buffer>, shape: &[Range]) -> Vec<Buffer> {
    let arguments =
        Arguments { inputs, params: pipeline.params.iter().filter_map(|it| it.default).collect() };
    let types = pipeline.funcs[&pipeline.outputs[0].func].types();
    let mut outputs = types.into_iter().map(|ty| Buffer::new(ty, shape).unwrap()).collect_vec();
    interpret(pipeline, &arguments, &mut outputs).unwrap();
    outputs
}

fn elements(buffer: &Buffer) -> Vec<f64> {
    (0..buffer.len()).map(|offset| buffer.get(offset).to_f64()).collect()
}
