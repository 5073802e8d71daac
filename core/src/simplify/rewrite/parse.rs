//! Reads the text of one rule.

use logos::Logos;

use super::guard::is_arithmetic;
use super::term::{Class, Property, Query, SLOTS, Target, Term, commutes};
use crate::ir::{Intrinsic, Kind, Op, Reduction, Scalar, Type};

const MAX_TOKENS: usize = 256;
/// Of one guard, once the derived guards in it are written out.
const MAX_TERMS: usize = 1024;
/// Each one doubles the forms of a pattern.
const MAX_COMMUTATIVE: usize = 8;

/// The guards that are defined by others: name, number of operands, and definition over `a` and `b`.
const DERIVED: &[(&str, usize, &str)] = &[
    ("is_int", 2, "is_int(a) && bits(a) == b"),
    ("is_uint", 2, "is_uint(a) && bits(a) == b"),
    ("is_float", 2, "is_float(a) && bits(a) == b"),
    ("is_integer", 1, "!is_float(a)"),
    ("is_bool", 1, "bits(a) == 1"),
    ("is_scalar", 1, "lanes_of(a) == 1"),
    ("never_wraps", 1, "is_int(a) && bits(a) >= 32"),
    ("wraps", 1, "is_integer(a) && !never_wraps(a)"),
    ("is_index", 1, "is_scalar(a) && never_wraps(a)"),
    ("same_type", 2, "bits(a) == bits(b) && is_int(a) == is_int(b) && is_float(a) == is_float(b)"),
    ("covers", 2, "is_integer(a) && is_integer(b) && min_of(a) <= min_of(b) && max_of(b) <= max_of(a)"),
    ("fits", 2, "is_integer(a) && is_integer(b) && min_of(b) <= lower(a) && upper(a) <= max_of(b)"),
    ("non_negative", 1, "is_integer(a) && 0 <= lower(a)"),
    ("is_max_value", 1, "is_integer(a) && is_const(a) && a == max_of(a)"),
    ("is_min_value", 1, "is_integer(a) && is_const(a) && a == min_of(a)"),
    ("is_power_of_two", 1, "log2(a) >= 0"),
];

type Parsed<T> = Result<T, String>;

/// The pattern, the result and the guard.
pub fn rule(text: &str) -> Parsed<(Term, Term, Option<Term>)> {
    let mut parser = Parser::new(text, &[])?;
    parser.binding = true;
    let pattern = parser.term(0)?;
    parser.binding = false;
    parser.expect("=>")?;
    let result = parser.term(0)?;
    let guard = if parser.eat("if") { Some(parser.term(0)?) } else { None };
    if let Some(extra) = parser.peek() {
        return Err(format!("expected the end of the rule, found `{extra}`"));
    }
    if pattern.operands().is_empty() {
        return Err("a pattern must start with an operation".into());
    }
    if pattern.count(&|term| matches!(term, Term::Node { op, .. } if commutes(*op))) > MAX_COMMUTATIVE {
        return Err(format!("a pattern may have at most {MAX_COMMUTATIVE} commutative operations"));
    }
    check_pattern(&pattern)?;
    check_expression(&result)?;
    guard.iter().try_for_each(check_number)?;
    Ok((pattern, result, guard))
}

fn check_pattern(term: &Term) -> Parsed<()> {
    let is_count = |term: &Term| matches!(term, Term::Wild(_, Class::Count) | Term::Literal(Scalar::Int(_)));
    match term {
        Term::Query(..) => Err("`fold` and guards cannot stand in a pattern".into()),
        Term::Wild(_, Class::Count) => {
            Err("`i` to `n` stand for counts; name an expression otherwise".into())
        }
        Term::Wild(_, Class::Type) | Term::Type(_) => check_expression(term),
        Term::Node { counts, .. } if !counts.iter().all(is_count) => {
            Err("in a pattern, a count is a whole number or one of `i` to `n`".into())
        }
        _ => term.operands().iter().try_for_each(check_pattern),
    }
}

