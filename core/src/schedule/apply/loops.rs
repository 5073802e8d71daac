//! The directives that shape the loops of one stage.

use itertools::{Itertools, izip};

use super::{lineage, operand};
use crate::ir::{Expr, LoopKind, Name, Op, calls_in};
use crate::pipeline::{Definition, Func, Parts};
use crate::schedule::error::{Checked, Refusal, distinct, listed, stage_label};
use crate::schedule::{Dim, Directive, OUTERMOST, Role, Split, StagePlan, Tail, is_order_free};

/// The most loops that a stage may have.
const MAX_LOOPS: usize = 64;

/// One stage, or one of its specializations, while directives are applied to it.
pub(in crate::schedule) struct Loops<'a> {
    pub parts: &'a Parts,
    pub func: &'a Func,
    pub stage: usize,
    pub plan: &'a mut StagePlan,
    /// Floats must be rounded exactly as written.
    pub strict: bool,
    /// The schedule vouches for the update being associative and commutative.
    pub trusted: bool,
}

impl Loops<'_> {
    /// Applies `directive`, if it is one that shapes loops.
    pub fn apply(&mut self, directive: &Directive) -> Checked {
        match *directive {
            Directive::Split { old, outer, inner, ref factor, tail } => {
                self.split(old, outer, inner, factor, tail)?;
            }
            Directive::Tile { ref old, ref outer, ref inner, ref factors, tail } => {
                self.tile(old, outer, inner, factors, tail)?;
            }
            Directive::Fuse { inner, outer, fused } => self.fuse(inner, outer, fused)?,
            Directive::Rename { old, new } => self.rename(old, new)?,
            Directive::Reorder(ref order) => self.reorder(order)?,
            Directive::Mark { kind, var, ref split } => self.mark(kind, var, split.as_ref())?,
            Directive::Partition { var, policy } => {
                let position = self.find(var)?;
                self.plan.dims[position].partition = policy;
            }
            _ => {}
        }
        if self.plan.dims.iter().any(Dim::is_concurrent) { self.check_races() } else { Ok(()) }
    }

    fn label(&self) -> String {
        stage_label(self.func.name, self.stage)
    }

    fn definition(&self) -> &Definition {
        &self.func.stages[self.stage]
    }

    fn find(&self, var: Name) -> Checked<usize> {
        find_loop(self.plan, self.func.name, self.stage, var)
    }

    /// Refuses `name` for a new loop, unless it is free or among those being `replaced`.
    fn claim(&self, name: Name, replaced: &[Name]) -> Checked {
        if name == OUTERMOST || name.is_empty() {
            return Err(Refusal::new(format!("`{name}` cannot be the name of a loop")));
        }
        if !replaced.contains(&name) && self.plan.position(name).is_some() {
            return Err(Refusal::new(format!("{} already has a loop `{name}`", self.label()))
                .help("choose another name"));
        }
        Ok(())
    }

    fn split(&mut self, old: Name, outer: Name, inner: Name, factor: &Expr, tail: Tail) -> Checked {
        let position = self.find(old)?;
        distinct([outer, inner])?;
        self.claim(outer, &[old])?;
        self.claim(inner, &[old])?;
        if self.plan.dims.len() >= MAX_LOOPS {
            return Err(Refusal::new(format!("{} would have more than {MAX_LOOPS} loops", self.label())));
        }
        let (dim, factor) = (self.plan.dims[position], operand::positive(self.parts, "factor", factor)?);
        let tail = lineage::resolve_tail(&self.plan.splits, dim, self.stage > 0, &factor, tail)?;
        self.plan.dims.splice(position..=position, [Dim { var: inner, ..dim }, Dim { var: outer, ..dim }]);
        let exact = dim.role != Role::PureVar;
        self.plan.splits.push(Split::Split { old, outer, inner, factor, exact, tail });
        Ok(())
    }

    fn tile(
        &mut self,
        old: &[Name],
        outer: &[Name],
        inner: &[Name],
        factors: &[Expr],
        tail: Tail,
    ) -> Checked {
        if old.is_empty() || ![old.len(), outer.len(), inner.len(), factors.len()].iter().all_equal() {
            return Err(Refusal::new("`tile` needs an outer name, an inner name and a factor for each loop"));
        }
        distinct(old.iter().copied())?;
        for (&old, &outer, &inner, factor) in izip!(old, outer, inner, factors) {
            self.split(old, outer, inner, factor, tail)?;
        }
        self.reorder(&[inner, outer].concat())
    }

    /// The fused loop takes the place and the kind of the inner one.
    fn fuse(&mut self, inner: Name, outer: Name, fused: Name) -> Checked {
        distinct([inner, outer])?;
        let (_, from) = (self.find(inner)?, self.find(outer)?);
        self.claim(fused, &[inner, outer])?;
        let mut dims = self.plan.dims.clone();
        let moved = dims.remove(from);
        let position = dims.iter().take_while(|dim| dim.var != inner).count();
        dims.insert(position + 1, moved);
        self.set_order(dims)?;
        self.plan.dims.remove(position + 1);
        let dim = &mut self.plan.dims[position];
        dim.var = fused;
        if moved.role == Role::ImpureRVar || dim.role == Role::PureVar {
            dim.role = moved.role;
        }
        self.plan.splits.push(Split::Fuse { inner, outer, fused });
        Ok(())
    }

    fn rename(&mut self, old: Name, new: Name) -> Checked {
        let position = self.find(old)?;
        self.claim(new, &[old])?;
        self.plan.dims[position].var = new;
        self.plan.splits.push(Split::Rename { old, new });
        Ok(())
    }

    /// The listed loops change places among themselves, and the others stay where they are.
    fn reorder(&mut self, order: &[Name]) -> Checked {
        distinct(order.iter().copied())?;
        let positions: Vec<usize> = order.iter().map(|&var| self.find(var)).try_collect()?;
        self.set_order(permuted(&self.plan.dims, &positions))
    }

    fn set_order(&mut self, dims: Vec<Dim>) -> Checked {
        let is_impure = |dim: &&Dim| dim.role == Role::ImpureRVar;
        let mut pairs = self.plan.dims.iter().filter(is_impure).zip(dims.iter().filter(is_impure));
        if let Some((was, now)) = pairs.find(|(was, now)| was.var != now.var) {
            let reason = format!("cannot move `{}` inside `{}` in {}", now.var, was.var, self.label());
            self.require_order_free(reason)?;
        }
        self.plan.dims = dims;
        Ok(())
    }

    fn require_order_free(&self, reason: String) -> Checked {
        let note = match is_order_free(self.func.name, self.definition(), self.strict) {
            true => return Ok(()),
            false if is_order_free(self.func.name, self.definition(), false) => {
                "that would change how floats are rounded, which strict float arithmetic forbids"
            }
            false => "the update is not known to be associative and commutative, so its order matters",
        };
        Err(Refusal::new(reason).note(note))
    }

    fn mark(&mut self, kind: LoopKind, var: Name, split: Option<&(Expr, Tail)>) -> Checked {
        let mut position = self.find(var)?;
        if let Some((factor, tail)) = split {
            self.split(var, var, self.plan.inner_name(var), factor, *tail)?;
            position += usize::from(kind == LoopKind::Parallel);
        }
        self.plan.dims[position].kind = kind;
        Ok(())
    }

    fn check_races(&self) -> Checked {
        let racy = self.plan.dims.iter().find(|dim| dim.is_concurrent() && dim.role == Role::ImpureRVar);
        if self.plan.allow_race_conditions {
            return Ok(());
        }
        lineage::check_blends(self.plan)?;
        let Some(dim) = racy else { return Ok(()) };
        let verb = if dim.kind == LoopKind::Parallel { "parallelize" } else { "vectorize" };
        let reason = format!("cannot {verb} `{}` in {}", dim.var, self.label());
        if !self.plan.atomic {
            return Err(Refusal::new(reason)
                .note("different iterations of this reduction variable may touch the same element")
                .help("if the update is associative, use `rfactor`, or put `atomic()` before this"));
        }
        if !self.trusted {
            self.require_order_free(reason.clone())?;
        }
        if !self.reads_only_own_element() {
            return Err(Refusal::new(reason)
                .note("an atomic update may read only the element and the tuple index that it writes")
                .help("use `rfactor`"));
        }
        Ok(())
    }

    fn reads_only_own_element(&self) -> bool {
        let Definition { site, values, predicate, .. } = self.definition();
        let reads_only = |e: &Expr, element: Option<usize>| {
            calls_in([e]).into_iter().filter(|&(callee, _)| callee == self.func.name).all(|(callee, call)| {
                element.is_some_and(|i| call.view() == (Op::Call(callee, i as u8), &site[..]))
            })
        };
        site.iter().chain(predicate).all(|e| reads_only(e, None))
            && values.iter().enumerate().all(|(i, value)| reads_only(value, Some(i)))
    }
}

/// The position of the loop `var` in `plan`, which is that of a stage of `func`.
pub(in crate::schedule) fn find_loop(
    plan: &StagePlan,
    func: Name,
    stage: usize,
    var: Name,
) -> Checked<usize> {
    plan.position(var).ok_or_else(|| {
        Refusal::new(format!("{} has no loop `{var}`", stage_label(func, stage)))
            .note(format!("its loops, innermost first: {}", listed(plan.dims.iter().map(|dim| dim.var))))
    })
}

/// `items`, where those at `positions` fill the same places in the order given.
pub(super) fn permuted<T: Clone>(items: &[T], positions: &[usize]) -> Vec<T> {
    let mut result = items.to_vec();
    for (&to, &from) in positions.iter().sorted().zip(positions) {
        result[to] = items[from].clone();
    }
    result
}
