//! Outputs of which the pipeline may need more than the caller's buffer holds: another output reads one
//! at an offset, or its own updates reach further.
//!
//! Such an output is a realization like any other. Where the buffer does cover it, that is its memory.
//! Otherwise it is scratch memory, of which the caller's part is copied.

use super::state::Names;
use crate::bounds::{Region, buffer_region};
use crate::ir::{Block, Expr, Loop, LoopKind, Name, Partition, Stmt};
use crate::pipeline::Func;

/// Whether the buffer of `output` has all of `touched`.
pub(super) fn fits(output: Name, touched: &Region) -> Expr {
    Expr::all(buffer_region(output, touched.len()).iter().zip(touched).map(|(held, span)| held.covers(span)))
}

/// Copies the region of the caller's buffer between two places that hold `output`, unless they are one.
pub(super) fn copy(output: &Func, [from, to]: [Name; 2], fits: &Expr, names: &mut Names) -> Stmt {
    let vars: Vec<Name> = output.args.iter().map(|arg| names.fresh(format!("{to}.copy.{arg}"))).collect();
    let coordinates: Vec<Expr> = vars.iter().copied().map(Expr::var).collect();
    let store = |(element, ty)| Stmt::Provide {
        func: to,
        element,
        coordinates: coordinates.clone(),
        value: Expr::call(from, element.into(), ty, coordinates.clone()),
        atomic: false,
    };
    let stores: Block = (0..).zip(output.types()).map(store).collect();
    let nest = vars.into_iter().zip(buffer_region(output.name, output.args.len())).fold(
        stores,
        |body, (var, span)| {
            let (min, extent) = (span.min.clone(), span.extent());
            vec![Stmt::For(Loop {
                var,
                min,
                extent,
                kind: LoopKind::Serial,
                partition: Partition::Never,
                reduces: false,
                body,
            })]
        },
    );
    Stmt::when(!fits, nest)
}
