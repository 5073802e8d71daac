//! Constant bounds on integer expressions, under what is known at a place in the program.

use smallvec::SmallVec;

use super::Simplifier;
use crate::analysis::{Linear, Undefined, ValueRange, is_index, transfer};
use crate::ir::Expr;

/// The least and the greatest value, over all lanes.
pub type Range = (i128, i128);

#[derive(Clone, Copy)]
pub(super) struct Summary {
    /// Meaningless for a float.
    pub range: Range,
    /// The innermost scope that declares one of the expression's variables.
    pub depth: usize,
}

impl Simplifier {
    /// Constant bounds on the defined values of an integer expression.
    pub fn range(&mut self, e: &Expr) -> Range {
        self.summary(e).range
    }

    pub(super) fn summary(&mut self, e: &Expr) -> Summary {
        if let Some(value) = e.as_int() {
            return Summary { range: (value, value), depth: 0 };
        }
        let home = self.home(e);
        if let Some(&summary) = self.scopes[home].summaries.get(e) {
            return summary;
        }
        self.at(home, |this| this.summarize(e, home))
    }

    fn summarize(&mut self, e: &Expr, home: usize) -> Summary {
        let args: SmallVec<[Summary; 3]> = e.args().iter().map(|arg| self.summary(arg)).collect();
        let declared =
            e.as_var().and_then(|var| self.scopes[..=home].iter().rposition(|s| s.var == Some(var)));
        let depth = args.iter().map(|arg| arg.depth).chain(declared).max().unwrap_or(0);
        let mut summary = Summary { range: (0, 0), depth };
        if e.ty().is_integer() {
            let is_widened = is_index(e);
            // Nothing is concluded from floats, since they need not be rounded as written.
            let range = |(arg, Summary { range, .. }): (&Expr, Summary)| match arg.ty().is_float() {
                true => ValueRange::of_type(arg.ty()),
                false if is_widened => ValueRange::integers(range.0, range.1),
                false => {
                    let [min, max] =
                        [range.0, range.1].map(|it| it.clamp(arg.ty().min_value(), arg.ty().max_value()));
                    ValueRange::integers(min, max)
                }
            };
            let operands: SmallVec<[ValueRange; 3]> = e.args().iter().zip(args).map(range).collect();
            let undefined = if is_widened { Undefined::Widened } else { Undefined::Ignored };
            summary.range = transfer(e, &operands, undefined).as_integers();
        }
        // Remembered first, since an inequality on `e` may mention it inside another atom.
        self.scopes[home].summaries.insert(e.clone(), summary);
        for sum in self.inequalities_on(e) {
            let (factor, (rest, _)) =
                (sum.coefficient(e), self.range_of_sum(&sum.replace(e, &Expr::index(0))));
            let limit = (-rest).div_euclid(factor.abs().into());
            let (min, max) = summary.range;
            // Facts contradict each other in dead code, where any range will do but an inverted one.
            summary.range =
                if factor > 0 { (min, limit.clamp(min, max)) } else { ((-limit).clamp(min, max), max) };
            self.scopes[home].summaries.insert(e.clone(), summary);
        }
        summary
    }

    pub(super) fn range_of_sum(&mut self, sum: &Linear) -> Range {
        // Far beyond any type, yet safe to add up.
        const HUGE: i128 = 1 << 100;
        let constant = i128::from(sum.constant);
        sum.terms().fold((constant, constant), |(min, max), (atom, factor)| {
            let ends: [i128; 2] = self.range(atom).into();
            let [a, b] = ends.map(|end| end.saturating_mul(factor.into()).clamp(-HUGE, HUGE));
            (min + a.min(b), max + a.max(b))
        })
    }
}
