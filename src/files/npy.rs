//! NumPy arrays. Their axes are a buffer's dimensions in reverse.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use bytemuck::{CheckedBitPattern, NoUninit};
use loopwright_core::ir::{Kind, Type};
use loopwright_core::runtime::{Buffer, Range};
use npyz::{AutoSerialize, DType, Deserialize, NpyFile, Order, TypeChar, WriteOptions, WriterBuilder};

use super::Wanted;

/// Calls a generic function with the Rust type that stands for `$element`.
macro_rules! typed {
    ($element:expr, $function:ident $arguments:tt) => {
        match $element {
            Type::BOOL => $function::<bool> $arguments,
            Type::U8 => $function::<u8> $arguments,
            Type::U16 => $function::<u16> $arguments,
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

pub fn decode(file: impl Read, wanted: Wanted) -> Result<Buffer> {
    let array = NpyFile::new(file).context("it is not a NumPy array")?;
    let (element, dtype) = (element_of(&array.dtype()), array.dtype());
    ensure!(
        element == Some(wanted.element),
        "it holds {}, but the input is {}\n  help: save the array after `astype(\"{}\")`",
        element.map_or_else(|| dtype.descr(), |element| element.to_string()),
        wanted.element,
        numpy_name(wanted.element)
    );
    ensure!(
        array.shape().len() == wanted.dimensions,
        "its shape is {:?}, but the input has {} dimensions",
        array.shape(),
        wanted.dimensions
    );
    typed!(wanted.element, read_elements(array, wanted.element))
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

fn numpy_name(element: Type) -> String {
    match element.kind {
        _ if element.is_bool() => "bool".into(),
        Kind::Int => format!("int{}", element.bits),
        Kind::UInt => format!("uint{}", element.bits),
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
