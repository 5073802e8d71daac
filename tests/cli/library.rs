//! `compile`, and C programs that link what it writes.

use std::process::Command;

use crate::folder::{Folder, in_repository, succeeded};

/// Names that are keywords of C, or would end a string or a comment.
const AWKWARD: &str = r#"input `int`: f32[x] estimate [64]
param `*/ "restrict"`: f64 = 1.0
require `int`.x.extent % 2 == 0, "even ??/ \"please\" %s\n"
output `static`(x) like `int` = (f64(`int`(x)) * `*/ "restrict"`, tan(`int`(x)))
"#;

#[test]
fn a_c_program_links_two_libraries_and_nothing_of_ours() {
    let folder = Folder::blur();
    folder.write("heap.schedule", "blur.split(y, yo, yi, 8, guard).parallel(yo).parallel(yi).vectorize(x, 16, guard)\nrows.compute_at(blur, yo)");
    folder.write("odd-names.lw", AWKWARD);
    folder.ok("compile p.lw --schedule heap.schedule --name blur -o lib");
    assert_eq!(folder.json("compile odd-names.lw -o lib")["function"], "lw_odd_names");
    let run = |program: &str, line: &str| {
        succeeded(
            Command::new(program)
                .args(line.split_whitespace())
                .current_dir(folder.path(""))
                .output()
                .unwrap(),
        )
    };
    folder.write("main.c", std::fs::read(in_repository("tests/cli/library.c")).unwrap());
    run(
        "cc",
        "-std=c11 -Wall -Wextra -Werror -Ilib main.c lib/libblur.a lib/libodd_names.a -lpthread -lm -o main",
    );
    assert_eq!(run("env", "./main"), "all is well\n");
    folder.write("header.cpp", "#include \"odd_names.h\"");
    run("c++", "-fsyntax-only -Wall -Werror -Ilib header.cpp");
}

#[test]
fn a_missing_c_compiler_is_named() {
    let folder = Folder::blur();
    let output = folder
        .command("compile p.lw --schedule tiled.schedule -o lib")
        .env("CC", "no-such-cc")
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot run `no-such-cc`"));
    assert!(!folder.path("lib").exists());
}
