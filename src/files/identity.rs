//! Which file a path leads to.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{self, Path, PathBuf};

/// Equal for two names of one file, be they symbolic links, hard links or mounts.
#[derive(Debug, PartialEq)]
pub struct Identity {
    /// The device and the inode of the file or, while there is none, of the nearest folder above it,
    inode: (u64, u64),
    /// and the way from there.
    rest: PathBuf,
}

impl Identity {
    /// Of a regular file or a pipe, at a path from [`resolve`].
    pub fn of(path: &Path) -> Option<Identity> {
        let (found, metadata) = path.ancestors().find_map(|it| Some((it, fs::metadata(it).ok()?)))?;
        let identity =
            Identity { inode: (metadata.dev(), metadata.ino()), rest: path.strip_prefix(found).ok()?.into() };
        (found != path || metadata.is_file() || metadata.file_type().is_fifo()).then_some(identity)
    }
}

/// As `canonicalize`, for a file that may not exist yet, in folders that may not either.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        found => return found,
    }
    // A pipe behind `/dev/stdout` has no other name.
    if path.exists() {
        return Ok(path);
    }
    let mut folder = resolve(path.parent().ok_or(ErrorKind::NotFound)?)?;
    match (fs::read_link(&path), path.file_name()) {
        (Ok(target), _) => resolve(&folder.join(target)),
        (_, Some(name)) => Ok(folder.join(name).canonicalize().unwrap_or_else(|_| folder.join(name))),
        (_, None) => {
            folder.pop();
            Ok(folder)
        }
    }
}
