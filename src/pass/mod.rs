//! Lowering passes of your own.
//!
//! A pass is a function that reads or changes a [`Program`]. It runs after the built-in passes, so
//! it sees flat buffers and vectorized code, and nothing simplifies what it leaves. A verifier
//! checks that, and compiling fails with the pass's name if it is malformed. Keeping the result of
//! the pipeline is up to the pass, and so is keeping its loads and stores inside their buffers.
//!
//! ```
//! use loopwright::pass::{Program, StmtView};
//! use loopwright::{Compiler, Emit, Pipeline, Schedule, Target};
//!
//! fn drop_prefetches(program: &mut Program) {
//!     program.map_statements(|stmt| match stmt.view() {
//!         StmtView::Prefetch { .. } => vec![],
//!         _ => vec![stmt],
//!     });
//! }
//!
//! let pipeline = Pipeline::parse("input a: u8[x, y]  output b(x, y) like a = a(x, y) + 1")?;
//! let schedule = Schedule::parse("b.prefetch(a, y, y, 2)", &pipeline)?;
//! let mut compiler = Compiler::new(Target::host());
//! assert!(compiler.emit(&pipeline, &schedule, Emit::Loops)?.contains("prefetch a["));
//! compiler.add_pass("drop-prefetches", drop_prefetches)?;
//! assert!(!compiler.emit(&pipeline, &schedule, Emit::Loops)?.contains("prefetch a["));
//! # Ok::<(), loopwright::Error>(())
//! ```

mod expr;
mod stmt;

use std::fmt;

use loopwright_core::ir::{self, Module, Transformer};

pub use expr::{Expr, ExprView, Rule};
pub use stmt::{Stmt, StmtView};

/// A lowered pipeline. It prints as `loopwright emit --as loops` does.
#[derive(Debug)]
pub struct Program<'a>(pub(crate) &'a mut Module);

impl Program<'_> {
    /// The outermost statements, in order. [`Stmt::children`] leads inward.
    pub fn body(&self) -> impl Iterator<Item = Stmt<'_>> {
        self.0.body.iter().map(Stmt::borrowed)
    }

    /// Every statement at any depth, each before those inside it.
    pub fn statements(&self) -> impl Iterator<Item = Stmt<'_>> {
        ir::statements(&self.0.body).map(Stmt::borrowed)
    }

    /// Replaces each statement, innermost first, by those that `change` makes of it.
    pub fn map_statements(&mut self, mut change: impl FnMut(Stmt<'static>) -> Vec<Stmt<'static>>) {
        ir::map_stmts(&mut self.0.body, &mut |stmt| {
            change(Stmt::owned(stmt)).into_iter().map(Stmt::into_inner).collect()
        });
    }

    /// Replaces each node of each expression, operands first, by what `change` makes of it. Equal
    /// nodes are changed once, wherever they stand.
    pub fn map_exprs(&mut self, mut change: impl FnMut(Expr) -> Expr) {
        let mut transformer = Transformer::new(|_| true, |e| change(Expr(e)).0);
        ir::map_exprs(&mut self.0.body, &mut |e| transformer.apply(e));
    }
}

impl fmt::Display for Program<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
