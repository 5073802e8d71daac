//! The updates that run some scans in place along one dimension of a Func: a whole range, or a tile.

use std::ops::Range;

use itertools::Itertools;

use super::{Border, Direction, Scan, folded};
use crate::ir::{Expr, Name, Type};
use crate::pipeline::{Definition, Func, RVar};

/// One sweep. A scan with several feedforward terms takes two, which makes it direct form I.
pub(super) struct Pass {
    pub direction: Direction,
    border: Border,
    /// Of the point itself, and then of each point before it.
    weights: Vec<Expr>,
    period: Option<Expr>,
    /// Whether those earlier points are its outputs, as opposed to its inputs.
    is_recursive: bool,
    /// Where in the state of a tile are the points that it reads of the tile before.
    pub state: Range<usize>,
    /// False if those are the outputs of the pass before, which keeps them already.
    pub keeps_state: bool,
}

pub(super) fn passes(scans: &[&Scan]) -> Vec<Pass> {
    let mut passes: Vec<Pass> = Vec::new();
    for &&Scan { direction, border, ref feedforward, ref feedback, ref period, .. } in scans {
        let has_taps = feedforward.len() > 1;
        let gain = if has_taps { Expr::int(feedforward[0].ty(), 1) } else { feedforward[0].clone() };
        let taps = has_taps.then(|| (feedforward.clone(), false));
        let recursion = (!feedback.is_empty()).then(|| ([&[gain], &feedback[..]].concat(), true));
        for (weights, is_recursive) in taps.into_iter().chain(recursion) {
            let (order, end) = (weights.len() - 1, state_size(&passes));
            let shared = passes.last().filter(|last| {
                last.is_recursive && !is_recursive && last.clears_for(direction) && last.order() >= order
            });
            let (start, keeps_state) = shared.map_or((end, true), |last| (last.state.start, false));
            let state = start..start + order;
            passes.push(Pass {
                direction,
                border,
                weights,
                period: period.clone(),
                is_recursive,
                state,
                keeps_state,
            });
        }
    }
    passes
}

/// How many values `passes` hand from one tile to its neighbours.
pub(super) fn state_size(passes: &[Pass]) -> usize {
    passes.iter().map(|pass| pass.state.end).max().unwrap_or(0)
}

impl Pass {
    fn order(&self) -> usize {
        self.weights.len() - 1
    }

    /// Whether it leaves zeros where a pass in `direction` would read before its first point.
    fn clears_for(&self, direction: Direction) -> bool {
        self.direction == direction && self.border == Border::Zero
    }
}

/// The coordinates `first .. first + length` of one argument of a Func.
pub(super) struct Line<'a> {
    pub arg: usize,
    pub first: Expr,
    pub length: Expr,
    /// Whether no tile lies before this one, and whether none lies after.
    pub is_first: Expr,
    pub is_last: Expr,
    /// The points at the end of the last tile that are beyond the range.
    pub padding: Expr,
    /// One value of the state that the tile before, in some direction, hands to this.
    pub incoming: &'a dyn Fn(Expr, Direction) -> Expr,
    /// Whether to store the state that this hands on, at the coordinates after its own.
    pub saves_state: bool,
    pub rvar: Name,
}

impl Line<'_> {
    /// Adds the updates to `func`, which has a pure definition.
    pub fn scan(&self, func: &mut Func, passes: &[Pass]) {
        for (index, pass) in passes.iter().enumerate() {
            let is_clear = passes[..index].last().is_some_and(|last| last.clears_for(pass.direction));
            let updates = Sweep::new(self, func, pass).updates(is_clear);
            func.stages.extend(updates);
        }
    }
}

/// One pass along one line. It counts points in its own direction, from zero.
struct Sweep<'a> {
    line: &'a Line<'a>,
    func: &'a Func,
    pass: &'a Pass,
    ty: Type,
    /// Whether the range starts in this tile, and if so at which point.
    is_edge: Expr,
    edge: Expr,
}

