//! Samples by channel, column, row and page, however they lie in memory.

use std::borrow::Cow;

use anyhow::Result;
use bytemuck::{Pod, pod_read_unaligned};
use itertools::Itertools;
use loopwright_core::ir::{Buffer, Range, Type};

use super::axes::{CHANNEL, PAGE, X, Y};

/// A coordinate or an extent for each of a file's axes.
pub type Point = [usize; 4];

/// How files store their samples.
pub const INTERLEAVED: [usize; 4] = [CHANNEL, X, Y, PAGE];

pub struct Grid<'a> {
    pub element: Type,
    pub extents: Point,
    bytes: Cow<'a, [u8]>,
    /// In bytes, as are the strides.
    origin: isize,
    strides: [isize; 4],
}

/// Evaluates `$body` with `$T` as the Rust type that stores `$element`.
macro_rules! with_type {
    ($element:expr, $T:ident => $body:expr) => {
        with_type!($element, $T, $body, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64, F32 f32, F64 f64)
    };
    ($element:expr, $T:ident, $body:expr, $($ty:ident $rust:ty),*) => {
        match $element {
            $(Type::$ty => {
                type $T = $rust;
                $body
            })*
            _ => {
                type $T = u8;
                $body
            }
        }
    };
}

impl<'a> Grid<'a> {
    /// Over dense samples in this machine's byte order. `layout` lists their axes, innermost first.
    pub fn new(element: Type, bytes: impl Into<Cow<'a, [u8]>>, layout: &[usize], extents: Point) -> Grid<'a> {
        let (mut strides, mut stride) = ([0; 4], element.bytes());
        for &axis in layout {
            strides[axis] = stride as isize;
            stride *= extents[axis];
        }
        Grid { element, extents, bytes: bytes.into(), origin: 0, strides }
    }

    pub fn of(buffer: &'a Buffer, layout: &[usize]) -> Grid<'a> {
        Grid::new(buffer.element(), buffer.bytes(), layout, extents(buffer.shape(), layout))
    }

    pub fn flip(&mut self, axis: usize) {
        self.origin += self.strides[axis] * (self.extents[axis] as isize - 1);
        self.strides[axis] *= -1;
    }

    pub fn transpose(&mut self) {
        self.extents.swap(X, Y);
        self.strides.swap(X, Y);
    }

    #[inline]
    #[expect(clippy::unnecessary_cast, reason = "only one of the types is f64")]
    pub fn get(&self, point: Point) -> f64 {
        with_type!(self.element, T => self.read::<T>(point) as f64)
    }

    /// The same samples, bit for bit. An axis that `layout` leaves out is read at zero.
    pub fn to_buffer(&self, layout: &[usize]) -> Result<Buffer> {
        with_type!(self.element, T => fill(self.element, layout, self.extents, |point| self.read::<T>(point)))
    }

    #[inline]
    fn read<T: Pod>(&self, point: Point) -> T {
        let offset =
            self.origin + (0..4).map(|axis| point[axis] as isize * self.strides[axis]).sum::<isize>();
        pod_read_unaligned(&self.bytes[offset as usize..][..size_of::<T>()])
    }
}

/// Those of the file's axes. One that `layout` leaves out has an extent of 1.
pub fn extents(shape: &[Range], layout: &[usize]) -> Point {
    let mut extents = [1; 4];
    layout.iter().zip(shape).for_each(|(&axis, range)| extents[axis] = range.extent as usize);
    extents
}

/// A buffer of `value` at each point. Integers are rounded, and saturate.
pub fn tabulate(
    element: Type,
    layout: &[usize],
    extents: Point,
    value: impl Fn(Point) -> f64,
) -> Result<Buffer> {
    let rounded = |point| if element.is_float() { value(point) } else { value(point).round() };
    with_type!(element, T => fill(element, layout, extents, |point| rounded(point) as T))
}

fn fill<T: Pod>(
    element: Type,
    layout: &[usize],
    extents: Point,
    value: impl Fn(Point) -> T,
) -> Result<Buffer> {
    let shape: Vec<Range> =
        layout.iter().map(|&axis| extents[axis].try_into().map(Range::from_zero)).try_collect()?;
    let (mut buffer, mut point) = (Buffer::new(element, &shape)?, [0; 4]);
    for sample in bytemuck::cast_slice_mut(buffer.bytes_mut()) {
        *sample = value(point);
        for &axis in layout {
            point[axis] += 1;
            if point[axis] < extents[axis] {
                break;
            }
            point[axis] = 0;
        }
    }
    Ok(buffer)
}
