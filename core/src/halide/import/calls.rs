//! Reads calls: to Funcs and buffers, to math functions and to intrinsics.

use super::expr::{same_type, select, tag};
use super::flat::{Table, Union};
use super::{ImportError, Reader, Result, halves};
use crate::ir::{Expr, Intrinsic, Kind, Name, Op, Scalar, Type, with_stack};
use crate::pipeline::Requirement;

/// The values of `CallType`.
const IMAGE: u8 = 0;
const PURE_EXTERN: u8 = 3;
const FUNC: u8 = 4;
const INTRINSIC: u8 = 5;
const PURE_INTRINSIC: u8 = 6;

/// Intrinsics that are none of ours, and are written with those.
const REWRITTEN: [&str; 6] =
    ["scatter_gather", "likely_if_innermost", "if_then_else", "sorted_avg", "extract_bits", "concat_bits"];

impl Reader {
    pub(super) fn call(&mut self, table: Table) -> Result<Expr> {
        let (name, kind) = (table.text(0)?, table.number::<u8>(3)?);
        let callee = match kind {
            IMAGE => Name::from(name),
            FUNC => self.callee(name)?,
            INTRINSIC | PURE_INTRINSIC => return self.intrinsic(name, table),
            _ => {
                let known = if kind == PURE_EXTERN { self.math(name, table)? } else { None };
                let what = || format!("the extern function `{}`", name.escape_debug());
                return known.map_or_else(|| self.opaque_call(&what(), table), Ok);
            }
        };
        let Ok(element) = u8::try_from(table.number::<i32>(5)?) else {
            return Err(self.unsupported("a tuple of more than 256 values"));
        };
        let (ty, at) = (self.ty(table.table(8)?)?, self.exprs(table, 1)?);
        Ok(match self.parts.tables.iter().any(|table| table.name == callee) {
            true => halves::from_bits(Expr::call(callee, element.into(), ty.as_bits(), at), ty),
            false => Expr::call(callee, element.into(), ty, at),
        })
    }

    /// A function such as `sqrt_f32`, if it is one of ours.
    fn math(&mut self, name: &str, table: Table) -> Result<Option<Expr>> {
        let Some((function, "f16" | "f32" | "f64")) = name.rsplit_once('_') else { return Ok(None) };
        let stored = self.ty(table.table(8)?)?;
        let ty = halves::computed_as(stored);
        let args: Vec<Expr> = self.exprs(table, 1)?.iter().map(halves::widened).collect();
        let constant = |value| Some(Expr::constant(ty, Scalar::Float(value)));
        let value = match function {
            "inf" => constant(f64::INFINITY),
            "neg_inf" => constant(f64::NEG_INFINITY),
            "nan" => constant(f64::NAN),
            // Halide's own `pow` makes zero of any power of zero but the zeroth.
            "pow"
                if let (Type::F32, [base, power]) = (ty, &args[..])
                    && power.as_const().is_none_or(|power| power.to_f64() < 0.0) =>
            {
                let pow = Expr::intrinsic(Intrinsic::Pow, ty, args.clone());
                Some(base.equals(0.0).and(power.lt(0.0)).select(Expr::int(ty, 0), pow))
            }
            _ => Intrinsic::named(function).map(|function| Expr::intrinsic(function, ty, args)),
        };
        Ok(value.map(|value| halves::rounded(value, stored)))
    }

