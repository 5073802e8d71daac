//! Schedules and machine code that outlast the process.
//!
//! An entry is one file, named by the hash of all that it depends on, which starts with the hash of its name and the
//! rest. It appears by a rename, so processes need no lock. One that is missing or damaged is made again.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::SystemTime;

use itertools::Itertools;
use loopwright_autoscheduler::deadline::is_interrupted;
use loopwright_core::codegen::{self, FINGERPRINT};
use loopwright_core::ir::Scalar;
use sha2::{Digest, Sha256};

use crate::{Autoscheduler, Bindings, Compiler, Error, Kernel, Pipeline, Result, Schedule};

const USUAL_LIMIT: u64 = 256 << 20;
/// Extents up to this are told apart exactly, since channels and taps get unrolled. Others go by the nearest power of two.
const SHORT: f64 = 8.0;
const HASH_BYTES: usize = 32;

/// A folder of schedules and kernels, which any number of processes may share. If it cannot be written, nothing is kept.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    limit: u64,
}

impl Cache {
    /// With a limit of 256 MiB. The code in `folder` is run, so entries that belong to another user are ignored.
    pub fn new(folder: impl Into<PathBuf>) -> Cache {
        Cache { folder: folder.into(), limit: USUAL_LIMIT }
    }

    /// Beyond so many bytes, the entries that were used longest ago are deleted.
    #[must_use]
    pub fn with_limit(self, limit: u64) -> Cache {
        Cache { limit, ..self }
    }

    /// The schedule that was [kept](Cache::keep) for sizes like these; or else the pipeline's own; or else what
    /// `autoscheduler` finds, or has found for such sizes.
    pub fn schedule(
        &self,
        autoscheduler: &Autoscheduler,
        pipeline: &Pipeline,
        bindings: &Bindings,
    ) -> Result<Schedule> {
        let stored = |name: &str| Schedule::parse(str::from_utf8(&self.read(name)?).ok()?, pipeline).ok();
        let kept = situation(autoscheduler, pipeline, bindings)?;
        if let Some(schedule) = stored(&kept).map_or_else(|| pipeline.schedule(), |it| Ok(Some(it)))? {
            return Ok(schedule);
        }
        let Autoscheduler { space, options, target, .. } = autoscheduler;
        let search = format!("{FINGERPRINT} {space:?} {options:?} {:?}", target.0.probes);
        let found =
            name([kept.into_bytes(), search.into_bytes(), autoscheduler.model().to_bytes().map_err(Error)?]);
        if let Some(schedule) = stored(&found) {
            return Ok(schedule);
        }
        let schedule = autoscheduler.schedule(pipeline, bindings)?;
        if !is_interrupted() {
            self.write(&found, schedule.to_string().as_bytes());
        }
        Ok(schedule)
    }

    /// Makes `schedule` the one for sizes like these, on the target of `autoscheduler`.
    pub fn keep(
        &self,
        autoscheduler: &Autoscheduler,
        pipeline: &Pipeline,
        bindings: &Bindings,
        schedule: &Schedule,
    ) -> Result<()> {
        self.write(&situation(autoscheduler, pipeline, bindings)?, schedule.to_string().as_bytes());
        Ok(())
    }

    /// As [`Compiler::compile`]. A compiler with passes of your own is not cached, since nothing identifies those.
    pub fn compile(&self, compiler: &Compiler, pipeline: &Pipeline, schedule: &Schedule) -> Result<Kernel> {
        if !compiler.added.is_empty() {
            return compiler.compile(pipeline, schedule);
        }
        compiler.target.check_runnable()?;
        let options = compiler.options();
        let build = format!("{FINGERPRINT} {options:?} {}", options.target.llvm_features());
        let name = name([build, pipeline.to_string(), schedule.to_string()]);
        let code = match self.read(&name) {
            Some(code) => code,
            None => {
                let module = compiler.lower(pipeline, schedule, &mut |_, _, _| {}).map_err(Error)?;
                codegen::save(&module, &options)
                    .inspect(|code| self.write(&name, code))
                    .map_err(Error::new)?
            }
        };
        // SAFETY: this user's `save` made the bytes, whole by their hash, for the build and the target in their name.
        let inner = unsafe { codegen::load(&code) }.map_err(Error::new)?;
        Ok(Kernel { inner: inner.into(), pipeline: pipeline.inner.clone(), lowering: Vec::new() })
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(self.folder.join(name)).ok()?, Vec::new());
        (file.metadata().ok()?.uid() == rustix::process::geteuid().as_raw()).then_some(())?;
        file.read_to_end(&mut bytes).ok()?;
        let _ = file.set_modified(SystemTime::now());
        let (sum, content) = bytes.split_first_chunk()?;
        (*sum == hash([name.as_bytes(), content])).then(|| content.to_vec())
    }

    fn write(&self, name: &str, content: &[u8]) {
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let mut file = tempfile::Builder::new().prefix(name).tempfile_in(&self.folder)?;
            file.write_all(&[&hash([name.as_bytes(), content]), content].concat())?;
            file.persist(self.folder.join(name))?;
            self.trim()
        };
        let _ = write();
    }

    /// Only entries, and what killed writers left of them, are counted or deleted.
    fn trim(&self) -> io::Result<()> {
        let entries = fs::read_dir(&self.folder)?.flatten().filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let metadata = entry.metadata().ok().filter(|_| name.contains(EXTENSION))?;
            Some((
                metadata.modified().ok()?,
                metadata.len().next_multiple_of(metadata.blksize()),
                entry.path(),
            ))
        });
        let mut total = 0;
        for (_, bytes, path) in entries.sorted().rev() {
            total += bytes;
            if total > self.limit {
                // Another process may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

const EXTENSION: &str = ".lwcache";

/// The name for a pipeline on a target, at sizes like those of `bindings`. It is the same in every build.
fn situation(autoscheduler: &Autoscheduler, pipeline: &Pipeline, bindings: &Bindings) -> Result<String> {
    bindings.check_pipeline(&pipeline.inner)?;
    let (sizes, options) = (bindings.sizes().map_err(Error)?, autoscheduler.compiler().options());
    let extents = sizes.buffers.values().flatten().map(|range| f64::from(range.extent));
    let params =
        sizes.params.iter().filter(|(name, _)| pipeline.inner.is_size(**name)).map(|(_, value)| *value);
    let class = |size: f64| {
        if size.fract() == 0.0 && size <= SHORT { size } else { size.abs().log2().round().exp2() }
    };
    let classes = extents.chain(params.map(Scalar::to_f64)).map(class).collect_vec();
    Ok(name([
        serde_json::json!([options.target.unprobed(), options.strict_float, classes]).to_string(),
        pipeline.to_string(),
    ]))
}

fn name(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> String {
    format!("{:02x}{EXTENSION}", hash(parts).iter().format(""))
}

fn hash(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> [u8; HASH_BYTES] {
    let add = |hasher: Sha256, part: &[u8]| hasher.chain_update(part.len().to_le_bytes()).chain_update(part);
    parts.into_iter().fold(Sha256::new(), |hasher, part| add(hasher, part.as_ref())).finalize().into()
}
