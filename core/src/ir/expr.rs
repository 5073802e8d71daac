//! Hash-consed expressions.
//!
//! Equal expressions are one node, so comparing two is comparing pointers, and an expression is a
//! DAG that may stand for an exponentially larger tree. Walk it with the helpers in `walk`, or
//! keep a memo.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHasher};
use smallvec::SmallVec;

use super::{Intrinsic, Name, Op, Scalar, Type, with_stack};

/// An immutable expression. Cloning is cheap.
#[derive(Clone)]
pub struct Expr(Arc<Node>);

/// The operands of one node.
pub type Args = SmallVec<[Expr; 3]>;

struct Node {
    op: Op,
    ty: Type,
    args: Args,
    /// Depends on structure alone, so it is the same in every process.
    hash: u64,
    /// One bit per variable below, by the hash of its name.
    vars: u64,
    size: u32,
    depth: u32,
    flags: u8,
}

const READS: u8 = 1;
const LIKELY: u8 = 2;
const HINT: u8 = 4;
const UNDEF: u8 = 8;

const SHARDS: usize = 64;

/// Every live node with its hash, and dead ones until their shard next fills up.
type Shard = Mutex<HashTable<(u64, Weak<Node>)>>;
static NODES: [Shard; SHARDS] = [const { Mutex::new(HashTable::new()) }; SHARDS];

impl Expr {
    /// The node with exactly these parts. Nothing is checked or simplified.
    pub fn new(op: Op, ty: Type, args: impl IntoIterator<Item = Expr>) -> Expr {
        let args: Args = args.into_iter().collect();
        let hash = structural_hash(op, ty, &args);
        let mut shard = NODES[(hash >> 32) as usize % SHARDS].lock().unwrap_or_else(PoisonError::into_inner);
        let existing = shard
            .iter_hash(hash)
            .filter(|(other, _)| *other == hash)
            .filter_map(|(_, node)| node.upgrade())
            .find(|node| node.op == op && node.ty == ty && node.args == args);
        if let Some(node) = existing {
            return Expr(node);
        }
        let node = Arc::new(Node::new(op, ty, args, hash));
        // A temporary that is built again and again must not leave a trail for lookups to scan.
        if let Some((_, dead)) =
            shard.find_mut(hash, |(other, old)| *other == hash && old.strong_count() == 0)
        {
            *dead = Arc::downgrade(&node);
            return Expr(node);
        }
        if shard.len() == shard.capacity() {
            shard.retain(|(_, node)| node.strong_count() > 0);
            // Room for as many again, so that sweeping takes constant time per node.
            let live = shard.len();
            shard.reserve(live.max(256), |(hash, _)| *hash);
        }
        shard.insert_unique(hash, (hash, Arc::downgrade(&node)), |(hash, _)| *hash);
        Expr(node)
    }

    pub fn op(&self) -> Op {
        self.0.op
    }

    pub fn ty(&self) -> Type {
        self.0.ty
    }

    pub fn lanes(&self) -> u16 {
        self.0.ty.lanes
    }

    pub fn args(&self) -> &[Expr] {
        &self.0.args
    }

    /// The operation and its operands, for matching: `(Op::Add, [a, b])`.
    pub fn view(&self) -> (Op, &[Expr]) {
        (self.0.op, &self.0.args)
    }

    /// The nodes that this would have as a tree, up to `u32::MAX`.
    pub fn size(&self) -> u32 {
        self.0.size
    }

    /// The nodes on the longest path to a leaf.
    pub fn depth(&self) -> u32 {
        self.0.depth
    }

    /// A hash of the structure that is the same in every process.
    pub fn fingerprint(&self) -> u64 {
        self.0.hash
    }

    /// Whether there is a call or a load in here, so that the value depends on memory.
    pub fn reads_memory(&self) -> bool {
        self.0.flags & READS != 0
    }

    /// Whether this has one value for a whole run: it depends on parameters and buffer fields alone.
    pub fn is_uniform(&self) -> bool {
        self.var_filter().is_empty() && !self.reads_memory()
    }

    pub fn has_likely(&self) -> bool {
        self.0.flags & LIKELY != 0
    }

    /// See [`Intrinsic::is_hint`].
    pub fn has_hint(&self) -> bool {
        self.0.flags & HINT != 0
    }

