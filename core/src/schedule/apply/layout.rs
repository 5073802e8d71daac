//! The layouts of inputs and outputs that get a branch of their own.

use crate::ir::{Expr, Field, Name};
use crate::pipeline::Parts;
use crate::schedule::error::{Checked, Refusal};

/// The fields of `buffer`, with their values, when it is dense and its first dimensions have `extents`.
pub(super) fn fields(parts: &Parts, buffer: Name, extents: &[usize]) -> Checked<Vec<(Expr, i64)>> {
    let is_given = parts.input(buffer).is_some() || parts.output(buffer).is_some();
    let Some(source) = parts.source(buffer).filter(|_| is_given) else {
        return Err(Refusal::new(format!("`{buffer}` is not an input or an output"))
            .help("`reorder_storage` and `bound_storage` lay out the other Funcs"));
    };
    if extents.len() >= source.dimensions() {
        return Err(Refusal::new(format!("a layout must leave the last dimension of `{buffer}` open"))
            .note(format!("it has {}, and {} extents were given", source.dimensions(), extents.len())));
    }
    let (mut fields, mut stride) = (Vec::new(), 1_i32);
    for (dim, &extent) in extents.iter().enumerate() {
        let next = i32::try_from(extent).ok().and_then(|it| stride.checked_mul(it)).filter(|&it| it > 0);
        stride =
            next.ok_or_else(|| Refusal::new("the extents must be positive, and their product an i32"))?;
        fields.extend([
            (Expr::field(buffer, Field::Min, dim), 0),
            (Expr::field(buffer, Field::Extent, dim), extent as i64),
            (Expr::field(buffer, Field::Stride, dim + 1), stride.into()),
        ]);
    }
    Ok(fields)
}
