//! A pipeline at given sizes, reduced once to the numbers that the search needs.

use std::sync::{Arc, PoisonError, RwLock};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::body::{Access, Body, OpKind};
use super::index::{FuncValues, Index, Indexer};
use super::kept::Pin;
use super::region::{Certainty, HIDDEN, Mask, Region, Span, bit, include, key_of, points};
use crate::analysis::independent_vars;
use crate::bounds::paddable;
use crate::ir::{Expr, Field, Name, Range, calls_in};
use crate::options::Options;
use crate::pipeline::{Func, Pipeline, Sizes};
use crate::schedule::{ScheduleError, is_order_free};
use crate::target::Target;

/// The most trips of a reduction that are unrolled whole.
pub const MOST_UNROLLED_TRIPS: f64 = 49.0;

/// Bounds the memory that the results of inlining take.
const MOST_REMEMBERED_CALLS: usize = 1 << 17;

#[derive(Debug, thiserror::Error)]
pub enum SpaceError {
    #[error("the size of `{0}` is unknown; give it an estimate or a size")]
    UnknownSize(Name),
    #[error(transparent)]
    Schedule(#[from] ScheduleError),
}

pub struct Graph {
    pub target: Target,
    /// Consumers before producers, which is the order of decisions.
    pub funcs: Vec<FuncInfo>,
    /// Those of `funcs`, in the same order, then the inputs and the tables.
    pub buffers: Vec<BufferInfo>,
    /// Of the inputs and the outputs together.
    pub external_bytes: f64,
    pub(super) pinned: FxHashMap<Expr, i64>,
    /// Whether any `select` or `mux` could fold away under unrolling.
    pub(super) has_phases: bool,
    inlined: RwLock<Inlined>,
}

/// The results of inlining, by the keys of the caller and the callee.
#[derive(Default)]
struct Inlined {
    bodies: FxHashMap<(u64, u64), Arc<Body>>,
    calls: usize,
}

pub struct BufferInfo {
    pub name: Name,
    /// All that a run touches; of an input, all that there is.
    pub region: Region,
    /// Per point, over all tuple elements.
    pub bytes: usize,
}

pub struct FuncInfo {
    pub func: Arc<Func>,
    pub is_output: bool,
    pub stages: Vec<Stage>,
    pub consumers: Vec<usize>,
    /// The dimensions in which it is harmless to compute more than is required.
    pub may_overcompute: Mask,
    pub(super) pin: Pin,
    /// Its work for one point when inline: with its reduction loops, then with them unrolled.
    pub(super) inline: [Option<Arc<Body>>; 2],
}

pub struct Stage {
    /// One per dimension of the Func, absent where no loop runs along it, then the other
    /// reduction variables, innermost first.
    pub vars: Vec<Option<Variable>>,
    pub body: Arc<Body>,
    pub store: Access,
    /// Whether it does nothing, since its value is `undef` or, at these sizes, its condition is false.
    pub is_empty: bool,
    /// Whether it folds values into one element in any order, so that it can be `atomic`.
    pub is_order_free: bool,
    /// The variables at which a `where` condition reads. They stay unsplit, since Halide would bound
    /// those reads without the guard of the split, and demand more input than there is.
    pub tested: Mask,
}

#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub name: Name,
    /// That of a reduction variable.
    pub domain: Option<Span>,
    /// Whether its iterations may run in any order.
    pub pure: bool,
}

impl Stage {
    /// What the variables range over when `region` of the Func is computed.
    pub fn ranges(&self, region: &[Span]) -> Region {
        ranges(&self.vars, region)
    }

    /// The variables that have loops.
    pub fn variables(&self) -> impl Iterator<Item = (usize, &Variable)> {
        self.vars.iter().enumerate().filter_map(|(var, variable)| Some((var, variable.as_ref()?)))
    }

    pub fn is_pure(&self, var: usize) -> bool {
        self.vars[var].is_some_and(|variable| variable.pure)
    }

