//! The worker as the operating system sees it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::SUBCOMMAND;
use super::protocol::{self, Fault, Reply, Request};
use crate::log::Outcome;

/// The bytes of a dead worker's standard error that its trial keeps.
const LAST_WORDS: u64 = 2000;

/// A running worker, which is killed when this is dropped.
pub(super) struct Process {
    child: Child,
    /// A child of `fork` has a copy of this, and must leave the worker alone.
    parent: u32,
    requests: ChildStdin,
    replies: Receiver<Reply>,
    stderr: File,
}

impl Process {
    pub fn spawn(executable: &Path) -> Result<Process> {
        let stderr = tempfile::tempfile().context("cannot make a temporary file")?;
        let mut child = Command::new(executable)
            .arg(SUBCOMMAND)
            // Ctrl-C is for the parent alone, or it would look like a crash.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.try_clone()?)
            .spawn()
            .with_context(|| format!("cannot start the worker `{}`", executable.display()))?;
        let (requests, stdout) =
            child.stdin.take().zip(child.stdout.take()).context("the worker has no pipes")?;
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || {
            // A user's own program may print before it turns into a worker.
            let lines = BufReader::new(stdout).split(b'\n').map_while(Result::ok);
            lines
                .filter_map(|line| serde_json::from_slice(&line).ok())
                .try_for_each(|reply| sender.send(reply))
        });
        Ok(Process { child, parent: std::process::id(), requests, replies, stderr })
    }

    /// Sends a request and the bytes that go with it. If the worker is dead, `receive` will say so.
    pub fn send(&mut self, request: &Request, payload: &[&[u8]]) {
        let _ = protocol::send(&self.requests, request)
            .and_then(|()| payload.iter().try_for_each(|bytes| self.requests.write_all(bytes)));
    }

    /// The next reply. After a fault the worker is fit only to be dropped.
    pub fn receive(&mut self, activity: &str, limit: Duration) -> Result<Reply, Fault> {
        match self.replies.recv_timeout(limit) {
            Ok(Reply::Failed(fault)) => Err(fault),
            Ok(reply) => Ok(reply),
            Err(RecvTimeoutError::Timeout) => Err(Fault::new(
                Outcome::Timeout,
                format!("{activity} took over {:.1} s", limit.as_secs_f64()),
            )),
            Err(RecvTimeoutError::Disconnected) => {
                let cause = self.cause_of_death().unwrap_or_else(|error| error.to_string());
                Err(Fault::new(Outcome::Crash, format!("the worker died while {activity}: {}", cause.trim())))
            }
        }
    }

    fn cause_of_death(&mut self) -> std::io::Result<String> {
        self.child.kill()?;
        let (status, mut words) = (self.child.wait()?, Vec::new());
        self.stderr.rewind()?;
        (&self.stderr).take(LAST_WORDS).read_to_end(&mut words)?;
        Ok(format!("{status}\n{}", String::from_utf8_lossy(&words)))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.parent == std::process::id() {
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}
