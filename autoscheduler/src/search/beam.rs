//! Beam search over loop nests, with two steps per Func: its place, then its own loops.

use loopwright_core::space::{Choice, FuncId, LoopNest, Site, key_of};
use loopwright_cost_model::remaining_seconds;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Deadline;
use super::scorer::{Scored, Scorer};

/// A nest that costs this many times the best is not kept for the sake of variety.
const HOPELESS: f64 = 3.0;

/// Every candidate of every step looks at the frontier, which may be most of the pipeline.
const WIDEST_FRONTIER: usize = 32;

/// The complete nests that survive, best first. There is at least one.
pub fn search(root: LoopNest, scorer: &mut Scorer, width: usize, deadline: Deadline) -> Vec<Scored> {
    let mut beam = vec![Scored { nest: root, seconds: 0.0 }];
    while !beam[0].nest.is_complete() {
        let is_late = deadline.has_passed();
        let nests: Vec<LoopNest> =
            beam.into_iter().take(if is_late { 1 } else { width }).map(|state| state.nest).collect();
        beam = step(&nests, scorer, width, is_late);
    }
    beam.sort_by(Scored::order);
    beam
}

/// Up to `width` nests with one more Func decided, the most promising first. There is at least one.
pub fn step(nests: &[LoopNest], scorer: &mut Scorer, width: usize, is_late: bool) -> Vec<Scored> {
    // Retiling makes most of the candidates, and much the same ones from every nest.
    let retiled = if is_late { 0 } else { width.div_ceil(3) };
    let placed = nests.par_iter().enumerate().flat_map_iter(|(rank, nest)| nest.placements(rank < retiled));
    let placed = select(scorer.score(placed.collect()), width);
    let has_loops = |state: &Scored| state.nest.nodes().last().is_some_and(|node| node.placement().is_some());
    if is_late || !placed.iter().any(has_loops) {
        return placed;
    }
    select(scorer.score(placed.par_iter().flat_map_iter(|state| state.nest.tilings()).collect()), width)
}

/// The best of each kind of nest in turn, then the second best of each, and so on. What a decision
/// is worth often shows only later, and otherwise the beam would fill with variations on one.
fn select(candidates: Vec<Scored>, width: usize) -> Vec<Scored> {
    let frontier = frontier(&candidates[0].nest);
    let mut ranked: Vec<(f64, u64, Scored)> = (candidates.into_par_iter())
        .map(|state| {
            let remaining: f64 = frontier.iter().map(|&func| remaining_seconds(&state.nest, func)).sum();
            (state.seconds + remaining, future(&state, &frontier), state)
        })
        .collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (limit, mut futures) = (HOPELESS * ranked[0].0, FxHashSet::default());
    ranked.retain(|(_, future, _)| futures.insert(*future));
    let mut rounds: FxHashMap<u64, usize> = FxHashMap::default();
    let mut ordered: Vec<(usize, Scored)> = (ranked.into_iter())
        .map(|(seconds, _, state)| {
            let round = rounds.entry(kind(&state.nest)).and_modify(|round| *round += 1).or_default();
            (if seconds > limit { *round + width } else { *round }, state)
        })
        .collect();
    ordered.sort_by_key(|(round, _)| *round);
    ordered.into_iter().take(width).map(|(_, state)| state).collect()
}

/// The next Funcs that are undecided and have a consumer that is decided.
fn frontier(nest: &LoopNest) -> Vec<FuncId> {
    let (graph, next) = (nest.graph(), nest.next_func());
    (graph.funcs().skip(next.position()))
        .filter(|&func| graph[func].consumers.first().is_some_and(|&first| first < next))
        .take(WIDEST_FRONTIER)
        .collect()
}

/// Equal for nests whose remaining Funcs have the same readers, so that only the cheapest can win.
fn future(state: &Scored, frontier: &[FuncId]) -> u64 {
    let readers = frontier.iter().flat_map(|&func| state.nest.readers(func));
    let start = if frontier.is_empty() { state.seconds.to_bits() } else { 0 };
    readers.fold(start, |key, reader| key_of((key, state.nest[reader.func].key)))
}

/// The structure of the last decision, without its sizes.
fn kind(nest: &LoopNest) -> u64 {
    let placed = |choice: &Choice| match choice {
        Choice::Inline { unrolled } => key_of(unrolled),
        Choice::Stored(placement) => key_of((
            placement.compute == Site::Root,
            placement.store == placement.compute,
            placement.innermost,
            2,
        )),
    };
    let Some(last) = nest.nodes().last() else { return 0 };
    let host = last.readers.first().map(|reader| placed(&nest[reader.func].choice));
    key_of((placed(&last.choice), host))
}
