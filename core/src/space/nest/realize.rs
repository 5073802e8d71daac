//! What a placement comes to: a typical region in each loop around a Func and in each of its own.

use super::iterations::IterationCache;
use super::{Loop, LoopNest, Loops, Placement, Site};
use crate::ir::LoopKind;
use crate::policy::fold_factor;
use crate::space::{Certainty, FuncId, LoopId, Mask, Region, StageId, StageInfo, bit, key_of, points};

/// How much of a Func is computed and stored, and how often.
pub struct Realization {
    /// Among the frames of each stage, the positions of the sites of computing, of storing and of allocating.
    pub compute: usize,
    pub store: usize,
    pub hoist: usize,
    /// What is computed at a time; of a sliding window, in its steady state.
    pub region: Region,
    pub allocation: Region,
    /// The dimension along which a window slides.
    pub slides: Option<usize>,
    /// For each stage: the root, the loops around the Func, then its own, outermost first.
    pub frames: Vec<Vec<Frame>>,
    /// The bytes that Funcs decided earlier keep in the same loop, and all that they write there.
    pub neighbours: [f64; 2],
    pub(super) key: u64,
    pub(super) iterations: IterationCache,
}

/// A typical iteration of a loop. A [`Census`](super::Census) adds up all of them.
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
    /// The parts of `region` that move with the loop, and those of them that may move back and forth.
    pub moving: Mask,
    pub erratic: Mask,
    /// What a stage's variables range over or, from [`LoopNest::demand`], what is required of a Func.
    pub region: Region,
}

impl Realization {
    /// About how many points are computed in a run.
    pub fn points(&self) -> f64 {
        self.frames[0][self.compute].count * points(&self.region)
    }
}

impl LoopNest {
    pub(super) fn realize(&self, func: FuncId, placement: &Placement, demand: &[Frame]) -> Realization {
        let compute = position(demand, placement.compute);
        let store = position(demand, placement.store).min(compute);
        let wanted = placement.hoist.map_or(store, |site| position(demand, site).min(store));
        // Each task needs memory of its own.
        let hoist =
            wanted.max(demand[..=store].iter().rposition(|it| it.kind == LoopKind::Parallel).unwrap_or(0));
        let (mut around, mut allocation) = (demand[..=compute].to_vec(), demand[store].region.clone());
        let slides = sliding_dimension(&around[store..]).filter(|&dim| {
            let rows = around[compute - 1].count * f64::from(around[compute - 1].region[dim].extent());
            self.graph[func].func.is_always_pure_in(dim) && self.would_slide(func, &around[compute], rows)
        });
        if let Some(dim) = slides {
            let window = around[compute].region[dim];
            let order = (0..dim).filter(|&other| other != placement.innermost).chain([placement.innermost]);
            let mut inner = order.filter(|_| dim != placement.innermost).map(|other| allocation[other]);
            let inner = inner.try_fold(1_i64, |size, span| {
                size.checked_mul(span.extent().into()).filter(|_| span.certainty >= Certainty::Bounded)
            });
            if let Some(factor) = fold_factor(window.extent().into(), inner) {
                allocation[dim] = allocation[dim].tile(factor as u32, window.certainty);
            }
            // Each point is computed once per pass of the loop, and the warm-up takes extra trips.
            let pass = around[compute - 1].count * f64::from(around[compute - 1].region[dim].extent());
            let fresh = (pass / around[compute].count).max(1.0) as u32;
            around[compute].region[dim] = window.tile(fresh, window.certainty);
            around[compute].count = pass / f64::from(around[compute].region[dim].extent());
        } else if store < compute {
            allocation.clone_from(&around[compute].region);
        }
        let stages = self.graph.stages(func).zip(&placement.stages);
        let frames = stages.map(|(id, loops)| frames(id, &self.graph[id], loops, &around)).collect();
        let neighbours = self.neighbours(func, demand[store].site);
        let start = key_of((
            func,
            &placement.stages,
            placement.innermost,
            &placement.aligned,
            [placement.streams, placement.joins],
            store,
            hoist,
        ));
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
        let (region, iterations) = (around[compute].region.clone(), IterationCache::default());
        Realization { compute, store, hoist, region, allocation, slides, frames, neighbours, key, iterations }
    }

