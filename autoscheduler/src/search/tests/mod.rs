mod filters;
mod finalists;
mod kept;

use loopwright_core::compare::compare;
use loopwright_core::interpret::interpret;
use loopwright_core::ir::Range;
use loopwright_core::target::{Isa, Profile, Target};
use loopwright_core::{compile, lang};
use loopwright_cost_model::{Analytic, Model, StageFacts};

use rand::seq::IndexedRandom;

use super::*;
use crate::data::{output_buffers, random_arguments};
use crate::random;

/// The first two extents of each input are free, and all else follows from them.
const PIPELINES: &[(&str, &str)] = &[
    (
        "stencils",
        "input a: u8[x, y, c = 3]
        edge = repeat_edge(a, x, y)
        gray(x, y) = i32(edge(x, y, 0)) + i32(edge(x, y, 1)) + i32(edge(x, y, 2))
        rows(x, y) = sum(k in -2..=2, (k + 3) * gray(x, y + k))
        soft(x, y) = sum(k in -2..=2, (k + 3) * rows(x + k, y))
        output out(x, y, c) like a = u8(soft(x, y) / 675) + a(x, y, c)",
    ),
    (
        "no border",
        "input a: i16[x, y]
        dx(x, y) = a(x, y) - a(x, 0)
        dy(x, y) = dx(x, y / 2) * dx(x / 2, y)
        output out(x, y) like a = dy(x, y) + dy(x / 3, y)",
    ),
    (
        "phases",
        "input a: u16[x, y]
        edge = repeat_edge(a)
        even(x, y) = edge(2 * x, 2 * y) + edge(2 * x + 2, 2 * y)
        odd(x, y) = edge(2 * x + 1, 2 * y + 1) * 3
        row(x, y) = select(x % 2 == 0, even(x / 2, y), odd(x / 2, y))
        both(x, y) = select(y % 2 == 0, row(x, y / 2), row(x + 1, y / 2))
        output out(x, y, c) like [a.x.extent, a.y.extent, i32(3)] = mux(c, both(x, y), both(x, y + 1), odd(x, y))",
    ),
    (
        "product",
        "input a: u16[x, y]
        output out(j, i) like [a.x.extent, a.x.extent] += u32(a(j, k)) * u32(a(i, k)) over k in a.y",
    ),
    (
        "row sums",
        "input a: u8[x, y]
        output rows(y) like [a.y.extent] = sum(x in a.x, u32(a(x, y)) * u32(a(x, y)))
        output total() = sum(y in a.y, rows(y)) + sum(x in a.x, y in a.y, u32(a(x, y)))",
    ),
    (
        "histogram",
        "input a: u8[x, y]
        counts(level) = 0
        counts(a(x, y)) += 1 over x in a.x, y in a.y
        below(level) = counts(level)
        below(r) += below(r - 1) over r in 1..256
        output out(x, y) like a = below(a(x, y))",
    ),
    (
        "scans",
        "input a: u16[x, y]
        s(x, y) = a(x, y)
        s(x, r) += s(x, r - 1) over r in 1..a.y.extent
        s(r, y) += s(r - 1, y) over r in 1..a.x.extent
        s(r, t) *= 3 over r in a.x, t in a.y
        output out(x, y) like [a.y.extent, a.x.extent] = s(y, x)",
    ),
    (
        "tuples",
        "input a: i16[x, y]
        param radius: i32 = 2
        edge = mirror_image(a)
        best(x, y) = argmin(i in -radius..=radius, j in -1..=1 where i != j, edge(x + i, y + j))
        output out(x, y) like a = (best(x, y).0 + best(x + 1, y).1, best(x, y).2)",
    ),
];

fn parse(source: &str) -> Pipeline {
    lang::parse(source).unwrap_or_else(|error| panic!("{}", error.render("test".as_ref(), source))).pipeline
}

fn sizes(pipeline: &Pipeline, [width, height]: [i32; 2]) -> Sizes {
    let params = pipeline.params.iter().map(|param| (param.name, param.default.unwrap())).collect();
    let mut sizes = Sizes { params, ..Sizes::default() };
    for input in &pipeline.inputs {
        sizes
            .buffers
            .insert(input.name, [width, height, 3].map(Range::from_zero)[..input.dims.len()].to_vec());
    }
    for output in &pipeline.outputs {
        let extents =
            output.extents.iter().flatten().map(|extent| sizes.evaluate(extent).unwrap().to_i128() as i32);
        sizes.buffers.insert(output.func, extents.map(Range::from_zero).collect());
    }
    sizes
}

fn options() -> Options {
    Options { target: Target { threads: 4, ..Target::generic(Isa::Avx512) }, strict_float: false }
}

fn keeping(pipeline: &Pipeline, kept: &Schedule) -> Explorer {
    Explorer::new(pipeline, &sizes(pipeline, [1024, 768]), &options(), &SpaceConfig::default(), kept).unwrap()
}

fn explorer(pipeline: &Pipeline) -> Explorer {
    keeping(pipeline, &Schedule::default())
}

fn quick() -> SearchOptions {
    SearchOptions { beam: 3, ..SearchOptions::default() }
}

