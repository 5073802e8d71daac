//! States what must hold for a rule to be true, as the JSON that `scripts/prove_rules.py` reads.
//!
//! Types and lanes are fixed in one obligation. Expressions and constants are unknowns.

use itertools::Itertools;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::build::Scope;
use super::instance::{Instance, Sampler};
use super::matching::Bound;
use super::term::{Class, Property, Query, Term};
use super::{Context, Rule, RuleSet};
use crate::ir::{Expr, Op, Type};

impl RuleSet {
    /// Each rule with its obligations on integers and bools, at no more than `limit` types and lanes.
    pub fn obligations(&self, limit: usize) -> Vec<(&Rule, Vec<Value>)> {
        let integers = Type::SCALARS.into_iter().filter(|ty| ty.is_integer()).collect_vec();
        let mut sampler = Sampler::new(ChaCha8Rng::seed_from_u64(0), &integers);
        let mut of = |rule: &Rule| {
            let instances = sampler.instances(&rule.patterns[..1], rule.telling_lanes());
            instances.filter_map(|instance| rule.obligation(&instance)).take(limit).collect()
        };
        self.rules.iter().map(|rule| (rule, of(rule))).collect()
    }
}

impl Rule {
    /// The numbers of lanes worth proving apart: what holds lane by lane holds of any vector.
    fn telling_lanes(&self) -> &'static [u16] {
        let has = |test: fn(&Term) -> bool| {
            [&self.patterns[0], &self.result].into_iter().chain(&self.guard).any(|term| term.count(&test) > 0)
        };
        if has(|term| matches!(term, Term::Node { op, .. } if !op.is_lanewise())) {
            &[1, 2, 3, 4]
        } else if has(|term| matches!(term, Term::Query(Query::Type(Property::Lanes), _))) {
            &[1, 2]
        } else {
            &[1]
        }
    }

    /// `None` if the types and lanes alone keep the rule from applying.
    pub(super) fn obligation(&self, instance: &Instance) -> Option<Value> {
        let bindings = instance.bindings();
        let mut scope = Scope { bindings: &bindings, context: &mut Ignorant, unfolded: Some(Vec::new()) };
        let guard = self.guard.as_ref().map_or(Some(json!(1)), |guard| scope.number_json(guard));
        let guard = guard.filter(|guard| *guard != 0)?;
        let result = scope.replacement(&self.result, instance.pattern.ty())?;
        let types = types_in(&instance.pattern);
        Some(json!({
            "types": types.iter().join(" "),
        "bits": types.iter().map(|ty| u32::from(ty.bits) * u32::from(ty.lanes)).max(),
        "never_wraps": types.iter().any(|ty| ty.never_wraps()),
            "guard": guard,
            "pattern": scope.expr_json(&instance.pattern)?,
            "result": scope.expr_json(&result)?,
        }))
    }
}

fn types_in(e: &Expr) -> Vec<Type> {
    let mut types = Vec::new();
    e.visit(|node| {
        types.push(node.ty());
        true
    });
    types.into_iter().unique().collect()
}

/// Knows nothing. What a guard would ask goes to the prover instead.
struct Ignorant;

impl Context for Ignorant {
    fn can_prove(&mut self, _: &Expr) -> bool {
        false
    }

    fn range(&mut self, e: &Expr) -> (i128, i128) {
        (e.ty().min_value(), e.ty().max_value())
    }
}

/// Whether the value of `term` follows from types and lanes.
fn is_settled(term: &Term) -> bool {
    match term {
        Term::Query(Query::Type(_), _) | Term::Wild(_, Class::Count) => true,
        Term::Query(Query::IsConst, operand) => matches!(**operand, Term::Wild(_, Class::Const(_))),
        Term::Wild(..) => false,
        _ => term.operands().iter().all(is_settled),
    }
}

fn name(op: Op) -> String {
    match op {
        Op::Intrinsic(intrinsic) => intrinsic.name().into(),
        _ => format!("{op:?}").to_lowercase(),
    }
}

impl Scope<'_> {
    /// An expression: an object with an `op`, its type, its `lanes` and its `args`.
    fn expr_json(&mut self, e: &Expr) -> Option<Value> {
        let fold = self.unfolded.iter().flatten().find(|(variable, _)| variable == e).cloned();
        let (op, detail) = match (e.op(), fold) {
            (_, Some((_, term))) => ("number".into(), self.number_json(&term)?),
            (Op::Const(_), _) => ("number".into(), json!(e.as_const())),
            (Op::Var(name), _) => ("variable".into(), json!(name)),
            (Op::Slice { start, stride }, _) => ("slice".into(), json!([start, stride])),
            (Op::Reduce(reduction), _) => ("reduce".into(), json!(name(reduction.op()))),
            (op, _) => (name(op), Value::Null),
        };
        let args: Vec<Value> = e.args().iter().map(|arg| self.expr_json(arg)).collect::<Option<_>>()?;
        let ty = e.ty();
        Some(
            json!({ "op": op, "detail": detail, "signed": ty.is_signed(), "bits": ty.bits, "lanes": ty.lanes, "args": args }),
        )
    }

    /// A number of a guard or a `fold`: itself, or a list of an operation and its operands.
    fn number_json(&mut self, term: &Term) -> Option<Value> {
        Some(match term {
            Term::Query(Query::IsConst, _) if is_settled(term) => json!(1),
            Term::Node { op: op @ (Op::And | Op::Or), args, .. } => {
                let decisive = json!(i32::from(*op == Op::Or));
                let left = self.number_json(&args[0])?;
                let right = if left == decisive { left.clone() } else { self.number_json(&args[1])? };
                if left.is_number() || right == decisive { right } else { json!([name(*op), left, right]) }
            }
            Term::Node { op: Op::Not, args, .. } => match self.number_json(&args[0])? {
                known @ Value::Number(_) => json!(i32::from(known == 0)),
                unknown => json!(["not", unknown]),
            },
            _ if is_settled(term) => json!(self.value(term)?),
            Term::Node { op, args, .. } => {
                json!([name(*op), self.number_json(&args[0])?, self.number_json(&args[1])?])
            }
            Term::Wild(slot, _) if let Bound::Expr(e) = self.bindings.0[*slot] => {
                json!(["value", self.expr_json(e)?])
            }
            Term::Query(query, operand) => self.query_json(*query, operand)?,
            _ => return None,
        })
    }

    fn query_json(&mut self, query: Query, operand: &Term) -> Option<Value> {
        let name = format!("{query:?}").to_lowercase();
        Some(match query {
            Query::Fold => self.number_json(operand)?,
            Query::IsConst => json!([name]),
            Query::CanProve | Query::Lower | Query::Upper => {
                let e = self.build(operand, Type::I32)?;
                json!([name, self.expr_json(&e)?])
            }
            Query::Overflows => {
                let ty = self.bindings.type_of(operand)?;
                json!([name, self.number_json(operand)?, ty.min_value(), ty.max_value()])
            }
            _ => json!([name, self.number_json(operand)?]),
        })
    }
}
