//! Joins strided stores whose lanes lie side by side, as unrolled channels, phases or rows make them.

use itertools::Itertools;

use super::forward::reads_only_at;
use super::weave::weave;
use super::{LowerError, Lowering};
use crate::analysis::Linear;
use crate::ir::{Block, Expr, Name, Op, Stmt, with_stack};
use crate::policy::{Join, joins};
use crate::target::Profile;

pub(super) fn interleave(lowering: &mut Lowering) -> Result<(), LowerError> {
    interleave_block(&mut lowering.module.body);
    Ok(())
}

/// A store of a vector with gaps between its lanes, whose value reads no other elements of the same buffer.
struct Strided<'a> {
    buffer: Name,
    base: &'a Expr,
    stride: &'a Expr,
    value: &'a Expr,
    is_update: bool,
}

fn strided(stmt: &Stmt) -> Option<Strided<'_>> {
    let Stmt::Store { buffer, index, value, atomic: false } = stmt else { return None };
    let (Op::Ramp, [base, stride]) = index.view() else { return None };
    let [moves, is_update] = [index, value].map(|e| e.any(|e| e.op() == Op::Load(*buffer)));
    let has_gaps = stride.as_i64().is_none_or(|stride| stride > 1);
    let store = Strided { buffer: *buffer, base, stride, value, is_update };
    (has_gaps && !moves && reads_only_at(value, *buffer, index)).then_some(store)
}

fn interleave_block(block: &mut Block) {
    // A mask applies only to accesses with its own number of lanes.
    for inner in block.iter_mut().filter(|stmt| !stmt.is_masked()).flat_map(Stmt::blocks_mut) {
        with_stack(|| interleave_block(inner));
    }
    let mut position = 0;
    while position < block.len() {
        if let Some((joined, members)) = join(&block[position..]) {
            members.into_iter().sorted().rev().for_each(|member| drop(block.remove(position + member)));
            block.splice(position..position, joined);
        }
        position += 1;
    }
}

/// The dense stores that replace the first of `stmts` and some after it, with the positions of those.
///
/// Stores that do not read their buffer are of one pure stage. Where two of them overlap they write the
/// same values, so their order is free. An update passes no store but those that it joins.
fn join(stmts: &[Stmt]) -> Option<(Block, Vec<usize>)> {
    let first = strided(&stmts[0])?;
    let is_alike = |other: &Strided| {
        (other.buffer, other.stride, other.value.ty()) == (first.buffer, first.stride, first.value.ty())
            && other.is_update == first.is_update
    };
    let run = stmts.iter().map_while(|stmt| strided(stmt).filter(is_alike)).enumerate();
    let near: Vec<(i64, usize, Strided)> = run
        .filter_map(|(position, other)| {
            Some((Linear::difference(other.base, first.base).as_constant()?, position, other))
        })
        .collect();
    // The positions and the values of `count` stores side by side, the first among them, and where they start.
    let side_by_side = |count: i64| {
        let members = (0..count).find_map(|own| {
            let at = |phase: i64| near.iter().find(|(offset, ..)| *offset == phase - own);
            (0..count).map(at).collect::<Option<Vec<_>>>()
        })?;
        let both = members.iter().map(|(_, position, store)| (*position, store.value.clone()));
        let are_next = members.iter().all(|(_, position, _)| (*position as i64) < count);
        (are_next || !first.is_update).then(|| (both.unzip::<_, _, Vec<_>, Vec<_>>(), members[0].2.base))
    };
    let store = |base: &Expr, value: Expr| Stmt::Store {
        buffer: first.buffer,
        index: base.ramp(1, value.lanes()),
        value,
        atomic: false,
    };
    let ways = joins(Profile::LOOPWRIGHT, first.stride.as_i64(), first.value.lanes());
    let mut ways = ways.filter(|way| way.suits_updates() || !first.is_update);
    let (way, ((members, values), base)) =
        ways.find_map(|way| Some((way, side_by_side(way.stores().into())?)))?;
    if let Join::Interleaved(_) = way {
        let parts = weave(&values).unwrap_or_else(|| vec![Expr::join(Op::Interleave, &values)]);
        let starts = (0..)
            .step_by(first.value.lanes().into())
            .map(|start: i64| if start == 0 { base.clone() } else { base + start });
        return Some((starts.zip(parts).map(|(start, part)| store(&start, part)).collect(), members));
    }
    let rows = transposed(values).into_iter().zip(0..);
    Some((rows.map(|(row, lane)| store(&(base + first.stride * lane), row)).collect(), members))
}

/// For each lane, the vector of that lane of every one of `values`. These are a power of two, and no
/// more than their lanes. Each round of riffling takes one shuffle of two registers per value.
fn transposed(mut values: Vec<Expr>) -> Vec<Expr> {
    let (count, lanes) = (values.len() as u16, values[0].lanes());
    let pieces = |whole: Expr, width: u16| {
        (0..whole.lanes()).step_by(width.into()).map(move |start| whole.slice(start, 1, width))
    };
    for _ in 0..count.ilog2() {
        let (low, high) = values.split_at(values.len() / 2);
        let riffled = low.iter().zip(high).map(|(a, b)| Expr::join(Op::Interleave, &[a.clone(), b.clone()]));
        values = riffled.flat_map(|pair| pieces(pair, lanes)).collect();
    }
    values.into_iter().flat_map(|value| pieces(value, count)).collect()
}
