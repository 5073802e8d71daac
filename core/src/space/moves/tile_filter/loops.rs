//! The loops of a filter's pieces, for one way of tiling it.
//!
//! A scan is serial, so its vectors run across lines: along another dimension or, where there is none, across
//! tiles. Each Func is stored along its own vectors, and transposes the one before as it copies it. One task
//! takes a block of the result through all of them.

use itertools::Itertools;

use crate::ir::{Name, calls_in};
use crate::pipeline::draft::fresh_name;
use crate::pipeline::filter::{Category, Expansion, Piece, VarKind};
use crate::pipeline::{Func, Pipeline};
use crate::schedule::{ChainBuilder, ScheduleBuilder, Tail};
use crate::space::moves::{VECTORS_IN_FLIGHT, transpose};
use crate::target::Target;

/// The side of the blocks that are transposed in registers, if vectors are as wide.
pub const SIDE: i32 = transpose::MOST_SIDE as i32;
/// Vectors that are scanned side by side, so that no step waits for the last.
const VECTORS: i32 = VECTORS_IN_FLIGHT as i32;
/// Points that are read or written in one go along a row of a large buffer.
const RUN: i32 = 256;
/// A loop over so many values of a state is unrolled.
const MOST_UNROLLED: i64 = 16;

/// Adds the loops to `schedule`. `hosts` are the filter's own Func, and then those that only copy it with some
/// arithmetic. The last of them has the outer loops. `extents` are those of the result.
pub fn write(
    schedule: ScheduleBuilder,
    pipeline: &Pipeline,
    expansion: Expansion,
    hosts: &[&Func],
    extents: &[u32],
    target: &Target,
) -> Option<ScheduleBuilder> {
    let filter = expansion.filter;
    let [vector, state_vector] =
        [filter.element, filter.state_type()].map(|ty| (target.vector_bytes() / ty.bytes()) as i32);
    let read = pipeline.funcs.get(&filter.source).map_or(vec![filter.source], |source| source.callees());
    let input = read.into_iter().exactly_one().ok().filter(|&name| pipeline.input(name).is_some());
    Writer { expansion, extents, vector, state_vector, input, schedule }.write(hosts)
}

struct Writer<'a> {
    expansion: Expansion<'a>,
    extents: &'a [u32],
    /// The lanes of a native vector of the source, and of one of the state, which may be wider.
    vector: i32,
    state_vector: i32,
    /// What the source is, or alone reads. Blocks are read in an order that the processor cannot foresee.
    input: Option<Name>,
    schedule: ScheduleBuilder,
}

/// A variable, and how many of its points are computed together.
#[derive(Clone, Copy)]
struct Lanes {
    var: Name,
    width: i32,
    tail: Tail,
}

