//! From indices to addresses.
//!
//! An index is redone in 64 bits, as a sum that is added to the buffer's
//! address one loop at a time, with the constant last. Neighbouring accesses then share all but
//! the constant, and only the innermost part is left in the innermost loop.

use itertools::Itertools;

use super::builder::{Address, Value};
use super::emitter::{Emitter, Key};
use crate::analysis::Linear;
use crate::ir::{Expr, Name, Op, Type};
use crate::policy::{FUEL, Shapes};

/// The `i64` sum of `terms` and `constant`, with what is subtracted last.
fn total<'a>(terms: impl Iterator<Item = (&'a Expr, i64)>, constant: i64) -> Expr {
    let terms = terms.sorted_by_key(|&(term, factor)| (factor < 0, term.fingerprint()));
    let sum = terms.fold(None, |sum, (term, factor)| {
        Some(match (sum, factor) {
            (None, 1) => term.clone(),
            (None, _) => term * factor,
            (Some(sum), 1) => sum + term,
            (Some(sum), -1) => sum - term,
            (Some(sum), _) => sum + term * factor,
        })
    });
    match sum {
        Some(sum) if constant == 0 => sum,
        Some(sum) => sum + constant,
        None => Expr::int(Type::I64, constant.into()),
    }
}

impl<'ctx> Emitter<'_, 'ctx> {
    /// The address of the element at a scalar `index`.
    pub fn address(&mut self, buffer: Name, element: Type, index: &Expr) -> Address<'ctx> {
        let (b, sum) = (self.b, self.sum(index));
        let mut terms = sum.terms().map(|term| (self.depth(term.0), term)).collect_vec();
        terms.sort_by_key(|(depth, _)| *depth);
        let mut address = self.base(buffer);
        let mut offset = Expr::int(Type::I64, 0);
        for step in terms.chunk_by(|a, b| a.0 == b.0).map(|level| total(level.iter().map(|it| it.1), 0)) {
            offset = offset + &step;
            let key = Key::Element(buffer, offset.clone());
            if let Some(pointer) = self.recall(&key) {
                address.pointer = pointer.into_pointer_value();
            } else {
                address = b.advance(address, element, self.value(&step));
                self.remember(key, address.pointer.into());
            }
        }
        b.advance_by(address, element, sum.constant)
    }

    /// A scalar `offset` plus the vector `index`. Either may wrap in 32 bits, where their sum cannot.
    pub fn whole_index(&mut self, offset: &Expr, index: &Expr) -> Value<'ctx> {
        let offset = self.widened(offset).cast(Type::I32).broadcast(index.lanes());
        self.b.add(self.value(index), self.value(&offset))
    }

    /// A base and offsets for a gather of all lanes at `offset` plus `index`. Gathers with the same `index`, as
    /// from two rows, get the same offsets. Those are of elements that exist, so their distance fits 32 bits.
    pub fn anchored(
        &mut self,
        buffer: Name,
        element: Type,
        offset: &Expr,
        index: &Expr,
    ) -> (Address<'ctx>, Value<'ctx>) {
        let (b, key) = (self.b, Key::Anchor(buffer, index.clone()));
        let own = b.cast(self.wide_value(offset), Type::I32);
        let anchor = Value { raw: self.recall(&key).unwrap_or(own.raw), ..own };
        self.remember(key, anchor.raw);
        let base = b.advance(self.base(buffer), element, b.sub(own, anchor));
        (base, b.add(self.value(index), b.splat(anchor, index.lanes())))
    }

    /// A scalar `index` as a sum of `i64` terms.
    pub fn sum(&mut self, index: &Expr) -> Linear {
        self.sum_within(index, &mut { FUEL })
    }

    /// Takes apart the names and the products that [`Linear`] leaves whole.
    fn sum_within(&mut self, index: &Expr, fuel: &mut u32) -> Linear {
        let narrow = Linear::of(index);
        let mut sum = Linear::constant(narrow.constant);
        for (atom, factor) in narrow.terms() {
            *fuel = fuel.saturating_sub(1);
            let resolved = self.resolve(atom).clone();
            match resolved.view() {
                _ if *fuel == 0 => sum.add_term(&self.widened(atom), factor),
                (Op::Add | Op::Sub | Op::Const(_), _) => {
                    sum.add_scaled(&self.sum_within(&resolved, fuel), factor)
                }
                (Op::Mul, [a, b]) if b.as_int().is_none() => {
                    let [a, b] =
                        [a, b].map(|it| self.sum_within(it, fuel)).map(|it| total(it.terms(), it.constant));
                    sum.add_term(&(a * b), factor);
                }
                (Op::Mul, _) => sum.add_scaled(&self.sum_within(&resolved, fuel), factor),
                (Op::Var(_), _) => sum.add_term(&self.widened(&resolved), factor),
                _ => sum.add_term(&self.widened(atom), factor),
            }
        }
        sum
    }

    /// The number of loops in which `e` may vary.
    fn depth(&self, e: &Expr) -> usize {
        if e.reads_memory() {
            return self.loop_depth;
        }
        e.vars().iter().filter_map(|name| self.bindings.get(name)).map(|it| it.depth).max().unwrap_or(0)
    }
}

impl Shapes for Emitter<'_, '_> {
    fn definition(&self, var: &Expr) -> Option<&Expr> {
        let binding = self.bindings.get(&var.as_var()?).filter(|it| it.depth > 0 || var.ty().is_vector());
        binding?.definition.as_ref()
    }
}
