use itertools::Itertools;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::{FuncVar, StageScheduleState};
use crate::count::{Effort, count};
use crate::ir::{Expr, LoopKind, Stmt, statements};
use crate::lang::parse_schedule;
use crate::lower::snapshots;
use crate::pipeline::{Pipeline, Sizes};
use crate::schedule::{self, Schedule, Tail};
use crate::space::moves::testing::{PRODUCT, STENCIL, options, parse};
use crate::space::{Space, SpaceConfig};

/// `schedule` after being read as a nest and written again, in a space that keeps `kept`.
fn rewritten(pipeline: &Pipeline, sizes: &Sizes, kept: &Schedule, schedule: &Schedule) -> Option<Schedule> {
    let spaces = Space::all(pipeline, sizes, &options(), &SpaceConfig::default(), kept).unwrap();
    spaces.iter().find_map(|space| Some(space.schedule(&space.read(schedule, sizes)?)))
}

fn assert_same_loops(pipeline: &Pipeline, sizes: &Sizes, schedules: [&Schedule; 2]) {
    let [before, after] = schedules.map(|schedule| {
        let plan = schedule.apply(pipeline).unwrap();
        let [module] = snapshots(&plan, &options(), ["place-storage"]).unwrap();
        let outline = statements(&module.body).map(|stmt| match stmt {
            Stmt::For(each) => {
                format!("{:?} {:?} {}", each.kind, sizes.evaluate(&each.extent), each.body.len())
            }
            Stmt::Allocate(allocation) => format!("{} {:?}", allocation.buffer, allocation.constant_size()),
            _ => format!("{:?}", std::mem::discriminant(stmt)),
        });
        (outline.collect_vec(), count(&plan, &options(), sizes, Effort::Sampled).unwrap())
    });
    assert_eq!(before, after, "{}\n{}", schedules[0], schedules[1]);
}

#[test]
fn a_schedule_in_other_words_comes_back_with_the_same_loops() {
    let (pipeline, sizes) = parse(STENCIL);
    for text in [
        "g.tile(x, y, xo, yo, p, q, 64, 16, guard).fuse(xo, yo, t).parallel(t) f.compute_at(g, t)",
        "g.parallel(y, 8, guard).vectorize(x, 16, guard) f.compute_at(g, y).vectorize(x, 8, round_up)",
        "f.store_at(g, strip).compute_at(g, row) g.split(y, strip, row, 32, guard)",
        "g.split(y, strip, row, 32, guard).parallel(strip) f.compute_at(g, row).hoist_storage(g, strip)",
        "f.compute_root().reorder_storage(y, x).align_bounds(y, 4).split(y, y, k, 4, shift_inwards).reorder(k, y, x).unroll(k)",
    ] {
        let schedule = parse_schedule(text, &pipeline).unwrap().schedule;
        let again = rewritten(&pipeline, &sizes, &Schedule::default(), &schedule).expect(text);
        assert_ne!(again, schedule);
        assert_same_loops(&pipeline, &sizes, [&schedule, &again]);
    }
}

#[test]
fn no_directive_is_dropped_in_silence() {
    let (pipeline, sizes) = parse(STENCIL);
    for extra in [
        "prefetch(a, y, y)",
        "store_in(heap)",
        "align_storage(x, 7)",
        "bound(x, 0, 2048)",
        "never_partition(x)",
    ] {
        let parse = |text: String| parse_schedule(&text, &pipeline).unwrap().schedule;
        let schedule = parse(format!("f.{extra} f.compute_root()"));
        assert_eq!(rewritten(&pipeline, &sizes, &Schedule::default(), &schedule), None, "{extra}");
        let again = rewritten(&pipeline, &sizes, &parse(format!("f.{extra}")), &schedule).expect(extra);
        assert_same_loops(&pipeline, &sizes, [&schedule, &again]);
    }
}

#[test]
fn any_legal_schedule_comes_back_with_the_same_loops_from_a_space_that_keeps_enough_of_it() {
    let mut carried = 0;
    for (seed, source) in (0..60).zip([STENCIL, PRODUCT].into_iter().cycle()) {
        let (pipeline, sizes) = parse(source);
        let schedule = schedule::random(&pipeline, &Sizes::default(), &mut ChaCha8Rng::seed_from_u64(seed));
        let keeping = |chains: usize| {
            let kept = Schedule { chains: schedule.chains[..chains].to_vec() };
            Some((chains, rewritten(&pipeline, &sizes, &kept, &schedule)?))
        };
        let (kept, again) =
            (0..=schedule.chains.len()).find_map(keeping).unwrap_or_else(|| panic!("{schedule}"));
        assert_same_loops(&pipeline, &sizes, [&schedule, &again]);
        carried += schedule.chains.len() - kept;
    }
    assert!(carried >= 10, "{carried}");
}

#[test]
fn every_field_of_a_state_bears_on_its_directives() {
    let var = |orig: &str, var: &str, index, factor: Option<i64>, kind| FuncVar {
        orig: orig.into(),
        var: var.into(),
        index,
        split: factor.map(|factor| (Expr::index(factor), Tail::ShiftInwards)),
        kind,
        exists: true,
        pure: true,
    };
    let vars = vec![
        var("x", "xi", 0, Some(8), LoopKind::Vectorized),
        var("y", "y", 1, None, LoopKind::Serial),
        var("x", "x", 0, None, LoopKind::Parallel),
    ];
    let state = StageScheduleState { vars, condition: None };
    // A new field must be added here, and then below.
    let StageScheduleState { vars: _, condition: _ } = &state;
    let FuncVar { orig: _, var: _, index: _, split: _, kind: _, exists: _, pure: _ } = &state.vars[0];
    let changes: [fn(&mut StageScheduleState); 9] = [
        |state| state.condition = Some(Expr::bool(true)),
        |state| state.vars[0].orig = "z".into(),
        |state| state.vars[0].var = "lanes".into(),
        |state| state.vars[2].index = 2,
        |state| state.vars[0].split = Some((Expr::index(4), Tail::ShiftInwards)),
        |state| state.vars[0].split = Some((Expr::index(8), Tail::RoundUp)),
        |state| state.vars[0].kind = LoopKind::Unrolled,
        |state| state.vars[2].exists = false,
        |state| state.vars[0].pure = false,
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let mut changed = state.clone();
        change(&mut changed);
        assert_ne!(changed.branches(), state.branches(), "change {number}");
    }
}
