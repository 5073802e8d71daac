//! Wrappers and clones: Funcs that stand between a producer and some of its consumers.
//!
//! As in Halide, calls are redirected only once the whole schedule has been read, so a clone or an
//! `rfactor` starts from the definitions as they were written.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::ir::{Expr, Name, Op, Transformer};
use crate::pipeline::{Func, Parts, Source};
use crate::schedule::error::{Checked, Refusal, listed};

#[derive(Default)]
pub(super) struct Wrappers {
    /// By producer and consumer; without a consumer, for all that have none of their own.
    by_call: FxHashMap<(Name, Option<Name>), Name>,
    /// The producer of each wrapper, and the consumers that were listed.
    made: FxHashMap<Name, (Name, Vec<Name>)>,
}

impl Wrappers {
    /// The wrapper that `producer` has for just these `consumers`, if it has one.
    pub fn existing(&self, producer: Name, consumers: &[Name]) -> Checked<Option<Name>> {
        let Some(&wrapper) = keys(producer, consumers).find_map(|key| self.by_call.get(&key)) else {
            return Ok(None);
        };
        let served = &self.made[&wrapper].1;
        if served.len() == consumers.len() && consumers.iter().all(|consumer| served.contains(consumer)) {
            return Ok(Some(wrapper));
        }
        Err(Refusal::new(format!("`{producer}` already has a wrapper for some of these consumers"))
            .note(format!("`{wrapper}` serves {}", listed(served.iter().copied()))))
    }

    pub fn add(&mut self, producer: Name, consumers: &[Name], wrapper: Name) {
        self.by_call.extend(keys(producer, consumers).map(|key| (key, wrapper)));
        self.made.insert(wrapper, (producer, consumers.to_vec()));
    }

    /// What `consumer` calls in place of `callee`, then in place of that, and so on.
    fn substitutes(&self, callee: Name, consumer: Name) -> impl Iterator<Item = Name> {
        std::iter::successors(Some(callee), move |&callee| {
            let wraps_it = self.made.get(&consumer).is_some_and(|(producer, _)| *producer == callee);
            let global = || self.by_call.get(&(callee, None)).filter(|_| !wraps_it);
            self.by_call.get(&(callee, Some(consumer))).or_else(global).copied()
        })
    }

    /// Refuses a wrapper of `producer` for a `consumer` that would never call it.
    pub fn check_use(&self, producer: Name, consumer: &Func) -> Checked {
        let callees = consumer.callees();
        if callees.iter().any(|&callee| self.substitutes(callee, consumer.name).any(|s| s == producer)) {
            return Ok(());
        }
        Err(Refusal::new(format!("`{}` does not call `{producer}`", consumer.name))
            .note(format!("it calls: {}", listed(callees)))
            .help("name the Func whose own definition has the call"))
    }

    /// Makes every Func of `parts` call the wrappers that are meant for it.
    pub fn redirect(&self, parts: &mut Parts) {
        if self.made.is_empty() {
            return;
        }
        for func in parts.funcs.values_mut() {
            let consumer = func.name;
            let target = |callee| self.substitutes(callee, consumer).last().filter(|_| callee != consumer);
            if func.callees().into_iter().any(|callee| target(callee) != Some(callee)) {
                *func = Arc::new(with_callees(func, |callee| target(callee).unwrap_or(callee)));
            }
        }
    }
}

fn keys(producer: Name, consumers: &[Name]) -> impl Iterator<Item = (Name, Option<Name>)> {
    let global = consumers.is_empty().then_some(None);
    consumers.iter().copied().map(Some).chain(global).map(move |consumer| (producer, consumer))
}

/// A Func called `name` that equals `callee`, which is `source`.
pub(super) fn wrapper(callee: Name, source: Source, name: Name) -> Func {
    let args = source.labels();
    let call = |(element, ty)| Expr::call(callee, element, ty, args.iter().copied().map(Expr::var));
    let values = source.types().into_iter().enumerate().map(call).collect();
    Func::pure(name, args, values)
}

/// A Func called `name` with the definitions of `func`.
pub(super) fn clone(func: &Func, name: Name) -> Func {
    Func { name, ..with_callees(func, |callee| if callee == func.name { name } else { callee }) }
}

fn with_callees(func: &Func, target: impl Fn(Name) -> Name) -> Func {
    let mut calls = Transformer::new(Expr::reads_memory, |e| match e.view() {
        (Op::Call(callee, element), args) => {
            Expr::new(Op::Call(target(callee), element), e.ty(), args.to_vec())
        }
        _ => e,
    });
    let stages = func.stages.iter().map(|stage| stage.map_exprs(|e| calls.apply(e))).collect();
    Func { name: func.name, args: func.args.clone(), stages }
}
