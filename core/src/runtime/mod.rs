//! What a running pipeline needs: its arguments, parallel loops, scratch memory and errors.

pub(crate) mod abi;
mod kept;
mod kernel;
mod parallel;
mod sampler;
mod scratch;
mod simulate;

pub use kernel::Kernel;
pub(crate) use kernel::{Interface, Word};
pub(crate) use scratch::ALIGNMENT;
pub use simulate::Trace;

use crate::ir::{Buffer, Scalar};

/// What a pipeline runs on, in the order in which it declares its inputs and its parameters.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    pub inputs: Vec<Buffer>,
    pub params: Vec<Scalar>,
}

/// Why a pipeline refused its arguments or stopped early.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct RunError(pub String);
