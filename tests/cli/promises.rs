//! What a release promised: its stored formats, its JSON fields and flags, and the crate's API.
//!
//! A line may be added to a snapshot here. None may change or go.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use quote::ToTokens;
use serde_json::Value;
use syn::{ImplItem, Item, Visibility};

use crate::folder::{Folder, in_repository};

/// Where the crate's public items are defined.
const PUBLIC: [&str; 8] = [
    "src/lib.rs",
    "src/build.rs",
    "src/api",
    "src/experiment",
    "src/pass",
    "core/src/pipeline/builder",
    "core/src/schedule/builder.rs",
    "core/src/schedule/directive.rs",
];

fn pin(name: &str, lines: impl IntoIterator<Item = String>) {
    let text = Vec::from_iter(BTreeSet::from_iter(lines)).join("\n");
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, { insta::assert_snapshot!(name, text) });
}

#[test]
fn the_first_files_of_each_format_still_open() {
    let folder = Folder::blur();
    for (from, name) in [
        ("tests/cli/fixtures/version-1", "all.lw"),
        ("tests/cli/fixtures/version-1", "all.schedule"),
        ("tests/cli/fixtures/version-1", "all.npy"),
        ("autoscheduler/src/log", "version-1.jsonl"),
        ("cost-model/src", "version-1.safetensors"),
    ] {
        fs::copy(in_repository(from).join(name), folder.path(name)).unwrap();
    }
    for how in ["--interpret", "", "--schedule all.schedule"] {
        folder.ok(&format!("run all.lw {how} --input in.npy --output out.npy"));
        assert_eq!(folder.load::<i32>("out.npy"), folder.load("all.npy"), "{how}");
    }
    assert_eq!(folder.json("evaluate version-1.jsonl --weights version-1.safetensors")["trials"], 1);
}

/// The path to each field. The keys of some objects are data.
fn fields(path: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Object(_) if [".terms", ".loops", ".outputs"].iter().any(|name| path.ends_with(name)) => {
            vec![path.into()]
        }
        Value::Object(object) => {
            object.iter().flat_map(|(key, value)| fields(&format!("{path}.{key}"), value)).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().flat_map(|item| fields(path, item)).collect()
        }
        _ => vec![path.into()],
    }
}

#[test]
fn commands_keep_their_flags_and_fields() {
    let (folder, mut lines) = (Folder::blur(), Vec::new());
    for line in [
        "run p.lw --input in.npy --output out.npy",
        "schedule p.lw",
        "bench p.lw --timings",
        "explain p.lw",
        "emit p.lw --as lw",
        "compile p.lw -o lib",
        "autotune p.lw --budget 0s --log log",
        "collect p.lw --trials 3 --log log",
        "train log --steps 1 -o weights",
        "evaluate log",
        "report log -o page",
        "export log -o arrays",
    ] {
        let command = line.split(' ').next().unwrap();
        let help = folder.ok(&format!("{command} -h"));
        let flags = help
            .lines()
            .filter(|line| line.trim().starts_with('-'))
            .filter_map(|line| line.split_whitespace().next());
        lines.extend(flags.map(|flag| format!("{command} {}", flag.trim_end_matches(','))));
        lines.extend(fields(command, &folder.json(line)));
    }
    for name in ["all.lw", "all.schedule"] {
        fs::copy(in_repository("tests/cli/fixtures/version-1").join(name), folder.path(name)).unwrap();
    }
    lines.extend(fields(
        "directives",
        &serde_json::from_str(&folder.ok("emit all.lw --schedule all.schedule --as json")).unwrap(),
    ));
    lines.extend(fields("names", &serde_json::from_str(&folder.text("arrays/names.json")).unwrap()));
    pin("commands", lines);
}

fn words(tokens: &impl ToTokens) -> String {
    tokens.to_token_stream().to_string()
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn signatures(path: &Path) -> Vec<String> {
    if path.is_dir() {
        let files = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return files
            .filter(|file| !["tests.rs", "kept.rs", "source.rs"].iter().any(|name| file.ends_with(name)))
            .flat_map(|file| signatures(&file))
            .collect();
    }
    // Only two of its items are exported.
    let is_exported = |line: &String| {
        !path.ends_with("directive.rs") || line.starts_with("enum Tail") || line.starts_with("enum Alignment")
    };
    let items = syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap().items;
    items.iter().flat_map(declared).filter(is_exported).collect()
}

fn declared(item: &Item) -> Vec<String> {
    match item {
        Item::Impl(block) => match &block.trait_ {
            Some((_, name, _)) => vec![format!("{}: {}", words(&block.self_ty), words(name))],
            None => (block.items.iter())
                .filter_map(|item| match item {
                    ImplItem::Fn(method) if is_public(&method.vis) => Some(words(&method.sig)),
                    ImplItem::Const(constant) if is_public(&constant.vis) => Some(words(&constant.ident)),
                    ImplItem::Macro(methods) => Some(words(&methods.mac)),
                    _ => None,
                })
                .map(|member| format!("{}: {member}", words(&block.self_ty)))
                .collect(),
        },
        Item::Struct(it) if is_public(&it.vis) => {
            let fields = it
                .fields
                .iter()
                .filter(|field| is_public(&field.vis))
                .map(|field| format!(" {}: {}", words(&field.ident), words(&field.ty)));
            [String::new()]
                .into_iter()
                .chain(fields)
                .map(|field| format!("struct {}{field}", it.ident))
                .collect()
        }
        Item::Enum(it) if is_public(&it.vis) => it
            .variants
            .iter()
            .map(|variant| {
                format!("enum {} {} {}", it.ident, variant.ident, words(&variant.fields)).trim().into()
            })
            .collect(),
        Item::Trait(it) if is_public(&it.vis) => {
            let methods = it.items.iter().filter_map(|item| {
                if let syn::TraitItem::Fn(method) = item { Some(words(&method.sig)) } else { None }
            });
            methods.map(|method| format!("trait {} {method}", it.ident)).collect()
        }
        Item::Use(it) if is_public(&it.vis) => vec![format!("use {}", words(&it.tree))],
        _ => Vec::new(),
    }
}

#[test]
fn the_crate_keeps_its_api() {
    pin("api", PUBLIC.iter().flat_map(|path| signatures(&in_repository(path))));
}
