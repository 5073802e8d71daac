//! Buffers in files, and files that replace others.

mod axes;
mod destination;
mod grid;
mod identity;
mod ledger;
pub mod npy;
mod picture;
mod wav;

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use loopwright_core::ir::{Buffer, Range};

pub use axes::Declared;
pub use destination::{Destination, write_all};
pub use ledger::{Content, Ledger};
use picture::Container;

#[derive(Clone, Copy)]
enum Format {
    Picture(Container),
    Wav,
    Npy,
}

const EXTENSIONS: [(&str, Format); 14] = [
    ("png", Format::Picture(Container::Png)),
    ("jpg", Format::Picture(Container::Jpeg)),
    ("jpeg", Format::Picture(Container::Jpeg)),
    ("tif", Format::Picture(Container::Tiff)),
    ("tiff", Format::Picture(Container::Tiff)),
    ("webp", Format::Picture(Container::WebP)),
    ("bmp", Format::Picture(Container::Bmp)),
    ("pbm", Format::Picture(Container::Pbm)),
    ("pgm", Format::Picture(Container::Pgm)),
    ("ppm", Format::Picture(Container::Ppm)),
    ("pnm", Format::Picture(Container::Pnm)),
    ("pam", Format::Picture(Container::Pam)),
    ("wav", Format::Wav),
    ("npy", Format::Npy),
];

impl Format {
    fn of(path: &Path) -> Result<Format> {
        let extension = path.extension().unwrap_or_default();
        let found = EXTENSIONS.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known));
        found.map(|&(_, format)| format).with_context(|| {
            let known = EXTENSIONS.iter().map(|(known, _)| known).join(", .");
            format!("the extension names no known format\n  help: use one of .{known}")
        })
    }
}

/// What a file gave an input.
pub struct Decoded {
    /// Its coordinates start at zero.
    pub buffer: Buffer,
    /// The frames per second of a sound.
    pub rate: Option<usize>,
    /// Why its axes may not be as the user meant.
    pub doubt: Option<String>,
}

pub fn read(path: &Path, input: &Declared) -> Result<Decoded> {
    Ok(match Format::of(path)? {
        Format::Picture(container) => {
            let buffer = picture::decode(container, BufReader::new(File::open(path)?), input)?;
            Decoded { buffer, rate: None, doubt: input.doubt(2) }
        }
        Format::Wav => {
            let (buffer, rate) = wav::decode(&fs::read(path)?, input)?;
            Decoded { buffer, rate: Some(rate), doubt: input.doubt(1) }
        }
        Format::Npy => {
            let buffer = npy::decode(BufReader::new(File::open(path)?), input)?;
            let extents = buffer.shape().iter().map(|range| range.extent).collect_vec();
            Decoded { doubt: npy::check_order(&extents, input)?, buffer, rate: None }
        }
    })
}

/// A format that was found able to hold an output.
#[derive(Debug)]
pub enum Encoding {
    Picture(picture::Encoding),
    Wav(wav::Encoding),
    Npy,
}

impl Encoding {
    /// `rate` is that of the sounds among the inputs.
    pub fn new(path: &Path, output: &Declared, shape: &[Range], rate: Option<usize>) -> Result<Encoding> {
        Ok(match Format::of(path)? {
            Format::Picture(container) => {
                Encoding::Picture(picture::Encoding::new(container, output, shape)?)
            }
            Format::Wav => Encoding::Wav(wav::Encoding::new(output, shape, rate)?),
            Format::Npy => Encoding::Npy,
        })
    }

    pub fn encode(&self, buffer: &Buffer) -> Result<Vec<u8>> {
        match self {
            Encoding::Picture(picture) => picture.encode(buffer),
            Encoding::Wav(sound) => sound.encode(buffer),
            Encoding::Npy => npy::encode(buffer),
        }
    }
}
