//! Puts Funcs in order, and answers questions about the call graph.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Func, Input, Output, Parts, Pipeline, Table, check};
use crate::ir::{Expr, Name, Op, Scalar, Type, with_stack};

/// Why some parts do not make a pipeline.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct PipelineError {
    /// The Func and the stage at fault, where there is one.
    pub stage: Option<(Name, usize)>,
    pub message: String,
}

/// What a call refers to.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    Func(&'a Func),
    Input(&'a Input),
    Table(&'a Table),
}

impl Source<'_> {
    pub fn dimensions(self) -> usize {
        match self {
            Source::Func(func) => func.args.len(),
            Source::Input(input) => input.dims.len(),
            Source::Table(table) => table.data.shape().len(),
        }
    }

    /// The names of the dimensions. A table's are `x`, `y`, `z`, `w`, `d4` and so on.
    pub fn labels(self) -> Vec<Name> {
        let label = |dim| "xyzw".get(dim..=dim).map_or_else(|| Name::from(&format!("d{dim}")), Name::from);
        match self {
            Source::Func(func) => func.args.clone(),
            Source::Input(input) => input.dims.clone(),
            Source::Table(_) => (0..self.dimensions()).map(label).collect(),
        }
    }

    /// The type of each tuple element.
    pub fn types(self) -> Vec<Type> {
        match self {
            Source::Func(func) => func.types(),
            Source::Input(input) => vec![input.element],
            Source::Table(table) => vec![table.data.element()],
        }
    }
}

impl Pipeline {
    /// Checks `parts`, drops the Funcs that no output needs and puts producers before consumers.
    pub fn new(mut parts: Parts) -> Result<Pipeline, PipelineError> {
        check::check(&parts)?;
        for param in &mut parts.params {
            param.default = param.default.map(|value| Scalar::from_bits(value.to_bits(param.ty), param.ty));
        }
        Pipeline::ordered(parts)
    }

    /// For parts that the compiler has made from a checked pipeline, and that need not keep to a user's limits.
    pub(crate) fn derived(parts: Parts) -> Pipeline {
        Pipeline::ordered(parts).expect("no cycle is added")
    }

    fn ordered(mut parts: Parts) -> Result<Pipeline, PipelineError> {
        let mut order = Order { parts: &parts, open: FxHashSet::default(), done: IndexMap::new() };
        for output in &parts.outputs {
            order.add(output.func)?;
        }
        parts.funcs = order.done;
        parts.filters.retain(|filter| parts.funcs.contains_key(&filter.name));
        parts.filters.sort_by_key(|filter| parts.funcs.get_index_of(&filter.name));
        Ok(Pipeline(Arc::new(parts)))
    }
}

struct Order<'a> {
    parts: &'a Parts,
    open: FxHashSet<Name>,
    done: IndexMap<Name, Arc<Func>>,
}

impl Order<'_> {
    fn add(&mut self, name: Name) -> Result<(), PipelineError> {
        let Some(func) = self.parts.funcs.get(&name).filter(|_| !self.done.contains_key(&name)) else {
            return Ok(());
        };
        if !self.open.insert(name) {
            let message = format!("`{name}` depends on itself through another Func");
            return Err(PipelineError { stage: Some((name, 0)), message });
        }
        with_stack(|| func.callees().into_iter().try_for_each(|callee| self.add(callee)))?;
        self.done.insert(name, func.clone());
        Ok(())
    }
}

impl Parts {
    pub fn source(&self, name: Name) -> Option<Source<'_>> {
        let func = self.funcs.get(&name).map(|func| Source::Func(func));
        func.or_else(|| self.input(name).map(Source::Input))
            .or_else(|| self.tables.iter().find(|table| table.name == name).map(Source::Table))
    }

    pub fn input(&self, name: Name) -> Option<&Input> {
        self.inputs.iter().find(|input| input.name == name)
    }

    pub fn output(&self, func: Name) -> Option<&Output> {
        self.outputs.iter().find(|output| output.func == func)
    }

    /// For each Func, input or table that is called, the other Funcs that call it, in order.
    pub fn consumers(&self) -> FxHashMap<Name, Vec<Name>> {
        let mut consumers: FxHashMap<Name, Vec<Name>> = FxHashMap::default();
        for func in self.funcs.values() {
            for callee in func.callees() {
                consumers.entry(callee).or_default().push(func.name);
            }
        }
        consumers
    }

    /// The buffer fields that requirements of the form `field == value` fix, with their values. A
    /// value mentions no field that is itself listed.
    pub fn pinned_fields(&self) -> IndexMap<Expr, Expr> {
        let mut pinned: IndexMap<Expr, Expr> = IndexMap::new();
        for condition in self.requirements.iter().flat_map(|requirement| requirement.condition.conjuncts()) {
            let condition = condition.transform(|e| pinned.get(&e).cloned().unwrap_or(e));
            let (Op::Eq, [a, b]) = condition.view() else { continue };
            let pins = |(field, value): &(&Expr, &Expr)| {
                matches!(field.op(), Op::Field(..)) && !value.reads_memory() && !value.any(|e| e == *field)
            };
            if let Some((field, value)) = [(a, b), (b, a)].into_iter().find(pins) {
                for earlier in pinned.values_mut() {
                    *earlier = earlier.transform(|e| if e == *field { value.clone() } else { e });
                }
                pinned.insert(field.clone(), value.clone());
            }
        }
        pinned
    }

    /// The Funcs, other than outputs, that read a constant input and no other kind, directly or not.
    pub fn constant_funcs(&self) -> FxHashSet<Name> {
        let inputs = |is_constant| {
            self.inputs.iter().filter(move |it| it.is_constant == is_constant).map(|it| it.name)
        };
        let [mut constant, mut varying]: [FxHashSet<Name>; 2] =
            [true, false].map(|kind| inputs(kind).collect());
        if constant.is_empty() {
            return constant;
        }
        for func in self.funcs.values() {
            let callees = func.callees();
            // An output's buffer may hold the caller's own values, where it is `undef`.
            if self.output(func.name).is_some() || callees.iter().any(|callee| varying.contains(callee)) {
                varying.insert(func.name);
            } else if callees.iter().any(|callee| constant.contains(callee)) {
                constant.insert(func.name);
            }
        }
        constant.retain(|name| self.funcs.contains_key(name));
        constant
    }

    /// Whether the parameter `name` bears on the size of a buffer, or on the length of a reduction.
    pub fn is_size(&self, name: Name) -> bool {
        let domains = self.funcs.values().flat_map(|func| &func.stages).flat_map(|stage| &stage.domain);
        let extents = self.outputs.iter().flat_map(|output| output.extents.iter().flatten());
        let pinned = self.pinned_fields();
        let mut sizes = domains.map(|rvar| &rvar.extent).chain(extents).chain(pinned.values());
        sizes.any(|size| size.any(|e| matches!(e.op(), Op::Param(param) if param == name)))
    }
}
