//! Reads a table of rules.
//!
//! An entry is `name: rule`, and goes on until the next one. `#` starts a comment. Braces make a
//! family, as ± does: its first rule takes the first choice from every pair, and so on.

use itertools::Itertools;

use super::{Rule, RuleError};

pub fn rules(table: &str) -> Result<Vec<Rule>, RuleError> {
    let mut rules = Vec::new();
    for entry in entries(table) {
        let refuse = |name: &str, message: &str| RuleError { rule: name.into(), message: message.into() };
        let (name, text) = entry.split_once(':').ok_or_else(|| refuse(&entry, "expected `name: rule`"))?;
        let family = family(text.trim())
            .ok_or_else(|| refuse(name, "braces must come in pairs, each with the same number of choices"))?;
        for member in family {
            rules.push(Rule::parse(name, &member)?);
        }
    }
    Ok(rules)
}

fn entries(table: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for line in table.trim_start_matches('\u{feff}').lines() {
        let code = line.split_once('#').map_or(line, |(code, _)| code).trim();
        match entries.last_mut() {
            _ if code.is_empty() => {}
            Some(entry) if !code.contains(':') => entry.extend([" ", code]),
            _ => entries.push(code.into()),
        }
    }
    entries
}

fn family(text: &str) -> Option<Vec<String>> {
    let mut pieces = text.split('{');
    let start = pieces.next()?;
    let groups: Vec<(Vec<&str>, &str)> = pieces
        .map(|piece| piece.split_once('}').map(|(choices, rest)| (choices.split(',').collect(), rest)))
        .collect::<Option<_>>()?;
    let members = match groups.iter().map(|(choices, _)| choices.len()).all_equal_value() {
        Ok(members) => members,
        Err(None) => 1,
        Err(Some(_)) => return None,
    };
    let member = |number: usize| {
        let rest = groups.iter().flat_map(move |(choices, rest)| [choices[number].trim(), rest]);
        [start].into_iter().chain(rest).collect()
    };
    Some((0..members).map(member).collect())
}
