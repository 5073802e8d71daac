//! Checks the expressions in directives, which must be known before any loop runs.

use crate::ir::{Expr, Type};
use crate::pipeline::{Parts, check};
use crate::schedule::error::{Checked, Refusal};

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

/// `e` with its constant parts worked out.
pub fn folded(e: &Expr) -> Expr {
    if e.args().is_empty() { e.clone() } else { e.transform(|e| e.fold().unwrap_or(e)) }
}

/// Refuses `e` unless it is a `ty` made of constants, parameters and buffer fields.
pub(super) fn uniform(parts: &Parts, what: &str, e: &Expr, ty: Type) -> Checked {
    let checked = check::uniform(e, ty, &format!("the {what}")).and_then(|()| check::expressions(parts, [e]));
    checked.map_err(|fault| Refusal::new(fault.message))
}
