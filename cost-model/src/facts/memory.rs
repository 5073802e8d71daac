//! Counts the bytes that miss each level of cache.
//!
//! A stage is charged for writing its values, for reading inputs and Funcs at root, and for reading
//! anything again. A Func inside a loop also pays for the first reading of its values, since its
//! place decides how far they travel. So each outermost loop nest bears what a clock would show.

use loopwright_core::ir::LoopKind;
use loopwright_core::policy::{CACHE_LINE, padded_row};
use loopwright_core::space::{Access, BufferId, Frame, Layout, Site, Span, points};

use super::View;

const LINE: f64 = CACHE_LINE as f64;
pub(crate) const PAGE: f64 = 4096.0;
/// The rows that non-temporal stores can fill at a time, beside the misses of loads.
const OPEN_LINES: f64 = 2.0;
/// A thread's runs of neighbouring tasks shrink from a quarter of its share, and average an eighth.
const CLAIMS_PER_THREAD: f64 = 8.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traffic {
    /// Bytes that miss level 1, level 2 and level 3.
    pub read: [f64; 3],
    pub written: [f64; 3],
    /// Bytes of whole buffers, each counted once. They come from, or go to, another loop nest.
    pub imported: f64,
    pub exported: f64,
    /// Runs of contiguous bytes that are begun in a buffer larger than level 1. Prefetchers lose
    /// track at each.
    pub segments: f64,
    /// Of one pass through the loop around the block: the runs that it begins, the bytes that it
    /// touches, and the cache that those take up.
    pub sweep_segments: f64,
    pub sweep_bytes: f64,
    pub sweep_room: f64,
    /// The rows of large buffers that one block writes.
    pub written_rows: f64,
    /// Bytes of non-temporal stores that leave lines unfinished, which then go out in pieces.
    pub torn: f64,
    /// The contiguous bytes that one thread writes, where its neighbours in memory are other threads. Otherwise infinite.
    pub own_run: f64,
    /// Bytes that one realization touches.
    pub working_set: f64,
    /// Bytes that are stored in the same loop as the Func, its own included.
    pub resident_bytes: f64,
}

/// What one iteration of a loop touches.
#[derive(Clone, Copy, Default)]
struct Footprint {
    bytes: f64,
    /// The cache that it takes up. Rows a multiple of a page apart compete for a few sets.
    room: f64,
    segments: f64,
}

/// The share of a working set that is gone when it is next wanted.
fn miss(bytes: f64, cache: f64) -> f64 {
    let excess = (bytes / (0.8 * cache)).powi(3);
    excess / (1.0 + excess)
}

