//! Loops, allocations, errors and the checks on arguments.

use std::sync::Arc;

use super::*;
use crate::codegen::{CodegenError, jit};
use crate::ir::{Allocation, Field, Memory, Message};
use crate::runtime::{Arguments, RunError};

fn load(buffer: &str, index: Expr) -> Expr {
    Expr::load(buffer.into(), Type::I32, index)
}

fn allocate(buffer: &str, extents: &[Expr], memory: Memory) -> Stmt {
    Stmt::Allocate(Allocation {
        is_kept: false,
        alias: None,
        buffer: buffer.into(),
        element: Type::I32,
        extents: extents.to_vec(),
        memory,
    })
}

/// What `body` leaves in `out`, which must be the same on one thread and on three.
fn run(body: Block, length: usize, params: [i64; 2]) -> Result<Vec<i32>, RunError> {
    let mut module = module(&[], &[("out".into(), Type::I32)], body);
    module.tables.push(("squares".into(), Arc::new(Buffer::from_slice(&[5], &[0, 1, 4, 9, 16]).unwrap())));
    let results = [1, 3].map(|threads| {
        let kernel = jit(&module, &options(&Target { threads, ..Target::host() }, false)).unwrap();
        let mut outputs = [zeros(Type::I32, length)];
        kernel.run(&Arguments { inputs: Vec::new(), params: ints(params) }, &mut outputs)?;
        Ok(outputs[0].as_slice().unwrap().to_vec())
    });
    results.into_iter().all_equal_value().unwrap()
}

#[test]
fn stores_make_loaded_values_stale() {
    let [first, second] = [0, 1].map(Expr::index);
    let twice = load("out", first.clone()) * 2;
    let bump = || store("out", first.clone(), &twice + 1);
    let body = vec![
        bump(),
        Stmt::Let { name: "early".into(), value: twice.clone() },
        for_loop("i", LoopKind::Serial, param("p"), vec![bump()]),
        store("out", second, twice.clone()),
        Stmt::If { condition: param("q").equals(0), then: vec![], otherwise: vec![bump()] },
        store("out", Expr::index(2), &twice + Expr::var("early")),
    ];
    assert_eq!(run(body.clone(), 3, [3, 1]).unwrap(), [31, 30, 64]);
    assert_eq!(run(body, 3, [-1, 0]).unwrap(), [1, 2, 4]);
}

#[test]
fn nested_parallel_loops_capture_what_they_use() {
    let [x, y, lanes] =
        [Expr::var("x"), Expr::var("y"), Expr::typed_var("lanes".into(), Type::I32.with_lanes(4))];
    let value = load("row", x.clone()).broadcast(4) + &lanes + Expr::field("out".into(), Field::Extent, 0);
    let inner = vec![store("out", dense((&y * 5 + &x) * 4, 4), value)];
    let outer = vec![
        allocate("row", &[param("q")], Memory::Auto),
        for_loop(
            "x",
            LoopKind::Serial,
            param("q"),
            vec![store("row", x.clone(), load("squares", x) + &y * 100)],
        ),
        Stmt::when(lanes.lt(3), vec![for_loop("x", LoopKind::Parallel, param("q"), inner)]),
    ];
    let body = vec![
        Stmt::Let { name: "lanes".into(), value: dense(Expr::index(0), 4) },
        for_loop("y", LoopKind::Parallel, param("p"), outer),
    ];
    let expected =
        (0..400).map(|i| if i % 4 < 3 { (i / 4 % 5_i32).pow(2) + i / 20 * 100 + i % 4 + 400 } else { 0 });
    assert_eq!(run(body, 400, [20, 5]).unwrap(), expected.collect_vec());
}

#[test]
fn allocations_of_every_kind_are_distinct() {
    let kinds = [
        (4, Memory::Register),
        (9000, Memory::Auto),
        (70_000, Memory::Stack),
        (4, Memory::Heap),
        (1 << 20, Memory::Stack),
    ];
    let mut body = Block::new();
    for ((size, memory), number) in kinds.into_iter().zip(0..) {
        let name = format!("b{number}");
        body.extend([
            allocate(&name, &[Expr::index(size)], memory),
            store(&*name, param("p"), Expr::index(number + 1)),
        ]);
    }
    for number in 0..5 {
        let name = format!("b{number}");
        body.push(Stmt::Prefetch { buffer: name.as_str().into(), index: Expr::index(-1000) });
        body.extend([
            store("out", Expr::index(number), load(&name, param("q"))),
            Stmt::Free { buffer: name.into() },
        ]);
    }
    assert_eq!(
        run(vec![for_loop("i", LoopKind::Serial, param("p"), body)], 5, [3, 3]).unwrap(),
        [1, 2, 3, 4, 5]
    );
}

