//! A schedule once it is applied and found legal: what lowering reads.

use indexmap::IndexMap;

use super::{ComputeWith, Level, Prefetch, Tail};
use crate::ir::{Expr, LoopKind, Memory, Name, Partition};
use crate::pipeline::Pipeline;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// With the Funcs that wrappers, clones and `rfactor` derive, and calls redirected to them.
    pub pipeline: Pipeline,
    /// One for each Func of `pipeline`, in its order.
    pub funcs: IndexMap<Name, FuncPlan>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FuncPlan {
    /// Root for an output. An inline Func with updates is computed in the innermost loop of each use.
    pub compute: Level,
    /// At or outside `compute`.
    pub store: Level,
    /// At or outside `store`.
    pub hoist: Level,
    pub memory: Memory,
    /// Every dimension, innermost in memory first.
    pub storage: Vec<StorageDim>,
    /// One per dimension, in the order of the Func's arguments.
    pub bounds: Vec<Bound>,
    pub stages: Vec<StagePlan>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StorageDim {
    pub var: Name,
    pub alignment: Option<Expr>,
    pub extent: Option<Expr>,
    pub fold: Option<Expr>,
}

/// What directives say of the region that is computed, in one dimension.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bound {
    pub min: Option<Expr>,
    pub extent: Option<Expr>,
    pub modulus: Option<Expr>,
    /// With a remainder both ends are aligned; without one, the extent alone.
    pub remainder: Option<Expr>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StagePlan {
    /// How the stage's pure and reduction variables became `dims`, in order. A name is free again
    /// once a record has consumed it, so `outer` may equal `old`.
    pub splits: Vec<Split>,
    /// The loops, innermost first, without [`OUTERMOST`](super::OUTERMOST).
    pub dims: Vec<Dim>,
    pub atomic: bool,
    pub allow_race_conditions: bool,
    pub compute_with: Option<ComputeWith>,
    pub prefetches: Vec<Prefetch>,
    /// The first whose condition holds runs in place of this plan.
    pub specializations: Vec<Specialization>,
    /// The error to stop with when none does.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Specialization {
    pub condition: Expr,
    pub plan: StagePlan,
}

/// One step from a stage's variables to its loops.
#[derive(Clone, Debug, PartialEq)]
pub enum Split {
    /// `old = min + outer * factor + inner`. When `exact`, no extra iteration may run.
    Split {
        old: Name,
        outer: Name,
        inner: Name,
        factor: Expr,
        exact: bool,
        tail: Tail,
    },
    Rename {
        old: Name,
        new: Name,
    },
    /// `inner` and `outer` are the remainder and the quotient of `fused` by the inner extent.
    Fuse {
        inner: Name,
        outer: Name,
        fused: Name,
    },
    /// A reduction variable of the stage's domain is looped over as the pure variable `new`.
    /// `rfactor` makes these and consumes them, so none reaches lowering.
    Purify {
        old: Name,
        new: Name,
    },
}

/// One loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dim {
    pub var: Name,
    pub kind: LoopKind,
    pub role: Role,
    pub partition: Partition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    PureVar,
    /// No two of its iterations touch one element, so they may run in any order.
    PureRVar,
    ImpureRVar,
}
