//! Every shape of index, with and without a mask, between pages that may not be touched.

use std::ffi::c_int;

use super::*;
use crate::codegen::{assembly, jit};
use crate::runtime::Arguments;

/// A multiple of the page size on every system.
const PAGE: usize = 64 << 10;

unsafe extern "C" {
    fn mprotect(address: *const u8, bytes: usize, protection: c_int) -> c_int;
}

/// The offsets of the elements in one page of `buffer` that has a whole page on each side.
fn window(buffer: &Buffer) -> std::ops::Range<usize> {
    let (start, size) = (buffer.bytes().as_ptr().align_offset(PAGE) + PAGE, buffer.element().bytes());
    start / size..(start + PAGE) / size
}

/// Runs `body` while any access next to the [`window`] of `buffer` kills the process.
fn fenced<T>(buffer: &Buffer, body: impl FnOnce() -> T) -> T {
    let start = buffer.bytes()[window(buffer).start * buffer.element().bytes()..].as_ptr();
    let protect = |protection| {
        for page in [start.wrapping_sub(PAGE), start.wrapping_add(PAGE)] {
            // SAFETY: both pages are inside the buffer, and are opened again before it is freed.
            assert_eq!(unsafe { mprotect(page, PAGE, protection) }, 0);
        }
    };
    let (none, read_write) = (0, 3);
    protect(none);
    let result = body();
    protect(read_write);
    result
}

/// Indices in terms of the parameter `p`.
fn shapes(lanes: u16) -> Vec<Expr> {
    let (p, n) = (param("p"), i64::from(lanes));
    let ramp = |stride: i64| p.ramp(stride, lanes);
    let mut shapes = [1, -1, 2, 3, 4, -2, 8, 17, 0].map(ramp).to_vec();
    shapes.extend([p.broadcast(lanes), p.ramp(&p, lanes), ramp(1) * ramp(3) % 23]);
    shapes.extend([
        ramp(1).clamp(2, n),
        ramp(1).min(3),
        (ramp(1) - 1).max(0) + &p,
        ramp(2).clamp(1, n),
        ramp(1).clamp(4, 2),
    ]);
    shapes.extend([
        ramp(1) / 2,
        ramp(1) / 3,
        ramp(1) / 8,
        ramp(1) / 2 * 2,
        ramp(1) / 4 * &p,
        dense(&p * 2 + 1, lanes) / 2,
        (ramp(1) / 2).clamp(1, n / 3),
    ]);
    shapes.extend([
        ramp(1).clamp(0, n) * 3,
        (ramp(1).clamp(-2, n) / 2),
        (ramp(1) - n / 2).max(Expr::index(n / 2).broadcast(lanes) - ramp(1)),
    ]);
    if lanes.is_multiple_of(2) {
        let halves = [dense(p.clone(), lanes / 2), (&p + 2).ramp(2, lanes / 2)];
        shapes.extend([Op::Concat, Op::Interleave].map(|op| Expr::join(op, &halves)));
    }
    shapes
}

/// For each shape, a branch on the parameter `q` that accesses the buffer at that shape plus `shift`.
fn accesses(ty: Type, masked: bool) -> Module {
    let (element, all) = (ty.element(), dense(Expr::index(0), ty.lanes));
    let branch = |(shape, number): (Expr, i64)| {
        let index = shape + param("shift");
        let body = vec![
            store("loaded", all.clone(), Expr::load("source".into(), element, index.clone())),
            store("stored", index - param("shift") + 1024, Expr::load("values".into(), element, all.clone())),
        ];
        let mask = Expr::load("mask".into(), Type::BOOL, all.clone());
        Stmt::when(param("q").equals(number), if masked { vec![Stmt::when(mask, body)] } else { body })
    };
    let inputs = [("source".into(), element), ("values".into(), element), ("mask".into(), Type::BOOL)];
    let outputs = [("loaded".into(), element), ("stored".into(), element)];
    let mut module = module(&inputs, &outputs, shapes(ty.lanes).into_iter().zip(0..).map(branch).collect());
    module.params.push(("shift".into(), Type::I32));
    module
}

fn check(target: &Target, ty: Type, masked: bool) {
    let (element, lanes) = (ty.element(), usize::from(ty.lanes));
    let kernel = jit(&accesses(ty, masked), &options(target, true)).unwrap();
    let mut source = zeros(element, 4 * PAGE / element.bytes());
    let (window, pattern) = (window(&source), random_buffer(element, 1201, 1));
    let edges = window.clone().take(pattern.len()).chain(window.clone().rev().take(pattern.len()));
    edges.for_each(|offset| source.set(offset, pattern.get(offset % pattern.len())));
    let values = random_buffer(element, lanes, 2);
    let mut arguments =
        Arguments { inputs: vec![source, values, zeros(Type::BOOL, lanes)], params: Vec::new() };
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for ((shape, number), p) in shapes(ty.lanes).iter().zip(0..).cartesian_product([-7, -1, 0, 1, 2, 9]) {
        let indices = (0..lanes)
            .map(|i| lane(shape, i, &|_, _| Scalar::Int(p.into())).unwrap().to_i128() as i64)
            .collect_vec();
        let (from, to) = (rng.random_range(0..lanes), rng.random_range(0..2 * lanes));
        let on =
            (0..lanes).filter(|&i| !masked || p == 0 || (from..=to).contains(&i) && i != 3).collect_vec();
        (0..lanes).for_each(|i| arguments.inputs[2].set(i, Scalar::Int(on.contains(&i).into())));
        let (least, most) = on.iter().map(|&i| indices[i]).minmax().into_option().unwrap_or_default();
        for shift in [window.start as i64 - least, window.end as i64 - 1 - most] {
            let mut expected = [zeros(element, lanes), zeros(element, 2400)];
            let mut actual = expected.clone();
            for &i in &on {
                expected[0].set(i, arguments.inputs[0].get((indices[i] + shift) as usize));
                expected[1].set((indices[i] + 1024) as usize, arguments.inputs[1].get(i));
            }
            arguments.params = ints([p, number, shift]);
            fenced(&arguments.inputs[0], || kernel.run(&arguments, &mut actual)).unwrap();
            assert_eq!(actual, expected, "{ty} at {shape} with p = {p}, lanes {on:?}, on {}", target.cpu);
        }
    }
}