/// What the search finds, some of its neighbours, and random schedules.
fn proposals(explorer: &Explorer, random: usize) -> Vec<Schedule> {
    let best = explorer.search(&Analytic, &quick()).unwrap().remove(0).schedule;
    let near = neighbours(
        &explorer.recover(&best).unwrap(),
        &Analytic,
        &SearchOptions { noise: 1.0, count: 2, ..quick() },
    );
    let near = near.iter().map(|nest| explorer.candidate(nest, &Analytic).unwrap().schedule);
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    [best].into_iter().chain(near).chain((0..random).map(|_| explorer.random(&mut rng))).collect()
}

fn check_at_awkward_sizes(name: &str, pipeline: &Pipeline, schedules: &[Schedule]) {
    let cases = [[1, 1], [67, 3], [5, 34], [128, 18]].map(|extents| {
        let sizes = sizes(pipeline, extents);
        let arguments = random_arguments(pipeline, &sizes, 0).unwrap();
        let mut expected = output_buffers(pipeline, &sizes).unwrap();
        interpret(pipeline, &arguments, &mut expected).unwrap();
        (sizes, arguments, expected)
    });
    schedules.par_iter().for_each(|schedule| {
        let kernel = compile(pipeline, schedule, &Options::default());
        let kernel = kernel.unwrap_or_else(|error| panic!("{name}: {error}\n{schedule}"));
        for (sizes, arguments, expected) in &cases {
            let mut actual = output_buffers(pipeline, sizes).unwrap();
            let outcome = kernel.run(arguments, &mut actual).map_err(|error| error.to_string());
            let outcome = outcome.and_then(|()| {
                compare(pipeline, false, expected, &actual).map_err(|error| error.to_string())
            });
            assert_eq!(outcome, Ok(()), "{name} at {:?}\n{schedule}", sizes.buffers[0]);
        }
    });
}

#[test]
fn schedules_are_right_at_sizes_they_were_not_made_for() {
    for (name, source) in PIPELINES {
        let pipeline = parse(source);
        let schedules = proposals(&explorer(&pipeline), 3);
        assert_eq!(schedules.len(), 6);
        check_at_awkward_sizes(name, &pipeline, &schedules);
    }
}

#[test]
fn a_nest_is_read_back_from_its_text_as_it_was() {
    let own = PIPELINES.iter().map(|(_, source)| parse(source)).map(|it| (sizes(&it, [1024, 768]), it));
    let random =
        (0..24).map(|seed| random::pipeline(seed).unwrap()).map(|it| (random::sizes(&it, 700).unwrap(), it));
    let (mut rng, mut texts) = (ChaCha8Rng::seed_from_u64(2), String::new());
    let choices = |nest: &LoopNest| nest.nodes().iter().map(|node| node.choice.clone()).collect_vec();
    for ((sizes, pipeline), profile) in own.chain(random).cartesian_product(Profile::ALL) {
        let config = SpaceConfig::default().with_profile(profile);
        let spaces = Space::all(&pipeline, &sizes, &options(), &config, &Schedule::default()).unwrap();
        for space in spaces.iter().cycle().take(3) {
            let mut nest = space.root().completed_at_random(&mut rng);
            for _ in 0..6 {
                let text = space.schedule(&nest).to_string();
                let schedule = lang::parse_schedule(&text, &pipeline).unwrap().schedule;
                let read = space
                    .recover(&schedule, &sizes)
                    .unwrap_or_else(|| panic!("{}\n{text}", lang::print(&pipeline)));
                assert_eq!(choices(&read), choices(&nest), "{text}");
                // This is how a log is read, with no space at hand.
                let logged = LoopNest::of(&pipeline, &sizes, &options(), profile, &schedule).unwrap();
                let ratio = Analytic.nest_seconds(&logged) / Analytic.nest_seconds(&nest);
                assert!((ratio - 1.0).abs() < 1e-9, "{ratio}\n{text}");
                let func = FuncId::new(rng.random_range(0..nest.nodes().len()));
                nest = changes(&nest, func, true).choose(&mut rng).cloned().unwrap_or(nest);
                texts += &text;
            }
        }
    }
    for directive in
        ["hoist_storage", "store_at", "specialize", "round_up", "rfactor", "tile_scans", "fuse", "atomic"]
    {
        assert!(texts.contains(directive), "{directive}");
    }
}

#[test]
fn the_result_does_not_depend_on_the_threads_that_search() {
    let (explorer, model) = (explorer(&parse(PIPELINES[0].1)), Model::shipped());
    let search = |threads: usize, seed: u64| {
        let options = SearchOptions { noise: 0.5, seed, count: 4, ..quick() };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| explorer.search(&model, &options).unwrap())
    };
    let found = search(1, 7);
    assert_eq!(found.len(), 4);
    assert_eq!(found, search(3, 7));
    assert_ne!(found, search(1, 8));
}

