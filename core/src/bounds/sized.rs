//! What bounds inference says of a whole pipeline at given sizes, before there is a schedule.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::accesses::FARTHEST_DISPLACEMENT;
use super::{
    BoundsError, Demand, FuncRegions, Guards, Inputs, Region, Span, edges, guard_accesses, is_exact,
};
use crate::analysis::Linear;
use crate::ir::{Expr, Field, Name, Range, Scalar, calls_in};
use crate::pipeline::{Definition, Func, Pipeline, Sizes};
use crate::simplify::Simplifier;

/// A buffer for coordinates that data might have is larger than this only in proportion to the outputs.
const MOST_SPECULATIVE: f64 = (1 << 20) as f64;
/// Past this many copies of its definition, a Func is better stored even so.
const MOST_COPIES: f64 = 1024.0;

/// The regions that every Func would have at root.
pub(super) struct Inference {
    pub guards: Guards,
    regions: IndexMap<Name, FuncRegions>,
    /// Of the inputs too, as far as they are checked on entry.
    needed: FxHashMap<Name, Region>,
    simplifier: Simplifier,
}

impl Inference {
    pub fn new(pipeline: &Pipeline, sizes: &Sizes, inputs: Inputs) -> Result<Inference, BoundsError> {
        let params = pipeline.params.iter().map(|param| Expr::param(param.name, param.ty));
        let fields = sizes.buffers.iter().flat_map(|(&buffer, shape)| {
            (0..shape.len())
                .flat_map(move |dim| [Field::Min, Field::Extent].map(|field| Expr::field(buffer, field, dim)))
        });
        let known = params
            .chain(fields)
            .filter_map(|leaf| Some((leaf.clone(), Expr::constant(leaf.ty(), sizes.leaf(&leaf)?))));
        let simplifier = Simplifier::with_values(known);
        // Coordinates get the bounds that they have at every size, as they do in the compiler.
        let general = &mut Simplifier::with_values(pipeline.pinned_fields());
        let simplified = |func: &Func, general: &mut Simplifier| {
            let plain = super::with_plain_hints(func);
            let stages = plain.stages.iter().map(|stage| stage.map_exprs(|e| general.expr(e))).collect();
            Func { stages, args: func.args.clone(), ..*func }
        };
        let mut funcs = pipeline.funcs.values().map(|func| (func.name, simplified(func, general))).collect();
        let exposure = edges::Exposure::of(pipeline, |_| false);
        let guards = guard_accesses(&mut funcs, pipeline, &exposure, inputs, general)?;
        let (regions, needed) = Demand::whole(&funcs, &Demand::accesses(&funcs), pipeline, general)?;
        Ok(Inference { guards, regions, needed, simplifier })
    }

    fn constant(&mut self, region: &[Span]) -> Option<Vec<Range>> {
        let mut constant = |e: &Expr| i32::try_from(self.simplifier.expr(e).as_int()?).ok();
        let range =
            |span: &Span| Some(Range { min: constant(&span.min)?, extent: constant(&span.extent())?.max(0) });
        region.iter().map(range).collect()
    }

    /// The most that each may be, for a Func that is needed.
    fn extents(&mut self, func: Name) -> Option<Vec<f64>> {
        let most = |span: &Span| {
            self.simplifier.upper_bound(&span.extent()).map_or(f64::INFINITY, |extent| extent.max(0) as f64)
        };
        Some(self.regions.get(&func)?.needed.iter().map(most).collect())
    }
}

/// The region that the algorithm may need of each input. One is left out if it is never read, or if its
/// region depends on something that `sizes` lacks, such as its own extents. Where data could ask for a
/// vast region, it is taken to stay within the input.
pub fn required_inputs(
    pipeline: &Pipeline,
    sizes: &Sizes,
) -> Result<IndexMap<Name, Vec<Range>>, BoundsError> {
    let mut inference = Inference::new(pipeline, sizes, Inputs::GrownToFit)?;
    let region = |input: Name| Some((input, inference.constant(&inference.needed.get(&input)?.clone())?));
    Ok(pipeline.inputs.iter().map(|input| input.name).filter_map(region).collect())
}

/// The Funcs that a schedule should inline, since a buffer for one would be vast, would have bounds that
/// are only found by running, or would need more of an input than there is.
pub fn unstorable(pipeline: &Pipeline, sizes: &Sizes) -> FxHashSet<Name> {
    let loose = loosely_bounded(pipeline);
    if loose.is_empty() {
        return loose;
    }
    let completed = completed(pipeline, sizes);
    let candidates = match Inference::new(pipeline, &completed, Inputs::Checked) {
        Ok(mut inference) => {
            [too_large(pipeline, &completed, &mut inference), overreaching(pipeline, sizes, &mut inference)]
        }
        Err(error) => [[error.buffer].into_iter().collect(), FxHashSet::default()],
    };
    let (mut copies, mut found) = (FxHashMap::<Name, f64>::default(), FxHashSet::default());
    for func in pipeline.funcs.values().rev() {
        let own = copies.get(&func.name).copied().unwrap_or(1.0);
        let is_inlined = candidates.iter().any(|set| set.contains(&func.name))
            && loose.contains(&func.name)
            && pipeline.output(func.name).is_none()
            && func.is_pointwise()
            && own <= MOST_COPIES;
        found.extend(is_inlined.then_some(func.name));
        for (callee, _) in calls_in(func.stages.iter().flat_map(Definition::exprs)) {
            *copies.entry(callee).or_default() += if is_inlined { own } else { 1.0 };
        }
    }
    found
}