    pub fn has_undef(&self) -> bool {
        self.0.flags & UNDEF != 0
    }

    /// A superset of the variables in here.
    pub fn var_filter(&self) -> VarFilter {
        VarFilter(self.0.vars)
    }

    /// The value of a constant, or of a broadcast one.
    pub fn as_const(&self) -> Option<Scalar> {
        match self.view() {
            (Op::Const(bits), _) => Some(Scalar::from_bits(bits, self.ty())),
            (Op::Broadcast, [value]) => value.as_const(),
            _ => None,
        }
    }

    /// The value of an integer or bool constant, or of a broadcast one.
    pub fn as_int(&self) -> Option<i128> {
        match self.as_const()? {
            Scalar::Int(value) => Some(value),
            Scalar::Float(_) => None,
        }
    }

    /// [`Expr::as_int`], for sizes and coordinates.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_int()?.try_into().ok()
    }

    pub fn as_bool(&self) -> Option<bool> {
        self.as_int().filter(|_| self.ty().is_bool()).map(|value| value != 0)
    }

    pub fn as_var(&self) -> Option<Name> {
        match self.op() {
            Op::Var(name) => Some(name),
            _ => None,
        }
    }
}

impl Node {
    fn new(op: Op, ty: Type, args: Args, hash: u64) -> Node {
        let mut node = Node { op, ty, args: Args::new(), hash, vars: 0, size: 1, depth: 1, flags: 0 };
        match op {
            Op::Var(name) => node.vars = VarFilter::of(name).0,
            Op::Param(_) | Op::Field(..) => node.vars = VarFilter::ARGUMENTS.0,
            Op::Call(..) | Op::Load(_) => node.flags = READS,
            Op::Intrinsic(Intrinsic::Likely) => node.flags = LIKELY | HINT,
            Op::Intrinsic(Intrinsic::Undef) => node.flags = UNDEF,
            Op::Intrinsic(intrinsic) if intrinsic.is_hint() => node.flags = HINT,
            _ => {}
        }
        for Expr(arg) in &args {
            node.vars |= arg.vars;
            node.flags |= arg.flags;
            node.size = node.size.saturating_add(arg.size);
            node.depth = node.depth.max(arg.depth + 1);
        }
        node.args = args;
        node
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if self.depth > 32 {
            with_stack(|| self.args.clear());
        }
    }
}

fn structural_hash(op: Op, ty: Type, args: &[Expr]) -> u64 {
    let mut hasher = FxHasher::default();
    // A `Name` hashes in a way that may differ between processes; its text does not.
    match op {
        Op::Var(name) => (0, name.as_str()).hash(&mut hasher),
        Op::Param(name) => (1, name.as_str()).hash(&mut hasher),
        Op::Load(name) => (2, name.as_str()).hash(&mut hasher),
        Op::Call(name, element) => (3, name.as_str(), element).hash(&mut hasher),
        Op::Field(name, field, dim) => (4, name.as_str(), field, dim).hash(&mut hasher),
        _ => op.hash(&mut hasher),
    }
    ty.hash(&mut hasher);
    for arg in args {
        arg.hash(&mut hasher);
    }
    hasher.finish()
}

impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// A one-word Bloom filter of variable names, which lets walks skip most of what cannot matter.
#[derive(Clone, Copy, Debug, Default)]
pub struct VarFilter(u64);

impl VarFilter {
    /// Stands for every parameter and buffer field.
    const ARGUMENTS: VarFilter = VarFilter(1 << 63);

    pub fn of(name: Name) -> VarFilter {
        VarFilter(1 << (FxBuildHasher.hash_one(name.as_str()) % 63))
    }

    pub fn union(self, other: VarFilter) -> VarFilter {
        VarFilter(self.0 | other.0)
    }

    /// False only when the two have no name in common.
    pub fn may_meet(self, other: VarFilter) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether there is no variable. There may be parameters and fields.
    pub fn is_empty(self) -> bool {
        self.0 & !VarFilter::ARGUMENTS.0 == 0
    }
}

impl FromIterator<Name> for VarFilter {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> VarFilter {
        names.into_iter().map(VarFilter::of).fold(VarFilter::default(), VarFilter::union)
    }
}
