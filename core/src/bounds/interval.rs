//! Symbolic interval arithmetic.

use rustc_hash::FxHashMap;

use crate::ir::{Expr, Intrinsic, Name, Op, VarFilter, with_stack};
use crate::simplify::{Simplifier, expand};

/// A constant bound this large only reflects the limits of a wide type.
const USELESS: i128 = 1 << 28;

/// Inclusive scalar bounds on every lane of a value. `None` is no bound.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interval {
    pub min: Option<Expr>,
    pub max: Option<Expr>,
}

impl Interval {
    pub fn new(min: Expr, max: Expr) -> Interval {
        Interval { min: Some(min), max: Some(max) }
    }

    pub fn point(value: &Expr) -> Interval {
        Interval::new(value.clone(), value.clone())
    }

    pub fn as_point(&self) -> Option<&Expr> {
        self.min.as_ref().filter(|_| self.min == self.max)
    }

    fn both(&self) -> Option<(&Expr, &Expr)> {
        self.min.as_ref().zip(self.max.as_ref())
    }

    /// Through a function that never decreases.
    fn map(&self, mut f: impl FnMut(&Expr) -> Expr) -> Interval {
        Interval { min: self.min.as_ref().map(&mut f), max: self.max.as_ref().map(f) }
    }

    /// Through a function that never decreases in either operand.
    fn zip(&self, other: &Interval, f: impl Fn(&Expr, &Expr) -> Expr) -> Interval {
        Interval { min: combine(&self.min, &other.min, &f), max: combine(&self.max, &other.max, &f) }
    }

    fn flipped(&self) -> Interval {
        Interval { min: self.max.clone(), max: self.min.clone() }
    }

    fn union(&self, other: &Interval) -> Interval {
        Interval {
            min: combine(&self.min, &other.min, |a, b| a.min(b)),
            max: combine(&self.max, &other.max, |a, b| a.max(b)),
        }
    }

    /// Through a function that is monotonic in each operand, in an unknown direction.
    fn corners(&self, other: &Interval, f: impl Fn(&Expr, &Expr) -> Expr) -> Interval {
        let Some(((a, b), (c, d))) = self.both().zip(other.both()) else { return Interval::default() };
        let corners = [f(a, c), f(a, d), f(b, c), f(b, d)];
        corners.iter().fold(Interval::point(&corners[0]), |hull, corner| hull.union(&Interval::point(corner)))
    }

    fn magnitude(&self) -> Option<Expr> {
        self.both().map(|(min, max)| max.max(Expr::int(min.ty(), 0) - min))
    }
}

fn combine(a: &Option<Expr>, b: &Option<Expr>, f: impl Fn(&Expr, &Expr) -> Expr) -> Option<Expr> {
    Some(f(a.as_ref()?, b.as_ref()?))
}

/// Whether `mask` clears low bits alone.
fn rounds_down(mask: i64) -> bool {
    mask < 0 && mask.unsigned_abs().is_power_of_two()
}

/// Combines two bounds of which either would do.
fn tighter(a: &Option<Expr>, b: &Option<Expr>, op: Op) -> Option<Expr> {
    a.iter().chain(b).cloned().reduce(|a, b| a.binary(op, b))
}

/// Bounds expressions over some of their variables, over all lanes, and over anything in memory.
pub struct Intervals<'a> {
    simplifier: &'a mut Simplifier,
    scope: FxHashMap<Name, Interval>,
    /// Promises about these variables may be false where the results are used.
    doubted: Vec<Name>,
    keeps_limits: bool,
    filter: VarFilter,
    memo: FxHashMap<Expr, Interval>,
}

impl<'a> Intervals<'a> {
    /// Variables that are not in `scope` stay in the results.
    pub fn new(simplifier: &'a mut Simplifier, scope: impl IntoIterator<Item = (Name, Interval)>) -> Self {
        let scope: FxHashMap<Name, Interval> = scope.into_iter().collect();
        let filter = scope.keys().copied().collect();
        Intervals {
            simplifier,
            scope,
            doubted: Vec::new(),
            keeps_limits: false,
            filter,
            memo: FxHashMap::default(),
        }
    }

