//! Writes files so that a failure leaves the old ones as they were.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// A place that was found writable before the work began.
#[derive(Clone, Debug)]
pub struct Destination {
    /// As the user wrote it.
    path: PathBuf,
    /// The regular file behind any links. A device or a pipe has none, and is written in place.
    file: Option<PathBuf>,
}

impl Destination {
    pub fn new(path: &Path) -> Result<Destination> {
        let file = replaceable_file(path).with_context(|| cannot_write(path))?;
        Ok(Destination { path: path.into(), file })
    }

    /// Files in a folder, which is made if there is none.
    pub fn in_folder<const N: usize>(
        folder: &Path,
        names: [impl AsRef<Path>; N],
    ) -> Result<[Destination; N]> {
        fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
        let all: Vec<Destination> =
            names.iter().map(|name| Destination::new(&folder.join(name))).collect::<Result<_>>()?;
        Ok(all.try_into().expect("there is one for each name"))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_same_file(&self, other: &Destination) -> bool {
        self.file.is_some() && self.file == other.file
    }

    pub fn write(&self, contents: impl Into<Vec<u8>>) -> Result<()> {
        write_all(&[(self, contents.into())])
    }

    /// Writes `contents` under a temporary name, unless this is a device or a pipe.
    fn stage(&self, contents: &[u8]) -> Result<Option<(NamedTempFile, &Path)>> {
        let Some(file) = &self.file else {
            fs::write(&self.path, contents)?;
            return Ok(None);
        };
        // The umask applies to this mode, as it does to that of any new file.
        let ordinary = Permissions::from_mode(0o666);
        let mut staged = tempfile::Builder::new().permissions(ordinary).tempfile_in(folder(file))?;
        if let Ok(old) = fs::metadata(file) {
            staged.as_file().set_permissions(old.permissions())?;
        }
        staged.write_all(contents)?;
        Ok(Some((staged, file)))
    }
}

/// Writes every file in full before any replaces its predecessor.
pub fn write_all(files: &[(&Destination, Vec<u8>)]) -> Result<()> {
    let mut staged = Vec::new();
    for (destination, contents) in files {
        staged.extend(destination.stage(contents).with_context(|| cannot_write(&destination.path))?);
    }
    for (temporary, file) in staged {
        temporary.persist(file).map_err(|error| error.error).with_context(|| cannot_write(file))?;
    }
    Ok(())
}

fn replaceable_file(path: &Path) -> Result<Option<PathBuf>> {
    ensure!(!path.is_dir(), "it is a folder\n  help: name a file inside it");
    let file = match fs::metadata(path) {
        Ok(old) if !old.is_file() => return Ok(None),
        Ok(_) => path.canonicalize()?,
        Err(_) => {
            let folder = folder(path);
            ensure!(folder.is_dir(), "there is no folder `{}`\n  help: create it first", folder.display());
            folder.canonicalize()?.join(path.file_name().context("it names no file")?)
        }
    };
    tempfile::tempfile_in(folder(&file))?;
    Ok(Some(file))
}

fn folder(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write `{}`", path.display())
}
