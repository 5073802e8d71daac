//! Long work runs on threads of its own. The thread that asked for it waits without the GIL, heeds Ctrl-C, and runs
//! the user's callbacks, which so see its context and are never entered twice at once.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use loopwright::experiment::Interrupter;
use pyo3::prelude::*;

use crate::raise;

/// How often Python gets to handle signals.
const POLL: Duration = Duration::from_millis(50);

enum Message {
    Call(Box<dyn FnOnce(Python) -> PyResult<()> + Send>),
    Done,
}

/// The way back to the waiting thread.
#[derive(Clone)]
pub struct Caller(Sender<Message>);

impl Caller {
    /// None once any callback has raised, or the user has interrupted. The work is then cut short.
    pub fn ask<T: Send + 'static>(
        &self,
        callback: impl FnOnce(Python) -> PyResult<T> + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = mpsc::channel();
        self.0
            .send(Message::Call(Box::new(move |py| callback(py).map(|value| _ = reply.send(value)))))
            .ok()?;
        answer.recv().ok()
    }
}

/// Ends the wait, even in a panic.
struct Farewell(Caller);

impl Drop for Farewell {
    fn drop(&mut self) {
        let _ = self.0.0.send(Message::Done);
    }
}

/// The result of `work`, or the first exception of a callback or a signal handler, as itself.
pub fn wait_for<T: Send>(
    py: Python,
    work: impl FnOnce(&Caller) -> loopwright::Result<T> + Send,
) -> PyResult<T> {
    let (interrupter, (sender, messages)) = (&Interrupter::default(), mpsc::channel());
    py.detach(move || {
        thread::scope(|scope| {
            let farewell = Farewell(Caller(sender));
            let worker = scope.spawn(move || interrupter.run(|| work(&{ farewell }.0)));
            let mut outcome = Ok(());
            loop {
                match messages.recv_timeout(POLL) {
                    Ok(Message::Done) | Err(RecvTimeoutError::Disconnected) => break,
                    _ if outcome.is_err() => {}
                    Ok(Message::Call(callback)) => outcome = Python::attach(callback),
                    Err(RecvTimeoutError::Timeout) => outcome = Python::attach(|py| py.check_signals()),
                }
                if outcome.is_err() {
                    interrupter.interrupt();
                }
            }
            let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            outcome.and(result.map_err(raise))
        })
    })
}
