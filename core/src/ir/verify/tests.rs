use std::sync::Arc;

use itertools::Itertools;

use super::*;
use crate::ir::{Allocation, Block, Buffer, BufferArgument, Field, Memory, Message, Partition, Reduction};
use crate::pipeline::typed::{self, Number};

/// Has the input `in`, the table `table`, the output `out`, all of `u8`, and the `f32` parameter `gain`.
fn module(body: Block) -> Module {
    let argument = |name: &str| BufferArgument {
        buffer: name.into(),
        name: name.into(),
        element: Type::U8,
        dimensions: 1,
    };
    Module {
        inputs: vec![argument("in")],
        params: vec![("gain".into(), Type::F32)],
        outputs: vec![argument("out")],
        tables: vec![("table".into(), Arc::new(Buffer::new(Type::U8, &[]).unwrap()))],
        body,
        ..Module::default()
    }
}

fn bind(name: &str, value: Expr) -> Stmt {
    Stmt::Let { name: name.into(), value }
}

fn repeat(var: &str, extent: Expr, kind: LoopKind, body: Block) -> Stmt {
    Stmt::For(Loop {
        var: var.into(),
        min: Expr::index(0),
        extent,
        kind,
        partition: Partition::Auto,
        reduces: false,
        body,
    })
}

fn serial(var: &str, body: Block) -> Stmt {
    repeat(var, Expr::index(4), LoopKind::Serial, body)
}

fn allocate(buffer: &str, extent: Expr) -> Stmt {
    Stmt::Allocate(Allocation {
        is_kept: false,
        alias: None,
        buffer: buffer.into(),
        element: Type::U8,
        extents: vec![extent],
        memory: Memory::Auto,
    })
}

fn free(buffer: &str) -> Stmt {
    Stmt::Free { buffer: buffer.into() }
}

fn load(buffer: &str) -> Expr {
    Expr::load(buffer.into(), Type::U8, Expr::index(0))
}

fn store(buffer: &str, index: Expr, value: Expr) -> Stmt {
    Stmt::Store { buffer: buffer.into(), index, value, atomic: false }
}

fn provide(coordinate: Expr) -> Stmt {
    Stmt::Provide {
        func: "f".into(),
        element: 0,
        coordinates: vec![coordinate],
        value: Expr::index(0),
        atomic: false,
    }
}

fn assert_only_fault(result: Result<(), Vec<Fault>>, expected: &str) {
    let faults = result.expect_err(expected);
    assert!(faults.len() == 1 && faults[0].to_string().contains(expected), "{expected}: {faults:?}");
}

#[test]
fn a_sound_module_passes() {
    let lanes = Expr::var("x").ramp(1, 4);
    let copy = || store("scratch", lanes.clone(), Expr::load("in".into(), Type::U8, lanes.clone()));
    let body = vec![
        allocate("scratch", Expr::field("out".into(), Field::Extent, 0)),
        serial("x", vec![Stmt::when(lanes.lt(3), vec![copy()])]),
        serial("x", vec![copy()]),
        bind("x", Expr::param("gain".into(), Type::F32)),
        store("out", Expr::index(0), load("scratch") + load("table")),
        free("scratch"),
    ];
    assert_eq!(verify_lowered(&module(body)), Ok(()));
}

