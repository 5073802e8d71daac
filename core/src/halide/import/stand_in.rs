//! Stands in for what only Halide can compute, with arithmetic that has the same operands.
//!
//! Ensures: a schedule that is legal for the stand-in is legal for the original. Its values mean nothing.

use std::sync::Arc;

use itertools::Itertools;

use super::flat::Table;
use super::{ImportError, Reader, Result, halves};
use crate::ir::{Expr, Intrinsic, LoopKind, Name, Op, Scalar, Type, calls_in};
use crate::pipeline::{Definition, Func, Input, Param, Pipeline};
use crate::schedule::{Chain, Directive, Level};

/// A parameter, whose name Halide would not take.
const UNKNOWN: &str = "unknown.value";

/// The value of `ExternFuncArgumentType`.
const FUNC_ARGUMENT: u8 = 1;

#[derive(Default)]
pub struct StandIns {
    /// Each is told apart from the others by its number.
    count: i64,
    pub stages: Vec<Name>,
}

impl StandIns {
    pub fn are_used(&self) -> bool {
        self.count > 0
    }
}

impl Reader {
    /// For the call `table`, of a function that is not ours.
    pub(super) fn opaque_call(&mut self, what: &str, table: Table) -> Result<Expr> {
        let (unknown, ty) = (self.unknown(what)?, self.ty(table.table(8)?)?);
        let mut operands = Vec::new();
        for operand in table.unions(1)? {
            match self.node(operand) {
                // A pointer or a string.
                Err(ImportError::Unsupported { .. }) => {}
                operand => operands.push(operand?),
            }
        }
        Ok(mixed(ty, unknown, &operands))
    }

    /// For `scatter` and `gather`: any one of `choices`.
    pub(super) fn opaque_choice(&mut self, choices: &[Expr]) -> Result<Expr> {
        let unknown = self.unknown("`scatter` or `gather`")?;
        let (last, others) = choices.split_last().ok_or_else(|| ImportError::damaged("a list is empty"))?;
        (0..).zip(others).try_fold(last.clone(), |rest, (index, choice)| {
            super::expr::select(unknown.equals(f64::from(index)), choice.clone(), rest)
        })
    }

    /// For the extern stage `table`, one of `funcs`. It reads its producers point by point.
    pub(super) fn opaque_stage(&mut self, name: Name, table: Table, funcs: &[Table]) -> Result<Func> {
        let unknown = self.unknown(&format!("the extern stage `{}`", table.text(12)?.escape_debug()))?;
        let args = table.texts(5)?.into_iter().map(Name::from).collect_vec();
        let site = args.iter().copied().map(Expr::var).collect_vec();
        // Since this input may end anywhere, no schedule asks the stage for surplus points.
        let data: Name = format!("{name}.data").into();
        self.parts.inputs.push(Input {
            name: data,
            element: Type::U8,
            dims: args.clone(),
            estimate: None,
            is_constant: false,
        });
        let mut reads = vec![Expr::call(data, 0, Type::U8, site.clone())];
        for argument in table.tables(11)? {
            if argument.number::<u8>(0)? == FUNC_ARGUMENT {
                let index = usize::try_from(argument.number::<i32>(1)?).ok();
                let producer = index.and_then(|index| funcs.get(index));
                let producer = *producer.ok_or_else(|| ImportError::damaged("a producer is missing"))?;
                let at = site.iter().cloned().pad_using(producer.texts(5)?.len(), |_| Expr::index(0));
                let at = at.take(producer.texts(5)?.len()).collect_vec();
                for ty in producer.tables(2)?.into_iter().take(1) {
                    reads.push(Expr::call(self.callee(producer.text(0)?)?, 0, self.ty(ty)?, at.clone()));
                }
            }
        }
        let value = |ty| Ok::<_, ImportError>(mixed(self.ty(ty)?, unknown.clone(), &reads));
        let values = table.tables(2)?.into_iter().map(value).try_collect()?;
        self.stand_ins.iter_mut().for_each(|all| all.stages.push(name));
        Ok(Func {
            name,
            args,
            stages: vec![Definition { site, values, domain: Vec::new(), predicate: None }],
        })
    }

    /// A new `f32` of which nothing is known, or the refusal of `what` if nothing may stand in.
    fn unknown(&mut self, what: &str) -> Result<Expr> {
        let Some(all) = &mut self.stand_ins else { return Err(self.unsupported(what)) };
        if !all.are_used() {
            let default = Some(Scalar::Float(1.0));
            self.parts.params.push(Param { name: UNKNOWN.into(), ty: Type::F32, default });
        }
        all.count += 1;
        Ok(Expr::param(UNKNOWN.into(), Type::F32) / all.count as f64)
    }
}

/// A `ty` with no bounds, which depends on all of `operands`.
fn mixed(ty: Type, unknown: Expr, operands: &[Expr]) -> Expr {
    let sum = operands.iter().fold(unknown, |sum, it| sum.binary(Op::Add, halves::cast(it, Type::F32)));
    halves::cast(&Expr::intrinsic(Intrinsic::Tan, Type::F32, [sum]), ty)
}

/// Extern code runs whole, between buffers that are laid out as they were declared. `given` are the file's
/// own directives.
pub fn pins(stages: &[Name], pipeline: &Pipeline, given: &[Chain]) -> Vec<Chain> {
    let stages = stages.iter().filter_map(|name| pipeline.funcs.get(name)).collect_vec();
    let producers = stages.iter().flat_map(|stage| calls_in(&stage.stages[0].values));
    let producers = producers.filter_map(|(name, _)| pipeline.funcs.get(&name));
    let pin = |func: &Arc<Func>| {
        let own = || given.iter().filter(|chain| chain.func == func.name).flat_map(|chain| &chain.directives);
        let mut directives = Vec::new();
        if pipeline.output(func.name).is_none() {
            if !own().any(|it| matches!(it, Directive::Compute(_))) {
                directives.push(Directive::Compute(Level::Root));
            }
            if func.args.len() > 1 && !own().any(|it| matches!(it, Directive::ReorderStorage(_))) {
                directives.push(Directive::ReorderStorage(func.args.clone()));
            }
        }
        if let Some(&var) = func.args.first().filter(|_| stages.contains(&func)) {
            directives.push(Directive::Mark { kind: LoopKind::Serial, var, split: None });
        }
        Chain { func: func.name, directives }
    };
    let pinned = stages.iter().copied().chain(producers).unique_by(|func| func.name).map(pin);
    pinned.filter(|chain| !chain.directives.is_empty()).collect()
}
