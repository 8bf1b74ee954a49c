//! The threads on which requests run, for callers that are not asynchronous.

use std::sync::{LazyLock, mpsc};

use tokio::runtime::{Builder, Runtime};

use super::errors::CHECK_SETTINGS;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::threads;

const MOST_THREADS: usize = 8;

/// There is one for the process and it is never dropped, so that a reader may be used and dropped
/// inside another runtime.
static RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(threads::cores().min(MOST_THREADS))
        .enable_all()
        .build()
        .map_err(|error| Error::new(ErrorKind::Io, &error).with_source(error))
});

pub(super) fn start(work: impl Future<Output = ()> + Send + 'static) -> Result<()> {
    RUNTIME.as_ref().map_err(Error::clone)?.spawn(work);
    Ok(())
}

/// Runs `work` and waits for its result. `block_on` would panic inside another runtime.
pub(super) fn wait_for<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    start(async move {
        let _ = sender.send(work.await);
    })?;
    receiver.recv().unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Io, "the request could not be sent").with_help(CHECK_SETTINGS))
    })
}
