//! Writes files so that a failure leaves the old ones as they were.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::identity::{Identity, resolve};

/// A place that was found writable before the work began.
#[derive(Clone, Debug)]
pub struct Destination {
    /// As the user wrote it.
    path: PathBuf,
    sink: Sink,
}

#[derive(Clone, Debug)]
enum Sink {
    /// The regular file behind any links, which is replaced.
    File(PathBuf),
    /// A device or a pipe, which is written in place.
    Stream,
    /// Where the shell has sent standard output, perhaps to append to what is there.
    Redirection,
}

impl Destination {
    pub(super) fn new(path: &Path) -> Result<Destination> {
        let file = resolve(path)?;
        ensure!(!file.is_dir(), "it is a folder\n  help: name a file inside it");
        let sink = match fs::metadata(&file) {
            Ok(old) if !old.is_file() => Sink::Stream,
            Ok(_) if Identity::of(&file) == Identity::of(Path::new("/dev/stdout")) => Sink::Redirection,
            old => {
                // Renaming would replace even a file that is protected from writing.
                if old.is_ok() {
                    File::options().write(true).open(&file)?;
                }
                tempfile::tempfile_in(file.ancestors().find(|it| it.is_dir()).unwrap_or(&file))?;
                Sink::File(file)
            }
        };
        Ok(Destination { path: path.into(), sink })
    }

    pub(super) fn in_existing_folder(path: &Path) -> Result<Destination> {
        let folder = folder(path);
        ensure!(folder.is_dir(), "there is no folder `{}`\n  help: create it first", folder.display());
        Destination::new(path)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, contents: impl Into<Vec<u8>>) -> Result<()> {
        write_all(&[(self, contents.into())])
    }

    /// Writes `contents` under a temporary name, if this is a file to replace.
    fn stage(&self, contents: &[u8]) -> io::Result<Option<(NamedTempFile, &Path)>> {
        let file = match &self.sink {
            Sink::File(file) => file,
            Sink::Stream => return fs::write(&self.path, contents).map(|()| None),
            Sink::Redirection => {
                return io::stdout().write_all(contents).and_then(|()| io::stdout().flush()).map(|()| None);
            }
        };
        fs::create_dir_all(folder(file))?;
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

fn folder(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn cannot_write(path: &Path) -> String {
    format!("cannot write `{}`", path.display())
}
