//! Buffers in files, and files that replace others.

mod destination;
mod identity;
mod image;
mod ledger;
mod npy;
mod wav;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use ::image::ImageFormat;
use anyhow::{Result, bail};
use loopwright_core::ir::Type;
use loopwright_core::runtime::{Buffer, Range};

pub use destination::{Destination, write_all};
pub use ledger::{Content, Ledger};

/// What an input expects of a file.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub element: Type,
    pub dimensions: usize,
    /// The extent of dimension 2, where the pipeline declares or estimates it.
    pub channels: Option<i32>,
}

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Image(ImageFormat),
    Npy,
    /// With the samples per second to write.
    Wav(u32),
}

impl Format {
    /// The format that the extension of `path` names.
    pub fn of(path: &Path) -> Result<Format> {
        Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Format::Image(ImageFormat::Png),
            Some("jpg" | "jpeg") => Format::Image(ImageFormat::Jpeg),
            Some("tif" | "tiff") => Format::Image(ImageFormat::Tiff),
            Some("npy") => Format::Npy,
            Some("wav") => Format::Wav(wav::USUAL_RATE),
            _ => bail!(
                "the extension names no known format\n  help: use .png, .jpg, .jpeg, .tif, .tiff, .wav or .npy"
            ),
        })
    }

    /// This format for an output that is computed from the files `inputs`. A sound keeps the rate of the first.
    pub fn following<'a>(self, mut inputs: impl Iterator<Item = &'a Path>) -> Result<Format> {
        Ok(match (self, inputs.find(|path| matches!(Format::of(path), Ok(Format::Wav(_))))) {
            (Format::Wav(_), Some(sound)) => Format::Wav(wav::rate(sound)?),
            _ => self,
        })
    }

    /// Whether this format can hold such a buffer.
    pub fn check(self, element: Type, shape: &[Range]) -> Result<()> {
        match self {
            Format::Image(format) => image::check(format, element, shape),
            Format::Npy => Ok(()),
            Format::Wav(_) => wav::check(element, shape),
        }
    }

    pub fn encode(self, buffer: &Buffer) -> Result<Vec<u8>> {
        match self {
            Format::Image(format) => image::encode(format, buffer),
            Format::Npy => npy::encode(buffer),
            Format::Wav(rate) => wav::encode(buffer, rate),
        }
    }
}

/// Reads a buffer whose coordinates start at zero.
pub fn read(path: &Path, wanted: Wanted) -> Result<Buffer> {
    let format = Format::of(path)?;
    let file = BufReader::new(File::open(path)?);
    match format {
        Format::Image(format) => image::decode(format, file, wanted),
        Format::Npy => npy::decode(file, wanted),
        Format::Wav(_) => wav::decode(file, wanted),
    }
}
