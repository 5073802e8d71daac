//! Tests a move by the schedules that can be reached with it and without it.

use std::collections::BTreeSet;

use super::{MOVES, Move};
use crate::lang;
use crate::options::Options;
use crate::pipeline::{Pipeline, Sizes};
use crate::schedule::Schedule;
use crate::space::{LoopNest, Site, Space, SpaceConfig};
use crate::target::{Isa, Target};

pub const POINTWISE: &str = "
    input a: f32[x, y] estimate [1024, 512]
    output g(x, y) estimate [1024, 512] = a(x, y) * 3";

pub const STENCIL: &str = "
    input a: f32[x, y] estimate [1024, 514]
    f(x, y) = a(x, y) * 3
    output g(x, y) estimate [1024, 512] = f(x, y) - f(x, y + 2)";

pub const PRODUCT: &str = "
    input a: f32[k, i] estimate [1024, 256]
    input b: f32[j, k] estimate [256, 1024]
    output c(j, i) estimate [256, 256] += a(k, i) * b(j, k) over k in 0..1024";

pub const INTERLEAVED: &str = "
    input a: u8[c, x, y] estimate [3, 1024, 512]
    output g(c, x, y) estimate [3, 1024, 512] = 255 - a(c, x, y)";

pub const TOTAL: &str = "
    input a: i32[x, y] estimate [1024, 512]
    output total() += a(x, y) over x in a.x, y in a.y";

pub fn options() -> Options {
    Options { target: Target { threads: 4, ..Target::generic(Isa::Avx512) }, strict_float: false }
}

/// With the sizes of its estimates.
pub fn parse(source: &str) -> (Pipeline, Sizes) {
    let pipeline =
        lang::parse(source).unwrap_or_else(|error| panic!("{}", error.render("", source))).pipeline;
    let inputs = pipeline.inputs.iter().map(|input| (input.name, input.estimate.clone().unwrap()));
    let outputs =
        pipeline.outputs.iter().map(|output| (output.func, output.estimate.clone().unwrap_or_default()));
    let sizes = Sizes { buffers: inputs.chain(outputs).collect(), ..Sizes::default() };
    (pipeline, sizes)
}

/// For each space, the schedule in which each Func has the first place and the first loops that it is offered.
pub fn first_schedules(source: &str, config: &SpaceConfig) -> Vec<String> {
    let (pipeline, sizes) = parse(source);
    let first = |space: Space| {
        let next = |nest: &LoopNest| (!nest.is_complete()).then(|| nest.placements(false).swap_remove(0));
        space.schedule(&std::iter::successors(Some(space.root()), next).last().unwrap()).to_string()
    };
    Space::all(&pipeline, &sizes, &options(), config, &Schedule::default())
        .unwrap()
        .into_iter()
        .map(first)
        .collect()
}

/// The legal schedules that are a move or two from having each Func at root, without their white space.
pub fn reached(source: &str, config: &SpaceConfig) -> BTreeSet<String> {
    let ((pipeline, sizes), mut texts) = (parse(source), BTreeSet::new());
    for space in Space::all(&pipeline, &sizes, &options(), config, &Schedule::default()).unwrap() {
        let mut plain = space.root();
        while !plain.is_complete() {
            let (func, nests) = (plain.next_func(), plain.placements(false));
            let is_at_root =
                |nest: &&LoopNest| nest[func].placement().is_some_and(|it| it.compute == Site::Root);
            plain = nests.iter().find(is_at_root).unwrap_or(&nests[0]).clone();
        }
        for func in plain.funcs() {
            let placed = plain.before(func).placements(false);
            let mut nests = plain.before(func).placements(true);
            nests.extend(
                placed
                    .iter()
                    .flat_map(|nest| nest.mutations(func).into_iter().map(|it| nest.with_choice(func, it))),
            );
            for schedule in nests.into_iter().map(|nest| space.schedule(&nest.completed_like(&plain))) {
                if texts.insert(schedule.to_string().split_whitespace().collect()) {
                    schedule.apply(&pipeline).unwrap_or_else(|error| panic!("{error}\n{schedule}"));
                }
            }
        }
    }
    texts
}

fn with_and_without(each: &Move, source: &str) -> [BTreeSet<String>; 2] {
    [SpaceConfig::default(), SpaceConfig::default().without(each.name).unwrap()]
        .map(|config| reached(source, &config))
}

/// Checks that `directives` are reached by `each` alone.
pub fn offers(each: &Move, source: &str, directives: &str) {
    let wanted: String = directives.split_whitespace().collect();
    let [with, without] = with_and_without(each, source);
    let example = with.difference(&without).take(30).collect::<Vec<_>>();
    assert!(with.iter().any(|text| text.contains(&wanted)), "{directives} is not among {example:#?}");
    assert_eq!(without.iter().find(|text| text.contains(&wanted)), None);
}

/// Checks that the precondition of `each` fails.
pub fn is_idle(each: &Move, source: &str) {
    let [with, without] = with_and_without(each, source);
    assert_eq!(with.symmetric_difference(&without).next(), None);
}

#[test]
fn each_move_has_a_name_of_its_own_and_follows_what_it_needs() {
    for (position, each) in MOVES.iter().enumerate() {
        let is_earlier = |name: &&str| MOVES[..position].iter().any(|earlier| earlier.name == *name);
        assert!(!is_earlier(&each.name) && each.needs.iter().all(is_earlier), "{}", each.name);
    }
}

#[test]
fn with_no_moves_each_func_is_at_root_with_plain_loops() {
    let none = MOVES.iter().fold(SpaceConfig::default(), |config, each| config.without(each.name).unwrap());
    assert_eq!(reached(STENCIL, &none), ["f.compute_root()".to_owned()].into());
}

#[test]
fn limits_bind_the_moves() {
    let limited = |name, value| reached(PRODUCT, &SpaceConfig::default().with_limit(name, value).unwrap());
    assert!(limited("copies", 1).iter().all(|text| !text.contains("unroll")));
    assert!(
        limited("short_reduction", 2000)
            .iter()
            .all(|text| !text.contains("rfactor") && !text.contains(".in("))
    );
    let refusal = SpaceConfig::default().with_limit("copies", 0).unwrap_err().to_string();
    assert_eq!(refusal, "the limit `copies` must be from 1 to 4096, not 0");
}
