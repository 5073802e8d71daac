//! Writes a schedule as text that reads back as the same value.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::{ALIGNMENTS, MEMORIES, OUTERMOST_WORD, POLICIES};
use crate::ir::{Expr, Name, Partition};
use crate::lang::lexer::{escape, quote};
use crate::lang::print_expr;
use crate::pipeline::filter::Grouping;
use crate::schedule::{
    Amount, Chain, ComputeWith, Directive, FilterRewrite, Level, OUTERMOST, Prefetch, Schedule,
    ScheduleBuilder, Tail, Term,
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
        f.write_str(&chain(self.func, &self.directives))
    }
}

impl Display for ScheduleBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.chains.iter().try_for_each(|each| writeln!(f, "{}", chain(each.func, &each.directives)))
    }
}

/// A factor, a bound or a condition.
trait Argument {
    fn text(&self) -> String;
}

impl Argument for Expr {
    /// The commas of a `let` must not be taken for those between arguments.
    fn text(&self) -> String {
        let text = print_expr(self);
        if text.starts_with("let ") { format!("({text})") } else { text }
    }
}

impl Argument for Amount {
    fn text(&self) -> String {
        match &self.0 {
            Term::Number(value) => value.to_string(),
            Term::Text(text) => format!("({text})"),
        }
    }
}

fn chain(func: Name, directives: &[Directive<impl Argument>]) -> String {
    let (mut subject, mut pieces) = ((func, 0), vec![name(&func)]);
    for directive in directives {
        pieces.push(format!(".{}({})", directive.name(), arguments(directive, subject)));
        subject = directive.subject_after(subject);
    }
    let is_short = pieces.iter().map(String::len).sum::<usize>() <= WIDEST_LINE;
    pieces.join(if is_short { "" } else { "\n    " })
}

fn arguments(directive: &Directive<impl Argument>, (func, stage): (Name, usize)) -> String {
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
        Directive::SpecializeLayout(extents) => extents.iter().map(usize::to_string).collect(),
        Directive::Update(index) => vec![index.to_string()],
        Directive::Specialize(condition) => vec![condition.text()],
        Directive::SpecializeFail(message) => vec![escape(message, '"')],
        Directive::Split { old, outer, inner, factor, tail } => {
            with_tail(vec![var(old), var(outer), var(inner), factor.text()], *tail)
        }
        Directive::Tile { old, outer, inner, factors, tail } => {
            with_tail(tile(old, outer, inner, factors), *tail)
        }
        Directive::Fuse { inner, outer, fused } => vec![var(inner), var(outer), var(fused)],
        Directive::Rename { old, new } => vec![var(old), var(new)],
        Directive::Reorder(vars) | Directive::ReorderStorage(vars) => vars.iter().map(var).collect(),
        Directive::Mark { var: v, split: None, .. } => vec![var(v)],
        Directive::Mark { var: v, split: Some((by, tail)), .. } => with_tail(vec![var(v), by.text()], *tail),
        Directive::Partition { var: v, policy: policy @ Partition::Auto } => {
            vec![var(v), word(&POLICIES, policy)]
        }
        Directive::Partition { var: v, .. } => vec![var(v)],
        Directive::Atomic { trusted: true } => vec!["true".into()],
        Directive::Atomic { trusted: false }
        | Directive::AllowRaceConditions
        | Directive::StreamStores
        | Directive::Filter(_) => Vec::new(),
        Directive::ComputeWith(ComputeWith { func, stage, var: v, alignments }) => {
            let aligned = alignments.iter().map(|(v, how)| format!("{}: {}", var(v), word(&ALIGNMENTS, how)));
            [stage_name(func, Some(*stage).filter(|&stage| stage > 0)), var(v)]
                .into_iter()
                .chain(aligned)
                .collect()
        }
        Directive::Prefetch(Prefetch { source, at, from, offset }) => {
            vec![name(source), var(at), var(from), offset.text()]
        }
        Directive::Compute(level) | Directive::Store(level) | Directive::HoistStorage(level) => match level {
            Level::At { func, stage, var: v } => vec![stage_name(func, *stage), var(v)],
            Level::Inline | Level::Root => Vec::new(),
        },
        Directive::StoreIn(memory) => vec![word(&MEMORIES, memory)],
        Directive::Bound { var: v, min, extent } => vec![var(v), min.text(), extent.text()],
        Directive::AlignBounds { var: v, modulus, remainder } if remainder.text() != "0" => {
            vec![var(v), modulus.text(), remainder.text()]
        }
        Directive::AlignBounds { var: v, modulus: amount, .. }
        | Directive::AlignExtent { var: v, modulus: amount }
        | Directive::FoldStorage { var: v, factor: amount }
        | Directive::AlignStorage { var: v, alignment: amount }
        | Directive::SplitStorage { var: v, width: amount }
        | Directive::BoundStorage { var: v, extent: amount }
        | Directive::BoundExtent { var: v, extent: amount } => vec![var(v), amount.text()],
    };
    list.join(", ")
}

fn tile(old: &[Name], outer: &[Name], inner: &[Name], factors: &[impl Argument]) -> Vec<String> {
    let names = [Some(old), Some(outer).filter(|&outer| outer != old), Some(inner)].into_iter().flatten();
    let mut groups: Vec<Vec<String>> = names.map(|names| names.iter().map(var).collect()).collect();
    groups.push(factors.iter().map(Argument::text).collect());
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

fn word<T: PartialEq>(words: &[(&str, T)], value: &T) -> String {
    words.iter().filter(|(_, other)| other == value).map(|(word, _)| *word).collect()
}
