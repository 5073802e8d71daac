//! Recognizes updates of the form `f = f ⊕ y` for an associative `⊕`, from a table of operators.

use rustc_hash::FxHashSet;

use crate::ir::{Expr, Intrinsic, Name, Op, Reduction, Scalar, Transformer, Type, calls_in};
use crate::pipeline::Definition;

/// The associative operator with which an update folds new values into its Func.
#[derive(Clone, Debug, PartialEq)]
pub struct Combiner {
    elements: Vec<(Rule, Type)>,
}

/// How one tuple element is combined.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    Fold(Reduction),
    /// The least or the greatest float, by a comparison or as the key of one. NaN does not drop out of that.
    Extremum(Contest),
    /// Takes the new value where that of the element `key` wins, as the index of an argmin does.
    Follow {
        key: usize,
        contest: Contest,
    },
    /// The real part of a complex product, whose imaginary part is the element given.
    Real(usize),
    /// The imaginary part of a complex product, whose real part is the element given.
    Imaginary(usize),
    /// Takes the new value.
    Overwrite,
}

/// When a new value beats the old one.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Contest {
    least_wins: bool,
    new_wins_ties: bool,
}

impl Contest {
    /// Whether `new` wins.
    fn winner(self, old: &Expr, new: &Expr) -> Expr {
        let (a, b) = if self.least_wins { (new, old) } else { (old, new) };
        if self.new_wins_ties { a.le(b) } else { a.lt(b) }
    }
}

impl Combiner {
    /// The operator of an update of `func`, if it is provably associative.
    pub fn of(func: Name, update: &Definition) -> Option<Combiner> {
        let update = Update::new(func, update)?;
        let rule = |element: usize| Some((update.rule(element)?, update.old[element].ty()));
        Some(Combiner { elements: (0..update.old.len()).map(rule).collect::<Option<_>>()? })
    }

    pub fn is_commutative(&self) -> bool {
        // Which of two equal keys wins depends on their order.
        !self.elements.iter().any(|(rule, _)| matches!(rule, Rule::Follow { .. } | Rule::Overwrite))
    }

    /// Whether regrouping changes how floats are rounded.
    pub fn rounds(&self) -> bool {
        let rounds = |rule| matches!(rule, Rule::Fold(Reduction::Add | Reduction::Mul) | Rule::Real(_));
        self.elements.iter().any(|&(rule, ty)| ty.is_float() && rounds(rule))
    }

    /// The value from which a partial result starts.
    pub(in crate::schedule) fn identity(&self) -> Vec<Expr> {
        let identity = |&(rule, ty): &(Rule, Type)| match rule {
            Rule::Fold(Reduction::Mul | Reduction::And) | Rule::Real(_) => Expr::int(ty, 1),
            Rule::Fold(Reduction::Min | Reduction::Max) if ty.is_float() => {
                Expr::constant(ty, Scalar::Float(f64::NAN))
            }
            Rule::Extremum(Contest { least_wins, .. }) => {
                Expr::constant(ty, Scalar::Float(if least_wins { f64::INFINITY } else { f64::NEG_INFINITY }))
            }
            Rule::Fold(Reduction::Min) => Expr::int(ty, ty.max_value()),
            Rule::Fold(Reduction::Max) => Expr::int(ty, ty.min_value()),
            _ => Expr::int(ty, 0),
        };
        self.elements.iter().map(identity).collect()
    }

    /// Whether combining a partial result of no values leaves the old value alone.
    pub(in crate::schedule) fn ignores_identity(&self) -> bool {
        self.elements.iter().all(|(rule, _)| match rule {
            Rule::Follow { contest, .. } => !contest.new_wins_ties,
            rule => *rule != Rule::Overwrite,
        })
    }

