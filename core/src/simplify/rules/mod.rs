//! The tables of rules. `docs/rewriter.md` says how to read them, and how they are checked.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use super::rewrite::RuleSet;

/// The simplifier's rules. Each is exact, on floats too, and makes its expression lighter in the
/// order that the tests define. Linear arithmetic on scalar `i32` and `i64` is left to the driver.
pub static SIMPLIFY: LazyLock<RuleSet> = LazyLock::new(|| {
    table(&[
        include_str!("vectors.rules"),
        include_str!("arithmetic.rules"),
        include_str!("min_max.rules"),
        include_str!("logic.rules"),
        include_str!("select.rules"),
        include_str!("casts.rules"),
        include_str!("bits.rules"),
    ])
});

/// The rules that turn vector arithmetic into narrower arithmetic and fixed-point intrinsics.
pub static LIFT: LazyLock<RuleSet> =
    LazyLock::new(|| table(&[include_str!("casts.rules"), include_str!("lift.rules")]));

fn table(pages: &[&str]) -> RuleSet {
    RuleSet::parse(&pages.concat()).unwrap_or_else(|error| panic!("a built-in table is malformed: {error}"))
}
