//! Gives every access coordinates that have bounds, and says what has to be done at run time for that.
//!
//! | The coordinate | What becomes of it |
//! |---|---|
//! | Into a Func, with bounds | It is confined to them |
//! | Into a Func, with none | It is confined to a [`Window`], which is found before the pipeline runs |
//! | Into a Func that must be stored and reads an input, not reaching its bounds | Likewise, or the input might seem too small |
//! | Into a Func that must be stored, picking among thousands of its rows | Likewise, or all would be computed |
//! | Into an inline reduction that reads an input, not reaching its bounds | It is clamped to such a window, and keeps its own bounds |
//! | Of a store, with none | The store is skipped outside the region that is needed |
//! | Into an input, reaching its bounds | It stays, and the input is checked on entry to cover them |
//! | Into an input, otherwise | It is confined to the input, with a [`Check`] that this changed nothing |

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::coordinates::{Confiner, Extent, SMALL_TABLE, typical_spread};
use super::edges::Exposure;
use super::interval::as_bound;
use super::predicate::{holds_at_ends, promise_predicate, tightens};
use super::{
    BoundsError, Demand, Interval, Intervals, Region, Span, buffer_region, is_exact, rvar_span, slope,
};
use crate::analysis::{Linear, Slope};
use crate::ir::{Expr, Field, Message, Name, Op, Transformer, Type, calls_in, with_stack};
use crate::pipeline::{Definition, Func, Parts, Source};
use crate::simplify::Simplifier;

/// Bounds that data could spread over more points than this are no better than none.
const WIDEST: f64 = (1 << 26) as f64;
/// Likewise for how far data may move a point, since each tile would grow by that much.
pub(super) const FARTHEST_DISPLACEMENT: i64 = 1 << 12;

/// What to do about a read that may or may not be inside an input.
#[derive(Clone, Copy, PartialEq)]
pub enum Inputs {
    Checked,
    /// For choosing their sizes: it is left as it is, if it has bounds.
    GrownToFit,
}

#[derive(Default)]
pub struct Guards {
    /// By Func and stage.
    pub checks: FxHashMap<(Name, usize), Vec<Check>>,
    /// Consumers first. The regions of each depend on the limits of earlier ones alone.
    pub windows: Vec<Window>,
}

/// An assertion to make at each point of a stage, before any test of data.
pub struct Check {
    pub condition: Expr,
    pub message: Message,
    /// The buffer and the dimension of the read, and its coordinate.
    pub(super) read: (Name, usize, Expr),
}

/// The least and the greatest of some coordinates, over all the points of a stage.
pub struct Window {
    pub stage: (Name, usize),
    /// Where the stage runs, in the dimensions in which it is pure.
    pub region: Region,
    pub callee: Name,
    pub dim: usize,
    /// In the terms of the definitions as they were given.
    pub coordinates: Vec<Expr>,
    /// Whether they are in the stage's `where`, so that its tests of data cannot be made without them.
    pub is_in_predicate: bool,
    /// Two parameters that the pipeline lacks.
    pub limits: Span,
}

/// Rewrites the coordinates in `funcs`, which are those of `parts` or are derived from them.
pub fn guard_accesses(
    funcs: &mut IndexMap<Name, Func>,
    parts: &Parts,
    exposure: &Exposure,
    inputs: Inputs,
    simplifier: &mut Simplifier,
) -> Result<Guards, BoundsError> {
    let original = funcs.clone();
    let mut confiner = Confiner::new(&original, &parts.tables, simplifier);
    let (mut guards, mut own_windows) = (Guards::default(), Vec::new());
    for func in original.values() {
        for (stage, definition) in func.stages.iter().enumerate() {
            let mut guard = Guard {
                confiner: &mut confiner,
                parts,
                exposure,
                done: funcs,
                stage: (func.name, stage),
                definition,
                guards: &mut guards,
                own: IndexMap::new(),
                inputs,
                is_in_predicate: true,
                is_skipped: None,
                memo: FxHashMap::default(),
                holds_at_ends: FxHashMap::default(),
            };
            let guarded = promise_predicate(&guard.definition(), &exposure.restricted);
            own_windows.extend(guard.own.into_iter().map(|(dim, limits)| (func.name, stage, dim, limits)));
            funcs[&func.name].stages[stage] = guarded;
        }
    }
    guards.windows.reverse();
    if !guards.windows.is_empty() || !own_windows.is_empty() {
        place_windows(funcs, parts, &mut guards, &own_windows, simplifier)?;
    }
    Ok(guards)
}

