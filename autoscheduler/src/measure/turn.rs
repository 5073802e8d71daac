//! Keeps Loopwright's processes from spoiling each other's timings.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result};

/// A wait that lasts this long is reported,
const PATIENCE: Duration = Duration::from_millis(500);
/// unless one was reported this recently.
const QUIET: Duration = Duration::from_secs(60);

/// This process's turn to use the machine, which lasts until it is dropped.
///
/// Timing has the machine to itself, while any number may compile or train together.
pub struct Turn {
    locked: Vec<File>,
}

/// Closing is not enough where a child of `fork` has the files open too.
impl Drop for Turn {
    fn drop(&mut self) {
        self.locked.iter().for_each(|file| _ = file.unlock());
    }
}

impl Turn {
    pub fn to_time() -> Result<Turn> {
        Turn::take(|file| file.try_lock().is_ok(), File::lock)
    }

    pub fn to_compute() -> Result<Turn> {
        Turn::take(|file| file.try_lock_shared().is_ok(), File::lock_shared)
    }

    /// None where [`Turn::to_time`] would wait.
    pub fn if_free_to_time() -> Result<Option<Turn>> {
        let turn = Turn { locked: lock_files()? };
        Ok(turn.locked.iter().all(|file| file.try_lock().is_ok()).then_some(turn))
    }

    fn take(try_lock: fn(&File) -> bool, lock: fn(&File) -> io::Result<()>) -> Result<Turn> {
        let files = lock_files()?;
        for file in files.iter().filter(|file| !try_lock(file)) {
            reporting_delay(&lock_path(), || lock(file)).with_context(failure)?;
        }
        Ok(Turn { locked: files })
    }
}

fn lock_path() -> PathBuf {
    env::temp_dir().join("loopwright-timing.lock")
}

fn failure() -> String {
    format!("cannot lock {}", lock_path().display())
}

/// Other programs know the lock as a file. Its folder is locked too, since the file may be private to another user.
fn lock_files() -> Result<Vec<File>> {
    match (open_for_all(&lock_path()), File::open(env::temp_dir())) {
        (Err(error), Err(_)) => Err(error).context(failure()),
        (file, folder) => Ok(file.into_iter().chain(folder).collect()),
    }
}

/// Opens the file for reading, which is all that a lock needs. If it is new, every user may, whatever the umask.
fn open_for_all(path: &Path) -> io::Result<File> {
    let Ok(new) = File::create_new(path) else { return File::open(path) };
    new.set_permissions(Permissions::from_mode(0o644)).map(|()| new)
}

fn reporting_delay<T>(path: &Path, wait: impl FnOnce() -> T) -> T {
    static REPORTED: Mutex<Option<Instant>> = Mutex::new(None);
    thread::scope(|scope| {
        let (_until_done, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            let is_long = done.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout);
            let mut reported = REPORTED.lock().unwrap_or_else(PoisonError::into_inner);
            if is_long && reported.is_none_or(|at| at.elapsed() > QUIET) {
                *reported = Some(Instant::now());
                let _ = writeln!(
                    io::stderr(),
                    "waiting for another process that holds the timing lock, {}",
                    path.display()
                );
            }
        });
        wait()
    })
}
