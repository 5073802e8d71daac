//! Reads chains of directives.

use itertools::Itertools;

use super::{ALIGNMENTS, ChainSpans, MEMORIES, OUTERMOST_WORD, POLICIES, ScheduleText};
use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, LoopKind, Name, Partition};
use crate::lang::cursor::Cursor;
use crate::lang::lexer::Token;
use crate::pipeline::filter::{Category, Grouping};
use crate::pipeline::{Parts, Pipeline};
use crate::schedule::{
    Chain, ComputeWith, Directive, FilterRewrite, Level, OUTERMOST, Prefetch, Schedule, Tail,
};

type Parsed<T> = Result<T, Diagnostic>;
type Reader = fn(&mut Arguments) -> Parsed<Directive>;

/// Each directive's name, how its arguments are written, and how to read them.
const DIRECTIVES: &[(&str, &str, Reader)] = &[
    ("update", "[NUMBER]", |a| Ok(Directive::Update(a.optional(Arguments::count)?.unwrap_or(0)))),
    ("specialize", "CONDITION", |a| Ok(Directive::Specialize(a.expr()?))),
    ("specialize_fail", "\"MESSAGE\"", |a| Ok(Directive::SpecializeFail(a.next()?.text()?))),
    ("specialize_layout", "EXTENT, ...", |a| {
        Ok(Directive::SpecializeLayout(a.one_or_more(Arguments::count)?))
    }),
    ("in", "CONSUMER, ... [as NAME]", |a| a.wrapper(false)),
    ("clone_in", "CONSUMER, ... [as NAME]", |a| a.wrapper(true)),
    ("rfactor", "RVAR, VAR, ... [as NAME]", |a| a.rfactor()),
    ("stages", "CATEGORY, ...", |a| Ok(Directive::Stages(a.one_or_more(|a| a.choice(&Category::ALL))?))),
    ("tile_scans", "VAR, WIDTH, ...", |a| {
        Ok(Directive::Filter(FilterRewrite::Tile(a.one_or_more(|a| Ok((a.var()?, a.count()?)))?)))
    }),
    ("cascade", "dimension | direction | [SCAN, ...], ...", |a| {
        Ok(Directive::Filter(FilterRewrite::Cascade(a.grouping()?)))
    }),
    ("overlap", "", |_| Ok(Directive::Filter(FilterRewrite::Overlap))),
    ("merge_scans", "", |_| Ok(Directive::Filter(FilterRewrite::MergeScans))),
    ("split", "LOOP, OUTER, INNER, FACTOR[, TAIL]", |a| {
        let (old, outer, inner) = (a.var()?, a.var()?, a.var()?);
        Ok(Directive::Split { old, outer, inner, factor: a.expr()?, tail: a.tail()? })
    }),
    ("tile", "X, Y, [XO, YO,] XI, YI, X_FACTOR, Y_FACTOR[, TAIL]", |a| a.tile()),
    ("fuse", "INNER, OUTER, FUSED", |a| {
        Ok(Directive::Fuse { inner: a.var()?, outer: a.var()?, fused: a.var()? })
    }),
    ("rename", "OLD, NEW", |a| Ok(Directive::Rename { old: a.var()?, new: a.var()? })),
    ("reorder", "INNERMOST, ...", |a| Ok(Directive::Reorder(a.rest(Arguments::var)?))),
    ("serial", MARK, |a| a.mark(LoopKind::Serial)),
    ("parallel", MARK, |a| a.mark(LoopKind::Parallel)),
    ("vectorize", MARK, |a| a.mark(LoopKind::Vectorized)),
    ("unroll", MARK, |a| a.mark(LoopKind::Unrolled)),
    ("partition", "LOOP, POLICY", |a| {
        Ok(Directive::Partition { var: a.var()?, policy: a.choice(&POLICIES)? })
    }),
    ("never_partition", "LOOP", |a| Ok(Directive::Partition { var: a.var()?, policy: Partition::Never })),
    ("always_partition", "LOOP", |a| Ok(Directive::Partition { var: a.var()?, policy: Partition::Always })),
    ("atomic", "[true]", |a| {
        let trusted = a.optional(|a| a.choice(&[("true", true), ("false", false)]))?;
        Ok(Directive::Atomic { trusted: trusted.unwrap_or(false) })
    }),
    ("allow_race_conditions", "", |_| Ok(Directive::AllowRaceConditions)),
    ("compute_with", "STAGE, LOOP[, LOOP: ALIGNMENT, ...]", |a| a.compute_with()),
    ("prefetch", "SOURCE, AT, FROM[, OFFSET]", |a| {
        let (source, at, from) = (a.func()?, a.var()?, a.var()?);
        let offset = a.optional(Arguments::expr)?.unwrap_or_else(|| Expr::index(1));
        Ok(Directive::Prefetch(Prefetch { source, at, from, offset }))
    }),
    ("compute_inline", "", |_| Ok(Directive::Compute(Level::Inline))),
    ("compute_root", "", |_| Ok(Directive::Compute(Level::Root))),
    ("compute_at", "FUNC, LOOP", |a| Ok(Directive::Compute(a.level()?))),
    ("store_root", "", |_| Ok(Directive::Store(Level::Root))),
    ("store_at", "FUNC, LOOP", |a| Ok(Directive::Store(a.optional(Arguments::level)?.unwrap_or_default()))),
    ("hoist_storage_root", "", |_| Ok(Directive::HoistStorage(Level::Root))),
    ("hoist_storage", "FUNC, LOOP", |a| {
        Ok(Directive::HoistStorage(a.optional(Arguments::level)?.unwrap_or_default()))
    }),
    ("store_in", "MEMORY", |a| Ok(Directive::StoreIn(a.choice(&MEMORIES)?))),
    ("stream_stores", "", |_| Ok(Directive::StreamStores)),
    ("reorder_storage", "INNERMOST, ...", |a| Ok(Directive::ReorderStorage(a.rest(Arguments::var)?))),
    ("fold_storage", "VAR, FACTOR", |a| Ok(Directive::FoldStorage { var: a.var()?, factor: a.expr()? })),
    ("align_storage", "VAR, ALIGNMENT", |a| {
        Ok(Directive::AlignStorage { var: a.var()?, alignment: a.expr()? })
    }),
    ("split_storage", "VAR, WIDTH", |a| Ok(Directive::SplitStorage { var: a.var()?, width: a.expr()? })),
    ("bound_storage", "VAR, EXTENT", |a| Ok(Directive::BoundStorage { var: a.var()?, extent: a.expr()? })),
    ("bound", "VAR, MIN, EXTENT", |a| {
        Ok(Directive::Bound { var: a.var()?, min: a.expr()?, extent: a.expr()? })
    }),
    ("bound_extent", "VAR, EXTENT", |a| Ok(Directive::BoundExtent { var: a.var()?, extent: a.expr()? })),
    ("align_bounds", "VAR, MODULUS[, REMAINDER]", |a| {
        let (var, modulus) = (a.var()?, a.expr()?);
        let remainder = a.optional(Arguments::expr)?.unwrap_or_else(|| Expr::index(0));
        Ok(Directive::AlignBounds { var, modulus, remainder })
    }),
    ("align_extent", "VAR, MODULUS", |a| Ok(Directive::AlignExtent { var: a.var()?, modulus: a.expr()? })),
];

