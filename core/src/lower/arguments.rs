//! Checks on a pipeline's arguments, made before anything is computed.

use super::{LowerError, Lowering};
use crate::bounds::{Region, Span};
use crate::ir::{Block, Expr, Field, Message, Name, Stmt};
use crate::pipeline::Pipeline;
use crate::simplify::simplify;

/// Whether some output has an element.
pub(super) fn has_work(pipeline: &Pipeline) -> Expr {
    let has_elements = |func: Name| {
        Expr::all(
            (0..pipeline.funcs[&func].args.len()).map(|dim| Expr::field(func, Field::Extent, dim).gt(0)),
        )
    };
    let outputs = pipeline.outputs.iter().map(|output| has_elements(output.func));
    outputs.reduce(|any, next| any.or(next)).unwrap_or_else(|| Expr::bool(false))
}

/// Puts the requirements in front, and skips the rest when there is nothing to compute.
pub(super) fn check(lowering: &mut Lowering) -> Result<(), LowerError> {
    let pipeline = &lowering.plan.pipeline;
    let work = Stmt::when(simplify(&has_work(pipeline)), lowering.take_body());
    let requirements = pipeline.requirements.iter().map(|requirement| Stmt::Assert {
        condition: requirement.condition.clone(),
        message: Message::new(&requirement.message),
    });
    lowering.module.body = requirements.chain([work]).collect();
    Ok(())
}

/// Assertions that a buffer, which is `held`, has every element that is `touched`.
pub(super) fn check_coverage(role: &str, name: Name, held: &Region, touched: &Region) -> Block {
    let untouched = touched.iter().fold(Expr::bool(false), |empty, span| empty.or(span.max.lt(&span.min)));
    let check = |(dim, (held, touched)): (usize, (&Span, &Span))| Stmt::Assert {
        condition: untouched.or(held.covers(touched)),
        message: Message::new(format!(
            "the {role} `{name}` is too small: in dimension {dim} it has coordinates "
        ))
        .then(&held.min, " to ")
        .then(&held.max, ", and the pipeline with this schedule needs ")
        .then(&touched.min, " to ")
        .then(&touched.max, ""),
    };
    held.iter().zip(touched).enumerate().map(check).collect()
}
