//! Builds a schedule from Rust, with one method for each directive.

use super::{Alignment, Chain, Directive, FilterRewrite, Level, OUTERMOST, Schedule, Tail};
use crate::ir::{self, Expr, LoopKind, Memory, Name};
use crate::pipeline::filter::{Category, Grouping};

/// Builds a schedule one chain at a time, and prints as schedule text. `docs/schedules.md` describes the directives.
#[derive(Clone, Debug, Default)]
pub struct ScheduleBuilder {
    pub(crate) chains: Vec<ChainBuilder>,
}

/// The directives for one Func, from [`ScheduleBuilder::func`].
#[derive(Clone, Debug)]
pub struct ChainBuilder {
    pub(crate) func: Name,
    pub(crate) directives: Vec<Directive<Amount>>,
}

/// An `i32`, or the text of an expression over parameters and buffer sizes.
#[derive(Clone, Debug)]
pub struct Amount(pub(crate) Term);

#[derive(Clone, Debug)]
pub(crate) enum Term {
    Number(i32),
    Text(String),
}

/// An [`Amount`] to split by, alone or in a pair with a [`Tail`].
#[derive(Clone, Debug)]
pub struct Factor(Amount, Tail);

/// The name of a Func, alone or in a pair with the number of one of its updates.
#[derive(Clone, Debug)]
pub struct StageName(Name, Option<usize>);

impl From<i32> for Amount {
    fn from(value: i32) -> Amount {
        Amount(Term::Number(value))
    }
}

impl From<&str> for Amount {
    fn from(expression: &str) -> Amount {
        Amount(Term::Text(expression.into()))
    }
}

impl<A: Into<Amount>> From<A> for Factor {
    fn from(amount: A) -> Factor {
        Factor(amount.into(), Tail::Auto)
    }
}

impl<A: Into<Amount>> From<(A, Tail)> for Factor {
    fn from((amount, tail): (A, Tail)) -> Factor {
        Factor(amount.into(), tail)
    }
}

impl From<&str> for StageName {
    fn from(func: &str) -> StageName {
        StageName(func.into(), None)
    }
}

impl From<(&str, usize)> for StageName {
    fn from((func, update): (&str, usize)) -> StageName {
        StageName(func.into(), Some(update.saturating_add(1)))
    }
}

impl StageName {
    fn at(self, var: &str) -> Level {
        Level::At { func: self.0, stage: self.1, var: place(var) }
    }
}

impl ScheduleBuilder {
    /// A schedule with no directives.
    pub fn new() -> ScheduleBuilder {
        ScheduleBuilder::default()
    }

    /// Starts a chain for a Func, or for an input that its first directive wraps.
    pub fn func(&mut self, name: &str) -> &mut ChainBuilder {
        self.chains.push_mut(ChainBuilder { func: name.into(), directives: Vec::new() })
    }

    /// The schedule, with what `read` makes of each amount that was given as text.
    #[doc(hidden)]
    pub fn finish<Fault>(&self, read: impl Fn(&str) -> Result<Expr, Fault>) -> Result<Schedule, Fault> {
        let expr = |amount: &Amount| match &amount.0 {
            Term::Number(value) => Ok(Expr::index((*value).into())),
            Term::Text(text) => read(text),
        };
        let chain = |chain: &ChainBuilder| {
            let directives = chain.directives.iter().map(|directive| with_exprs(directive.clone(), expr));
            Ok(Chain { func: chain.func, directives: directives.collect::<Result<_, _>>()? })
        };
        Ok(Schedule { chains: self.chains.iter().map(chain).collect::<Result<_, _>>()? })
    }
}

