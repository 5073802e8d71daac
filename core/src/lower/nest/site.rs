//! Which Funcs are computed at one place in the nest, and over what regions.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::loops::StageLoops;
use super::slide::Window;
use super::{Nest, Result, fusion};
use crate::bounds::{Demand, FuncRegions, Intervals, Region, Span, buffer_region};
use crate::ir::{Block, Expr, Message, Name, Op, Stmt};
use crate::pipeline::Func;
use crate::schedule::{Bound, Level};
use crate::simplify::Simplifier;

/// A place in a stage, as levels name it.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    pub func: Name,
    pub stage: usize,
    pub var: Name,
}

impl Spot {
    pub fn is(&self, level: Level) -> bool {
        matches!(level, Level::At { func, stage, var }
            if func == self.func && var == self.var && stage.is_none_or(|stage| stage == self.stage))
    }
}

#[derive(Default)]
pub(super) struct Site {
    /// The Funcs computed here, producers first.
    pub here: Vec<Name>,
    /// Of those, and of the Funcs computed further in, over one visit to this place.
    pub regions: IndexMap<Name, FuncRegions>,
    /// Assertions that the bounds in the schedule cover what is needed.
    pub checks: FxHashMap<Name, Block>,
    pub windows: FxHashMap<Name, Window>,
    /// How many iterations early the innermost loop starts, for the sake of `warming`.
    pub warm_up: i64,
    /// The Funcs that run in those iterations too.
    pub warming: FxHashSet<Name>,
}

/// What is asked of the Funcs computed at or inside a place.
pub(super) struct Request<'a> {
    demand: Demand<'a>,
    /// The place and those inside it in the same stages; `None` for the root.
    spots: Option<Vec<Spot>>,
}

impl<'a> Nest<'a> {
    pub fn root_site(&mut self, simplifier: &mut Simplifier) -> Result<Site> {
        let demand = Demand::of_outputs(self.funcs, self.accesses, &self.plan.pipeline, simplifier);
        let mut site = Site::default();
        self.find_regions(&Request { demand, spots: None }, &mut site, simplifier)?;
        for func in self.plan.pipeline.outputs.iter().map(|output| &self.funcs[&output.func]) {
            if let Some(spilled) = &mut self.spilled
                && outgrows_its_buffer(func, &site.regions[&func.name], simplifier)
            {
                spilled.insert(func.name);
            }
        }
        self.whole = site.regions.iter().map(|(&func, regions)| (func, regions.stages[0].clone())).collect();
        site.here = site
            .regions
            .keys()
            .copied()
            .filter(|func| self.plan.funcs[func].compute == Level::Root)
            .collect();
        Ok(site)
    }

    /// The place inside the first `depth` loops of `stages`.
    pub fn site(&self, stages: &[StageLoops], depth: usize, simplifier: &mut Simplifier) -> Result<Site> {
        let is_called = |func: Name, stage: &StageLoops| {
            func != stage.func.name
                && self.accesses[&stage.func.name][stage.index].buffers().any(|callee| callee == func)
        };
        let spots = |stage: &StageLoops, depth: usize| fusion::spots(stage, depth, &self.joints);
        let own: Vec<Spot> = stages.iter().flat_map(|stage| spots(stage, depth)).collect();
        let is_here = |&func: &Name| match self.plan.funcs[&func].compute {
            _ if self.realized.contains_key(&func) => false,
            Level::Inline => stages.iter().any(|stage| depth == stage.loops.len() && is_called(func, stage)),
            level => own.iter().any(|spot| spot.is(level)),
        };
        let mut site = Site::default();
        if !self.funcs.keys().any(is_here) {
            return Ok(site);
        }
        let mut demand = Demand::new(self.funcs, self.accesses);
        for stage in stages {
            let guarded = stages.len() == 1;
            let (scope, untested) = (stage.scope(depth, guarded, simplifier), stage.untested(depth, guarded));
            demand.run_stage((stage.func.name, stage.index), scope, &untested, simplifier)?;
        }
        let spots =
            stages.iter().flat_map(|stage| (depth..=stage.loops.len()).flat_map(|inner| spots(stage, inner)));
        let request = Request { demand, spots: Some(spots.collect()) };
        self.find_regions(&request, &mut site, simplifier)?;
        site.here = site.regions.keys().copied().filter(is_here).collect();
        self.slide(&request, &mut site, simplifier)?;
        Ok(site)
    }

