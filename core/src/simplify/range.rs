//! Constant bounds on integer expressions, found operator by operator.

use smallvec::SmallVec;

use super::{Linear, Simplifier, expand};
use crate::ir::{Expr, Field, Intrinsic, Op, Reduction, Type};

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
    /// Constant bounds on an integer expression; its type's, if nothing better is known.
    pub fn range(&mut self, e: &Expr) -> Range {
        self.summary(e).range
    }

    /// The range of `e` if those of its operands are as given.
    pub fn range_given(&mut self, e: &Expr, operands: &[Range]) -> Range {
        let exact = of_operands(e, operands).or_else(|| expand(e).map(|plain| self.range(&plain)));
        within_type(exact, e.ty())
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
            let ranges: SmallVec<[Range; 3]> = args.iter().map(|arg| arg.range).collect();
            summary.range = self.range_given(e, &ranges);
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
        let constant = i128::from(sum.constant);
        sum.terms().fold((constant, constant), |(min, max), (atom, factor)| {
            let (low, high) = product(self.range(atom), (factor.into(), factor.into()));
            (min + low, max + high)
        })
    }
}

/// What is left of an exact range once the result is stored in `ty`.
fn within_type(exact: Option<Range>, ty: Type) -> Range {
    let (least, greatest) = (ty.min_value(), ty.max_value());
    match exact {
        Some((min, max)) if ty.never_wraps() || (ty.holds(min) && ty.holds(max)) => {
            (min.clamp(least, greatest), max.clamp(least, greatest))
        }
        _ => (least, greatest),
    }
}

/// The range of `e` before any wrapping, given those of its operands.
fn of_operands(e: &Expr, ranges: &[Range]) -> Option<Range> {
    use Intrinsic::{Abs, Absd, BitAnd, BitOr, BitXor, Mux, PromiseClamped, ShiftLeft, ShiftRight};
    let ty = e.ty();
    let from_float = e.args().first().is_some_and(|arg| arg.ty().is_float());
    let is_amount = |(min, max): Range| min >= 0 && max < ty.bits.into();
    Some(match (e.op(), ranges) {
        _ if from_float => return None,
        (Op::Field(_, Field::Extent, _), _) => (0, ty.max_value()),
        (Op::Cast, &[(min, max)]) if ty.holds(min) && ty.holds(max) => (min, max),
        (Op::Add, &[a, b]) => (a.0 + b.0, a.1 + b.1),
        (Op::Sub, &[a, b]) => (a.0 - b.1, a.1 - b.0),
        (Op::Mul, &[a, b]) => product(a, b),
        (Op::Div, &[a, b]) if b.0 > 0 || b.1 < 0 => corners(a, b, i128::div_euclid),
        (Op::Div, &[a, b]) if a.0 >= 0 && b.0 >= 0 => (0, a.1),
        (Op::Div, &[a, _]) => (-magnitude(a), magnitude(a)),
        (Op::Mod, &[a, b]) => (0, (magnitude(b) - 1).clamp(0, if a.0 >= 0 { a.1 } else { i128::MAX })),
        (Op::Min, &[a, b]) => (a.0.min(b.0), a.1.min(b.1)),
        (Op::Max, &[a, b]) => (a.0.max(b.0), a.1.max(b.1)),
        (Op::Ramp, &[base, stride]) => {
            let (low, high) = product(stride, (0, i128::from(ty.lanes) - 1));
            (base.0 + low, base.1 + high)
        }
        (Op::Reduce(Reduction::Add), &[a]) => {
            let run = i128::from(e.args()[0].lanes() / ty.lanes);
            product(a, (run, run))
        }
        (Op::Select | Op::Intrinsic(Mux), [_, values @ ..])
        | (Op::Broadcast | Op::Slice { .. } | Op::Interleave | Op::Concat, values)
        | (Op::Reduce(Reduction::Min | Reduction::Max), values) => {
            values.iter().copied().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?
        }
        (Op::Intrinsic(PromiseClamped), &[(min, max), low, high]) => {
            let min = low.0.clamp(min, max);
            (min, high.1.clamp(min, max))
        }
        (Op::Intrinsic(hint), &[value, ..]) if hint.is_hint() => value,
        (Op::Intrinsic(BitAnd), &[a, b]) => (0, [a, b].iter().filter(|r| r.0 >= 0).map(|r| r.1).min()?),
        (Op::Intrinsic(BitOr | BitXor), &[a, b]) if a.0 >= 0 && b.0 >= 0 => {
            (0, (a.1.max(b.1) as u128 + 1).next_power_of_two() as i128 - 1)
        }
        (Op::Intrinsic(ShiftRight), &[a, b]) if is_amount(b) => corners(a, b, |a, b| a >> b),
        // Bits shifted out of an i32 are lost, not undefined.
        (Op::Intrinsic(ShiftLeft), &[a, b]) if is_amount(b) => {
            Some(product(a, (1 << b.0, 1 << b.1))).filter(|&(min, max)| ty.holds(min) && ty.holds(max))?
        }
        (Op::Intrinsic(Abs), &[a]) => (0, magnitude(a)),
        (Op::Intrinsic(Absd), &[a, b]) => (0, magnitude((a.0 - b.1, a.1 - b.0))),
        (
            Op::Intrinsic(Intrinsic::Popcount | Intrinsic::CountLeadingZeros | Intrinsic::CountTrailingZeros),
            _,
        ) => (0, ty.bits.into()),
        _ => return None,
    })
}

fn magnitude((min, max): Range) -> i128 {
    min.abs().max(max.abs())
}

fn product(a: Range, b: Range) -> Range {
    // Far beyond any type, yet safe to add up.
    const HUGE: i128 = 1 << 100;
    corners(a, b, |a, b| a.saturating_mul(b).clamp(-HUGE, HUGE))
}

/// The range of a function that is monotonic in each operand.
fn corners(a: Range, b: Range, f: impl Fn(i128, i128) -> i128) -> Range {
    let values = [f(a.0, b.0), f(a.0, b.1), f(a.1, b.0), f(a.1, b.1)];
    values.into_iter().fold((i128::MAX, i128::MIN), |(min, max), value| (min.min(value), max.max(value)))
}