const MARK: &str = "LOOP[, FACTOR[, TAIL]]";

impl ScheduleText {
    /// Reads chains up to the end of `cursor`.
    pub(in crate::lang) fn read(mut cursor: Cursor, pipeline: &Pipeline) -> Parsed<ScheduleText> {
        let mut text = ScheduleText { schedule: Schedule::default(), spans: Vec::new() };
        while !cursor.at_end() {
            let (chain, spans) = chain(&mut cursor, pipeline)?;
            text.schedule.chains.push(chain);
            text.spans.push(spans);
            cursor.eat(";");
        }
        Ok(super::migrate::migrate(text, pipeline))
    }
}

fn chain(cursor: &mut Cursor, parts: &Parts) -> Parsed<(Chain, ChainSpans)> {
    let start = cursor.span().start;
    let mut chain = Chain { func: indexed_name(cursor)?, directives: Vec::new() };
    let mut spans = ChainSpans { func: cursor.span_from(start), directives: Vec::new() };
    let mut subject = (chain.func, 0);
    if matches!(cursor.peek(), Token::Symbol(symbol) if ![".", ";"].contains(symbol)) {
        return Err(cursor.unexpected("`.` and a directive"));
    }
    while cursor.eat(".") {
        let start = cursor.span().start;
        let directive = directive(Arguments { cursor, parts, subject, is_separated: true })?;
        subject = directive.subject_after(subject);
        chain.directives.push(directive);
        spans.directives.push(cursor.span_from(start));
    }
    Ok((chain, spans))
}