    /// The trips of the loops that are not pure, together.
    pub fn reduction_trips(&self) -> f64 {
        let domains = self.variables().filter(|(_, variable)| !variable.pure).filter_map(|(_, v)| v.domain);
        points(&domains.collect::<Region>())
    }

    /// Whether the reduction loops are few and constant enough to unroll whole.
    pub fn can_unroll_reduction(&self) -> bool {
        let mut domains = self.variables().filter_map(|(_, variable)| variable.domain);
        self.reduction_trips() <= MOST_UNROLLED_TRIPS
            && domains.all(|span| span.certainty == Certainty::Exact)
    }
}

fn ranges(vars: &[Option<Variable>], region: &[Span]) -> Region {
    let range = |(var, variable): (usize, &Option<Variable>)| match variable {
        Some(variable) => variable.domain.unwrap_or_else(|| region[var]),
        None => Span::POINT,
    };
    vars.iter().enumerate().map(range).collect()
}

impl FuncInfo {
    /// `required` with all that the updates read and write of the Func itself.
    pub fn computed(&self, required: Region) -> Region {
        let mut region = Some(required.clone());
        for stage in &self.stages[1..] {
            let vars = stage.ranges(&required);
            let own = stage.body.reads_of(stage.store.buffer);
            own.chain([&stage.store]).for_each(|access| include(&mut region, access.over(&vars)));
        }
        region.unwrap_or(required)
    }
}

impl Graph {
    pub fn new(pipeline: &Pipeline, sizes: &Sizes, options: &Options) -> Result<Graph, SpaceError> {
        let funcs = pipeline
            .funcs
            .values()
            .rev()
            .map(|func| (func.name, func.types().iter().map(|t| t.bytes()).sum()));
        let inputs = pipeline.inputs.iter().map(|input| (input.name, input.element.bytes()));
        let tables = pipeline.tables.iter().map(|table| (table.name, table.data.element().bytes()));
        let buffers: Vec<(Name, usize)> = funcs.chain(inputs).chain(tables).collect();
        let pinned = pipeline.pinned_fields().into_iter();
        let mut builder = Builder {
            pipeline,
            sizes,
            strict_float: options.strict_float,
            pinned: pinned.filter_map(|(field, value)| Some((field, value.as_i64()?))).collect(),
            ids: buffers.iter().enumerate().map(|(id, buffer)| (buffer.0, id)).collect(),
            values: FuncValues::default(),
            regions: vec![None; buffers.len()],
        };
        let (paddable, consumers) = (paddable(pipeline), pipeline.consumers());
        let mut funcs = Vec::new();
        for func in pipeline.funcs.values().rev() {
            let consumers = consumers.get(&func.name).into_iter().flatten().map(|name| builder.ids[name]);
            let consumers = consumers.sorted().collect();
            let dims = (0..func.args.len()).filter(|&dim| paddable.contains(&(func.name, dim)));
            funcs.push(builder.func(func, consumers, dims.fold(0, |mask, dim| mask | bit(dim)))?);
        }
        let buffers: Vec<BufferInfo> = (buffers.into_iter().enumerate())
            .map(|(id, (name, bytes))| {
                let region = builder.given(name).or_else(|| builder.regions[id].clone()).unwrap_or_default();
                BufferInfo { name, region, bytes }
            })
            .collect();
        let external =
            buffers.iter().enumerate().filter(|(id, _)| funcs.get(*id).is_none_or(|func| func.is_output));
        let external_bytes = external.map(|(_, buffer)| buffer.total_bytes()).sum();
        let (target, pinned) = (options.target.clone(), builder.pinned);
        let has_phases = funcs.iter().flat_map(|info| &info.stages).any(|stage| stage.body.picked() != 0);
        Ok(Graph { target, funcs, buffers, external_bytes, pinned, has_phases, inlined: RwLock::default() })
    }

    pub fn stage_count(&self) -> usize {
        self.funcs.iter().map(|info| info.stages.len()).sum()
    }

