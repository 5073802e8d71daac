//! Evaluates a pipeline as the interpreter does, but gives no value where compiled code may differ from it.

use std::rc::Rc;

use itertools::Itertools;
use loopwright_core::interpret::{is_defined, operate};
use loopwright_core::ir::{Buffer, Expr, Field, Intrinsic, Name, Op, Scalar, with_stack};
use loopwright_core::pipeline::{Func, Pipeline, Sizes, Source};
use loopwright_core::runtime::Arguments;
use rustc_hash::FxHashMap;

/// `None` is undefined.
type Value = Option<Scalar>;
type Tuple = Rc<[Value]>;
type Point = Vec<i32>;

/// Gives up on a case after this many nodes.
const MOST_STEPS: u64 = 3_000_000;

pub struct Reference<'a> {
    pipeline: &'a Pipeline,
    arguments: &'a Arguments,
    sizes: &'a Sizes,
    strict_float: bool,
    /// By Func, stage, and the coordinates in which that is pure.
    slices: FxHashMap<(Name, usize, Point), Slice>,
    /// Whether an input was read outside its buffer.
    pub reads_outside: bool,
    /// Whether anything was read at an undefined coordinate.
    pub has_stray_read: bool,
    /// The box around the points that were read, for each Func that cannot be inline.
    regions: FxHashMap<Name, Vec<(i32, i32)>>,
    steps: u64,
}

/// What one stage has stored, for one value of its pure variables.
#[derive(Default)]
struct Slice {
    stored: FxHashMap<Point, Tuple>,
    /// It is undefined where it stored, or whether it did.
    is_lost: bool,
}

/// One point of a stage.
struct Place<'a> {
    func: &'a Func,
    stage: usize,
    values: FxHashMap<Expr, Value>,
}

