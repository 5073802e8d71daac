//! What one point of a stage costs: its arithmetic and its calls, with inlined Funcs included.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::BufferId;
use super::index::{Index, Indexer, projection, through};
use super::region::{HIDDEN, Mask, Region, Span, bit, key_of};
use crate::ir::{Expr, Intrinsic, Name, Op, visit_all};
use crate::pipeline::Definition;
use crate::policy::{OP_KINDS, OpKind, lane_bytes, operation};

/// A dimension of at most this many points, such as colour, may be unrolled whole.
pub const SHORT: u32 = 8;

/// What a store of an inline Func adds to the size of a body, with its loop and its allocation.
const STORE_SIZE: f64 = 8.0;

/// The operations that depend on one set of variables.
#[derive(Clone, Debug, Default)]
pub struct Work {
    pub varies: Mask,
    /// The variables whose phase decides whether the result is used, through `select` or `mux`.
    pub picked: Mask,
    /// Whether they belong to a boundary condition, which partitioning takes out of the interior.
    pub is_at_borders: bool,
    /// By variable: at how many offsets along it an inline Func does them. Unrolled copies share those.
    pub taps: [u8; 4],
    /// By [`OpKind`], then by the logarithm of the bytes in a lane.
    pub ops: [[f64; 4]; OP_KINDS],
}

impl Work {
    pub(super) fn of(varies: Mask) -> Work {
        Work { varies, ..Work::default() }
    }
}

/// Loads or stores at like coordinates.
#[derive(Clone, Debug)]
pub struct Access {
    pub buffer: BufferId,
    pub indices: Vec<Index>,
    /// Of one element.
    pub bytes: usize,
    /// How many there are per point.
    pub count: f64,
    /// See [`Work::picked`].
    pub picked: Mask,
    /// The bytes of the widest lane in a cast of what it loads, or zero. All calls at one place share that cast.
    pub cast_bytes: usize,
    element: u8,
    /// The places in the code that want it, before they share one load.
    uses: f64,
    /// The trips of the inline loops around it. `count` leaves out those that it is hoisted from.
    pub(super) trips: f64,
}

