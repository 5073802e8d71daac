//! What a user could do about a stage: each finding names a cause, and a remedy.

use itertools::Itertools;
use loopwright_core::space::{Access, LoopNest, SHORT, points};
use loopwright_cost_model::StageFacts;

/// A region this many times the largest input or output is taken to come from loose bounds.
const INFLATED: f64 = 8.0;
/// From this share of a stage's accesses on, a kind of access is worth a word.
const NOTABLE_SHARE: f64 = 0.3;
/// A prediction that is off by this factor may well have misled the search.
const FAR_OFF: f64 = 3.0;

type Finding = fn(&LoopNest, &StageFacts) -> Option<String>;

pub fn of_stage(nest: &LoopNest, facts: &StageFacts) -> Vec<String> {
    let findings: [Finding; 7] =
        [scalar, gathers, shuffles, loose_bounds, idle_lanes, idle_threads, recomputation];
    findings.iter().filter_map(|finding| finding(nest, facts)).collect()
}

pub fn of_prediction(predicted: f64, measured: f64) -> Option<String> {
    (measured > FAR_OFF * predicted).then(|| {
        let factor = measured / predicted;
        format!("it takes {factor:.1} times as long as predicted, so the search may have been misled: try `autotune`")
    })
}

fn scalar(nest: &LoopNest, facts: &StageFacts) -> Option<String> {
    let (stage, ranges) = (&nest.graph()[facts.id], nest.graph().ranges(facts.id));
    let long = || stage.variables().filter(|&(var, _)| ranges[var].extent() >= SHORT);
    let why = match long().find(|(_, variable)| variable.pure) {
        _ if facts.lanes > 1.0 => return None,
        _ if stage.store.indices.iter().any(|index| index.irregular != 0) => {
            "where it stores depends on the data, so lanes could collide; `rfactor` gives each thread a copy"
                .into()
        }
        Some((_, variable)) => {
            format!("the schedule has no vectors for it: try `vectorize({}, 16)`", variable.name)
        }
        None if long().next().is_none() => "all its loops are short".into(),
        None if stage.is_order_free => {
            "its only long loop is a reduction: try `rfactor`, or `atomic().vectorize`".into()
        }
        None => "each step needs the one before; a `recursive_filter` can be cut into tiles".to_owned(),
    };
    Some(format!("it runs as scalar code: {why}"))
}

fn gathers(nest: &LoopNest, facts: &StageFacts) -> Option<String> {
    let (loads, along) = (&facts.operations.loads, nest.loops(facts.id).vector()?.var);
    let moves = |read: &&Access, test: &dyn Fn(usize, bool) -> bool| {
        let varying = read.indices.iter().enumerate().filter(|(_, index)| index.varies() >> along & 1 != 0);
        varying.into_iter().any(|(dim, index)| test(dim, index.irregular >> along & 1 != 0))
    };
    let reads = || nest.body(facts.id).reads.iter();
    let is_across = |read: &&Access| {
        let layout = nest.layout(read.buffer);
        moves(read, &|dim, _| dim != layout.innermost && layout.strides.get(dim).is_none_or(Option::is_none))
    };
    if loads.lanes < NOTABLE_SHARE * loads.total() {
        return None;
    }
    if let Some(read) = reads().find(|read| moves(read, &|_, is_irregular| is_irregular)) {
        return Some(format!(
            "it gathers from `{}`, at coordinates that are computed for each lane",
            name(nest, read)
        ));
    }
    let read = reads().find(is_across)?;
    let remedy = match nest.graph()[read.buffer].region.first()?.extent() {
        channels @ ..=SHORT if nest.graph().func_of(read.buffer).is_none() => {
            format!("try `specialize_layout({channels})`")
        }
        _ => "vectorize along its first dimension, or copy it with `in` and `reorder_storage`".into(),
    };
    Some(format!(
        "it loads `{}` lane by lane, since the vectors run across its rows: {remedy}",
        name(nest, read)
    ))
}

fn shuffles(nest: &LoopNest, facts: &StageFacts) -> Option<String> {
    let (loads, stores) = (&facts.operations.loads, &facts.operations.stores);
    let accesses = nest.body(facts.id).reads.iter().chain([&nest.graph()[facts.id].store]);
    let interleaved =
        accesses.filter(|access| nest.layout(access.buffer).strides.iter().any(|&it| it > Some(1)));
    let names = interleaved.map(|access| format!("`{}`", name(nest, access))).unique().join(", ");
    (!names.is_empty() && loads.strided + stores.strided >= NOTABLE_SHARE * (loads.total() + stores.total())).then(|| {
        format!("it shuffles the interleaved channels of {names}; that takes nothing if all are treated alike, or are planar")
    })
}

fn loose_bounds(nest: &LoopNest, facts: &StageFacts) -> Option<String> {
    let (graph, func) = (nest.graph(), facts.id.func);
    let given = graph.funcs().filter(|&func| graph[func].is_output).map(|func| graph.buffer(func));
    let largest =
        given.chain(&graph.buffers()[graph.funcs().len()..]).map(|it| points(&it.region)).fold(1.0, f64::max);
    let is_looked_up = |reader: &&_| {
        nest.body(**reader).reads_of(func).flat_map(|read| &read.indices).any(|index| index.irregular != 0)
    };
    let reader = graph.buffer(nest[func].readers.iter().find(is_looked_up)?.func).name;
    let region = &graph.buffer(func).region;
    (points(region) > INFLATED * largest).then(|| {
        let extents = region.iter().map(|span| span.extent()).join("x");
        format!(
            "it is computed over {extents}, all that `{reader}` could ask for: `clamp` the coordinates there"
        )
    })
}

fn idle_lanes(_: &LoopNest, facts: &StageFacts) -> Option<String> {
    (facts.lanes > 1.0 && facts.lane_use() < 0.7).then(|| "its vectors are wider than its rows fill".into())
}

fn idle_threads(_: &LoopNest, facts: &StageFacts) -> Option<String> {
    let (tasks, threads) = (facts.tasks, facts.machine.threads);
    (tasks < threads).then(|| format!("it keeps {tasks:.0} of {threads} threads busy"))
}

fn recomputation(_: &LoopNest, facts: &StageFacts) -> Option<String> {
    let times = facts.points / facts.points_needed;
    (times > 1.3).then(|| format!("it computes each point {times:.1} times"))
}

fn name(nest: &LoopNest, access: &Access) -> &'static str {
    nest.graph()[access.buffer].name.as_str()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_prediction_that_is_far_off_is_worth_a_word() {
        assert_eq!(of_prediction(1.0, 2.0), None);
        assert!(of_prediction(1.0, 4.5).unwrap().starts_with("it takes 4.5 times as long as predicted"));
    }
}