fn directive(mut arguments: Arguments) -> Parsed<Directive> {
    let Token::Word(word) = *arguments.cursor.peek() else {
        return Err(arguments.cursor.unexpected("a directive"));
    };
    let Some((name, form, read)) = DIRECTIVES.iter().find(|(name, ..)| *name == word.as_str()) else {
        let unknown =
            Diagnostic::error(format!("there is no directive `{word}`")).at(arguments.cursor.span());
        return Err(unknown.suggest(&word, DIRECTIVES.iter().map(|(name, ..)| name)));
    };
    arguments.cursor.advance();
    let directive = arguments.cursor.expect("(").and_then(|()| read(&mut arguments));
    let closed = directive.and_then(|directive| arguments.close(")").map(|()| directive));
    closed.map_err(|fault| fault.note(format!("the form is `{name}({form})`")))
}

/// A name, where `level[3]` stands for `level_3` as it does in a pipeline.
fn indexed_name(cursor: &mut Cursor) -> Parsed<Name> {
    let mut name = cursor.name()?;
    while cursor.eat("[") {
        let indices = cursor.list("]", |cursor| {
            let sign = if cursor.eat("-") { "-" } else { "" };
            Ok(format!("{sign}{}", count(cursor)?))
        })?;
        name = Name::from(&format!("{name}_{}", indices.join("_")));
    }
    Ok(name)
}

fn count(cursor: &mut Cursor) -> Parsed<usize> {
    let Token::Int(value) = *cursor.peek() else { return Err(cursor.unexpected("a whole number")) };
    cursor.advance();
    Ok(value.try_into().unwrap_or(usize::MAX))
}

/// The arguments of one directive, which are taken from left to right.
struct Arguments<'a> {
    cursor: &'a mut Cursor,
    parts: &'a Parts,
    /// The Func and the stage that the directive applies to.
    subject: (Name, usize),
    /// No comma is needed before the next argument.
    is_separated: bool,
}

