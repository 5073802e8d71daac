//! The compiler is made to differ from what the space was told, so that the facts are wrong.

use super::*;

const SOURCE: &str = "input a: f32[x, y]
    edge = repeat_edge(a)
    root(x, y) = sqrt(edge(x, y) * edge(x, y) + 1.0)
    output out(x, y) like a = root(x, y - 1) * root(x, y + 1)";

fn surprise_of_the_best(compiled_for: Isa) -> Option<crate::search::finalists::Surprise> {
    let mut explorer = explorer(&parse(SOURCE));
    let best = explorer.search(&Analytic, &quick()).unwrap().remove(0).schedule;
    let nest = explorer.recover(&best).unwrap();
    explorer.options.target = Target { threads: 4, ..Target::generic(compiled_for) };
    explorer.surprise(&explorer.spaces[0], &nest, &Analytic)
}

#[test]
fn a_nest_that_lowers_as_foreseen_is_no_surprise() {
    assert!(surprise_of_the_best(Isa::Avx512).is_none());
}

#[test]
fn a_nest_that_lowers_to_more_operations_is_charged_for_them() {
    let surprise = surprise_of_the_best(Isa::Avx2).unwrap();
    assert!((1.2..2.5).contains(&surprise.factor), "{}", surprise.factor);
    assert!(!surprise.funcs.is_empty());
}