/// The Funcs whose regions may have points that nothing reads.
fn loosely_bounded(pipeline: &Pipeline) -> FxHashSet<Name> {
    let is_plain = |at: &Expr| {
        let sum = Linear::of(at);
        at.is_uniform() || (is_exact(at) && sum.terms().all(|(atom, _)| atom.args().is_empty()))
    };
    let is_box = |call: &Expr| {
        call.args().iter().all(is_plain) && call.args().iter().flat_map(Expr::vars).all_unique()
    };
    let mut loose = FxHashSet::default();
    for func in pipeline.funcs.values().rev() {
        let is_loose = loose.contains(&func.name);
        for stage in &func.stages {
            let calls =
                calls_in(stage.exprs()).into_iter().filter(|call| pipeline.funcs.contains_key(&call.0));
            let calls = calls.filter(|(_, call)| is_loose || stage.predicate.is_some() || !is_box(call));
            loose.extend(calls.map(|(callee, _)| callee).filter(|&callee| callee != func.name));
        }
    }
    loose
}

/// `sizes`, with estimates, defaults or typical values for what it lacks.
fn completed(pipeline: &Pipeline, sizes: &Sizes) -> Sizes {
    const TYPICAL_EXTENT: i32 = 32;
    let mut sizes = sizes.clone();
    for param in &pipeline.params {
        sizes.params.entry(param.name).or_insert(param.default.unwrap_or(Scalar::Int(4)));
    }
    let inputs = pipeline.inputs.iter().map(|input| (input.name, input.dims.len(), &input.estimate));
    let outputs =
        pipeline.outputs.iter().map(|it| (it.func, pipeline.funcs[&it.func].args.len(), &it.estimate));
    for (name, dims, estimate) in inputs.chain(outputs) {
        let typical = || vec![Range::from_zero(TYPICAL_EXTENT); dims];
        sizes.buffers.entry(name).or_insert_with(|| estimate.clone().unwrap_or_else(typical));
    }
    sizes
}

/// Those whose regions are vast or unknown, because some data says where they are read.
fn too_large(pipeline: &Pipeline, sizes: &Sizes, inference: &mut Inference) -> FxHashSet<Name> {
    // As they are asked for: an output that others read may be stretched by the same data.
    let outputs = pipeline.outputs.iter().map(|output| &sizes.buffers[&output.func]);
    let points = |shape: &Vec<Range>| shape.iter().map(|range| f64::from(range.extent)).product();
    let largest_output = outputs.map(points).fold(0.0, f64::max);
    let longest_side = sizes.buffers.values().flatten().map(|range| range.extent).max().unwrap_or(0);
    let is_vast = |extents: Vec<f64>| {
        // A grid with a level for each of some dozen intensities is in proportion to the picture.
        // One with a row for each 16-bit value is not.
        let outgrows = |&extent: &f64| extent > f64::from(longest_side) + FARTHEST_DISPLACEMENT as f64;
        let proportion = if extents.iter().any(outgrows) { 4.0 } else { 256.0 };
        let points: f64 = extents.iter().product();
        points > MOST_SPECULATIVE.max(proportion * largest_output) || points.is_infinite()
    };
    let (mut led_by_data, mut found) = (FxHashSet::default(), FxHashSet::default());
    for func in pipeline.funcs.values().rev() {
        if led_by_data.contains(&func.name) && inference.extents(func.name).is_some_and(is_vast) {
            found.insert(func.name);
        }
        for (callee, call) in calls_in(func.stages.iter().flat_map(Definition::exprs)) {
            if led_by_data.contains(&func.name) || !call.args().iter().all(is_exact) {
                led_by_data.insert(callee);
            }
        }
    }
    found.extend(inference.guards.windows.iter().map(|window| window.callee));
    found
}

/// Those that lead to an input which does not cover their regions or, if its size is unknown, might not.
fn overreaching(pipeline: &Pipeline, sizes: &Sizes, inference: &mut Inference) -> FxHashSet<Name> {
    let tables = pipeline.tables.iter().map(|table| (table.name, table.data.shape()));
    let inputs = pipeline.inputs.iter().filter_map(|it| Some((it.name, &sizes.buffers.get(&it.name)?[..])));
    let mut uncovered = FxHashSet::default();
    for (name, shape) in inputs.chain(tables) {
        let Some(needed) = inference.needed.get(&name) else { continue };
        let mut covers = |(range, span): (&Range, &Span)| {
            let covered = Span::of_range(range).covers(span).or(span.max.lt(&span.min));
            inference.simplifier.expr(&covered).as_bool() == Some(true)
        };
        if !shape.iter().zip(needed).all(&mut covers) {
            uncovered.insert(name);
        }
    }
    // A read that is checked as it happens would be checked at the surplus points too.
    let checked = inference.guards.checks.values().flatten().map(|check| check.read.0);
    let unknown = pipeline.inputs.iter().map(|it| it.name).filter(|name| !sizes.buffers.contains_key(name));
    let in_doubt = with_consumers(pipeline, checked.chain(unknown).collect());
    let (exposed, overshot) = (edges::exposed(pipeline, |_, _| false), edges::overshot(pipeline));
    let at_risk = exposed.intersection(&overshot).map(|&(func, _)| func).filter(|it| in_doubt.contains(it));
    with_consumers(pipeline, uncovered).into_iter().chain(at_risk).collect()
}

/// `buffers`, and the Funcs that depend on them.
fn with_consumers(pipeline: &Pipeline, mut buffers: FxHashSet<Name>) -> FxHashSet<Name> {
    for func in pipeline.funcs.values() {
        if func.callees().iter().any(|callee| buffers.contains(callee)) {
            buffers.insert(func.name);
        }
    }
    buffers
}
