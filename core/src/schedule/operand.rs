//! Checks the expressions in directives, which must be known before any loop runs.

use super::error::{Checked, Refusal};
use crate::ir::{Expr, Op, Type};
use crate::pipeline::Parts;

/// The largest constant factor, extent or alignment. It also limits the product of the factors by
/// which one variable is split, so that rounding up to it cannot overflow an `i32`.
pub const MAX_FACTOR: i64 = 1 << 28;

/// A split factor, an extent or an alignment.
pub(super) fn positive(parts: &Parts, what: &str, e: &Expr) -> Checked<Expr> {
    let e = index(parts, what, e)?;
    match e.as_i64() {
        Some(value) if !(1..=MAX_FACTOR).contains(&value) => {
            Err(Refusal::new(format!("the {what} must be between 1 and {MAX_FACTOR}, and it is {value}")))
        }
        _ => Ok(e),
    }
}

/// An `i32`, folded if it is constant.
pub(super) fn index(parts: &Parts, what: &str, e: &Expr) -> Checked<Expr> {
    uniform(parts, what, e, Type::I32)?;
    Ok(folded(e))
}

pub(super) fn folded(e: &Expr) -> Expr {
    if e.args().is_empty() { e.clone() } else { e.transform(|e| e.fold().unwrap_or(e)) }
}

/// Refuses `e` unless it is a `ty` made of constants, parameters and buffer fields.
pub(super) fn uniform(parts: &Parts, what: &str, e: &Expr, ty: Type) -> Checked {
    if e.ty() != ty {
        return Err(Refusal::new(format!("the {what} must have type {ty}, and `{e}` has type {}", e.ty())));
    }
    let mut stranger = None;
    e.visit(|e| {
        if !is_known(parts, e) {
            stranger.get_or_insert_with(|| e.clone());
        }
        stranger.is_none()
    });
    match stranger {
        None => Ok(()),
        Some(e) => Err(Refusal::new(format!("the {what} cannot depend on `{e}`"))
            .note("it may use constants, parameters, and the sizes of inputs and outputs")),
    }
}

fn is_known(parts: &Parts, e: &Expr) -> bool {
    match e.op() {
        Op::Var(_) | Op::Call(..) | Op::Load(_) => false,
        Op::Param(name) => parts.params.iter().any(|param| param.name == name && param.ty == e.ty()),
        Op::Field(buffer, _, dim) => {
            let input = parts.input(buffer).map(|input| input.dims.len());
            let output = || parts.output(buffer).map(|_| parts.funcs[&buffer].args.len());
            input.or_else(output).is_some_and(|dims| usize::from(dim) < dims)
        }
        _ => !e.has_undef(),
    }
}
