//! The rewrites of the call graph that open up faster loops: tiled filters, `rfactor` and wrappers.
//!
//! They leave alone the Funcs and buffers that a user's directives have `mentioned`.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::body::{Access, SHORT};
use super::graph::{FuncInfo, Graph, Stage};
use super::region::{bit, points};
use super::strategy::strategies;
use crate::ir::{Expr, Name, calls_in};
use crate::options::Options;
use crate::pipeline::{Definition, Func, Pipeline};
use crate::schedule::{Chain, Directive, Level, Schedule, ScheduleBuilder, ScheduleError, Tail};

/// Reductions shorter than this gain nothing from any rewrite.
const LEAST_TRIPS: f64 = 16.0;

/// Stages with less than this share of the work are left as they are.
const LEAST_SHARE: f64 = 0.02;

/// The steps of a reduction whose operands are to stay in cache together.
const PANEL_DEPTH: u32 = 256;

/// The sets of directives to try for recursive filters. Set `n` has each filter's `n`th strategy.
pub fn filter_strategies(
    pipeline: &Pipeline,
    graph: &Graph,
    options: &Options,
    kept: &Schedule,
) -> Result<Vec<Vec<Chain>>, ScheduleError> {
    if pipeline.filters.is_empty() {
        return Ok(Vec::new());
    }
    let (expanded, filters) = kept.expand_filters(pipeline, options.strict_float)?;
    let (plan, given) = kept.partial(pipeline, options.strict_float)?;
    let hosts = plan
        .funcs
        .values()
        .filter_map(|own| if let Level::At { func, .. } = own.compute { Some(func) } else { None });
    let decided: FxHashSet<Name> = given.into_keys().chain(hosts).collect();
    let mut ways = Vec::new();
    for filter in &filters {
        let name = filter.filter.name;
        let buffer = graph.buffers.iter().find(|buffer| buffer.name == name);
        let is_open =
            filter.pieces.iter().all(|piece| !decided.contains(&piece.func.name)) && !decided.contains(&name);
        if let Some(buffer) = buffer.filter(|_| is_open) {
            let extents = buffer.region.iter().map(|span| span.extent()).collect_vec();
            let texts = strategies(
                &expanded,
                filter,
                &pointwise_consumers(&expanded, name, &decided),
                &extents,
                options,
            );
            let parsed = |text: &ScheduleBuilder| text.finish(|_| Err(())).expect("every amount is a number");
            ways.push(texts.iter().map(|text| parsed(text).chains).collect());
        }
    }
    Ok(nth_of_each(&ways).map(|set| set.concat()).collect())
}

/// The Func `name`, and then each that alone reads the one before, and reads it point for point.
fn pointwise_consumers<'a>(pipeline: &'a Pipeline, name: Name, decided: &FxHashSet<Name>) -> Vec<&'a Func> {
    let consumers = pipeline.consumers();
    let next = |producer: &&Func| {
        let [consumer] = consumers.get(&producer.name)?[..] else { return None };
        let func = &*pipeline.funcs[&consumer];
        let calls = calls_in(&func.stages[0].values);
        let is_pointwise = calls.iter().all(|(_, call)| call.args() == func.stages[0].site);
        // Another filter's result would want to be computed in the same loops.
        let others_are_inputs =
            calls.iter().all(|(callee, _)| *callee == producer.name || !pipeline.funcs.contains_key(callee));
        let is_free =
            pipeline.output(producer.name).is_none() && !decided.contains(&consumer) && !func.has_updates();
        (is_free && is_pointwise && others_are_inputs).then_some(func)
    };
    std::iter::successors(Some(&*pipeline.funcs[&name]), next).collect()
}

/// Set `n` has the `n`th of each of `ways`, or the last of one that has fewer.
fn nth_of_each<T: Clone>(ways: &[Vec<T>]) -> impl Iterator<Item = Vec<T>> {
    let most = ways.iter().map(Vec::len).max().unwrap_or(0);
    (0..most).map(|n| ways.iter().filter_map(|ways| ways.get(n).or(ways.last())).cloned().collect())
}

