//! The timing lock, between processes and between users.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use crate::faults::limited;
use crate::folder::{Folder, succeeded};

const LOCK: &str = "loopwright-timing.lock";
const BENCH: &str = "bench p.lw --schedule tiled.schedule";

/// Checks that a run says that it waits for `held`, and goes on when that is free.
fn waits_for(folder: &Folder, held: File) {
    held.lock().unwrap();
    let mut run = folder.command(BENCH).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(run.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(line.starts_with("waiting for another process") && line.contains(LOCK), "{line}");
    assert!(run.try_wait().unwrap().is_none());
    held.unlock().unwrap();
    assert!(run.wait().unwrap().success());
}

#[test]
fn a_run_that_waits_says_so() {
    let folder = Folder::blur();
    waits_for(&folder, File::create(folder.path(LOCK)).unwrap());
}

#[test]
fn other_users_may_open_the_lock_whatever_the_umask() {
    let folder = Folder::blur();
    succeeded(limited(&folder, "umask 077", BENCH));
    assert_eq!(fs::metadata(folder.path(LOCK)).unwrap().permissions().mode() & 0o444, 0o444);
}

#[test]
fn runs_take_turns_even_if_the_file_cannot_be_opened() {
    let folder = Folder::blur();
    // This stands for another user's private file, which would not stop root.
    symlink(LOCK, folder.path(LOCK)).unwrap();
    waits_for(&folder, File::open(folder.path("")).unwrap());
}