    /// Whether the back end would slide one more window along the loop of `demand`, which takes `rows` in a run.
    fn would_slide(&self, func: FuncId, demand: &Frame, rows: f64) -> bool {
        let (Some(limits), Site::Loop(id)) = (self.graph.config.profile.windows, demand.site) else {
            return true;
        };
        let host = self[id.stage.func].realization.iter().flat_map(|it| &it.frames[id.stage.index]);
        let iterations = host.rev().find(|frame| frame.site == demand.site).map_or(0.0, |frame| frame.count);
        let most = if self[id].is_guarded() { limits.under_guard } else { limits.in_loop };
        // Behind a window that stands still in some iterations, it folds only those that keep its pace.
        let keeps_pace = demand.count > 0.75 * iterations || (0.75..1.5).contains(&(rows / demand.count));
        self.windows_along(id, func) < most && rows >= limits.least_rows * iterations && keeps_pace
    }

    fn neighbours(&self, func: FuncId, store: Site) -> [f64; 2] {
        let Some(host) = store.func() else { return [0.0; 2] };
        let latest = host.until(func).rev().find_map(|other| {
            let realization = self[other].realization.as_ref()?;
            (realization.frames[0][realization.store].site == store).then_some((other, realization))
        });
        latest.map_or([0.0; 2], |(other, realization)| {
            let (bytes, [kept, written]) = (self.graph.buffer(other).bytes as f64, realization.neighbours);
            [kept + bytes * points(&realization.allocation), written + bytes * realization.points()]
        })
    }
}

/// The frame of `site` or, if it is not around every use, the innermost that is no further in.
pub fn position(demand: &[Frame], site: Site) -> usize {
    let Site::Loop(id) = site else { return 0 };
    let is_outside = |frame: &Frame| match frame.site {
        Site::Root => true,
        Site::Loop(other) => (other.stage.func, other.depth) <= (id.stage.func, id.depth),
    };
    demand.iter().rposition(is_outside).unwrap_or(0)
}

/// The one dimension that the last of `frames` moves along, if its iterations overlap.
pub fn sliding_dimension(frames: &[Frame]) -> Option<usize> {
    let [.., outer, inner] = frames else { return None };
    let extents = |dim: usize| [outer, inner].map(|frame| f64::from(frame.region[dim].extent()));
    let mut moving = (0..inner.region.len()).filter(|&dim| extents(dim)[0] != extents(dim)[1]);
    let dim = moving.next().filter(|_| moving.next().is_none() && inner.kind != LoopKind::Parallel)?;
    // At `(y % 8, y / 8)` one extent changes. The compiler sees two dimensions that move, and cannot slide.
    let dim = Some(dim).filter(|&dim| inner.moving == bit(dim) && inner.erratic == 0)?;
    (extents(dim)[1] * inner.count > 1.01 * extents(dim)[0] * outer.count).then_some(dim)
}

fn frames(stage: StageId, info: &StageInfo, loops: &Loops, around: &[Frame]) -> Vec<Frame> {
    let mut frames = Vec::with_capacity(around.len() + loops.list.len());
    frames.extend(around.iter().map(|frame| Frame { region: info.ranges(&frame.region), ..*frame }));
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
            Some(_) if inner.is_guarded() && !divides => certainty.min(Certainty::Bounded),
            Some(_) => certainty,
        });
        let trips = f64::from(before) / f64::from(extent);
        frame.region[each.var] = frame.region[each.var].tile(extent, certainty);
        frame.count *= trips;
        if each.kind == LoopKind::Parallel {
            frame.tasks *= trips.ceil();
        }
        frame.specialized |= loops.specialized;
        frames.push(Frame {
            site: Site::Loop(LoopId { stage, depth }),
            kind: each.kind,
            moving: bit(each.var),
            erratic: 0,
            ..frame
        });
    }
    frames
}
