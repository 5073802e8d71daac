//! The public API, as another crate sees it.

use std::sync::{Arc, Mutex};

use loopwright::build::{Builder, Type, Var};
use loopwright::pass::{Expr, ExprView, Program, Rule, Stmt, StmtView};
use loopwright::{
    Autoscheduler, Bindings, Buffer, Compiler, Emit, Error, Kernel, Pipeline, Result, Schedule, Target,
};

const SCALE: &str = "input a: i32[x] estimate [64]\nparam k: i32 = 3\noutput b(x) like a = a(x) * k + 1";

fn scale() -> (Pipeline, Bindings) {
    let pipeline = Pipeline::parse(SCALE).unwrap();
    let mut bindings = Bindings::new(&pipeline);
    bindings.input("a", Buffer::new(&[3], &[1, 2, 3]).unwrap()).unwrap();
    (pipeline, bindings)
}

/// The output of [`SCALE`], as scalar code, with one more pass.
fn with_pass(pass: impl Fn(&mut Program) + Send + Sync + 'static) -> Result<Vec<i32>> {
    let (pipeline, bindings) = scale();
    let mut compiler = Compiler::new(Target::host());
    compiler.add_pass("mine", pass)?;
    let outputs = compiler.compile(&pipeline, &Schedule::parse("", &pipeline)?)?.run(&bindings)?;
    Ok(outputs["b"].as_slice().unwrap().to_vec())
}

#[track_caller]
fn assert_says<T>(result: Result<T>, part: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(part), "{message}");
}

#[test]
fn one_kernel_serves_every_size_and_thread() -> Result<()> {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Pipeline, Schedule, Bindings, Buffer, Compiler, Kernel, Error, Target, Autoscheduler)>();

    let (pipeline, mut bindings) = scale();
    let schedule = Autoscheduler::new(Target::host()).schedule(&pipeline, &Bindings::new(&pipeline))?;
    assert_eq!(Schedule::parse(&schedule.to_string(), &pipeline)?, schedule);
    let kernel = Compiler::new(Target::host()).compile(&pipeline, &schedule)?;
    assert_eq!(kernel.run(&bindings)?["b"].as_slice(), Some(&[4, 7, 10][..]));

    bindings.input("a", Buffer::new(&[100], &[5; 100])?)?.param("k", -1_i8)?.size("b", &[99])?;
    let mut outputs = std::thread::scope(|scope| scope.spawn(|| kernel.run(&bindings)).join().unwrap())?;
    assert_eq!(outputs.remove("b"), Some(Buffer::new(&[99], &[-4; 99])?));
    assert_eq!(outputs.get("b"), None);
    Ok(())
}

#[test]
fn a_built_pipeline_runs() -> Result<()> {
    let x = Var::new("x");
    let mut builder = Builder::new();
    let flags = builder.input("flags", Type::Bool, &[x], &[]);
    let pair = builder.define("pair", &[x], (!flags.at(x), x * 2));
    builder.output(pair, flags.dim(0).extent(), &[]);
    let pipeline = Pipeline::build(builder)?;

    let outputs =
        pipeline.interpret(Bindings::new(&pipeline).input("flags", Buffer::new(&[2], &[true, false])?)?)?;
    assert_eq!(outputs["pair.0"].as_slice(), Some(&[false, true][..]));
    assert_eq!((outputs["pair.1"].as_slice(), outputs["pair.1"].extents()), (Some(&[0, 2][..]), vec![2]));
    assert_eq!(outputs["pair.0"].as_slice::<u8>(), None);
    Ok(())
}

#[test]
fn misuse_is_an_error() {
    let (pipeline, mut bindings) = scale();
    assert_says(Pipeline::parse("output f(x) = g(x)"), "<text>:1:15");
    assert_says(Schedule::parse("b.parallel(y)", &pipeline), "`y`");
    assert_says(Buffer::new(&[2, 2], &[0_u8; 3]), "3 elements");
    assert_says(Buffer::new::<u8>(&[usize::MAX, 0], &[]), "limit");
    assert_says(bindings.input("a", Buffer::new(&[1], &[0_u8]).unwrap()), "i32[x]");
    assert_says(bindings.param("k", 0.5), "integer");
    assert_says(bindings.size("c", &[1]), "`c`");
    assert_says(pipeline.interpret(&Bindings::new(&pipeline)), "`a` is missing");
    assert_says(Pipeline::parse("output f() = 1").unwrap().interpret(&bindings), "another pipeline");
}

