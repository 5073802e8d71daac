//! A schedule as a person writes it: chains of directives, as in Halide.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::ir::{Expr, LoopKind, Memory, Name, Partition};
use crate::pipeline::filter::{Category, Grouping};

/// A plain value beside a pipeline. It names Funcs and loops, never positions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule {
    pub chains: Vec<Chain>,
}

/// `func.directive(..).directive(..)`. The subject starts as the pure stage of `func`, which may
/// be an input when the first directive wraps it or gives its layout.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chain {
    pub func: Name,
    pub directives: Vec<Directive>,
}

/// `E` is another type only in a [`ScheduleBuilder`](super::ScheduleBuilder), which has no pipeline to make expressions of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Directive<E = Expr> {
    // These change the subject of the rest of the chain.
    /// Goes on with an update, counted from zero.
    Update(usize),
    /// Goes on with the stage's branch for when the condition holds.
    Specialize(E),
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
    /// Goes on with every stage of those pieces of a recursive filter, whose loops it knows by their tags.
    Stages(Vec<Category>),

    /// These take effect before all other directives.
    Filter(FilterRewrite),

    /// Gives the whole pipeline a branch for when an input or an output is dense, and its first dimensions
    /// start at zero and have these extents.
    SpecializeLayout(Vec<usize>),

    // The loops of a stage.
    Split {
        old: Name,
        outer: Name,
        inner: Name,
        factor: E,
        tail: Tail,
    },
    /// Splits each of `old`, then puts all inner loops inside all outer ones.
    Tile {
        old: Vec<Name>,
        outer: Vec<Name>,
        inner: Vec<Name>,
        factors: Vec<E>,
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
        split: Option<(E, Tail)>,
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
    Prefetch(Prefetch<E>),
    /// Makes it an error that no specialization so far applies.
    SpecializeFail(String),

    // The place and the storage of a Func.
    Compute(Level),
    Store(Level),
    HoistStorage(Level),
    StoreIn(Memory),
    /// Writes an output past the caches.
    StreamStores,
    /// Innermost first.
    ReorderStorage(Vec<Name>),
    FoldStorage {
        var: Name,
        factor: E,
    },
    /// Stores `var` in panels of `width`, one after another.
    SplitStorage {
        var: Name,
        width: E,
    },
    AlignStorage {
        var: Name,
        alignment: E,
    },
    BoundStorage {
        var: Name,
        extent: E,
    },
    Bound {
        var: Name,
        min: E,
        extent: E,
    },
    BoundExtent {
        var: Name,
        extent: E,
    },
    AlignBounds {
        var: Name,
        modulus: E,
        remainder: E,
    },
    AlignExtent {
        var: Name,
        modulus: E,
    },
}

/// A change to the Funcs that a recursive filter stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FilterRewrite {
    /// Some dimensions, each with the width of its tiles.
    Tile(Vec<(Name, usize)>),
    Cascade(Grouping),
    /// Takes in the scans of the filter that is its source.
    Overlap,
    MergeScans,
}

/// What a split does where its factor does not divide the extent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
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
#[non_exhaustive]
pub enum Alignment {
    Start,
    End,
    None,
}

/// In each iteration of `at`, fetches what it would read of `source` were `from` `offset` further on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Prefetch<E = Expr> {
    pub source: Name,
    pub at: Name,
    pub from: Name,
    pub offset: E,
}

impl Chain {
    /// The chain that gives `directives` to a stage of `func`, unless there are none.
    pub fn of_stage(
        func: Name,
        stage: usize,
        directives: impl IntoIterator<Item = Directive>,
    ) -> Option<Chain> {
        let mut directives = directives.into_iter().peekable();
        directives.peek()?;
        let update = stage.checked_sub(1).map(Directive::Update);
        Some(Chain { func, directives: update.into_iter().chain(directives).collect() })
    }
}

