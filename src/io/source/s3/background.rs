//! The threads on which requests run, for callers that are not asynchronous.

use std::process;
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

/// The process that has the runtime's threads. A fork copies the runtime, but not those.
static OWNER: LazyLock<u32> = LazyLock::new(process::id);

pub(super) fn start(work: impl Future<Output = ()> + Send + 'static) -> Result<()> {
    if *OWNER != process::id() {
        let cause = "S3 cannot be read in a process that was forked after S3 had been used";
        return Err(Error::new(ErrorKind::Io, cause)
            .with_help("start processes by \"spawn\", or fork before the dataset is opened"));
    }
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
