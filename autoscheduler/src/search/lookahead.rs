//! Tries the decisions that the beam dropped before they could pay, such as storing a Func so that
//! its producers can be computed in its tiles. Each is followed for a few Funcs, and is then judged
//! in a complete nest.

use rayon::prelude::*;

use super::scorer::{Scored, Scorer};
use super::{Deadline, beam};

/// The kinds of decision that are tried for each Func.
const OPENINGS: usize = 4;

/// The Funcs after it that are decided afresh.
const LOOKAHEAD: usize = 3;

/// A nest that is no worse than `best`.
pub fn look_ahead(mut best: Scored, scorer: &mut Scorer, deadline: Deadline) -> Scored {
    for func in best.nest.funcs().take_while(|_| !deadline.has_passed()) {
        let openings = beam::step(&[best.nest.before(func)], scorer, OPENINGS, false);
        if openings.len() == 1 {
            continue;
        }
        let mut starts = Vec::new();
        for Scored { mut nest, .. } in openings {
            for _ in 0..LOOKAHEAD.min(func.next().until(best.nest.next_func()).len()) {
                nest = beam::step(&[nest], scorer, 1, false).swap_remove(0).nest;
                starts.push(nest.clone());
            }
        }
        let complete = starts.into_par_iter().map(|nest| nest.completed_like(&best.nest)).collect();
        best = scorer
            .score(complete)
            .into_iter()
            .fold(best, |best, other| std::cmp::min_by(best, other, Scored::order));
    }
    best
}