/// The sets of `rfactor`s to try, the empty one first. Set `n` has each reduction's `n`th way.
pub fn factorings(
    pipeline: &Pipeline,
    graph: &Graph,
    mentioned: &FxHashSet<Name>,
    strict_float: bool,
) -> Vec<Vec<Chain>> {
    let work = |func: usize, stage: &Stage| points(&stage.ranges(&graph.buffers[func].region));
    let stages = || {
        graph.funcs.iter().enumerate().flat_map(|(func, info)| (0..info.stages.len()).map(move |s| (func, s)))
    };
    let total: f64 = stages().map(|(func, stage)| work(func, &graph.funcs[func].stages[stage])).sum();
    let is_legal = |chain: &Chain| {
        let schedule = Schedule { chains: vec![chain.clone()] };
        schedule.apply_under(pipeline, strict_float).is_ok()
    };
    let mut ways: Vec<Vec<Chain>> = Vec::new();
    for (func, index) in stages() {
        let stage = &graph.funcs[func].stages[index];
        if stage.is_order_free
            && !mentioned.contains(&graph.buffers[func].name)
            && stage.tested == 0
            && stage.reduction_trips() >= LEAST_TRIPS
            && work(func, stage) >= LEAST_SHARE * total
        {
            ways.push(
                Reduction { pipeline, graph, func, index, stage }
                    .ways()
                    .into_iter()
                    .filter(is_legal)
                    .collect(),
            );
        }
    }
    [Vec::new()].into_iter().chain(nth_of_each(&ways)).collect()
}

struct Reduction<'a> {
    pipeline: &'a Pipeline,
    graph: &'a Graph,
    func: usize,
    index: usize,
    stage: &'a Stage,
}

/// A reduction variable to split, the factor, and whether the inner loop is kept or the outer.
type Cut = (usize, u32, bool);

impl Reduction<'_> {
    fn ways(&self) -> Vec<Chain> {
        let (info, target) = (&self.graph.funcs[self.func], &self.graph.target);
        let ranges = self.stage.ranges(&self.graph.buffers[self.func].region);
        let (first, last) = (info.func.args.len(), ranges.len() - 1);
        let accumulates = (first..=last).all(|var| self.stage.store.varies() & bit(var) == 0);

        // Too few pure points to keep the threads busy: each strip of the domain gets its own result.
        let tasks = 4 * target.threads as u32;
        let is_narrow = points(&ranges[..first]) < f64::from(16 * tasks) && ranges[last].extent() >= tasks;
        let strips = (target.threads > 1 && is_narrow && self.stage.reduction_trips() >= 4096.0)
            .then(|| (last, ranges[last].extent().div_ceil(tasks), false));

        // Operands that are contiguous along the reduction: each lane gets its own result.
        let width = (target.vector_bytes() / self.stage.store.bytes) as u32;
        let width = width * (ranges[first].extent() / (8 * width)).clamp(1, 4).next_power_of_two();
        let along = |read: &Access, var: usize| {
            read.indices.first().is_some_and(|index| index.coefficient(var) == 1.0)
        };
        let is_column = |read: &Access| along(read, first) && !along(read, 0) && read.varies() & 1 != 0;
        let has_columns = first == 0 || self.stage.body.reads.iter().any(is_column);
        let lanes = (accumulates && has_columns && ranges[first].extent() >= 2 * width)
            .then_some((first, width, true));

        let mut ways: Vec<Vec<Cut>> = strips.into_iter().chain(lanes).map(|cut| vec![cut]).collect();
        ways.extend(strips.zip(lanes).map(|(strips, lanes)| vec![strips, lanes]));
        // An output cannot be wrapped, so partial results are what can stay in registers.
        if info.is_output && accumulates && first > 0 {
            ways.push(Vec::new());
            ways.extend((ranges[last].extent() >= 2 * PANEL_DEPTH).then(|| vec![(last, PANEL_DEPTH, false)]));
        }
        ways.iter().map(|cuts| self.chain(info, cuts)).collect()
    }

    fn chain(&self, info: &FuncInfo, cuts: &[Cut]) -> Chain {
        let names = self.stage.variables().map(|(_, variable)| variable.name);
        let mut taken = names.chain(info.func.args.iter().copied()).collect_vec();
        let mut new = |stem: &str| {
            let name = fresh(stem, |name| taken.contains(&name));
            taken.push(name);
            name
        };
        let (mut directives, mut preserved) = (vec![Directive::Update(self.index - 1)], Vec::new());
        let mut rest =
            self.stage.vars.iter().map(|variable| variable.map(|variable| variable.name)).collect_vec();
        for &(var, factor, keeps_inner) in cuts {
            let Some(old) = rest[var] else { continue };
            let (kept, other) =
                if keeps_inner { (new("lanes"), new("step")) } else { (new("strips"), new("row")) };
            let (outer, inner) = if keeps_inner { (other, kept) } else { (kept, other) };
            directives.push(Directive::Split {
                old,
                outer,
                inner,
                factor: Expr::index(factor.into()),
                tail: Tail::Auto,
            });
            preserved.push((kept, new(if keeps_inner { "lane" } else { "strip" })));
            rest[var] = Some(other);
        }
        let suffix = if info.stages.len() > 2 { self.index.to_string() } else { String::new() };
        let name = fresh_func(self.pipeline, &format!("{}_partial{suffix}", info.func.name), &[]);
        directives.push(Directive::Rfactor { preserved, name });
        Chain { func: info.func.name, directives }
    }
}

