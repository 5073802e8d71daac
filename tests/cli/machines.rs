//! `probe`, `calibrate`, machine files and `bench --simulate`. Tests share the machine, so none relies on probing it.

use std::fs::{self, File};
use std::path::PathBuf;

use loopwright_autoscheduler::machine;
use loopwright_core::target::{Probes, Target};
use loopwright_cost_model::Model;
use serde_json::Value;

use crate::folder::{BLUR, Folder, succeeded};
use crate::tuning::records;

/// This machine, with every probe at so many times its typical value.
fn slower_by(factor: f64) -> String {
    let (host, mut probes) = (Target::host(), Probes::typical(Target::host().isa));
    probes.nanoseconds.values_mut().for_each(|it| *it *= factor);
    machine::file::text(&Target { probes: Some(probes), ..host }).unwrap()
}

/// Where commands in `folder` look for what this process would keep at `path`.
fn kept(folder: &Folder, path: PathBuf) -> PathBuf {
    fs::create_dir_all(folder.path("machines")).unwrap();
    folder.path("machines").join(path.file_name().unwrap())
}

fn run(folder: &Folder, line: &str) -> std::process::Output {
    folder.command(line).env("LOOPWRIGHT_MACHINES", folder.path("machines")).output().unwrap()
}

fn predicted(folder: &Folder, flags: &str) -> f64 {
    let report = succeeded(run(folder, &format!("schedule p.lw --json {flags}")));
    serde_json::from_str::<Value>(&report).unwrap()["predicted_seconds"].as_f64().unwrap()
}

#[test]
fn kept_probes_set_the_prices_and_their_file_repeats_the_search() {
    let folder = Folder::with(BLUR);
    fs::write(kept(&folder, machine::probes_path().unwrap()), slower_by(4.0)).unwrap();
    succeeded(run(&folder, "probe -o here.json"));
    folder.write("quick.json", slower_by(1.0));
    let [host, here, quick] =
        ["host", "here.json", "quick.json"].map(|it| predicted(&folder, &format!("--target {it}")));
    assert_eq!((host, here), (4.0 * quick, 4.0 * quick));
    folder.fails("schedule p.lw --target here.json -o here.json", &["the machine's description"]);
    folder.exits(2, "schedule p.lw --target p.lw", &["not what `loopwright probe` writes"]);
}

#[test]
fn a_busy_machine_is_searched_with_typical_probes_and_none_are_kept() {
    let folder = Folder::with(BLUR);
    folder.write("typical.json", slower_by(1.0));
    let other_work = File::create(folder.path("loopwright-timing.lock")).unwrap();
    other_work.lock_shared().unwrap();
    assert_eq!(predicted(&folder, ""), predicted(&folder, "--target typical.json"));
    assert!(String::from_utf8_lossy(&run(&folder, "probe").stderr).contains("too busy"));
    assert_eq!(fs::read_dir(folder.path("machines")).unwrap().count(), 0);
}

#[test]
fn a_log_gains_probes_and_still_resumes() {
    let folder = Folder::with(BLUR);
    folder.write("slow.json", slower_by(2.0));
    assert_eq!(folder.json("collect p.lw --trials 2 --log log.jsonl")["trials"], 2);
    assert_eq!(folder.json("collect p.lw --trials 3 --log log.jsonl --target slow.json")["trials"], 1);
    let [without, with] = &records(&folder, "machine")[..] else { panic!() };
    assert_eq!((&without["id"], &without["probes"]), (&with["id"], &Value::Null));
    assert!(with["probes"]["nanoseconds"]["float"].is_f64());
}

#[test]
fn a_calibrated_model_serves_this_machine_alone() {
    let folder = Folder::with(BLUR);
    fs::write(kept(&folder, machine::probes_path().unwrap()), slower_by(1.0)).unwrap();
    let all = || ["", "--target sse2", "--profile halide"].map(|flags| predicted(&folder, flags));
    let (before, path) = (all(), kept(&folder, machine::model_path().unwrap()));
    assert!(
        String::from_utf8_lossy(&run(&folder, "calibrate --budget 0s").stderr).contains("give it longer")
    );
    assert!(!path.exists());
    Model::untrained().save(&path).unwrap();
    assert_eq!(all(), [predicted(&folder, "--untrained"), before[1], before[2]]);
    assert_ne!(all(), before);
    fs::write(path, "damaged").unwrap();
    assert_eq!(all(), before);
}

#[test]
fn a_simulation_computes_the_outputs_and_shares_only_parallel_loops() {
    let folder = Folder::blur();
    folder.write("serial.schedule", "rows.compute_root()");
    folder.ok("run p.lw --interpret --input in.npy --output want.npy");
    let is_serial = |schedule: &str| {
        let flags = format!("--simulate --threads 16 --schedule {schedule} --input in.npy --output got.npy");
        let report = folder.json(&format!("bench p.lw {flags}"));
        assert_eq!(folder.load::<u8>("got.npy"), folder.load("want.npy"));
        report["seconds"] == report["one_core_seconds"]
    };
    assert_eq!(["serial.schedule", "tiled.schedule"].map(is_serial), [true, false]);
}
