//! The loop nest of a schedule, whole or in the making, with the region of every Func at every loop.

mod census;
mod choice;
mod conditions;
mod iterations;
mod realize;
mod settle;

use std::ops::Index;
use std::sync::Arc;

use itertools::Itertools;
use smallvec::SmallVec;

pub use self::census::Census;
pub use self::choice::{Choice, Loop, Loops, Placement, Site};
pub(super) use self::conditions::Conditions;
pub use self::realize::{Frame, Realization};
pub(super) use self::realize::{position, sliding_dimension};
pub(super) use self::settle::Overhang;
use super::graph::{
    Body, BufferId, Certainty, FuncId, Graph, LoopId, Span, StageId, bit, include, key_of, points,
};
use crate::ir::LoopKind;
use crate::policy::MOST_SHUFFLED_STRIDE;
use crate::schedule::Tail;

/// The stores that a core has issued and not yet written, roughly.
const STORES_IN_FLIGHT: f64 = 16.0;

/// A tree of loops, held as one node per Func that points to the loop around it. Funcs are decided
/// in the order of [`Graph::funcs`]. Nests that grew from one share the nodes that they have not changed.
#[derive(Clone)]
pub struct LoopNest {
    graph: Arc<Graph>,
    nodes: Vec<Arc<Node>>,
}

#[derive(Clone)]
pub struct Node {
    pub choice: Choice,
    /// The stages that call the Func, once all that is inline has been inlined.
    pub readers: SmallVec<[StageId; 2]>,
    /// Absent for an inline Func.
    pub realization: Option<Arc<Realization>>,
    /// One per stage, unless the Func is inline.
    pub bodies: SmallVec<[Arc<Body>; 2]>,
    /// Identifies everything on which the cost of the Func's stages depends. Zero when it is inline.
    pub key: u64,
    /// The part of that which tells the layouts of its producers apart: a sum with a term for each.
    layouts: u64,
}

/// What the readers of a buffer need to know of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The contiguous dimension.
    pub innermost: usize,
    /// Whether all of it is there at once.
    pub is_whole: bool,
    /// Whether so little is computed at a time that it is read while the stores are still under way.
    pub is_in_flight: bool,
    /// Of its first dimensions, where they are short and the compiler knows them.
    pub strides: [Option<u8>; 4],
}

impl Node {
    pub fn placement(&self) -> Option<&Placement> {
        match &self.choice {
            Choice::Stored(placement) => Some(placement),
            Choice::Inline { .. } => None,
        }
    }

    /// None if the Func is inline.
    pub fn stored(&self) -> Option<(&Placement, &Realization)> {
        self.placement().zip(self.realization.as_deref())
    }
}

impl Index<FuncId> for LoopNest {
    type Output = Node;

    fn index(&self, func: FuncId) -> &Node {
        &self.nodes[func.position()]
    }
}

impl Index<LoopId> for LoopNest {
    type Output = Loop;

    fn index(&self, id: LoopId) -> &Loop {
        let loops = self.loops(id.stage);
        &loops.list[loops.position(id.depth)]
    }
}

impl LoopNest {
    pub fn new(graph: Arc<Graph>) -> LoopNest {
        LoopNest { graph, nodes: Vec::new() }
    }

    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// Those of the Funcs decided so far.
    pub fn nodes(&self) -> &[Arc<Node>] {
        &self.nodes
    }

    /// The Funcs decided so far.
    pub fn funcs(&self) -> impl DoubleEndedIterator<Item = FuncId> + ExactSizeIterator + Clone + use<> {
        FuncId::new(0).until(self.next_func())
    }

    /// The first that is undecided, unless the nest is complete.
    pub fn next_func(&self) -> FuncId {
        FuncId::new(self.nodes.len())
    }

    pub fn is_complete(&self) -> bool {
        self.nodes.len() == self.graph.funcs().len()
    }

    /// Of a stage whose Func is stored.
    pub fn loops(&self, stage: StageId) -> &Loops {
        &self[stage.func].placement().expect("only a stored Func has loops").stages[stage.index]
    }

    /// Likewise, with all that has been inlined.
    pub fn body(&self, stage: StageId) -> &Arc<Body> {
        &self[stage.func].bodies[stage.index]
    }