struct Guard<'a, 'b> {
    confiner: &'a mut Confiner<'b>,
    parts: &'a Parts,
    exposure: &'a Exposure,
    /// The producers in here have been rewritten.
    done: &'a IndexMap<Name, Func>,
    stage: (Name, usize),
    definition: &'a Definition,
    guards: &'a mut Guards,
    /// By dimension, the parameters that stand for the region that is needed of the Func itself.
    own: IndexMap<usize, Span>,
    inputs: Inputs,
    is_in_predicate: bool,
    /// The test of data under which the access at hand does not count.
    is_skipped: Option<Expr>,
    memo: FxHashMap<Expr, Expr>,
    /// By the variables of a coordinate, which the reads of a stencil share.
    holds_at_ends: FxHashMap<Vec<Name>, bool>,
}

impl Guard<'_, '_> {
    fn definition(&mut self) -> Definition {
        let definition = self.definition;
        let predicate = definition.predicate.as_ref().map(|predicate| self.expr(predicate));
        self.is_in_predicate = false;
        let on_data = predicate.iter().flat_map(Expr::conjuncts).filter(Expr::reads_memory);
        self.is_skipped = on_data.reduce(|all, next| all.and(next)).map(|runs| !runs);
        let site = self.coordinates(self.stage.0, &definition.site, false);
        let is_inside = |(dim, at): (usize, &Expr)| {
            (at.op() == Op::Confine && self.own.get(&dim).is_some_and(|own| own.min == at.args()[1]))
                .then(|| at.equals(&at.args()[0]))
        };
        let tests = site.iter().enumerate().filter_map(is_inside).collect_vec();
        let values = definition.values.iter().map(|value| self.expr(value)).collect();
        let predicate = predicate.into_iter().chain(tests).reduce(|all, next| all.and(next));
        Definition { site, values, predicate, domain: definition.domain.clone() }
    }

    fn expr(&mut self, e: &Expr) -> Expr {
        if !e.reads_memory() {
            return e.clone();
        }
        if let Some(done) = self.memo.get(e) {
            return done.clone();
        }
        let done = with_stack(|| match e.op() {
            Op::Call(callee, _) if self.done.contains_key(&callee) => {
                let is_checked = callee != self.stage.0 || e.args() != self.definition.site;
                e.with_args(self.coordinates(callee, e.args(), is_checked).into())
            }
            Op::Call(callee, _) => self.read(callee, e),
            _ => e.map_args(|arg| self.expr(arg)),
        });
        self.memo.insert(e.clone(), done.clone());
        done
    }

    /// The coordinates of an access to a Func.
    fn coordinates(&mut self, callee: Name, given: &[Expr], is_checked: bool) -> Vec<Expr> {
        let values = given.iter().map(|at| self.expr(at)).collect_vec();
        let bounded = self.bounded(&values);
        let coordinate = |(dim, bounded): (usize, Option<Expr>)| {
            let has_rows = values.iter().enumerate().any(|(other, at)| other != dim && !at.is_uniform());
            match bounded.filter(|at| !(has_rows && self.is_speculative(callee, dim, at))) {
                Some(at) if !self.may_overreach(callee, dim, &at) => at,
                // Confined to the window, it would have all of that computed at each use.
                Some(at) if self.exposure.per_use.contains(&(callee, dim)) => {
                    let Span { min, max } = self.window(callee, dim, &given[dim]);
                    at.clamp(&min, &max)
                }
                _ => self.in_window(callee, dim, &given[dim], &values[dim], is_checked),
            }
        };
        bounded.into_iter().enumerate().map(coordinate).collect()
    }

    /// Whether the bounds of `at` may need more of an input than its values do.
    fn may_overreach(&mut self, callee: Name, dim: usize, at: &Expr) -> bool {
        self.inputs == Inputs::Checked
            && self.exposure.contains(&(callee, dim))
            && self.can_be_inspected(callee, at)
            && !(is_exact(at) && self.reaches_its_bounds(at))
            && !is_clamped_to_buffer(at)
    }

