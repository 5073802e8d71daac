//! Finds values that an input may hold when they become coordinates, for inputs that have to be made up.

use rustc_hash::{FxHashMap, FxHashSet};

use super::sized::Inference;
use super::{Inputs, is_exact};
use crate::analysis::{Ranges, Undefined, ValueRange};
use crate::ir::{Expr, Intrinsic, Name, Op, Range, Scalar, calls_in};
use crate::pipeline::{Definition, Pipeline, Sizes, Source};

/// The values to give an input that leads to a window, whose Func has all coordinates.
const LABELS: Range = Range { min: 0, extent: 256 };

/// For each input whose ordinary random values could make a read fail, values that are safe. One that is
/// itself the coordinate gets the range that it selects from. One that goes into some arithmetic gets zeros.
pub fn index_ranges(pipeline: &Pipeline, sizes: &Sizes) -> FxHashMap<Name, Range> {
    let mut ranges = FxHashMap::default();
    let calls = calls_in(pipeline.funcs.values().flat_map(|func| &func.stages).flat_map(Definition::exprs));
    if calls.iter().all(|(_, call)| call.args().iter().all(is_exact)) {
        return ranges;
    }
    let Ok(Inference { guards, .. }) = Inference::new(pipeline, sizes, Inputs::Checked) else {
        return ranges;
    };
    let checked = guards.checks.values().flatten().map(|check| {
        let (buffer, dim, coordinate) = &check.read;
        let held = match pipeline.source(*buffer) {
            Some(Source::Table(table)) => Some(table.data.shape()[*dim]),
            _ => sizes.buffers.get(buffer).map(|shape| shape[*dim]),
        };
        (coordinate, held.unwrap_or(Range::from_zero(1)))
    });
    let windows = guards.windows.iter().flat_map(|window| &window.coordinates).map(|at| (at, LABELS));
    for (coordinate, held) in
        checked.chain(windows).filter(|(at, held)| !is_inside(at, *held, pipeline, sizes))
    {
        let (inputs, range) = match unconverted(coordinate, pipeline).op() {
            Op::Call(input, _) if pipeline.input(input).is_some() => (vec![input], held),
            _ => (inputs_behind(coordinate, pipeline), Range::from_zero(1)),
        };
        for input in inputs {
            let known: &mut Range = ranges.entry(input).or_insert(range);
            let min = known.min.max(range.min);
            *known = Range { min, extent: (known.max().min(range.max()) - i64::from(min) + 1).max(1) as i32 };
        }
    }
    ranges
}

/// Whether integers from their whole range, and floats below one, keep `coordinate` within `held`.
fn is_inside(coordinate: &Expr, held: Range, pipeline: &Pipeline, sizes: &Sizes) -> bool {
    let known = |e: &Expr| match e.op() {
        Op::Call(input, _) if e.ty().is_float() && pipeline.input(input).is_some() => {
            Some(ValueRange::floats(0.0, 1.0_f32.next_down().into()))
        }
        _ => sizes.leaf(e).map(ValueRange::point),
    };
    let range = Ranges::new(Undefined::Ignored, known).of(coordinate);
    range.min >= Scalar::Int(held.min.into()) && range.max <= Scalar::Int(held.max().into())
}

/// The call that `e` is a copy of, through casts and through Funcs that only fetch it.
fn unconverted<'a>(mut e: &'a Expr, pipeline: &'a Pipeline) -> &'a Expr {
    loop {
        e = match e.view() {
            (Op::Cast | Op::Confine | Op::Intrinsic(Intrinsic::SaturatingCast), [value, ..]) => value,
            (Op::Call(callee, element), _)
                if let Some(func) = pipeline.funcs.get(&callee).filter(|func| !func.has_updates()) =>
            {
                &func.stages[0].values[usize::from(element)]
            }
            _ => return e,
        };
    }
}

fn inputs_behind(e: &Expr, pipeline: &Pipeline) -> Vec<Name> {
    let mut sources: FxHashSet<Name> = calls_in([e]).into_iter().map(|call| call.0).collect();
    for func in pipeline.funcs.values().rev() {
        if sources.contains(&func.name) {
            sources.extend(func.callees());
        }
    }
    pipeline.inputs.iter().map(|input| input.name).filter(|input| sources.contains(input)).collect()
}
