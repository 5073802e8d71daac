//! Memory that a caller owns.

use std::iter::zip;
use std::marker::PhantomData;

use loopwright_core::ir::{self, Range, Type};

use super::buffer::narrow;
use super::error::require;
use crate::{Buffer, Element, Error, Result};

/// An array that a [`Call`](crate::Call) reads or writes where it lies. Its first dimension is innermost.
#[derive(Debug)]
pub struct View<'a> {
    pub(super) address: usize,
    /// None where the caller vouches for the type.
    element: Option<Type>,
    element_bytes: usize,
    pub(super) extents: Vec<i32>,
    /// In elements.
    pub(super) strides: Vec<i32>,
    pub(super) is_writable: bool,
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> View<'a> {
    /// Of dense `values`, for an input.
    pub fn new<T: Element>(extents: &[usize], values: &'a [T]) -> Result<View<'a>> {
        View::dense(extents, values.as_ptr(), values.len(), false)
    }

    /// Likewise, for an output.
    pub fn new_mut<T: Element>(extents: &[usize], values: &'a mut [T]) -> Result<View<'a>> {
        View::dense(extents, values.as_mut_ptr(), values.len(), true)
    }

    fn dense<T: Element>(
        extents: &[usize],
        start: *const T,
        length: usize,
        is_writable: bool,
    ) -> Result<View<'a>> {
        let (mut strides, mut step) = (Vec::new(), size_of::<T>());
        for &extent in extents {
            strides.push(step as isize);
            step = step.saturating_mul(extent);
        }
        require!(step / size_of::<T>() == length, "{length} elements cannot fill a buffer of {extents:?}");
        // SAFETY: the slice has all of these elements, and is borrowed for as long as the view lasts.
        let view =
            unsafe { View::from_raw_parts(start.cast(), size_of::<T>(), extents, &strides, is_writable) }?;
        Ok(View { element: Some(T::TYPE), ..view.expect("a slice is dense and aligned") })
    }

    /// `strides` are in bytes. The result is none for a layout that needs a dense copy: code runs on aligned elements
    /// and contiguous rows, where each dimension steps forwards over all those before it, by less than 2³¹ in all.
    ///
    /// # Safety
    /// The elements must be of the type that the pipeline declares, and last as long as the view. No other view of the
    /// same call may overlap one that is written.
    pub unsafe fn from_raw_parts(
        address: *const u8,
        element_bytes: usize,
        extents: &[usize],
        strides: &[isize],
        is_writable: bool,
    ) -> Result<Option<View<'a>>> {
        let (extents, address) = (narrow(extents)?, address as usize);
        let count = extents.iter().try_fold(1_i32, |count, &extent| count.checked_mul(extent));
        require!(count.is_some(), "an array of {extents:?} is above the limit of {} elements", i32::MAX);
        let steps = steps(&extents, strides, element_bytes as isize)
            .filter(|_| address.is_multiple_of(element_bytes));
        let memory = PhantomData;
        Ok(steps.map(|strides| View {
            address,
            element: None,
            element_bytes,
            extents,
            strides,
            is_writable,
            memory,
        }))
    }

    /// A dense copy, whose elements are of the type `element`.
    pub(super) fn to_buffer(&self, name: &str, element: Type) -> Result<Buffer> {
        self.check(name, element)?;
        let shape: Vec<Range> = self.extents.iter().copied().map(Range::from_zero).collect();
        let mut buffer = ir::Buffer::new(element, &shape).map_err(Error::new)?;
        let row_bytes = self.extents.first().map_or(1, |&extent| extent.max(1) as usize) * self.element_bytes;
        for (mut row, bytes) in buffer.bytes_mut().chunks_mut(row_bytes).enumerate() {
            let mut offset = 0;
            for (&extent, &stride) in zip(&self.extents, &self.strides).skip(1) {
                offset += row % extent as usize * stride as usize;
                row /= extent as usize;
            }
            let start = (self.address + offset * self.element_bytes) as *const u8;
            // SAFETY: this is one of the view's rows, which are contiguous.
            bytes.copy_from_slice(unsafe { std::slice::from_raw_parts(start, row_bytes) });
        }
        Ok(Buffer(buffer))
    }

    pub(super) fn check(&self, name: &str, element: Type) -> Result<()> {
        require!(
            self.element_bytes == element.bytes() && self.element.is_none_or(|own| own == element),
            "`{name}` is {element}, but was given {}",
            self.element
                .map_or_else(|| format!("elements of {} bytes", self.element_bytes), |own| own.to_string())
        );
        Ok(())
    }
}

/// The strides in elements, if code can use them. That of a dimension which is never stepped along means nothing.
fn steps(extents: &[i32], strides: &[isize], element_bytes: isize) -> Option<Vec<i32>> {
    let (mut steps, mut inside, is_empty) = (Vec::with_capacity(extents.len()), 1, extents.contains(&0));
    for (&extent, &stride) in zip(extents, strides) {
        let step = match extent {
            _ if is_empty || extent == 1 => inside,
            _ if stride % element_bytes != 0 => return None,
            _ => i32::try_from(stride / element_bytes).ok()?,
        };
        if step < inside || (steps.is_empty() && step != 1) {
            return None;
        }
        steps.push(step);
        inside = step.checked_mul(extent)?;
    }
    Some(steps)
}

#[cfg(test)]
mod tests {
    use super::steps;

    #[test]
    fn only_rows_that_run_forwards_are_used_where_they_lie() {
        assert_eq!(steps(&[3, 5], &[4, 40], 4), Some(vec![1, 10]));
        assert_eq!(steps(&[1, 5, 1], &[-77, 12, 0], 4), Some(vec![1, 3, 15]));
        for strides in [[8, 40], [4, -12], [4, 0], [4, 8], [4, 13], [20, 4], [4, 1 << 32]] {
            assert_eq!(steps(&[3, 5], &strides, 4), None, "{strides:?}");
        }
    }
}