    /// Whether data may put `at` at far more coordinates than the updates of `callee` visit anyway, as those
    /// of a histogram do.
    fn is_speculative(&mut self, callee: Name, dim: usize, at: &Expr) -> bool {
        let func = &self.done[&callee];
        let must_be_stored = func.has_updates() || self.parts.output(callee).is_some();
        if !must_be_stored || !self.can_be_inspected(callee, at) {
            return false;
        }
        let possible = self.spread(at);
        possible > FARTHEST_DISPLACEMENT && {
            let scanned = updated_span(func, dim, self.confiner.simplifier)
                .and_then(|span| typical_spread(&span, &self.parts.params));
            let scattered = func.stages.iter().map(|stage| self.spread(&stage.site[dim]));
            scattered.chain(scanned).all(|visited| 2 * visited < possible)
        }
    }

    /// Whether a window could be found for the access before the stage has run.
    fn can_be_inspected(&self, callee: Name, at: &Expr) -> bool {
        callee != self.stage.0 && !at.any(|e| matches!(e.op(), Op::Call(func, _) if func == self.stage.0))
    }

    /// Over how many coordinates data may spread `at`.
    fn spread(&mut self, at: &Expr) -> i64 {
        // Any other is one known point, given its variables.
        let is_of_data = at.reads_memory() || at.any(|e| e.op() == Op::Confine);
        let span = is_of_data.then(|| self.confiner.span(at, Extent::Local)).flatten();
        span.and_then(|span| typical_spread(&span, &self.parts.params)).unwrap_or(1)
    }

    fn bounded(&mut self, coordinates: &[Expr]) -> Vec<Option<Expr>> {
        let mut bounded = coordinates.iter().map(|at| self.confiner.bounded(at)).collect_vec();
        let spreads = bounded.iter().map(|at| at.as_ref().map_or(1, |at| self.spread(at))).collect_vec();
        let is_displaced = |at: &Expr| Linear::of(at).terms().any(|(atom, _)| atom.as_var().is_some());
        let moves_far = |(at, &spread): (&Expr, &i64)| spread > FARTHEST_DISPLACEMENT && is_displaced(at);
        if spreads.iter().map(|&spread| spread as f64).product::<f64>() > WIDEST
            || coordinates.iter().zip(&spreads).any(moves_far)
        {
            bounded.iter_mut().zip(spreads).filter(|it| it.1 > SMALL_TABLE).for_each(|it| *it.0 = None);
        }
        bounded
    }

    /// The parameters that stand for the ends of this stage's window on `callee`.
    fn limits(&self, callee: Name, dim: usize) -> Span {
        let (func, stage) = self.stage;
        let place = format!("{func}.{stage}{}", if self.is_in_predicate { ".where" } else { "" });
        let end = |end| Expr::param(format!("{place} {callee}.{dim} {end}").into(), Type::I32);
        Span { min: end("min"), max: end("max") }
    }

    /// Has that window take in the coordinate `given`, and returns its limits.
    fn window(&mut self, callee: Name, dim: usize, given: &Expr) -> Span {
        // An undefined value must not stretch the window beyond the bounds of the defined ones.
        let (coordinate, limits) = (saturating(&self.enforced(given)), self.limits(callee, dim));
        match self.guards.windows.iter_mut().find(|window| window.limits == limits) {
            Some(window) => window.coordinates.push(coordinate),
            None => self.guards.windows.push(Window {
                stage: self.stage,
                region: Region::new(),
                callee,
                dim,
                coordinates: vec![coordinate],
                is_in_predicate: self.is_in_predicate,
                limits: limits.clone(),
            }),
        }
        limits
    }

    /// `value` is `given`, with its own accesses guarded.
    fn in_window(&mut self, callee: Name, dim: usize, given: &Expr, value: &Expr, is_checked: bool) -> Expr {
        let func = self.stage.0;
        let value = self.enforced(value);
        if callee != func && calls_in([given]).iter().all(|call| call.0 != func) {
            let limits = self.window(callee, dim, given);
            return value.confine(limits.min, limits.max);
        }
        // What depends on the stage's own results cannot be found beforehand.
        let span = match callee == func {
            true => {
                let limits = self.limits(callee, dim);
                Some(self.own.entry(dim).or_insert(limits).clone())
            }
            false => updated_span(&self.done[&callee], dim, self.confiner.simplifier),
        };
        let Some(span) = span else { return value };
        let confined = value.confine(span.min.clone(), span.max.clone());
        if is_checked {
            let problem = format!("at coordinates that come from `{func}` itself, and that leave");
            self.check(confined.equals(&value), (callee, dim, value), &problem, &span);
        }
        confined
    }

