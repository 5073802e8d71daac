//! Flattens a definition's DAG into steps over registers, so that each node is evaluated once.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{World, operate};
use crate::ir::{Buffer, Expr, Field, Intrinsic, Name, Op, Scalar, Type, with_stack};
use crate::pipeline::Func;
use crate::runtime::RunError;

pub(super) type Register = usize;
pub(super) type Registers = SmallVec<[Register; 4]>;

pub(super) enum Step<'a> {
    /// Writes a register.
    Compute { into: Register, source: Source<'a>, operands: Registers },
    /// Abandons this point unless the register is true.
    Require(Register),
}

pub(super) enum Source<'a> {
    Operation {
        op: Op,
        ty: Type,
        operand_types: SmallVec<[Type; 4]>,
    },
    /// An input or a table.
    Buffer(Name, &'a Buffer),
    /// The final value of another Func, by its position in the pipeline.
    Func {
        index: usize,
        element: usize,
    },
    /// The value so far of the Func that is being updated.
    Own {
        element: usize,
    },
}

/// One stage of a Func. Its first registers hold the pure variables, and the next ones the
/// reduction variables.
pub(super) struct Program<'a> {
    /// With the constants in place.
    pub registers: Vec<Scalar>,
    pub steps: Vec<Step<'a>>,
    /// Per dimension, whether the stage loops over it with the pure variable.
    pub pure: Vec<bool>,
    pub domain: Vec<RangeInclusive<i64>>,
    pub site: Registers,
    pub values: Vec<Value>,
}

pub(super) struct Value {
    pub register: Register,
    /// Holds false where the value is `undef`.
    pub defined: Register,
}

impl<'a> Program<'a> {
    pub fn new(world: &World<'a>, func: &Func, stage: usize) -> Result<Program<'a>, RunError> {
        let definition = &func.stages[stage];
        let mut flattener = Flattener::new(world, Some(func.name));
        for &name in func.args.iter().chain(definition.domain.iter().map(|rvar| &rvar.name)) {
            let register = flattener.allocate(None);
            flattener.done.insert(Expr::var(name), register);
        }
        // A predicate protects the reads that follow it, those of other predicates too.
        let mut conditions: Vec<Expr> = definition.predicate.iter().flat_map(Expr::conjuncts).collect();
        conditions.sort_by_key(Expr::reads_memory);
        conditions.extend(definition.site.iter().filter(|e| e.has_undef()).map(|e| flattener.defined(e)));
        for condition in &conditions {
            let register = flattener.add(condition)?;
            flattener.steps.push(Step::Require(register));
        }
        let site = definition.site.iter().map(|e| flattener.add(e)).collect::<Result<_, _>>()?;
        let values = definition.values.iter().map(|e| flattener.value(e)).collect::<Result<_, _>>()?;
        let domain = definition.domain.iter().map(|rvar| {
            let min = constant(world, &rvar.min)?.to_i128() as i64;
            Ok(min..=min + constant(world, &rvar.extent)?.to_i128() as i64 - 1)
        });
        Ok(Program {
            registers: flattener.constants.iter().map(|value| value.unwrap_or(Scalar::Int(0))).collect(),
            steps: flattener.steps,
            pure: (0..func.args.len()).map(|dim| func.is_pure_in(stage, dim)).collect(),
            domain: domain.collect::<Result<_, _>>()?,
            site,
            values,
        })
    }
}

/// The value of an expression over parameters and buffer fields.
pub(super) fn constant(world: &World, e: &Expr) -> Result<Scalar, RunError> {
    let mut flattener = Flattener::new(world, None);
    let register = flattener.add(e)?;
    flattener.constants[register].ok_or_else(|| meaningless(e))
}

fn meaningless(e: &Expr) -> RunError {
    RunError(format!("`{e}` has no value here"))
}

struct Flattener<'w, 'a> {
    world: &'w World<'a>,
    func: Option<Name>,
    /// Per register, its value if that is the same at every point.
    constants: Vec<Option<Scalar>>,
    steps: Vec<Step<'a>>,
    done: FxHashMap<Expr, Register>,
    definedness: FxHashMap<Expr, Expr>,
}

impl<'w, 'a> Flattener<'w, 'a> {
    fn new(world: &'w World<'a>, func: Option<Name>) -> Self {
        let (done, definedness) = Default::default();
        Flattener { world, func, constants: Vec::new(), steps: Vec::new(), done, definedness }
    }

