//! A whole lowered pipeline.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{Block, Buffer, Name, Type};

/// A function from input buffers and parameters to output buffers.
///
/// Whoever runs it checks that the buffers have the declared types and dimensions, that the stride
/// of dimension 0 is 1, that every offset fits an `i32`, and that the elements of a tuple have one
/// shape. The body checks the rest. An index counts from a buffer's first element, the one at its
/// least coordinates. No two buffers overlap.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub inputs: Vec<BufferArgument>,
    pub params: Vec<(Name, Type)>,
    /// One per tuple element of each output.
    pub outputs: Vec<BufferArgument>,
    /// Constant buffers, by the name that loads use.
    pub tables: Vec<(Name, Arc<Buffer>)>,
    pub body: Block,
    /// Buffers in which each lane has elements of its own, so that accesses to them need no mask.
    pub registers: Vec<Name>,
    /// Outputs whose stores should pass by the caches.
    pub streamed: Vec<Name>,
    /// In code that is to be sampled: the label of a `Produce` around each stage, with its Func and number.
    pub stages: IndexMap<Name, (Name, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct BufferArgument {
    /// What loads and stores call it.
    pub buffer: Name,
    /// What [`Op::Field`](super::Op::Field) and users call it. The elements of a tuple share this.
    pub name: Name,
    pub element: Type,
    pub dimensions: usize,
}
