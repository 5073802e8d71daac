//! Finds the iterations of a loop in which assumptions hold.

use itertools::Itertools;

use crate::analysis::{Limit, Linear};
use crate::ir::{Expr, Name, Op};

/// Limits on a variable, and conditions without it, that together imply some assumptions.
#[derive(Default)]
pub(super) struct Solution {
    pub lower: Vec<Expr>,
    pub upper: Vec<Expr>,
    pub conditions: Vec<Expr>,
}

impl Solution {
    /// Adds what makes `assumption <= 0`, if that can be found.
    pub fn add(&mut self, assumption: &Linear, var: Name) -> Option<()> {
        match assumption.solve(var) {
            Some(_) if assumption.is_far() => return None,
            Some(Limit::AtLeast(limit)) => self.lower.push(limit),
            Some(Limit::AtMost(limit)) => self.upper.push(limit),
            None if !assumption.mentions(var) => self.conditions.push(assumption.at_most_zero()),
            None => {
                return open(assumption, var)?
                    .split_extrema()
                    .iter()
                    .try_for_each(|part| self.add(part, var));
            }
        }
        Some(())
    }
}

/// An assumption that implies this one, and has `var` less deep.
fn open(assumption: &Linear, var: Name) -> Option<Linear> {
    let (atom, factor) = assumption.terms().filter(|(atom, _)| atom.mentions(var)).exactly_one().ok()?;
    match atom.view() {
        (Op::Min, operands) if factor > 0 => {
            Some(assumption.replace(atom, operands.iter().find(|e| e.mentions(var))?))
        }
        (Op::Max, operands) if factor < 0 => {
            Some(assumption.replace(atom, operands.iter().find(|e| e.mentions(var))?))
        }
        (Op::Div, [numerator, divisor]) => {
            let divisor = divisor.as_i64().filter(|&divisor| divisor > 0)?;
            let rest = assumption.replace(atom, &Expr::index(0)).scaled(divisor) + (1 - divisor);
            // `divisor * atom` lies between `numerator - (divisor - 1)` and `numerator`.
            let multiple = Linear::of(numerator) + if factor > 0 { 0 } else { 1 - divisor };
            Some(rest + &multiple.scaled(factor)).filter(Linear::fits)
        }
        _ => None,
    }
}
