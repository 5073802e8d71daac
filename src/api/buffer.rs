//! Arrays that pipelines read and write.

use std::fmt;
use std::ops::Index;

use indexmap::IndexMap;
use loopwright_core::ir::{self, Range, Type};

use super::error::require;
use crate::{Error, Result};

/// A type of value that a pipeline computes with: `bool`, an integer of 8 to 64 bits, `f32` or `f64`.
/// Buffers may also hold the `f16` and the `bf16` of the `half` crate.
pub trait Element: sealed::Stored {}

pub(crate) mod sealed {
    use bytemuck::{CheckedBitPattern, NoUninit};
    use loopwright_core::ir::{Scalar, Type};

    pub trait Stored: NoUninit + CheckedBitPattern {
        const TYPE: Type;

        fn scalar(self) -> Scalar;
    }
}

macro_rules! elements {
    ($kind:ident: $($rust:ty => $ty:ident),*) => {$(
        impl Element for $rust {}

        impl sealed::Stored for $rust {
            const TYPE: Type = Type::$ty;

            fn scalar(self) -> loopwright_core::ir::Scalar {
                loopwright_core::ir::Scalar::$kind(self.into())
            }
        }
    )*};
}

elements!(Int: bool => BOOL, u8 => U8, u16 => U16, u32 => U32, u64 => U64, i8 => I8, i16 => I16, i32 => I32, i64 => I64);
elements!(Float: f32 => F32, f64 => F64, half::f16 => F16, half::bf16 => BF16);

/// The value of a parameter. Any [`Element`] converts to one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number(pub(crate) ir::Scalar);

impl<T: Element> From<T> for Number {
    fn from(value: T) -> Number {
        Number(value.scalar())
    }
}

/// A dense array whose first dimension is innermost.
#[derive(Clone, PartialEq)]
pub struct Buffer(pub(crate) ir::Buffer);

impl Buffer {
    /// A copy of `values`, which must have as many elements as the product of `extents`.
    pub fn new<T: Element>(extents: &[usize], values: &[T]) -> Result<Buffer> {
        let shape: Vec<Range> = narrow(extents)?.into_iter().map(Range::from_zero).collect();
        let wanted = extents.iter().fold(1_usize, |length, &extent| length.saturating_mul(extent));
        require!(values.len() == wanted, "{} elements cannot fill a buffer of {extents:?}", values.len());
        let mut buffer = ir::Buffer::new(T::TYPE, &shape).map_err(Error::new)?;
        buffer.bytes_mut().copy_from_slice(bytemuck::cast_slice(values));
        Ok(Buffer(buffer))
    }

    /// The extent of each dimension, innermost first.
    pub fn extents(&self) -> Vec<usize> {
        self.0.shape().iter().map(|range| range.extent as usize).collect()
    }

    /// The elements, if they are `T`s.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        (self.0.element() == T::TYPE).then(|| bytemuck::checked::cast_slice(self.0.bytes()))
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(crate) fn narrow(extents: &[usize]) -> Result<Vec<i32>> {
    let longest = extents.iter().copied().max().unwrap_or(0);
    require!(i32::try_from(longest).is_ok(), "the extent {longest} is above the limit of {}", i32::MAX);
    Ok(extents.iter().map(|&extent| extent as i32).collect())
}

/// What a run computed, by name. The elements of a tuple `f` are `f.0`, `f.1` and so on.
#[derive(Clone, Debug, PartialEq)]
pub struct Outputs(pub(crate) IndexMap<String, Buffer>);

impl Outputs {
    /// The output called `name`. Indexing does the same, and panics if there is none.
    pub fn get(&self, name: &str) -> Option<&Buffer> {
        self.0.get(name)
    }

    /// Takes an output out, to hand it to another pipeline without a copy.
    pub fn remove(&mut self, name: &str) -> Option<Buffer> {
        self.0.shift_remove(name)
    }
}

impl Index<&str> for Outputs {
    type Output = Buffer;

    fn index(&self, name: &str) -> &Buffer {
        self.get(name).unwrap_or_else(|| panic!("there is no output `{name}`"))
    }
}
