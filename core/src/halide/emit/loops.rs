//! Follows the loops of each stage through a schedule, to know what Halide calls each one, and
//! whether it is a Var or an RVar.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::halide::names::is_made_up_variable;
use crate::ir::{Expr, Name};
use crate::pipeline::Func;
use crate::schedule::{Dim, Role, Split, StagePlan, Tail};

/// How emitted source gets hold of a variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Handle {
    /// By making one of the same name.
    Named { name: Name, is_rvar: bool },
    /// From a Func, as Halide made the name up.
    Argument { func: Name, dim: usize },
    /// From an update, as Halide may have made the RDom's name up.
    Reduction { func: Name, update: usize, dim: usize },
}

impl Handle {
    pub fn named(name: Name, is_rvar: bool) -> Handle {
        Handle::Named { name: variable_name(name).into(), is_rvar }
    }
}

/// What Halide calls a variable of ours. It keeps dots, and names such as `v3`, for itself.
pub fn variable_name(name: Name) -> String {
    name.replace(['.', '\0'], "__") + if is_made_up_variable(&name) { "_" } else { "" }
}

/// The variables of a Func.
#[derive(Clone)]
pub struct FuncLoops {
    pub args: Vec<(Name, Handle)>,
    pub stages: Vec<Loops>,
}

impl FuncLoops {
    pub fn of(func: &Func) -> FuncLoops {
        let argument = |(dim, &name): (usize, &Name)| match is_made_up_variable(&name) {
            true => (name, Handle::Argument { func: func.name, dim }),
            false => (name, Handle::named(name, false)),
        };
        let args = func.args.iter().enumerate().map(argument).collect_vec();
        let stages = func.stages.iter().enumerate().map(|(stage, definition)| {
            let rvars = definition.domain.iter().enumerate();
            let rvars = rvars.map(|(dim, rvar)| {
                (rvar.name, Handle::Reduction { func: func.name, update: stage - 1, dim })
            });
            let pure = args.iter().enumerate().filter(|&(dim, _)| func.is_pure_in(stage, dim));
            Loops::over(rvars.chain(pure.map(|(_, arg)| *arg)))
        });
        FuncLoops { stages: stages.collect(), args }
    }

    /// Those of a Func with a pure definition alone.
    pub fn pure(args: Vec<(Name, Handle)>) -> FuncLoops {
        FuncLoops { stages: vec![Loops::over(args.iter().copied())], args }
    }

    pub fn argument(&self, var: Name) -> Handle {
        self.args.iter().find(|(name, _)| *name == var).map_or_else(|| Handle::named(var, false), |arg| arg.1)
    }

    /// Factors a stage, and returns the variables of the Func of partial results.
    pub fn rfactor(&mut self, stage: usize, preserved: &[(Name, Name)]) -> FuncLoops {
        let loops = &mut self.stages[stage];
        let preserved = preserved.iter().sorted_by_key(|(rvar, _)| loops.plan.position(*rvar)).collect_vec();
        let mut partial = loops.clone();
        preserved.iter().for_each(|(rvar, var)| partial.replace(*rvar, *var, false));
        let added = preserved.iter().map(|&&(_, var)| (var, Handle::named(var, false)));
        let mut factored = FuncLoops::pure(self.args.iter().copied().chain(added).collect());
        factored.stages.push(partial);

        loops
            .plan
            .dims
            .retain(|dim| dim.role == Role::PureVar || preserved.iter().any(|pair| pair.0 == dim.var));
        for &(name, handle) in &self.args {
            if !loops.handles.contains_key(&name) {
                loops.push(name, handle);
            }
        }
        factored
    }
}

/// The loops of a stage, or of one of its specializations.
#[derive(Clone, Default)]
pub struct Loops {
    /// Of each loop's role, only whether it is a Var is kept.
    pub plan: StagePlan,
    handles: FxHashMap<Name, Handle>,
    branches: Vec<(Expr, Loops)>,
}

impl Loops {
    fn over(variables: impl Iterator<Item = (Name, Handle)>) -> Loops {
        let mut loops = Loops::default();
        variables.for_each(|(name, handle)| loops.push(name, handle));
        loops
    }

    fn push(&mut self, name: Name, handle: Handle) {
        let is_rvar = matches!(handle, Handle::Reduction { .. });
        self.plan.dims.push(Dim::serial(name, role(is_rvar)));
        self.handles.insert(name, handle);
    }

