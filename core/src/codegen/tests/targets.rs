//! The instructions that each target gets.

use super::*;
use crate::codegen::{CodegenError, assembly, jit, llvm_ir, object};
use crate::ir::{Allocation, Intrinsic, Intrinsic::*, Memory, Reduction};

/// A loop that stores `value`, which may load from `a` and `b` at the variable `x`.
fn storing(value: Expr, element: Type) -> Module {
    let stmt = store("out", dense(Expr::var("x") * i64::from(value.lanes()), value.lanes()), value.clone());
    let body = vec![for_loop("x", LoopKind::Serial, param("p"), vec![stmt])];
    module(&[("a".into(), element), ("b".into(), element)], &[("out".into(), value.ty().element())], body)
}

fn operands(ty: Type) -> [Expr; 2] {
    let index = dense(Expr::var("x") * i64::from(ty.lanes), ty.lanes);
    ["a", "b"].map(|name| Expr::load(name.into(), ty.element(), index.clone()))
}

fn text(module: &Module, isa: Isa) -> String {
    assembly(module, &options(&Target::generic(isa), false)).unwrap()
}

#[test]
fn each_target_uses_its_full_width() {
    let [a, b] = operands(Type::F32.with_lanes(16));
    let module = storing(&a * b + &a, Type::F32);
    for (isa, instruction, register) in
        [(Isa::Avx512, "vfmadd", "zmm"), (Isa::Avx2, "vfmadd", "ymm"), (Isa::Aarch64, "fmla", ".4s")]
    {
        let text = text(&module, isa);
        assert!(text.lines().any(|line| line.contains(instruction) && line.contains(register)), "{text}");
    }
}

#[test]
fn foreign_code_assembles_but_does_not_run() {
    let (isa, elf_machine) =
        if cfg!(target_arch = "aarch64") { (Isa::Avx2, 62) } else { (Isa::Aarch64, 183) };
    let options = options(&Target::generic(isa), false);
    let clamped = dense(Expr::var("x"), 16).clamp(0, param("q"));
    let value = Expr::load("a".into(), Type::U8, clamped).cast(Type::F32);
    let module = storing(Expr::intrinsic(Exp, value.ty(), [value]), Type::U8);
    let (object, _) = object(&module, &options, "entry").unwrap();
    assert_eq!((&object[1..4], object[18]), (&b"ELF"[..], elf_machine));
    assert!(matches!(jit(&module, &options), Err(CodegenError::ForeignTarget(_))));
}

#[test]
fn narrow_arithmetic_has_its_own_instructions() {
    let binary = |intrinsic: Intrinsic, ty: Type| {
        let [a, b] = operands(ty.with_lanes(64));
        (a.binary(Op::Intrinsic(intrinsic), b), ty)
    };
    let scaled = |intrinsic, ty: Type, shift| {
        let [a, b] = operands(ty.with_lanes(32));
        (Expr::intrinsic(intrinsic, a.ty(), [a, b, Expr::int(Type::U16.with_lanes(32), shift)]), ty)
    };
    let [a, b] = operands(Type::I16.with_lanes(32));
    let products = Expr::intrinsic(WideningMul, a.ty().widen(), [a.clone(), b]);
    let cases = [
        (binary(RoundingHalvingAdd, Type::U8), "vpavgb", "urhadd"),
        (binary(SaturatingAdd, Type::U8), "vpaddusb", "uqadd"),
        (binary(SaturatingSub, Type::I16), "vpsubsw", "sqsub"),
        (binary(Absd, Type::U8), "vpmaxub", "uabd"),
        (scaled(MulShiftRight, Type::U16, 16), "vpmulhuw", "umull"),
        (scaled(RoundingMulShiftRight, Type::I16, 15), "vpmulhrsw", "sqrdmulh"),
        ((products.reduce(Reduction::Add, 16), Type::I16), "vpmaddwd", "smull"),
        ((Expr::intrinsic(SaturatingCast, Type::U8.with_lanes(32), [a.clone()]), Type::I16), "us", "sqxtun"),
        ((&a / 3, Type::I16), "vpmulh", "mull"),
    ];
    for ((value, element), x86, arm) in cases {
        let module = storing(value, element);
        for (isa, instruction) in [(Isa::Avx2, x86), (Isa::Avx512, x86), (Isa::Aarch64, arm)] {
            let text = text(&module, isa);
            let mut mnemonics = text.lines().filter_map(|line| line.strip_prefix('\t')?.split('\t').next());
            assert!(
                mnemonics.any(|it| it.contains(instruction) && !it.starts_with("push")),
                "no {instruction} in {text}"
            );
        }
    }
}

#[test]
fn register_tiles_leave_no_memory() {
    let [a, b] = operands(Type::F32.with_lanes(16));
    let rows = [0, 16].map(|start| dense(Expr::index(start), 16));
    let tile = |row: &Expr| Expr::load("tile".into(), Type::F32, row.clone());
    let extents = vec![Expr::index(32)];
    let mut body = vec![Stmt::Allocate(Allocation {
        is_kept: false,
        alias: None,
        buffer: "tile".into(),
        element: Type::F32,
        extents,
        memory: Memory::Auto,
    })];
    body.extend(rows.iter().map(|row| store("tile", row.clone(), Expr::int(a.ty(), 0))));
    let updates =
        rows.iter().zip([a, b]).map(|(row, term)| store("tile", row.clone(), tile(row) + term)).collect();
    body.push(for_loop("x", LoopKind::Serial, param("p"), updates));
    body.extend(rows.iter().map(|row| store("out", row.clone(), tile(row))));
    let module =
        module(&[("a".into(), Type::F32), ("b".into(), Type::F32)], &[("out".into(), Type::F32)], body);
    let ir = llvm_ir(&module, &Options::default()).unwrap();
    assert!(!ir.contains("alloca") && ir.contains("phi <16 x float>"), "{ir}");
}

#[test]
fn byte_dot_products_use_the_extensions() {
    let [a, b] = operands(Type::U8.with_lanes(64));
    let cases =
        [(Isa::Avx512, "avx512vnni", b.cast(Type::I8), "vpdpbusd"), (Isa::Aarch64, "dotprod", b, "udot")];
    for (isa, feature, b, instruction) in cases {
        let sums = (a.cast(Type::I32) * b.cast(Type::I32)).reduce(Reduction::Add, 16);
        let target = Target { features: vec![feature.into()], ..Target::generic(isa) };
        let text = assembly(&storing(sums, Type::U8), &options(&target, false)).unwrap();
        assert!(text.contains(instruction), "{text}");
    }
}

#[test]
fn the_taps_of_a_downsampling_need_no_scalar_shifts() {
    for (stride, taps) in [(2, 3), (2, 5), (3, 7)] {
        let tap = |tap: i64| Expr::load("a".into(), Type::U8, (param("p") + tap).ramp(stride, 32));
        let sum = (0..taps).map(tap).reduce(|a, b| a + b).unwrap();
        let ir = llvm_ir(&storing(sum, Type::U8), &Options::default()).unwrap();
        assert!(!ir.contains("lshr i"), "{ir}");
    }
}
