//! The loop nest of a schedule, whole or in the making, with the region of every Func at every loop.

use std::sync::Arc;

use itertools::Itertools;
use smallvec::SmallVec;

use super::body::Body;
use super::choice::{Choice, Loop, Loops, Placement, Site};
use super::graph::{Graph, Stage};
use super::region::{Certainty, Region, include, key_of, points};
use crate::ir::LoopKind;

/// A tree of loops, held as one node per Func that points to the loop around it. Funcs are decided
/// in the order of [`Graph::funcs`]. Nests that grew from one share the nodes that they have not changed.
#[derive(Clone)]
pub struct LoopNest {
    graph: Arc<Graph>,
    nodes: Vec<Arc<Node>>,
}

/// A stage of a Func that is not inline: the Func's position, then the stage's.
pub type StageId = (usize, usize);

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

/// How much of a Func is computed and stored, and how often.
pub struct Realization {
    /// The position of the compute site among the frames of each stage, and of the store site.
    pub compute: usize,
    pub store: usize,
    /// What is computed at a time; of a sliding window, in its steady state.
    pub region: Region,
    pub allocation: Region,
    /// The dimension along which a window slides.
    pub slides: Option<usize>,
    /// For each stage: the root, the loops around the Func, then its own, outermost first.
    pub frames: Vec<Vec<Frame>>,
    /// The bytes that Funcs decided earlier keep in the same loop, and all that they write there.
    pub neighbours: [f64; 2],
    key: u64,
}

/// One iteration of a loop.
#[derive(Clone, Debug)]
pub struct Frame {
    pub site: Site,
    pub kind: LoopKind,
    /// The iterations in a whole run. A partial tile counts for its share.
    pub count: f64,
    /// The iterations of the parallel loops at and around this one, per start of the outermost.
    pub tasks: f64,
    /// Whether this is in a branch for sizes like the estimates.
    pub specialized: bool,
    /// What a stage's variables range over or, from [`LoopNest::demand`], what is required of a Func.
    pub region: Region,
}