/// Defines methods that append the directive after `=`.
macro_rules! directives {
    ($($(#[$doc:meta])* $method:ident($($arg:ident: $ty:ty),*) = $directive:expr;)*) => {
        use Directive::*;

        impl ChainBuilder {
            $($(#[$doc])*
            pub fn $method(&mut self, $($arg: $ty),*) -> &mut ChainBuilder {
                self.directives.push($directive);
                self
            })*
        }
    };
}

directives! {
    /// Goes on with an update, counted from zero.
    update(number: usize) = Update(number);
    /// Goes on with the stage's branch for when `condition`, the text of an expression, holds.
    specialize(condition: &str) = Specialize(condition.into());
    /// Gives the pipeline a branch for when this input or output is dense, with `extents` in its first dimensions.
    specialize_layout(extents: &[usize]) = SpecializeLayout(extents.to_vec());
    /// Makes it an error that no specialization so far applies.
    specialize_fail(message: &str) = SpecializeFail(message.into());
    /// Goes on with a Func called `name` that copies this one for `consumers`, or for all if empty.
    in_(consumers: &[&str], name: &str) = In { consumers: names(consumers), name: name.into() };
    /// Goes on with a Func called `name` that repeats this one's definitions for `consumers`.
    clone_in(consumers: &[&str], name: &str) = CloneIn { consumers: names(consumers), name: name.into() };
    /// Goes on with a Func called `name` of partial results. Each pair is a reduction variable and
    /// the pure variable that takes its place.
    rfactor(preserved: &[[&str; 2]], name: &str) =
        Rfactor { preserved: preserved.iter().map(|pair| pair.map(Name::from).into()).collect(), name: name.into() };
    /// Goes on with every stage of these pieces of a recursive filter. Loops are then known by their tags
    /// too, such as `inner_0` and `outer_scan`.
    stages(categories: &[Category]) = Stages(categories.to_vec());

    /// Cuts the scans of a recursive filter into tiles, of a width for each of some dimensions.
    tile_scans(widths: &[(&str, u32)]) =
        Filter(FilterRewrite::Tile(widths.iter().map(|&(var, width)| (var.into(), width as usize)).collect()));
    /// Makes a recursive filter a chain of them, each with some of the scans, which count from zero.
    cascade(groups: &[&[usize]]) =
        Filter(FilterRewrite::Cascade(Grouping::Listed(groups.iter().map(|group| group.to_vec()).collect())));
    /// Makes a recursive filter a chain of them, one for each dimension.
    cascade_by_dimension() = Filter(FilterRewrite::Cascade(Grouping::Dimension));
    /// Makes a recursive filter a chain of a causal one and an anticausal one.
    cascade_by_direction() = Filter(FilterRewrite::Cascade(Grouping::Direction));
    /// Makes a recursive filter take in the scans of the one that is its source.
    overlap() = Filter(FilterRewrite::Overlap);
    /// Makes each run of a recursive filter's scans in one dimension and direction one of a higher order.
    merge_scans() = Filter(FilterRewrite::MergeScans);

    /// Makes two loops of one.
    split(old: &str, outer: &str, inner: &str, factor: impl Into<Factor>) = {
        let Factor(factor, tail) = factor.into();
        Split { old: old.into(), outer: outer.into(), inner: inner.into(), factor, tail }
    };
    /// Splits each of `old`, then puts all inner loops inside all outer ones.
    tile(old: &[&str], outer: &[&str], inner: &[&str], factors: &[i32], tail: Tail) = {
        let factors = factors.iter().copied().map(Amount::from).collect();
        Tile { old: names(old), outer: names(outer), inner: names(inner), factors, tail }
    };
    /// Makes one loop of two.
    fuse(inner: &str, outer: &str, fused: &str) = Fuse { inner: inner.into(), outer: outer.into(), fused: fused.into() };
    /// Gives a loop another name.
    rename(old: &str, new: &str) = Rename { old: old.into(), new: new.into() };
    /// Orders some loops among themselves, innermost first.
    reorder(loops: &[&str]) = Reorder(names(loops));
    /// Runs a loop's iterations one after another, which is the default.
    serial(var: &str) = mark(LoopKind::Serial, var, None);
    /// Shares a loop's iterations among threads.
    parallel(var: &str) = mark(LoopKind::Parallel, var, None);
    /// Splits a loop, and shares the outer part among threads.
    parallel_by(var: &str, factor: impl Into<Factor>) = mark(LoopKind::Parallel, var, Some(factor.into()));
    /// Makes a loop of constant extent into vector operations.
    vectorize(var: &str) = mark(LoopKind::Vectorized, var, None);
    /// Splits a loop, and vectorizes the inner part.
    vectorize_by(var: &str, factor: impl Into<Factor>) = mark(LoopKind::Vectorized, var, Some(factor.into()));
    /// Repeats the body of a loop of constant extent.
    unroll(var: &str) = mark(LoopKind::Unrolled, var, None);
    /// Splits a loop, and unrolls the inner part.
    unroll_by(var: &str, factor: impl Into<Factor>) = mark(LoopKind::Unrolled, var, Some(factor.into()));
    /// Keeps a loop from being cut into borders and an interior.
    never_partition(var: &str) = Partition { var: var.into(), policy: ir::Partition::Never };
    /// Asks that a loop be cut into borders and an interior.
    always_partition(var: &str) = Partition { var: var.into(), policy: ir::Partition::Always };
    /// Lets reduction variables be parallel or vectorized. `trusted` skips the proof that this is right.
    atomic(trusted: bool) = Atomic { trusted };
    /// Lets any loop be parallel or vectorized, whatever that does to the result.
    allow_race_conditions() = AllowRaceConditions;
    /// Shares this stage's loops with another's, from the outermost down to `var`.
    compute_with(stage: impl Into<StageName>, var: &str, alignments: &[(&str, Alignment)]) = {
        let StageName(func, stage) = stage.into();
        let alignments = alignments.iter().map(|&(var, alignment)| (var.into(), alignment)).collect();
        ComputeWith(super::ComputeWith { func, stage: stage.unwrap_or(0), var: place(var), alignments })
    };
    /// In each iteration of `at`, fetches what it would read of `source` were `from` `offset` further on.
    prefetch(source: &str, at: &str, from: &str, offset: impl Into<Amount>) =
        Prefetch(super::Prefetch { source: source.into(), at: place(at), from: place(from), offset: offset.into() });

    /// Computes the Func at each use, which is the default.
    compute_inline() = Compute(Level::Inline);
    /// Computes all of the Func before its consumers.
    compute_root() = Compute(Level::Root);
    /// Computes what each iteration of a loop needs of the Func, inside that loop.
    compute_at(stage: impl Into<StageName>, var: &str) = Compute(stage.into().at(var));
    /// Keeps the Func's values for the whole run.
    store_root() = Store(Level::Root);
    /// Keeps the Func's values for one iteration of a loop.
    store_at(stage: impl Into<StageName>, var: &str) = Store(stage.into().at(var));
    /// Allocates the Func's storage once, without reusing values.
    hoist_storage_root() = HoistStorage(Level::Root);
    /// Allocates the Func's storage in a loop further out, without reusing values.
    hoist_storage(stage: impl Into<StageName>, var: &str) = HoistStorage(stage.into().at(var));
    /// Chooses where the storage comes from.
    store_in(memory: Memory) = StoreIn(memory);
    /// Writes an output with non-temporal stores, which leave it out of the caches.
    stream_stores() = StreamStores;
    /// Orders some dimensions in memory, innermost first.
    reorder_storage(vars: &[&str]) = ReorderStorage(names(vars));
    /// Stores a dimension modulo `factor`.
    fold_storage(var: &str, factor: impl Into<Amount>) = FoldStorage { var: var.into(), factor: factor.into() };
    /// Stores a dimension in panels of `width`, one after another.
    split_storage(var: &str, width: impl Into<Amount>) = SplitStorage { var: var.into(), width: width.into() };
    /// Pads the stored extent of a dimension to a multiple of `alignment`.
    align_storage(var: &str, alignment: impl Into<Amount>) =
        AlignStorage { var: var.into(), alignment: alignment.into() };
    /// Fixes the stored extent of a dimension.
    bound_storage(var: &str, extent: impl Into<Amount>) = BoundStorage { var: var.into(), extent: extent.into() };
    /// Fixes the range that is computed in a dimension.
    bound(var: &str, min: impl Into<Amount>, extent: impl Into<Amount>) =
        Bound { var: var.into(), min: min.into(), extent: extent.into() };
    /// Fixes the extent that is computed in a dimension.
    bound_extent(var: &str, extent: impl Into<Amount>) = BoundExtent { var: var.into(), extent: extent.into() };
    /// Widens the computed range until both its ends leave `remainder` modulo `modulus`.
    align_bounds(var: &str, modulus: impl Into<Amount>, remainder: impl Into<Amount>) =
        AlignBounds { var: var.into(), modulus: modulus.into(), remainder: remainder.into() };
    /// Rounds the computed extent up to a multiple of `modulus`.
    align_extent(var: &str, modulus: impl Into<Amount>) = AlignExtent { var: var.into(), modulus: modulus.into() };
}

fn names(names: &[&str]) -> Vec<Name> {
    names.iter().copied().map(Name::from).collect()
}

/// A loop in which something may be placed.
fn place(var: &str) -> Name {
    if var == "outermost" { OUTERMOST } else { var }.into()
}

fn mark(kind: LoopKind, var: &str, factor: Option<Factor>) -> Directive<Amount> {
    Mark { kind, var: var.into(), split: factor.map(|Factor(factor, tail)| (factor, tail)) }
}

fn with_exprs<Fault>(
    directive: Directive<Amount>,
    expr: impl Fn(&Amount) -> Result<Expr, Fault>,
) -> Result<Directive, Fault> {
    Ok(match directive {
        Specialize(condition) => Specialize(expr(&condition)?),
        Split { old, outer, inner, factor, tail } => {
            Split { old, outer, inner, factor: expr(&factor)?, tail }
        }
        Tile { old, outer, inner, factors, tail } => {
            Tile { old, outer, inner, factors: factors.iter().map(expr).collect::<Result<_, _>>()?, tail }
        }
        Mark { kind, var, split: Some((factor, tail)) } => {
            Mark { kind, var, split: Some((expr(&factor)?, tail)) }
        }
        Prefetch(super::Prefetch { source, at, from, offset }) => {
            Prefetch(super::Prefetch { source, at, from, offset: expr(&offset)? })
        }
        FoldStorage { var, factor } => FoldStorage { var, factor: expr(&factor)? },
        AlignStorage { var, alignment } => AlignStorage { var, alignment: expr(&alignment)? },
        SplitStorage { var, width } => SplitStorage { var, width: expr(&width)? },
        BoundStorage { var, extent } => BoundStorage { var, extent: expr(&extent)? },
        Bound { var, min, extent } => Bound { var, min: expr(&min)?, extent: expr(&extent)? },
        BoundExtent { var, extent } => BoundExtent { var, extent: expr(&extent)? },
        AlignBounds { var, modulus, remainder } => {
            AlignBounds { var, modulus: expr(&modulus)?, remainder: expr(&remainder)? }
        }
        AlignExtent { var, modulus } => AlignExtent { var, modulus: expr(&modulus)? },
        Update(index) => Update(index),
        In { consumers, name } => In { consumers, name },
        CloneIn { consumers, name } => CloneIn { consumers, name },
        Rfactor { preserved, name } => Rfactor { preserved, name },
        SpecializeLayout(extents) => SpecializeLayout(extents),
        Stages(categories) => Stages(categories),
        Filter(rewrite) => Filter(rewrite),
        Fuse { inner, outer, fused } => Fuse { inner, outer, fused },
        Rename { old, new } => Rename { old, new },
        Reorder(vars) => Reorder(vars),
        Mark { kind, var, split: None } => Mark { kind, var, split: None },
        Partition { var, policy } => Partition { var, policy },
        Atomic { trusted } => Atomic { trusted },
        AllowRaceConditions => AllowRaceConditions,
        ComputeWith(with) => ComputeWith(with),
        SpecializeFail(message) => SpecializeFail(message),
        Compute(level) => Compute(level),
        Store(level) => Store(level),
        HoistStorage(level) => HoistStorage(level),
        StoreIn(memory) => StoreIn(memory),
        StreamStores => StreamStores,
        ReorderStorage(vars) => ReorderStorage(vars),
    })
}
