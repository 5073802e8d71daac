//! The driver: simplifies an expression bottom up, each node once.

use super::rewrite::Context;
use super::rules;
use super::scope::Scope;
use crate::analysis::{Linear, is_index};
use crate::ir::{Expr, Intrinsic, Op};

/// How many times over a rule's result may be rewritten in turn. The rules shrink what they match,
/// so this bound only stands between a faulty one and a hang.
const DEEPEST_REWRITE: u32 = 64;

/// Simplifies expressions and statements under what it has been told. A result has the value of its
/// original wherever those facts hold, bit for bit in floats too.
pub struct Simplifier {
    /// Outermost first, and never empty.
    pub(super) scopes: Vec<Scope>,
    /// The innermost scope that the work at hand may use.
    pub(super) visible: usize,
    rewrites: u32,
}

impl Default for Simplifier {
    fn default() -> Simplifier {
        Simplifier::with_values([])
    }
}

impl Simplifier {
    /// A simplifier that replaces each given parameter or field by its value.
    pub fn with_values(values: impl IntoIterator<Item = (Expr, Expr)>) -> Simplifier {
        let mut plain = Simplifier { scopes: vec![Scope::default()], visible: 0, rewrites: 0 };
        let values = values.into_iter().map(|(leaf, value)| (leaf, plain.expr(&value))).collect();
        Simplifier { scopes: vec![Scope::with_values(values)], ..plain }
    }

    pub fn expr(&mut self, e: &Expr) -> Expr {
        if let Op::Const(_) = e.op() {
            return e.clone();
        }
        let home = self.home(e);
        if let Some(done) = self.scopes[home].simplified.get(e) {
            return done.clone();
        }
        let done = self.at(home, |this| this.simplify(e));
        let memo = &mut self.scopes[home].simplified;
        memo.insert(e.clone(), done.clone());
        memo.entry(done.clone()).or_insert_with(|| done.clone());
        done
    }

    fn simplify(&mut self, e: &Expr) -> Expr {
        match e.view() {
            (Op::Add | Op::Sub, _) if is_index(e) => self.sum(e),
            // Deciding these first spares the work on the operand that is not needed.
            (Op::Select, [condition, if_true, if_false])
                if let Some(taken) = self.expr(condition).as_bool() =>
            {
                self.expr(if taken { if_true } else { if_false })
            }
            (Op::Intrinsic(Intrinsic::Mux), [index, values @ ..])
                if let Some(at) = self.expr(index).as_int() =>
            {
                self.expr(&values[usize::try_from(at).unwrap_or(usize::MAX).min(values.len() - 1)])
            }
            _ => {
                let rebuilt = e.map_args(|arg| self.expr(arg));
                self.node(rebuilt)
            }
        }
    }

    /// Goes straight to the terms, so that a long sum is put in order once.
    fn sum(&mut self, e: &Expr) -> Expr {
        let raw = Linear::of(e);
        let mut sum = Linear::constant(raw.constant);
        for (atom, factor) in raw.terms() {
            sum.add_expr(&self.expr(atom), factor);
        }
        let sum = sum.rejoined();
        if sum.fits() { sum.to_expr() } else { e.map_args(|arg| self.expr(arg)) }
    }

    /// Simplifies the root of `e`, whose operands are simplified already.
    fn node(&mut self, e: Expr) -> Expr {
        if let Some(constant) = e.fold() {
            return constant;
        }
        // With no variable, nothing would take a promise away outside the loop in which it holds.
        if let (Op::Intrinsic(Intrinsic::PromiseClamped), [value, ..]) = e.view()
            && e.is_uniform()
        {
            return value.clone();
        }
        let e = match self.index_form(&e) {
            Some(normal) if normal != e => return self.known_value(&normal).unwrap_or(normal),
            Some(_) => e,
            None => match self.decide_by_ranges(&e) {
                Some(decided) => return decided,
                None => constant_last(e),
            },
        };
        if let Some(known) = self.known_value(&e) {
            return known;
        }
        // The normal form of indices is `index_form`'s alone, or the two could undo each other.
        if self.rewrites == DEEPEST_REWRITE || (e.args().iter().all(is_index) && has_index_form(e.op())) {
            return e;
        }
        self.rewrites += 1;
        let rewritten = rules::SIMPLIFY.rewrite(&e, self).map(|(_, replacement)| self.expr(&replacement));
        self.rewrites -= 1;
        rewritten.unwrap_or(e)
    }

    fn decide_by_ranges(&mut self, e: &Expr) -> Option<Expr> {
        let [a, b] = e.args() else { return None };
        if a.ty().is_float() || !(e.op().is_comparison() || matches!(e.op(), Op::Min | Op::Max)) {
            return None;
        }
        let ((a_min, a_max), (b_min, b_max)) = (self.range(a), self.range(b));
        let truth = |value: bool| Expr::int(e.ty(), value.into());
        Some(match e.op() {
            Op::Min | Op::Max if a_max <= b_min => if e.op() == Op::Min { a } else { b }.clone(),
            Op::Min | Op::Max if b_max <= a_min => if e.op() == Op::Min { b } else { a }.clone(),
            Op::Lt if a_max < b_min || a_min >= b_max => truth(a_max < b_min),
            Op::Le if a_max <= b_min || a_min > b_max => truth(a_max <= b_min),
            Op::Eq | Op::Ne if a_max < b_min || b_max < a_min => truth(e.op() == Op::Ne),
            _ => return None,
        })
    }
}

fn has_index_form(op: Op) -> bool {
    op.is_comparison() || matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Min | Op::Max)
}

/// Moves a constant operand to the right, where that changes nothing. A float `min` is not symmetric in zeros.
fn constant_last(e: Expr) -> Expr {
    let commutes = match e.op() {
        Op::Add | Op::Mul | Op::Eq | Op::Ne | Op::And | Op::Or => true,
        Op::Min | Op::Max => e.ty().is_integer(),
        _ => false,
    };
    match e.args() {
        [a, b] if commutes && a.as_const().is_some() => b.binary(e.op(), a),
        _ => e,
    }
}

impl Context for Simplifier {
    fn can_prove(&mut self, condition: &Expr) -> bool {
        self.expr(condition).as_bool() == Some(true)
    }

    fn range(&mut self, e: &Expr) -> (i128, i128) {
        Simplifier::range(self, e)
    }
}
