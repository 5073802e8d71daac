//! `compile`, and C programs that link what it writes.

use std::fs;
use std::process::Command;

use crate::faults::assert_refused;
use crate::folder::{Folder, in_repository, succeeded};

/// Names that are keywords of C, or would end a string or a comment.
const AWKWARD: &str = r#"input `int`: f32[x] estimate [64]
param `*/ "restrict"`: f64 = 1.0
require `int`.x.extent % 2 == 0, "even ??/ \"please\" %s\n"
output `static`(x) like `int` = (f64(`int`(x)) * `*/ "restrict"`, tan(`int`(x)))
"#;

const ON_THE_HEAP: &str = "blur.split(y, yo, yi, 8, guard).parallel(yo).parallel(yi).vectorize(x, 16, guard)
rows.compute_at(blur, yo)";

#[track_caller]
fn run(folder: &Folder, program: &str, line: &str) -> String {
    succeeded(
        Command::new(program).args(line.split_whitespace()).current_dir(folder.path("")).output().unwrap(),
    )
}

#[test]
fn a_c_program_links_two_libraries_and_nothing_of_ours() {
    let folder = Folder::blur();
    folder.write("heap.schedule", ON_THE_HEAP);
    folder.write("odd-names.lw", AWKWARD);
    folder.ok("compile p.lw --schedule heap.schedule --name blur -o lib");
    assert_eq!(folder.json("compile odd-names.lw -o lib")["function"], "lw_odd_names");
    folder.write("main.c", fs::read(in_repository("tests/cli/library.c")).unwrap());
    run(
        &folder,
        "cc",
        "-std=c11 -Wall -Wextra -Werror -Ilib main.c lib/libblur.a lib/libodd_names.a -lpthread -lm -o main",
    );
    assert_eq!(run(&folder, "env", "./main"), "all is well\n");
    folder.write("header.cpp", "#include \"odd_names.h\"");
    run(&folder, "c++", "-fsyntax-only -Wall -Werror -Ilib header.cpp");
}

#[test]
fn a_shared_library_is_a_good_guest() {
    let folder = Folder::blur();
    folder.write("heap.schedule", ON_THE_HEAP);
    assert_eq!(
        folder.json("compile p.lw --schedule heap.schedule --shared -o lib")["library"],
        "lib/libp.so"
    );
    folder.write("host.c", fs::read(in_repository("tests/cli/host.c")).unwrap());
    run(&folder, "cc", "-std=c11 -Wall -Wextra -Werror -Ilib host.c -pthread -ldl -o host");
    for trial in ["unload", "fork", "exit"] {
        run(&folder, "env", &format!("./host {trial}"));
    }
}

/// Stands for a machine of 64 cores whose `/proc` and `/sys` are under the current folder.
const MACHINE: &str = r#"#include <stdio.h>
#include <string.h>
FILE *__real_fopen(const char *, const char *);
FILE *__wrap_fopen(const char *path, const char *mode) { return __real_fopen(path + 1, mode); }
int __wrap_sched_getaffinity(int pid, size_t size, void *set) { memset(memset(set, 0, size), 255, 8); return 0; }
int loopwright_cores(void);
int main(void) { printf("%d", loopwright_cores()); }
"#;

#[test]
fn threads_keep_within_the_quota_of_a_cgroup() {
    const V1: &str = "9 1 0:5 /docker/1 /sys/set rw - cgroup cgroup rw,cpuset
        8 1 0:6 /docker/1 /sys/cpu rw shared:7 - cgroup cgroup rw,cpuacct,cpu\n";
    const V2: &str = "7 1 0:4 / /sys rw - cgroup2 cgroup2 rw\n";
    let folder = Folder::blur();
    folder.ok("compile p.lw --schedule tiled.schedule -o lib");
    folder.write("main.c", MACHINE);
    run(&folder, "cc", "main.c lib/libp.a -Wl,--wrap=fopen,--wrap=sched_getaffinity -o main");
    for path in ["proc/self", "sys/cpu/job", "sys/pod/job", "sys/tiny", "sys/free"] {
        fs::create_dir_all(folder.path(path)).unwrap();
    }
    for (file, text) in [
        ("cpu/cpu.cfs_quota_us", "600000"),
        ("cpu/cpu.cfs_period_us", "100000"),
        ("cpu/job/cpu.cfs_quota_us", "-1"),
        ("cpu/job/cpu.cfs_period_us", "100000"),
        ("pod/cpu.max", "350000 100000"),
        ("pod/job/cpu.max", "800000 100000"),
        ("tiny/cpu.max", "5000 100000"),
        ("free/cpu.max", "max 100000"),
    ] {
        folder.write(&format!("sys/{file}"), text);
    }
    for (mounts, groups, cores) in [
        (V1, "3:cpuset:/docker/1\n2:cpuacct,cpu:/docker/1/job\n0::/\n", "6"),
        (V1, "2:cpuacct,cpu:/docker/12\n", "64"),
        (V2, "0::/pod/job\n", "3"),
        (V2, "0::/tiny\n", "1"),
        (V2, "0::/free\n", "64"),
    ] {
        folder.write("proc/self/mountinfo", mounts);
        folder.write("proc/self/cgroup", groups);
        assert_eq!(run(&folder, "env", "./main"), cores, "{groups}");
    }
}

#[test]
fn the_tools_may_have_arguments_and_relative_paths() {
    let folder = Folder::blur();
    folder.write("my cc", "echo used >> trace; exec cc \"$@\"");
    let mut command = folder.command("compile p.lw --schedule tiled.schedule -o lib");
    succeeded(command.env("CC", "sh './my cc' -g").env("AR", "env ar").output().unwrap());
    assert!(folder.text("trace").lines().count() > 1 && folder.path("lib/libp.a").exists());
}

#[test]
fn a_c_compiler_that_is_missing_or_for_another_architecture_is_named() {
    let folder = Folder::blur();
    let foreign = if cfg!(target_arch = "aarch64") { "avx2" } else { "aarch64" };
    for (compiler, target, cause) in
        [("no-such-cc", "host", "cannot run `no-such-cc`"), ("cc", foreign, "`cc` does not compile for")]
    {
        let mut command = folder.command(&format!("compile p.lw --target {target} -o lib"));
        assert_refused(&command.env("CC", compiler).output().unwrap(), cause);
        assert!(!folder.path("lib").exists());
    }
}
