//! Evaluates expressions for tests, by the interpreter's operations and nothing of the simplifier's.

use indexmap::IndexMap;
use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;
use rustc_hash::FxHashMap;

use super::rewrite::Context;
use crate::interpret::{is_defined, operate};
use crate::ir::{Expr, Op, Scalar, Type};

/// Why an expression has no value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Undefined {
    /// Of an `i32` or an `i64`.
    Overflow,
    /// A shift's amount, a lerp's weight or a float that is cast.
    OutOfRange,
}

/// The value of each lane. Floats are equal when their bits are, or both are NaN.
#[derive(Clone, Debug)]
pub struct Lanes(Vec<Scalar>);

impl PartialEq for Lanes {
    fn eq(&self, other: &Lanes) -> bool {
        let same = |pair: (&Scalar, &Scalar)| match pair {
            (Scalar::Float(a), Scalar::Float(b)) => a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()),
            (a, b) => a == b,
        };
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(same)
    }
}

/// A value for each variable. As a [`Context`] it knows them all, so guards pass whenever they may.
#[derive(Debug)]
pub struct Point(IndexMap<Expr, Lanes>);

impl Point {
    /// Edge values, and values close to each other, for the variables of `e`.
    pub fn random(e: &Expr, rng: &mut impl Rng) -> Point {
        let mut values = IndexMap::new();
        let mut drawn = Vec::new();
        let small = rng.random_ratio(1, 3);
        e.visit(|node| {
            if node.as_var().is_some() {
                let lanes = (0..node.lanes()).map(|_| draw(node.ty(), small, &mut drawn, rng));
                values.insert(node.clone(), Lanes(lanes.collect()));
            }
            true
        });
        Point(values)
    }

    /// `e` with these scalar variables replaced by their values.
    pub fn fix(&self, e: &Expr, variables: &[Expr]) -> Expr {
        e.transform(|e| if variables.contains(&e) { Expr::constant(e.ty(), self.0[&e].0[0]) } else { e })
    }

    pub fn evaluate(&self, e: &Expr) -> Result<Lanes, Undefined> {
        self.lanes(e, &mut FxHashMap::default()).map(Lanes)
    }

    fn lanes(&self, e: &Expr, memo: &mut FxHashMap<Expr, Vec<Scalar>>) -> Result<Vec<Scalar>, Undefined> {
        if let Some(known) = memo.get(e).or_else(|| self.0.get(e).map(|lanes| &lanes.0)) {
            return Ok(known.clone());
        }
        let args: Vec<Vec<Scalar>> = e.args().iter().map(|arg| self.lanes(arg, memo)).try_collect()?;
        let lanes: Vec<Scalar> = (0..e.lanes().into()).map(|number| lane(e, &args, number)).try_collect()?;
        memo.insert(e.clone(), lanes.clone());
        Ok(lanes)
    }
}

impl Context for Point {
    fn can_prove(&mut self, condition: &Expr) -> bool {
        self.range(condition).0 == 1
    }

    fn range(&mut self, e: &Expr) -> (i128, i128) {
        let values = self.evaluate(e).into_iter().flat_map(|lanes| lanes.0).map(Scalar::to_i128);
        values.minmax().into_option().unwrap_or((e.ty().min_value(), e.ty().max_value()))
    }
}

fn draw(ty: Type, small: bool, drawn: &mut Vec<i128>, rng: &mut impl Rng) -> Scalar {
    let near = rng.random_range(-1..=1);
    let value = match if small { 0 } else { rng.random_range(0..8) } {
        0 => rng.random_range(-3..=8),
        1 => rng.random_range(-8..=66),
        2 => (1 << rng.random_range(0..ty.bits)) + near,
        3 => -(1 << rng.random_range(0..ty.bits)) + near,
        4 => *[ty.min_value(), ty.max_value()].choose(rng).unwrap(),
        5 => Type::SCALARS[..9].choose(rng).map(|other| [other.min_value(), other.max_value()]).unwrap()
            [rng.random_range(0..2)],
        6 => drawn.choose(rng).unwrap_or(&0) + near,
        _ => (rng.random::<i64>() >> rng.random_range(0..64)).into(),
    };
    drawn.push(value);
    let value = match rng.random_range(0..4) {
        _ if ty.is_integer() => Scalar::Int(value),
        0 => Scalar::Float(
            *[-0.0, 0.0, 0.5, 1.0, 1e-40, 3e38, f64::INFINITY, -f64::INFINITY, f64::NAN].choose(rng).unwrap(),
        ),
        1 => Scalar::Float(rng.random()),
        _ => Scalar::Float(value as f64 + f64::from(rng.random_range(0..2)) / 2.0),
    };
    Scalar::from_bits(value.to_bits(ty), ty)
}

fn lane(e: &Expr, args: &[Vec<Scalar>], lane: usize) -> Result<Scalar, Undefined> {
    let ty = e.ty().element();
    let combine = |op, a, b| checked(op, ty, &[ty, ty], &[a, b]);
    Ok(match e.op() {
        Op::Const(bits) => Scalar::from_bits(bits, ty),
        Op::Broadcast => args[0][0],
        Op::Ramp => combine(
            Op::Add,
            args[0][0],
            combine(Op::Mul, args[1][0], Expr::int(ty, lane as i128).as_const().unwrap())?,
        )?,
        Op::Slice { start, stride } => args[0][(i64::from(start) + i64::from(stride) * lane as i64) as usize],
        Op::Interleave => args[lane % args.len()][lane / args.len()],
        Op::Concat => args[lane / args[0].len()][lane % args[0].len()],
        Op::Reduce(reduction) => {
            let run = args[0].chunks(args[0].len() / usize::from(e.lanes())).nth(lane).unwrap();
            run[1..].iter().try_fold(run[0], |total, &next| combine(reduction.op(), total, next))?
        }
        op => {
            let types = e.args().iter().map(|arg| arg.ty().element()).collect_vec();
            checked(op, ty, &types, &args.iter().map(|arg| arg[lane % arg.len()]).collect_vec())?
        }
    })
}

/// [`operate`], which gives a value even where the language does not.
fn checked(op: Op, ty: Type, types: &[Type], operands: &[Scalar]) -> Result<Scalar, Undefined> {
    match op {
        _ if is_defined(op, ty, types, operands) => {
            Ok(operate(op, ty, types, operands).expect("it is well typed"))
        }
        Op::Add | Op::Sub | Op::Mul | Op::Div => Err(Undefined::Overflow),
        _ => Err(Undefined::OutOfRange),
    }
}
