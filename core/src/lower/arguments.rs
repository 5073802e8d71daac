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
    let (body, pipeline) = (lowering.take_body(), &lowering.plan.pipeline);
    let work = Stmt::when(simplify(&has_work(pipeline)), body);
    let requirements = pipeline.requirements.iter().map(|requirement| Stmt::Assert {
        condition: requirement.condition.clone(),
        message: Message::new(&requirement.message),
    });
    lowering.module.body = requirements.chain([work]).collect();
    Ok(())
}

/// Everything else takes coordinates not to overflow.
pub(super) fn check_coordinates(lowering: &mut Lowering) -> Result<(), LowerError> {
    let condition = lowering.coordinates_fit.clone();
    let message = Message::new("the coordinates that this run needs do not fit 32 bits, or are not finite");
    if condition.as_bool() != Some(true) {
        lowering.module.body.insert(0, Stmt::Assert { condition, message });
    }
    Ok(())
}

/// Assertions that a buffer, which is `held`, has every element that is `touched`.
pub(super) fn check_coverage(role: &str, name: Name, held: &Region, touched: &Region) -> Block {
    let untouched = touched.iter().fold(Expr::bool(false), |empty, span| empty.or(span.max.lt(&span.min)));
    let help = match role {
        "input" => {
            format!("; check the order of its axes, or read past its edges with `repeat_edge({name})`")
        }
        _ => String::new(),
    };
    let check = |(dim, (held, touched)): (usize, (&Span, &Span))| Stmt::Assert {
        condition: untouched.or(held.covers(touched)),
        message: Message::new(format!(
            "the {role} `{name}` is too small: in dimension {dim} it has coordinates "
        ))
        .then(&held.min, " to ")
        .then(&held.max, ", and the pipeline with this schedule needs ")
        .then(&touched.min, " to ")
        .then(&touched.max, &help),
    };
    held.iter().zip(touched).enumerate().map(check).collect()
}
