//! How Halide numbers names, and what stays the same when it numbers them differently.
//!
//! The emitted lookups, `emit/lookup.py` and `emit/lookup.h`, follow the same rules.

use itertools::Itertools;

/// The stems of Funcs that Halide's library makes, of which a pipeline easily gains another.
const LIBRARY_STEMS: [&str; 15] = [
    "f",
    "lambda_",
    "sum",
    "saturating_sum",
    "product",
    "maximum",
    "minimum",
    "argmax",
    "argmin",
    "repeat_edge",
    "repeat_image",
    "mirror_image",
    "mirror_interior",
    "constant_exterior",
    "p_im",
];

/// `name` without the `$2` that tells it from an earlier one, and with no character that Halide
/// would refuse or replace.
pub fn unnumbered(name: &str) -> String {
    let mut pieces = name.split('$');
    let first = pieces.next().unwrap_or_default().to_string();
    let whole =
        pieces.fold(first, |whole, piece| match piece.trim_start_matches(|c: char| c.is_ascii_digit()) {
            rest if rest.len() < piece.len() => whole + rest,
            rest => whole + "_" + rest,
        });
    if whole.is_empty() { "f".into() } else { whole.replace(['.', '\0'], "_") }
}

/// [`unnumbered`], less the counter in a name that Halide made up: `f7`, `lambda_3`, `p0_im`.
pub fn stem(name: &str) -> String {
    let name = unnumbered(name);
    let (body, suffix) = name.strip_suffix("_im").map_or((name.as_str(), ""), |body| (body, "_im"));
    match body.trim_end_matches(|c: char| c.is_ascii_digit()) {
        prefix @ ("f" | "p" | "lambda_") => format!("{prefix}{suffix}"),
        _ => name,
    }
}

pub fn is_from_library(stem: &str) -> bool {
    LIBRARY_STEMS.contains(&stem)
}

/// The numbers in `name`. Among names with one stem, they rise in the order of making.
pub fn numbers(name: &str) -> Vec<u64> {
    name.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect_vec()
}

/// Whether Halide may have made up this name for a Var or an RVar: `v12`, `r3`.
pub fn is_made_up_variable(name: &str) -> bool {
    name.strip_prefix(['v', 'r']).is_some_and(|number| number.parse::<u32>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stems_lose_only_what_halide_numbers() {
        let cases = [
            ("sum$12", "sum"),
            ("counts$1_intm", "counts_intm"),
            ("down3", "down3"),
            ("f7", "f"),
            ("f1$0", "f"),
            ("lambda_3", "lambda_"),
            ("p0_im$2", "p_im"),
            ("a$b.c", "a_b_c"),
        ];
        for (name, expected) in cases {
            assert_eq!(stem(name), expected);
        }
        assert!(numbers("sum") < numbers("sum$2") && numbers("sum$2") < numbers("sum$10"));
    }
}
