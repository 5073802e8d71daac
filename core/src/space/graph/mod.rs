//! A pipeline at given sizes, reduced once to the numbers that the search needs.

mod body;
mod build;
mod ids;
mod in_place;
mod index;
mod region;

use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::FxHashMap;

pub use self::body::{Access, Body, SHORT, Work};
pub use self::ids::{BufferId, FuncId, LoopId, StageId};
pub use self::index::Index;
pub use self::region::{Certainty, HIDDEN, Mask, Region, Span, bit, include, key_of, points};
use super::SpaceConfig;
use super::kept::Pin;
use crate::ir::{Expr, Name};
use crate::pipeline::Func;
use crate::schedule::ScheduleError;
use crate::target::Target;

/// Wider vectors of bytes only take longer to compile.
const MOST_LANES: u32 = 128;

/// Bounds the memory that the results of inlining take.
const MOST_REMEMBERED_CALLS: usize = 1 << 17;

#[derive(Debug, thiserror::Error)]
pub enum SpaceError {
    #[error("the size of `{0}` is unknown; give it an estimate or a size")]
    UnknownSize(Name),
    #[error(transparent)]
    Schedule(#[from] ScheduleError),
}

pub struct Graph {
    pub target: Target,
    pub config: SpaceConfig,
    /// Consumers before producers, which is the order of decisions.
    funcs: Vec<FuncInfo>,
    /// Those of `funcs`, in the same order, then the inputs and the tables.
    buffers: Vec<BufferInfo>,
    /// Of the inputs and the outputs together.
    pub external_bytes: f64,
    /// The [`Graph::work`] of all stages.
    pub total_work: f64,
    /// Whether the compiler knows an input or an output to be interleaved.
    pub(super) is_interleaved: bool,
    pub(super) pinned: FxHashMap<Expr, i64>,
    /// Whether any `select` or `mux` could fold away under unrolling.
    pub(super) has_phases: bool,
    /// The divisors of the remainders that those test, in rising order.
    pub periods: Vec<u32>,
    /// After so many points, the reads of upsampled Funcs repeat their pattern.
    pub(super) cycle: u32,
    /// How far from a border some Func is read through a clamp, so that tiles there need less of it.
    pub(super) margin: i32,
    inlined: RwLock<Inlined>,
}

/// The results of inlining, by the keys of the caller and the callee.
#[derive(Default)]
struct Inlined {
    bodies: FxHashMap<(u64, u64), Arc<Body>>,
    calls: usize,
}

pub struct BufferInfo {
    pub name: Name,
    /// All that a run touches; of an input, all that there is.
    pub region: Region,
    /// Per point, over all tuple elements.
    pub bytes: usize,
    pub is_table: bool,
    /// Of an input or an output: those of its first dimensions that are short, and known to the compiler.
    pub strides: [Option<u8>; 4],
}

pub struct FuncInfo {
    pub func: Arc<Func>,
    pub is_output: bool,
    /// Whether, at root, it is computed once for many runs.
    pub is_constant: bool,
    /// Whether its buffer could be an input's too, so that no point of it may be computed twice.
    pub may_be_in_place: bool,
    pub stages: Vec<StageInfo>,
    pub consumers: Vec<FuncId>,
    /// The dimensions in which it is harmless to compute more than is required.
    pub may_overcompute: Mask,
    pub(super) pin: Pin,
    /// Its work for one point when inline: with its reduction loops, then with them unrolled.
    pub(super) inline: [Option<Arc<Body>>; 2],
}

pub struct StageInfo {
    /// One per dimension of the Func, absent where no loop runs along it, then the other
    /// reduction variables, innermost first.
    pub vars: Vec<Option<Variable>>,
    pub body: Arc<Body>,
    pub store: Access,
    /// The share of its points at which its `where` condition holds, as far as that is known.
    pub selectivity: f64,
    /// Whether, at these sizes, it changes nothing.
    pub is_empty: bool,
    /// Whether it folds values into one element in any order, so that it can be `atomic`.
    pub is_order_free: bool,
    /// The steps that one instruction takes, which are several in a sum of narrow products.
    pub steps_at_once: u32,
    /// Whether its reduction loops are few and constant enough to unroll whole.
    pub can_unroll_reduction: bool,
    /// The variables at which a `where` condition reads. They stay unsplit, since Halide would bound
    /// those reads without the guard of the split, and demand more input than there is.
    pub tested: Mask,
}

#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub name: Name,
    /// That of a reduction variable.
    pub domain: Option<Span>,
    /// Whether its iterations may run in any order.
    pub pure: bool,
}

impl StageInfo {
    /// What the variables range over when `region` of the Func is computed.
    pub fn ranges(&self, region: &[Span]) -> Region {
        ranges(&self.vars, region)
    }

    fn work(&self, region: &[Span]) -> f64 {
        points(&self.ranges(region)) * (self.body.size + 1.0)
    }