#[test]
fn the_search_follows_the_cost_it_is_given() {
    struct PerStage(fn(&StageFacts) -> f64);
    impl Cost for PerStage {
        fn stage_seconds(&self, stages: &[StageFacts]) -> Vec<f64> {
            stages.iter().map(self.0).collect()
        }
    }
    let explorer = explorer(&parse(PIPELINES[2].1));
    let best = |cost| explorer.search(&PerStage(cost), &quick()).unwrap().remove(0).schedule.to_string();
    assert!(!best(|_| 1.0).contains("compute_"));
    assert!(!best(|stage| stage.lanes).contains("vectorize"));
    assert!(best(|stage| stage.blocks).contains("vectorize"));
}

#[test]
fn a_product_gets_accumulators_in_registers() {
    let pipeline = parse(
        "input a: f32[x, y] output c(j, i) like [a.x.extent, a.x.extent] += a(j, k) * a(i, k) over k in a.y",
    );
    let explorer = explorer(&pipeline);
    let schedule = explorer.search(&Analytic, &SearchOptions::default()).unwrap().remove(0).schedule;
    let nest = LoopNest::of(&pipeline, &explorer.sizes, &options(), Profile::LOOPWRIGHT, &schedule).unwrap();
    let stages = StageFacts::of_nest(&nest);
    let main = stages.iter().max_by(|a, b| a.points.total_cmp(&b.points)).unwrap();
    assert!(
        main.copies * main.lanes >= 8.0 * 16.0 && main.operations.stores.total() < main.blocks,
        "{schedule}"
    );
    assert!(main.tasks >= 4.0, "{schedule}");
}

#[test]
fn strict_floats_are_never_regrouped() {
    let pipeline = parse("input a: f32[x, y] output total() = sum(x in a.x, y in a.y, a(x, y))");
    let is_strict = |strict_float| {
        let options = Options { strict_float, ..options() };
        let explorer = Explorer::new(
            &pipeline,
            &sizes(&pipeline, [1024, 768]),
            &options,
            &SpaceConfig::default(),
            &Schedule::default(),
        );
        let found = explorer.unwrap().search(&Analytic, &quick()).unwrap();
        found[0].schedule.apply_under(&pipeline, true).is_ok()
    };
    assert!(is_strict(true) && !is_strict(false));
}

#[test]
fn a_search_with_no_time_still_answers_and_inlining_stays_bounded() {
    let pipeline = parse(
        "input a: u8[x, y]
        f[0] = repeat_edge(a)
        for s in 1..40 { f[s](x, y) = f[s - 1](2 * x, y) + f[s - 1](x + y, y) / 2 + f[s - 1](x, y - x) }
        output out(x, y) like a = f[39](x, y)",
    );
    let hurried = SearchOptions { time_limit: Some(Duration::ZERO), ..SearchOptions::default() };
    let explorer = Explorer::new(
        &pipeline,
        &sizes(&pipeline, [64, 64]),
        &options(),
        &SpaceConfig::default(),
        &Schedule::default(),
    );
    let found = explorer.unwrap().search(&Analytic, &hurried).unwrap();
    assert!(found[0].schedule.chains.len() >= 5, "{}", found[0].schedule);
}

#[test]
fn crossing_every_difference_turns_one_nest_into_the_other() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let choices = |nest: &LoopNest| nest.nodes().iter().map(|node| node.choice.clone()).collect_vec();
    let mut most = 0;
    for (name, source) in PIPELINES {
        let root = explorer(&parse(source)).spaces[0].root();
        for _ in 0..10 {
            let [first, second] = [(); 2].map(|()| root.completed_at_random(&mut rng));
            let differences = first.differences(&second);
            let crossed = differences.iter().rev().fold(first, |nest, funcs| nest.crossed(&second, funcs));
            assert_eq!(choices(&crossed), choices(&second), "{name}");
            most = most.max(differences.len());
        }
    }
    assert!(most > 1);
}

#[test]
fn for_halide_a_chain_of_windows_slides_along_even_tiles_that_have_no_guard() {
    struct Windows;
    impl Cost for Windows {
        fn stage_seconds(&self, stages: &[StageFacts]) -> Vec<f64> {
            let seconds = Analytic.stage_seconds(stages).into_iter().zip(stages);
            seconds.map(|(seconds, stage)| seconds * if stage.slides { 0.1 } else { stage.copies }).collect()
        }
    }
    let pipeline = parse(
        "input a: u16[x, y]
        f[0] = repeat_edge(a)
        for s in 1..5 { f[s](x, y) = sum([f[s - 1](x + i, y + j) for j in -1..=1 for i in -2..=2]) / 15 }
        output out(x, y) like a = f[4](x, y - 1) + f[4](x, y + 1)",
    );
    let (sizes, halide) =
        (sizes(&pipeline, [1024, 768]), SpaceConfig::default().with_profile(Profile::HALIDE));
    let explorer = Explorer::new(&pipeline, &sizes, &options(), &halide, &Schedule::default()).unwrap();
    let schedule = explorer.search(&Windows, &quick()).unwrap().remove(0).schedule;
    assert!(schedule.to_string().contains("1), shift_inwards)"), "{schedule}");
    assert!(explorer.recover(&schedule).is_some(), "{schedule}");
    check_at_awkward_sizes("chain", &pipeline, &[schedule]);
}
