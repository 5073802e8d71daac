mod features;

use loopwright_core::lang;
use loopwright_core::options::Options;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::policy::OpKind;
use loopwright_core::schedule::Schedule;
use loopwright_core::space::LoopNest;
use loopwright_core::target::{Isa, Probe, Probes, Profile, Target};

use super::*;

pub const BLUR: &str = "
    input a: f32[x, y] estimate [256, 130]
    f(x, y) = a(x, y) * 3
    output g(x, y) estimate [256, 128] = f(x, y) - f(x, y + 2)";

const PRODUCT: &str = "
    input a: f32[k, i] estimate [96, 48]
    input b: f32[j, k] estimate [64, 96]
    output c(j, i) estimate [64, 48] = sum(k in 0..96, a(k, i) * b(j, k))";

const REGISTER_TILE: &str = "
    c.tile(j, i, jo, io, ji, ii, 32, 4, shift_inwards).vectorize(ji)
    c_sum.compute_at(c, jo)
    c_sum.update(0).split(j, j, ji, 32, guard).split(i, i, ii, 4, guard).reorder(ji, ii, k, j, i)
        .vectorize(ji).unroll(ii)";

fn target() -> Target {
    Target { threads: 4, ..Target::generic(Isa::Avx512) }
}

fn parse(source: &str, schedule: &str) -> (Pipeline, Sizes, Schedule) {
    let pipeline = lang::parse(source).unwrap().pipeline;
    let inputs = pipeline.inputs.iter().map(|input| (input.name, input.estimate.clone().unwrap()));
    let outputs = pipeline.outputs.iter().map(|output| (output.func, output.estimate.clone().unwrap()));
    let sizes = Sizes { buffers: inputs.chain(outputs).collect(), ..Sizes::default() };
    let schedule = lang::parse_schedule(schedule, &pipeline).unwrap().schedule;
    (pipeline, sizes, schedule)
}

/// Consumers first.
pub fn facts(source: &str, schedule: &str) -> Vec<StageFacts> {
    facts_for(Profile::LOOPWRIGHT, source, schedule)
}

fn facts_for(profile: &'static Profile, source: &str, schedule: &str) -> Vec<StageFacts> {
    let (pipeline, sizes, schedule) = parse(source, schedule);
    let options = Options { target: target(), strict_float: false };
    StageFacts::of_nest(&LoopNest::of(&pipeline, &sizes, &options, profile, &schedule).unwrap())
}

fn feature(stage: &StageFacts, name: &str) -> f64 {
    (FEATURES.iter().find(|feature| feature.name == name).unwrap().value)(stage)
}

#[test]
fn inlining_repeats_work_for_each_distinct_call() {
    let [g] = &facts(BLUR, "g.vectorize(x, 32, guard)")[..] else { panic!() };
    let vectors = 256.0 * 128.0 / 16.0;
    assert_eq!(g.operations.vector[OpKind::Float as usize], (2.0 + 1.0) * vectors);
    assert_eq!((g.operations.loads.dense, g.operations.stores.dense), (2.0 * vectors, vectors));
    assert_eq!((g.blocks, g.loop_entries), (vectors / 2.0, 128.0));
    assert_eq!((feature(g, "vectors_per_value"), feature(g, "lane_use")), (0.25, 1.0));
}

#[test]
fn tiles_recompute_their_overlap_and_windows_do_not() {
    let strips = "g.split(y, yo, yi, 8, guard).parallel(yo)";
    let [g, f] = &facts(BLUR, &format!("{strips} f.compute_at(g, yi)"))[..] else { panic!() };
    assert_eq!((g.tasks, g.launches, f.tasks, f.launches), (16.0, 1.0, 16.0, 0.0));
    assert_eq!((f.realizations, f.points, f.points_needed), (128.0, 256.0 * 3.0 * 128.0, 256.0 * 130.0));
    assert_eq!((f.allocation_bytes, f.heap_allocations), (272.0 * 3.0 * 4.0, 128.0));
    assert_eq!(g.critical_share(), (4.0 + 0.25 * 0.75) / 16.0);

    let f = &facts(BLUR, &format!("{strips} f.store_at(g, yo).compute_at(g, yi)"))[1];
    assert!(f.slides);
    assert_eq!(
        (f.points, f.allocation_bytes, f.heap_allocations),
        (256.0 * 10.0 * 16.0, 272.0 * 4.0 * 4.0, 16.0)
    );
}