    pub fn handle(&self, var: Name) -> Handle {
        self.handles.get(&var).copied().unwrap_or_else(|| Handle::named(var, false))
    }

    /// [`Loops::handle`] in the first branch that has the loop.
    pub fn find(&self, var: Name) -> Option<Handle> {
        let own = self.plan.position(var).map(|_| self.handle(var));
        own.or_else(|| self.branches.iter().find_map(|(_, branch)| branch.find(var)))
    }

    /// Gives the loops that directives made the names that Halide has for them, which are the keys of `ours`.
    pub fn relabel(&mut self, ours: &FxHashMap<Name, Name>) {
        for (&theirs, own) in ours {
            if let Some(Handle::Named { name, .. }) = self.handles.get_mut(own) {
                *name = theirs;
            }
        }
        self.branches.iter_mut().for_each(|(_, branch)| branch.relabel(ours));
    }

    pub fn dim(&mut self, var: Name) -> Option<&mut Dim> {
        self.plan.dims.iter_mut().find(|dim| dim.var == var)
    }

    pub fn has_branch(&self, condition: &Expr) -> bool {
        self.branches.iter().any(|(other, _)| other == condition)
    }

    /// The branch for `condition`, which starts as a copy.
    pub fn branch(&mut self, condition: &Expr) -> &mut Loops {
        let index = self.branches.iter().position(|(other, _)| other == condition).unwrap_or_else(|| {
            let copy = Loops { plan: self.plan.clone(), handles: self.handles.clone(), branches: Vec::new() };
            self.branches.push((condition.clone(), copy));
            self.branches.len() - 1
        });
        &mut self.branches[index].1
    }

    /// Returns the handles of `old`, `outer` and `inner`.
    pub fn split(&mut self, old: Name, outer: Name, inner: Name) -> [Handle; 3] {
        let (before, is_rvar) = (self.handle(old), self.is_rvar(old));
        if let Some(position) = self.plan.position(old) {
            let dim = self.plan.dims[position];
            self.plan.dims.splice(position..=position, [inner, outer].map(|var| Dim { var, ..dim }));
        }
        for new in [outer, inner].into_iter().filter(|&new| new != old) {
            self.handles.insert(new, Handle::named(new, is_rvar));
        }
        let factor = Expr::index(1);
        self.plan.splits.push(Split::Split { old, outer, inner, factor, exact: is_rvar, tail: Tail::Auto });
        [before, self.handle(outer), self.handle(inner)]
    }

    /// Returns the handles of `inner`, `outer` and `fused`.
    pub fn fuse(&mut self, inner: Name, outer: Name, fused: Name) -> [Handle; 3] {
        let (before, is_rvar) =
            ([inner, outer].map(|var| self.handle(var)), self.is_rvar(inner) || self.is_rvar(outer));
        self.plan.dims.retain(|dim| dim.var != outer);
        self.replace(inner, fused, is_rvar);
        self.plan.splits.push(Split::Fuse { inner, outer, fused });
        [before[0], before[1], self.handle(fused)]
    }

    /// Returns the handles of `old` and `new`.
    pub fn rename(&mut self, old: Name, new: Name) -> [Handle; 2] {
        let before = self.handle(old);
        self.replace(old, new, self.is_rvar(old));
        self.plan.splits.push(Split::Rename { old, new });
        [before, self.handle(new)]
    }

    /// Returns whether any loop moved.
    pub fn reorder(&mut self, order: &[Name]) -> bool {
        let (before, positions) =
            (self.plan.dims.clone(), order.iter().filter_map(|&var| self.plan.position(var)).collect_vec());
        for (&to, &from) in positions.iter().sorted().zip(&positions) {
            self.plan.dims[to] = before[from];
        }
        !positions.is_sorted()
    }

    fn is_rvar(&self, var: Name) -> bool {
        self.plan.dims.iter().any(|dim| dim.var == var && dim.role != Role::PureVar)
    }

    fn replace(&mut self, old: Name, new: Name, is_rvar: bool) {
        if new != old || is_rvar != self.is_rvar(old) {
            self.handles.insert(new, Handle::named(new, is_rvar));
        }
        if let Some(dim) = self.dim(old) {
            (dim.var, dim.role) = (new, role(is_rvar));
        }
    }
}

fn role(is_rvar: bool) -> Role {
    if is_rvar { Role::ImpureRVar } else { Role::PureVar }
}
