//! The Funcs that a filter stands for, with tiles in any of its dimensions or in none.
//!
//! Scans along different dimensions commute. So each dimension has a Func of its own, which copies the one
//! before and scans it in place: those with tiles first, and within each sort the outermost first.

use itertools::Itertools;

use super::line::{self, Line};
use super::stability::is_tame;
use super::{Category, Direction, Filter, Tags, Tiles, VarKind, folded};
use crate::ir::{Expr, Name, Type};
use crate::pipeline::draft::{Interval, fresh_name};
use crate::pipeline::{Definition, Func};

#[derive(Clone, Debug)]
pub struct Piece {
    pub func: Func,
    pub tags: Tags,
    /// The dimension of the filter that it serves.
    pub dim: usize,
}

/// A filter with its tiles, and the names of its variables.
pub struct Expansion<'a> {
    pub filter: &'a Filter,
    pub tiles: &'a Tiles,
    pub labels: &'a [Name],
    /// See [`Filter::state_type`].
    pub ty: Type,
}

impl<'a> Expansion<'a> {
    pub fn new(filter: &'a Filter, tiles: &'a Tiles) -> Expansion<'a> {
        Expansion { filter, tiles, labels: &filter.labels, ty: filter.state_type() }
    }

    /// The pieces, producers first, and the Func that has the filter's own name.
    pub fn funcs(&self) -> (Vec<Piece>, Func) {
        let coordinates = (0..self.labels.len()).map(|dim| self.coordinate(dim)).collect_vec();
        let (mut pieces, mut value) = (Vec::new(), self.read(coordinates));
        for (position, &dim) in self.order().iter().enumerate() {
            let mut piece = match self.tiles.contains_key(&dim) {
                true => self.tiled(dim, value, &mut pieces),
                false => {
                    self.serial(self.name("along", dim), self.args(), dim, &self.filter.ranges[&dim], value)
                }
            };
            if position + 1 == self.tiles.len() {
                self.add_serial_path(&mut piece.func, &mut pieces);
            }
            value = whole(&piece.func);
            pieces.push(piece);
        }
        let rows = Func::pure(
            format!("{}_rows", self.filter.name).into(),
            self.args(),
            vec![value.cast(self.filter.element)],
        );
        let between = pieces.last().map(|last| [last.func.name, self.filter.name]);
        let result = self.result(&rows);
        pieces.push(Piece { func: rows, tags: Tags { between, ..self.tags(Category::Reindex, []) }, dim: 0 });
        (pieces, result)
    }

    /// The dimensions that are scanned, in the order of their Funcs.
    pub fn order(&self) -> Vec<usize> {
        self.filter.ranges.keys().rev().copied().sorted_by_key(|dim| !self.tiles.contains_key(dim)).collect()
    }

    /// The variable that moves from point to point along `dim`: within a tile, if there are tiles.
    pub fn inner(&self, dim: usize) -> Name {
        let label = self.labels[dim];
        if self.tiles.contains_key(&dim) { self.var(&format!("{label}_in")) } else { label }
    }

    /// The variable that counts the tiles along `dim`.
    pub fn outer(&self, dim: usize) -> Name {
        self.var(&format!("{}_tile", self.labels[dim]))
    }

    /// The variable of every scan.
    pub fn rvar(&self) -> Name {
        self.var("r")
    }

    pub(super) fn var(&self, stem: &str) -> Name {
        fresh_name(stem, |name| self.labels.contains(&name))
    }

    pub fn name(&self, role: &str, dim: usize) -> Name {
        format!("{}_{role}_{}", self.filter.name, self.labels[dim]).into()
    }

    /// The source's dimensions, with two in place of each that has tiles.
    fn args(&self) -> Vec<Name> {
        let outer = |dim: usize| self.tiles.contains_key(&dim).then(|| self.outer(dim));
        (0..self.labels.len()).flat_map(|dim| [Some(self.inner(dim)), outer(dim)]).flatten().collect()
    }

    /// Where along `dim` of the source the point [`Expansion::args`] is.
    pub(super) fn coordinate(&self, dim: usize) -> Expr {
        let inner = Expr::var(self.inner(dim));
        match self.tiles.contains_key(&dim) {
            true => self.tile_start(dim) + inner,
            false => inner,
        }
    }

    pub(super) fn tile_start(&self, dim: usize) -> Expr {
        &self.filter.ranges[&dim].min + Expr::var(self.outer(dim)) * self.width(dim)
    }

    pub(super) fn width(&self, dim: usize) -> i64 {
        self.tiles[&dim].into()
    }

    pub(super) fn last_tile(&self, dim: usize) -> Expr {
        (&self.filter.ranges[&dim].extent - 1) / self.width(dim)
    }

    /// The source at `coordinates`, or at the nearest point within the ranges.
    pub(super) fn read(&self, mut coordinates: Vec<Expr>) -> Expr {
        for (&dim, range) in &self.filter.ranges {
            coordinates[dim] = within(&coordinates[dim], range);
        }
        folded(&Expr::call(self.filter.source, 0, self.filter.element, coordinates).cast(self.ty))
    }

    pub(super) fn tags<const N: usize>(&self, category: Category, more: [(Name, VarKind); N]) -> Tags {
        let pair = |&dim: &usize| [(self.inner(dim), VarKind::Inner), (self.outer(dim), VarKind::Outer)];
        Tags { category, kinds: self.tiles.keys().flat_map(pair).chain(more).collect(), between: None }
    }

    /// `value`, scanned along the whole of `range`.
    pub(super) fn serial(
        &self,
        name: Name,
        args: Vec<Name>,
        dim: usize,
        range: &Interval,
        value: Expr,
    ) -> Piece {
        let line = Line {
            arg: position(&args, self.labels[dim]),
            first: range.min.clone(),
            length: range.extent.clone(),
            is_first: Expr::bool(true),
            is_last: Expr::bool(true),
            padding: Expr::index(0),
            incoming: &|_, _| Expr::index(0),
            saves_state: false,
            rvar: self.rvar(),
        };
        let mut func = Func::pure(name, args, vec![value]);
        line.scan(&mut func, &line::passes(&self.filter.scans_along(dim)));
        Piece { func, tags: self.tags(Category::Full, [(self.rvar(), VarKind::FullScan)]), dim }
    }

    /// A tile along `dim`, the argument number `arg`, that has nothing to do with any other yet.
    pub(super) fn tile<'i>(
        &self,
        dim: usize,
        arg: usize,
        incoming: &'i dyn Fn(Expr, Direction) -> Expr,
    ) -> Line<'i> {
        let (tile, width) = (Expr::var(self.outer(dim)), self.width(dim));
        Line {
            arg,
            first: Expr::index(0),
            length: Expr::index(width),
            is_first: tile.equals(0),
            is_last: tile.equals(self.last_tile(dim)),
            padding: (Expr::index(0) - &self.filter.ranges[&dim].extent) % width,
            incoming,
            saves_state: false,
            rvar: self.rvar(),
        }
    }

    /// `value`, scanned along `dim` tile by tile. Adds to `pieces` what that needs.
    fn tiled(&self, dim: usize, value: Expr, pieces: &mut Vec<Piece>) -> Piece {
        let passes = line::passes(&self.filter.scans_along(dim));
        let states = self.states(dim, &passes, pieces);
        let incoming = |index: Expr, direction: Direction| {
            let coordinate = |other: usize| match other == dim {
                true => tile_before(&Expr::var(self.outer(dim)), direction),
                false => self.coordinate(other),
            };
            call(&states, (0..self.labels.len()).map(coordinate).chain([index]))
        };
        let mut func = Func::pure(self.name("along", dim), self.args(), vec![value]);
        self.tile(dim, position(&func.args, self.inner(dim)), &incoming).scan(&mut func, &passes);
        Piece { func, tags: self.tags(Category::Intra, [(self.rvar(), VarKind::InnerScan)]), dim }
    }

    /// Makes `tiled` take the serial result instead of its own, unless the coefficients are sure to be tame.
    /// Where they are tame at run time, the serial Funcs shrink to a point.
    fn add_serial_path(&self, tiled: &mut Func, pieces: &mut Vec<Piece>) {
        let is_tame = is_tame(self.filter, self.tiles);
        if is_tame.as_bool() == Some(true) {
            return;
        }
        let range = |dim: usize| {
            let Interval { min, extent } = self.filter.ranges[&dim].clone();
            Interval { min, extent: folded(&is_tame.select(Expr::index(1), extent)) }
        };
        let mut value = self.read(self.labels.iter().copied().map(Expr::var).collect());
        for &dim in self.tiles.keys().rev() {
            let piece = self.serial(self.name("serial", dim), self.labels.to_vec(), dim, &range(dim), value);
            value = whole(&piece.func);
            pieces.push(piece);
        }
        let moved =
            self.tiles.keys().map(|&dim| (self.labels[dim], within(&self.coordinate(dim), &range(dim))));
        let update = Definition {
            values: vec![value.substitute_all(&moved.collect())],
            predicate: Some(!is_tame.clone()),
            ..tiled.stages[0].clone()
        };
        tiled.stages.push(update.map_exprs(folded));
    }

    fn result(&self, rows: &Func) -> Func {
        let coordinates = self.labels.iter().enumerate().flat_map(|(dim, &label)| {
            let Some(range) = self.filter.ranges.get(&dim) else { return vec![Expr::var(label)] };
            let at = within(&Expr::var(label), range);
            match self.tiles.contains_key(&dim) {
                true => vec![(&at - &range.min) % self.width(dim), (&at - &range.min) / self.width(dim)],
                false => vec![at],
            }
        });
        let value = folded(&call(rows, coordinates));
        Func::pure(self.filter.name, self.labels.to_vec(), vec![value])
    }
}

fn within(at: &Expr, range: &Interval) -> Expr {
    at.likely().clamp(&range.min, range.max())
}

fn position(args: &[Name], var: Name) -> usize {
    args.iter().position(|&arg| arg == var).expect("a piece has the variable that it scans")
}

pub(super) fn tile_before(tile: &Expr, direction: Direction) -> Expr {
    match direction {
        Direction::Causal => tile - 1,
        Direction::Anticausal => tile + 1,
    }
}

pub(super) fn call(func: &Func, coordinates: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::call(func.name, 0, func.types()[0], coordinates)
}

/// `func` at its own arguments.
pub(super) fn whole(func: &Func) -> Expr {
    call(func, func.stages[0].site.clone())
}
