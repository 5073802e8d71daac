//! Factors a reduction into a Func of partial results and an update that merges them.
//!
//! The splits of reduction variables are worked into the two new definitions, whose domains are
//! loops of the old stage. Splits of pure variables stay records, in both plans.

use rustc_hash::FxHashMap;

use super::loops::find_loop;
use super::operand::folded;
use crate::ir::{Expr, Intrinsic, Name, Op, Transformer, Type, substitution};
use crate::pipeline::{Definition, Func, RVar, Requirement};
use crate::schedule::error::{Checked, Refusal, distinct, stage_label};
use crate::schedule::{Combiner, Dim, FuncPlan, Role, Split, StagePlan};

/// An update, with its loops so far.
pub(super) struct Factoring<'a> {
    pub func: &'a Func,
    pub stage: usize,
    pub plan: &'a StagePlan,
    /// Floats must be rounded exactly as written.
    pub strict: bool,
}

pub(super) struct Factored {
    pub partial: Func,
    pub partial_plan: FuncPlan,
    /// Takes the place of the update.
    pub merge: Definition,
    pub merge_plan: StagePlan,
    /// That the factors which were worked in are positive.
    pub requirements: Vec<Requirement>,
}

impl Factoring<'_> {
    /// `preserved` pairs reduction loops with the pure variables that they become in the Func `name`.
    pub fn factor(&self, preserved: &[(Name, Name)], name: Name) -> Checked<Factored> {
        let (func, update) = (self.func, &self.func.stages[self.stage]);
        let preserved = self.in_loop_order(preserved)?;
        let combiner = self.combiner(&preserved)?;
        let (mut reducing, pure) = self.separate_splits()?;
        self.check_names(&preserved, &pure)?;
        reducing.extend(preserved.iter().map(|&(old, new)| Split::Purify { old, new }));
        let nest = Nest::new(&update.domain, &reducing);

        let is_kept = |dim: &Dim| preserved.iter().any(|&(rvar, _)| rvar == dim.var);
        let folded_away = self.reduction_loops().filter(|dim| !is_kept(dim));
        let domain: Vec<RVar> = folded_away.map(|dim| nest.rvar(dim.var, dim.var)).collect();
        let args: Vec<Name> = func.args.iter().copied().chain(preserved.iter().map(|pair| pair.1)).collect();
        let mut partial = Func::pure(name, args, combiner.identity());
        partial.stages.push(self.partial_update(&nest, &partial, domain));

        let site = func.stages[0].site.clone();
        let partial_site = site.iter().cloned().chain(preserved.iter().map(|pair| Expr::var(pair.0)));
        let values =
            combiner.combine(&elements(func, &site), &elements(&partial, &Vec::from_iter(partial_site)));
        let predicate = match combiner.ignores_identity() {
            true => None,
            false => Some(self.has_values(&nest, &partial.stages[1].domain, &preserved, &reducing)?),
        };
        let domain = preserved.iter().map(|&(rvar, var)| nest.rvar(var, rvar)).collect();
        let merge = Definition { site, values, domain, predicate };

        let mut merge_plan = StagePlan { splits: pure, prefetches: Vec::new(), ..self.plan.clone() };
        let mut partial_plan = FuncPlan::new(&partial);
        partial_plan.stages[1] = self.partial_loops(&preserved, &merge_plan.splits);
        merge_plan.dims.retain(|dim| dim.role == Role::PureVar || is_kept(dim));
        let scattered = (0..func.args.len()).filter(|&dim| !func.is_pure_in(self.stage, dim));
        merge_plan.dims.extend(scattered.map(|dim| Dim::serial(func.args[dim], Role::PureVar)));
        merge_plan.dims.iter_mut().filter(|dim| is_kept(dim)).for_each(|dim| dim.role = Role::ImpureRVar);
        if let Some(dim) = merge_plan.dims.iter().find(|dim| dim.is_concurrent() && is_kept(dim)) {
            return Err(self.refusal().note(format!("`{}` is not serial", dim.var)).help("factor it first"));
        }
        Ok(Factored { partial, partial_plan, merge, merge_plan, requirements: nest.requirements })
    }

    fn refusal(&self) -> Refusal {
        Refusal::new(format!("cannot factor {}", stage_label(self.func.name, self.stage)))
    }

    fn reduction_loops(&self) -> impl DoubleEndedIterator<Item = &Dim> {
        self.plan.dims.iter().filter(|dim| dim.role != Role::PureVar)
    }

    fn in_loop_order(&self, preserved: &[(Name, Name)]) -> Checked<Vec<(Name, Name)>> {
        if self.reduction_loops().next().is_none() {
            let help = format!("address an update over a domain, as in `{}.update(0)`", self.func.name);
            return Err(self.refusal().note("it has no reduction variables").help(help));
        }
        distinct(preserved.iter().map(|pair| pair.0))?;
        distinct(preserved.iter().map(|pair| pair.1))?;
        for &(rvar, _) in preserved {
            if self.plan.dims[find_loop(self.plan, self.func.name, self.stage, rvar)?].role == Role::PureVar {
                return Err(self.refusal().note(format!("`{rvar}` is not a reduction variable")));
            }
        }
        let mut preserved = preserved.to_vec();
        preserved.sort_by_key(|&(rvar, _)| self.plan.position(rvar));
        Ok(preserved)
    }

    fn combiner(&self, preserved: &[(Name, Name)]) -> Checked<Combiner> {
        let Some(combiner) = Combiner::of(self.func.name, &self.func.stages[self.stage]) else {
            return Err(self.refusal().note("the update is not known to be associative").note(
                "known are `+`, `*`, `min`, `max`, `&&`, `||`, unsigned `saturating_add`, \
                 complex products, and tuples such as an argmin",
            ));
        };
        if self.strict && combiner.rounds() {
            return Err(self
                .refusal()
                .note("that would change how floats are rounded, which strict float arithmetic forbids"));
        }
        let mut outermost = self.reduction_loops().rev().zip(preserved.iter().rev());
        if !combiner.is_commutative() && outermost.any(|(dim, &(rvar, _))| dim.var != rvar) {
            return Err(self
                .refusal()
                .note("the update is not commutative, so only its outermost reduction loops can be kept"));
        }
        Ok(combiner)
    }

    /// The records for reduction variables, and those for pure variables.
    fn separate_splits(&self) -> Checked<(Vec<Split>, Vec<Split>)> {
        let mut rvars: Vec<Name> = self.func.stages[self.stage].domain.iter().map(|rvar| rvar.name).collect();
        let (mut reducing, mut pure) = (Vec::new(), Vec::new());
        for split in &self.plan.splits {
            let consumed = split.consumed();
            match consumed.iter().filter(|var| rvars.contains(var)).count() {
                0 => pure.push(split.clone()),
                count if count == consumed.len() => {
                    rvars.retain(|var| !consumed.contains(var));
                    rvars.extend(split.produced());
                    reducing.push(split.clone());
                }
                _ => return Err(self.refusal().note("it has a reduction variable fused with a pure one")),
            }
        }
        Ok((reducing, pure))
    }

    /// The new variables exist from the start of the new stages, so no record may use their names.
    fn check_names(&self, preserved: &[(Name, Name)], pure: &[Split]) -> Checked {
        let mut taken: Vec<Name> = pure.iter().flat_map(Split::produced).collect();
        taken.extend(&self.func.args);
        let scattered = (0..self.func.args.len()).filter(|&dim| !self.func.is_pure_in(self.stage, dim));
        let scattered: Vec<Name> = scattered.map(|dim| self.func.args[dim]).collect();
        let mut clash = pure.iter().flat_map(Split::produced).find(|name| scattered.contains(name));
        for name in self.reduction_loops().map(|dim| dim.var).chain(preserved.iter().map(|pair| pair.1)) {
            clash = clash.or(taken.contains(&name).then_some(name));
            taken.push(name);
        }
        match clash {
            Some(name) => Err(self
                .refusal()
                .note(format!("`{name}` would be the name of two variables"))
                .help("choose another name")),
            None => Ok(()),
        }
    }

    fn partial_update(&self, nest: &Nest, partial: &Func, domain: Vec<RVar>) -> Definition {
        let update = &self.func.stages[self.stage];
        let added = &partial.stages[0].site[self.func.args.len()..];
        let mut redirect = Transformer::new(Expr::reads_memory, |e| match e.view() {
            (Op::Call(callee, element), site) if callee == self.func.name => {
                Expr::call(partial.name, element.into(), e.ty(), site.iter().chain(added).cloned())
            }
            _ => e,
        });
        let promised = |value: Expr, last: &Expr| {
            Expr::intrinsic(Intrinsic::PromiseClamped, Type::I32, [value, Expr::index(0), last.clone()])
        };
        let (inside_guards, _) = nest.variables(promised);
        let mut substitute = substitution(&inside_guards);
        let site = update.site.iter().map(&mut substitute).chain(added.iter().cloned()).collect();
        let values = update.values.iter().map(|value| redirect.apply(&substitute(value))).collect();
        // The predicate is evaluated beside the guards, not inside them, so what it reads is clamped.
        let (clamped, guards) = nest.variables(|value, last| value.likely().min(last));
        let own = update.predicate.iter().map(|predicate| predicate.substitute_all(&clamped));
        let predicate = guards.iter().map(Expr::likely).chain(own).reduce(|all, next| all.and(next));
        Definition { site, values, domain, predicate }
    }

    /// As in Halide, the reduction loops that remain keep the roles that they had.
    fn partial_loops(&self, preserved: &[(Name, Name)], pure: &[Split]) -> StagePlan {
        let mut plan = StagePlan { splits: pure.to_vec(), compute_with: None, ..self.plan.clone() };
        for dim in &mut plan.dims {
            if let Some(&(_, var)) = preserved.iter().find(|&&(rvar, _)| rvar == dim.var) {
                *dim = Dim::serial(var, Role::PureVar);
            }
        }
        let loops: Vec<Name> = plan.dims.iter().map(|dim| dim.var).collect();
        plan.prefetches.retain(|prefetch| loops.contains(&prefetch.at) && loops.contains(&prefetch.from));
        plan
    }

    /// When a partial result has folded in any value, for an operator that needs to know.
    fn has_values(
        &self,
        nest: &Nest,
        domain: &[RVar],
        preserved: &[(Name, Name)],
        reducing: &[Split],
    ) -> Checked<Expr> {
        let is_dense = self.func.stages[self.stage].predicate.is_none()
            && (0..self.func.args.len()).all(|dim| self.func.is_pure_in(self.stage, dim))
            && !reducing.iter().any(|split| matches!(split, Split::Fuse { .. }));
        if !is_dense {
            return Err(self
                .refusal()
                .note("the last value wins here, so a partial result of no values would win too")
                .help("compare with `<` or `>`, so that the first of equal values wins"));
        }
        // Guards only ever cut the end off a loop, so the first point decides.
        let firsts = domain.iter().map(|rvar| (rvar.name, rvar.min.clone()));
        let first = firsts.chain(preserved.iter().map(|&(rvar, var)| (var, Expr::var(rvar)))).collect();
        let guards = nest.variables(|value, _| value).1.into_iter().map(|guard| guard.substitute_all(&first));
        Ok(folded(&Expr::all(domain.iter().map(|rvar| rvar.extent.gt(0)).chain(guards))))
    }
}

