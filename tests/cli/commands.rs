//! What each command prints and writes.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::folder::{BLUR, Folder, TILED, in_repository, succeeded};

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

fn is_positive(value: &Value) -> bool {
    value.as_f64().is_some_and(|number| number > 0.0)
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let folder = Folder::with("");
    assert_eq!(folder.ok("--version"), format!("loopwright {}\n", env!("CARGO_PKG_VERSION")));
    let help = folder.ok("--help");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<&str> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"run"), "{help}");
    let completions = folder.ok("completions bash");
    for command in commands.into_iter().filter(|&command| command != "help") {
        let help = folder.ok(&format!("{command} --help"));
        assert!(help.split_once("Example:").unwrap().1.contains(&format!("loopwright {command} ")), "{help}");
        assert!(completions.contains(command), "{command}");
    }
}

#[test]
fn run_gives_one_result_however_it_is_scheduled() {
    let folder = Folder::blur();
    folder.write("own.lw", format!("{BLUR}schedule {{\n{TILED}}}\n"));
    folder.ok("run p.lw --interpret --input in.npy --output want.npy");
    let want = folder.load::<u8>("want.npy");
    let first = |y: u32| [0, 0, 1].map(|x| (y * 37 + x).pow(2) % 251).iter().sum::<u32>();
    assert_eq!((&want.0[..], u32::from(want.1[0])), (&[11, 37][..], (2 * first(0) + first(1)) / 9));
    for how in ["p.lw", "own.lw", "p.lw --schedule tiled.schedule --threads 3 --strict-float"] {
        assert_eq!(folder.ok(&format!("run {how} --input in.npy --output got.npy")), "");
        assert_eq!(folder.load::<u8>("got.npy"), want, "{how}");
        fs::remove_file(folder.path("got.npy")).unwrap();
    }
    let report = folder.json("run own.lw --input in.npy --output got.npy");
    assert_eq!(report, json!({ "outputs": { "blur": "got.npy" } }));
}

#[test]
fn run_sharpens_a_photograph() {
    let folder = Folder::with(&fs::read_to_string(in_repository("datasets/pipelines/unsharp.lw")).unwrap());
    fs::copy(in_repository("datasets/images/coffee.png"), folder.path("coffee.png")).unwrap();
    folder.ok("run p.lw --input photo=coffee.png --output sharp=sharp.png");
    let [before, after] =
        ["coffee.png", "sharp.png"].map(|name| image::open(folder.path(name)).unwrap().into_rgb8());
    let contrast = |picture: &[u8]| picture.windows(4).map(|w| u64::from(w[0].abs_diff(w[3]))).sum::<u64>();
    assert_eq!(before.dimensions(), after.dimensions());
    assert!(contrast(&after) > contrast(&before) * 5 / 4);
}

#[test]
fn a_given_schedule_wins_over_the_files_own_and_a_search_ignores_it() {
    let folder = Folder::blur();
    folder.write("own.lw", format!("{BLUR}schedule {{ blur.split(y, mine, yi, 2) }}"));
    assert!(folder.ok("emit own.lw --as schedule").contains("mine"));
    assert!(!folder.ok("emit own.lw --as schedule --schedule tiled.schedule").contains("mine"));
    assert_eq!(folder.ok("schedule own.lw"), folder.ok("schedule p.lw"));
}

#[test]
fn schedule_prints_or_writes_a_schedule_that_reads_back() {
    let folder = Folder::blur();
    let printed = folder.ok("schedule p.lw --size 640x480 --seed 7 --beam 4");
    let report = folder.json("schedule p.lw --size 640x480 --seed 7 --beam 4 -o found");
    assert_eq!(keys(&report), ["search_seconds", "predicted_seconds", "schedule"]);
    assert!(is_positive(&report["search_seconds"]) && is_positive(&report["predicted_seconds"]));
    assert!(printed.contains("vectorize"), "{printed}");
    assert_eq!((&report["schedule"], &folder.text("found")), (&json!(printed), &printed));
    assert_eq!(folder.ok("emit p.lw --schedule found --as schedule"), printed);
}

#[test]
fn a_search_out_of_time_still_gives_a_legal_schedule() {
    let folder = Folder::blur();
    folder.ok("schedule p.lw --time-limit 0s -o found");
    folder.ok("run p.lw --schedule found --input in.npy --output got.npy");
    folder.ok("run p.lw --interpret --input in.npy --output want.npy");
    assert_eq!(folder.load::<u8>("got.npy"), folder.load::<u8>("want.npy"));
}

#[test]
fn bench_reports_times() {
    let folder = Folder::blur();
    let report = folder.json("bench p.lw --schedule tiled.schedule");
    assert_eq!(keys(&report), ["seconds", "compile_seconds"]);
    assert!(is_positive(&report["seconds"]) && is_positive(&report["compile_seconds"]));

    let report = folder.json("bench p.lw --schedule tiled.schedule --timings");
    let steps = report["timings"].as_array().unwrap();
    assert_eq!(keys(&steps[0]), ["part", "name", "seconds"]);
    assert_eq!((&steps[0]["part"], &steps[steps.len() - 1]["part"]), (&json!("lowering"), &json!("llvm")));
    let total: f64 = steps.iter().map(|step| step["seconds"].as_f64().unwrap()).sum();
    assert!(total <= report["compile_seconds"].as_f64().unwrap());

    let mut passes = steps.iter().filter(|step| step["part"] == "lowering");
    let loops = "emit p.lw --schedule tiled.schedule --as loops";
    let after = |pass: Option<&Value>| {
        folder.ok(&format!("{loops} --after {}", pass.unwrap()["name"].as_str().unwrap()))
    };
    let (first, last) = (after(passes.next()), after(passes.next_back()));
    assert!(first != last && last == folder.ok(loops));
}

#[test]
fn emit_writes_every_kind_without_sizes() {
    let folder = Folder::with(&BLUR.replace(" estimate [96, 64]", ""));
    folder.write("s", TILED);
    let emit = |kind: &str| folder.ok(&format!("emit p.lw --schedule s --as {kind}"));
    for (kind, mark) in [
        ("schedule", "compute_at(blur, yo)"),
        ("json", "\"compute_at\""),
        ("halide-cpp", "apply_schedule("),
        ("halide-py", "def apply_schedule("),
        ("loops", "parallel "),
        ("llvm", "<16 x i16>"),
        ("asm", "ret"),
        ("lw", "input photo: u8[x, y]"),
    ] {
        assert!(emit(kind).contains(mark), "{kind}: {}", emit(kind));
    }
    serde_json::from_str::<Value>(&emit("json")).unwrap();
    for kind in ["halide-cpp", "halide-py"] {
        assert!(!emit(kind).contains("bias") && emit(&format!("{kind} --algorithm")).contains("bias"));
    }
    assert_eq!(emit("lw -o again.lw"), "");
    assert_eq!(folder.json("emit again.lw --as lw"), json!({ "text": folder.text("again.lw") }));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let folder = Folder::blur();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = folder.command("emit p.lw --as lw").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.stderr.is_empty());
    succeeded(output);
}
