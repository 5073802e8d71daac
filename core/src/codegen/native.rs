//! Instructions of one target that LLVM does not find reliably from generic IR.

use inkwell::values::FunctionValue;
use itertools::Itertools;

use super::builder::{Raw, Value, built};
use super::emitter::Emitter;
use super::expr::is_number;
use crate::analysis::Linear;
use crate::ir::{Expr, Intrinsic, Op, Reduction, Type};
use crate::policy::products_at_once;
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
            ((Op::Add, _), Type::I32 | Type::U32) => return self.sum_of_products(e),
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
                .or_else(|| self.sum_of_products(e))?,
            // Without masks, LLVM would compare with zero and `and`.
            ((Op::Max, args @ [_, bound]), Type::F32)
                if self.target().isa != Isa::Avx512 && is_number(bound) =>
            {
                self.apply(MAXPS, ty, args)
            }
            // NaN and all that is too low convert to the least i32, and packing saturates that to zero.
            ((Op::Intrinsic(SaturatingCast), [x]), Type::U8 | Type::U16) if x.ty().element() == Type::F32 => {
                let (high, wide) = (Expr::int(x.ty(), ty.max_value()), Type::I32.with_lanes(ty.lanes));
                let capped = high.lt(x).select(high, x.clone());
                if self.target().isa == Isa::Avx512 {
                    return ty.lanes.is_multiple_of(32).then(|| self.pack_floats(&capped, ty));
                }
                let whole = self.apply(CVTTPS2DQ, wide, &[capped]);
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

    /// Floats that are not too high for `ty`, by AVX-512's packs. LLVM would narrow each register by itself.
    fn pack_floats(&mut self, floats: &Expr, ty: Type) -> Value<'ctx> {
        let (b, floats, words) = (self.b, self.value(floats), Type::I32.with_lanes(16));
        let call = |name: &str, ty: Type, args: &[Value<'ctx>]| {
            let function = b.intrinsic(&format!("llvm.x86.avx512.{name}.512"), &[]);
            Value { raw: b.call(function, &args.iter().map(|arg| arg.raw).collect_vec()), ty }
        };
        let convert = |start: usize| {
            let [unused, all_lanes, usual_rounding] =
                [b.int(words, 0), b.int(Type::I16, -1), b.int(Type::I32, 4)];
            call("mask.cvttps2dq", words, &[b.window(floats, start, 16), unused, all_lanes, usual_rounding])
        };
        let mut parts = (0..ty.lanes.into()).step_by(16).map(convert).collect_vec();
        for (name, packed) in [("packusdw", Type::U16.with_lanes(32)), ("packuswb", Type::U8.with_lanes(64))]
        {
            if packed.bits >= ty.bits && parts.len().is_multiple_of(2) {
                parts = parts.chunks(2).map(|pair| call(name, packed, pair)).collect();
            }
        }
        // A pack works within each quarter of its registers.
        let in_order = |part: &Value<'ctx>| {
            let lanes = usize::from(part.ty.lanes);
            b.shuffle(*part, (0..lanes).map(|lane| lane % 16 / 4 * (lanes / 4) + lane / 16 * 4 + lane % 4))
        };
        b.cast(b.concat(&parts.iter().map(in_order).collect_vec()), ty)
    }

    /// `start + sum`, if `sum` adds up runs of narrow products.
    fn dot_product(&mut self, sum: &Expr, start: &Expr) -> Option<Value<'ctx>> {
        let (Op::Reduce(Reduction::Add), [products]) = sum.view() else { return None };
        let (ty, run) = (sum.ty(), products.lanes() / sum.lanes());
        let [x, y] = factors(products)?;
        let bytes = |x, y| Some([narrow(x, Type::U8)?, narrow(y, Type::I8)?]);
        let has_vnni = products_at_once(self.target(), [Type::U8, Type::I8]) == 4;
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

    /// A sum that ends in as many narrow products as one instruction takes, as the unrolled steps of a reduction do.
    fn sum_of_products(&mut self, sum: &Expr) -> Option<Value<'ctx>> {
        use Type as T;
        let kinds = [[T::U8, T::I8], [T::I8, T::U8], [T::U8, T::U8], [T::I8, T::I8], [T::I16, T::I16]];
        let (b, ty) = (self.b, sum.ty());
        let (types, (start, sides)) = kinds.into_iter().find_map(|types| {
            let count = products_at_once(self.target(), types) as usize;
            let fills_lane = count * types[0].bytes() == ty.bytes();
            Some((types, fills_lane.then(|| last_products(sum, count, types))??))
        })?;
        let first = start.cloned().unwrap_or_else(|| Expr::int(ty, 0));
        // A mask is for every load of its width, and would turn off terms where it means to turn off lanes.
        let may_load = self.masks.iter().all(|mask| usize::from(mask.lanes()) != sides[0].len());
        let [x, y] = sides.map(|side| side_by_side(&side, may_load));
        Some(match types {
            [T::I16, _] => b.add(self.apply(PMADDWD, ty, &[x, y]), self.value(&first)),
            [T::U8, T::I8] => self.apply(VPDPBUSD, ty, &[first, x, y]),
            [T::I8, T::U8] => self.apply(VPDPBUSD, ty, &[first, y, x]),
            [byte, _] => {
                let name = format!("llvm.aarch64.neon.{}dot", if byte.is_signed() { "s" } else { "u" });
                let registers = [b.ty(ty.with_lanes(4)), b.ty(byte.with_lanes(16))];
                self.by_register(b.intrinsic(&name, &registers), 16, ty, &[first, x, y])
            }
        })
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

