//! The file that describes a machine, which `--target` reads. `docs/machines.md` has its format.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use loopwright_core::target::Target;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const MOST_THREADS: usize = 1024;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

pub fn text(target: &Target) -> Result<String> {
    Ok(serde_json::to_string_pretty(&Versioned { version: VERSION, content: target })? + "\n")
}

pub fn read(path: &Path) -> Result<Target> {
    let target = fs::read_to_string(path).map_err(anyhow::Error::from).and_then(|text| parse(&text));
    target.with_context(|| format!("cannot read the machine in `{}`", path.display()))
}

fn parse(text: &str) -> Result<Target> {
    const FOREIGN: &str = "it is not what `loopwright probe` writes";
    let text = text.trim_start_matches('\u{feff}');
    let Versioned { version, content: () } = serde_json::from_str(text).context(FOREIGN)?;
    ensure!(
        version <= VERSION,
        "it has version {version}, and this Loopwright reads up to {VERSION}; upgrade it"
    );
    let target: Target = serde_json::from_str(text).context(FOREIGN)?;
    ensure!((1..=MOST_THREADS).contains(&target.threads), "`threads` must be from 1 to {MOST_THREADS}");
    ensure!(
        target.caches.iter().all(|bytes| (1 << 10..1 << 40).contains(bytes)),
        "`caches` must be in bytes"
    );
    let is_name = |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it));
    if let Some(feature) = target.features.iter().find(|feature| !is_name(feature)) {
        bail!("`{feature}` is not the name of a feature");
    }
    if let Some(probe) = target.probes.and_then(|probes| probes.implausible()) {
        bail!("the probe {} must be a time in nanoseconds, above zero", serde_json::to_string(&probe)?);
    }
    // LLVM aborts on a processor that it does not know, and one that it knows may imply more than the features say.
    let host = Target::host();
    let is_like_here = (&target.cpu, target.isa) == (&host.cpu, host.isa);
    Ok(if is_like_here { target } else { Target { cpu: Target::generic(target.isa).cpu, ..target } })
}

#[cfg(test)]
mod tests {
    use loopwright_core::target::{Isa, Probes};

    use super::*;

    fn described() -> Target {
        Target { probes: Some(Probes::typical(Isa::Avx512)), ..Target::host() }
    }

    #[test]
    fn a_file_gives_its_target_back_however_it_was_saved() {
        let text = text(&described()).unwrap();
        for saved in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            assert_eq!(parse(&saved).unwrap(), described());
        }
    }

    #[test]
    fn a_file_of_version_1_opens_whole() {
        let target = parse(include_str!("version-1.json")).unwrap();
        assert_eq!((target.isa, target.caches[1], target.threads), (Isa::Avx2, 512 << 10, 2));
        assert!(target.has("fma") && target.probes.is_some_and(|probes| probes.cores == 2));
    }

    #[test]
    fn another_processor_is_known_by_its_features_alone() {
        let foreign =
            Target { cpu: "pentium 9".into(), features: vec!["gfni".into()], ..Target::generic(Isa::Avx2) };
        let read = parse(&text(&foreign).unwrap()).unwrap();
        assert_eq!(read, Target { cpu: "x86-64-v3".into(), ..foreign });
    }

    #[test]
    fn a_fault_is_named() {
        let good: serde_json::Value = serde_json::from_str(&text(&described()).unwrap()).unwrap();
        for (field, value, message) in [
            ("/version", "2", "version 2"),
            ("/threads", "0", "`threads`"),
            ("/caches/1", "0", "`caches`"),
            ("/isa", "\"mmx\"", "mmx"),
            ("/features", "[\"avx,-64bit\"]", "avx,-64bit"),
            ("/probes/nanoseconds/float_latency", "-1", "float_latency"),
        ] {
            let mut bad = good.clone();
            *bad.pointer_mut(field).unwrap() = serde_json::from_str(value).unwrap();
            let error = format!("{:#}", parse(&bad.to_string()).unwrap_err());
            assert!(error.contains(message), "{error}");
        }
    }
}