impl View<'_> {
    pub(super) fn traffic(&self) -> Traffic {
        let frames = &self.frames[..self.frames.len() - self.block_end];
        let mut traffic = Traffic::default();
        let mut outer = self.footprint(&frames[0]);
        traffic.working_set = outer.bytes;
        traffic.segments = outer.segments;
        for (depth, pair) in frames.windows(2).enumerate() {
            let inner = if pair[0].region == pair[1].region { outer } else { self.footprint(&pair[1]) };
            // What iterations of this loop have in common is read again unless one of them fits.
            let again = (pair[1].count * inner.bytes - pair[0].count * outer.bytes).max(0.0);
            for (level, bytes) in traffic.read.iter_mut().enumerate() {
                *bytes += again
                    * miss(if level < 2 { inner.room } else { inner.bytes }, self.machine.caches[level]);
            }
            // Short runs are followed in order, and so prefetched, only while few are open at once.
            let begun = (pair[1].count * inner.segments - pair[0].count * outer.segments).max(0.0);
            let fresh = 1.0 - again / (pair[1].count * inner.bytes);
            let far_share = fresh.max(0.1).max(miss(inner.room, self.machine.caches[1]));
            traffic.segments += begun * miss(inner.segments, 48.0) * far_share;
            if depth < self.realization.compute {
                traffic.working_set = inner.bytes;
            }
            outer = inner;
        }
        let block = &frames[frames.len() - 1];
        let sweep =
            self.footprint(self.innermost_loop().map_or(block, |(position, _)| self.frame_around(position)));
        (traffic.sweep_segments, traffic.sweep_bytes, traffic.sweep_room) =
            (sweep.segments, sweep.bytes, sweep.room);
        traffic.written_rows = self.touched(&self.stage.store, block).segments;
        // Those of a Func that shares another's loops are that one's too.
        if !self.placement.joins {
            self.add_imports(&mut traffic);
        }
        self.add_own_storage(&mut traffic);
        traffic.own_run = self.own_run();
        traffic
    }

    fn add_imports(&self, traffic: &mut Traffic) {
        let is_import =
            |read: &&Access| read.buffer != self.id.func && self.nest.layout(read.buffer).is_whole;
        for read in self.body.reads.iter().filter(is_import) {
            let sharers = self.body.reads.iter().filter(|other| other.buffer == read.buffer).count() as f64;
            let whole = self.graph[read.buffer].total_bytes();
            let bytes = self.touched(read, &self.frames[0]).bytes.min(whole / sharers);
            let live =
                self.graph.external_bytes + if self.is_scratch(read.buffer) { 2.0 * whole } else { 0.0 };
            add(&mut traffic.read, self.machine.caches.map(|cache| bytes * miss(live, cache)));
            traffic.imported += bytes;
        }
    }

    /// Whether the compiler lays the buffer out, and not the caller.
    pub(super) fn is_scratch(&self, buffer: BufferId) -> bool {
        self.graph.func_of(buffer).is_some_and(|func| !self.graph[func].is_output)
    }

    fn add_own_storage(&self, traffic: &mut Traffic) {
        let own = self.allocation_bytes();
        let produced = self.realization.points() * self.graph.buffer(self.id.func).bytes as f64;
        let [mut others, others_produced] = self.realization.neighbours;
        if self.placement.store == Site::Root && self.realization.slides.is_none() {
            others = self.graph.external_bytes + if self.is_output() { -own } else { own };
        }
        traffic.resident_bytes = own + others;
        let missing = self.machine.caches.map(|cache| match self.is_first {
            // It also pushes out those that were there first.
            true => {
                (produced + others_produced) * miss(own + others, cache)
                    - others_produced * miss(others, cache)
            }
            false => {
                self.whole().count * self.touched(&self.stage.store, self.whole()).bytes * miss(own, cache)
            }
        });
        // Ordinary stores read each line first.
        add(&mut traffic.written, if self.streams_stores() { [0.0, 0.0, 0.5 * produced] } else { missing });
        if self.streams_stores() && !self.fills_lines() {
            traffic.torn = produced;
        }
        if self.placement.compute == Site::Root {
            traffic.exported = self.touched(&self.stage.store, self.whole()).bytes;
        } else if self.is_first {
            add(&mut traffic.read, missing);
        }
    }

    /// Whether the stores follow a few long rows.
    fn fills_lines(&self) -> bool {
        let (store, along) = (&self.stage.store, self.loops.vector().map(|vector| vector.var));
        let Some((position, _)) = self.innermost_loop().filter(|(_, each)| Some(each.var) == along) else {
            return false;
        };
        let (sweep, Layout { innermost, strides, .. }) =
            (self.frame_around(position), self.nest.layout(store.buffer));
        let is_apart = |dim: usize| dim != innermost && strides.get(dim).is_none_or(Option::is_none);
        let region = store.over(&sweep.region);
        let apart = region.iter().enumerate().filter(|(dim, _)| is_apart(*dim));
        let rows: f64 = apart.map(|(_, span)| f64::from(span.extent())).product();
        rows <= OPEN_LINES && self.touched(store, sweep).bytes >= PAGE / 4.0 * rows
    }

    fn own_run(&self) -> f64 {
        let store = &self.stage.store;
        let index = store.indices.get(self.nest.layout(store.buffer).innermost);
        let Some(index) = index.filter(|_| self.machine.threads > 1.0) else { return f64::INFINITY };
        let cuts_rows = |pair: &&[Frame]| {
            pair[1].kind == LoopKind::Parallel
                && pair[1].count > pair[0].count
                && index.varies() & pair[1].moving != 0
        };
        let run = |task: &Frame| {
            let claimed = (task.tasks / self.machine.threads / CLAIMS_PER_THREAD).max(1.0);
            claimed * f64::from(index.over(&task.region).extent()) * store.bytes as f64
        };
        let own = self.frames[self.realization.compute..].windows(2);
        own.filter(cuts_rows).map(|pair| run(&pair[1])).fold(f64::INFINITY, f64::min)
    }

    fn footprint(&self, frame: &Frame) -> Footprint {
        let reads = self.body.reads.iter().filter(|read| read.buffer != self.id.func);
        reads.chain([&self.stage.store]).map(|access| self.touched(access, frame)).fold(
            Footprint::default(),
            |sum, one| Footprint {
                bytes: sum.bytes + one.bytes,
                room: sum.room + one.room,
                segments: sum.segments + one.segments,
            },
        )
    }

    fn touched(&self, access: &Access, frame: &Frame) -> Footprint {
        let (mut region, Layout { innermost, is_whole, strides, .. }) =
            (access.over(&frame.region), self.nest.layout(access.buffer));
        // An interleaved buffer is one of pixels, whose channels come along whichever is wanted.
        let channels =
            strides[1].filter(|&stride| stride > 1 && innermost == 0 && is_whole && region.len() > 2);
        let (innermost, bytes_each) =
            channels.map_or((innermost, access.bytes), |it| (1, access.bytes * usize::from(it)));
        region.first_mut().filter(|_| channels.is_some()).into_iter().for_each(|span| *span = Span::POINT);
        let element = bytes_each as f64;
        let buffer = &self.graph[access.buffer];
        let Some((span, full)) = region.get(innermost).zip(buffer.region.get(innermost)) else {
            return Footprint { bytes: LINE, room: LINE, segments: 0.0 };
        };
        let panel = self.graph.func_of(access.buffer).and_then(|func| self.nest.panel_width(func));
        let [row, pitch] =
            [span.extent(), panel.unwrap_or(full.extent())].map(|extent| f64::from(extent) * element);
        let rows = (points(&region) * element / row).min(points(&frame.region) * access.count);
        // A run that starts anywhere takes part of one more line.
        let lines = if row >= pitch || !is_whole { row } else { (row + LINE / 2.0).max(LINE).min(pitch) };
        let bytes = (rows * lines).min(points(&frame.region) * access.count * LINE);
        if !is_whole || row >= pitch || buffer.total_bytes() <= self.machine.caches[0] {
            return Footprint { bytes, room: bytes, segments: 0.0 };
        }
        let length = i64::from(full.extent());
        let length = if self.is_scratch(access.buffer) && channels.is_none() {
            padded_row(self.profile, length, access.bytes)
        } else {
            length
        };
        let period = f64::from((length * bytes_each as i64).trailing_zeros()).exp2().min(PAGE);
        Footprint { bytes, room: bytes.max(rows * period), segments: rows }
    }
}

fn add(sums: &mut [f64; 3], more: [f64; 3]) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}
