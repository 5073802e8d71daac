//! Sound.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use loopwright_core::ir::{Buffer, Range, Type};
use waveadapter::{SampleFormat, WavParams, WavReader, WavSpec, WavWriter};

use super::axes::{CHANNEL, Declared, Layout, X};
use super::grid::{self, Grid, INTERLEAVED, tabulate};

/// The types that have a full scale: all of their range, or -1 to 1 for floats.
const SAMPLE_TYPES: [Type; 4] = [Type::I16, Type::I32, Type::F32, Type::F64];

/// Of an output, when no input is a WAV file.
const USUAL_RATE: usize = 48_000;

const MOST_CHANNELS: usize = 256;

/// A program that writes to a pipe cannot go back to its header, and leaves a length near 2 or 4 GiB.
const UNKNOWN_LENGTHS: [std::ops::RangeInclusive<u64>; 2] =
    [0x7ffe_0000..=0x8000_0000, 0xfffe_0000..=0xffff_ffff];

/// The samples, and how many frames there are per second.
pub fn decode(file: &[u8], input: &Declared) -> Result<(Buffer, usize)> {
    let mut reader = WavReader::new(Cursor::new(file)).context("it is not a WAV file")?;
    let (channels, element, dimensions) = (reader.channels(), input.element, input.dims.len());
    check_header(reader.params(), file.len() as u64)?;
    ensure!(
        SAMPLE_TYPES.contains(&element),
        "its {}-bit samples convert to i16, i32, f32 or f64, but the input is {element}\n  help: give a .npy file",
        reader.params().fmt.bits_per_sample
    );
    ensure!(
        (1..=2).contains(&dimensions),
        "a sound has 1 or 2 dimensions, but the input has {dimensions}\n  help: give a .npy file"
    );
    ensure!(
        channels == 1 || dimensions == 2,
        "it has {channels} channels, but the input has one dimension\n  help: give a mono file, or declare the input as `[x, c]`"
    );
    let samples = reader.read_all_to_float::<f64>().context("its data is damaged or cut short")?.take_data();
    let scale = if element.is_float() { 1.0 } else { -(element.min_value() as f64) };
    let buffer =
        tabulate(element, &input.sound_layout()?, [channels, samples.len() / channels, 1, 1], |point| {
            samples[point[X] * channels + point[CHANNEL]] * scale
        })?;
    Ok((buffer, reader.sample_rate()))
}

fn check_header(header: &WavParams, file_length: u64) -> Result<()> {
    let (length, rest) = (header.data_length, file_length.saturating_sub(header.data_offset));
    ensure!(
        header.sample_format().is_some(),
        "its samples are compressed, or of an unknown kind\n  help: convert them, as with `sox IN.wav -e float OUT.wav`"
    );
    // Some programs fill the high bytes of such a word, and some the low ones.
    ensure!(
        header.sample_format() != Some(SampleFormat::I24_4) || header.fmt.bits_per_sample == 32,
        "its header does not say where in 32-bit words its 24-bit samples lie\n  help: save it with 24 or 32 bits"
    );
    ensure!(length <= rest || UNKNOWN_LENGTHS.iter().any(|it| it.contains(&length)), "its data is cut short");
    ensure!(
        length > 0 || rest == 0 || !header.chunks_after.is_empty(),
        "the length in its header was never filled in\n  help: mend it, as with `sox --ignore-length IN.wav OUT.wav`"
    );
    Ok(())
}

/// How an output that was found to fit is written.
#[derive(Debug)]
pub struct Encoding {
    layout: Layout,
    rate: usize,
}

impl Encoding {
    pub fn new(output: &Declared, shape: &[Range], rate: Option<usize>) -> Result<Encoding> {
        let (help, element) = ("  help: write a .npy file, which holds any buffer", output.element);
        ensure!(
            SAMPLE_TYPES.contains(&element),
            "a sound holds i16, i32, f32 or f64, but the output is {element}\n{help}"
        );
        ensure!(
            (1..=2).contains(&shape.len()),
            "a sound has 1 or 2 dimensions, but the output has {}\n{help}",
            shape.len()
        );
        let layout = output.sound_layout()?;
        let [channels, frames, ..] = grid::extents(shape, &layout);
        ensure!(
            (1..=MOST_CHANNELS).contains(&channels),
            "a sound has 1 to {MOST_CHANNELS} channels, but the output has {channels}\n{help}"
        );
        let bytes = frames * channels * element.bytes().min(4);
        ensure!(bytes < u32::MAX as usize - 100, "a WAV file holds less than 4 GiB\n{help}");
        Ok(Encoding { layout, rate: rate.unwrap_or(USUAL_RATE) })
    }

    pub fn encode(&self, buffer: &Buffer) -> Result<Vec<u8>> {
        let (element, format) = match buffer.element() {
            Type::I16 => (Type::I16, SampleFormat::I16),
            Type::I32 => (Type::I32, SampleFormat::I32),
            _ => (Type::F32, SampleFormat::F32),
        };
        let grid = Grid::of(buffer, &self.layout);
        let samples = tabulate(element, &INTERLEAVED, grid.extents, |point| grid.get(point))?;
        let spec = WavSpec::new(grid.extents[CHANNEL], self.rate, format);
        let mut writer = WavWriter::new(Cursor::new(Vec::new()), spec)?;
        writer.write_raw_interleaved(samples.bytes())?;
        Ok(writer.finalize()?.into_inner())
    }
}
