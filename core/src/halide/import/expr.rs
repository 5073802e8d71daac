//! Reads types and expressions. `let`s are replaced by their values, which hash-consing shares.

use super::flat::{Table, Union};
use super::{ImportError, Reader, Result, halves};
use crate::ir::{Expr, Field, Kind, Name, Op, Scalar, Type, with_stack};

/// The type bytes of the `Expr` union.
pub mod tag {
    pub const INT: u8 = 1;
    pub const UINT: u8 = 2;
    pub const FLOAT: u8 = 3;
    pub const STRING: u8 = 4;
    pub const CAST: u8 = 5;
    pub const REINTERPRET: u8 = 6;
    pub const ADD: u8 = 7;
    pub const GT: u8 = 18;
    pub const GE: u8 = 19;
    pub const OR: u8 = 21;
    pub const NOT: u8 = 22;
    pub const SELECT: u8 = 23;
    pub const LET: u8 = 27;
    pub const CALL: u8 = 28;
    pub const VARIABLE: u8 = 29;
    pub const UNDEFINED: u8 = 32;
}

/// From [`tag::ADD`] to [`tag::OR`].
const OPERATORS: [Op; 15] = {
    use Op::*;
    [Add, Sub, Mul, Div, Mod, Min, Max, Eq, Ne, Lt, Le, Lt, Le, And, Or]
};

impl Reader {
    pub(super) fn ty(&self, table: Table) -> Result<Type> {
        let (code, bits, lanes) = (table.number::<u8>(0)?, table.number::<u8>(1)?, table.number::<i32>(2)?);
        let ty = match (code, bits) {
            (0, _) => Type::new(Kind::Int, bits),
            (1, _) => Type::new(Kind::UInt, bits),
            (2, _) => Type::new(Kind::Float, bits),
            (3, _) => return Err(self.unsupported("a handle (pointer) type")),
            (4, _) => Type::new(Kind::BFloat, bits),
            _ => return Err(ImportError::damaged("a type is of no known kind")),
        };
        if lanes != 1 {
            return Err(self.unsupported("a vector type"));
        }
        if !Type::SCALARS.contains(&ty) && !Type::HALVES.contains(&ty) {
            return Err(self.unsupported(format_args!("a type of {bits} bits")));
        }
        Ok(ty)
    }

    pub(super) fn optional_expr(&mut self, table: Table, slot: u16) -> Result<Option<Expr>> {
        let present = table.union(slot)?.filter(|&(tag, _)| tag != tag::UNDEFINED);
        present.map(|union| self.node(union)).transpose()
    }

    pub(super) fn expr(&mut self, table: Table, slot: u16) -> Result<Expr> {
        self.optional_expr(table, slot)?.ok_or_else(|| ImportError::damaged("an expression is missing"))
    }

    pub(super) fn exprs(&mut self, table: Table, slot: u16) -> Result<Vec<Expr>> {
        table.unions(slot)?.into_iter().map(|union| self.node(union)).collect()
    }

    /// A size or a coordinate, which Halide lets be any integer that an `i32` holds.
    pub(super) fn optional_index(&mut self, table: Table, slot: u16) -> Result<Option<Expr>> {
        Ok(self.optional_expr(table, slot)?.map(to_index))
    }

    pub(super) fn index(&mut self, table: Table, slot: u16) -> Result<Expr> {
        self.expr(table, slot).map(to_index)
    }