    /// The stages decided so far that call `func`.
    pub fn readers(&self, func: FuncId) -> SmallVec<[StageId; 2]> {
        let mut readers = SmallVec::<[StageId; 2]>::new();
        for &consumer in
            self.graph[func].consumers.iter().take_while(|&&consumer| consumer < self.next_func())
        {
            let node = &self[consumer];
            let calling = node.bodies.iter().positions(|body| body.reads_of(func).next().is_some());
            readers.extend(calling.map(|index| consumer.stage(index)));
            if node.realization.is_none() {
                readers.extend(node.readers.iter().copied());
            }
        }
        readers.sort_unstable();
        readers.dedup();
        readers
    }

    pub fn frames(&self, stage: StageId) -> &[Frame] {
        self[stage.func].realization.as_ref().map_or(&[], |realization| &realization.frames[stage.index])
    }

    /// The Func at root in whose loops `func` is computed, which may be itself.
    pub fn root_of(&self, func: FuncId) -> FuncId {
        self.frames(func.stage(0)).get(1).and_then(|frame| frame.site.func()).unwrap_or(func)
    }

    /// The Funcs that are computed at root, each of which heads an outermost loop nest.
    pub fn roots(&self) -> impl Iterator<Item = FuncId> {
        self.funcs()
            .filter(|&func| self[func].placement().is_some_and(|placement| placement.compute == Site::Root))
    }

    /// `root` and the Funcs that are computed in its loops.
    pub fn funcs_under(&self, root: FuncId) -> impl Iterator<Item = FuncId> {
        root.until(self.next_func()).filter(move |&func| self.root_of(func) == root)
    }

    /// The placements of the Funcs after `host` and before `end`, among which are all in the loops of `host`.
    pub(super) fn placements_between(&self, host: FuncId, end: FuncId) -> impl Iterator<Item = &Placement> {
        host.next().until(end).filter_map(|func| self[func].placement())
    }

    /// How many Funcs before `end` are computed in the loop `id` and stored outside it.
    pub(super) fn windows_along(&self, id: LoopId, end: FuncId) -> usize {
        let guests = self.placements_between(id.stage.func, end);
        guests.filter(|guest| guest.compute == Site::Loop(id) && guest.store != guest.compute).count()
    }

    /// How many frames, from the root inwards, are around all of `readers`.
    pub fn shared_frames(&self, readers: &[StageId]) -> usize {
        let shared = |&reader: &StageId| {
            let pairs = self.frames(readers[0]).iter().zip(self.frames(reader));
            pairs.take_while(|(first, other)| first.site == other.site).count()
        };
        readers.iter().map(shared).min().unwrap_or(1)
    }

    /// The root and the loops around every use of `func`, each with what one iteration requires.
    pub fn demand(&self, func: FuncId) -> Vec<Frame> {
        let (info, readers) = (&self.graph[func], self.readers(func));
        let region = self.graph.buffer(func).region.clone();
        let root = Frame {
            site: Site::Root,
            kind: LoopKind::Serial,
            count: 1.0,
            tasks: 1.0,
            specialized: false,
            moving: 0,
            erratic: 0,
            region,
        };
        let inner = (1..if info.is_output { 1 } else { self.shared_frames(&readers) }).map(|depth| {
            let (mut region, mut count, mut moving, mut erratic) = (None, 0.0_f64, 0, 0);
            for &reader in &readers {
                let frame = &self.frames(reader)[depth];
                for read in self.body(reader).reads_of(func) {
                    include(&mut region, read.required(&frame.region));
                    for (dim, index) in
                        read.indices.iter().enumerate().filter(|(_, it)| it.varies() & frame.moving != 0)
                    {
                        let wanders =
                            (index.erratic() & frame.moving) | (index.varies() & frame.erratic) != 0;
                        (moving, erratic) = (moving | bit(dim), erratic | if wanders { bit(dim) } else { 0 });
                    }
                }
                count = count.max(frame.count);
            }
            let region = info.computed(region.unwrap_or_default());
            Frame { region, count, moving, erratic, ..self.frames(readers[0])[depth] }
        });
        [root].into_iter().chain(inner).collect()
    }

