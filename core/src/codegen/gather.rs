//! Gathers at constant distances from one another, as of the channels of a pixel.
//!
//! They share their lanes' addresses. Narrow elements that lie side by side share one load per lane too.

use super::builder::{Address, Value, built};
use super::emitter::{Emitter, Key};
use super::lanes::Mask;
use crate::analysis::Linear;
use crate::ir::{Expr, Name, Op, Type};
use crate::policy::{self, AccessKind, Shape, Shapes, Stride};

/// Loads that differ by constant offsets alone: their buffer, what varies by lane, and the rest of the index.
pub type Family = (Name, Expr, Linear);

impl<'ctx> Emitter<'_, 'ctx> {
    /// The family of a load that goes lane by lane, and its offset there.
    pub fn family(&mut self, buffer: Name, ty: Type, index: &Expr) -> Option<(Family, i64)> {
        if ty.is_scalar() || ty.is_bool() || self.is_permuted(buffer, ty) {
            return None;
        }
        let (varying, offset) = self.peel(index);
        let (varying, offset) = match self.shape(&varying) {
            Shape::Irregular => (varying, offset),
            Shape::Ramp { base, stride }
                if ty.bytes() < 4 && self.load_kind(ty, Stride::of(&stride), None) == AccessKind::ByLane =>
            {
                (Expr::index(0).ramp(stride, ty.lanes), offset + base)
            }
            _ => return None,
        };
        let sum = Linear::of(&offset);
        Some(((buffer, varying, sum.filter(|_, _| true)), sum.constant))
    }

    fn is_permuted(&self, buffer: Name, ty: Type) -> bool {
        let data = self.unit.constants.get(&buffer);
        data.is_some_and(|data| policy::permuted_entries(self.target(), ty.bytes(), data.len()).is_some())
    }

    /// The load, if it has a family.
    pub fn load_with_neighbours(&mut self, buffer: Name, ty: Type, index: &Expr) -> Option<Value<'ctx>> {
        let (family, offset) = self.family(buffer, ty, index).filter(|_| self.masks.is_empty())?;
        let (&(least, most), per_word) = (self.families.get(&family)?, policy::gathered_together(ty.bytes()));
        let start = Some(offset - (offset - least) % per_word)
            .filter(|_| least < most && (least..=most).contains(&offset))?;
        let (b, run, (_, varying, rest)) = (self.b, per_word.min(most - start + 1), family);
        if run == 1 {
            let (base, offsets) = (self.base(buffer), self.whole_index(&(rest + least).to_expr(), &varying));
            return Some(self.gather(b.advance_by(base, ty, offset - least), offsets, ty, None));
        }
        let first = (rest + start).to_expr();
        // No load of the module has this type, or an index of this form.
        let key = Key::Value(Expr::new(
            Op::Load(buffer),
            Type::U32.with_lanes(ty.lanes),
            [&varying + &first, Expr::index(run)],
        ));
        let raw = self.recall(&key).unwrap_or_else(|| {
            let (base, offsets) = (self.base(buffer), self.whole_index(&first, &varying));
            let raw = self.gather_runs(base, offsets, ty.element(), run, None).raw;
            self.remember(key, raw);
            raw
        });
        let words = Value { raw, ty: Type::U32.with_lanes(ty.lanes) };
        Some(b.cast(b.shift_right(words, b.int(words.ty, (offset - start) * i64::from(ty.bits))), ty))
    }

    /// A word for each lane, whose low end is the `run` of elements at its offset. It reads only within the
    /// aligned words that hold those, and such a word never straddles a page.
    pub fn gather_runs(
        &mut self,
        base: Address<'ctx>,
        offsets: Value<'ctx>,
        element: Type,
        run: i64,
        mask: Mask<'ctx>,
    ) -> Value<'ctx> {
        let (b, words) = (self.b, Type::U32.with_lanes(offsets.ty.lanes));
        let (per_word, size_log) =
            (policy::gathered_together(element.bytes()), element.bytes().ilog2().into());
        if run == per_word {
            return self.gather_in_steps(base, element, offsets, words, mask);
        }
        let location = built(b.llvm.build_ptr_to_int(base.pointer, b.context.i32_type(), ""));
        let location =
            b.shift_right(Value { raw: location.into(), ty: Type::I32 }, b.int(Type::I32, size_log));
        let each = |value: i64| b.int(offsets.ty, value);
        let skew = b.and(b.add(offsets, b.splat(location, words.lanes)), each(per_word - 1));
        let back = b.select(b.compare(Op::Le, skew, each(per_word - run)), skew, each(0));
        let loaded = self.gather_in_steps(base, element, b.sub(offsets, back), words, mask);
        b.shift_right(loaded, b.shift_left(back, 3 + size_log))
    }
}
