//! `autotune`, `collect`, `train` and `evaluate`.

use std::collections::HashSet;
use std::fs;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::folder::{BLUR, Folder, in_repository};

/// The whole lines of one kind in `log.jsonl`.
pub fn records(folder: &Folder, kind: &str) -> Vec<Value> {
    let text = fs::read_to_string(folder.path("log.jsonl")).unwrap_or_default();
    let records = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    records.filter(|record| record["kind"] == kind).collect()
}

#[track_caller]
pub fn assert_none_repeats(trials: &[Value]) {
    let distinct: HashSet<_> = trials.iter().map(|trial| (&trial["pipeline"], &trial["schedule"])).collect();
    assert_eq!(distinct.len(), trials.len());
}

#[test]
fn autotune_writes_a_right_output_a_schedule_and_weights() {
    let folder = Folder::blur();
    let report = folder
        .json("autotune p.lw --input in.npy --output tuned.npy --budget 2s -o best --save-weights learned");
    assert!(report["seconds"].as_f64().unwrap() <= report["first_seconds"].as_f64().unwrap());
    assert!(report["trials"].as_u64().unwrap() >= 2);
    assert_eq!(report["failures"], 0);
    assert_eq!(report["schedule"], folder.text("best"));

    folder.ok("run p.lw --input in.npy --output expected.npy --interpret");
    folder.ok("run p.lw --input in.npy --output again.npy --schedule best");
    assert_eq!(folder.load::<u8>("tuned.npy"), folder.load("expected.npy"));
    assert_eq!(folder.load::<u8>("again.npy"), folder.load("expected.npy"));
    folder.ok("schedule p.lw --weights learned");
}

#[test]
fn autotune_goes_on_from_a_torn_log() {
    let folder = Folder::with(BLUR);
    let line = "autotune p.lw --log log.jsonl --budget";
    // With no time at all, only the plain schedule and the first guess are tried.
    assert_eq!(folder.json(&format!("{line} 0s"))["trials"], 2);
    assert_eq!(folder.json(&format!("{line} 0s"))["trials"], 0);
    let log = folder.text("log.jsonl");
    folder.write("log.jsonl", &log[..log.len() - 20]);

    let output = folder.command(&format!("{line} 2s")).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("warning: log.jsonl:4: skipped a torn line"));
    let printed = crate::folder::succeeded(output);
    assert!(printed.contains("after 1 in the log"), "{printed}");
    folder.write("printed.schedule", printed);
    folder.ok("emit p.lw --schedule printed.schedule --as loops");

    let trials = records(&folder, "trial");
    assert!(trials.iter().any(|trial| trial["origin"] == "plain"), "the torn trial is made again");
    assert_none_repeats(&trials);
    assert_eq!((records(&folder, "machine").len(), records(&folder, "pipeline").len()), (1, 1));
}

#[test]
fn bad_logs_and_inputs_stop_autotune_before_it_writes_anything() {
    let folder = Folder::with("input a: u8[x] estimate [9]\noutput b(x) like a = a(x + 1)");
    folder.write("best", "old");
    folder.fails("autotune p.lw --log best", &["not a Loopwright log"]);
    folder.fails("autotune p.lw --log log.zst -o best", &["compressed"]);
    folder.save("short.npy", &[9], &[0_u8; 9]);
    folder.fails("autotune p.lw --input short.npy -o best", &["`a`"]);
    assert_eq!(folder.text("best"), "old");
}

#[test]
fn collect_resumes_after_a_kill_and_its_log_trains_a_model() {
    let folder = Folder::with(BLUR);
    let line = "collect p.lw --seeds 9..10 --trials 4 --log log.jsonl";
    let mut first = folder.command(line).stdout(Stdio::null()).spawn().unwrap();
    while records(&folder, "trial").is_empty() && first.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(20));
    }
    first.kill().unwrap();
    first.wait().unwrap();
    let before = records(&folder, "trial");

    let report = folder.json(line);
    let trials = records(&folder, "trial");
    let faults: Vec<_> =
        trials.iter().filter(|trial| trial["outcome"] != "ok").map(Value::to_string).collect();
    assert_eq!(report["failures"], 0, "{faults:#?}");
    assert_eq!(report["trials"], trials.len() - before.len());
    assert!(!before.is_empty() && trials.starts_with(&before));
    assert_none_repeats(&trials);
    assert_eq!((records(&folder, "pipeline").len(), trials.len()), (2, 8));
    assert_eq!(folder.json(line)["trials"], 0);

    folder.ok("train log.jsonl -o weights --steps 20");
    let scores = folder.json("evaluate log.jsonl --weights weights");
    assert!((-1.0..=1.0).contains(&scores["rank_correlation"].as_f64().unwrap()));
    assert!(scores["top1"].as_f64().unwrap() > 0.0);
    assert_eq!(scores["top5"], 1.0, "five picks out of four include the best");
}

