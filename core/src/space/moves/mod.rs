//! The table of moves. Each is one file, with its precondition, its options and its test.
//!
//! A move fills in the fields for the steps at which it has something to offer. It need not make its
//! options legal or keep them within the limits on code size: the step that asks for them does that.

#[cfg(test)]
pub(super) mod testing;

use super::nest::Overhang;
use super::steps::{Editing, Hosting, Placing, Rewriting, Shaping, Tiler, Tiling, Wrapper};
use super::{Choice, FuncId, LoopNest, Placement};
use crate::schedule::{Chain, Tail};

macro_rules! moves {
    ($($name:ident,)*) => {
        $(mod $name;)*

        /// In the order in which they are asked. Each comes after those that it needs.
        pub const MOVES: &[&Move] = &[$(&$name::MOVE),*];
    };
}

moves! {
    specialize_layout,
    inline,
    compute_at,
    slide,
    even_tiles,
    hoist_storage,
    compute_with,
    vectorize,
    vector_width,
    vectorize_reduction,
    unroll,
    unroll_phases,
    unroll_channels,
    dot_product,
    tile,
    register_tile,
    panels,
    transpose,
    reorder,
    reorder_reduction,
    reorder_storage,
    stream_stores,
    parallel,
    specialize,
    round_up,
    tile_filter,
    clone_in,
    rfactor,
    cache_write,
    pack,
    split_storage,
}

/// Independent vectors that keep a core busy while each waits for its last step: the latency of a multiply-add.
const VECTORS_IN_FLIGHT: u32 = 4;

pub struct Move {
    pub name: &'static str,
    /// What it does and where, for the manual.
    pub summary: &'static str,
    /// The moves without which it is off too.
    pub needs: &'static [&'static str],
    /// Directives that can only help, which every space starts with.
    pub(super) opening: fn(&Rewriting) -> Vec<Chain>,
    /// Sets of directives that change the call graph. Each opens a space of its own.
    pub(super) rewrites: fn(&Rewriting) -> Vec<Vec<Chain>>,
    /// Funcs to add to a space. They cost nothing if they end up inline.
    pub(super) wrappers: fn(&Rewriting) -> Vec<Wrapper>,
    /// Ways for the next Func of a nest to have no loops of its own.
    pub(super) inlinings: fn(&LoopNest) -> Vec<Choice>,
    /// Pairs of frames at which to compute and to store a Func.
    pub(super) sites: fn(&Placing) -> Vec<[usize; 2]>,
    /// Other placements for the Funcs around one that is being placed.
    pub(super) host_tilings: fn(&Hosting) -> Vec<(FuncId, Placement)>,
    /// Its part in the loops that a stage starts with, given the variable to vectorize.
    pub(super) usual: fn(&Tiler, Option<usize>, &mut Tiling),
    /// Other loops for a Func that has its place.
    pub(super) tilings: fn(&Shaping) -> Vec<Tiling>,
    /// Small changes to a placement in a complete nest.
    pub(super) edits: fn(&Editing) -> Vec<Placement>,
    /// A tail for a block that is right at every size. The first answer is taken, and with none it is a guard.
    pub(super) tail: fn(&Overhang) -> Option<Tail>,
}

impl Move {
    /// Offers nothing at any step.
    const IDLE: Move = Move {
        name: "",
        summary: "",
        needs: &[],
        opening: |_| Vec::new(),
        rewrites: |_| Vec::new(),
        wrappers: |_| Vec::new(),
        inlinings: |_| Vec::new(),
        sites: |_| Vec::new(),
        host_tilings: |_| Vec::new(),
        usual: |_, _, _| {},
        tilings: |_| Vec::new(),
        edits: |_| Vec::new(),
        tail: |_| None,
    };
}
