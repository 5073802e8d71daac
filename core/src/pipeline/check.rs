//! Refuses parts that do not make a pipeline, so that nothing downstream meets a malformed one.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Definition, Func, Output, Parts, PipelineError, Source, typed};
use crate::diagnostic::{Diagnostic, counted, refuse};
use crate::ir::{Expr, Name, Op, Range, Scalar, Type, calls_in, visit_all};

/// The most dimensions of a Func, a buffer or a reduction domain.
pub const MAX_DIMENSIONS: usize = 16;
/// The most values in a tuple.
pub const MAX_TUPLE: usize = 64;
/// The most definitions, pure ones and updates together.
pub const MAX_STAGES: usize = 10_000;

type Checked = Result<(), Diagnostic>;

pub(super) fn check(parts: &Parts) -> Result<(), PipelineError> {
    let blame = |stage, fault: Diagnostic| PipelineError { stage, message: fault.message };
    declarations(parts).map_err(|fault| blame(None, fault))?;
    for func in parts.funcs.values() {
        for stage in 0..func.stages.len() {
            definition(parts, func, stage).map_err(|mut fault| {
                let place = if stage == 0 { String::new() } else { format!("update {} of ", stage - 1) };
                fault.message = format!("in {place}`{}`: {}", func.name, fault.message);
                blame(Some((func.name, stage)), fault)
            })?;
        }
    }
    interface(parts).map_err(|fault| blame(None, fault))
}

/// What must hold before a call can be looked up.
fn declarations(parts: &Parts) -> Checked {
    let names = (parts.inputs.iter().map(|input| input.name))
        .chain(parts.params.iter().map(|param| param.name))
        .chain(parts.tables.iter().map(|table| table.name))
        .chain(parts.funcs.keys().copied());
    if let Some(name) = names.duplicates().next() {
        refuse!("two things are named `{name}`");
    }
    if parts.funcs.values().map(|func| func.stages.len()).sum::<usize>() > MAX_STAGES {
        refuse!("the pipeline has more than {MAX_STAGES} stages");
    }
    if let Some((name, _)) =
        parts.funcs.iter().find(|(name, func)| func.name != **name || func.stages.is_empty())
    {
        refuse!("`{name}` has no definition");
    }
    for input in &parts.inputs {
        scalar_type(input.element.as_bits())?;
        shape(input.name, input.dims.len(), input.estimate.as_deref())?;
    }
    for table in &parts.tables {
        scalar_type(table.data.element())?;
        shape(table.name, table.data.shape().len(), None)?;
    }
    for param in &parts.params {
        scalar_type(param.ty)?;
        let fits =
            |value| param.ty.is_float() || matches!(value, Scalar::Int(value) if param.ty.holds(value));
        if let Some(value) = param.default.filter(|&value| !fits(value)) {
            refuse!("the default {value} of `{}` does not fit in {}", param.name, param.ty);
        }
    }
    Ok(())
}

fn scalar_type(ty: Type) -> Checked {
    if ty.is_half() {
        refuse!("only inputs and Funcs can be {ty}; make this an f32");
    }
    if !Type::SCALARS.contains(&ty) {
        refuse!("{ty} is not a type of pipelines, which have {}", Type::SCALARS.iter().join(", "));
    }
    Ok(())
}

pub(super) fn shape(name: Name, dimensions: usize, estimate: Option<&[Range]>) -> Checked {
    if dimensions > MAX_DIMENSIONS {
        refuse!("`{name}` has {dimensions} dimensions, and the limit is {MAX_DIMENSIONS}");
    }
    let Some(estimate) = estimate else { return Ok(()) };
    if estimate.len() != dimensions {
        refuse!("`{name}` has {}, but its estimate has {}", counted(dimensions, "dimension"), estimate.len());
    }
    if estimate.iter().any(|range| range.extent < 0) {
        refuse!("the estimate of `{name}` has a negative extent");
    }
    Ok(())
}

