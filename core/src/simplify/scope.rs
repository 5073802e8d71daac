//! What the simplifier knows at a place in the program, and what it has worked out there.
//!
//! Each loop and each branch opens a scope that is about one variable. An expression belongs to the
//! innermost scope whose variable it may mention. It sees nothing further in, and is remembered
//! there, so what is invariant in a loop is worked out once however many inner loops use it.

use rustc_hash::FxHashMap;

use super::Simplifier;
use super::range::Summary;
use crate::analysis::{Linear, is_index};
use crate::ir::{Expr, Intrinsic, Name, Op, VarFilter};

#[derive(Default)]
pub(super) struct Scope {
    subject: VarFilter,
    /// The loop variable that this scope declares.
    pub var: Option<Name>,
    /// Sums that are at most zero, each under an atom that it bounds.
    pub inequalities: Vec<(Expr, Linear)>,
    /// Expressions with a simpler value here.
    pub values: Vec<(Expr, Expr)>,
    pub simplified: FxHashMap<Expr, Expr>,
    pub summaries: FxHashMap<Expr, Summary>,
}

impl Scope {
    pub fn with_values(values: Vec<(Expr, Expr)>) -> Scope {
        Scope { values, ..Scope::default() }
    }
}

impl Simplifier {
    /// Runs `inside` where `var` counts from `min`, `extent` times. Both are simplified already.
    pub fn in_loop<T>(
        &mut self,
        var: Name,
        min: &Expr,
        extent: &Expr,
        inside: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let counter = Expr::var(var);
        let mut scope = Scope { subject: VarFilter::of(var), var: Some(var), ..Scope::default() };
        // Not for a loop that may be empty: bounds on `min` would then count a value that is never taken.
        if extent.as_int() == Some(1) {
            scope.values.push((counter.clone(), min.clone()));
        }
        let past_end = Linear::difference(&counter, min) - &Linear::of(extent) + 1;
        let limits = [Linear::difference(min, &counter), past_end];
        scope.inequalities.extend(limits.into_iter().map(|sum| (counter.clone(), sum)));
        self.in_scope(scope, inside)
    }

    /// Runs `inside` where `var` is a loop variable about which nothing is known.
    pub fn with_free<T>(&mut self, var: Name, inside: impl FnOnce(&mut Self) -> T) -> T {
        self.in_scope(Scope { subject: VarFilter::of(var), var: Some(var), ..Scope::default() }, inside)
    }

    /// Runs `inside` where the simplified `condition` is true.
    pub fn assuming<T>(&mut self, condition: &Expr, inside: impl FnOnce(&mut Self) -> T) -> T {
        let scope = self.scope_of(condition);
        self.in_scope(scope, inside)
    }

    /// Takes `condition` as true from now on.
    pub fn assume(&mut self, condition: &Expr) {
        let condition = self.expr(condition);
        let scope = self.scope_of(&condition);
        self.scopes.push(scope);
        self.visible += 1;
    }

    fn scope_of(&mut self, condition: &Expr) -> Scope {
        let mut scope = Scope::default();
        for fact in condition.conjuncts().iter().filter(|fact| fact.ty().is_scalar() && !fact.reads_memory())
        {
            self.learn(fact, &mut scope);
        }
        scope
    }

    fn learn(&mut self, fact: &Expr, scope: &mut Scope) {
        match fact.view() {
            (Op::Const(_), _) => return,
            (Op::Intrinsic(Intrinsic::Likely), [fact]) => {
                return fact.conjuncts().iter().for_each(|part| self.learn(part, scope));
            }
            (Op::Not, [falsehood]) => scope.values.push((falsehood.clone(), Expr::bool(false))),
            (Op::Eq, [a, b]) if b.as_int().is_some() => scope.values.push((a.clone(), b.clone())),
            _ => scope.values.push((fact.clone(), Expr::bool(true))),
        }
        let sums = match fact.view() {
            (Op::Eq, [a, b]) if is_index(a) => vec![Linear::difference(a, b), Linear::difference(b, a)],
            _ => Linear::of_comparison(fact).map_or_else(Vec::new, Linear::split_extrema),
        };
        for sum in sums {
            let depth = sum.terms().map(|(atom, _)| self.summary(atom).depth).max();
            for (atom, _) in sum.terms().filter(|(atom, _)| Some(self.summary(atom).depth) == depth) {
                scope.inequalities.push((atom.clone(), sum.clone()));
            }
            scope.subject = scope.subject.union(self.subject_at(depth.unwrap_or(0), fact));
        }
        let depth = self.summary(fact).depth;
        scope.subject = scope.subject.union(self.subject_at(depth, fact));
    }

    /// The variable declared at `depth`, or else all that `fact` is about.
    fn subject_at(&self, depth: usize, fact: &Expr) -> VarFilter {
        self.scopes[depth].var.map_or(fact.var_filter(), VarFilter::of)
    }

    fn in_scope<T>(&mut self, scope: Scope, inside: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes.push(scope);
        self.visible = self.scopes.len() - 1;
        let result = inside(self);
        self.scopes.pop();
        self.visible = self.scopes.len() - 1;
        result
    }

    /// The scope that `e` belongs to.
    pub(super) fn home(&self, e: &Expr) -> usize {
        self.scopes[..=self.visible]
            .iter()
            .rposition(|scope| scope.subject.may_meet(e.var_filter()))
            .unwrap_or(0)
    }

    /// Runs `work` with the scopes inside `home` hidden.
    pub(super) fn at<T>(&mut self, home: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.visible, home);
        let result = crate::ir::with_stack(|| work(self));
        self.visible = outer;
        result
    }

    pub(super) fn visible_scopes(&self) -> impl Iterator<Item = &Scope> {
        self.scopes[..=self.visible].iter().rev()
    }

    pub(super) fn known_value(&self, e: &Expr) -> Option<Expr> {
        let mut values = self.visible_scopes().flat_map(|scope| &scope.values);
        values.find(|(known, _)| known == e).map(|(_, value)| value.clone())
    }

    /// The sums that are at most zero and bound `atom`, innermost first.
    pub(super) fn inequalities_on(&self, atom: &Expr) -> Vec<Linear> {
        let all = self.visible_scopes().flat_map(|scope| &scope.inequalities);
        all.filter(|(bounded, _)| bounded == atom).map(|(_, sum)| sum.clone()).collect()
    }
}
