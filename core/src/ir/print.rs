//! Prints expressions and statements for people to read. Nothing parses this text.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Expr, Loop, LoopKind, Memory, Module, Op, Reduction, Scalar, Stmt, Type, with_stack};

/// A shared subexpression with more nodes than this is printed once, under a name.
const LARGEST_REPEATED: u32 = 24;

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut uses: FxHashMap<Expr, u32> = FxHashMap::default();
        self.visit(|e| {
            e.args().iter().for_each(|arg| *uses.entry(arg.clone()).or_default() += 1);
            e.size() > LARGEST_REPEATED
        });
        let mut shared = Vec::new();
        self.transform(|e| {
            if e.size() > LARGEST_REPEATED && uses.get(&e).is_some_and(|&count| count > 1) {
                shared.push(e.clone());
            }
            e
        });
        let names: FxHashMap<Expr, usize> = shared.iter().cloned().zip(0..).collect();
        let printer = Printer { names: &names };
        for (number, e) in shared.iter().enumerate() {
            write!(f, "let ${number} = {} in ", printer.node(e))?;
        }
        write!(f, "{}", printer.node(self))
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

fn precedence(op: Op) -> u8 {
    match op {
        Op::Or => 1,
        Op::And => 2,
        Op::Eq | Op::Ne | Op::Lt | Op::Le => 3,
        Op::Add | Op::Sub => 4,
        Op::Mul | Op::Div | Op::Mod => 5,
        _ => 6,
    }
}

#[derive(Clone, Copy)]
struct Printer<'a> {
    names: &'a FxHashMap<Expr, usize>,
}

impl Printer<'_> {
    /// `e`, in parentheses if it binds less tightly than `context`.
    fn operand(self, e: &Expr, context: u8) -> impl Display {
        fmt::from_fn(move |f| match self.names.get(e) {
            Some(number) => write!(f, "${number}"),
            None if precedence(e.op()) < context => write!(f, "({})", self.node(e)),
            None => write!(f, "{}", self.node(e)),
        })
    }

    fn node(self, e: &Expr) -> impl Display {
        fmt::from_fn(move |f| with_stack(|| self.write(e, f)))
    }

    fn write(self, e: &Expr, f: &mut Formatter<'_>) -> fmt::Result {
        let (op, ty) = (e.op(), e.ty());
        if let (Some(symbol), [a, b]) = (op.symbol(), e.args()) {
            let level = precedence(op);
            return write!(f, "{} {symbol} {}", self.operand(a, level), self.operand(b, level + 1));
        }
        let args = e.args().iter().map(|arg| self.operand(arg, 0)).format(", ");
        match op {
            Op::Const(bits) => match (Scalar::from_bits(bits, ty), ty) {
                (_, Type::BOOL) => write!(f, "{}", bits != 0),
                (Scalar::Float(value), Type::F32) => write!(f, "{:?}", value as f32),
                (value, Type::I32) => write!(f, "{value}"),
                (value, _) => write!(f, "{value}_{ty}"),
            },
            Op::Var(name) | Op::Param(name) => write!(f, "{name}"),
            Op::Field(buffer, field, dim) => write!(f, "{buffer}.{}.{dim}", field.name()),
            Op::Cast => write!(f, "{ty}({args})"),
            Op::Reinterpret => write!(f, "reinterpret<{ty}>({args})"),
            Op::Not => write!(f, "!{}", self.operand(&e.args()[0], precedence(op))),
            Op::Intrinsic(super::Intrinsic::SaturatingCast) => write!(f, "{ty}_sat({args})"),
            Op::Intrinsic(intrinsic) => write!(f, "{}({args})", intrinsic.name()),
            Op::Call(callee, 0) => write!(f, "{callee}({args})"),
            Op::Call(callee, element) => write!(f, "{callee}({args}).{element}"),
            Op::Load(buffer) => write!(f, "{buffer}[{args}]"),
            Op::Ramp => write!(f, "ramp({args}, {})", ty.lanes),
            Op::Broadcast => write!(f, "x{}({args})", ty.lanes),
            Op::Slice { start, stride } => write!(f, "slice({args}, {start}, {stride}, {})", ty.lanes),
            Op::Reduce(Reduction::SaturatingAdd) => write!(f, "h_saturating_add({args}, {})", ty.lanes),
            Op::Reduce(reduction) => write!(f, "h_{}({args}, {})", lowercase(reduction), ty.lanes),
            _ => write!(f, "{}({args})", lowercase(op)),
        }
    }
}

fn lowercase(variant: impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_block(&self.body, 0, f)
    }
}

impl Display for Stmt {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_stmt(self, 0, f)
    }
}

fn write_block(block: &[Stmt], indent: usize, f: &mut Formatter<'_>) -> fmt::Result {
    with_stack(|| block.iter().try_for_each(|stmt| write_stmt(stmt, indent, f)))
}

fn write_stmt(stmt: &Stmt, indent: usize, f: &mut Formatter<'_>) -> fmt::Result {
    let atomically = |atomic: &bool| if *atomic { "atomic " } else { "" };
    write!(f, "{:indent$}", "")?;
    match stmt {
        Stmt::Let { name, value } => writeln!(f, "let {name} = {value}"),
        Stmt::For(Loop { var, min, extent, kind, body, .. }) => {
            let keyword = if *kind == LoopKind::Serial { "for".into() } else { lowercase(kind) };
            match min.as_int() {
                Some(0) => writeln!(f, "{keyword} {var} in 0..{extent}:")?,
                _ => writeln!(f, "{keyword} {var} from {min}, {extent} times:")?,
            }
            write_block(body, indent + 2, f)
        }
        Stmt::If { condition, then, .. } if condition.as_bool() == Some(true) => {
            writeln!(f, "scope:")?;
            write_block(then, indent + 2, f)
        }
        Stmt::If { condition, then, otherwise } => {
            writeln!(f, "if {condition}:")?;
            write_block(then, indent + 2, f)?;
            if !otherwise.is_empty() {
                writeln!(f, "{:indent$}else:", "")?;
            }
            write_block(otherwise, indent + 2, f)
        }
        Stmt::Store { buffer, index, value, atomic } => {
            writeln!(f, "{}{buffer}[{index}] = {value}", atomically(atomic))
        }
        Stmt::Allocate(allocation) => {
            let extents = allocation.extents.iter().format(", ");
            write!(f, "allocate {}: {}[{extents}]", allocation.buffer, allocation.element)?;
            if let Some(alias) = &allocation.alias {
                write!(f, ", or {} if {}", alias.buffer, alias.condition)?;
            }
            match allocation.memory {
                _ if allocation.is_kept => writeln!(f, ", kept"),
                Memory::Auto => writeln!(f),
                memory => writeln!(f, " in {}", lowercase(memory)),
            }
        }
        Stmt::Free { buffer } => writeln!(f, "free {buffer}"),
        Stmt::Assert { condition, message } => {
            writeln!(f, "assert {condition}, {:?}", message.pieces.join("{}"))
        }
        Stmt::Prefetch { buffer, index } => writeln!(f, "prefetch {buffer}[{index}]"),
        Stmt::Produce { func, body } => {
            writeln!(f, "produce {func}:")?;
            write_block(body, indent + 2, f)
        }
        Stmt::Provide { func, element, coordinates, value, atomic } => {
            let site = Expr::call(*func, usize::from(*element), value.ty(), coordinates.iter().cloned());
            writeln!(f, "{}{site} = {value}", atomically(atomic))
        }
    }
}
