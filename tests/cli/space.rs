//! The flags that change the search space, and the counts that `explain` shows.

use crate::folder::{BLUR, Folder};

const LARGE: &str = "schedule p.lw --size photo=2048x2048 --threads 4";

#[test]
fn a_move_that_is_off_is_not_in_the_schedule() {
    let folder = Folder::with(BLUR);
    for directive in ["parallel", "vectorize"] {
        let call = format!(".{directive}(");
        assert!(folder.ok(LARGE).contains(&call));
        assert!(!folder.ok(&format!("{LARGE} --without {directive}")).contains(&call));
    }
}

#[test]
fn a_limit_holds() {
    let folder = Folder::with(BLUR);
    assert!(
        !folder.ok(&format!("{LARGE} --limit serial_work=1000000000 --limit copies=1")).contains(".unroll(")
    );
}

#[test]
fn wrong_names_and_values_are_told_the_right_ones() {
    let folder = Folder::with(BLUR);
    folder.exits(2, "schedule p.lw --without vectorise", &["vectorise", "vectorize"]);
    folder.exits(2, "schedule p.lw --limit copy=3", &["no limit `copy`", "copies"]);
    folder.exits(2, "schedule p.lw --limit copies=0", &["from 1 to 4096"]);
}

#[test]
fn a_schedule_for_halide_is_right_here_too() {
    let folder = Folder::blur();
    folder.ok("schedule p.lw --profile halide -o found");
    folder.ok("run p.lw --input in.npy --output expected.npy --interpret");
    folder.ok("run p.lw --input in.npy --output actual.npy --schedule found");
    assert_eq!(folder.load::<u8>("actual.npy"), folder.load("expected.npy"));
}

#[test]
fn explain_counts_what_the_compiler_does() {
    let report = Folder::blur().json("explain p.lw --schedule tiled.schedule --counts");
    let points = |func: &str| {
        let stage = report["stages"].as_array().unwrap().iter().find(|it| it["func"] == func).unwrap();
        ["facts", "counts"].map(|source| stage[source]["points"].as_f64().unwrap())
    };
    assert_eq!(points("blur"), [96.0 * 64.0; 2]);
    // Each of 8 strips needs two rows more.
    assert_eq!(points("rows"), [96.0 * 80.0; 2]);
}
