//! What one point of a stage costs: its arithmetic and its calls, with inlined Funcs included.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::index::{Index, Indexer, projection, through};
use super::region::{HIDDEN, Mask, Region, Span, bit, key_of};
use crate::ir::{Expr, Intrinsic, Name, Op, visit_all};
use crate::pipeline::Definition;

/// A dimension of at most this many points, such as colour, may be unrolled whole.
pub const SHORT: u32 = 8;

/// Operations that cost about the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpKind {
    Simple,
    Multiply,
    /// A sum or a product of floats, or both fused.
    Float,
    Divide,
    Math,
    Convert,
    /// One trip of the reduction loop of an inlined Func.
    Trip,
}

pub const OP_KINDS: usize = 7;

/// The operations that depend on one set of variables.
#[derive(Clone, Debug, Default)]
pub struct Work {
    pub varies: Mask,
    /// The variables whose phase decides whether the result is used, through `select` or `mux`.
    pub picked: Mask,
    /// By [`OpKind`], then by the logarithm of the bytes in a lane.
    pub ops: [[f64; 4]; OP_KINDS],
}

/// Loads or stores at like coordinates.
#[derive(Clone, Debug)]
pub struct Access {
    /// The position in [`Graph::buffers`](super::Graph::buffers).
    pub buffer: usize,
    pub indices: Vec<Index>,
    /// Of one element.
    pub bytes: usize,
    /// How many there are per point.
    pub count: f64,
    /// See [`Work::picked`].
    pub picked: Mask,
    element: u8,
}

impl Access {
    pub fn new(buffer: usize, indices: Vec<Index>, bytes: usize) -> Access {
        Access { buffer, indices, bytes, count: 1.0, picked: 0, element: 0 }
    }

    pub fn varies(&self) -> Mask {
        self.indices.iter().fold(0, |mask, index| mask | index.varies())
    }

    pub fn over(&self, vars: &[Span]) -> Region {
        self.indices.iter().map(|index| index.over(vars)).collect()
    }

    /// See [`Index::required`].
    pub fn required(&self, vars: &[Span]) -> Region {
        self.indices.iter().map(|index| index.required(vars)).collect()
    }