    /// `e` within the bounds that its defined values have, if any, and never undefined by a cast.
    fn enforced(&mut self, e: &Expr) -> Expr {
        self.confiner.confined(e, Extent::Global).unwrap_or_else(|| saturating(e))
    }

    /// A read of an input or a table.
    fn read(&mut self, callee: Name, call: &Expr) -> Expr {
        let held = match self.parts.source(callee) {
            Some(Source::Table(table)) => table.data.shape().iter().map(Span::of_range).collect(),
            _ => buffer_region(callee, call.args().len()),
        };
        let values = call.map_args(|at| self.expr(at));
        let grown = if self.inputs == Inputs::GrownToFit { self.bounded(values.args()) } else { Vec::new() };
        let coordinate = |(dim, (value, held)): (usize, (&Expr, &Span))| {
            if is_exact(value) && self.reaches_its_bounds(value) {
                return value.clone();
            }
            let confined = self.confiner.confined(value, Extent::Global);
            if let Some(confined) = confined.as_ref().filter(|confined| self.stays_within(confined, held)) {
                return confined.clone();
            }
            if let Some(Some(bounded)) = grown.get(dim) {
                return bounded.clone();
            }
            let value = confined.unwrap_or_else(|| saturating(value));
            // Partitioning takes a plain clamp and a likely test out of the iterations that need neither.
            let (inside, condition) = match is_exact(&value) {
                true => (value.clamp(&held.min, &held.max), held.covers(&Span::point(&value)).likely()),
                false => {
                    let inside = value.confine(held.min.clone(), held.max.clone());
                    (inside.clone(), inside.equals(&value))
                }
            };
            self.check(condition, (callee, dim, value), "outside", held);
            inside
        };
        values.with_args(values.args().iter().zip(&held).enumerate().map(coordinate).collect())
    }

    /// Whether the stage reads at both ends of the interval of the exact coordinate `at`, over any region.
    fn reaches_its_bounds(&mut self, at: &Expr) -> bool {
        let conditions = self.definition.predicate.iter().flat_map(Expr::conjuncts);
        let unused = conditions.filter(|condition| !tightens(condition, at)).collect_vec();
        let vars = at.vars().into_iter().collect_vec();
        let is_limited = |&var: &Name| unused.iter().any(|it| it.mentions(var) || it.is_uniform());
        vars.iter().all(|&var| slope(self.confiner.simplifier, at, var) != Slope::Unknown)
            && (!vars.iter().any(is_limited)
                || *self
                    .holds_at_ends
                    .entry(vars)
                    .or_insert_with_key(|vars| holds_at_ends(self.definition, vars)))
    }

    fn stays_within(&mut self, at: &Expr, held: &Span) -> bool {
        let domain = &self.definition.domain;
        let range =
            |var: Name| domain.iter().find(|rvar| rvar.name == var).map(|rvar| rvar_span(rvar).interval());
        let scope = at.vars().into_iter().map(|var| (var, range(var).unwrap_or_default()));
        let simplifier = &mut *self.confiner.simplifier;
        // The check on entry is left with an input that has no elements.
        let last = held.max.max(&held.min);
        Intervals::new(simplifier, scope).span(at).is_some_and(|span| {
            simplifier.proves_at_most(&held.min, &span.min) && simplifier.proves_at_most(&span.max, &last)
        })
    }

    fn check(&mut self, condition: Expr, read: (Name, usize, Expr), problem: &str, span: &Span) {
        let (callee, dim, _) = read;
        let message = Message::new(format!("`{}` reads `{callee}` {problem} the coordinates ", self.stage.0))
            .then(&span.min, " to ")
            .then(&span.max, format!(" in dimension {dim}; clamp the index, or add a boundary condition"));
        let condition =
            self.is_skipped.as_ref().map_or(condition.clone(), |is_skipped| is_skipped.or(condition));
        let checks = self.guards.checks.entry(self.stage).or_default();
        if !checks.iter().any(|check| check.condition == condition) {
            checks.push(Check { condition, message, read });
        }
    }
}

