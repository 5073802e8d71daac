//! Evaluates Funcs on demand, and remembers every value.
//!
//! A stage falls into independent *slices*, one for each value of the dimensions in which it is
//! pure: a single point for a pure definition, a row for a scan along x, everything for a
//! histogram. To know a point after some stage is to run the one slice that could write it, and
//! where that leaves the point alone, to know it after the stage before. So exactly the points that
//! the outputs depend on are evaluated, and no regions need be inferred.

use std::rc::Rc;
use std::time::Instant;

use itertools::Itertools;
use smallvec::SmallVec;

use super::grid::{Grid, Point};
use super::program::{Program, Source, Step};
use super::{World, operate};
use crate::ir::{Buffer, Name, Scalar, Type, with_stack};
use crate::pipeline::Func;
use crate::runtime::RunError;

/// Reading the clock costs about as much as evaluating a point.
const POINTS_PER_LOOK_AT_CLOCK: u64 = 1024;

pub(super) struct Machine<'a> {
    world: &'a World<'a>,
    /// Per Func, per stage.
    stages: Vec<Vec<StageState<'a>>>,
    /// Evaluation fails after this.
    deadline: Option<Instant>,
    points: u64,
}

struct StageState<'a> {
    program: Rc<Program<'a>>,
    /// A stage never needs another of its own slices while it runs one, so one set is enough.
    registers: Vec<Scalar>,
    /// Per tuple element.
    values: Vec<Grid>,
    /// The slices of an update that have run, at zero in the dimensions that are not pure.
    finished: Grid,
}

/// A stage, by the positions of its Func in the pipeline and of itself in the Func.
#[derive(Clone, Copy)]
struct StageId {
    func: usize,
    stage: usize,
}

