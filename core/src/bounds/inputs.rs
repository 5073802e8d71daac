//! The parts of its inputs that a pipeline reads, at given sizes.

use indexmap::IndexMap;

use super::{BoundsError, Demand, Span, bound_indices, buffer_region};
use crate::ir::{Expr, Field, Name};
use crate::pipeline::{Func, Pipeline, Sizes};
use crate::runtime::Range;
use crate::simplify::Simplifier;

/// The region that the algorithm needs of each input. One is left out if it is never read, or if its
/// region depends on something that `sizes` lacks, such as its own extents.
pub fn required_inputs(
    pipeline: &Pipeline,
    sizes: &Sizes,
) -> Result<IndexMap<Name, Vec<Range>>, BoundsError> {
    let params = pipeline.params.iter().map(|param| Expr::param(param.name, param.ty));
    let fields = sizes.buffers.iter().flat_map(|(&buffer, shape)| {
        (0..shape.len())
            .flat_map(move |dim| [Field::Min, Field::Extent].map(|field| Expr::field(buffer, field, dim)))
    });
    let known = params
        .chain(fields)
        .filter_map(|leaf| Some((leaf.clone(), Expr::constant(leaf.ty(), sizes.leaf(&leaf)?))));
    let simplifier = &mut Simplifier::with_values(known);

    let mut funcs: IndexMap<Name, Func> =
        pipeline.funcs.iter().map(|(&name, func)| (name, Func::clone(func))).collect();
    bound_indices(&mut funcs, simplifier);
    let accesses = Demand::accesses(&funcs);
    let mut demand = Demand::new(&funcs, &accesses);
    for output in &pipeline.outputs {
        demand.ask(output.func, buffer_region(output.func, funcs[&output.func].args.len()), simplifier);
    }
    demand.propagate(simplifier, |_| true, |_, _, _| {})?;

    let constant = |e: &Expr| i32::try_from(sizes.evaluate(e)?.to_i128()).ok();
    let range =
        |span: &Span| Some(Range { min: constant(&span.min)?, extent: constant(&span.extent())?.max(0) });
    let region =
        |input: Name| Some((input, demand.needed.get(&input)?.iter().map(range).collect::<Option<_>>()?));
    Ok(pipeline.inputs.iter().filter_map(|input| region(input.name)).collect())
}
