//! Sliding windows and folded storage.
//!
//! A Func that is stored outside a loop and computed inside it need only compute, in each
//! iteration, what the earlier ones have not. Its storage then need only hold the live window.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::site::{Request, Site};
use super::{Nest, Result, tails};
use crate::analysis::{Linear, Slope};
use crate::bounds::{Region, Span, slope};
use crate::ir::{Expr, Intrinsic, Loop, LoopKind, Name, Op, VarFilter, with_stack};
use crate::policy::fold_factor;
use crate::schedule::{Bound, Level};
use crate::simplify::Simplifier;

const LONGEST_WARM_UP: i64 = 4096;

pub(super) struct Window {
    /// The outermost loop that it slides over, and the dimension and the way that it moves there.
    pub kept_across: Name,
    first: Motion,
    /// What is new in each sliding dimension.
    pub spans: IndexMap<usize, Span>,
    /// The dimensions in which the region moves while values are kept. A tail that overcomputed in one of
    /// them would spoil those values.
    pub moving: Vec<usize>,
    /// See [`Realization::fold`](super::Realization::fold).
    pub fold: Option<(usize, i64)>,
}

#[derive(Clone, Copy)]
struct Motion {
    dim: usize,
    rising: bool,
}

impl Motion {
    /// Turns a span so that it rises, or back again.
    fn orient(self, span: &Span) -> Span {
        let negated = |e: &Expr| Expr::index(0) - e;
        if self.rising { span.clone() } else { Span { min: negated(&span.max), max: negated(&span.min) } }
    }
}

/// A Func that can slide over a loop, with the span that it needs, turned to rise.
struct Slider {
    func: Name,
    motion: Motion,
    span: Span,
}

