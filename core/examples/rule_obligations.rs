//! Prints what `scripts/prove_rules.py` must prove: one line of JSON per rule.
//!
//! Usage: `rule_obligations LIMIT [TABLE]`. Without a table, the built-in ones are used.

use std::error::Error;
use std::{env, fs};

use itertools::Itertools;
use loopwright_core::simplify::rewrite::RuleSet;
use loopwright_core::simplify::rules::{LIFT, SIMPLIFY};
use serde_json::json;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let limit = arguments.next().ok_or("usage: rule_obligations LIMIT [TABLE]")?.parse()?;
    let rules = match arguments.next() {
        Some(path) => RuleSet::parse(&fs::read_to_string(path)?).map_err(|error| error.to_string())?,
        None => RuleSet::new(
            SIMPLIFY.rules().iter().chain(LIFT.rules()).unique_by(|rule| rule.to_string()).cloned(),
        ),
    };
    for (rule, obligations) in rules.obligations(limit) {
        println!("{}", json!({ "rule": rule.to_string(), "obligations": obligations }));
    }
    Ok(())
}
