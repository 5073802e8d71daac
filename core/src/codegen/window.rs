//! Gathers whose lanes lie close together, as in a resize. Two dense loads and a permute then bring them all.
//!
//! How close they lie is often known only at run time, so the code tests it, and has a plain gather to fall back on.

use itertools::Itertools;

use super::builder::{Address, Value};
use super::emitter::Emitter;
use crate::ir::{Op, Type};
use crate::policy;

/// The aligned words from the element of one register's first lane to that of its last.
pub struct Window<'ctx> {
    first: Address<'ctx>,
    /// The number of the last word.
    last: Value<'ctx>,
    /// Of each lane's element, counted from the start of the first word.
    places: Value<'ctx>,
    element: Type,
    run: i64,
    /// Whether they hold the elements of all lanes, and fit in two registers.
    pub suffices: Value<'ctx>,
}

impl<'ctx> Emitter<'_, 'ctx> {
    /// For each register of `offsets`, the window of the `run` elements at each.
    pub fn windows(
        &self,
        base: Address<'ctx>,
        offsets: Value<'ctx>,
        element: Type,
        run: i64,
    ) -> Vec<Window<'ctx>> {
        let (b, lanes) = (self.b, self.target().vector_bytes() as u16 / 4);
        let per_word = policy::gathered_together(element.bytes());
        let window = |start: usize| {
            let offsets = b.window(offsets, start, lanes);
            let first = b.window(offsets, 0, 1);
            let skew = self.place_in_word(base, first, element);
            // As unsigned numbers, those before the first lane's are beyond the last.
            let distances = b.cast(b.sub(offsets, b.splat(first, lanes)), Type::U32);
            let (span, unsigned_skew) =
                (b.window(distances, usize::from(lanes) - 1, 1), b.cast(skew, Type::U32));
            let are_between = b.reduce("and", b.compare(Op::Le, distances, b.splat(span, lanes)));
            let room = b.sub(b.int(Type::U32, 2 * i64::from(lanes) * per_word - run), unsigned_skew);
            let end = b.add(b.add(span, unsigned_skew), b.int(Type::U32, run - 1));
            Window {
                first: b.advance(base, element, b.sub(first, skew)),
                last: b.shift_right(end, b.int(Type::U32, per_word.ilog2().into())),
                places: b.add(distances, b.splat(unsigned_skew, lanes)),
                element,
                run,
                suffices: b.and(are_between, b.compare(Op::Le, span, room)),
            }
        };
        (0..offsets.ty.lanes.into()).step_by(lanes.into()).map(window).collect()
    }

    /// A word for each lane, whose low end is its run of elements.
    pub fn load_window(&mut self, window: &Window<'ctx>) -> Value<'ctx> {
        let (b, ty) = (self.b, window.places.ty);
        let (both, each) = (Type::I32.with_lanes(2 * ty.lanes), |value: i64| b.int(ty, value));
        let last = b.splat(b.cast(window.last, Type::I32), both.lanes);
        let wanted = b.compare(Op::Le, b.by_lane(both, |lane| lane), last);
        let words = self.load_dense(window.first, ty.with_lanes(both.lanes), Some(wanted));
        let halves = [0, ty.lanes.into()].map(|start| b.window(words, start, ty.lanes));
        let per_word = policy::gathered_together(window.element.bytes());
        let positions = b.shift_right(window.places, each(per_word.ilog2().into()));
        let low = self.pick(halves, positions);
        if per_word == 1 {
            return low;
        }
        let bits = b.shift_left(b.and(window.places, each(per_word - 1)), window.element.bits.ilog2().into());
        match window.run {
            1 => b.shift_right(low, bits),
            _ => b.lanewise("llvm.fshr", &[self.pick(halves, b.add(positions, each(1))), low, bits]),
        }
    }

    /// The words of two registers at `positions`, which wrap around.
    fn pick(&self, [low, high]: [Value<'ctx>; 2], positions: Value<'ctx>) -> Value<'ctx> {
        let (b, ty) = (self.b, low.ty);
        let permute = |name: &str, args: &[Value<'ctx>]| {
            let raw = b.call(b.intrinsic(name, &[]), &args.iter().map(|arg| arg.raw).collect_vec());
            Value { raw, ty }
        };
        if ty.lanes == 16 {
            return permute("llvm.x86.avx512.vpermi2var.d.512", &[low, positions, high]);
        }
        let [low, high] = [low, high].map(|half| permute("llvm.x86.avx2.permd", &[half, positions]));
        let signs = b.cast(b.shift_left(positions, 28), Type::I32);
        b.select(b.compare(Op::Lt, signs, b.int(signs.ty, 0)), high, low)
    }
}