impl Node {
    pub fn placement(&self) -> Option<&Placement> {
        match &self.choice {
            Choice::Stored(placement) => Some(placement),
            Choice::Inline { .. } => None,
        }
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

    pub fn is_complete(&self) -> bool {
        self.nodes.len() == self.graph.funcs.len()
    }

    /// The stages decided so far that call `func`.
    pub fn readers(&self, func: usize) -> SmallVec<[StageId; 2]> {
        let info = &self.graph.funcs[func];
        let mut readers = SmallVec::<[StageId; 2]>::new();
        for &consumer in info.consumers.iter().take_while(|&&consumer| consumer < self.nodes.len()) {
            let node = &self.nodes[consumer];
            let stages = node.bodies.iter().enumerate();
            let calling = stages.filter(|(_, body)| body.reads_of(func).next().is_some());
            readers.extend(calling.map(|(stage, _)| (consumer, stage)));
            if node.realization.is_none() {
                readers.extend(node.readers.iter().copied());
            }
        }
        readers.sort_unstable();
        readers.dedup();
        readers
    }

    pub fn frames(&self, (func, stage): StageId) -> &[Frame] {
        self.nodes[func].realization.as_ref().map_or(&[], |realization| &realization.frames[stage])
    }

    /// The Func at root in whose loops `func` is computed, which may be itself.
    pub fn root_of(&self, func: usize) -> usize {
        self.frames((func, 0)).get(1).and_then(|frame| frame.site.func()).unwrap_or(func)
    }

    /// The Funcs that are computed at root, each of which heads an outermost loop nest.
    pub fn roots(&self) -> impl Iterator<Item = usize> {
        self.nodes
            .iter()
            .positions(|node| node.placement().is_some_and(|placement| placement.compute == Site::Root))
    }

    /// `root` and the Funcs that are computed in its loops.
    pub fn funcs_under(&self, root: usize) -> impl Iterator<Item = usize> {
        (root..self.nodes.len()).filter(move |&func| self.root_of(func) == root)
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
    pub fn demand(&self, func: usize) -> Vec<Frame> {
        let (info, readers) = (&self.graph.funcs[func], self.readers(func));
        let whole = self.graph.buffers[func].region.clone();
        let root = Frame {
            site: Site::Root,
            kind: LoopKind::Serial,
            count: 1.0,
            tasks: 1.0,
            specialized: false,
            region: whole,
        };
        let inner = (1..if info.is_output { 1 } else { self.shared_frames(&readers) }).map(|depth| {
            let (mut region, mut count) = (None, 0.0_f64);
            for &reader in &readers {
                let frame = &self.frames(reader)[depth];
                let reads = self.nodes[reader.0].bodies[reader.1].reads_of(func);
                reads.for_each(|read| include(&mut region, read.required(&frame.region)));
                count = count.max(frame.count);
            }
            let region = info.computed(region.unwrap_or_default());
            Frame { region, count, ..self.frames(readers[0])[depth] }
        });
        [root].into_iter().chain(inner).collect()
    }

    /// Decides the next Func. `demand` is its [`LoopNest::demand`], unless it is inlined.
    pub(super) fn push(&mut self, choice: Choice, demand: &[Frame]) {
        let func = self.nodes.len();
        let readers = self.readers(func);
        let mut node =
            Node { choice, readers, realization: None, bodies: SmallVec::new(), key: 0, layouts: 0 };
        match &node.choice {
            Choice::Inline { unrolled } => {
                for &(host, stage) in &node.readers {
                    let body = &mut Arc::make_mut(&mut self.nodes[host]).bodies[stage];
                    *body = self.graph.inline(body, func, *unrolled);
                }
            }
            Choice::Stored(placement) => {
                node.bodies = self.graph.funcs[func].stages.iter().map(|stage| stage.body.clone()).collect();
                node.realization = Some(Arc::new(self.realize(func, placement, demand)));
            }
        }
        let undecided = self.layout(func);
        self.nodes.push(Arc::new(node));
        self.refresh_keys(func, undecided);
    }

    /// Gives a Func that is not inline another placement. Its producers are the caller's to redo.
    pub(super) fn replace(&mut self, func: usize, placement: Placement, demand: &[Frame]) {
        let (realization, before) = (self.realize(func, &placement, demand), self.layout(func));
        let node = Arc::make_mut(&mut self.nodes[func]);
        (node.choice, node.realization) = (Choice::Stored(placement), Some(Arc::new(realization)));
        self.refresh_keys(func, before);
    }

    /// The contiguous dimension of a buffer, and whether all of it is there at once. A Func
    /// that is not yet decided is given the benefit of the doubt.
    pub fn layout(&self, buffer: usize) -> (usize, bool) {
        match self.nodes.get(buffer).and_then(|node| node.placement()) {
            Some(placement) => (placement.innermost, placement.compute == Site::Root),
            None => (0, buffer >= self.graph.funcs.len()),
        }
    }

    /// After a decision for `func`, whose layout was `before`.
    fn refresh_keys(&mut self, func: usize, before: (usize, bool)) {
        let change = key_of((func, self.layout(func))).wrapping_sub(key_of((func, before)));
        let has_changed = change != 0 || self.nodes[func].realization.is_none();
        let readers = self.nodes[func].readers.iter().map(|reader| (reader.0, change)).dedup();
        for (func, change) in readers.filter(|_| has_changed).chain([(func, 0)]).collect_vec() {
            let Some(start) = self.nodes[func].realization.as_ref().map(|realization| realization.key) else {
                continue;
            };
            let node = Arc::make_mut(&mut self.nodes[func]);
            node.layouts = node.layouts.wrapping_add(change);
            node.key =
                node.bodies.iter().fold(key_of((start, node.layouts)), |key, body| key_of((key, body.key)));
        }
    }

    fn realize(&self, func: usize, placement: &Placement, demand: &[Frame]) -> Realization {
        let compute = position(demand, placement.compute);
        let store = position(demand, placement.store).min(compute);
        let mut around = demand[..=compute].to_vec();
        let mut allocation = demand[store].region.clone();
        let slides = sliding_dimension(&around[store..])
            .filter(|&dim| self.graph.funcs[func].func.is_always_pure_in(dim));
        if let Some(dim) = slides {
            let window = around[compute].region[dim];
            allocation[dim] = allocation[dim].tile(window.extent().next_power_of_two(), window.certainty);
            // Each point is computed once per pass of the loop, and the warm-up takes extra trips.
            let pass = around[compute - 1].count * f64::from(around[compute - 1].region[dim].extent());
            let fresh = (pass / around[compute].count).max(1.0) as u32;
            around[compute].region[dim] = window.tile(fresh, window.certainty);
            around[compute].count = pass / f64::from(around[compute].region[dim].extent());
        }
        let stages = self.graph.funcs[func].stages.iter().zip(&placement.stages).enumerate();
        let frames =
            stages.map(|(index, (stage, loops))| frames((func, index), stage, loops, &around)).collect();
        let neighbours = self.neighbours(func, demand[store].site);
        let start = key_of((func, &placement.stages, placement.innermost, placement.aligned, store));
        let key =
            around.iter().fold(key_of((start, &allocation, neighbours.map(f64::to_bits))), |key, frame| {
                key_of((
                    key,
                    frame.kind,
                    frame.count.to_bits(),
                    frame.tasks.to_bits(),
                    frame.specialized,
                    &frame.region,
                ))
            });
        let region = around[compute].region.clone();
        Realization { compute, store, region, allocation, slides, frames, neighbours, key }
    }

    fn neighbours(&self, func: usize, store: Site) -> [f64; 2] {
        let Some(host) = store.func() else { return [0.0; 2] };
        let latest = (host..func).rev().find_map(|other| {
            let realization = self.nodes[other].realization.as_ref()?;
            (realization.frames[0][realization.store].site == store).then_some((other, realization))
        });
        latest.map_or([0.0; 2], |(other, realization)| {
            let bytes = self.graph.buffers[other].bytes as f64;
            let [kept, written] = realization.neighbours;
            [kept + bytes * points(&realization.allocation), written + bytes * realization.points()]
        })
    }
}

impl Realization {
    /// How often the Func is computed in a run.
    pub fn count(&self) -> f64 {
        self.frames[0][self.compute].count
    }

    /// The points that are computed in a run.
    pub fn points(&self) -> f64 {
        self.count() * points(&self.region)
    }
}

/// The frame of `site` or, if it is not around every use, the innermost that is no further in.
pub(super) fn position(demand: &[Frame], site: Site) -> usize {
    let Site::Loop { func, depth, .. } = site else { return 0 };
    let outside = |frame: &Frame| match frame.site {
        Site::Root => true,
        Site::Loop { func: other, depth: level, .. } => other < func || (other == func && level <= depth),
    };
    demand.iter().rposition(outside).unwrap_or(0)
}

/// The one dimension that the last of `frames` moves along, if its iterations overlap.
pub(super) fn sliding_dimension(frames: &[Frame]) -> Option<usize> {
    let [.., outer, inner] = frames else { return None };
    let extents = |dim: usize| [outer, inner].map(|frame| f64::from(frame.region[dim].extent()));
    let mut moving = (0..inner.region.len()).filter(|&dim| extents(dim)[0] != extents(dim)[1]);
    let dim = moving.next().filter(|_| moving.next().is_none() && inner.kind != LoopKind::Parallel)?;
    (extents(dim)[1] * inner.count > 1.01 * extents(dim)[0] * outer.count).then_some(dim)
}

fn frames((func, index): StageId, stage: &Stage, loops: &Loops, around: &[Frame]) -> Vec<Frame> {
    let mut frames = Vec::with_capacity(around.len() + loops.list.len());
    frames.extend(around.iter().map(|frame| Frame { region: stage.ranges(&frame.region), ..*frame }));
    let whole = frames[around.len() - 1].region.clone();
    for (depth, (position, each)) in loops.list.iter().enumerate().rev().enumerate() {
        let mut frame = frames[frames.len() - 1].clone();
        let (all, before) = (whole[each.var], frame.region[each.var].extent());
        let inner = || loops.list[..position].iter().filter(|inner| inner.var == each.var);
        let reach = |inner: &Loop| u64::from(inner.step) * u64::from(inner.trips(all.extent()) - 1);
        let extent = (1 + inner().map(reach).sum::<u64>()).min(before.into()) as u32;
        let divides = all.certainty == Certainty::Exact && all.extent().is_multiple_of(extent);
        let certainty = inner().fold(Certainty::Exact, |certainty, inner| match inner.factor {
            None => certainty.min(all.certainty),
            Some(_) if inner.guarded && !divides => certainty.min(Certainty::Bounded),
            Some(_) => certainty,
        });
        let trips = f64::from(before) / f64::from(extent);
        frame.region[each.var] = frame.region[each.var].tile(extent, certainty);
        frame.count *= trips;
        if each.kind == LoopKind::Parallel {
            frame.tasks *= trips.ceil();
        }
        frame.specialized |= loops.specialized;
        frames.push(Frame { site: Site::Loop { func, stage: index, depth }, kind: each.kind, ..frame });
    }
    frames
}
