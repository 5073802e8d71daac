//! How often each loop and each branch runs.
//!
//! Only bounds and conditions are evaluated. A loop is gone through again only when a value that it
//! tests has changed, and iteration by iteration only if it tests its own counter.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{CountError, Effort};
use crate::ir::{Expr, Loop, Name, Op, Scalar, Stmt, Type, exact_result, with_stack};
use crate::pipeline::Sizes;

/// When sampling, so many iterations in a row stand for all but the first and the last.
const SAMPLED: i64 = 4;

/// Of a loop, the starts in which it runs at all, and its iterations. Of a branch, how often each side is taken.
pub type Runs = [f64; 2];

/// One for each `For` and `If` of `block`, in the order of [`statements`](crate::ir::statements).
pub fn follow(block: &[Stmt], sizes: &Sizes, effort: Effort) -> Result<Vec<Runs>, CountError> {
    let mut builder = Builder {
        sizes,
        values: Vec::new(),
        depths: Vec::new(),
        open: Vec::new(),
        outside: Default::default(),
        count: 0,
    };
    let mut steps = builder.block(block);
    let mut runs = vec![[0.0; 2]; builder.count];
    Machine { values: builder.values, effort }.run(&mut steps, 1.0, (&mut runs, 0))?;
    Ok(runs)
}

/// The place of one value.
type Slot = usize;

/// None where it depends on data.
type Value = Option<Scalar>;

struct Instruction {
    op: Op,
    /// Of the first operand, and of the result.
    types: [Type; 2],
    operands: SmallVec<[Slot; 3]>,
    result: Slot,
}

impl Instruction {
    fn execute(&self, values: &mut [Value]) {
        let [from, to] = self.types;
        let operands: Option<SmallVec<[Scalar; 3]>> =
            self.operands.iter().map(|&slot| values[slot]).collect();
        let exact = operands.and_then(|operands| exact_result(self.op, from, to, &operands));
        values[self.result] = exact.map(|value| Scalar::from_bits(value.to_bits(to), to));
    }
}

enum Step {
    Branch { number: usize, conditions: Vec<Slot>, sides: [Vec<Step>; 2] },
    Loop(Box<LoopStep>),
}

#[derive(Default)]
struct LoopStep {
    var: Name,
    /// Its own number, and then those of the steps inside it.
    numbers: std::ops::Range<usize>,
    /// The slots of its least value and its extent.
    bounds: [Slot; 2],
    counter: Slot,
    tests_counter: bool,
    /// What each iteration computes first.
    prelude: Vec<Instruction>,
    body: Vec<Step>,
    /// The slots from outside that it reads.
    inputs: Vec<Slot>,
    /// Their values at its last start, and the runs of `numbers` in that.
    last: Option<(Vec<Value>, Vec<Runs>)>,
}

struct Builder<'a> {
    sizes: &'a Sizes,
    values: Vec<Value>,
    /// By slot: the loops in which it varies.
    depths: Vec<usize>,
    /// The loops around the statement at hand, each with the expressions that vary in it.
    open: Vec<(LoopStep, FxHashMap<Expr, Slot>)>,
    outside: FxHashMap<Expr, Slot>,
    count: usize,
}

impl Builder<'_> {
    fn block(&mut self, block: &[Stmt]) -> Vec<Step> {
        block.iter().flat_map(|stmt| with_stack(|| self.stmt(stmt))).collect()
    }

    fn stmt(&mut self, stmt: &Stmt) -> Vec<Step> {
        let number = self.count;
        self.count += usize::from(matches!(stmt, Stmt::For(_) | Stmt::If { .. }));
        match stmt {
            Stmt::For(each) => vec![self.for_loop(each, number)],
            Stmt::If { condition, then, otherwise } => {
                let conditions = condition.conjuncts().iter().map(|it| self.tested(&any_lane(it))).collect();
                vec![Step::Branch { number, conditions, sides: [self.block(then), self.block(otherwise)] }]
            }
            _ => stmt.blocks().flat_map(|inner| self.block(inner)).collect(),
        }
    }

    fn for_loop(&mut self, each: &Loop, number: usize) -> Step {
        let bounds = [&each.min, &each.extent].map(|e| self.tested(e));
        let counter = self.new_slot(None, self.open.len() + 1);
        let step =
            LoopStep { var: each.var, bounds, counter, inputs: vec![bounds[1]], ..LoopStep::default() };
        self.open.push((step, [(Expr::var(each.var), counter)].into_iter().collect()));
        let body = self.block(&each.body);
        let (mut step, _) = self.open.pop().expect("this loop is open");
        step.inputs.extend(step.tests_counter.then_some(bounds[0]));
        Step::Loop(Box::new(LoopStep { numbers: number..self.count, body, ..step }))
    }

    fn tested(&mut self, e: &Expr) -> Slot {
        let slot = self.slot(e);
        self.read(slot, self.open.len());
        slot
    }

    /// Notes that code inside `depth` loops reads `slot`.
    fn read(&mut self, slot: Slot, depth: usize) {
        let home = self.depths[slot];
        if let Some((own, _)) = self.open[..home].last_mut() {
            own.tests_counter = true;
        }
        for (step, _) in
            self.open[home..depth].iter_mut().filter(|(step, _)| home > 0 && !step.inputs.contains(&slot))
        {
            step.inputs.push(slot);
        }
    }

    fn slot(&mut self, e: &Expr) -> Slot {
        if let Some(&slot) = self.open.iter().rev().find_map(|open| open.1.get(e)).or(self.outside.get(e)) {
            return slot;
        }
        let slot = match e.reads_memory() || e.ty().is_vector() || e.args().is_empty() {
            true => self.new_slot(e.as_const().or_else(|| self.sizes.leaf(e)), 0),
            false => with_stack(|| self.instruction(e)),
        };
        let memo = self.open[..self.depths[slot]].last_mut().map_or(&mut self.outside, |open| &mut open.1);
        memo.insert(e.clone(), slot);
        slot
    }

    fn instruction(&mut self, e: &Expr) -> Slot {
        let operands: SmallVec<[Slot; 3]> = e.args().iter().map(|arg| self.slot(arg)).collect();
        let depth = operands.iter().map(|&slot| self.depths[slot]).max().unwrap_or(0);
        operands.iter().for_each(|&slot| self.read(slot, depth));
        let result = self.new_slot(None, depth);
        let instruction = Instruction { op: e.op(), types: [e.args()[0].ty(), e.ty()], operands, result };
        match self.open[..depth].last_mut() {
            Some((step, _)) => step.prelude.push(instruction),
            None => instruction.execute(&mut self.values),
        }
        result
    }

    fn new_slot(&mut self, value: Value, depth: usize) -> Slot {
        self.values.push(value);
        self.depths.push(depth);
        self.values.len() - 1
    }
}

