//! The files of a pipeline's inputs and outputs.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use loopwright_core::ir::{Buffer, Name};
use loopwright_core::pipeline::{Pipeline, Sizes};

use crate::files::{self, Declared, Destination, Encoding, Ledger};
use crate::names::{self, Role};

/// The files that a command has read, which bear on those that it writes.
pub struct Sources {
    pub ledger: Ledger,
    /// The first input that is a sound, and its frames per second.
    sound: Option<(Name, usize)>,
}

impl Sources {
    pub fn new(ledger: Ledger) -> Sources {
        Sources { ledger, sound: None }
    }

    pub fn read(&mut self, pipeline: &Pipeline, name: &str, path: &Path) -> Result<Buffer> {
        let input = &pipeline.inputs[Role::Input.find(pipeline, name)?];
        self.ledger.reads(format!("the input `{name}`").as_str(), [path]);
        let source = format!("the input `{name}` from `{}`", path.display());
        let decoded = files::read(path, &Declared::input(pipeline, input))
            .with_context(|| format!("cannot read {source}"))?;
        if let Some(doubt) = decoded.doubt {
            super::warn(&format!("in reading {source}: {doubt}"));
        }
        if let Some(rate) = decoded.rate {
            let (first, first_rate) = *self.sound.get_or_insert((input.name, rate));
            ensure!(
                rate == first_rate,
                "the sample rates differ: `{first}` has {first_rate} Hz, and `{name}` {rate} Hz\n  \
                 help: resample one, as with `sox IN.wav -r {first_rate} OUT.wav`, or give it as a .npy file"
            );
        }
        Ok(decoded.buffer)
    }

    /// Checks that `path` can be written, and can hold the output `name`.
    pub fn output(
        &mut self,
        pipeline: &Pipeline,
        sizes: &Sizes,
        name: String,
        path: &Path,
    ) -> Result<OutputFile> {
        let slot = Role::Output.find(pipeline, &name)?;
        let output = names::output_slots(pipeline).nth(slot).expect("it was found among them");
        let shape = &sizes.buffers[&output.func];
        let declared = Declared::new(
            pipeline,
            output.func,
            output.element,
            &pipeline.funcs[&output.func].args,
            Some(shape),
        );
        let failure = || format!("cannot write the output `{name}` to `{}`", path.display());
        let encoding =
            Encoding::new(path, &declared, shape, self.sound.map(|sound| sound.1)).with_context(failure)?;
        // `out(y, x) = a(x, y)` may be a copy in another layout, or the picture transposed.
        let follows_an_input =
            || pipeline.inputs.iter().any(|it| Declared::input(pipeline, it).has_y_before_x());
        ensure!(
            !matches!(encoding, Encoding::Picture(_)) || !declared.has_y_before_x() || follows_an_input(),
            "{}: the axes {declared} are ambiguous, since a picture's rows are innermost\n  \
             help: define the output with `x` before `y`, as in `out(x, y) = a(y, x)` for a transpose",
            failure()
        );
        let destination = self.ledger.destination(format!("the output `{name}`").as_str(), path)?;
        Ok(OutputFile { name, slot, encoding, destination })
    }
}

/// Where the outputs that the user asked for go.
pub struct OutputFiles(pub Vec<OutputFile>);

pub struct OutputFile {
    name: String,
    slot: usize,
    encoding: Encoding,
    destination: Destination,
}

impl OutputFiles {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each output's name and path.
    pub fn paths(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.0.iter().map(|file| (file.name.as_str(), file.destination.path()))
    }

    /// The contents of each file, for [`files::write_all`]. `buffers` are all of the pipeline's.
    pub fn encode(&self, buffers: &[Buffer]) -> Result<Vec<(&Destination, Vec<u8>)>> {
        let encode = |file: &OutputFile| {
            file.encoding
                .encode(&buffers[file.slot])
                .with_context(|| format!("cannot encode `{}`", file.name))
        };
        self.0.iter().map(|file| Ok((&file.destination, encode(file)?))).collect()
    }

    pub fn write(&self, buffers: &[Buffer]) -> Result<()> {
        files::write_all(&self.encode(buffers)?)
    }
}