fn interface(parts: &Parts) -> Checked {
    if parts.outputs.is_empty() {
        refuse!("the pipeline has no output");
    }
    if let Some(name) = parts.outputs.iter().map(|output| output.func).duplicates().next() {
        refuse!("`{name}` is an output twice");
    }
    parts.outputs.iter().try_for_each(|declared| output(parts, declared))?;
    for requirement in &parts.requirements {
        uniform(&requirement.condition, Type::BOOL, "a requirement")?;
        expressions(parts, [&requirement.condition])?;
    }
    Ok(())
}

fn output(parts: &Parts, output: &Output) -> Checked {
    let Some(func) = parts.funcs.get(&output.func) else {
        refuse!("the output `{}` is not a Func", output.func)
    };
    shape(func.name, func.args.len(), output.estimate.as_deref())?;
    let Some(extents) = &output.extents else { return Ok(()) };
    if extents.len() != func.args.len() {
        let (dimensions, extents) = (counted(func.args.len(), "dimension"), counted(extents.len(), "extent"));
        refuse!("`{}` has {dimensions}, but {extents}", func.name);
    }
    extents.iter().try_for_each(|extent| uniform(extent, Type::I32, "the extent of an output"))?;
    expressions(parts, extents)
}

/// Checks that `e` is a `ty` with one value for the whole run.
pub fn uniform(e: &Expr, ty: Type, role: &str) -> Checked {
    let culprit = e.vars().first().copied().or_else(|| calls_in([e]).first().map(|(callee, _)| *callee));
    if let Some(name) = culprit {
        refuse!("{role} may depend on parameters and buffer sizes alone, but this depends on `{name}`");
    }
    if e.has_undef() {
        refuse!("{role} cannot be `undef`");
    }
    if e.ty() != ty {
        refuse!("{role} must be {ty}, but this is {}", e.ty());
    }
    Ok(())
}

fn definition(parts: &Parts, func: &Func, stage: usize) -> Checked {
    let definition = &func.stages[stage];
    if stage == 0 {
        pure(func)?
    } else {
        update(func, definition)?
    }
    let bounds = definition.domain.iter().flat_map(|rvar| [&rvar.min, &rvar.extent]);
    bounds.clone().try_for_each(|bound| uniform(bound, Type::I32, "the range of a reduction variable"))?;
    expressions(parts, definition.exprs().chain(bounds))?;
    variables(func, stage)
}

fn pure(func: &Func) -> Checked {
    let Definition { site, values, domain, predicate } = &func.stages[0];
    shape(func.name, func.args.len(), None)?;
    if let Some(arg) = func.args.iter().duplicates().next() {
        refuse!("two dimensions are named `{arg}`");
    }
    if !(1..=MAX_TUPLE).contains(&values.len()) {
        refuse!("a Func has 1 to {MAX_TUPLE} values, not {}", values.len());
    }
    if !site.iter().cloned().eq(func.args.iter().copied().map(Expr::var))
        || !domain.is_empty()
        || predicate.is_some()
    {
        refuse!("a first definition is over all of its variables, with no reduction domain");
    }
    if calls_in(values).iter().any(|(callee, _)| *callee == func.name) {
        refuse!("a first definition cannot use the Func that it defines");
    }
    Ok(())
}

fn update(func: &Func, definition: &Definition) -> Checked {
    let Definition { site, values, domain, predicate } = definition;
    coordinates(func.name, func.args.len(), site)?;
    let types = values.iter().map(Expr::ty).collect_vec();
    if types != func.types() {
        refuse!(
            "the value is ({}), but the Func is ({})",
            types.iter().join(", "),
            func.types().iter().join(", ")
        );
    }
    if domain.len() > MAX_DIMENSIONS {
        refuse!("a reduction domain has {MAX_DIMENSIONS} dimensions at most, not {}", domain.len());
    }
    if let Some(name) = domain.iter().map(|rvar| &rvar.name).chain(&func.args).duplicates().next() {
        refuse!("two variables are named `{name}`");
    }
    if let Some(predicate) = predicate.as_ref().filter(|predicate| predicate.ty() != Type::BOOL) {
        refuse!("the condition of a domain must be bool, but this is {}", predicate.ty());
    }
    Ok(())
}

