mod algebra;
mod generated;
mod legality;
mod plans;
mod rewrites;
mod text;

use super::{Plan, StagePlan};
use crate::diagnostic::Diagnostic;
use crate::ir::Name;
use crate::lang;
use crate::pipeline::Pipeline;

/// Something of every kind for directives to name.
const SAMPLE: &str = "
    input a: i32[x, y]
    param n: i32 = 4
    param flag: bool = true
    f(x, y) = a(x, y) + 1
    g(x, y) = f(x, y) + f(x + 1, y)
    h(x, y) = f(x, y) * 2
    total(x) = f(x, 0)
    total(x) += g(x + r, s) over r in 0..10, s in 0..5
    scan(x, y) = h(x, y)
    scan(r, y) = scan(r - 1, y) - scan(r, y) over r in 1..8
    less(x) = 0
    less(x) = less(x) - a(r, s) over r in 0..4, s in 0..4
    best(x) = argmin(r in 0..4, s in 0..4, a(x + r, s)).0
    mean(x) = sum(r in 0..4, s in 0..4, f32(a(x + r, s)))
    output out(x, y) = g(x, y) + h(x, y) + total(x) + scan(x, y) + less(x) + best(x) + i32(mean(x))";

fn pipeline(source: &str) -> Pipeline {
    lang::parse(source).unwrap_or_else(|fault| panic!("{}", fault.render("test.lw", source))).pipeline
}

fn apply(pipeline: &Pipeline, text: &str) -> Result<Plan, Diagnostic> {
    lang::parse_schedule(text, pipeline)?.apply(pipeline)
}

fn plan(pipeline: &Pipeline, text: &str) -> Plan {
    apply(pipeline, text).unwrap_or_else(|fault| panic!("{}", fault.render("test.schedule", text)))
}

fn stage<'a>(plan: &'a Plan, func: &str, index: usize) -> &'a StagePlan {
    &plan.funcs[&Name::from(func)].stages[index]
}

/// Innermost first.
fn loops(stage: &StagePlan) -> Vec<&'static str> {
    stage.dims.iter().map(|dim| dim.var.as_str()).collect()
}
