//! The sizes and parameter values of one use of a pipeline.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::ir::{Expr, Field, Name, Op, Range, Scalar};

/// The shape of every input and output, and the value of every parameter. The search tunes for
/// these; the code that it finds is right for all others too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    pub buffers: IndexMap<Name, Vec<Range>>,
    pub params: IndexMap<Name, Scalar>,
}

impl Sizes {
    /// The value of an expression over parameters and the fields of dense buffers, if all are known.
    pub fn evaluate(&self, e: &Expr) -> Option<Scalar> {
        e.evaluate(|leaf| self.leaf(leaf))
    }

    /// The value of one parameter or field.
    pub fn leaf(&self, leaf: &Expr) -> Option<Scalar> {
        match leaf.op() {
            Op::Param(name) => self.params.get(&name).copied(),
            Op::Field(buffer, field, dim) => {
                let (shape, dim) = (self.buffers.get(&buffer)?, usize::from(dim));
                let range = shape.get(dim)?;
                Some(Scalar::Int(match field {
                    Field::Min => range.min.into(),
                    Field::Extent => range.extent.into(),
                    Field::Stride => {
                        shape[..dim].iter().try_fold(1_i32, |n, r| n.checked_mul(r.extent))?.into()
                    }
                }))
            }
            _ => None,
        }
    }
}