impl Access {
    pub fn new(buffer: BufferId, indices: Vec<Index>, bytes: usize) -> Access {
        Access {
            buffer,
            indices,
            bytes,
            count: 1.0,
            picked: 0,
            cast_bytes: 0,
            element: 0,
            uses: 1.0,
            trips: 1.0,
        }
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
    by_buffer: FxHashMap<BufferId, [SmallVec<[u32; 4]>; 2]>,
    /// Operations and loads in the code, however often each runs.
    pub size: f64,
    /// Of an inline Func with updates: its stores. Unlike arithmetic, they are written out for each use.
    pub(super) stores: f64,
    /// The divisors of the remainders that pick among its own values.
    pub(super) periods: Vec<u32>,
    /// Whether its value is narrowed by a cast that loses nothing, which a reader's widening cancels.
    narrows: bool,
    /// Identifies the stage and what is inlined in it.
    pub key: u64,
}

impl Body {
    /// The body of a stage of the Func at `own`, with nothing inlined.
    pub fn of(
        definition: &Definition,
        own: BufferId,
        indexer: &mut Indexer,
        ids: &FxHashMap<Name, BufferId>,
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
        // For each node that is used: its `picked` and its `is_at_borders`.
        let mut used: FxHashMap<&Expr, (Mask, bool)> =
            roots.chain(&definition.values).chain(&definition.predicate).map(|e| (e, (0, false))).collect();
        let (mut body, mut casts) = (Body::default(), FxHashMap::<&Expr, usize>::default());
        for &e in nodes.iter().rev() {
            let Some(&(picked, is_at_borders)) = used.get(e) else { continue };
            if let (Op::Select, [choice, arms @ ..]) = e.view()
                && let Some(holds) = indexer.decides(choice)
            {
                let uses = used.entry(&arms[usize::from(!holds)]).or_insert((Mask::MAX, true));
                *uses = (uses.0 & picked, uses.1 && is_at_borders);
                continue;
            }
            let (usual, periods) = (usual_arm(e), body.periods.len());
            let phase = match e.view() {
                (Op::Select | Op::Intrinsic(Intrinsic::Mux), [choice, ..]) if usual.is_none() => {
                    phase(choice, varies[choice], indexer, &mut body.periods)
                }
                _ => 0,
            };
            // A choice that repeats is the same in every vector, and is worked out once.
            let args = e.args().iter().skip((body.periods.len() > periods).into());
            for arg in args.filter(|arg| !matches!(e.op(), Op::Call(..)) || computed(arg, indexer)) {
                let uses = used.entry(arg).or_insert((Mask::MAX, true));
                *uses = (
                    uses.0 & (picked | phase),
                    uses.1 && (is_at_borders || usual.is_some_and(|it| it != arg)),
                );
            }
            if let Op::Call(callee, element) = e.op() {
                let indices = indexer.coordinates(e.args());
                let cast_bytes = casts.get(e).copied().unwrap_or(0);
                body.call(Access {
                    picked,
                    element,
                    cast_bytes,
                    ..Access::new(ids[&callee], indices, e.ty().bytes())
                });
            } else if let (Op::Cast, [value]) = e.view()
                && matches!(value.op(), Op::Call(..))
                && operation(e).is_some()
            {
                casts
                    .entry(value)
                    .and_modify(|bytes| *bytes = lane_bytes(e).max(*bytes))
                    .or_insert(lane_bytes(e));
                body.size += 1.0;
            } else if let Some((kind, count)) = operation(e).filter(|_| !indexer.is_idle_clamp(e)) {
                let bytes = lane_bytes(e);
                let (picked, is_at_borders) = (picked | phase, is_at_borders || usual.is_some());
                body.ops_like(Work { picked, is_at_borders, ..Work::of(varies[e]) })[kind as usize]
                    [bytes.ilog2() as usize] += count;
                body.size += count;
            }
        }
        body.narrows = matches!(&definition.values[..], [value] if indexer.narrows_exactly(value));
        body.finished(definition.exprs().fold(key_of(own), |key, e| key_of((key, e.fingerprint()))))
    }

    /// With a read for each of `calls` whose buffer it does not read, as in an arm that is never chosen at these
    /// sizes. The schedule serves other sizes too, so that Func needs a region, and a place around this stage.
    pub(super) fn also_reading(
        mut self,
        calls: &[(Name, &Expr)],
        indexer: &mut Indexer,
        ids: &FxHashMap<Name, BufferId>,
    ) -> Body {
        let unread =
            calls.iter().filter(|(callee, _)| self.reads_of(ids[callee]).next().is_none()).collect_vec();
        if unread.is_empty() {
            return self;
        }
        for (callee, call) in unread {
            self.call(Access::new(ids[callee], indexer.coordinates(call.args()), call.ty().bytes()));
        }
        let key = self.key;
        self.finished(key)
    }

    /// The mean trip of the loop over `var`, given the body of all its `trips` together.
    pub(super) fn shared_by(mut self, trips: f64, var: usize) -> Body {
        let repeated = self.work.iter_mut().filter(|work| work.varies & bit(var) != 0);
        repeated.flat_map(|work| work.ops.as_flattened_mut()).for_each(|count| *count /= trips);
        Body { size: self.size / trips, ..self }
    }

    /// The variables that, unrolled, would make a `select` or a `mux` fold away.
    pub fn picked(&self) -> Mask {
        self.work.iter().fold(0, |mask, work| mask | work.picked)
    }

    /// The distinct coordinates at which `buffer` is called.
    pub fn sites(&self, buffer: impl Into<BufferId>) -> Vec<&Access> {
        let mut seen = FxHashSet::default();
        let calls = self.positions(buffer.into(), 0).filter_map(|position| self.calls.get_index(position));
        calls.filter(|(key, _)| seen.insert(key.0)).map(|(_, call)| call).collect()
    }

