//! Turns each confinement into the part of a clamp that could ever bite.
//!
//! This comes after the last rewriting, and trusts no value that the language leaves undefined.

use super::{LowerError, Lowering};
use crate::analysis::{Ranges, Undefined};
use crate::ir::{Op, Transformer, map_exprs};

pub(super) fn confine(lowering: &mut Lowering) -> Result<(), LowerError> {
    let mut ranges = Ranges::new(Undefined::Anything, |_| None);
    let mut clamp = Transformer::new(
        |_| true,
        |e| {
            let (Op::Confine, [value, low, high]) = e.view() else { return e };
            let capped =
                if ranges.of(value).max <= ranges.of(high).min { value.clone() } else { value.min(high) };
            if ranges.of(&capped).min >= ranges.of(low).max { capped } else { capped.max(low) }
        },
    );
    map_exprs(&mut lowering.module.body, &mut |e| clamp.apply(e));
    Ok(())
}
