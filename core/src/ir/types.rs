//! The types of values, and single values.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

/// How a value's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Int,
    /// A bool is an unsigned integer of one bit.
    UInt,
    Float,
    /// The upper half of an `f32`.
    BFloat,
}

/// A scalar type, or a vector of `lanes` such scalars.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Type {
    pub kind: Kind,
    pub bits: u8,
    pub lanes: u16,
}

impl Type {
    pub const BOOL: Type = Type::new(Kind::UInt, 1);
    pub const U8: Type = Type::new(Kind::UInt, 8);
    pub const U16: Type = Type::new(Kind::UInt, 16);
    pub const U32: Type = Type::new(Kind::UInt, 32);
    pub const U64: Type = Type::new(Kind::UInt, 64);
    pub const I8: Type = Type::new(Kind::Int, 8);
    pub const I16: Type = Type::new(Kind::Int, 16);
    pub const I32: Type = Type::new(Kind::Int, 32);
    pub const I64: Type = Type::new(Kind::Int, 64);
    pub const F32: Type = Type::new(Kind::Float, 32);
    pub const F64: Type = Type::new(Kind::Float, 64);
    pub const F16: Type = Type::new(Kind::Float, 16);
    pub const BF16: Type = Type::new(Kind::BFloat, 16);

    /// The types that are only stored. Their values are computed with as `f32`s.
    pub const HALVES: [Type; 2] = [Type::F16, Type::BF16];

    /// Every scalar type that has arithmetic.
    pub const SCALARS: [Type; 11] = [
        Type::BOOL,
        Type::U8,
        Type::U16,
        Type::U32,
        Type::U64,
        Type::I8,
        Type::I16,
        Type::I32,
        Type::I64,
        Type::F32,
        Type::F64,
    ];

    pub const fn new(kind: Kind, bits: u8) -> Type {
        Type { kind, bits, lanes: 1 }
    }

    /// The scalar type that prints as `name`.
    pub fn named(name: &str) -> Option<Type> {
        Type::SCALARS.into_iter().chain(Type::HALVES).find(|ty| ty.to_string() == name)
    }

    pub fn is_bool(self) -> bool {
        self.bits == 1
    }

    pub fn is_float(self) -> bool {
        matches!(self.kind, Kind::Float | Kind::BFloat)
    }

    pub fn is_half(self) -> bool {
        self.is_float() && self.bits == 16
    }

    /// What lowered code calls this type: `u16` for a half.
    pub fn as_bits(self) -> Type {
        if self.is_half() { self.with_kind(Kind::UInt) } else { self }
    }

    /// Signed, unsigned or bool.
    pub fn is_integer(self) -> bool {
        !self.is_float()
    }

    pub fn is_signed(self) -> bool {
        self.kind == Kind::Int
    }

    pub fn is_unsigned(self) -> bool {
        self.kind == Kind::UInt
    }

    /// True of `i32` and `i64`, whose overflow is undefined, so that they obey ordinary algebra.
    pub fn never_wraps(self) -> bool {
        self.is_signed() && self.bits >= 32
    }

    pub fn is_scalar(self) -> bool {
        self.lanes == 1
    }

    pub fn is_vector(self) -> bool {
        self.lanes > 1
    }

    /// The type of one lane.
    pub fn element(self) -> Type {
        self.with_lanes(1)
    }

    pub fn with_lanes(self, lanes: u16) -> Type {
        Type { lanes, ..self }
    }

    pub fn with_kind(self, kind: Kind) -> Type {
        Type { kind, ..self }
    }

    pub fn with_bits(self, bits: u8) -> Type {
        Type { bits, ..self }
    }

    /// The type with twice the bits.
    pub fn widen(self) -> Type {
        self.with_bits((self.bits * 2).max(8))
    }

    /// Bytes that one lane takes in memory.
    pub fn bytes(self) -> usize {
        usize::from(self.bits).div_ceil(8)
    }

    /// The least value of an integer type.
    pub fn min_value(self) -> i128 {
        if self.is_signed() { -(1 << (self.bits - 1)) } else { 0 }
    }

