//! Charges each stage for its statements, given how often they run.

use std::hash::BuildHasher;

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::flow::Runs;
use super::{Counts, StageCounts};
use crate::analysis::Linear;
use crate::ir::{
    Allocation, Expr, Loop, LoopKind, Module, Name, Op, Stmt, exprs_in, statements, visit_all, with_stack,
};
use crate::policy::{self, AccessKind, OpKind, Shape, Shapes, Stride};
use crate::schedule::{Level, Plan};
use crate::target::{Profile, Target};

const PROFILE: &Profile = Profile::LOOPWRIGHT;

/// The stage whose code some statements are.
#[derive(Clone, Copy, Default)]
struct Owner {
    stage: Option<(Name, usize)>,
    /// Whether they are those of an inline Func in it.
    is_inline: bool,
}

impl Owner {
    fn inside(self, label: Name, plan: &Plan, module: &Module) -> Owner {
        let Some(&stage) = module.stages.get(&label) else { return self };
        let is_inline = plan.funcs.get(&stage.0).is_none_or(|func| func.compute == Level::Inline);
        Owner { stage: if is_inline { self.stage } else { Some(stage) }, is_inline }
    }
}

/// Counts the points of a module whose loops have just been built.
pub fn points(plan: &Plan, module: &Module, runs: Vec<Runs>, counts: &mut Counts) {
    let (mut runs, mut elements) = (runs.into_iter(), FxHashMap::default());
    let mut pending = module.body.iter().rev().map(|stmt| (stmt, Owner::default(), 1.0)).collect_vec();
    while let Some((stmt, mut owner, times)) = pending.pop() {
        let mut next = || runs.next().expect("each loop and branch has its runs");
        let inside = match *stmt {
            Stmt::For(_) => [next()[1]; 2],
            Stmt::If { .. } => next(),
            Stmt::Produce { func, .. } => {
                owner = owner.inside(func, plan, module);
                [times; 2]
            }
            Stmt::Provide { element, .. } if let (Some(stage), false) = (owner.stage, owner.is_inline) => {
                // One element of a tuple stands for all.
                if *elements.entry(stage).or_insert(element) == element {
                    counts.entry(stage).or_default().points += times;
                }
                continue;
            }
            _ => continue,
        };
        let blocks = stmt.blocks().zip(inside).collect_vec().into_iter().rev();
        pending.extend(
            blocks.flat_map(|(block, times)| block.iter().rev().map(move |stmt| (stmt, owner, times))),
        );
    }
}

/// Counts the operations, allocations and tasks of a module that is flat and vectorized.
pub fn work(plan: &Plan, module: &Module, runs: Vec<Runs>, target: &Target, counts: &mut Counts) {
    let mut tally = Tally {
        plan,
        module,
        target,
        counts,
        runs: runs.into_iter(),
        owner: Owner::default(),
        times: 1.0,
        is_masked: false,
        loops: Vec::new(),
        lets: FxHashMap::default(),
        done: FxHashMap::default(),
        branch: Vec::new(),
        accumulators: FxHashSet::default(),
        state: 0,
        outside: 0,
        unclaimed: FxHashMap::default(),
    };
    tally.block(&module.body);
}

/// What an expression is wanted for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    Value,
    /// Regular addresses cost nothing, since they become pointer increments. Their lanes may be irregular.
    Address {
        is_irregular: bool,
    },
    /// The expression is the index of a store to this buffer.
    Store(Name),
}

/// With the [`Variation::state`] of the expression.
type Key = (Expr, Use, Option<u64>);

#[derive(Clone, Copy, Default)]
struct Variation {
    /// The loops in which a value varies.
    depth: usize,
    /// If it reads an inline Func, this identifies what that held.
    state: Option<u64>,
}

struct OpenLoop {
    var: Name,
    starts: f64,
    /// The buffers that it writes, and whether their elements stay in registers meanwhile.
    written: FxHashMap<Name, bool>,
    /// What was hoisted to just before it.
    hoisted: Vec<Key>,
}

