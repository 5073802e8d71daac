//! No command writes over a file that it reads, or writes two results to one file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::folder::{BLUR, Folder, TILED, in_repository, succeeded};

/// [`Folder::blur`], with a `log`, `weights`, and a pipeline that has a schedule.
fn furnished() -> Folder {
    let folder = Folder::blur();
    fs::copy(in_repository("autoscheduler/src/log/version-1.jsonl"), folder.path("log")).unwrap();
    fs::copy(in_repository("weights/model.safetensors"), folder.path("weights")).unwrap();
    folder.write("kept.lw", format!("{BLUR}schedule {{ blur.parallel(y) }}"));
    folder
}

/// Checks that the command is refused before it changes or makes any file.
#[track_caller]
fn refused(folder: &Folder, line: &str, cause: &str) {
    let contents = || -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = fs::read_dir(folder.path("")).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
    };
    let before = contents();
    folder.fails(line, &[cause]);
    assert!(contents() == before, "`{line}` changed a file");
}

#[test]
fn no_flag_writes_over_what_another_reads() {
    let folder = furnished();
    for name in ["p.h", "libp.a", "seconds.npy"] {
        folder.write(name, TILED);
    }
    for (line, victim) in [
        ("schedule p.lw -o p.lw", "the pipeline"),
        ("schedule p.lw --keep kept.lw -o kept.lw", "the pipeline"),
        ("schedule p.lw --weights weights -o weights", "the weights"),
        ("emit p.lw --as lw -o p.lw", "the pipeline"),
        ("emit p.lw --input in.npy --as asm -o in.npy", "the input `photo`"),
        ("emit p.lw --schedule tiled.schedule --as json -o tiled.schedule", "the schedule"),
        ("run p.lw --input in.npy --output in.npy", "the input `photo`"),
        ("bench p.lw --schedule seconds.npy --output seconds.npy", "the schedule"),
        ("autotune p.lw --log p.lw", "the pipeline"),
        ("autotune p.lw --keep tiled.schedule --save-weights tiled.schedule", "the schedule"),
        ("collect p.lw --weights weights --log weights", "the weights"),
        ("collect kept.lw p.lw --log p.lw", "the pipeline"),
        ("compile p.lw --schedule p.h -o .", "the schedule"),
        ("compile p.lw --weights libp.a -o new/..", "the weights"),
        ("train log -o log", "the log"),
        ("report log -o log", "the log"),
        ("export log seconds.npy -o .", "the log"),
    ] {
        refused(&folder, line, &format!("would overwrite {victim}"));
    }
}

#[test]
fn a_file_is_known_by_any_of_its_names() {
    let folder = furnished();
    symlink("p.lw", folder.path("soft")).unwrap();
    symlink(".", folder.path("here")).unwrap();
    fs::hard_link(folder.path("p.lw"), folder.path("hard")).unwrap();
    for name in ["./p.lw", "soft", "hard", "here/here/soft", folder.path("p.lw").to_str().unwrap()] {
        refused(&folder, &format!("schedule p.lw -o {name}"), "would overwrite the pipeline");
        refused(&folder, &format!("schedule {name} -o p.lw"), "would overwrite the pipeline");
    }
}

#[test]
fn two_results_do_not_share_a_file_even_before_it_exists() {
    let folder = furnished();
    symlink("new", folder.path("dangling")).unwrap();
    fs::create_dir(folder.path("lib")).unwrap();
    symlink("libp.a", folder.path("lib/p.h")).unwrap();
    for line in [
        "autotune p.lw --log log -o ./log",
        "autotune p.lw --log new -o lib/../new",
        "autotune p.lw --log dangling --save-weights new",
        "autotune p.lw -o new --save-weights dangling",
        "autotune p.lw --output new.npy -o new.npy",
        "compile p.lw -o lib",
    ] {
        refused(&folder, line, "would both go to");
    }
    folder.ok("autotune p.lw --budget 0s -o /dev/null --save-weights /dev/null");
    folder.ok("emit p.lw --as lw -o dangling");
    assert!(folder.path("dangling").is_symlink() && folder.text("new").contains("input photo"));
}

#[test]
fn a_schedule_and_weights_may_be_updated_in_place() {
    let folder = furnished();
    for (name, line) in [
        ("s", "emit p.lw --schedule s --as schedule -o s"),
        ("s", "schedule p.lw --keep s -o s"),
        ("s", "autotune p.lw --budget 0s --keep s -o s --weights weights --save-weights weights"),
        ("weights", "train log --steps 1 --weights weights -o weights"),
    ] {
        folder.write("s", "blur . parallel(y)");
        let before = fs::read(folder.path(name)).unwrap();
        folder.ok(line);
        assert!(fs::read(folder.path(name)).unwrap() != before, "`{line}` left `{name}` as it was");
    }
}

#[test]
fn standard_output_that_is_appended_to_a_file_keeps_what_is_there() {
    let folder = Folder::blur();
    let file = File::options().append(true).open(folder.path("tiled.schedule")).unwrap();
    succeeded(folder.command("emit p.lw --as lw -o /dev/stdout").stdout(file).output().unwrap());
    assert_eq!(folder.text("tiled.schedule"), TILED.to_owned() + &folder.ok("emit p.lw --as lw"));
}
