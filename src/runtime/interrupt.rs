//! Ending a long job early, from another thread.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, ErrorKind, Result};

thread_local!(static CURRENT: RefCell<Interrupt> = RefCell::default());

/// A flag that [`Workers`](super::threads::Workers) look at before each item.
#[derive(Clone, Default)]
pub(crate) struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// The flag of the jobs that this thread starts.
    pub fn of_this_thread() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    pub fn apply_to_this_thread(self) {
        CURRENT.set(self);
    }

    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// An error, once the flag has been raised.
    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            return Err(interrupted());
        }
        Ok(())
    }
}

pub(crate) fn interrupted() -> Error {
    Error::new(ErrorKind::Io, "the program was interrupted").with_help("run it again")
}
