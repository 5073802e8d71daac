//! Stores, by the shape of their index, and atomic stores.

use inkwell::values::BasicValue;
use inkwell::{AtomicOrdering, AtomicRMWBinOp};

use super::builder::{Address, Value, built, stored};
use super::emitter::{Emitter, Key};
use super::lanes::Mask;
use crate::ir::{Expr, Intrinsic, Kind, Name, Op, Type, with_stack};
use crate::policy::{AccessKind, Shapes, Stride, can_stream, store_kind};

/// Atomic stores need no order among themselves: the end of the parallel loop publishes them.
const ORDERING: AtomicOrdering = AtomicOrdering::Monotonic;

impl<'ctx> Emitter<'_, 'ctx> {
    pub fn store(&mut self, buffer: Name, index: &Expr, value: &Expr) {
        let streams =
            self.unit.streamed.contains(&buffer) && value.op() != Op::Interleave && can_stream(value.ty());
        let (value, mask) = (self.value(value), self.mask_for(buffer, index.lanes()));
        if let ((Op::Ramp, [first, stride]), None) = (index.view(), mask)
            && streams
            && stride.as_i64() == Some(1)
        {
            let first = self.address(buffer, value.ty, first);
            return self.stream(first, value);
        }
        self.store_at(buffer, &Expr::index(0), index, value, mask);
    }

    /// Stores at a scalar `offset` plus `index`.
    fn store_at(&mut self, buffer: Name, offset: &Expr, index: &Expr, value: Value<'ctx>, mask: Mask<'ctx>) {
        let (b, ty) = (self.b, value.ty);
        if ty.is_scalar() {
            return b.store(self.address(buffer, ty, &(offset + index)), value);
        }
        let (index, peeled) = self.peel(index);
        let offset = offset + peeled;
        match index.view() {
            (Op::Ramp, [base, stride]) => {
                let first = self.address(buffer, ty, &(offset + base));
                self.store_ramp(first, stride, value, mask);
            }
            (Op::Concat, parts) if parts.iter().all(|part| part.ty().is_vector()) => {
                let mut start = 0;
                for part in parts {
                    let piece = |whole| b.window(whole, start, part.lanes());
                    with_stack(|| self.store_at(buffer, &offset, part, piece(value), mask.map(piece)));
                    start += usize::from(part.lanes());
                }
            }
            _ => {
                let (base, offsets) = (self.base(buffer), self.whole_index(&offset, &index));
                self.scatter(base, offsets, value, mask);
            }
        }
    }

    fn store_ramp(&mut self, first: Address<'ctx>, stride: &Expr, value: Value<'ctx>, mask: Mask<'ctx>) {
        let (b, ty, lanes) = (self.b, value.ty, i64::from(value.ty.lanes));
        match store_kind(self.target(), ty, Stride::of(stride)) {
            AccessKind::Dense if stride.as_i64() == Some(1) => self.store_dense(first, value, mask),
            AccessKind::Dense => {
                let last = b.advance_by(first, ty, 1 - lanes);
                self.store_dense(last, b.reverse(value), mask.map(|mask| b.reverse(mask)));
            }
            AccessKind::Strided(stride) => {
                let spread = b.shuffle(value, (0..stride * lanes).map(|lane| (lane / stride) as usize));
                self.store_dense(first, spread, Some(self.spread_mask(mask, ty.lanes, stride)));
            }
            _ => {
                let offsets = self.value(&Expr::index(0).ramp(stride, ty.lanes));
                self.scatter(first, offsets, value, mask);
            }
        }
    }

    /// Updates one lane after another, so that lanes with the same index all count.
    pub fn atomic_store(&mut self, buffer: Name, index: &Expr, value: &Expr) {
        let (b, ty) = (self.b, value.ty());
        let old = Expr::load(buffer, ty.element(), index.clone());
        let (base, offsets, mask) = (self.base(buffer), self.value(index), self.mask(ty.lanes));
        let update = read_modify_write(&old, value).map(|(op, operand)| (op, self.value(operand)));
        b.each_lane(ty.lanes, |lane| {
            b.when(mask.map_or(b.int(Type::BOOL, 1), |mask| b.extract(mask, lane)), || {
                let address = b.advance(base, ty, b.extract(offsets, lane));
                if let Some((op, operand)) = update {
                    let operand = b.extract(operand, lane).raw.into_int_value();
                    built(b.llvm.build_atomicrmw(op, address.pointer, operand, ORDERING));
                } else {
                    self.clobber(buffer);
                    self.compare_and_swap(address, &old, value, lane);
                }
            });
        });
    }

    /// Stores one lane of `value`, and tries again if the element is no longer the `old` it was made from.
    fn compare_and_swap(&mut self, address: Address<'ctx>, old: &Expr, value: &Expr, lane: Value<'ctx>) {
        let (b, element) = (self.b, stored(old.ty().element()));
        let word = element.with_kind(Kind::UInt);
        let retry = b.block("retry");
        b.jump(retry);
        b.enter(retry);
        let seen = b.load(address, word);
        let load = seen.raw.as_instruction_value().expect("a load is an instruction");
        load.set_atomic_ordering(ORDERING).expect("a load may be monotonic");
        let new = self.scoped(|this| {
            let current = b.splat(b.cast(b.reinterpret(seen, element), old.ty()), old.lanes());
            this.remember(Key::Value(old.clone()), current.raw);
            b.reinterpret(b.cast(b.extract(this.value(value), lane), element), word)
        });
        let outcome = built(b.llvm.build_cmpxchg(address.pointer, seen.raw, new.raw, ORDERING, ORDERING));
        b.expect(Value { raw: built(b.llvm.build_extract_value(outcome, 1, "")), ty: Type::BOOL }, retry);
    }
}

/// The instruction and its operand, if `value` is one integer operation on the load `old`.
fn read_modify_write<'e>(old: &Expr, value: &'e Expr) -> Option<(AtomicRMWBinOp, &'e Expr)> {
    let operand = match value.args() {
        [a, b] if a == old => b,
        [a, b] if b == old && value.op() != Op::Sub => a,
        _ => return None,
    };
    let op = match (value.op(), old.ty().is_signed()) {
        _ if old.ty().is_float() || old.ty().is_bool() || operand.any(|e| e.op() == old.op()) => return None,
        (Op::Add, _) => AtomicRMWBinOp::Add,
        (Op::Sub, _) => AtomicRMWBinOp::Sub,
        (Op::Min, true) => AtomicRMWBinOp::Min,
        (Op::Min, false) => AtomicRMWBinOp::UMin,
        (Op::Max, true) => AtomicRMWBinOp::Max,
        (Op::Max, false) => AtomicRMWBinOp::UMax,
        (Op::Intrinsic(Intrinsic::BitAnd), _) => AtomicRMWBinOp::And,
        (Op::Intrinsic(Intrinsic::BitOr), _) => AtomicRMWBinOp::Or,
        (Op::Intrinsic(Intrinsic::BitXor), _) => AtomicRMWBinOp::Xor,
        _ => return None,
    };
    Some((op, operand))
}
