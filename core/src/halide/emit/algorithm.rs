//! Writes the body of `define_pipeline`.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Language::{self, Cpp, Python};
use super::expr::{Leaves, Writer};
use super::lookup::{dimension_of, parameter_name};
use super::loops::variable_name;
use super::scope::{Helper, Scope};
use super::syntax::WIDTH;
use crate::halide::names::{numbers, stem, unnumbered};
use crate::ir::{Expr, Name, Op, Range};
use crate::pipeline::{Definition, Func, Output, Pipeline, RVar, Sizes, Table};
use crate::source::c_type;

pub fn write(pipeline: &Pipeline, language: Language) -> Scope {
    let names =
        Names { pipeline, sources: Default::default(), vars: Default::default(), rvars: Default::default() };
    let mut algorithm = Algorithm { pipeline, language, scope: Scope::new(language), names };
    algorithm.declare_arguments();
    pipeline
        .tables
        .iter()
        .filter(|table| !table.data.shape().is_empty())
        .for_each(|table| algorithm.table(table));
    algorithm.declare_funcs();
    for func in pipeline.funcs.values() {
        algorithm.scope.paragraph();
        func.stages.iter().for_each(|definition| algorithm.define(func, definition));
    }
    algorithm.scope.paragraph();
    pipeline.outputs.iter().for_each(|output| algorithm.estimate(output));
    algorithm.finish();
    algorithm.scope
}

struct Algorithm<'a> {
    pipeline: &'a Pipeline,
    language: Language,
    scope: Scope,
    names: Names<'a>,
}

/// The source text for each name.
struct Names<'a> {
    pipeline: &'a Pipeline,
    /// Inputs, parameters, tables and Funcs.
    sources: FxHashMap<Name, String>,
    vars: IndexMap<Name, String>,
    /// Those of the definition that is being written.
    rvars: FxHashMap<Name, String>,
}

impl Leaves for Names<'_> {
    fn leaf(&mut self, _: &mut Scope, e: &Expr) -> String {
        match e.op() {
            Op::Var(name) => self.rvars.get(&name).unwrap_or_else(|| &self.vars[&name]).clone(),
            Op::Field(buffer, field, dim) => format!("{}.{}()", self.dimension(buffer, dim), field.name()),
            Op::Param(name) | Op::Call(name, _) => self.sources[&name].clone(),
            op => unreachable!("{op:?} is in no checked pipeline"),
        }
    }
}

impl Names<'_> {
    fn dimension(&self, buffer: Name, dim: u8) -> String {
        dimension_of(self.pipeline, buffer, &self.sources[&buffer], dim)
    }
}

