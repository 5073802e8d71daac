//! Finds fixed-point intrinsics and needlessly wide arithmetic in vector code.
//!
//! Ignores: scalars, and vectors of coordinates, whose form tells code generation how to load.

use rustc_hash::{FxHashMap, FxHashSet};

use super::rewrite::Context;
use super::rules::LIFT;
use crate::ir::{Expr, Op, Type, with_stack};

/// The rewrites that one node of the original may set off.
const FUEL: u32 = 64;

/// Applies [`LIFT`] throughout `e`.
pub fn lift(e: &Expr, context: &mut dyn Context) -> Expr {
    Lifter::default().lift(e, context)
}

/// [`lift`] with a memo, for expressions of which a context knows the same.
#[derive(Default)]
pub struct Lifter {
    done: FxHashMap<Expr, Expr>,
    /// Ramps, and the `i32` arithmetic on them.
    coordinates: FxHashSet<Expr>,
}

impl Lifter {
    pub fn lift(&mut self, e: &Expr, context: &mut dyn Context) -> Expr {
        self.visit(e, context, None)
    }

    /// `fuel` is what is left to the node whose replacement `e` is part of, if there is one.
    fn visit(&mut self, e: &Expr, context: &mut dyn Context, mut fuel: Option<&mut u32>) -> Expr {
        if let Some(done) = self.done.get(e) {
            return done.clone();
        }
        let lifted = with_stack(|| {
            let node = e.map_args(|arg| self.visit(arg, context, fuel.as_deref_mut()));
            self.rewrite(node, context, fuel.unwrap_or(&mut { FUEL }))
        });
        self.done.insert(e.clone(), lifted.clone());
        self.done.insert(lifted.clone(), lifted.clone());
        lifted
    }

    fn rewrite(&mut self, node: Expr, context: &mut dyn Context, fuel: &mut u32) -> Expr {
        let on_coordinates =
            node.op() == Op::Ramp || node.args().iter().any(|arg| self.coordinates.contains(arg));
        if on_coordinates && node.ty().element() == Type::I32 && !node.reads_memory() {
            self.coordinates.insert(node.clone());
            return node;
        }
        if *fuel == 0 || node.ty().is_scalar() {
            return node;
        }
        let Some((_, replacement)) = LIFT.rewrite(&node, context) else { return node };
        *fuel -= 1;
        self.visit(&replacement, context, Some(fuel))
    }
}
