//! Writes a schedule as text that reads back as the same value.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::{ALIGNMENTS, MEMORIES, OUTERMOST_WORD, POLICIES};
use crate::ir::{Expr, Name, Partition};
use crate::lang::lexer::{escape, quote};
use crate::lang::print_expr;
use crate::recfilter::Grouping;
use crate::schedule::{
    Chain, ComputeWith, Directive, FilterRewrite, Level, OUTERMOST, Prefetch, Schedule, Tail,
};

/// A longer chain has one line for each directive.
const WIDEST_LINE: usize = 120;

impl Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.chains.iter().try_for_each(|chain| writeln!(f, "{chain}"))
    }
}

impl Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut subject = (self.func, 0);
        let mut pieces = vec![name(&self.func)];
        for directive in &self.directives {
            pieces.push(format!(".{}({})", directive.name(), arguments(directive, subject)));
            subject = directive.subject_after(subject);
        }
        let is_short = pieces.iter().map(String::len).sum::<usize>() <= WIDEST_LINE;
        f.write_str(&pieces.join(if is_short { "" } else { "\n    " }))
    }
}

fn arguments(directive: &Directive, (func, stage): (Name, usize)) -> String {
    let list = match directive {
        Directive::In { consumers, name: new } | Directive::CloneIn { consumers, name: new } => {
            let is_clone = matches!(directive, Directive::CloneIn { .. });
            let usual = Directive::wrapper_name(func, consumers, is_clone);
            return renamed(consumers.iter().map(name), new, usual);
        }
        Directive::Rfactor { preserved, name: new } => {
            let pairs = preserved.iter().flat_map(|(rvar, pure)| [var(rvar), var(pure)]);
            return renamed(pairs, new, Directive::partial_name(func, stage));
        }
        Directive::Stages(categories) => categories.iter().map(|category| category.name().into()).collect(),
        Directive::Filter(FilterRewrite::Tile(widths)) => {
            widths.iter().flat_map(|(label, width)| [var(label), width.to_string()]).collect()
        }
        Directive::Filter(FilterRewrite::Cascade(Grouping::Dimension)) => vec!["dimension".into()],
        Directive::Filter(FilterRewrite::Cascade(Grouping::Direction)) => vec!["direction".into()],
        Directive::Filter(FilterRewrite::Cascade(Grouping::Listed(groups))) => {
            groups.iter().map(|group| format!("{group:?}")).collect()
        }
        Directive::Update(index) => vec![index.to_string()],
        Directive::Specialize(condition) => vec![expr(condition)],
        Directive::SpecializeFail(message) => vec![escape(message, '"')],
        Directive::Split { old, outer, inner, factor, tail } => {
            with_tail(vec![var(old), var(outer), var(inner), expr(factor)], *tail)
        }
        Directive::Tile { old, outer, inner, factors, tail } => {
            with_tail(tile(old, outer, inner, factors), *tail)
        }
        Directive::Fuse { inner, outer, fused } => vec![var(inner), var(outer), var(fused)],
        Directive::Rename { old, new } => vec![var(old), var(new)],
        Directive::Reorder(vars) | Directive::ReorderStorage(vars) => vars.iter().map(var).collect(),
        Directive::Mark { var: v, split: None, .. } => vec![var(v)],
        Directive::Mark { var: v, split: Some((by, tail)), .. } => with_tail(vec![var(v), expr(by)], *tail),
        Directive::Partition { var: v, policy: policy @ Partition::Auto } => {
            vec![var(v), word(&POLICIES, policy)]
        }
        Directive::Partition { var: v, .. } => vec![var(v)],
        Directive::Atomic { trusted: true } => vec!["true".into()],
        Directive::Atomic { trusted: false } | Directive::AllowRaceConditions | Directive::Filter(_) => {
            Vec::new()
        }
        Directive::ComputeWith(ComputeWith { func, stage, var: v, alignments }) => {
            let aligned = alignments.iter().map(|(v, how)| format!("{}: {}", var(v), word(&ALIGNMENTS, how)));
            [stage_name(func, Some(*stage).filter(|&stage| stage > 0)), var(v)]
                .into_iter()
                .chain(aligned)
                .collect()
        }
        Directive::Prefetch(Prefetch { source, at, from, offset }) => {
            vec![name(source), var(at), var(from), expr(offset)]
        }
        Directive::Compute(level) | Directive::Store(level) | Directive::HoistStorage(level) => match level {
            Level::At { func, stage, var: v } => vec![stage_name(func, *stage), var(v)],
            Level::Inline | Level::Root => Vec::new(),
        },
        Directive::StoreIn(memory) => vec![word(&MEMORIES, memory)],
        Directive::Bound { var: v, min, extent } => vec![var(v), expr(min), expr(extent)],
        Directive::AlignBounds { var: v, modulus, remainder } if *remainder != Expr::index(0) => {
            vec![var(v), expr(modulus), expr(remainder)]
        }
        Directive::AlignBounds { var: v, modulus: amount, .. }
        | Directive::AlignExtent { var: v, modulus: amount }
        | Directive::FoldStorage { var: v, factor: amount }
        | Directive::AlignStorage { var: v, alignment: amount }
        | Directive::BoundStorage { var: v, extent: amount }
        | Directive::BoundExtent { var: v, extent: amount } => vec![var(v), expr(amount)],
    };
    list.join(", ")
}

fn tile(old: &[Name], outer: &[Name], inner: &[Name], factors: &[Expr]) -> Vec<String> {
    let names = [Some(old), Some(outer).filter(|&outer| outer != old), Some(inner)].into_iter().flatten();
    let mut groups: Vec<Vec<String>> = names.map(|names| names.iter().map(var).collect()).collect();
    groups.push(factors.iter().map(expr).collect());
    if groups.iter().all(|group| group.len() == 2) {
        return groups.concat();
    }
    groups.iter().map(|group| format!("[{}]", group.join(", "))).collect()
}

fn with_tail(mut list: Vec<String>, tail: Tail) -> Vec<String> {
    list.extend((tail != Tail::Auto).then(|| tail.name().into()));
    list
}

fn renamed(mut list: impl Iterator<Item = String>, new: &Name, usual: Name) -> String {
    let list = list.join(", ");
    if *new == usual { list } else { format!("{list} as {}", name(new)).trim_start().into() }
}

fn stage_name(func: &Name, stage: Option<usize>) -> String {
    match stage {
        None => name(func),
        Some(0) => format!("{}.pure()", name(func)),
        Some(stage) => format!("{}.update({})", name(func), stage - 1),
    }
}

/// In backticks also where the bare word means something in a schedule.
fn name(name: &Name) -> String {
    if ["as", OUTERMOST_WORD].contains(&name.as_str()) { escape(name, '`') } else { quote(name) }
}

fn var(var: &Name) -> String {
    if *var == OUTERMOST { OUTERMOST_WORD.into() } else { name(var) }
}

/// The commas of a `let` must not be taken for those between arguments.
fn expr(e: &Expr) -> String {
    let text = print_expr(e);
    if text.starts_with("let ") { format!("({text})") } else { text }
}

fn word<T: PartialEq>(words: &[(&str, T)], value: &T) -> String {
    words.iter().filter(|(_, other)| other == value).map(|(word, _)| *word).collect()
}
