//! Transcendental functions.
//!
//! The common `f32` ones are polynomials in line, the same for scalars and vectors. The others,
//! and all under strict floats, are calls to the C function of the same name, lane by lane.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, PI};

use inkwell::values::InstructionOpcode as Opcode;
use itertools::Itertools;

use super::builder::{Builder, Value};
use super::emitter::Emitter;
use crate::ir::{Intrinsic, Kind, Op, Type};

/// Minimax fits, lowest power first: `(exp(r) - 1) / r` on `[0, ln 2]`.
const EXP: &[f64] = &[0.999999804, 0.500005825, 0.16661013, 0.0419149932, 0.00779227257, 0.00194877];
/// `(log(1 + f) - f) / f²` on `[√½ - 1, √2 - 1]`.
const LOG: &[f64] = &[
    -0.499999916,
    0.333339502,
    -0.250017552,
    0.199620721,
    -0.165705086,
    0.149179747,
    -0.14307519,
    0.0873483634,
];

/// `(sin(r) / r - 1) / r²` in powers of `r²`, for `|r|` up to 1.6.
const SIN: &[f64] = &[-0.166666584, 0.00833303444, -1.98071587e-04, 2.60017071e-06];
/// `(tanh(x) / x - 1) / x²` in powers of `x²`, for `|x|` up to [`TANH_LIMIT`].
const TANH: &[f64] = &[-0.333332839, 0.133314913, -0.0537434979, 0.0206505868, -0.00571704451];
const TANH_LIMIT: f64 = 0.625;
/// Past this, an angle cannot be reduced accurately in `f32`.
const ANGLE_LIMIT: f64 = 1e5;

/// The leading bits of ln 2: few enough that multiplying by an exponent is exact.
const LN_2_HEAD: f64 = 355.0 / 512.0;
const MANTISSA_BITS: i64 = 23;
/// Adding this to a small whole `f32` leaves that integer in the low bits.
const TWO_TO_23: f64 = (1 << MANTISSA_BITS) as f64;

