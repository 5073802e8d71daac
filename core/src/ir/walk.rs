//! Walks over expressions that meet each node once, however often it is shared.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Args, Expr, Intrinsic, Name, Op, VarFilter};

/// Runs one level of a recursion, on a new stack segment if the current one is nearly full.
pub fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 8 << 20, level)
}

impl Expr {
    /// This node with other operands, which must leave its type right.
    pub fn with_args(&self, args: Args) -> Expr {
        if *args == *self.args() { self.clone() } else { Expr::new(self.op(), self.ty(), args) }
    }

    /// This node with `change` applied to each operand.
    pub fn map_args(&self, change: impl FnMut(&Expr) -> Expr) -> Expr {
        self.with_args(self.args().iter().map(change).collect())
    }

    /// Calls `enter` once on each node, parents first, skipping what is below one where it says false.
    pub fn visit(&self, enter: impl FnMut(&Expr) -> bool) {
        visit_all([self], enter);
    }

    /// Whether `test` holds of any node.
    pub fn any(&self, mut test: impl FnMut(&Expr) -> bool) -> bool {
        let mut found = false;
        self.visit(|e| {
            found = found || test(e);
            !found
        });
        found
    }

    /// Whether the variable `name` occurs.
    pub fn mentions(&self, name: Name) -> bool {
        let (filter, mut found) = (VarFilter::of(name), false);
        if self.var_filter().may_meet(filter) {
            self.visit(|e| {
                found = found || e.op() == Op::Var(name);
                !found && e.var_filter().may_meet(filter)
            });
        }
        found
    }

    /// The variables that occur, each once.
    pub fn vars(&self) -> Vec<Name> {
        let mut names = Vec::new();
        self.visit(|e| {
            names.extend(e.as_var());
            !e.var_filter().is_empty()
        });
        names
    }

    /// Rebuilds bottom up: `change` gets each node once, with its operands already changed.
    pub fn transform(&self, change: impl FnMut(Expr) -> Expr) -> Expr {
        Transformer::new(|_| true, change).apply(self)
    }

    /// Replaces the variable `name`.
    pub fn substitute(&self, name: Name, value: &Expr) -> Expr {
        self.substitute_all(&[(name, value.clone())].into_iter().collect())
    }

    /// Replaces several variables at once.
    pub fn substitute_all(&self, values: &FxHashMap<Name, Expr>) -> Expr {
        substitution(values)(self)
    }
}

/// [`Expr::visit`] over several expressions that may share nodes.
pub fn visit_all<'a>(roots: impl IntoIterator<Item = &'a Expr>, mut enter: impl FnMut(&'a Expr) -> bool) {
    let mut seen = FxHashSet::default();
    let mut pending: Vec<&Expr> = roots.into_iter().collect();
    pending.reverse();
    while let Some(e) = pending.pop() {
        if seen.insert(e) && enter(e) {
            pending.extend(e.args().iter().rev());
        }
    }
}

/// The distinct calls in `roots`, those inside coordinates included.
pub fn calls_in<'a>(roots: impl IntoIterator<Item = &'a Expr>) -> Vec<(Name, &'a Expr)> {
    let mut calls = Vec::new();
    visit_all(roots, |e| {
        if let Op::Call(callee, _) = e.op() {
            calls.push((callee, e));
        }
        e.reads_memory()
    });
    calls
}

/// The distinct promises in `roots`, those inside others included.
pub fn promises_in<'a>(roots: impl IntoIterator<Item = &'a Expr>) -> Vec<Expr> {
    let mut promises = Vec::new();
    visit_all(roots, |e| {
        if e.op() == Op::Intrinsic(Intrinsic::PromiseClamped) {
            promises.push(e.clone());
        }
        e.has_hint()
    });
    promises
}

/// A function that replaces variables by `values`, and remembers its work between calls.
pub fn substitution(values: &FxHashMap<Name, Expr>) -> impl FnMut(&Expr) -> Expr {
    let filter: VarFilter = values.keys().copied().collect();
    let mut transformer = Transformer::new(
        move |e| e.var_filter().may_meet(filter),
        |e| e.as_var().and_then(|name| values.get(&name).cloned()).unwrap_or(e),
    );
    move |e| transformer.apply(e)
}

/// A function that takes every `hint` out of an expression, and remembers its work between calls.
pub fn without(hint: Intrinsic) -> impl FnMut(&Expr) -> Expr {
    let unwrap = move |e: Expr| if e.op() == Op::Intrinsic(hint) { e.args()[0].clone() } else { e };
    let mut transformer = Transformer::new(Expr::has_hint, unwrap);
    move |e| transformer.apply(e)
}

/// A bottom-up rebuild whose memo lasts across expressions.
pub struct Transformer<Enter, Change> {
    enter: Enter,
    change: Change,
    memo: FxHashMap<Expr, Expr>,
}

impl<Enter: Fn(&Expr) -> bool, Change: FnMut(Expr) -> Expr> Transformer<Enter, Change> {
    /// A node of which `enter` says false stays as it is, with everything below it.
    pub fn new(enter: Enter, change: Change) -> Self {
        Transformer { enter, change, memo: FxHashMap::default() }
    }

    pub fn apply(&mut self, e: &Expr) -> Expr {
        if !(self.enter)(e) {
            return e.clone();
        }
        if let Some(done) = self.memo.get(e) {
            return done.clone();
        }
        let rebuilt = with_stack(|| e.map_args(|arg| self.apply(arg)));
        let changed = (self.change)(rebuilt);
        self.memo.insert(e.clone(), changed.clone());
        changed
    }
}