impl Algorithm<'_> {
    fn writer<'e>(&mut self, roots: impl IntoIterator<Item = &'e Expr>) -> Writer<'_> {
        Writer::new(&mut self.scope, self.pipeline, &mut self.names, roots)
    }

    fn method(&mut self, object: &str, method: &str, args: &[String]) {
        self.scope.add(self.language.statement(format_args!("{object}.{method}({})", args.join(", "))));
    }

    fn set_estimates(&mut self, object: &str, shape: &[Range]) {
        let ranges = shape.iter().map(|range| self.language.pair(range.min, range.extent));
        if !shape.is_empty() {
            self.method(object, "set_estimates", &[self.language.list(ranges)]);
        }
    }

    fn declare_arguments(&mut self) {
        let language = self.language;
        for input in &self.pipeline.inputs {
            let name = language.string(&parameter_name(input.name));
            let args = [language.ty(input.element), input.dims.len().to_string(), name];
            let identifier = self.scope.construct("ImageParam", &input.name, &args);
            if let Some(shape) = &input.estimate {
                self.set_estimates(&identifier, shape);
            }
            self.names.sources.insert(input.name, identifier);
        }
        for param in &self.pipeline.params {
            let args = [language.ty(param.ty), language.string(&parameter_name(param.name))];
            let identifier = self.scope.construct("Param<>", &param.name, &args);
            if let Some(value) = param.default.map(|value| language.number(param.ty, value)) {
                let value = [language.pick(format!("{}({value})", c_type(param.ty)), value)];
                self.method(&identifier, "set", &value);
                self.method(&identifier, "set_estimate", &value);
            }
            self.names.sources.insert(param.name, identifier);
        }
    }

    fn table(&mut self, table: &Table) {
        let (language, data) = (self.language, &table.data);
        let mut rows = vec![String::new()];
        for value in (0..data.len()).map(|offset| language.number(data.element(), data.get(offset))) {
            match rows.last_mut() {
                Some(row) if row.len() + value.len() + 6 < WIDTH => row.extend([" ", &value, ","]),
                _ => rows.push(format!(" {value},")),
            }
        }
        let values = language.typed_list(&c_type(data.element()), [format!("\n   {}\n", rows.join("\n   "))]);
        let args = [
            language.string(&parameter_name(table.name)),
            language.list(data.shape().iter().map(|range| range.min)),
            language.list(data.shape().iter().map(|range| range.extent)),
            values,
        ];
        let function = language.pick("table(".into(), format!("_table({}, ", language.ty(data.element())));
        let identifier = self.scope.bind("Buffer<>", &table.name, &format!("{function}{})", args.join(", ")));
        self.scope.helpers.insert(Helper::Table);
        self.names.sources.insert(table.name, identifier);
    }

    /// Halide numbers equal names in this order, and the schedule's lookups count on it.
    fn declare_funcs(&mut self) {
        let language = self.language;
        self.scope.paragraph();
        for &var in self.pipeline.funcs.values().flat_map(|func| &func.args).unique() {
            let identifier = self.scope.construct("Var", &var, &[language.string(&variable_name(var))]);
            self.names.vars.insert(var, identifier);
        }
        self.scope.paragraph();
        let funcs = self.pipeline.funcs.values();
        for func in funcs.sorted_by_cached_key(|func| (stem(&func.name), numbers(&func.name))) {
            let mut args = vec![language.string(&unnumbered(&func.name))];
            // With its type and dimensions, an output has a buffer before it has a definition.
            if self.pipeline.output(func.name).is_some() {
                let types = func.types().into_iter().map(|ty| language.ty(ty)).collect_vec();
                let types =
                    if types.len() == 1 { types.concat() } else { language.typed_list("Type", types) };
                args.splice(..0, [types, func.args.len().to_string()]);
            }
            let identifier = self.scope.construct("Func", &func.name, &args);
            self.names.sources.insert(func.name, identifier);
        }
    }

    fn define(&mut self, func: &Func, definition: &Definition) {
        let language = self.language;
        let definition = self.domain(definition);
        let identifier = self.names.sources[&func.name].clone();
        let mut writer = self.writer(definition.site.iter().chain(&definition.values));
        let site = language.access(&identifier, &writer.coordinates(&definition.site));
        let value = match &definition.values[..] {
            [value] => writer.argument(value),
            values => {
                let values = values.iter().map(|value| writer.exactly(value)).join(", ");
                format!("{}({values})", language.pick("Tuple", ""))
            }
        };
        self.scope.add(language.statement(format_args!("{site} = {value}")));
    }

    /// Declares the RDom of an update. Halide finds it, and so its predicate, only through a mention
    /// of one of its variables, so the result is `definition` with one.
    fn domain(&mut self, definition: &Definition) -> Definition {
        let (language, mut definition) = (self.language, definition.clone());
        self.names.rvars.clear();
        if definition.domain.is_empty() && definition.predicate.is_some() {
            let (min, extent) = (Expr::index(0), Expr::index(1));
            definition.domain.push(RVar { name: "$once".into(), min, extent });
        }
        let Some(first) = definition.domain.first().map(|rvar| Expr::var(rvar.name)) else {
            return definition;
        };
        let mut writer = self.writer([]);
        let ranges = definition
            .domain
            .iter()
            .map(|r| language.pair(writer.argument(&r.min), writer.argument(&r.extent)));
        let ranges = language.typed_list("Range", ranges.collect_vec());
        let rdom = self.scope.construct("RDom", "r", &[ranges, language.string("r")]);
        for (index, rvar) in definition.domain.iter().enumerate() {
            let member =
                [".x", ".y", ".z", ".w"].get(index).map_or_else(|| format!("[{index}]"), |m| m.to_string());
            self.names.rvars.insert(rvar.name, format!("{rdom}{member}"));
        }
        if let Some(predicate) = &definition.predicate {
            let predicate = self.writer([predicate]).exactly(predicate);
            self.method(&rdom, "where", &[predicate]);
        }
        let mut stored = definition.site.iter().chain(&definition.values);
        if !stored.any(|e| definition.domain.iter().any(|rvar| e.mentions(rvar.name))) {
            let value = definition.values[0].clone();
            definition.values[0] = first.lt(0).select(value.clone(), value);
        }
        definition
    }

    fn estimate(&mut self, output: &Output) {
        let (inputs, params) = (self.pipeline.inputs.iter(), self.pipeline.params.iter());
        let sizes = Sizes {
            buffers: inputs.filter_map(|input| Some((input.name, input.estimate.clone()?))).collect(),
            params: params.filter_map(|param| Some((param.name, param.default?))).collect(),
        };
        let range =
            |extent: &Expr| Some(Range::from_zero(sizes.evaluate(extent)?.to_i128().try_into().ok()?));
        if let Some(shape) =
            output.estimate.clone().or_else(|| output.extents.as_ref()?.iter().map(range).collect())
        {
            self.set_estimates(&self.names.sources[&output.func].clone(), &shape);
        }
    }

    /// A requirement that pins a field is a constraint too, since Halide's compiler relies only on those.
    fn finish(&mut self) {
        let (language, pipeline) = (self.language, self.pipeline);
        let pinned = pipeline.pinned_fields();
        for (field, value) in &pinned {
            let Op::Field(buffer, field, dim) = field.op() else { continue };
            let value = self.writer([value]).argument(value);
            self.method(&self.names.dimension(buffer, dim), &format!("set_{}", field.name()), &[value]);
        }
        let outputs = language
            .typed_list("Func", pipeline.outputs.iter().map(|output| &self.names.sources[&output.func]));
        self.scope.add(language.construct("Pipeline", "pipeline", &[outputs]));
        let is_constraint = |e: &Expr| match e.view() {
            (Op::Eq, [a, b]) => pinned.get(a) == Some(b) || pinned.get(b) == Some(a),
            _ => false,
        };
        for requirement in
            pipeline.requirements.iter().filter(|each| !each.condition.conjuncts().iter().all(is_constraint))
        {
            let condition = self.writer([&requirement.condition]).exactly(&requirement.condition);
            self.method("pipeline", "add_requirement", &[condition, language.string(&requirement.message)]);
        }
        let inputs = self.by_name(pipeline.inputs.iter().map(|input| input.name));
        let params = self.by_name(pipeline.params.iter().map(|param| param.name));
        self.scope.add(match language {
            Cpp => format!("return {{pipeline, {inputs}, {params}}};"),
            Python => format!("return pipeline, {inputs}, {params}"),
        });
    }

    fn by_name(&self, names: impl Iterator<Item = Name>) -> String {
        let entries = names.map(|name| (self.language.string(&name), &self.names.sources[&name]));
        let entries = entries
            .map(|(key, value)| self.language.pick(format!("{{{key}, {value}}}"), format!("{key}: {value}")));
        format!("{{{}}}", entries.format(", "))
    }
}
