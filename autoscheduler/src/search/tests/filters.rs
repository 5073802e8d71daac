use loopwright_core::ir::{LoopKind, Name};

use super::*;

const FILTERS: &[(&str, &str)] = &[
    (
        "one signal",
        "input a: u32[x]
        f = recursive_filter(a, causal(x, [1, 2], 3, -1), anticausal(x, 2, 1))
        output out(x) like a = f(x) + a(x)",
    ),
    (
        "rows of a picture",
        "input a: f32[x, y, c]
        param pole: f32 = 0.5
        f = recursive_filter(a, anticausal(x, 1 - pole, pole), clamped)
        output out(x, y, c) like a = f(x, y, c) + f(x + 1, y, c)",
    ),
    (
        "both ways",
        "input a: u16[x, y]
        f = recursive_filter(a, causal(x, 1, 1), anticausal(y, 1, 2, 1), causal(y, 3, 1), clamped)
        output f like a",
    ),
];

#[test]
fn every_strategy_for_a_filter_is_right_at_sizes_it_was_not_made_for() {
    for (name, source) in FILTERS {
        let pipeline = parse(source);
        let mut rng = ChaCha8Rng::seed_from_u64(3);
        let spaces = explorer(&pipeline).spaces;
        let schedules =
            spaces.iter().map(|space| space.schedule(&space.root().completed_at_random(&mut rng)));
        let schedules = schedules.unique_by(|schedule| schedule.chains[0].clone()).collect_vec();
        assert!(schedules.len() > 2, "{name}");
        check_at_awkward_sizes(name, &pipeline, &schedules);
    }
}

#[test]
fn a_long_signal_gets_lanes_across_tiles_and_a_short_one_no_tiles() {
    let pipeline = parse(include_str!("../../../../datasets/pipelines/biquad.lw"));
    let found = |length: i32, kept: &str| {
        let kept = lang::parse_schedule(kept, &pipeline).unwrap().schedule;
        let explorer = Explorer::new(
            &pipeline,
            &sizes(&pipeline, [length, 1]),
            &options(),
            &SpaceConfig::default(),
            &kept,
        )
        .unwrap();
        explorer.search(&Model::shipped(), &quick()).unwrap().remove(0).schedule
    };
    assert!(!found(100, "").to_string().contains("tile_scans"));
    for kept in ["", "out.tile_scans(x, 48)"] {
        let plan = found(1 << 22, kept).apply(&pipeline).unwrap();
        let scan = &plan.funcs[&Name::from("out_along_x")].stages[1];
        assert_eq!(
            (scan.splits[0].consumed(), scan.dims[0].kind),
            (vec!["x_tile".into()], LoopKind::Vectorized)
        );
        assert!(
            plan.funcs[&Name::from("out")].stages[0].dims.iter().any(|dim| dim.kind == LoopKind::Parallel)
        );
    }
}

#[test]
fn no_window_slides_over_a_func_that_is_read_in_tiles() {
    let windows = |calls: &str| {
        let pipeline = parse(&format!(
            "input a: f32[x, y]
            f(x, row, tile) = sqrt(a(x, 8 * tile + row))
            output out(x, y) like a = {calls}"
        ));
        let (explorer, mut rng) = (explorer(&pipeline), ChaCha8Rng::seed_from_u64(0));
        (0..200).filter(|_| explorer.random(&mut rng).to_string().contains("store_at")).count()
    };
    assert!(windows("f(x, 0, y) + f(x, 0, y + 1)") > 0);
    assert_eq!(windows("f(x, y % 8, y / 8)"), 0);
}