#[test]
fn train_scores_what_it_held_out_and_says_when_it_learned_nothing() {
    let folder = Folder::with(BLUR);
    fs::copy(in_repository("autoscheduler/src/log/version-1.jsonl"), folder.path("log.jsonl")).unwrap();
    assert!(folder.ok("train log.jsonl --steps 1 -o weights").contains("too few pipelines to hold any out"));
    let [machine, pipeline, trial] =
        ["machine", "pipeline", "trial"].map(|kind| records(&folder, kind).remove(0));

    // One of seven machines is held out. If it is the only fast one, the others teach the wrong thing.
    let learned_nothing = |&fast: &usize| {
        let mut log = format!("{pipeline}\n");
        for id in 0..7 {
            let (mut machine, mut trial) = (machine.clone(), trial.clone());
            (machine["id"], trial["machine"]) = (json!(id.to_string()), json!(id.to_string()));
            (trial["seconds"], trial["nest_seconds"]) =
                (json!([if id == fast { 1e-9 } else { 1.0 }]), json!({}));
            log += &format!("{machine}\n{trial}\n");
        }
        folder.write("log.jsonl", log);
        let output = folder.command("train log.jsonl --steps 5 -o weights --json").output().unwrap();
        let says_so = String::from_utf8_lossy(&output.stderr).contains("the weights that it started with");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let held_out = &report["held_out"];
        assert_eq!((&report["pipelines"], &held_out["pipelines"]), (&json!(7), &json!(1)));
        assert_eq!(
            [report["steps"] == 0, held_out["log_error"] == held_out["starting"]["log_error"]],
            [says_so; 2]
        );
        says_so
    };
    assert_eq!((0..7).filter(learned_nothing).count(), 1);
}

#[test]
fn every_trial_times_each_outermost_nest() {
    let folder = Folder::with(BLUR);
    folder.ok("autotune p.lw --log log.jsonl --budget 0s");
    let plain = records(&folder, "trial").into_iter().find(|trial| trial["origin"] == "plain").unwrap();
    let nests = plain["nest_seconds"].as_object().unwrap();
    assert_eq!(nests.keys().collect::<Vec<_>>(), ["blur", "rows"]);
    let sum: f64 = nests.values().map(|seconds| seconds.as_f64().unwrap()).sum();
    assert!(plain["seconds"].as_array().unwrap().iter().all(|run| sum <= run.as_f64().unwrap()));
}

#[test]
fn collect_leaves_a_pipeline_when_its_own_time_is_up() {
    let folder = Folder::with(BLUR);
    assert_eq!(folder.json("collect p.lw --trials 2 --log log.jsonl --budget-each 0s")["trials"], 0);
    assert_eq!(folder.json("collect p.lw --trials 2 --log log.jsonl --budget-each 1h")["trials"], 2);
}

#[test]
fn kept_directives_start_what_is_searched_and_tuned() {
    let folder = Folder::with(BLUR);
    // Slow, so that any schedule in the log which lacks it would win.
    let kept = "blur.reorder(y, x)\nrows.compute_at(blur, y)\n";
    folder.write("kept", kept);
    folder.write("own.lw", format!("{BLUR}schedule {{\n{kept}}}"));
    folder.ok("autotune p.lw --log log.jsonl --budget 0s");
    for line in [
        "schedule p.lw --keep kept",
        "schedule own.lw --keep own.lw",
        "autotune p.lw --keep kept --log log.jsonl --budget 1s",
    ] {
        let schedule = folder.json(line)["schedule"].as_str().unwrap().to_owned();
        assert!(schedule.starts_with(kept), "{line}: {schedule}");
    }
}

#[test]
fn a_kept_directive_that_cannot_hold_is_pointed_out() {
    let folder = Folder::with(BLUR);
    folder.fails("schedule p.lw --keep p.lw", &["no `schedule { }` block"]);
    for (kept, cause) in [
        ("blur.parallel(y)\nblur.parallel(z)", "`z`"),
        ("blur.parallel(y)\nrows.compute_at(blur, z)", "`z`"),
        ("blur.parallel(y)\nrows.compute_at(edge, x)", "`edge`"),
        ("blur.parallel(y)\nrows.store_root().compute_at(blur, x)", "run at once"),
    ] {
        folder.write("kept", kept);
        folder.fails("schedule p.lw --keep kept", &["kept:2:", cause]);
        folder.fails("autotune p.lw --keep kept --budget 0s", &["kept:2:", cause]);
    }
}

#[test]
fn training_can_leave_out_times_of_another_code_generator() {
    let folder = Folder::with(BLUR);
    folder.ok("autotune p.lw --log log.jsonl --budget 0s");
    folder.ok("evaluate log.jsonl --fresh");
    let revision = &records(&folder, "trial")[0]["revision"];
    folder.write(
        "old.jsonl",
        folder.text("log.jsonl").replace(&format!(r#""revision":{revision}"#), r#""revision":1"#),
    );
    folder.ok("evaluate old.jsonl");
    folder.fails("evaluate old.jsonl --fresh", &["this revision of the code generator"]);
    assert_eq!(folder.json("autotune p.lw --log old.jsonl --budget 0s")["trials"], 2, "they are timed again");
}