    /// `body` with the Func at `func` inlined. Many states share each result.
    pub(super) fn inline(&self, body: &Body, func: usize, unrolled: bool) -> Arc<Body> {
        let [rolled, flat] = &self.funcs[func].inline;
        let callee = flat
            .as_ref()
            .filter(|_| unrolled)
            .or(rolled.as_ref())
            .unwrap_or(&self.funcs[func].stages[0].body);
        let key = (body.key, callee.key);
        if let Some(known) = self.inlined.read().unwrap_or_else(PoisonError::into_inner).bodies.get(&key) {
            return known.clone();
        }
        let result = Arc::new(body.inline(func, callee));
        let mut inlined = self.inlined.write().unwrap_or_else(PoisonError::into_inner);
        if inlined.calls > MOST_REMEMBERED_CALLS {
            *inlined = Inlined::default();
        }
        inlined.bodies.insert(key, result.clone());
        inlined.calls += result.call_count();
        result
    }
}

impl BufferInfo {
    pub fn total_bytes(&self) -> f64 {
        points(&self.region) * self.bytes as f64
    }
}

struct Builder<'a> {
    pipeline: &'a Pipeline,
    sizes: &'a Sizes,
    strict_float: bool,
    pinned: FxHashMap<Expr, i64>,
    ids: FxHashMap<Name, usize>,
    values: FuncValues,
    /// What the Funcs so far touch of each buffer.
    regions: Vec<Option<Region>>,
}

impl Builder<'_> {
    /// The shape of an input or an output.
    fn given(&self, name: Name) -> Option<Region> {
        let span = |(dim, range): (usize, &Range)| {
            let pinned = self.pinned.contains_key(&Expr::field(name, Field::Extent, dim));
            let certainty = if pinned { Certainty::Exact } else { Certainty::Estimated };
            Span::new(range.min.into(), Range::max(*range) as f64, certainty)
        };
        Some(self.sizes.buffers.get(&name)?.iter().enumerate().map(span).collect())
    }

    fn func(
        &mut self,
        func: &Arc<Func>,
        consumers: Vec<usize>,
        may_overcompute: Mask,
    ) -> Result<FuncInfo, SpaceError> {
        let (id, is_output) = (self.ids[&func.name], self.pipeline.output(func.name).is_some());
        let required = if is_output { self.given(func.name) } else { self.regions[id].clone() };
        let required = required.filter(|region| region.len() == func.args.len());
        let required = required.ok_or(SpaceError::UnknownSize(func.name))?;
        let stages: Vec<Stage> =
            (0..func.stages.len()).map(|stage| self.stage(func, stage, &required)).try_collect()?;
        let inline = [false, true].map(|unrolled| inline_body(&stages, unrolled).map(Arc::new));
        let pin = Pin::none(stages.len());
        let info =
            FuncInfo { func: func.clone(), is_output, stages, consumers, may_overcompute, pin, inline };
        let region = info.computed(required);
        for stage in &info.stages {
            let vars = stage.ranges(&region);
            stage
                .body
                .reads
                .iter()
                .for_each(|read| include(&mut self.regions[read.buffer], read.required(&vars)));
        }
        self.regions[id] = Some(region);
        Ok(info)
    }

    fn stage(&mut self, func: &Func, stage: usize, required: &[Span]) -> Result<Stage, SpaceError> {
        let (id, definition) = (self.ids[&func.name], &func.stages[stage]);
        let vars = self.variables(func, stage)?;
        let names: Vec<Option<Name>> =
            vars.iter().map(|variable| variable.map(|variable| variable.name)).collect();
        let ranges = ranges(&vars, required);
        let mut indexer = Indexer::new((self.pipeline, self.sizes), &names, &ranges, &mut self.values);
        let site = indexer.coordinates(&definition.site);
        let mut store = Access::new(id, site, func.types().iter().map(|ty| ty.bytes()).max().unwrap_or(1));
        store.count = definition.values.len() as f64;
        let is_off =
            |condition: &Expr| self.sizes.evaluate(condition).is_some_and(|holds| holds.to_i128() == 0);
        let is_empty = definition.values.iter().all(|value| value.has_undef() && value.args().is_empty())
            || definition.predicate.as_ref().is_some_and(is_off);
        let mut body = Body::of(definition, id, &mut indexer, &self.ids);
        body.key = key_of((body.key, stage));
        let is_order_free =
            !definition.domain.is_empty() && is_order_free(func.name, definition, self.strict_float);
        let reads = calls_in(&definition.predicate);
        let is_tested =
            |&var: &usize| names[var].is_some_and(|name| reads.iter().any(|(_, call)| call.mentions(name)));
        let tested = (0..names.len()).filter(is_tested).fold(0, |mask, var| mask | bit(var));
        Ok(Stage { vars, body: Arc::new(body), store, is_empty, is_order_free, tested })
    }

    fn variables(&self, func: &Func, stage: usize) -> Result<Vec<Option<Variable>>, SpaceError> {
        let definition = &func.stages[stage];
        let pure = |dim: usize| Variable { name: func.args[dim], domain: None, pure: true };
        let mut vars: Vec<_> =
            (0..func.args.len()).map(|dim| func.is_pure_in(stage, dim).then(|| pure(dim))).collect();
        let independent = independent_vars(func.name, definition);
        for rvar in &definition.domain {
            let value = |e: &Expr| self.sizes.evaluate(e).ok_or(SpaceError::UnknownSize(rvar.name));
            let (min, extent) = (value(&rvar.min)?.to_f64(), value(&rvar.extent)?.to_f64());
            let constant = extent >= 1.0 && rvar.extent.evaluate(|_| None).is_some();
            let certainty = if constant { Certainty::Exact } else { Certainty::Estimated };
            let domain = Some(Span::new(min, min + extent - 1.0, certainty));
            // It is scheduled as a pure variable only where it stands in the place of one.
            let place = definition.site.iter().position(|at| at.as_var() == Some(rvar.name));
            match place.filter(|_| independent.contains(&rvar.name) && definition.predicate.is_none()) {
                Some(dim) => vars[dim] = Some(Variable { name: rvar.name, domain, pure: true }),
                None => vars.push(Some(Variable { name: rvar.name, domain, pure: false })),
            }
        }
        Ok(vars)
    }
}

