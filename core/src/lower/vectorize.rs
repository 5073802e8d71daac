//! Replaces each vectorized loop by its body over vectors.
//!
//! A body that has no such form, because its lanes would need loops of different lengths or would
//! update one element in a way that is no reduction, keeps its loop and runs serially.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{LowerError, Lowering};
use crate::analysis::{Linear, is_index};
use crate::bounds::Intervals;
use crate::ir::{
    Allocation, Block, Expr, Loop, LoopKind, Name, Op, Reduction, Scalar, Stmt, Type, statements, with_stack,
};
use crate::simplify::Simplifier;

pub(super) fn vectorize(lowering: &mut Lowering) -> Result<(), LowerError> {
    vectorize_block(&mut lowering.module.body, &mut lowering.simplifier);
    Ok(())
}

fn vectorize_block(block: &mut Block, simplifier: &mut Simplifier) {
    for mut stmt in std::mem::take(block) {
        if let Stmt::For(each) = &mut stmt
            && each.kind == LoopKind::Vectorized
        {
            // Vectors do not nest: the widest of nested loops is vectorized, and the others are unrolled.
            let is_wider = |stmt: &Stmt| matches!(stmt, Stmt::For(inner) if inner.kind == each.kind && lanes(inner) > lanes(each));
            if statements(&each.body).any(is_wider) {
                each.kind = LoopKind::Unrolled;
            } else if let Some(body) = Widener::new(each, simplifier).block(&each.body) {
                block.extend(body);
                continue;
            } else {
                each.kind = LoopKind::Serial;
            }
        }
        stmt.blocks_mut().for_each(|inner| with_stack(|| vectorize_block(inner, simplifier)));
        block.push(stmt);
    }
}

fn lanes(each: &Loop) -> u16 {
    each.extent.as_i64().expect("`build-loops` gives vectorized loops constant extents") as u16
}

struct Widener<'a> {
    simplifier: &'a mut Simplifier,
    lanes: u16,
    counter: Expr,
    first: Expr,
    reduces: bool,
    /// The variables whose lanes differ, as vectors.
    vectors: FxHashMap<Name, Expr>,
    /// Buffers allocated inside the loop: one for all lanes, or one with the lanes' elements side by side.
    shared: FxHashSet<Name>,
    per_lane: FxHashSet<Name>,
    /// The vector conditions around the statement at hand.
    masks: Vec<Expr>,
    memo: FxHashMap<Expr, Expr>,
}

