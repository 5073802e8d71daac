//! Bad input gives a clear message and leaves existing files alone.

use std::fs;

use crate::folder::{BLUR, Folder};

/// Checks the message, and that `out.npy` and the rest of the folder are as they were.
#[track_caller]
fn refused(folder: &Folder, line: &str, parts: &[&str]) {
    folder.write("out.npy", "precious");
    let count = || fs::read_dir(folder.path("")).unwrap().count();
    let before = count();
    folder.fails(line, parts);
    assert_eq!((folder.text("out.npy").as_str(), count()), ("precious", before));
}

const RUN: &str = "run p.lw --input in.npy --output out.npy";

#[test]
fn syntax_and_type_errors_point_at_the_source() {
    let folder = Folder::blur();
    folder.write("p.lw", BLUR.replace("edge(x, y))", "edge(x, @))"));
    refused(&folder, RUN, &["p.lw:4:48", "rows(x, y) = u16(edge"]);
    folder.write("p.lw", BLUR.replace("+ bias", "+ 300"));
    refused(&folder, RUN, &["p.lw:5:", "300", "u8"]);
    refused(&folder, "schedule p.lw -o out.npy", &["p.lw:5:"]);
}

#[test]
fn illegal_schedules_point_at_the_directive() {
    let folder = Folder::blur();
    folder.write("bad.schedule", "blur.parallel(y)\nrows.compute_at(blur, yo)\n");
    refused(&folder, &format!("{RUN} --schedule bad.schedule"), &["bad.schedule:2:", "`yo`"]);
    refused(&folder, "emit p.lw --schedule bad.schedule --as json -o out.npy", &["bad.schedule:2:"]);

    folder.write("p.lw", format!("{BLUR}schedule {{\n  rows.compute_at(blur, yo)\n}}"));
    refused(&folder, RUN, &["p.lw:7:", "`yo`"]);
    folder.ok(&format!("{RUN} --schedule tiled.schedule"));
}

#[test]
fn files_that_cannot_be_read_are_named() {
    let folder = Folder::blur();
    folder.write("junk.hlpipe", "junk");
    folder.write("junk.png", "junk");
    folder.write("binary.lw", [0xff, 0xfe, 0]);
    folder.write("cut.npy", &fs::read(folder.path("in.npy")).unwrap()[..200]);
    for file in ["absent.lw", "junk.hlpipe", "binary.lw"] {
        refused(&folder, &format!("emit {file} --as lw -o out.npy"), &[file]);
    }
    for file in ["absent.png", "junk.png", "cut.npy", "p.lw"] {
        refused(&folder, &format!("run p.lw --input {file} --output out.npy"), &[file, "`photo`"]);
    }
    refused(&folder, &format!("{RUN} --schedule absent.schedule"), &["absent.schedule"]);
    refused(&folder, "schedule p.lw --weights junk.png -o out.npy", &["junk.png"]);
}

#[test]
fn missing_and_wrong_inputs_are_refused() {
    let folder = Folder::blur();
    folder.save("floats.npy", &[1, 2], &[0.0_f32, 1.0]);
    folder.save("line.npy", &[2], &[0_u8, 1]);
    refused(&folder, "run p.lw --output out.npy", &["--input photo=FILE"]);
    refused(&folder, "run p.lw --input in.npy", &["--output blur=FILE"]);
    refused(&folder, "run p.lw --input phoot=in.npy --output out.npy", &["did you mean `photo`"]);
    refused(&folder, "run p.lw --input floats.npy --output out.npy", &["f32", "u8"]);
    refused(&folder, "run p.lw --input line.npy --output out.npy", &["[2]", "2 dimensions"]);
    refused(&folder, &format!("{RUN} --input photo=in.npy"), &["twice"]);
}

#[test]
fn inputs_that_are_too_small_are_refused() {
    let folder = Folder::with("input a: u8[x]\noutput b(x) like [a.x.extent - 4] = a(x) + a(x + 4)");
    folder.save("in.npy", &[8], &[1_u8; 8]);
    refused(&folder, &format!("{RUN} --size 5"), &["`a`", "repeat_edge(a)"]);
    refused(&folder, &format!("{RUN} --size 5 --interpret"), &["`a`", "repeat_edge(a)"]);
    folder.save("in.npy", &[3], &[1_u8; 3]);
    refused(&folder, RUN, &["too small", "`b`"]);
}

#[test]
fn no_output_is_written_unless_all_can_be() {
    let folder = Folder::with("output a(x, y) like [2, 2] = u8(x)\noutput b(x, y) like [2, 2] = y");
    let run = "run p.lw --output a=out.npy --output";
    refused(&folder, &format!("{run} b=b.png"), &["i32", ".npy"]);
    refused(&folder, &format!("{run} b=b.gif"), &["b.gif", ".png"]);
    refused(&folder, &format!("{run} b=nowhere/b.npy"), &["no folder `nowhere`"]);
    refused(&folder, &format!("{run} b=./out.npy"), &["both"]);
    refused(&folder, "schedule p.lw -o .", &["folder"]);
}

#[test]
fn an_unknown_pass_lists_the_known_ones() {
    let folder = Folder::blur();
    folder.fails("emit p.lw --schedule tiled.schedule --as loops --after nothing-at-all", &["choose from `"]);
}

#[test]
fn bad_usage_exits_with_2() {
    let folder = Folder::blur();
    for line in [
        "fly p.lw",
        "run",
        "emit p.lw",
        "emit p.lw --as poem",
        "emit p.lw --as asm --algorithm",
        "emit p.lw --as asm --after simplify",
        "schedule p.lw --beam 0",
        "schedule p.lw --time-limit soon",
        "bench p.lw --threads 0",
        "bench p.lw --target z80",
    ] {
        folder.exits(2, line, &[]);
    }
}