impl Writer<'_> {
    fn write(mut self, hosts: &[&Func]) -> Option<ScheduleBuilder> {
        let (order, (mut pieces, _)) = (self.expansion.order(), self.expansion.funcs());
        let lanes: Vec<Lanes> = order.iter().map(|&dim| self.lanes(dim)).collect::<Option<_>>()?;
        let (rows, last) = (pieces.pop()?.func, *lanes.last()?);
        let (host, [task, run]) = self.host(hosts, &lanes)?;

        let (row, mut level) = (self.row(), (host, task));
        if last.var == row.var && self.tile(0).is_none() {
            self.schedule.func(&rows.name).compute_inline();
        } else {
            self.schedule.func(&rows.name).compute_at(host.as_str(), &run).align_storage(&row.var, 1);
            self.copy(&rows, last, row, order.len());
            level = if last.var == self.expansion.outer(order[order.len() - 1]) {
                (rows.name, last.var)
            } else {
                level
            };
        }
        for (position, &dim) in order.iter().enumerate().rev() {
            let scan = pieces
                .extract_if(.., |piece| piece.func.name == self.expansion.name("along", dim))
                .next()?
                .func;
            let from = position.checked_sub(1).map(|before| lanes[before]);
            let from = from.unwrap_or(if lanes[0].var == row.var { lanes[0] } else { row });
            let storage = first(&[lanes[position].var, self.expansion.inner(dim)], &scan.args);
            self.schedule
                .func(&scan.name)
                .compute_at(level.0.as_str(), &level.1)
                .reorder_storage(&words(&storage));
            self.copy(&scan, from, lanes[position], position);
            match position {
                0 if lanes[0].var == self.expansion.outer(dim) => {
                    self.prefetch(&scan, 0, [fresh(&scan, "group"), lanes[0].var], 1)
                }
                1 if lanes[0].var == row.var => self.prefetch(&scan, 0, [row.var; 2], 2),
                _ => {}
            }
            self.scan(&scan, lanes[position]);
            level = (scan.name, from.var);
        }
        pieces.iter().rev().for_each(|piece| self.inter_tile(piece));
        Some(self.schedule)
    }

    fn prefetch(&mut self, func: &Func, stage: usize, [at, from]: [Name; 2], ahead: i32) {
        if let Some(input) = self.input {
            self.stage(func, stage).prefetch(&input, &at, &from, ahead);
        }
    }

    fn stage(&mut self, func: &Func, stage: usize) -> &mut ChainBuilder {
        let chain = self.schedule.func(&func.name);
        if stage > 0 { chain.update(stage - 1) } else { chain }
    }

    fn tile(&self, dim: usize) -> Option<i32> {
        self.expansion.tiles.get(&dim).map(|&width| width as i32)
    }

    fn is_scanned(&self, dim: usize) -> bool {
        self.expansion.filter.ranges.contains_key(&dim)
    }

    /// Points along `dim`. The source is clamped where it is scanned, so only other dimensions need a guard.
    fn along(&self, dim: usize, most: i32) -> Lanes {
        let extent = self.tile(dim).map_or(self.extents[dim].min(RUN as u32), |width| width as u32);
        let tail = if self.is_scanned(dim) { Tail::RoundUp } else { Tail::GuardWithIf };
        Lanes { var: self.expansion.inner(dim), width: most.min(extent.next_power_of_two() as i32), tail }
    }

    /// As the source and the result are laid out.
    fn row(&self) -> Lanes {
        self.along(0, RUN)
    }

    /// The dimension that has lines enough for the scans along `dim`.
    fn across(&self, dim: usize) -> Option<usize> {
        (0..self.extents.len()).find(|&other| other != dim && self.extents[other] >= SIDE as u32)
    }

    fn lanes(&self, dim: usize) -> Option<Lanes> {
        let width = VECTORS * self.state_vector;
        match (self.across(dim), self.tile(dim)) {
            // Whole rows of this many lines must fit in cache.
            (Some(other), None) if dim == 0 && self.tile(other).is_none() => {
                Some(self.along(other, width / 2))
            }
            (Some(other), _) => Some(self.along(other, width)),
            (None, tile) => {
                tile.map(|_| Lanes { var: self.expansion.outer(dim), width, tail: Tail::RoundUp })
            }
        }
    }

    /// The points along `dim` in one task, unless that is all of them.
    fn block(&self, dim: usize, lanes: &[Lanes]) -> Option<i32> {
        let width = |var: Name| lanes.iter().find(|lanes| lanes.var == var).map_or(1, |lanes| lanes.width);
        match self.tile(dim) {
            Some(tile) => Some(tile * width(self.expansion.outer(dim))),
            None if self.is_scanned(dim) => None,
            None if dim == 0 => Some(self.row().width),
            None => Some(width(self.expansion.inner(dim))),
        }
    }

    /// Gives the Func with the outer loops, its loop over tasks, and the loop for a run along its rows.
    fn host(&mut self, hosts: &[&Func], lanes: &[Lanes]) -> Option<(Name, [Name; 2])> {
        let (host, inlined) = hosts.split_last()?;
        let blocks = (0..host.args.len()).map(|dim| self.block(dim, lanes)).collect_vec();
        inlined.iter().for_each(|func| _ = self.schedule.func(&func.name).compute_inline());
        let chain = self.schedule.func(&host.name).compute_root();
        let (mut inner, mut outer) = (Vec::new(), Vec::new());
        for (dim, (&var, block)) in host.args.iter().zip(&blocks).enumerate() {
            let part = fresh(host, &format!("{var}i"));
            match block.or((dim == 0).then_some(RUN)) {
                Some(1) => {}
                Some(block) => {
                    chain.split(&var, &var, &part, (block, Tail::GuardWithIf));
                    inner.push(part);
                }
                None => inner.push(var),
            }
            outer.extend(block.map(|_| var));
        }
        let (task, runs) = (*outer.first()?, blocks[0].is_none().then_some(host.args[0]));
        chain.reorder(&words(&[&inner[..], runs.as_slice(), &outer].concat()));
        outer[1..].iter().for_each(|var| _ = chain.fuse(&task, var, &task));
        chain.parallel(&task).vectorize_by(&inner[0], (self.vector, Tail::GuardWithIf));
        Some((host.name, [task, runs.unwrap_or(task)]))
    }

    /// The pure stage of `func`, which reads along `from` and writes along `to`. Its loop `from.var` has whole
    /// lines inside it, for the first `scanned` dimensions of the order.
    fn copy(&mut self, func: &Func, from: Lanes, to: Lanes, scanned: usize) {
        let [lanes, rows, group] = ["lanes", "rows", "group"].map(|stem| fresh(func, stem));
        let lines = self.expansion.order().into_iter().take(scanned).map(|dim| self.expansion.inner(dim));
        let inside = [to.var].into_iter().chain(lines).filter(|&var| var != from.var).collect_vec();
        let chain =
            self.schedule.func(&func.name).split(&from.var, &from.var, &group, (from.width, from.tail));
        let mut block = vec![lanes];
        if from.var == to.var {
            chain.split(&group, &group, &lanes, self.vector.min(from.width));
        } else {
            let side = SIDE.min(self.vector);
            chain.split(&group, &group, &lanes, side.min(from.width));
            chain.split(&to.var, &to.var, &rows, (side.min(to.width), to.tail)).unroll(&rows);
            block.push(rows);
        }
        let order = [&block[..], &[group], &inside, &[from.var]].concat();
        chain.reorder(&words(&first(&order, &func.args))).vectorize(&lanes);
    }

    /// The updates of a Func that scans.
    fn scan(&mut self, func: &Func, Lanes { var, width, tail }: Lanes) {
        let (lanes, r) = (fresh(func, "lanes"), self.expansion.rvar());
        for (update, definition) in func.stages[1..].iter().enumerate() {
            let [steps] = &definition.domain[..] else { continue };
            let chain =
                self.schedule.func(&func.name).update(update).split(&var, &var, &lanes, (width, tail));
            chain.reorder(&words(&first(&[lanes, r], &pure_vars(func, update + 1)))).vectorize(&lanes);
            // Unrolled, the tests at the head of a tile fold away, and elsewhere the last points stay in registers.
            match steps.extent.as_i64() {
                Some(count) if count <= 4 => chain.unroll(&r),
                _ if calls_in(&definition.values).len() > 1 => chain.unroll_by(&r, (4, Tail::GuardWithIf)),
                _ => chain,
            };
        }
    }

    fn inter_tile(&mut self, piece: &Piece) {
        let (func, r) = (&piece.func, self.expansion.rvar());
        match (piece.tags.category, piece.tags.kind(r)) {
            (Category::Matrix, _) => {
                let lanes = Lanes { var: func.args[0], width: self.vector, tail: Tail::GuardWithIf };
                self.schedule
                    .func(&func.name)
                    .compute_root()
                    .vectorize_by(&lanes.var, (lanes.width, lanes.tail));
                self.scan(func, lanes);
            }
            (Category::Tails, _) => self.tails(func, piece.dim),
            (Category::Inter, VarKind::OuterScan) => self.states(func, piece.dim),
            (Category::Inter, _) => self.residual(func, piece.dim),
            // The serial path is left to the search.
            _ => {}
        }
    }

    /// Starts a chain for a stage with vectors along `lanes`, and the loops `next` around those.
    fn in_vectors(&mut self, func: &Func, stage: usize, lanes: Lanes, next: &[Name]) -> &mut ChainBuilder {
        let (inner, chain) = (fresh(func, "lanes"), self.stage(func, stage));
        let order = first(&[&[inner], next].concat(), &pure_vars(func, stage));
        chain
            .split(&lanes.var, &lanes.var, &inner, (lanes.width, lanes.tail))
            .reorder(&words(&order))
            .vectorize(&inner)
    }

    /// Whether the loops over the values of a state along `dim` are unrolled.
    fn has_small_state(&self, dim: usize) -> bool {
        self.expansion.state_size(dim) <= MOST_UNROLLED
    }

    /// Along the first dimension a vector holds terms of one sum. Along another it holds several sums, which
    /// take a few rows at a time.
    fn tails(&mut self, func: &Func, dim: usize) {
        let (r, [s, _], tile) =
            (self.expansion.rvar(), self.expansion.state_vars(), self.expansion.outer(dim));
        let (states, terms, is_small) =
            (self.expansion.name("states", dim), fresh(func, "terms"), self.has_small_state(dim));
        self.schedule
            .func(&func.name)
            .compute_at(states.as_str(), if dim == 0 { &tile } else { &func.args[0] });
        let chain = if dim == 0 {
            let width = self.tile(dim).unwrap_or(1).min(2 * VECTORS * self.state_vector);
            let chain = self.schedule.func(&func.name).update(0).split(&r, &r, &terms, width);
            chain.reorder(&words(&first(&[terms, s, r], &func.args))).atomic(false).vectorize(&terms)
        } else {
            let lanes = Lanes { var: func.args[0], width: self.vector, tail: Tail::GuardWithIf };
            self.in_vectors(func, 0, lanes, &[]);
            self.schedule.func(&func.name).update(0).split(&r, &r, &terms, 8).unroll(&terms);
            self.in_vectors(func, 1, lanes, &[s, terms, lanes.var, r])
        };
        if is_small {
            chain.unroll(&s);
        }
        if dim == 0 {
            self.prefetch(func, 1, [r, tile], SIDE);
        }
    }

    /// Stored along the vectors that will read it.
    fn states(&mut self, func: &Func, dim: usize) {
        let (r, [s, rs], tile) =
            (self.expansion.rvar(), self.expansion.state_vars(), self.expansion.outer(dim));
        let (across, part) = (self.across(dim).map(|other| func.args[other]), fresh(func, "part"));
        let storage = first(&[across.unwrap_or(tile), s], &func.args);
        let chain = self.schedule.func(&func.name).compute_root().reorder_storage(&words(&storage));
        if dim == 0 {
            // A task takes some lines, or some tiles of each.
            let (shared, count) = across.map_or((tile, RUN), |var| (var, SIDE));
            let inner = if shared == tile { vec![s, tile] } else { vec![s, tile, shared] };
            chain.split(&shared, &part, &shared, (count, Tail::GuardWithIf));
            chain.reorder(&words(&first(&[inner, vec![part]].concat(), &func.args))).parallel(&part);
        } else {
            let (x, rest) = (func.args[0], first(&[func.args[0], s, tile], &func.args).split_off(3));
            chain
                .split(&x, &x, &part, (2 * RUN, Tail::GuardWithIf))
                .reorder(&words(&[&[part, s, x, tile], &rest[..]].concat()));
            chain.vectorize_by(&part, (self.vector, Tail::GuardWithIf)).parallel(&tile);
        }
        for stage in 1..func.stages.len() {
            let is_small = self.has_small_state(dim);
            let chain = match across {
                Some(var) => {
                    let lanes = Lanes { var, width: self.vector, tail: Tail::GuardWithIf };
                    let chain = self.in_vectors(func, stage, lanes, &[rs, var, r]);
                    chain
                        .split(&var, &var, &part, (SIDE, Tail::GuardWithIf))
                        .reorder(&[&part, &r, &var])
                        .parallel(&var)
                }
                None => self.schedule.func(&func.name).update(stage - 1),
            };
            if is_small {
                chain.unroll(&rs);
            }
        }
    }

    /// The states along `dim`, scanned along another dimension.
    fn residual(&mut self, func: &Func, dim: usize) {
        let (r, [s, _]) = (self.expansion.rvar(), self.expansion.state_vars());
        let var = if dim == 0 { self.expansion.outer(dim) } else { func.args[0] };
        let is_pure = (0..func.stages.len()).all(|stage| pure_vars(func, stage).contains(&var));
        let lanes = Lanes {
            var: if is_pure { var } else { self.expansion.outer(dim) },
            width: 2 * self.vector,
            tail: Tail::GuardWithIf,
        };
        self.schedule
            .func(&func.name)
            .compute_root()
            .reorder_storage(&words(&first(&[lanes.var], &func.args)));
        for stage in 0..func.stages.len() {
            self.in_vectors(func, stage, lanes, &[r][..stage.min(1)]).parallel(&s);
        }
    }
}

fn pure_vars(func: &Func, stage: usize) -> Vec<Name> {
    (0..func.args.len()).filter(|&dim| func.is_pure_in(stage, dim)).map(|dim| func.args[dim]).collect()
}

/// `some`, and then the rest of `all`.
fn first(some: &[Name], all: &[Name]) -> Vec<Name> {
    some.iter().chain(all).copied().unique().collect()
}

fn fresh(func: &Func, stem: &str) -> Name {
    fresh_name(stem, |name| func.args.contains(&name))
}

fn words(names: &[Name]) -> Vec<&str> {
    names.iter().map(Name::as_str).collect()
}
