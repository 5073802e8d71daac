//! Keeps `docs/reference.md` the same as the tables in the code. `UPDATE_EXPECT=1` writes it.

use expect_test::expect_file;
use itertools::Itertools;
use loopwright_core::space::{LIMITS, MOVES};
use loopwright_core::target::{Isa, Probe, Probes};
use loopwright_cost_model::{FEATURES, TERMS};

fn section<const N: usize>(
    title: &str,
    text: &str,
    columns: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let (head, rule) = (columns.join(" | "), "---|".repeat(N));
    let body = rows.map(|row| format!("| {} |\n", row.join(" | "))).join("");
    format!("\n## {title}\n\n{text}\n\n| {head} |\n|{rule}\n{body}")
}

fn code(name: &str) -> String {
    format!("`{name}`")
}

fn name(probe: Probe) -> String {
    code(serde_json::json!(probe).as_str().unwrap())
}

#[test]
fn the_reference_lists_what_the_code_has() {
    let page = [
        "# Reference\n\nThese tables are generated from the code, by `UPDATE_EXPECT=1 cargo test --workspace --test reference`.\n".into(),
        section(
            "Moves",
            "`--without slide` switches a move off, and with it those that need it.",
            ["Move", "What it does", "Needs"],
            MOVES.iter().map(|it| [code(it.name), it.summary.into(), it.needs.iter().copied().map(code).join(", ")]),
        ),
        section(
            "Limits",
            "`--limit copies=32` changes a limit of the search space.",
            ["Limit", "What it limits", "Default", "At most"],
            LIMITS.iter().map(|it| [code(it.name), it.meaning.into(), it.default.to_string(), it.most.to_string()]),
        ),
        section(
            "Features",
            "The network reads these for each stage, scaled to be of the order of one.",
            ["Feature", "Meaning"],
            FEATURES.iter().map(|it| [code(it.name), it.meaning.into()]),
        ),
        section(
            "Terms",
            "The time of a stage is the sum of these counts, each times its price. A price is a multiple of a probe, and the network corrects it.",
            ["Term", "What it counts", "Price"],
            TERMS.iter().map(|it| [code(it.name), it.meaning.into(), format!("{} {}", it.price.0, name(it.price.1))]),
        ),
        section(
            "Probes",
            "These [describe a machine](machines.md). The typical nanoseconds stand in where it has not been measured.",
            ["Probe", "What it times", "Typical", "With AVX-512"],
            Probe::all().map(|it| {
                let [narrow, wide] = [Isa::Avx2, Isa::Avx512].map(|isa| Probes::typical(isa).nanoseconds[it].to_string());
                [name(it), it.meaning().into(), narrow, wide]
            }),
        ),
    ];
    expect_file!["../../docs/reference.md"].assert_eq(&page.concat());
}