impl<'a> Reference<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        arguments: &'a Arguments,
        sizes: &'a Sizes,
        strict_float: bool,
    ) -> Self {
        Reference {
            pipeline,
            arguments,
            sizes,
            strict_float,
            slices: FxHashMap::default(),
            reads_outside: false,
            has_stray_read: false,
            regions: FxHashMap::default(),
            steps: 0,
        }
    }

    /// Whether a Func that cannot be inline was read far out, or over a region too large for the guarded heap.
    pub fn has_vast_region(&self) -> bool {
        const VAST: u32 = 1 << 20;
        self.regions.values().any(|region| {
            let points: f64 = region.iter().map(|&(min, max)| f64::from(max.abs_diff(min)) + 1.0).product();
            let farthest = region.iter().map(|(min, max)| min.unsigned_abs().max(max.unsigned_abs())).max();
            points > f64::from(VAST) || farthest > Some(VAST)
        })
    }

    /// Whether it has given up, and calls everything undefined.
    pub fn is_spent(&self) -> bool {
        self.steps > MOST_STEPS
    }

    /// The value of each element of one buffer of an output.
    pub fn output(&mut self, func: Name, element: usize, like: &Buffer) -> Vec<Value> {
        let func = &*self.pipeline.funcs[&func];
        let point = |offset| like.coordinates(offset).into_iter().map(|at| at as i32).collect_vec();
        (0..like.len())
            .map(|offset| self.after(func, func.stages.len() - 1, &point(offset))[element])
            .collect()
    }

    /// A slice that is still running gives its values so far.
    fn after(&mut self, func: &'a Func, stage: usize, point: &[i32]) -> Tuple {
        if !func.is_pointwise() || self.pipeline.output(func.name).is_some() {
            let first = || point.iter().map(|&at| (at, at)).collect();
            for ((min, max), &at) in self.regions.entry(func.name).or_insert_with(first).iter_mut().zip(point)
            {
                (*min, *max) = (at.min(*min), at.max(*max));
            }
        }
        let pure = |(dim, &at): (usize, &i32)| if func.is_pure_in(stage, dim) { at } else { 0 };
        let key = (func.name, stage, point.iter().enumerate().map(pure).collect_vec());
        if !self.slices.contains_key(&key) {
            self.slices.insert(key.clone(), Slice::default());
            with_stack(|| self.run(func, &key));
        }
        match &self.slices[&key] {
            Slice { is_lost: true, .. } => vec![None; func.types().len()].into(),
            Slice { stored, .. } if let Some(tuple) = stored.get(point) => tuple.clone(),
            _ => with_stack(|| self.after(func, stage - 1, point)),
        }
    }

    fn run(&mut self, func: &'a Func, key: &(Name, usize, Point)) {
        let (definition, mut place) =
            (&func.stages[key.1], Place { func, stage: key.1, values: FxHashMap::default() });
        let mut integer = |e: &Expr| Some(self.expr(e, &mut place)?.to_i128() as i64);
        let ranges = definition
            .domain
            .iter()
            .rev()
            .map(|it| Some(integer(&it.min)?..integer(&it.min)? + integer(&it.extent)?));
        let is_whole = ranges.collect::<Option<Vec<_>>>().is_some_and(|ranges| {
            ranges.into_iter().multi_cartesian_product().all(|reduced| {
                let pure = func.args.iter().zip(&key.2).map(|(&var, &at)| (var, i64::from(at)));
                let vars = pure.chain(definition.domain.iter().rev().map(|rvar| rvar.name).zip(reduced));
                place.values = vars.map(|(var, at)| (Expr::var(var), Some(Scalar::Int(at.into())))).collect();
                self.step(key, &mut place).is_some()
            })
        });
        self.slices.entry(key.clone()).or_default().is_lost = !is_whole;
    }

    fn step(&mut self, key: &(Name, usize, Point), place: &mut Place<'a>) -> Option<()> {
        let definition = &place.func.stages[place.stage];
        let runs = definition.predicate.as_ref().map_or(Some(Scalar::Int(1)), |test| self.expr(test, place));
        self.has_stray_read |= runs.is_none();
        if runs? == Scalar::Int(0) {
            return Some(());
        }
        let values = definition.values.iter().map(|value| self.expr(value, place)).collect();
        let site = self.point(&definition.site, place).filter(|_| !self.is_spent())?;
        self.slices.get_mut(key)?.stored.insert(site, values);
        Some(())
    }

    fn point(&mut self, coordinates: &[Expr], place: &mut Place<'a>) -> Option<Point> {
        let values = coordinates.iter().map(|at| self.expr(at, place)).collect_vec();
        let point: Option<Point> = values.into_iter().map(|at| Some(at?.to_i128() as i32)).collect();
        self.has_stray_read |= point.is_none();
        point
    }

    fn expr(&mut self, e: &Expr, place: &mut Place<'a>) -> Value {
        if let Some(&known) = place.values.get(e) {
            return known;
        }
        self.steps += 1;
        let value = match e.op() {
            _ if self.is_spent() => None,
            Op::Const(_) => e.as_const(),
            Op::Field(_, Field::Stride, _) => None,
            Op::Param(_) | Op::Field(..) => self.sizes.leaf(e),
            Op::Call(callee, element) => {
                self.point(e.args(), place).and_then(|at| self.read(callee, element, &at, place))
            }
            _ => {
                let operands = e.args().iter().map(|arg| self.expr(arg, place)).collect_vec();
                self.operation(e, &operands)
            }
        };
        place.values.insert(e.clone(), value);
        value
    }

    fn read(&mut self, callee: Name, element: u8, point: &[i32], place: &Place<'a>) -> Value {
        let buffer = match self.pipeline.source(callee)? {
            Source::Func(func) => {
                let stage = if callee == place.func.name { place.stage } else { func.stages.len() - 1 };
                return self.after(func, stage, point)[usize::from(element)];
            }
            Source::Table(table) => &table.data,
            Source::Input(_) => {
                &self.arguments.inputs[self.pipeline.inputs.iter().position(|it| it.name == callee)?]
            }
        };
        let offset = buffer.offset(&point.iter().map(|&at| at.into()).collect_vec());
        self.reads_outside |= offset.is_none();
        Some(buffer.get(offset?))
    }

    fn operation(&self, e: &Expr, operands: &[Value]) -> Value {
        if let (Op::Select, &[condition, if_true, if_false]) = (e.op(), operands) {
            return if condition? == Scalar::Int(0) { if_false } else { if_true };
        }
        let operands: Vec<Scalar> = operands.iter().copied().collect::<Option<_>>()?;
        let types = e.args().iter().map(Expr::ty).collect_vec();
        let value = operate(e.op(), e.ty(), &types, &operands)?;
        let is_sure = is_defined(e.op(), e.ty(), &types, &operands)
            && (e.ty().is_integer() || self.is_rounded_one_way(e, &operands, value.to_f64()));
        is_sure.then_some(value)
    }

    /// Whether no fusing, regrouping or approximating that is allowed could change the float `value`.
    fn is_rounded_one_way(&self, e: &Expr, operands: &[Scalar], value: f64) -> bool {
        // Sums and products of these are exact.
        let is_short =
            |value: f64| !value.is_finite() || (value.abs() < 128.0 && (value * 16.0).fract() == 0.0);
        let is_special = |value: f64| value == 0.0 || !value.is_finite();
        let floats = || operands.iter().map(|operand| operand.to_f64());
        let are_zeros = floats().all(|operand| operand == 0.0);
        match e.op() {
            Op::Min | Op::Max => !are_zeros || floats().map(f64::is_sign_negative).all_equal(),
            _ if self.strict_float => true,
            Op::Add | Op::Sub if are_zeros && value.is_sign_negative() => false,
            Op::Div if let Some(divisor) = e.args()[1].as_const() => {
                is_special(value)
                    || (is_short(1.0 / divisor.to_f64()) && floats().all(is_short) && is_short(value))
            }
            Op::Add
            | Op::Sub
            | Op::Mul
            | Op::Div
            | Op::Mod
            | Op::Intrinsic(Intrinsic::Lerp | Intrinsic::Absd) => floats().all(is_short) && is_short(value),
            Op::Intrinsic(intrinsic) if intrinsic.is_approximate() => {
                value.is_nan() || (floats().any(is_special) && is_short(value))
            }
            _ => true,
        }
    }
}
