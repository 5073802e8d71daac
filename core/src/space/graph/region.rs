//! Integer regions, and sets of a stage's variables.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// A set of a stage's variables, by position.
pub type Mask = u64;

/// Stands for the reduction loops of inlined Funcs, which run inside every loop of the stage.
pub const HIDDEN: Mask = 1 << 63;

pub fn bit(var: usize) -> Mask {
    1 << var.min(62)
}

/// A hash for use as an identity. It is the same in every process if `value` holds no name.
pub fn key_of(value: impl Hash) -> u64 {
    let hash = FxBuildHasher.hash_one(value);
    (hash ^ (hash >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// What a compiler, which does not know the estimates, can tell of an extent. It bears on cost
/// alone: no move is legal because of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Certainty {
    Estimated,
    Bounded,
    Exact,
}

/// The coordinates `min..=max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub min: i32,
    pub max: i32,
    pub certainty: Certainty,
}

/// One span per dimension of a Func, or per variable of a stage.
pub type Region = SmallVec<[Span; 6]>;

/// Coordinates are cut off here, so that every extent fits an `i32`.
const FARTHEST: f64 = ((1 << 30) - 1) as f64;

pub(super) fn coordinate(value: f64) -> i32 {
    value.clamp(-FARTHEST, FARTHEST) as i32
}

impl Span {
    pub const POINT: Span = Span { min: 0, max: 0, certainty: Certainty::Exact };

    /// Never empty: what runs no times is costed as running once.
    pub fn new(min: f64, max: f64, certainty: Certainty) -> Span {
        let [min, max] = [min, max].map(coordinate);
        Span { min, max: max.max(min), certainty }
    }

    pub fn extent(self) -> u32 {
        self.max.abs_diff(self.min) + 1
    }

    pub fn hull(self, other: Span) -> Span {
        let certainty = self.certainty.min(other.certainty);
        Span { min: self.min.min(other.min), max: self.max.max(other.max), certainty }
    }

    /// A typical tile of `extent` points: an aligned one in the middle, where no border is felt.
    pub fn tile(self, extent: u32, certainty: Certainty) -> Span {
        let extent = extent.min(self.extent());
        let min = self.min + ((self.extent() / extent - 1) / 2 * extent) as i32;
        Span { min, max: min + (extent - 1) as i32, certainty }
    }
}

pub fn points(region: &[Span]) -> f64 {
    region.iter().map(|span| f64::from(span.extent())).product()
}

/// Grows `region` to cover `more`.
pub fn include(region: &mut Option<Region>, more: Region) {
    match region {
        Some(region) => region.iter_mut().zip(more).for_each(|(span, more)| *span = span.hull(more)),
        None => *region = Some(more),
    }
}