/// The wrappers that long reductions may want: one that stores their accumulators, and packed
/// copies of the inputs that they read many times.
pub fn wrappers(pipeline: &Pipeline, graph: &Graph, mentioned: &FxHashSet<Name>) -> Vec<(Name, Chain)> {
    let mut wrappers: Vec<(Name, Chain)> = Vec::new();
    let mut wrap = |producer: Name, consumers: Vec<Name>, suffix: &str| {
        let name = fresh_func(pipeline, &format!("{producer}_{suffix}"), &wrappers);
        wrappers.push((name, Chain { func: producer, directives: vec![Directive::In { consumers, name }] }));
    };
    let is_open = |info: &FuncInfo| info.func.is_pointwise() && !mentioned.contains(&info.func.name);
    for (func, info) in graph.funcs.iter().enumerate().filter(|(_, info)| is_open(info)) {
        let long = info.stages.iter().filter(|stage| stage.reduction_trips() >= LEAST_TRIPS).collect_vec();
        if !long.is_empty() && !info.is_output && !is_copied_once(graph, info) {
            wrap(info.func.name, Vec::new(), "stored");
        }
        let region = &graph.buffers[func].region;
        let is_reused = |read: &&Access| {
            let is_shared = |dim: usize| region[dim].extent() > SHORT && read.varies() & bit(dim) == 0;
            let is_plain = read.indices.len() > 1
                && read.indices.iter().all(|index| !index.is_clamped() && index.irregular == 0);
            let is_large = graph.buffers[read.buffer].total_bytes() > graph.target.caches[0] as f64;
            is_plain && is_large && (0..region.len()).any(is_shared)
        };
        let operands = long.iter().flat_map(|stage| &stage.body.reads).filter(is_reused);
        for name in operands.map(|read| graph.buffers[read.buffer].name).unique() {
            if pipeline.input(name).is_some() && !mentioned.contains(&name) {
                wrap(name, vec![info.func.name], "packed");
            }
        }
    }
    wrappers
}

/// Whether one stage reads the Func, point for point, and so can stand in for a wrapper.
fn is_copied_once(graph: &Graph, info: &FuncInfo) -> bool {
    let [consumer] = info.consumers[..] else { return false };
    let calls = calls_in(graph.funcs[consumer].func.stages.iter().flat_map(Definition::exprs));
    let mut sites = calls.iter().filter(|(callee, _)| *callee == info.func.name).map(|(_, call)| call.args());
    sites.all_equal_value().is_ok_and(|site| site.iter().all(|coordinate| coordinate.as_var().is_some()))
}

fn fresh_func(pipeline: &Pipeline, stem: &str, wrappers: &[(Name, Chain)]) -> Name {
    let stem: String =
        stem.chars().map(|letter| if letter.is_alphanumeric() { letter } else { '_' }).collect();
    fresh(&stem, |name| {
        pipeline.source(name).is_some()
            || pipeline.params.iter().any(|param| param.name == name)
            || wrappers.iter().any(|wrapper| wrapper.0 == name)
    })
}

fn fresh(stem: &str, is_taken: impl Fn(Name) -> bool) -> Name {
    let (mut name, mut number) = (Name::from(stem), 1);
    while is_taken(name) {
        number += 1;
        name = format!("{stem}{number}").into();
    }
    name
}
