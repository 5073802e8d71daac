//! Cuts the scans of a recursive filter into tiles.
//!
//! The pieces of a filter pay only if they are laid out for each other, so each tiling comes with their loops.

mod loops;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Move;
use crate::ir::{Name, calls_in};
use crate::pipeline::filter::{Expansion, Tiles};
use crate::pipeline::{Func, Pipeline};
use crate::schedule::{Chain, Expanded, Level, ScheduleBuilder};
use crate::space::steps::{Rewriting, nth_of_each};

/// A dimension is tiled only if it has room for so many tiles.
const LEAST_TILES: u32 = 4;

pub const MOVE: Move = Move {
    name: "tile_filter",
    summary: "Scans a recursive filter across lines or across tiles, with its pieces laid out for each other",
    needs: &["compute_at", "vectorize", "unroll", "parallel"],
    rewrites,
    ..Move::IDLE
};

fn rewrites(at: &Rewriting) -> Vec<Vec<Chain>> {
    if at.declared.filters.is_empty() {
        return Vec::new();
    }
    let strict = at.options.strict_float;
    let (Ok((pipeline, filters)), Ok((plan, given))) =
        (at.opening.expand_filters(at.declared, strict), at.opening.partial(at.declared, strict))
    else {
        return Vec::new();
    };
    let hosts = plan
        .funcs
        .values()
        .filter_map(|own| if let Level::At { func, .. } = own.compute { Some(func) } else { None });
    let decided: FxHashSet<Name> = given.into_keys().chain(hosts).collect();
    let ways = |expanded: &Expanded| {
        let name = expanded.filter.name;
        let is_open = !decided.contains(&name)
            && expanded.pieces.iter().all(|piece| !decided.contains(&piece.func.name));
        let func = at.graph.func_named(name).filter(|_| is_open)?;
        let extents = at.graph.buffer(func).region.iter().map(|span| span.extent()).collect_vec();
        let hosts = pointwise_consumers(&pipeline, name, &decided);
        let chains = |tiles: Tiles| {
            let mut schedule = ScheduleBuilder::new();
            if tiles != expanded.tiles {
                let widths = tiles.iter().map(|(&dim, &width)| (expanded.filter.labels[dim].as_str(), width));
                schedule.func(&name).tile_scans(&widths.collect_vec());
            }
            let expansion = Expansion::new(&expanded.filter, &tiles);
            let schedule =
                loops::write(schedule, &pipeline, expansion, &hosts, &extents, &at.options.target)?;
            Some(schedule.finish(|_| Err(())).expect("every amount is a number").chains)
        };
        Some(tilings(expanded, &extents, strict).into_iter().filter_map(chains).collect_vec())
    };
    nth_of_each(&filters.iter().filter_map(ways).collect_vec()).map(|set| set.concat()).collect()
}

/// The tiles that it has, and then others that may pay for a result of `extents`.
fn tilings(Expanded { filter, tiles, .. }: &Expanded, extents: &[u32], strict_float: bool) -> Vec<Tiles> {
    let is_wide = |dim: usize| extents[dim] >= loops::SIDE as u32;
    let mut all = vec![tiles.clone()];
    if tiles.is_empty() && !(strict_float && filter.element.is_float()) {
        // Lanes across tiles make long tiles cheap, and the serial step between tiles makes short ones dear.
        let has_lines = (0..extents.len()).filter(|&dim| is_wide(dim)).count() > 1;
        for &width in if has_lines { &[16, 32, 64][..] } else { &[128, 256] } {
            let is_long = |&&dim: &&usize| {
                extents[dim] >= LEAST_TILES * width && filter.least_tile(dim) <= width && filter.can_tile(dim)
            };
            let long = filter.ranges.keys().filter(is_long).map(|&dim| (dim, width));
            all.extend(long.clone().map(|tile| Tiles::from([tile])).chain([long.collect()]));
        }
    }
    all.into_iter().unique().filter(|_| is_wide(0)).collect()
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

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_long_signal_is_tiled_and_a_short_one_is_not() {
        let source = "input a: u32[x] estimate [65536] f = recursive_filter(a, causal(x, 1, 1)) output f estimate [65536]";
        offers(&MOVE, source, "f.tile_scans(x, 128)");
        is_idle(&MOVE, &source.replace("65536", "100"));
    }

    #[test]
    fn a_wider_state_is_scanned_in_fewer_lanes() {
        let filter = |pole: f64| {
            format!(
                "input a: f32[x] estimate [65536]
                f = recursive_filter(a, causal(x, 1.0, {pole})) output f estimate [65536]"
            )
        };
        offers(&MOVE, &filter(0.5), "split(x_tile, x_tile, lanes, 64, round_up)");
        offers(&MOVE, &filter(0.999), "split(x_tile, x_tile, lanes, 32, round_up)");
    }
}
