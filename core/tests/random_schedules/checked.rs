//! A pass that asserts, before every load and store, that it stays inside its buffer.

use std::collections::HashMap;

use loopwright_core::ir::{Block, Expr, Field, Message, Module, Name, Op, Reduction, Stmt, visit_all};

pub fn check_accesses(module: &mut Module) {
    let mut sizes: HashMap<Name, Expr> = HashMap::new();
    for argument in module.inputs.iter().chain(&module.outputs) {
        let extents = (0..argument.dimensions).map(|dim| Expr::field(argument.name, Field::Extent, dim));
        sizes.insert(argument.buffer, extents.fold(Expr::index(1), |size, extent| size * extent));
    }
    sizes.extend(module.tables.iter().map(|(name, data)| (*name, Expr::index(data.len() as i64))));
    check_block(&mut module.body, &mut sizes, &Expr::bool(true));
}

/// `mask` says which lanes are on.
fn check_block(block: &mut Block, sizes: &mut HashMap<Name, Expr>, mask: &Expr) {
    for mut stmt in std::mem::take(block) {
        let mut accesses = Vec::new();
        match &stmt {
            Stmt::Store { buffer, index, .. } => accesses.push((*buffer, index)),
            Stmt::Allocate(new) => {
                sizes.insert(
                    new.buffer,
                    new.extents.iter().fold(Expr::index(1), |size, extent| size * extent),
                );
            }
            _ => {}
        }
        visit_all(stmt.exprs(), |e| {
            if let (Op::Load(buffer), [index]) = e.view() {
                accesses.push((buffer, index));
            }
            e.reads_memory()
        });
        for (buffer, index) in accesses.into_iter().rev() {
            let mut condition = index.ge(0).and(index.lt(&sizes[&buffer]));
            if index.ty().is_vector() {
                condition = if mask.lanes() == index.lanes() { condition.or(!mask) } else { condition };
                condition = condition.reduce(Reduction::And, 1);
            }
            block.push(Stmt::Assert {
                condition,
                message: Message::new(format!("wild access to `{buffer}`")),
            });
        }
        let inner_mask = match &stmt {
            Stmt::If { condition, .. } if condition.ty().is_vector() => mask.and(condition),
            _ => mask.clone(),
        };
        stmt.blocks_mut().for_each(|inner| check_block(inner, sizes, &inner_mask));
        block.push(stmt);
    }
}
