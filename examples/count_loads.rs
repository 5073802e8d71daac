//! A pass that only reads: it counts the loads from each buffer, to show what inlining costs.

use std::collections::BTreeMap;
use std::sync::mpsc;

use loopwright::pass::{ExprView, Program};
use loopwright::{Compiler, Pipeline, Result, Schedule, Target};

const BLUR: &str = "
    input photo: f32[x, y]
    rows(x, y) = photo(x, y) + photo(x + 1, y) + photo(x + 2, y)
    output blur(x, y) = rows(x, y) + rows(x, y + 1) + rows(x, y + 2)";

/// How many loads the code has, not how often they run.
fn count_loads(program: &Program) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for stmt in program.statements() {
        stmt.visit_exprs(|e| {
            if let ExprView::Load { buffer, .. } = e.view() {
                *counts.entry(buffer.to_owned()).or_default() += 1;
            }
        });
    }
    counts
}

fn main() -> Result<()> {
    let (sender, receiver) = mpsc::channel();
    let mut compiler = Compiler::new(Target::host());
    compiler.add_pass("count-loads", move |program| sender.send(count_loads(program)).unwrap())?;

    let pipeline = Pipeline::parse(BLUR)?;
    for (schedule, expected) in [
        ("rows.compute_inline()", vec![("photo", 9)]),
        ("rows.compute_root()", vec![("photo", 3), ("rows", 3)]),
    ] {
        compiler.compile(&pipeline, &Schedule::parse(schedule, &pipeline)?)?;
        let counts = receiver.try_recv().unwrap();
        println!("{schedule}: {counts:?}");
        assert!(counts.iter().map(|(buffer, &count)| (buffer.as_str(), count)).eq(expected));
    }
    Ok(())
}