fn check_expression(term: &Term) -> Parsed<()> {
    match term {
        Term::Wild(_, Class::Type) | Term::Type(_) => Err("a type is not a value; a cast is `T(a)`".into()),
        Term::Query(..) => check_number(term),
        Term::Node { args, counts, .. } => {
            counts.iter().try_for_each(check_number).and(args.iter().try_for_each(check_expression))
        }
        _ => term.operands().iter().try_for_each(check_expression),
    }
}

fn check_number(term: &Term) -> Parsed<()> {
    match term {
        Term::Query(Query::Type(_), _) => Ok(()),
        Term::Query(Query::CanProve | Query::Lower | Query::Upper, operand) => check_expression(operand),
        Term::Node { op, args, .. } if is_arithmetic(*op) => args.iter().try_for_each(check_number),
        Term::Query(_, operand) => check_number(operand),
        Term::Node { .. } | Term::Cast(..) => {
            Err("guards and `fold` do plain arithmetic on constants; put the rest in `can_prove`".into())
        }
        _ => check_expression(term),
    }
}

#[derive(Logos)]
#[logos(skip r"\s+")]
enum Token {
    #[regex(r"[A-Za-z_][A-Za-z_0-9]*|[0-9]+(\.[0-9]+)?")]
    Word,
    #[regex(r"=>|==|!=|<=|>=|<<|>>|&&|\|\||[-+*/%<>&|^~!(),]")]
    Symbol,
}