    fn allocate(&mut self, constant: Option<Scalar>) -> Register {
        self.constants.push(constant);
        self.constants.len() - 1
    }

    fn value(&mut self, e: &Expr) -> Result<Value, RunError> {
        let defined = self.defined(e);
        Ok(Value { register: self.add(e)?, defined: self.add(&defined)? })
    }

    fn add(&mut self, e: &Expr) -> Result<Register, RunError> {
        if let Some(&register) = self.done.get(e) {
            return Ok(register);
        }
        let operands: Registers =
            with_stack(|| e.args().iter().map(|arg| self.add(arg)).collect::<Result<_, _>>())?;
        let operand_types: SmallVec<_> = e.args().iter().map(Expr::ty).collect();
        let known: Option<Vec<Scalar>> = operands.iter().map(|&operand| self.constants[operand]).collect();
        let register = match (e.op(), known) {
            (Op::Call(callee, element), _) => {
                let source = self.callee(callee, element.into()).ok_or_else(|| meaningless(e))?;
                self.compute(source, operands)
            }
            (op, None) => self.compute(Source::Operation { op, ty: e.ty(), operand_types }, operands),
            (op, Some(known)) => {
                let value = self.leaf(e).or_else(|| operate(op, e.ty(), &operand_types, &known));
                self.allocate(Some(value.ok_or_else(|| meaningless(e))?))
            }
        };
        self.done.insert(e.clone(), register);
        Ok(register)
    }

    fn compute(&mut self, source: Source<'a>, operands: Registers) -> Register {
        let into = self.allocate(None);
        self.steps.push(Step::Compute { into, source, operands });
        into
    }

    fn callee(&self, name: Name, element: usize) -> Option<Source<'a>> {
        Some(match self.world.pipeline.funcs.get_index_of(&name) {
            Some(_) if self.func == Some(name) => Source::Own { element },
            Some(index) => Source::Func { index, element },
            None => Source::Buffer(name, self.world.buffer(name, 0)?),
        })
    }

    fn leaf(&self, e: &Expr) -> Option<Scalar> {
        match e.op() {
            Op::Const(bits) => Some(Scalar::from_bits(bits, e.ty())),
            Op::Intrinsic(Intrinsic::Undef) => Some(Scalar::from_bits(0, e.ty())),
            Op::Param(name) => Some(Scalar::from_bits(self.world.param(name)?.to_bits(e.ty()), e.ty())),
            Op::Field(name, field, dim) => {
                let (buffer, dim) = (self.world.buffer(name, 0)?, usize::from(dim));
                let value = match field {
                    Field::Min => buffer.shape().get(dim)?.min,
                    Field::Extent => buffer.shape().get(dim)?.extent,
                    Field::Stride => buffer.strides().nth(dim)?,
                };
                Some(Scalar::Int(value.into()))
            }
            _ => None,
        }
    }

    /// The condition under which `e` has a value: `undef` spreads, except from an arm not taken.
    fn defined(&mut self, e: &Expr) -> Expr {
        if !e.has_undef() {
            return Expr::bool(true);
        }
        if let Some(condition) = self.definedness.get(e) {
            return condition.clone();
        }
        let parts: Vec<Expr> = with_stack(|| e.args().iter().map(|arg| self.defined(arg)).collect());
        let condition = match (e.view(), &parts[..]) {
            ((Op::Intrinsic(Intrinsic::Undef), _), _) => Expr::bool(false),
            ((Op::Select, [choice, ..]), [decided, if_true, if_false]) => {
                decided.and(choice.select(if_true.clone(), if_false.clone()))
            }
            _ => Expr::all(parts),
        };
        self.definedness.insert(e.clone(), condition.clone());
        condition
    }
}
