//! Works out the graph of a pipeline.

use std::sync::{Arc, RwLock};

use itertools::{Itertools, izip};
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{SHORT, Work};
use super::in_place::may_be_in_place;
use super::index::{FuncValues, Indexer};
use super::{
    Access, Body, BufferId, BufferInfo, Certainty, FuncId, FuncInfo, Graph, HIDDEN, Index, Mask, Region,
    SpaceError, Span, StageInfo, Variable, bit, include, key_of, points, ranges,
};
use crate::analysis::{Ranges, Undefined, independent_vars};
use crate::bounds::paddable;
use crate::ir::{Expr, Field, Name, Op, Range, Scalar, Type, calls_in};
use crate::options::Options;
use crate::pipeline::{Definition, Func, Pipeline, Sizes};
use crate::policy::{MOST_SHUFFLED_STRIDE, OpKind, products_at_once};
use crate::schedule::{Plan, is_order_free};
use crate::simplify::simplify;
use crate::space::SpaceConfig;
use crate::space::kept::Pin;
use crate::target::Target;

/// The most positions of a tile that are told apart by their phase.
const LONGEST_CYCLE: u32 = 16;

/// A `where` condition is evaluated at each point if it tests no more than this.
const MOST_TESTED_POINTS: f64 = 81.0;

impl Graph {
    /// Of the pipeline of `plan`, in the branch that runs at `sizes`.
    pub fn new(
        plan: &Plan,
        sizes: &Sizes,
        options: &Options,
        config: &SpaceConfig,
    ) -> Result<Graph, SpaceError> {
        let (pipeline, mut confined) = (&plan.pipeline, plan.clone());
        confined.confine_to(sizes);
        let funcs = pipeline
            .funcs
            .values()
            .rev()
            .map(|func| (func.name, func.types().iter().map(|t| t.bytes()).sum()));
        let inputs = pipeline.inputs.iter().map(|input| (input.name, input.element.bytes()));
        let tables = pipeline.tables.iter().map(|table| (table.name, table.data.element().bytes()));
        let buffers: Vec<(Name, usize)> = funcs.chain(inputs).chain(tables).collect();
        let mut builder = Builder {
            pipeline,
            sizes,
            target: &options.target,
            strict_float: options.strict_float,
            unrolled_trips: config.limits.unrolled_trips.into(),
            known: constant_fields(&confined.pipeline),
            ids: buffers.iter().enumerate().map(|(id, buffer)| (buffer.0, BufferId::new(id))).collect(),
            values: FuncValues::default(),
            constant: if config.profile.keeps_constants {
                pipeline.constant_funcs()
            } else {
                FxHashSet::default()
            },
            regions: vec![None; buffers.len()],
        };
        let (paddable, consumers) = (paddable(pipeline), pipeline.consumers());
        let mut funcs = Vec::new();
        for func in pipeline.funcs.values().rev() {
            let consumers = consumers.get(&func.name).into_iter().flatten().map(|name| builder.ids[name]);
            let consumers = consumers.map(|id| FuncId::new(id.position())).sorted().collect();
            let dims = (0..func.args.len()).filter(|&dim| paddable.contains(&(func.name, dim)));
            funcs.push(builder.func(func, consumers, dims.fold(0, |mask, dim| mask | bit(dim)))?);
        }
        let buffers: Vec<BufferInfo> = (buffers.into_iter().enumerate())
            .map(|(id, (name, bytes))| {
                let region = builder.given(name).or_else(|| builder.regions[id].clone()).unwrap_or_default();
                let stride = |dim: usize| builder.known.get(&Expr::field(name, Field::Stride, dim)).copied();
                let strides =
                    [0, 1, 2, 3].map(|dim| stride(dim).filter(|it| (1..=MOST_SHUFFLED_STRIDE).contains(it)));
                let table = pipeline.tables.iter().find(|table| table.name == name);
                let whole =
                    |range: &Range| Span::new(range.min.into(), Range::max(*range) as f64, Certainty::Exact);
                let region = table.map_or(region, |table| table.data.shape().iter().map(whole).collect());
                BufferInfo {
                    name,
                    region,
                    bytes,
                    is_table: table.is_some(),
                    strides: strides.map(|stride| stride.map(|it| it as u8)),
                }
            })
            .collect();
        for position in 0..funcs.len() {
            funcs[position].may_be_in_place =
                funcs[position].is_output && may_be_in_place(&funcs, &buffers, position);
        }
        let external =
            buffers.iter().enumerate().filter(|(id, _)| funcs.get(*id).is_none_or(|func| func.is_output));
        let external_bytes = external.map(|(_, buffer)| buffer.total_bytes()).sum();
        let (target, config, pinned) = (options.target.clone(), config.clone(), constant_fields(pipeline));
        let bodies = || funcs.iter().flat_map(|info| &info.stages).map(|stage| &stage.body);
        let has_phases = bodies().any(|body| body.picked() != 0);
        let periods = bodies().flat_map(|body| body.periods.iter().copied()).sorted().dedup().collect();
        let of_funcs = |body: &Arc<Body>| {
            let reads = body.reads.iter().filter(|read| read.buffer.position() < funcs.len());
            reads.flat_map(|read| read.indices.clone()).collect_vec()
        };
        let margin = funcs.iter().zip(&buffers).flat_map(|(info, buffer)| {
            info.stages.iter().flat_map(|stage| {
                let (ranges, indices) = (stage.ranges(&buffer.region), of_funcs(&stage.body));
                indices
                    .into_iter()
                    .filter(|index| !index.wraps)
                    .map(move |index| index.points_beyond(&ranges))
            })
        });
        let margin = margin.fold(0.0, f64::max) as i32;
        let runs = bodies().filter_map(|body| of_funcs(body).iter().map(Index::cycle).max());
        let cycle =
            runs.fold(1, |cycle, run| Some(cycle * run).filter(|&it| it <= LONGEST_CYCLE).unwrap_or(cycle));
        let inlined = RwLock::default();
        let work = |(info, buffer): (&FuncInfo, &BufferInfo)| -> f64 {
            info.stages.iter().map(|stage| stage.work(&buffer.region)).sum()
        };
        Ok(Graph {
            total_work: funcs.iter().zip(&buffers).map(work).sum(),
            target,
            config,
            is_interleaved: buffers.iter().any(BufferInfo::is_interleaved),
            funcs,
            buffers,
            external_bytes,
            pinned,
            has_phases,
            periods,
            cycle,
            margin,
            inlined,
        })
    }
}

