//! A narrow view of the IR's expressions, and the rewriter.

use std::fmt;

use anyhow::Context;
use loopwright_core::ir::{self, Op, Scalar};
use loopwright_core::simplify::{self, rewrite};

use crate::api::error::require;
use crate::{Element, Error, Result};

const INFIX: [Op; 11] =
    [Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Mod, Op::Eq, Op::Ne, Op::Lt, Op::Le, Op::And, Op::Or];

/// An immutable scalar or vector expression. Cloning and comparing take constant time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr(pub(super) ir::Expr);

/// What an expression is. A kind that is `Other` today may get a variant of its own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ExprView<'a> {
    /// An integer or bool constant, the same in every lane.
    Int(i128),
    /// A float constant, the same in every lane.
    Float(f64),
    /// A loop counter, a `let` or a parameter.
    Var(&'a str),
    /// An element of `buffer` for each lane of `index`.
    #[non_exhaustive]
    Load { buffer: &'a str, index: Expr },
    /// Anything else. A [`Rule`] matches these.
    #[non_exhaustive]
    Other,
}

impl Expr {
    /// A scalar constant.
    pub fn constant<T: Element>(value: T) -> Expr {
        Expr(ir::Expr::constant(T::TYPE, value.scalar()))
    }

    /// What this expression is, for matching.
    pub fn view(&self) -> ExprView<'_> {
        match (self.0.as_const(), self.0.view()) {
            (Some(Scalar::Int(value)), _) => ExprView::Int(value),
            (Some(Scalar::Float(value)), _) => ExprView::Float(value),
            (_, (Op::Var(name) | Op::Param(name), _)) => ExprView::Var(name.as_str()),
            (_, (Op::Load(buffer), [index])) => {
                ExprView::Load { buffer: buffer.as_str(), index: Expr(index.clone()) }
            }
            _ => ExprView::Other,
        }
    }

    /// Whether each lane is a `T`.
    pub fn is<T: Element>(&self) -> bool {
        self.0.ty().element() == T::TYPE
    }

    /// One for a scalar.
    pub fn lanes(&self) -> usize {
        self.0.lanes().into()
    }

    /// The operands of the outermost operation.
    pub fn operands(&self) -> Vec<Expr> {
        self.0.args().iter().cloned().map(Expr).collect()
    }

    /// The same operation on other operands, which must have the types of the old ones.
    pub fn with_operands(&self, operands: &[Expr]) -> Result<Expr> {
        let fits = operands.iter().map(|new| new.0.ty()).eq(self.0.args().iter().map(ir::Expr::ty));
        require!(fits, "the operands {operands:?} do not have the types of those of `{self}`");
        Ok(Expr(self.0.with_args(operands.iter().map(|new| new.0.clone()).collect())))
    }

    /// `self operator right`, for one of `+ - * / % == != < <= && ||`. The operands must have one
    /// type, except that a scalar may stand beside a vector.
    pub fn infix(&self, operator: &str, right: &Expr) -> Result<Expr> {
        let op = INFIX.into_iter().find(|op| op.symbol() == Some(operator));
        let op = op.with_context(|| format!("there is no operator `{operator}`")).map_err(Error)?;
        let (a, b) = (self.0.ty(), right.0.ty());
        require!(a == b || a == b.element() || a.element() == b, "`{operator}` cannot combine {a} with {b}");
        Ok(Expr(self.0.binary(op, &right.0)))
    }

    /// An equal expression, as the built-in rules leave it.
    #[must_use]
    pub fn simplify(&self) -> Expr {
        Expr(simplify::simplify(&self.0))
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A rewrite rule, in the notation of the built-in ones. Nothing checks that its sides are equal.
#[derive(Debug)]
pub struct Rule(rewrite::Rule);

impl Rule {
    /// Reads `pattern => replacement`, perhaps followed by `if guard`.
    pub fn parse(text: &str) -> Result<Rule> {
        rewrite::Rule::parse(text, text).map(Rule).map_err(Error::new)
    }

    /// The replacement, if the pattern matches the whole of `e` and the guard holds.
    pub fn apply(&self, e: &Expr) -> Option<Expr> {
        self.0.apply(&e.0, &mut simplify::Simplifier::default()).map(Expr)
    }
}