impl Arguments<'_> {
    /// The cursor, at the start of the next argument.
    fn next(&mut self) -> Parsed<&mut Cursor> {
        if !std::mem::take(&mut self.is_separated) && !self.cursor.eat(",") {
            return Err(self.cursor.unexpected("`,` and another argument"));
        }
        Ok(self.cursor)
    }

    fn has_more(&mut self) -> bool {
        self.is_separated = self.is_separated || self.cursor.eat(",");
        let next = self.cursor.peek();
        self.is_separated && !next.is(")") && !next.is("]") && !self.is_at_as()
    }

    fn is_at_as(&self) -> bool {
        self.cursor.peek().is("as") && self.cursor.peek_ahead(1).name().is_some()
    }

    fn close(&mut self, bracket: &str) -> Parsed<()> {
        self.cursor.eat(",");
        self.is_separated = false;
        self.cursor.expect(bracket)
    }

    fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        self.has_more().then(|| read(self)).transpose()
    }

    fn rest<T>(&mut self, read: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        std::iter::from_fn(|| self.optional(&read).transpose()).collect()
    }

    fn one_or_more<T>(&mut self, read: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let first = read(self)?;
        Ok([first].into_iter().chain(self.rest(read)?).collect())
    }

    fn bracketed<T>(&mut self, read: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.next()?.expect("[")?;
        self.is_separated = true;
        let items = self.rest(read)?;
        self.close("]").map(|()| items)
    }

    fn count(&mut self) -> Parsed<usize> {
        count(self.next()?)
    }

    fn func(&mut self) -> Parsed<Name> {
        indexed_name(self.next()?)
    }

    fn var(&mut self) -> Parsed<Name> {
        let cursor = self.next()?;
        if cursor.eat(OUTERMOST_WORD) { Ok(OUTERMOST.into()) } else { indexed_name(cursor) }
    }

    fn expr(&mut self) -> Parsed<Expr> {
        let parts = self.parts;
        self.next()?.uniform(parts)
    }

    fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Parsed<T> {
        let cursor = self.next()?;
        let chosen = choices.iter().find(|(word, _)| cursor.eat(word)).map(|&(_, value)| value);
        let words = || choices.iter().map(|(word, _)| format!("`{word}`")).join(", ");
        chosen.ok_or_else(|| cursor.unexpected(&format!("one of {}", words())))
    }

    fn tail(&mut self) -> Parsed<Tail> {
        Ok(self.optional(|a| a.choice(&Tail::ALL.map(|tail| (tail.name(), tail))))?.unwrap_or_default())
    }

    /// `f`, `f.pure()` or `f.update(n)`.
    fn stage(&mut self) -> Parsed<(Name, Option<usize>)> {
        let func = self.func()?;
        if !self.cursor.eat(".") {
            return Ok((func, None));
        }
        let is_update = self.cursor.eat("update");
        if !is_update && !self.cursor.eat("pure") {
            return Err(self.cursor.unexpected("`update` or `pure`"));
        }
        self.cursor.expect("(")?;
        let number = if is_update && !self.cursor.peek().is(")") { count(self.cursor)? } else { 0 };
        self.cursor.expect(")")?;
        Ok((func, Some(number.saturating_add(is_update.into()))))
    }

    fn level(&mut self) -> Parsed<Level> {
        let (func, stage) = self.stage()?;
        Ok(Level::At { func, stage, var: self.var()? })
    }

    fn mark(&mut self, kind: LoopKind) -> Parsed<Directive> {
        Ok(Directive::Mark { kind, var: self.var()?, split: self.optional(|a| Ok((a.expr()?, a.tail()?)))? })
    }

    fn new_name(&mut self, usual: Name) -> Parsed<Name> {
        if self.cursor.eat("as") { self.cursor.name() } else { Ok(usual) }
    }

    fn wrapper(&mut self, is_clone: bool) -> Parsed<Directive> {
        let consumers = self.rest(Arguments::func)?;
        let name = self.new_name(Directive::wrapper_name(self.subject.0, &consumers, is_clone))?;
        Ok(if is_clone { Directive::CloneIn { consumers, name } } else { Directive::In { consumers, name } })
    }

    fn rfactor(&mut self) -> Parsed<Directive> {
        let preserved = self.rest(|a| Ok((a.var()?, a.var()?)))?;
        let name = self.new_name(Directive::partial_name(self.subject.0, self.subject.1))?;
        Ok(Directive::Rfactor { preserved, name })
    }

    fn grouping(&mut self) -> Parsed<Grouping> {
        if self.cursor.peek().is("[") {
            return self.rest(|a| a.bracketed(Arguments::count)).map(Grouping::Listed);
        }
        let is_by_dimension = self.choice(&[("dimension", true), ("direction", false)])?;
        Ok(if is_by_dimension { Grouping::Dimension } else { Grouping::Direction })
    }

    fn compute_with(&mut self) -> Parsed<Directive> {
        let ((func, stage), var) = (self.stage()?, self.var()?);
        let alignments = self.rest(|a| {
            let var = a.var()?;
            a.cursor.expect(":")?;
            a.is_separated = true;
            Ok((var, a.choice(&ALIGNMENTS)?))
        })?;
        Ok(Directive::ComputeWith(ComputeWith { func, stage: stage.unwrap_or(0), var, alignments }))
    }

    /// Without outer names, the outer loops keep the old ones.
    fn tile(&mut self) -> Parsed<Directive> {
        let (starts, is_bracketed) = (self.first_tokens(), self.cursor.peek().is("["));
        let is_long =
            if is_bracketed { starts.get(3).is_some_and(|start| start.is("[")) } else { starts.len() >= 8 };
        let mut names = || match is_bracketed {
            true => self.bracketed(Arguments::var),
            false => Ok(vec![self.var()?, self.var()?]),
        };
        let old = names()?;
        let (outer, inner) = (if is_long { names()? } else { old.clone() }, names()?);
        let factors =
            if is_bracketed { self.bracketed(Arguments::expr)? } else { vec![self.expr()?, self.expr()?] };
        Ok(Directive::Tile { old, outer, inner, factors, tail: self.tail()? })
    }

    /// The first token of each argument ahead.
    fn first_tokens(&self) -> Vec<Token> {
        let (mut starts, mut depth, mut is_start) = (Vec::new(), 0, true);
        for token in (0..).map(|distance| self.cursor.peek_ahead(distance)) {
            depth -= i32::from(token.is(")") || token.is("]"));
            if depth < 0 || *token == Token::End {
                break;
            }
            starts.extend(is_start.then(|| token.clone()));
            depth += i32::from(token.is("(") || token.is("["));
            is_start = depth == 0 && token.is(",");
        }
        starts
    }
}
