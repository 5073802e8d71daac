//! Declares the Funcs, parameters and buffer fields that a schedule mentions, by looking them up in
//! a pipeline whose names Halide may have numbered differently.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Language::{Cpp, Python};
use super::expr::Leaves;
use super::scope::{Helper, Scope};
use crate::halide::names::{is_from_library, numbers, stem};
use crate::ir::{Expr, Name, Op, calls_in, with_stack};
use crate::pipeline::Pipeline;

pub struct Lookup<'a> {
    pipeline: &'a Pipeline,
    /// The Funcs and inputs that have each stem, in the order of their making.
    namesakes: FxHashMap<String, Vec<Name>>,
    consumers: FxHashMap<Name, Vec<Name>>,
    funcs: FxHashMap<Name, String>,
    /// The statements that find `funcs`.
    pub declarations: Vec<String>,
    leaves: FxHashMap<Expr, String>,
}

impl<'a> Lookup<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Lookup<'a> {
        let consumers = pipeline.consumers();
        let inputs =
            pipeline.inputs.iter().map(|input| input.name).filter(|input| consumers.contains_key(input));
        let funcs = pipeline.funcs.keys().copied().sorted_by_cached_key(|name| numbers(name));
        let mut namesakes: FxHashMap<String, Vec<Name>> = FxHashMap::default();
        for name in inputs.sorted_by_cached_key(|name| numbers(name)).chain(funcs) {
            namesakes.entry(stem_of(pipeline, name)).or_default().push(name);
        }
        Lookup {
            pipeline,
            namesakes,
            consumers,
            funcs: FxHashMap::default(),
            declarations: Vec::new(),
            leaves: FxHashMap::default(),
        }
    }

    /// Records the identifier of a Func that the schedule itself makes.
    pub fn insert(&mut self, name: Name, identifier: String) {
        self.funcs.insert(name, identifier);
    }

    /// The identifier of a Func, or of the Func that stands in for an input.
    pub fn func(&mut self, scope: &mut Scope, name: Name) -> String {
        if let Some(identifier) = self.funcs.get(&name) {
            return identifier.clone();
        }
        let (language, stem) = (scope.language, stem_of(self.pipeline, name));
        let all = self.namesakes.get(&stem).cloned().unwrap_or_default();
        let caller = (all.len() > 1 || is_from_library(&stem)).then(|| self.caller(name, &all)).flatten();
        let among = caller.as_ref().map_or(&all, |(_, called)| called);
        let (index, count) = (among.iter().position(|&other| other == name).unwrap_or(0), among.len().max(1));
        let caller = caller.map(|(caller, _)| with_stack(|| self.func(scope, caller)));
        let mut args = vec![language.string(&stem)];
        if count > 1 || (language == Cpp && caller.is_some()) {
            args.extend([index.to_string(), language.pick(count.to_string(), format!("of={count}"))]);
        }
        args.extend(caller.map(|caller| format!("{}{caller}", language.pick("&", "caller="))));
        scope.helpers.insert(Helper::Lookup);
        let identifier = scope.identifier(&name);
        self.declarations.push(language.assign(
            "Func",
            &identifier,
            format_args!("find({})", args.join(", ")),
        ));
        self.insert(name, identifier.clone());
        identifier
    }

    /// The consumer that best tells `name` from its `namesakes`, with those of them that it calls.
    fn caller(&self, name: Name, namesakes: &[Name]) -> Option<(Name, Vec<Name>)> {
        let candidates = self.consumers.get(&name)?.iter().filter_map(|&consumer| {
            let func = &self.pipeline.funcs[&consumer];
            // Python cannot see into predicates.
            let hidden = calls_in(func.stages.iter().filter_map(|stage| stage.predicate.as_ref()));
            let callees = func.callees();
            let called = namesakes.iter().copied().filter(|other| callees.contains(other)).collect_vec();
            hidden.iter().all(|(callee, _)| !called.contains(callee)).then_some((consumer, called))
        });
        candidates.min_by_key(|(consumer, called)| (called.len(), self.namesakes[&stem(consumer)].len()))
    }

    /// The parameter or the input called `name`, in C++.
    pub fn parameter(scope: &mut Scope, name: Name) -> String {
        scope.helpers.extend([Helper::Lookup, Helper::Parameter]);
        format!("parameter({})", Cpp.string(&parameter_name(name)))
    }

    fn find_leaf(&mut self, scope: &mut Scope, e: &Expr) -> String {
        let language = scope.language;
        let (name, label, stand_in) = match e.op() {
            Op::Field(buffer, field, dim) => {
                let suffix = format!(".{}.{dim}", field.name());
                let Some(input) = self.pipeline.input(buffer) else {
                    let dimension = dimension_of(self.pipeline, buffer, &self.func(scope, buffer), dim);
                    return scope.bind(
                        "Expr",
                        &format!("{buffer}{suffix}"),
                        &format!("{dimension}.{}()", field.name()),
                    );
                };
                let name = parameter_name(buffer);
                let args = [Python.ty(input.element), input.dims.len().to_string(), Python.string(&name)];
                (
                    buffer,
                    name + &suffix,
                    format!("{}.dim({dim}).{}()", Python.call("ImageParam", args), field.name()),
                )
            }
            Op::Param(param) => {
                let name = parameter_name(param);
                let stand_in = Python.call("Param", [Python.ty(e.ty()), Python.string(&name)]);
                (param, name, stand_in)
            }
            op => unreachable!("{op:?} is in no legal schedule"),
        };
        let value = match language {
            Cpp => {
                let args = [Cpp.ty(e.ty()), Cpp.string(&label), Lookup::parameter(scope, name)];
                Cpp.call("Internal::Variable::make", args)
            }
            Python => {
                scope.helpers.insert(Helper::Parameter);
                format!("_own(pipeline, {stand_in})")
            }
        };
        scope.bind("Expr", &label, &value)
    }
}

impl Leaves for Lookup<'_> {
    fn leaf(&mut self, scope: &mut Scope, e: &Expr) -> String {
        if !self.leaves.contains_key(e) {
            let identifier = self.find_leaf(scope, e);
            self.leaves.insert(e.clone(), identifier);
        }
        self.leaves[e].clone()
    }
}

fn stem_of(pipeline: &Pipeline, name: Name) -> String {
    if pipeline.input(name).is_some() { stem(&format!("{name}_im")) } else { stem(&name) }
}

/// What Halide calls an input, a parameter or a table. It keeps dots for itself.
pub fn parameter_name(name: Name) -> String {
    name.replace(['.', '\0'], "_")
}

/// One dimension of an input or an output, given its `identifier`.
pub fn dimension_of(pipeline: &Pipeline, buffer: Name, identifier: &str, dim: u8) -> String {
    let accessor = match pipeline.funcs.get(&buffer) {
        None => "",
        Some(func) if func.types().len() == 1 => ".output_buffer()",
        Some(_) => ".output_buffers()[0]",
    };
    format!("{identifier}{accessor}.dim({dim})")
}
