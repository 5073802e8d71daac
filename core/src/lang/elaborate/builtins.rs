//! The built-in functions.

use std::sync::LazyLock;

use indexmap::IndexMap;
use itertools::Itertools;

use super::filters::Word;
use super::statements::named_type;
use super::{At, Checked, Elaborator, Value};
use crate::diagnostic::{Diagnostic, counted, refuse};
use crate::ir::{Intrinsic, Name, Op, Type};
use crate::lang::syntax::{self, Member, Term, TermKind};
use crate::pipeline::draft::Interval;
use crate::pipeline::idioms::{Boundary, Reducer};
use crate::pipeline::library::Function;
use crate::pipeline::typed::{self, Number};

enum Builtin {
    Cast(Type),
    SaturatingCast(Type),
    Intrinsic(Intrinsic),
    /// `min` and `max`, of any number of values.
    Extreme(Op),
    Reduce(Reducer),
    Boundary(Boundary),
    Filter(Word),
    Select,
    Clamp,
    Reinterpret,
    Span,
    StrictFloat,
}

static BUILTINS: LazyLock<IndexMap<String, Builtin>> = LazyLock::new(|| {
    let named = [
        ("min", Builtin::Extreme(Op::Min)),
        ("max", Builtin::Extreme(Op::Max)),
        ("select", Builtin::Select),
        ("clamp", Builtin::Clamp),
        ("reinterpret", Builtin::Reinterpret),
        ("span", Builtin::Span),
        ("strict_float", Builtin::StrictFloat),
        ("repeat_edge", Builtin::Boundary(Boundary::RepeatEdge)),
        ("repeat_image", Builtin::Boundary(Boundary::RepeatImage)),
        ("mirror_image", Builtin::Boundary(Boundary::MirrorImage)),
        ("mirror_interior", Builtin::Boundary(Boundary::MirrorInterior)),
        ("constant_exterior", Builtin::Boundary(Boundary::ConstantExterior(Vec::new()))),
    ];
    let intrinsics = Intrinsic::ALL.iter().filter(|&&which| which != Intrinsic::SaturatingCast);
    (named.into_iter())
        .chain(intrinsics.map(|&which| (which.name(), Builtin::Intrinsic(which))))
        .chain(Reducer::ALL.map(|reducer| (reducer.name(), Builtin::Reduce(reducer))))
        .chain(Word::ALL.map(|(name, word)| (name, Builtin::Filter(word))))
        .map(|(name, builtin)| (name.to_owned(), builtin))
        .chain(Type::SCALARS.into_iter().chain(Type::HALVES).map(|ty| (ty.to_string(), Builtin::Cast(ty))))
        .chain(Type::SCALARS.map(|ty| (format!("{ty}_sat"), Builtin::SaturatingCast(ty))))
        .collect()
});

pub fn is_builtin(name: &str) -> bool {
    BUILTINS.contains_key(name)
}

pub(super) fn names() -> impl Iterator<Item = String> {
    BUILTINS.keys().cloned().chain(Function::ALL.map(|(name, _)| name.to_owned()))
}

fn exactly<const N: usize>(name: Name, args: &[Term]) -> Checked<&[Term; N]> {
    args.try_into().or_else(|_| refuse!("`{name}` takes {}, not {}", counted(N, "argument"), args.len()))
}

pub(super) fn needs_name(builtin: Name, example: &str) -> Diagnostic {
    Diagnostic::error(format!("`{builtin}` makes a Func, which needs a name"))
        .help(format!("write `{example} = {builtin}(...)`, and then call `{example}`"))
}

fn type_argument(term: &Term) -> Checked<Type> {
    term.as_identifier().map_or_else(|| refuse!("expected a type such as `f32`"), named_type).at(&term.span)
}

/// `values`, joined by `op` from the left.
fn combine<'a>(name: Name, op: Op, values: &[Number]) -> Checked<Value<'a>> {
    let Some((first, rest)) = values.split_first() else { refuse!("`{name}` needs at least one value") };
    rest.iter().try_fold(first.clone(), |all, next| typed::binary(op, &all, next)).map(Value::Number)
}