#[test]
fn a_short_last_task_helps_little() {
    let share = |rows: u32| facts(BLUR, &format!("g.parallel(y, {rows}, guard)"))[0].critical_share();
    // Of 128 rows on four threads: 120 and 8; and 30 each, with 8 more for one of them.
    assert_eq!(share(120), 1.0);
    assert!((share(30) - (38.0 + 0.25 * 0.75 * 30.0) / 128.0).abs() < 1e-6);
}

#[test]
fn threads_contend_for_sums_that_lie_side_by_side() {
    let source =
        "input a: i32[x, k] estimate [64, 100] output g(x) estimate [64] += a(x, k) over k in 0..100";
    let contended = |columns: u32| {
        let update = &facts(source, &format!("g.update(0).parallel(x, {columns}, guard)"))[1];
        let term = TERMS.iter().position(|term| term.name == "contended_stores").unwrap();
        (update.traffic.own_run, update.term_seconds()[term] > 0.0)
    };
    assert_eq!([contended(4), contended(16)], [(16.0, true), (64.0, false)]);
}

#[test]
fn streams_to_several_planes_leave_lines_unfinished() {
    let source =
        "input a: f32[x, y, c] estimate [1024, 8, 3] output g(x, y, c) estimate [1024, 8, 3] = a(x, y, c)";
    let torn = |loops: &str| {
        facts(source, &format!("g.stream_stores().split(x, x, xi, 16).vectorize(xi){loops}"))[0].traffic.torn
    };
    assert_eq!(
        [torn(""), torn(".split(c, c, ci, 3).reorder(xi, ci, x).unroll(ci)")],
        [0.0, 1024.0 * 8.0 * 3.0 * 4.0]
    );
}

#[test]
fn a_strided_load_wastes_the_phases_that_its_block_does_not_read() {
    let skipped = |value: &str| {
        let source = format!("input a: u8[x] estimate [512] output g(x) estimate [64] = {value}");
        facts(&source, "g.vectorize(x, 64, guard)")[0].instructions.skipped_phases
    };
    assert_eq!([skipped("a(4 * x)"), skipped("a(2 * x) + a(2 * x + 1)")], [3.0, 0.0]);
}

#[test]
fn only_a_full_avx2_register_of_narrow_lanes_crosses_its_halves() {
    let crossings = |isa, ty: &str, lanes: u32| {
        let source = format!("input a: {ty}[x] estimate [512] output g(x) estimate [64] = a(2 * x)");
        let (pipeline, sizes, schedule) = parse(&source, &format!("g.vectorize(x, {lanes}, guard)"));
        let options = Options { target: Target::generic(isa), strict_float: false };
        let nest = LoopNest::of(&pipeline, &sizes, &options, Profile::LOOPWRIGHT, &schedule).unwrap();
        StageFacts::of_nest(&nest)[0].instructions.crossing_shuffles
    };
    let cases =
        [(Isa::Avx2, "u8", 32), (Isa::Avx2, "u8", 16), (Isa::Avx2, "f32", 8), (Isa::Avx512, "u8", 64)];
    assert_eq!(cases.map(|(isa, ty, lanes)| crossings(isa, ty, lanes)), [4.0, 0.0, 0.0, 0.0]);
}

#[test]
fn a_register_tile_shares_its_operands() {
    let update = &facts(PRODUCT, REGISTER_TILE)[2];
    let (tiles, counts) = (2.0 * 12.0, &update.operations);
    assert_eq!(counts.vector[OpKind::Float as usize], tiles * 96.0 * 8.0);
    assert_eq!(counts.loads.scalar, tiles * 96.0 * 4.0);
    assert_eq!((counts.loads.dense, counts.stores.dense), (tiles * (96.0 * 2.0 + 8.0), tiles * 8.0));
    assert_eq!(
        (update.instructions.stalls, update.has_guarded_copies, update.heap_allocations),
        (0.0, false, 0.0)
    );
}

#[test]
fn hoisted_storage_is_allocated_once_per_task() {
    let schedule = "g.split(y, yo, yi, 8, guard).parallel(yo) f.compute_at(g, yi)";
    let allocations = |hoist: &str| facts(BLUR, &format!("{schedule}{hoist}"))[1].heap_allocations;
    assert_eq!([allocations(""), allocations(".hoist_storage(g, yo)")], [128.0, 16.0]);
}