    pub(super) fn node(&mut self, (tag, table): Union) -> Result<Expr> {
        with_stack(|| match tag {
            tag::INT => self.constant(table, Scalar::Int(table.number::<i64>(0)?.into())),
            tag::UINT => self.constant(table, Scalar::Int(table.number::<u64>(0)?.into())),
            tag::FLOAT => self.constant(table, Scalar::Float(table.number(0)?)),
            tag::STRING => Err(self.unsupported("a string as a value")),
            tag::CAST => Ok(halves::cast(&self.expr(table, 0)?, self.ty(table.table(2)?)?)),
            tag::REINTERPRET => Ok(self.expr(table, 0)?.reinterpret(self.ty(table.table(2)?)?)),
            tag::ADD..=tag::OR => {
                let (op, a, b) =
                    (OPERATORS[usize::from(tag - tag::ADD)], self.expr(table, 0)?, self.expr(table, 2)?);
                same_type(&a, &b)?;
                let (ty, a, b) = (a.ty(), halves::widened(&a), halves::widened(&b));
                let value = if matches!(tag, tag::GT | tag::GE) { b.binary(op, a) } else { a.binary(op, b) };
                Ok(halves::rounded(value, ty))
            }
            tag::NOT => Ok(!self.expr(table, 0)?),
            tag::SELECT => select(self.expr(table, 0)?, self.expr(table, 2)?, self.expr(table, 4)?),
            tag::LET => self.let_body(table),
            tag::CALL => self.call(table),
            tag::VARIABLE => self.variable(table),
            _ => Err(ImportError::damaged("an expression is of a kind that no definition has")),
        })
    }

    fn constant(&self, table: Table, value: Scalar) -> Result<Expr> {
        let ty = self.ty(table.table(1)?)?;
        Ok(halves::rounded(Expr::constant(halves::computed_as(ty), value), ty))
    }

    fn let_body(&mut self, table: Table) -> Result<Expr> {
        let (name, value) = (Name::from(table.text(0)?), self.expr(table, 1)?);
        self.lets.entry(name).or_default().push(value);
        let body = self.expr(table, 3);
        self.lets.entry(name).or_default().pop();
        body
    }

    fn variable(&mut self, table: Table) -> Result<Expr> {
        let (name, ty) = (Name::from(table.text(0)?), self.ty(table.table(1)?)?);
        let (param, image) = (table.text(2)?, table.text(3)?);
        if let Some(value) = self.lets.get(&name).and_then(|values| values.last()) {
            Ok(value.clone())
        } else if param.is_empty() && image.is_empty() {
            Ok(Expr::typed_var(name, ty))
        } else if name == param {
            Ok(halves::rounded(Expr::param(name, halves::computed_as(ty)), ty))
        } else {
            let unknown = || self.unsupported(format_args!("the variable `{}`", name.escape_debug()));
            self.buffer_field(&name).ok_or_else(unknown)
        }
    }

    /// The meaning of a variable such as `src.extent.0`.
    fn buffer_field(&self, name: &str) -> Option<Expr> {
        let (rest, dim) = name.rsplit_once('.')?;
        let (buffer, field) = rest.rsplit_once('.')?;
        let field = [Field::Min, Field::Extent, Field::Stride].into_iter().find(|f| f.name() == field)?;
        let dim = usize::from(dim.parse::<u8>().ok()?);
        if let Some(&buffer) = self.buffers.get(&Name::from(buffer)) {
            return Some(Expr::field(buffer, field, dim));
        }
        let data = &self.parts.tables.iter().find(|table| table.name == buffer)?.data;
        let (range, stride) = data.shape().iter().zip(data.strides()).nth(dim)?;
        Some(Expr::index(i64::from(match field {
            Field::Min => range.min,
            Field::Extent => range.extent,
            Field::Stride => stride,
        })))
    }
}

fn to_index(e: Expr) -> Expr {
    let index = e.cast(Type::I32);
    index.fold().unwrap_or(index)
}

pub fn same_type(a: &Expr, b: &Expr) -> Result<()> {
    if a.ty() == b.ty() { Ok(()) } else { Err(ImportError::damaged("two operands differ in type")) }
}

pub fn select(condition: Expr, if_true: Expr, if_false: Expr) -> Result<Expr> {
    same_type(&if_true, &if_false)?;
    let ty = if_true.ty();
    Ok(halves::from_bits(condition.select(halves::as_bits(if_true), halves::as_bits(if_false)), ty))
}
