//! Statements: what lowering builds and code generation reads.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Expr, Name, Type, with_stack};

/// Statements that run in order. What a `Let` or an `Allocate` names lasts to the end of its block,
/// which keeps the tree as shallow as its loops.
pub type Block = Vec<Stmt>;

#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    /// Evaluates `value` here, once. It hides no name of an enclosing scope, nor one of its block.
    Let {
        name: Name,
        value: Expr,
    },
    For(Loop),
    /// Under a vector condition, the loads and stores with as many lanes as the condition touch
    /// only its true lanes, and the whole is skipped when there are none. Such an `If` has nothing
    /// in `otherwise`.
    If {
        condition: Expr,
        then: Block,
        otherwise: Block,
    },
    /// Writes each lane of `value` at that lane of `index`, lowest lane first. When `atomic`, no
    /// other thread writes the element between `value`'s loads of it and this store.
    Store {
        buffer: Name,
        index: Expr,
        value: Expr,
        atomic: bool,
    },
    Allocate(Allocation),
    /// Ends the life of an allocation of the same block early.
    Free {
        buffer: Name,
    },
    /// Stops the pipeline with an error unless `condition` holds, in every lane that is on.
    Assert {
        condition: Expr,
        message: Message,
    },
    /// Asks for the cache line of one element, which need not exist.
    Prefetch {
        buffer: Name,
        index: Expr,
    },
    /// A scope that holds the code of one Func. It has no other effect.
    Produce {
        func: Name,
        body: Block,
    },
    /// A store by coordinates, of one tuple element. None is left once storage is flattened.
    Provide {
        func: Name,
        element: u8,
        coordinates: Vec<Expr>,
        value: Expr,
        atomic: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub var: Name,
    pub min: Expr,
    /// Zero or less runs nothing.
    pub extent: Expr,
    pub kind: LoopKind,
    pub partition: Partition,
    /// Whether two iterations may update one element.
    pub reduces: bool,
    pub body: Block,
}

/// How the iterations of a loop run. Only serial and parallel loops outlast lowering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoopKind {
    #[default]
    Serial,
    Parallel,
    Vectorized,
    Unrolled,
}

/// Whether a loop may be cut into borders and a simpler interior.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Partition {
    #[default]
    Auto,
    Never,
    Always,
}

/// Where scratch memory comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Memory {
    #[default]
    Auto,
    Heap,
    Stack,
    Register,
}

/// Uninitialised scratch memory, aligned for any vector.
#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub buffer: Name,
    pub element: Type,
    /// None is negative. Their product is the number of elements; past `i32::MAX` it is an error.
    pub extents: Vec<Expr>,
    pub memory: Memory,
    /// Whether an earlier run may have filled it. The outermost loop nest that does so is then skipped.
    pub is_kept: bool,
    pub alias: Option<Alias>,
}

/// Where `condition` holds, an allocation takes no memory and is another name for `buffer`. That is
/// then accessed by this name alone.
#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    pub condition: Expr,
    pub buffer: Name,
}

impl Allocation {
    /// The number of elements, if it is a constant that fits.
    pub fn constant_size(&self) -> Option<i64> {
        self.extents.iter().try_fold(1_i64, |size, extent| size.checked_mul(extent.as_i64()?))
    }

    /// Likewise the bytes, in the whole words that gathers read.
    pub fn constant_bytes(&self) -> Option<usize> {
        let elements = usize::try_from(i32::try_from(self.constant_size()?).ok()?).ok()?;
        Some((elements * self.element.bytes()).next_multiple_of(4))
    }
}

/// The text of a run-time error: `pieces`, with one integer of `values` between each two.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub pieces: Arc<[String]>,
    pub values: Vec<Expr>,
}

impl Message {
    pub fn new(text: impl Into<String>) -> Message {
        Message { pieces: [text.into()].into(), values: Vec::new() }
    }

    /// Appends a value and the text that follows it.
    pub fn then(mut self, value: &Expr, text: impl Into<String>) -> Message {
        self.values.push(value.clone());
        self.pieces = self.pieces.iter().cloned().chain([text.into()]).collect();
        self
    }
}

