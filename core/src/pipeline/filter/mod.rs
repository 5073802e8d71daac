//! Recursive filters: scans that are declared as such, so that a schedule may cut them into tiles.
//!
//! A [`Filter`] stands for ordinary Funcs, its [`Piece`]s. It is declared with the pieces of its serial
//! form, and a schedule's rewrites put others in their place. Nothing later knows of filters.

mod box_sum;
mod declare;
mod inter_tile;
mod line;
mod pieces;
mod precision;
mod regroup;
mod stability;
mod tags;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use itertools::Itertools;

pub use declare::Design;
pub use pieces::{Expansion, Piece};
pub use regroup::Grouping;
pub use tags::{Category, Tags, VarKind};

use crate::ir::{Expr, Name, Type};
use crate::pipeline::draft::Interval;

/// The most scans in a filter, and the most earlier points that one of them reads.
pub const MAX_SCANS: usize = 32;
pub const MAX_ORDER: usize = 32;
/// The work on the response of a tile grows with the square of this.
pub const MAX_TILE: u32 = 1024;

/// `source` after each of `scans` in turn. Beyond `ranges` the result repeats its edges.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    /// Of the Func that holds the result.
    pub name: Name,
    pub source: Name,
    /// The dimensions and the type of both.
    pub labels: Vec<Name>,
    pub element: Type,
    /// Of each dimension that is scanned.
    pub ranges: BTreeMap<usize, Interval>,
    pub scans: Vec<Scan>,
}

/// `y[i] = Σ feedforward[j] u[i - j] + Σ feedback[j] y[i - 1 - j]`, where `i` counts in `direction`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scan {
    pub dim: usize,
    pub direction: Direction,
    pub border: Border,
    /// Never empty. Like `feedback`, these have one value for a whole run. They are `f64`, or the source's integers.
    pub feedforward: Vec<Expr>,
    pub feedback: Vec<Expr>,
    /// The width of the blocks, counted from the start of the range, in each of which the scan starts afresh.
    pub period: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Causal,
    Anticausal,
}

/// What a scan reads before its first point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Border {
    /// Zeros.
    Zero,
    /// The first point itself: its input while that point is computed, and its output after.
    Clamped,
}

/// The width of the tiles in each dimension that has them.
pub type Tiles = BTreeMap<usize, u32>;

impl Filter {
    pub fn scans_along(&self, dim: usize) -> Vec<&Scan> {
        self.scans.iter().filter(|scan| scan.dim == dim).collect_vec()
    }

    /// A scan in blocks is not the same in every tile.
    pub fn can_tile(&self, dim: usize) -> bool {
        self.scans_along(dim).iter().all(|scan| scan.period.is_none())
    }

    /// The narrowest tile that holds all that a scan along `dim` hands to the next.
    pub fn least_tile(&self, dim: usize) -> u32 {
        self.scans_along(dim).into_iter().map(Scan::order).max().unwrap_or(1) as u32
    }
}

impl Scan {
    pub fn order(&self) -> usize {
        self.feedback.len().max(self.feedforward.len() - 1)
    }
}

impl Direction {
    pub fn name(self) -> &'static str {
        match self {
            Direction::Causal => "causal",
            Direction::Anticausal => "anticausal",
        }
    }
}

/// `e` with its constant parts worked out, and without the arms and operands that those decide.
fn folded(e: &Expr) -> Expr {
    use crate::ir::Op::{Add, And, Mul, Select, Sub};
    let is = |e: &Expr, number: f64| e.as_const().is_some_and(|value| value.to_f64() == number);
    e.transform(|e| match e.view() {
        _ if let Some(constant) = e.fold() => constant,
        (Select, [test, yes, no]) if let Some(holds) = test.as_bool() => if holds { yes } else { no }.clone(),
        (Add, [a, b] | [b, a]) | (Sub, [a, b]) if is(b, 0.0) => a.clone(),
        (Mul | And, [a, b] | [b, a]) if is(b, 1.0) => a.clone(),
        _ => e,
    })
}
