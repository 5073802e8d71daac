//! Gives loops a fast interior, free of tail guards and border clamps.
//!
//! Each statement offers a fast form and the assumptions that make it right. Assumptions travel outwards to
//! the first loop that they depend on, which is cut where they hold. One slow copy serves both
//! borders, and code that has two copies is never copied again, so nothing more than doubles.

mod solve;
mod steady;

use rustc_hash::FxHashSet;

use self::solve::Solution;
use self::steady::{Assumptions, SteadyState, is_possible};
use super::state::Names;
use super::{LowerError, Lowering};
use crate::analysis::Linear;
use crate::bounds::{Intervals, Span};
use crate::ir::{
    Block, Expr, Intrinsic, Loop, LoopKind, Name, Partition, Stmt, map_exprs, statements, with_stack, without,
};
use crate::simplify::Simplifier;

/// A buffer up to this size may live in registers, if the fast code has one of its own.
const REGISTER_BYTES: i64 = 4096;

pub(super) fn partition(lowering: &mut Lowering) -> Result<(), LowerError> {
    let body = lowering.take_body();
    let marks = lowering.module.stages.keys().copied().collect();
    let mut partitioner =
        Partitioner { names: &mut lowering.names, marks, small: FxHashSet::default(), innermost: None };
    let mut body = partitioner.block(body, &mut lowering.simplifier).settle(&mut lowering.simplifier);
    map_exprs(&mut body, &mut without(Intrinsic::Likely));
    lowering.module.body = body;
    Ok(())
}

/// Some code, and a faster form of it.
#[derive(Default)]
struct Versions {
    slow: Block,
    fast: Block,
    assumptions: Assumptions,
    /// Whether `slow` has two copies of something already. There is then no other form.
    settled: bool,
}

impl Versions {
    fn settled(slow: Block) -> Versions {
        Versions { slow, settled: true, ..Versions::default() }
    }

    /// Chooses between the two by a branch.
    fn settle(self, simplifier: &mut Simplifier) -> Block {
        if self.assumptions.is_empty() {
            return self.slow;
        }
        vec![Stmt::If {
            condition: simplifier.expr(&self.assumptions.condition()),
            then: self.fast,
            otherwise: self.slow,
        }]
    }

    fn append(&mut self, other: Versions) {
        self.slow.extend(other.slow);
        self.fast.extend(other.fast);
        self.assumptions.extend(other.assumptions);
    }

    /// Puts both forms inside a statement.
    fn wrap(self, wrap: impl Fn(Block) -> Stmt) -> Versions {
        let fast = if self.settled { Block::new() } else { vec![wrap(self.fast)] };
        Versions { slow: vec![wrap(self.slow)], fast, ..self }
    }
}

struct Partitioner<'a> {
    names: &'a mut Names,
    /// The labels of stages, which must not change the code.
    marks: FxHashSet<Name>,
    /// Buffers of at most [`REGISTER_BYTES`].
    small: FxHashSet<Name>,
    innermost: Option<Name>,
}

