//! Moves scans between chained filters, and joins scans, without changing what they compute.

use itertools::Itertools;

use super::{Border, Direction, Filter, MAX_ORDER, MAX_SCANS, Scan, folded};
use crate::diagnostic::{Diagnostic, counted, refuse};
use crate::ir::Expr;

type Checked<T> = Result<T, Diagnostic>;

/// Which scans stay together in a cascade.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Grouping {
    Dimension,
    Direction,
    /// By their numbers, counted from zero.
    Listed(Vec<Vec<usize>>),
}

impl Filter {
    /// A chain of filters, one for each group. The last has this one's name; the others end in `_1`, `_2`, ...
    pub fn cascade(&self, grouping: &Grouping) -> Checked<Vec<Filter>> {
        let numbers = |test: &dyn Fn(&Scan) -> bool| self.scans.iter().positions(test).collect_vec();
        let mut groups = match grouping {
            Grouping::Dimension => self.ranges.keys().map(|&dim| numbers(&|scan| scan.dim == dim)).collect(),
            Grouping::Direction => [Direction::Causal, Direction::Anticausal]
                .map(|way| numbers(&|scan| scan.direction == way))
                .into(),
            Grouping::Listed(groups) => groups.clone(),
        };
        groups.retain(|group| !group.is_empty());
        self.check_order(&groups.concat())?;
        let name = |count: usize| match count {
            0 => self.source,
            _ if count == groups.len() => self.name,
            _ => format!("{}_{count}", self.name).into(),
        };
        let filter = |(index, group): (usize, &Vec<usize>)| {
            let scans = group.iter().map(|&number| self.scans[number].clone()).collect_vec();
            let ranges = scans.iter().map(|scan| (scan.dim, self.ranges[&scan.dim].clone())).collect();
            Filter { name: name(index + 1), source: name(index), ranges, scans, ..self.clone() }
        };
        Ok(groups.iter().enumerate().map(filter).collect())
    }

    fn check_order(&self, order: &[usize]) -> Checked<()> {
        if !order.iter().copied().sorted().eq(0..self.scans.len()) {
            let scans = counted(self.scans.len(), "scan");
            refuse!("`{}` has {scans}, counted from 0, and each must be listed once", self.name);
        }
        let is_swap = |&(a, b): &(&usize, &usize)| a > b && !self.scans[*a].commutes_with(&self.scans[*b]);
        match order.iter().tuple_combinations().find(is_swap) {
            Some((later, earlier)) => Err(Diagnostic::error(format!(
                "scan {later} of `{}` cannot come before scan {earlier}",
                self.name
            ))
            .note("scans along one dimension may change places only with one direction and zero borders")),
            None => Ok(()),
        }
    }

    /// This filter with the scans of `first`, which is its source, ahead of its own.
    pub fn overlap(&self, first: &Filter) -> Checked<Filter> {
        if self.ranges.iter().any(|(dim, range)| first.ranges.get(dim).is_some_and(|other| other != range)) {
            refuse!("`{}` and `{}` scan different ranges of one dimension", first.name, self.name);
        }
        let scans = [&first.scans[..], &self.scans].concat();
        if scans.len() > MAX_SCANS {
            refuse!("a filter has at most {MAX_SCANS} scans, and this would have {}", scans.len());
        }
        let ranges = first.ranges.clone().into_iter().chain(self.ranges.clone()).collect();
        Ok(Filter { source: first.source, ranges, scans, ..self.clone() })
    }

    /// This filter with each run of scans in one dimension and direction as one scan of a higher order.
    pub fn merge_scans(&self) -> Filter {
        let mut scans = self.scans.iter().cloned().sorted_by_key(|scan| scan.dim).collect_vec();
        scans.dedup_by(|next, last| last.followed_by(next).map(|both| *last = both).is_some());
        Filter { scans, ..self.clone() }
    }
}

impl Scan {
    fn commutes_with(&self, other: &Scan) -> bool {
        self.dim != other.dim
            || (self.direction == other.direction
                && [self, other].iter().all(|scan| scan.border == Border::Zero && scan.period.is_none()))
    }

    /// The numerators of their transfer functions multiply, and so do the denominators.
    fn followed_by(&self, other: &Scan) -> Option<Scan> {
        if self.dim != other.dim || !self.commutes_with(other) || self.order() + other.order() > MAX_ORDER {
            return None;
        }
        let negated =
            |terms: &[Expr]| terms.iter().map(|term| folded(&(Expr::int(term.ty(), 0) - term))).collect_vec();
        let denominator =
            |scan: &Scan| [vec![Expr::int(scan.feedforward[0].ty(), 1)], negated(&scan.feedback)].concat();
        Some(Scan {
            feedforward: product(&self.feedforward, &other.feedforward),
            feedback: negated(&product(&denominator(self), &denominator(other))[1..]),
            ..self.clone()
        })
    }
}

/// Of two polynomials.
fn product(a: &[Expr], b: &[Expr]) -> Vec<Expr> {
    let mut sums = vec![Expr::int(a[0].ty(), 0); a.len() + b.len() - 1];
    for ((i, a), (j, b)) in a.iter().enumerate().cartesian_product(b.iter().enumerate()) {
        sums[i + j] = folded(&(&sums[i + j] + a * b));
    }
    sums
}