/// Whether the user has kept `at` between the ends of some buffer, which is most likely the one that it leads to.
fn is_clamped_to_buffer(at: &Expr) -> bool {
    let ends_at = |last: &Expr| {
        Linear::of(last).terms().any(|(atom, _)| matches!(atom.op(), Op::Field(_, Field::Extent, _)))
    };
    matches!(at.view(), (Op::Confine, [_, first, last]) if first.is_uniform() && last.is_uniform() && ends_at(last))
}

/// `e` with its casts from floats made saturating, outside any call.
fn saturating(e: &Expr) -> Expr {
    let saturate = |e: Expr| if e.op() == Op::Cast { as_bound(e.op(), e.ty(), e.args().to_vec()) } else { e };
    Transformer::new(|e| e.ty().is_integer() && !matches!(e.op(), Op::Call(..)), saturate).apply(e)
}

/// The hull of the coordinates, in one dimension, at which the updates of `func` store or read it.
fn updated_span(func: &Func, dim: usize, simplifier: &mut Simplifier) -> Option<Span> {
    let mut hull: Option<Span> = None;
    for update in &func.stages[1..] {
        let pure = func.args.iter().map(|&var| (var, Interval::default()));
        let domain = update.domain.iter().map(|rvar| (rvar.name, rvar_span(rvar).interval()));
        let mut intervals = Intervals::new(simplifier, pure.chain(domain));
        let reads = calls_in(update.exprs()).into_iter().filter(|call| call.0 == func.name);
        for at in reads.map(|call| &call.1.args()[dim]).chain([&update.site[dim]]) {
            if let Some(span) = intervals.span(at).filter(|_| at.op() != Op::Confine) {
                hull.get_or_insert(span.clone()).include(&span, intervals.simplifier());
            }
        }
    }
    hull
}

/// Works out the region of each window's stage, and the limits of those that a Func has on itself.
fn place_windows(
    funcs: &mut IndexMap<Name, Func>,
    parts: &Parts,
    guards: &mut Guards,
    own_windows: &[(Name, usize, usize, Span)],
    simplifier: &mut Simplifier,
) -> Result<(), BoundsError> {
    let regions = Demand::whole(funcs, &Demand::accesses(funcs), parts, simplifier)?.0;
    let mut known: FxHashMap<Expr, Expr> = FxHashMap::default();
    let resolved =
        |e: &Expr, known: &FxHashMap<Expr, Expr>| e.transform(|e| known.get(&e).cloned().unwrap_or(e));
    for (func, stage, dim, limits) in own_windows.iter().rev() {
        // Nothing needs a Func that is not there, so any limits will do.
        let mut span = Span::point(&Expr::index(0));
        if let Some(own) = regions.get(func) {
            // The stage before covers what this one reads, apart from what is in the window.
            let after = own.stages[*stage][*dim].clone();
            let ends =
                [(limits.min.clone(), after.min), (limits.max.clone(), after.max)].into_iter().collect();
            span = own.stages[stage - 1][*dim].map(|end| resolved(end, &ends));
        }
        let is_read_there = guards
            .checks
            .get(&(*func, *stage))
            .into_iter()
            .flatten()
            .any(|check| check.message.values.contains(&limits.min));
        if let Some(updated) = updated_span(&funcs[func], *dim, simplifier).filter(|_| is_read_there) {
            span.include(&updated, simplifier);
        }
        let span = span.map(|end| simplifier.expr(&resolved(end, &known)));
        known.extend([(limits.min.clone(), span.min), (limits.max.clone(), span.max)]);
    }
    let mut replace = Transformer::new(|_| true, |e| known.get(&e).cloned().unwrap_or(e));
    let changed: FxHashSet<Name> = own_windows.iter().map(|window| window.0).collect();
    for func in funcs.values_mut().filter(|func| changed.contains(&func.name)) {
        func.stages.iter_mut().for_each(|stage| *stage = stage.map_exprs(|e| replace.apply(e)));
    }
    for Check { condition, message, .. } in guards.checks.values_mut().flatten() {
        message.values.iter_mut().chain([condition]).for_each(|e| *e = replace.apply(e));
    }
    if !guards.windows.is_empty() {
        let regions = Demand::whole(funcs, &Demand::accesses(funcs), parts, simplifier)?.0;
        for window in &mut guards.windows {
            let (func, stage) = window.stage;
            window.region = regions.get(&func).map(|own| own.stages[stage].clone()).unwrap_or_default();
        }
        guards.windows.retain(|window| regions.contains_key(&window.stage.0));
    }
    Ok(())
}
