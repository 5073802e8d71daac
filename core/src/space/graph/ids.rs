//! What the parts of a graph and of a nest are known by.

use std::ops::Index;

use super::{BufferInfo, FuncInfo, Graph, StageInfo};

/// A Func, by its turn to be decided. Consumers are less than their producers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FuncId(u32);

/// What a call reads: a Func, an input or a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StageId {
    pub func: FuncId,
    /// Zero for the pure definition, and one more than its number for an update.
    pub index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LoopId {
    pub stage: StageId,
    /// The loops of the stage that are around it.
    pub depth: usize,
}

impl FuncId {
    pub fn new(position: usize) -> FuncId {
        FuncId(position as u32)
    }

    pub fn position(self) -> usize {
        self.0 as usize
    }

    pub fn stage(self, index: usize) -> StageId {
        StageId { func: self, index }
    }

    /// This one and those after it, up to `end`, which is left out.
    pub fn until(self, end: FuncId) -> impl DoubleEndedIterator<Item = FuncId> + ExactSizeIterator + Clone {
        (self.0..end.0).map(FuncId)
    }

    pub fn next(self) -> FuncId {
        FuncId(self.0 + 1)
    }
}

impl BufferId {
    pub(super) fn new(position: usize) -> BufferId {
        BufferId(position as u32)
    }

    pub(super) fn position(self) -> usize {
        self.0 as usize
    }
}

impl From<FuncId> for BufferId {
    fn from(func: FuncId) -> BufferId {
        BufferId(func.0)
    }
}

impl PartialEq<FuncId> for BufferId {
    fn eq(&self, func: &FuncId) -> bool {
        self.0 == func.0
    }
}

impl Index<FuncId> for Graph {
    type Output = FuncInfo;

    fn index(&self, func: FuncId) -> &FuncInfo {
        &self.funcs[func.position()]
    }
}

impl Index<StageId> for Graph {
    type Output = StageInfo;

    fn index(&self, stage: StageId) -> &StageInfo {
        &self[stage.func].stages[stage.index]
    }
}

impl Index<BufferId> for Graph {
    type Output = BufferInfo;

    fn index(&self, buffer: BufferId) -> &BufferInfo {
        &self.buffers[buffer.position()]
    }
}
