//! What a machine's basic operations take. The cost model's prices are multiples of these.

use enum_map::{Enum, EnumMap};
use serde::{Deserialize, Serialize};

use super::Isa;

/// The names are those of logs and of machine files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probe {
    Scalar,
    Simple,
    Multiply,
    Float,
    Divide,
    FloatLatency,
    Load,
    Store,
    Gather,
    Level2,
    Level2Shared,
    Level3,
    Level3Shared,
    Memory,
    MemoryShared,
    PageFault,
    Launch,
}

impl Probe {
    pub fn all() -> impl Iterator<Item = Probe> {
        (0..Probe::LENGTH).map(Probe::from_usize)
    }

    /// What it is the time of.
    pub fn meaning(self) -> &'static str {
        self.row().0
    }

    /// The same with every core at work, if it is a bandwidth.
    pub fn shared(self) -> Option<Probe> {
        match self {
            Probe::Level2 => Some(Probe::Level2Shared),
            Probe::Level3 => Some(Probe::Level3Shared),
            Probe::Memory => Some(Probe::MemoryShared),
            _ => None,
        }
    }

    /// With its typical nanoseconds: those of a Zen 3, and for AVX-512 the mean of fits to Zen 4, Zen 5 and Ice Lake.
    fn row(self) -> (&'static str, [f64; 2]) {
        match self {
            Probe::Scalar => {
                ("One of many independent additions or bit operations, on scalars", [0.0869, 0.096])
            }
            Probe::Simple => ("The same on native vectors", [0.0774, 0.077]),
            Probe::Multiply => ("One of many products of vectors of `i32`", [0.202, 0.22]),
            Probe::Float => ("One of many multiply-adds of vectors of `f32`", [0.155, 0.23]),
            Probe::Divide => ("One of many divisions of those", [0.926, 1.2]),
            Probe::FloatLatency => ("A multiply-add that waits for the last", [1.24, 1.7]),
            Probe::Load => ("A load of a vector from level 1", [0.238, 0.41]),
            Probe::Store => ("An update of a vector there", [0.314, 0.3]),
            Probe::Gather => ("One lane of a gather from there", [0.572, 0.71]),
            Probe::Level2 => ("A byte from level 2", [0.0097, 0.015]),
            Probe::Level2Shared => ("The same, while every core reads", [0.0097, 0.015]),
            Probe::Level3 => ("A byte from level 3", [0.013, 0.016]),
            Probe::Level3Shared => ("The same, while every core reads", [0.013, 0.016]),
            Probe::Memory => ("A byte from memory", [0.059, 0.12]),
            Probe::MemoryShared => ("The same, while every core reads", [0.066, 0.135]),
            Probe::PageFault => ("A byte of memory that is touched for the first time", [0.61, 0.61]),
            Probe::Launch => ("A parallel loop with one empty task for each core", [250.0, 310.0]),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probes {
    /// Those that worked together, in the probes that take every core.
    pub cores: usize,
    /// As one core sees them.
    pub nanoseconds: EnumMap<Probe, f64>,
}

impl Probes {
    /// For a machine that has not been measured.
    pub fn typical(isa: Isa) -> Probes {
        let column = usize::from(isa == Isa::Avx512);
        Probes { cores: 2, nanoseconds: EnumMap::from_fn(|probe: Probe| probe.row().1[column]) }
    }

    /// The first that no machine could have given, as in a file that was edited.
    pub fn implausible(&self) -> Option<Probe> {
        Probe::all().find(|&probe| !(1e-6..1e9).contains(&self.nanoseconds[probe]))
    }

    /// How many times slower `probe` is for each of `busy` cores than for one alone. Beyond the cores that were
    /// measured, each doubling costs what the earlier ones did.
    pub fn contention(&self, probe: Probe, busy: f64) -> f64 {
        let Some(shared) = probe.shared().filter(|_| self.cores > 1) else { return 1.0 };
        let slowdown = self.nanoseconds[shared] / self.nanoseconds[probe];
        busy.max(1.0).powf(slowdown.log(self.cores as f64).clamp(0.0, 1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contention_passes_through_the_measured_point() {
        let mut probes = Probes { cores: 16, ..Probes::typical(Isa::Avx2) };
        (probes.nanoseconds[Probe::Memory], probes.nanoseconds[Probe::MemoryShared]) = (0.1, 0.4);
        assert_eq!(
            [1.0, 4.0, 16.0, 64.0].map(|busy| probes.contention(Probe::Memory, busy)),
            [1.0, 2.0, 4.0, 8.0]
        );
        assert_eq!(probes.contention(Probe::Float, 16.0), 1.0);
        assert_eq!(Probes { cores: 1, ..probes }.contention(Probe::Memory, 16.0), 1.0);
    }
}
