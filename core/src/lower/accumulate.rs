//! Keeps the sums of a reduction in registers when they lie in rows of unknown distance.
//!
//! LLVM does that only for addresses that it can tell apart. Here a run-time test tells them apart.

use indexmap::IndexSet;
use itertools::Itertools;

use super::{LowerError, Lowering};
use crate::analysis::Linear;
use crate::ir::{
    Allocation, Block, Expr, Loop, LoopKind, Memory, Name, Op, Stmt, Type, exprs_in, map_stmts, with_stack,
};

/// The largest register file.
const MOST_BYTES: usize = 2 << 10;

pub(super) fn accumulate(lowering: &mut Lowering) -> Result<(), LowerError> {
    let mut body = lowering.take_body();
    accumulate_block(&mut body, lowering);
    lowering.module.body = body;
    Ok(())
}

fn accumulate_block(block: &mut Block, lowering: &mut Lowering) {
    for stmt in block.iter_mut().filter(|stmt| !stmt.is_masked()) {
        let Some(sums) = Sums::of(stmt) else {
            stmt.blocks_mut().for_each(|inner| with_stack(|| accumulate_block(inner, lowering)));
            continue;
        };
        let tile = lowering.names.fresh(format!("{}.sums", sums.buffer));
        let condition = lowering.simplifier.expr(&sums.condition);
        let otherwise = if condition.as_bool() == Some(true) { Block::new() } else { vec![stmt.clone()] };
        *stmt = Stmt::If { condition, then: sums.in_tile(stmt.clone(), tile), otherwise };
    }
}

/// The elements that a nest of loops updates in every iteration. It touches no others of their buffer.
struct Sums {
    buffer: Name,
    /// Of one sum.
    ty: Type,
    indices: IndexSet<Expr>,
    /// That the loops run, and that no two sums overlap.
    condition: Expr,
}

impl Sums {
    fn of(nest: &Stmt) -> Option<Sums> {
        let (mut loops, mut body): (Vec<&Loop>, _) = (Vec::new(), std::slice::from_ref(nest));
        while let [Stmt::For(each @ Loop { kind: LoopKind::Serial, .. })] = body {
            loops.push(each);
            body = &each.body;
        }
        let [Stmt::Store { buffer, value, .. }, _, ..] = body else { return None };
        let (buffer, ty) = (*buffer, value.ty());
        let is_fixed = |e: &Expr| !e.reads_memory() && !loops.iter().any(|each| e.mentions(each.var));
        let index_of = |stmt: &Stmt| match stmt {
            Stmt::Store { buffer: other, index, value, atomic: false } => {
                (*other == buffer && value.ty() == ty && is_fixed(index)).then(|| index.clone())
            }
            _ => None,
        };
        let indices: IndexSet<Expr> = body.iter().map(index_of).collect::<Option<_>>()?;
        let strays = |e: &Expr| e.op() == Op::Load(buffer) && !indices.contains(&e.args()[0]);
        if indices.len() * usize::from(ty.lanes) * ty.element().bytes() > MOST_BYTES
            || !loops.iter().all(|each| is_fixed(&each.extent))
            || exprs_in(body).any(|e| e.any(strays))
        {
            return None;
        }
        let runs = loops.iter().map(|each| each.extent.gt(0));
        let condition = Expr::all(runs.chain(rows_ascend(&indices)?));
        Some(Sums { buffer, ty, indices, condition })
    }

    /// `nest`, working on a copy of the sums that has constant indices.
    fn in_tile(&self, nest: Stmt, tile: Name) -> Block {
        let (element, lanes) = (self.ty.element(), self.ty.lanes);
        let start = |position: usize| Expr::index(position as i64 * i64::from(lanes));
        let slot = |index: &Expr| start(self.indices.get_index_of(index).expect("a sum")).ramp(1, lanes);
        let store = |buffer, index, value| Stmt::Store { buffer, index, value, atomic: false };
        let redirect = |e: Expr| match e.view() {
            (Op::Load(buffer), [index]) if buffer == self.buffer => Expr::load(tile, element, slot(index)),
            _ => e,
        };
        let mut nest = vec![nest];
        map_stmts(&mut nest, &mut |stmt| match stmt {
            Stmt::Store { index, value, .. } => vec![store(tile, slot(&index), value.transform(redirect))],
            _ => vec![stmt],
        });

        let extents = vec![start(self.indices.len())];
        let allocation =
            Stmt::Allocate(Allocation { buffer: tile, element, extents, memory: Memory::Auto, alias: None });
        let fetch = |index: &Expr| store(tile, slot(index), Expr::load(self.buffer, element, index.clone()));
        let put = |index: &Expr| store(self.buffer, index.clone(), Expr::load(tile, element, slot(index)));
        itertools::chain!([allocation], self.indices.iter().map(fetch), nest, self.indices.iter().map(put))
            .collect()
    }
}

/// Dense vectors at known distances from one another.
struct Row<'a> {
    origin: &'a Expr,
    /// Where each starts, from the origin.
    offsets: Vec<i64>,
}

/// Conditions under which dense `indices` do not overlap: each row of them ends before the next starts.
/// `None` for a single row, which LLVM sees through.
fn rows_ascend(indices: &IndexSet<Expr>) -> Option<Vec<Expr>> {
    let lanes = i64::from(indices[0].lanes());
    let mut rows: Vec<Row> = Vec::new();
    for index in indices {
        let start = match index.view() {
            (Op::Ramp, [start, stride]) if stride.as_i64() == Some(1) => start,
            _ if lanes == 1 => index,
            _ => return None,
        };
        let offset_in = |row: &Row| Linear::difference(start, row.origin).as_constant();
        match rows.iter_mut().find_map(|row| Some((offset_in(row)?, row))) {
            Some((offset, row)) => row.offsets.push(offset),
            None => rows.push(Row { origin: start, offsets: vec![0] }),
        }
    }
    rows.iter_mut().for_each(|row| row.offsets.sort_unstable());
    let overlaps = |row: &Row| row.offsets.iter().tuple_windows().any(|(a, b)| b - a < lanes);
    if rows.len() == 1 || rows.iter().any(overlaps) {
        return None;
    }
    let first = |row: &Row| row.origin + row.offsets[0];
    let last = |row: &Row| row.origin + (row.offsets[row.offsets.len() - 1] + lanes - 1);
    Some(rows.iter().tuple_windows().map(|(low, high)| last(low).lt(first(high))).collect())
}