/// The rules that let each value of a pure variable be computed independently of the others.
fn variables(func: &Func, stage: usize) -> Checked {
    let definition = &func.stages[stage];
    let pure_dims = (0..func.args.len()).filter(|&dim| func.is_pure_in(stage, dim)).collect_vec();
    let bound: FxHashSet<Name> = pure_dims
        .iter()
        .map(|&dim| func.args[dim])
        .chain(definition.domain.iter().map(|rvar| rvar.name))
        .collect();
    each_node(definition.exprs(), |e| match e.op() {
        Op::Var(name) if bound.contains(&name) => Ok(()),
        Op::Var(name) if func.args.contains(&name) => {
            refuse!("`{name}` is used, so it must stand alone in its own position on the left")
        }
        Op::Var(name) => refuse!("the variable `{name}` is not defined here"),
        Op::Call(callee, _) if callee == func.name => {
            match pure_dims.iter().find(|&&dim| e.args()[dim] != definition.site[dim]) {
                Some(&dim) => refuse!(
                    "`{}` is a pure variable, so it must stand alone in its own position in every use of \
                     `{callee}`; to read other positions, loop over a reduction variable",
                    func.args[dim]
                ),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    })
}

fn each_node<'a>(
    roots: impl IntoIterator<Item = &'a Expr>,
    mut test: impl FnMut(&Expr) -> Checked,
) -> Checked {
    let mut verdict = Ok(());
    visit_all(roots, |e| {
        if verdict.is_ok() {
            verdict = test(e);
        }
        verdict.is_ok()
    });
    verdict
}

/// Checks the type of every node, and that what it refers to exists.
pub fn expressions<'a>(parts: &Parts, roots: impl IntoIterator<Item = &'a Expr>) -> Checked {
    each_node(roots, |e| {
        scalar_type(e.ty().as_bits())?;
        e.args().iter().try_for_each(|arg| scalar_type(arg.ty().as_bits()))?;
        let expected = match e.view() {
            (Op::Const(bits), []) if e.ty().bits == 64 || bits >> e.ty().bits == 0 => return Ok(()),
            (Op::Var(name), []) => Expr::var(name),
            (Op::Param(name), []) => match parts.params.iter().find(|param| param.name == name) {
                Some(param) => Expr::param(name, param.ty),
                None => refuse!("there is no parameter `{name}`"),
            },
            (Op::Field(buffer, field, dim), []) => {
                dimension(parts, buffer, dim.into())?;
                Expr::field(buffer, field, dim.into())
            }
            (Op::Call(callee, element), args) => return call(parts, callee, element.into(), e.ty(), args),
            (op, args) => {
                typed::apply(op, e.ty(), &args.iter().cloned().map_into().collect_vec())?.stored()?
            }
        };
        if *e != expected {
            let operands = e.args().iter().map(Expr::ty).join(", ");
            refuse!("{:?} of ({operands}) cannot give {}", e.op(), e.ty());
        }
        Ok(())
    })
}

/// Checks that `buffer` is an input or an output with a dimension `dim`.
pub fn dimension(parts: &Parts, buffer: Name, dim: usize) -> Checked {
    let is_buffer = parts.input(buffer).is_some() || parts.output(buffer).is_some();
    match parts.source(buffer).filter(|_| is_buffer).map(Source::dimensions) {
        None => refuse!("`{buffer}` is not an input or an output, so it has no size"),
        Some(count) if dim >= count => refuse!("`{buffer}` has no dimension {dim}: it has {count}"),
        Some(_) => Ok(()),
    }
}

fn call(parts: &Parts, callee: Name, element: usize, ty: Type, args: &[Expr]) -> Checked {
    let Some(source) = parts.source(callee) else { refuse!("there is no Func, input or table `{callee}`") };
    coordinates(callee, source.dimensions(), args)?;
    match source.types().get(element) {
        None => refuse!("`{callee}` has no value number {element}"),
        Some(&actual) if actual != ty => refuse!("`{callee}` is {actual}, but is used as {ty}"),
        Some(_) => Ok(()),
    }
}

