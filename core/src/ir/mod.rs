//! The intermediate representation: types, expressions, statements, and buffers as values.
//!
//! It names no instruction set.

mod buffer;
mod build;
mod expand;
mod expr;
mod fold;
mod module;
mod op;
mod print;
mod stmt;
mod types;
mod typing;
mod verify;
mod walk;

pub use buffer::{Buffer, BufferError, Element, Range};
pub use build::Operand;
pub use expand::expand;
pub use expr::{Args, Expr, VarFilter};
pub use fold::exact_result;
pub use module::{BufferArgument, Module};
pub use op::{Field, Intrinsic, Op, Reduction};
pub use stmt::{
    Alias, Allocation, Block, Loop, LoopKind, Memory, Message, Partition, Stmt, exprs_in, map_exprs,
    map_stmts, scoped, statements,
};
pub use types::{Kind, Scalar, Type};
pub use typing::Need;
pub use verify::{Entity, Fault, verify, verify_lowered};
pub use walk::{Transformer, calls_in, promises_in, substitution, visit_all, with_stack, without};

/// An interned string: copying and comparing one takes constant time. Its hash may differ between
/// processes, so nothing may depend on the order of a hash map keyed by names.
pub type Name = ustr::Ustr;
