//! The loops of one stage with their names, and the directives that make them. Those depend on nothing else.

use itertools::Itertools;

use crate::ir::{Expr, LoopKind, Name};
use crate::schedule::{Directive, Tail};

/// One loop of a stage.
#[derive(Clone, Debug, PartialEq)]
pub struct FuncVar {
    /// The variable of the algorithm that this loop is part of.
    pub orig: Name,
    /// That of the outermost part is `orig`.
    pub var: Name,
    /// The position of `orig` among the stage's loops before any directive.
    pub index: usize,
    /// Of the split whose inner loop this is. None for the outermost part.
    pub split: Option<(Expr, Tail)>,
    pub kind: LoopKind,
    /// False once the loop is fused into the one inside it.
    pub exists: bool,
    /// Whether its iterations may run in any order.
    pub pure: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StageScheduleState {
    /// Innermost first.
    pub vars: Vec<FuncVar>,
    /// What must hold for the tails of the block to be right. Where it does not, they are guards.
    pub condition: Option<Expr>,
}

impl FuncVar {
    fn is_flat(&self) -> bool {
        matches!(self.kind, LoopKind::Vectorized | LoopKind::Unrolled)
    }
}

impl StageScheduleState {
    /// The directives for the branch under the condition, if there is one, and then for all other sizes.
    pub fn branches(&self) -> Vec<Vec<Directive>> {
        let Some(condition) = &self.condition else { return vec![self.directives(true)] };
        let mut guarded = self.clone();
        for (_, tail) in
            guarded.vars.iter_mut().filter(|var| var.is_flat()).filter_map(|var| var.split.as_mut())
        {
            *tail = Tail::GuardWithIf;
        }
        vec![
            [vec![Directive::Specialize(condition.clone())], self.directives(true)].concat(),
            guarded.directives(false),
        ]
    }

    /// Without `unroll` the loops are the same, for the producers in them, but the code is smaller.
    fn directives(&self, unroll: bool) -> Vec<Directive> {
        let named = (0..self.vars.len()).filter(|&position| !self.is_brief(position));
        let named = named.map(|position| &self.vars[position]).collect_vec();
        let at_first = named.iter().copied().sorted_by_key(|var| var.index).collect_vec();
        let parts = at_first.chunk_by(|a, b| a.orig == b.orig).sorted_by_key(|parts| !parts[0].pure);
        let mut directives = parts.flat_map(splits).collect_vec();
        if let Some(last) =
            named.iter().zip(&at_first).rposition(|(wanted, present)| wanted.var != present.var)
        {
            directives.push(Directive::Reorder(named[..=last].iter().map(|var| var.var).collect()));
        }
        if self.vars.iter().any(|var| var.kind == LoopKind::Vectorized && !var.pure) {
            directives.push(Directive::Atomic { trusted: false });
        }
        for pair in self.vars.windows(2).rev().filter(|pair| !pair[1].exists) {
            directives.push(Directive::Fuse { inner: pair[0].var, outer: pair[1].var, fused: pair[0].var });
        }
        for (position, each) in self.vars.iter().enumerate() {
            let (var, split) =
                if self.is_brief(position) { (each.orig, each.split.clone()) } else { (each.var, None) };
            if each.exists && each.kind != LoopKind::Serial && (unroll || each.kind != LoopKind::Unrolled) {
                directives.push(Directive::Mark { kind: each.kind, var, split });
            }
        }
        directives
    }

    /// Whether `vectorize(x, 16)` or its like makes this loop, with no `split` and no name.
    fn is_brief(&self, position: usize) -> bool {
        let (inside, [own, outer, ..]) = self.vars.split_at(position) else { return false };
        own.is_flat()
            && inside.iter().all(|inner| inner.orig != own.orig)
            && (outer.orig, &outer.split, outer.kind) == (own.orig, &None, LoopKind::Serial)
    }
}

/// Of the `parts` of one variable. The block is cut off first, so the splits into tiles guard whole blocks.
fn splits(parts: &[&FuncVar]) -> Vec<Directive> {
    let inner = parts.iter().filter_map(|part| Some((*part, part.split.clone()?)));
    let (block, tiles): (Vec<_>, Vec<_>) = inner.partition(|(part, _)| part.is_flat());
    let split =
        |old: Name, inner: Name, (factor, tail)| Directive::Split { old, outer: old, inner, factor, tail };
    let mut directives = Vec::new();
    if let Some(((whole, (_, tail)), within)) = block.split_last() {
        let points = block.iter().filter_map(|(_, (factor, _))| factor.as_i64()).product();
        directives.push(split(whole.orig, whole.var, (Expr::index(points), *tail)));
        directives.extend(
            within.iter().map(|(part, (factor, _))| split(whole.var, part.var, (factor.clone(), Tail::Auto))),
        );
    }
    directives.extend(tiles.into_iter().map(|(part, how)| split(part.orig, part.var, how)));
    directives
}