    /// For results that are used outside the guards on `vars`. None then holds a promise about them:
    /// where one is false, the interval is empty.
    pub fn doubting(self, vars: &[Name]) -> Self {
        Intervals {
            doubted: vars.to_vec(),
            filter: self.filter.union(vars.iter().copied().collect()),
            ..self
        }
    }

    /// For results that will be bounded again, over outer loops. The upper limit of a promise then
    /// stays in them even where it is redundant, since it may be the tighter bound there.
    pub fn keeping_limits(self) -> Self {
        Intervals { keeps_limits: true, ..self }
    }

    pub fn simplifier(&mut self) -> &mut Simplifier {
        self.simplifier
    }

    /// Simplified bounds on `e`.
    pub fn of(&mut self, e: &Expr) -> Interval {
        self.raw(e).map(|end| self.simplifier.expr(end))
    }

    fn raw(&mut self, e: &Expr) -> Interval {
        if !e.var_filter().may_meet(self.filter) && !e.reads_memory() && e.ty().is_scalar() && !e.has_undef()
        {
            return Interval::point(e);
        }
        if let Some(known) = self.memo.get(e) {
            return known.clone();
        }
        let mut interval = with_stack(|| self.node(e));
        if e.ty().is_integer() && interval.both().is_none() {
            let (min, max) = self.constant_range(e);
            let usable = |end: i128| (end.abs() < USELESS).then(|| Expr::int(e.ty().element(), end));
            interval = Interval {
                min: interval.min.or_else(|| usable(min)),
                max: interval.max.or_else(|| usable(max)),
            };
        }
        self.memo.insert(e.clone(), interval.clone());
        interval
    }

    /// Constant bounds on the integer `e`, from the intervals of its operands.
    fn constant_range(&mut self, e: &Expr) -> (i128, i128) {
        let mut of_operand = |arg: &Expr| {
            let (Interval { min, max }, (least, greatest)) = (self.raw(arg), self.simplifier.range(arg));
            let mut range = |end: Option<Expr>| {
                end.map(|end| self.simplifier.expr(&end)).map(|end| self.simplifier.range(&end))
            };
            let least = range(min).map_or(least, |(min, _)| min.clamp(least, greatest));
            (least, range(max).map_or(greatest, |(_, max)| max.clamp(least, greatest)))
        };
        let operands = if matches!(e.op(), Op::Call(..) | Op::Load(_)) { &[] } else { e.args() };
        let ranges: Vec<(i128, i128)> = operands.iter().map(&mut of_operand).collect();
        self.simplifier.range_given(e, &ranges)
    }

    fn node(&mut self, e: &Expr) -> Interval {
        match e.op() {
            Op::Var(name) => return self.scope.get(&name).cloned().unwrap_or_else(|| Interval::point(e)),
            Op::Call(..) | Op::Load(_) | Op::Intrinsic(Intrinsic::Undef) => return Interval::default(),
            _ => {}
        }
        let args: Vec<Interval> = e.args().iter().map(|arg| self.raw(arg)).collect();
        let points = args.iter().map(|arg| arg.as_point().cloned()).collect::<Option<Vec<Expr>>>();
        let is_doubted = e.op() == Op::Intrinsic(Intrinsic::PromiseClamped)
            && self.doubted.iter().any(|&var| e.mentions(var));
        match points {
            Some(points) if e.op().is_lanewise() && !is_doubted => {
                Interval::point(&Expr::new(e.op(), e.ty().element(), points))
            }
            _ => self.varying(e, &args),
        }
    }

