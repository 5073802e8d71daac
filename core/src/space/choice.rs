//! What is decided for one Func, in numbers. Every legal schedule can be read as these.

use smallvec::SmallVec;

use super::region::Mask;
use crate::ir::LoopKind;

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
    /// The dimension that is contiguous in memory.
    pub innermost: usize,
    /// The dimensions whose bounds are made even.
    pub aligned: Mask,
    pub stages: Vec<Loops>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Site {
    Root,
    /// The body of a loop, `depth` loops inside the outermost of its stage.
    Loop {
        func: usize,
        stage: usize,
        depth: usize,
    },
}

impl Site {
    pub fn func(self) -> Option<usize> {
        match self {
            Site::Root => None,
            Site::Loop { func, .. } => Some(func),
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
    /// The position in [`Stage::vars`](super::Stage::vars).
    pub var: usize,
    /// How far one iteration moves the variable.
    pub step: u32,
    /// The trips of the inner loop of a split. The variable's outermost loop has as many as it takes.
    pub factor: Option<u32>,
    pub kind: LoopKind,
    /// Whether iterations past the end are skipped.
    pub guarded: bool,
}

impl Loop {
    /// Its step and its guard follow from its place among the others.
    pub(super) fn new(var: usize, factor: Option<u32>, kind: LoopKind) -> Loop {
        Loop { var, step: 1, factor, kind, guarded: false }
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

    pub(super) fn number_steps(&mut self) {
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
