//! Writes the calls that apply a schedule in Halide as data, for the plug-in. `docs/schedules.md` has the format.
//!
//! The reader holds the very pipeline that was serialized, so Funcs go by their exact names.

use serde_json::{Value, json};

use super::EmitError;
use super::loops::Handle;
use super::steps::{Arg, Step, Steps, Subject};
use crate::ir::{Expr, Op};

pub fn write(steps: &Steps) -> Result<Value, EmitError> {
    let call = |Step { subject, method, args, makes }: &Step| {
        let mut call = stage(subject)?;
        (call["method"], call["args"], call["makes"]) =
            (json!(method), arguments(steps, args)?, json!(makes));
        Ok(call)
    };
    steps.steps.iter().map(call).collect()
}

fn stage(Subject { func, stage, conditions }: &Subject) -> Result<Value, EmitError> {
    let conditions: Value = conditions.iter().map(expr).collect::<Result<_, _>>()?;
    Ok(json!({ "func": func, "stage": stage, "conditions": conditions }))
}

fn arguments(steps: &Steps, args: &[Arg]) -> Result<Value, EmitError> {
    let argument = |arg: &Arg| {
        Ok(match arg {
            Arg::Variable(handle) => variable(Some(*handle)),
            Arg::OwnLoop(func, stage, var) => variable(steps.loop_at(*func, Some(*stage), *var)),
            Arg::Loop { func, stage, var } => json!([func, variable(steps.loop_at(*func, *stage, *var))]),
            Arg::Expr(e) => expr(e)?,
            Arg::Func(name) | Arg::Input(name) => json!(name),
            Arg::Stage(subject) => stage(subject)?,
            Arg::Constant(text) | Arg::Text(text) => json!(text),
            Arg::True => json!(true),
            Arg::List(_, items) => arguments(steps, items)?,
            Arg::Pair(pair) => arguments(steps, &pair[..])?,
        })
    };
    args.iter().map(argument).collect()
}

fn variable(handle: Option<Handle>) -> Value {
    match handle {
        None => json!({ "var": crate::schedule::OUTERMOST }),
        Some(Handle::Named { name, is_rvar: false }) => json!({ "var": name }),
        Some(Handle::Named { name, is_rvar: true }) => json!({ "rvar": name }),
        Some(Handle::Argument { func, dim }) => json!({ "func": func, "dim": dim }),
        Some(Handle::Reduction { func, update, dim }) => {
            json!({ "func": func, "update": update, "dim": dim })
        }
    }
}

/// A number, or an operator followed by its operands.
fn expr(e: &Expr) -> Result<Value, EmitError> {
    let operator = match e.op() {
        _ if let Some(number) = e.as_i64() => return Ok(json!(number)),
        Op::Field(buffer, field, dim) => return Ok(json!([field.name(), buffer, dim])),
        Op::Min => "least",
        Op::Max => "greatest",
        op => op.symbol().ok_or_else(|| EmitError::Inexpressible(format!("`{e}` as data")))?,
    };
    [Ok(json!(operator))].into_iter().chain(e.args().iter().map(expr)).collect()
}