    pub fn reads_of(&self, buffer: impl Into<BufferId>) -> impl Iterator<Item = &Access> {
        self.positions(buffer.into(), 1).map(|position| &self.reads[position])
    }

    fn positions(&self, buffer: BufferId, list: usize) -> impl Iterator<Item = usize> {
        self.by_buffer.get(&buffer).into_iter().flat_map(move |lists| &lists[list]).map(|&it| it as usize)
    }

    pub fn call_count(&self) -> usize {
        self.calls.len()
    }

    /// This body with `callee`, the body of the Func at `buffer`, in place of each call to it.
    pub fn inline(&self, buffer: BufferId, callee: &Body) -> Body {
        let mut body =
            Body { work: self.work.clone(), calls: self.calls.clone(), size: self.size, ..Body::default() };
        let (sites, copied) = (self.sites(buffer), callee.copied());
        body.forget(buffer);
        body.absorb(callee, &sites);
        let taps = taps(&sites);
        for site in sites.iter().filter(|site| site.cast_bytes > 0 && copied.is_none()) {
            let ops = body.ops_like(Work { picked: site.picked, taps, ..Work::of(site.varies()) });
            let casts = &mut ops[OpKind::Convert as usize][site.cast_bytes.ilog2() as usize];
            *casts = if callee.narrows { (*casts - site.count).max(0.0) } else { *casts + site.count };
        }
        body.size += STORE_SIZE * callee.stores * sites.iter().map(|site| site.uses - 1.0).sum::<f64>();
        body.finished(key_of((self.key, callee.key)))
    }

    /// The one call that is all there is to this body, borders aside.
    fn copied(&self) -> Option<&Access> {
        let call = self
            .calls
            .first()
            .filter(|_| self.calls.len() == 1 && self.work.iter().all(|work| work.is_at_borders));
        call.map(|(_, call)| call)
    }

    pub(super) fn forget(&mut self, buffer: BufferId) {
        let before = self.calls.len();
        self.calls.retain(|_, call| call.buffer != buffer);
        self.size -= (before - self.calls.len()) as f64;
    }

    /// Adds what `callee` does at each of `sites`. What two sites have in common is done once.
    pub(super) fn absorb(&mut self, callee: &Body, sites: &[&Access]) {
        // The loops of an inline Func are never hoisted.
        let repeats = |own: Mask, varies: Mask, site: &Access| match (own & HIDDEN, varies & HIDDEN) {
            (0, 0) => 1.0,
            (0, _) => site.count,
            _ => site.trips,
        };
        let picked = |mask: Mask, site: &Access| {
            let args = site.indices.iter().enumerate().filter(|(var, _)| mask & bit(*var) != 0);
            args.filter_map(|(_, arg)| arg.shifted_variable()).fold(site.picked, |mask, var| mask | bit(var))
        };
        let ops = |work: &Work| work.ops.as_flattened().iter().sum::<f64>();
        let total = callee.work.iter().map(ops).sum::<f64>().max(1.0);
        // The steps of an inline reduction belong to its own point alone.
        let taps = if callee.stores > 0.0 { [0; 4] } else { taps(sites) };
        for work in &callee.work {
            let mut seen = FxHashSet::default();
            for site in sites.iter().filter(|site| seen.insert(projection(work.varies, &site.indices))) {
                let varies = through(work.varies, &site.indices);
                let kind = Work { varies, picked: picked(work.picked, site), taps, ..*work };
                let target = self.ops_like(kind).as_flattened_mut();
                for (sum, count) in target.iter_mut().zip(work.ops.as_flattened()) {
                    *sum += count * repeats(work.varies, varies, site);
                }
                self.size += ops(work) / total * (callee.size - callee.calls.len() as f64);
            }
        }
        for site in sites {
            for call in callee.calls.values() {
                let indices = call.indices.iter().map(|index| index.compose(&site.indices)).collect();
                let (own, mut call) =
                    (call.varies(), Access { indices, picked: picked(call.picked, site), ..*call });
                call.count *= repeats(own, call.varies(), site);
                call.trips *= site.trips;
                call.uses *= site.uses;
                call.cast_bytes = call.cast_bytes.max(callee.copied().map_or(0, |_| site.cast_bytes));
                self.call(call);
            }
        }
    }

