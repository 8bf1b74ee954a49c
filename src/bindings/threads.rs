//! Work on a thread of its own, so that the caller can look for Ctrl-C while it waits, and the
//! guard against a fork while such threads run.
//!
//! A fork copies every lock as it is, and none of the threads that hold one. A child that waited
//! for such a lock would wait for ever. If no thread of ours was running, no lock was held, and the
//! child can use all that it has inherited.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{process, thread};

use crate::error::{Error, ErrorKind, Result};
use crate::runtime::threads::{Interrupt, cannot_start_thread, guarded};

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

/// How many values of [`Running`] there are.
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// The process that has made them.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Lives for as long as some threads of ours may be running.
pub(super) struct Running(());

impl Running {
    pub fn begin() -> Result<Self> {
        check_not_forked()?;
        OWNER.store(process::id(), SeqCst);
        COUNT.fetch_add(1, SeqCst);
        Ok(Self(()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        COUNT.fetch_sub(1, SeqCst);
    }
}

/// An error if this process was forked while threads of ours were running.
pub(super) fn check_not_forked() -> Result<()> {
    if COUNT.load(SeqCst) == 0 || OWNER.load(SeqCst) == process::id() {
        return Ok(());
    }
    let cause = "this process was forked during an epoch or another call, without their threads";
    Err(Error::new(ErrorKind::State, cause)
        .with_help("fork between epochs, or start processes by \"spawn\""))
}
