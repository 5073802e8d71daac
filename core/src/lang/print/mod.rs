//! Writes a pipeline as `.lw` text that parses back to an equal pipeline.

mod expr;

use itertools::Itertools;
use rustc_hash::FxHashSet;

pub use expr::print_expr;
use expr::{Context, bare_constant, callee_name, typed_constant};

use super::lexer::{escape, quote};
use crate::ir::{Expr, Name, Op, Range};
use crate::pipeline::draft::fresh_name;
use crate::pipeline::filter::{Border, Direction, Expansion, Filter, Scan, Tiles};
use crate::pipeline::{Definition, Func, Input, Output, Param, Pipeline, RVar, Table};

const INDENT: &str = "\n    ";
const VALUES_PER_LINE: usize = 12;

/// The algorithm alone. Loops, defs, inline reductions and boundary conditions come out expanded.
pub fn print(pipeline: &Pipeline) -> String {
    let context = context(pipeline);
    let aliases = pipeline.params.iter().filter_map(|param| {
        Some(format!("{} = {}", quote(context.aliases.get(&param.name)?), quote(&param.name)))
    });
    let declarations = (pipeline.inputs.iter().map(input))
        .chain(pipeline.params.iter().map(param))
        .chain(aliases)
        .chain(pipeline.tables.iter().map(table));
    let pieces = pipeline.filters.iter().flat_map(|filter| Expansion::new(filter, &Tiles::new()).funcs().0);
    let pieces: FxHashSet<Name> = pieces.map(|piece| piece.func.name).collect();
    let definitions = pipeline.funcs.values().filter(|func| !pieces.contains(&func.name)).flat_map(|func| {
        match pipeline.filters.iter().find(|filter| filter.name == func.name) {
            Some(own) => vec![filter(&context, own)],
            None => func.stages.iter().map(|it| definition(&context, func, it)).collect(),
        }
    });
    let requirements = pipeline.requirements.iter().map(|requirement| {
        format!(
            "require {}, {}",
            context.print(&requirement.condition, INDENT),
            escape(&requirement.message, '"')
        )
    });
    let interface = pipeline.outputs.iter().map(|it| output(&context, it)).chain(requirements);
    let sections = [paragraph(declarations), paragraph(definitions), paragraph(interface)];
    sections.iter().filter(|section| !section.is_empty()).join("\n")
}

fn paragraph(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| line + "\n").collect()
}

fn context(pipeline: &Pipeline) -> Context<'_> {
    let mut context = Context { parts: Some(pipeline), ..Context::default() };
    for func in pipeline.funcs.values() {
        context.taken.extend(&func.args);
        context.taken.extend(func.stages.iter().flat_map(|stage| &stage.domain).map(|rvar| rvar.name));
    }
    let params = pipeline.params.iter().map(|param| param.name);
    let hidden: Vec<Name> = params.clone().filter(|name| context.taken.contains(name)).collect();
    context.taken.extend(params.chain(pipeline.funcs.keys().copied()));
    context.taken.extend(pipeline.inputs.iter().map(|input| input.name));
    context.taken.extend(pipeline.tables.iter().map(|table| table.name));
    for name in hidden {
        let alias = fresh_name(&format!("{name}_param"), |name| context.taken.contains(&name));
        context.taken.insert(alias);
        context.aliases.insert(name, alias);
    }
    context
}

fn shape(ranges: &[Range]) -> String {
    let range = |range: &Range| match range.min {
        0 => range.extent.to_string(),
        min => format!("{min}..{}", range.max() + 1),
    };
    format!("[{}]", ranges.iter().map(range).join(", "))
}

fn estimate(estimate: Option<&[Range]>) -> String {
    estimate.map(|ranges| format!(" estimate {}", shape(ranges))).unwrap_or_default()
}

