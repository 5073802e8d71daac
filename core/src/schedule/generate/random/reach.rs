//! The coordinates at which Funcs are read when buffers are small, which say how much work a choice makes.

use rustc_hash::FxHashMap;

use crate::analysis::{Ranges, Undefined, ValueRange};
use crate::ir::{Expr, Field, Name, Op, Scalar, calls_in};
use crate::pipeline::{Definition, Func, Pipeline};

/// The extent that stands for one that is not known before the pipeline runs.
const TYPICAL_EXTENT: i128 = 32;

pub(super) fn count(range: ValueRange) -> f64 {
    let [min, max] = range.as_floats();
    (max - min + 1.0).max(1.0)
}

/// Whether a range is narrower than what is left of an `i32` after some halving.
pub(super) fn is_bounded(range: ValueRange) -> bool {
    count(range) <= f64::from(1 << 17)
}

pub(super) struct Reach {
    /// The tuple elements of each pure Func, over all its arguments.
    values: FxHashMap<Name, Vec<ValueRange>>,
}

impl Reach {
    pub fn of(pipeline: &Pipeline) -> Reach {
        let mut reach = Reach { values: FxHashMap::default() };
        for func in pipeline.funcs.values().filter(|func| !func.has_updates()) {
            let mut ranges = reach.ranges(FxHashMap::default());
            let values = func.stages[0].values.iter().map(|value| ranges.of(value)).collect();
            drop(ranges);
            reach.values.insert(func.name, values);
        }
        reach
    }

    /// The box that each distinct call of another Func or a buffer reads when a stage covers `region`.
    pub fn reads(&self, func: &Func, stage: usize, region: &[ValueRange]) -> Vec<(Name, Vec<ValueRange>)> {
        let mut sizes = self.ranges(FxHashMap::default());
        let domain = func.stages[stage].domain.iter();
        let domain = domain
            .map(|rvar| (rvar.name, sizes.of(&rvar.min).hull(sizes.of(&(&rvar.min + &rvar.extent - 1)))));
        let mut ranges =
            self.ranges(func.args.iter().copied().zip(region.iter().copied()).chain(domain).collect());
        let calls = calls_in(func.stages[stage].exprs()).into_iter().filter(|call| call.0 != func.name);
        calls.map(|(callee, call)| (callee, call.args().iter().map(|arg| ranges.of(arg)).collect())).collect()
    }

    /// The points of a stage's reduction domain.
    pub fn domain_size(&self, definition: &Definition) -> f64 {
        let mut sizes = self.ranges(FxHashMap::default());
        definition.domain.iter().map(|rvar| sizes.of(&rvar.extent).max.to_f64().max(1.0)).product()
    }

    fn ranges(&self, vars: FxHashMap<Name, ValueRange>) -> Ranges<impl FnMut(&Expr) -> Option<ValueRange>> {
        let typical = |e: &Expr, value| {
            ValueRange::point(Scalar::from_bits(Scalar::Int(value).to_bits(e.ty()), e.ty()))
        };
        Ranges::new(Undefined::Ignored, move |e: &Expr| match e.op() {
            Op::Var(name) => vars.get(&name).copied(),
            Op::Call(callee, element) => self.values.get(&callee).map(|values| values[usize::from(element)]),
            Op::Field(_, Field::Min, _) => Some(typical(e, 0)),
            Op::Field(..) => Some(typical(e, TYPICAL_EXTENT)),
            Op::Param(_) => Some(typical(e, 4)),
            _ => None,
        })
    }
}
