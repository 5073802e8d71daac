//! Fits an output to what a format holds.

use std::io::Cursor;

use anyhow::{Result, ensure};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::pnm::{GraymapHeader, PixmapHeader, PnmEncoder, PnmHeader, SampleEncoding};
use image::{ColorType, ImageEncoder, ImageFormat};
use loopwright_core::ir::{Buffer, Range, Type};

use super::{LEVEL_TYPES, tiff, white};
use crate::files::axes::{Declared, Layout, is_few};
use crate::files::grid::{self, Grid, INTERLEAVED, tabulate};

const JPEG_QUALITY: u8 = 95;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Container {
    Png,
    Jpeg,
    Tiff,
    WebP,
    Bmp,
    Pbm,
    Pgm,
    Ppm,
    /// PGM or PPM, as the channels need.
    Pnm,
    Pam,
}

use Container::*;

impl Container {
    pub(super) fn format(self) -> ImageFormat {
        match self {
            Png => ImageFormat::Png,
            Jpeg => ImageFormat::Jpeg,
            Tiff => ImageFormat::Tiff,
            WebP => ImageFormat::WebP,
            Bmp => ImageFormat::Bmp,
            Pbm | Pgm | Ppm | Pnm | Pam => ImageFormat::Pnm,
        }
    }

    fn longest_side(self) -> usize {
        match self {
            Jpeg => u16::MAX.into(),
            WebP => 1 << 14,
            _ => i32::MAX as usize,
        }
    }

    /// Whether its encoder takes more than 8 bits.
    fn is_deep(self, channels: usize) -> bool {
        matches!((self, channels), (Png | Tiff | Pam, _) | (Pgm | Pnm, 1))
    }

    /// The output's channel for each of the file's. Some formats have no alpha, or none beside gray.
    fn channels(self, given: usize) -> Vec<usize> {
        match (self, given) {
            (Ppm, 1 | 2) => vec![0; 3],
            (Jpeg | Pgm | Pnm, 2) => vec![0],
            (Jpeg | Ppm | Pnm, 4) => vec![0, 1, 2],
            (Tiff | Bmp, 2) => vec![0, 0, 0, 1],
            _ => (0..given).collect(),
        }
    }
}

/// How an output that was found to fit is written.
#[derive(Debug)]
pub struct Encoding {
    container: Container,
    layout: Layout,
}

impl Encoding {
    pub fn new(container: Container, output: &Declared, shape: &[Range]) -> Result<Encoding> {
        let (help, element) = ("  help: write a .npy file, which holds any buffer", output.element);
        let is_tiff = container == Tiff;
        ensure!(container != Pbm, "PBM files are only read\n  help: write a .pgm or a .png file");
        ensure!(
            is_tiff || LEVEL_TYPES.contains(&element) || element.is_bool(),
            "an image other than TIFF holds u8, u16, f32, f64 or bool, but the output is {element}\n{help}"
        );
        ensure!(
            (2..=4).contains(&shape.len()),
            "an image has 2 to 4 dimensions, but the output has {}\n{help}",
            shape.len()
        );
        let layout = output.picture_layout(|dim| {
            is_tiff && !dim.is_called_channel() && (dim.is_called_page() || !is_few(dim.likely))
        })?;
        let [channels, width, height, pages] = grid::extents(shape, &layout);
        let (most, longest) = (if is_tiff { u16::MAX.into() } else { 4 }, container.longest_side());
        ensure!(
            (1..=most).contains(&channels),
            "this image has 1 to {most} channels, but the output {output} has {channels}\n{help}"
        );
        ensure!(container != Pgm || channels < 3, "a PGM file is gray\n  help: write a .ppm file");
        ensure!(
            pages == 1 || is_tiff && pages > 1,
            "the output has {pages} pages, and only TIFF holds several\n{help}"
        );
        ensure!(
            width.min(height) >= 1 && width.max(height) <= longest,
            "a side of this image has 1 to {longest} pixels, but the output is {width}x{height}\n{help}"
        );
        Ok(Encoding { container, layout })
    }

    pub fn encode(&self, buffer: &Buffer) -> Result<Vec<u8>> {
        let (grid, own) = (Grid::of(buffer, &self.layout), buffer.element());
        let [given, width, height, pages] = grid.extents;
        let sources = self.container.channels(given);
        let element = match own {
            _ if own.is_bool() || !self.container.is_deep(sources.len()) => Type::U8,
            _ if own.is_float() => Type::U16,
            _ => own,
        };
        let (extents, scale) = ([sources.len(), width, height, pages], white(element) / white(own));
        let samples = match (element, sources.len()) == (own, given) {
            true => grid.to_buffer(&INTERLEAVED)?,
            false => tabulate(element, &INTERLEAVED, extents, |[channel, x, y, page]| {
                grid.get([sources[channel], x, y, page]) * scale
            })?,
        };
        if self.container == Tiff {
            return tiff::encode(&samples, extents);
        }

        use ColorType::*;
        let colors = if element == Type::U8 { [L8, La8, Rgb8, Rgba8] } else { [L16, La16, Rgb16, Rgba16] };
        let (bytes, width, height, color) =
            (samples.bytes(), width as u32, height as u32, colors[sources.len() - 1].into());
        let mut file = Cursor::new(Vec::new());
        match self.container {
            Jpeg => JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY)
                .write_image(bytes, width, height, color),
            Pgm | Ppm | Pnm => {
                let (encoding, max) = (SampleEncoding::Binary, white(element) as u32);
                let header: PnmHeader = match sources.len() {
                    1 => GraymapHeader { encoding, height, width, maxwhite: max }.into(),
                    _ => PixmapHeader { encoding, height, width, maxval: max }.into(),
                };
                PnmEncoder::new(&mut file).with_header(header).write_image(bytes, width, height, color)
            }
            other => image::write_buffer_with_format(&mut file, bytes, width, height, color, other.format()),
        }?;
        Ok(file.into_inner())
    }
}
