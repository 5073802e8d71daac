use std::fs;

use loopwright_core::ir::{Name, Scalar};
use tempfile::TempDir;

use super::*;

/// Every later release must read this file.
const FIRST_VERSION: &str = include_str!("version-1.jsonl");

fn log_of(name: &str, contents: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, contents).unwrap();
    (folder, path)
}

fn read(name: &str, contents: impl AsRef<[u8]>) -> Result<History> {
    let (_folder, path) = log_of(name, contents);
    History::read(&[path])
}

fn trials(history: &History) -> Vec<Trial> {
    history.groups().flat_map(|(_, _, trials)| trials.to_vec()).collect()
}

#[test]
fn the_first_version_reads_and_writes_as_it_always_did() {
    let history = read("log.jsonl", FIRST_VERSION).unwrap();
    assert_eq!(history.warnings, [""; 0]);
    assert_eq!(trials(&history)[0].measurement.best_seconds(), Some(0.00025));
    assert_eq!(trials(&history)[1].measurement.outcome, Outcome::Timeout);
    assert_eq!(history.workloads[0].sizes.params[&Name::from("gain")], Scalar::Float(2.0));
    assert_eq!(history.workloads[0].pipeline().unwrap().outputs.len(), 1);

    let (_folder, path) = log_of("copy.jsonl", "");
    let mut log = Log::open(&path).unwrap();
    for trial in trials(&history).chunks(1) {
        log.append(&history.machines[0], &history.workloads[0], trial).unwrap();
    }
    assert_eq!(fs::read_to_string(path).unwrap(), FIRST_VERSION);
}

#[test]
fn a_damaged_pipeline_costs_only_its_own_trials() {
    let damaged = FIRST_VERSION.replace("41b07e55", "00000000").replace("data: f32", "data f32");
    let mut history = read("log.jsonl", damaged + FIRST_VERSION).unwrap();
    history.drop_unusable(None);
    assert_eq!(history.warnings, ["skipped 1 damaged trials of `scale`"]);
    assert_eq!(crate::samples::samples(&history, |_| true).unwrap().len(), 1);
}

#[test]
fn logs_concatenate_and_compress() {
    let twice = format!("\u{feff}{}\r\n{FIRST_VERSION}", FIRST_VERSION.replace('\n', "\r\n"));
    let history = read("log.jsonl.ZST", zstd::encode_all(twice.as_bytes(), 0).unwrap()).unwrap();
    assert_eq!((history.machines.len(), history.workloads.len(), trials(&history).len()), (1, 1, 4));
    assert_eq!(history.warnings, [""; 0]);
}

#[test]
fn a_log_torn_anywhere_keeps_its_whole_lines_and_takes_more() {
    let whole = read("log.jsonl", FIRST_VERSION).unwrap();
    for length in (1..FIRST_VERSION.len() - 1).step_by(7) {
        let kept = &FIRST_VERSION[..length];
        let (_folder, path) = log_of("log.jsonl", kept);
        let mut log = Log::open(&path).unwrap();
        let is_torn = !kept.ends_with('\n') && !FIRST_VERSION[length..].starts_with('\n');
        assert_eq!(log.history().warnings.len(), usize::from(is_torn), "{kept}");
        let before = trials(log.history());
        log.append(&whole.machines[0], &whole.workloads[0], &trials(&whole)).unwrap();
        assert_eq!(trials(&History::read(&[path]).unwrap()), [before, trials(&whole)].concat(), "{kept}");
    }
}

#[test]
fn other_files_and_newer_logs_are_refused() {
    let message = |contents: &str| format!("{:#}", read("log.jsonl", contents).unwrap_err());
    assert!(message("input photo: u8[x, y]\n").contains("not a Loopwright log"));
    assert!(message("{\"name\": \"other JSON\"}\n").contains("not a Loopwright log"));
    assert!(message(&FIRST_VERSION.replace("\"version\":1", "\"version\":2")).contains("upgrade"));
    let extended = format!("{FIRST_VERSION}{{\"version\":1,\"kind\":\"remark\"}}\n");
    assert_eq!(read("log.jsonl", extended).unwrap().warnings, [""; 0]);
}