impl Stmt {
    /// An `If` with no other branch.
    pub fn when(condition: Expr, then: Block) -> Stmt {
        Stmt::If { condition, then, otherwise: Block::new() }
    }

    /// Whether this begins or ends the life of a name, which ties it to its block.
    pub fn is_declaration(&self) -> bool {
        matches!(self, Stmt::Let { .. } | Stmt::Allocate(_) | Stmt::Free { .. })
    }

    /// Whether this is an `If` on a vector.
    pub fn is_masked(&self) -> bool {
        matches!(self, Stmt::If { condition, .. } if condition.ty().is_vector())
    }

    /// The expressions of this statement itself, not those of the blocks inside it.
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Stmt::Let { value: e, .. } | Stmt::If { condition: e, .. } | Stmt::Prefetch { index: e, .. } => {
                vec![e]
            }
            Stmt::For(Loop { min: a, extent: b, .. }) | Stmt::Store { index: a, value: b, .. } => vec![a, b],
            Stmt::Allocate(Allocation { extents, alias, .. }) => {
                extents.iter().chain(alias.as_ref().map(|alias| &alias.condition)).collect()
            }
            Stmt::Assert { condition: e, message: Message { values: list, .. } }
            | Stmt::Provide { value: e, coordinates: list, .. } => list.iter().chain([e]).collect(),
            Stmt::Free { .. } | Stmt::Produce { .. } => Vec::new(),
        }
    }

    /// See [`Stmt::exprs`].
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Stmt::Let { value: e, .. } | Stmt::If { condition: e, .. } | Stmt::Prefetch { index: e, .. } => {
                vec![e]
            }
            Stmt::For(Loop { min: a, extent: b, .. }) | Stmt::Store { index: a, value: b, .. } => vec![a, b],
            Stmt::Allocate(Allocation { extents, alias, .. }) => {
                extents.iter_mut().chain(alias.as_mut().map(|alias| &mut alias.condition)).collect()
            }
            Stmt::Assert { condition: e, message: Message { values: list, .. } }
            | Stmt::Provide { value: e, coordinates: list, .. } => list.iter_mut().chain([e]).collect(),
            Stmt::Free { .. } | Stmt::Produce { .. } => Vec::new(),
        }
    }

    /// The blocks directly inside this statement.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        match self {
            Stmt::For(Loop { body, .. }) | Stmt::Produce { body, .. } => [Some(body), None],
            Stmt::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    }

    /// See [`Stmt::blocks`].
    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        match self {
            Stmt::For(Loop { body, .. }) | Stmt::Produce { body, .. } => [Some(body), None],
            Stmt::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    }
}

/// `block`, ready to be spliced into another: with a scope of its own if it declares names.
pub fn scoped(block: Block) -> Block {
    if block.iter().any(Stmt::is_declaration) { vec![Stmt::when(Expr::bool(true), block)] } else { block }
}

/// Every statement of `block` at any depth, each before those inside it.
pub fn statements(block: &[Stmt]) -> impl Iterator<Item = &Stmt> {
    let mut pending: Vec<&Stmt> = block.iter().rev().collect();
    std::iter::from_fn(move || {
        let stmt = pending.pop()?;
        let start = pending.len();
        pending.extend(stmt.blocks().flatten());
        pending[start..].reverse();
        Some(stmt)
    })
}

/// The expressions of every statement of `block`, at any depth.
pub fn exprs_in(block: &[Stmt]) -> impl Iterator<Item = &Expr> {
    statements(block).flat_map(Stmt::exprs)
}

/// Replaces each expression of `block`, at any depth, by what `change` makes of it.
pub fn map_exprs(block: &mut [Stmt], change: &mut impl FnMut(&Expr) -> Expr) {
    for stmt in block {
        for e in stmt.exprs_mut() {
            *e = change(e);
        }
        for inner in stmt.blocks_mut() {
            with_stack(|| map_exprs(inner, change));
        }
    }
}

/// Replaces each statement of `block`, innermost first, by those that `change` makes of it.
pub fn map_stmts(block: &mut Block, change: &mut impl FnMut(Stmt) -> Block) {
    for mut stmt in std::mem::take(block) {
        for inner in stmt.blocks_mut() {
            with_stack(|| map_stmts(inner, change));
        }
        block.extend(change(stmt));
    }
}
