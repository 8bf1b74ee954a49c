//! Refusing to work in a process that was forked while threads of ours were running.
//!
//! A fork copies every lock as it is, and none of the threads that hold one. A child that waited
//! for such a lock would wait for ever. If no thread of ours was running, no lock was held, and the
//! child can use all that it has inherited.

use std::process;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use crate::error::{Error, ErrorKind, Result};

/// How many values of [`Running`] there are.
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// The process that has made them.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Lives for as long as some threads of ours may be running.
pub(super) struct Running(());

impl Running {
    pub fn begin() -> Result<Self> {
        check()?;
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
pub(super) fn check() -> Result<()> {
    if COUNT.load(SeqCst) == 0 || OWNER.load(SeqCst) == process::id() {
        return Ok(());
    }
    let cause = "this process was forked during an epoch or another call, without their threads";
    Err(Error::new(ErrorKind::State, cause)
        .with_help("fork between epochs, or start processes by \"spawn\""))
}