    /// `old ⊕ new`.
    pub(in crate::schedule) fn combine(&self, old: &[Expr], new: &[Expr]) -> Vec<Expr> {
        let combine = |(i, &(rule, _)): (usize, &(Rule, Type))| match rule {
            Rule::Fold(reduction) => old[i].binary(reduction.op(), &new[i]),
            Rule::Extremum(contest) => {
                contest.winner(&old[i], &new[i]).select(new[i].clone(), old[i].clone())
            }
            Rule::Follow { key, contest } => {
                contest.winner(&old[key], &new[key]).select(new[i].clone(), old[i].clone())
            }
            Rule::Real(im) => &old[i] * &new[i] - &old[im] * &new[im],
            Rule::Imaginary(re) => &old[re] * &new[i] + &old[i] * &new[re],
            Rule::Overwrite => new[i].clone(),
        };
        self.elements.iter().enumerate().map(combine).collect()
    }
}

/// Whether an update of `func` gives the same result in any order of its iterations. With `exact`,
/// it must be the same to the last bit.
pub fn is_order_free(func: Name, update: &Definition, exact: bool) -> bool {
    let stores_constant = || {
        calls_in(update.exprs()).iter().all(|&(callee, _)| callee != func)
            && !update.values.iter().any(|value| update.domain.iter().any(|rvar| value.mentions(rvar.name)))
    };
    let commutes = |combiner: Combiner| combiner.is_commutative() && !(exact && combiner.rounds());
    Combiner::of(func, update).is_some_and(commutes) || stores_constant()
}

/// An update that reads its Func only at the site that it stores to.
struct Update<'a> {
    values: &'a [Expr],
    /// The elements before the update.
    old: Vec<Expr>,
    /// The subexpressions that read one of them.
    recursive: FxHashSet<Expr>,
}

/// `select(..)` between an element's old value and a new one, by comparing `candidate` with `key`.
struct Choice<'a> {
    key: usize,
    candidate: &'a Expr,
    contest: Contest,
    new: &'a Expr,
}

impl<'a> Update<'a> {
    fn new(func: Name, update: &'a Definition) -> Option<Update<'a>> {
        let Definition { site, values, predicate, .. } = update;
        let (mut recursive, mut elsewhere) = (FxHashSet::default(), false);
        let mut walk = Transformer::new(Expr::reads_memory, |e| {
            let is_own = matches!(e.op(), Op::Call(callee, _) if callee == func);
            elsewhere |= is_own && e.args() != site;
            if is_own || e.args().iter().any(|arg| recursive.contains(arg)) {
                recursive.insert(e.clone());
            }
            e
        });
        update.exprs().for_each(|e| drop(walk.apply(e)));
        let steers = site.iter().chain(predicate).any(|e| recursive.contains(e));
        let old = values.iter().enumerate().map(|(i, value)| Expr::call(func, i, value.ty(), site.clone()));
        let is_plain = !elsewhere && !steers && !values.iter().any(Expr::has_undef);
        is_plain.then(|| Update { values, old: old.collect(), recursive })
    }

    fn is_new(&self, e: &Expr) -> bool {
        !self.recursive.contains(e)
    }

    fn rule(&self, element: usize) -> Option<Rule> {
        if self.is_new(&self.values[element]) {
            return Some(Rule::Overwrite);
        }
        let is_key = |other: usize| self.choice(other).is_some_and(|choice| choice.key == element);
        if let Some((least_wins, _)) = self.extremum(element)
            && self.old[element].ty().is_float()
            && (0..self.old.len()).any(is_key)
        {
            return Some(Rule::Extremum(Contest { least_wins, new_wins_ties: false }));
        }
        let fold = self.fold(element).map(Rule::Fold);
        fold.or_else(|| self.follow(element)).or_else(|| self.complex(element))
    }

    /// `old ⊕ a ⊕ b`, grouped and ordered in any way.
    fn fold(&self, element: usize) -> Option<Reduction> {
        if let Some((least_wins, _)) = self.extremum(element) {
            return Some(if least_wins { Reduction::Min } else { Reduction::Max });
        }
        let (mut e, mut found, mut subtracts) = (&self.values[element], None, false);
        while *e != self.old[element] {
            let (op, [a, b]) = e.view() else { return None };
            if op == Op::Sub && self.is_new(b) {
                subtracts = true;
            } else if *found.get_or_insert(reduction_of(e)?) != reduction_of(e)? {
                return None;
            }
            e = [(a, b), (b, a)].into_iter().find(|(_, other)| self.is_new(other))?.0;
        }
        // `old + a - b` adds a difference, but subtraction alone is not associative.
        found.filter(|&reduction| !subtracts || reduction == Reduction::Add)
    }

    /// For the least or the greatest of the old value and a candidate: which, and the candidate.
    fn extremum(&self, element: usize) -> Option<(bool, &'a Expr)> {
        if let (op @ (Op::Min | Op::Max), [a, b]) = self.values[element].view() {
            return Some((op == Op::Min, self.beside(element, a, b)?));
        }
        let choice = self.choice(element)?;
        (choice.key == element && choice.new == choice.candidate)
            .then_some((choice.contest.least_wins, choice.candidate))
    }

    fn follow(&self, element: usize) -> Option<Rule> {
        let Choice { key, candidate, contest, .. } = self.choice(element)?;
        (self.extremum(key)? == (contest.least_wins, candidate)).then_some(Rule::Follow { key, contest })
    }

    fn choice(&self, element: usize) -> Option<Choice<'a>> {
        let (Op::Select, [condition, if_true, if_false]) = self.values[element].view() else { return None };
        let (op @ (Op::Lt | Op::Le), [left, right]) = condition.view() else { return None };
        let new = self.beside(element, if_true, if_false)?;
        let (key, candidate) = (0..self.old.len()).find_map(|i| Some((i, self.beside(i, left, right)?)))?;
        let holds_for_new = new == if_true;
        let contest = Contest {
            least_wins: (candidate == left) == holds_for_new,
            new_wins_ties: (op == Op::Le) == holds_for_new,
        };
        Some(Choice { key, candidate, contest, new })
    }