pub(super) fn coordinates(callee: Name, dimensions: usize, args: &[Expr]) -> Checked {
    if args.len() != dimensions {
        refuse!("`{callee}` takes {}, not {}", counted(dimensions, "coordinate"), args.len());
    }
    match args.iter().find(|arg| arg.ty() != Type::I32) {
        Some(arg) => refuse!("a coordinate of `{callee}` is {}, not i32", arg.ty()),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::ir::{Field, Intrinsic};
    use crate::pipeline::Pipeline;

    /// Checks that `damage` to a good pipeline, whose only Func has an update, is refused with `message`.
    #[track_caller]
    fn refused(message: &str, damage: impl FnOnce(&mut Parts)) {
        let source = "input a: u8[x]  param p: u8  output f(x) = x  f(x) += r over r in 0..4";
        let mut parts = (*crate::lang::parse(source).unwrap().pipeline).clone();
        damage(&mut parts);
        let error = Pipeline::new(parts).unwrap_err();
        assert!(error.message.contains(message), "{error}");
    }

    fn stage(parts: &mut Parts, stage: usize) -> &mut Definition {
        &mut Arc::make_mut(&mut parts.funcs[0]).stages[stage]
    }

    #[test]
    fn malformed_expressions() {
        let (x, a, p) = (Expr::var("x"), Name::from("a"), Name::from("p"));
        let byte = Expr::param(p, Type::U8);
        let cases = [
            ("no Func, input or table `g`", Expr::call("g".into(), 0, Type::I32, [])),
            ("takes 1 coordinate", Expr::call(a, 0, Type::I32, [])),
            ("is u8, not i32", Expr::call(a, 0, Type::I32, [byte.clone()])),
            ("used as i32", Expr::call(a, 0, Type::I32, [x.clone()])),
            ("no value number 1", Expr::call(a, 1, Type::I32, [x.clone()])),
            ("`y` is not defined", Expr::var("y")),
            ("no parameter `a`", Expr::param(a, Type::I32)),
            ("cannot give i32", Expr::param(p, Type::I32)),
            ("no dimension 1", Expr::field(a, Field::Min, 1)),
            ("Add of (i32, u8) cannot give i32", Expr::new(Op::Add, Type::I32, [x.clone(), byte])),
            ("1 operand", Expr::new(Op::Add, Type::I32, [x.clone()])),
            ("takes 3 arguments", Expr::intrinsic(Intrinsic::Lerp, Type::I32, [])),
            ("i32x4 is not a type", x.broadcast(4).slice(0, 1, 1)),
            ("not an operation", Expr::load(a, Type::I32, x)),
        ];
        for (message, value) in cases {
            refused(message, |parts| stage(parts, 1).values[0] = value);
        }
    }

    #[test]
    fn malformed_definitions() {
        refused("cannot use the Func", |parts| stage(parts, 0).values = stage(parts, 1).values.clone());
        refused("no reduction domain", |parts| stage(parts, 0).domain = stage(parts, 1).domain.clone());
        refused("takes 1 coordinate", |parts| stage(parts, 1).site.clear());
        refused("the Func is (i32)", |parts| stage(parts, 1).values.clear());
        refused("depends on `x`", |parts| stage(parts, 1).domain[0].extent = Expr::var("x"));
        refused("two variables", |parts| stage(parts, 1).domain[0].name = "x".into());
        refused("must be bool", |parts| stage(parts, 1).predicate = Some(Expr::index(1)));
    }

    #[test]
    fn malformed_declarations() {
        refused("two things are named `a`", |parts| parts.params[0].name = "a".into());
        refused("does not fit", |parts| parts.params[0].default = Some(Scalar::Int(256)));
        refused("has no definition", |parts| Arc::make_mut(&mut parts.funcs[0]).stages.clear());
        refused("the limit is 16", |parts| parts.inputs[0].dims = vec!["x".into(); 17]);
        refused("its estimate has 0", |parts| parts.outputs[0].estimate = Some(Vec::new()));
        refused("no output", |parts| parts.outputs.clear());
        refused("not a Func", |parts| parts.outputs[0].func = "a".into());
    }
}
