//! The shape of scratch memory, and where it comes from.

use std::ops::{Add, Div, Mul};

use super::REGISTER_FILE_BYTES;
use crate::ir::{Expr, Memory};
use crate::target::Profile;

pub const CACHE_LINE: i64 = 64;
/// A first dimension of at most this many points makes a buffer interleaved.
pub const MOST_CHANNELS: u32 = 4;

/// What one function may put on the stack, other than register tiles.
const STACK_BUDGET: usize = 1 << 20;
const LARGEST_FOLD: i64 = 1024;

/// A number of elements: an expression to the compiler, and a number to the cost model.
pub trait Length:
    Clone + Add<i64, Output = Self> + Mul<i64, Output = Self> + Div<i64, Output = Self>
{
    fn if_at_most(&self, limit: i64, then: Self, otherwise: Self) -> Self;
}

impl Length for i64 {
    fn if_at_most(&self, limit: i64, then: i64, otherwise: i64) -> i64 {
        if *self <= limit { then } else { otherwise }
    }
}

impl Length for Expr {
    fn if_at_most(&self, limit: i64, then: Expr, otherwise: Expr) -> Expr {
        self.le(limit).select(then, otherwise)
    }
}

/// A row length of at least `extent`. Long rows are whole cache lines, so that vectors do not straddle
/// two, and an odd number of them, so that a column does not fall into a few cache sets.
pub fn padded_row<L: Length>(profile: &Profile, extent: L, element_bytes: usize) -> L {
    if !profile.pads_rows {
        return extent;
    }
    let line = CACHE_LINE / element_bytes as i64;
    let whole = (extent.clone() + (line - 1)) / line * line;
    let odd = (extent.clone() + (line - 1)) / (2 * line) * (2 * line) + line;
    extent.if_at_most(2 * line, extent.clone(), extent.if_at_most(8 * line, whole, odd))
}

/// How many coordinates are stored of a dimension in which a window of `live` slides, if not all.
/// `inner` is the most elements between two of its coordinates. If that is one pixel, vectors run along the
/// dimension, and folding would turn their loads into gathers.
pub fn fold_factor(live: i64, inner: Option<i64>) -> Option<i64> {
    let holds_vectors = inner.is_some_and(|elements| elements <= MOST_CHANNELS.into());
    (!holds_vectors && live <= LARGEST_FOLD).then(|| (live.max(1) as u64).next_power_of_two() as i64)
}

/// For an allocation of a constant size, in a function that has `used` so much of its stack.
pub fn is_on_stack(profile: &Profile, memory: Memory, bytes: usize, used: usize) -> bool {
    // What may be a register tile never goes to the heap unasked.
    let room = STACK_BUDGET.saturating_sub(used).max(REGISTER_FILE_BYTES);
    match memory {
        Memory::Heap => false,
        Memory::Auto => bytes <= room.min(profile.stack_bytes),
        Memory::Stack | Memory::Register => bytes <= room,
    }
}
