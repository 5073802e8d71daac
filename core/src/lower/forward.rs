//! Makes one store of several in a row that update the same elements, as an unrolled reduction leaves them.
//!
//! Instruction selection then sees the terms together, and can pair their products.

use super::{LowerError, Lowering};
use crate::ir::{Block, Expr, Name, Op, Stmt, with_stack};

pub(super) fn forward(lowering: &mut Lowering) -> Result<(), LowerError> {
    forward_block(&mut lowering.module.body);
    Ok(())
}

fn forward_block(block: &mut Block) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().for_each(|inner| with_stack(|| forward_block(inner)));
        match (block.last_mut(), &stmt) {
            (
                Some(Stmt::Store { buffer: before, index: there, value: stored, atomic: false }),
                Stmt::Store { buffer, index, value, atomic: false },
            ) if (&*before, &*there) == (buffer, index)
                && index.op() == Op::Ramp
                && !index.reads_memory()
                && reads_only_at(value, *buffer, index) =>
            {
                *stored = value.transform(|e| if e.op() == Op::Load(*buffer) { stored.clone() } else { e });
            }
            _ => block.push(stmt),
        }
    }
}

/// Whether `value` loads from `buffer` nowhere but at `index`.
pub(super) fn reads_only_at(value: &Expr, buffer: Name, index: &Expr) -> bool {
    !value.any(|e| e.op() == Op::Load(buffer) && e.args()[0] != *index)
}
