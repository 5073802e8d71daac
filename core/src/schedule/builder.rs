//! Writes schedule text from Rust, with one method for each directive.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::{Alignment, Tail};
use crate::ir::Memory;
use crate::lang::lexer::{escape, quote};
use crate::recfilter::Category;

/// Builds a schedule one chain at a time. It prints as schedule text, and that text is checked
/// against a pipeline when it is parsed. `docs/schedules.md` describes the directives.
#[derive(Clone, Debug, Default)]
pub struct ScheduleBuilder {
    chains: Vec<ChainBuilder>,
}

/// The directives for one Func, from [`ScheduleBuilder::func`].
#[derive(Clone, Debug)]
pub struct ChainBuilder(String);

/// An `i32`, or the text of an expression over parameters and buffer sizes.
#[derive(Clone, Debug)]
pub struct Amount(String);

/// An [`Amount`] to split by, alone or in a pair with a [`Tail`].
#[derive(Clone, Debug)]
pub struct Factor(String);

/// The name of a Func, alone or in a pair with the number of one of its updates.
#[derive(Clone, Debug)]
pub struct StageName(String);

impl From<i32> for Amount {
    fn from(value: i32) -> Amount {
        Amount(value.to_string())
    }
}

impl From<&str> for Amount {
    fn from(expression: &str) -> Amount {
        Amount(format!("({expression})"))
    }
}

impl<A: Into<Amount>> From<A> for Factor {
    fn from(amount: A) -> Factor {
        Factor(amount.into().0)
    }
}

impl<A: Into<Amount>> From<(A, Tail)> for Factor {
    fn from((amount, tail): (A, Tail)) -> Factor {
        Factor(format!("{}, {}", amount.into().0, tail.name()))
    }
}

impl From<&str> for StageName {
    fn from(func: &str) -> StageName {
        StageName(quote(func))
    }
}

impl From<(&str, usize)> for StageName {
    fn from((func, update): (&str, usize)) -> StageName {
        StageName(format!("{}.update({update})", quote(func)))
    }
}

impl ScheduleBuilder {
    /// A schedule with no directives.
    pub fn new() -> ScheduleBuilder {
        ScheduleBuilder::default()
    }

    /// Starts a chain for a Func, or for an input that its first directive wraps.
    pub fn func(&mut self, name: &str) -> &mut ChainBuilder {
        self.chains.push_mut(ChainBuilder(quote(name)))
    }
}

impl Display for ScheduleBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.chains.iter().try_for_each(|chain| writeln!(f, "{}", chain.0))
    }
}

