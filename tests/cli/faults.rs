//! Long runs that are killed, interrupted, starved or run twice. `KILLS=50` sets how often each command is killed.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crate::folder::{BLUR, Folder, succeeded};
use crate::tuning::{assert_none_repeats, records};

/// In a process group of its own, as a shell would start it.
fn start(folder: &Folder, line: &str) -> Child {
    folder.command(line).process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        thread::sleep(Duration::from_millis(10));
    }
}

fn signal(name: &str, target: String) {
    Command::new("bash").args(["-c", &format!("kill -{name} -- {target}")]).status().unwrap();
}

/// The ids of the workers that run in `folder`.
fn workers(folder: &Folder) -> Vec<String> {
    let here = folder.path("").canonicalize().unwrap();
    let processes = fs::read_dir("/proc").unwrap().flatten().filter(|process| {
        fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd == here)
            && fs::read(process.path().join("cmdline")).is_ok_and(|line| line.ends_with(b"\0worker\0"))
    });
    processes.map(|process| process.file_name().into_string().unwrap()).collect()
}

/// Runs `loopwright` after some shell commands that limit it.
pub fn limited(folder: &Folder, limits: &str, line: &str) -> Output {
    let script = format!("{limits}; exec \"$0\" {line}");
    let mut shell = Command::new("bash");
    shell
        .args(["-c", &script, env!("CARGO_BIN_EXE_loopwright")])
        .current_dir(folder.path(""))
        .env("TMPDIR", folder.path(""));
    shell.output().unwrap()
}

#[track_caller]
pub fn assert_refused(output: &Output, cause: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains(cause), "{}: {message}", output.status);
}

#[test]
fn a_kill_at_any_moment_loses_and_repeats_no_trial() {
    let kills: u64 = env::var("KILLS").map_or(5, |count| count.parse().unwrap());
    for command in ["autotune p.lw", "collect p.lw --seeds 0..500 --trials 4"] {
        let (folder, mut before) = (Folder::with(BLUR), Vec::new());
        for kill in 0..kills {
            let mut child = start(&folder, &format!("{command} --log log.jsonl --budget 20s"));
            thread::sleep(Duration::from_millis(200 + (kill + 1) * 1543 % 2500));
            child.kill().unwrap();
            assert!(child.wait().unwrap().code().is_none_or(|code| code == 0));
            wait_until(|| workers(&folder).is_empty());
            let trials = records(&folder, "trial");
            assert!(trials.starts_with(&before));
            before = trials;
        }
        assert_eq!(folder.json(&format!("{command} --log log.jsonl --budget 2s"))["failures"], 0);
        let trials = records(&folder, "trial");
        assert!(!trials.is_empty() && trials.starts_with(&before));
        assert_none_repeats(&trials);
    }
}

#[test]
fn ctrl_c_writes_the_best_so_far_and_leaves_no_worker() {
    for command in ["autotune p.lw -o best", "collect --seeds 0..100000 --trials 2"] {
        let folder = Folder::blur();
        let child = start(&folder, &format!("{command} --log log.jsonl --budget 10h"));
        wait_until(|| !records(&folder, "trial").is_empty());
        signal("INT", format!("-{}", child.id()));
        let output = child.wait_with_output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("interrupted"));
        succeeded(output);
        assert_eq!(workers(&folder), [""; 0]);
        let trials = records(&folder, "trial");
        assert!(trials.iter().all(|trial| trial["outcome"] != "crash"));
        if command.starts_with("autotune") {
            let seconds = |trial: &&serde_json::Value| {
                trial["seconds"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|run| run.as_f64().unwrap().to_bits())
                    .min()
                    .unwrap_or(u64::MAX)
            };
            assert_eq!(trials.iter().min_by_key(seconds).unwrap()["schedule"], folder.text("best"));
        }
    }
}

