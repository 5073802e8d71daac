//! Moves the `require`s in definitions to the start of the pipeline, under the conditions in which they
//! are sure to be evaluated.
//!
//! While a definition is read, each stands as a call of a marker, around its value.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::ir::{Expr, Name, Op, Transformer, visit_all};
use crate::pipeline::{Func, Pipeline, Requirement};

/// The uniform `require`s, by the name of the marker of each.
#[derive(Default)]
pub(super) struct Requires(IndexMap<Name, Requirement>);

/// When each Func or node is sure to be evaluated, if ever.
struct Reached<Key>(FxHashMap<Key, Expr>);

impl<Key: std::hash::Hash + Eq> Reached<Key> {
    fn add(&mut self, key: Key, when: Expr) {
        let either = |known: &mut Expr| match (known.as_bool(), when.as_bool()) {
            (Some(true), _) => {}
            (_, Some(true)) => *known = when.clone(),
            _ if *known == when => {}
            _ => *known = known.or(&when),
        };
        self.0.entry(key).and_modify(either).or_insert_with(|| when.clone());
    }
}

fn both(when: &Expr, condition: Expr) -> Expr {
    match (when.as_bool(), condition.fold().as_ref().and_then(Expr::as_bool)) {
        (_, Some(true)) => when.clone(),
        (Some(true), _) => condition,
        _ => when.and(condition),
    }
}

impl Requires {
    pub fn mark(&mut self, requirement: Requirement, value: Expr) -> Expr {
        let known = self.0.iter().find(|(_, known)| **known == requirement).map(|(&marker, _)| marker);
        // No name in a file has a zero byte.
        let marker = known.unwrap_or_else(|| format!("require\0{}", self.0.len()).into());
        self.0.insert(marker, requirement);
        Expr::call(marker, 0, value.ty(), [value])
    }

    fn unmarked(&self) -> impl FnMut(&Expr) -> Expr {
        let mut unwrap = Transformer::new(Expr::reads_memory, |e| match e.view() {
            (Op::Call(marker, _), [value]) if self.0.contains_key(&marker) => value.clone(),
            _ => e,
        });
        move |e| unwrap.apply(e)
    }

    pub fn unmarked_func(&self, func: &Func) -> Func {
        let (mut func, mut unmarked) = (func.clone(), self.unmarked());
        for stage in &mut func.stages {
            *stage = stage.map_exprs(&mut unmarked);
            for rvar in &mut stage.domain {
                (rvar.min, rvar.extent) = (unmarked(&rvar.min), unmarked(&rvar.extent));
            }
        }
        func
    }

    /// For each `require`, what the pipeline must check, or `None` if no run is sure to evaluate it.
    /// `marked` are the Funcs of `pipeline` as they were read.
    pub fn hoisted(
        &self,
        pipeline: &Pipeline,
        marked: &IndexMap<Name, Arc<Func>>,
    ) -> Vec<Option<Requirement>> {
        let mut callees = Reached(pipeline.outputs.iter().map(|it| (it.func, Expr::bool(true))).collect());
        for func in pipeline.funcs.values().rev().filter(|_| !self.0.is_empty()) {
            let Some(when) = callees.0.get(&func.name).cloned() else { continue };
            for (stage, plain) in marked[&func.name].stages.iter().zip(&func.stages) {
                let bounds = stage.domain.iter().flat_map(|rvar| [&rvar.min, &rvar.extent]);
                follow(bounds.collect(), &when, &mut callees);
                let runs =
                    plain.domain.iter().fold(when.clone(), |when, rvar| both(&when, rvar.extent.gt(0)));
                follow(stage.predicate.iter().collect(), &runs, &mut callees);
                if plain.predicate.iter().all(Expr::is_uniform) {
                    let runs = plain.predicate.iter().fold(runs, |runs, test| both(&runs, test.clone()));
                    follow(stage.site.iter().chain(&stage.values).collect(), &runs, &mut callees);
                }
            }
        }
        let hoisted = |(marker, requirement): (&Name, &Requirement)| {
            let when = callees.0.get(marker)?;
            let condition = &requirement.condition;
            let condition =
                if when.as_bool() == Some(true) { condition.clone() } else { (!when).or(condition) };
            Some(Requirement { condition, message: requirement.message.clone() })
        };
        self.0.iter().map(hoisted).collect()
    }
}

/// Notes when the calls in `roots` are evaluated. Halide may skip the arm of a `select` that is not taken.
fn follow(roots: Vec<&Expr>, when: &Expr, callees: &mut Reached<Name>) {
    let (mut nodes, mut reached) =
        (Vec::new(), Reached(roots.iter().map(|&root| (root, when.clone())).collect()));
    visit_all(roots, |e| {
        nodes.push(e);
        e.reads_memory()
    });
    for e in nodes.into_iter().sorted_by_key(|e| e.depth()).rev() {
        let Some(when) = reached.0.get(e).cloned() else { continue };
        if let Op::Call(callee, _) = e.op() {
            callees.add(callee, when.clone());
        }
        match e.view() {
            (Op::Select, [test, yes, no]) if test.is_uniform() => {
                reached.add(yes, both(&when, test.clone()));
                reached.add(no, both(&when, !test));
            }
            (Op::Select, [test, ..]) => reached.add(test, when),
            (_, operands) => operands.iter().for_each(|operand| reached.add(operand, when.clone())),
        }
    }
}