#[test]
fn oversized_allocations_are_errors() {
    let body = vec![allocate("big", &[param("p"), param("p"), param("p"), param("q")], Memory::Auto)];
    let RunError(message) = run(body.clone(), 1, [1 << 30, 4]).unwrap_err();
    assert!(message.starts_with("`big` needs more than 2147483647 elements"), "{message}");
    assert!(run(body, 1, [1 << 30, 0]).is_ok());
}

#[test]
fn errors_leave_parallel_loops() {
    let message = Message::new("row ").then(&Expr::var("y"), " of ").then(&(param("p") * -1), " is bad");
    let row = vec![
        allocate("row", &[param("p")], Memory::Heap),
        Stmt::Assert { condition: Expr::var("y").differs(param("q")), message },
    ];
    let inner = for_loop("y", LoopKind::Parallel, param("p"), row);
    let body = vec![for_loop("c", LoopKind::Parallel, Expr::index(3), vec![inner])];
    assert_eq!(run(body.clone(), 1, [50, 37]), Err(RunError("row 37 of -50 is bad".into())));
    assert!(run(body, 1, [50, 50]).is_ok());
}

#[test]
fn atomic_stores_lose_no_update() {
    let update = |index: Expr, change: &dyn Fn(Expr) -> Expr| Stmt::Store {
        buffer: "out".into(),
        value: change(load("out", index.clone())),
        index,
        atomic: true,
    };
    let lanes = dense(Expr::var("i"), 4);
    let body = vec![
        update(Expr::index(0), &|old| old + 2),
        update(Expr::index(1), &|old| old.max(Expr::var("i"))),
        update(Expr::index(2), &|old| (old.cast(Type::F32) + 1.0).cast(Type::I32)),
        update(&lanes % 2 + 3, &|old| old + 1),
        Stmt::when(
            lanes.differs(Expr::var("i")),
            vec![update(Expr::index(5).broadcast(4), &|old| (old + 1) % 999_983)],
        ),
    ];
    let counts = run(vec![for_loop("i", LoopKind::Parallel, param("p"), body)], 6, [20_000, 0]).unwrap();
    assert_eq!(counts, [40_000, 19_999, 20_000, 40_000, 40_000, 60_000]);
}

#[test]
fn wrong_arguments_are_named() {
    let mut module = module(
        &[("photo".into(), Type::U8)],
        &[("a.0".into(), Type::F32), ("a.1".into(), Type::F32)],
        vec![],
    );
    module.outputs.iter_mut().for_each(|output| output.name = "a".into());
    let kernel = jit(&module, &Options::default()).unwrap();
    let error = |inputs: &[Buffer], params, lengths: [usize; 2]| {
        let mut outputs = lengths.map(|length| zeros(Type::F32, length));
        kernel.run(&Arguments { inputs: inputs.to_vec(), params }, &mut outputs).unwrap_err().0
    };
    let (photo, flat) = ([zeros(Type::U8, 1)], [Buffer::new(Type::U8, &[]).unwrap()]);
    let messages = [
        error(&[], ints([0, 0]), [1, 1]),
        error(&[zeros(Type::I8, 1)], ints([0, 0]), [1, 1]),
        error(&flat, ints([0, 0]), [1, 1]),
        error(&photo, ints([0, 0]), [1, 2]),
        error(&photo, ints([0]), [1, 1]),
        error(&photo, ints([0, 1 << 31]), [1, 1]),
    ];
    let expected = [
        "the pipeline has 1 input (`photo`), but was given 0",
        "the input `photo` has u8 elements, but was given i8",
        "the input `photo` is 1-dimensional, but was given a 0-dimensional buffer",
        "the output `a` is a tuple, so all of its buffers must have one shape",
        "the pipeline has 2 parameters (`p`, `q`), but was given 1",
        "the parameter `q` has type i32, so it takes an integer from -2147483648 to 2147483647, not 2147483648",
    ];
    assert_eq!(messages, expected);
}

#[test]
fn unbound_names_are_reported() {
    let module =
        module(&[], &[("out".into(), Type::I32)], vec![store("out", Expr::var("lost"), Expr::index(1))]);
    assert!(
        matches!(jit(&module, &Options::default()), Err(CodegenError::Malformed(what)) if what.contains("`lost`"))
    );
}

#[test]
fn large_modules_link_from_several_objects() {
    let stage = |number: i64| {
        let start = load("out", Expr::var("x")) + load("squares", Expr::var("x"));
        let value = (0..200).fold(start, |value, step| (value ^ step) + number);
        for_loop("x", LoopKind::Parallel, param("p"), vec![store("out", Expr::var("x"), value)])
    };
    let expected = (0..5)
        .map(|x| (0..4).fold(0, |old, number| (0..200).fold(old + x * x, |v, step| (v ^ step) + number)));
    assert_eq!(run((0..4).map(stage).collect(), 5, [5, 0]).unwrap(), expected.collect_vec());
}
