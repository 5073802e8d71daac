//! Buffers in files, and files that replace others.

mod destination;
mod image;
mod npy;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use ::image::ImageFormat;
use anyhow::{Result, bail};
use loopwright_core::ir::Type;
use loopwright_core::runtime::{Buffer, Range};

pub use destination::{Destination, write_all};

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
}

impl Format {
    /// The format that the extension of `path` names.
    pub fn of(path: &Path) -> Result<Format> {
        Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Format::Image(ImageFormat::Png),
            Some("jpg" | "jpeg") => Format::Image(ImageFormat::Jpeg),
            Some("tif" | "tiff") => Format::Image(ImageFormat::Tiff),
            Some("npy") => Format::Npy,
            _ => bail!(
                "the extension names no known format\n  help: use .png, .jpg, .jpeg, .tif, .tiff or .npy"
            ),
        })
    }

    /// Whether this format can hold such a buffer.
    pub fn check(self, element: Type, shape: &[Range]) -> Result<()> {
        match self {
            Format::Image(format) => image::check(format, element, shape),
            Format::Npy => Ok(()),
        }
    }

    pub fn encode(self, buffer: &Buffer) -> Result<Vec<u8>> {
        match self {
            Format::Image(format) => image::encode(format, buffer),
            Format::Npy => npy::encode(buffer),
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
    }
}