impl<'ctx> Emitter<'_, 'ctx> {
    /// `None` if `intrinsic` is not transcendental.
    pub fn transcendental(&mut self, intrinsic: Intrinsic, args: &[Value<'ctx>]) -> Option<Value<'ctx>> {
        use Intrinsic::*;
        let in_line = args.first()?.ty.bits == 32 && !self.options.strict_float;
        Some(match (intrinsic, args) {
            (Exp, &[x]) if in_line => self.b.exp(x),
            (Log, &[x]) if in_line => self.b.log(x),
            (Pow, &[x, y]) if in_line => self.b.pow(x, y),
            (Tanh, &[x]) if in_line => self.b.tanh(x),
            (Sin | Cos, &[x]) if in_line => {
                let b = self.b;
                let is_huge =
                    b.freeze(b.compare(Op::Lt, b.float(x.ty, ANGLE_LIMIT), b.lanewise("llvm.fabs", args)));
                let near = b.sine(x, intrinsic == Cos);
                b.choose(b.reduce("or", is_huge), |any| {
                    if any { b.select(is_huge, self.call_library(intrinsic, args), near) } else { near }
                })
            }
            (Exp | Log | Pow | Sin | Cos | Tan | Asin | Acos | Atan | Atan2, _)
            | (Sinh | Cosh | Tanh | Asinh | Acosh | Atanh, _) => self.call_library(intrinsic, args),
            _ => return None,
        })
    }

    fn call_library(&mut self, intrinsic: Intrinsic, args: &[Value<'ctx>]) -> Value<'ctx> {
        let (b, ty) = (self.b, args[0].ty);
        let name = format!("{}{}", intrinsic.name(), if ty.bits == 32 { "f" } else { "" });
        let call = |args: &[Value<'ctx>]| {
            let args = args.iter().map(|arg| arg.raw).collect_vec();
            // LLVM must not fold the call with its own library, whose last bit may differ. A
            // `memory` of zero says that it touches none.
            let attributes = ["nobuiltin", "memory", "willreturn"];
            let function = b.external(&name, Some(b.ty(ty.element())), &args, &attributes);
            Value { raw: b.call(function, &args), ty: ty.element() }
        };
        if ty.is_scalar() { call(args) } else { self.map_lanes(ty, None, args, |_, lanes| call(lanes)) }
    }
}

impl<'ctx> Builder<'_, 'ctx> {
    fn mul_add(&self, a: Value<'ctx>, b: Value<'ctx>, c: Value<'ctx>) -> Value<'ctx> {
        self.lanewise("llvm.fmuladd", &[a, b, c])
    }

    fn polynomial(&self, x: Value<'ctx>, coefficients: &[f64]) -> Value<'ctx> {
        let terms = coefficients.iter().rev().map(|&coefficient| self.float(x.ty, coefficient));
        terms.reduce(|sum, term| self.mul_add(sum, x, term)).expect("there are coefficients")
    }

    /// `2^k * exp(r)`, where `x = k ln 2 + r`.
    fn exp(&self, x: Value<'ctx>) -> Value<'ctx> {
        let (number, ints) = (|value| self.float(x.ty, value), x.ty.with_kind(Kind::Int));
        // Beyond these limits the result is zero or infinite. NaN passes through.
        let x = self.max(number(-105.0), self.min(number(89.0), x));
        let k = self.lanewise("llvm.floor", &[self.mul(x, number(LOG2_E))]);
        let r = self.mul_add(k, number(LN_2_HEAD - LN_2), self.mul_add(k, number(-LN_2_HEAD), x));
        // 2^k may be too small to be normal, so it is the product of two powers.
        let normal = self.max(k, number(-126.0));
        let [first, rest] = [normal, self.sub(k, normal)].map(|k| {
            let biased = self.reinterpret(self.add(k, number(TWO_TO_23 + 127.0)), ints);
            self.reinterpret(self.shift_left(biased, MANTISSA_BITS), x.ty)
        });
        self.mul(self.mul(self.mul_add(self.polynomial(r, EXP), r, number(1.0)), first), rest)
    }

    /// `k ln 2 + log(1 + f)`, where `x = 2^k (1 + f)`.
    fn log(&self, x: Value<'ctx>) -> Value<'ctx> {
        let (number, ints) = (|value| self.float(x.ty, value), x.ty.with_kind(Kind::Int));
        let is_tiny = self.compare(Op::Lt, x, number(f32::MIN_POSITIVE.into()));
        let bits = self.reinterpret(self.select(is_tiny, self.mul(x, number(TWO_TO_23)), x), ints);
        let above_root_half = self.sub(bits, self.reinterpret(number(0.5_f64.sqrt()), ints));
        let k = self.shift_right(above_root_half, self.int(ints, MANTISSA_BITS));
        let f =
            self.sub(self.reinterpret(self.sub(bits, self.shift_left(k, MANTISSA_BITS)), x.ty), number(1.0));
        let k = self.cast(k, Type::F32);
        let k = self.select(is_tiny, self.sub(k, number(MANTISSA_BITS as f64)), k);
        let result = self.mul_add(k, number(LN_2), self.mul_add(self.polynomial(f, LOG), self.mul(f, f), f));

        let result = self.select(self.compare(Op::Lt, x, number(f64::INFINITY)), result, x);
        let result = self.select(self.compare(Op::Lt, x, number(0.0)), number(f64::NAN), result);
        self.select(self.compare(Op::Eq, x, number(0.0)), number(f64::NEG_INFINITY), result)
    }

    /// `x + x³ p(x²)`.
    fn odd_polynomial(&self, x: Value<'ctx>, coefficients: &[f64]) -> Value<'ctx> {
        let square = self.mul(x, x);
        self.mul_add(self.mul(self.polynomial(square, coefficients), square), x, x)
    }

    /// `±sin(r)`, where `x = kπ + r`, or for a cosine `x = (k - ½)π + r`.
    fn sine(&self, x: Value<'ctx>, is_cosine: bool) -> Value<'ctx> {
        let (number, ints) = (|value| self.float(x.ty, value), x.ty.with_kind(Kind::Int));
        let phase = number(if is_cosine { 0.5 } else { 0.0 });
        let k = self.lanewise("llvm.roundeven", &[self.mul_add(x, number(FRAC_1_PI), phase)]);
        let turns = self.sub(phase, k);
        // π as the sum of three floats. The sine of the nearest `f64` is what that lacks.
        let head = f64::from(PI as f32);
        let middle = f64::from((PI - head) as f32);
        let parts = [head, middle, PI - head - middle + libm::sin(PI)];
        let r = parts.into_iter().fold(x, |r, part| self.lanewise("llvm.fma", &[turns, number(part), r]));
        let sign = self.shift_left(self.cast(k, ints), 31);
        let bits = self.binary(Opcode::Xor, self.reinterpret(self.odd_polynomial(r, SIN), ints), sign);
        match self.reinterpret(bits, x.ty) {
            cosine if is_cosine => cosine,
            // A zero keeps its sign.
            sine => self.select(self.compare(Op::Eq, x, number(0.0)), x, sine),
        }
    }

    fn tanh(&self, x: Value<'ctx>) -> Value<'ctx> {
        let (number, size) = (|value| self.float(x.ty, value), self.lanewise("llvm.fabs", &[x]));
        let gap =
            self.binary(Opcode::FDiv, number(2.0), self.add(self.exp(self.add(size, size)), number(1.0)));
        let (near, far) = (self.odd_polynomial(size, TANH), self.sub(number(1.0), gap));
        let magnitude = self.select(self.compare(Op::Lt, size, number(TANH_LIMIT)), near, far);
        self.lanewise("llvm.copysign", &[magnitude, x])
    }

    /// `exp(y log |x|)`, whose error in ulps grows with that product, and the sign for negative `x`.
    fn pow(&self, x: Value<'ctx>, y: Value<'ctx>) -> Value<'ctx> {
        let number = |value| self.float(x.ty, value);
        let is_whole = |value| self.compare(Op::Eq, self.lanewise("llvm.floor", &[value]), value);
        let size = self.lanewise("llvm.fabs", &[x]);
        let is_unit = [(y, 0.0), (size, 1.0)].map(|(value, unit)| self.compare(Op::Eq, value, number(unit)));
        let magnitude = self.exp(self.mul(y, self.log(size)));
        let magnitude = self.select(self.binary(Opcode::Or, is_unit[0], is_unit[1]), number(1.0), magnitude);
        let is_odd = self.and(is_whole(y), self.not(is_whole(self.mul(y, number(0.5)))));
        let result = self.select(is_odd, self.lanewise("llvm.copysign", &[magnitude, x]), magnitude);
        let is_finite = self.compare(Op::Lt, size, number(f64::INFINITY));
        let is_negative = self.and(self.compare(Op::Lt, x, number(0.0)), is_finite);
        self.select(self.and(is_negative, self.not(is_whole(y))), number(f64::NAN), result)
    }
}
