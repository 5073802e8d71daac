//! `explain`, `export`, the baselines and estimates.

use serde_json::Value;

use crate::folder::{BLUR, Folder};
use crate::tuning::records;

#[test]
fn explain_shows_the_loops_and_the_facts_of_each_stage() {
    let folder = Folder::blur();
    let text = folder.ok("explain p.lw --schedule tiled.schedule");
    let lines: Vec<_> =
        text.lines().skip(1).take(10).map(|line| line.trim_start().split("  ").next().unwrap()).collect();
    let rows = ["rows", "for y in 0..10", "for x in 0..96 by 16", "vectorized x in 0..16"];
    assert_eq!(lines[..6], [&["blur", "parallel y in 0..64 by 8"], &rows[..]].concat(), "{text}");
    assert!(text.contains("consumers: edge") && text.contains("Where the time goes"), "{text}");

    let report = folder.json("explain p.lw --schedule tiled.schedule");
    let rows = &report["stages"][1];
    assert_eq!((&rows["func"], &rows["lanes"], &rows["tasks"]), (&"rows".into(), &16.0.into(), &8.0.into()));
    assert!((1.2..1.26).contains(&rows["recomputation"].as_f64().unwrap()), "ten rows for every eight");
    assert_eq!(
        folder.json("explain p.lw --schedule tiled.schedule --target aarch64")["seconds"],
        Value::Null
    );
}

#[test]
fn explain_tells_apart_the_stages_of_one_loop_nest() {
    // The update does hundreds of times the work of the other two.
    let folder = Folder::with(
        "input a: f32[x] estimate [4096]
         total(x) = sum(k in 0..200, tan(a(x) + f32(k)))
         output b(x) like a = total(x)
         schedule { b.parallel(x, 64, guard)  total_sum.compute_at(b, x) }",
    );
    let report = folder.json("explain p.lw");
    let seconds: Vec<_> =
        report["stages"].as_array().unwrap().iter().map(|stage| stage["seconds"].as_f64().unwrap()).collect();
    assert!(seconds[2] > seconds[0] + seconds[1], "{report}");
    assert!(seconds.iter().sum::<f64>() <= report["seconds"].as_f64().unwrap());
}

#[test]
fn explain_names_the_cause_and_the_remedy() {
    let interleaved = "input a: u8[c, x, y] estimate [3, 256, 64]  output b(c, x, y) like a = a(2 - c, x, y)";
    let across = "b.reorder(x, c).vectorize(x, 16, guard)";
    let unrolled = "a.specialize_layout(3) b.specialize_layout(3)
        b.split(x, x, xi, 16, guard).split(c, c, ci, 3, guard).reorder(xi, ci, x, c).vectorize(xi).unroll(ci)";
    let lookup = "input a: u16[x] estimate [256]  t(i) = sqrt(f32(i))  output b(x) like a = t(a(x))";
    let counts = "input a: u8[x] estimate [999]  output h(i) like [256] = 0  h(a(r)) += 1 over r in a.x";
    let scan =
        "input a: f32[x] estimate [999]  output s(x) like a = a(x)  s(r) = sin(s(r - 1)) over r in 1..999";
    for (pipeline, schedule, advice) in [
        (
            interleaved,
            "b.serial(x)",
            "scalar code: the schedule has no vectors for it: try `vectorize(x, 16)`",
        ),
        (
            interleaved,
            across,
            "loads `a` lane by lane, since the vectors run across its rows: try `specialize_layout(3)`",
        ),
        (interleaved, unrolled, "shuffles the interleaved channels of `a`, `b`"),
        (lookup, "t.compute_root()", "computed over 65536, all that `b` could ask for"),
        (lookup, "t.compute_root() b.vectorize(x, 8, guard)", "it gathers from `t`"),
        (counts, "h.serial(i)", "where it stores depends on the data"),
        (scan, "s.serial(x)", "each step needs the one before"),
    ] {
        let folder = Folder::with(&format!("{pipeline} schedule {{ {schedule} }}"));
        let report = folder.json("explain p.lw --target aarch64").to_string();
        assert!(report.contains(advice), "{advice}: {report}");
    }
}

#[test]
fn the_baselines_tune_and_their_logs_export() {
    let folder = Folder::with(BLUR);
    for strategy in ["greedy", "random"] {
        let report = folder.json(&format!("autotune p.lw --strategy {strategy} --budget 0s --log log.jsonl"));
        assert_eq!(report["failures"], 0);
    }
    let trials = records(&folder, "trial");
    assert_eq!(
        trials.iter().map(|trial| &trial["origin"]).collect::<Vec<_>>(),
        ["greedy", "plain", "random"]
    );

    let stages = folder.json("export log.jsonl -o arrays")["stages"].as_u64().unwrap();
    let names: Value = serde_json::from_str(&folder.text("arrays/names.json")).unwrap();
    let (features, (shape, values)) =
        (names["features"].as_array().unwrap(), folder.load::<f32>("arrays/features.npy"));
    assert_eq!(shape, [stages, features.len() as u64]);
    assert_eq!(
        folder.load::<f32>("arrays/terms.npy").0,
        [stages, names["terms"].as_array().unwrap().len() as u64]
    );
    // The plain schedule has the output, and one more stage.
    let is_output = features.iter().position(|name| name == "is_output").unwrap();
    let rows = values.chunks(features.len()).zip(folder.load::<i64>("arrays/trial.npy").1);
    assert_eq!(rows.filter(|row| row.1 == 1).map(|row| row.0[is_output]).collect::<Vec<_>>(), [1.0, 0.0]);
    let fastest = |trial: &Value| {
        trial["seconds"].as_array().unwrap().iter().filter_map(Value::as_f64).fold(1e9, f64::min)
    };
    assert_eq!(folder.load::<f64>("arrays/seconds.npy").1, trials.iter().map(fastest).collect::<Vec<_>>());
    assert_eq!(folder.load::<i64>("arrays/group.npy").1, [0; 3]);
}

#[test]
fn an_estimate_gives_way_where_a_size_does_not() {
    let folder = Folder::with("input a: u8[x]\noutput b(x) = a(x + 2)");
    assert!(folder.ok("bench p.lw --estimate a=9 --estimate b=9").contains("b 9, a 11"));
    folder.fails("bench p.lw --size a=9 --estimate b=9", &["too small"]);
}
