//! A schedule as a person writes it: chains of directives, as in Halide.

use serde::{Deserialize, Serialize};

use crate::ir::{Expr, LoopKind, Memory, Name, Partition};

/// A plain value beside a pipeline. It names Funcs and loops, never positions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule {
    pub chains: Vec<Chain>,
}

/// `func.directive(..).directive(..)`. The subject starts as the pure stage of `func`, which may
/// be an input when the first directive wraps it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chain {
    pub func: Name,
    pub directives: Vec<Directive>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Directive {
    // These change the subject of the rest of the chain.
    /// Goes on with an update, counted from zero.
    Update(usize),
    /// Goes on with the stage's branch for when the condition holds.
    Specialize(Expr),
    /// Goes on with a Func called `name` that copies this one for `consumers`, or for all if empty.
    In {
        consumers: Vec<Name>,
        name: Name,
    },
    /// Goes on with a Func called `name` that repeats this one's definitions for `consumers`.
    CloneIn {
        consumers: Vec<Name>,
        name: Name,
    },
    /// Goes on with a Func called `name` of partial results, which has a pure variable in place of
    /// each listed reduction variable.
    Rfactor {
        preserved: Vec<(Name, Name)>,
        name: Name,
    },

    // The loops of a stage.
    Split {
        old: Name,
        outer: Name,
        inner: Name,
        factor: Expr,
        tail: Tail,
    },
    /// Splits each of `old`, then puts all inner loops inside all outer ones.
    Tile {
        old: Vec<Name>,
        outer: Vec<Name>,
        inner: Vec<Name>,
        factors: Vec<Expr>,
        tail: Tail,
    },
    Fuse {
        inner: Name,
        outer: Name,
        fused: Name,
    },
    Rename {
        old: Name,
        new: Name,
    },
    /// Innermost first.
    Reorder(Vec<Name>),
    /// `serial`, `parallel`, `vectorize` or `unroll`. With a factor the loop is split first and the
    /// outer one keeps its name; `parallel` then applies to the outer loop, the others to the inner.
    Mark {
        kind: LoopKind,
        var: Name,
        split: Option<(Expr, Tail)>,
    },
    Partition {
        var: Name,
        policy: Partition,
    },
    /// `trusted` skips the proof that the update is associative.
    Atomic {
        trusted: bool,
    },
    AllowRaceConditions,
    ComputeWith(ComputeWith),
    Prefetch(Prefetch),
    /// Makes it an error that no specialization so far applies.
    SpecializeFail(String),

    // The place and the storage of a Func.
    Compute(Level),
    Store(Level),
    HoistStorage(Level),
    StoreIn(Memory),
    /// Innermost first.
    ReorderStorage(Vec<Name>),
    FoldStorage {
        var: Name,
        factor: Expr,
    },
    AlignStorage {
        var: Name,
        alignment: Expr,
    },
    BoundStorage {
        var: Name,
        extent: Expr,
    },
    Bound {
        var: Name,
        min: Expr,
        extent: Expr,
    },
    BoundExtent {
        var: Name,
        extent: Expr,
    },
    AlignBounds {
        var: Name,
        modulus: Expr,
        remainder: Expr,
    },
    AlignExtent {
        var: Name,
        modulus: Expr,
    },
}

/// What a split does where its factor does not divide the extent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tail {
    /// Halide's choice for the loop. It does not occur in a [`Plan`](super::Plan).
    #[default]
    Auto,
    RoundUp,
    GuardWithIf,
    Predicate,
    PredicateLoads,
    PredicateStores,
    ShiftInwards,
    ShiftInwardsAndBlend,
    RoundUpAndBlend,
}

/// A place in the loop nest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Level {
    /// At each use.
    #[default]
    Inline,
    Root,
    /// Inside the loop `var` of `func`, in one stage (0 is the pure one) or in each that needs it.
    /// The loop [`OUTERMOST`] runs once, around the others of its stage.
    At {
        func: Name,
        stage: Option<usize>,
        var: Name,
    },
}

/// See [`Level::At`].
pub const OUTERMOST: &str = "__outermost";

/// Shares a stage's loops, from the outermost down to `var`, with stage `stage` of `func`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ComputeWith {
    pub func: Name,
    pub stage: usize,
    pub var: Name,
    /// How the iterations of shared loops line up. Loops that are not listed are not shifted.
    pub alignments: Vec<(Name, Alignment)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Alignment {
    Start,
    End,
    None,
}

/// In each iteration of `at`, fetches what it would read of `source` were `from` `offset` further on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Prefetch {
    pub source: Name,
    pub at: Name,
    pub from: Name,
    pub offset: Expr,
}
