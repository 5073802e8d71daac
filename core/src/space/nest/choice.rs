//! What is decided for one Func, in numbers. Every legal schedule can be read as these.

use smallvec::SmallVec;

use crate::ir::LoopKind;
use crate::schedule::Tail;
use crate::space::{FuncId, LoopId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Choice {
    /// `unrolled` concerns the reduction loops of a Func with updates.
    Inline {
        unrolled: bool,
    },
    Stored(Placement),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Placement {
    pub compute: Site,
    /// Outside `compute` for a sliding window.
    pub store: Site,
    /// Where the memory is allocated, if that is outside `store`.
    pub hoist: Option<Site>,
    /// The dimension that is contiguous in memory.
    pub innermost: usize,
    /// The dimensions whose bounds are widened to multiples of a number, in order, each with that number.
    pub aligned: SmallVec<[(usize, u32); 1]>,
    /// Whether its stores are non-temporal.
    pub streams: bool,
    /// Whether it runs in the loops of its [sibling](super::LoopNest::sibling), which are like its own.
    pub joins: bool,
    pub stages: Vec<Loops>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Site {
    Root,
    /// The body of a loop.
    Loop(LoopId),
}

impl Site {
    pub fn func(self) -> Option<FuncId> {
        match self {
            Site::Root => None,
            Site::Loop(id) => Some(id.stage.func),
        }
    }
}

/// The loops of one stage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Loops {
    /// Innermost first. Loops that are fused are listed apart.
    pub list: SmallVec<[Loop; 8]>,
    /// Whether these are the loops of a branch for sizes like the estimates.
    pub specialized: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    /// The position in [`StageInfo::vars`](crate::space::StageInfo::vars).
    pub var: usize,
    /// How far one iteration moves the variable.
    pub step: u32,
    /// The trips of the inner loop of a split. The variable's outermost loop has as many as it takes.
    pub factor: Option<u32>,
    pub kind: LoopKind,
    /// Of the split that gives it its factor: a guard, rounding up or shifting inwards. `Auto` if there is none.
    pub tail: Tail,
}

impl Loop {
    /// Its step and its tail follow from its place among the others.
    pub(crate) fn new(var: usize, factor: Option<u32>, kind: LoopKind) -> Loop {
        Loop { var, step: 1, factor, kind, tail: Tail::Auto }
    }

    /// Whether iterations past the end are skipped.
    pub fn is_guarded(&self) -> bool {
        self.tail == Tail::GuardWithIf
    }

    /// How far all its iterations move the variable, if it has a factor.
    pub fn reach(&self) -> Option<u32> {
        self.factor.map(|factor| factor.saturating_mul(self.step))
    }

    /// Whether its iterations are laid side by side in straight-line code.
    pub fn is_flat(&self) -> bool {
        matches!(self.kind, LoopKind::Vectorized | LoopKind::Unrolled)
    }

    /// The trips when the variable has `extent`, and no guard ends them early.
    pub fn trips(&self, extent: u32) -> u32 {
        self.factor.unwrap_or_else(|| extent.div_ceil(self.step))
    }
}

impl Loops {
    pub fn vector(&self) -> Option<&Loop> {
        self.list.iter().find(|each| each.kind == LoopKind::Vectorized)
    }

    /// The points along `var` of the block: what one pass through the straight-line code covers.
    pub fn block(&self, var: usize) -> u32 {
        self.list
            .iter()
            .filter(|each| each.var == var && each.is_flat())
            .filter_map(|each| each.factor)
            .product()
    }

    /// The trips of the loop that takes `var` one point at a time, if that is unrolled.
    pub fn phases(&self, var: usize) -> Option<u32> {
        let first = self.list.iter().find(|each| each.var == var && each.step == 1)?;
        first.factor.filter(|_| first.kind == LoopKind::Unrolled)
    }

    /// How many of the loops, from the innermost, are straight-line code.
    pub fn block_end(&self) -> usize {
        self.list.iter().take_while(|each| each.is_flat()).count()
    }

    /// The position in `list` of the loop that has `depth` others around it, or the reverse.
    pub fn position(&self, depth: usize) -> usize {
        self.list.len() - 1 - depth
    }

    pub(crate) fn number_steps(&mut self) {
        for position in 0..self.list.len() {
            let var = self.list[position].var;
            let inner = self.list[..position]
                .iter()
                .filter(|inner| inner.var == var)
                .filter_map(|inner| inner.factor);
            self.list[position].step = inner.fold(1, u32::saturating_mul);
        }
    }
}
