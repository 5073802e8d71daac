//! Replaces each unrolled loop by a copy of its body per iteration.

use super::{LowerError, Lowering};
use crate::ir::{Block, Expr, Loop, LoopKind, Stmt, map_exprs, map_stmts, scoped, statements, substitution};

/// Past this, LLVM would take minutes.
const MOST_STATEMENTS: usize = 50_000;

pub(super) fn unroll(lowering: &mut Lowering) -> Result<(), LowerError> {
    let mut outcome = Ok(());
    map_stmts(&mut lowering.module.body, &mut |stmt| match stmt {
        Stmt::For(each) if each.kind == LoopKind::Unrolled && outcome.is_ok() => copies(&each)
            .unwrap_or_else(|error| {
                outcome = Err(error);
                Block::new()
            }),
        _ => vec![stmt],
    });
    outcome
}

fn copies(each: &Loop) -> Result<Block, LowerError> {
    let extent = each.extent.as_i64().expect("`build-loops` gives unrolled loops constant extents");
    if statements(&each.body).count() * extent as usize > MOST_STATEMENTS {
        return Err(LowerError::TooLarge {
            cause: format!("unrolling `{}`", each.var),
            what: "statements",
            limit: MOST_STATEMENTS,
            remedy: "unroll by smaller factors",
        });
    }
    let copy = |iteration: i64| {
        let mut body = each.body.clone();
        let value = [(each.var, &each.min + Expr::index(iteration))].into_iter().collect();
        map_exprs(&mut body, &mut substitution(&value));
        scoped(body)
    };
    Ok((0..extent).flat_map(copy).collect())
}
