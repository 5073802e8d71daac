//! Transcendental functions.
//!
//! The common `f32` ones are polynomials in line, the same for scalars and vectors. The others,
//! and all under strict floats, are calls to the C function of the same name, lane by lane.

use std::f64::consts::{LN_2, LOG2_E};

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

    /// `2^k * exp(r)`, where `x = k ln 2 + r`. Results too small to be normal are zero.
    fn exp(&self, x: Value<'ctx>) -> Value<'ctx> {
        let number = |value| self.float(x.ty, value);
        // At these limits, the biased exponent is that of zero or of infinity. NaN passes through.
        let x = self.max(number(-88.0), self.min(number(89.0), x));
        let k = self.lanewise("llvm.floor", &[self.mul(x, number(LOG2_E))]);
        let r = self.mul_add(k, number(LN_2_HEAD - LN_2), self.mul_add(k, number(-LN_2_HEAD), x));
        let biased = self.reinterpret(self.add(k, number(TWO_TO_23 + 127.0)), x.ty.with_kind(Kind::Int));
        let scale = self.reinterpret(self.shift_left(biased, MANTISSA_BITS), x.ty);
        self.mul(self.mul_add(self.polynomial(r, EXP), r, number(1.0)), scale)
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

    /// `exp(y log |x|)`, whose error in ulps grows with that product, and the sign for negative `x`.
    fn pow(&self, x: Value<'ctx>, y: Value<'ctx>) -> Value<'ctx> {
        let number = |value| self.float(x.ty, value);
        let is_whole = |value| self.compare(Op::Eq, self.lanewise("llvm.floor", &[value]), value);
        let magnitude = self.exp(self.mul(y, self.log(self.lanewise("llvm.fabs", &[x]))));
        let sign = self.select(is_whole(self.mul(y, number(0.5))), number(1.0), number(-1.0));
        let of_negative = self.mul(magnitude, self.select(is_whole(y), sign, number(f64::NAN)));
        let result = self.select(self.compare(Op::Lt, x, number(0.0)), of_negative, magnitude);
        let is_one = self.binary(
            Opcode::Or,
            self.compare(Op::Eq, y, number(0.0)),
            self.compare(Op::Eq, x, number(1.0)),
        );
        self.select(is_one, number(1.0), result)
    }
}
