//! What a release promised: the files that it wrote, and the flags and JSON fields that its manual shows.

use std::fs;

use serde_json::Value;

use crate::folder::{Folder, in_repository};

#[test]
fn the_first_files_of_each_format_still_open() {
    let folder = Folder::blur();
    for (from, name) in [
        ("tests/cli/fixtures/version-1", "all.lw"),
        ("tests/cli/fixtures/version-1", "all.schedule"),
        ("tests/cli/fixtures/version-1", "all.npy"),
        ("autoscheduler/src/log", "version-1.jsonl"),
        ("cost-model/src/weights", "version-1.safetensors"),
    ] {
        fs::copy(in_repository(from).join(name), folder.path(name)).unwrap();
    }
    for how in ["--interpret", "", "--schedule all.schedule"] {
        folder.ok(&format!("run all.lw {how} --input in.npy --output out.npy"));
        assert_eq!(folder.load::<i32>("out.npy"), folder.load("all.npy"), "{how}");
    }
    assert_eq!(folder.json("evaluate version-1.jsonl --weights version-1.safetensors")["trials"], 1);
}

/// Checks for each of `paths`, such as `baseline.top1`. In a list, some item must have the rest of the path.
#[track_caller]
fn assert_has(value: &Value, paths: &str) {
    fn has(value: &Value, path: &[&str]) -> bool {
        match (value, path) {
            (_, []) => true,
            (Value::Array(items), _) => items.iter().any(|item| has(item, path)),
            (_, [key, rest @ ..]) => value.get(key).is_some_and(|value| has(value, rest)),
        }
    }
    for path in paths.split_whitespace() {
        assert!(has(value, &Vec::from_iter(path.split('.'))), "there is no `{path}` in {value}");
    }
}

#[test]
fn the_flags_and_fields_of_the_manual_still_work() {
    const TARGET: &str = "--target host --threads 2 --strict-float --weights weights --seed 1";
    const BINDINGS: &str = "--input in.npy --param bias=1 --size blur=37x11 --estimate 37x11";
    const SCORES: &str = "rank_correlation top1 top5 log_error trials pipelines
        baseline.rank_correlation baseline.top1 baseline.top5 baseline.log_error";
    let folder = Folder::blur();
    fs::copy(in_repository("cost-model/src/weights/version-1.safetensors"), folder.path("weights")).unwrap();
    for (line, fields) in [
        ("run --schedule tiled.schedule --output out.npy", "outputs.blur"),
        ("schedule --beam 2 --time-limit 10s --keep tiled.schedule -o s", "search_seconds predicted_seconds schedule"),
        ("bench --schedule s --timings --output out.npy", "seconds compile_seconds timings.part timings.name timings.seconds"),
        (
            "explain --schedule s",
            "seconds predicted_seconds inline stages.func stages.stage stages.predicted_seconds stages.terms stages.seconds
            stages.recomputation stages.working_set stages.lanes stages.lane_use stages.tasks",
        ),
        ("emit --schedule s --as halide-py --algorithm -o text", "text"),
        ("emit --schedule s --as loops --after flatten", "text"),
        ("compile --schedule s --name blur -o lib", "function header library"),
        (
            "autotune --budget 0s --strategy greedy --keep tiled.schedule --log log --save-weights tuned -o s --output out.npy",
            "seconds first_seconds plain_seconds trials timeouts failures starting_error retrained_error schedule",
        ),
    ] {
        assert_has(&folder.json(&format!("{line} p.lw {TARGET} {BINDINGS}")), fields);
    }
    for (line, fields) in [
        (
            &*format!("collect p.lw --trials 3 --budget 1h --budget-each 1h --log log {TARGET}"),
            "trials timeouts failures",
        ),
        ("train log --steps 1 --weights weights -o trained", SCORES),
        ("evaluate log --weights trained", SCORES),
        ("report log -o page", ""),
        ("export log -o arrays", ""),
    ] {
        assert_has(&folder.json(line), fields);
    }
    assert_has(
        &serde_json::from_str(&folder.text("arrays/names.json")).unwrap(),
        "version features terms groups schedules",
    );
}

#[test]
fn directives_as_data_keep_their_fields() {
    let folder = Folder::blur();
    for name in ["all.lw", "all.schedule"] {
        fs::copy(in_repository("tests/cli/fixtures/version-1").join(name), folder.path(name)).unwrap();
    }
    let data = serde_json::from_str(&folder.ok("emit all.lw --schedule all.schedule --as json")).unwrap();
    assert_has(&data, "version chains.func");
    assert_has(
        &data["pieces"],
        "func filter category producer consumer stages.loops stages.splits.var stages.splits.from",
    );
    assert_has(
        &data["chains"].as_array().unwrap().iter().map(|chain| chain["directives"].clone()).collect(),
        "directive alignment at categories condition consumers extent factor factors from func fused groups index inner
        memory min name new offset old outer preserved.rvar preserved.var source stage tail tiles.var tiles.width var vars",
    );
}
