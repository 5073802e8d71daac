//! Gives a pattern types and lanes at random, so that its rule can be tried or proved.

use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;
use rustc_hash::{FxHashMap, FxHashSet};

use super::matching::{Bindings, Bound, chooses};
use super::term::{Class, SLOTS, Target, Term};
use crate::ir::{Expr, Op, Scalar, Type};

/// A pattern as an expression, with a variable for each wildcard, those for constants included.
pub struct Instance {
    pub pattern: Expr,
    slots: [Slot; SLOTS],
}

#[derive(Clone, Default, PartialEq)]
enum Slot {
    #[default]
    Free,
    Expr(Expr),
    Count(i128),
    Type(Type),
}

impl Instance {
    pub fn bindings(&self) -> Bindings<'_> {
        Bindings(self.slots.each_ref().map(|slot| match slot {
            Slot::Free => Bound::Free,
            Slot::Expr(e) => Bound::Expr(e),
            Slot::Count(count) => Bound::Count(*count),
            Slot::Type(ty) => Bound::Type(*ty),
        }))
    }
}

/// The search for instances ends after so many tries, or so many known ones in a row.
const ATTEMPTS: usize = 3000;
const REPEATS: usize = 100;

/// The start of the name of a variable that stands for a constant.
pub const CONSTANT: char = 'c';

pub struct Sampler<'a, R> {
    rng: R,
    types: &'a [Type],
    /// The element types of operands that an operation accepts, by their number and its result.
    signatures: FxHashMap<(Op, usize, Type), Vec<Vec<Type>>>,
    slots: [Slot; SLOTS],
    /// Preferred wherever there is a choice, so that repeated wildcards often agree.
    theme: Type,
}

impl<'a, R: Rng> Sampler<'a, R> {
    /// One that uses only these element types.
    pub fn new(rng: R, types: &'a [Type]) -> Self {
        Sampler { rng, types, signatures: FxHashMap::default(), slots: Default::default(), theme: Type::BOOL }
    }

    /// Different instances of `patterns`, until new ones have become rare.
    pub fn instances(&mut self, patterns: &[Term], lanes: &[u16]) -> impl Iterator<Item = Instance> {
        let (mut seen, mut repeats) = (FxHashSet::default(), 0);
        let attempts = patterns.iter().cycle().take(ATTEMPTS);
        let samples = attempts.filter_map(move |pattern| self.sample(pattern, lanes));
        let fresh = samples.map_while(move |instance| {
            repeats = if seen.insert(instance.pattern.clone()) { 0 } else { repeats + 1 };
            (repeats < REPEATS).then(|| (repeats == 0).then_some(instance))
        });
        fresh.flatten()
    }

    /// One attempt, which fails when its choices contradict each other.
    fn sample(&mut self, pattern: &Term, lanes: &[u16]) -> Option<Instance> {
        self.slots = Default::default();
        self.theme = *self.types.choose(&mut self.rng)?;
        let element = match pattern {
            Term::Node { op, .. } if op.is_comparison() || matches!(op, Op::And | Op::Or | Op::Not) => {
                Type::BOOL
            }
            _ => self.element()?,
        };
        let lanes = *lanes.choose(&mut self.rng)?;
        let pattern = self.expr(pattern, element.with_lanes(lanes))?;
        Some(Instance { pattern, slots: std::mem::take(&mut self.slots) })
    }

    fn element(&mut self) -> Option<Type> {
        if self.rng.random() { Some(self.theme) } else { self.types.choose(&mut self.rng).copied() }
    }

    fn bind(&mut self, slot: usize, value: Slot) -> Option<()> {
        if self.slots[slot] == Slot::Free {
            self.slots[slot] = value.clone();
        }
        (self.slots[slot] == value).then_some(())
    }