/// If the last `count` terms of `sum` are products of such `types`: the rest of it, and each factor's terms.
fn last_products(sum: &Expr, count: usize, types: [Type; 2]) -> Option<(Option<&Expr>, [Vec<Expr>; 2])> {
    let (mut rest, mut sides) = (Some(sum), [Vec::new(), Vec::new()]);
    for _ in 0..count {
        let term;
        (rest, term) = match rest?.view() {
            (Op::Add, [rest, last]) => (Some(rest), last),
            _ => (None, rest?),
        };
        let factors = factors(term).filter(|[_, y]| y.as_int() != Some(1))?;
        for ((side, factor), ty) in sides.iter_mut().zip(factors).zip(types) {
            side.insert(0, narrow(&factor, ty)?);
        }
    }
    Some((rest, sides))
}

/// The interleaving of `vectors`, done before they are widened. If it `may_load`, adjacent scalars come in one load.
fn side_by_side(vectors: &[Expr], may_load: bool) -> Expr {
    let (first, count) = (&vectors[0], vectors.len() as u16);
    let ty = first.ty().with_lanes(count * first.lanes());
    let operands = |op: Op, all: &[Expr]| {
        let each = all.iter().map(|it| (it.op() == op).then(|| it.args()[0].clone()));
        each.collect::<Option<Vec<_>>>().filter(|all| all.iter().map(Expr::ty).all_equal())
    };
    if let Some(narrow) = operands(Op::Cast, vectors) {
        return side_by_side(&narrow, may_load).cast(ty);
    }
    let scalars = operands(Op::Broadcast, vectors).unwrap_or_default();
    if let Some(narrow) = operands(Op::Cast, &scalars).filter(|all| !all.is_empty()) {
        return side_by_side(&narrow.iter().map(|it| it.broadcast(first.lanes())).collect_vec(), may_load)
            .cast(ty);
    }
    if let Some(load @ Op::Load(buffer)) = scalars.first().map(Expr::op)
        && let Some(places) = operands(load, &scalars)
        && may_load
        && !ty.is_bool()
        && ty.bytes() * vectors.len() <= 4
        && places
            .iter()
            .zip(0..)
            .all(|(it, step)| Linear::difference(it, &places[0]).as_constant() == Some(step))
    {
        let word = Type::U32.with_bits(count as u8 * ty.bits);
        let all = Expr::new(Op::Reinterpret, word, [Expr::load(buffer, ty, places[0].ramp(1, count))]);
        return Expr::new(Op::Reinterpret, ty, [all.broadcast(first.lanes())]);
    }
    Expr::join(Op::Interleave, vectors)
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