    /// The operations of the work that is like `kind`.
    pub(super) fn ops_like(&mut self, kind: Work) -> &mut [[f64; 4]; OP_KINDS] {
        let key = |work: &Work| (work.varies, work.picked, work.is_at_borders, work.taps);
        let position = self.work.iter().position(|it| key(it) == key(&kind)).unwrap_or_else(|| {
            self.work.push(Work { ops: Default::default(), ..kind });
            self.work.len() - 1
        });
        &mut self.work[position].ops
    }

    fn call(&mut self, call: Access) {
        let Access { picked, cast_bytes, uses, .. } = call;
        let before = self.calls.len();
        let share = |known: &mut Access| {
            (known.picked, known.cast_bytes) = (known.picked & picked, known.cast_bytes.max(cast_bytes));
            known.uses += uses;
        };
        self.calls.entry((call.key(Index::key), call.element)).and_modify(share).or_insert(call);
        self.size += (self.calls.len() - before) as f64;
    }

    pub(super) fn finished(mut self, key: u64) -> Body {
        let mut reads: IndexMap<_, Access> = IndexMap::new();
        for call in self.calls.values() {
            let merge = |read: &mut Access| {
                read.count += call.count;
                read.cast_bytes = read.cast_bytes.max(call.cast_bytes);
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

/// See [`Work::taps`]. It is zero where there is only one.
fn taps(sites: &[&Access]) -> [u8; 4] {
    std::array::from_fn(|var| {
        let along = |site: &&Access| {
            site.indices.iter().find(|it| it.shifted_variable() == Some(var)).map(Index::key)
        };
        let offsets = sites.iter().filter_map(along).unique().count();
        if offsets > 1 { offsets.min(u8::MAX.into()) as u8 } else { 0 }
    })
}

/// What a `select` nearly always gives, if it says so.
fn usual_arm(e: &Expr) -> Option<&Expr> {
    let is_marked = |arm: &Expr| arm.op() == Op::Intrinsic(Intrinsic::Likely);
    match e.view() {
        (Op::Select, [test, usual, other] | [test, other, usual])
            if !test.reads_memory() && is_marked(usual) && !is_marked(other) =>
        {
            Some(usual)
        }
        _ => None,
    }
}

/// The variable whose unrolling makes `choice` a constant: a short one, or one that it takes modulo a
/// small number, which is added to `periods`.
fn phase(choice: &Expr, varies: Mask, indexer: &Indexer, periods: &mut Vec<u32>) -> Mask {
    if !varies.is_power_of_two() || choice.reads_memory() || choice.size() > 32 {
        return 0;
    }
    if choice.any(|e| matches!(e.op(), Op::Param(_) | Op::Field(..))) {
        return 0;
    }
    let before = periods.len();
    choice.visit(|e| {
        let period = match e.view() {
            (Op::Mod, [_, by]) => by.as_i64(),
            (Op::Intrinsic(Intrinsic::BitAnd), [_, mask]) => {
                mask.as_i64().filter(|it| [1, 3, 7].contains(it)).map(|it| it + 1)
            }
            _ => None,
        };
        periods
            .extend(period.filter(|period| (2..=SHORT.into()).contains(period)).map(|period| period as u32));
        true
    });
    if periods.len() > before || indexer.vars()[varies.ilog2() as usize].extent() <= SHORT {
        varies
    } else {
        0
    }
}
