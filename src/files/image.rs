//! PNG, JPEG and TIFF. Gray pictures are `[x, y]`, and others `[x, y, c]` with one plane per channel.

use std::io::{BufRead, Cursor, Seek};

use anyhow::{Result, bail, ensure};
use image::codecs::jpeg::JpegEncoder;
use image::{ColorType, DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};
use loopwright_core::ir::Type;
use loopwright_core::runtime::{Buffer, Element, Range};

use super::Wanted;

/// The types that have a white: their greatest value, or 1 for floats.
const SAMPLE_TYPES: [Type; 4] = [Type::U8, Type::U16, Type::F32, Type::F64];

const JPEG_QUALITY: u8 = 95;

pub fn decode(format: ImageFormat, file: impl BufRead + Seek, wanted: Wanted) -> Result<Buffer> {
    let picture = upright_picture(format, file)?;
    let color = picture.color();
    ensure!(
        SAMPLE_TYPES.contains(&wanted.element),
        "its {} samples convert to u8, u16, f32 or f64, but the input is {}\n  help: give a .npy file",
        sample_type(color),
        wanted.element
    );
    let channels = match (wanted.dimensions, wanted.channels) {
        (2, _) => 1,
        (3, Some(channels @ 1..=4)) => channels,
        (3, _) => color.channel_count().into(),
        (other, _) => {
            bail!("an image has 2 or 3 dimensions, but the input has {other}\n  help: give a .npy file")
        }
    };
    // An f32 holds every 8-bit and 16-bit level exactly enough to round back to it.
    let samples = match channels {
        1 => picture.to_luma32f().into_raw(),
        2 => picture.to_luma_alpha32f().into_raw(),
        3 => picture.to_rgb32f().into_raw(),
        _ => picture.to_rgba32f().into_raw(),
    };
    let extents = [picture.width().try_into()?, picture.height().try_into()?, channels];
    let extents = &extents[..wanted.dimensions];
    match wanted.element {
        Type::U8 => planar(extents, &samples, to_u8),
        Type::U16 => planar(extents, &samples, to_u16),
        Type::F32 => planar(extents, &samples, |sample| sample),
        _ => planar(extents, &samples, f64::from),
    }
}

/// Decodes a picture and turns it as its EXIF orientation says.
fn upright_picture(format: ImageFormat, file: impl BufRead + Seek) -> Result<DynamicImage> {
    let mut decoder = ImageReader::with_format(file, format).with_guessed_format()?.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

fn sample_type(color: ColorType) -> Type {
    match color.bytes_per_pixel() / color.channel_count() {
        1 => Type::U8,
        2 => Type::U16,
        _ => Type::F32,
    }
}

fn planar<T: Element>(extents: &[i32], samples: &[f32], convert: impl Fn(f32) -> T) -> Result<Buffer> {
    let channels = extents.get(2).map_or(1, |&channels| channels as usize);
    let planes = (0..channels).flat_map(|channel| samples.iter().skip(channel).step_by(channels));
    Ok(Buffer::from_slice(extents, &planes.map(|&sample| convert(sample)).collect::<Vec<T>>())?)
}

fn to_u8(sample: f32) -> u8 {
    (sample * 255.0).round() as u8
}

fn to_u16(sample: f32) -> u16 {
    (sample * 65535.0).round() as u16
}

pub fn check(format: ImageFormat, element: Type, shape: &[Range]) -> Result<()> {
    let help = "  help: write a .npy file, which holds any buffer";
    ensure!(
        SAMPLE_TYPES.contains(&element) || element.is_bool(),
        "an image holds u8, u16, f32, f64 or bool, but the output is {element}\n{help}"
    );
    let (width, height, channels) = match shape {
        [x, y] => (x.extent, y.extent, 1),
        [x, y, c] => (x.extent, y.extent, c.extent),
        _ => bail!("an image has 2 or 3 dimensions, but the output has {}\n{help}", shape.len()),
    };
    ensure!(
        (1..=4).contains(&channels),
        "an image has 1 to 4 channels, but the output has {channels}\n{help}"
    );
    let longest = if format == ImageFormat::Jpeg { u16::MAX.into() } else { i32::MAX };
    ensure!(
        width.min(height) >= 1 && width.max(height) <= longest,
        "a side of this image has 1 to {longest} pixels, but the output is {width}x{height}\n{help}"
    );
    Ok(())
}

pub fn encode(format: ImageFormat, buffer: &Buffer) -> Result<Vec<u8>> {
    let (element, shape) = (buffer.element(), buffer.shape());
    check(format, element, shape)?;
    let (width, height) = (shape[0].extent as u32, shape[1].extent as u32);
    let pixels = width as usize * height as usize;
    // JPEG has no alpha, and the TIFF encoder has none beside gray.
    let (planes, narrow, wide): (&[usize], _, _) = match (format, buffer.len() / pixels) {
        (_, 1) | (ImageFormat::Jpeg, 2) => (&[0], ColorType::L8, ColorType::L16),
        (ImageFormat::Tiff, 2) => (&[0, 0, 0, 1], ColorType::Rgba8, ColorType::Rgba16),
        (_, 2) => (&[0, 1], ColorType::La8, ColorType::La16),
        (_, 3) | (ImageFormat::Jpeg, _) => (&[0, 1, 2], ColorType::Rgb8, ColorType::Rgb16),
        _ => (&[0, 1, 2, 3], ColorType::Rgba8, ColorType::Rgba16),
    };
    let white = if element.is_float() { 1.0 } else { element.max_value() as f64 };
    let samples = (0..pixels)
        .flat_map(|pixel| planes.iter().map(move |plane| plane * pixels + pixel))
        .map(|offset| (buffer.get(offset).to_f64() / white) as f32);
    let (bytes, color): (Vec<u8>, _) = if element.bytes() == 1 || format == ImageFormat::Jpeg {
        (samples.map(to_u8).collect(), narrow)
    } else {
        (samples.flat_map(|sample| to_u16(sample).to_ne_bytes()).collect(), wide)
    };
    let mut file = Cursor::new(Vec::new());
    if format == ImageFormat::Jpeg {
        JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY).encode(&bytes, width, height, color.into())?;
    } else {
        image::write_buffer_with_format(&mut file, &bytes, width, height, color, format)?;
    }
    Ok(file.into_inner())
}