#[test]
fn the_facts_follow_the_habits_of_the_back_end() {
    let both = |source: &str, schedule: &str, stage: usize| {
        Profile::ALL.map(|it| facts_for(it, source, schedule).remove(stage))
    };
    let tiles = both(&BLUR.replace("256", "4096"), "g.split(y, yo, yi, 8, guard) f.compute_at(g, yo)", 1);
    assert_eq!(tiles.map(|f| f.mapped_bytes.round()), [0.0, 16.0 * (10.0 * 4096.0 * 4.0 - 131_072.0)]);
    let tiles = both(BLUR, "g.tile(x, y, xo, yo, xi, yi, 128, 62, guard) f.compute_at(g, xo)", 1);
    assert_eq!(tiles.map(|f| f.heap_allocations), [0.0, 6.0]);

    let rows = "c.update(0).split(j, j, ji, 16, guard).split(i, i, ii, 4, guard).reorder(ji, ii, k).vectorize(ji).unroll(ii)";
    let sums = both(
        &PRODUCT.replace("= sum(k in 0..96, a(k, i) * b(j, k))", "+= a(k, i) * b(j, k) over k in 0..96"),
        rows,
        1,
    );
    assert_eq!(sums.map(|c| c.accumulates_in_registers), [true, false]);

    let source = "input a: f32[x] estimate [80] output g(x) estimate [40] = a(2 * x)";
    assert_eq!(both(source, "g.vectorize(x, 16, guard)", 0).map(|g| g.operations.loads.lanes), [0.0, 16.0]);
}

#[test]
fn an_inline_sum_runs_its_loop_per_vector() {
    let [c] = &facts(PRODUCT, "c.vectorize(j, 16, guard)")[..] else { panic!() };
    let steps = 4.0 * 48.0 * 96.0;
    assert_eq!(c.operations.scalar[OpKind::Trip as usize], steps);
    assert_eq!((c.operations.loads.scalar, c.operations.loads.dense), (steps, steps));
    assert!(c.instructions.stalls > steps);
}

#[test]
fn loads_are_told_apart_by_their_stride() {
    let source = "
        input a: u8[x, y] estimate [512, 512]
        output g(x, y) estimate [64, 1] = a(2 * x, y) + a(x / 2, y) + a(y, x) + a(i32(a(x, 0)), 1) + a(0, y)";
    let loads = &facts(source, "g.vectorize(x, 64, guard)")[0].operations.loads;
    assert_eq!(
        (loads.strided, loads.stretched, loads.lanes, loads.dense, loads.scalar),
        (2.0, 1.0, 128.0, 1.0, 1.0)
    );
}

#[test]
fn only_scratch_memory_has_a_pitch_that_is_known() {
    let source = "
        input a: u8[c = 3, x] estimate [3, 64]
        f(c, x) = a(c, x)
        output g(x) estimate [64] = f(0, x) + f(2, x)";
    let [g, f] = &facts(
        source,
        "g.vectorize(x, 64, guard) f.compute_root().reorder(x, c).vectorize(x, 64, guard)",
    )[..] else {
        panic!()
    };
    assert_eq!((g.operations.loads.strided, g.operations.loads.lanes), (6.0, 0.0));
    assert_eq!((f.operations.loads.lanes, f.instructions.narrow_lanes), (192.0, 192.0));
}

#[test]
fn a_nest_pays_for_what_it_reads_from_another() {
    let [whole, result] = [130.0, 128.0].map(|rows| 256.0 * rows * 4.0);
    let traffic = |schedule| {
        facts(BLUR, schedule).iter().map(|it| [it.traffic.imported, it.traffic.exported]).collect::<Vec<_>>()
    };
    assert_eq!(traffic("f.compute_root()"), [[whole, result], [whole, whole]]);
    assert_eq!(traffic("f.compute_at(g, y)"), [[0.0, result], [whole, 0.0]]);
}

