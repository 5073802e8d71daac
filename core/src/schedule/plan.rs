//! A schedule once it is applied and found legal: what lowering reads.

use indexmap::IndexMap;

use super::{ComputeWith, Level, OUTERMOST, Prefetch, Tail};
use crate::analysis::independent_vars;
use crate::ir::{Expr, LoopKind, Memory, Name, Partition};
use crate::pipeline::{Func, Parts, Pipeline, RVar, Requirement, Sizes};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// With the Funcs that wrappers, clones and `rfactor` derive, and calls redirected to them.
    pub pipeline: Pipeline,
    /// One for each Func of `pipeline`, in its order.
    pub funcs: IndexMap<Name, FuncPlan>,
    /// Fields of inputs and outputs, with the values for which the code has a branch of its own.
    pub layout: IndexMap<Expr, i64>,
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
    /// Whether its stores are non-temporal.
    pub streams: bool,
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
    /// The width of its panels, whose number is the outermost dimension in memory.
    pub panel: Option<Expr>,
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
    /// The loops, innermost first, without [`OUTERMOST`].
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

const OTHER_SIZES: &str = "this code was compiled for other sizes";

impl Plan {
    /// The [constant](Pipeline::constant_funcs) Funcs that have a loop nest at root to themselves.
    pub fn kept_funcs(&self) -> rustc_hash::FxHashSet<Name> {
        let mut kept = self.pipeline.constant_funcs();
        kept.retain(|name| self.funcs[name].compute == Level::Root);
        for (name, func) in &self.funcs {
            for other in func.stages.iter().filter_map(|stage| stage.compute_with.as_ref()) {
                kept.retain(|kept| kept != name && *kept != other.func);
            }
        }
        kept
    }

    pub fn layout_condition(&self) -> Expr {
        Expr::all(self.layout.iter().map(|(field, &value)| field.equals(value)))
    }

    /// The pipeline as the branch for the layout may take it.
    pub fn in_layout(&self) -> Pipeline {
        if self.layout.is_empty() {
            return self.pipeline.clone();
        }
        let mut parts = Parts::clone(&self.pipeline);
        parts
            .requirements
            .push(Requirement { condition: self.layout_condition(), message: OTHER_SIZES.into() });
        Pipeline::derived(parts)
    }

    /// Makes it an error to leave the specializations that `sizes` choose, so that the loops for
    /// other sizes need not be compiled.
    pub fn confine_to(&mut self, sizes: &Sizes) {
        if sizes.evaluate(&self.layout_condition()).is_some_and(|holds| holds.to_i128() != 0) {
            self.pipeline = self.in_layout();
        }
        self.layout.clear();
        for stage in self.funcs.values_mut().flat_map(|func| &mut func.stages) {
            if stage.specializations.iter().any(|branch| branch.holds_at(sizes)) {
                stage.failure.get_or_insert_with(|| OTHER_SIZES.into());
            }
        }
    }
}

impl Specialization {
    pub fn holds_at(&self, sizes: &Sizes) -> bool {
        sizes.evaluate(&self.condition).is_some_and(|value| value.to_i128() != 0)
    }
}

impl FuncPlan {
    /// The plan of a Func that has been given no directive: inline, with serial loops.
    pub fn new(func: &Func) -> FuncPlan {
        let stages = (0..func.stages.len()).map(|stage| StagePlan::new(func, stage)).collect();
        FuncPlan { stages, ..FuncPlan::without_stages(func) }
    }

    pub(super) fn without_stages(func: &Func) -> FuncPlan {
        let dense = |&var| StorageDim { var, alignment: None, extent: None, fold: None, panel: None };
        FuncPlan {
            compute: Level::Inline,
            store: Level::Inline,
            hoist: Level::Inline,
            memory: Memory::Auto,
            streams: false,
            storage: func.args.iter().map(dense).collect(),
            bounds: vec![Bound::default(); func.args.len()],
            stages: Vec::new(),
        }
    }

    /// Each of [`StagePlan::branches`] of each stage, with the stage's index.
    pub fn branches(&self) -> impl Iterator<Item = (usize, &StagePlan)> {
        let stages = self.stages.iter().enumerate();
        stages.flat_map(|(index, stage)| stage.branches().into_iter().map(move |branch| (index, branch)))
    }
}

impl StagePlan {
    /// Serial loops over the domain, inside serial loops over the pure variables that the stage uses.
    pub fn new(func: &Func, stage: usize) -> StagePlan {
        let definition = &func.stages[stage];
        let independent = independent_vars(func.name, definition);
        let role = |rvar: &RVar| match independent.contains(&rvar.name) || rvar.extent.as_int() == Some(1) {
            true => Role::PureRVar,
            false => Role::ImpureRVar,
        };
        let vars = (0..func.args.len()).filter(|&dim| func.is_pure_in(stage, dim));
        let dims = (definition.domain.iter())
            .map(|rvar| Dim::serial(rvar.name, role(rvar)))
            .chain(vars.map(|dim| Dim::serial(func.args[dim], Role::PureVar)));
        StagePlan { dims: dims.collect(), ..StagePlan::default() }
    }

    /// The index in `dims` of the loop `var`.
    pub fn position(&self, var: Name) -> Option<usize> {
        self.dims.iter().position(|dim| dim.var == var)
    }

    /// How many of `dims` are around the body of the loop `var`, which may be [`OUTERMOST`].
    pub fn depth(&self, var: Name) -> Option<usize> {
        if var == OUTERMOST { Some(0) } else { Some(self.dims.len() - self.position(var)?) }
    }

    /// The plans of which one will run: those of the specializations, then this unless it fails.
    pub fn branches(&self) -> Vec<&StagePlan> {
        let specialized = self.specializations.iter().flat_map(|branch| branch.plan.branches());
        specialized.chain(self.failure.is_none().then_some(self)).collect()
    }

    /// The name of the inner loop that `vectorize(var, factor)` and its like would make next.
    pub fn inner_name(&self, var: Name) -> Name {
        let is_taken = |name: Name| {
            self.position(name).is_some() || self.splits.iter().any(|split| split.consumed().contains(&name))
        };
        let (mut name, mut count) = (Name::from(&format!("{var}.inner")), 1);
        while is_taken(name) {
            count += 1;
            name = Name::from(&format!("{var}.inner{count}"));
        }
        name
    }
}

impl Split {
    /// The variables that this replaces; for a fuse, the inner one first.
    pub fn consumed(&self) -> Vec<Name> {
        match *self {
            Split::Split { old, .. } | Split::Rename { old, .. } | Split::Purify { old, .. } => vec![old],
            Split::Fuse { inner, outer, .. } => vec![inner, outer],
        }
    }

    /// The variables that replace them; for a split, the outer one first.
    pub fn produced(&self) -> Vec<Name> {
        match *self {
            Split::Split { outer, inner, .. } => vec![outer, inner],
            Split::Rename { new, .. } | Split::Purify { new, .. } | Split::Fuse { fused: new, .. } => {
                vec![new]
            }
        }
    }
}

impl Dim {
    pub fn serial(var: Name, role: Role) -> Dim {
        Dim { var, kind: LoopKind::Serial, role, partition: Partition::Auto }
    }

    /// Whether its iterations run at the same time.
    pub fn is_concurrent(&self) -> bool {
        matches!(self.kind, LoopKind::Parallel | LoopKind::Vectorized)
    }
}