fn input(input: &Input) -> String {
    let labels = input.dims.iter().map(|label| quote(label)).join(", ");
    format!(
        "{}input {}: {}[{labels}]{}",
        if input.is_constant { "constant " } else { "" },
        callee_name(input.name),
        input.element,
        estimate(input.estimate.as_deref())
    )
}

fn param(param: &Param) -> String {
    let default =
        param.default.map(|value| format!(" = {}", bare_constant(&Expr::constant(param.ty, value))));
    format!("param {}: {}{}", quote(&param.name), param.ty, default.unwrap_or_default())
}

fn table(Table { name, data }: &Table) -> String {
    let ty = data.element();
    let value = |bytes: &[u8]| {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        bare_constant(&Expr::new(Op::Const(bits), ty, []))
    };
    let line = |bytes: &[u8]| format!("{INDENT}{},", bytes.chunks(ty.bytes()).map(value).join(", "));
    let lines = data.bytes().chunks(ty.bytes() * VALUES_PER_LINE).map(line).join("");
    format!("table {}: {ty}{} = [{lines}\n]", callee_name(*name), shape(data.shape()))
}

fn definition(context: &Context, func: &Func, definition: &Definition) -> String {
    let list = |exprs: &[Expr]| exprs.iter().map(|e| context.print(e, INDENT)).join(", ");
    let (name, site) = (callee_name(func.name), list(&definition.site));
    let mut text = match definition.values.len() {
        1 => format!("{name}({site}) = {}", list(&definition.values)),
        _ => format!("{name}({site}) = ({})", list(&definition.values)),
    };
    if !definition.domain.is_empty() {
        text += &format!(" over {}", definition.domain.iter().map(|it| rvar(context, it)).join(", "));
    }
    if let Some(predicate) = &definition.predicate {
        text += &format!(" where {}", context.print(predicate, INDENT));
    }
    text
}

fn filter(context: &Context, filter: &Filter) -> String {
    let list = |exprs: &[Expr]| exprs.iter().map(|e| context.print(e, INDENT)).join(", ");
    let scan = |Scan { dim, direction, feedforward, feedback, period, .. }: &Scan| {
        if let Some(width) = period {
            let name = if *direction == Direction::Causal { "prefix_sum" } else { "suffix_sum" };
            return format!("{name}({}, {})", quote(&filter.labels[*dim]), context.print(width, INDENT));
        }
        format!(
            "{}({}, [{}], [{}])",
            direction.name(),
            quote(&filter.labels[*dim]),
            list(feedforward),
            list(feedback)
        )
    };
    let ranges =
        filter.ranges.iter().map(|(&dim, range)| rvar(context, &range.clone().named(filter.labels[dim])));
    let border = (filter.scans[0].border == Border::Clamped).then(|| "clamped".to_owned());
    let args = ranges.chain(filter.scans.iter().map(scan)).chain(border).join(&format!(",{INDENT}"));
    format!("{} = recursive_filter({},{INDENT}{args})", callee_name(filter.name), callee_name(filter.source))
}

fn rvar(context: &Context, RVar { name, min, extent }: &RVar) -> String {
    let range = match (min.as_int(), extent.as_int()) {
        (Some(min), Some(extent)) => format!("{min}..{}", min + extent),
        (Some(0), None) => format!("0..{}", context.print(extent, INDENT)),
        _ => format!("span({}, {})", context.print(min, INDENT), context.print(extent, INDENT)),
    };
    format!("{} in {range}", quote(name))
}

fn output(context: &Context, output: &Output) -> String {
    // A bare literal would add a requirement, and those are all written out.
    let extent = |e: &Expr| if e.as_const().is_some() { typed_constant(e) } else { context.print(e, INDENT) };
    let like =
        output.extents.as_ref().map(|extents| format!(" like [{}]", extents.iter().map(extent).join(", ")));
    format!(
        "output {}{}{}",
        callee_name(output.func),
        like.unwrap_or_default(),
        estimate(output.estimate.as_deref())
    )
}
