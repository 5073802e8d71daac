//! Checks that a module is well formed, so that a broken pass is named before LLVM obscures it.
//!
//! Ignores: values. An index may still be out of bounds, and a sum may overflow.

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Expr, Intrinsic, Loop, LoopKind, Module, Name, Need, Op, Stmt, Type, with_stack};

/// One way in which a module is malformed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("`{node}`, of type {} with operands {:?}, needs {need}", node.ty(), operand_types(node))]
    IllTyped { node: Expr, need: Need },
    #[error("{role} must be {expected}, but `{value}` is {}", value.ty())]
    WrongType { role: &'static str, value: Expr, expected: Type },
    #[error("the {0} `{1}` is not in scope")]
    OutOfScope(Entity, Name),
    #[error("the {0} `{1}` is declared where it is in scope already")]
    Shadowed(Entity, Name),
    #[error("the {entity} `{name}` is declared as {declared} and used as {used}")]
    Mistyped { entity: Entity, name: Name, declared: Type, used: Type },
    #[error("`{0}` is not a field of an input or an output")]
    UnknownField(Expr),
    #[error("the buffer `{0}` is an input or a table, and is stored to")]
    ReadOnly(Name),
    #[error("the buffer `{0}` is used after it is freed")]
    Freed(Name),
    #[error("the buffer `{0}` is freed in a block that did not allocate it")]
    ForeignFree(Name),
    #[error("the branch on the vector `{0}` has an `else`")]
    VectorElse(Expr),
    #[error("the message {0:?} does not have one scalar integer between each two pieces")]
    Message(String),
    #[error("{0} is left after lowering")]
    NotLowered(String),
}

fn operand_types(node: &Expr) -> Vec<Type> {
    node.args().iter().map(Expr::ty).collect()
}

/// The kinds of name, each with a namespace of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Entity {
    Variable,
    Parameter,
    Buffer,
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Checks a module at any stage of lowering.
pub fn verify(module: &Module) -> Result<(), Vec<Fault>> {
    Verifier::run(module, false)
}

/// [`verify`], and that only what code generation accepts is left.
pub fn verify_lowered(module: &Module) -> Result<(), Vec<Fault>> {
    Verifier::run(module, true)
}

struct Declaration {
    key: (Entity, Name),
    ty: Type,
    writable: bool,
    freed: bool,
    in_scope: bool,
}

/// When an expression need not be checked again.
#[derive(Clone, Copy)]
struct Checked {
    /// The last of the declarations that it uses. The others stay in scope at least as long.
    newest: Option<usize>,
    /// The number of `Free`s before it.
    frees: usize,
}

struct Verifier<'a> {
    module: &'a Module,
    lowered: bool,
    /// All so far, in order.
    declarations: Vec<Declaration>,
    /// The positions of those in scope: innermost last, and by name.
    scope: Vec<usize>,
    names: FxHashMap<(Entity, Name), usize>,
    frees: usize,
    checked: FxHashMap<&'a Expr, Checked>,
    faults: Vec<Fault>,
}

impl<'a> Verifier<'a> {
    fn run(module: &'a Module, lowered: bool) -> Result<(), Vec<Fault>> {
        let (declarations, scope, names, checked, faults) = Default::default();
        let mut verifier =
            Verifier { module, lowered, declarations, scope, names, frees: 0, checked, faults };
        for &(name, ty) in &module.params {
            verifier.declare(Entity::Parameter, name, ty, false);
        }
        let inputs = module.inputs.iter().map(|input| (input.buffer, input.element.as_bits(), false));
        let tables = module.tables.iter().map(|(name, data)| (*name, data.element(), false));
        let outputs = module.outputs.iter().map(|output| (output.buffer, output.element.as_bits(), true));
        for (name, ty, writable) in inputs.chain(tables).chain(outputs) {
            verifier.declare(Entity::Buffer, name, ty, writable);
        }
        verifier.block(&module.body, None);
        let mut seen = FxHashSet::default();
        verifier.faults.retain(|fault| seen.insert(fault.to_string()));
        if verifier.faults.is_empty() { Ok(()) } else { Err(verifier.faults) }
    }

    fn require(&mut self, condition: bool, fault: impl FnOnce() -> Fault) {
        if !condition {
            self.faults.push(fault());
        }
    }

    fn declare(&mut self, entity: Entity, name: Name, ty: Type, writable: bool) {
        let key = (entity, name);
        if self.names.contains_key(&key) {
            return self.faults.push(Fault::Shadowed(entity, name));
        }
        self.names.insert(key, self.declarations.len());
        self.scope.push(self.declarations.len());
        self.declarations.push(Declaration { key, ty, writable, freed: false, in_scope: true });
    }

    /// The position of the declaration of a name that is used, as the type `used` if there is one.
    fn find(&mut self, entity: Entity, name: Name, used: Option<Type>) -> Option<usize> {
        let position = self.names.get(&(entity, name)).copied();
        self.require(position.is_some(), || Fault::OutOfScope(entity, name));
        let Declaration { ty: declared, freed, .. } = self.declarations[position?];
        let used = used.unwrap_or(declared);
        self.require(used == declared, || Fault::Mistyped { entity, name, declared, used });
        self.require(!freed, || Fault::Freed(name));
        position
    }

    fn expect(&mut self, role: &'static str, value: &Expr, expected: Type) {
        self.require(value.ty() == expected, || Fault::WrongType { role, value: value.clone(), expected });
    }

