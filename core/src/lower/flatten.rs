//! Turns accesses by coordinates into loads and stores at one index.

use rustc_hash::FxHashMap;

use super::{LowerError, Lowering};
use crate::ir::{Expr, Field, Intrinsic, Name, Op, Stmt, Transformer, map_exprs, map_stmts, without};

/// Where the values of a realization, an argument or a table lie.
pub(super) struct Layout {
    /// One per tuple element.
    pub buffers: Vec<Name>,
    pub strides: Vec<Stride>,
}

/// What one coordinate adds to the index.
pub(super) struct Stride {
    /// Which coordinate.
    pub arg: usize,
    pub min: Expr,
    pub step: Expr,
    pub part: Part,
}

/// Of the distance from the least coordinate.
#[derive(Clone, PartialEq)]
pub(super) enum Part {
    Whole,
    /// In a fold, or within a panel.
    Remainder(Expr),
    /// The number of a panel.
    Quotient(Expr),
}

impl Layout {
    fn of_argument(name: Name, dimensions: usize) -> Layout {
        let step = |arg: usize| if arg == 0 { Expr::index(1) } else { Expr::field(name, Field::Stride, arg) };
        let stride = |arg: usize| Stride {
            arg,
            min: Expr::field(name, Field::Min, arg),
            step: step(arg),
            part: Part::Whole,
        };
        Layout { buffers: Vec::new(), strides: (0..dimensions).map(stride).collect() }
    }

    fn index(&self, coordinates: &[Expr]) -> Expr {
        self.strides.iter().fold(Expr::index(0), |index, Stride { arg, min, step, part }| {
            let distance = &coordinates[*arg] - min;
            let position = match part {
                Part::Whole => distance,
                Part::Remainder(divisor) => distance % divisor,
                Part::Quotient(divisor) => distance / divisor,
            };
            index + position * step
        })
    }
}

pub(super) fn flatten(lowering: &mut Lowering) -> Result<(), LowerError> {
    let Lowering { layouts, module, .. } = lowering;
    for argument in module.inputs.iter().chain(&module.outputs) {
        let layout = layouts
            .entry(argument.name)
            .or_insert_with(|| Layout::of_argument(argument.name, argument.dimensions));
        layout.buffers.push(argument.buffer);
    }
    for (name, data) in &module.tables {
        let strides = (0..).zip(data.shape().iter().zip(data.strides())).map(|(arg, (range, step))| Stride {
            arg,
            min: Expr::index(range.min.into()),
            step: Expr::index(step.into()),
            part: Part::Whole,
        });
        layouts.insert(*name, Layout { buffers: vec![*name], strides: strides.collect() });
    }

    map_stmts(&mut module.body, &mut |stmt| vec![flatten_stmt(stmt, layouts)]);
    let mut loads = Transformer::new(Expr::reads_memory, |e| match e.op() {
        Op::Call(name, element) => {
            Expr::load(layouts[&name].buffers[usize::from(element)], e.ty(), layouts[&name].index(e.args()))
        }
        _ => e,
    });
    let mut plain = without(Intrinsic::PromiseClamped);
    map_exprs(&mut module.body, &mut |e| plain(&loads.apply(e)));
    Ok(())
}

fn flatten_stmt(stmt: Stmt, layouts: &FxHashMap<Name, Layout>) -> Stmt {
    match stmt {
        Stmt::Provide { func, element, coordinates, value, atomic } => {
            let layout = &layouts[&func];
            Stmt::Store {
                buffer: layout.buffers[usize::from(element)],
                index: layout.index(&coordinates),
                value,
                atomic,
            }
        }
        Stmt::Prefetch { buffer, index } => Stmt::Prefetch {
            buffer: layouts[&buffer].buffers[0],
            index: layouts[&buffer].index(index.args()),
        },
        _ => stmt,
    }
}