    /// Decides the next Func. `demand` is its [`LoopNest::demand`], unless it is inlined.
    pub(super) fn push(&mut self, choice: Choice, demand: &[Frame]) {
        let func = self.next_func();
        let readers = self.readers(func);
        let mut node =
            Node { choice, readers, realization: None, bodies: SmallVec::new(), key: 0, layouts: 0 };
        match &node.choice {
            Choice::Inline { unrolled } => {
                for reader in &node.readers {
                    let body =
                        &mut Arc::make_mut(&mut self.nodes[reader.func.position()]).bodies[reader.index];
                    *body = self.graph.inline(body, func, *unrolled);
                }
            }
            Choice::Stored(placement) => {
                node.bodies = self.graph[func].stages.iter().map(|stage| stage.body.clone()).collect();
                node.realization = Some(Arc::new(self.realize(func, placement, demand)));
            }
        }
        let undecided = self.layout(func.into());
        self.nodes.push(Arc::new(node));
        self.refresh_keys(func, undecided);
    }

    /// Gives a Func that is not inline another placement. Its producers are the caller's to redo.
    pub(super) fn replace(&mut self, func: FuncId, placement: Placement, demand: &[Frame]) {
        let (realization, before) = (self.realize(func, &placement, demand), self.layout(func.into()));
        let node = Arc::make_mut(&mut self.nodes[func.position()]);
        (node.choice, node.realization) = (Choice::Stored(placement), Some(Arc::new(realization)));
        self.refresh_keys(func, before);
    }

    /// A Func that is not yet decided is given the benefit of the doubt.
    pub fn layout(&self, buffer: BufferId) -> Layout {
        let scratch = self.graph.func_of(buffer).filter(|&func| !self.graph[func].is_output);
        let Some(func) = scratch else {
            return Layout {
                innermost: self.graph[buffer].innermost(),
                is_whole: true,
                is_in_flight: false,
                strides: self.graph[buffer].strides,
            };
        };
        let stored = self.nodes.get(func.position()).and_then(|node| node.stored());
        let (innermost, is_whole) = stored.map_or((0, false), |(it, own)| (it.innermost, own.compute == 0));
        let known_extent = |dim: usize| match stored {
            Some((placement, own)) => {
                // The compiler rounds an extent that varies from one iteration to the next up to its bound.
                let least = if is_whole { Certainty::Exact } else { Certainty::Bounded };
                let (span, first) = (own.allocation[dim], &placement.stages[0]);
                let is_rounded = first.list.iter().any(|each| each.var == dim && each.tail == Tail::RoundUp);
                let extent = span.extent().next_multiple_of(if is_rounded { first.block(dim) } else { 1 });
                (span.certainty >= least && own.slides != Some(dim)).then_some(extent)
            }
            None => Some(self.graph[buffer].region[dim])
                .filter(|it| it.certainty == Certainty::Exact)
                .map(Span::extent),
        };
        let (mut strides, mut stride, dims) = ([None; 4], Some(1), self.graph[buffer].region.len());
        for dim in [innermost].into_iter().chain((0..dims).filter(|&dim| dim != innermost)).take(dims) {
            strides.get_mut(dim).into_iter().for_each(|known| *known = stride);
            let next = stride.and_then(|stride| Some(i64::from(stride) * i64::from(known_extent(dim)?)));
            stride = next.filter(|&next| next <= MOST_SHUFFLED_STRIDE).map(|next| next as u8);
        }
        let bytes = stored.map(|(_, own)| points(&own.region) * self.graph[buffer].bytes as f64);
        let most = STORES_IN_FLIGHT * self.graph.target.vector_bytes() as f64;
        let is_in_flight = !is_whole && bytes.is_some_and(|it| it <= most);
        Layout { innermost, is_whole, is_in_flight, strides }
    }

    /// After a decision for `func`, whose layout was `before`.
    fn refresh_keys(&mut self, func: FuncId, before: Layout) {
        let change = key_of((func, self.layout(func.into()))).wrapping_sub(key_of((func, before)));
        let has_changed = change != 0 || self[func].realization.is_none();
        let readers = self[func].readers.iter().map(|reader| (reader.func, change)).dedup();
        for (func, change) in readers.filter(|_| has_changed).chain([(func, 0)]).collect_vec() {
            let Some(start) = self[func].realization.as_ref().map(|realization| realization.key) else {
                continue;
            };
            let node = Arc::make_mut(&mut self.nodes[func.position()]);
            node.layouts = node.layouts.wrapping_add(change);
            node.key =
                node.bodies.iter().fold(key_of((start, node.layouts)), |key, body| key_of((key, body.key)));
        }
    }
}
