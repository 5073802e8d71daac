//! The decisions that compiling makes and the cost model must foresee.
//!
//! Each is one function of a few numbers. Lowering and code generation call it with what they find in
//! the code, and the facts with what they find in a loop nest.

mod access;
mod operations;
mod registers;
mod shape;
mod storage;
#[cfg(test)]
mod tests;

pub use access::{
    AccessKind, Join, MOST_SHUFFLED_STRIDE, STREAMED_BYTES, Stride, Weaving, can_stream, gathered_together,
    has_masks, has_streaming, has_windows, is_unrolled, joins, load_kind, permuted_entries, store_kind,
    window_work,
};
pub use operations::{
    Accesses, OP_KINDS, OpKind, Operations, lane_bytes, native_vectors, operation, products_at_once,
};
pub use registers::{REGISTER_FILE_BYTES, Sums, hoisted_depth, sums};
pub use shape::{Clamped, FUEL, Shape, Shapes};
pub use storage::{CACHE_LINE, Length, MOST_CHANNELS, fold_factor, is_on_stack, padded_row};