#[test]
fn the_times_of_nests_teach_what_their_sum_cannot() {
    let (pipeline, sizes, schedule) = parse(BLUR, "f.compute_root()");
    let learned_ratio = |[g, f]: [f64; 2]| {
        let (pipeline, sizes, schedule) = (pipeline.clone(), sizes.clone(), schedule.clone());
        let nest_seconds = [("g".into(), g), ("f".into(), f)].into();
        let sample = Sample {
            pipeline,
            sizes,
            target: target(),
            schedule,
            seconds: g + f,
            nest_seconds,
            group: "".into(),
            machine: String::new(),
            example: Default::default(),
        };
        let model = refitted(&[sample]);
        let seconds = model.stage_seconds(&facts(BLUR, "f.compute_root()"));
        seconds[0] / seconds[1]
    };
    let ratios = [[60e-6, 20e-6], [20e-6, 60e-6]].map(learned_ratio);
    assert!((ratios[0] / 3.0 - 1.0).abs() < 0.2 && (ratios[1] * 3.0 - 1.0).abs() < 0.2, "{ratios:?}");
}

#[test]
fn a_lookup_needs_the_range_of_its_index() {
    let source = "
        input a: u8[x] estimate [1000]
        curve(k) = f32(k) * 0.5
        third(x) = i32(a(x)) / 3
        output g(x) estimate [1000] = curve(third(x)) + curve(clamp(x - 10, -4, 20))";
    assert_eq!(facts(source, "curve.compute_root()")[1].points, 4.0 + 86.0);
}

#[test]
fn a_mirrored_func_is_computed_whole_for_each_use() {
    let points = |border: &str| {
        let source = format!(
            "input a: f32[x, y] estimate [64, 100]
            f(x, y) = a(x, y) * 3
            e = {border}(f, y in a.y)
            output g(x, y) estimate [64, 100] = e(x, y)"
        );
        facts(&source, "f.compute_at(g, y)")[1].points
    };
    assert_eq!(["repeat_edge", "mirror_image", "repeat_image"].map(points), [6400.0, 640_000.0, 640_000.0]);
}

#[test]
fn an_unrolled_mux_computes_one_arm_per_copy() {
    let source = "
        input a: f32[x, c = 2] estimate [16, 2]
        output g(x, c) like a estimate [16, 2] = mux(c, sqrt(a(x, c)), exp(a(x, c)))";
    let roots = |schedule| facts(source, schedule)[0].operations.vector[OpKind::Divide as usize];
    assert_eq!(roots("g.vectorize(x, 16, guard)"), 2.0);
    assert_eq!(roots("g.reorder(c, x).unroll(c).vectorize(x, 16, guard)"), 1.0);
}

/// Strips of each height, on a machine where starting a task takes far longer than the model thinks.
fn samples(heights: &[u32], width: i32) -> Vec<Sample> {
    let sample = |height: &u32| {
        let (pipeline, mut sizes, schedule) =
            parse(BLUR, &format!("g.split(y, yo, yi, {height}, guard).parallel(yo)"));
        sizes.buffers.values_mut().for_each(|shape| shape[0].extent = width);
        let seconds = f64::from(width) * 20e-9 + f64::from(128 / height) * 0.2e-6 + 8e-6;
        Sample {
            pipeline,
            sizes,
            target: target(),
            schedule,
            seconds,
            nest_seconds: [].into(),
            group: width.to_string(),
            machine: String::new(),
            example: Default::default(),
        }
    };
    heights.iter().map(sample).collect()
}

fn refitted(samples: &[Sample]) -> Model {
    let mut model = Model::untrained();
    // As over some rounds of tuning.
    (0..5).for_each(|seed| model.learn(samples, seed, std::time::Duration::MAX).unwrap());
    model
}

#[test]
fn refitting_improves_on_schedules_it_has_not_seen_and_is_repeatable() {
    let seen = samples(&[1, 4, 16, 32], 500);
    let model = refitted(&seen);
    let scores = evaluate(&model, &samples(&[1, 2, 4, 8, 16, 32], 500)).unwrap();
    assert!(scores.model.log_error < scores.baseline.log_error / 2.0, "{scores:?}");
    assert!(scores.model.rank_correlation > scores.baseline.rank_correlation.max(0.9), "{scores:?}");
    assert_eq!(model, refitted(&seen));

    let folder = tempfile::tempdir().unwrap();
    model.save(&folder.path().join("w")).unwrap();
    assert_eq!(Model::load(&folder.path().join("w")).unwrap(), model);
}

#[test]
fn an_untrained_network_keeps_the_prices() {
    let stages = facts(BLUR, "f.compute_root()");
    for (learned, priced) in
        Model::untrained().stage_seconds(&stages).into_iter().zip(Analytic.stage_seconds(&stages))
    {
        assert!((learned / priced - 1.0).abs() < 1e-5);
    }
    assert!(Model::shipped().stage_seconds(&stages).iter().all(|seconds| *seconds > 0.0));
}