impl<'a> Machine<'a> {
    pub fn new(world: &'a World<'a>, deadline: Option<Instant>) -> Result<Machine<'a>, RunError> {
        let prepare = |func: &Func, stage| {
            let program = Rc::new(Program::new(world, func, stage)?);
            let values = func.types().into_iter().map(Grid::new).collect();
            Ok(StageState {
                registers: program.registers.clone(),
                program,
                values,
                finished: Grid::new(Type::BOOL),
            })
        };
        let stages = (world.pipeline.funcs.values())
            .map(|func| (0..func.stages.len()).map(|stage| prepare(func, stage)).collect())
            .collect::<Result<_, RunError>>()?;
        Ok(Machine { world, stages, deadline, points: 0 })
    }

    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The final value of the pipeline's Func number `func`.
    pub fn value(&mut self, func: usize, element: usize, point: &[i32]) -> Result<Scalar, RunError> {
        self.after(StageId { func, stage: self.stages[func].len() - 1 }, element, point)
    }

    fn stage(&mut self, id: StageId) -> &mut StageState<'a> {
        &mut self.stages[id.func][id.stage]
    }

    fn after(&mut self, id: StageId, element: usize, point: &[i32]) -> Result<Scalar, RunError> {
        if let Some(value) = self.stage(id).values[element].get(point) {
            return Ok(value);
        }
        with_stack(|| {
            self.run_slice(id, point)?;
            self.so_far(id, element, point)
        })
    }

    /// The value at a point of a slice that is running or has run.
    fn so_far(&mut self, id: StageId, element: usize, point: &[i32]) -> Result<Scalar, RunError> {
        if let Some(value) = self.stage(id).values[element].get(point) {
            return Ok(value);
        }
        let value = match id.stage.checked_sub(1) {
            Some(stage) => self.after(StageId { stage, ..id }, element, point)?,
            None => self.undefined(id.func, element, point),
        };
        self.stage(id).values[element].set(point, value);
        Ok(value)
    }

    /// What a point holds before anything is stored there: an output's old contents, or zero.
    fn undefined(&self, func: usize, element: usize, point: &[i32]) -> Scalar {
        let func = &self.world.pipeline.funcs[func];
        let old = self.world.buffer(func.name, element).and_then(|output| read(output, point));
        old.unwrap_or_else(|| Scalar::from_bits(0, func.types()[element]))
    }

    fn run_slice(&mut self, id: StageId, point: &[i32]) -> Result<(), RunError> {
        let stage = self.stage(id);
        let program = stage.program.clone();
        if id.stage > 0 {
            let slice: Point =
                point.iter().zip(&program.pure).map(|(&at, &pure)| at * i32::from(pure)).collect();
            if stage.finished.get(&slice).is_some() {
                return Ok(());
            }
            stage.finished.set(&slice, Scalar::Int(1));
        }
        let mut registers = std::mem::take(&mut stage.registers);
        let starts = program.domain.iter().map(|range| *range.start());
        for (register, at) in registers.iter_mut().zip(point.iter().map(|&at| at.into()).chain(starts)) {
            *register = Scalar::Int(at.into());
        }
        let mut more = !program.domain.iter().any(|range| range.is_empty());
        while more {
            self.run_point(id, &program, &mut registers)?;
            more = advance(&program, &mut registers[point.len()..]);
        }
        self.stage(id).registers = registers;
        Ok(())
    }

    fn run_point(
        &mut self,
        id: StageId,
        program: &Program,
        registers: &mut [Scalar],
    ) -> Result<(), RunError> {
        self.points += 1;
        if self.points.is_multiple_of(POINTS_PER_LOOK_AT_CLOCK) && self.is_late() {
            return Err(RunError("the interpreter ran out of time".into()));
        }
        for step in &program.steps {
            match step {
                Step::Require(condition) if registers[*condition] == Scalar::Int(0) => return Ok(()),
                Step::Require(_) => {}
                Step::Compute { into, source, operands } => {
                    registers[*into] = self.compute(id, source, operands, registers)?;
                }
            }
        }
        let site = point_in(registers, &program.site);
        for (grid, value) in self.stage(id).values.iter_mut().zip(&program.values) {
            if registers[value.defined] != Scalar::Int(0) {
                grid.set(&site, registers[value.register]);
            }
        }
        Ok(())
    }

    fn compute(
        &mut self,
        id: StageId,
        source: &Source,
        operands: &[usize],
        registers: &[Scalar],
    ) -> Result<Scalar, RunError> {
        match *source {
            Source::Operation { op, ty, ref operand_types } => {
                let value = match *operands {
                    [a] => operate(op, ty, operand_types, &[registers[a]]),
                    [a, b] => operate(op, ty, operand_types, &[registers[a], registers[b]]),
                    _ => {
                        let values: SmallVec<[_; 4]> = operands.iter().map(|&at| registers[at]).collect();
                        operate(op, ty, operand_types, &values)
                    }
                };
                value.ok_or_else(|| RunError(format!("{op:?} is not defined on {operand_types:?}")))
            }
            Source::Func { index, element } => self.value(index, element, &point_in(registers, operands)),
            Source::Own { element } => self.so_far(id, element, &point_in(registers, operands)),
            Source::Buffer(name, buffer) => {
                let point = point_in(registers, operands);
                read(buffer, &point).ok_or_else(|| self.outside(id, name, buffer, &point))
            }
        }
    }

    fn outside(&self, id: StageId, name: Name, buffer: &Buffer, point: &[i32]) -> RunError {
        let shape = buffer.shape().iter().map(|range| format!("{}..={}", range.min, range.max())).join(", ");
        RunError(format!(
            "`{}` reads `{name}` at ({}), but `{name}` only covers ({shape}); \
             supply more of it, ask for a smaller output or read it through `edge = repeat_edge({name})`",
            self.world.pipeline.funcs[id.func].name,
            point.iter().format(", "),
        ))
    }
}

/// Moves the reduction variables to the next point of the domain, if there is one.
fn advance(program: &Program, rvars: &mut [Scalar]) -> bool {
    for (rvar, range) in rvars.iter_mut().zip(&program.domain) {
        let next = rvar.to_i128() + 1;
        if next <= i128::from(*range.end()) {
            *rvar = Scalar::Int(next);
            return true;
        }
        *rvar = Scalar::Int(i128::from(*range.start()));
    }
    false
}

fn point_in(registers: &[Scalar], coordinates: &[usize]) -> Point {
    coordinates.iter().map(|&register| registers[register].to_i128() as i32).collect()
}

fn read(buffer: &Buffer, point: &[i32]) -> Option<Scalar> {
    let point: SmallVec<[i64; 6]> = point.iter().map(|&at| at.into()).collect();
    buffer.offset(&point).map(|offset| buffer.get(offset))
}
