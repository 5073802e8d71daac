//! `recursive_filter`, `box_sum` and the scans that go in a filter.

use std::rc::Rc;

use super::builtins::needs_name;
use super::{At, Checked, Elaborator, Value};
use crate::diagnostic::{Diagnostic, refuse};
use crate::ir::Name;
use crate::lang::syntax::{Member, Term, TermKind};
use crate::pipeline::filter::{Border, Design, Direction};

#[derive(Clone, Copy)]
pub(super) enum Word {
    Filter,
    BoxSum,
    Scan(Direction),
    BlockSum(Direction),
    Biquad,
    Gaussian,
}

impl Word {
    pub const ALL: [(&str, Word); 8] = [
        ("recursive_filter", Word::Filter),
        ("box_sum", Word::BoxSum),
        ("causal", Word::Scan(Direction::Causal)),
        ("anticausal", Word::Scan(Direction::Anticausal)),
        ("prefix_sum", Word::BlockSum(Direction::Causal)),
        ("suffix_sum", Word::BlockSum(Direction::Anticausal)),
        ("biquad", Word::Biquad),
        ("gaussian", Word::Gaussian),
    ];

    pub fn named(name: Name) -> Option<Word> {
        Word::ALL.into_iter().find(|entry| name == entry.0).map(|entry| entry.1)
    }
}

impl<'a> Elaborator<'a> {
    /// The value of a call of `name` in an expression.
    pub(super) fn scans(&mut self, name: Name, word: Word, args: &'a [Term]) -> Checked<Value<'a>> {
        let misuse = |form: &str| Diagnostic::error(format!("write it as in `{name}(x, {form})`"));
        let design = match (word, args) {
            (Word::Filter | Word::BoxSum, _) => return Err(needs_name(name, "filtered")),
            (Word::Scan(direction), [_, feedforward, feedback @ ..]) => Design::Scan {
                direction,
                feedforward: self.value(feedforward)?.numbers().at(&feedforward.span)?,
                feedback: self.spliced_numbers(feedback)?,
            },
            (Word::Scan(_), _) => return Err(misuse("b, a1, a2")),
            (Word::BlockSum(direction), [_, width]) => {
                Design::BlockSum { direction, width: self.number(width)? }
            }
            (Word::BlockSum(_), _) => return Err(misuse("width")),
            (Word::Biquad, [_, numbers @ ..]) => Design::Biquads(self.spliced_numbers(numbers)?),
            (Word::Biquad, _) => return Err(misuse("b0, b1, b2, a1, a2")),
            (Word::Gaussian, [_, sigma]) => Design::Gaussian(self.number(sigma)?),
            (Word::Gaussian, _) => return Err(misuse("sigma")),
        };
        match args[0].as_identifier() {
            Some(label) => Ok(Value::Scans(label.name, Rc::new(design))),
            None => Err(Diagnostic::error("expected a dimension such as `x`")).at(&args[0].span),
        }
    }

    /// If `term` is a filter, defines the Func `name` by it.
    pub(super) fn filter(&mut self, name: Name, term: &'a Term) -> Checked<bool> {
        let TermKind::Call(path, args) = &term.kind else { return Ok(false) };
        match (self.builtin_name(path).and_then(Word::named), &args[..]) {
            (Some(Word::Filter), [source, rest @ ..]) => {
                self.is_in_filter = true;
                self.recursive_filter(name, source, rest)?;
                self.is_in_filter = false;
            }
            (Some(Word::BoxSum), [source, radius, dims @ ..]) => {
                let (source, radius, mut ranges) = (self.source(source)?, self.number(radius)?, Vec::new());
                dims.iter().try_for_each(|dim| self.edges(source, dim, &mut ranges).at(&dim.span))?;
                self.draft.box_sum((name, source), &radius, ranges)?;
            }
            (Some(Word::Filter), _) => {
                refuse!("`recursive_filter` takes an input or a Func, and then its scans")
            }
            (Some(Word::BoxSum), _) => refuse!("`box_sum` takes an input or a Func, and a radius"),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn recursive_filter(&mut self, name: Name, source: &'a Term, args: &'a [Term]) -> Checked<()> {
        let (source, mut border) = (self.source(source)?, Border::Zero);
        let (mut ranges, mut designs) = (Vec::new(), Vec::new());
        for arg in args {
            match (&arg.kind, arg.as_identifier().filter(|word| !word.quoted).map(|word| word.name.as_str()))
            {
                (_, Some("zero")) => border = Border::Zero,
                (_, Some("clamped")) => border = Border::Clamped,
                (TermKind::Domain(_), _) => self.edges(source, arg, &mut ranges).at(&arg.span)?,
                _ => {
                    for item in self.value(arg)?.items() {
                        let Value::Scans(label, design) = item else {
                            return Err(item.mismatch("a scan, a range such as `x in 0..8`, or `clamped`"))
                                .at(&arg.span);
                        };
                        designs.push((
                            self.dimension(source, Member::Named(*label)).at(&arg.span)?,
                            Design::clone(design),
                        ));
                    }
                }
            }
        }
        self.draft.filter((name, source), border, ranges, &designs)
    }
}
