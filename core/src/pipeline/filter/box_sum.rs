//! Sums over a box, in a time that does not depend on its size.

use itertools::Itertools;

use super::{Border, Design, Direction};
use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, Name, Type};
use crate::pipeline::draft::{Draft, Interval};
use crate::pipeline::typed::Number;
use crate::pipeline::{Func, check};

type Checked<T> = Result<T, Diagnostic>;

/// Any box this wide covers its whole range, and its width still fits an `i32`.
const LARGEST_RADIUS: i64 = 1 << 29;

/// A source, and how far from a point and within which ranges its samples are summed.
struct Boxes {
    source: Name,
    ty: Type,
    labels: Vec<Name>,
    radius: Expr,
    ranges: Vec<(usize, Interval)>,
}

impl Draft {
    /// Adds the Func `name`: the sum of `source` within `radius` of each point, and within `ranges`, along
    /// those dimensions.
    pub fn box_sum(
        &mut self,
        (name, source): (Name, Name),
        radius: &Number,
        ranges: Vec<(usize, Interval)>,
    ) -> Checked<()> {
        let (ty, radius) = (self.sample_type(source)?, radius.coordinate()?);
        check::uniform(&radius, Type::I32, "a radius")?;
        let labels = self.source(source)?.labels();
        let dims = if ranges.is_empty() {
            (0..labels.len()).collect_vec()
        } else {
            ranges.iter().map(|it| it.0).collect()
        };
        let ranges = self.ranges(source, ranges, dims.into_iter())?.into_iter().collect_vec();
        let boxes = Boxes { source, ty, labels, radius, ranges };
        if ty.is_float() && !boxes.ranges.is_empty() {
            self.by_blocks(name, boxes)
        } else {
            self.by_table(name, boxes)
        }
    }

    /// Differences of running sums. Those of integers are exact, even where the sums wrap.
    fn by_table(&mut self, name: Name, boxes: Boxes) -> Checked<()> {
        let Boxes { ty, labels, radius, ranges, .. } = &boxes;
        let (terms, table) = (format!("{name}_terms").into(), format!("{name}_table").into());
        let one = || vec![Number::int(1)];
        let sum = Design::Scan { direction: Direction::Causal, feedforward: one(), feedback: one() };
        self.add(Func::pure(terms, labels.clone(), vec![boxes.call(boxes.source)]))?;
        let sums = ranges.iter().map(|&(dim, _)| (dim, sum.clone())).collect_vec();
        self.filter((table, terms), Border::Zero, ranges.clone(), &sums)?;

        let value = ranges.iter().fold(boxes.call(table), |value, &(dim, ref range)| {
            let up_to = |at: Expr| {
                at.ge(&range.min).likely().select(value.substitute(labels[dim], &at), Expr::int(*ty, 0))
            };
            up_to(Expr::var(labels[dim]) + radius) - up_to(Expr::var(labels[dim]) - radius - 1)
        });
        self.define(name, labels.clone(), &[value.into()])
    }

    /// As van Herk does for maxima. Each dimension is cut into blocks as wide as the box, which so holds the end
    /// of one and the start of the next. Nothing is subtracted, so no sample affects a box that lacks it.
    fn by_blocks(&mut self, name: Name, boxes: Boxes) -> Checked<()> {
        let (mut source, zero) = (boxes.source, Expr::int(boxes.ty, 0));
        let radius = super::folded(&boxes.radius.clamp(0, LARGEST_RADIUS));
        let width = super::folded(&(&radius * 2 + 1));
        for (position, &(dim, ref range)) in boxes.ranges.iter().enumerate().rev() {
            let (label, at) = (boxes.labels[dim], Expr::var(boxes.labels[dim]));
            let (first, last) = (&at - &radius, &at + &radius);
            let mut partial = |role: &str, direction, at: &Expr| {
                let sums = format!("{name}_{role}_{label}").into();
                let design = Design::BlockSum { direction, width: width.clone().into() };
                self.filter((sums, source), Border::Zero, vec![(dim, range.clone())], &[(dim, design)])?;
                Ok::<_, Diagnostic>(boxes.call(sums).substitute(label, at))
            };
            let suffix = partial("suffix", Direction::Anticausal, &first)?;
            let prefix = partial("prefix", Direction::Causal, &last)?;

            // A box that is one whole block takes the prefix alone.
            let phase = (&first - &range.min) % &width;
            let has_suffix = first.ge(&range.min).and(first.le(range.max())).likely().and(phase.differs(0));
            let block_start = phase.equals(0).select(first.clone(), &last + 1 - &phase);
            let is_inside = last.ge(&range.min).and(last.le(range.max())).likely();
            let has_prefix = last.ge(&range.min).and(block_start.le(range.max()));
            let prefix = is_inside.select(prefix.clone(), has_prefix.select(prefix, zero.clone()));
            let value = has_suffix.select(suffix, zero.clone()) + prefix;
            source = if position == 0 { name } else { format!("{name}_sum_{label}").into() };
            self.define(source, boxes.labels.clone(), &[value.into()])?;
        }
        Ok(())
    }
}

impl Boxes {
    /// A Func with the type and the dimensions of the source, at the point itself.
    fn call(&self, func: Name) -> Expr {
        Expr::call(func, 0, self.ty, self.labels.iter().copied().map(Expr::var))
    }
}