    /// The bounds of an operation on intervals that are not all points.
    fn varying(&mut self, e: &Expr, args: &[Interval]) -> Interval {
        use Intrinsic::*;
        let ty = e.ty().element();
        let op = if let Op::Intrinsic(intrinsic) = e.op() {
            intrinsic.relaxed().unwrap_or(e.op())
        } else {
            e.op()
        };
        let unary = |end: &Expr| Expr::new(op, ty, [end.clone()]);
        match (op, args) {
            (Op::Min, [a, b]) => Interval { max: tighter(&a.max, &b.max, op), ..a.zip(b, |a, b| a.min(b)) },
            (Op::Max, [a, b]) => Interval { min: tighter(&a.min, &b.min, op), ..a.zip(b, |a, b| a.max(b)) },
            (Op::Select, [condition, a, b]) => match condition.as_point() {
                Some(condition) => a.zip(b, |a, b| condition.select(a.clone(), b.clone())),
                None => a.union(b),
            },
            (Op::Intrinsic(Mux), [_, values @ ..])
            | (Op::Broadcast | Op::Slice { .. } | Op::Interleave | Op::Concat, values) => {
                values[1..].iter().fold(values[0].clone(), |hull, value| hull.union(value))
            }
            (Op::Intrinsic(Likely), [value]) => value.clone(),
            (Op::Intrinsic(PromiseClamped | UnsafePromiseClamped), [value, low, high]) => {
                let stated = |end: &Option<Expr>| {
                    end.clone().filter(|end| end.as_int().is_none_or(|v| v.abs() < USELESS))
                };
                let (limit, min) = (stated(&high.max), tighter(&value.min, &stated(&low.min), Op::Max));
                let max = tighter(&value.max, &limit, Op::Min);
                let keeps_limits = self.keeps_limits;
                let mut is_needed = |limit: &Expr| {
                    let limit = self.simplifier.expr(limit);
                    !limit.var_filter().is_empty() && max.iter().any(|max| self.simplifier.expr(max) != limit)
                };
                let kept = limit.filter(|limit| keeps_limits && is_needed(limit));
                Interval {
                    min,
                    max: combine(&max, &kept, |max, limit| max.promise(None, Some(limit.clone()))).or(max),
                }
            }
            (Op::Cast, [value]) => self.cast(e, value),
            (Op::Div | Op::Intrinsic(ShiftRight), [a, b])
                if ty.is_integer() && self.is_nonnegative_point(b) =>
            {
                a.zip(b, |a, b| a.binary(op, b))
            }
            (Op::Mod, [_, b]) if ty.is_unsigned() => Interval { min: None, max: b.max.clone() },
            _ if let Some(plain) = expand(e) => self.raw(&plain),
            // What follows could wrap in a narrow or unsigned type, where constant ranges take over.
            _ if ty.is_integer() && !ty.never_wraps() => Interval::default(),
            (Op::Add, [a, b]) => a.zip(b, |a, b| a + b),
            (Op::Sub, [a, b]) => a.zip(&b.flipped(), |a, b| a - b),
            (Op::Mul, [a, b]) => self.product(a, b),
            (Op::Div, [a, b]) => self.quotient(a, b),
            (Op::Mod, [_, b]) => {
                let max = b.magnitude().map(|limit| if ty.is_float() { limit } else { (limit - 1).max(0) });
                Interval { min: (ty.is_integer() || self.sign(b) == Some(1)).then(|| Expr::int(ty, 0)), max }
            }
            (Op::Ramp, [base, stride]) => {
                let steps = Interval::new(Expr::int(ty, 0), Expr::int(ty, i128::from(e.lanes()) - 1));
                base.zip(&self.product(&steps, stride), |a, b| a + b)
            }
            (Op::Intrinsic(ShiftLeft), [a, b])
                if let Some(by @ 0..31) = b.as_point().and_then(Expr::as_i64) =>
            {
                a.map(|end| end * (1_i64 << by))
            }
            (Op::Intrinsic(BitAnd), [a, b])
                if b.as_point().and_then(Expr::as_i64).is_some_and(rounds_down) =>
            {
                a.zip(b, |a, b| a & b)
            }
            (Op::Intrinsic(Floor | Ceil | Round | Trunc | Exp | Atan | Tanh), [a]) => a.map(unary),
            (Op::Intrinsic(Sqrt), [a]) => a.map(|end| unary(&end.max(0.0))),
            (Op::Intrinsic(Log), [a]) if self.sign(a) == Some(1) => a.map(unary),
            (Op::Intrinsic(Sin | Cos), _) => Interval::new(Expr::int(ty, -1), Expr::int(ty, 1)),
            (Op::Intrinsic(Abs), [a]) => Interval { min: Some(Expr::int(ty, 0)), max: a.magnitude() },
            _ => Interval::default(),
        }
    }

