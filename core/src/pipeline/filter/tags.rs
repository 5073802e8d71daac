//! What each piece of a filter is for, and each of its variables, so that a schedule need not know their names.

use crate::ir::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Category {
    /// How a tile responds to its points and to incoming state. It depends on the coefficients alone.
    Matrix,
    /// The state that each tile would hand on, were none handed to it.
    Tails,
    /// Completes that state from tile to tile.
    Inter,
    /// Scans each tile, starting from the completed state.
    Intra,
    /// Scans a whole range.
    Full,
    /// Copies the result, so that its layout can change.
    Reindex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VarKind {
    Full,
    Inner,
    Outer,
    Tail,
    FullScan,
    InnerScan,
    OuterScan,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tags {
    pub category: Category,
    /// The variables that are not [`VarKind::Full`].
    pub kinds: Vec<(Name, VarKind)>,
    /// The one producer and the one consumer of a [`Category::Reindex`].
    pub between: Option<[Name; 2]>,
}

impl Category {
    pub const ALL: [(&str, Category); 6] = [
        ("matrix", Category::Matrix),
        ("tails", Category::Tails),
        ("inter", Category::Inter),
        ("intra", Category::Intra),
        ("full", Category::Full),
        ("reindex", Category::Reindex),
    ];

    /// Its word in schedule text.
    pub fn name(self) -> &'static str {
        Category::ALL[self as usize].0
    }
}

impl VarKind {
    /// A stage may have several of some kinds, which are numbered from the innermost.
    pub fn tag(self, number: usize) -> Name {
        match self {
            VarKind::Full => format!("full_{number}").into(),
            VarKind::Inner => format!("inner_{number}").into(),
            VarKind::Outer => format!("outer_{number}").into(),
            VarKind::Tail => "tail".into(),
            VarKind::FullScan => "full_scan".into(),
            VarKind::InnerScan => "inner_scan".into(),
            VarKind::OuterScan => "outer_scan".into(),
        }
    }
}

impl Tags {
    pub fn kind(&self, var: Name) -> VarKind {
        self.kinds.iter().find(|entry| entry.0 == var).map_or(VarKind::Full, |entry| entry.1)
    }
}
