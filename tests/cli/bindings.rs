//! How flags become sizes and values.

use crate::folder::{Folder, succeeded};

/// The shapes that `bench` reports for these flags.
#[track_caller]
fn sizes(pipeline: &str, flags: &str) -> String {
    let report = Folder::with(&format!("{pipeline}\nschedule {{ }}")).ok(&format!("bench p.lw {flags}"));
    report.lines().find_map(|line| line.strip_prefix("sizes")).unwrap().trim().into()
}

#[test]
fn a_generated_input_follows_the_output_that_is_declared_like_it() {
    let copy = "input a: u8[x, y, c] estimate [64, 48, 3]\noutput b(x, y, c) like a = a(x, y, c)";
    assert_eq!(sizes(copy, ""), "b 64x48x3, a 64x48x3");
    for flags in ["--size b=67x3x2", "--size a=67x3x2", "--size 67x3x2"] {
        assert_eq!(sizes(copy, flags), "b 67x3x2, a 67x3x2");
    }
    let halve = "input a: u8[x, y, c] estimate [64, 48, 3]
        output b(x, y) like [a.x.extent / 2, a.y.extent - 4] = a(2 * x + 1, y + 4, 2)";
    assert_eq!(sizes(halve, "--size 10x10"), "b 10x10, a 20x14x3");
    assert_eq!(sizes(halve, "--size 10x10x4"), "b 5x6, a 10x10x4");
}

#[test]
fn of_two_inputs_that_decide_a_size_the_smaller_keeps_its_estimate() {
    let filter = "input a: f32[x] estimate [1000]\ninput w: f32[k] estimate [5]
        output b(x) like [a.x.extent - w.k.extent + 1] = sum(k in 0..w.k.extent, a(x + k) * w(k))";
    assert_eq!(sizes(filter, "--size 20"), "b 20, a 24, w 5");
}

#[test]
fn requirements_win_over_estimates() {
    let sum = "input a: f32[x] estimate [100]\ninput b: f32[x] estimate [100]
        require b.x.extent == a.x.extent\noutput c(x) like a = a(x) + b(x)";
    assert_eq!(sizes(sum, "--size b=7"), "c 7, a 7, b 7");
}

#[test]
fn an_input_without_a_size_holds_what_is_read() {
    let stencil =
        "input a: u8[x, y, c]\noutput b(x, y) estimate [30, 20] = a(x - 1, y, 0) + a(x + 1, 2 * y, 1)";
    assert_eq!(sizes(stencil, ""), "b 30x20, a 32x39x2");
    let bordered = "input a: u8[x, y]\ne = repeat_edge(a)\noutput b(x, y) = e(x - 1, y) + e(x + 1, y + 1)";
    assert_eq!(sizes(bordered, "--size 30x20"), "b 30x20, a 30x20");
    let rows = "input a: u8[x, y]\noutput b(y) estimate [20] = sum(k in a.x, a(k, y))\noutput c() = sum(k in a.y, b(k))";
    assert_eq!(sizes(rows, ""), "b 20, a 20x20");
    let outgrown = "input a: u8[x] estimate [12]\noutput b(x) estimate [10] = a(x + 2)";
    assert_eq!(sizes(outgrown, "--size 50"), "b 50, a 52");
}

#[test]
fn sizes_that_are_missing_or_wrong_are_refused() {
    let folder = Folder::with("input a: u8[x, y]\noutput b(x, y) = a(x, y)");
    folder.save("a.npy", &[1, 2], &[1_u8, 2]);
    folder.fails("schedule p.lw", &["--size b="]);
    folder.fails("schedule p.lw --size 4x4x4", &["`b` has 2 dimensions"]);
    folder.fails("schedule p.lw --size 4x-4", &["`4x-4` is not a size"]);
    folder.fails("schedule p.lw --size 4x9999999999", &["limit"]);
    folder.fails("schedule p.lw --size q=4x4", &["`q`"]);
    folder.fails("schedule p.lw --input a.npy --size a=4x4", &["2x1", "4x4"]);
    folder.fails("run p.lw --interpret --input a.npy --size 99999x99999 --output b.npy", &["too large"]);
}

#[test]
fn parameters_are_checked_and_have_defaults() {
    let folder = Folder::with(
        "param n: i8 = 3\nparam gain: f32\nparam on: bool = true
         output f() = select(on, f32(n) * gain, 0.0)",
    );
    let run = "run p.lw --interpret --output f.npy";
    for (params, want) in
        [("gain=2", 6.0), ("gain=0.5 --param n=-128", -64.0), ("gain=1 --param on=false", 0.0)]
    {
        folder.ok(&format!("{run} --param {params}"));
        assert_eq!(folder.load::<f32>("f.npy"), (vec![], vec![want]));
    }
    folder.fails(run, &["--param gain="]);
    folder.fails(&format!("{run} --param n=128"), &["-128 to 127"]);
    folder.fails(&format!("{run} --param n=1.5"), &["integer"]);
    folder.fails(&format!("{run} --param gain=1e60"), &["f32"]);
    folder.fails(&format!("{run} --param gain=loud"), &["`loud`"]);
    folder.fails(&format!("{run} --param gian=1"), &["did you mean `gain`"]);
    folder.fails(&format!("{run} --param 1"), &["`n`, `gain`, `on`"]);
}

#[test]
fn tuples_have_a_file_per_element() {
    let folder = Folder::with("output f(x) like [3] = (x, f32(x) / 2)\noutput g(x) like [2] = u8(7)");
    folder.ok("run p.lw --output f.1=half.npy --output g=g.npy --output f.0=whole.npy");
    assert_eq!(folder.load::<i32>("whole.npy").1, [0, 1, 2]);
    assert_eq!(folder.load::<f32>("half.npy").1, [0.0, 0.5, 1.0]);
    assert_eq!(folder.load::<u8>("g.npy").1, [7, 7]);
    folder.fails("run p.lw --output f=f.npy", &["`f.0`, `f.1`"]);
}

#[test]
fn a_pinned_minimum_moves_a_buffer() {
    let folder = Folder::with(
        "input a: i32[x]\nrequire a.x.min == -1\noutput b(x) estimate [2] = 10 * a(x - 6) + x\nrequire b.x.min == 5",
    );
    folder.save("a.npy", &[2], &[1, 2]);
    folder.ok("run p.lw --input a.npy --output b.npy");
    assert_eq!(folder.load::<i32>("b.npy").1, [15, 26]);
}

#[test]
fn names_and_paths_may_hold_spaces_and_equals_signs() {
    let folder =
        Folder::with("input `a=b c`: u8[x]\nparam k: i32\noutput f(x) like `a=b c` = i32(`a=b c`(x)) * k");
    folder.save("my n=1.npy", &[1], &[4_u8]);
    for input in ["a=b c=my n=1.npy", "./my n=1.npy"] {
        let mut command = folder.command("run p.lw --interpret --param -2");
        succeeded(command.args(["--input", input, "--output", "f=k = 2.npy"]).output().unwrap());
        assert_eq!(folder.load::<i32>("k = 2.npy").1, [-8]);
    }
}

#[test]
fn the_seed_decides_generated_inputs() {
    let folder = Folder::with("input a: u8[x] estimate [64]\noutput b(x) like a = a(x)\nschedule { }");
    let [first, again, other] = [1, 1, 2].map(|seed| {
        folder.ok(&format!("bench p.lw --seed {seed} --output b.npy"));
        folder.load::<u8>("b.npy")
    });
    assert!(first == again && first != other);
}
