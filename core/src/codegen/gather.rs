//! Gathers at constant distances from one another, as of the channels of a pixel.
//!
//! They share their lanes' addresses. Narrow elements that lie side by side share one load per lane too.

use itertools::Itertools;

use super::builder::{Address, Value, built, stored};
use super::emitter::{Emitter, Key};
use super::lanes::Mask;
use crate::analysis::Linear;
use crate::ir::{Expr, Kind, Name, Op, Type};
use crate::policy::{self, AccessKind, FUEL, Shape, Shapes, Stride};

/// Loads that differ by constant offsets alone: their buffer, what varies by lane, and the rest of the index.
pub type Family = (Name, Expr, Linear);

/// Members of a family that fit in one word.
#[derive(Clone, Copy, PartialEq)]
struct Run {
    start: i64,
    length: i64,
}

impl Run {
    /// No load of the module has an index of this form.
    fn key(self, (buffer, varying, rest): &Family) -> Key {
        let index = [varying + (rest.clone() + self.start).to_expr(), Expr::index(self.length)];
        Key::Value(Expr::new(Op::Load(*buffer), Type::U32.with_lanes(varying.lanes()), index))
    }
}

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
        let members = self.families.get(&family).filter(|members| members.contains(&offset))?.clone();
        let (least, most, per_word) =
            (*members.first()?, *members.last()?, policy::gathered_together(ty.bytes()));
        let run_at = |offset: i64| {
            let start = offset - (offset - least) % per_word;
            Run {
                start,
                length: members.range(start..start + per_word).last().map_or(1, |last| last - start + 1),
            }
        };
        let (b, run) = (self.b, run_at(offset));
        let may_be_near = policy::has_windows(self.target(), ty) && self.is_one_coordinate(&family.1, FUEL);
        if !may_be_near && run.length == 1 {
            let (base, offsets) = (least < most)
                .then(|| self.anchored(buffer, ty, &(family.2 + least).to_expr(), &family.1))?;
            return Some(self.gather(b.advance_by(base, ty, offset - least), offsets, ty, None));
        }
        if self.recall(&run.key(&family)).is_none() {
            let runs =
                if may_be_near { members.iter().map(|&it| run_at(it)).dedup().collect() } else { vec![run] };
            for (run, words) in runs.iter().zip(self.load_runs(&family, ty.element(), &runs, may_be_near)) {
                self.remember(run.key(&family), words.raw);
            }
        }
        let words = Value { raw: self.recall(&run.key(&family))?, ty: Type::U32.with_lanes(ty.lanes) };
        let bits = b.shift_right(words, b.int(words.ty, (offset - run.start) * i64::from(ty.bits)));
        Some(b.reinterpret(b.cast(bits, ty.with_kind(Kind::UInt)), ty))
    }

    /// Whether `index` is along one dimension with a small stride, and does not depend on the values of samples.
    fn is_one_coordinate(&self, index: &Expr, fuel: u32) -> bool {
        let is_smooth = |e: &Expr| {
            let is_sample = |e: &Expr| matches!(e.op(), Op::Load(_)) && e.ty().element() != Type::I32;
            !e.any(|e| e.ty().is_vector() && is_sample(e))
        };
        match self.resolve(index).view() {
            (Op::Mul, [coordinate, stride]) if fuel > 0 => {
                stride.as_i64().is_some_and(|it| (1..=policy::MOST_SHUFFLED_STRIDE).contains(&it))
                    && self.is_one_coordinate(coordinate, fuel - 1)
            }
            (Op::Add | Op::Sub, [a, b]) if [a, b].iter().all(|it| self.uniform(it).is_none()) => false,
            (Op::Ramp | Op::Mul, _) => false,
            _ => is_smooth(self.resolve(index)),
        }
    }

    /// The words of each of `runs`. One test chooses between windows and gathers for all.
    fn load_runs(
        &mut self,
        family: &Family,
        element: Type,
        runs: &[Run],
        may_be_near: bool,
    ) -> Vec<Value<'ctx>> {
        let (b, (buffer, varying, rest), least) = (self.b, family, runs[0].start);
        let (base, offsets) =
            (self.base(*buffer), self.whole_index(&(rest.clone() + least).to_expr(), varying));
        let base_of = |run: &Run| b.advance_by(base, element, run.start - least);
        let gather = |this: &mut Self| {
            runs.iter()
                .map(|run| this.gather_runs(base_of(run), offsets, element, run.length, None))
                .collect()
        };
        if !may_be_near {
            return gather(self);
        }
        let windows =
            runs.iter().map(|run| self.windows(base_of(run), offsets, element, run.length)).collect_vec();
        let suffice = windows.iter().flatten().fold(b.int(Type::BOOL, 1), |all, it| b.and(all, it.suffices));
        b.choose_all(suffice, |are_near| match are_near {
            true => (windows.iter())
                .map(|parts| b.concat(&parts.iter().map(|it| self.load_window(it)).collect_vec()))
                .collect(),
            false => gather(self),
        })
    }

    /// How many elements lie between the start of an aligned word and each of those at `offsets`.
    pub fn place_in_word(&self, base: Address<'ctx>, offsets: Value<'ctx>, element: Type) -> Value<'ctx> {
        let b = self.b;
        let location = built(b.llvm.build_ptr_to_int(base.pointer, b.context.i32_type(), ""));
        let location = Value { raw: location.into(), ty: Type::I32 };
        let location = b.shift_right(location, b.int(Type::I32, element.bytes().ilog2().into()));
        let last = b.int(offsets.ty, policy::gathered_together(element.bytes()) - 1);
        b.and(b.add(offsets, b.splat(location, offsets.ty.lanes)), last)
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
        let per_word = policy::gathered_together(element.bytes());
        if run == per_word {
            return self.gather_in_steps(base, element, offsets, words, mask);
        }
        let (skew, each) =
            (self.place_in_word(base, offsets, element), |value: i64| b.int(offsets.ty, value));
        let back = b.select(b.compare(Op::Le, skew, each(per_word - run)), skew, each(0));
        let loaded = self.gather_in_steps(base, element, b.sub(offsets, back), words, mask);
        b.shift_right(loaded, b.shift_left(back, stored(element).bits.ilog2().into()))
    }
}