fn constant_fields(pipeline: &Pipeline) -> FxHashMap<Expr, i64> {
    pipeline.pinned_fields().into_iter().filter_map(|(field, value)| Some((field, value.as_i64()?))).collect()
}

struct Builder<'a> {
    constant: FxHashSet<Name>,
    pipeline: &'a Pipeline,
    sizes: &'a Sizes,
    target: &'a Target,
    strict_float: bool,
    unrolled_trips: f64,
    /// By a requirement or by a layout. The second steers costs alone, since other layouts run the same loops.
    known: FxHashMap<Expr, i64>,
    ids: FxHashMap<Name, BufferId>,
    values: FuncValues,
    /// What the Funcs so far touch of each buffer.
    regions: Vec<Option<Region>>,
}

impl Builder<'_> {
    /// The shape of an input or an output.
    fn given(&self, name: Name) -> Option<Region> {
        let span = |(dim, range): (usize, &Range)| {
            let pinned = self.known.contains_key(&Expr::field(name, Field::Extent, dim));
            let certainty = if pinned { Certainty::Exact } else { Certainty::Estimated };
            Span::new(range.min.into(), Range::max(*range) as f64, certainty)
        };
        Some(self.sizes.buffers.get(&name)?.iter().enumerate().map(span).collect())
    }

    fn func(
        &mut self,
        func: &Arc<Func>,
        consumers: Vec<FuncId>,
        may_overcompute: Mask,
    ) -> Result<FuncInfo, SpaceError> {
        let (id, is_output) = (self.ids[&func.name].position(), self.pipeline.output(func.name).is_some());
        let required = if is_output { self.given(func.name) } else { self.regions[id].clone() };
        let required = required.filter(|region| region.len() == func.args.len());
        let required = required.ok_or(SpaceError::UnknownSize(func.name))?;
        let stages: Vec<StageInfo> =
            (0..func.stages.len()).map(|stage| self.stage(func, stage, &required)).try_collect()?;
        let inline = [false, true].map(|unrolled| inline_body(&stages, unrolled).map(Arc::new));
        let pin = Pin::none(stages.len());
        let info = FuncInfo {
            func: func.clone(),
            is_output,
            is_constant: self.constant.contains(&func.name),
            may_be_in_place: false,
            stages,
            consumers,
            may_overcompute,
            pin,
            inline,
        };
        let region = info.computed(required);
        for stage in &info.stages {
            let vars = stage.ranges(&region);
            stage
                .body
                .reads
                .iter()
                .for_each(|read| include(&mut self.regions[read.buffer.position()], read.required(&vars)));
        }
        self.regions[id] = Some(region);
        Ok(info)
    }

    fn stage(&mut self, func: &Func, stage: usize, required: &[Span]) -> Result<StageInfo, SpaceError> {
        let (id, definition) = (self.ids[&func.name], &func.stages[stage]);
        let vars = self.variables(func, stage)?;
        let names: Vec<Option<Name>> =
            vars.iter().map(|variable| variable.map(|variable| variable.name)).collect();
        let ranges = ranges(&vars, required);
        let mut indexer = Indexer::new((self.pipeline, self.sizes), &names, &ranges, &mut self.values);
        let site = indexer.coordinates(&definition.site);
        let mut store = Access::new(id, site, func.types().iter().map(|ty| ty.bytes()).max().unwrap_or(1));
        store.count = definition.values.len() as f64;
        // Each coordinate is the same as the store's, or is the one value that that takes.
        let is_site = |at: &[Expr], indexer: &mut Indexer| {
            let reads = indexer.coordinates(at).into_iter().map(|index| index.over(&ranges));
            izip!(at, &definition.site, reads, store.over(&ranges))
                .all(|(a, b, read, write)| a == b || (read == write && read.extent() == 1))
        };
        let changes_nothing = match &definition.values[..] {
            [value] if value.op() == Op::Call(func.name, 0) => is_site(value.args(), &mut indexer),
            values => values.iter().all(|value| value.has_undef() && value.args().is_empty()),
        };
        let conditions = definition.predicate.iter().flat_map(Expr::conjuncts);
        let selectivity =
            conditions.map(|condition| selectivity(&condition, self.sizes, &names, &ranges)).product();
        let is_empty = changes_nothing || selectivity == 0.0;
        let body = match taken_apart(definition) {
            Some((trips, all)) => {
                let var =
                    indexer.position(definition.domain[0].name).expect("a reduction variable has a position");
                Body::of(&all, id, &mut indexer, &self.ids).shared_by(trips, var)
            }
            // A formula of the coordinates alone often has constants that cancel.
            None if !definition.exprs().any(Expr::reads_memory) => {
                Body::of(&definition.map_exprs(simplify), id, &mut indexer, &self.ids)
            }
            None => Body::of(definition, id, &mut indexer, &self.ids),
        };
        let mut producers = calls_in(definition.exprs());
        producers.retain(|(callee, _)| *callee != func.name && self.pipeline.funcs.contains_key(callee));
        let mut body = body.also_reading(&producers, &mut indexer, &self.ids);
        body.key = key_of((body.key, stage));
        let is_order_free =
            !definition.domain.is_empty() && is_order_free(func.name, definition, self.strict_float);
        let reads = calls_in(&definition.predicate);
        let is_tested =
            |&var: &usize| names[var].is_some_and(|name| reads.iter().any(|(_, call)| call.mentions(name)));
        let tested = (0..names.len()).filter(is_tested).fold(0, |mask, var| mask | bit(var));
        let body = Arc::new(body);
        let stage = StageInfo {
            vars,
            body,
            store,
            selectivity,
            is_empty,
            is_order_free,
            steps_at_once: narrow_factors(func.name, definition)
                .map_or(1, |factors| products_at_once(self.target, factors)),
            can_unroll_reduction: false,
            tested,
        };
        let is_constant =
            stage.variables().filter_map(|(_, it)| it.domain).all(|it| it.certainty == Certainty::Exact);
        Ok(StageInfo {
            can_unroll_reduction: is_constant && stage.reduction_trips() <= self.unrolled_trips,
            ..stage
        })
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
            let ends = [rvar.min.clone(), &rvar.min + &rvar.extent];
            let is_bounded = |end: &Expr| at_most(end) < f64::from(u16::MAX);
            let certainty = match constant {
                true => Certainty::Exact,
                false if ends.iter().all(is_bounded) => Certainty::Bounded,
                false => Certainty::Estimated,
            };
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

/// The types from which the factors are widened, if the definition adds a product to a 32-bit sum.
fn narrow_factors(func: Name, definition: &Definition) -> Option<[Type; 2]> {
    let [value] = &definition.values[..] else { return None };
    let (Op::Add, [sum, term]) = value.view() else { return None };
    let (Op::Mul, [x, y]) = term.view() else { return None };
    let is_sum = [Type::I32, Type::U32].contains(&value.ty()) && sum.op() == Op::Call(func, 0);
    (is_sum && x.op() == Op::Cast && y.op() == Op::Cast).then(|| [x, y].map(|it| it.args()[0].ty()))
}

/// The most that `e` can be, at any size.
fn at_most(e: &Expr) -> f64 {
    Ranges::new(Undefined::Ignored, |_| None).of(e).as_floats()[1]
}

/// The trips of a scan over a few points, and a definition with the values of all. The compiler takes such
/// a loop apart, and then the choices that test its counter are gone.
fn taken_apart(definition: &Definition) -> Option<(f64, Definition)> {
    let [rvar] = &definition.domain[..] else { return None };
    let trips = at_most(&rvar.extent);
    let tests =
        |e: &Expr| e.op() == Op::Select && e.args()[0].mentions(rvar.name) && !e.args()[0].reads_memory();
    let is_scan = definition.site.iter().any(|at| at.mentions(rvar.name));
    let has_choices = is_scan && definition.values.iter().any(|value| value.any(tests));
    if !(trips == 1.0 || (has_choices && (1.0..=f64::from(SHORT)).contains(&trips))) {
        return None;
    }
    let in_trip = |trip: i64| {
        let counter = [(rvar.name, &rvar.min + trip)].into_iter().collect();
        definition.values.iter().map(move |value| simplify(&value.substitute_all(&counter)))
    };
    Some((trips, Definition { values: (0..trips as i64).flat_map(in_trip).collect(), ..definition.clone() }))
}

/// The share of the points at which `condition` holds, if it tests only a few. Otherwise one.
fn selectivity(condition: &Expr, sizes: &Sizes, names: &[Option<Name>], ranges: &[Span]) -> f64 {
    let tested = names
        .iter()
        .zip(ranges)
        .filter_map(|(&name, &span)| Some((name.filter(|&it| condition.mentions(it))?, span)));
    let (vars, spans): (Vec<Name>, Region) = tested.unzip();
    if condition.reads_memory() || points(&spans) > MOST_TESTED_POINTS {
        return 1.0;
    }
    let holds = |point: &Vec<i32>| {
        let value = |var: Name| vars.iter().position(|&it| it == var).map(|at| Scalar::Int(point[at].into()));
        condition.evaluate(|leaf| leaf.as_var().map_or_else(|| sizes.leaf(leaf), value))
            != Some(Scalar::Int(0))
    };
    spans.iter().map(|span| span.min..=span.max).multi_cartesian_product().filter(holds).count() as f64
        / points(&spans)
}

/// All the stages of a Func with updates as the work of one point.
fn inline_body(stages: &[StageInfo], unrolled: bool) -> Option<Body> {
    let has_loops = stages.iter().any(|stage| stage.reduction_trips() > 1.0);
    if stages.len() == 1
        || (unrolled && !(has_loops && stages.iter().all(|stage| stage.can_unroll_reduction)))
    {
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
            (site.count, site.trips) = (trips, trips);
            site
        };
        let sites: Vec<Access> =
            stage.vars.iter().enumerate().map(values).multi_cartesian_product().map(site).collect();
        body.stores += sites.len() as f64;
        let mut step = Body::clone(&stage.body);
        // The running value stays in a register.
        step.forget(stage.store.buffer);
        body.absorb(&step, &sites.iter().collect_vec());
        if trips > 1.0 {
            body.ops_like(Work::of(HIDDEN))[OpKind::Trip as usize][0] += trips;
        }
    }
    Some(body.finished(key_of((stages[0].body.key, unrolled))))
}

#[cfg(test)]
mod tests {
    use crate::space::SpaceConfig;
    use crate::space::moves::testing::reached;

    #[test]
    fn a_func_that_is_not_read_at_the_estimates_still_gets_a_legal_place() {
        let colour = "g(x, y, c) = select(c == 0, a(x, y), f(x, y) + f(x, y + 2))";
        let first_step =
            "g(x, y, c) = a(x, y)  g(x, y, r) += select(r == 0, 1.0, f(x, y + r)) over r in 0..1";
        for reader in [colour, first_step] {
            for other in ["1.0", "f(x, y) * f(x, y + 1)"] {
                let source = format!(
                    "input a: f32[x, y] estimate [1024, 514]  f(x, y) = sqrt(a(x, y))  {reader}
                    output h(x, y, c) estimate [1024, 512, 1] = g(x, y, c) + {other}"
                );
                let schedules = reached(&source, &SpaceConfig::default());
                assert!(schedules.iter().any(|it| it.contains("f.compute_root()")), "{source}");
            }
        }
    }
}
