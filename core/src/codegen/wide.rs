//! Indices in 64 bits.
//!
//! Lowering regroups sums of indices as if they could not overflow: `z < limit` may become
//! `z - limit + 1 <= 0`, whatever `limit` is. So a scalar index has 64 bits wherever it bounds a loop or an
//! allocation, forms an address, or is compared or divided. Vectors keep 32, and leave their common part to a
//! scalar, except in a clamp whose operands may be vast.

use super::emitter::Emitter;
use crate::analysis::{VAST, is_index};
use crate::ir::{Expr, Intrinsic, Op, Type, with_stack};
use crate::policy::{Clamped, Shapes};

/// How far into a vector of indices its ramps are looked for.
const DEPTH: u32 = 6;

impl Emitter<'_, '_> {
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
                Some(self.widened_lanes(a, DEPTH).binary(op, self.widened_lanes(b, DEPTH)))
            }
            op if op.is_comparison() && e.reads_memory() => self.with_saturated_limits(op, a, b),
            op if op.is_comparison() && e.ty().is_scalar() => {
                (!is_narrow(a) || !is_narrow(b)).then(|| self.widened(a).binary(op, self.widened(b)))
            }
            op if op.is_comparison() => self.rebased(op, a, b),
            Op::Min | Op::Max | Op::Div | Op::Mod if is_index(e) => {
                (!is_narrow(a) || !is_narrow(b)).then(|| self.widened(e).cast(Type::I32))
            }
            Op::Min | Op::Max if e.ty().is_vector() && !e.reads_memory() && self.has_vast_ramp(e, DEPTH) => {
                Some(self.widened_lanes(e, DEPTH).cast(e.ty()))
            }
            op @ (Op::Min | Op::Max) => self.with_saturated_limits(op, a, b),
            _ => None,
        }
    }

    /// Data may put a ramp across an end of `i32`. The lanes that overflow are undefined, but must not spoil the rest.
    pub fn with_saturated_ends(&mut self, index: Clamped) -> Clamped {
        if !index.base.reads_memory() {
            return index;
        }
        let [base, first, last] = [&index.base, &index.first, &index.last]
            .map(|e| saturated(&self.widened_with_data(e), i32::MIN.into(), i32::MAX.into(), Type::I32));
        Clamped { base, first, last, ..index }
    }

    /// As `widened`, through the arithmetic on data too.
    fn widened_with_data(&mut self, e: &Expr) -> Expr {
        let (op @ (Op::Add | Op::Sub | Op::Mul | Op::Min | Op::Max), [a, b]) = e.view() else {
            return self.widened(e);
        };
        if let Some(done) = self.unit.widened.get(e) {
            return done.clone();
        }
        let done = with_stack(|| self.widened_with_data(a).binary(op, self.widened_with_data(b)));
        self.unit.widened.insert(e.clone(), done.clone());
        done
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

    fn has_vast_ramp(&self, e: &Expr, depth: u32) -> bool {
        match self.resolve(e).view() {
            (Op::Ramp, [base, _]) => self.may_be_vast(base),
            (Op::Add | Op::Sub | Op::Min | Op::Max, operands) if depth > 0 => {
                operands.iter().any(|operand| self.has_vast_ramp(operand, depth - 1))
            }
            _ => false,
        }
    }

    /// The indices `e`, in lanes of 64 bits.
    fn widened_lanes(&mut self, e: &Expr, depth: u32) -> Expr {
        match self.resolve(e).clone().view() {
            _ if is_index(e) => self.widened(e),
            (Op::Ramp, [base, stride]) => self.widened(base).ramp(self.widened(stride), e.lanes()),
            (Op::Broadcast, [scalar]) => self.widened(scalar).broadcast(e.lanes()),
            (op @ (Op::Add | Op::Sub | Op::Min | Op::Max), [a, b]) if depth > 0 => {
                self.widened_lanes(a, depth - 1).binary(op, self.widened_lanes(b, depth - 1))
            }
            _ => e.cast(Type::I64.with_lanes(e.lanes())),
        }
    }

    fn with_saturated_limits(&mut self, op: Op, a: &Expr, b: &Expr) -> Option<Expr> {
        let operands = [a, b].map(|operand| {
            let scalar = self.uniform(operand).unwrap_or(operand.clone());
            let is_limit = is_index(&scalar) && !is_narrow(&scalar) && !(is_index(a) && is_index(b));
            is_limit.then(|| saturated(&self.widened(&scalar), i32::MIN.into(), i32::MAX.into(), Type::I32))
        });
        let [new_a, new_b] = operands.clone();
        let changed = new_a.unwrap_or(a.clone()).broadcast(a.lanes()).binary(op, new_b.unwrap_or(b.clone()));
        (operands != [None, None]).then_some(changed)
    }

    /// Compares what differs from lane to lane with the difference of the rest.
    fn rebased(&mut self, op: Op, a: &Expr, b: &Expr) -> Option<Expr> {
        let [(a_lanes, a_rest), (b_lanes, b_rest)] = [a, b].map(|side| self.by_lane(side));
        let is_done = |side: &Expr, lanes: &Option<Expr>, rest: &Expr| {
            lanes.as_ref().map_or(is_narrow(rest), |lanes| lanes == side)
        };
        let (lanes, limit, lanes_are_left) = match (&a_lanes, &b_lanes) {
            (Some(lanes), None) => (lanes.clone(), self.widened(&(&b_rest - &a_rest)), true),
            (None, Some(lanes)) => (lanes.clone(), self.widened(&(&a_rest - &b_rest)), false),
            (Some(left), Some(right)) => (left - right, self.widened(&(&b_rest - &a_rest)), true),
            (None, None) => return Some(a_rest.binary(op, b_rest).broadcast(a.lanes())),
        };
        // Bytes take a quarter of the registers.
        let count = i64::from(a.lanes());
        let is_long = usize::from(a.lanes()) * 4 > self.target().vector_bytes() && count <= i8::MAX.into();
        let (lanes, limit) = match is_long && lanes == Expr::index(0).ramp(1, a.lanes()) {
            true => (Expr::int(Type::I8, 0).ramp(1, a.lanes()), saturated(&limit, -1, count, Type::I8)),
            false if is_done(a, &a_lanes, &a_rest) && is_done(b, &b_lanes, &b_rest) => return None,
            false => (lanes, saturated(&limit, i32::MIN.into(), i32::MAX.into(), Type::I32)),
        };
        Some(if lanes_are_left { lanes.binary(op, limit) } else { limit.binary(op, lanes) })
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

fn saturated(wide: &Expr, min: i64, max: i64, ty: Type) -> Expr {
    wide.clamp(min, max).cast(ty)
}