#[test]
fn each_broken_statement_is_reported() {
    let (zero, byte, x) = (|| Expr::index(0), || load("in"), || Expr::var("x"));
    let mask = || zero().ramp(1, 4).lt(2);
    let branch = |condition, otherwise| Stmt::If { condition, then: vec![], otherwise };
    let check = |condition, message| Stmt::Assert { condition, message };
    for (body, expected) in [
        (vec![bind("y", x())], "the variable `x` is not in scope"),
        (vec![bind("x", x())], "the variable `x` is not in scope"),
        (vec![serial("x", vec![bind("y", x() + 1)]), bind("y", x() + 1)], "the variable `x` is not in scope"),
        (vec![repeat("x", x(), LoopKind::Serial, vec![])], "the variable `x` is not in scope"),
        (vec![bind("x", zero()), serial("x", vec![])], "the variable `x` is declared where"),
        (vec![bind("x", zero()), bind("x", zero())], "the variable `x` is declared where"),
        (vec![allocate("out", zero())], "the buffer `out` is declared where"),
        (vec![serial("x", vec![bind("y", x())]), bind("x", byte()), bind("y", x())], "as u8 and used as i32"),
        (vec![bind("y", Expr::param("loss".into(), Type::F32))], "the parameter `loss` is not in scope"),
        (vec![bind("y", Expr::param("gain".into(), Type::F64))], "as f32 and used as f64"),
        (vec![bind("y", Expr::field("in".into(), Field::Min, 1))], "`in.min.1` is not a field"),
        (vec![bind("y", Expr::field("table".into(), Field::Min, 0))], "`table.min.0` is not a field"),
        (vec![bind("y", load("a"))], "the buffer `a` is not in scope"),
        (vec![serial("x", vec![allocate("a", zero())]), store("a", zero(), byte())], "`a` is not in scope"),
        (vec![Stmt::Prefetch { buffer: "a".into(), index: zero() }], "the buffer `a` is not in scope"),
        (vec![Stmt::Prefetch { buffer: "in".into(), index: byte() }], "index of a prefetch must be i32"),
        (vec![bind("y", Expr::load("in".into(), Type::I8, zero()))], "as u8 and used as i8"),
        (vec![store("out", zero(), zero())], "as u8 and used as i32"),
        (vec![store("in", zero(), byte())], "`in` is an input or a table"),
        (vec![store("table", zero(), byte())], "`table` is an input or a table"),
        (vec![store("out", zero(), byte().broadcast(4))], "index of a store must be i32x4"),
        (
            vec![allocate("a", zero()), bind("y", load("a")), free("a"), bind("z", load("a"))],
            "after it is freed",
        ),
        (vec![allocate("a", zero()), free("a"), free("a")], "after it is freed"),
        (vec![allocate("a", zero()), serial("x", vec![free("a")])], "did not allocate it"),
        (vec![free("out")], "did not allocate it"),
        (vec![allocate("a", byte())], "extent of an allocation must be i32"),
        (vec![repeat("x", zero().broadcast(2), LoopKind::Serial, vec![])], "extent of a loop must be i32"),
        (vec![branch(zero(), vec![])], "a condition must be bool"),
        (vec![branch(mask(), vec![bind("y", zero())])], "has an `else`"),
        (vec![check(zero(), Message::new("no"))], "an assertion must be bool"),
        (vec![check(Expr::bool(true), Message::new("no").then(&mask(), ""))], "one scalar integer"),
        (vec![provide(byte())], "a coordinate must be i32"),
    ] {
        assert_only_fault(verify(&module(body)), expected);
    }
}

