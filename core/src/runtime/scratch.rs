//! Heap memory for intermediate results.
//!
//! Each thread keeps the blocks that it frees, so that the next tile or the next run finds memory
//! that is mapped and perhaps in cache. Generated code frees a block on the thread that allocated it.

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::ptr::NonNull;

/// Of all scratch memory, and of tables. Generated code relies on it.
pub const ALIGNMENT: usize = 64;
/// Limits on what one thread keeps for later.
const IDLE_BYTES: usize = 1 << 30;
const IDLE_BLOCKS: usize = 256;

pub struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its memory, which is tied to no thread.
unsafe impl Send for Block {}

impl Block {
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// In whole cache lines.
    pub fn new(bytes: usize) -> Option<Block> {
        let layout = Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()?.pad_to_align();
        // SAFETY: the size is not zero.
        Some(Block { start: NonNull::new(unsafe { alloc::alloc(layout) })?, layout })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated this with the same layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// Both lists have their oldest block first.
#[derive(Default)]
struct Pool {
    live: Vec<Block>,
    idle: Vec<Block>,
    idle_bytes: usize,
}

thread_local! {
    static POOL: RefCell<Pool> = RefCell::default();
}

impl Pool {
    fn reuse(&mut self, bytes: usize) -> Option<Block> {
        let position =
            self.idle.iter().rposition(|block| (bytes..=2 * bytes).contains(&block.layout.size()))?;
        Some(self.take(position))
    }

    fn take(&mut self, position: usize) -> Block {
        self.idle_bytes -= self.idle[position].layout.size();
        self.idle.remove(position)
    }

    fn retire(&mut self, position: usize) {
        let block = self.live.remove(position);
        self.idle_bytes += block.layout.size();
        self.idle.push(block);
        while self.idle_bytes > IDLE_BYTES || self.idle.len() > IDLE_BLOCKS {
            self.take(0);
        }
    }
}

/// At least `bytes` of uninitialised memory, in whole cache lines.
pub fn allocate(bytes: usize) -> Option<*mut u8> {
    let bytes = bytes.max(1).next_multiple_of(ALIGNMENT);
    POOL.with_borrow_mut(|pool| {
        let block = pool.reuse(bytes).or_else(|| Block::new(bytes))?;
        let start = block.start.as_ptr();
        pool.live.push(block);
        Some(start)
    })
}

/// It passes over memory that is kept between runs.
pub fn free(start: *mut u8) {
    POOL.with_borrow_mut(|pool| {
        if let Some(position) = pool.live.iter().rposition(|block| block.start.as_ptr() == start) {
            pool.retire(position);
        }
    });
}

/// Runs `body` and frees what it leaves allocated, so that generated code needs no clean-up paths.
pub fn scope<T>(body: impl FnOnce() -> T) -> T {
    let before = POOL.with_borrow(|pool| pool.live.len());
    let result = body();
    POOL.with_borrow_mut(|pool| (before..pool.live.len()).rev().for_each(|position| pool.retire(position)));
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_frees_its_own_blocks_for_reuse() {
        let outer = allocate(1000).unwrap();
        let leaked = scope(|| allocate(1000).unwrap());
        assert_eq!(leaked as usize % ALIGNMENT, 0);
        assert_eq!(allocate(900), Some(leaked));
        assert_ne!(allocate(1000), Some(outer));
    }

    #[test]
    fn the_idle_list_is_bounded() {
        scope(|| (0..2 * IDLE_BLOCKS).for_each(|_| assert!(allocate(64).is_some())));
        assert_eq!(POOL.with_borrow(|pool| (pool.live.len(), pool.idle.len())), (0, IDLE_BLOCKS));
    }
}