struct Parser<'a> {
    /// Last first.
    tokens: Vec<&'a str>,
    /// The wildcards, by slot.
    names: Vec<&'a str>,
    /// Whether this is the pattern, where new wildcards may appear.
    binding: bool,
    /// What `a` and `b` stand for in a derived guard.
    arguments: &'a [Term],
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, arguments: &'a [Term]) -> Parsed<Parser<'a>> {
        let words = Token::lexer(text).spanned().map(|(token, span)| match token {
            Ok(_) => Ok(&text[span]),
            Err(()) => Err(format!("unexpected `{}`", &text[span])),
        });
        let mut tokens: Vec<&str> = words.take(MAX_TOKENS + 1).collect::<Parsed<_>>()?;
        if tokens.len() > MAX_TOKENS {
            return Err(format!("a rule may have at most {MAX_TOKENS} tokens"));
        }
        tokens.reverse();
        Ok(Parser { tokens, names: Vec::new(), binding: false, arguments })
    }

    fn peek(&self) -> Option<&'a str> {
        self.tokens.last().copied()
    }

    fn eat(&mut self, token: &str) -> bool {
        self.tokens.pop_if(|next| *next == token).is_some()
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        match self.tokens.pop() {
            Some(found) if found == token => Ok(()),
            Some(found) => Err(format!("expected `{token}`, found `{found}`")),
            None => Err(format!("expected `{token}` before the end")),
        }
    }

    /// A term whose infix operators bind more tightly than `level`.
    fn term(&mut self, level: u8) -> Parsed<Term> {
        let mut left = self.operand()?;
        while let Some((own, op)) = self.peek().and_then(infix).filter(|&(own, _)| own > level) {
            let swapped = matches!(self.tokens.pop(), Some(">" | ">="));
            let right = self.term(own)?;
            left = Term::node(op, if swapped { [right, left] } else { [left, right] });
        }
        Ok(left)
    }

    fn operand(&mut self) -> Parsed<Term> {
        match self.tokens.pop().ok_or("expected an operand before the end")? {
            "(" => self.term(0).and_then(|inner| self.expect(")").and(Ok(inner))),
            "!" => Ok(Term::node(Op::Not, [self.operand()?])),
            "~" => Ok(Term::node(Op::Intrinsic(Intrinsic::BitNot), [self.operand()?])),
            "-" => Ok(match self.operand()? {
                Term::Literal(Scalar::Int(value)) => Term::Literal(Scalar::Int(-value)),
                Term::Literal(Scalar::Float(value)) => Term::Literal(Scalar::Float(-value)),
                operand => Term::node(Op::Sub, [Term::Literal(Scalar::Int(0)), operand]),
            }),
            word @ ("true" | "false") => Ok(Term::Bool(word == "true")),
            word if word.starts_with(|c: char| c.is_ascii_digit()) => {
                let value = word.parse().map(Scalar::Int).or_else(|_| word.parse().map(Scalar::Float));
                value.map(Term::Literal).map_err(|error| error.to_string())
            }
            word if !word.starts_with(char::is_alphabetic) => {
                Err(format!("expected an operand, found `{word}`"))
            }
            word if self.eat("(") => {
                let mut args = vec![self.term(0)?];
                while self.eat(",") {
                    args.push(self.term(0)?);
                }
                self.expect(")")?;
                self.call(word, args)
            }
            word => self.leaf(word),
        }
    }

    fn leaf(&mut self, name: &'a str) -> Parsed<Term> {
        let class = match name.as_bytes() {
            &[letter @ (b'a' | b'b')] if !self.arguments.is_empty() => {
                return Ok(self.arguments[usize::from(letter - b'a')].clone());
            }
            [b'i'..=b'n'] => Class::Count,
            [b'a'..=b'z'] => Class::Any,
            [b'A'..=b'Z'] => Class::Type,
            [b'c', b'0'..=b'5'] => Class::Const(None),
            [b'i', b'0'..=b'5'] => Class::Const(Some(Kind::Int)),
            [b'u', b'0'..=b'5'] => Class::Const(Some(Kind::UInt)),
            [b'f', b'0'..=b'5'] => Class::Const(Some(Kind::Float)),
            _ => {
                let hint = "a wildcard is one letter, or `c0` to `c5` for a constant";
                return Type::named(name)
                    .map(Term::Type)
                    .ok_or_else(|| format!("unknown name `{name}`: {hint}"));
            }
        };
        Ok(Term::Wild(self.slot(name)?, class))
    }

    fn slot(&mut self, name: &'a str) -> Parsed<usize> {
        if let Some(slot) = self.names.iter().position(|&known| known == name) {
            return Ok(slot);
        }
        if !self.binding {
            // `A` is the type of `a`.
            let owner = self.names.iter().position(|known| known.to_uppercase() == name);
            return owner.ok_or_else(|| format!("`{name}` does not occur in the pattern"));
        }
        if self.names.len() == SLOTS {
            return Err(format!("a pattern may have at most {SLOTS} wildcards"));
        }
        self.names.push(name);
        Ok(self.names.len() - 1)
    }

    fn call(&mut self, name: &'a str, mut args: Vec<Term>) -> Parsed<Term> {
        let miscounted = format!("`{name}` does not take {} operands", args.len());
        if let Some((_, _, definition)) =
            DERIVED.iter().find(|entry| (entry.0, entry.1) == (name, args.len()))
        {
            let guard = Parser::new(definition, &args)?.term(0)?;
            return if guard.count(&|_| true) > MAX_TERMS {
                Err("the guard is too large".into())
            } else {
                Ok(guard)
            };
        }
        if let Some((op, counts)) = operation(name) {
            let operands = args.len().checked_sub(counts).filter(|count| op.arity().contains(count));
            let counts = args.split_off(operands.ok_or(miscounted)?);
            return Ok(Term::Node { op, args, counts });
        }
        let only = <[Term; 1]>::try_from(args).map(|[only]| Box::new(only)).or(Err(miscounted));
        if let Some(query) = query(name) {
            return Ok(Term::Query(query, only?));
        }
        let (op, target) = match name.rsplit_once('_') {
            Some((target, "sat")) => (Op::Intrinsic(Intrinsic::SaturatingCast), target),
            Some((target, "bits")) => (Op::Reinterpret, target),
            _ => (Op::Cast, name),
        };
        let target = match (target, Type::named(target)) {
            (_, Some(ty)) => Target::Exact(ty),
            ("widen", _) => Target::Widen,
            ("narrow", _) => Target::Narrow,
            ("signed", _) => Target::Kind(Kind::Int),
            ("unsigned", _) => Target::Kind(Kind::UInt),
            _ if matches!(target.as_bytes(), [b'A'..=b'Z']) => Target::Wild(self.slot(target)?),
            _ if DERIVED.iter().any(|entry| entry.0 == name) => {
                return Err(format!("`{name}` takes another number of operands"));
            }
            _ => return Err(format!("unknown function `{name}`")),
        };
        Ok(Term::Cast(op, target, only?))
    }
}

