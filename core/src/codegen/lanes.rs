//! Masked and scattered accesses, and what stands in for them where the target has none.
//!
//! LLVM would expand those into a branch per lane, which is what makes it slow. A loop over the
//! lanes, through stack slots, is a few instructions at any width.

use inkwell::values::BasicValue;
use itertools::Itertools;

use super::builder::{Address, Value, stored};
use super::emitter::Emitter;
use crate::ir::{Kind, Type};
use crate::policy::{has_masks, is_unrolled};
use crate::target::Isa;

/// The lanes that are on, or `None` for all.
pub type Mask<'ctx> = Option<Value<'ctx>>;

impl<'ctx> Emitter<'_, 'ctx> {
    /// Loads adjacent elements. Lanes that are off are zero.
    pub fn load_dense(&mut self, address: Address<'ctx>, ty: Type, mask: Mask<'ctx>) -> Value<'ctx> {
        let b = self.b;
        let Some(mask) = mask else { return b.load(address, ty) };
        if has_masks(self.target(), ty) && self.target().isa == Isa::Avx2 {
            return self.load_masked_words(address, ty, mask);
        }
        if has_masks(self.target(), ty) {
            let zero = b.int(stored(ty), 0);
            let load = b.intrinsic("llvm.masked.load", &[zero.raw.get_type(), b.pointer_type()]);
            let raw = b.call(load, &[address.pointer.into(), mask.raw, zero.raw]);
            b.tag(raw.as_instruction_value().expect("a call is an instruction"), address);
            return b.cast(Value { raw, ..zero }, ty);
        }
        b.choose(b.reduce("and", mask), |all_on| {
            if all_on {
                return b.load(address, ty);
            }
            self.map_lanes(ty, Some(mask), &[], |lane, _| b.load(b.advance(address, ty, lane), ty.element()))
        })
    }

    /// AVX2's own masked loads. Where LLVM 22 splits its generic one and finds a part with no lane on, it
    /// may load all of that part. It would take a mask of minus ones for a generic load again.
    fn load_masked_words(&self, address: Address<'ctx>, ty: Type, mask: Value<'ctx>) -> Value<'ctx> {
        let (b, lanes) = (self.b, 256 / u16::from(ty.bits));
        let register = ty.with_kind(Kind::UInt).with_lanes(lanes);
        let function = b.intrinsic(
            if ty.bits == 64 { "llvm.x86.avx2.maskload.q.256" } else { "llvm.x86.avx2.maskload.d.256" },
            &[],
        );
        let mask = b.concat(&[mask, b.int(mask.ty.with_lanes(lanes), 0)]);
        let part = |start: usize| {
            let signs = b.select(b.window(mask, start, lanes), b.int(register, -2), b.int(register, 0));
            let raw = b.call(function, &[b.advance_by(address, ty, start as i64).pointer.into(), signs.raw]);
            b.tag(raw.as_instruction_value().expect("a call is an instruction"), address);
            Value { raw, ty: register }
        };
        let parts = (0..ty.lanes.into()).step_by(lanes.into()).map(part).collect_vec();
        b.reinterpret(b.window(b.concat(&parts), 0, ty.lanes), ty)
    }

    pub fn store_dense(&mut self, address: Address<'ctx>, value: Value<'ctx>, mask: Mask<'ctx>) {
        let b = self.b;
        let Some(mask) = mask else { return b.store(address, value) };
        if has_masks(self.target(), value.ty) {
            let value = b.cast(value, stored(value.ty)).raw;
            let store = b.intrinsic("llvm.masked.store", &[value.get_type(), b.pointer_type()]);
            return b.tag(b.perform(store, &[value, address.pointer.into(), mask.raw]), address);
        }
        b.fork(b.reduce("and", mask), |all_on| {
            if all_on {
                return b.store(address, value);
            }
            self.for_lanes(Some(mask), &[value], |lane, it| {
                b.store(b.advance(address, value.ty, lane), it[0])
            });
        });
    }

    /// AMD's gathers are microcoded, and lose to a load per lane, above all where loads share offsets.
    pub fn loads_beat_gathers(&self, ty: Type, mask: Mask<'ctx>) -> bool {
        mask.is_none() && is_unrolled(ty) && ty.bits >= 32 && self.target().cpu.starts_with("znver")
    }

    /// Loads the elements at `offsets` from `base`.
    pub fn gather(
        &mut self,
        base: Address<'ctx>,
        offsets: Value<'ctx>,
        ty: Type,
        mask: Mask<'ctx>,
    ) -> Value<'ctx> {
        // Narrow elements are worth loading as words only if one instruction then brings them all.
        if ty.bits < 32 && self.has_gather(Type::U32.with_lanes(ty.lanes), mask) {
            return self.b.cast(self.gather_runs(base, offsets, ty.element(), 1, mask), ty);
        }
        self.gather_in_steps(base, ty, offsets, ty, mask)
    }

    fn has_gather(&self, ty: Type, mask: Mask<'ctx>) -> bool {
        self.target().isa == Isa::Avx512
            && ty.bits >= 32
            && ty.lanes >= 8
            && !self.loads_beat_gathers(ty, mask)
    }

    /// Loads a `ty` at `offsets` that count elements of the type `step`, and is aligned as those are.
    pub fn gather_in_steps(
        &mut self,
        base: Address<'ctx>,
        step: Type,
        offsets: Value<'ctx>,
        ty: Type,
        mask: Mask<'ctx>,
    ) -> Value<'ctx> {
        let (b, element) = (self.b, stored(ty.element()));
        let load = |offset| {
            let raw = b.load_raw(b.advance(base, step, offset), b.ty(element), step.bytes());
            b.cast(Value { raw, ty: element }, ty)
        };
        if self.has_gather(ty, mask) {
            let mask = mask.unwrap_or_else(|| b.int(Type::BOOL.with_lanes(ty.lanes), 1));
            self.gather_words(base, step, offsets, ty, mask)
        } else if mask.is_none() && is_unrolled(ty) {
            // Other gathers may share the offsets of a plain one, if LLVM is free to see that.
            let offsets = match step.bytes() == ty.bytes() {
                true => (0..ty.lanes.into()).map(|lane| b.window(offsets, lane, 1)).collect_vec(),
                false => self.through_stack(offsets),
            };
            b.assemble(&offsets.into_iter().map(load).collect_vec())
        } else {
            self.map_lanes(ty, mask, &[offsets], |_, it| load(it[0]))
        }
    }

    /// The lanes of `vector`. A load takes fewer of a core's slots than an extraction, which LLVM would prefer.
    fn through_stack(&mut self, vector: Value<'ctx>) -> Vec<Value<'ctx>> {
        let (b, slot) = (self.b, self.slot(1, vector.ty));
        b.store(slot, vector);
        let lane = |lane: i64| {
            let value = b.load(b.advance_by(slot, vector.ty, lane), vector.ty.element());
            let load = value.raw.as_instruction_value().expect("a load is an instruction");
            load.set_volatile(true).expect("a load may be volatile");
            value
        };
        (0..vector.ty.lanes.into()).map(lane).collect()
    }

    /// Stores each lane at its offset from `base`, lowest lane first.
    pub fn scatter(
        &mut self,
        base: Address<'ctx>,
        offsets: Value<'ctx>,
        value: Value<'ctx>,
        mask: Mask<'ctx>,
    ) {
        let (b, ty) = (self.b, value.ty);
        let store = |offset, value| b.store(b.advance(base, ty, offset), value);
        match mask {
            None if is_unrolled(ty) => {
                (0..ty.lanes.into())
                    .for_each(|lane| store(b.window(offsets, lane, 1), b.window(value, lane, 1)));
            }
            _ => self.for_lanes(mask, &[offsets, value], |_, it| store(it[0], it[1])),
        }
    }

    /// AVX-512's own gathers. LLVM's generic one may hoist the offsets as 64 bits, which halves its speed.
    fn gather_words(
        &self,
        base: Address<'ctx>,
        step: Type,
        offsets: Value<'ctx>,
        ty: Type,
        mask: Value<'ctx>,
    ) -> Value<'ctx> {
        let (name, lanes) = match (ty.bits, ty.lanes) {
            (64, _) => ("gather.dpq.512", 8),
            (_, ..=8) => ("gather3siv8.si", 8),
            _ => ("gather.dpi.512", 16),
        };
        let (b, register) = (self.b, ty.with_kind(Kind::UInt).with_lanes(lanes));
        let function = b.intrinsic(&format!("llvm.x86.avx512.mask.{name}"), &[]);
        let padded = |value: Value<'ctx>| b.concat(&[value, b.int(value.ty.with_lanes(lanes), 0)]);
        let (offsets, mask, scale) = (padded(offsets), padded(mask), b.int(Type::I32, step.bytes() as i64));
        let part = |start| {
            let [offsets, mask] = [offsets, mask].map(|value| b.window(value, start, lanes).raw);
            let raw =
                b.call(function, &[b.int(register, 0).raw, base.pointer.into(), offsets, mask, scale.raw]);
            b.tag(raw.as_instruction_value().expect("a call is an instruction"), base);
            Value { raw, ty: register }
        };
        let parts = (0..ty.lanes.into()).step_by(lanes.into()).map(part).collect_vec();
        b.reinterpret(b.window(b.concat(&parts), 0, ty.lanes), ty)
    }

    /// Emits a loop that gives `body` the number of each lane that is on, and that lane of `operands`.
    pub fn for_lanes(
        &mut self,
        mask: Mask<'ctx>,
        operands: &[Value<'ctx>],
        body: impl FnOnce(Value<'ctx>, &[Value<'ctx>]),
    ) {
        let b = self.b;
        let lanes = operands.iter().chain(&mask).next().map_or(1, |vector| vector.ty.lanes);
        let slots = operands.iter().zip(1..).map(|(vector, role)| self.slot(role, vector.ty)).collect_vec();
        operands.iter().zip(&slots).for_each(|(&vector, &slot)| b.store(slot, vector));
        let bits = mask.map(|mask| b.pack(mask));
        b.each_lane(lanes, |lane| {
            b.when(bits.map_or(b.int(Type::BOOL, 1), |bits| b.bit(bits, lane)), || {
                let read = |(vector, &slot): (&Value, _)| {
                    b.load(b.advance(slot, vector.ty, lane), vector.ty.element())
                };
                body(lane, &operands.iter().zip(&slots).map(read).collect_vec());
            });
        });
    }

    /// A [`Emitter::for_lanes`] that makes a vector. Lanes that are off are zero.
    pub fn map_lanes(
        &mut self,
        ty: Type,
        mask: Mask<'ctx>,
        operands: &[Value<'ctx>],
        body: impl FnOnce(Value<'ctx>, &[Value<'ctx>]) -> Value<'ctx>,
    ) -> Value<'ctx> {
        let (b, result) = (self.b, self.slot(0, ty));
        if mask.is_some() {
            b.store(result, b.int(ty, 0));
        }
        self.for_lanes(mask, operands, |lane, scalars| {
            b.store(b.advance(result, ty, lane), body(lane, scalars))
        });
        b.load(result, ty)
    }
}
