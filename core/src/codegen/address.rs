//! From indices to addresses.
//!
//! An index cannot overflow, so it is redone in 64 bits, as a sum that is added to the buffer's
//! address one loop at a time, with the constant last. Neighbouring accesses then share all but
//! the constant, and only the innermost part is left in the innermost loop.

use itertools::Itertools;

use super::builder::Address;
use super::emitter::{Emitter, Key};
use crate::ir::{Expr, Name, Op, Type};

/// How many nodes of one index are taken apart. The rest are computed as they are.
const FUEL: u32 = 100;

/// Multiples of `i64` expressions.
pub type Terms = Vec<(Expr, i64)>;

#[derive(Default)]
pub struct Sum {
    pub terms: Terms,
    pub constant: i64,
}

impl Sum {
    fn add(&mut self, term: Expr, factor: i64) {
        match self.terms.iter_mut().find(|(other, _)| *other == term) {
            Some((_, total)) => *total = total.wrapping_add(factor),
            None => self.terms.push((term, factor)),
        }
    }

    fn to_expr(&self) -> Expr {
        let constant = Expr::int(Type::I64, self.constant.into());
        match total(&self.terms) {
            Some(terms) if self.constant == 0 => terms,
            Some(terms) => terms + constant,
            None => constant,
        }
    }
}

fn total<'a>(terms: impl IntoIterator<Item = &'a (Expr, i64)>) -> Option<Expr> {
    terms.into_iter().fold(None, |sum, (term, factor)| {
        Some(match (sum, *factor) {
            (None, 1) => term.clone(),
            (None, _) => term * *factor,
            (Some(sum), 1) => sum + term,
            (Some(sum), -1) => sum - term,
            (Some(sum), _) => sum + term * *factor,
        })
    })
}

impl<'ctx> Emitter<'_, 'ctx> {
    /// The address of the element at a scalar `index`.
    pub fn address(&mut self, buffer: Name, element: Type, index: &Expr) -> Address<'ctx> {
        let (b, Sum { terms, constant }) = (self.b, self.sum(index));
        let mut terms = terms.into_iter().map(|term| (self.depth(&term.0), term)).collect_vec();
        terms.sort_by_key(|(depth, _)| *depth);
        let mut address = self.base(buffer);
        let mut offset = Expr::int(Type::I64, 0);
        for step in terms.chunk_by(|a, b| a.0 == b.0).filter_map(|level| total(level.iter().map(|it| &it.1)))
        {
            offset = offset + &step;
            let key = Key::Element(buffer, offset.clone());
            if let Some(pointer) = self.recall(&key) {
                address.pointer = pointer.into_pointer_value();
            } else {
                address = b.advance(address, element, self.value(&step));
                self.remember(key, address.pointer.into());
            }
        }
        b.advance_by(address, element, constant)
    }

    /// A scalar `index` as a sum, with its terms in an order that depends on them alone.
    pub fn sum(&self, index: &Expr) -> Sum {
        self.sum_within(index, &mut { FUEL })
    }

    fn sum_within(&self, index: &Expr, fuel: &mut u32) -> Sum {
        let mut sum = Sum::default();
        self.collect(index, 1, &mut sum, fuel);
        sum.terms.retain(|&(_, factor)| factor != 0);
        sum.terms.sort_by_key(|(term, factor)| (*factor < 0, term.fingerprint()));
        sum
    }

    fn collect(&self, e: &Expr, factor: i64, sum: &mut Sum, fuel: &mut u32) {
        if let Some(value) = e.as_i64() {
            sum.constant = sum.constant.wrapping_add(value.wrapping_mul(factor));
            return;
        }
        *fuel = fuel.saturating_sub(1);
        match self.resolve(e).view() {
            _ if *fuel == 0 => sum.add(e.cast(Type::I64), factor),
            (op @ (Op::Add | Op::Sub), [a, b]) => {
                self.collect(a, factor, sum, fuel);
                self.collect(b, if op == Op::Add { factor } else { factor.wrapping_neg() }, sum, fuel);
            }
            (Op::Mul, [a, b]) => match b.as_i64() {
                Some(scale) => self.collect(a, factor.wrapping_mul(scale), sum, fuel),
                None => {
                    sum.add(self.sum_within(a, fuel).to_expr() * self.sum_within(b, fuel).to_expr(), factor)
                }
            },
            (Op::Var(_), _) => sum.add(self.resolve(e).cast(Type::I64), factor),
            _ => sum.add(e.cast(Type::I64), factor),
        }
    }

    /// Looks through hints, and through variables that may hide a vector's shape or a loop counter.
    pub fn resolve<'e>(&'e self, mut e: &'e Expr) -> &'e Expr {
        loop {
            e = match e.view() {
                (Op::Intrinsic(hint), [value, ..]) if hint.is_hint() => value,
                (Op::Var(name), _) => {
                    let binding = self.bindings.get(&name).filter(|it| it.depth > 0 || e.ty().is_vector());
                    let Some(definition) = binding.and_then(|it| it.definition.as_ref()) else { return e };
                    definition
                }
                _ => return e,
            };
        }
    }

    /// The number of loops in which `e` may vary.
    fn depth(&self, e: &Expr) -> usize {
        if e.reads_memory() {
            return self.loop_depth;
        }
        e.vars().iter().filter_map(|name| self.bindings.get(name)).map(|it| it.depth).max().unwrap_or(0)
    }

    /// The scalar in every lane of `e`, if it is a broadcast.
    pub fn uniform(&self, e: &Expr) -> Option<Expr> {
        match self.resolve(e).view() {
            (Op::Broadcast, [scalar]) => Some(scalar.clone()),
            _ => None,
        }
    }

    /// Splits a vector index into what varies by lane and a scalar offset.
    pub fn peel(&self, index: &Expr) -> (Expr, Expr) {
        self.peel_within(index, &mut { FUEL })
    }

    fn peel_within(&self, index: &Expr, fuel: &mut u32) -> (Expr, Expr) {
        let index = self.resolve(index);
        *fuel = fuel.saturating_sub(1);
        let (op @ (Op::Add | Op::Sub), [a, b]) = index.view() else { return (index.clone(), Expr::index(0)) };
        let (rest, scalar) = match (self.uniform(a), self.uniform(b)) {
            _ if *fuel == 0 => return (index.clone(), Expr::index(0)),
            (_, Some(scalar)) => (a, scalar),
            (Some(scalar), _) if op == Op::Add => (b, scalar),
            (Some(_), _) => return (index.clone(), Expr::index(0)),
            _ => {
                let ((a, a_offset), (b, b_offset)) = (self.peel_within(a, fuel), self.peel_within(b, fuel));
                return (a.binary(op, b), a_offset.binary(op, b_offset));
            }
        };
        let (varying, offset) = self.peel_within(rest, fuel);
        (varying, offset.binary(op, scalar))
    }
}
