//! Multidimensional arrays that pipelines read and write.

use std::fmt;

use bytemuck::Pod;
use itertools::Itertools;
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::{Scalar, Type};

/// The coordinates `min .. min + extent` of one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Range {
    pub min: i32,
    pub extent: i32,
}

impl Range {
    pub fn from_zero(extent: i32) -> Range {
        Range { min: 0, extent }
    }

    /// The last coordinate.
    pub fn max(self) -> i64 {
        i64::from(self.min) + i64::from(self.extent) - 1
    }

    pub fn contains(self, coordinate: i64) -> bool {
        (i64::from(self.min)..=self.max()).contains(&coordinate)
    }
}

/// A Rust type that a buffer can be viewed as. Bools are stored as `u8`.
pub trait Element: Pod {
    const TYPE: Type;
}

macro_rules! elements {
    ($($rust:ty => $ty:ident),*) => {$(
        impl Element for $rust {
            const TYPE: Type = Type::$ty;
        }
    )*};
}

elements!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, i8 => I8, i16 => I16, i32 => I32, i64 => I64, f32 => F32, f64 => F64);
elements!(half::f16 => F16, half::bf16 => BF16);

#[derive(Debug, thiserror::Error)]
pub enum BufferError {
    #[error("the extent {0} is negative")]
    NegativeExtent(i32),
    #[error("a buffer of {0} is too large: the limit is 2147483647 elements, at coordinates that fit an i32")]
    TooLarge(String),
    #[error("there is no memory for a buffer of {0} bytes")]
    OutOfMemory(usize),
    #[error("{given} elements cannot fill a buffer of {wanted}")]
    WrongLength { given: usize, wanted: usize },
}

/// A dense array whose dimension 0 is innermost.
#[derive(Clone)]
pub struct Buffer {
    element: Type,
    shape: Vec<Range>,
    lines: Vec<CacheLine>,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

// SAFETY: the struct is 64 bytes with no padding, and all zeros is a valid value of them.
unsafe impl bytemuck::Zeroable for CacheLine {}
// SAFETY: likewise, any bit pattern is valid.
unsafe impl Pod for CacheLine {}

impl Buffer {
    /// A buffer of zeros.
    pub fn new(element: Type, shape: &[Range]) -> Result<Buffer, BufferError> {
        if let Some(range) = shape.iter().find(|range| range.extent < 0) {
            return Err(BufferError::NegativeExtent(range.extent));
        }
        let strides_fit = shape.iter().try_fold(1_i32, |stride, range| stride.checked_mul(range.extent));
        let ends_fit = shape.iter().all(|range| range.min.checked_add(range.extent).is_some());
        let Some(length) = strides_fit.filter(|_| ends_fit) else {
            return Err(BufferError::TooLarge(shape.iter().map(|range| range.extent).join("x")));
        };
        let bytes = length as usize * element.bytes();
        let lines = bytemuck::try_zeroed_vec(bytes.div_ceil(size_of::<CacheLine>()))
            .map_err(|()| BufferError::OutOfMemory(bytes))?;
        Ok(Buffer { element, shape: shape.to_vec(), lines })
    }

    /// A copy of `values`, with coordinates that start at zero.
    pub fn from_slice<T: Element>(extents: &[i32], values: &[T]) -> Result<Buffer, BufferError> {
        let mut buffer = Buffer::new(T::TYPE, &extents.iter().copied().map(Range::from_zero).collect_vec())?;
        if values.len() != buffer.len() {
            return Err(BufferError::WrongLength { given: values.len(), wanted: buffer.len() });
        }
        buffer.bytes_mut().copy_from_slice(bytemuck::cast_slice(values));
        Ok(buffer)
    }

    pub fn element(&self) -> Type {
        self.element
    }

    pub fn shape(&self) -> &[Range] {
        &self.shape
    }

    /// The elements from one coordinate to the next, per dimension.
    pub fn strides(&self) -> impl Iterator<Item = i32> {
        self.shape.iter().scan(1, |stride, range| Some(std::mem::replace(stride, *stride * range.extent)))
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().map(|range| range.extent as usize).product()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.lines)[..self.len() * self.element.bytes()]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let length = self.len() * self.element.bytes();
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..length]
    }

    /// The elements, if they are `T`s.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        self.stores::<T>().then(|| bytemuck::cast_slice(self.bytes()))
    }

    pub fn as_mut_slice<T: Element>(&mut self) -> Option<&mut [T]> {
        self.stores::<T>().then(|| bytemuck::cast_slice_mut(self.bytes_mut()))
    }

    /// Fills the buffer uniformly: floats from `[0, 1)`, integers from their whole range.
    pub fn randomize(&mut self, rng: &mut impl Rng) {
        if let Some(values) = self.as_mut_slice::<f32>() {
            values.fill_with(|| rng.random());
        } else if let Some(values) = self.as_mut_slice::<f64>() {
            values.fill_with(|| rng.random());
        } else if self.element.is_half() {
            (0..self.len()).for_each(|offset| self.set(offset, Scalar::Float(rng.random())));
        } else if self.element.is_bool() {
            self.bytes_mut().fill_with(|| rng.random::<bool>().into());
        } else {
            rng.fill_bytes(self.bytes_mut());
        }
    }

    fn stores<T: Element>(&self) -> bool {
        self.element.with_bits(self.element.bits.max(8)) == T::TYPE
    }

    /// The position of the element at `coordinates`, if there is one.
    pub fn offset(&self, coordinates: &[i64]) -> Option<usize> {
        self.shape.iter().zip(coordinates).rev().try_fold(0, |offset, (range, &at)| {
            range.contains(at).then(|| offset * range.extent as usize + (at - i64::from(range.min)) as usize)
        })
    }

    /// The inverse of [`Buffer::offset`].
    pub fn coordinates(&self, offset: usize) -> Vec<i64> {
        let along =
            |(range, stride): (&Range, i32)| (offset / stride as usize % range.extent as usize) as i64;
        self.shape.iter().zip(self.strides()).map(|dim| i64::from(dim.0.min) + along(dim)).collect()
    }

    pub fn get(&self, offset: usize) -> Scalar {
        let (size, mut word) = (self.element.bytes(), [0; 8]);
        word[..size].copy_from_slice(&self.bytes()[offset * size..][..size]);
        Scalar::from_bits(u64::from_le_bytes(word), self.element)
    }

    pub fn set(&mut self, offset: usize, value: Scalar) {
        let (size, word) = (self.element.bytes(), value.to_bits(self.element).to_le_bytes());
        self.bytes_mut()[offset * size..][..size].copy_from_slice(&word[..size]);
    }
}

/// Buffers are equal when their types, shapes and bits are.
impl PartialEq for Buffer {
    fn eq(&self, other: &Buffer) -> bool {
        self.element == other.element && self.shape == other.shape && self.bytes() == other.bytes()
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = self.shape.iter().map(|range| format!("{}..={}", range.min, range.max())).format(", ");
        let first = (0..self.len().min(16)).map(|offset| self.get(offset)).format(", ");
        write!(f, "{}[{shape}] {{{first}{}}}", self.element, if self.len() > 16 { ", ..." } else { "" })
    }
}
