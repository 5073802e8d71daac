//! Instructions of one target that LLVM does not find reliably from generic IR.

use inkwell::values::FunctionValue;
use itertools::Itertools;

use super::builder::{Raw, Value, built};
use super::emitter::Emitter;
use super::expr::is_number;
use crate::analysis::Linear;
use crate::ir::{Expr, Intrinsic, Op, Reduction, Type};
use crate::target::Isa;

/// The names of an x86 instruction at 128, 256 and 512 bits, after `llvm.x86.`.
type X86 = [&'static str; 3];

const PAVGB: X86 = ["sse2.pavg.b", "avx2.pavg.b", "avx512.pavg.b.512"];
const PAVGW: X86 = ["sse2.pavg.w", "avx2.pavg.w", "avx512.pavg.w.512"];
const PMULHW: X86 = ["sse2.pmulh.w", "avx2.pmulh.w", "avx512.pmulh.w.512"];
const PMULHUW: X86 = ["sse2.pmulhu.w", "avx2.pmulhu.w", "avx512.pmulhu.w.512"];
const PMULHRSW: X86 = ["ssse3.pmul.hr.sw.128", "avx2.pmul.hr.sw", "avx512.pmul.hr.sw.512"];
const PMADDWD: X86 = ["sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"];
const MAXPS: X86 = ["sse.max.ps", "avx.max.ps.256", "avx512.max.ps.512"];
const CVTTPS2DQ: X86 = ["sse2.cvttps2dq", "avx.cvtt.ps2dq.256", ""];
const VPDPBUSD: X86 = ["avx512.vpdpbusd.128", "avx512.vpdpbusd.256", "avx512.vpdpbusd.512"];

impl<'ctx> Emitter<'_, 'ctx> {
    /// The value of `e`, if the target has a special instruction for it.
    pub fn native(&mut self, e: &Expr) -> Option<Value<'ctx>> {
        match self.target().isa {
            Isa::Sse2 | Isa::Avx2 | Isa::Avx512 => self.x86(e),
            Isa::Aarch64 => self.neon(e),
        }
    }

    fn neon(&mut self, e: &Expr) -> Option<Value<'ctx>> {
        let (b, ty) = (self.b, e.ty());
        let register = |ty: Type| b.ty(ty.with_lanes(128 / u16::from(ty.bits)));
        let (name, overloads, args) = match (e.view(), ty.element()) {
            _ if ty.is_scalar() => return None,
            (
                (
                    Op::Intrinsic(it @ (Intrinsic::MulShiftRight | Intrinsic::RoundingMulShiftRight)),
                    [x, y, shift],
                ),
                Type::I16 | Type::I32,
            ) if shift.as_int() == Some((ty.bits - 1).into()) => {
                let name = if it == Intrinsic::MulShiftRight { "sqdmulh" } else { "sqrdmulh" };
                (name, vec![register(ty)], vec![x.clone(), y.clone()])
            }
            ((Op::Reduce(Reduction::Add), [products]), Type::I32 | Type::U32)
                if products.lanes() == 4 * ty.lanes && self.target().has("dotprod") =>
            {
                let [x, y] = factors(products)?;
                let both =
                    |name, byte| Some((name, vec![Expr::int(ty, 0), narrow(&x, byte)?, narrow(&y, byte)?]));
                let (name, args) = both("udot", Type::U8).or_else(|| both("sdot", Type::I8))?;
                (name, vec![register(ty), register(Type::U8)], args)
            }
            _ => return None,
        };
        Some(self.by_register(b.intrinsic(&format!("llvm.aarch64.neon.{name}"), &overloads), 16, ty, &args))
    }

    fn x86(&mut self, e: &Expr) -> Option<Value<'ctx>> {
        use Intrinsic::*;
        let (b, ty) = (self.b, e.ty());
        let has_ssse3 = self.target().isa != Isa::Sse2 || self.target().has("ssse3");
        Some(match (e.view(), ty.element()) {
            ((Op::Reduce(Reduction::Add), _), Type::I32 | Type::U32) => {
                self.dot_product(e, &Expr::int(ty, 0))?
            }
            _ if ty.is_scalar() => return None,
            ((Op::Add, [x, y]), Type::I32 | Type::U32) => self
                .dot_product(y, x)
                .or_else(|| self.dot_product(x, y))
                .or_else(|| self.two_products(x, y))?,
            // Without masks, LLVM would compare with zero and `and`.
            ((Op::Max, args @ [_, bound]), Type::F32)
                if self.target().isa != Isa::Avx512 && is_number(bound) =>
            {
                self.apply(MAXPS, ty, args)
            }
            // NaN and all that is too low convert to the least i32, and packing saturates that to zero.
            ((Op::Intrinsic(SaturatingCast), [x]), Type::U8 | Type::U16)
                if x.ty().element() == Type::F32 && self.target().isa != Isa::Avx512 =>
            {
                let (high, wide) = (Expr::int(x.ty(), ty.max_value()), Type::I32.with_lanes(ty.lanes));
                let whole = self.apply(CVTTPS2DQ, wide, &[high.lt(x).select(high, x.clone())]);
                b.cast(b.min(b.max(whole, b.int(wide, 0)), b.int(wide, ty.max_value() as i64)), ty)
            }
            ((Op::Intrinsic(RoundingShiftRight), [x, shift]), Type::I16) if has_ssse3 => {
                let shift = shift.as_int().filter(|shift| (1..16).contains(shift))?;
                self.apply(PMULHRSW, ty, &[x.clone(), Expr::int(ty, 1 << (15 - shift))])
            }
            ((Op::Intrinsic(RoundingHalvingAdd), args), Type::U8) => self.apply(PAVGB, ty, args),
            ((Op::Intrinsic(RoundingHalvingAdd), args), Type::U16) => self.apply(PAVGW, ty, args),
            ((Op::Intrinsic(MulShiftRight), [_, _, shift]), Type::I16 | Type::U16) => {
                let extra = shift.as_i64().filter(|shift| (16..32).contains(shift))? - 16;
                let high = self.apply(if ty.is_signed() { PMULHW } else { PMULHUW }, ty, &e.args()[..2]);
                b.shift_right(high, b.int(ty, extra))
            }
            ((Op::Intrinsic(RoundingMulShiftRight), [x, y, shift]), Type::I16)
                if has_ssse3 && shift.as_int() == Some(15) =>
            {
                let product = self.apply(PMULHRSW, ty, &e.args()[..2]);
                if [x, y].iter().any(|factor| factor.as_int().is_some_and(|value| value != ty.min_value())) {
                    return Some(product);
                }
                // The instruction gives the least value only when it overflows.
                let overflowed = b.compare(Op::Eq, product, b.int(ty, i16::MIN.into()));
                b.select(overflowed, b.int(ty, i16::MAX.into()), product)
            }
            _ => return None,
        })
    }

    /// `start + sum`, if `sum` adds up runs of narrow products.
    fn dot_product(&mut self, sum: &Expr, start: &Expr) -> Option<Value<'ctx>> {
        let (Op::Reduce(Reduction::Add), [products]) = sum.view() else { return None };
        let (ty, run) = (sum.ty(), products.lanes() / sum.lanes());
        let [x, y] = factors(products)?;
        let bytes = |x, y| Some([narrow(x, Type::U8)?, narrow(y, Type::I8)?]);
        let has_vnni = self.target().isa == Isa::Avx512 && self.target().has("avx512vnni");
        let (instruction, step, args) = match bytes(&x, &y).or_else(|| bytes(&y, &x)) {
            Some([x, y]) if has_vnni && run % 4 == 0 => {
                let first = if run == 4 { start.clone() } else { Expr::int(ty.with_lanes(x.lanes() / 4), 0) };
                (VPDPBUSD, 4, vec![first, x, y])
            }
            _ if run % 2 == 0 => (PMADDWD, 2, vec![narrow(&x, Type::I16)?, narrow(&y, Type::I16)?]),
            _ => return None,
        };
        let partial = self.apply(instruction, ty.with_lanes(products.lanes() / step), &args);
        if (step, run) == (4, 4) {
            return Some(partial);
        }
        let (b, run) = (self.b, run / step);
        let parts = match ty.lanes {
            1 if run > 1 => vec![b.reduce("add", partial)],
            lanes => (0..run).map(|first| b.slice(partial, first.into(), run.into(), lanes)).collect(),
        };
        Some(parts.into_iter().fold(self.value(start), |total, part| b.add(total, part)))
    }

    /// `x + y`, if `y` is a product of 16-bit values and `x` is one or ends in one.
    fn two_products(&mut self, x: &Expr, y: &Expr) -> Option<Value<'ctx>> {
        let words = |e: &Expr| {
            let [a, b] = factors(e).filter(|[_, b]| b.as_int() != Some(1))?;
            Some([narrow(&a, Type::I16)?, narrow(&b, Type::I16)?])
        };
        let (start, x) = match x.view() {
            (Op::Add, [start, last]) => (Some(start), last),
            _ => (None, x),
        };
        let ([a, b], [c, d]) = (words(x)?, words(y)?);
        let pair = self.apply(
            PMADDWD,
            x.ty(),
            &[[a, c], [b, d]].map(|[first, second]| side_by_side(&first, &second)),
        );
        Some(start.map_or(pair, |start| self.b.add(self.value(start), pair)))
    }

    /// Applies the narrowest form of `instruction` that covers `ty`, or else the widest.
    fn apply(&mut self, instruction: X86, ty: Type, args: &[Expr]) -> Value<'ctx> {
        let width =
            (ty.bytes() * usize::from(ty.lanes)).next_power_of_two().clamp(16, self.target().vector_bytes());
        let function =
            self.b.intrinsic(&format!("llvm.x86.{}", instruction[width.ilog2() as usize - 4]), &[]);
        self.by_register(function, width, ty, args)
    }

    /// Calls `function` on each `width` bytes of `args`, which have as many bytes as the result.
    fn by_register(
        &mut self,
        function: FunctionValue<'ctx>,
        width: usize,
        ty: Type,
        args: &[Expr],
    ) -> Value<'ctx> {
        let (b, args, bytes) = (self.b, self.values(args), ty.bytes() * usize::from(ty.lanes));
        let register = |position: usize| {
            let operand = |(arg, param): (&Value<'ctx>, Raw<'ctx>)| {
                let lanes = width / arg.ty.bytes();
                let piece = b.window(*arg, position * lanes, lanes as u16);
                built(b.llvm.build_bit_cast(piece.raw, param.get_type(), ""))
            };
            let raw =
                b.call(function, &args.iter().zip(function.get_param_iter()).map(operand).collect_vec());
            Value { raw, ty: ty.with_lanes((width / ty.bytes()) as u16) }
        };
        b.window(b.concat(&(0..bytes.div_ceil(width)).map(register).collect_vec()), 0, ty.lanes)
    }
}

