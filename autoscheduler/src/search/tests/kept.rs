use loopwright_core::schedule::{self, Level, Plan};

use super::*;

/// Checks that `schedule` changes nothing that `kept` decides, and returns its plan.
fn check_keeps(pipeline: &Pipeline, kept: &Schedule, schedule: &Schedule) -> Plan {
    let case = format!("kept:\n{kept}\nfound:\n{schedule}");
    assert!(schedule.chains.starts_with(&kept.chains), "{case}");
    schedule.apply(pipeline).unwrap_or_else(|error| panic!("{error}\n{case}"));
    let ((before, given), (after, _)) =
        (kept.partial(pipeline, false).unwrap(), schedule.partial(pipeline, false).unwrap());
    for (func, given) in given.iter().filter(|(func, _)| before.funcs.contains_key(*func)) {
        let (before, after) = (&before.funcs[func], &after.funcs[func]);
        assert!(!given.level || (before.compute, before.store) == (after.compute, after.store), "{case}");
        assert!(
            !given.storage || (&before.storage, &before.bounds) == (&after.storage, &after.bounds),
            "{case}"
        );
        assert!(given.loops.iter().all(|&stage| before.stages[stage] == after.stages[stage]), "{case}");
    }
    after
}

#[test]
fn kept_directives_stay_and_the_rest_is_scheduled() {
    let cases = [
        (0, "gray.compute_root()", "gray.compute_root()\n"),
        (0, "gray.compute_at(out, y)", "parallel"),
        (0, "gray.store_root().compute_at(out, y)", "vectorize"),
        (0, "gray.store_at(out, y).compute_at(out, x)", "gray.store_at"),
        (0, "gray.compute_at(out, outermost)", "parallel"),
        (0, "gray.compute_inline() rows.compute_inline()", "vectorize"),
        (0, "rows.vectorize(x, 8, guard)", "compute_at"),
        (0, "rows.reorder_storage(y, x)", "vectorize"),
        (
            0,
            "out.tile(x, y, xo, yo, p, q, 128, 32, guard).reorder(p, c, q, xo, yo).fuse(xo, yo, t).parallel(t)",
            "compute_at(out, ",
        ),
        (
            0,
            "out.split(y, yo, q, 32, guard) out.specialize(out.x.extent > 99).reorder(yo, x) gray.compute_at(out, c)",
            "vectorize",
        ),
        (0, "gray.in(rows_sum as copy).compute_at(rows, y)", "vectorize"),
        (2, "even.compute_root() odd.compute_root().compute_with(even, y)", "parallel"),
        (5, "counts.update(0).split(y, band, row, 64).rfactor(band, t as bands)", "parallel(t"),
    ];
    for (index, text, expected) in cases {
        let pipeline = parse(PIPELINES[index].1);
        let kept = lang::parse_schedule(text, &pipeline).unwrap().schedule;
        let schedules = proposals(&keeping(&pipeline, &kept), 8);
        schedules.iter().for_each(|schedule| drop(check_keeps(&pipeline, &kept, schedule)));
        assert!(schedules[0].to_string().contains(expected), "{text}\n{}", schedules[0]);
        check_at_awkward_sizes(text, &pipeline, &schedules[..2]);
    }
}

#[test]
fn a_func_between_a_kept_level_and_its_owner_goes_inside() {
    let pipeline = parse(PIPELINES[0].1);
    let kept =
        lang::parse_schedule("gray.compute_at(out, y) rows.vectorize(x, 4, guard)", &pipeline).unwrap();
    let found = keeping(&pipeline, &kept.schedule).search(&Analytic, &quick()).unwrap();
    let plan = check_keeps(&pipeline, &kept.schedule, &found[0].schedule);
    assert!(matches!(plan.funcs[&"rows".into() as &loopwright_core::ir::Name].compute, Level::At { .. }));
}

#[test]
fn any_legal_schedule_and_any_start_of_a_searched_one_can_be_kept() {
    for (seed, (_, source)) in (0..).zip(PIPELINES.iter().cycle().take(64)) {
        let (pipeline, mut rng) = (parse(source), ChaCha8Rng::seed_from_u64(seed));
        let mut start = explorer(&pipeline).random(&mut rng);
        start.chains.truncate(rng.random_range(0..=start.chains.len()));
        for kept in [schedule::random(&pipeline, &Default::default(), &mut rng), start] {
            let found = keeping(&pipeline, &kept).search(&Analytic, &quick());
            let found = found.unwrap_or_else(|error| panic!("{error}\n{source}\n{kept}"));
            check_keeps(&pipeline, &kept, &found[0].schedule);
        }
    }
}
