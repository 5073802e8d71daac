//! What stays in registers from one iteration of a loop to the next.

use crate::target::Profile;

/// Of the largest that any target has.
pub const REGISTER_FILE_BYTES: usize = 2 << 10;

/// Where the elements live that a loop updates in every iteration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sums {
    /// LLVM can tell their addresses apart, and takes their loads and stores out of the loop.
    InRegisters,
    /// The `accumulate` pass does so, behind a test that they do not overlap.
    InRegistersIfApart,
    InMemory,
}

/// `is_plain` says that their addresses differ by constants, and that no guard is around them.
pub fn sums(profile: &Profile, bytes: usize, is_plain: bool) -> Sums {
    match is_plain {
        true => Sums::InRegisters,
        false if profile.tests_for_overlap && bytes <= REGISTER_FILE_BYTES => Sums::InRegistersIfApart,
        false => Sums::InMemory,
    }
}

/// How many loops are around the place where a value is computed, given that number for each of its operands.
/// It leaves every loop in which it does not vary, as far as the first in which it does.
pub fn hoisted_depth(operands: impl IntoIterator<Item = usize>) -> usize {
    operands.into_iter().max().unwrap_or(0)
}