struct Tally<'a> {
    plan: &'a Plan,
    module: &'a Module,
    target: &'a Target,
    counts: &'a mut Counts,
    runs: std::vec::IntoIter<Runs>,
    owner: Owner,
    /// How often the statement at hand runs.
    times: f64,
    is_masked: bool,
    loops: Vec<OpenLoop>,
    lets: FxHashMap<Name, Variation>,
    /// What has been computed and is still at hand, and the part of that which the present block added.
    done: FxHashMap<Key, Variation>,
    branch: Vec<Key>,
    /// The loops around the stage at hand, which its work never leaves.
    outside: usize,
    /// The buffers of inline Funcs, which are registers, and a hash of the stores that made their values.
    accumulators: FxHashSet<Name>,
    state: u64,
    /// Heap allocations that no stage has written yet.
    unclaimed: FxHashMap<Name, f64>,
}

impl Shapes for Tally<'_> {
    fn definition(&self, _: &Expr) -> Option<&Expr> {
        None
    }
}

impl Tally<'_> {
    fn charge(&mut self, add: impl FnOnce(&mut StageCounts)) {
        if let Some(stage) = self.owner.stage {
            add(self.counts.entry(stage).or_default());
        }
    }

    fn block(&mut self, block: &[Stmt]) {
        block.iter().for_each(|stmt| with_stack(|| self.stmt(stmt)));
    }

    /// A block that runs `times`, and whose values are not at hand after it.
    fn scope(&mut self, block: &[Stmt], times: f64) {
        let outer = (std::mem::replace(&mut self.times, times), std::mem::take(&mut self.branch));
        self.block(block);
        self.branch.iter().for_each(|key| _ = self.done.remove(key));
        (self.times, self.branch) = outer;
    }

    fn next_runs(&mut self) -> Runs {
        self.runs.next().expect("each loop and branch has its runs")
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::For(each) => self.for_loop(each),
            Stmt::If { condition, then, otherwise } => {
                let (runs, was_masked) = (self.next_runs(), self.is_masked);
                self.expr(condition, if condition.reads_memory() { Use::Value } else { REGULAR });
                self.is_masked |= stmt.is_masked();
                if condition.as_bool() == Some(true) {
                    self.block(then)
                } else {
                    self.scope(then, runs[0])
                }
                self.is_masked = was_masked;
                self.scope(otherwise, runs[1]);
            }
            Stmt::Produce { func, body } => {
                let outer = (self.owner, self.outside);
                self.owner = self.owner.inside(*func, self.plan, self.module);
                if self.owner.stage == outer.0.stage {
                    self.block(body);
                } else {
                    self.outside = self.loops.len();
                    self.scope(body, self.times);
                }
                (self.owner, self.outside) = outer;
            }
            Stmt::Let { name, value } => {
                let variation = self.expr(value, Use::Value);
                self.lets.insert(*name, variation);
            }
            Stmt::Store { buffer, index, value, .. } => self.store(*buffer, index, value),
            Stmt::Allocate(allocation) if !is_on_stack(allocation) => {
                *self.unclaimed.entry(allocation.buffer).or_default() += self.times;
            }
            _ => {}
        }
    }

    fn for_loop(&mut self, each: &Loop) {
        let [starts, iterations] = self.next_runs();
        if each.kind == LoopKind::Parallel {
            self.charge(|counts| counts.tasks += iterations);
        } else if self.owner.is_inline {
            self.charge(|counts| counts.operations.scalar[OpKind::Trip as usize] += iterations);
        }
        self.loops.push(OpenLoop {
            var: each.var,
            starts,
            written: written_in(each, self.is_masked, self.module),
            hoisted: Vec::new(),
        });
        self.scope(&each.body, iterations);
        let hoisted = self.loops.pop().expect("this loop is open").hoisted;
        hoisted.iter().for_each(|key| _ = self.done.remove(key));
    }

    /// Notes that `key` is computed inside `depth` loops, and returns how often.
    fn compute(&mut self, key: Key, variation: Variation, depth: usize) -> f64 {
        self.done.insert(key.clone(), variation);
        let (keys, times) = match self.loops.get_mut(depth.max(self.outside)) {
            Some(left) => (&mut left.hoisted, left.starts.min(self.times)),
            None => (&mut self.branch, self.times),
        };
        keys.push(key);
        times
    }

    fn expr(&mut self, e: &Expr, purpose: Use) -> Variation {
        let is_affine = matches!(e.op(), Op::Add | Op::Sub | Op::Mul | Op::Ramp | Op::Broadcast);
        let purpose = match purpose {
            Use::Address { is_irregular }
                if !is_affine && (e.reads_memory() || (is_irregular && e.ty().is_vector())) =>
            {
                Use::Value
            }
            _ => purpose,
        };
        if let Some(var) = e.as_var() {
            let counter = self.loops.iter().rposition(|open| open.var == var);
            let counter = counter.map(|position| Variation { depth: position + 1, state: None });
            return counter.or(self.lets.get(&var).copied()).unwrap_or_default();
        }
        let mut states = [None, Some(self.state)].into_iter();
        if let Some(&known) = states.find_map(|state| self.done.get(&(e.clone(), purpose, state))) {
            return known;
        }
        if let (Op::Load(buffer), [index]) = e.view() {
            return self.load(e, buffer, index);
        }
        let operands = e.args().iter().map(|arg| with_stack(|| self.expr(arg, purpose))).collect_vec();
        let depth = policy::hoisted_depth(operands.iter().map(|operand| operand.depth));
        let variation = Variation { depth, state: operands.iter().find_map(|operand| operand.state) };
        let (times, target) =
            (self.compute((e.clone(), purpose, variation.state), variation, depth), self.target);
        if let Some((kind, count)) = policy::operation(e).filter(|_| purpose == Use::Value) {
            let vectors = policy::native_vectors(target, e.lanes().into(), policy::lane_bytes(e));
            self.charge(|StageCounts { operations, .. }| match e.ty().is_vector() {
                true => operations.vector[kind as usize] += times * count * vectors,
                false => operations.scalar[kind as usize] += times * count,
            });
        } else if let (Op::Reduce(_), [lanes]) = e.view()
            && !(lanes.op() == Op::Mul && lanes.ty().is_float())
        {
            // A sum of products of floats is one operation, as it is across vectors.
            let vectors = policy::native_vectors(target, lanes.lanes().into(), policy::lane_bytes(e));
            self.charge(|counts| counts.operations.vector[OpKind::Simple as usize] += times * vectors);
        }
        variation
    }

    /// The depth of the innermost loop that writes `buffer`, and of the innermost that does so in memory.
    fn writers(&self, buffer: Name) -> [usize; 2] {
        let depth = |counts: fn(&bool) -> bool| {
            self.loops
                .iter()
                .rposition(|open| open.written.get(&buffer).is_some_and(counts))
                .map_or(0, |at| at + 1)
        };
        [depth(|_| true), depth(|in_registers| !in_registers)]
    }

    fn load(&mut self, load: &Expr, buffer: Name, index: &Expr) -> Variation {
        let (ty, kind) = (load.ty(), self.load_kind(load, index));
        let address = self.expr(index, Use::Address { is_irregular: kind == AccessKind::ByLane });
        let ([written, in_memory], is_register) = (self.writers(buffer), self.accumulators.contains(&buffer));
        let state = is_register.then_some(self.state).or(address.state);
        let (key, variation) =
            ((load.clone(), Use::Value, state), Variation { depth: address.depth.max(written), state });
        let (times, target) = (self.compute(key, variation, address.depth.max(in_memory)), self.target);
        if !is_register {
            self.charge(|counts| counts.operations.loads.add(target, kind, ty, times));
        }
        variation
    }

    fn load_kind(&self, load: &Expr, index: &Expr) -> AccessKind {
        let (stride, is_masked) = match self.shape(&self.peel(index).0) {
            _ if index.ty().is_scalar() => return AccessKind::Scalar,
            Shape::Uniform(_) => (Stride::Constant(0), false),
            Shape::Ramp { stride, .. } => (Stride::of(&stride), self.is_masked),
            Shape::Clamped(clamped) => (Stride::Constant(clamped.stride), true),
            Shape::Stretched { base, run, stride } if stride.as_i64() == Some(1) => {
                (Stride::fraction(&Linear::of(&base), run), self.is_masked)
            }
            Shape::Parts(_, parts) if !self.is_masked => return self.load_kind(load, &parts[0]),
            Shape::Irregular | Shape::Stretched { .. } if self.is_permuted(load) => {
                return AccessKind::Stretched;
            }
            _ => (Stride::Unknown, self.is_masked),
        };
        policy::load_kind(self.target, PROFILE, load.ty(), stride, is_masked)
    }

    fn is_permuted(&self, load: &Expr) -> bool {
        let table = self.module.tables.iter().find(|(name, _)| load.op() == Op::Load(*name));
        table.is_some_and(|(_, data)| {
            policy::permuted_entries(self.target, load.ty().bytes(), data.len()).is_some()
        })
    }

    fn store(&mut self, buffer: Name, index: &Expr, value: &Expr) {
        let stored = self.expr(value, Use::Value);
        if self.owner.is_inline {
            self.accumulators.insert(buffer);
            self.state = FxBuildHasher.hash_one((stored.state, buffer, value));
            return;
        }
        let allocations = self.unclaimed.remove(&buffer).unwrap_or(0.0);
        self.charge(|counts| counts.heap_allocations += allocations);
        let kind = match (self.shape(&self.peel(index).0), value.view()) {
            _ if index.ty().is_scalar() => AccessKind::Scalar,
            (_, (Op::Interleave, parts)) => AccessKind::Strided(parts.len() as i64),
            (Shape::Ramp { stride, .. }, _) => {
                policy::store_kind(self.target, value.ty(), Stride::of(&stride))
            }
            _ => AccessKind::ByLane,
        };
        let address = self.expr(index, Use::Address { is_irregular: kind == AccessKind::ByLane });
        // Of several stores in a row to one place, the last alone is kept.
        let (key, target) = ((index.clone(), Use::Store(buffer), None), self.target);
        if !self.done.contains_key(&key) {
            let times = self.compute(key, address, address.depth.max(self.writers(buffer)[1]));
            self.charge(|counts| counts.operations.stores.add(target, kind, value.ty(), times));
        }
    }
}

