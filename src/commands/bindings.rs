//! `--input`, `--param`, `--size` and `--output`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use itertools::Itertools;
use loopwright_core::ir::{Name, Scalar};
use loopwright_core::pipeline::{self, Sizes};

use super::buffers::{OutputFiles, Sources};
use crate::files::Ledger;
use crate::names::{self, Role};
use crate::sizes::dimensions;
use crate::{Bindings, Buffer, Pipeline};

/// A pipeline and what it runs on.
#[derive(Args, Debug)]
pub struct PipelineFlags {
    /// The pipeline: a .lw file, or a .hlpipe file from Halide 21
    pub file: PathBuf,

    /// Read an input from a PNG, JPEG, TIFF, WebP, BMP, PNM, WAV or .npy file
    #[arg(long = "input", value_name = "[NAME=]FILE", help_heading = "Bindings")]
    inputs: Vec<String>,

    /// Read each constant input from DIR/NAME.npy, unless --input gives it
    #[arg(long, value_name = "DIR", help_heading = "Bindings")]
    constants: Option<PathBuf>,

    /// Set a parameter
    #[arg(
        long = "param",
        value_name = "[NAME=]VALUE",
        allow_negative_numbers = true,
        help_heading = "Bindings"
    )]
    params: Vec<String>,

    /// Set the extents of an output or a generated input, innermost first
    #[arg(long = "size", value_name = "[NAME=]WxHxC", help_heading = "Bindings")]
    sizes: Vec<String>,

    /// Replace the estimate of an input or an output; unlike a size, it gives way to what the pipeline needs
    #[arg(long = "estimate", value_name = "[NAME=]WxHxC", help_heading = "Bindings")]
    estimates: Vec<String>,

    /// Write an output; the extension picks the format. The elements of a tuple are NAME.0, NAME.1, ...
    #[arg(long = "output", value_name = "[NAME=]FILE", help_heading = "Bindings")]
    outputs: Vec<String>,
}

impl PipelineFlags {
    /// Reads the pipeline and its inputs, and adds them to what `ledger` knows to be read.
    pub fn load(&self, mut ledger: Ledger) -> Result<(Pipeline, Bindings, Sources)> {
        ledger.reads("the pipeline", [&self.file]);
        let pipeline = Pipeline::load(&self.file)?;
        ledger.reads("a file that the pipeline imports", pipeline.imports.iter());
        pipeline.warnings().iter().for_each(|warning| super::warn(warning));
        let (bindings, sources) = self.bind(&pipeline, ledger)?;
        Ok((pipeline, bindings, sources))
    }

    pub fn bind(&self, pipeline: &Pipeline, ledger: Ledger) -> Result<(Bindings, Sources)> {
        let (mut sources, mut bindings) = (Sources::new(ledger), Bindings::new(pipeline));
        let parts = &pipeline.inner;
        for (name, value) in named("--param", &self.params, Role::Param, parts, |_| None)? {
            bindings.scalar(&name, parse_scalar(&name, value)?)?;
        }
        for (name, path) in named("--input", &self.inputs, Role::Input, parts, |_| None)? {
            bindings.input(&name, Buffer(sources.read(parts, &name, Path::new(path))?))?;
        }
        for input in parts.inputs.iter().filter(|input| input.is_constant) {
            if let Some(folder) = self.constants.as_ref().filter(|_| !bindings.has_buffer(input.name)) {
                let (name, path) = (input.name, folder.join(format!("{}.npy", input.name)));
                ensure!(!name.contains('/'), "`{name}` is no name for a file; give it with --input");
                bindings.input(&name, Buffer(sources.read(parts, &name, &path)?))?;
            }
        }
        for (name, size) in named("--size", &self.sizes, Role::Sized, parts, |size| owner(&bindings, size))? {
            bindings.size(&name, &parse_extents(size)?)?;
        }
        for (name, size) in
            named("--estimate", &self.estimates, Role::Sized, parts, |size| owner(&bindings, size))?
        {
            let (mins, extents) = parse_ranges(size)?;
            bindings.estimate(&name, mins, &extents)?;
        }
        Ok((bindings, sources))
    }

    /// The `--output` files, each checked to be writable and able to hold its output.
    pub fn output_files(
        &self,
        pipeline: &Pipeline,
        sizes: &Sizes,
        sources: &mut Sources,
    ) -> Result<OutputFiles> {
        let outputs = named("--output", &self.outputs, Role::Output, &pipeline.inner, |_| None)?;
        let file = |(name, path)| sources.output(&pipeline.inner, sizes, name, Path::new(path));
        outputs.into_iter().map(file).try_collect().map(OutputFiles)
    }
}

