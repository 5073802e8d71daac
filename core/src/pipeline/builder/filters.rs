//! Recursive filters, written in Rust.

use super::{Builder, Checked, Expr, Exprs, Func, Interval, Step, Var};
use crate::pipeline::filter::{Border, Design, Direction};

/// One or more scans along one dimension, for [`Builder::recursive_filter`]. Their coefficients may
/// depend on parameters.
#[derive(Clone, Debug)]
pub struct Scans(Var, Design<Expr>);

impl Scans {
    /// `y[i] = Σ feedforward[j] u[i - j] + Σ feedback[j] y[i - 1 - j]`.
    pub fn causal(along: Var, feedforward: impl Exprs, feedback: impl Exprs) -> Scans {
        Scans::one(along, Direction::Causal, feedforward.into_exprs(), feedback.into_exprs())
    }

    /// As [`Scans::causal`], from the last point to the first.
    pub fn anticausal(along: Var, feedforward: impl Exprs, feedback: impl Exprs) -> Scans {
        Scans::one(along, Direction::Anticausal, feedforward.into_exprs(), feedback.into_exprs())
    }

    /// A cascade with `b0, b1, b2, a1, a2` for each section, as in scipy: the feedback is subtracted.
    pub fn biquads(along: Var, coefficients: impl Exprs) -> Scans {
        Scans(along, Design::Biquads(coefficients.into_exprs()))
    }

    /// A causal and an anticausal scan of order three that together come close to a Gaussian.
    pub fn gaussian(along: Var, sigma: impl Into<Expr>) -> Scans {
        Scans(along, Design::Gaussian(sigma.into()))
    }

    fn one(along: Var, direction: Direction, feedforward: Vec<Expr>, feedback: Vec<Expr>) -> Scans {
        Scans(along, Design::Scan { direction, feedforward, feedback })
    }
}

impl Builder {
    /// Defines a Func that is `source` after each of `scans`. `ranges` pairs the dimensions of those with
    /// their ranges, which an input or a table need not be given.
    pub fn recursive_filter(
        &mut self,
        name: &str,
        source: Func,
        ranges: &[(Var, Interval)],
        scans: &[Scans],
        border: Border,
    ) -> Func {
        self.declare(name, |step| {
            let ranges = step.ranges(source, ranges)?;
            let designs = scans
                .iter()
                .map(|Scans(along, design)| Ok((step.dimension(source, *along)?, step.design(design)?)));
            let designs = designs.collect::<Checked<Vec<_>>>()?;
            Ok(step.draft.filter((step.owner, source.0), border, ranges, &designs)?)
        })
    }

    /// Defines a Func that sums `source` within `radius` of each point, along the dimensions of `ranges` and
    /// as far as those reach. If it is empty, an input or a table has all of its own.
    pub fn box_sum(
        &mut self,
        name: &str,
        source: Func,
        radius: impl Into<Expr>,
        ranges: &[(Var, Interval)],
    ) -> Func {
        self.declare(name, |step| {
            let (ranges, radius) = (step.ranges(source, ranges)?, step.number(&radius.into())?);
            Ok(step.draft.box_sum((step.owner, source.0), &radius, ranges)?)
        })
    }
}

impl Step<'_> {
    fn design(&mut self, design: &Design<Expr>) -> Checked<Design> {
        Ok(match design {
            Design::Scan { direction, feedforward, feedback } => Design::Scan {
                direction: *direction,
                feedforward: self.numbers(feedforward)?,
                feedback: self.numbers(feedback)?,
            },
            Design::Biquads(coefficients) => Design::Biquads(self.numbers(coefficients)?),
            Design::Gaussian(sigma) => Design::Gaussian(self.number(sigma)?),
            &Design::BlockSum { direction, ref width } => {
                Design::BlockSum { direction, width: self.number(width)? }
            }
        })
    }
}
