//! Masked and scattered accesses, and what stands in for them where the target has none.
//!
//! LLVM would expand those into a branch per lane, which is what makes it slow. A loop over the
//! lanes, through stack slots, is a few instructions at any width.

use inkwell::types::AsTypeRef;
use inkwell::values::{AsValueRef, BasicValue};
use itertools::Itertools;

use super::builder::{Address, Raw, Value, built, stored};
use super::emitter::Emitter;
use crate::ir::Type;
use crate::target::Isa;

/// The lanes that are on, or `None` for all.
pub type Mask<'ctx> = Option<Value<'ctx>>;

/// Up to this many lanes, an unmasked scalar access per lane is worth its code.
const UNROLLED_LANES: u16 = 16;

impl<'ctx> Emitter<'_, 'ctx> {
    /// Whether the target has masked loads and stores of `ty`.
    pub fn has_masks(&self, ty: Type) -> bool {
        match self.target().isa {
            Isa::Avx512 => true,
            Isa::Avx2 => ty.bits >= 32,
            Isa::Aarch64 => false,
        }
    }

    /// Loads adjacent elements. Lanes that are off are zero.
    pub fn load_dense(&mut self, address: Address<'ctx>, ty: Type, mask: Mask<'ctx>) -> Value<'ctx> {
        let b = self.b;
        let Some(mask) = mask else { return b.load(address, ty) };
        if self.has_masks(ty) {
            return self.masked_read("llvm.masked.load", address, address.pointer.into(), ty, mask);
        }
        b.choose(b.reduce("and", mask), |all_on| {
            if all_on {
                return b.load(address, ty);
            }
            self.map_lanes(ty, Some(mask), &[], |lane, _| b.load(b.advance(address, ty, lane), ty.element()))
        })
    }

    pub fn store_dense(&mut self, address: Address<'ctx>, value: Value<'ctx>, mask: Mask<'ctx>) {
        let b = self.b;
        let Some(mask) = mask else { return b.store(address, value) };
        if self.has_masks(value.ty) {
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

    /// Loads the elements at `offsets` from `base`.
    pub fn gather(
        &mut self,
        base: Address<'ctx>,
        offsets: Value<'ctx>,
        ty: Type,
        mask: Mask<'ctx>,
    ) -> Value<'ctx> {
        let b = self.b;
        let load = |offset| b.load(b.advance(base, ty, offset), ty.element());
        if self.target().isa == Isa::Avx512 && ty.lanes >= 8 {
            let mask = mask.unwrap_or_else(|| b.int(Type::BOOL.with_lanes(ty.lanes), 1));
            if ty.bits < 32 {
                return self.gather_narrow(base, offsets, ty, mask);
            }
            self.masked_read("llvm.masked.gather", base, self.pointers(base, ty, offsets), ty, mask)
        } else if mask.is_none() && ty.lanes <= UNROLLED_LANES {
            b.assemble(&(0..ty.lanes.into()).map(|lane| load(b.window(offsets, lane, 1))).collect_vec())
        } else {
            self.map_lanes(ty, mask, &[offsets], |_, it| load(it[0]))
        }
    }

    /// Gathers the aligned 32-bit words that hold the elements. Such a word never straddles a page.
    fn gather_narrow(
        &mut self,
        base: Address<'ctx>,
        offsets: Value<'ctx>,
        ty: Type,
        mask: Value<'ctx>,
    ) -> Value<'ctx> {
        let (b, words) = (self.b, Type::U32.with_lanes(ty.lanes));
        let size_log = i64::from(ty.bytes().ilog2());
        let location = built(b.llvm.build_ptr_to_int(base.pointer, b.context.i32_type(), ""));
        let location = Value { raw: location.into(), ty: Type::I32 };
        let skew = b.shift_right(b.and(location, b.int(Type::I32, 3)), b.int(Type::I32, size_log));
        let aligned = b.advance(base, ty, b.sub(b.int(Type::I32, 0), skew));
        let offsets = b.add(offsets, b.splat(skew, ty.lanes));
        let word_offsets = b.shift_right(offsets, b.int(offsets.ty, 2 - size_log));
        let loaded = self.gather(aligned, word_offsets, words, Some(mask));
        let bit_offsets = b.and(b.shift_left(offsets, 3 + size_log), b.int(offsets.ty, 31));
        b.cast(b.shift_right(loaded, bit_offsets), ty)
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
            None if ty.lanes <= UNROLLED_LANES => {
                (0..ty.lanes.into())
                    .for_each(|lane| store(b.window(offsets, lane, 1), b.window(value, lane, 1)));
            }
            _ => self.for_lanes(mask, &[offsets, value], |_, it| store(it[0], it[1])),
        }
    }

    fn masked_read(
        &self,
        name: &str,
        base: Address<'ctx>,
        from: Raw<'ctx>,
        ty: Type,
        mask: Value<'ctx>,
    ) -> Value<'ctx> {
        let (b, zero) = (self.b, self.b.int(stored(ty), 0));
        let raw =
            b.call(b.intrinsic(name, &[zero.raw.get_type(), from.get_type()]), &[from, mask.raw, zero.raw]);
        b.tag(raw.as_instruction_value().expect("a call is an instruction"), base);
        b.cast(Value { raw, ..zero }, ty)
    }

    /// A vector of addresses, for which inkwell has no call.
    fn pointers(&self, base: Address<'ctx>, element: Type, offsets: Value<'ctx>) -> Raw<'ctx> {
        let (builder, element) = (self.b.llvm.as_mut_ptr(), self.b.ty(element.element()));
        let (element, base) = (element.as_type_ref(), base.pointer.as_value_ref());
        // SAFETY: all are live, and one vector of integers is a valid index for any element type.
        unsafe {
            Raw::new(llvm_sys::core::LLVMBuildGEP2(
                builder,
                element,
                base,
                &mut offsets.raw.as_value_ref(),
                1,
                c"".as_ptr(),
            ))
        }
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
        b.repeat("lane", b.int(Type::I64, 0), b.int(Type::I64, lanes.into()), |lane| {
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