/// Splits each `[NAME=]VALUE` of one flag. `guess` may pick among several names for a bare value.
fn named<'a>(
    flag: &str,
    texts: &'a [String],
    role: Role,
    pipeline: &pipeline::Pipeline,
    guess: impl Fn(&str) -> Option<Name>,
) -> Result<Vec<(String, &'a str)>> {
    let names = role.names(pipeline);
    let mut pairs: Vec<(String, &str)> = Vec::new();
    for text in texts {
        let (name, value) = match (split_name(text, &names), &names[..]) {
            (Some((name, value)), _) => (names[role.find(pipeline, name)?].clone(), value),
            (None, []) => bail!("the pipeline has no {}\n  help: leave out `{flag} {text}`", role.noun()),
            (None, [only]) => (only.clone(), text.as_str()),
            (None, [first, ..]) => match guess(text) {
                Some(name) => (name.to_string(), text.as_str()),
                None => bail!(
                    "`{flag} {text}` could be for any of {}\n  help: name one, as in `{flag} {first}={text}`",
                    names::list(&names)
                ),
            },
        };
        ensure!(
            pairs.iter().all(|pair| pair.0 != name),
            "`{flag}` is given twice for `{name}`\n  help: keep one"
        );
        pairs.push((name, value));
    }
    Ok(pairs)
}

/// Names and paths may both hold `=`. The longest known name wins; failing that, what stands before
/// the first `=` is a name unless it has a `/`.
fn split_name<'a>(text: &'a str, names: &[String]) -> Option<(&'a str, &'a str)> {
    let mut splits = text.rmatch_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..]));
    let known = splits.find(|(name, _)| names.iter().any(|known| known == name));
    known.or_else(|| text.split_once('=').filter(|(name, _)| !name.contains('/')))
}

/// What a bare `--size` is for: the outputs with as many dimensions if they all declare one size,
/// or else the one generated input with as many.
fn owner(bindings: &Bindings, size: &str) -> Option<Name> {
    let pipeline = &bindings.pipeline;
    let fits = |name: &Name| dimensions(pipeline, *name) == size.split(['x', 'X']).count();
    let inputs = pipeline.inputs.iter().map(|input| input.name).filter(|&name| !bindings.has_buffer(name));
    match pipeline.outputs.iter().filter(|output| fits(&output.func)).collect_vec()[..] {
        [] => match (&inputs.filter(fits).collect_vec()[..], &pipeline.outputs[..]) {
            ([input], _) => Some(*input),
            // Nothing fits, and the error about this output will say so.
            ([], [output]) => Some(output.func),
            _ => None,
        },
        [first, ref others @ ..] => {
            let follows =
                |other: &&pipeline::Output| other.extents.is_some() && other.extents == first.extents;
            others.iter().all(follows).then_some(first.func)
        }
    }
}

fn parse_extents(size: &str) -> Result<Vec<usize>> {
    let extents = size.split(['x', 'X']).filter(|_| !size.is_empty()).map(str::parse).try_collect().ok();
    extents.with_context(|| {
        format!("`{size}` is not a size\n  help: join whole numbers with `x`, as in 640x480x3")
    })
}

/// The minimums, where they are given, and the extents. Each is an extent or a range, as in `-1..641x480`.
fn parse_ranges(size: &str) -> Result<(Vec<Option<i32>>, Vec<usize>)> {
    let range = |text: &str| match text.split_once("..") {
        None => Some((None, text.parse().ok()?)),
        Some((min, end)) => {
            let (min, end) = (min.parse::<i32>().ok()?, end.parse::<i64>().ok()?);
            Some((Some(min), usize::try_from(end.checked_sub(min.into())?).ok()?))
        }
    };
    let ranges: Option<_> = size.split(['x', 'X']).filter(|_| !size.is_empty()).map(range).collect();
    ranges.with_context(|| {
        format!("`{size}` is not a size\n  help: join whole numbers or ranges with `x`, as in -1..641x480x3")
    })
}

fn parse_scalar(name: &str, value: &str) -> Result<Scalar> {
    let truth = value.to_ascii_lowercase().parse::<bool>().map(|truth| Scalar::Int(truth.into())).ok();
    let number = value.parse().map(Scalar::Int).or_else(|_| value.parse().map(Scalar::Float)).ok();
    truth.or(number).with_context(|| {
        format!("`{value}` is no value for the parameter `{name}`\n  help: give an integer, a decimal, true or false")
    })
}
