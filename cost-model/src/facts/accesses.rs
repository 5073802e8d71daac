//! Sorts the loads and stores of a stage into the kinds that the compiler will make of them.

use itertools::Itertools;
use loopwright_core::ir::{Kind, LoopKind, Type};
use loopwright_core::policy::{self, AccessKind, Join, OpKind, Operations, Stride, Sums, Weaving};
use loopwright_core::space::{Access, HIDDEN, Index, Layout, Loop, Mask, bit, points};
use loopwright_core::target::Isa;

use super::{Instructions, View};

/// The operations that fold a vector of coordinates back into their range.
const MIRRORING: f64 = 12.0;
/// How much longer a lane takes to compile when it has a branch of its own.
const BRANCHED_LANE: f64 = 4.0;

impl View<'_> {
    /// Adds every load and store.
    pub(super) fn add_accesses(&self, operations: &mut Operations, counts: &mut Instructions) {
        let borders = self.loops.vector().map_or(0.0, |vector| 1.0 - self.interior_along(vector.var));
        let is_woven = self.is_woven();
        for read in &self.body.reads {
            self.add_load(read, borders, is_woven && self.leaves_no_gap(read), operations, counts);
        }
        self.add_store(is_woven, operations, counts);
        counts.crossing_shuffles += self.crossings(&self.stage.store, operations.stores.strided);
        counts.is_woven = is_woven;
        if is_woven {
            counts.transposing_shuffles += self.weaving_shuffles();
        }
    }

    /// How many accesses of single lanes the compiler writes out, however seldom they run.
    pub(super) fn written_lanes(&self) -> f64 {
        let Some(vector) = self.loops.vector().filter(|_| self.profile.compile_time.per_lane > 0.0) else {
            return 0.0;
        };
        let accesses =
            || self.body.reads.iter().chain([&self.stage.store]).filter(|it| self.is_vector(it.varies()));
        // Any other guard is written as rounding up.
        let is_exposed = |access: &Access| {
            let is_looked_up = access.indices.iter().any(|index| index.irregular != 0);
            match self.graph.func_of(access.buffer) {
                Some(func) => self.graph[func].is_output || is_looked_up,
                None => {
                    !self.graph[access.buffer].is_table && !self.along_lanes(access).any(Index::is_clamped)
                }
            }
        };
        let has_tail = (self.keeps_guard(vector) || self.loops.specialized) && accesses().any(is_exposed);
        let lanes = |access: &Access| {
            let (target, ty, stride) =
                (&self.graph.target, self.vector_type(access, self.lanes()), self.stride(access));
            let is_by_lane = |is_masked| {
                policy::load_kind(target, self.profile, ty, stride, is_masked) == AccessKind::ByLane
            };
            let has_borders = self.along_lanes(access).any(Index::has_borders);
            let is_branched = has_tail && (has_borders || is_by_lane(true) || !policy::has_masks(target, ty));
            let versions = f64::from(is_by_lane(false))
                + f64::from(has_borders)
                + BRANCHED_LANE * f64::from(is_branched);
            let copies = self.unrolled().filter(|(each, _)| access.varies() & bit(each.var) != 0);
            copies.map(|(_, copies)| copies).product::<f64>() * access.count * self.lanes() * versions
        };
        accesses().map(lanes).sum()
    }

    /// The shuffles that bring the channels of planar operands into the order of the store.
    fn weaving_shuffles(&self) -> f64 {
        let store = &self.stage.store;
        let Some(Join::Interleaved(channels)) = self.join(self.stride(store)) else { return 0.0 };
        let channel = self.contiguous_var(store).map_or(0, bit);
        let is_planar = |read: &&Access| {
            self.is_vector(read.varies()) && read.varies() & channel != 0 && !self.leaves_no_gap(read)
        };
        let vectors = |read: &Access| self.repeats(read, 1.0) * read.count * self.vectors(read.bytes);
        self.body.reads.iter().filter(is_planar).map(vectors).sum::<f64>() * f64::from(channels - 1)
    }

    /// AVX2 shuffles bytes only within each half of a register, so a full one costs as much as two that are half full.
    fn crossings(&self, access: &Access, strided: f64) -> f64 {
        let is_full = 2.0 * self.lanes() * access.bytes as f64 > self.machine.vector_bytes;
        if self.graph.target.isa == Isa::Avx2 && access.bytes < 4 && is_full { strided } else { 0.0 }
    }

    /// How many neighbouring elements a block reads where one copy of `read` has a lane.
    fn phases_read(&self, read: &Access) -> f64 {
        let Some(index) = read.indices.get(self.nest.layout(read.buffer).innermost) else { return 1.0 };
        let is_across = |each: &Loop| each.step == 1 && !self.is_vector(bit(each.var));
        let copies =
            self.unrolled().filter(|(each, _)| is_across(each) && index.varies() & bit(each.var) != 0);
        read.count * copies.map(|(_, copies)| copies).product::<f64>()
    }

    /// The variable that runs along the contiguous dimension in `access`, if one does.
    fn contiguous_var(&self, access: &Access) -> Option<usize> {
        access.indices.get(self.nest.layout(access.buffer).innermost)?.shifted_variable()
    }

    /// Whether the unrolled channels of `read` lie as those of the store do.
    fn leaves_no_gap(&self, read: &Access) -> bool {
        let store = &self.stage.store;
        (self.stride(read), self.contiguous_var(read)) == (self.stride(store), self.contiguous_var(store))
    }

    /// Whether interleaved channels are computed in the order of memory.
    fn is_woven(&self) -> bool {
        let store = &self.stage.store;
        let Some(Join::Interleaved(_)) = self.join(self.stride(store)) else { return false };
        let channel = self.contiguous_var(store).map_or(0, bit);
        let is_shared = |varies: Mask| self.is_vector(varies) && varies & channel == 0;
        let mut weaving = Weaving::default();
        for read in self.body.reads.iter().filter(|read| self.is_vector(read.varies())) {
            *match read {
                _ if is_shared(read.varies()) => &mut weaving.spread,
                _ if self.leaves_no_gap(read) => &mut weaving.dense,
                _ => &mut weaving.interleaved,
            } += read.bytes as f64 * read.count;
        }
        let is_across_lanes = self.loops.vector().is_some_and(|vector| bit(vector.var) != channel);
        is_across_lanes && self.body.picked() & channel == 0 && weaving.pays(store.bytes)
    }

    fn is_permuted(&self, read: &Access) -> bool {
        let buffer = &self.graph[read.buffer];
        buffer.is_table
            && policy::permuted_entries(&self.graph.target, read.bytes, points(&buffer.region) as usize)
                .is_some()
    }

    /// Whether the stores are non-temporal.
    pub(super) fn streams_stores(&self) -> bool {
        let store = &self.stage.store;
        self.placement.streams
            && policy::has_streaming(&self.graph.target, self.profile)
            && policy::can_stream(self.vector_type(store, self.lanes()))
            && (self.stride(store) == Stride::Constant(1) || self.is_woven())
    }

    /// How many of a block's gathers like `read` share their words.
    fn gathered_together(&self, read: &Access) -> f64 {
        let Some(index) = read.indices.get(self.nest.layout(read.buffer).innermost) else { return 1.0 };
        let side_by_side = match index.shifted_variable() {
            Some(var) => self.loops.phases(var).map_or(1.0, f64::from),
            None if index.varies() == 0 => (index.spread() + 1.0).min(read.count),
            None => 1.0,
        };
        side_by_side.min(policy::gathered_together(read.bytes) as f64)
    }

    /// Whether the lanes of a gather rise, and lie close enough for a permute to bring them.
    fn fits_windows(&self, read: &Access) -> bool {
        let Some(vector) = self.loops.vector() else { return false };
        let moving =
            read.indices.iter().enumerate().filter(|(_, index)| index.varies() & bit(vector.var) != 0);
        let Ok((dim, index)) = moving.exactly_one() else { return false };
        let Layout { innermost, strides, .. } = self.nest.layout(read.buffer);
        let pitch = if dim == innermost { Some(1) } else { strides.get(dim).copied().flatten() };
        let slope = index.coefficient(vector.var) * f64::from(vector.step);
        let is_affine = slope.fract() == 0.0 && index.irregular & bit(vector.var) == 0;
        // A window has eight bytes for each lane.
        self.profile.permutes_windows
            && policy::has_windows(&self.graph.target, self.vector_type(read, self.lanes()))
            && !is_affine
            && pitch.is_some_and(|pitch| slope > 0.0 && slope * f64::from(pitch) * read.bytes as f64 <= 8.0)
    }

    fn vector_type(&self, access: &Access, lanes: f64) -> Type {
        Type::new(Kind::UInt, 8 * access.bytes as u8).with_lanes(lanes as u16)
    }

    /// The indices of `access` that move with the lanes.
    fn along_lanes<'a>(&self, access: &'a Access) -> impl Iterator<Item = &'a Index> + Clone {
        let var = self.loops.vector().map(|vector| vector.var);
        access.indices.iter().filter(move |index| var.is_some_and(|var| index.coefficient(var) != 0.0))
    }

    /// The share of the blocks along `var` in which no clamp bites.
    fn interior_along(&self, var: usize) -> f64 {
        let (whole, block) = (&self.frames[0].region, f64::from(self.loops.block(var)));
        let indices = self.body.reads.iter().flat_map(|read| &read.indices);
        let clamped = indices.filter(|index| index.has_borders() && index.coefficient(var) != 0.0);
        let sides = clamped.map(|index| index.excess(whole).map(|it| it / index.coefficient(var).abs()));
        let Some([before, after]) = sides.reduce(|a, b| [a[0].max(b[0]), a[1].max(b[1])]) else { return 1.0 };
        let row = f64::from(whole[var].extent());
        // A last block that is not whole keeps its clamps too.
        let end = ((row - after) / block).floor();
        (end - (before / block).ceil()).max(0.0) / (row / block).ceil()
    }

    /// The share of the blocks that run the slow form of the loop, where a boundary condition tests each variable.
    pub(super) fn border_share(&self) -> f64 {
        let inside: f64 = self.stage.variables().map(|(var, _)| self.interior_along(var)).product();
        (1.0 - inside).max(self.partial_share())
    }

    fn add_load(
        &self,
        read: &Access,
        borders: f64,
        is_woven: bool,
        operations: &mut Operations,
        counts: &mut Instructions,
    ) {
        let times = self.repeats(read, self.distinct_share(read)) * read.count;
        if read.cast_bytes > 0 {
            match self.is_vector(read.varies()) {
                true => operations.vector[OpKind::Convert as usize] += times * self.vectors(read.cast_bytes),
                false => operations.scalar[OpKind::Convert as usize] += times,
            }
        }
        let (target, ty, stride) =
            (&self.graph.target, self.vector_type(read, self.lanes()), self.stride(read));
        let clamped = self.along_lanes(read).find(|index| index.has_borders());
        let slow = self.partial_share().max(if clamped.is_some() { borders } else { 0.0 });
        let innermost = read.indices.get(self.nest.layout(read.buffer).innermost);
        let is_irregular = clamped.is_some_and(|index| index.wraps || Some(index) != innermost);
        let at_borders = if is_irregular { Stride::Unknown } else { stride };
        let stride = if is_woven { Stride::Constant(1) } else { stride };
        let before = operations.loads.clone();
        for (share, stride, is_masked) in [(1.0 - slow, stride, false), (slow, at_borders, true)] {
            let kind = match policy::load_kind(target, self.profile, ty, stride, is_masked) {
                AccessKind::ByLane if self.is_permuted(read) => AccessKind::Stretched,
                kind => kind,
            };
            operations.loads.add(target, kind, ty, times * share);
        }
        let Some(vector) = self.loops.vector() else { return };
        if let (strided @ 1e-9.., Stride::Constant(stride)) =
            (operations.loads.strided - before.strided, stride)
        {
            counts.crossing_shuffles += self.crossings(read, strided);
            counts.skipped_phases += strided * (1.0 - self.phases_read(read) / stride as f64).max(0.0);
        }
        if self.along_lanes(read).any(|index| index.spread() > 0.0) {
            counts.shifted_loads += operations.loads.dense - before.dense;
            if self.nest.layout(read.buffer).is_in_flight {
                counts.unforwarded_loads += operations.loads.dense - before.dense;
            }
        }
        let lanes = operations.loads.lanes - before.lanes;
        let together = if lanes > 0.0 { self.gathered_together(read) } else { 1.0 };
        // Only a mask keeps it from them.
        let windowed =
            if lanes > 0.0 && self.fits_windows(read) { lanes * (1.0 - self.partial_share()) } else { 0.0 };
        let is_looked_up = read.indices.iter().any(|index| index.irregular & bit(vector.var) != 0);
        // Lanes in a fixed pattern need only a shuffle.
        let work = if is_looked_up { policy::window_work(target, ty) } else { 1.0 };
        counts.windows += work * windowed / together / (self.machine.vector_bytes / 4.0);
        let lanes = lanes - windowed;
        if is_looked_up {
            counts.looked_up_lanes += lanes;
        }
        counts.shared_lanes += windowed + lanes * (1.0 - together.recip());
        if read.bytes < 4 && together == 1.0 {
            counts.narrow_lanes += lanes;
            counts.looped_lanes +=
                if policy::is_unrolled(ty) || target.isa == Isa::Avx512 { 0.0 } else { lanes };
        }
        if let Some(clamped) = clamped {
            counts.clamped_loads += times;
            counts.border_lanes += times * self.lanes() * borders;
            if clamped.wraps {
                counts.mirrored_lanes += times * self.lanes() * borders;
                operations.vector[OpKind::Simple as usize] += self.evaluations(clamped.varies(), 0)
                    * (clamped.spread() + 1.0).min(read.count)
                    * slow
                    * self.vectors(4)
                    * MIRRORING;
            }
        }
    }

    fn add_store(&self, is_woven: bool, operations: &mut Operations, counts: &mut Instructions) {
        let (store, target) = (&self.stage.store, &self.graph.target);
        let times = self.repeats(store, 1.0) * store.count;
        let (ty, stride) = (self.vector_type(store, self.lanes()), self.stride(store));
        // Guards stand between the stores of a partial block.
        let joined = self
            .join(stride)
            .map(|join| (join, times * (1.0 - self.partial_share().max(self.tested_share()))));
        match joined {
            Some((Join::Interleaved(stores), times)) => {
                let kind = if is_woven { AccessKind::Dense } else { AccessKind::Strided(stores.into()) };
                operations.stores.add(target, kind, ty, times)
            }
            Some((Join::Transposed(rows), times)) => {
                let rows = f64::from(rows);
                operations.stores.add(
                    target,
                    AccessKind::Dense,
                    self.vector_type(store, rows),
                    times * self.lanes() / rows,
                );
                counts.transposing_shuffles = times * self.vectors(store.bytes) * rows.log2();
            }
            None => {}
        }
        operations.stores.add(
            target,
            policy::store_kind(target, ty, stride),
            ty,
            times - joined.map_or(0.0, |it| it.1),
        );
        counts.looped_lanes += if policy::is_unrolled(ty) { 0.0 } else { operations.stores.lanes };
    }

    /// What the compiler makes of the stores of unrolled copies that lie side by side.
    fn join(&self, stride: Stride) -> Option<Join> {
        let across = self.contiguous_var(&self.stage.store)?;
        let (side_by_side, is_update) =
            (self.loops.phases(across)?, self.body.reads_of(self.id.func).next().is_some());
        let is_scan = self.body.reads_of(self.id.func).any(|read| read.indices != self.stage.store.indices);
        let are_in_a_row = || self.unrolled().next().is_some_and(|(each, _)| each.var == across);
        let stride = match stride {
            Stride::Constant(0 | 1) => return None,
            Stride::Constant(stride) => Some(stride),
            _ => None,
        };
        policy::joins(self.profile, stride, self.lanes() as u16)
            .filter(|join| !is_update || (join.suits_updates() && !is_scan && are_in_a_row()))
            .find(|join| u32::from(join.stores()) <= side_by_side)
    }

    /// Whether the elements being updated can stay in registers through the innermost loop.
    pub(super) fn accumulates_in_registers(&self, is_guarded: bool) -> bool {
        let along = self.loops.vector().map(|vector| vector.var);
        let is_one_row =
            self.unrolled().all(|(each, _)| Some(each.var) == along || !self.stage.is_pure(each.var));
        let rows_overlap = along.is_some_and(|var| {
            let row = self.realization.allocation.get(var).filter(|_| var == self.placement.innermost);
            let keeps_guard = self.loops.list.iter().any(|each| each.var == var && each.is_guarded());
            keeps_guard && row.is_some_and(|row| row.extent() < self.loops.block(var))
        });
        if rows_overlap && !is_one_row && self.has_constant_size() {
            return false;
        }
        let bytes =
            self.results() * (self.lanes() * self.stage.store.bytes as f64).min(self.machine.vector_bytes);
        // Lanes that lie apart are stored one by one in each step.
        let is_dense = matches!(self.stride(&self.stage.store), Stride::Constant(0 | 1)) || self.is_woven();
        let is_plain = !is_guarded && (is_one_row || self.has_constant_size());
        is_dense && policy::sums(self.profile, bytes as usize, is_plain) != Sums::InMemory
    }

    /// How often an access runs, of which whole blocks leave the share `distinct`.
    fn repeats(&self, access: &Access, distinct: f64) -> f64 {
        let [inside, outside] = <[_; 2]>::from(self.loops.list.split_at(self.block_end))
            .map(|loops| loops.iter().fold(0, |mask: Mask, each| mask | bit(each.var)));
        let (is_sum, tested) = (access.buffer == self.id.func && self.id.index > 0, self.tested_share());
        let in_memory = |is_guarded| {
            if is_sum && !self.accumulates_in_registers(is_guarded) { outside & !inside } else { 0 }
        };
        let whole = self.evaluations(access.varies() | in_memory(false), access.picked) * distinct;
        // Copies under guards of their own share nothing.
        let (share, apart) = if tested > 0.0 {
            (tested, inside)
        } else {
            (if is_sum { self.partial_share() } else { 0.0 }, 0)
        };
        match share {
            0.0 => whole,
            _ => {
                let apart = if is_sum { 0 } else { apart };
                whole
                    + share
                        * (self.evaluations(access.varies() | apart | in_memory(true), access.picked) - whole)
            }
        }
    }

    /// The share of a stencil's loads that are left once unrolled rows have shared theirs.
    fn distinct_share(&self, read: &Access) -> f64 {
        self.unshared(|var| {
            let is_along = |index: &&Index| index.varies() == bit(var) && index.coefficient(var).abs() == 1.0;
            let index = read.indices.iter().find(is_along).filter(|_| read.varies() & HIDDEN == 0);
            index.map_or(1.0, |index| (index.spread() + 1.0).min(read.count))
        })
    }

    /// The same of anything that each point does at `taps` neighbouring places along each variable.
    pub(super) fn unshared(&self, taps: impl Fn(usize) -> f64) -> f64 {
        let is_rows =
            |each: &Loop| each.kind == LoopKind::Unrolled && each.step == 1 && !self.is_vector(bit(each.var));
        let rows = self.each().take(self.block_end).filter(|(each, _)| is_rows(each));
        let sizes = rows.map(|(each, copies)| (taps(each.var).max(1.0), copies.max(1.0)));
        sizes.map(|(taps, copies)| (taps + copies - 1.0) / (taps * copies)).product()
    }

    fn stride(&self, access: &Access) -> Stride {
        let Some(vector) = self.loops.vector() else { return Stride::Constant(0) };
        let (Layout { innermost, strides, .. }, mut stride) = (self.nest.layout(access.buffer), 0.0);
        for (dim, index) in access.indices.iter().enumerate() {
            let erratic = index.irregular | if vector.step == 1 { index.periodic } else { 0 };
            let slope = index.coefficient(vector.var).abs() * f64::from(vector.step);
            stride += match strides.get(dim).copied().flatten() {
                _ if erratic & bit(vector.var) != 0 => return Stride::Unknown,
                _ if slope == 0.0 || dim == innermost => slope,
                // As in `(x % 64, x / 64)`, where no vector straddles two rows.
                _ if access.indices[innermost].wraps && (slope * self.lanes()).recip().fract() == 0.0 => 0.0,
                Some(pitch) if slope.fract() == 0.0 => slope * f64::from(pitch),
                _ => return Stride::Unknown,
            };
        }
        match stride.recip() {
            _ if stride.fract() == 0.0 => Stride::Constant(stride as i64),
            run if (run - run.round()).abs() < 1e-9 => {
                Stride::Fraction { run: run.round() as i64, knows_phase: false }
            }
            _ => Stride::Unknown,
        }
    }
}