    /// Fills in the regions and the checks of `site`, given its windows.
    pub fn find_regions(
        &self,
        request: &Request,
        site: &mut Site,
        simplifier: &mut Simplifier,
    ) -> Result<()> {
        let Site { regions, checks, windows, .. } = site;
        checks.clear();
        let is_computed = |func| request.spots.as_ref().is_none_or(|spots| self.is_inside(func, spots));
        let adjust = |func: &Func, region: &mut Region, simplifier: &mut Simplifier| {
            if self.plan.pipeline.output(func.name).is_some() && self.spilled.is_none() {
                // Reads beyond the buffer are for `place-storage` to report.
                *region = buffer_region(func.name, region.len());
            }
            for (span, whole) in region.iter_mut().zip(self.whole.get(&func.name).into_iter().flatten()) {
                if is_nonlinear(span) {
                    *span = Span { min: span.min.max(&whole.min), max: span.max.min(&whole.max) };
                }
            }
            for (&dim, span) in windows.get(&func.name).iter().flat_map(|window| &window.spans) {
                region[dim] = span.clone();
            }
            for ((span, bound), &var) in
                region.iter_mut().zip(&self.plan.funcs[&func.name].bounds).zip(&func.args)
            {
                let (bounded, check) = apply_bound(span, bound, func.name, var);
                *span = bounded.map(|end| simplifier.expr(end));
                checks.entry(func.name).or_default().extend(check);
            }
        };
        *regions = request.demand.clone().propagate(simplifier, is_computed, adjust)?;
        Ok(())
    }

    /// Whether `func`, which is needed inside `spots`, is computed there too.
    fn is_inside(&self, mut func: Name, spots: &[Spot]) -> bool {
        while !self.realized.contains_key(&func) {
            match self.plan.funcs[&func].compute {
                Level::Root => return false,
                Level::Inline => return true,
                level if spots.iter().any(|spot| spot.is(level)) => return true,
                Level::At { func: host, .. } => func = host,
            }
        }
        false
    }
}

/// Whether `span` comes from a product of variables over a tile. Each of its ends then has both of the tile's in it.
/// How late a tile may start and how early it may end are known only loosely, so `place-storage` would ask too much
/// of an input, unless the span is cut to what the whole run needs.
fn is_nonlinear(span: &Span) -> bool {
    span.max.any(|e| {
        matches!(e.op().relaxed(), Op::Mul | Op::Div) && e.args().iter().all(|arg| !arg.is_uniform())
    })
}

/// Whether the algorithm may read or write an output beyond the caller's buffer.
fn outgrows_its_buffer(func: &Func, regions: &FuncRegions, simplifier: &mut Simplifier) -> bool {
    let mut touched = vec![regions.stages[0].clone()];
    for (stage, region) in regions.stages.iter().enumerate().skip(1) {
        let mut intervals = Intervals::new(simplifier, func.scope(stage, region));
        touched
            .extend(func.stages[stage].site.iter().map(|at| intervals.span(at)).collect::<Option<Region>>());
    }
    let held = buffer_region(func.name, func.args.len());
    touched.iter().flat_map(|region| held.iter().zip(region)).any(|(held, span)| {
        !simplifier.proves_at_most(&held.min, &span.min) || !simplifier.proves_at_most(&span.max, &held.max)
    })
}

/// The span to compute where `needed` is, and the assertion that it covers that.
fn apply_bound(needed: &Span, bound: &Bound, func: Name, var: Name) -> (Span, Option<Stmt>) {
    let mut span = match (&bound.min, &bound.extent) {
        (min, Some(extent)) => Span::from_extent(min.as_ref().unwrap_or(&needed.min), extent),
        (Some(min), None) => Span { min: min.clone(), max: needed.max.clone() },
        (None, None) => needed.clone(),
    };
    let check = (span != *needed).then(|| Stmt::Assert {
        condition: span.covers(needed).or(needed.max.lt(&needed.min)),
        message: Message::new(format!("the schedule bounds `{var}` of `{func}` to coordinates "))
            .then(&span.min, " to ")
            .then(&span.max, ", and the pipeline needs ")
            .then(&needed.min, " to ")
            .then(&needed.max, ""),
    });
    if let Some(modulus) = bound.modulus.as_ref().map(|modulus| modulus.max(1)) {
        let round_down = |e: Expr| e / &modulus * &modulus;
        let start = bound.remainder.clone().unwrap_or_else(|| span.min.clone());
        span.max = round_down(&span.max - &start + &modulus) + &start - 1;
        span.min = round_down(&span.min - &start) + &start;
    }
    (span, check)
}
