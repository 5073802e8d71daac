//! Cuts a failing case down to what makes it fail.

use std::ops::Range;

use itertools::Itertools;

use crate::case::Case;

/// A case that `fails` too, and of which no single cut does.
pub fn shrink(mut case: Case, mut fails: impl FnMut(&Case) -> bool) -> Case {
    for cuts in [fewer_runs, fewer_lines, fewer_directives, simpler_terms].iter().cycle().take(12) {
        // A cut that fails leaves the next in its place.
        let mut position = 0;
        while let Some(smaller) = cuts(&case).into_iter().nth(position) {
            if fails(&smaller) { case = smaller } else { position += 1 }
        }
    }
    case
}

fn fewer_runs(case: &Case) -> Vec<Case> {
    let without = |position: usize| {
        let mut case = case.clone();
        case.settings.runs.remove(position);
        case
    };
    // The first run's seed makes the schedule too, if that is where it fails.
    let first = usize::from(case.schedule.is_empty());
    (first..case.settings.runs.len()).filter(|_| case.settings.runs.len() > 1).map(without).collect()
}

/// Without one line of either text, and without the directives for what that line names.
fn fewer_lines(case: &Case) -> Vec<Case> {
    let without = |text: &str, is_cut: &dyn Fn(usize, &str) -> bool| -> String {
        text.lines()
            .enumerate()
            .filter(|&(at, line)| !is_cut(at, line))
            .map(|(_, line)| format!("{line}\n"))
            .collect()
    };
    let chains = case.schedule.lines().positions(|line| !line.is_empty()).collect_vec().into_iter().rev();
    let chains =
        chains.map(|cut| Case { schedule: without(&case.schedule, &|at, _| at == cut), ..case.clone() });
    let statements = case.source.lines().enumerate().filter(|(_, line)| !line.starts_with('#')).collect_vec();
    let statements = statements
        .into_iter()
        .rev()
        .map(|(cut, _)| Case { source: without(&case.source, &|at, _| at == cut), ..case.clone() });
    chains.chain(statements).collect()
}

fn fewer_directives(case: &Case) -> Vec<Case> {
    let directives =
        calls(&case.schedule).into_iter().filter(|call| case.schedule[..call.start].ends_with('.'));
    let without = |call: Range<usize>| Case {
        schedule: replaced(&case.schedule, call.start - 1..call.end, ""),
        ..case.clone()
    };
    directives.map(without).collect()
}

/// With a call or a bracket replaced by something inside it, or by a constant.
fn simpler_terms(case: &Case) -> Vec<Case> {
    let (source, all) = (&case.source, calls(&case.source));
    let mut cases = Vec::new();
    for call in
        all.iter().filter(|call| source[..call.start].rsplit('\n').next().is_some_and(|it| !it.is_empty()))
    {
        let inner = all.iter().filter(|inner| call.start < inner.start && inner.end < call.end).take(3);
        for text in ["1", "x"].into_iter().chain(inner.map(|inner| &source[inner.clone()])) {
            cases.push(Case { source: replaced(source, call.clone(), text), ..case.clone() });
        }
    }
    cases
}

fn replaced(text: &str, part: Range<usize>, new: &str) -> String {
    [&text[..part.start], new, &text[part.end..]].concat()
}

/// Each pair of brackets with the name before it, outermost first.
fn calls(text: &str) -> Vec<Range<usize>> {
    let (mut open, mut found) = (Vec::new(), Vec::new());
    for (at, letter) in text.char_indices() {
        match letter {
            '(' => open.push(text[..at].trim_end_matches(|it: char| it.is_alphanumeric() || it == '_').len()),
            ')' => found.extend(open.pop().map(|start| start..at + 1)),
            _ => {}
        }
    }
    found.into_iter().sorted_by_key(|call| call.start).collect()
}