/// The interleaving of two vectors, done before they are widened, and by one load where that can be.
fn side_by_side(first: &Expr, second: &Expr) -> Expr {
    let ty = first.ty().with_lanes(2 * first.lanes());
    match (first.view(), second.view()) {
        ((Op::Cast, [a]), (Op::Cast, [b])) if a.ty() == b.ty() => side_by_side(a, b).cast(ty),
        ((Op::Broadcast, [a]), (Op::Broadcast, [b])) => match (a.view(), b.view()) {
            ((Op::Cast, [a]), (Op::Cast, [b])) if a.ty() == b.ty() => {
                side_by_side(&a.broadcast(first.lanes()), &b.broadcast(first.lanes())).cast(ty)
            }
            ((Op::Load(buffer), [here]), (_, [next]))
                if a.op() == b.op()
                    && ty.bytes() <= 2
                    && !ty.is_bool()
                    && Linear::difference(next, here).as_constant() == Some(1) =>
            {
                let pair =
                    Expr::new(Op::Reinterpret, a.ty().widen(), [Expr::load(buffer, ty, here.ramp(1, 2))]);
                Expr::new(Op::Reinterpret, ty, [pair.broadcast(first.lanes())])
            }
            _ => Expr::join(Op::Interleave, &[first.clone(), second.clone()]),
        },
        _ => Expr::join(Op::Interleave, &[first.clone(), second.clone()]),
    }
}

