//! Follows rounding error through a pipeline, to find how far schedules may move each output.

use rustc_hash::FxHashMap;

use crate::ir::{Expr, Intrinsic, Name, Op, with_stack};
use crate::pipeline::{Definition, Func, Pipeline, Sizes};

/// What two right answers have in common, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tolerance {
    Bits,
    /// They are equal as numbers, so the sign of a zero may differ.
    Value,
    /// They differ by the rounding of f64 operations. An integer may be off by one.
    Double,
    /// Likewise for f32.
    Single,
    /// A rounded value has decided a comparison or an index, so a few elements may be anything.
    Flips,
}

/// The name and the tolerance of each output buffer.
pub(super) fn tolerances(pipeline: &Pipeline) -> Vec<(Name, Tolerance)> {
    let mut analysis = Analysis::default();
    for func in pipeline.funcs.values() {
        // An update feeds on itself, so go round until nothing changes.
        while analysis.widen(func) && func.has_updates() {}
    }
    let elements = |name: Name| analysis.funcs[&name].iter().map(move |&tolerance| (name, tolerance));
    pipeline.outputs.iter().flat_map(|output| elements(output.func)).collect()
}

/// The most floats that an update folds into one element, among those whose domains `sizes` settles.
pub(super) fn longest_sum(pipeline: &Pipeline, sizes: &Sizes) -> f64 {
    let terms = |stage: &Definition| {
        let folded = stage
            .domain
            .iter()
            .filter(|rvar| !stage.site.iter().any(|at| at.mentions(rvar.name) && !at.reads_memory()));
        folded.filter_map(|rvar| sizes.evaluate(&rvar.extent)).map(|extent| extent.to_f64()).product()
    };
    let is_sum = |stage: &&Definition| stage.values.iter().any(|value| rounding(value) > Tolerance::Value);
    pipeline.funcs.values().flat_map(|func| &func.stages).filter(is_sum).map(terms).fold(1.0, f64::max)
}

#[derive(Default)]
struct Analysis {
    /// Per tuple element.
    funcs: FxHashMap<Name, Vec<Tolerance>>,
    memo: FxHashMap<Expr, Tolerance>,
}

impl Analysis {
    /// Takes in each stage of `func` once, and says whether that changed anything.
    fn widen(&mut self, func: &Func) -> bool {
        self.memo.clear();
        let mut found = vec![Tolerance::Value; func.types().len()];
        for stage in &func.stages {
            let place = stage.site.iter().chain(&stage.predicate).map(|e| decides(self.of(e))).max();
            for (tolerance, value) in found.iter_mut().zip(&stage.values) {
                *tolerance = self.of(value).max(*tolerance).max(place.unwrap_or(Tolerance::Value));
            }
        }
        self.funcs.insert(func.name, found.clone()) != Some(found)
    }

    fn of(&mut self, e: &Expr) -> Tolerance {
        if let Some(&known) = self.memo.get(e) {
            return known;
        }
        let operands =
            with_stack(|| e.args().iter().map(|arg| self.of(arg)).max()).unwrap_or(Tolerance::Value);
        let tolerance = match e.op() {
            Op::Call(callee, element) => {
                let stored = self.funcs.get(&callee).map(|elements| elements[usize::from(element)]);
                decides(operands).max(stored.unwrap_or(Tolerance::Value))
            }
            _ if is_continuous(e) => operands.max(rounding(e)),
            _ => decides(operands).max(rounding(e)),
        };
        self.memo.insert(e.clone(), tolerance);
        tolerance
    }
}

/// The tolerance of something that may jump when an operand moves a little.
fn decides(operand: Tolerance) -> Tolerance {
    if operand > Tolerance::Value { Tolerance::Flips } else { operand }
}

/// Whether operands within their tolerance give a result within its own.
fn is_continuous(e: &Expr) -> bool {
    use Intrinsic::*;
    let from_floats = e.args().iter().all(|arg| arg.ty().is_float());
    match e.op() {
        _ if e.ty().is_bool() => false,
        Op::Min | Op::Max | Op::Select => true,
        Op::Intrinsic(hint) if hint.is_hint() => true,
        Op::Intrinsic(SaturatingCast) if e.ty().is_integer() => true,
        Op::Mod | Op::Reinterpret | Op::Intrinsic(Floor | Ceil | Round | Trunc | Atan2) => false,
        Op::Intrinsic(Mux) => e.args()[0].as_var().is_some(),
        _ => from_floats,
    }
}

/// The error that the operation itself may add.
fn rounding(e: &Expr) -> Tolerance {
    use Intrinsic::*;
    let is_exact = match e.op() {
        _ if e.ty().is_integer() => true,
        Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Mod => false,
        Op::Intrinsic(Abs | Floor | Ceil | Round | Trunc | Mux | SaturatingCast | Undef) => true,
        Op::Intrinsic(other) => other.is_hint() || other.relaxed().is_some(),
        _ => true,
    };
    match e.ty().bits {
        _ if is_exact => Tolerance::Value,
        32 => Tolerance::Single,
        _ => Tolerance::Double,
    }
}
