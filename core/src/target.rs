//! The machine that code is made for. Code generation and the search both read this description.

use std::num::NonZero;

use inkwell::targets::TargetMachine;
use raw_cpuid::{CacheType, CpuId};
use serde::{Deserialize, Serialize};

/// A family of vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isa {
    Avx2,
    Avx512,
    Aarch64,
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
}

impl Target {
    /// This machine, with the cores that this process may use.
    pub fn host() -> Target {
        let features = TargetMachine::get_host_cpu_features().to_string();
        let mut features: Vec<String> =
            features.split(',').filter_map(|feature| feature.strip_prefix('+')).map(String::from).collect();
        features.sort();
        let isa = match features.iter().any(|feature| feature == "avx512bw") {
            _ if cfg!(target_arch = "aarch64") => Isa::Aarch64,
            true => Isa::Avx512,
            false => Isa::Avx2,
        };
        let mut host =
            Target { cpu: TargetMachine::get_host_cpu_name().to_string(), features, ..Target::generic(isa) };
        for cache in CpuId::new().get_cache_parameters().into_iter().flatten() {
            if let (level @ 1..=3, CacheType::Data | CacheType::Unified) = (cache.level(), cache.cache_type())
            {
                host.caches[usize::from(level) - 1] = cache.associativity()
                    * cache.physical_line_partitions()
                    * cache.coherency_line_size()
                    * cache.sets();
            }
        }
        host
    }

    /// A typical processor of the family, with the cores that this process may use.
    pub fn generic(isa: Isa) -> Target {
        let (cpu, caches) = match isa {
            Isa::Avx2 => ("x86-64-v3", [32 << 10, 512 << 10, 16 << 20]),
            Isa::Avx512 => ("x86-64-v4", [32 << 10, 1 << 20, 32 << 20]),
            Isa::Aarch64 => ("neoverse-n1", [64 << 10, 1 << 20, 32 << 20]),
        };
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        Target { isa, cpu: cpu.into(), features: Vec::new(), caches, threads }
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|known| known == feature)
    }

    pub fn vector_bytes(&self) -> usize {
        match self.isa {
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
            Isa::Aarch64 => 16,
        }
    }

    pub fn vector_registers(&self) -> usize {
        match self.isa {
            Isa::Avx2 => 16,
            Isa::Avx512 | Isa::Aarch64 => 32,
        }
    }
}
