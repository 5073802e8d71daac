//! `f16` and `bf16`, which are stored and never computed with.
//!
//! The only operations on them are calls and `reinterpret`. Conversions are written out on their bits, so no
//! later stage needs to know them.

use crate::ir::{Expr, Intrinsic, Op, Transformer, Type};

/// What an f32's exponent has more than an f16's, in its place.
const BIAS: i64 = (127 - 15) << 23;
/// The least normal f16, the first f32 that is far too large for one, and infinity, as the bits of f32s.
const LEAST_NORMAL: i64 = 113 << 23;
const TOO_LARGE: i64 = 143 << 23;
const INFINITY: i64 = 255 << 23;

/// The `f32` that equals `e`, if that is a half. Anything else stays as it is.
pub fn widened(e: &Expr) -> Expr {
    let bits = || e.reinterpret(Type::U16).cast(Type::U32);
    match e.ty() {
        Type::BF16 => (bits() << 16).reinterpret(Type::F32),
        Type::F16 => {
            let (sign, rest) = ((bits() & 0x8000) << 16, (bits() & 0x7fff) << 13);
            let normal = &rest + rest.lt(0x7c00 << 13).select(word(BIAS), word(2 * BIAS));
            // Subtracting the hidden bit normalizes the value, and takes no subnormal f32, which is slow.
            let [with_bit, bit] =
                [&rest + LEAST_NORMAL, word(LEAST_NORMAL)].map(|it| it.reinterpret(Type::F32));
            let subnormal = with_bit.binary(Op::Intrinsic(Intrinsic::StrictSub), bit).reinterpret(Type::U32);
            (rest.lt(1 << 23).select(subnormal, normal) | sign).reinterpret(Type::F32)
        }
        _ => e.clone(),
    }
}

/// The half of type `ty` that is nearest to the `f32` `e`, and even in a tie.
pub fn narrowed(ty: Type, e: &Expr) -> Expr {
    let bits = e.reinterpret(Type::U32);
    let rest = &bits & 0x7fff_ffff;
    let rounded =
        |bits: &Expr, dropped: i64| (bits + ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)) >> dropped;
    let (finite, nan) = match ty {
        Type::BF16 => (rounded(&rest, 16), 0x7fc0),
        _ => {
            // Beside one half, the last place of an f32 is that of a subnormal f16.
            let sum = rest.reinterpret(Type::F32).binary(Op::Intrinsic(Intrinsic::StrictAdd), 0.5);
            let subnormal = sum.reinterpret(Type::U32) - (126 << 23);
            (rest.lt(LEAST_NORMAL).select(subnormal, rounded(&(rest.min(TOO_LARGE) - BIAS), 13)), 0x7e00)
        }
    };
    (rest.gt(INFINITY).select(word(nan), finite) | ((bits >> 16) & 0x8000)).cast(Type::U16).reinterpret(ty)
}

/// A function that makes each half in an expression the `u16` with its bits.
pub fn as_bits() -> impl FnMut(&Expr) -> Expr {
    let mut erase = Transformer::new(
        |_| true,
        |e: Expr| match e.view() {
            (Op::Reinterpret, [bits]) => bits.reinterpret(e.ty().as_bits()),
            (op, args) if e.ty().is_half() => Expr::new(op, e.ty().as_bits(), args.to_vec()),
            _ => e,
        },
    );
    move |e| erase.apply(e)
}

fn word(value: i64) -> Expr {
    Expr::int(Type::U32, value.into())
}
