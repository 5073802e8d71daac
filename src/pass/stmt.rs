//! A narrow view of the IR's statements.

use std::borrow::Cow;
use std::fmt;

use loopwright_core::ir::{self, LoopKind, Message};

use super::Expr;

/// A statement, with those inside it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stmt<'a>(Cow<'a, ir::Stmt>);

/// What a statement does. A kind that is `Other` today may get a variant of its own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StmtView<'a> {
    /// Names a value for the rest of the block.
    #[non_exhaustive]
    Let { name: &'a str, value: Expr },
    /// Runs its children `extent` times, counting `var` up from `min`.
    #[non_exhaustive]
    For { var: &'a str, min: Expr, extent: Expr, parallel: bool },
    /// Its children are those of both branches. A vector condition masks the loads and stores inside.
    #[non_exhaustive]
    If { condition: Expr },
    /// Writes each lane of `value` at that lane of `index`.
    #[non_exhaustive]
    Store { buffer: &'a str, index: Expr, value: Expr },
    /// Reserves scratch memory: as many elements as the product of `extents`.
    #[non_exhaustive]
    Allocate { buffer: &'a str, extents: Vec<Expr> },
    /// Stops the pipeline with an error unless `condition` holds.
    #[non_exhaustive]
    Assert { condition: Expr },
    /// Asks for the cache line of one element.
    #[non_exhaustive]
    Prefetch { buffer: &'a str, index: Expr },
    /// Its children compute one Func.
    #[non_exhaustive]
    Produce { func: &'a str },
    /// Anything else.
    #[non_exhaustive]
    Other,
}

impl Stmt<'static> {
    /// Writes `value` to `buffer` at `index`.
    pub fn store(buffer: &str, index: Expr, value: Expr) -> Stmt<'static> {
        Stmt::owned(ir::Stmt::Store { buffer: buffer.into(), index: index.0, value: value.0, atomic: false })
    }

    /// Asks for the cache line of the element of `buffer` at the scalar `index`, which need not exist.
    pub fn prefetch(buffer: &str, index: Expr) -> Stmt<'static> {
        Stmt::owned(ir::Stmt::Prefetch { buffer: buffer.into(), index: index.0 })
    }

    /// Stops the pipeline with `message` unless the scalar `condition` holds.
    pub fn assert(condition: Expr, message: &str) -> Stmt<'static> {
        Stmt::owned(ir::Stmt::Assert { condition: condition.0, message: Message::new(message) })
    }

    /// Runs `body` only if `condition` holds.
    pub fn when(condition: Expr, body: Vec<Stmt<'_>>) -> Stmt<'static> {
        Stmt::owned(ir::Stmt::when(condition.0, body.into_iter().map(Stmt::into_inner).collect()))
    }

    pub(super) fn owned(stmt: ir::Stmt) -> Stmt<'static> {
        Stmt(Cow::Owned(stmt))
    }
}

impl<'a> Stmt<'a> {
    /// What this statement does, for matching.
    pub fn view(&self) -> StmtView<'_> {
        let wrap = |e: &ir::Expr| Expr(e.clone());
        match &*self.0 {
            ir::Stmt::Let { name, value } => StmtView::Let { name, value: wrap(value) },
            ir::Stmt::For(ir::Loop { var, min, extent, kind, .. }) => StmtView::For {
                var,
                min: wrap(min),
                extent: wrap(extent),
                parallel: *kind == LoopKind::Parallel,
            },
            ir::Stmt::If { condition, .. } => StmtView::If { condition: wrap(condition) },
            ir::Stmt::Store { buffer, index, value, .. } => {
                StmtView::Store { buffer, index: wrap(index), value: wrap(value) }
            }
            ir::Stmt::Allocate(ir::Allocation { buffer, extents, .. }) => {
                StmtView::Allocate { buffer, extents: extents.iter().map(wrap).collect() }
            }
            ir::Stmt::Assert { condition, .. } => StmtView::Assert { condition: wrap(condition) },
            ir::Stmt::Prefetch { buffer, index } => StmtView::Prefetch { buffer, index: wrap(index) },
            ir::Stmt::Produce { func, .. } => StmtView::Produce { func },
            _ => StmtView::Other,
        }
    }

    /// The statements directly inside this one.
    pub fn children(&self) -> impl Iterator<Item = Stmt<'_>> {
        self.0.blocks().flatten().map(Stmt::borrowed)
    }

    /// Calls `visit` once on each distinct node of this statement's own expressions, parents first.
    pub fn visit_exprs(&self, mut visit: impl FnMut(&Expr)) {
        ir::visit_all(self.0.exprs(), |e| {
            visit(&Expr(e.clone()));
            true
        });
    }

    /// This statement with each of its own expressions, taken whole, replaced by what `change` makes of it.
    #[must_use]
    pub fn map_exprs(mut self, mut change: impl FnMut(Expr) -> Expr) -> Stmt<'a> {
        for e in self.0.to_mut().exprs_mut() {
            *e = change(Expr(e.clone())).0;
        }
        self
    }

    pub(super) fn borrowed(stmt: &'a ir::Stmt) -> Stmt<'a> {
        Stmt(Cow::Borrowed(stmt))
    }

    pub(super) fn into_inner(self) -> ir::Stmt {
        self.0.into_owned()
    }
}

impl fmt::Display for Stmt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
