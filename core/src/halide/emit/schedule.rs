//! Writes the body of `apply_schedule`: the lookups, the variables, then one chain per stage.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Language::{self, Python};
use super::expr::Writer;
use super::lookup::Lookup;
use super::loops::Handle;
use super::scope::Scope;
use super::steps::{Arg, Step, Steps, Subject};
use crate::ir::{Expr, Name};
use crate::pipeline::Pipeline;

pub fn write(pipeline: &Pipeline, steps: &Steps, language: Language) -> Scope {
    let mut body = Body {
        pipeline,
        steps,
        language,
        scope: Scope::new(language),
        lookup: Lookup::new(pipeline),
        variables: FxHashMap::default(),
        declarations: Vec::new(),
        conditions: FxHashMap::default(),
    };
    // A call that returns a new Func or nothing ends its chain.
    let continues = |a: &Step, b: &Step| {
        a.subject == b.subject
            && a.makes.is_none()
            && b.makes.is_none()
            && a.method != Some("specialize_fail")
    };
    let is_unwritable = |step: &&Step| language == Python && matches!(step.args[..], [Arg::Input(_), ..]);
    let (unwritable, steps): (Vec<&Step>, Vec<&Step>) = steps.steps.iter().partition(is_unwritable);
    let mut chains = steps.chunk_by(|a, b| continues(a, b)).map(|chain| body.chain(chain)).collect_vec();
    if !unwritable.is_empty() {
        chains.push(
            "# Prefetches of inputs are left out: Python cannot get an ImageParam from a Pipeline.".into(),
        );
    }
    let Body { mut scope, lookup, declarations, .. } = body;
    let expressions = std::mem::take(&mut scope.statements);
    for paragraph in [lookup.declarations, declarations, expressions, chains] {
        scope.paragraph();
        scope.statements.extend(paragraph);
    }
    scope
}

struct Body<'a> {
    pipeline: &'a Pipeline,
    steps: &'a Steps<'a>,
    language: Language,
    scope: Scope,
    lookup: Lookup<'a>,
    variables: FxHashMap<Handle, String>,
    /// Those of `variables`.
    declarations: Vec<String>,
    conditions: FxHashMap<Expr, String>,
}

impl Body<'_> {
    /// `chain` is not empty, and has one subject.
    fn chain(&mut self, chain: &[&Step]) -> String {
        let language = self.language;
        let subject = self.subject(&chain[0].subject);
        let calls = chain.iter().filter_map(|step| self.call(step)).collect_vec();
        match chain[0].makes {
            Some(name) => {
                let identifier = self.scope.identifier(&name);
                self.lookup.insert(name, identifier.clone());
                language.assign("Func", &identifier, format_args!("{subject}.{}", calls.concat()))
            }
            None if calls.is_empty() => language.statement(subject),
            None => language.chain(&subject, &calls),
        }
    }

    fn subject(&mut self, subject: &Subject) -> String {
        let mut text = self.func(subject.func);
        text.extend(subject.stage.checked_sub(1).map(|update| format!(".update({update})")));
        text.extend(
            subject.conditions.iter().map(|condition| format!(".specialize({})", self.condition(condition))),
        );
        text
    }

    fn condition(&mut self, condition: &Expr) -> String {
        if !self.conditions.contains_key(condition) {
            let text =
                Writer::new(&mut self.scope, self.pipeline, &mut self.lookup, [condition]).exactly(condition);
            let text = if text.len() > 32 { self.scope.bind("Expr", "condition", &text) } else { text };
            self.conditions.insert(condition.clone(), text);
        }
        self.conditions[condition].clone()
    }

    fn call(&mut self, step: &Step) -> Option<String> {
        let method = step
            .method
            .map(|method| if (method, self.language) == ("in", Python) { "in_" } else { method })?;
        Some(format!("{method}({})", step.args.iter().map(|arg| self.argument(arg)).join(", ")))
    }

    fn func(&mut self, name: Name) -> String {
        self.lookup.func(&mut self.scope, name)
    }

    fn argument(&mut self, arg: &Arg) -> String {
        let language = self.language;
        match arg {
            Arg::Variable(handle) => self.variable(Some(*handle)),
            Arg::OwnLoop(func, stage, var) => self.variable(self.steps.loop_at(*func, Some(*stage), *var)),
            // Halide refuses a level that names a stage, and picks the one with the uses by itself.
            Arg::Loop { func, stage, var } => {
                [self.func(*func), self.variable(self.steps.loop_at(*func, *stage, *var))].join(", ")
            }
            Arg::Expr(e) => Writer::new(&mut self.scope, self.pipeline, &mut self.lookup, [e]).argument(e),
            Arg::Input(name) => Lookup::parameter(&mut self.scope, *name),
            Arg::Func(name) => self.func(*name),
            Arg::Stage(subject) => self.subject(subject),
            Arg::Constant(path) => language.halide(path),
            Arg::True => language.pick("true", "True").into(),
            Arg::Text(text) => language.string(text),
            Arg::List(item, items) => {
                let items = items.iter().map(|item| self.argument(item)).collect_vec();
                item.map_or_else(|| language.list(&items), |item| language.typed_list(item, &items))
            }
            Arg::Pair(pair) => language.pair(self.argument(&pair[0]), self.argument(&pair[1])),
        }
    }

    fn variable(&mut self, handle: Option<Handle>) -> String {
        let language = self.language;
        let Some(handle) = handle else { return language.halide("Var::outermost()") };
        if !self.variables.contains_key(&handle) {
            let identifier = self.declare(handle);
            self.variables.insert(handle, identifier);
        }
        self.variables[&handle].clone()
    }

    fn declare(&mut self, handle: Handle) -> String {
        let language = self.language;
        let (class, name, value) = match handle {
            Handle::Named { name, is_rvar } => {
                let (class, identifier) =
                    (if is_rvar { "RVar" } else { "Var" }, self.scope.identifier(&name));
                self.declarations.push(language.construct(class, &identifier, &[language.string(&name)]));
                return identifier;
            }
            Handle::Argument { func, dim } => {
                let func = self.func(func);
                ("Var", format!("{func}_{dim}"), format!("{func}.args()[{dim}]"))
            }
            Handle::Reduction { func, update, dim } => {
                let rvar = self.pipeline.funcs[&func].stages[update + 1].domain[dim].name;
                let func = self.func(func);
                ("RVar", format!("{func}_{rvar}"), format!("{func}.rvars({update})[{dim}]"))
            }
        };
        let identifier = self.scope.identifier(&name);
        self.declarations.push(language.assign(class, &identifier, value));
        identifier
    }
}
