//! The plain and the random schedules, on the suite.

use std::collections::BTreeSet;
use std::fs;

use itertools::Itertools;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::pipeline;
use crate::ir::{Name, Range};
use crate::lang::parse_schedule;
use crate::pipeline::{Pipeline, Sizes};
use crate::schedule::{Level, Schedule, Split, Tail, plain, random};
use crate::target::{Isa, Target};

fn suite() -> Vec<Pipeline> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../datasets/pipelines")).unwrap();
    let paths = files.map(|file| file.unwrap().path()).filter(|path| path.extension() == Some("lw".as_ref()));
    paths.sorted().map(|path| pipeline(&fs::read_to_string(path).unwrap())).collect()
}

fn assert_round_trip(schedule: &Schedule, pipeline: &Pipeline) {
    let text = schedule.to_string();
    let parsed =
        parse_schedule(&text, pipeline).unwrap_or_else(|fault| panic!("{}", fault.render("", &text)));
    assert_eq!(parsed.schedule, *schedule, "{text}");
}

#[test]
fn random_schedules_are_legal_round_trip_and_use_the_whole_language() {
    let mut seen = BTreeSet::new();
    for pipeline in suite() {
        for seed in 0..(300 / pipeline.funcs.len() as u64).max(2) {
            let schedule = random(&pipeline, &Default::default(), &mut ChaCha8Rng::seed_from_u64(seed));
            let plan =
                schedule.apply_under(&pipeline, true).unwrap_or_else(|error| panic!("{error}\n{schedule}"));
            assert_round_trip(&schedule, &pipeline);
            seen.extend(schedule.chains.iter().flat_map(|chain| &chain.directives).map(|d| d.name()));
            let splits =
                plan.funcs.values().flat_map(|func| func.branches()).flat_map(|(_, loops)| &loops.splits);
            seen.extend(splits.filter_map(|split| match split {
                Split::Split { tail, .. } => Some(tail.name()),
                _ => None,
            }));
        }
    }
    let directives = "align_bounds align_extent align_storage always_partition atomic bound bound_extent \
        bound_storage clone_in compute_at compute_root compute_with fold_storage fuse hoist_storage \
        hoist_storage_root in never_partition parallel prefetch rename reorder reorder_storage rfactor \
        specialize specialize_fail specialize_layout split split_storage store_at store_in store_root stream_stores tile unroll update vectorize";
    let wanted = directives.split(' ').chain(Tail::ALL[1..].iter().map(|tail| tail.name()));
    assert_eq!(wanted.filter(|name| !seen.contains(name)).collect_vec(), [""; 0]);
    assert!(!seen.contains("auto"));
}

#[test]
fn a_seed_decides_a_random_schedule() {
    let pipeline = &suite()[0];
    let draw = |seed| random(pipeline, &Default::default(), &mut ChaCha8Rng::seed_from_u64(seed));
    assert_eq!(draw(1), draw(1));
    assert_ne!(draw(1), draw(2));
}

#[test]
fn plain_schedules_are_legal_and_compute_every_reduction_at_root() {
    for pipeline in suite() {
        let schedule = plain(&pipeline, &Default::default(), &Target::generic(Isa::Avx512));
        let plan =
            schedule.apply_under(&pipeline, true).unwrap_or_else(|error| panic!("{error}\n{schedule}"));
        assert_round_trip(&schedule, &pipeline);
        let unstorable = crate::bounds::unstorable(&pipeline, &Default::default());
        for func in pipeline.funcs.values().filter(|it| it.has_updates() && !unstorable.contains(&it.name)) {
            assert_eq!(plan.funcs[&func.name].compute, Level::Root, "{}", func.name);
        }
    }
}

#[test]
fn the_plain_schedule_inlines_only_fetches_and_what_has_no_bounds() {
    let pipeline = pipeline(
        "input photo: u8[x, y]
         input keys: i32[x, y]
         edge = constant_exterior(photo, 0)
         square(k) = k * k
         curve(k) = u16(k * k)
         total(x, y) = u16(0)
         total(x, y) += curve(i32(edge(x + r, y))) over r in 0..3
         output out(x, y) = i32(total(x, y)) + square(keys(x, y))",
    );
    assert_eq!(
        plain(&pipeline, &Default::default(), &Target::generic(Isa::Avx2)).to_string(),
        "curve.compute_root().vectorize(k, 16, guard)\n\
         total.compute_root().vectorize(x, 16, guard).parallel(y)\n\
         total.update(0).split(x, x, xi, 32, guard).reorder(xi, r).vectorize(xi).parallel(y)\n\
         out.vectorize(x, 16, guard).parallel(y)\n"
    );
}

#[test]
fn the_plain_schedule_stores_a_grid_of_levels_but_no_row_for_each_16_bit_value() {
    let cases = [
        ("f(x, y) = src(x, y) * 2", "f(x, i32(pick(x, y)))", Level::Inline),
        ("f(x, y) = src(x, y) * 2", "f(i32(pick(x, y)), y)", Level::Inline),
        ("f(x, y) = src(x, y) * 2", "f(x, i32(pick(x, y) / 16))", Level::Root),
        ("f(x, y, k) = src(x, y) * f32(k)", "f(x, y, i32(pick(x, y) / 2048))", Level::Root),
        ("f(k, c) = sqrt(f32(k + c))", "f(i32(pick(x, y)), x % 3)", Level::Root),
    ];
    let picture = vec![Range::from_zero(3840), Range::from_zero(2160)];
    let buffers = ["photo", "pick", "out"].map(|name| (name.into(), picture.clone())).into_iter().collect();
    let sizes = Sizes { buffers, ..Sizes::default() };
    for (definition, read, level) in cases {
        let pipeline = pipeline(&format!(
            "input photo: f32[x, y]
             input pick: u16[x, y]
             src = repeat_edge(photo)
             {definition}
             output out(x, y) = {read}"
        ));
        let plan = plain(&pipeline, &sizes, &Target::generic(Isa::Avx2)).apply(&pipeline).unwrap();
        assert_eq!(plan.funcs[&Name::from("f")].compute, level, "{read}");
    }
}
