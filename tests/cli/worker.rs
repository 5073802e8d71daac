//! Real workers that crash, hang and give wrong results.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use loopwright_autoscheduler::deadline::Deadline;
use loopwright_autoscheduler::log::{Machine, Measurement, Outcome, Workload};
use loopwright_autoscheduler::measure::Effort;
use loopwright_autoscheduler::worker::{Bench, Job, Runner};
use loopwright_core::ir::Range;
use loopwright_core::lang;
use loopwright_core::pipeline::Sizes;
use loopwright_core::target::Target;

use crate::folder::Folder;

/// In order, the sum is 1. Regrouped, as `rfactor` may do, it is far more than rounding explains.
const ILL_CONDITIONED: &str = "input data: f32[x]
total() = 0.0
total() += select(r % 4 == 0, 1e9, select(r % 4 == 2, -1e9, 1.0)) over r in data.x
output sums(x) like data = total() + data(x)
";

/// Times each of `schedules`, after `total.compute_root()`, in workers that `executable` starts.
fn measure(executable: &Path, schedules: &[&str]) -> Vec<Measurement> {
    let buffers = ["data", "sums"].map(|name| (name.into(), vec![Range::from_zero(1000)])).into();
    let pipeline = lang::parse(ILL_CONDITIONED).unwrap().pipeline;
    let workload = Workload::new("sums", &pipeline, &Sizes { buffers, ..Sizes::default() });
    let job = Job { machine: Machine::new(&Target::host(), false), workload, inputs: None, seed: 0 };
    let mut runner = Runner::new(executable);
    assert!(
        runner.load(job, Duration::from_secs(60)).unwrap().is_confirmed,
        "the interpreter confirms the plain schedule"
    );
    let schedules: Vec<_> = schedules.iter().map(|rest| format!("total.compute_root()\n{rest}")).collect();
    let measurements =
        runner.measure(&schedules, Effort::within(Duration::ZERO), 2..=2, Deadline::NEVER.into()).unwrap();
    measurements.into_iter().map(Option::unwrap).collect()
}

fn outcomes(measurements: &[Measurement]) -> Vec<Outcome> {
    measurements.iter().map(|measurement| measurement.outcome).collect()
}

#[test]
fn a_wrong_result_or_a_refusal_costs_one_trial() {
    let regrouped = "total.update(0).split(r, ro, ri, 2).rfactor(ri, u).compute_root()";
    let schedules =
        ["sums.unroll(x, 2, guard)", regrouped, "sums.vectorize(y, 8)", "sums.vectorize(x, 8, guard)"];
    let found = measure(Path::new(env!("CARGO_BIN_EXE_loopwright")), &schedules);
    assert_eq!(outcomes(&found), [Outcome::Ok, Outcome::Wrong, Outcome::Error, Outcome::Ok], "{found:#?}");
    assert!(found[1].message.as_ref().unwrap().starts_with("`sums(0)` is 500."), "{found:#?}");
    assert!(found[1].timings.seconds.is_empty());
    assert_eq!(found[3].timings.seconds.len(), 6, "three runs in each of two rounds");
}

#[test]
fn a_crash_or_a_hang_costs_one_trial() {
    // The worker exits when told to check the factor 16, and never hears that it should check 32.
    let filter = "sed -u -e '/Check.*x, 16/Q' -e '/Check.*x, 32/d'";
    let folder = Folder::with(ILL_CONDITIONED);
    folder.write("faulty", format!("#!/bin/sh\n{filter} | \"$(dirname \"$0\")/real\" \"$@\"\n"));
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_loopwright"), folder.path("real")).unwrap();
    fs::set_permissions(folder.path("faulty"), Permissions::from_mode(0o755)).unwrap();

    let schedules = [4, 16, 8, 32, 64].map(|factor| format!("sums.vectorize(x, {factor}, guard)"));
    let found = measure(&folder.path("faulty"), &schedules.each_ref().map(String::as_str));
    assert_eq!(outcomes(&found), [Outcome::Ok, Outcome::Crash, Outcome::Ok, Outcome::Timeout, Outcome::Ok]);
}

/// A worker that has been told to load `source`, which has the one output `out`.
fn loading(folder: &Folder, source: &str) -> Child {
    let sizes = Sizes { buffers: [("out".into(), Vec::new())].into(), ..Sizes::default() };
    let workload = Workload::new("p", &lang::parse(source).unwrap().pipeline, &sizes);
    let machine = Machine::new(&Target::host(), false);
    let load = serde_json::json!({ "Load": { "machine": machine, "workload": workload, "seed": 0 } });
    let worker = folder.command("worker").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(worker.stdin.as_ref().unwrap(), "{load}").unwrap();
    worker
}

#[test]
fn a_worker_ends_with_its_parent_even_in_the_middle_of_a_run() {
    let endless = "output out() = sum(i in 0..2000000000, j in 0..2000000000, sin(f32(i) + f32(j)))";
    let folder = Folder::with(endless);
    let mut worker = loading(&folder, endless);
    std::thread::sleep(Duration::from_secs(2));
    assert!(worker.try_wait().unwrap().is_none());
    // This closes its input, as the parent's death would.
    assert_eq!(worker.wait_with_output().unwrap().stdout, b"", "it was still running the pipeline");
}

#[test]
fn a_worker_ends_cleanly_in_the_middle_of_a_compilation() {
    let terms: Vec<_> = (1..200).map(|term| format!("sin(f32(i) * {term}.5)")).collect();
    let long = format!("output out() = sum(i in 0..9, {})", terms.join(" + "));
    let folder = Folder::with(&long);
    for moment in 1..=12 {
        let mut worker = loading(&folder, &long);
        std::thread::sleep(Duration::from_millis(50 * moment));
        let status = worker.wait().unwrap();
        assert!(status.success(), "{status}");
    }
}
