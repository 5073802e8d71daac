//! Names the bounds and other compound indices, outside the loops in which they do not vary.
//!
//! Sums and products stay in place: code generation takes those apart to form addresses.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::state::Names;
use super::{LowerError, Lowering};
use crate::analysis::is_index;
use crate::ir::{Block, Expr, Name, Op, Stmt, with_stack};
use crate::policy::hoisted_depth;

/// A compound index that varies in the innermost loop is named only past this size, for the reader.
const LARGEST_IN_PLACE: u32 = 16;

pub(super) fn hoist(lowering: &mut Lowering) -> Result<(), LowerError> {
    let body = lowering.take_body();
    let mut hoister = Hoister { names: &mut lowering.names, open: Vec::new(), depths: FxHashMap::default() };
    lowering.module.body = hoister.block(body, 0, false);
    Ok(())
}

struct Hoister<'a> {
    names: &'a mut Names,
    /// The blocks around the statement at hand, outermost first.
    open: Vec<OpenBlock>,
    /// How many loops are around the body of each loop.
    depths: FxHashMap<Name, usize>,
}

struct OpenBlock {
    done: Block,
    depth: usize,
    /// Whether it runs whenever the block around it does.
    is_scope: bool,
    /// What expressions have become here, and in how many loops they vary.
    memo: FxHashMap<Expr, (Expr, usize)>,
}

impl Hoister<'_> {
    fn block(&mut self, block: Block, depth: usize, is_scope: bool) -> Block {
        self.open.push(OpenBlock { done: Block::new(), depth, is_scope, memo: FxHashMap::default() });
        for mut stmt in block {
            for e in stmt.exprs_mut() {
                *e = self.expr(e, depth).0;
            }
            let is_scope = matches!(stmt, Stmt::Produce { .. });
            let inner_depth = depth + usize::from(matches!(stmt, Stmt::For(_)));
            if let Stmt::For(each) = &stmt {
                self.depths.insert(each.var, inner_depth);
            }
            for inner in stmt.blocks_mut() {
                *inner = with_stack(|| self.block(std::mem::take(inner), inner_depth, is_scope));
            }
            self.open.last_mut().expect("this block is open").done.push(stmt);
        }
        self.open.pop().expect("this block is open").done
    }

    /// `e` in terms of names, and the number of loops in which it varies; any number if it is data.
    fn expr(&mut self, e: &Expr, depth: usize) -> (Expr, usize) {
        if e.args().is_empty() {
            return (
                e.clone(),
                e.as_var().map_or(0, |var| self.depths.get(&var).copied().unwrap_or(usize::MAX)),
            );
        }
        if let Some(known) = self.open.iter().rev().find_map(|block| block.memo.get(e)) {
            return known.clone();
        }
        let mut depths = SmallVec::<[usize; 3]>::new();
        let mut rebuilt = e.map_args(|arg| {
            let (arg, arg_varies) = with_stack(|| self.expr(arg, depth));
            depths.push(arg_varies);
            arg
        });
        let (varies, mut home) = (hoisted_depth(depths), self.open.len() - 1);
        let is_compound = is_index(e) && matches!(e.op(), Op::Min | Op::Max | Op::Div | Op::Mod | Op::Select);
        if is_compound && (varies < depth || (varies == depth && e.size() > LARGEST_IN_PLACE)) {
            // Its operands may have been named as far in as this, and no further.
            home = self.open.iter().rposition(|block| block.depth == varies && !block.is_scope).unwrap_or(0);
            let name = self.names.numbered("t");
            self.open[home].done.push(Stmt::Let { name, value: rebuilt });
            rebuilt = Expr::var(name);
        }
        self.open[home].memo.insert(e.clone(), (rebuilt.clone(), varies));
        (rebuilt, varies)
    }
}
