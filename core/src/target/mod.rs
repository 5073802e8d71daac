//! The machine that code is made for. Code generation and the search both read this description.

mod probes;
mod profile;

use std::fs;
use std::num::NonZero;
use std::sync::LazyLock;

use inkwell::targets::TargetMachine;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use probes::{Probe, Probes};
pub use profile::{CompileTime, Profile, WindowLimits};

/// A family of vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isa {
    /// Any x86-64 processor.
    Sse2,
    Avx2,
    Avx512,
    Aarch64,
}

impl Isa {
    /// LLVM's names for the features that the family's instructions need.
    fn features(self) -> &'static [&'static str] {
        match self {
            Isa::Sse2 | Isa::Aarch64 => &[],
            Isa::Avx2 => &["sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2"],
            Isa::Avx512 => &["f16c", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl"],
        }
    }

    /// Whether this machine is of the same architecture.
    pub fn is_native(self) -> bool {
        (self == Isa::Aarch64) == cfg!(target_arch = "aarch64")
    }
}

/// What the psABI's levels `x86-64-v3` and `x86-64-v4` have beyond [`Isa::features`].
const LEVEL_3: [&str; 10] =
    ["bmi", "bmi2", "cx16", "f16c", "fma", "lzcnt", "movbe", "popcnt", "sahf", "xsave"];
const LEVEL_4: [&str; 1] = ["avx512cd"];

/// What LLVM finds of this machine's processor.
struct Processor {
    cpu: String,
    on: Vec<String>,
    /// A virtual machine or the kernel may hide features that the processor's name implies.
    off: Vec<String>,
}

static HOST: LazyLock<Processor> = LazyLock::new(|| {
    let features = TargetMachine::get_host_cpu_features().to_string();
    let marked = |sign| {
        features.split(',').filter_map(|it| it.strip_prefix(sign)).map(String::from).sorted().collect()
    };
    Processor { cpu: TargetMachine::get_host_cpu_name().to_string(), on: marked('+'), off: marked('-') }
});

impl Processor {
    fn has_all(&self, features: &[&str]) -> bool {
        features.iter().all(|&feature| self.on.iter().any(|on| on == feature))
    }

    fn isa(&self) -> Isa {
        let rising = [Isa::Avx2, Isa::Avx512].into_iter().take_while(|isa| self.has_all(isa.features()));
        if Isa::Aarch64.is_native() { Isa::Aarch64 } else { rising.last().unwrap_or(Isa::Sse2) }
    }
}

/// The level and the bytes of each of the first processor's data caches, as the kernel lists them.
fn host_caches() -> impl Iterator<Item = (usize, usize)> {
    fs::read_dir("/sys/devices/system/cpu/cpu0/cache").into_iter().flatten().flatten().filter_map(|cache| {
        let field = |name| fs::read_to_string(cache.path().join(name)).ok();
        field("type").filter(|kind| kind.trim() != "Instruction")?;
        let kib: usize = field("size")?.trim().strip_suffix('K')?.parse().ok()?;
        Some((field("level")?.trim().parse().ok()?, kib << 10))
    })
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub isa: Isa,
    /// LLVM's name for the processor.
    pub cpu: String,
    /// LLVM's names for the features that are on, beyond those that `cpu` implies.
    pub features: Vec<String>,
    /// Bytes of data cache at levels 1, 2 and 3.
    pub caches: [usize; 3],
    pub threads: usize,
    /// None unless the machine has been measured. They steer the search, and never change the code of a schedule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probes: Option<Probes>,
}

impl Target {
    /// This machine, with the cores that this process may use.
    pub fn host() -> Target {
        let mut host =
            Target { cpu: HOST.cpu.clone(), features: HOST.on.clone(), ..Target::generic(HOST.isa()) };
        for (level, bytes) in host_caches().filter(|&(level, bytes)| (1..=3).contains(&level) && bytes > 0) {
            host.caches[level - 1] = bytes;
        }
        host
    }

    /// A typical processor of the family, with the cores that this process may use.
    pub fn generic(isa: Isa) -> Target {
        let (cpu, caches) = match isa {
            Isa::Sse2 => ("x86-64", [32 << 10, 256 << 10, 8 << 20]),
            Isa::Avx2 => ("x86-64-v3", [32 << 10, 512 << 10, 16 << 20]),
            Isa::Avx512 => ("x86-64-v4", [32 << 10, 1 << 20, 32 << 20]),
            Isa::Aarch64 => ("generic", [64 << 10, 1 << 20, 32 << 20]),
        };
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        Target { isa, cpu: cpu.into(), features: Vec::new(), caches, threads, probes: None }
    }

    /// What identifies the machine, which measuring it again does not change.
    pub fn unprobed(&self) -> Target {
        Target { probes: None, ..self.clone() }
    }

    /// For messages. LLVM's name for the plainest AArch64 processor says nothing.
    pub fn processor(&self) -> String {
        if self.isa == Isa::Aarch64 { format!("AArch64 ({})", self.cpu) } else { self.cpu.clone() }
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|known| known == feature)
    }

    /// The features in LLVM's notation. Those that are off come last, and so take along all that need them.
    pub fn llvm_features(&self) -> String {
        let hidden =
            HOST.off.iter().filter(|off| self.isa.is_native() && self.cpu == HOST.cpu && !self.has(off));
        // With a part of AVX-512, LLVM would use masks and registers that the rest of the compiler does not expect.
        let unused = matches!(self.isa, Isa::Sse2 | Isa::Avx2).then_some("avx512f");
        let off = hidden.map(String::as_str).chain(unused).map(|feature| format!("-{feature}"));
        self.features.iter().map(|feature| format!("+{feature}")).chain(off).join(",")
    }

    /// Whether this machine has every instruction that code for this target may use.
    pub fn is_runnable(&self) -> bool {
        let implied: &[&[&str]] = match self.isa {
            _ if self.cpu == HOST.cpu => &[],
            Isa::Sse2 | Isa::Aarch64 => &[],
            Isa::Avx2 => &[Isa::Avx2.features(), &LEVEL_3],
            Isa::Avx512 => &[Isa::Avx2.features(), &LEVEL_3, &LEVEL_4],
        };
        let needed =
            implied.concat().into_iter().chain(self.features.iter().map(String::as_str)).collect_vec();
        self.isa.is_native() && HOST.has_all(self.isa.features()) && HOST.has_all(&needed)
    }

    pub fn vector_bytes(&self) -> usize {
        match self.isa {
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
            Isa::Sse2 | Isa::Aarch64 => 16,
        }
    }

    pub fn vector_registers(&self) -> usize {
        match self.isa {
            Isa::Sse2 | Isa::Avx2 => 16,
            Isa::Avx512 | Isa::Aarch64 => 32,
        }
    }
}