#[test]
fn accesses_touch_their_own_elements_alone() {
    let types =
        [(Type::U8, 64), (Type::I16, 16), (Type::F32, 16), (Type::U32, 7), (Type::I64, 4), (Type::BOOL, 12)];
    for (target, (element, lanes)) in runnable_targets().iter().cartesian_product(types) {
        check(target, element.with_lanes(lanes), false);
        check(target, element.with_lanes(lanes), true);
    }
}

#[test]
fn phases_of_strided_loads_stay_within_their_span() {
    let cases = [
        (2, vec![0, 1]),
        (2, vec![-1, 0, 1, 2, 3]),
        (3, vec![0, 1, 2]),
        (4, vec![1, 2]),
        (-3, vec![0, 1, 5]),
    ];
    let mut source = zeros(Type::U16, 2 * PAGE);
    let window = window(&source);
    window.clone().for_each(|offset| source.set(offset, Scalar::Int(offset as i128)));
    let mut arguments = Arguments { inputs: vec![source], params: Vec::new() };
    for (stride, phases) in cases {
        let load = |phase: i64| Expr::load("source".into(), Type::U16, (param("p") + phase).ramp(stride, 16));
        let body = phases
            .iter()
            .zip(0..)
            .map(|(&phase, row)| store("out", dense(Expr::index(16 * row), 16), load(phase)));
        let module = module(&[("source".into(), Type::U16)], &[("out".into(), Type::U16)], body.collect());
        let kernel = jit(&module, &Options::default()).unwrap();
        let indices =
            phases.iter().flat_map(|phase| (0..16).map(move |lane| phase + lane * stride)).collect_vec();
        let (least, most) = indices.iter().minmax().into_option().unwrap();
        for p in [window.start as i64 - least, window.end as i64 - 1 - most] {
            let mut outputs = [zeros(Type::U16, indices.len())];
            arguments.params = ints([p, 0]);
            fenced(&arguments.inputs[0], || kernel.run(&arguments, &mut outputs)).unwrap();
            let expected = indices.iter().map(|index| (p + index) as u16).collect_vec();
            assert_eq!(outputs[0].as_slice::<u16>().unwrap(), expected, "stride {stride}, phases {phases:?}");
        }
    }
}

#[test]
fn bytes_are_loaded_as_words_only_by_a_gather_instruction() {
    let levels = Expr::load("levels".into(), Type::U16, dense(Expr::index(0), 64));
    let entries = Expr::load("curve".into(), Type::U8, levels.cast(Type::I32));
    let inputs = [("curve".into(), Type::U8), ("levels".into(), Type::U16)];
    let lookup =
        module(&inputs, &[("out".into(), Type::U8)], vec![store("out", dense(Expr::index(0), 64), entries)]);
    for (cpu, expected) in [("skylake-avx512", "vpgatherdd"), ("znver5", "movzbl")] {
        let target = Target { cpu: cpu.into(), ..Target::generic(Isa::Avx512) };
        let code = assembly(&lookup, &options(&target, true)).unwrap();
        assert!(code.contains(expected) && !code.contains("vpinsrd"), "{cpu}: {code}");
    }
}

#[test]
fn gathers_from_several_rows_share_their_offsets() {
    let gathers = |rows: i64| {
        let columns = Expr::load("columns".into(), Type::I32, dense(Expr::index(0), 8));
        let row = |row: i64| {
            // The lanes are too far apart for a window.
            let index = &columns * 9 + (param("p") + param("q") * row);
            store("out", dense(Expr::index(8 * row), 8), Expr::load("source".into(), Type::F32, index))
        };
        let inputs = [("source".into(), Type::F32), ("columns".into(), Type::I32)];
        module(&inputs, &[("out".into(), Type::F32)], (0..rows).map(row).collect())
    };
    let avx2 = options(&Target::generic(Isa::Avx2), true);
    let [one, three] = [1, 3].map(|rows| assembly(&gathers(rows), &avx2).unwrap().matches("vpextr").count());
    assert!(one > 0 && three == one, "{one} and {three} extractions");

    let (source, picked) = (random_buffer(Type::F32, 600, 1), [7, 0, 19, 3, 3, 11, 2, 16]);
    // The two parts of an index may wrap, if their sum is right.
    for (p, q, bias) in [(0, 200, 0), (i32::MIN, 200, i32::MIN), (i32::MIN + 400, -200, i32::MIN)] {
        let mut columns = zeros(Type::I32, 8);
        (0..8).for_each(|lane| columns.set(lane, Scalar::Int((picked[lane] + bias).into())));
        let arguments =
            Arguments { inputs: vec![source.clone(), columns], params: ints([p.into(), q.into()]) };
        for target in runnable_targets() {
            let mut outputs = [zeros(Type::F32, 24)];
            jit(&gathers(3), &options(&target, true)).unwrap().run(&arguments, &mut outputs).unwrap();
            for (at, (row, column)) in (0..3).cartesian_product(picked).enumerate() {
                assert_eq!(
                    outputs[0].get(at),
                    source.get((p - bias + q * row + 9 * column) as usize),
                    "p = {p}"
                );
            }
        }
    }
}
