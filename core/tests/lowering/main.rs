//! Each `.lw` file here is lowered under its own schedule, and compared with its golden in `snapshots/`.
//! A first line `# after PASS` shows that pass in place of the last.

use std::fs;
use std::path::Path;

use loopwright_core::lang;
use loopwright_core::lower::Passes;
use loopwright_core::options::Options;
use loopwright_core::target::{Isa, Target};

/// The printed statements without their assertions, or the error.
fn lowered(source: &str) -> String {
    let program = lang::parse(source).unwrap();
    let plan = program.schedule.unwrap().apply(&program.pipeline).unwrap();
    let after = source.lines().next().unwrap().strip_prefix("# after ").unwrap_or("hoist");
    let options = Options { target: Target::generic(Isa::Avx512), strict_float: false };
    let mut text = String::new();
    let outcome = Passes::default().run(&plan, &options, &mut |pass, _, module| {
        if pass == after {
            text = module.to_string();
        }
    });
    match outcome {
        Ok(_) => text
            .lines()
            .filter(|line| !line.contains("is too small") && !line.contains("32 bits"))
            .collect::<Vec<_>>()
            .join("\n"),
        Err(error) => format!("error: {error}"),
    }
}

#[test]
fn loop_nests_match_their_goldens() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lowering");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "lw")) {
        let (name, source) =
            (path.file_stem().unwrap().to_str().unwrap(), fs::read_to_string(&path).unwrap());
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, lowered(&source));
        });
    }
}

#[test]
fn reads_under_a_where_are_checked_only_if_it_may_exclude_the_ends_of_the_domain() {
    let cases = [
        ("r * r + s * s <= 9", "x + r", false),
        ("r * r + s * s < 9", "x + r", true),
        ("r * r + s * s <= 9", "x + r + s", true),
        ("r * r + s * s <= 18", "x + r + s", false),
        ("r * r + s * s <= limit", "x + r", true),
    ];
    for (condition, column, is_checked) in cases {
        let loops = lowered(&format!(
            "input photo: u8[x, y]
             param limit: i32 = 9
             output out(x, y) = maximum(r in -3..4, s in -3..4 where {condition}, photo({column}, y + s))
             schedule {{}}"
        ));
        assert!(loops.contains("produce out"), "{loops}");
        assert_eq!(loops.contains("reads `photo` outside"), is_checked, "{column} where {condition}");
    }
}

#[test]
fn the_bounds_of_an_index_do_not_grow_with_the_stencils_that_lead_to_it() {
    let loops = lowered(
        "input photo: u8[x]
         param scale: f32 = 0.25
         at(x) = f32(x) * scale
         moved(x) = lerp(f32(photo(x)), f32(photo(x + 1)), at(x) - floor(at(x)))
         once(x) = moved(x) + 2 * moved(x + 1) + moved(x + 2)
         twice(x) = once(x) + 2 * once(x + 3) + once(x + 6)
         thrice(x) = twice(x) + 2 * twice(x + 9) + twice(x + 18)
         curve(i) = sqrt(f32(i))
         output out(x) = curve(i32(clamp(thrice(x), 0.0, 1023.0)))
         schedule {
             moved.compute_root() once.compute_root() twice.compute_root()
             thrice.compute_root() curve.compute_root()
         }",
    );
    assert!(loops.contains("allocate curve: f32[1024]"), "{loops}");
    assert!(loops.len() < 3000, "{loops}");
}
