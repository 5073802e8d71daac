//! The outputs that every candidate must reproduce: the plain schedule's, which the interpreter
//! vouches for.

use std::time::Duration;

use loopwright_core::compare::compare;
use loopwright_core::interpret::interpret_some;
use loopwright_core::ir::Buffer;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::runtime::{Arguments, Kernel};

use super::protocol::Fault;
use crate::data::{output_buffers, random_arguments};
use crate::log::Outcome;

/// The extents to which buffers are cut when the real ones are too much for the interpreter.
const SMALL_INPUT: i32 = 37;
const SMALL_OUTPUT: i32 = 5;

/// Fills buffers with unlikely values, so that an element that is never stored stands out.
pub(super) fn poison(buffers: &mut [Buffer]) {
    for buffer in buffers {
        let byte = match buffer.element() {
            element if element.is_float() => 0xff,
            element if element.is_bool() => 1,
            _ => 0xa5,
        };
        buffer.bytes_mut().fill(byte);
    }
}

pub(super) struct Witness<'a> {
    pub pipeline: &'a Pipeline,
    pub strict_float: bool,
    pub within: Duration,
}

impl Witness<'_> {
    /// Checks as much of `outputs` as there is time for, and says whether that was anything.
    pub fn confirms(&self, arguments: &Arguments, outputs: &[Buffer]) -> Result<bool, Fault> {
        let mut expected = outputs.to_vec();
        let did_any =
            interpret_some(self.pipeline, arguments, &mut expected, self.within).map_err(Fault::error)?;
        compare(self.pipeline, self.strict_float, &expected, outputs).map_err(|mismatch| {
            Fault::new(Outcome::Wrong, format!("it disagrees with the interpreter: {mismatch}"))
        })?;
        Ok(did_any)
    }

    /// Checks `kernel` on small buffers, unless the pipeline refuses those.
    pub fn confirms_in_small(&self, kernel: &Kernel, sizes: &Sizes, seed: u64) -> Result<bool, Fault> {
        let mut sizes = sizes.clone();
        for (name, shape) in &mut sizes.buffers {
            let most = if self.pipeline.input(*name).is_some() { SMALL_INPUT } else { SMALL_OUTPUT };
            shape.iter_mut().for_each(|range| range.extent = range.extent.min(most));
        }
        let arguments = random_arguments(self.pipeline, &sizes, seed).map_err(Fault::error)?;
        let mut outputs = output_buffers(self.pipeline, &sizes).map_err(Fault::error)?;
        poison(&mut outputs);
        Ok(kernel.run(&arguments, &mut outputs).is_ok() && self.confirms(&arguments, &outputs)?)
    }
}
