//! Filters as users write them. The language and the builder are two fronts to this.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Border, Direction, Expansion, Filter, MAX_ORDER, MAX_SCANS, Scan, Tiles, folded};
use crate::diagnostic::{Diagnostic, refuse};
use crate::ir::{Expr, Intrinsic, Name, Scalar, Type};
use crate::pipeline::check;
use crate::pipeline::draft::{Draft, Interval};
use crate::pipeline::typed::Number;

type Checked<T> = Result<T, Diagnostic>;

/// Some scans along one dimension. `N` is how a number is written.
#[derive(Clone, Debug)]
pub enum Design<N = Number> {
    Scan {
        direction: Direction,
        feedforward: Vec<N>,
        feedback: Vec<N>,
    },
    /// `b0, b1, b2, a1, a2` for each section, where the feedback is subtracted.
    Biquads(Vec<N>),
    /// With this standard deviation.
    Gaussian(N),
    /// A running sum that starts afresh in each block of so many points.
    BlockSum {
        direction: Direction,
        width: N,
    },
}

/// A direction, the feedforward coefficients and the feedback ones.
type Coefficients = (Direction, Vec<Expr>, Vec<Expr>);

impl Design {
    fn coefficients(&self, ty: Type) -> Checked<Vec<Coefficients>> {
        // Poles near 1 need more digits than an f32 has.
        let ty = if ty.is_float() { Type::F64 } else { ty };
        let typed =
            |numbers: &[Number]| numbers.iter().map(|it| coefficient(it, ty)).collect::<Checked<Vec<_>>>();
        match self {
            Design::Scan { direction, feedforward, feedback } => {
                Ok(vec![(*direction, typed(feedforward)?, typed(feedback)?)])
            }
            Design::BlockSum { direction, .. } => {
                Ok(vec![(*direction, vec![Expr::int(ty, 1)], vec![Expr::int(ty, 1)])])
            }
            Design::Biquads(numbers) if numbers.is_empty() || !numbers.len().is_multiple_of(5) => {
                refuse!("each biquad takes b0, b1, b2, a1 and a2, but there are {} numbers", numbers.len())
            }
            Design::Biquads(numbers) => {
                let negated = |a: &Expr| folded(&(Expr::int(ty, 0) - a));
                let section = |all: &[Expr]| {
                    (Direction::Causal, all[..3].into(), all[3..].iter().map(negated).collect())
                };
                Ok(typed(numbers)?.chunks(5).map(section).collect())
            }
            Design::Gaussian(_) if !ty.is_float() => {
                Err(Diagnostic::error(format!("a Gaussian needs floats, but the source is {ty}"))
                    .help("filter a Func that casts it to f32"))
            }
            Design::Gaussian(sigma) => {
                let (gain, feedback) = gaussian(&coefficient(sigma, ty)?);
                Ok([Direction::Causal, Direction::Anticausal]
                    .map(|way| (way, vec![gain.clone()], feedback.clone()))
                    .into())
            }
        }
    }

    fn period(&self) -> Checked<Option<Expr>> {
        let Design::BlockSum { width, .. } = self else { return Ok(None) };
        let width = width.coordinate()?;
        check::uniform(&width, Type::I32, "a width")?;
        Ok(Some(width))
    }
}

/// `number` as a `ty`. Integers wrap.
fn coefficient(number: &Number, ty: Type) -> Checked<Expr> {
    let e = match *number {
        Number::Literal(value @ Scalar::Int(_)) => Expr::constant(ty, value),
        _ => number.beside(ty)?,
    };
    if e.ty().is_float() && !ty.is_float() {
        return Err(Diagnostic::error(format!("a filter of {ty} needs whole coefficients"))
            .help("filter a Func that casts the source to f32"));
    }
    check::uniform(&e, e.ty(), "a coefficient")?;
    Ok(folded(&e.cast(ty)))
}