/// All the stages of a Func with updates as the work of one point.
fn inline_body(stages: &[Stage], unrolled: bool) -> Option<Body> {
    let has_loops = stages.iter().any(|stage| stage.reduction_trips() > 1.0);
    if stages.len() == 1 || (unrolled && !(has_loops && stages.iter().all(Stage::can_unroll_reduction))) {
        return None;
    }
    let mut body = Body::default();
    for stage in stages {
        let values = |(var, variable): (usize, &Option<Variable>)| match variable {
            Some(Variable { domain: Some(span), pure: false, .. }) if unrolled => {
                (span.min..=span.max).map(|value| Index::constant(value.into())).collect()
            }
            Some(Variable { domain: Some(span), .. }) => {
                vec![Index::hidden(*span, key_of((stage.body.key, var)))]
            }
            _ => vec![Index::variable(var)],
        };
        let trips = if unrolled { 1.0 } else { stage.reduction_trips() };
        let site = |indices| {
            let mut site = Access::new(stage.store.buffer, indices, 0);
            site.count = trips;
            site
        };
        let sites: Vec<Access> =
            stage.vars.iter().enumerate().map(values).multi_cartesian_product().map(site).collect();
        let mut step = Body::clone(&stage.body);
        // The running value stays in a register.
        step.forget(stage.store.buffer);
        body.absorb(&step, &sites.iter().collect_vec());
        if trips > 1.0 {
            body.work_on(HIDDEN, 0).ops[OpKind::Trip as usize][0] += trips;
        }
    }
    Some(body.finished(key_of((stages[0].body.key, unrolled))))
}
