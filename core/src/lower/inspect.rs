//! Finds the limits of each window before the pipeline runs, as an inspector does for its executor.
//!
//! The inspector of a window is a pipeline of its own: a reduction over the points of the stage, to the
//! least and the greatest of some coordinates. It computes again whatever those depend on.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{LowerError, Lowering, lower_part};
use crate::bounds::Window;
use crate::ir::{
    Allocation, Block, Expr, Field, Memory, Name, Op, Stmt, Transformer, Type, calls_in, map_exprs, map_stmts,
};
use crate::pipeline::{Definition, Func, Input, Output, Param, Parts, Pipeline, RVar, Sizes};
use crate::schedule::plain;

pub(super) fn inspect(lowering: &mut Lowering) -> Result<(), LowerError> {
    let Some((originals, windows)) = lowering.windows.take() else { return Ok(()) };
    let (mut body, mut names) = (Block::new(), FxHashMap::default());
    for window in &windows {
        let (code, values) = inspector(lowering, &originals, window)?;
        body.extend(code);
        for (limit, value) in [&window.limits.min, &window.limits.max].into_iter().zip(values) {
            let name = lowering.names.fresh(limit.to_string());
            names.insert(limit.clone(), name);
            body.push(Stmt::Let { name, value });
        }
    }
    body.extend(lowering.take_body());
    let mut named = Transformer::new(|_| true, |e| names.get(&e).copied().map_or(e, Expr::var));
    map_exprs(&mut body, &mut |e| named.apply(e));
    lowering.module.body = body;
    Ok(())
}

/// Statements that find the limits of `window`, and those limits after them.
fn inspector(
    lowering: &mut Lowering,
    funcs: &IndexMap<Name, Func>,
    window: &Window,
) -> Result<(Block, [Expr; 2]), LowerError> {
    let name = lowering.names.numbered(&format!("{}.window", window.callee));
    let (pipeline, outer) =
        as_pipeline(&lowering.plan.pipeline, funcs, reduction(name, &funcs[&window.stage.0], window));
    let plan = plain(&pipeline, &Sizes::default(), &lowering.options.target).apply(&pipeline);
    let names = std::mem::take(&mut lowering.names);
    let mut part = Lowering::new(&plan.expect("a plain schedule is legal"), lowering.options, names);
    lower_part(&mut part)?;
    let mut module = part.module;
    lowering.names = part.names;
    let mut restore = Transformer::new(|_| true, |e| outer.get(&e).cloned().unwrap_or(e));
    map_exprs(&mut module.body, &mut |e| restore.apply(e));
    // Its time counts towards the first loop nest of the pipeline itself.
    map_stmts(&mut module.body, &mut |stmt| match stmt {
        Stmt::Produce { body, .. } => vec![Stmt::when(Expr::bool(true), body)],
        _ => vec![stmt],
    });

    let (element, extents) = (Type::I32, vec![Expr::index(1)]);
    let results = module.outputs.iter().map(|output| output.buffer).collect_vec();
    let allocate = |&buffer| Allocation {
        buffer,
        element,
        extents: extents.clone(),
        memory: Memory::Auto,
        is_kept: false,
        alias: None,
    };
    let [min, max] = [0, 1].map(|position| Expr::load(results[position], element, Expr::index(0)));
    // A stage that runs nowhere leaves them crossed.
    let idle = harmless_point(&lowering.plan.pipeline, window);
    let limits = [&min, &max].map(|limit| min.le(&max).select(limit.clone(), idle.clone()));
    let run = Stmt::when(Expr::bool(true), module.body);
    Ok((results.iter().map(allocate).map(Stmt::Allocate).chain([run]).collect(), limits))
}

/// Where to compute a Func that is not read after all, so that it needs no more of the inputs than they have.
fn harmless_point(parts: &Parts, &Window { callee, dim, .. }: &Window) -> Expr {
    let input = parts.inputs.iter().find(|input| dim < input.dims.len()).map(|input| input.name);
    let buffer = parts.output(callee).map(|output| output.func).or(input);
    buffer.map_or(Expr::index(0), |buffer| Expr::field(buffer, Field::Min, dim))
}

/// A Func with no arguments, whose two values are the limits.
fn reduction(name: Name, user: &Func, window: &Window) -> Func {
    let (stage, definition) = (window.stage.1, &user.stages[window.stage.1]);
    let pure =
        user.args.iter().zip(&window.region).enumerate().filter(|&(dim, _)| user.is_pure_in(stage, dim));
    let matters = |var: Name| window.coordinates.iter().chain(&definition.predicate).any(|e| e.mentions(var));
    let pure = pure.filter(|&(_, (&var, _))| matters(var));
    let pure = pure.map(|(_, (&name, span))| RVar { name, min: span.min.clone(), extent: span.extent() });
    let conditions = definition.predicate.iter().flat_map(Expr::conjuncts);
    let known = conditions.filter(|condition| {
        calls_in([condition]).iter().all(|call| call.0 != user.name && !window.is_in_predicate)
    });
    let limit = |(element, op)| {
        let so_far = Expr::call(name, element, Type::I32, []);
        window.coordinates.iter().fold(so_far, |limit, coordinate| limit.binary(op, coordinate))
    };
    let mut func =
        Func::pure(name, Vec::new(), [i32::MAX, i32::MIN].map(|end| Expr::index(end.into())).into());
    func.stages.push(Definition {
        site: Vec::new(),
        values: [(0, Op::Min), (1, Op::Max)].map(limit).into(),
        domain: definition.domain.iter().cloned().chain(pure).collect(),
        predicate: known.reduce(|all, next| all.and(next)),
    });
    func
}

/// The pipeline whose output is `output`. What it lacks of `whole` becomes a parameter: the fields of other
/// outputs, and the limits of earlier windows. With it comes what each of those parameters stands for.
fn as_pipeline(
    whole: &Parts,
    funcs: &IndexMap<Name, Func>,
    output: Func,
) -> (Pipeline, IndexMap<Expr, Expr>) {
    let mut outer = IndexMap::new();
    let mut localize = Transformer::new(
        |_| true,
        |e: Expr| match e.op() {
            Op::Field(buffer, ..) if whole.input(buffer).is_some() => e,
            Op::Param(name) if whole.params.iter().any(|param| param.name == name) => e,
            Op::Field(..) | Op::Param(_) => {
                let param = Expr::param(format!("{} {e}", output.name).into(), Type::I32);
                outer.insert(param.clone(), e);
                param
            }
            _ => e,
        },
    );
    let local = |func: &Func| {
        let mut func = func.clone();
        for stage in &mut func.stages {
            *stage = stage.map_exprs(|e| localize.apply(e));
            for rvar in &mut stage.domain {
                (rvar.min, rvar.extent) = (localize.apply(&rvar.min), localize.apply(&rvar.extent));
            }
        }
        (func.name, Arc::new(func))
    };
    let funcs = funcs.values().chain([&output]).map(local).collect();
    drop(localize);
    let params =
        outer.keys().map(|param| Param { name: param.to_string().into(), ty: Type::I32, default: None });
    let parts = Parts {
        params: whole.params.iter().cloned().chain(params).collect(),
        funcs,
        outputs: vec![Output { func: output.name, extents: None, estimate: None }],
        // An inspector has no loop nests that a run could skip.
        inputs: whole.inputs.iter().map(|input| Input { is_constant: false, ..input.clone() }).collect(),
        tables: whole.tables.clone(),
        ..Parts::default()
    };
    (Pipeline::derived(parts), outer)
}
