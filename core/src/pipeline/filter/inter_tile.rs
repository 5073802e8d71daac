//! Finds the state that each tile hands to its neighbours along one dimension.
//!
//! That state is linear in the tile's points and in the state that is handed to it. The two matrices come
//! from running the scans themselves on unit inputs, so borders and padding need no formulas of their own.
//! Floats are f64 here, since the state of a filter with poles near 1 is the small difference of large terms.

use itertools::Itertools;

use super::line::{Line, Pass, passes, state_size};
use super::pieces::{Expansion, Piece, call, tile_before, whole};
use super::{Border, Category, Direction, VarKind, folded};
use crate::ir::{Expr, Name, Type};
use crate::pipeline::{Definition, Func, RVar};

/// The sorts of tile, whose matrices differ.
const FIRST: i64 = 0;
const MIDDLE: i64 = 1;
const LAST: i64 = 2;

impl Expansion<'_> {
    /// The variable that counts the values of a tile's state, in a pure definition and in an update.
    pub fn state_vars(&self) -> [Name; 2] {
        ["s", "rs"].map(|stem| self.var(stem))
    }

    /// The values in the state of a tile along `dim`.
    pub fn state_size(&self, dim: usize) -> i64 {
        state_size(&passes(&self.filter.scans_along(dim))) as i64
    }

    /// Adds the pieces that find the states along `dim`, and gives the last. It has the source's arguments,
    /// with the tile in place of `dim`, and then the number of a value.
    pub(super) fn states(&self, dim: usize, passes: &[Pass], pieces: &mut Vec<Piece>) -> Func {
        let between = Between { expansion: self, dim, passes, size: self.state_size(dim) };
        let ([s, rs], r) = (self.state_vars(), self.rvar());
        let tags = |category, scan| self.tags(category, [(s, VarKind::Tail), (rs, VarKind::Tail), (r, scan)]);
        let response = between.response();
        let weights = between.weights(&response);
        let tails = between.tails(&weights);
        let mut states = between.completed(&tails, &response);
        pieces.extend([
            Piece { func: response, tags: tags(Category::Matrix, VarKind::InnerScan), dim },
            Piece { func: weights, tags: tags(Category::Matrix, VarKind::InnerScan), dim },
            Piece { func: tails, tags: tags(Category::Tails, VarKind::InnerScan), dim },
            Piece { func: states.clone(), tags: tags(Category::Inter, VarKind::OuterScan), dim },
        ]);
        // These are the states of the source, which lacks the scans along earlier dimensions. But those commute.
        for earlier in self.order().into_iter().take_while(|&other| other != dim) {
            let name = format!("{}_along_{}", self.name("states", dim), self.labels[earlier]).into();
            let range = &self.filter.ranges[&earlier];
            states = self.serial(name, states.args.clone(), earlier, range, whole(&states)).func;
            pieces.push(Piece { func: states.clone(), tags: tags(Category::Inter, VarKind::FullScan), dim });
        }
        states
    }
}

struct Between<'a> {
    expansion: &'a Expansion<'a>,
    dim: usize,
    passes: &'a [Pass],
    /// Of the state.
    size: i64,
}

