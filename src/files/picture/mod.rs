//! Pictures: from the samples of a file to what an input declares, and from an output to a file.

mod read;
mod tiff;
mod write;

use std::cell::Cell;
use std::fs::File;
use std::io::BufReader;

use anyhow::{Context, Result, bail, ensure};
use image::metadata::Orientation;
use loopwright_core::ir::{Buffer, Type};

use super::axes::{CHANNEL, Declared, PAGE, X, Y, is_few};
use super::grid::{Grid, INTERLEAVED, Point, tabulate};

pub use write::{Container, Encoding};

/// The most bytes of decoded samples.
const LARGEST: usize = 512 << 20;

/// The types that have a white: their greatest value, or 1 for floats.
const LEVEL_TYPES: [Type; 4] = [Type::U8, Type::U16, Type::F32, Type::F64];

/// The shares of red, green and blue in gray, by Rec. 709.
const LUMA: [f64; 3] = [0.2126, 0.7152, 0.0722];

/// A decoded file.
struct Picture {
    grid: Grid<'static>,
    /// None for measurements, such as signed samples.
    white: Option<f64>,
    /// The leading channels: 1 for gray, and 3 for RGB.
    colors: usize,
    /// The channel that has straight alpha.
    alpha: Option<usize>,
}

fn white(element: Type) -> f64 {
    if element.is_float() { 1.0 } else { element.max_value() as f64 }
}

fn check_size(bytes: u64) -> Result<()> {
    ensure!(bytes <= LARGEST as u64, "its samples are above the limit of {} MiB", LARGEST >> 20);
    Ok(())
}

pub fn decode(container: Container, file: BufReader<File>, input: &Declared) -> Result<Buffer> {
    let dimensions = input.dims.len();
    ensure!(
        (2..=4).contains(&dimensions),
        "an image has 2 to 4 dimensions, but the input has {dimensions}\n  help: give a .npy file"
    );
    read::picture(container.format(), file)?.to_buffer(input)
}

impl Picture {
    /// Of gray or RGB pixels, each with alpha or without.
    fn ordinary(element: Type, samples: Vec<u8>, extents: Point) -> Picture {
        let channels = extents[CHANNEL];
        Picture {
            grid: Grid::new(element, samples, &INTERLEAVED, extents),
            white: Some(white(element)),
            colors: if channels < 3 { 1 } else { 3 },
            alpha: channels.is_multiple_of(2).then(|| channels - 1),
        }
    }

    fn upright(mut self, orientation: Orientation) -> Picture {
        use Orientation::*;
        if matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH) {
            self.grid.transpose();
        }
        if matches!(orientation, FlipHorizontal | Rotate180 | Rotate90 | Rotate270FlipH) {
            self.grid.flip(X);
        }
        if matches!(orientation, FlipVertical | Rotate180 | Rotate270 | Rotate270FlipH) {
            self.grid.flip(Y);
        }
        self
    }

    fn to_buffer(&self, input: &Declared) -> Result<Buffer> {
        let [own, width, height, pages] = self.grid.extents;
        let layout = input.picture_layout(|dim| pages > 1 && !dim.is_called_channel())?;
        ensure!(
            pages == 1 || layout.contains(&PAGE) && (own == 1 || layout.contains(&CHANNEL)),
            "it is a stack of {pages} pages, for which {input} has no room\n  help: declare the input as `{}`",
            if own == 1 { "[x, y, z]" } else { "[x, y, c, z]" }
        );
        let channels =
            input.dim_of(&layout, CHANNEL).map_or(1, |dim| dim.pinned.map_or(own, |it| it as usize));
        let is_multiband = self.colors == 1 && own > 1 + usize::from(self.alpha.is_some());
        ensure!(
            channels == own || is_few(Some(channels as i32)) && !is_multiband,
            "it has {own} channels, which do not convert to {channels}\n  help: declare the input as `[x, y, c]`"
        );
        if (channels, input.element) == (own, self.grid.element)
            && self.white.is_none_or(|it| it == white(input.element))
        {
            return self.grid.to_buffer(&layout);
        }

        let (own_white, new_white) = self.whites(input.element)?;
        let (scale, is_clipped) = (new_white / own_white, Cell::new(false));
        let buffer = tabulate(input.element, &layout, [channels, width, height, pages], |point| {
            let sample =
                if channels == own { self.grid.get(point) } else { self.mixed(point, channels, own_white) };
            is_clipped.update(|so_far| so_far || !(-0.5..new_white + 0.5).contains(&(sample * scale)));
            sample * scale
        })?;
        ensure!(
            !(is_clipped.get() && self.grid.element.is_float() && input.element.is_integer()),
            "it has float samples outside 0 to 1, which {} cannot hold\n  help: declare the input as {}",
            input.element,
            self.grid.element
        );
        Ok(buffer)
    }

    /// The value of white here, and in `element`.
    fn whites(&self, element: Type) -> Result<(f64, f64)> {
        let own = self.grid.element;
        if self.white.is_some() && !LEVEL_TYPES.contains(&element) {
            bail!(
                "its {own} samples convert to u8, u16, f32 or f64, but the input is {element}\n  help: give a .npy file"
            );
        }
        self.white.map(|own| (own, white(element))).with_context(|| {
            let channels = self.grid.extents[CHANNEL];
            format!(
                "its {own} samples have no white to scale or mix them by\n  \
                 help: declare the input as `{own}[x, y{}]`, and convert in the pipeline",
                if channels > 1 { ", c" } else { "" }
            )
        })
    }

    /// A sample of this picture as gray, gray and alpha, RGB or RGBA, by the number of `channels`.
    fn mixed(&self, [channel, x, y, page]: Point, channels: usize, white: f64) -> f64 {
        let sample = |channel| self.grid.get([channel, x, y, page]);
        match (channels, channel) {
            (2, 1) | (4, 3) => self.alpha.map_or(white, sample),
            _ if self.colors == 1 => sample(0),
            (1 | 2, _) => (0..3).map(|color| LUMA[color] * sample(color)).sum(),
            _ => sample(channel),
        }
    }
}
