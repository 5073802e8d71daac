//! Keeps the sums of a reduction in registers when they lie in rows of unknown distance, or in a partial tile.
//!
//! LLVM does that only for addresses that it can tell apart, and for stores with no guard. Here a run-time
//! test tells them apart, and the guards go with the loads before the loop and the stores after it.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{LowerError, Lowering};
use crate::analysis::Linear;
use crate::ir::{
    Allocation, Block, Expr, Field, Loop, LoopKind, Memory, Name, Op, Scalar, Stmt, Type, map_stmts,
    with_stack,
};
use crate::policy;
use crate::target::Profile;

pub(super) fn accumulate(lowering: &mut Lowering) -> Result<(), LowerError> {
    let mut body = lowering.take_body();
    accumulate_block(&mut body, false, lowering);
    lowering.module.body = body;
    Ok(())
}

fn accumulate_block(block: &mut Block, is_masked: bool, lowering: &mut Lowering) {
    for stmt in block {
        let Some(sums) = Sums::of(stmt, is_masked) else {
            let is_masked = is_masked || stmt.is_masked();
            stmt.blocks_mut().for_each(|inner| with_stack(|| accumulate_block(inner, is_masked, lowering)));
            continue;
        };
        let tile = lowering.names.fresh(format!("{}.sums", sums.buffer));
        lowering.module.registers.push(tile);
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
    /// The index of each, with the guards around its updates, outermost first.
    guards: IndexMap<Expr, Vec<Expr>>,
    /// That the loops run, and that no two sums overlap.
    condition: Expr,
}

struct Update<'a> {
    buffer: Name,
    index: &'a Expr,
    value: &'a Expr,
    guards: Vec<Expr>,
}

/// Adds the stores of `block` to `found`. None if it has anything but stores and guards.
fn updates<'a>(block: &'a [Stmt], guards: &[Expr], found: &mut Vec<Update<'a>>) -> Option<()> {
    block.iter().try_for_each(|stmt| match stmt {
        Stmt::Store { buffer, index, value, atomic: false } => {
            found.push(Update { buffer: *buffer, index, value, guards: guards.to_vec() });
            Some(())
        }
        Stmt::If { condition, then, otherwise } if otherwise.is_empty() => {
            with_stack(|| updates(then, &[guards, std::slice::from_ref(condition)].concat(), found))
        }
        _ => None,
    })
}

impl Sums {
    /// `is_masked` says whether a guard on lanes is around the whole of `nest`.
    fn of(nest: &Stmt, is_masked: bool) -> Option<Sums> {
        let (mut loops, mut body): (Vec<&Loop>, _) = (Vec::new(), std::slice::from_ref(nest));
        while let [Stmt::For(each @ Loop { kind: LoopKind::Serial, .. })] = body {
            loops.push(each);
            body = &each.body;
        }
        let mut stores = Vec::new();
        loops.first().and_then(|_| updates(body, &[], &mut stores))?;
        let (buffer, ty) = stores.first().map(|first| (first.buffer, first.value.ty()))?;
        let guards: IndexMap<Expr, Vec<Expr>> =
            stores.iter().map(|store| (store.index.clone(), store.guards.clone())).collect();

        let is_fixed = |e: &Expr| !e.reads_memory() && !loops.iter().any(|each| e.mentions(each.var));
        let is_sum = |store: &Update| {
            // Another sum is at hand only where its own guards hold.
            let is_at_hand = |index: &Expr| guards.get(index) == Some(&store.guards);
            (store.buffer, store.value.ty()) == (buffer, ty)
                && is_at_hand(store.index)
                && store.guards.iter().chain([store.index]).all(is_fixed)
                && !store.value.any(|e| e.op() == Op::Load(buffer) && !is_at_hand(&e.args()[0]))
        };
        if !stores.iter().all(is_sum) || !loops.iter().all(|each| is_fixed(&each.extent)) {
            return None;
        }
        let (apart, bytes) =
            (rows_ascend(&guards)?, guards.len() * usize::from(ty.lanes) * ty.element().bytes());
        let is_plain = apart.is_empty() && !is_masked && guards.values().all(Vec::is_empty);
        let condition = Expr::all(loops.iter().map(|each| each.extent.gt(0)).chain(apart));
        (policy::sums(Profile::LOOPWRIGHT, bytes, is_plain) == policy::Sums::InRegistersIfApart)
            .then_some(Sums { buffer, ty, guards, condition })
    }

