//! A pass that changes code by a rewrite rule: it gives up some accuracy to avoid a square root.

use loopwright::pass::Rule;
use loopwright::{Bindings, Buffer, Compiler, Pipeline, Result, Schedule, Target};

const LENGTH: &str = "
    input dx: f32[x]
    input dy: f32[x]
    output length(x) like dx = sqrt(dx(x) * dx(x) + dy(x) * dy(x))";

fn main() -> Result<()> {
    let pipeline = Pipeline::parse(LENGTH)?;
    let schedule = Schedule::parse("length.vectorize(x, 8, guard)", &pipeline)?;
    let mut bindings = Bindings::new(&pipeline);
    bindings.input("dx", Buffer::new(&[11], &[3.0_f32; 11])?)?;
    bindings.input("dy", Buffer::new(&[11], &[-4.0_f32; 11])?)?;
    let lengths = |compiler: &Compiler| -> Result<Vec<f32>> {
        let outputs = compiler.compile(&pipeline, &schedule)?.run(&bindings)?;
        Ok(outputs["length"].as_slice().unwrap().to_vec())
    };

    // The longer side plus half the shorter is within 12% of the hypotenuse.
    let rule = Rule::parse("sqrt(a * a + b * b) => max(abs(a), abs(b)) + min(abs(a), abs(b)) / 2")?;
    let mut compiler = Compiler::new(Target::host());
    compiler.add_pass("rough-length", move |program| program.map_exprs(|e| rule.apply(&e).unwrap_or(e)))?;
    let rough = lengths(&compiler)?;

    compiler.remove_pass("rough-length")?;
    let exact = lengths(&compiler)?;

    println!("with the pass: {}; without it: {}", rough[0], exact[0]);
    assert_eq!((rough, exact), (vec![5.5; 11], vec![5.0; 11]));
    Ok(())
}
