//! Writes into coordinates what is known of them, so that interval analysis needs nothing else.
//!
//! A Func's value that is used as an index is clamped to the bounds of its definition. That changes
//! nothing where the Func was computed, and makes the padding around it safe to use as well.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Interval, Intervals};
use crate::ir::{Expr, Name, Op, Transformer, with_stack};
use crate::pipeline::{Definition, Func};
use crate::simplify::{Limit, Linear, Simplifier, is_index};

pub fn bound_indices(funcs: &mut IndexMap<Name, Func>, simplifier: &mut Simplifier) {
    let original = funcs.clone();
    let mut values =
        Values { funcs: &original, simplifier, clamped: FxHashMap::default(), bounds: FxHashMap::default() };
    for stage in funcs.values_mut().flat_map(|func| &mut func.stages) {
        stage.site.iter_mut().for_each(|coordinate| *coordinate = values.clamp_calls(coordinate));
        let mut clamp_indices = Transformer::new(Expr::reads_memory, |e| match e.op() {
            Op::Call(..) => e.map_args(|coordinate| values.clamp_calls(coordinate)),
            _ => e,
        });
        *stage = promise_predicate(&stage.map_exprs(|e| clamp_indices.apply(e)));
    }
}

struct Values<'a> {
    funcs: &'a IndexMap<Name, Func>,
    simplifier: &'a mut Simplifier,
    clamped: FxHashMap<Expr, Expr>,
    /// By Func and tuple element.
    bounds: FxHashMap<(Name, u8), Interval>,
}

impl Values<'_> {
    /// Clamps the outermost calls in `e`.
    fn clamp_calls(&mut self, e: &Expr) -> Expr {
        if !e.reads_memory() {
            return e.clone();
        }
        if let Some(done) = self.clamped.get(e) {
            return done.clone();
        }
        let done = with_stack(|| match e.op() {
            Op::Call(callee, element) => {
                let Interval { min, max } = self.bounds(callee, element);
                let capped = max.map_or_else(|| e.clone(), |max| e.min(max));
                min.map_or_else(|| capped.clone(), |min| capped.max(min))
            }
            _ => {
                let inner = e.map_args(|arg| self.clamp_calls(arg));
                if self.is_clamp(e) { e.clone() } else { inner }
            }
        });
        self.clamped.insert(e.clone(), done.clone());
        done
    }

    /// Whether `e` has bounds that the values of its calls would hardly improve.
    fn is_clamp(&self, e: &Expr) -> bool {
        let fixes = |e: &Expr, op: Op| e.op() == op && !e.args()[1].reads_memory();
        fixes(e, Op::Max) && fixes(&e.args()[0], Op::Min) && e.args()[0].args()[1].as_const().is_some()
    }

    /// Bounds on a pure Func's value at any coordinates.
    fn bounds(&mut self, callee: Name, element: u8) -> Interval {
        let Some(func) = self.funcs.get(&callee).filter(|func| !func.has_updates()) else {
            return Interval::default();
        };
        if !self.bounds.contains_key(&(callee, element)) {
            let value = self.clamp_calls(&func.stages[0].values[usize::from(element)]);
            let anywhere = func.args.iter().map(|&arg| (arg, Interval::default()));
            let bounds = Intervals::new(self.simplifier, anywhere).of(&value);
            self.bounds.insert((callee, element), bounds);
        }
        self.bounds[&(callee, element)].clone()
    }
}

/// Tightens the coordinates of an update by the linear conditions of its `where`.
fn promise_predicate(stage: &Definition) -> Definition {
    let Some(predicate) = &stage.predicate else { return stage.clone() };
    let facts: Vec<Linear> = predicate.conjuncts().iter().filter_map(Linear::of_comparison).collect();
    let tighten = |coordinate: &Expr| {
        if !is_index(coordinate) {
            return coordinate.clone();
        }
        // Where the condition is on the coordinate as a whole, its variables must not be taken apart.
        let fixed = |sum: Linear| Some(sum.to_expr()).filter(|limit| limit.var_filter().is_empty());
        facts.iter().fold(promise_vars(coordinate, &facts), |value, fact| {
            match (fixed(Linear::of(coordinate) + fact), fixed(Linear::of(coordinate) - fact)) {
                (None, None) => value,
                (min, max) => value.promise(min, max),
            }
        })
    };
    let site =
        stage.site.iter().map(|at| if is_pure(stage, at) { at.clone() } else { tighten(at) }).collect();
    let mut in_calls = Transformer::new(Expr::reads_memory, |e| match e.op() {
        Op::Call(..) => e.map_args(tighten),
        _ => e,
    });
    Definition {
        site,
        values: stage.values.iter().map(|value| in_calls.apply(value)).collect(),
        ..stage.clone()
    }
}

/// `coordinate` with the limits that `facts` put on each variable. A fact about several of its own
/// variables is left out: their limits would hide its clamps, and be lost one loop at a time.
fn promise_vars(coordinate: &Expr, facts: &[Linear]) -> Expr {
    let mut promised: FxHashMap<Name, Expr> = FxHashMap::default();
    for fact in facts {
        let vars = fact.terms().flat_map(|(atom, _)| atom.vars()).unique();
        let vars: Vec<Name> = vars.filter(|&var| coordinate.mentions(var)).collect();
        let [var] = vars[..] else { continue };
        let value = promised.entry(var).or_insert_with(|| Expr::var(var));
        match fact.solve(var) {
            Some(Limit::AtLeast(min)) => *value = value.promise(Some(min), None),
            Some(Limit::AtMost(max)) => *value = value.promise(None, Some(max)),
            None => {}
        }
    }
    coordinate.substitute_all(&promised)
}

fn is_pure(stage: &Definition, coordinate: &Expr) -> bool {
    coordinate.as_var().is_some_and(|var| stage.domain.iter().all(|rvar| rvar.name != var))
}