#[test]
fn a_term_follows_its_own_probe() {
    let (pipeline, sizes, schedule) = parse(BLUR, "g.vectorize(x, 16, guard)");
    let [usual, slow] = [1.0, 3.0].map(|factor| {
        let mut probes = Probes::typical(Isa::Avx512);
        probes.nanoseconds[Probe::Store] *= factor;
        let options = Options { target: Target { probes: Some(probes), ..target() }, strict_float: false };
        let nest = LoopNest::of(&pipeline, &sizes, &options, Profile::LOOPWRIGHT, &schedule).unwrap();
        let seconds = StageFacts::of_nest(&nest)[0].term_seconds();
        ["dense_stores", "dense_loads"]
            .map(|name| seconds[TERMS.iter().position(|it| it.name == name).unwrap()])
    });
    assert!((slow[0] / usual[0] - 3.0).abs() < 1e-9 && slow[1] == usual[1], "{usual:?} {slow:?}");
}

/// Of many widths, on a machine that differs from the typical one in its scalar operations alone.
fn samples_with_scalars_slower_by(factor: f64) -> Vec<Sample> {
    let mut probes = Probes::typical(Isa::Avx512);
    probes.nanoseconds[Probe::Scalar] *= factor;
    let schedules =
        ["", "g.vectorize(x, 4, guard)", "g.vectorize(x, 16, guard)", "g.vectorize(x, 64, guard)"];
    let sample = |width: i32, schedule: &str| {
        let mut sample = Sample { schedule: parse(BLUR, schedule).2, ..samples(&[1], width).remove(0) };
        sample.target.probes = Some(probes);
        Sample { seconds: Analytic.nest_seconds(&sample.nest().unwrap()), target: target(), ..sample }
    };
    (1..=40).flat_map(|width| schedules.map(|schedule| sample(64 * width, schedule))).collect()
}

#[test]
fn missing_probes_are_fitted_on_other_pipelines() {
    let slowness = |samples: &[Sample]| {
        let fitted = crate::probes::with_probes(&Model::untrained(), samples).unwrap()[0].target.probes?;
        Some(
            [Probe::Scalar, Probe::Float]
                .map(|it| fitted.nanoseconds[it] / Probes::typical(Isa::Avx512).nanoseconds[it]),
        )
    };
    let mut samples = samples_with_scalars_slower_by(3.0);
    let [scalar, float] = slowness(&samples).unwrap();
    assert!((2.3..3.3).contains(&scalar) && float < 1.5, "{scalar} {float}");
    samples[..4].iter_mut().for_each(|own| own.seconds *= 100.0);
    assert_eq!(slowness(&samples), Some([scalar, float]));
    assert_eq!(slowness(&samples[..4]), None);
}

#[test]
fn a_calibration_counts_only_if_it_ranks_unseen_pipelines_better() {
    let strips: Vec<Sample> = (5..17).flat_map(|width| samples(&[1, 2, 4, 8, 16, 32], 100 * width)).collect();
    assert!(calibrate(&Model::untrained(), &strips, 0).unwrap().is_better());
    assert!(!calibrate(&Model::untrained(), &samples_with_scalars_slower_by(1.0), 0).unwrap().is_better());
    assert!(
        calibrate(&Model::untrained(), &strips[..12], 0)
            .is_err_and(|error| error.to_string().contains("only 2"))
    );
}

#[test]
fn a_calibration_finds_the_pace_of_a_much_faster_machine() {
    let mut samples = samples_with_scalars_slower_by(1.0);
    samples.iter_mut().for_each(|sample| sample.seconds /= 4.0);
    let Calibration { before, after, .. } = calibrate(&Model::untrained(), &samples, 0).unwrap();
    assert!(before.log_error > 1.3 && after.log_error < 0.05, "{before:?} {after:?}");
}

#[test]
fn no_way_of_splitting_a_loop_changes_the_work() {
    let stores = |schedule| facts(BLUR, schedule)[0].operations.stores.total();
    assert_eq!(stores("g.split(y, yo, yi, 1, guard)"), stores(""));
    assert_eq!(stores("g.split(y, yo, yi, 8, guard).reorder(yo, yi)"), stores(""));
}