impl Partitioner<'_> {
    fn block(&mut self, block: Block, simplifier: &mut Simplifier) -> Versions {
        let parts: Vec<Versions> =
            block.into_iter().map(|stmt| with_stack(|| self.stmt(stmt, simplifier))).collect();
        let any_settled = parts.iter().any(|part| part.settled);
        let (mut done, mut run) = (Block::new(), Versions::default());
        for part in parts {
            // A branch around a declaration would hide it from what follows.
            let declares = part.slow.iter().any(Stmt::is_declaration);
            if part.settled || (any_settled && declares) {
                done.extend(std::mem::take(&mut run).settle(simplifier).into_iter().chain(part.slow));
            } else {
                run.append(part);
            }
        }
        if any_settled { Versions::settled([done, run.settle(simplifier)].concat()) } else { run }
    }

    fn stmt(&mut self, stmt: Stmt, simplifier: &mut Simplifier) -> Versions {
        match stmt {
            Stmt::For(each) => self.for_loop(each, simplifier),
            Stmt::If { condition, then, otherwise } => self.branch(condition, then, otherwise, simplifier),
            Stmt::Produce { func, body } => {
                let mut inner = self.block(body, simplifier);
                // Another Func's assumptions may fail where these hold, so they are joined only for the sake of registers.
                let is_large =
                    |stmt: &Stmt| matches!(stmt, Stmt::Store { buffer, .. } if !self.small.contains(buffer));
                if !self.marks.contains(&func)
                    && !inner.assumptions.is_empty()
                    && statements(&inner.slow).any(is_large)
                {
                    inner = Versions::settled(inner.settle(simplifier));
                }
                inner.wrap(|body| Stmt::Produce { func, body })
            }
            _ => self.leaf(stmt, simplifier),
        }
    }

    fn leaf(&mut self, stmt: Stmt, simplifier: &mut Simplifier) -> Versions {
        let is_scalar = stmt.exprs().iter().all(|e| e.ty().is_scalar());
        let mut steady_state = SteadyState::new(simplifier, self.innermost.filter(|_| is_scalar));
        let mut fast = stmt.clone();
        match &mut fast {
            Stmt::Store { index, value, .. } => {
                (*index, *value) = (steady_state.expr(index, true), steady_state.expr(value, false))
            }
            Stmt::Let { value, .. } => *value = steady_state.expr(value, false),
            Stmt::Assert { condition, .. } if condition.has_likely() => {
                *condition = steady_state.condition(condition)
            }
            Stmt::Allocate(allocation) => {
                let bytes = allocation
                    .constant_size()
                    .map(|size| size.saturating_mul(allocation.element.bytes() as i64));
                self.small.extend(bytes.filter(|&bytes| bytes <= REGISTER_BYTES).map(|_| allocation.buffer));
            }
            _ => {}
        }
        Versions { slow: vec![stmt], fast: vec![fast], assumptions: steady_state.assumptions, settled: false }
    }

    fn branch(
        &mut self,
        condition: Expr,
        then: Block,
        otherwise: Block,
        simplifier: &mut Simplifier,
    ) -> Versions {
        if !otherwise.is_empty() {
            let [then, otherwise] =
                [then, otherwise].map(|block| self.block(block, simplifier).settle(simplifier));
            return Versions::settled(vec![Stmt::If { condition, then, otherwise }]);
        }
        let mut inner = simplifier.assuming(&condition, |simplifier| self.block(then, simplifier));
        let mut steady_state = SteadyState::new(simplifier, None);
        let rest = steady_state.condition(&condition);
        if inner.settled && condition.ty().is_vector() && !steady_state.assumptions.is_empty() {
            // Masks on every access cost more than a third copy.
            let (fast, slow) =
                (vec![Stmt::when(rest, inner.slow.clone())], vec![Stmt::when(condition, inner.slow)]);
            return Versions::settled(
                Versions { slow, fast, assumptions: steady_state.assumptions, settled: false }
                    .settle(simplifier),
            );
        }
        if inner.settled {
            return inner.wrap(|then| Stmt::when(condition.clone(), then));
        }
        inner.assumptions.extend(steady_state.assumptions);
        Versions {
            slow: vec![Stmt::when(condition, inner.slow)],
            fast: vec![Stmt::when(rest, inner.fast)],
            ..inner
        }
    }

    fn for_loop(&mut self, mut each: Loop, simplifier: &mut Simplifier) -> Versions {
        let (var, body) = (each.var, std::mem::take(&mut each.body));
        let outer = self.innermost.replace(var);
        let mut inner =
            simplifier.in_loop(var, &each.min, &each.extent, |simplifier| self.block(body, simplifier));
        self.innermost = outer;
        let looped = |body: Block| Stmt::For(Loop { body, ..each.clone() });
        if !inner.assumptions.iter().any(|assumption| assumption.mentions(var)) {
            return inner.wrap(looped);
        }
        if each.partition == Partition::Never {
            return Versions::settled(vec![looped(inner.slow)]);
        }
        if let Some(assumptions) = lift(&each, &inner, simplifier) {
            return Versions { assumptions, ..inner.wrap(looped) };
        }
        let mut solution = Solution::default();
        let solved = each.kind == LoopKind::Serial
            && inner.assumptions.iter().all(|assumption| solution.add(assumption, var).is_some());
        let cut = simplifier.in_loop(var, &each.min, &each.extent, |simplifier| {
            if !solved {
                return vec![looped(std::mem::take(&mut inner).settle(simplifier))];
            }
            let steady = simplifier.expr(&inner.assumptions.condition());
            inner.fast =
                simplifier.assuming(&steady, |simplifier| simplifier.block(std::mem::take(&mut inner.fast)));
            self.cut(&each, inner, solution)
        });
        Versions::settled(cut)
    }

    /// Runs the fast form over the iterations of `solution`, and the slow one before and after.
    fn cut(&mut self, each: &Loop, versions: Versions, solution: Solution) -> Block {
        let over = |from: &Expr, to: &Expr, body: Block| {
            Stmt::For(Loop { min: from.clone(), extent: to - from, body, ..*each })
        };
        let (start, end) = (&each.min, &each.min + &each.extent);
        let first = solution.lower.iter().fold(start.clone(), |first, limit| first.max(limit.min(&end)));
        let past = solution.upper.iter().fold(end.clone(), |past, limit| past.min(limit + 1)).max(&first);
        let past = Expr::all(solution.conditions).select(past, first.clone());
        let interior = over(&first, &past, versions.fast);
        if solution.lower.is_empty() {
            return vec![interior, over(&past, &end, versions.slow)];
        }
        let side = self.names.fresh(format!("{}.side", each.var));
        let before = Expr::var(side).equals(0);
        let border = over(&before.select(start.clone(), past), &before.select(first, end), versions.slow);
        let (min, extent, body) =
            (Expr::index(0), Expr::index(2), vec![border, Stmt::when(before, vec![interior])]);
        vec![Stmt::For(Loop { var: side, min, extent, body, ..*each })]
    }
}

/// Assumptions that hold throughout `each`, if it only accumulates. Cutting an outer loop instead keeps
/// such a loop whole, and its accumulators in registers.
fn lift(each: &Loop, inner: &Versions, simplifier: &mut Simplifier) -> Option<Assumptions> {
    let moves = |stmt: &Stmt| matches!(stmt, Stmt::Store { index, .. } if index.mentions(each.var));
    if each.partition == Partition::Always || statements(&inner.slow).any(moves) {
        return None;
    }
    let mut intervals =
        Intervals::new(simplifier, [(each.var, Span::from_extent(&each.min, &each.extent).interval())]);
    let mut lifted = Assumptions::default();
    for assumption in inner.assumptions.iter() {
        let sum = assumption.to_expr();
        let worst = Linear::of(&intervals.of(&sum).max?);
        if sum.vars() == [each.var] || !is_possible(&worst, intervals.simplifier()) {
            return None;
        }
        lifted.add(worst);
    }
    Some(lifted)
}
