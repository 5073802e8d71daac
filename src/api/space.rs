//! The limits of a search.

use loopwright_core::space;
use loopwright_core::target::Profile;

use crate::{Error, Result};

/// Which schedules a search may try, and which compiler they are for. `docs/reference.md` lists the moves and the limits.
///
/// ```
/// use loopwright::{Autoscheduler, SpaceConfig, Target};
///
/// let space = SpaceConfig::new().without("slide")?.with_limit("copies", 8)?;
/// let autoscheduler = Autoscheduler::new(Target::host()).with_space(space);
/// # Ok::<(), loopwright::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct SpaceConfig(pub(crate) space::SpaceConfig);

impl SpaceConfig {
    /// Every move, with the usual limits, for Loopwright's own compiler.
    pub fn new() -> SpaceConfig {
        SpaceConfig::default()
    }

    /// For schedules that Halide will compile.
    #[must_use]
    pub fn for_halide(self) -> SpaceConfig {
        SpaceConfig(self.0.with_profile(Profile::HALIDE))
    }

    /// Switches off the move called `name`, and those that need it.
    pub fn without(self, name: &str) -> Result<SpaceConfig> {
        self.0.without(name).map(SpaceConfig).map_err(Error::new)
    }

    pub fn with_limit(self, name: &str, value: u32) -> Result<SpaceConfig> {
        self.0.with_limit(name, value).map(SpaceConfig).map_err(Error::new)
    }
}
