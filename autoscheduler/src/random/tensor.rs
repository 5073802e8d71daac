//! What the generator knows of a Func or an input, and the text of expressions over one.

use itertools::Itertools;
use loopwright_core::ir::Type;

/// The pure variables, by dimension.
pub(super) const VARS: [&str; 4] = ["x", "y", "z", "w"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Space,
    Channels,
    Batch,
}

/// How much of a dimension is meant to be used.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Extent {
    pub text: String,
    pub estimate: i32,
    pub role: Role,
}

impl Extent {
    pub fn fixed(estimate: i32, role: Role) -> Extent {
        Extent { text: estimate.to_string(), estimate, role }
    }

    pub fn channels(count: i32) -> Extent {
        Extent::fixed(count, Role::Channels)
    }

    pub fn batch(count: i32) -> Extent {
        Extent::fixed(count, Role::Batch)
    }

    pub fn shrunk(&self, factor: i32) -> Extent {
        let text = format!("(({} + {}) / {factor})", self.text, factor - 1);
        Extent { text, estimate: (self.estimate + factor - 1) / factor, role: self.role }
    }

    pub fn scaled(&self, over: i32, under: i32) -> Extent {
        let text = format!("max({} * {over} / {under}, 1)", self.text);
        Extent { text, estimate: self.estimate * over / under, role: self.role }
    }

    pub fn doubled(&self) -> Extent {
        Extent { text: format!("({} * 2)", self.text), estimate: self.estimate * 2, role: self.role }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Tensor {
    pub name: String,
    pub ty: Type,
    /// Integers lie in `0..=top`, which is below 2^16. For floats it is 1.
    pub top: i32,
    pub dims: Vec<Extent>,
}

impl Tensor {
    /// A tensor whose values fill the type's range, or `[0, 1]`.
    pub fn new(name: String, ty: Type, dims: Vec<Extent>) -> Tensor {
        let top = if ty.is_float() { 1 } else { ty.max_value().min(0xffff) as i32 };
        Tensor { name, ty, top, dims }
    }

    pub fn with_dims(&self, dims: Vec<Extent>) -> Tensor {
        Tensor { dims, ..self.clone() }
    }

    /// The shape and type of the result of float arithmetic on this.
    pub fn in_floats(&self) -> Tensor {
        Tensor::new(String::new(), if self.ty.is_float() { self.ty } else { Type::F32 }, self.dims.clone())
    }

    pub fn elements(&self) -> f64 {
        self.dims.iter().map(|dim| f64::from(dim.estimate)).product()
    }

    pub fn dims_of(&self, role: Role) -> Vec<usize> {
        self.dims.iter().positions(|dim| dim.role == role).collect()
    }

    /// The element at the pure variables.
    pub fn here(&self) -> String {
        self.at(&[])
    }

    /// The element at the pure variables, except in the dimensions of `changes`.
    pub fn at(&self, changes: &[(usize, String)]) -> String {
        let coordinate =
            |dim| changes.iter().find(|change| change.0 == dim).map_or(VARS[dim], |change| change.1.as_str());
        format!("{}({})", self.name, (0..self.dims.len()).map(coordinate).join(", "))
    }

    /// One of this tensor's values as a float near `[0, 1]`.
    pub fn to_float(&self, value: &str) -> String {
        if self.ty.is_float() {
            value.into()
        } else {
            format!("(f32({value}) * {:.9})", 1.0 / f64::from(self.top))
        }
    }

    /// The mean of some of this tensor's values, with weights that add up to less than 256.
    pub fn mean(&self, terms: &[(i32, String)]) -> String {
        let total: i32 = terms.iter().map(|term| term.0).sum();
        let wide = self.wide(total);
        let term = |(weight, value): &(i32, String)| match (cast(wide, self.ty, value), weight) {
            (value, 1) => value,
            (value, _) => format!("{weight} * {value}"),
        };
        self.divide(wide, &format!("({})", terms.iter().map(term).join(" + ")), total)
    }

    /// A type that holds the sum of `count` values.
    pub fn wide(&self, count: i32) -> Type {
        match self.ty {
            ty if ty.is_float() => ty,
            ty if i64::from(self.top) * i64::from(count) < 1 << 15 => ty.with_bits(ty.bits.max(16)),
            ty => ty.with_bits(32),
        }
    }

    /// A sum of `count` values, in the type `wide`, brought back to this tensor's type and range.
    pub fn divide(&self, wide: Type, sum: &str, count: i32) -> String {
        match self.ty.is_float() {
            true => format!("{sum} * {:.9}", 1.0 / f64::from(count)),
            false => cast(self.ty, wide, &format!("{sum} / {count}")),
        }
    }
}

pub(super) fn cast(to: Type, from: Type, value: &str) -> String {
    if to == from { value.into() } else { format!("{to}({value})") }
}

/// The change to a coordinate that moves it by `offset`.
pub(super) fn shift(dim: usize, offset: i32) -> (usize, String) {
    (dim, plus(VARS[dim], offset))
}

pub(super) fn plus(base: &str, offset: i32) -> String {
    match offset {
        0 => base.into(),
        1.. => format!("{base} + {offset}"),
        _ => format!("{base} - {}", -offset),
    }
}
