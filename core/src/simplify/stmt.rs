//! Simplifies statements: their expressions in context, and loops and branches that are trivial.

use super::Simplifier;
use crate::analysis::{Limit, Linear};
use crate::ir::{Block, Expr, Intrinsic, Loop, LoopKind, Name, Op, Stmt, scoped, with_stack};

impl Simplifier {
    pub fn block(&mut self, block: Block) -> Block {
        let mut done = Block::with_capacity(block.len());
        for stmt in block {
            with_stack(|| self.stmt(stmt, &mut done));
        }
        if done.iter().all(Stmt::is_declaration) { Block::new() } else { done }
    }

    fn stmt(&mut self, mut stmt: Stmt, done: &mut Block) {
        for e in stmt.exprs_mut() {
            *e = self.expr(e);
        }
        match stmt {
            Stmt::For(each) => self.for_loop(each, done),
            Stmt::If { condition, then, otherwise } => self.branch(condition, then, otherwise, done),
            Stmt::Produce { func, body } => {
                let body = self.block(body);
                done.extend((!body.is_empty()).then_some(Stmt::Produce { func, body }));
            }
            Stmt::Assert { condition, .. } if condition.as_bool() == Some(true) => {}
            Stmt::Store { buffer, index, value, .. }
                if value == Expr::load(buffer, value.ty(), index.clone()) => {}
            _ => done.push(stmt),
        }
    }

    fn for_loop(&mut self, mut each: Loop, done: &mut Block) {
        if matches!(each.kind, LoopKind::Serial | LoopKind::Parallel) {
            self.absorb_guard(&mut each);
        }
        let Loop { var, min, extent, body, .. } = each;
        if self.proves(&Linear::of(&extent)) {
            return;
        }
        if self.proves(&(Linear::of(&extent) + -1)) {
            let runs = self.expr(&extent.gt(0));
            let once = |this: &mut Self| {
                let min = this.expr(&min);
                this.in_loop(var, &min, &Expr::index(1), |this| this.block(body))
            };
            let body = self.assuming(&runs, once);
            return push_branch(runs, body, Block::new(), done);
        }
        let body = self.in_loop(var, &min, &extent, |this| this.block(body));
        done.extend((!body.is_empty()).then_some(Stmt::For(Loop { min, extent, body, ..each })));
    }

    /// Turns a guard around the whole body into tighter loop bounds.
    fn absorb_guard(&mut self, each: &mut Loop) {
        while let [Stmt::If { condition, then, otherwise }] = &mut each.body[..]
            && otherwise.is_empty()
        {
            let (mut first, mut last) = (each.min.clone(), &each.min + &each.extent - 1);
            let mut rest = self.with_free(each.var, |this| this.expr(condition)).conjuncts();
            let before = rest.len();
            rest.retain(|part| {
                match limit_on(each.var, part) {
                    Some(Limit::AtLeast(limit)) => first = first.max(limit),
                    Some(Limit::AtMost(limit)) => last = last.min(limit),
                    None => return true,
                }
                false
            });
            if rest.len() == before {
                return;
            }
            (each.min, each.extent) = (self.expr(&first), self.expr(&(last - first + 1)));
            if !rest.is_empty() {
                return *condition = Expr::all(rest);
            }
            each.body = std::mem::take(then);
        }
    }

    fn branch(&mut self, condition: Expr, then: Block, otherwise: Block, done: &mut Block) {
        match condition.as_bool() {
            Some(taken) => done.extend(scoped(self.block(if taken { then } else { otherwise }))),
            None => {
                let then = self.assuming(&condition, |this| this.block(then));
                let otherwise = if otherwise.is_empty() {
                    otherwise
                } else {
                    let negation = self.expr(&!&condition);
                    self.assuming(&negation, |this| this.block(otherwise))
                };
                push_branch(condition, then, otherwise, done);
            }
        }
    }
}

fn limit_on(var: Name, condition: &Expr) -> Option<Limit> {
    match condition.view() {
        (Op::Intrinsic(Intrinsic::Likely), [condition]) => limit_on(var, condition),
        _ => Linear::of_comparison(condition).filter(|sum| !sum.is_far())?.solve(var),
    }
}

/// Appends a branch, or joins it to the one before if that has the same condition.
fn push_branch(condition: Expr, mut then: Block, mut otherwise: Block, done: &mut Block) {
    match done.last_mut() {
        _ if then.is_empty() && otherwise.is_empty() => {}
        Some(Stmt::If { condition: same, then: earlier, otherwise: earlier_otherwise })
            if *same == condition
                && !condition.reads_memory()
                && !earlier.iter().chain(&*earlier_otherwise).any(Stmt::is_declaration) =>
        {
            earlier.append(&mut then);
            earlier_otherwise.append(&mut otherwise);
        }
        _ if condition.as_bool() == Some(true) => done.extend(scoped(then)),
        _ => done.push(Stmt::If { condition, then, otherwise }),
    }
}