/// Two expressions whose exact product is `e`, modulo its width. A plain value is itself times one.
fn factors(e: &Expr) -> Option<[Expr; 2]> {
    match e.view() {
        (Op::Mul | Op::Intrinsic(Intrinsic::WideningMul), [x, y]) => Some([x.clone(), y.clone()]),
        (Op::Cast, [inner]) if holds_all(e.ty(), inner.ty()) => match inner.view() {
            (Op::Intrinsic(Intrinsic::WideningMul), [x, y]) => Some([x.clone(), y.clone()]),
            _ => Some([inner.clone(), Expr::int(e.ty(), 1)]),
        },
        _ => None,
    }
}

/// `e` with lanes of the type `element`, if those certainly hold its values.
fn narrow(e: &Expr, element: Type) -> Option<Expr> {
    if let Some(value) = e.as_int() {
        return element.holds(value).then(|| Expr::int(element.with_lanes(e.lanes()), value));
    }
    match e.view() {
        _ if holds_all(element, e.ty()) => Some(e.cast(element)),
        (Op::Cast, [inner]) if holds_all(e.ty(), inner.ty()) => narrow(inner, element),
        (Op::Broadcast, [scalar]) => Some(narrow(scalar, element)?.broadcast(e.lanes())),
        _ => None,
    }
}

/// Whether the integer type `wide` has every value of `ty`.
fn holds_all(wide: Type, ty: Type) -> bool {
    ty.is_integer() && wide.holds(ty.min_value()) && wide.holds(ty.max_value())
}