impl<'a> Sweep<'a> {
    fn new(line: &'a Line, func: &'a Func, pass: &'a Pass) -> Sweep<'a> {
        let (is_edge, edge) = match pass.direction {
            Direction::Causal => (line.is_first.clone(), Expr::index(0)),
            Direction::Anticausal => (line.is_last.clone(), line.padding.clone()),
        };
        Sweep { line, func, pass, ty: func.types()[0], is_edge, edge }
    }

    fn updates(&self, is_clear: bool) -> Vec<Definition> {
        let (r, order) = (Expr::var(self.line.rvar), self.pass.order() as i64);
        let (head, rest) = (self.line.length.min(order), &self.line.length - order);
        let updates = match self.pass.is_recursive {
            true => [self.step(&r, &head, true), self.step(&(&r + order), &rest, false), self.save()],
            // Backwards, so that the inputs of each point are still there.
            false => [
                self.save(),
                self.step(&(&self.line.length - 1 - &r), &rest, false),
                self.step(&(&head - 1 - &r), &head, true),
            ],
        };
        self.fill(is_clear).into_iter().chain(updates.into_iter().flatten()).collect()
    }

    /// Gives the padding the value that the border has. A clamped border has that of the first point.
    fn fill(&self, is_clear: bool) -> Option<Definition> {
        let (count, value) = match self.pass.border {
            Border::Zero if is_clear => return None,
            Border::Zero => (self.edge.clone(), Expr::int(self.ty, 0)),
            Border::Clamped => (&self.edge + 1, self.weights().reduce(|a, b| a + b)? * self.at(&self.edge)),
        };
        self.update(self.site(&Expr::var(self.line.rvar)), value, &count, &self.is_edge)
    }

    /// Computes `count` points. Those of the `head` read beyond the tile.
    fn step(&self, point: &Expr, count: &Expr, is_head: bool) -> Option<Definition> {
        let earlier = |back: i64| match is_head && back > 0 {
            true => point
                .lt(back)
                .select(self.before(&(Expr::index(back - 1) - point)), self.at(&(point - back).max(0))),
            false => self.at(&(point - back)),
        };
        let in_block = |back: i64| match self.pass.period.as_ref().filter(|_| back > 0) {
            Some(width) => self.starts_block(point, width).select(Expr::int(self.ty, 0), earlier(back)),
            None => earlier(back),
        };
        let mut terms = self.weights().zip(0..).map(|(weight, back)| weight * in_block(back)).collect_vec();
        // The point just before is the last to be ready, so it is the last to be added.
        terms[1..].reverse();
        let is_due = match self.pass.border {
            Border::Zero => Expr::bool(true),
            Border::Clamped if !is_head && self.edge.as_int() == Some(0) => Expr::bool(true),
            Border::Clamped => !self.is_edge.and(point.le(&self.edge)),
        };
        self.update(self.site(point), terms.into_iter().reduce(|a, b| a + b)?, count, &is_due)
    }

    fn starts_block(&self, point: &Expr, width: &Expr) -> Expr {
        let passed =
            if self.pass.direction == Direction::Causal { point.clone() } else { &self.line.length - point };
        (passed % width).equals(0)
    }

    /// The value that has `distance` points between it and the tile.
    fn before(&self, distance: &Expr) -> Expr {
        let border = match self.pass.border {
            Border::Zero => Expr::int(self.ty, 0),
            Border::Clamped => self.at(&self.edge),
        };
        let index = distance.max(0) + self.pass.state.start as i64;
        self.is_edge.select(border, (self.line.incoming)(index, self.pass.direction).cast(self.ty))
    }

    fn save(&self) -> Option<Definition> {
        let (Line { arg, first, length, rvar, .. }, mut site) = (self.line, self.func.stages[0].site.clone());
        site[*arg] = first + length + self.pass.state.start as i64 + Expr::var(*rvar);
        let count = if self.line.saves_state && self.pass.keeps_state { self.pass.order() } else { 0 };
        self.update(
            site,
            self.at(&(length - 1 - Expr::var(*rvar))),
            &Expr::index(count as i64),
            &Expr::bool(true),
        )
    }

    fn weights(&self) -> impl Iterator<Item = Expr> {
        self.pass.weights.iter().map(|weight| weight.cast(self.ty))
    }

    fn site(&self, point: &Expr) -> Vec<Expr> {
        let (Line { arg, first, length, .. }, mut site) = (self.line, self.func.stages[0].site.clone());
        site[*arg] = match self.pass.direction {
            Direction::Causal => first + point,
            Direction::Anticausal => first + length - 1 - point,
        };
        site
    }

    fn at(&self, point: &Expr) -> Expr {
        Expr::call(self.func.name, 0, self.ty, self.site(point))
    }

    /// None if it would never run.
    fn update(&self, site: Vec<Expr>, value: Expr, count: &Expr, condition: &Expr) -> Option<Definition> {
        let domain = vec![RVar { name: self.line.rvar, min: Expr::index(0), extent: folded(count) }];
        let predicate = Some(folded(condition)).filter(|condition| condition.as_bool() != Some(true));
        let runs = domain[0].extent.as_int().is_none_or(|count| count > 0);
        runs.then(|| Definition { site, values: vec![value], domain, predicate }.map_exprs(folded))
    }
}
