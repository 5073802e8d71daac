//! `loopwright probe`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use loopwright_autoscheduler::machine;
use loopwright_core::target::Target;

use crate::files::Ledger;

/// Describe this machine, for `--target`
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  loopwright probe -o server.json")]
pub struct Probe {
    /// Measure it even if that has been done, and use the new figures from now on
    #[arg(long)]
    again: bool,

    /// Write the description here, not to standard output
    #[arg(short = 'o', value_name = "FILE")]
    destination: Option<PathBuf>,
}

impl Probe {
    pub fn execute(self) -> Result<()> {
        let destination =
            Ledger::default().optional("the machine's description".into(), self.destination.as_deref())?;
        let probes = machine::kept_probes().filter(|_| !self.again).map_or_else(machine::probe_anew, Ok)?;
        let text = machine::file::text(&Target { probes: Some(probes), ..Target::host() })?;
        match destination {
            Some(file) => file.write(text),
            None => super::print(&text),
        }
    }
}