#[test]
fn passes_run_last_in_order_until_removed() -> Result<()> {
    let (pipeline, _) = scale();
    let schedule = Schedule::plain(&pipeline, &Target::host());
    let mut compiler = Compiler::new(Target::host());
    let built_in = compiler.pass_names();
    let lowered = compiler.emit(&pipeline, &schedule, Emit::Loops)?;

    let seen = Arc::new(Mutex::new(String::new()));
    let record = seen.clone();
    compiler.add_pass("look", move |program| *record.lock().unwrap() = program.to_string())?;
    compiler.add_pass("erase", |program| program.map_statements(|_| vec![]))?;
    assert_eq!(compiler.pass_names()[built_in.len()..], ["look", "erase"]);
    assert_eq!(compiler.emit(&pipeline, &schedule, Emit::Loops)?, "");
    assert_eq!(*seen.lock().unwrap(), lowered);
    assert_eq!(compiler.emit(&pipeline, &schedule, Emit::LoopsAfter("look"))?, lowered);

    compiler.remove_pass("erase")?;
    assert_eq!(compiler.emit(&pipeline, &schedule, Emit::Loops)?, lowered);
    assert_says(compiler.remove_pass("erase"), "`erase`");
    assert_says(compiler.remove_pass(&built_in[0]), &built_in[0]);
    assert_says(compiler.add_pass("look", |_| {}), "already");
    Ok(())
}

#[test]
fn the_verifier_names_the_pass_that_broke_the_code() {
    let misdirect = |program: &mut Program| {
        program.map_statements(|stmt| match stmt.view() {
            StmtView::Store { index, value, .. } => vec![Stmt::store("nowhere", index, value)],
            _ => vec![stmt],
        });
    };
    assert_says(with_pass(misdirect), "mine");
    assert_says(with_pass(misdirect), "nowhere");
}

#[test]
fn a_pass_adds_statements() -> Result<()> {
    let with_stores_below = |limit: i32, wrap: fn(Expr, Stmt<'static>) -> Vec<Stmt<'static>>| {
        with_pass(move |program| {
            program.map_statements(|stmt| match stmt.view() {
                StmtView::Store { value, .. } => {
                    wrap(value.infix("<", &Expr::constant(limit)).unwrap(), stmt)
                }
                _ => vec![stmt],
            });
        })
    };
    let checked = |test, store| vec![Stmt::assert(test, "too bright"), store];
    assert_eq!(with_stores_below(11, checked)?, [4, 7, 10]);
    assert_says(with_stores_below(10, checked), "too bright");
    assert_eq!(with_stores_below(10, |test, store| vec![Stmt::when(test, vec![store])])?, [4, 7, 0]);
    Ok(())
}

#[test]
fn a_pass_changes_expressions() -> Result<()> {
    let first_element = |program: &mut Program| {
        program.map_exprs(|e| match e.view() {
            ExprView::Load { buffer: "a", .. } => e.with_operands(&[Expr::constant(0)]).unwrap(),
            _ => e,
        });
    };
    assert_eq!(with_pass(first_element)?, [4, 4, 4]);

    let (two, half) = (Expr::constant(2), Expr::constant(0.5_f32));
    let sum = two.infix("+", &two)?;
    assert!(matches!(sum.simplify().view(), ExprView::Int(4)) && sum.is::<i32>() && !sum.is::<u32>());
    assert_eq!(sum.operands(), [two.clone(), two.clone()]);
    assert_eq!(Rule::parse("a + a => a * 2 if can_prove(a < 3)")?.apply(&sum), Some(two.infix("*", &two)?));
    assert_eq!(Rule::parse("a + a => a * 2 if can_prove(a < 2)")?.apply(&sum), None);
    assert_says(Rule::parse("a + a => b"), "`b`");
    assert_says(two.infix("+", &half), "i32 with f32");
    assert_says(sum.with_operands(&[two, half]), "types");
    Ok(())
}

#[test]
fn a_search_completes_what_is_written() -> Result<()> {
    let (pipeline, bindings) = scale();
    let autoscheduler = loopwright::Autoscheduler::new(Target::host());
    let kept = "b.unroll(x, 3, guard)\n";
    assert_eq!(autoscheduler.complete(&pipeline, &bindings, kept)?.to_string(), kept);
    assert_says(autoscheduler.complete(&pipeline, &bindings, "b.parallel(y)"), "<text>:1:");
    Ok(())
}
