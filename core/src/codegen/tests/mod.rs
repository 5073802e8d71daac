//! Hand-built modules, run on the host and on the narrower targets that it can run.

mod memory;
mod operations;
mod statements;
mod targets;

use itertools::Itertools;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::interpret::operate;
use crate::ir::{
    Block, Buffer, BufferArgument, Expr, Loop, LoopKind, Module, Name, Op, Partition, Range, Scalar, Stmt,
    Type,
};
use crate::options::Options;
use crate::target::{Isa, Target};

fn runnable_targets() -> Vec<Target> {
    let host = Target::host();
    let narrower = [Isa::Avx2, Isa::Sse2].into_iter().filter(|&isa| isa != host.isa).map(Target::generic);
    narrower.filter(Target::is_runnable).chain([host.clone()]).collect()
}

fn options(target: &Target, strict_float: bool) -> Options {
    Options { target: target.clone(), strict_float }
}

/// A module over one-dimensional buffers, with the `i32` parameters `p` and `q`.
fn module(inputs: &[(Name, Type)], outputs: &[(Name, Type)], body: Block) -> Module {
    let argument =
        |&(name, element): &(Name, Type)| BufferArgument { buffer: name, name, element, dimensions: 1 };
    Module {
        inputs: inputs.iter().map(argument).collect(),
        params: vec![("p".into(), Type::I32), ("q".into(), Type::I32)],
        outputs: outputs.iter().map(argument).collect(),
        body,
        ..Module::default()
    }
}

fn param(name: &str) -> Expr {
    Expr::param(name.into(), Type::I32)
}

fn ints<const N: usize>(values: [i64; N]) -> Vec<Scalar> {
    values.map(|value| Scalar::Int(value.into())).to_vec()
}

fn store(buffer: impl Into<Name>, index: Expr, value: Expr) -> Stmt {
    Stmt::Store { buffer: buffer.into(), index, value, atomic: false }
}

fn for_loop(var: &str, kind: LoopKind, extent: Expr, body: Block) -> Stmt {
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

fn dense(base: Expr, lanes: u16) -> Expr {
    base.ramp(1, lanes)
}

fn zeros(element: Type, length: usize) -> Buffer {
    Buffer::new(element, &[Range::from_zero(length as i32)]).unwrap()
}

/// Edge values, small values and arbitrary ones.
fn random_buffer(ty: Type, length: usize, seed: u64) -> Buffer {
    let (mut buffer, mut rng) = (zeros(ty, length), ChaCha8Rng::seed_from_u64(seed));
    for offset in 0..length {
        let value = match (ty.is_float(), rng.random_range(0..4)) {
            (true, 0) => {
                Scalar::Float([0.0, 1.0, -1.0, f64::INFINITY, f64::NAN, 1e30][rng.random_range(0..6)])
            }
            (true, 1) => Scalar::Float(f64::from(rng.random_range(-9..9)) / 2.0),
            (true, _) => Scalar::Float(rng.random_range(-300.0..300.0)),
            (false, 0) => Scalar::Int(ty.max_value() + rng.random_range(-1..3)),
            (false, 1) => Scalar::Int(rng.random_range(-4..9)),
            (false, _) => Scalar::Int(rng.random::<i64>().into()),
        };
        buffer.set(offset, value);
    }
    buffer
}

/// Lane `i` of `e` by the interpreter's arithmetic, or `None` where that is undefined. `leaf` gives
/// parameters and variables, and loads at an index.
fn lane(e: &Expr, i: usize, leaf: &dyn Fn(&Expr, i128) -> Scalar) -> Option<Scalar> {
    let combine = |op, a, b| defined(op, e.ty().element(), &[e.ty().element(); 2], &[a, b]);
    match e.view() {
        (Op::Const(_), _) => e.as_const(),
        (_, []) => Some(leaf(e, 0)),
        (Op::Load(_), [index]) => Some(leaf(e, lane(index, i, leaf)?.to_i128())),
        (Op::Broadcast, [x]) => lane(x, 0, leaf),
        (Op::Ramp, [base, stride]) => combine(
            Op::Add,
            lane(base, 0, leaf)?,
            combine(Op::Mul, lane(stride, 0, leaf)?, Scalar::Int(i as i128))?,
        ),
        (Op::Slice { start, stride }, [x]) => {
            lane(x, (i as i64 * i64::from(stride) + i64::from(start)) as usize, leaf)
        }
        (Op::Interleave, parts) => lane(&parts[i % parts.len()], i / parts.len(), leaf),
        (Op::Concat, parts) => {
            let (part, i) = parts.iter().flat_map(|part| (0..part.lanes()).map(move |i| (part, i))).nth(i)?;
            lane(part, i.into(), leaf)
        }
        (Op::Reduce(reduction), [x]) => {
            let run = usize::from(x.lanes() / e.lanes());
            let mut values = (i * run..(i + 1) * run).map(|i| lane(x, i, leaf));
            let first = values.next()??;
            values.try_fold(first, |total, next| combine(reduction.op(), total, next?))
        }
        (op, args) => {
            let values: Vec<_> = args.iter().map(|arg| lane(arg, i, leaf)).collect::<Option<_>>()?;
            defined(op, e.ty().element(), &args.iter().map(|arg| arg.ty().element()).collect_vec(), &values)
        }
    }
}

fn defined(op: Op, ty: Type, types: &[Type], values: &[Scalar]) -> Option<Scalar> {
    use crate::ir::Intrinsic::*;
    let is_defined = match (op, values) {
        (Op::Cast, &[Scalar::Float(x)]) if ty.is_integer() => x.is_finite() && ty.holds(x as i128),
        (Op::Intrinsic(SaturatingCast), &[Scalar::Float(x)]) => !x.is_nan(),
        (Op::Intrinsic(ShiftLeft | ShiftRight | RoundingShiftLeft | RoundingShiftRight), [_, amount]) => {
            amount.to_i128().abs() < ty.bits.into()
        }
        _ => true,
    };
    is_defined.then(|| operate(op, ty, types, values).unwrap_or_else(|| panic!("no {op:?} of {types:?}")))
}
