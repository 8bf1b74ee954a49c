//! Work on a thread of its own, so that the caller can look for Ctrl-C while it waits.

use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use super::fork::Running;
use crate::error::Result;
use crate::runtime::interrupt::Interrupt;
use crate::runtime::threads::{cannot_start_thread, guarded};

/// Work that has been started. It goes on if this is dropped.
pub struct Call<T> {
    outcome: Receiver<Result<T>>,
    interrupt: Interrupt,
}

impl<T: Send + 'static> Call<T> {
    /// Starts `work`. A panic in it becomes an error.
    pub fn start(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        let running = Running::begin()?;
        let (sender, outcome) = mpsc::channel();
        let interrupt = Interrupt::default();
        let own_interrupt = interrupt.clone();
        let run = move || {
            own_interrupt.apply_to_this_thread();
            let outcome = guarded(work);
            // The caller may fork as soon as it has the outcome.
            drop(running);
            // Nobody may be waiting any more.
            let _ = sender.send(outcome);
        };
        let thread = thread::Builder::new().name("multitask".to_owned());
        thread.spawn(run).map_err(cannot_start_thread)?;
        Ok(Self { outcome, interrupt })
    }

    /// The outcome, if it comes within `timeout`. It comes only once.
    pub fn wait(&mut self, timeout: Duration) -> Option<Result<T>> {
        self.outcome.recv_timeout(timeout).ok()
    }

    /// Makes the work fail before its next sample.
    pub fn interrupt(&self) {
        self.interrupt.raise();
    }
}
