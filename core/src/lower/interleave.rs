//! Joins strided stores that together fill a dense run, as unrolled channels or phases make them.

use super::{LowerError, Lowering};
use crate::ir::{Block, Expr, Name, Op, Stmt, with_stack};
use crate::simplify::Linear;

const LARGEST_STRIDE: i64 = 16;

pub(super) fn interleave(lowering: &mut Lowering) -> Result<(), LowerError> {
    interleave_block(&mut lowering.module.body);
    Ok(())
}

/// A store of a vector at a constant stride, whose value does not read the same buffer.
struct Strided<'a> {
    buffer: Name,
    base: &'a Expr,
    stride: i64,
    value: &'a Expr,
}

fn strided(stmt: &Stmt) -> Option<Strided<'_>> {
    let Stmt::Store { buffer, index, value, atomic: false } = stmt else { return None };
    let (Op::Ramp, [base, stride]) = index.view() else { return None };
    let stride = stride.as_i64().filter(|stride| (2..=LARGEST_STRIDE).contains(stride))?;
    let reads_itself = [base, value].iter().any(|e| e.any(|e| e.op() == Op::Load(*buffer)));
    (!reads_itself).then_some(Strided { buffer: *buffer, base, stride, value })
}

fn interleave_block(block: &mut Block) {
    // A mask applies only to accesses with its own number of lanes.
    let is_masked = |stmt: &Stmt| matches!(stmt, Stmt::If { condition, .. } if condition.ty().is_vector());
    for inner in block.iter_mut().filter(|stmt| !is_masked(stmt)).flat_map(Stmt::blocks_mut) {
        with_stack(|| interleave_block(inner));
    }
    let mut position = 0;
    while position < block.len() {
        if let Some((joined, members)) = join(&block[position..]) {
            block[position] = joined;
            members.into_iter().skip(1).rev().for_each(|member| drop(block.remove(position + member)));
        }
        position += 1;
    }
}

/// The dense store that replaces the first of `stmts` and some after it, with their positions.
///
/// Only stores of one pure stage come in a run like this. Where two of them overlap they write the
/// same values, so their order is free.
fn join(stmts: &[Stmt]) -> Option<(Stmt, Vec<usize>)> {
    let first = strided(&stmts[0])?;
    let is_alike = |other: &Strided| {
        (other.buffer, other.stride, other.value.ty()) == (first.buffer, first.stride, first.value.ty())
    };
    let run = stmts.iter().map_while(|stmt| strided(stmt).filter(is_alike)).enumerate();
    let near: Vec<(i64, usize, Strided)> = run
        .filter_map(|(position, other)| {
            Some((Linear::difference(other.base, first.base).as_constant()?, position, other))
        })
        .collect();
    let phases = (0..first.stride).find_map(|own| {
        let at = |phase: i64| near.iter().find(|(offset, ..)| *offset == phase - own);
        (0..first.stride).map(at).collect::<Option<Vec<_>>>()
    })?;
    let values: Vec<Expr> = phases.iter().map(|(_, _, store)| store.value.clone()).collect();
    let value = Expr::join(Op::Interleave, &values);
    let joined = Stmt::Store {
        buffer: first.buffer,
        index: phases[0].2.base.ramp(1, value.lanes()),
        value,
        atomic: false,
    };
    let mut members: Vec<usize> = phases.iter().map(|(_, position, _)| *position).collect();
    members.sort_unstable();
    Some((joined, members))
}