impl Nest<'_> {
    /// Narrows the regions of `site` to what is new.
    pub fn slide(&self, request: &Request, site: &mut Site, simplifier: &mut Simplifier) -> Result<()> {
        for (position, frame) in self.frames.iter().enumerate() {
            let Some(each) = &frame.each else { continue };
            let is_kept =
                |func: &&Name| self.loops_inside(self.plan.funcs[*func].store).any(|(at, _)| at == position);
            let kept: Vec<Name> = site.here.iter().filter(is_kept).copied().collect();
            if kept.is_empty() || !self.repeats_inner_loops(position, each.var, simplifier) {
                continue;
            }
            let sliders: Vec<Slider> = kept
                .into_iter()
                .filter(|&func| !self.may_keep_padding(func, site, position))
                .filter_map(|func| self.slider(func, site, position, each.var, simplifier))
                .collect();
            if sliders.is_empty() {
                continue;
            }
            let warm_up = (position + 1 == self.frames.len() && self.can_warm_up(each, &sliders, site))
                .then(|| warm_up(&sliders, each.var, simplifier))
                .flatten();
            if let Some(iterations) = warm_up {
                (site.warm_up, site.warming) =
                    (iterations, sliders.iter().map(|slider| slider.func).collect());
            }
            for Slider { func, motion, span } in sliders {
                let new =
                    motion.orient(&new_part(&span, each, warm_up.is_some())).map(|end| simplifier.expr(end));
                let moving = self.moving_dims(&site.regions[&func].stages, position);
                let window = Window {
                    kept_across: each.var,
                    first: motion,
                    spans: IndexMap::new(),
                    moving,
                    fold: None,
                };
                site.windows.entry(func).or_insert(window).spans.insert(motion.dim, new);
            }
            self.find_regions(request, site, simplifier)?;
        }
        for func in &site.here {
            if let Some(window) = site.windows.get_mut(func) {
                let needed = &site.regions[func].needed;
                window.fold =
                    self.fold(*func, window, needed, simplifier).map(|factor| (window.first.dim, factor));
            }
        }
        Ok(())
    }

    /// The dimensions of `regions` that depend on the loop at `position`, or on one inside it.
    fn moving_dims(&self, regions: &[Region], position: usize) -> Vec<usize> {
        let loops = || self.frames[position..].iter().filter_map(|frame| frame.each.as_ref());
        let moves = |span: &Span| loops().any(|each| span.mentions(each.var));
        (0..regions[0].len()).filter(|&dim| regions.iter().any(|region| moves(&region[dim]))).collect()
    }

    /// Whether whatever runs in one iteration of the loop at `position` also ran in the one before.
    fn repeats_inner_loops(&self, position: usize, var: Name, simplifier: &mut Simplifier) -> bool {
        let mut inner = self.frames[position + 1..].iter().filter_map(|frame| frame.each.as_ref());
        let mut guards = self.frames[position..].iter().flat_map(|frame| &frame.guards);
        inner.all(|each| !each.extent.mentions(var))
            && guards.all(|guard| matches!(slope(simplifier, guard, var), Slope::Flat | Slope::Falling))
    }

    /// Whether `func` may be computed from padding in one iteration of the loop at `position`, at points that a
    /// later one needs. It takes a host inside that loop whose tail overcomputes, and a producer outside the host.
    fn may_keep_padding(&self, func: Name, site: &Site, position: usize) -> bool {
        let hosts = self.frames[position..].iter().filter(|frame| frame.each.is_none());
        let overcomputes = |host: Name| {
            let margins = tails::overshoot(&self.funcs[&host], &self.plan.funcs[&host]);
            margins.iter().any(|margin| margin.min != margin.max)
        };
        let is_partial =
            |name: &Name| self.realized.contains_key(name) && self.plan.funcs[name].compute != Level::Root;
        hosts.flat_map(|frame| &frame.spots).any(|spot| overcomputes(spot.func))
            && self.with_producers([func].into_iter().collect(), site).iter().any(is_partial)
    }

    /// `funcs`, and all that they read, directly or through Funcs computed at `site` or inside it.
    fn with_producers(&self, mut funcs: FxHashSet<Name>, site: &Site) -> FxHashSet<Name> {
        for func in site.regions.keys().rev() {
            if funcs.contains(func) {
                funcs.extend(self.accesses[func].iter().flat_map(|accesses| accesses.buffers()));
            }
        }
        funcs
    }

    fn slider(
        &self,
        func: Name,
        site: &Site,
        position: usize,
        var: Name,
        simplifier: &mut Simplifier,
    ) -> Option<Slider> {
        let stages = &site.regions[&func].stages;
        let moves = |&dim: &usize| stages.iter().any(|region| region[dim].mentions(var));
        let [dim] = (0..stages[0].len()).filter(moves).collect::<Vec<usize>>()[..] else { return None };
        let span = &stages[0][dim];
        let mut inner = self.frames[position + 1..].iter().filter_map(|frame| frame.each.as_ref());
        let is_free = (0..stages.len())
            .all(|stage| self.funcs[&func].is_pure_in(stage, dim) && stages[stage][dim] == *span)
            && self.plan.funcs[&func].bounds[dim] == Bound::default()
            && site.windows.get(&func).is_none_or(|window| !window.spans.contains_key(&dim))
            && inner.all(|each| !span.mentions(each.var));
        let motion = match slope(simplifier, &span.min, var).with(slope(simplifier, &span.max, var)) {
            Slope::Rising if is_free => Motion { dim, rising: true },
            Slope::Falling if is_free => Motion { dim, rising: false },
            _ => return None,
        };
        let span = motion.orient(span);
        let disjoint = simplifier.proves_at_most(&first_new(&span, var), &span.min);
        (!disjoint).then_some(Slider { func, motion, span })
    }

    /// Whether `sliders` can run in extra iterations of `each` without the other Funcs computed there.
    fn can_warm_up(&self, each: &Loop, sliders: &[Slider], site: &Site) -> bool {
        let sliding: FxHashSet<Name> = sliders.iter().map(|slider| slider.func).collect();
        let needed = self.with_producers(sliding.clone(), site);
        let is_bound_up = |func: &Name| {
            needed.contains(func) || sliding.iter().any(|s| self.groups[s] == self.groups[func])
        };
        each.kind == LoopKind::Serial
            && site.here.iter().all(|func| sliding.contains(func) || !is_bound_up(func))
    }

    /// How many coordinates to keep of the dimension that slides over the outermost loop.
    fn fold(&self, func: Name, window: &Window, region: &Region, simplifier: &mut Simplifier) -> Option<i64> {
        let Motion { dim, .. } = window.first;
        let (new, needed) = (window.first.orient(&window.spans[&dim]), window.first.orient(&region[dim]));
        let live =
            simplifier.upper_bound(&(&new.max - needed.min + 1))?.max(simplifier.upper_bound(&new.extent())?);
        let storage = &self.plan.funcs[&func].storage;
        let position = storage.iter().position(|stored| stored.var == self.funcs[&func].args[dim])?;
        let asked = storage[position].fold.as_ref().and_then(Expr::as_i64).filter(|&factor| factor >= live);
        let inner = storage[..position].iter().try_fold(1_i64, |size, stored| {
            let dim = self.funcs[&func].args.iter().position(|&arg| arg == stored.var)?;
            size.checked_mul(simplifier.upper_bound(&region[dim].extent())?)
        });
        asked.or_else(|| fold_factor(live, inner))
    }
}