/// The third-order design of Young, van Vliet and van Ginkel, for use in both directions.
fn gaussian(sigma: &Expr) -> (Expr, Vec<Expr>) {
    const REAL: f64 = 1.16680;
    const PAIR: [f64; 2] = [1.10783, 1.40586];
    let root = Expr::intrinsic(Intrinsic::Sqrt, Type::F64, [sigma * sigma * 0.490811 + 1.0]);
    let q = (root - 1.0) * 1.31564;
    // The poles are `q / (q + m)`, for the real `m` and for a complex one and its conjugate.
    let (pole, norm) = (&q / (&q + REAL), (&q + PAIR[0]) * (&q + PAIR[0]) + PAIR[1] * PAIR[1]);
    let (sum, product) = (&q * (&q + PAIR[0]) * 2.0 / &norm, &q * &q / &norm);
    let feedback = [&pole + &sum, (&pole * &sum + &product) * -1.0, &pole * &product].map(|a| folded(&a));
    // From the rounded feedback, so that a flat picture stays as it is.
    let gain = feedback.iter().fold(Expr::int(Type::F64, 1), |gain, a| gain - a);
    (folded(&gain), feedback.into())
}

impl Draft {
    /// Adds the filter `name`, with a design for each of some dimensions of `source` in turn. An input or a
    /// table has its own range in a dimension that `ranges` lacks.
    pub fn filter(
        &mut self,
        (name, source): (Name, Name),
        border: Border,
        ranges: Vec<(usize, Interval)>,
        designs: &[(usize, Design)],
    ) -> Checked<()> {
        let (ty, mut scans) = (self.sample_type(source)?, Vec::new());
        for &(dim, ref design) in designs {
            for (direction, feedforward, feedback) in design.coefficients(ty)? {
                scans.push(checked(Scan {
                    dim,
                    direction,
                    border,
                    feedforward,
                    feedback,
                    period: design.period()?,
                })?);
            }
        }
        if !(1..=MAX_SCANS).contains(&scans.len()) {
            refuse!("a filter has 1 to {MAX_SCANS} scans, not {}", scans.len());
        }
        let ranges = self.ranges(source, ranges, scans.iter().map(|scan| scan.dim))?;
        let filter =
            Filter { name, source, labels: self.source(source)?.labels(), element: ty, ranges, scans };
        let (pieces, result) = Expansion::new(&filter, &Tiles::new()).funcs();
        pieces.into_iter().map(|piece| piece.func).chain([result]).try_for_each(|func| self.add(func))?;
        self.declare_filter(filter);
        Ok(())
    }

    pub(super) fn sample_type(&self, source: Name) -> Checked<Type> {
        match self.source(source)?.types()[..] {
            [ty] if !ty.is_bool() => Ok(ty),
            _ => refuse!("a filter needs one number at each point, which `{source}` does not have"),
        }
    }

    /// The range of each of `dims`, which must include all that are `given`.
    pub(super) fn ranges(
        &self,
        source: Name,
        given: Vec<(usize, Interval)>,
        dims: impl Iterator<Item = usize>,
    ) -> Checked<BTreeMap<usize, Interval>> {
        let (labels, dims) = (self.source(source)?.labels(), dims.unique().collect_vec());
        if let Some(dim) = given.iter().map(|entry| entry.0).duplicates().next() {
            refuse!("the dimension `{}` is given twice", labels[dim]);
        }
        if let Some((dim, _)) = given.iter().find(|entry| !dims.contains(&entry.0)) {
            refuse!("the dimension `{}` has a range, but no scan", labels[*dim]);
        }
        let range = |dim: usize| match given.iter().find(|entry| entry.0 == dim) {
            Some(entry) => Ok(entry.clone()),
            None => self.own_bounds(source, dim).map(|own| (dim, own)),
        };
        dims.into_iter().map(range).collect()
    }
}

fn checked(scan: Scan) -> Checked<Scan> {
    if scan.feedforward.is_empty() {
        refuse!("a scan needs a feedforward coefficient");
    }
    if !(1..=MAX_ORDER).contains(&scan.order()) {
        refuse!("a scan reads 1 to {MAX_ORDER} earlier points, not {}", scan.order());
    }
    if scan.border == Border::Clamped && scan.period.is_some() {
        refuse!("a sum in blocks cannot have a clamped border");
    }
    if scan.border == Border::Clamped && scan.feedforward.len() > 1 {
        refuse!(
            "with a clamped border a scan has one feedforward coefficient, not {}",
            scan.feedforward.len()
        );
    }
    Ok(scan)
}