#[test]
fn each_ill_typed_node_is_reported() {
    let (index, byte, float) = (Expr::index(1), load("in"), Expr::int(Type::F32, 1));
    let (vector, long) = (index.broadcast(4), Expr::int(Type::I64, 1));
    let node = |op, ty, args: &[&Expr]| Expr::new(op, ty, args.iter().copied().cloned());
    let call = |intrinsic, ty, args: &[&Expr]| node(Op::Intrinsic(intrinsic), ty, args);
    for (e, expected) in [
        (node(Op::Add, Type::I32, &[&index, &byte]), "operands of one type"),
        (node(Op::Add, vector.ty(), &[&vector, &index]), "operands of one type"),
        (node(Op::Add, Type::I32, &[&index]), "another number of operands"),
        (node(Op::Lt, Type::I32, &[&index, &index]), "the result type"),
        (node(Op::And, Type::I32, &[&index, &index]), "bool operands"),
        (node(Op::Select, Type::I32, &[&index, &index, &index]), "a bool condition"),
        (node(Op::Select, Type::I32, &[&vector.lt(0), &index, &index]), "one lane per value"),
        (node(Op::Const(256), Type::U8, &[]), "bits that fit"),
        (node(Op::Const(0), vector.ty(), &[]), "a scalar type"),
        (node(Op::Cast, Type::U8, &[&vector]), "as many lanes"),
        (node(Op::Cast, Type::U8.with_bits(7), &[&index]), "a type that exists"),
        (node(Op::Reinterpret, Type::F64, &[&index]), "the width and lanes"),
        (node(Op::Load("in".into()), Type::U8, &[&vector]), "an i32 position per lane"),
        (node(Op::Ramp, vector.ty(), &[&index, &byte]), "scalar operands"),
        (node(Op::Broadcast, vector.ty(), &[&vector]), "scalar operands"),
        (vector.slice(1, 2, 3), "lanes that its operand has"),
        (vector.slice(1, -1, 3), "lanes that its operand has"),
        (node(Op::Interleave, vector.ty(), &[&vector, &vector]), "the result type"),
        (vector.reduce(Reduction::Add, 3), "lanes that divide"),
        (vector.reduce(Reduction::And, 1), "bool operands"),
        (call(Intrinsic::Sqrt, Type::I32, &[&index]), "float operands"),
        (call(Intrinsic::BitAnd, Type::F32, &[&float, &float]), "integer operands"),
        (call(Intrinsic::ShiftLeft, Type::U8, &[&byte, &index]), "operands of one width"),
        (call(Intrinsic::Abs, Type::I32, &[&index]), "the result type"),
        (call(Intrinsic::WideningAdd, Type::I64, &[&long, &long]), "fewer than 64 bits"),
        (call(Intrinsic::WidenRightAdd, Type::I32, &[&index, &byte]), "twice as wide"),
        (call(Intrinsic::Lerp, Type::U8, &[&byte, &byte, &index]), "an unsigned or float weight"),
        (call(Intrinsic::Mux, Type::U8, &[&float, &byte]), "an integer index"),
        (call(Intrinsic::MulShiftRight, Type::I32, &[&index, &index, &index]), "an unsigned amount"),
    ] {
        assert_only_fault(verify(&module(vec![bind("y", e)])), expected);
    }
}

#[test]
fn what_lowering_removes_is_allowed_until_the_end() {
    for stmt in [
        provide(Expr::index(0)),
        bind("y", Expr::call("f".into(), 0, Type::U8, [])),
        bind("y", Expr::intrinsic(Intrinsic::Undef, Type::U8, [])),
        repeat("x", Expr::index(4), LoopKind::Vectorized, vec![]),
        repeat("x", Expr::index(4), LoopKind::Unrolled, vec![]),
    ] {
        let module = module(vec![stmt]);
        assert_eq!(verify(&module), Ok(()));
        assert_only_fault(verify_lowered(&module), "is left after lowering");
    }
}

#[test]
fn shared_nodes_are_checked_once() {
    let doubled = (0..20_000).fold(Expr::var("x"), |e, _| &e + &e);
    let uses = (0..20_000).map(|number| bind(&format!("y{number}"), doubled.clone()));
    assert_eq!(verify(&module(vec![serial("x", uses.collect())])), Ok(()));
}

#[test]
fn whatever_the_language_builds_is_well_typed() {
    for (&intrinsic, count) in Intrinsic::ALL.iter().cartesian_product(1..=3) {
        for types in std::iter::repeat_n(Type::SCALARS, count).multi_cartesian_product() {
            let args = types.iter().map(|&ty| Number::from(Expr::typed_var("a".into(), ty))).collect_vec();
            if let Ok(e) = typed::intrinsic(intrinsic, &args) {
                assert_eq!(e.check_node(), Ok(()), "{e} of {types:?}");
            }
        }
    }
}
