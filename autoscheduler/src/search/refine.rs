//! Descends from complete nests, one decision at a time. The beam makes each decision before it has
//! seen the Func's producers; here each is made again with everything else in place.

use loopwright_core::space::{FuncId, LoopNest};
use rayon::prelude::*;

use super::scorer::{Scored, Scorer};
use super::{Deadline, MOST_FUNCS_TO_REBUILD};

const MOST_SWEEPS: usize = 3;

/// Each change takes time in proportion to the pipeline, so a sweep visits no more Funcs than this.
const MOST_FUNCS: usize = 256;

/// Changes that gain less than this share are not worth another sweep.
const LEAST_GAIN: f64 = 0.002;

/// Improves the first `descents` of `finalists`. Returns them all with, for variety, up to `count`
/// of the runners-up met on the way.
pub fn refine(
    mut finalists: Vec<Scored>,
    scorer: &mut Scorer,
    descents: usize,
    count: usize,
    deadline: Deadline,
) -> Vec<Scored> {
    let mut runners_up = Vec::new();
    for best in finalists.iter_mut().take(descents) {
        let funcs = best.nest.nodes().len();
        for _ in 0..MOST_SWEEPS {
            let before = best.seconds;
            for func in
                scorer.costliest(&best.nest, MOST_FUNCS).into_iter().take_while(|_| !deadline.has_passed())
            {
                let nests = changes(&best.nest, func, funcs <= MOST_FUNCS_TO_REBUILD);
                let Some(mut other) = scorer.score(nests).into_iter().min_by(Scored::order) else { continue };
                if other.seconds < best.seconds * (1.0 - 1e-4) {
                    std::mem::swap(best, &mut other);
                }
                runners_up.push(other);
                runners_up.sort_by(Scored::order);
                runners_up.truncate(count);
            }
            if best.seconds > before * (1.0 - LEAST_GAIN) {
                break;
            }
        }
    }
    finalists.extend(runners_up);
    finalists
}

/// The nests in which the decision for `func` differs.
pub fn changes(nest: &LoopNest, func: FuncId, with_inlining: bool) -> Vec<LoopNest> {
    let (mut nests, others): (Vec<LoopNest>, Vec<LoopNest>) = rayon::join(
        || nest.mutations(func).into_par_iter().map(|choice| nest.with_choice(func, choice)).collect(),
        || if with_inlining { nest.with_inlining_changed(func) } else { Vec::new() },
    );
    nests.extend(others);
    nests
}