const REGULAR: Use = Use::Address { is_irregular: false };

fn is_on_stack(allocation: &Allocation) -> bool {
    allocation.constant_bytes().is_some_and(|bytes| policy::is_on_stack(PROFILE, allocation.memory, bytes, 0))
}

/// See [`OpenLoop::written`].
fn written_in(each: &Loop, is_masked: bool, module: &Module) -> FxHashMap<Name, bool> {
    let (mut accesses, mut counters) = (FxHashMap::<Name, Vec<&Expr>>::default(), vec![each.var]);
    let mut in_memory = Vec::new();
    for stmt in statements(&each.body) {
        match stmt {
            Stmt::Store { buffer, index, .. } => accesses.entry(*buffer).or_default().push(index),
            Stmt::For(inner) => counters.push(inner.var),
            Stmt::Allocate(allocation) => in_memory.push(allocation.buffer),
            Stmt::If { then, .. } if stmt.is_masked() => {
                in_memory.extend(then.iter().filter_map(|it| match it {
                    Stmt::Store { buffer, .. } => Some(*buffer),
                    _ => None,
                }))
            }
            _ => {}
        }
    }
    visit_all(exprs_in(&each.body), |e| {
        if let (Op::Load(buffer), [index]) = e.view() {
            accesses.entry(buffer).and_modify(|indices| indices.push(index));
        }
        e.reads_memory()
    });
    let start = |index: &Expr| if index.op() == Op::Ramp { index.args()[0].clone() } else { index.clone() };
    let in_registers = |indices: &[&Expr]| {
        let is_fixed =
            |index: &&Expr| !index.reads_memory() && !counters.iter().any(|&var| index.mentions(var));
        let is_near = |index: &&Expr| {
            start(index).ty().is_scalar()
                && Linear::difference(&start(index), &start(indices[0])).as_constant().is_some()
        };
        // Those that needed a test have been given a tile of their own by now.
        indices.iter().all(is_fixed) && indices.iter().all(is_near)
    };
    let stays = |buffer: Name, indices: &[&Expr]| {
        module.registers.contains(&buffer)
            || (!is_masked && !in_memory.contains(&buffer) && in_registers(indices))
    };
    accesses.into_iter().map(|(buffer, indices)| (buffer, stays(buffer, &indices))).collect()
}