/// The coordinate after those that the iteration before needed.
fn first_new(span: &Span, var: Name) -> Expr {
    earlier(&span.max, var, &mut FxHashMap::default()) + 1
}

/// `e` one iteration of `var` ago. A promise that moves by a constant stays as it is, plus that
/// constant: it then still cancels against its present value, and bounds the past as tightly.
fn earlier(e: &Expr, var: Name, memo: &mut FxHashMap<Expr, Expr>) -> Expr {
    if !e.var_filter().may_meet(VarFilter::of(var)) {
        return e.clone();
    }
    if let Some(done) = memo.get(e) {
        return done.clone();
    }
    let moved = e.map_args(|arg| with_stack(|| earlier(arg, var, memo)));
    let done = match e.view() {
        (Op::Var(name), _) if name == var => e - 1,
        (Op::Intrinsic(Intrinsic::PromiseClamped), [value, ..]) => {
            Linear::difference(&moved.args()[0], value).as_constant().map_or(moved, |step| e + step)
        }
        _ => moved,
    };
    memo.insert(e.clone(), done.clone());
    done
}

/// The part of the rising `span` to compute. Without a warm-up, the first iteration takes it all.
fn new_part(span: &Span, each: &Loop, warmed_up: bool) -> Span {
    let (start, new) = (span.min.substitute(each.var, &each.min), first_new(span, each.var));
    // Even then, what is new may lie before the start: the first iterations may need nothing.
    let new = new.max(start);
    let min = if warmed_up {
        new
    } else {
        Expr::var(each.var).gt(&each.min).likely().select(new, span.min.clone())
    };
    Span { min, max: span.max.clone() }
}

/// The fewest extra iterations in which steady steps cover all that the first real one needs.
fn warm_up(sliders: &[Slider], var: Name, simplifier: &mut Simplifier) -> Option<i64> {
    sliders.iter().try_fold(0, |so_far, Slider { span, .. }| {
        let (start, new) = (span.min.substitute(var, &Expr::index(0)), first_new(span, var));
        let mut suffices =
            |early: i64| simplifier.proves_at_most(&new.substitute(var, &Expr::index(-early)), &start);
        let (mut too_few, mut enough) = (so_far - 1, so_far);
        while !suffices(enough) {
            (too_few, enough) = (enough, Some(enough * 2 + 1).filter(|&next| next <= LONGEST_WARM_UP)?);
        }
        while enough - too_few > 1 {
            let middle = i64::midpoint(too_few, enough);
            (too_few, enough) = if suffices(middle) { (too_few, middle) } else { (middle, enough) };
        }
        Some(enough)
    })
}
