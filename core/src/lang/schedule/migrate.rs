//! Opens the stored schedules that name Funcs which a pipeline no longer has.
//!
//! A `box_sum` of floats called `f` has no `f_table` and no `f_terms`. The directives for those, and for the
//! Funcs before them, which may lie in their loops, give way to the plain schedule's.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{ChainSpans, ScheduleText};
use crate::ir::Name;
use crate::pipeline::{Pipeline, Sizes};
use crate::schedule::{Chain, Directive, Schedule, plain};
use crate::target::{Isa, Target};

pub(super) fn migrate(text: ScheduleText, pipeline: &Pipeline) -> ScheduleText {
    let is_gone = |name: Name, sum: &str| {
        pipeline.source(name).is_none()
            && ["table", "terms"].iter().any(|it| name.starts_with(&format!("{sum}_{it}")))
    };
    let in_blocks = pipeline.filters.iter().filter(|filter| filter.scans[0].period.is_some());
    let sums = in_blocks.filter_map(|filter| Some(filter.name.as_str().rsplit_once("_prefix_")?.0)).unique();
    let named = text.schedule.chains.iter().flat_map(names).collect_vec();
    let sums = sums.filter(|sum| named.iter().any(|&name| is_gone(name, sum))).collect_vec();
    let mut before: FxHashSet<Name> = FxHashSet::default();
    for func in pipeline.funcs.values().rev() {
        if sums.contains(&func.name.as_str()) || before.contains(&func.name) {
            before.extend(func.callees().into_iter().filter(|callee| pipeline.funcs.contains_key(callee)));
        }
    }
    let Some(span) = text.spans.first().map(|spans| spans.func.clone()).filter(|_| !sums.is_empty()) else {
        return text;
    };

    let mut dropped = before.clone();
    let is_piece = |name: Name| {
        pipeline.source(name).is_none() && before.iter().any(|func| name.starts_with(&format!("{func}_")))
    };
    let is_kept = |(chain, _): &(Chain, ChainSpans)| {
        let is_lost = names(chain).into_iter().any(|name| sums.iter().any(|sum| is_gone(name, sum)));
        let is_lost = is_lost || dropped.contains(&chain.func) || is_piece(chain.func);
        dropped.extend(names(chain).into_iter().filter(|&name| is_lost && pipeline.source(name).is_none()));
        !is_lost
    };
    let kept = text.schedule.chains.into_iter().zip(text.spans).filter(is_kept).collect_vec();
    let mut added = plain(pipeline, &Sizes::default(), &Target::generic(Isa::Avx2)).chains;
    added.retain(|chain| before.contains(&chain.func));
    let spans = |chain: &Chain| ChainSpans {
        func: span.clone(),
        directives: vec![span.clone(); chain.directives.len()],
    };
    let (chains, spans) =
        kept.into_iter().chain(added.iter().map(|chain| (chain.clone(), spans(chain)))).unzip();
    ScheduleText { schedule: Schedule { chains }, spans }
}

fn names(chain: &Chain) -> Vec<Name> {
    let sources = chain.directives.iter().filter_map(|directive| match directive {
        Directive::Prefetch(prefetch) => Some(prefetch.source),
        _ => None,
    });
    Schedule { chains: vec![chain.clone()] }.mentions().into_iter().chain(sources).collect()
}
