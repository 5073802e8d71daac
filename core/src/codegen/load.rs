//! Loads, by the shape of their index. None reads outside the span of elements that are needed.

use itertools::Itertools;

use super::builder::{Address, Value, built};
use super::emitter::Emitter;
use super::lanes::Mask;
use crate::analysis::Linear;
use crate::ir::{Expr, Name, Op, Stmt, Type, visit_all, with_stack};
use crate::policy::{self, AccessKind, Clamped, Shape, Shapes, Stride};
use crate::target::Profile;

/// How many elements are known to exist on each side of those that a load needs.
#[derive(Clone, Copy, Default)]
struct Margins {
    before: i64,
    after: i64,
}

/// The indices from `start * stride` on of the elements that fill `lanes`, where the first run lacks `phase` lanes.
fn stretched_from(start: Expr, phase: i64, run: i64, stride: &Expr, lanes: u16) -> Expr {
    (start * stride).ramp(stride, ((phase + i64::from(lanes) - 1) / run + 1) as u16)
}

impl<'ctx> Emitter<'_, 'ctx> {
    pub fn load(&mut self, buffer: Name, ty: Type, index: &Expr) -> Value<'ctx> {
        let mask = self.mask_for(buffer, ty.lanes);
        let shared = self.load_with_neighbours(buffer, ty, index);
        shared.unwrap_or_else(|| self.load_at(buffer, ty.element(), &Expr::index(0), index, mask))
    }

    /// Loads at a scalar `offset` plus `index`.
    fn load_at(
        &mut self,
        buffer: Name,
        element: Type,
        offset: &Expr,
        index: &Expr,
        mask: Mask<'ctx>,
    ) -> Value<'ctx> {
        let (b, ty) = (self.b, element.with_lanes(index.lanes()));
        if ty.is_scalar() {
            return b.load(self.address(buffer, element, &(offset + index)), ty);
        }
        let (index, peeled) = self.peel(index);
        let offset = offset + peeled;
        match self.shape(&index) {
            Shape::Uniform(scalar) => {
                b.splat(self.load_at(buffer, element, &offset, &scalar, None), ty.lanes)
            }
            Shape::Ramp { base, stride } => {
                let start = &offset + base;
                let (first, margins) =
                    (self.address(buffer, element, &start), self.margins(buffer, &start, &index));
                self.load_ramp(first, ty, &stride, mask, margins)
            }
            Shape::Parts(op, parts) if mask.is_none() => {
                let load = |part| with_stack(|| self.load_at(buffer, element, &offset, part, None));
                let parts = parts.iter().map(load).collect_vec();
                if op == Op::Concat { b.concat(&parts) } else { b.interleave(&parts) }
            }
            Shape::Stretched { base, run, stride }
                if let fraction = Stride::fraction(&self.sum(&base), run)
                    && self.load_kind(ty, fraction, mask) == AccessKind::Stretched =>
            {
                self.load_stretched(buffer, ty, &offset, (&base, run, &stride))
            }
            Shape::Clamped(clamped) => {
                let clamped = self.with_saturated_ends(clamped);
                self.load_clamped(buffer, ty, &offset, &clamped, mask)
            }
            _ if let Some(entries) = self.permute(buffer, ty, &offset, &index) => entries,
            _ => {
                let (base, offsets) = match mask {
                    None => self.anchored(buffer, ty, &offset, &index),
                    Some(_) => (self.base(buffer), self.whole_index(&offset, &index)),
                };
                self.gather(base, offsets, ty, mask)
            }
        }
    }

    pub fn load_kind(&self, ty: Type, stride: Stride, mask: Mask<'ctx>) -> AccessKind {
        policy::load_kind(self.target(), Profile::LOOPWRIGHT, ty, stride, mask.is_some())
    }

    fn load_ramp(
        &mut self,
        first: Address<'ctx>,
        ty: Type,
        stride: &Expr,
        mask: Mask<'ctx>,
        margins: Margins,
    ) -> Value<'ctx> {
        let (b, lanes) = (self.b, i64::from(ty.lanes));
        match self.load_kind(ty, Stride::of(stride), mask) {
            AccessKind::Dense | AccessKind::Strided(_) if let Some(stride @ ..0) = stride.as_i64() => {
                let last = b.advance_by(first, ty, stride * (lanes - 1));
                b.reverse(self.load_ramp(
                    last,
                    ty,
                    &Expr::index(-stride),
                    mask.map(|mask| b.reverse(mask)),
                    margins,
                ))
            }
            AccessKind::Dense => self.load_dense(first, ty, mask),
            AccessKind::Strided(stride) if mask.is_none() && stride <= lanes => {
                self.load_strided(first, ty, stride, margins)
            }
            AccessKind::Strided(stride) => {
                let spread = self.spread_mask(mask, ty.lanes, stride);
                b.slice(
                    self.load_dense(first, ty.with_lanes(spread.ty.lanes), Some(spread)),
                    0,
                    stride,
                    ty.lanes,
                )
            }
            _ if self.loads_beat_gathers(ty, mask) => {
                let step = self.wide_value(stride);
                let elements = std::iter::successors(Some(first), |&at| Some(b.advance(at, ty, step)));
                b.assemble(&elements.take(ty.lanes.into()).map(|at| b.load(at, ty.element())).collect_vec())
            }
            _ => {
                let offsets = self.value(&Expr::index(0).ramp(stride, ty.lanes));
                self.gather(first, offsets, ty, mask)
            }
        }
    }

    /// Loads `stride` whole vectors, of which the last is moved back until it is within the margin.
    /// Loads of the other phases of the same elements make the same vectors, which LLVM then shares.
    fn load_strided(&mut self, first: Address<'ctx>, ty: Type, stride: i64, margins: Margins) -> Value<'ctx> {
        let (b, lanes, phase) = (self.b, i64::from(ty.lanes), margins.before % stride);
        let (last_start, overlap) = ((stride - 1) * lanes, (stride - 1 - phase - margins.after).max(0));
        let lead = phase + overlap;
        if lead <= margins.before {
            // LLVM has shorter shuffles for one wide load, and would cut a narrower one out of it by scalar shifts.
            let all = b.load(b.advance_by(first, ty, -lead), ty.with_lanes((stride * lanes) as u16));
            return b.slice(all, lead, stride, ty.lanes);
        }
        let moved = |position: i64| if position >= last_start { overlap } else { 0 };
        let starts = (0..stride).map(|part| part * lanes).map(|start| start - moved(start) - phase);
        let parts = starts.map(|start| b.load(b.advance_by(first, ty, start), ty)).collect_vec();
        let positions = (0..lanes).map(|lane| phase + lane * stride);
        b.shuffle_all(&parts, positions.map(|position| (position + moved(position)) as usize))
    }

    /// Notes which elements the strided loads and the gathers of `stmts` touch. All of those statements must run.
    pub fn survey_loads(&mut self, stmts: &[Stmt]) {
        self.touched.clear();
        self.families.clear();
        if !self.masks.is_empty() {
            return;
        }
        let written = stmts.iter().filter_map(|stmt| match stmt {
            Stmt::Store { buffer, .. } => Some(Op::Load(*buffer)),
            _ => None,
        });
        let written = written.unique().collect_vec();
        visit_all(stmts.iter().flat_map(Stmt::exprs), |e| {
            if let (Op::Load(buffer), [index]) = e.view()
                && let Some((family, offset)) = self.family(buffer, e.ty(), index)
                && !index.any(|e| written.contains(&e.op()))
            {
                self.families.entry(family).or_default().insert(offset);
            }
            if let (Op::Load(buffer), [index]) = e.view()
                && let Some((start, ramp)) = self.distinct_elements(index)
                && let Some((terms, least, most)) = self.footprint(&start, &ramp)
            {
                let range = self.touched.entry((buffer, terms)).or_insert((least, most));
                *range = (range.0.min(least), range.1.max(most));
            }
            e.reads_memory()
        });
    }

    /// Where the elements at `index` start, and a ramp with a lane for each, if they are evenly spread.
    fn distinct_elements(&mut self, index: &Expr) -> Option<(Expr, Expr)> {
        let (varying, offset) = self.peel(index);
        let ramp = match self.shape(&varying) {
            Shape::Ramp { .. } => varying,
            Shape::Stretched { base, run, stride } => {
                let phase = self.phase(&base, run)?;
                stretched_from(base / run, phase, run, &stride, index.lanes())
            }
            _ => return None,
        };
        (ramp.op() == Op::Ramp).then(|| (offset + &ramp.args()[0], ramp))
    }

    /// `base % run`, if that is a constant.
    fn phase(&mut self, base: &Expr, run: i64) -> Option<i64> {
        let sum = self.sum(base);
        let is_known = matches!(Stride::fraction(&sum, run), Stride::Fraction { knows_phase: true, .. });
        is_known.then(|| sum.constant.rem_euclid(run))
    }

    /// The variable part of a strided `ramp` from `start`, and the least and greatest offsets from that.
    fn footprint(&mut self, start: &Expr, ramp: &Expr) -> Option<(Linear, i64, i64)> {
        let stride = ramp.args()[1].as_i64().filter(|stride| stride.abs() > 1 && !start.reads_memory())?;
        let (sum, span) = (self.sum(start), stride * i64::from(ramp.lanes() - 1));
        Some((sum.filter(|_, _| true), sum.constant + span.min(0), sum.constant + span.max(0)))
    }

    fn margins(&mut self, buffer: Name, start: &Expr, ramp: &Expr) -> Margins {
        let margins = self.footprint(start, ramp).and_then(|(terms, least, most)| {
            let &(low, high) = self.touched.get(&(buffer, terms))?;
            Some(Margins { before: (least - low).max(0), after: (high - most).max(0) })
        });
        margins.unwrap_or_default()
    }

    /// The mask of a dense access that touches what a strided one with `mask` does.
    pub fn spread_mask(&self, mask: Mask<'ctx>, lanes: u16, stride: i64) -> Value<'ctx> {
        let (b, ty) = (self.b, Type::BOOL.with_lanes(lanes * stride as u16));
        let wanted = b.by_lane(ty, |lane| (lane % stride == 0).into());
        let repeat = |mask| b.shuffle(mask, (0..ty.lanes.into()).map(|lane| lane / stride as usize));
        mask.map_or(wanted, |mask| b.and(repeat(mask), wanted))
    }

    /// Loads at `(base + lane) / run * stride`, where each element fills a run of lanes.
    fn load_stretched(
        &mut self,
        buffer: Name,
        ty: Type,
        offset: &Expr,
        (base, run, stride): (&Expr, i64, &Expr),
    ) -> Value<'ctx> {
        let (b, lanes) = (self.b, i64::from(ty.lanes));
        let repeated = |this: &mut Self, start: Expr, phase: i64| {
            let distinct = stretched_from(start, phase, run, stride, ty.lanes);
            let elements = this.load_at(buffer, ty.element(), offset, &distinct, None);
            b.shuffle(elements, (0..lanes).map(|lane| ((phase + lane) / run) as usize))
        };
        if let Some(phase) = self.phase(base, run) {
            return repeated(self, base / run, phase);
        }
        // Whatever the phase, a lane has the element that it would have at phase zero, or the next.
        let (early, late) =
            (repeated(self, base / run, 0), repeated(self, (base + (run.min(lanes) - 1)) / run, 0));
        let phase = b.splat(self.value(&(base % run)), ty.lanes);
        b.select(b.compare(Op::Lt, phase, b.by_lane(phase.ty, |lane| run - lane % run)), early, late)
    }

    /// A masked load of the lanes that are inside, and the two edges for the rest.
    fn load_clamped(
        &mut self,
        buffer: Name,
        ty: Type,
        offset: &Expr,
        index: &Clamped,
        mask: Mask<'ctx>,
    ) -> Value<'ctx> {
        let (b, ramp) = (self.b, index.base.ramp(index.stride, ty.lanes));
        let [below, above] = [ramp.lt(&index.first), ramp.gt(&index.last)].map(|e| self.value(&e));
        let [low, high] = [(&index.first, below), (&index.last, above)].map(|(edge, users)| {
            let mut address = self.address(buffer, ty, &(offset + edge));
            if let Some(mask) = mask {
                // An edge that no lane needs may not exist.
                let needed = b.reduce("or", b.and(mask, users)).raw.into_int_value();
                let pointer = b.llvm.build_select(needed, address.pointer, self.slot(0, ty).pointer, "");
                address.pointer = built(pointer).into_pointer_value();
            }
            b.splat(b.load(address, ty.element()), ty.lanes)
        });
        let inside = b.and(b.not(below), b.not(above));
        let first = self.address(buffer, ty, &(offset + &index.base));
        let wanted = mask.map_or(inside, |mask| b.and(mask, inside));
        let middle = self.load_ramp(first, ty, &Expr::index(index.stride), Some(wanted), Margins::default());
        b.select(below, low, b.select(above, high, middle))
    }
}