    fn complex(&self, element: usize) -> Option<Rule> {
        (0..self.old.len()).filter(|&other| other != element).find_map(|other| {
            let real = self.is_complex_product(element, other).then_some(Rule::Real(other));
            real.or_else(|| self.is_complex_product(other, element).then_some(Rule::Imaginary(other)))
        })
    }

    fn is_complex_product(&self, re: usize, im: usize) -> bool {
        let (Op::Sub, [a, b]) = self.values[re].view() else { return false };
        let (Op::Add, [c, d]) = self.values[im].view() else { return false };
        let factor = |element: usize, product: &'a Expr| match product.view() {
            (Op::Mul, [a, b]) => self.beside(element, a, b),
            _ => None,
        };
        let new = factor(re, a).zip(factor(im, b));
        new.is_some() && [(c, d), (d, c)].into_iter().any(|(c, d)| factor(im, c).zip(factor(re, d)) == new)
    }

    /// Where one of `a` and `b` is the old value of `element`, the other, if that is new.
    fn beside(&self, element: usize, a: &'a Expr, b: &'a Expr) -> Option<&'a Expr> {
        let (_, other) = [(a, b), (b, a)].into_iter().find(|(old, _)| **old == self.old[element])?;
        self.is_new(other).then_some(other)
    }
}

/// The table of operators that are associative and commutative.
fn reduction_of(e: &Expr) -> Option<Reduction> {
    match e.op() {
        Op::Intrinsic(Intrinsic::BitAnd) if e.ty().is_bool() => Some(Reduction::And),
        Op::Intrinsic(Intrinsic::BitOr) if e.ty().is_bool() => Some(Reduction::Or),
        Op::Intrinsic(Intrinsic::SaturatingAdd) if e.ty().is_signed() => None,
        op => Reduction::ALL.into_iter().find(|reduction| reduction.op() == op),
    }
}
