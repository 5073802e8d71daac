//! The rewriter: named rules, written as algebra. `docs/rewriter.md` has their syntax.
//!
//! Ensures: a replacement is well typed, and has the type of what it replaces.
//! Ignores: whether a rule is true, and whether rewriting stops.

mod build;
mod dispatch;
#[cfg(test)]
pub(super) mod fuzz;
mod guard;
mod instance;
mod matching;
mod obligation;
mod parse;
mod table;
mod term;
#[cfg(test)]
mod tests;

use std::fmt;

use dispatch::Tree;
use matching::Bindings;
use term::Term;

use crate::ir::Expr;

/// What guards may ask about the place where a rule is applied.
pub trait Context {
    /// Whether `condition` holds in every lane. False means unknown.
    fn can_prove(&mut self, condition: &Expr) -> bool;

    /// Inclusive bounds of an integer expression, over all its lanes.
    fn range(&mut self, e: &Expr) -> (i128, i128);
}

/// Why the text of a rule was refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("rule `{rule}`: {message}")]
pub struct RuleError {
    rule: String,
    message: String,
}

/// `pattern => result if guard`.
#[derive(Clone, Debug)]
pub struct Rule {
    name: String,
    text: String,
    /// The pattern as written, then with its commutative operands in every other order.
    patterns: Vec<Term>,
    result: Term,
    guard: Option<Term>,
}

impl Rule {
    /// Reads a rule such as `a * c0 / c0 => a if c0 != 0 && never_wraps(a)`.
    pub fn parse(name: &str, text: &str) -> Result<Rule, RuleError> {
        let (pattern, result, guard) =
            parse::rule(text).map_err(|message| RuleError { rule: name.into(), message })?;
        Ok(Rule { name: name.into(), text: text.into(), patterns: pattern.commutations(), result, guard })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The replacement for the root of `e`, if this rule has one.
    pub fn apply(&self, e: &Expr, context: &mut dyn Context) -> Option<Expr> {
        self.patterns.iter().find_map(|pattern| self.apply_as(pattern, e, context))
    }

    fn apply_as(&self, pattern: &Term, e: &Expr, context: &mut dyn Context) -> Option<Expr> {
        let bindings = Bindings::of(pattern, e)?;
        let mut scope = build::Scope { bindings: &bindings, context, unfolded: None };
        if self.guard.as_ref().is_some_and(|guard| scope.truth(guard) != Some(true)) {
            return None;
        }
        scope.replacement(&self.result, e.ty()).filter(|replacement| replacement != e)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.text)
    }
}

/// Rules in order of priority, indexed by the operators that they match.
#[derive(Clone, Debug)]
pub struct RuleSet {
    rules: Vec<Rule>,
    /// Holds positions in `rules`, each with one in its `patterns`.
    tree: Tree<(usize, usize)>,
}

impl RuleSet {
    pub fn new(rules: impl IntoIterator<Item = Rule>) -> RuleSet {
        let rules: Vec<Rule> = rules.into_iter().collect();
        let patterns = rules.iter().enumerate().flat_map(|(number, rule)| {
            rule.patterns.iter().enumerate().map(move |(order, pattern)| (pattern, (number, order)))
        });
        let tree = Tree::new(&patterns.collect::<Vec<_>>());
        RuleSet { rules, tree }
    }

    /// Reads a table of `name: rule` entries.
    pub fn parse(text: &str) -> Result<RuleSet, RuleError> {
        table::rules(text).map(RuleSet::new)
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// One step at the root of `e`: the name of the first rule that applies, and its replacement,
    /// which is not simplified.
    pub fn rewrite(&self, e: &Expr, context: &mut dyn Context) -> Option<(&str, Expr)> {
        self.tree.candidates(e).iter().find_map(|&(number, order)| {
            let rule = &self.rules[number];
            Some((rule.name(), rule.apply_as(&rule.patterns[order], e, context)?))
        })
    }
}