impl<'a> Widener<'a> {
    fn new(each: &Loop, simplifier: &'a mut Simplifier) -> Widener<'a> {
        let (vectors, first) =
            ([(each.var, each.min.ramp(1, lanes(each)))].into_iter().collect(), each.min.clone());
        let (shared, per_lane, masks, memo) = Default::default();
        Widener {
            simplifier,
            lanes: lanes(each),
            counter: Expr::var(each.var),
            first,
            reduces: each.reduces,
            vectors,
            shared,
            per_lane,
            masks,
            memo,
        }
    }

    fn block(&mut self, block: &[Stmt]) -> Option<Block> {
        let mut wide = Block::new();
        for (position, stmt) in block.iter().enumerate() {
            match stmt {
                Stmt::Allocate(allocation) => wide.push(self.allocate(allocation, &block[position + 1..])?),
                Stmt::If { condition, then, otherwise } => {
                    wide.extend(self.branch(condition, then, otherwise)?)
                }
                _ => wide.push(with_stack(|| self.stmt(stmt))?),
            }
        }
        Some(wide)
    }

    fn stmt(&mut self, stmt: &Stmt) -> Option<Stmt> {
        Some(match stmt {
            Stmt::Let { name, value } => {
                let value = self.expr(value);
                self.vectors.insert(*name, Expr::typed_var(*name, value.ty()));
                Stmt::Let { name: *name, value }
            }
            Stmt::For(each) => {
                let kind = match each.kind {
                    LoopKind::Vectorized | LoopKind::Unrolled => LoopKind::Unrolled,
                    LoopKind::Serial | LoopKind::Parallel => LoopKind::Serial,
                };
                let (min, extent) = (self.scalar(&each.min)?, self.scalar(&each.extent)?);
                Stmt::For(Loop { min, extent, kind, body: self.block(&each.body)?, ..*each })
            }
            Stmt::Produce { func, body } => Stmt::Produce { func: *func, body: self.block(body)? },
            &Stmt::Store { buffer, ref index, ref value, atomic } => {
                let (index, wide) = (self.index(buffer, index), self.expr(value));
                let value = match index.ty().is_scalar() {
                    // Lanes may collide. A `where` can make the index vary, by narrowing a loop to one point.
                    false if self.reduces && !self.per_lane.contains(&buffer) => return None,
                    false => wide.broadcast(self.lanes),
                    true if self.shared.contains(&buffer) => wide,
                    true => self.reduce(&wide, &Expr::load(buffer, value.ty(), index.clone()))?,
                };
                Stmt::Store { buffer, index, value, atomic }
            }
            Stmt::Assert { condition, message } if message.values.iter().all(Expr::is_uniform) => {
                Stmt::Assert { condition: self.expr(condition), message: message.clone() }
            }
            Stmt::Prefetch { buffer, index } => Stmt::Prefetch {
                buffer: *buffer,
                index: index.substitute(self.counter.as_var()?, &self.first),
            },
            _ => stmt.exprs().into_iter().all(|e| self.expr(e) == *e).then(|| stmt.clone())?,
        })
    }

    fn branch(&mut self, condition: &Expr, then: &Block, otherwise: &Block) -> Option<Block> {
        let condition = self.expr(condition);
        if condition.ty().is_scalar() {
            return Some(vec![Stmt::If {
                condition,
                then: self.block(then)?,
                otherwise: self.block(otherwise)?,
            }]);
        }
        self.masks.push(condition);
        let then = self.block(then)?;
        otherwise.is_empty().then_some(vec![Stmt::when(self.masks.pop()?, then)])
    }

    /// `rest` is the allocation's scope.
    fn allocate(&mut self, allocation: &Allocation, rest: &[Stmt]) -> Option<Stmt> {
        let stores = |stmt: &Stmt| matches!(stmt, Stmt::Store { buffer, .. } if *buffer == allocation.buffer);
        let writers = rest.iter().map(std::slice::from_ref).filter(|writer| statements(writer).any(stores));
        let mut exprs = writers.flat_map(crate::ir::exprs_in).chain(&allocation.extents);
        let varies = |e: &Expr| match e.op() {
            Op::Var(name) => self.vectors.get(&name).is_some_and(|vector| vector.ty().is_vector()),
            // A buffer that is allocated later is not known yet.
            Op::Load(buffer) => self.per_lane.contains(&buffer) || is_allocated_in(buffer, rest),
            _ => false,
        };
        if !exprs.any(|e| e.any(varies)) {
            self.shared.insert(allocation.buffer);
            return Some(Stmt::Allocate(allocation.clone()));
        }
        self.per_lane.insert(allocation.buffer);
        let mut extents = vec![Expr::index(self.lanes.into())];
        for extent in &allocation.extents {
            let wide = self.expr(extent);
            extents.push(Intervals::new(self.simplifier, []).of(&wide).max?);
        }
        Some(Stmt::Allocate(Allocation { extents, ..allocation.clone() }))
    }

    /// The value to store once, given that each lane in turn would store `wide` over `old`.
    fn reduce(&mut self, wide: &Expr, old: &Expr) -> Option<Expr> {
        let reduction = Reduction::ALL
            .into_iter()
            .find(|reduction| reduction.op() == wide.op() || wide.op() == Op::Sub)?;
        let identity = identity(reduction, old.ty())?;
        let (found, rest) = without_operand(wide, reduction, old, &identity);
        if found != 1 || rest.any(|e| e.op() == old.op()) {
            return None;
        }
        let active = self
            .masks
            .iter()
            .fold(rest.broadcast(self.lanes), |rest, mask| mask.select(rest, identity.clone()));
        Some(old.binary(reduction.op(), active.reduce(reduction, 1)))
    }

    fn scalar(&mut self, e: &Expr) -> Option<Expr> {
        Some(self.expr(e)).filter(|wide| wide.ty().is_scalar())
    }

    fn index(&mut self, buffer: Name, index: &Expr) -> Expr {
        let index = self.expr(index);
        match self.per_lane.contains(&buffer) {
            true if index.ty().is_scalar() => (index * i64::from(self.lanes)).ramp(1, self.lanes),
            true => index * i64::from(self.lanes) + Expr::index(0).ramp(1, self.lanes),
            false => index,
        }
    }

    /// A vector if the lanes may differ, and otherwise a scalar.
    fn expr(&mut self, e: &Expr) -> Expr {
        if e.var_filter().is_empty() && !e.reads_memory() {
            return e.clone();
        }
        if let Some(done) = self.memo.get(e) {
            return done.clone();
        }
        let done = with_stack(|| self.node(e));
        self.memo.insert(e.clone(), done.clone());
        done
    }

    fn node(&mut self, e: &Expr) -> Expr {
        match e.view() {
            (Op::Var(name), _) => self.vectors.get(&name).unwrap_or(e).clone(),
            (Op::Load(buffer), [index]) => Expr::load(buffer, e.ty(), self.index(buffer, index)),
            (Op::Add | Op::Sub, _) if is_index(e) => self.sum(&Linear::of(e)),
            (Op::Select, [condition, a, b]) => self.expr(condition).select(self.expr(a), self.expr(b)),
            (op, args) => {
                let args: Vec<Expr> = args.iter().map(|arg| self.expr(arg)).collect();
                let lanes = args.iter().map(Expr::lanes).max().unwrap_or(1);
                Expr::new(op, e.ty().with_lanes(lanes), args.iter().map(|arg| arg.broadcast(lanes)))
            }
        }
    }

    /// Gathers the terms that are the same in every lane into the base of one ramp or broadcast.
    fn sum(&mut self, sum: &Linear) -> Expr {
        let (stride, rest) = (sum.coefficient(&self.counter), sum.replace(&self.counter, &self.first));
        let base = (rest.filter(|atom, _| self.expr(atom).ty().is_scalar()) + rest.constant).to_expr();
        let uniform = if stride == 0 { base } else { base.ramp(Expr::index(stride), self.lanes) };
        rest.terms().fold(uniform, |total, (atom, factor)| match self.expr(atom) {
            wide if wide.ty().is_scalar() => total,
            wide => (if factor == 1 { wide } else { wide * Expr::index(factor) }) + total,
        })
    }
}

fn is_allocated_in(buffer: Name, block: &[Stmt]) -> bool {
    statements(block).any(|stmt| matches!(stmt, Stmt::Allocate(allocation) if allocation.buffer == buffer))
}

/// `e` with `identity` in place of `old` among the operands of its outermost run of `reduction`,
/// and how many of them were `old`.
fn without_operand(e: &Expr, reduction: Reduction, old: &Expr, identity: &Expr) -> (u32, Expr) {
    let inner = |e: &Expr| without_operand(e, reduction, old, identity);
    match e.view() {
        _ if e == old => (1, identity.clone()),
        // A longer run than anyone writes is a shared DAG, which this walk must not enter.
        _ if e.size() > 10_000 => (0, e.clone()),
        (Op::Broadcast, [value]) => inner(value),
        (Op::Sub, [a, b]) if reduction == Reduction::Add => {
            let (found, a) = inner(a);
            (found, a - b)
        }
        (op, [a, b]) if op == reduction.op() => match (inner(a), inner(b)) {
            ((1, left), (0, other)) | ((0, other), (1, left)) if left == *identity => (1, other),
            ((in_a, a), (in_b, b)) => (in_a + in_b, a.binary(op, b)),
        },
        _ => (0, e.clone()),
    }
}

/// `None` where the operator is not associative.
fn identity(reduction: Reduction, ty: Type) -> Option<Expr> {
    let value = match reduction {
        Reduction::SaturatingAdd if ty.is_signed() => return None,
        Reduction::Add | Reduction::Or | Reduction::SaturatingAdd => Scalar::Int(0),
        Reduction::Mul | Reduction::And => Scalar::Int(1),
        Reduction::Min | Reduction::Max if ty.is_float() => Scalar::Float(f64::NAN),
        Reduction::Min => Scalar::Int(ty.max_value()),
        Reduction::Max => Scalar::Int(ty.min_value()),
    };
    Some(Expr::constant(ty, value))
}
