//! Indices in 64 bits.
//!
//! Lowering regroups sums of indices as if they could not overflow: `z < limit` may become
//! `z - limit + 1 <= 0`, whatever `limit` is. So a scalar index has 64 bits wherever it bounds a loop or an
//! allocation, forms an address, or is compared or divided. Vectors keep 32, and leave their common part to a
//! scalar, except in a clamp or a comparison of sums that may be vast.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::Value;
use super::emitter::Emitter;
use crate::analysis::{VAST, is_index};
use crate::ir::{Expr, Intrinsic, Op, Type, with_stack};
use crate::policy::{Clamped, Shapes};

impl<'ctx> Emitter<'_, 'ctx> {
    /// The scalar integer `e` as an `i64`.
    pub fn widened(&mut self, e: &Expr) -> Expr {
        if let Some(value) = e.as_int() {
            return Expr::int(Type::I64, value);
        }
        if !is_index(e) {
            return e.cast(Type::I64);
        }
        if let Some(done) = self.unit.widened.get(e) {
            return done.clone();
        }
        let done = with_stack(|| match e.view() {
            (op @ (Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Mod | Op::Min | Op::Max), [a, b]) => {
                self.widened(a).binary(op, self.widened(b))
            }
            (Op::Select, [condition, a, b]) => condition.select(self.widened(a), self.widened(b)),
            (Op::Var(name), _) => wide_var(name),
            _ => e.cast(Type::I64),
        });
        self.unit.widened.insert(e.clone(), done.clone());
        done
    }

    /// An equal expression that no regrouped sum can overflow, if `e` is a comparison, a clamp, a quotient or a
    /// cast that needs one.
    pub fn without_overflow(&mut self, e: &Expr) -> Option<Expr> {
        if let (Op::Cast | Op::Intrinsic(Intrinsic::SaturatingCast), [index]) = e.view() {
            let may_overflow = is_index(index) && !is_narrow(index) && self.may_be_vast(index);
            return (may_overflow && e.ty() != Type::I64)
                .then(|| e.with_args([self.widened(index)].into_iter().collect()));
        }
        let [a, b] = e.args() else { return None };
        match e.op() {
            _ if a.ty().element() != Type::I32 => None,
            // Data that stands in the place of a variable was regrouped with it.
            op if op.is_comparison() && [a, b].iter().any(|side| self.adds_data_to_vast(side)) => {
                Some(self.widened_throughout(a).binary(op, self.widened_throughout(b)))
            }
            op if op.is_comparison() && e.reads_memory() => self.with_saturated_limits(op, a, b),
            op if op.is_comparison() && e.ty().is_scalar() => {
                (!is_narrow(a) || !is_narrow(b)).then(|| self.widened(a).binary(op, self.widened(b)))
            }
            op if op.is_comparison() => self.rebased(op, a, b),
            Op::Min | Op::Max | Op::Div | Op::Mod if is_index(e) => {
                (!is_narrow(a) || !is_narrow(b)).then(|| self.widened(e).cast(Type::I32))
            }
            op @ (Op::Min | Op::Max) => self.with_saturated_limits(op, a, b),
            _ => None,
        }
    }

    /// The value of a clamp or a comparison of vectors that have terms which may be vast, as when `z + x >= limit`
    /// is solved for `z`. Lanes of 64 bits are slow, so they serve only where a term turns out so.
    pub fn in_lanes_that_fit(&mut self, e: &Expr) -> Option<Value<'ctx>> {
        let (op, [a, b]) = e.view() else { return None };
        let terms = match op {
            _ if a.ty().is_scalar() || a.ty().element() != Type::I32 => return None,
            Op::Min | Op::Max if !e.reads_memory() => self.vast_terms([a, b], false),
            // What is added to all lanes alike moves to a scalar.
            _ if op.is_comparison() => {
                let lanes = [a, b].map(|side| self.by_lane(side).0.filter(|_| !side.reads_memory()));
                self.vast_terms(lanes.iter().flatten(), true)
            }
            _ => return None,
        };
        let is_small = |term: &Expr| {
            let wide = self.widened(term);
            wide.gt(-(VAST as i64)).and(wide.lt(VAST as i64))
        };
        let are_small = terms.iter().map(is_small).reduce(|all, next| all.and(next))?;
        let wide = self.widened_throughout(a).binary(op, self.widened_throughout(b)).cast(e.ty());
        let (builder, are_small) = (self.b, self.value(&are_small));
        Some(builder.choose(are_small, |are_small| {
            let known = self.small_terms.len();
            self.small_terms.extend(terms.iter().filter(|_| are_small).cloned());
            let value = self.scoped(|this| this.value(if are_small { e } else { &wide }));
            self.small_terms.truncate(known);
            value
        }))
    }

    /// Data may put a ramp across an end of `i32`. The lanes that overflow are undefined, but must not spoil the rest.
    pub fn with_saturated_ends(&mut self, index: Clamped) -> Clamped {
        if !index.base.reads_memory() {
            return index;
        }
        let [base, first, last] =
            [&index.base, &index.first, &index.last].map(|e| narrowed(&self.widened_throughout(e)));
        Clamped { base, first, last, ..index }
    }

    /// As `widened`, through the arithmetic on vectors and on data too.
    fn widened_throughout(&mut self, e: &Expr) -> Expr {
        self.widened_once(e, &mut FxHashMap::default())
    }

    fn widened_once(&mut self, e: &Expr, done: &mut FxHashMap<Expr, Expr>) -> Expr {
        if let Some(wide) = done.get(e) {
            return wide.clone();
        }
        let ty = Type::I64.with_lanes(e.lanes());
        let wide = with_stack(|| match self.resolve(e).clone().view() {
            _ if is_index(e) => self.widened(e),
            (Op::Ramp, [base, stride]) => self.widened(base).ramp(self.widened(stride), e.lanes()),
            (Op::Broadcast, [scalar]) => self.widened(scalar).broadcast(e.lanes()),
            (op @ (Op::Add | Op::Sub | Op::Mul | Op::Min | Op::Max), [a, b]) => {
                self.widened_once(a, done).binary(op, self.widened_once(b, done))
            }
            (Op::Select, [condition, a, b]) => {
                condition.select(self.widened_once(a, done), self.widened_once(b, done))
            }
            // No target divides in lanes of 64 bits. A limit on `z` from `3 * z < vast` may as well be saturated.
            (Op::Div, [a, b]) if b.as_i64().is_some() && !e.reads_memory() => {
                narrowed(&self.widened_once(a, done)).binary(Op::Div, b).cast(ty)
            }
            _ => e.cast(ty),
        });
        done.insert(e.clone(), wide.clone());
        wide
    }

    /// Whether `e` may be far beyond any coordinate, as a limit in a `where` may.
    pub fn may_be_vast(&self, e: &Expr) -> bool {
        e.any(|e| match e.op() {
            Op::Param(_) => true,
            Op::Var(name) => self.unit.vast.contains(&name),
            _ => e.as_i64().is_some_and(|value| value.unsigned_abs() >= VAST),
        })
    }

    fn adds_data_to_vast(&self, sum: &Expr) -> bool {
        let (Op::Add | Op::Sub, terms) = sum.view() else { return false };
        let is_vast = |term: &Expr| !term.reads_memory() && self.may_be_vast(term);
        sum.reads_memory()
            && terms.iter().any(|term| is_vast(term) || with_stack(|| self.adds_data_to_vast(term)))
    }

    /// The scalars in sums among `vectors` that may be vast. `are_terms` says that those are in a sum themselves.
    fn vast_terms<'e>(&'e self, vectors: impl IntoIterator<Item = &'e Expr>, are_terms: bool) -> Vec<Expr> {
        let mut pending = vectors.into_iter().map(|e| (e, are_terms)).collect_vec();
        let (mut seen, mut terms) = (FxHashSet::default(), Vec::new());
        while let Some((e, is_term)) = pending.pop() {
            let (operands, are_terms) = match self.resolve(e).view() {
                (op @ (Op::Ramp | Op::Broadcast), [scalar, ..]) => {
                    terms.extend((is_term || op == Op::Ramp).then_some(scalar));
                    continue;
                }
                (Op::Min | Op::Max, operands) => (operands, is_term),
                // A sum may have moved into the arms.
                (Op::Add | Op::Sub, operands) | (Op::Select, [_, operands @ ..]) => (operands, true),
                (Op::Mul | Op::Div, [a, b]) if b.as_i64().is_some() => (std::slice::from_ref(a), true),
                _ => continue,
            };
            pending.extend(operands.iter().map(|it| (it, are_terms)).filter(|&it| seen.insert(it)));
        }
        terms
            .into_iter()
            .filter(|term| self.may_be_vast(term) && !self.small_terms.contains(term))
            .cloned()
            .collect()
    }

    fn with_saturated_limits(&mut self, op: Op, a: &Expr, b: &Expr) -> Option<Expr> {
        let limits = [a, b].map(|operand| {
            let scalar = self.uniform(operand).unwrap_or(operand.clone());
            (is_index(&scalar) && !is_narrow(&scalar) && !(is_index(a) && is_index(b))).then_some(scalar)
        });
        Some(match &limits {
            [None, None] => return None,
            [None, Some(limit)] if op.is_comparison() => self.compared(a, limit, |a, b| a.binary(op, b)),
            [Some(limit), None] if op.is_comparison() => self.compared(b, limit, |b, a| a.binary(op, b)),
            [first, second] => {
                let [a, b] = [(first, a), (second, b)].map(|(limit, operand)| match limit {
                    Some(limit) => narrowed(&self.widened(limit)).broadcast(operand.lanes()),
                    None => operand.clone(),
                });
                a.binary(op, b)
            }
        })
    }

    /// Compares `values` with a scalar `limit`. Saturated, a vast one would equal a value at an end of `i32`.
    fn compared(&mut self, values: &Expr, limit: &Expr, compare: impl Fn(&Expr, &Expr) -> Expr) -> Expr {
        let wide = self.widened(limit);
        let within = compare(values, &narrowed(&wide));
        let counts_lanes = matches!(values.view(), (Op::Ramp, [base, _]) if base.as_int() == Some(0));
        if counts_lanes || !self.may_be_vast(limit) {
            return within;
        }
        let beyond = compare(&Expr::int(Type::I64, 0), &wide).broadcast(values.lanes());
        narrowed(&wide).cast(Type::I64).equals(wide).select(within, beyond)
    }

    /// Compares what differs from lane to lane with the difference of the rest.
    fn rebased(&mut self, op: Op, a: &Expr, b: &Expr) -> Option<Expr> {
        let [(a_lanes, a_rest), (b_lanes, b_rest)] = [a, b].map(|side| self.by_lane(side));
        let is_done = |side: &Expr, lanes: &Option<Expr>, rest: &Expr| {
            lanes.as_ref().map_or(is_narrow(rest), |lanes| lanes == side)
        };
        let (lanes, limit, lanes_are_left) = match (&a_lanes, &b_lanes) {
            (Some(lanes), None) => (lanes.clone(), &b_rest - &a_rest, true),
            (None, Some(lanes)) => (lanes.clone(), &a_rest - &b_rest, false),
            (Some(left), Some(right)) => (left - right, &b_rest - &a_rest, true),
            (None, None) => return Some(a_rest.binary(op, b_rest).broadcast(a.lanes())),
        };
        let compare = |lanes: &Expr, limit: &Expr| match lanes_are_left {
            true => lanes.binary(op, limit),
            false => limit.binary(op, lanes),
        };
        // Bytes take a quarter of the registers.
        let count = i64::from(a.lanes());
        let is_long = usize::from(a.lanes()) * 4 > self.target().vector_bytes() && count <= i8::MAX.into();
        if is_long && lanes == Expr::index(0).ramp(1, a.lanes()) {
            let limit = self.widened(&limit).clamp(-1, count).cast(Type::I8);
            return Some(compare(&Expr::int(Type::I8, 0).ramp(1, a.lanes()), &limit));
        }
        let is_done = is_done(a, &a_lanes, &a_rest) && is_done(b, &b_lanes, &b_rest);
        (!is_done).then(|| self.compared(&lanes, &limit, compare))
    }

    /// Splits a vector of indices into what differs from lane to lane, if anything, and a scalar.
    fn by_lane(&self, e: &Expr) -> (Option<Expr>, Expr) {
        let (varying, offset) = self.peel(e);
        let plus_offset =
            |scalar: &Expr| if offset.as_int() == Some(0) { scalar.clone() } else { scalar + &offset };
        match varying.view() {
            (Op::Broadcast, [scalar]) => (None, plus_offset(scalar)),
            (Op::Ramp, [base, stride]) => (Some(Expr::index(0).ramp(stride, e.lanes())), plus_offset(base)),
            _ => (Some(varying), offset),
        }
    }
}

/// The `i64` that a loop counter or a named index is bound to as well. No name in a module has a tab.
pub fn wide_var(name: crate::ir::Name) -> Expr {
    Expr::typed_var(format!("{name}\t").into(), Type::I64)
}

/// Whether the index `e` is the same in 32 bits.
fn is_narrow(e: &Expr) -> bool {
    !matches!(e.op(), Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Min | Op::Max | Op::Select | Op::Var(_))
}

/// The nearest `i32` to each lane.
fn narrowed(wide: &Expr) -> Expr {
    wide.clamp(i64::from(i32::MIN), i64::from(i32::MAX)).cast(Type::I32.with_lanes(wide.lanes()))
}