#[test]
fn tuning_outlives_a_worker_that_is_killed_or_stopped() {
    let folder = Folder::blur();
    let child =
        start(&folder, "autotune p.lw --input in.npy --output tuned.npy --log log.jsonl --budget 10h");
    for name in ["KILL", "STOP"] {
        let count = records(&folder, "trial").len();
        wait_until(|| records(&folder, "trial").len() > count && !workers(&folder).is_empty());
        let victim = workers(&folder).remove(0);
        signal(name, victim.clone());
        wait_until(|| workers(&folder).iter().any(|worker| *worker != victim));
    }
    signal("TERM", child.id().to_string());
    succeeded(child.wait_with_output().unwrap());
    folder.ok("run p.lw --input in.npy --output expected.npy --interpret");
    assert_eq!(folder.load::<u8>("tuned.npy"), folder.load("expected.npy"));
}

#[test]
fn memory_that_cannot_be_had_is_an_error() {
    let folder = Folder::with("f(x, y) = f64(x + y) / 3  output out(x) like [40000] = f(x, x) + f(0, x)");
    folder.write("root", "f.compute_root()");
    assert_refused(
        &limited(&folder, "ulimit -d 2000000", "bench p.lw --schedule root"),
        "out of memory: `f` needs",
    );
    assert_refused(&limited(&folder, "ulimit -d 2000000", "autotune p.lw"), "out of memory: `f` needs");
}

#[test]
fn a_full_disk_is_an_error_and_the_log_goes_on() {
    let folder = Folder::with(BLUR);
    let output = limited(&folder, "trap '' XFSZ; ulimit -f 4", "collect p.lw --log log.jsonl");
    assert_refused(&output, "cannot write to the log `log.jsonl`");
    let before = records(&folder, "trial");
    folder.ok("collect p.lw --log log.jsonl --trials 16");
    let trials = records(&folder, "trial");
    assert!(trials.len() > before.len() && trials.starts_with(&before));
    assert_none_repeats(&trials);

    folder.write("best", "old");
    assert_refused(
        &limited(&folder, "trap '' XFSZ; ulimit -f 0", "schedule p.lw -o best"),
        "cannot write `best`",
    );
    assert_eq!(folder.text("best"), "old");
}

#[test]
fn two_runs_share_a_log_and_repeat_nothing() {
    let folder = Folder::with(BLUR);
    for command in ["collect p.lw --trials 6", "autotune p.lw --budget 2s"] {
        let children = [(); 2].map(|()| start(&folder, &format!("{command} --log log.jsonl")));
        children.into_iter().for_each(|child| drop(succeeded(child.wait_with_output().unwrap())));
    }
    let counts = ["machine", "pipeline", "trial"].map(|kind| records(&folder, kind).len());
    assert_eq!((counts[0], counts[1], counts[2] + 2), (1, 1, folder.text("log.jsonl").lines().count()));
    assert_none_repeats(&records(&folder, "trial"));
}

#[test]
fn logs_and_weights_from_elsewhere_are_used_or_refused() {
    let folder = Folder::with(BLUR);
    folder.ok("autotune p.lw --budget 0s --log log.jsonl --threads 5 --target avx2 --save-weights weights");
    assert_eq!(
        folder.json("autotune p.lw --budget 0s --log log.jsonl --weights weights")["trials"],
        2,
        "times from elsewhere do not count"
    );
    assert_eq!(folder.json("evaluate log.jsonl")["pipelines"], 2);

    let (log, weights) = (folder.text("log.jsonl"), fs::read(folder.path("weights")).unwrap());
    folder.write("newer.jsonl", log.replace("\"version\":1", "\"version\":2"));
    folder.fails("autotune p.lw --log newer.jsonl", &["version 2", "upgrade"]);
    folder.write("damaged.jsonl", log.replacen("\"schedule\":\"", "\"schedule\":\"?", 1));
    assert_eq!(folder.json("evaluate damaged.jsonl")["trials"], 3);
    folder.ok("autotune p.lw --budget 0s --log damaged.jsonl --threads 5 --target avx2");
    folder.write("short", &weights[..weights.len() / 2]);
    folder.fails("schedule p.lw --weights short", &["short", "damaged"]);
    let at = weights.windows(16).position(|bytes| bytes == br#"format_version\""#).unwrap() + 17;
    folder.write("newer", [&weights[..at], b"9", &weights[at + 1..]].concat());
    folder.fails("schedule p.lw --weights newer", &["version 9", "update"]);
}