/// Defines methods that append the directive named after `=`, with the arguments after it.
macro_rules! directives {
    ($($(#[$doc:meta])* $method:ident($($arg:ident: $ty:ty),*) = $name:ident($($text:expr),*);)*) => {
        impl ChainBuilder {
            $($(#[$doc])*
            pub fn $method(&mut self, $($arg: $ty),*) -> &mut ChainBuilder {
                let arguments: &[String] = &[$($text),*];
                self.0 += &format!(".{}({})", stringify!($name), arguments.join(", "));
                self
            })*
        }
    };
}

directives! {
    /// Goes on with an update, counted from zero.
    update(number: usize) = update(number.to_string());
    /// Goes on with the stage's branch for when `condition`, the text of an expression, holds.
    specialize(condition: &str) = specialize(Amount::from(condition).0);
    /// Makes it an error that no specialization so far applies.
    specialize_fail(message: &str) = specialize_fail(escape(message, '"'));
    /// Goes on with a Func called `name` that copies this one for `consumers`, or for all if empty.
    in_(consumers: &[&str], name: &str) = in(named(consumers, name));
    /// Goes on with a Func called `name` that repeats this one's definitions for `consumers`.
    clone_in(consumers: &[&str], name: &str) = clone_in(named(consumers, name));
    /// Goes on with a Func called `name` of partial results. Each pair is a reduction variable and
    /// the pure variable that takes its place.
    rfactor(preserved: &[[&str; 2]], name: &str) = rfactor(named(preserved.as_flattened(), name));
    /// Goes on with every stage of these pieces of a recursive filter. Loops are then known by their tags
    /// too, such as `inner_0` and `outer_scan`.
    stages(categories: &[Category]) = stages(categories.iter().map(|it| it.name()).join(", "));

    /// Cuts the scans of a recursive filter into tiles, of a width for each of some dimensions.
    tile_scans(widths: &[(&str, u32)]) =
        tile_scans(widths.iter().map(|(var, width)| format!("{}, {width}", quote(var))).join(", "));
    /// Makes a recursive filter a chain of them, each with some of the scans, which count from zero.
    cascade(groups: &[&[usize]]) = cascade(groups.iter().map(|group| format!("{group:?}")).join(", "));
    /// Makes a recursive filter a chain of them, one for each dimension.
    cascade_by_dimension() = cascade("dimension".into());
    /// Makes a recursive filter a chain of a causal one and an anticausal one.
    cascade_by_direction() = cascade("direction".into());
    /// Makes a recursive filter take in the scans of the one that is its source.
    overlap() = overlap();
    /// Makes each run of a recursive filter's scans in one dimension and direction one of a higher order.
    merge_scans() = merge_scans();

    /// Makes two loops of one.
    split(old: &str, outer: &str, inner: &str, factor: impl Into<Factor>) =
        split(names(&[old, outer, inner]), factor.into().0);
    /// Splits each of `old`, then puts all inner loops inside all outer ones.
    tile(old: &[&str], outer: &[&str], inner: &[&str], factors: &[i32], tail: Tail) = tile(
        [old, outer, inner].map(|list| format!("[{}]", names(list))).join(", "),
        format!("{factors:?}"),
        tail.name().into()
    );
    /// Makes one loop of two.
    fuse(inner: &str, outer: &str, fused: &str) = fuse(names(&[inner, outer, fused]));
    /// Gives a loop another name.
    rename(old: &str, new: &str) = rename(names(&[old, new]));
    /// Orders some loops among themselves, innermost first.
    reorder(loops: &[&str]) = reorder(names(loops));
    /// Runs a loop's iterations one after another, which is the default.
    serial(var: &str) = serial(quote(var));
    /// Shares a loop's iterations among threads.
    parallel(var: &str) = parallel(quote(var));
    /// Splits a loop, and shares the outer part among threads.
    parallel_by(var: &str, factor: impl Into<Factor>) = parallel(quote(var), factor.into().0);
    /// Makes a loop of constant extent into vector operations.
    vectorize(var: &str) = vectorize(quote(var));
    /// Splits a loop, and vectorizes the inner part.
    vectorize_by(var: &str, factor: impl Into<Factor>) = vectorize(quote(var), factor.into().0);
    /// Repeats the body of a loop of constant extent.
    unroll(var: &str) = unroll(quote(var));
    /// Splits a loop, and unrolls the inner part.
    unroll_by(var: &str, factor: impl Into<Factor>) = unroll(quote(var), factor.into().0);
    /// Keeps a loop from being cut into borders and an interior.
    never_partition(var: &str) = never_partition(quote(var));
    /// Asks that a loop be cut into borders and an interior.
    always_partition(var: &str) = always_partition(quote(var));
    /// Lets reduction variables be parallel or vectorized. `trusted` skips the proof that this is right.
    atomic(trusted: bool) = atomic(trusted.to_string());
    /// Lets any loop be parallel or vectorized, whatever that does to the result.
    allow_race_conditions() = allow_race_conditions();
    /// Shares this stage's loops with another's, from the outermost down to `var`.
    compute_with(stage: impl Into<StageName>, var: &str, alignments: &[(&str, Alignment)]) =
        compute_with([stage.into().0, quote(var)].into_iter().chain(alignments.iter().map(aligned)).join(", "));
    /// In each iteration of `at`, fetches what it would read of `source` were `from` `offset` further on.
    prefetch(source: &str, at: &str, from: &str, offset: impl Into<Amount>) =
        prefetch(names(&[source, at, from]), offset.into().0);

    /// Computes the Func at each use, which is the default.
    compute_inline() = compute_inline();
    /// Computes all of the Func before its consumers.
    compute_root() = compute_root();
    /// Computes what each iteration of a loop needs of the Func, inside that loop.
    compute_at(stage: impl Into<StageName>, var: &str) = compute_at(stage.into().0, quote(var));
    /// Keeps the Func's values for the whole run.
    store_root() = store_root();
    /// Keeps the Func's values for one iteration of a loop.
    store_at(stage: impl Into<StageName>, var: &str) = store_at(stage.into().0, quote(var));
    /// Allocates the Func's storage once, without reusing values.
    hoist_storage_root() = hoist_storage_root();
    /// Allocates the Func's storage in a loop further out, without reusing values.
    hoist_storage(stage: impl Into<StageName>, var: &str) = hoist_storage(stage.into().0, quote(var));
    /// Chooses where the storage comes from.
    store_in(memory: Memory) = store_in(word(memory));
    /// Orders some dimensions in memory, innermost first.
    reorder_storage(vars: &[&str]) = reorder_storage(names(vars));
    /// Stores a dimension modulo `factor`.
    fold_storage(var: &str, factor: impl Into<Amount>) = fold_storage(quote(var), factor.into().0);
    /// Pads the stored extent of a dimension to a multiple of `alignment`.
    align_storage(var: &str, alignment: impl Into<Amount>) = align_storage(quote(var), alignment.into().0);
    /// Fixes the stored extent of a dimension.
    bound_storage(var: &str, extent: impl Into<Amount>) = bound_storage(quote(var), extent.into().0);
    /// Fixes the range that is computed in a dimension.
    bound(var: &str, min: impl Into<Amount>, extent: impl Into<Amount>) =
        bound(quote(var), min.into().0, extent.into().0);
    /// Fixes the extent that is computed in a dimension.
    bound_extent(var: &str, extent: impl Into<Amount>) = bound_extent(quote(var), extent.into().0);
    /// Widens the computed range until both its ends leave `remainder` modulo `modulus`.
    align_bounds(var: &str, modulus: impl Into<Amount>, remainder: impl Into<Amount>) =
        align_bounds(quote(var), modulus.into().0, remainder.into().0);
    /// Rounds the computed extent up to a multiple of `modulus`.
    align_extent(var: &str, modulus: impl Into<Amount>) = align_extent(quote(var), modulus.into().0);
}

fn names(names: &[&str]) -> String {
    names.iter().map(|name| quote(name)).join(", ")
}

fn named(arguments: &[&str], name: &str) -> String {
    format!("{} as {}", arguments.iter().map(|argument| escape(argument, '`')).join(", "), quote(name))
}

fn aligned(&(var, alignment): &(&str, Alignment)) -> String {
    format!("{}: {}", quote(var), word(alignment))
}

fn word(variant: impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}