/// A mask compares ramps, so it has a lane that is on only if the first or the last is.
fn any_lane(condition: &Expr) -> Expr {
    let ends = || [0, condition.lanes() - 1].map(|number| lane(condition, number, &mut FxHashMap::default()));
    match condition.ty().is_vector().then(ends) {
        Some([Some(first), Some(last)]) => first.or(last),
        _ => condition.clone(),
    }
}

fn lane(e: &Expr, number: u16, memo: &mut FxHashMap<Expr, Option<Expr>>) -> Option<Expr> {
    if let Some(known) = memo.get(e) {
        return known.clone();
    }
    let scalar = match e.view() {
        _ if e.ty().is_scalar() => Some(e.clone()),
        (Op::Ramp, [base, stride]) => Some(base + stride * i64::from(number)),
        (Op::Broadcast, [scalar]) => Some(scalar.clone()),
        (op, args @ [_, ..]) if op.is_lanewise() && !e.reads_memory() => {
            let args: Option<Vec<Expr>> =
                args.iter().map(|arg| with_stack(|| lane(arg, number, memo))).collect();
            args.map(|args| Expr::new(op, e.ty().element(), args))
        }
        _ => None,
    };
    memo.insert(e.clone(), scalar.clone());
    scalar
}

struct Machine {
    values: Vec<Value>,
    effort: Effort,
}

impl Machine {
    /// Adds `times` passes through `steps` to `runs`, which starts at the number `first`.
    fn run(
        &mut self,
        steps: &mut [Step],
        times: f64,
        (runs, first): (&mut [Runs], usize),
    ) -> Result<(), CountError> {
        for step in steps {
            match step {
                Step::Branch { number, conditions, sides } => {
                    let side =
                        usize::from(conditions.iter().any(|&slot| self.values[slot] == Some(Scalar::Int(0))));
                    runs[*number - first][side] += times;
                    self.run(&mut sides[side], times, (runs, first))?;
                }
                Step::Loop(each) => {
                    let inputs = || each.inputs.iter().map(|&slot| self.values[slot]);
                    if each.last.as_ref().is_none_or(|(before, _)| !inputs().eq(before.iter().copied())) {
                        each.last = Some((inputs().collect(), with_stack(|| self.iterate(each))?));
                    }
                    let own = each.last.iter().flat_map(|(_, own)| own.as_flattened());
                    let sums = runs[each.numbers.start - first..].as_flattened_mut();
                    sums.iter_mut().zip(own).for_each(|(sum, own)| *sum += times * own);
                }
            }
        }
        Ok(())
    }

    fn iterate(&mut self, each: &mut LoopStep) -> Result<Vec<Runs>, CountError> {
        let [min, extent] = each.bounds.map(|slot| self.values[slot].map(|value| value.to_i128() as i64));
        let extent = extent.ok_or(CountError::DependsOnData(each.var))?.max(0);
        let mut runs = vec![[0.0; 2]; each.numbers.len()];
        runs[0] = [extent.min(1) as f64, extent as f64];
        // Stretches of iterations, each with how many it stands for.
        let middle = (extent - SAMPLED) / 2;
        let stretches = match self.effort {
            _ if !each.tests_counter => [(0..extent.min(1), extent as f64), (0..0, 0.0), (0..0, 0.0)],
            Effort::Sampled if extent > SAMPLED + 2 => {
                let share = (extent - 2) as f64 / SAMPLED as f64;
                [(0..1, 1.0), (middle..middle + SAMPLED, share), (extent - 1..extent, 1.0)]
            }
            _ => [(0..extent, 1.0), (0..0, 0.0), (0..0, 0.0)],
        };
        for (iterations, times) in stretches {
            for iteration in iterations {
                self.values[each.counter] = min.map(|min| Scalar::Int((min + iteration).into()));
                each.prelude.iter().for_each(|instruction| instruction.execute(&mut self.values));
                self.run(&mut each.body, times, (&mut runs, each.numbers.start))?;
            }
        }
        Ok(runs)
    }
}
