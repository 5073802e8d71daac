//! TIFF, which alone has pages, any number of bands, and samples of any type.

use std::io::{Cursor, Read, Seek};

use anyhow::{Context, Result, bail, ensure};
use image::metadata::Orientation;
use itertools::Itertools;
use loopwright_core::ir::{Buffer, Kind, Type};
use oxiarc_tiff::{
    ColorType, Decoder, Encoder, ExtraSamples, ImageInfo, ImageSpec, Limits,
    PhotometricInterpretation as Model, SampleFormat, Samples, Tag, colour,
};

use super::{LARGEST, LEVEL_TYPES, Picture, check_size};
use crate::files::axes::{CHANNEL, PAGE};
use crate::files::grid::{Grid, INTERLEAVED, Point, tabulate};

const MOST_PAGES: usize = 1 << 16;

/// The bits of `NewSubfileType` for a thumbnail or a level of a pyramid, and for a mask.
const NOT_A_PAGE: u32 = 0b101;

/// The tag of a volume that is stored as one page.
const IMAGE_DEPTH: u16 = 32997;

pub(super) fn decode(file: impl Read + Seek) -> Result<Picture> {
    let limits = Limits::default()
        .with_max_image_bytes(LARGEST)
        .with_decoding_buffer_size(LARGEST)
        .with_intermediate_buffer_size(LARGEST)
        .with_max_ifds(MOST_PAGES);
    let mut decoder = Decoder::new(file)?.with_limits(limits);
    let pages = pages(&mut decoder)?;
    decoder.seek_to_image(*pages.first().context("it has only a preview")?)?;
    let first = decoder.info()?.clone();
    ensure!(
        slices(&mut decoder)? <= pages.len() as u64,
        "it is a stack without a page for each slice\n  help: save it with one, or as a .npy file"
    );
    let bytes = [first.samples_per_pixel.into(), first.width.into(), first.height.into(), pages.len() as u64];
    check_size(bytes.into_iter().fold(decoder.sample_type()?.byte_width() as u64, u64::saturating_mul))?;

    let (mut bytes, mut element) = (Vec::new(), Type::U8);
    for &page in &pages {
        decoder.seek_to_image(page)?;
        let info = decoder.info()?.clone();
        ensure!(
            is_alike(&info, &first),
            "its pages differ in size or kind\n  help: save the one that you need"
        );
        let mut samples = decoder.read_image()?;
        if is_expanded(&info) {
            samples = Samples::U8(colour::to_rgb8(&info, &samples)?);
        } else if let Some(floats) = samples.f16_to_f32() {
            samples = Samples::F32(floats);
        }
        let ty = samples.sample_type();
        let kind = if ty.is_float() {
            Kind::Float
        } else if ty.is_signed_int() {
            Kind::Int
        } else {
            Kind::UInt
        };
        element = Type::new(kind, 8 * ty.byte_width() as u8);
        bytes.extend(samples.to_native_bytes());
    }
    let extents = [first.samples_per_pixel.into(), first.width as usize, first.height as usize, pages.len()];
    let orientation = Orientation::from_exif(first.orientation.to_u16() as u8);
    Ok(interpret(&first, element, bytes, extents)?.upright(orientation.unwrap_or(Orientation::NoTransforms)))
}

fn pages(decoder: &mut Decoder<impl Read + Seek>) -> Result<Vec<usize>> {
    let mut pages = Vec::new();
    for index in 0..decoder.image_count()? {
        decoder.seek_to_image(index)?;
        if decoder.get_tag_u32(Tag::NewSubfileType)?.unwrap_or(0) & NOT_A_PAGE == 0 {
            pages.push(index);
        }
    }
    Ok(pages)
}

/// How many the current page claims to stand for, by its depth or by ImageJ's description.
fn slices(decoder: &mut Decoder<impl Read + Seek>) -> Result<u64> {
    let depth = decoder.find_tag_raw(IMAGE_DEPTH)?.and_then(|depth| depth.first_u64());
    let description =
        decoder.get_tag_ascii(Tag::ImageDescription).ok().flatten().filter(|it| it.starts_with("ImageJ="));
    let images =
        description.and_then(|text| text.lines().find_map(|line| line.strip_prefix("images=")?.parse().ok()));
    Ok(depth.or(images).unwrap_or(1))
}

fn is_alike(a: &ImageInfo, b: &ImageInfo) -> bool {
    (a.width, a.height, a.photometric, a.orientation) == (b.width, b.height, b.photometric, b.orientation)
        && (&a.bits_per_sample, &a.sample_format, &a.extra_samples)
            == (&b.bits_per_sample, &b.sample_format, &b.extra_samples)
}