impl<'a> Elaborator<'a> {
    pub(super) fn builtin(&mut self, name: Name, args: &'a [Term]) -> Checked<Value<'a>> {
        Ok(match BUILTINS[name.as_str()] {
            Builtin::Cast(ty) => typed::cast(ty, &self.only_number(name, args)?)?.into(),
            Builtin::SaturatingCast(ty) => typed::saturating_cast(ty, &self.only_number(name, args)?)?.into(),
            Builtin::StrictFloat => typed::strict_float(&self.only_number(name, args)?.expr()?).into(),
            Builtin::Intrinsic(Intrinsic::Undef) => {
                typed::undef(type_argument(&exactly::<1>(name, args)?[0])?).into()
            }
            Builtin::Intrinsic(which) => typed::intrinsic(which, &self.spliced_numbers(args)?)?.into(),
            Builtin::Extreme(op) => combine(name, op, &self.spliced_numbers(args)?)?,
            Builtin::Reduce(reducer) => self.reduction(name, reducer, args)?,
            Builtin::Select => self.select(args)?,
            Builtin::Clamp => {
                let [value, low, high] = exactly(name, args)?;
                typed::clamp(&self.number(value)?, &self.number(low)?, &self.number(high)?)?.into()
            }
            Builtin::Reinterpret => {
                let [ty, value] = exactly(name, args)?;
                typed::reinterpret(type_argument(ty)?, &self.number(value)?)?.into()
            }
            Builtin::Span => {
                let [min, extent] = exactly(name, args)?;
                Value::Range(Interval::new(&self.number(min)?, &self.number(extent)?)?)
            }
            Builtin::Boundary(_) => return Err(needs_name(name, "edge")),
            Builtin::Filter(word) => self.scans(name, word, args)?,
        })
    }

    fn only_number(&mut self, name: Name, args: &'a [Term]) -> Checked<Number> {
        self.number(&exactly::<1>(name, args)?[0])
    }

    pub(super) fn spliced_numbers(&mut self, args: &'a [Term]) -> Checked<Vec<Number>> {
        self.spliced(args)?.iter().map(Value::number).collect()
    }

    fn reduction(&mut self, name: Name, reducer: Reducer, args: &'a [Term]) -> Checked<Value<'a>> {
        let has_index = matches!(reducer, Reducer::Argmin | Reducer::Argmax);
        match args {
            [Term { kind: TermKind::Domain(domain), .. }, body] => return self.reduce(reducer, domain, body),
            [only] if !has_index => {
                if let list @ Value::List(_) = self.value(only)? {
                    self.spend(list.items().len())?;
                    return combine(name, reducer.op(), &list.numbers()?);
                }
            }
            _ => {}
        }
        Err(Diagnostic::error(format!("`{name}` takes a domain and a value"))
            .help(format!("write it as in `{name}(k in 0..8, f(k))`")))
    }

    fn reduce(&mut self, reducer: Reducer, domain: &'a syntax::Domain, body: &'a Term) -> Checked<Value<'a>> {
        let Some(owner) = self.owner else { refuse!("a reduction belongs in a definition") };
        let (over, body) = self.scoped(|this| Ok((this.domain(domain)?, this.number(body)?)))?;
        self.draft.reduce((owner, &self.variables), reducer, over, &body).map(Value::tuple)
    }

    /// `select(c1, v1, c2, v2, ..., otherwise)`, where the values may be tuples.
    fn select(&mut self, args: &'a [Term]) -> Checked<Value<'a>> {
        if args.len() < 3 || args.len().is_multiple_of(2) {
            refuse!("`select` takes pairs of a condition and a value, and then the value otherwise");
        }
        let values: Vec<Value> = args.iter().map(|arg| self.value(arg)).try_collect()?;
        let arms = values.iter().skip(1).step_by(2).chain(values.last());
        let arms: Vec<Vec<Number>> = arms.map(Value::numbers).try_collect()?;
        if !arms.iter().map(Vec::len).all_equal() {
            refuse!("the values of `select` are tuples of different lengths");
        }
        self.spend(arms.len() * arms[0].len())?;
        let tests: Vec<Number> =
            values.iter().step_by(2).take(arms.len() - 1).map(Value::number).try_collect()?;
        let element =
            |index: usize| typed::select(&tests, &arms.iter().map(|arm| arm[index].clone()).collect_vec());
        Ok(Value::tuple((0..arms[0].len()).map(element).try_collect()?))
    }

    /// If `term` is a boundary condition, defines the Func `name` by it.
    pub(super) fn boundary(&mut self, name: Name, term: &'a Term) -> Checked<bool> {
        let TermKind::Call(path, args) = &term.kind else { return Ok(false) };
        let Some(Builtin::Boundary(kind)) = self.builtin_name(path).map(|name| &BUILTINS[name.as_str()])
        else {
            return Ok(false);
        };
        let (source, boundary, dims) = match (kind, &args[..]) {
            (Boundary::ConstantExterior(_), [source, value, dims @ ..]) => {
                (source, Boundary::ConstantExterior(self.value(value)?.numbers().at(&value.span)?), dims)
            }
            (Boundary::ConstantExterior(_), _) => {
                refuse!("`constant_exterior` takes an input or a Func, and a value")
            }
            (_, [source, dims @ ..]) => (source, kind.clone(), dims),
            (_, []) => refuse!("`{}` takes an input or a Func", path.stem.name),
        };
        let (source, mut bounds) = (self.source(source)?, Vec::new());
        dims.iter().try_for_each(|dim| self.edges(source, dim, &mut bounds).at(&dim.span))?;
        self.draft.extend(name, source, &boundary, bounds)?;
        Ok(true)
    }

    pub(super) fn source(&mut self, term: &'a Term) -> Checked<Name> {
        match self.value(term)? {
            Value::Source(source) => Ok(source),
            other => Err(other.mismatch("an input, a table or a Func")).at(&term.span),
        }
    }

    /// Reads `x` or `x in 0..width` as bounds of `source`.
    pub(super) fn edges(
        &mut self,
        source: Name,
        term: &'a Term,
        bounds: &mut Vec<(usize, Interval)>,
    ) -> Checked<()> {
        match (&term.kind, term.as_identifier()) {
            (_, Some(label)) => {
                let dim = self.dimension(source, Member::Named(label.name))?;
                bounds.push((dim, self.draft.own_bounds(source, dim)?));
            }
            (TermKind::Domain(domain), _) if domain.predicate.is_none() => {
                for binder in &domain.binders {
                    let dim =
                        self.dimension(source, Member::Named(binder.name.name)).at(&binder.name.span)?;
                    bounds.push((dim, self.interval(&binder.range)?));
                }
            }
            _ => refuse!("expected a dimension such as `x`, or one with its range such as `x in 0..8`"),
        }
        Ok(())
    }
}