    /// The greatest value of an integer type.
    pub fn max_value(self) -> i128 {
        (1 << (self.bits - u8::from(self.is_signed()))) - 1
    }

    /// Whether this integer type has `value`.
    pub fn holds(self, value: i128) -> bool {
        (self.min_value()..=self.max_value()).contains(&value)
    }

    /// The value of this integer type that has the same low bits as `value`.
    pub fn wrap(self, value: i128) -> i128 {
        let spare = 128 - u32::from(self.bits);
        if self.is_signed() { (value << spare) >> spare } else { value & self.max_value() }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            _ if self.is_bool() => write!(f, "bool")?,
            Kind::Int => write!(f, "i{}", self.bits)?,
            Kind::UInt => write!(f, "u{}", self.bits)?,
            Kind::Float => write!(f, "f{}", self.bits)?,
            Kind::BFloat => write!(f, "bf{}", self.bits)?,
        }
        if self.is_vector() { write!(f, "x{}", self.lanes) } else { Ok(()) }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The exact value of a constant, a parameter or a buffer element. Its type is known from context.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(into = "Value", try_from = "Value")]
pub enum Scalar {
    Int(i128),
    Float(f64),
}

impl Scalar {
    pub fn to_f64(self) -> f64 {
        match self {
            Scalar::Int(value) => value as f64,
            Scalar::Float(value) => value,
        }
    }

    /// Floats are truncated toward zero.
    pub fn to_i128(self) -> i128 {
        match self {
            Scalar::Int(value) => value,
            Scalar::Float(value) => value as i128,
        }
    }

    /// The bits that store this value as a `ty`, in the low end of a word.
    pub fn to_bits(self, ty: Type) -> u64 {
        match (ty.kind, ty.bits) {
            (Kind::BFloat, _) => bf16::from_f64(self.to_f64()).to_bits().into(),
            (Kind::Float, 16) => f16::from_f64(self.to_f64()).to_bits().into(),
            (Kind::Float, 32) => u64::from((self.to_f64() as f32).to_bits()),
            (Kind::Float, _) => self.to_f64().to_bits(),
            _ => ty.with_kind(Kind::UInt).wrap(self.to_i128()) as u64,
        }
    }

    /// The inverse of [`Scalar::to_bits`].
    pub fn from_bits(bits: u64, ty: Type) -> Scalar {
        match (ty.kind, ty.bits) {
            (Kind::BFloat, _) => Scalar::Float(bf16::from_bits(bits as u16).into()),
            (Kind::Float, 16) => Scalar::Float(f16::from_bits(bits as u16).into()),
            (Kind::Float, 32) => Scalar::Float(f64::from(f32::from_bits(bits as u32))),
            (Kind::Float, _) => Scalar::Float(f64::from_bits(bits)),
            _ => Scalar::Int(ty.wrap(i128::from(bits))),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Scalar::Int(value) => write!(f, "{value}"),
            Scalar::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// JSON has no number for NaN, which is `null`, or for the infinities, which are `"inf"` and `"-inf"`.
impl From<Scalar> for Value {
    fn from(value: Scalar) -> Value {
        match value {
            Scalar::Int(value) => Number::from_i128(value).into(),
            Scalar::Float(value) if value.is_infinite() => value.to_string().into(),
            Scalar::Float(value) => value.into(),
        }
    }
}

impl TryFrom<Value> for Scalar {
    type Error = String;

    fn try_from(value: Value) -> Result<Scalar, String> {
        match &value {
            Value::Number(number) if let Some(integer) = number.as_i128() => Ok(Scalar::Int(integer)),
            Value::Number(_) | Value::Null => Ok(Scalar::Float(value.as_f64().unwrap_or(f64::NAN))),
            Value::String(text) if text == "inf" => Ok(Scalar::Float(f64::INFINITY)),
            Value::String(text) if text == "-inf" => Ok(Scalar::Float(f64::NEG_INFINITY)),
            _ => Err(format!("{value} is not a number")),
        }
    }
}