/// Whether the library turns these samples into 8-bit RGB.
fn is_expanded(info: &ImageInfo) -> bool {
    matches!(info.photometric, Model::Palette | Model::YCbCr | Model::CieLab | Model::IccLab)
}

/// Says what the channels mean.
fn interpret(info: &ImageInfo, element: Type, bytes: Vec<u8>, mut extents: Point) -> Result<Picture> {
    let stored = match info.photometric {
        Model::BlackIsZero | Model::WhiteIsZero | Model::ColorFilterArray | Model::Palette => 1,
        Model::Rgb | Model::YCbCr | Model::CieLab | Model::IccLab => 3,
        Model::Separated => 4,
        other => bail!("its colour model, {other:?}, is not supported\n  help: save it as gray or RGB"),
    };
    ensure!(
        info.bits_per_sample.iter().all_equal(),
        "its channels differ in depth\n  help: save it with one depth"
    );
    let extras =
        extents[CHANNEL].checked_sub(stored).context("it has too few channels for its colour model")?;
    if is_expanded(info) {
        ensure!(
            extras == 0,
            "it has extra channels beside {:?} colours\n  help: save it as RGBA",
            info.photometric
        );
        extents[CHANNEL] = 3;
        return Ok(Picture::ordinary(element, bytes, extents));
    }
    let is_alpha = |extra: &ExtraSamples| {
        matches!(extra, ExtraSamples::AssociatedAlpha | ExtraSamples::UnassociatedAlpha)
    };
    let alpha = info.extra_samples.iter().take(extras).position(is_alpha);
    let is_premultiplied =
        alpha.is_some_and(|alpha| info.extra_samples[alpha] == ExtraSamples::AssociatedAlpha);
    let white = if element.is_float() { 1.0 } else { f64::from(info.bits_per_sample[0]).exp2() - 1.0 };
    let mut picture = Picture {
        grid: Grid::new(element, bytes, &INTERLEAVED, extents),
        white: LEVEL_TYPES.contains(&element).then_some(white),
        colors: stored.min(3),
        alpha: alpha.map(|alpha| stored.min(3) + alpha),
    };
    if !is_premultiplied && !matches!(info.photometric, Model::WhiteIsZero | Model::Separated) {
        return Ok(picture);
    }

    // Ink becomes light, and alpha straight.
    ensure!(picture.white.is_some(), "its {element} samples have no white to invert or divide them by");
    extents[CHANNEL] = picture.colors + extras;
    let levels = tabulate(Type::F32, &INTERLEAVED, extents, |[channel, x, y, page]| {
        let level = |channel| picture.grid.get([channel, x, y, page]) / white;
        let opacity = alpha.filter(|_| is_premultiplied).map_or(1.0, |alpha| level(stored + alpha));
        let straight = |channel| match level(channel) / opacity {
            _ if opacity == 0.0 => 0.0,
            color if element.is_float() => color,
            color => color.min(1.0),
        };
        match info.photometric {
            _ if channel >= picture.colors => level(channel - picture.colors + stored),
            Model::WhiteIsZero => 1.0 - straight(channel),
            Model::Separated => (1.0 - straight(channel)) * (1.0 - straight(3)),
            _ => straight(channel),
        }
    })?;
    picture.grid = Grid::new(Type::F32, levels.bytes().to_vec(), &INTERLEAVED, extents);
    Ok(Picture { white: Some(1.0), ..picture })
}

/// `samples` are interleaved, and have these `extents`.
pub(super) fn encode(samples: &Buffer, extents: Point) -> Result<Vec<u8>> {
    let ([channels, width, height, _], element) = (extents, samples.element());
    let color = match channels {
        1 => ColorType::Gray(element.bits),
        3 => ColorType::Rgb(element.bits),
        4 => ColorType::Rgba(element.bits),
        _ => ColorType::Multiband { bit_depth: element.bits, num_samples: channels.try_into()? },
    };
    let format = if element.is_signed() { SampleFormat::Int } else { SampleFormat::Uint };
    let spec = ImageSpec::new(width as u32, height as u32, color).with_sample_format(format);
    let mut file = Cursor::new(Vec::new());
    let mut encoder = Encoder::new(&mut file)?;
    for page in samples.bytes().chunks(samples.bytes().len() / extents[PAGE]) {
        encoder.write_image(&spec, page)?;
    }
    encoder.finish()?;
    Ok(file.into_inner())
}
