//! Checks the best nest against its lowered form, so that what the facts did not foresee cannot win.

use loopwright_core::count::{CountError, Effort, count};
use loopwright_core::space::{FuncId, LoopNest, Space};
use loopwright_cost_model::{Cost, StageFacts};

use super::Explorer;

/// The facts are trusted for a stage unless its counts are larger by this factor,
const STAGE_TOLERANCE: f64 = 1.25;
/// and for a nest unless that makes the whole slower by this one.
const NEST_TOLERANCE: f64 = 1.1;

/// What the counts say of a nest that is slower than its facts.
pub struct Surprise {
    /// Of the whole, over the predicted time. It is infinite if the compiler refuses the schedule.
    pub factor: f64,
    /// The same for each Func that is to blame.
    pub funcs: Vec<(FuncId, f64)>,
}

impl Explorer {
    pub(super) fn surprise(&self, space: &Space, nest: &LoopNest, cost: &dyn Cost) -> Option<Surprise> {
        let plan = space.schedule(nest).apply(&self.pipeline).ok()?;
        let counts = match count(&plan, &self.options, &self.sizes, Effort::Sampled) {
            Ok(counts) => counts,
            Err(CountError::DependsOnData(_)) => return None,
            Err(CountError::Lower(_)) => return Some(Surprise { factor: f64::INFINITY, funcs: Vec::new() }),
        };
        let revised =
            |facts: &StageFacts| match counts.get(&(nest.graph()[facts.id.func].func.name, facts.id.index)) {
                Some(counted) if counted.operations.total() > STAGE_TOLERANCE * facts.operations.total() => {
                    facts.with_counts(counted)
                }
                _ => facts.clone(),
            };
        let seconds = |func: FuncId| {
            let foreseen = StageFacts::of_func(nest, func);
            let [after, before] = [foreseen.iter().map(revised).collect(), foreseen]
                .map(|it| cost.stage_seconds(&it).iter().sum::<f64>());
            (func, before, after.max(before))
        };
        let stored = nest.funcs().filter(|&func| nest[func].placement().is_some());
        let seconds: Vec<(FuncId, f64, f64)> = stored.map(seconds).collect();
        let factor = seconds.iter().map(|it| it.2).sum::<f64>() / seconds.iter().map(|it| it.1).sum::<f64>();
        let funcs = seconds
            .iter()
            .filter(|(_, before, after)| after > before)
            .map(|(func, before, after)| (*func, after / before));
        (factor > NEST_TOLERANCE).then(|| Surprise { factor, funcs: funcs.collect() })
    }
}