    fn intrinsic(&mut self, name: &str, table: Table) -> Result<Expr> {
        // These have operands that are not numbers, so they cannot all be read.
        match (name, &table.unions(1)?[..]) {
            ("return_second", &[_, value]) => {
                self.ignore("`print`");
                return self.node(value);
            }
            ("memoize_expr", &[value, ..]) => return self.node(value),
            ("require", &[condition, value, error]) => return self.require(condition, value, error),
            _ => {}
        }
        let stored = self.ty(table.table(8)?)?;
        if !REWRITTEN.contains(&name) && Intrinsic::named(name).is_none() {
            return self.opaque_call(&format!("the intrinsic `{}`", name.escape_debug()), table);
        }
        let ty = halves::computed_as(stored);
        let given = self.exprs(table, 1)?;
        // These are about bits, so halves stay as they are.
        match (name, &given[..]) {
            ("undef", []) => {
                return Ok(halves::from_bits(
                    Expr::intrinsic(Intrinsic::Undef, stored.as_bits(), []),
                    stored,
                ));
            }
            ("extract_bits", [value, lowest]) => return Ok(extract_bits(stored, value, lowest)),
            ("concat_bits", [_, ..]) => return concat_bits(stored, &given),
            _ => {}
        }
        let args: Vec<Expr> = given.iter().map(halves::widened).collect();
        let value = match (name, &args[..]) {
            ("scatter_gather", _) => self.opaque_choice(&args),
            ("likely_if_innermost", [value]) => Ok(value.likely()),
            ("if_then_else", [_, a, b]) if a == b => Ok(a.clone()),
            ("if_then_else", [condition, a, b]) => select(condition.clone(), a.clone(), b.clone()),
            ("sorted_avg", [low, high]) => same_type(low, high).map(|()| low + (high - low) / 2),
            _ => match Intrinsic::named(name) {
                Some(intrinsic) => Ok(Expr::intrinsic(intrinsic, ty, args)),
                None => {
                    Err(self.unsupported(format_args!("the intrinsic `{name}` with {} operands", args.len())))
                }
            },
        };
        Ok(halves::rounded(value?, stored))
    }

    /// A condition that is the same at every point becomes a requirement of the pipeline.
    fn require(&mut self, condition: Union, value: Union, error: Union) -> Result<Expr> {
        let (requirement, value) = (self.requirement(condition, error)?, self.node(value)?);
        match &mut self.requires {
            _ if !requirement.condition.is_uniform() => {
                self.ignore("a `require` whose condition varies from point to point");
            }
            Some(requires) => return Ok(requires.mark(requirement, value)),
            None => self.parts.requirements.push(requirement),
        }
        Ok(value)
    }

    /// `error` is a call whose last operand holds the user's message.
    pub(super) fn requirement(&mut self, condition: Union, (tag, error): Union) -> Result<Requirement> {
        let condition = self.node(condition)?.transform(|e| match e.view() {
            (Op::Intrinsic(Intrinsic::Likely), [value]) => value.clone(),
            _ => e,
        });
        let mut words = Vec::new();
        if tag == tag::CALL {
            error.unions(1)?.last().map(|&message| collect_words(message, &mut words)).transpose()?;
        }
        let message = if words.is_empty() { format!("{condition} must hold") } else { words.join(" ") };
        Ok(Requirement { condition, message })
    }
}

fn collect_words<'a>((tag, table): Union<'a>, words: &mut Vec<&'a str>) -> Result<()> {
    match tag {
        tag::STRING => words.extend(table.text(0)?.split_whitespace()),
        tag::CALL => {
            with_stack(|| table.unions(1)?.into_iter().try_for_each(|part| collect_words(part, words)))?
        }
        _ => {}
    }
    Ok(())
}

fn bits_of(e: &Expr) -> Expr {
    e.reinterpret(e.ty().with_kind(Kind::UInt))
}

/// The bits of `value` from `lowest` up, with zeros beyond either end.
fn extract_bits(ty: Type, value: &Expr, lowest: &Expr) -> Expr {
    let wide = bits_of(value).cast(Type::new(Kind::UInt, ty.bits.max(value.ty().bits).max(8)));
    let amount = lowest.cast(wide.ty().with_kind(Kind::Int));
    let shifted = Expr::intrinsic(Intrinsic::ShiftRight, wide.ty(), [wide, amount]);
    shifted.cast(ty.with_kind(Kind::UInt)).reinterpret(ty)
}

/// The first of `pieces` is the least significant.
fn concat_bits(ty: Type, pieces: &[Expr]) -> Result<Expr> {
    let (word, width) = (ty.with_kind(Kind::UInt), pieces[0].ty().bits);
    if pieces.len() * usize::from(width) != usize::from(ty.bits) {
        return Err(ImportError::damaged("the operands of `concat_bits` do not fill its result"));
    }
    let placed =
        (0..).zip(pieces).map(|(index, piece)| bits_of(piece).cast(word) << (index * i64::from(width)));
    Ok(placed.fold(Expr::int(word, 0), |all, piece| all | piece).reinterpret(ty))
}