fn elements(func: &Func, site: &[Expr]) -> Vec<Expr> {
    let call = |(element, ty)| Expr::call(func.name, element, ty, site.to_vec());
    func.types().into_iter().enumerate().map(call).collect()
}

#[derive(Clone)]
struct Range {
    min: Expr,
    extent: Expr,
}

/// A reduction domain after some records.
struct Nest<'a> {
    loops: FxHashMap<Name, Range>,
    /// Each record, with the ranges of the variables that it consumed.
    steps: Vec<(&'a Split, Vec<Range>)>,
    requirements: Vec<Requirement>,
}

impl<'a> Nest<'a> {
    fn new(domain: &[RVar], splits: &'a [Split]) -> Nest<'a> {
        let range = |rvar: &RVar| (rvar.name, Range { min: folded(&rvar.min), extent: folded(&rvar.extent) });
        let loops = domain.iter().map(range).collect();
        let mut nest = Nest { loops, steps: Vec::new(), requirements: Vec::new() };
        splits.iter().for_each(|split| nest.follow(split));
        nest
    }

    fn follow(&mut self, split: &'a Split) {
        let old: Vec<Range> = split.consumed().iter().filter_map(|var| self.loops.remove(var)).collect();
        let from_zero = |extent: Expr| Range { min: Expr::index(0), extent: folded(&extent) };
        let new = match split {
            Split::Split { old: var, factor, .. } => {
                if factor.as_int().is_none() {
                    let message = format!("the factor that splits `{var}` must be positive");
                    self.requirements.push(Requirement { condition: factor.gt(0), message });
                }
                vec![from_zero((&old[0].extent + (factor - 1)) / factor), from_zero(factor.clone())]
            }
            Split::Fuse { .. } => vec![from_zero(old[0].extent.max(0) * old[1].extent.max(0))],
            Split::Rename { .. } | Split::Purify { .. } => old.clone(),
        };
        self.loops.extend(split.produced().into_iter().zip(new));
        self.steps.push((split, old));
    }

    /// The range of the loop `var`, as a reduction variable called `name`.
    fn rvar(&self, var: Name, name: Name) -> RVar {
        let Range { min, extent } = self.loops[&var].clone();
        RVar { name, min, extent }
    }

    /// The domain's variables in terms of the loops, and the guards that keep them in range.
    /// `limit` is applied to each guarded value and the last one that its guard lets through.
    fn variables(&self, limit: impl Fn(Expr, &Expr) -> Expr) -> (FxHashMap<Name, Expr>, Vec<Expr>) {
        let (mut values, mut guards) = (FxHashMap::default(), Vec::new());
        let from = |range: &Range, e: Expr| if range.min.as_int() == Some(0) { e } else { e + &range.min };
        for (split, ranges) in self.steps.iter().rev() {
            let value_of = |var: Name| values.remove(&var).unwrap_or_else(|| Expr::var(var));
            let new: Vec<Expr> = split.produced().into_iter().map(value_of).collect();
            let old = match split {
                Split::Split { factor, .. } => {
                    let (mut offset, extent) = (&new[0] * factor + &new[1], &ranges[0].extent);
                    if (extent % factor).fold().and_then(|rest| rest.as_int()) != Some(0) {
                        guards.push(offset.lt(extent));
                        offset = limit(offset, &folded(&(extent - 1)));
                    }
                    vec![from(&ranges[0], offset)]
                }
                Split::Fuse { .. } => {
                    let width = &ranges[0].extent;
                    vec![from(&ranges[0], &new[0] % width), from(&ranges[1], &new[0] / width)]
                }
                Split::Rename { .. } | Split::Purify { .. } => new,
            };
            values.extend(split.consumed().into_iter().zip(old));
        }
        (values, guards)
    }
}
