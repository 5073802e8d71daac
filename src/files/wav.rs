//! Sound. One channel is `[x]`, and any number are `[x, c]` with one plane per channel.

use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hound::{SampleFormat, WavReader, WavSpec, WavWriter};
use loopwright_core::ir::{Scalar, Type};
use loopwright_core::runtime::{Buffer, Range};

use super::Wanted;

/// The types that have a full scale: all of their range, or -1 to 1 for floats.
const SAMPLE_TYPES: [Type; 4] = [Type::I16, Type::I32, Type::F32, Type::F64];

/// Of an output, when no input is a WAV file.
pub const USUAL_RATE: u32 = 48_000;

const MOST_CHANNELS: i32 = 256;

pub fn rate(path: &Path) -> Result<u32> {
    Ok(WavReader::open(path)?.spec().sample_rate)
}

pub fn decode(file: impl Read, wanted: Wanted) -> Result<Buffer> {
    let reader = WavReader::new(file).context("it is not a WAV file of plain samples")?;
    let (spec, element) = (reader.spec(), wanted.element);
    ensure!(
        SAMPLE_TYPES.contains(&element),
        "its {}-bit samples convert to i16, i32, f32 or f64, but the input is {element}\n  help: give a .npy file",
        spec.bits_per_sample
    );
    let channels = usize::from(spec.channels);
    match wanted.dimensions {
        1 if channels > 1 => bail!(
            "it has {channels} channels, but the input has one dimension\n  help: give a mono file, or declare the input as `[x, c]`"
        ),
        1 | 2 => {}
        other => bail!("a sound has 1 or 2 dimensions, but the input has {other}\n  help: give a .npy file"),
    }
    let samples: Result<Vec<f64>, _> = match spec.sample_format {
        SampleFormat::Float => reader.into_samples::<f32>().map(|sample| sample.map(f64::from)).collect(),
        SampleFormat::Int => {
            let scale = full_scale(spec.bits_per_sample);
            reader
                .into_samples::<i32>()
                .map(|sample| sample.map(|sample| f64::from(sample) / scale))
                .collect()
        }
    };
    let samples = samples.context("its data is damaged or cut short")?;
    let extents = [(samples.len() / channels).try_into()?, spec.channels.into()];
    let extents = &extents[..wanted.dimensions];
    let planes = (0..channels).flat_map(|channel| samples.iter().skip(channel).step_by(channels)).copied();
    // Casts to integers saturate.
    Ok(match element {
        Type::I16 => Buffer::from_slice(
            extents,
            &Vec::from_iter(planes.map(|it| (it * full_scale(16)).round() as i16)),
        ),
        Type::I32 => Buffer::from_slice(
            extents,
            &Vec::from_iter(planes.map(|it| (it * full_scale(32)).round() as i32)),
        ),
        Type::F32 => Buffer::from_slice(extents, &Vec::from_iter(planes.map(|it| it as f32))),
        _ => Buffer::from_slice(extents, &Vec::from_iter(planes)),
    }?)
}

fn full_scale(bits: u16) -> f64 {
    f64::from(bits - 1).exp2()
}

pub fn check(element: Type, shape: &[Range]) -> Result<()> {
    let help = "  help: write a .npy file, which holds any buffer";
    ensure!(
        SAMPLE_TYPES.contains(&element),
        "a sound holds i16, i32, f32 or f64, but the output is {element}\n{help}"
    );
    let (frames, channels) = match shape {
        [x] => (x.extent, 1),
        [x, c] => (x.extent, c.extent),
        _ => bail!("a sound has 1 or 2 dimensions, but the output has {}\n{help}", shape.len()),
    };
    ensure!(
        (1..=MOST_CHANNELS).contains(&channels),
        "a sound has 1 to {MOST_CHANNELS} channels, but the output has {channels}\n{help}"
    );
    let bytes = i64::from(frames) * i64::from(channels) * element.bytes().min(4) as i64;
    ensure!(bytes < i64::from(u32::MAX) - 100, "a WAV file holds less than 4 GiB\n{help}");
    Ok(())
}

pub fn encode(buffer: &Buffer, sample_rate: u32) -> Result<Vec<u8>> {
    let (element, shape) = (buffer.element(), buffer.shape());
    check(element, shape)?;
    let (frames, channels) = (shape[0].extent as usize, shape.get(1).map_or(1, |c| c.extent as usize));
    let sample_format = if element.is_float() { SampleFormat::Float } else { SampleFormat::Int };
    let spec = WavSpec {
        channels: channels as u16,
        sample_rate,
        bits_per_sample: element.bits.min(32).into(),
        sample_format,
    };
    let mut file = Cursor::new(Vec::new());
    let mut writer = WavWriter::new(&mut file, spec)?;
    for offset in (0..frames).flat_map(|frame| (0..channels).map(move |channel| channel * frames + frame)) {
        match buffer.get(offset) {
            Scalar::Float(sample) => writer.write_sample(sample as f32)?,
            Scalar::Int(sample) => writer.write_sample(sample as i32)?,
        }
    }
    writer.finalize()?;
    Ok(file.into_inner())
}
