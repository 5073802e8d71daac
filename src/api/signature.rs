//! What a pipeline takes and gives.

use loopwright_core::ir::{Name, Type};
use serde::Serialize;

use crate::files::npy::numpy_name;
use crate::{Number, Pipeline, names};

/// Each list is in the order of declaration, which is that of a [`Call`](crate::Call).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Signature {
    pub inputs: Vec<Argument>,
    pub params: Vec<Argument>,
    /// A tuple `f` is `f.0`, `f.1` and so on.
    pub outputs: Vec<Argument>,
}

/// An input, a parameter or an output.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Argument {
    pub name: String,
    /// What [`Bindings::size`](crate::Bindings::size) knows it by: for an element of a tuple, the tuple's name.
    pub sized_as: String,
    /// As in `.lw` text: `u8`, `f32`.
    pub element: String,
    /// NumPy's name for that type, or for its bits.
    pub dtype: String,
    /// Their labels, innermost first.
    pub dimensions: Vec<String>,
    /// Whether it is a parameter that bears on the size of a buffer, or on the length of a reduction.
    pub is_size: bool,
    /// Whether it is a `constant input`.
    pub is_constant: bool,
    #[serde(serialize_with = "number")]
    pub default: Option<Number>,
}

/// As text, since JSON has no infinity.
fn number<S: serde::Serializer>(value: &Option<Number>, serializer: S) -> Result<S::Ok, S::Error> {
    value.map(|value| value.0.to_string()).serialize(serializer)
}

impl Argument {
    fn new(name: Name, element: Type, dimensions: &[Name]) -> Argument {
        Argument {
            name: name.to_string(),
            sized_as: name.to_string(),
            element: element.to_string(),
            dtype: numpy_name(element),
            dimensions: dimensions.iter().map(Name::to_string).collect(),
            is_size: false,
            is_constant: false,
            default: None,
        }
    }
}

impl Pipeline {
    pub fn signature(&self) -> Signature {
        let pipeline = &self.inner;
        let inputs = pipeline.inputs.iter().map(|input| Argument {
            is_constant: input.is_constant,
            ..Argument::new(input.name, input.element, &input.dims)
        });
        let params = pipeline.params.iter().map(|param| Argument {
            is_size: pipeline.is_size(param.name),
            default: param.default.map(Number),
            ..Argument::new(param.name, param.ty, &[])
        });
        let outputs = names::output_slots(pipeline).map(|slot| Argument {
            name: slot.name,
            ..Argument::new(slot.func, slot.element, &pipeline.funcs[&slot.func].args)
        });
        Signature { inputs: inputs.collect(), params: params.collect(), outputs: outputs.collect() }
    }
}