impl Between<'_> {
    /// Causal scans from zero treat every tile alike, and nothing reads the state of the last.
    fn has_sorts(&self) -> bool {
        let scans = self.expansion.filter.scans_along(self.dim);
        scans.iter().any(|scan| (scan.direction, scan.border) != (Direction::Causal, Border::Zero))
    }

    fn sort_of(&self, tile: &Expr) -> Expr {
        let [first, middle, last] = [FIRST, MIDDLE, LAST].map(Expr::index);
        let sort = tile
            .le(0)
            .select(first, tile.lt(self.expansion.last_tile(self.dim)).select(middle.clone(), last));
        if self.has_sorts() { sort } else { middle }
    }

    /// `response(unit, i, sort)` is a scanned tile, followed by its outgoing state, when one thing is 1 and all
    /// else is 0: a value of the incoming state or, counting on from those, a point.
    fn response(&self) -> Func {
        let expansion = self.expansion;
        let args = vec![expansion.var("unit"), expansion.inner(self.dim), expansion.var("sort")];
        let [unit, point, sort] = [0, 1, 2].map(|arg| Expr::var(args[arg]));
        let ty = if expansion.ty.is_float() { Type::F64 } else { expansion.ty };
        let is_unit = |index: Expr| unit.equals(index).select(Expr::int(ty, 1), Expr::int(ty, 0));
        let mut response =
            Func::pure(expansion.name("response", self.dim), args, vec![is_unit(point + self.size)]);
        let incoming = |index: Expr, _| is_unit(index);
        let (is_first, is_last) = (sort.equals(FIRST), sort.equals(LAST));
        Line { is_first, is_last, saves_state: true, ..expansion.tile(self.dim, 1, &incoming) }
            .scan(&mut response, self.passes);
        response
    }

    /// What `unit` adds to the value number `index` of the outgoing state.
    fn effect(&self, response: &Func, unit: Expr, index: &Expr, sort: Expr) -> Expr {
        call(response, [unit, index + self.expansion.width(self.dim), sort])
    }

    /// `weights(i, s, sort)` is the effect of each point, in the type of the points.
    fn weights(&self, response: &Func) -> Func {
        let expansion = self.expansion;
        let args = vec![expansion.inner(self.dim), expansion.state_vars()[0], expansion.var("sort")];
        let [point, index, sort] = [0, 1, 2].map(|arg| Expr::var(args[arg]));
        let weight = self.effect(response, point + self.size, &index, sort).cast(expansion.ty);
        Func::pure(expansion.name("weights", self.dim), args, vec![weight])
    }

    /// A weighted sum takes no more operations than the scans would, and none of them waits for another.
    fn tails(&self, weights: &Func) -> Func {
        let (expansion, dim) = (self.expansion, self.dim);
        let (s, r, tile) = (expansion.state_vars()[0], expansion.rvar(), expansion.outer(dim));
        let mut args = expansion.labels.iter().copied().chain([s]).collect_vec();
        args[dim] = tile;
        let mut tails = Func::pure(expansion.name("tails", dim), args, vec![Expr::int(expansion.ty, 0)]);

        let mut coordinates = expansion.labels.iter().copied().map(Expr::var).collect_vec();
        coordinates[dim] = expansion.tile_start(dim) + Expr::var(r);
        let weight = call(weights, [Expr::var(r), Expr::var(s), self.sort_of(&Expr::var(tile))]);
        let sum = Definition {
            values: vec![whole(&tails) + weight * expansion.read(coordinates)],
            domain: vec![RVar { name: r, min: Expr::index(0), extent: Expr::index(expansion.width(dim)) }],
            ..tails.stages[0].clone()
        };
        tails.stages.push(sum.map_exprs(folded));
        tails
    }

    /// The tails with the effect of incoming state added, by one update for each run of passes in one
    /// direction. The tiles at the ends ignore what comes from outside, so no test is needed for them.
    fn completed(&self, tails: &Func, response: &Func) -> Func {
        let (expansion, dim) = (self.expansion, self.dim);
        let value = whole(tails).cast(response.types()[0]);
        let mut states = Func::pure(expansion.name("states", dim), tails.args.clone(), vec![value]);
        let (r, rs, last) = (expansion.rvar(), expansion.state_vars()[1], expansion.last_tile(dim));
        let keepers = self.passes.iter().filter(|pass| pass.keeps_state);
        let directions = keepers.flat_map(|pass| pass.state.clone().map(|_| pass.direction)).collect_vec();
        let mut start = 0;
        for run in directions.chunk_by(PartialEq::eq) {
            let tile = if run[0] == Direction::Causal { Expr::var(r) } else { &last - Expr::var(r) };
            let at = |tile: Expr, index: Expr| {
                let mut site = states.stages[0].site.clone();
                (site[dim], site[expansion.labels.len()]) = (tile, index);
                call(&states, site)
            };
            let term = |(unit, &direction): (i64, &Direction)| {
                let effect = self.effect(response, Expr::index(unit), &Expr::var(rs), self.sort_of(&tile));
                effect * at(tile_before(&tile, direction), Expr::index(unit))
            };
            let (own, end) = (at(tile.clone(), Expr::var(rs)), start + run.len());
            let terms = [own.clone()].into_iter().chain((0..).zip(&directions[..end]).map(term));
            let first = i64::from(!self.has_sorts());
            let update = Definition {
                site: own.args().to_vec(),
                values: terms.tree_reduce(|a, b| a + b).into_iter().collect(),
                domain: vec![
                    RVar { name: rs, min: Expr::index(start as i64), extent: Expr::index(run.len() as i64) },
                    RVar { name: r, min: Expr::index(first), extent: folded(&(&last + (1 - first))) },
                ],
                predicate: None,
            };
            states.stages.push(update.map_exprs(folded));
            start = end;
        }
        states
    }
}
