//! What is kept about this machine from one process to the next: its probes, and its calibrated model.
//!
//! Each is a file that appears by a rename. One that is missing or damaged is as if it had never been made.

pub mod file;
mod probe;

use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use anyhow::{Context, Result};
use loopwright_core::codegen::REVISION;
use loopwright_core::target::{Probes, Profile, Target};
use loopwright_cost_model::Model;
use tempfile::NamedTempFile;

use crate::log::content_id;
use crate::measure::Turn;

const FOLDER_VARIABLE: &str = "LOOPWRIGHT_MACHINES";

/// `target` as a search should see it: with this machine's probes, if it stands for this machine. The first process
/// to ask measures them. Where they could not be kept, every process goes without, so that all search alike.
pub fn described(target: &Target) -> Target {
    static PROBES: LazyLock<Option<Probes>> = LazyLock::new(|| kept_probes().or_else(|| probe_anew().ok()));
    Target { probes: target.probes.or_else(|| is_host(target).then(|| *PROBES)?), ..target.clone() }
}

pub fn kept_probes() -> Option<Probes> {
    file::read(&probes_path().ok()?).ok()?.probes
}

/// Measures the probes and keeps them, unless the machine is busy.
pub fn probe_anew() -> Result<Probes> {
    const BUSY: &str = "the machine is too busy to be measured\n  help: try again when nothing else runs";
    let (path, host) = (probes_path()?, Target::host());
    let mut draft = draft_of(&path)?;
    let _turn = Turn::if_free_to_time()?.context(BUSY)?;
    let probes = probe::measure(&host)?.context(BUSY)?;
    draft.write_all(file::text(&Target { probes: Some(probes), ..host })?.as_bytes())?;
    draft.persist(path)?;
    Ok(probes)
}

/// The model that a search for `target` starts with. Calibration times our own code on this machine, and serves only that.
pub fn model(target: &Target, profile: &Profile) -> Model {
    if profile == Profile::HALIDE {
        return Model::for_halide();
    }
    is_host(target).then(|| Model::load(&model_path().ok()?).ok()).flatten().unwrap_or_else(Model::shipped)
}

/// Where this machine's calibrated model is kept. Other built-in weights, or another code generator, outdate it.
pub fn model_path() -> Result<PathBuf> {
    path(&format!("-{REVISION}-{:016x}.safetensors", Model::shipped_id()))
}

pub fn probes_path() -> Result<PathBuf> {
    path(".json")
}

/// With any number of threads.
fn is_host(target: &Target) -> bool {
    Target { threads: target.threads, probes: target.probes, ..Target::host() } == *target
}

/// Machines of several kinds may share a home folder.
fn path(ending: &str) -> Result<PathBuf> {
    let usual = || Some(dirs::cache_dir()?.join("loopwright/machines"));
    let folder = env::var_os(FOLDER_VARIABLE).filter(|it| !it.is_empty()).map(PathBuf::from).or_else(usual);
    let (folder, host) =
        (folder.with_context(|| format!("there is no home folder; set {FOLDER_VARIABLE}"))?, Target::host());
    Ok(folder.join(format!("{}-{}{ending}", host.cpu, content_id(&host))))
}

fn draft_of(path: &std::path::Path) -> Result<NamedTempFile> {
    let folder = path.with_file_name("");
    let draft = fs::create_dir_all(&folder).and_then(|()| NamedTempFile::new_in(&folder));
    draft.with_context(|| {
        format!("cannot write in `{}`\n  help: name another folder in {FOLDER_VARIABLE}", folder.display())
    })
}