    fn key(&self, of_index: impl Fn(&Index) -> u64) -> u64 {
        self.indices.iter().fold(key_of(self.buffer), |key, index| key_of((key, of_index(index))))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Body {
    pub work: Vec<Work>,
    /// Each distinct call, as left by the elimination of common subexpressions.
    calls: IndexMap<(u64, u8), Access>,
    /// The calls, with those that differ by offsets alone merged.
    pub reads: Vec<Access>,
    /// For each buffer, its positions in `calls` and in `reads`.
    by_buffer: FxHashMap<usize, [SmallVec<[u32; 4]>; 2]>,
    /// Operations and loads in the code, however often each runs.
    pub size: f64,
    /// Identifies the stage and what is inlined in it.
    pub key: u64,
}

impl Body {
    /// The body of a stage of the Func at `own`, with nothing inlined.
    pub fn of(
        definition: &Definition,
        own: usize,
        indexer: &mut Indexer,
        ids: &FxHashMap<Name, usize>,
    ) -> Body {
        let mut nodes = Vec::new();
        visit_all(definition.exprs(), |e| {
            nodes.push(e);
            true
        });
        nodes.sort_by_key(|e| e.depth());
        let mut varies: FxHashMap<&Expr, Mask> = FxHashMap::default();
        for &e in &nodes {
            let mask = match e.op() {
                Op::Var(name) => indexer.position(name).map_or(0, bit),
                // The value so far differs at every step.
                Op::Call(callee, _) if ids[&callee] == own => {
                    (0..indexer.vars().len()).map(bit).fold(0, |a, b| a | b)
                }
                _ => e.args().iter().fold(0, |mask, arg| mask | varies[arg]),
            };
            varies.insert(e, mask);
        }

        // Regular coordinates cost nothing: they become pointer increments.
        let computed = |e: &&Expr, indexer: &mut Indexer| e.reads_memory() || indexer.index(e).irregular != 0;
        let roots = definition.site.iter().filter(|e| computed(e, indexer));
        let mut used: FxHashMap<&Expr, Mask> =
            roots.chain(&definition.values).chain(&definition.predicate).map(|e| (e, 0)).collect();
        let mut body = Body::default();
        for &e in nodes.iter().rev() {
            let Some(&picked) = used.get(e) else { continue };
            let phase = match e.view() {
                (Op::Select | Op::Intrinsic(Intrinsic::Mux), [choice, ..]) => {
                    phase(choice, varies[choice], indexer)
                }
                _ => 0,
            };
            let is_call = matches!(e.op(), Op::Call(..));
            for arg in e.args().iter().filter(|arg| !is_call || computed(arg, indexer)) {
                *used.entry(arg).or_insert(Mask::MAX) &= picked | phase;
            }
            if let Op::Call(callee, element) = e.op() {
                let indices = indexer.coordinates(e.args());
                body.call(Access { picked, element, ..Access::new(ids[&callee], indices, e.ty().bytes()) });
            } else if let Some((kind, count)) = operation(e) {
                let bytes = e.args().iter().map(|arg| arg.ty().bytes()).fold(e.ty().bytes(), usize::max);
                body.work_on(varies[e], picked | phase).ops[kind as usize][bytes.ilog2() as usize] += count;
                body.size += count;
            }
        }
        body.finished(definition.exprs().fold(key_of(own), |key, e| key_of((key, e.fingerprint()))))
    }

    /// The variables that, unrolled, would make a `select` or a `mux` fold away.
    pub fn picked(&self) -> Mask {
        self.work.iter().fold(0, |mask, work| mask | work.picked)
    }

    /// The distinct coordinates at which `buffer` is called.
    pub fn sites(&self, buffer: usize) -> Vec<&Access> {
        let mut seen = FxHashSet::default();
        let calls = self.positions(buffer, 0).filter_map(|position| self.calls.get_index(position));
        calls.filter(|(key, _)| seen.insert(key.0)).map(|(_, call)| call).collect()
    }

    pub fn reads_of(&self, buffer: usize) -> impl Iterator<Item = &Access> {
        self.positions(buffer, 1).map(|position| &self.reads[position])
    }

    fn positions(&self, buffer: usize, list: usize) -> impl Iterator<Item = usize> {
        self.by_buffer.get(&buffer).into_iter().flat_map(move |lists| &lists[list]).map(|&it| it as usize)
    }

    pub fn call_count(&self) -> usize {
        self.calls.len()
    }

    /// This body with `callee`, the body of the Func at `buffer`, in place of each call to it.
    pub fn inline(&self, buffer: usize, callee: &Body) -> Body {
        let mut body =
            Body { work: self.work.clone(), calls: self.calls.clone(), size: self.size, ..Body::default() };
        body.forget(buffer);
        body.absorb(callee, &self.sites(buffer));
        body.finished(key_of((self.key, callee.key)))
    }

    pub(super) fn forget(&mut self, buffer: usize) {
        let before = self.calls.len();
        self.calls.retain(|_, call| call.buffer != buffer);
        self.size -= (before - self.calls.len()) as f64;
    }

    /// Adds what `callee` does at each of `sites`. What two sites have in common is done once.
    pub(super) fn absorb(&mut self, callee: &Body, sites: &[&Access]) {
        let repeats = |varies: Mask, site: &Access| if varies & HIDDEN != 0 { site.count } else { 1.0 };
        let picked = |mask: Mask, site: &Access| {
            let args = site.indices.iter().enumerate().filter(|(var, _)| mask & bit(*var) != 0);
            args.filter_map(|(_, arg)| arg.shifted_variable()).fold(site.picked, |mask, var| mask | bit(var))
        };
        let ops = |work: &Work| work.ops.as_flattened().iter().sum::<f64>();
        let total = callee.work.iter().map(ops).sum::<f64>().max(1.0);
        for work in &callee.work {
            let mut seen = FxHashSet::default();
            for site in sites.iter().filter(|site| seen.insert(projection(work.varies, &site.indices))) {
                let varies = through(work.varies, &site.indices);
                let target = self.work_on(varies, picked(work.picked, site)).ops.as_flattened_mut();
                for (sum, count) in target.iter_mut().zip(work.ops.as_flattened()) {
                    *sum += count * repeats(varies, site);
                }
                self.size += ops(work) / total * (callee.size - callee.calls.len() as f64);
            }
        }
        for site in sites {
            for call in callee.calls.values() {
                let indices = call.indices.iter().map(|index| index.compose(&site.indices)).collect();
                let mut call = Access { indices, picked: picked(call.picked, site), ..*call };
                call.count *= repeats(call.varies(), site);
                self.call(call);
            }
        }
    }

    pub(super) fn work_on(&mut self, varies: Mask, picked: Mask) -> &mut Work {
        let found = self.work.iter().position(|work| (work.varies, work.picked) == (varies, picked));
        let position = found.unwrap_or_else(|| {
            self.work.push(Work { varies, picked, ..Work::default() });
            self.work.len() - 1
        });
        &mut self.work[position]
    }

    fn call(&mut self, call: Access) {
        let (picked, before) = (call.picked, self.calls.len());
        self.calls.entry((call.key(Index::key), call.element)).or_insert(call).picked &= picked;
        self.size += (self.calls.len() - before) as f64;
    }

    pub(super) fn finished(mut self, key: u64) -> Body {
        let mut reads: IndexMap<_, Access> = IndexMap::new();
        for call in self.calls.values() {
            let merge = |read: &mut Access| {
                read.count += call.count;
                read.indices.iter_mut().zip(&call.indices).for_each(|(index, other)| index.widen(other));
            };
            let key = (call.key(Index::shape_key), call.element, call.picked);
            reads.entry(key).and_modify(merge).or_insert_with(|| call.clone());
        }
        self.reads = reads.into_values().collect();
        let mut by_buffer = FxHashMap::<_, [SmallVec<_>; 2]>::default();
        for (list, accesses) in
            [self.calls.values().collect_vec(), self.reads.iter().collect()].iter().enumerate()
        {
            for (position, access) in (0..).zip(accesses) {
                by_buffer.entry(access.buffer).or_default()[list].push(position);
            }
        }
        Body { key, by_buffer, ..self }
    }
}

/// The variable whose unrolling makes `choice` a constant: a short one, or one taken modulo two.
fn phase(choice: &Expr, varies: Mask, indexer: &Indexer) -> Mask {
    if !varies.is_power_of_two() || choice.reads_memory() || choice.size() > 32 {
        return 0;
    }
    let parity = |e: &Expr| match e.view() {
        (Op::Mod, [_, by]) => by.as_int() == Some(2),
        (Op::Intrinsic(Intrinsic::BitAnd), [_, mask]) => mask.as_int() == Some(1),
        _ => false,
    };
    let short = indexer.vars()[varies.ilog2() as usize].extent() <= SHORT;
    let known = !choice.any(|e| matches!(e.op(), Op::Param(_) | Op::Field(..)));
    if known && (short || choice.any(parity)) { varies } else { 0 }
}

/// The kind and the number of the instructions that a node takes, roughly.
fn operation(e: &Expr) -> Option<(OpKind, f64)> {
    use Intrinsic::*;
    let (op, args) = e.view();
    let op = op.relaxed();
    let float = e.ty().is_float();
    let by = args.get(1).and_then(Expr::as_const).map(|by| by.to_f64().abs());
    let shift = !float && by.is_some_and(|by| by.log2().fract() == 0.0);
    Some(match op {
        _ if args.is_empty() => return None,
        Op::Reinterpret | Op::Intrinsic(Likely | PromiseClamped | UnsafePromiseClamped) => return None,
        // It fuses with the product.
        Op::Add | Op::Sub if float && args.iter().any(|arg| arg.op() == Op::Mul) => return None,
        Op::Cast if args[0].ty().bits == e.ty().bits && args[0].ty().is_float() == float => return None,
        Op::Cast => (OpKind::Convert, 1.0),
        Op::Intrinsic(SaturatingCast) => (OpKind::Convert, 2.0),
        Op::Mul | Op::Div | Op::Mod if shift => (OpKind::Simple, 1.0),
        Op::Add | Op::Sub | Op::Mul if float => (OpKind::Float, 1.0),
        Op::Div if by.is_some() && float => (OpKind::Float, 1.0),
        Op::Intrinsic(Lerp) if float => (OpKind::Float, 2.0),
        Op::Div if by.is_some() => (OpKind::Multiply, 3.0),
        Op::Mod if by.is_some() => (OpKind::Multiply, 4.0),
        Op::Div | Op::Mod | Op::Intrinsic(DivRoundToZero | ModRoundToZero) if !float => (OpKind::Divide, 6.0),
        Op::Div | Op::Mod | Op::Intrinsic(Sqrt) => (OpKind::Divide, 1.0),
        Op::Mul | Op::Intrinsic(WideningMul | WidenRightMul) => (OpKind::Multiply, 1.0),
        Op::Intrinsic(Lerp) => (OpKind::Multiply, 8.0),
        Op::Intrinsic(MulShiftRight | RoundingMulShiftRight) => (OpKind::Multiply, 2.0),
        Op::Intrinsic(Exp | Log) => (OpKind::Math, 1.0),
        Op::Intrinsic(Pow | Sin | Cos | Tan | Asin | Acos | Atan | Atan2) => (OpKind::Math, 2.5),
        Op::Intrinsic(Sinh | Cosh | Tanh | Asinh | Acosh | Atanh) => (OpKind::Math, 2.5),
        Op::Intrinsic(Mux) => (OpKind::Simple, (args.len() - 1) as f64),
        _ => (OpKind::Simple, 1.0),
    })
}
