//! Work spread over threads, with results in order and panics as errors.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use crate::error::{Error, ErrorKind, Result};

/// Told the name of a long job, how many of its items are done, and how many there are.
pub(crate) type Progress = Arc<dyn Fn(&str, usize, usize) + Send + Sync>;

/// How many threads to use, and whom to tell how far they are.
#[derive(Clone)]
pub(crate) struct Workers {
    pub threads: usize,
    pub progress: Option<Progress>,
}

pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `work`, with a panic turned into an error.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(
            ErrorKind::Panic,
            format!("a worker panicked: {}", message.unwrap_or("no message")),
        ))
    })
}

impl Workers {
    /// Runs `work` on `0..count` and hands each result to `collect` in order, holding few at a time.
    /// Of several errors, the one with the lowest index is returned, whatever the timing.
    pub fn run<T: Send>(
        &self,
        job: &str,
        count: usize,
        work: impl Fn(usize) -> Result<T> + Sync,
        mut collect: impl FnMut(usize, T) -> Result<()>,
    ) -> Result<()> {
        const ROUND: usize = 4096;
        let done = AtomicUsize::new(0);
        for start in (0..count).step_by(ROUND) {
            let (next, end) = (AtomicUsize::new(start), count.min(start + ROUND));
            let worker = || {
                let mut results = Vec::new();
                for index in std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                    .take_while(|&index| index < end)
                {
                    let result = guarded(|| work(index));
                    if result.is_err() {
                        next.store(end, Relaxed);
                    }
                    results.push((index, result));
                    if let Some(progress) = &self.progress {
                        progress(job, done.fetch_add(1, Relaxed) + 1, count);
                    }
                }
                results
            };
            let mut results = thread::scope(|scope| {
                // If the system refuses a thread, the others do its share.
                let spawn = |_| thread::Builder::new().spawn_scoped(scope, worker).ok();
                let others: Vec<_> = (1..self.threads.min(end - start))
                    .map_while(spawn)
                    .collect();
                let mut results = worker();
                for other in others {
                    results.extend(
                        other
                            .join()
                            .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                    );
                }
                results
            });
            results.sort_unstable_by_key(|(index, _)| *index);
            results
                .into_iter()
                .try_for_each(|(index, result)| collect(index, result?))?;
        }
        Ok(())
    }

    /// The results of `work` on `0..count`.
    pub fn map<T: Send>(
        &self,
        job: &str,
        count: usize,
        work: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        self.run(job, count, work, |_, result| {
            results.push(result);
            Ok(())
        })?;
        Ok(results)
    }
}
