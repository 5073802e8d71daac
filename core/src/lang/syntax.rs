//! The syntax tree of a `.lw` file.

use crate::diagnostic::Span;
use crate::ir::{Name, Scalar};

#[derive(Clone, Debug)]
pub struct Identifier {
    pub name: Name,
    /// A quoted name never stands for a built-in, nor hides one.
    pub quoted: bool,
    pub span: Span,
}

/// `stem[i][j]`: an element of the list `stem`, or else the name `stem_i_j`.
#[derive(Debug)]
pub struct Path {
    pub stem: Identifier,
    pub indices: Vec<Term>,
    pub span: Span,
}

/// An expression as it was written.
#[derive(Debug)]
pub struct Term {
    pub kind: TermKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum TermKind {
    Number(Scalar),
    Bool(bool),
    Path(Path),
    Call(Path, Vec<Term>),
    /// `photo.x.extent`, `pair(x).0`.
    Members(Box<Term>, Vec<(Member, Span)>),
    Prefix(&'static str, Box<Term>),
    /// Operators of one precedence, applied from the left. A long sum is not a deep tree.
    Infix(Box<Term>, Vec<(&'static str, Term)>),
    Range {
        start: Box<Term>,
        end: Box<Term>,
        inclusive: bool,
    },
    /// `(a, b)` or `[a, b]`.
    List(Vec<Term>),
    /// `[item for i in a for j in b]`.
    Comprehension(Box<Term>, Vec<Binder>),
    Let(Vec<(Identifier, Term)>, Box<Term>),
    If {
        condition: Box<Term>,
        then: Box<Term>,
        otherwise: Box<Term>,
    },
    /// An argument of a reduction or a boundary condition.
    Domain(Box<Domain>),
}

#[derive(Clone, Copy, Debug)]
pub enum Member {
    Named(Name),
    Numbered(usize),
}

/// `name in range`.
#[derive(Debug)]
pub struct Binder {
    pub name: Identifier,
    pub range: Term,
}

/// `i in a, j in b where predicate`.
#[derive(Debug, Default)]
pub struct Domain {
    pub binders: Vec<Binder>,
    pub predicate: Option<Term>,
}

#[derive(Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum StatementKind {
    /// Of a file, by its path from the folder of this one.
    Import(String),
    /// Each dimension has a label and perhaps a fixed extent.
    Input {
        name: Path,
        ty: Identifier,
        dims: Vec<(Identifier, Option<Term>)>,
        is_constant: bool,
        estimate: Option<Term>,
    },
    Param {
        name: Path,
        ty: Identifier,
        default: Option<Term>,
    },
    Table {
        name: Path,
        ty: Identifier,
        shape: Term,
        values: Term,
    },
    Output {
        name: Path,
        shape: OutputShape,
    },
    Define(Box<Define>),
    Bind {
        name: Path,
        value: Term,
    },
    Def(Def),
    Require {
        condition: Term,
        message: Option<String>,
    },
    For {
        binder: Binder,
        body: Vec<Statement>,
    },
    If {
        condition: Term,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
}

/// `name(site) operator= value over domain`.
#[derive(Debug)]
pub struct Define {
    pub name: Path,
    pub site: Vec<Term>,
    pub operator: Option<&'static str>,
    pub value: Term,
    pub domain: Domain,
    /// Set when the definition starts with `output`.
    pub output: Option<OutputShape>,
}

#[derive(Debug)]
pub struct OutputShape {
    pub like: Option<Term>,
    pub estimate: Option<Term>,
}

#[derive(Debug)]
pub struct Def {
    pub name: Identifier,
    pub parameters: Vec<Identifier>,
    pub body: Term,
}

impl Term {
    /// The name, if this is one without indices.
    pub fn as_identifier(&self) -> Option<&Identifier> {
        match &self.kind {
            TermKind::Path(path) if path.indices.is_empty() => Some(&path.stem),
            _ => None,
        }
    }
}
