//! Checks on a pipeline's arguments, made before anything is computed.

use itertools::Itertools;

use super::{LowerError, Lowering};
use crate::bounds::{Region, Span};
use crate::ir::{
    Block, Expr, Field, Intrinsic, Message, Name, Op, Stmt, Transformer, Type, statements, visit_all,
};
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
    let mut body = lowering.take_body();
    body.splice(0..0, check_overflow(&body));
    let work = Stmt::when(simplify(&has_work(pipeline)), body);
    let requirements = pipeline.requirements.iter().map(|requirement| Stmt::Assert {
        condition: requirement.condition.clone(),
        message: Message::new(&requirement.message),
    });
    lowering.module.body = requirements.chain([work]).collect();
    Ok(())
}

/// Everything else takes coordinates not to overflow. They lie within the regions that `body` checks and
/// allocates, so the arithmetic on sizes and parameters in those is first done in 64 bits.
fn check_overflow(body: &Block) -> Option<Stmt> {
    let is_uniform = |e: &Expr| e.var_filter().is_empty() && !e.reads_memory() && e.ty() == Type::I32;
    let regions = statements(body).filter(|stmt| matches!(stmt, Stmt::Assert { .. } | Stmt::Allocate(_)));
    let mut uniform = Vec::new();
    visit_all(regions.flat_map(Stmt::exprs), |e| {
        uniform.extend(is_uniform(e).then(|| e.clone()));
        !is_uniform(e)
    });
    let mut excesses = Vec::new();
    let mut wrapped = Transformer::new(
        |_| true,
        |e: Expr| match e.view() {
            (op @ (Op::Add | Op::Sub | Op::Mul), [a, b]) if e.ty() == Type::I32 => {
                let exact = a.cast(Type::I64).binary(op, b.cast(Type::I64));
                excesses.push(&exact - i64::from(i32::MIN));
                exact.cast(Type::I32)
            }
            _ => e,
        },
    );
    uniform.iter().for_each(|e| drop(wrapped.apply(e)));
    drop(wrapped);
    let bits =
        excesses.into_iter().tree_reduce(|a, b| Expr::intrinsic(Intrinsic::BitOr, Type::I64, [a, b]))?;
    let message = Message::new("these sizes and parameters need coordinates that do not fit 32 bits");
    Some(Stmt::Assert { condition: bits.cast(Type::U64).le(Expr::int(Type::U64, u32::MAX.into())), message })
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