    fn expr(&mut self, term: &Term, ty: Type) -> Option<Expr> {
        let e = match term {
            Term::Wild(slot, Class::Const(kind)) if kind.is_none_or(|kind| kind == ty.kind) => {
                let e = Expr::typed_var(format!("{CONSTANT}{slot}").into(), ty.element()).broadcast(ty.lanes);
                self.bind(*slot, Slot::Expr(e.clone())).map(|()| e)?
            }
            Term::Wild(slot, Class::Any) => {
                let e = Expr::typed_var(format!("x{slot}").into(), ty);
                self.bind(*slot, Slot::Expr(e.clone())).map(|()| e)?
            }
            Term::Literal(value) => {
                Some(Expr::constant(ty, *value)).filter(|e| Bindings::of(term, e).is_some())?
            }
            Term::Bool(value) if ty.is_bool() => Expr::int(ty, (*value).into()),
            Term::Cast(op, target, operand) => {
                let from = self.cast_from(*target, ty.element())?;
                Expr::new(*op, ty, [self.expr(operand, from.with_lanes(ty.lanes))?])
            }
            Term::Node { op, args, counts } => {
                let (op, types) = match counts.last() {
                    Some(lanes) => self
                        .count(lanes, ty.lanes.into())
                        .and_then(|()| self.shaped(*op, args, counts, ty))?,
                    None => (*op, self.operand_types(*op, args.len(), ty)?),
                };
                let args: Vec<Expr> =
                    args.iter().zip(types).map(|(arg, ty)| self.expr(arg, ty)).collect::<Option<_>>()?;
                Expr::new(op, ty, args)
            }
            _ => return None,
        };
        e.check_node().is_ok().then_some(e)
    }

    fn cast_from(&mut self, target: Target, to: Type) -> Option<Type> {
        if let Target::Wild(slot) = target {
            return self.bind(slot, Slot::Type(to)).and_then(|()| self.element());
        }
        let none = Bindings([Bound::Free; SLOTS]);
        let sources = self.types.iter().filter(|&&from| none.target(target, Some(from)) == Some(to));
        sources.collect_vec().choose(&mut self.rng).map(|&&from| from)
    }

    fn count(&mut self, term: &Term, value: i128) -> Option<()> {
        match term {
            Term::Wild(slot, _) => self.bind(*slot, Slot::Count(value)),
            _ => (*term == Term::Literal(Scalar::Int(value))).then_some(()),
        }
    }

    /// The value that a count has already, or else `fresh`.
    fn settle(&mut self, term: &Term, fresh: i128) -> Option<i128> {
        let value = match term {
            Term::Literal(value) => value.to_i128(),
            Term::Wild(slot, _) if let Slot::Count(value) = self.slots[*slot] => value,
            _ => fresh,
        };
        self.count(term, value).map(|()| value)
    }

    fn shaped(&mut self, op: Op, args: &[Term], counts: &[Term], ty: Type) -> Option<(Op, Vec<Type>)> {
        let (op, lanes) = match (op, counts) {
            (Op::Ramp | Op::Broadcast, _) => {
                return ty.is_vector().then(|| (op, vec![ty.element(); args.len()]));
            }
            (_, [start, stride, _]) => {
                let lanes = match args[0] {
                    Term::Wild(slot, _) if let Slot::Expr(bound) = &self.slots[slot] => bound.lanes(),
                    _ => *[ty.lanes, 4, 6, 8, 12].choose(&mut self.rng)?,
                };
                let fresh = [self.rng.random_range(0..lanes.into()), self.rng.random_range(-4..=4)];
                let start = self.settle(start, fresh[0])?.try_into().ok()?;
                (Op::Slice { start, stride: self.settle(stride, fresh[1])?.try_into().ok()? }, lanes)
            }
            _ => (op, ty.lanes * self.rng.random_range(1..=3)),
        };
        Some((op, vec![ty.with_lanes(lanes)]))
    }

    fn operand_types(&mut self, op: Op, count: usize, ty: Type) -> Option<Vec<Type>> {
        if !op.is_lanewise() {
            let lanes = ty.lanes / count as u16;
            return (lanes > 0).then(|| vec![ty.with_lanes(lanes); count]);
        }
        let signatures = self.signatures.entry((op, count, ty.element())).or_insert_with(|| {
            // Operands after the third have its type.
            let free =
                std::iter::repeat_n(self.types.iter().copied(), count.min(3)).multi_cartesian_product();
            let all = free.map(|types| (0..count).map(|position| types[position.min(2)]).collect_vec());
            all.filter(|types| op.result_type(types) == Ok(ty.element())).collect()
        });
        let weight = |types: &Vec<Type>| if types[0] == self.theme { 20 } else { 1 };
        let signature = signatures.choose_weighted(&mut self.rng, weight).ok()?;
        let mut types = signature.iter().map(|element| element.with_lanes(ty.lanes)).collect_vec();
        if chooses(op) && self.rng.random_ratio(1, 3) {
            types[0] = types[0].element();
        }
        Some(types)
    }
}
