//! Hands a file to the library that decodes its format.

use std::fs::File;
use std::io::{BufReader, Read};

use anyhow::{Context, Result, anyhow, ensure};
use image::codecs::png::PngDecoder;
use image::codecs::webp::WebPDecoder;
use image::metadata::Orientation;
use image::{ImageDecoder, ImageFormat, ImageReader};
use loopwright_core::ir::Type;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{Picture, check_size, tiff};

const ANIMATED: &str = "it is an animation\n  help: save one frame, or all as the pages of a TIFF file";

/// `named` is the format of the file's extension, which its first bytes overrule.
pub(super) fn picture(named: ImageFormat, file: BufReader<File>) -> Result<Picture> {
    let reader = ImageReader::with_format(file, named).with_guessed_format()?;
    let (format, file) = (reader.format().unwrap_or(named), reader.into_inner());
    match format {
        ImageFormat::Jpeg => jpeg(file),
        // The errors of this library repeat their causes.
        ImageFormat::Tiff => tiff::decode(file).map_err(|error| anyhow!("{error}")),
        ImageFormat::Png => {
            let decoder = PngDecoder::new(file)?;
            ensure!(!decoder.is_apng()?, ANIMATED);
            still(decoder)
        }
        ImageFormat::WebP => {
            let decoder = WebPDecoder::new(file)?;
            ensure!(!decoder.has_animation(), ANIMATED);
            still(decoder)
        }
        format => still(ImageReader::with_format(file, format).into_decoder()?),
    }
}

fn still(mut decoder: impl ImageDecoder) -> Result<Picture> {
    check_size(decoder.total_bytes())?;
    let (color, (width, height), orientation) =
        (decoder.color_type(), decoder.dimensions(), decoder.orientation()?);
    let element = match color.bytes_per_pixel() / color.channel_count() {
        1 => Type::U8,
        2 => Type::U16,
        _ => Type::F32,
    };
    let mut samples = vec![0; decoder.total_bytes() as usize];
    decoder.read_image(&mut samples).context("its data is damaged or cut short")?;
    let extents = [color.channel_count().into(), width as usize, height as usize, 1];
    Ok(Picture::ordinary(element, samples, extents).upright(orientation))
}

/// Unless it is strict, which `image` cannot ask for, the decoder fills in what a file lacks. Stray bytes between
/// headers lose nothing.
fn jpeg(mut file: impl Read) -> Result<Picture> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let options =
        DecoderOptions::default().set_strict_mode(false).set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers().context("its header is damaged")?;
    let color = decoder.input_colorspace().filter(|&it| it == ColorSpace::Luma).unwrap_or(ColorSpace::RGB);
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(color));
    let (width, height) = decoder.dimensions().context("its header has no size")?;
    check_size((width * height * color.num_components()) as u64)?;
    let samples = decoder.decode().context("its data is damaged or cut short")?;
    let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    let picture = Picture::ordinary(Type::U8, samples, [color.num_components(), width, height, 1]);
    Ok(picture.upright(orientation.unwrap_or(Orientation::NoTransforms)))
}