    /// `nest`, working on a copy of the sums that has constant indices.
    fn in_tile(&self, nest: Stmt, tile: Name) -> Block {
        let (element, lanes) = (self.ty.element(), self.ty.lanes);
        let start = |position: usize| Expr::index(position as i64 * i64::from(lanes));
        let slot = |index: &Expr| start(self.guards.get_index_of(index).expect("a sum")).ramp(1, lanes);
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

        let extents = vec![start(self.guards.len())];
        let allocation = Stmt::Allocate(Allocation {
            buffer: tile,
            element,
            extents,
            memory: Memory::Auto,
            is_kept: false,
            alias: None,
        });
        let fetch = |index: &Expr| store(tile, slot(index), Expr::load(self.buffer, element, index.clone()));
        let put = |index: &Expr| store(self.buffer, index.clone(), Expr::load(tile, element, slot(index)));
        itertools::chain!([allocation], self.for_each(fetch), nest, self.for_each(put)).collect()
    }

    /// A statement for each sum, inside its guards.
    fn for_each(&self, make: impl Fn(&Expr) -> Stmt) -> impl Iterator<Item = Stmt> {
        self.guards.iter().map(move |(index, guards)| {
            guards.iter().rfold(make(index), |inner, guard| Stmt::when(guard.clone(), vec![inner]))
        })
    }
}

/// Dense vectors at known distances from one another.
struct Row<'a> {
    origin: &'a Expr,
    /// Where each starts, from the origin, and how many of its lanes its guards leave.
    vectors: Vec<(i64, Expr)>,
}

/// At least as many as the lanes of a vector in which all of `guards` hold, if those are the first.
fn lanes_left(lanes: i64, guards: &[Expr]) -> Expr {
    let left = |guard: &Expr| match guard.view() {
        (Op::Lt, [ramp, end])
            if let ((Op::Ramp, [first, stride]), (Op::Broadcast, [end])) = (ramp.view(), end.view())
                && first.ty() == Type::I32
                && stride.as_i64() == Some(1) =>
        {
            Some(end - first)
        }
        _ => None,
    };
    guards.iter().filter_map(left).fold(Expr::index(lanes), |most, left| most.min(left))
}

/// The value of `index` with dense buffers, and middling sizes and counters. It tells in which
/// order rows are likely to lie, since the loops may unroll them in another.
fn typical(index: &Expr) -> Option<i128> {
    const EXTENT: i128 = 64;
    let leaf = |leaf: &Expr| {
        Some(Scalar::Int(match leaf.op() {
            Op::Field(_, Field::Stride, dim) => EXTENT.pow(dim.min(4).into()),
            Op::Field(_, Field::Min, _) => 0,
            _ => EXTENT,
        }))
        .filter(|_| leaf.ty() == Type::I32)
    };
    index.evaluate(leaf).map(Scalar::to_i128)
}

/// Conditions under which dense `sums` do not overlap: each row of them ends before the next starts.
fn rows_ascend(sums: &IndexMap<Expr, Vec<Expr>>) -> Option<Vec<Expr>> {
    let lanes = i64::from(sums.first()?.0.lanes());
    let mut rows: Vec<Row> = Vec::new();
    for (index, guards) in sums {
        let start = match index.view() {
            (Op::Ramp, [start, stride]) if stride.as_i64() == Some(1) && start.ty().is_scalar() => start,
            _ if lanes == 1 => index,
            _ => return None,
        };
        let offset_in = |row: &Row| Linear::difference(start, row.origin).as_constant();
        let left = lanes_left(lanes, guards);
        match rows.iter_mut().find_map(|row| Some((offset_in(row)?, row))) {
            Some((offset, row)) => row.vectors.push((offset, left)),
            None => rows.push(Row { origin: start, vectors: vec![(0, left)] }),
        }
    }
    rows.iter_mut().for_each(|row| row.vectors.sort_by_key(|vector| vector.0));
    rows.sort_by_cached_key(|row| typical(row.origin));
    let overlaps = |row: &Row| row.vectors.iter().tuple_windows().any(|(a, b)| b.0 - a.0 < lanes);
    if rows.iter().any(overlaps) {
        return None;
    }
    let first = |row: &Row| row.origin + row.vectors[0].0;
    let end = |row: &Row| {
        let ends = row.vectors.iter().map(|(offset, left)| row.origin + left + *offset);
        ends.fold(first(row), |end, other| end.max(other))
    };
    Some(rows.iter().tuple_windows().map(|(low, high)| end(low).le(first(high))).collect())
}