    /// The variables that have loops.
    pub fn variables(&self) -> impl Iterator<Item = (usize, &Variable)> {
        self.vars.iter().enumerate().filter_map(|(var, variable)| Some((var, variable.as_ref()?)))
    }

    pub fn is_pure(&self, var: usize) -> bool {
        self.vars[var].is_some_and(|variable| variable.pure)
    }

    /// The trips of the loops that are not pure, together.
    pub fn reduction_trips(&self) -> f64 {
        let domains = self.variables().filter(|(_, variable)| !variable.pure).filter_map(|(_, v)| v.domain);
        points(&domains.collect::<Region>())
    }

    /// The accesses of an update to its own Func.
    pub fn own_accesses(&self) -> impl Iterator<Item = &Access> {
        self.body.reads_of(self.store.buffer).chain([&self.store])
    }
}

fn ranges(vars: &[Option<Variable>], region: &[Span]) -> Region {
    let range = |(var, variable): (usize, &Option<Variable>)| match variable {
        Some(variable) => variable.domain.unwrap_or_else(|| region[var]),
        None => Span::POINT,
    };
    vars.iter().enumerate().map(range).collect()
}

impl FuncInfo {
    /// `required` with all that the updates read and write of the Func itself.
    pub fn computed(&self, required: Region) -> Region {
        let mut region = Some(required.clone());
        for stage in &self.stages[1..] {
            let vars = stage.ranges(&required);
            stage.own_accesses().for_each(|access| include(&mut region, access.over(&vars)));
        }
        region.unwrap_or(required)
    }
}

impl Graph {
    /// In the order of decisions.
    pub fn funcs(&self) -> impl DoubleEndedIterator<Item = FuncId> + ExactSizeIterator + use<> {
        FuncId::new(0).until(FuncId::new(self.funcs.len()))
    }

    pub fn stages(&self, func: FuncId) -> impl Iterator<Item = StageId> + use<> {
        (0..self[func].stages.len()).map(move |index| func.stage(index))
    }

    pub fn buffer(&self, func: FuncId) -> &BufferInfo {
        &self[BufferId::from(func)]
    }

    pub fn buffers(&self) -> &[BufferInfo] {
        &self.buffers
    }

    /// None for an input or a table.
    pub fn func_of(&self, buffer: BufferId) -> Option<FuncId> {
        (buffer.position() < self.funcs.len()).then(|| FuncId::new(buffer.position()))
    }

    pub fn func_named(&self, name: Name) -> Option<FuncId> {
        self.funcs().find(|&func| self[func].func.name == name)
    }

    /// What the variables of a stage range over in a whole run.
    pub fn ranges(&self, stage: StageId) -> Region {
        self[stage].ranges(&self.buffer(stage.func).region)
    }

    /// A rough number of operations for a whole run of a stage.
    pub fn work(&self, stage: StageId) -> f64 {
        self[stage].work(&self.buffer(stage.func).region)
    }

    /// The widest vector that the limits allow a stage.
    pub(super) fn most_lanes(&self, stage: &StageInfo) -> u32 {
        (self.config.limits.vectors * (self.target.vector_bytes() / stage.store.bytes) as u32).min(MOST_LANES)
    }

    pub(super) fn func_mut(&mut self, func: FuncId) -> &mut FuncInfo {
        &mut self.funcs[func.position()]
    }

    pub fn stage_count(&self) -> usize {
        self.funcs.iter().map(|info| info.stages.len()).sum()
    }

    /// `body` with the Func at `func` inlined. Many states share each result.
    pub(super) fn inline(&self, body: &Body, func: FuncId, unrolled: bool) -> Arc<Body> {
        let [rolled, flat] = &self[func].inline;
        let callee =
            flat.as_ref().filter(|_| unrolled).or(rolled.as_ref()).unwrap_or(&self[func].stages[0].body);
        let key = (body.key, callee.key);
        if let Some(known) = self.inlined.read().unwrap_or_else(PoisonError::into_inner).bodies.get(&key) {
            return known.clone();
        }
        let result = Arc::new(body.inline(func.into(), callee));
        let mut inlined = self.inlined.write().unwrap_or_else(PoisonError::into_inner);
        if inlined.calls > MOST_REMEMBERED_CALLS {
            *inlined = Inlined::default();
        }
        inlined.bodies.insert(key, result.clone());
        inlined.calls += result.call_count();
        result
    }
}

impl BufferInfo {
    /// The dimension of an input or an output that is contiguous.
    pub fn innermost(&self) -> usize {
        let is_strided = self.strides[0] > Some(1);
        self.strides.iter().position(|&stride| is_strided && stride == Some(1)).unwrap_or(0)
    }

    /// Whether the compiler knows that its pixels are a few elements apart.
    fn is_interleaved(&self) -> bool {
        self.strides[usize::from(self.innermost() == 0)] > Some(1)
    }

    pub fn total_bytes(&self) -> f64 {
        points(&self.region) * self.bytes as f64
    }
}
