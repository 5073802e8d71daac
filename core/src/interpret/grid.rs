//! Values at arbitrary coordinates, in dense tiles that are allocated on first use.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{Scalar, Type};

pub(super) type Point = SmallVec<[i32; 6]>;

/// The base-2 logarithm of a tile's extent in the first dimensions. It is one wide in the others.
const TILE_BITS: [u32; 3] = [4, 3, 1];

/// A partial function from points to scalars of one type.
pub(super) struct Grid {
    ty: Type,
    /// The first cell of each tile.
    tiles: FxHashMap<Point, usize>,
    /// The entry of `tiles` that was used last.
    recent: Option<(Point, usize)>,
    known: Vec<bool>,
    bytes: Vec<u8>,
}

impl Grid {
    pub fn new(ty: Type) -> Grid {
        Grid { ty, tiles: FxHashMap::default(), recent: None, known: Vec::new(), bytes: Vec::new() }
    }

    pub fn get(&mut self, point: &[i32]) -> Option<Scalar> {
        let (cell, size) = (self.cell(point), self.ty.bytes());
        self.known[cell].then(|| {
            let bytes = self.bytes[cell * size..][..size].iter().rev();
            Scalar::from_bits(bytes.fold(0, |word, &byte| word << 8 | u64::from(byte)), self.ty)
        })
    }

    pub fn set(&mut self, point: &[i32], value: Scalar) {
        let (cell, size) = (self.cell(point), self.ty.bytes());
        self.known[cell] = true;
        self.bytes[cell * size..][..size].copy_from_slice(&value.to_bits(self.ty).to_le_bytes()[..size]);
    }

    fn cell(&mut self, point: &[i32]) -> usize {
        let (mut tile, mut offset, mut cells) = (Point::from_slice(point), 0, 1);
        for (coordinate, bits) in tile.iter_mut().zip(TILE_BITS) {
            offset += (*coordinate & ((1 << bits) - 1)) as usize * cells;
            cells <<= bits;
            *coordinate >>= bits;
        }
        if let Some((_, first)) = self.recent.as_ref().filter(|(recent, _)| *recent == tile) {
            return first + offset;
        }
        let first = self.tiles.get(&tile).copied().unwrap_or_else(|| self.allocate(tile.clone(), cells));
        self.recent = Some((tile, first));
        first + offset
    }

    fn allocate(&mut self, tile: Point, cells: usize) -> usize {
        let first = self.known.len();
        self.known.resize(first + cells, false);
        self.bytes.resize((first + cells) * self.ty.bytes(), 0);
        self.tiles.insert(tile, first);
        first
    }
}