    fn cast(&mut self, e: &Expr, value: &Interval) -> Interval {
        let (source, ty) = (&e.args()[0], e.ty().element());
        // `abs` is unsigned, but an index goes on as the signed number that it came from.
        if let (Op::Intrinsic(Intrinsic::Abs | Intrinsic::Absd), [a, rest @ ..]) = source.view()
            && a.ty() == e.ty()
            && ty.never_wraps()
        {
            let signed = rest.iter().fold(a.clone(), |a, b| a - b);
            return Interval { min: Some(Expr::int(ty, 0)), max: self.raw(&signed).magnitude() };
        }
        let simplified = value.map(|end| self.simplifier.expr(end));
        let fits =
            |end: &Option<Expr>| end.as_ref().and_then(Expr::as_const).is_some_and(|v| ty.holds(v.to_i128()));
        let keeps_order =
            ty.is_float() || ty.never_wraps() || (fits(&simplified.min) && fits(&simplified.max)) || {
                let (min, max) = self.simplifier.range(source);
                source.ty().is_integer() && ty.holds(min) && ty.holds(max)
            };
        match keeps_order {
            // With one end open, a wider value may wrap past the other.
            true if source.ty().is_integer() && ty.is_integer() && value.both().is_none() => {
                Interval::default()
            }
            true => value.map(|end| end.cast(ty)),
            false => Interval::default(),
        }
    }

    /// 1 if the whole interval is known to be at least zero, and -1 if at most zero.
    fn sign(&mut self, interval: &Interval) -> Option<i8> {
        let mut holds = |end: &Option<Expr>, test: fn(&Expr) -> Expr| {
            end.as_ref().is_some_and(|end| self.simplifier.expr(&test(end)).as_bool() == Some(true))
        };
        if holds(&interval.min, |min| min.ge(0)) {
            Some(1)
        } else {
            holds(&interval.max, |max| max.le(0)).then_some(-1)
        }
    }

    fn is_nonnegative_point(&mut self, interval: &Interval) -> bool {
        interval.as_point().is_some() && self.sign(interval) == Some(1)
    }

    fn product(&mut self, a: &Interval, b: &Interval) -> Interval {
        let (a, b) = if a.as_point().is_some() { (b, a) } else { (a, b) };
        match self.sign(b) {
            Some(1) if b.as_point().is_some() || self.sign(a) == Some(1) => a.zip(b, |a, b| a * b),
            Some(-1) if b.as_point().is_some() => a.flipped().zip(b, |a, b| a * b),
            _ => a.corners(b, |a, b| a * b),
        }
    }

    fn quotient(&mut self, a: &Interval, b: &Interval) -> Interval {
        let is_constant_above_zero = |end: &Expr| end.as_const().is_some_and(|value| value.to_f64() > 0.0);
        let positive = b.min.as_ref().is_some_and(|min| is_constant_above_zero(&self.simplifier.expr(min)));
        match (b.as_point(), self.sign(b)) {
            (Some(_), Some(1)) => a.zip(b, |a, b| a / b),
            (Some(_), Some(_)) => a.flipped().zip(b, |a, b| a / b),
            (Some(_), None) => a.corners(b, |a, b| a / b),
            _ if positive && b.max.is_some() => a.corners(b, |a, b| a / b),
            _ => match a.magnitude().filter(|limit| limit.ty().is_integer()) {
                Some(limit) => Interval::new(Expr::int(limit.ty(), 0) - &limit, limit),
                None => Interval::default(),
            },
        }
    }
}
