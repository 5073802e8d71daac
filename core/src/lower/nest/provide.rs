//! The innermost statements of a stage.

use rustc_hash::FxHashMap;

use super::Names;
use super::loops::StageLoops;
use crate::bounds::Check;
use crate::ir::{Block, Expr, Intrinsic, Name, Op, Stmt, Transformer, calls_in, with_stack};

/// Stores one point of `stage`. `realized` names the buffer of each Func.
pub(super) fn provide(
    stage: &StageLoops,
    checks: &[Check],
    realized: &FxHashMap<Name, Name>,
    names: &mut Names,
) -> Block {
    let mut instantiate = Transformer::new(
        |e| !e.var_filter().is_empty() || e.reads_memory(),
        |e| match e.op() {
            Op::Var(var) => stage.values[&var].clone(),
            Op::Call(callee, element) if let Some(&buffer) = realized.get(&callee) => {
                Expr::new(Op::Call(buffer, element), e.ty(), e.args().iter().cloned())
            }
            _ => e,
        },
    );
    let definition = stage.definition();
    let (func, is_tuple) = (realized[&stage.func.name], definition.values.len() > 1);

    // All elements of a tuple are evaluated before any is stored.
    let mut block = Block::new();
    let mut evaluate = |e: &Expr| {
        let value = instantiate.apply(e);
        if !is_tuple || calls_in([&value]).iter().all(|(callee, _)| *callee != func) {
            return value;
        }
        let (name, ty) = (names.fresh(format!("{func}.next")), value.ty());
        block.push(Stmt::Let { name, value });
        Expr::typed_var(name, ty)
    };
    let mut memo = FxHashMap::default();
    let coordinates: Vec<Expr> = definition.site.iter().map(&mut evaluate).collect();
    let mut stores = Block::new();
    for (element, value) in (0..).zip(&definition.values) {
        let Some((condition, value)) = defined_part(value, &mut memo) else { continue };
        let (coordinates, value) = (coordinates.clone(), evaluate(&value));
        let store = Stmt::Provide { func, element, coordinates, value, atomic: stage.is_contended() };
        stores.extend(guarded(condition.iter().map(&mut evaluate).collect(), vec![store]));
    }
    block.extend(stores);

    let on_data = definition.predicate.iter().flat_map(Expr::conjuncts).filter(Expr::reads_memory);
    let block = guarded(on_data.map(|part| instantiate.apply(&part)).collect(), block);
    let assert = |check: &Check| Stmt::Assert {
        condition: instantiate.apply(&check.condition),
        message: check.message.clone(),
    };
    guarded(stage.guards.clone(), checks.iter().map(assert).chain(block).collect())
}

fn guarded(conditions: Vec<Expr>, block: Block) -> Block {
    if conditions.is_empty() { block } else { vec![Stmt::when(Expr::all(conditions), block)] }
}

/// A condition under which a value is defined, unless it always is, and the value under it.
type Defined = (Option<Expr>, Expr);

/// Takes `undef` out of `e`. `None` if nothing is left.
fn defined_part(e: &Expr, memo: &mut FxHashMap<Expr, Option<Defined>>) -> Option<Defined> {
    if !e.has_undef() {
        return Some((None, e.clone()));
    }
    if let Some(known) = memo.get(e) {
        return known.clone();
    }
    let parts: Vec<Option<Defined>> =
        e.args().iter().map(|arg| with_stack(|| defined_part(arg, memo))).collect();
    let both = |a: &Option<Expr>, b: Expr| Some(a.as_ref().map_or(b.clone(), |a| a.and(b)));
    let always = |condition: &Option<Expr>| condition.clone().unwrap_or_else(|| Expr::bool(true));
    let found = match (e.op(), &parts[..]) {
        (Op::Intrinsic(Intrinsic::Undef), _) => None,
        (Op::Select, [Some((known, test)), Some((when, a)), None]) => {
            Some((both(known, test.and(always(when))), a.clone()))
        }
        (Op::Select, [Some((known, test)), None, Some((when, b))]) => {
            Some((both(known, (!test).and(always(when))), b.clone()))
        }
        (Op::Select, [Some((known, test)), Some((when_a, a)), Some((when_b, b))]) => Some((
            both(known, test.select(always(when_a), always(when_b))),
            test.select(a.clone(), b.clone()),
        )),
        _ => parts.into_iter().collect::<Option<Vec<Defined>>>().map(|parts| {
            let condition = Expr::all(parts.iter().filter_map(|(condition, _)| condition.clone()));
            (Some(condition), e.with_args(parts.into_iter().map(|(_, value)| value).collect()))
        }),
    };
    memo.insert(e.clone(), found.clone());
    found
}