impl<E> Directive<E> {
    /// The method that it is written as, here and in Halide.
    pub fn name(&self) -> &'static str {
        match self {
            Directive::Update(_) => "update",
            Directive::Specialize(_) => "specialize",
            Directive::SpecializeLayout(_) => "specialize_layout",
            Directive::In { .. } => "in",
            Directive::CloneIn { .. } => "clone_in",
            Directive::Rfactor { .. } => "rfactor",
            Directive::Stages(_) => "stages",
            Directive::Filter(FilterRewrite::Tile(_)) => "tile_scans",
            Directive::Filter(FilterRewrite::Cascade(_)) => "cascade",
            Directive::Filter(FilterRewrite::Overlap) => "overlap",
            Directive::Filter(FilterRewrite::MergeScans) => "merge_scans",
            Directive::Split { .. } => "split",
            Directive::Tile { .. } => "tile",
            Directive::Fuse { .. } => "fuse",
            Directive::Rename { .. } => "rename",
            Directive::Reorder(_) => "reorder",
            Directive::Mark { kind: LoopKind::Serial, .. } => "serial",
            Directive::Mark { kind: LoopKind::Parallel, .. } => "parallel",
            Directive::Mark { kind: LoopKind::Vectorized, .. } => "vectorize",
            Directive::Mark { kind: LoopKind::Unrolled, .. } => "unroll",
            Directive::Partition { policy: Partition::Auto, .. } => "partition",
            Directive::Partition { policy: Partition::Never, .. } => "never_partition",
            Directive::Partition { policy: Partition::Always, .. } => "always_partition",
            Directive::Atomic { .. } => "atomic",
            Directive::AllowRaceConditions => "allow_race_conditions",
            Directive::ComputeWith(_) => "compute_with",
            Directive::Prefetch(_) => "prefetch",
            Directive::SpecializeFail(_) => "specialize_fail",
            Directive::Compute(Level::Inline) => "compute_inline",
            Directive::Compute(Level::Root) => "compute_root",
            Directive::Compute(Level::At { .. }) => "compute_at",
            Directive::Store(Level::Root) => "store_root",
            Directive::Store(_) => "store_at",
            Directive::HoistStorage(Level::Root) => "hoist_storage_root",
            Directive::HoistStorage(_) => "hoist_storage",
            Directive::StoreIn(_) => "store_in",
            Directive::StreamStores => "stream_stores",
            Directive::ReorderStorage(_) => "reorder_storage",
            Directive::FoldStorage { .. } => "fold_storage",
            Directive::AlignStorage { .. } => "align_storage",
            Directive::SplitStorage { .. } => "split_storage",
            Directive::BoundStorage { .. } => "bound_storage",
            Directive::Bound { .. } => "bound",
            Directive::BoundExtent { .. } => "bound_extent",
            Directive::AlignBounds { .. } => "align_bounds",
            Directive::AlignExtent { .. } => "align_extent",
        }
    }

    /// Whether it needs a whole Func as its subject, as opposed to any stage or specialization.
    pub fn concerns_func(&self) -> bool {
        use Directive::*;
        self.level().is_some()
            || matches!(self, Update(_) | In { .. } | CloneIn { .. } | StoreIn(_) | ReorderStorage(_))
            || matches!(self, Stages(_) | Filter(_) | SpecializeLayout(_) | StreamStores)
            || matches!(
                self,
                FoldStorage { .. } | AlignStorage { .. } | SplitStorage { .. } | BoundStorage { .. }
            )
            || matches!(self, Bound { .. } | BoundExtent { .. } | AlignBounds { .. } | AlignExtent { .. })
    }

    /// The level at which it computes or stores its Func.
    pub fn level(&self) -> Option<Level> {
        match *self {
            Directive::Compute(level) | Directive::Store(level) | Directive::HoistStorage(level) => {
                Some(level)
            }
            _ => None,
        }
    }

    /// The Func that it adds, which is the subject of the rest of the chain.
    pub fn new_func(&self) -> Option<Name> {
        match *self {
            Directive::In { name, .. }
            | Directive::CloneIn { name, .. }
            | Directive::Rfactor { name, .. } => Some(name),
            _ => None,
        }
    }

    /// The Func and the stage that the next directive applies to, given those of this one.
    pub fn subject_after(&self, (func, stage): (Name, usize)) -> (Name, usize) {
        match *self {
            Directive::Update(index) => (func, index.saturating_add(1)),
            _ => self.new_func().map_or((func, stage), |name| (name, 0)),
        }
    }
}

impl Directive {
    /// The usual name of a wrapper or a clone: `f_in_g`, `f_clone_in_g`, or `f_in` for all consumers.
    pub fn wrapper_name(producer: Name, consumers: &[Name], is_clone: bool) -> Name {
        let method = if is_clone { "clone_in" } else { "in" };
        let consumers = consumers.iter().map(Name::as_str);
        [producer.as_str(), method].into_iter().chain(consumers).join("_").into()
    }

    /// The usual name of the partial results of a stage: `f_intm`, or `f_intm1` for `f.update(1)`.
    pub fn partial_name(func: Name, stage: usize) -> Name {
        if stage > 1 { format!("{func}_intm{}", stage - 1) } else { format!("{func}_intm") }.into()
    }
}

impl Tail {
    pub const ALL: [Tail; 9] = [
        Tail::Auto,
        Tail::RoundUp,
        Tail::GuardWithIf,
        Tail::Predicate,
        Tail::PredicateLoads,
        Tail::PredicateStores,
        Tail::ShiftInwards,
        Tail::ShiftInwardsAndBlend,
        Tail::RoundUpAndBlend,
    ];

    /// Its name in schedule text.
    pub fn name(self) -> &'static str {
        match self {
            Tail::Auto => "auto",
            Tail::RoundUp => "round_up",
            Tail::GuardWithIf => "guard",
            Tail::Predicate => "predicate",
            Tail::PredicateLoads => "predicate_loads",
            Tail::PredicateStores => "predicate_stores",
            Tail::ShiftInwards => "shift_inwards",
            Tail::ShiftInwardsAndBlend => "shift_inwards_and_blend",
            Tail::RoundUpAndBlend => "round_up_and_blend",
        }
    }
}