    fn forbid_once_lowered(&mut self, what: impl fmt::Display) {
        self.require(!self.lowered, || Fault::NotLowered(what.to_string()));
    }

    fn block(&mut self, block: &'a [Stmt], counter: Option<Name>) {
        let (depth, first) = (self.scope.len(), self.declarations.len());
        if let Some(counter) = counter {
            self.declare(Entity::Variable, counter, Type::I32, false);
        }
        with_stack(|| block.iter().for_each(|stmt| self.stmt(stmt, first)));
        for position in self.scope.drain(depth..) {
            self.declarations[position].in_scope = false;
            self.names.remove(&self.declarations[position].key);
        }
    }

    /// `first` is the position of the first declaration of the statement's block.
    fn stmt(&mut self, stmt: &'a Stmt, first: usize) {
        for e in stmt.exprs() {
            self.expr(e);
        }
        match stmt {
            Stmt::Let { name, value } => self.declare(Entity::Variable, *name, value.ty(), false),
            Stmt::For(Loop { var, min, extent, kind, body, .. }) => {
                self.expect("the start of a loop", min, Type::I32);
                self.expect("the extent of a loop", extent, Type::I32);
                if matches!(kind, LoopKind::Vectorized | LoopKind::Unrolled) {
                    self.forbid_once_lowered(format_args!("the vectorized or unrolled loop `{var}`"));
                }
                self.block(body, Some(*var));
            }
            Stmt::If { condition, then, otherwise } => {
                self.expect("a condition", condition, Type::BOOL.with_lanes(condition.lanes()));
                self.require(condition.ty().is_scalar() || otherwise.is_empty(), || {
                    Fault::VectorElse(condition.clone())
                });
                self.block(then, None);
                self.block(otherwise, None);
            }
            Stmt::Store { buffer, index, value, .. } => {
                self.expect("the index of a store", index, Type::I32.with_lanes(value.lanes()));
                if let Some(position) = self.find(Entity::Buffer, *buffer, Some(value.ty().element())) {
                    self.require(self.declarations[position].writable, || Fault::ReadOnly(*buffer));
                }
            }
            Stmt::Allocate(allocation) => {
                for extent in &allocation.extents {
                    self.expect("the extent of an allocation", extent, Type::I32);
                }
                if let Some(alias) = &allocation.alias {
                    self.expect("the condition of an alias", &alias.condition, Type::BOOL);
                    self.find(Entity::Buffer, alias.buffer, Some(allocation.element));
                }
                self.declare(Entity::Buffer, allocation.buffer, allocation.element, true);
            }
            Stmt::Free { buffer } => {
                if let Some(position) = self.find(Entity::Buffer, *buffer, None) {
                    self.require(position >= first, || Fault::ForeignFree(*buffer));
                    self.declarations[position].freed = true;
                    self.frees += 1;
                }
            }
            Stmt::Assert { condition, message } => {
                self.expect("an assertion", condition, Type::BOOL.with_lanes(condition.lanes()));
                let printable = message.values.iter().all(|e| e.ty().is_scalar() && e.ty().is_integer());
                let alternates = message.pieces.len() == message.values.len() + 1;
                self.require(printable && alternates, || Fault::Message(message.pieces.join("{}")));
            }
            Stmt::Prefetch { buffer, index } => {
                self.expect("the index of a prefetch", index, Type::I32);
                // Until it is flattened, it names a Func by coordinates, as a store does.
                if !matches!(index.op(), Op::Call(..)) {
                    self.find(Entity::Buffer, *buffer, None);
                }
            }
            Stmt::Produce { body, .. } => self.block(body, None),
            Stmt::Provide { func, coordinates, value, .. } => {
                for coordinate in coordinates {
                    self.expect("a coordinate", coordinate, Type::I32.with_lanes(value.lanes()));
                }
                self.forbid_once_lowered(format_args!("a store to `{func}` by coordinates"));
            }
        }
    }

    /// Returns [`Checked::newest`].
    fn expr(&mut self, e: &'a Expr) -> Option<usize> {
        if let Some(&Checked { newest, frees }) = self.checked.get(e)
            && newest.is_none_or(|position| self.declarations[position].in_scope)
            && (frees == self.frees || !e.reads_memory())
        {
            return newest;
        }
        let below = with_stack(|| e.args().iter().filter_map(|arg| self.expr(arg)).max());
        let newest = below.max(self.node(e));
        self.checked.insert(e, Checked { newest, frees: self.frees });
        newest
    }

    /// Returns the position of the declaration that this node itself uses.
    fn node(&mut self, e: &Expr) -> Option<usize> {
        if let Err(need) = e.check_node() {
            self.faults.push(Fault::IllTyped { node: e.clone(), need });
        }
        match e.op() {
            Op::Var(name) => return self.find(Entity::Variable, name, Some(e.ty())),
            Op::Param(name) => return self.find(Entity::Parameter, name, Some(e.ty())),
            Op::Load(name) => return self.find(Entity::Buffer, name, Some(e.ty().element())),
            Op::Field(name, _, dim) => {
                let mut arguments = self.module.inputs.iter().chain(&self.module.outputs);
                let exists =
                    arguments.any(|buffer| buffer.name == name && usize::from(dim) < buffer.dimensions);
                self.require(exists, || Fault::UnknownField(e.clone()));
            }
            Op::Call(callee, _) => self.forbid_once_lowered(format_args!("a call of `{callee}`")),
            Op::Intrinsic(Intrinsic::Undef) => self.forbid_once_lowered("`undef`"),
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests;
