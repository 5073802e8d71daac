//! Where each loop of a stage comes from, which decides the tails that it may be split with.

use rustc_hash::FxHashMap;

use crate::ir::{Expr, LoopKind, Name};
use crate::schedule::error::{Checked, Refusal};
use crate::schedule::{Dim, MAX_FACTOR, Role, Split, StagePlan, Tail};

#[derive(Clone, Debug)]
pub(super) struct Lineage {
    /// The stage's own variables that it is a part of.
    origins: Vec<Name>,
    /// It derives from the inner loop of a split, so running past its end repeats points.
    is_inner: bool,
    /// It derives from the outer loop of a split that shifts inwards, so the same holds.
    is_shifted: bool,
    /// The factor of that split, as far as Halide tracks it for [`Tail::Auto`].
    shifted_by: Option<Expr>,
    /// It is the inner loop of a split that predicates only loads or only stores.
    is_predicated: bool,
    /// The blending splits that it derives from by their inner loops alone, by index.
    within_blends: Vec<usize>,
    /// The product of the constant factors of the splits of which it is the outer loop.
    stride: i64,
}

/// The lineage of every loop, and the origins of each blending split by its index.
#[derive(Default)]
struct Family {
    loops: FxHashMap<Name, Lineage>,
    blends: Vec<(usize, Vec<Name>)>,
}

impl Family {
    fn of(splits: &[Split]) -> Family {
        let mut family = Family::default();
        splits.iter().enumerate().for_each(|(index, split)| family.follow(index, split));
        family
    }

    fn take(&mut self, var: Name) -> Lineage {
        self.loops.remove(&var).unwrap_or_else(|| Lineage {
            origins: vec![var],
            is_inner: false,
            is_shifted: false,
            shifted_by: None,
            is_predicated: false,
            within_blends: Vec::new(),
            stride: 1,
        })
    }

    fn follow(&mut self, index: usize, split: &Split) {
        match *split {
            Split::Split { old, outer, inner, ref factor, tail, .. } => {
                let mut outside = self.take(old);
                let is_predicated = matches!(tail, Tail::PredicateLoads | Tail::PredicateStores);
                let mut inside = Lineage { is_inner: true, is_predicated, ..outside.clone() };
                outside.stride *= factor.as_i64().unwrap_or(1);
                outside.is_shifted |= matches!(tail, Tail::ShiftInwards | Tail::ShiftInwardsAndBlend);
                if tail == Tail::ShiftInwards {
                    (outside.shifted_by, inside.shifted_by) = (Some(factor.clone()), None);
                }
                if matches!(tail, Tail::RoundUpAndBlend | Tail::ShiftInwardsAndBlend) {
                    inside.within_blends.push(index);
                    self.blends.push((index, inside.origins.clone()));
                }
                self.loops.extend([(outer, outside), (inner, inside)]);
            }
            Split::Rename { old, new } | Split::Purify { old, new } => {
                let lineage = self.take(old);
                self.loops.insert(new, lineage);
            }
            Split::Fuse { inner, outer, fused } => {
                let (mut both, outer) = (self.take(inner), self.take(outer));
                both.origins
                    .extend(outer.origins.iter().filter(|o| !both.origins.contains(o)).collect::<Vec<_>>());
                both.is_inner |= outer.is_inner;
                both.is_shifted |= outer.is_shifted;
                both.is_predicated |= outer.is_predicated;
                both.within_blends.retain(|blend| outer.within_blends.contains(blend));
                self.loops.insert(fused, Lineage { shifted_by: None, stride: 1, ..both });
            }
        }
    }
}

/// The tail with which `dim` is split by `factor` when `tail` is asked for.
pub(super) fn resolve_tail(
    splits: &[Split],
    dim: Dim,
    is_update: bool,
    factor: &Expr,
    tail: Tail,
) -> Checked<Tail> {
    let (var, lineage) = (dim.var, Family::of(splits).take(dim.var));
    if lineage.is_predicated {
        return Err(Refusal::new(format!("cannot split `{var}` again"))
            .note("it is the inner loop of a split with `predicate_loads` or `predicate_stores`")
            .help("make that split the last one, or give it the tail `guard`"));
    }
    if lineage.stride * factor.as_i64().unwrap_or(1) > MAX_FACTOR {
        return Err(Refusal::new(format!(
            "the factors that split `{var}` multiply to more than {MAX_FACTOR}"
        )));
    }
    let covers = |earlier: &Expr| {
        earlier == factor || earlier.as_i64().zip(factor.as_i64()).is_some_and(|(a, b)| a >= b)
    };
    let harm = match tail {
        Tail::GuardWithIf | Tail::Predicate => return Ok(tail),
        Tail::Auto if dim.role != Role::PureVar || (is_update && lineage.is_inner) => {
            return Ok(Tail::GuardWithIf);
        }
        Tail::Auto if is_update || lineage.shifted_by.as_ref().is_some_and(covers) => {
            return Ok(Tail::RoundUp);
        }
        Tail::Auto => return Ok(Tail::ShiftInwards),
        _ if dim.role != Role::PureVar => "it is a reduction variable, so extra iterations change the result",
        Tail::ShiftInwards if is_update => "shifting the last tile would update some points twice",
        Tail::RoundUp if is_update && lineage.is_inner => {
            "it comes from the inner loop of a split, so rounding up would update some points twice"
        }
        Tail::PredicateLoads if lineage.is_inner || lineage.is_shifted => {
            "after the earlier split, the surplus stores would land on points that are needed"
        }
        _ => return Ok(tail),
    };
    Err(Refusal::new(format!("cannot split `{var}` with the tail `{}`", tail.name()))
        .note(harm)
        .help("the tail `guard` is always legal"))
}

/// A blending tail writes back old values, which would undo the work of a concurrent iteration.
pub(super) fn check_blends(plan: &StagePlan) -> Checked {
    let mut family = Family::of(&plan.splits);
    for dim in plan.dims.iter().filter(|dim| dim.is_concurrent()) {
        let lineage = family.take(dim.var);
        let races = |(index, origins): &(usize, Vec<Name>)| {
            let is_one_blend = dim.kind == LoopKind::Vectorized && lineage.within_blends.contains(index);
            let is_related = origins.iter().any(|origin| lineage.origins.contains(origin));
            dim.role == Role::ImpureRVar || (is_related && !is_one_blend)
        };
        if family.blends.iter().any(races) {
            return Err(Refusal::new(format!(
                "the iterations of `{}` would race with a blending tail",
                dim.var
            ))
            .note("a blend loads and stores points that belong to other iterations")
            .help("use the tail `guard`, or keep this loop serial"));
        }
    }
    Ok(())
}
