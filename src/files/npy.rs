//! NumPy arrays. Their axes are a buffer's dimensions in reverse.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::{CheckedBitPattern, NoUninit};
use itertools::Itertools;
use loopwright_core::ir::{Buffer, Kind, Range, Type};
use npyz::{AutoSerialize, DType, Deserialize, NpyFile, Order, TypeChar, WriteOptions, WriterBuilder};

use super::axes::{Declared, Dim};

/// Calls a generic function with the Rust type that stands for `$element`.
macro_rules! typed {
    ($element:expr, $function:ident $arguments:tt) => {
        match $element {
            Type::BOOL => $function::<bool> $arguments,
            Type::U8 => $function::<u8> $arguments,
            Type::F16 => $function::<half::f16> $arguments,
            Type::U16 | Type::BF16 => $function::<u16> $arguments,
            Type::U32 => $function::<u32> $arguments,
            Type::U64 => $function::<u64> $arguments,
            Type::I8 => $function::<i8> $arguments,
            Type::I16 => $function::<i16> $arguments,
            Type::I32 => $function::<i32> $arguments,
            Type::I64 => $function::<i64> $arguments,
            Type::F32 => $function::<f32> $arguments,
            _ => $function::<f64> $arguments,
        }
    };
}

pub fn decode(file: impl Read, input: &Declared) -> Result<Buffer> {
    let array = NpyFile::new(file).context("it is not a NumPy array")?;
    let (element, dtype) = (element_of(&array.dtype()), array.dtype());
    // NumPy has no bf16.
    let is_bits = input.element == Type::BF16;
    ensure!(
        !is_bits || element == Some(Type::U16),
        "a bf16 input takes the bits of its elements\n  help: save the array after `view(\"uint16\")`"
    );
    ensure!(
        is_bits || element == Some(input.element),
        "it holds {}, but the input is {}\n  help: save the array after `astype(\"{}\")`",
        element.map_or_else(|| dtype.descr(), |element| element.to_string()),
        input.element,
        numpy_name(input.element)
    );
    ensure!(
        array.shape().len() == input.dims.len(),
        "its shape is {:?}, but the input has {} dimensions",
        array.shape(),
        input.dims.len()
    );
    typed!(input.element, read_elements(array, input.element))
}

/// People often save axes in another order than they declare. That is an error where it breaks a pinned extent,
/// and a doubt where it leaves three or four columns of many channels.
pub fn check_order(extents: &[i32], input: &Declared) -> Result<Option<String>> {
    let dims = || input.dims.iter().zip(extents.iter().copied());
    let report = |dim: &Dim, extent: i32| {
        format!(
            "its shape ({}) gives `{}` an extent of {extent}, since {input} is innermost first and means the shape ({})\n  \
             help: transpose the array, or declare its axes from the last to the first: `[c, x, y]` for the shape (y, x, c)",
            extents.iter().rev().format(", "),
            dim.label,
            input.dims.iter().rev().map(|dim| dim.label).format(", ")
        )
    };
    let is_misplaced =
        |&(dim, extent): &(&Dim, i32)| dim.pinned.is_some_and(|it| it != extent && extents.contains(&it));
    if let Some((dim, extent)) = dims().find(is_misplaced) {
        bail!("`{}` is pinned to {}, but {}", dim.label, dim.pinned.unwrap_or_default(), report(dim, extent));
    }
    let is_picture = extents.len() == 3 && extents.iter().filter(|&&extent| extent > 4).count() == 2;
    let has_colors = is_picture && [extents[0], extents[2]].iter().any(|extent| (3..=4).contains(extent));
    let crowded = dims().find(|(dim, extent)| dim.is_called_channel() && dim.pinned.is_none() && *extent > 4);
    Ok(crowded.filter(|_| has_colors).map(|(dim, extent)| report(dim, extent)))
}

fn element_of(dtype: &DType) -> Option<Type> {
    let DType::Plain(plain) = dtype else { return None };
    let kind = match plain.type_char() {
        TypeChar::Bool => return Some(Type::BOOL),
        TypeChar::Int => Kind::Int,
        TypeChar::Uint => Kind::UInt,
        TypeChar::Float => Kind::Float,
        _ => return None,
    };
    Some(Type::new(kind, (plain.size_field() * 8).try_into().ok()?))
}

pub fn numpy_name(element: Type) -> String {
    match element.kind {
        _ if element.is_bool() => "bool".into(),
        Kind::Int => format!("int{}", element.bits),
        Kind::UInt | Kind::BFloat => format!("uint{}", element.bits),
        Kind::Float => format!("float{}", element.bits),
    }
}

fn read_elements<T: Deserialize + NoUninit>(array: NpyFile<impl Read>, element: Type) -> Result<Buffer> {
    let extents = array.shape().iter().rev().map(|&extent| i32::try_from(extent).map(Range::from_zero));
    let shape = extents.collect::<Result<Vec<_>, _>>().context("an axis is longer than 2147483647")?;
    let (order, strides) = (array.order(), array.strides().to_vec());
    // Reading first means that a header cannot claim memory that the file does not fill.
    let mut values: Vec<T> = array.into_vec().context("its data is damaged or cut short")?;
    let mut buffer = Buffer::new(element, &shape)?;
    if order == Order::Fortran {
        let position = |offset| -> u64 {
            buffer
                .coordinates(offset)
                .iter()
                .rev()
                .zip(&strides)
                .map(|(&at, stride)| at as u64 * stride)
                .sum()
        };
        values = (0..buffer.len()).map(|offset| values[position(offset) as usize]).collect();
    }
    buffer.bytes_mut().copy_from_slice(bytemuck::cast_slice(&values));
    Ok(buffer)
}

pub fn encode(buffer: &Buffer) -> Result<Vec<u8>> {
    typed!(buffer.element(), write_elements(buffer))
}

fn write_elements<T: AutoSerialize + CheckedBitPattern>(buffer: &Buffer) -> Result<Vec<u8>> {
    let shape: Vec<u64> = buffer.shape().iter().rev().map(|range| range.extent as u64).collect();
    let mut file = Vec::new();
    let mut writer = WriteOptions::<T>::new().default_dtype().shape(&shape).writer(&mut file).begin_nd()?;
    writer.extend(bytemuck::checked::cast_slice(buffer.bytes()).iter().copied())?;
    writer.finish()?;
    Ok(file)
}