/// The precedence, which is Rust's, and the operation. `>` and `>=` swap their operands.
fn infix(symbol: &str) -> Option<(u8, Op)> {
    Some(match symbol {
        "||" => (1, Op::Or),
        "&&" => (2, Op::And),
        "==" => (3, Op::Eq),
        "!=" => (3, Op::Ne),
        "<" | ">" => (3, Op::Lt),
        "<=" | ">=" => (3, Op::Le),
        "|" => (4, Op::Intrinsic(Intrinsic::BitOr)),
        "^" => (5, Op::Intrinsic(Intrinsic::BitXor)),
        "&" => (6, Op::Intrinsic(Intrinsic::BitAnd)),
        "<<" => (7, Op::Intrinsic(Intrinsic::ShiftLeft)),
        ">>" => (7, Op::Intrinsic(Intrinsic::ShiftRight)),
        "+" => (8, Op::Add),
        "-" => (8, Op::Sub),
        "*" => (9, Op::Mul),
        "/" => (9, Op::Div),
        "%" => (9, Op::Mod),
        _ => return None,
    })
}

/// The operation, and how many counts follow its operands.
fn operation(name: &str) -> Option<(Op, usize)> {
    Some(match name {
        "min" => (Op::Min, 0),
        "max" => (Op::Max, 0),
        "select" => (Op::Select, 0),
        "interleave" => (Op::Interleave, 0),
        "concat" => (Op::Concat, 0),
        "ramp" => (Op::Ramp, 1),
        "broadcast" => (Op::Broadcast, 1),
        "slice" => (Op::Slice { start: 0, stride: 0 }, 3),
        "h_add" => (Op::Reduce(Reduction::Add), 1),
        "h_mul" => (Op::Reduce(Reduction::Mul), 1),
        "h_min" => (Op::Reduce(Reduction::Min), 1),
        "h_max" => (Op::Reduce(Reduction::Max), 1),
        "h_and" => (Op::Reduce(Reduction::And), 1),
        "h_or" => (Op::Reduce(Reduction::Or), 1),
        "h_saturating_add" => (Op::Reduce(Reduction::SaturatingAdd), 1),
        _ => (Op::Intrinsic(Intrinsic::named(name).filter(|&found| found != Intrinsic::SaturatingCast)?), 0),
    })
}

fn query(name: &str) -> Option<Query> {
    Some(match name {
        "fold" => Query::Fold,
        "log2" => Query::Log2,
        "exp2" => Query::Exp2,
        "overflows" => Query::Overflows,
        "is_const" => Query::IsConst,
        "can_prove" => Query::CanProve,
        "lower" => Query::Lower,
        "upper" => Query::Upper,
        "is_int" => Query::Type(Property::Is(Kind::Int)),
        "is_uint" => Query::Type(Property::Is(Kind::UInt)),
        "is_float" => Query::Type(Property::Is(Kind::Float)),
        "bits" => Query::Type(Property::Bits),
        "lanes_of" => Query::Type(Property::Lanes),
        "min_of" => Query::Type(Property::Least),
        "max_of" => Query::Type(Property::Greatest),
        _ => return None,
    })
}
