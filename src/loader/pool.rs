//! Threads that take the samples of the next few batches one at a time, and hand the batches over
//! in order.
//!
//! Whoever writes the last sample of a batch finishes it. So memory depends on the prefetch depth,
//! and not on the number of threads.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::batch::{BatchInProgress, FinishedBatch, SlotId};
use crate::error::Result;
use crate::runtime::memory::SparePools;
use crate::runtime::threads::{cannot_start_thread, guarded};

pub(super) struct WorkerPool {
    shared: Arc<PoolState>,
    /// An error if not even one thread could be started.
    threads: Result<Vec<JoinHandle<()>>>,
}

struct PoolState {
    start_batch: Box<dyn Fn(usize) -> BatchInProgress + Send + Sync>,
    batch_count: usize,
    prefetch: usize,
    spare_pools: Arc<SparePools>,
    queue: Mutex<BatchQueue>,
    /// Signalled when a batch has been taken, so that another may be started.
    has_room: Condvar,
    /// Signalled when a batch is ready.
    has_batch: Condvar,
}

#[derive(Default)]
struct BatchQueue {
    /// The next sample of the latest batch, while that has one that nobody has taken.
    next_job: Option<SlotJob>,
    started: usize,
    taken: usize,
    /// By their numbers.
    ready: HashMap<usize, Result<FinishedBatch>>,
    /// Until then, batches are started beyond the prefetch depth.
    runs_ahead_until: Option<Instant>,
    /// How many wait for room. Waking nobody would still be a call to the system.
    idle_workers: usize,
    is_stopped: bool,
}

impl BatchQueue {
    fn has_room(&self, prefetch: usize) -> bool {
        let is_running_ahead = |end| Instant::now() < end;
        self.started - self.taken < prefetch || self.runs_ahead_until.is_some_and(is_running_ahead)
    }

    /// Tells whether it is the next to be taken.
    fn deliver(&mut self, number: usize, batch: Result<FinishedBatch>) -> bool {
        self.ready.insert(number, batch);
        number == self.taken
    }

    fn next_is_ready(&self) -> bool {
        self.ready.contains_key(&self.taken)
    }
}

/// One sample to write.
struct SlotJob {
    number: usize,
    batch: Arc<BatchInProgress>,
    slot: SlotId,
}

impl SlotJob {
    /// The next sample of the same batch, if there is one.
    fn following(&self) -> Option<Self> {
        let index = self.slot.index() + 1;
        (index < self.batch.len()).then(|| Self {
            number: self.number,
            batch: self.batch.clone(),
            slot: SlotId::new(index),
        })
    }
}

impl PoolState {
    fn queue(&self) -> MutexGuard<'_, BatchQueue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What each thread does.
    fn work(&self) {
        while let Some(job) = self.wait_for_job() {
            job.batch.write(job.slot);
            let Some(batch) = Arc::into_inner(job.batch) else {
                continue;
            };
            // After a stop, the queue may have let go of a batch that is not all written.
            if self.queue().is_stopped {
                return;
            }
            let batch = guarded(|| batch.finish());
            // The lock is free again before the consumer wakes, or that would wait for it at once.
            let is_awaited = self.queue().deliver(job.number, batch);
            if is_awaited {
                self.has_batch.notify_one();
            }
        }
    }

    /// The next sample to write, or `None` when there will be no more.
    fn wait_for_job(&self) -> Option<SlotJob> {
        let mut queue = self.queue();
        while !queue.is_stopped {
            if let Some(job) = queue.next_job.take() {
                queue.next_job = job.following();
                return Some(job);
            }
            if queue.started == self.batch_count {
                break;
            }
            if queue.has_room(self.prefetch) {
                self.start_next_batch(&mut queue);
            } else {
                queue.idle_workers += 1;
                let woken = self.has_room.wait(queue);
                queue = woken.unwrap_or_else(PoisonError::into_inner);
                queue.idle_workers -= 1;
            }
        }
        None
    }

    fn start_next_batch(&self, queue: &mut BatchQueue) {
        let number = queue.started;
        queue.started += 1;
        // The consumer waits for every batch that was started, so even a panic must deliver one.
        match guarded(|| Ok((self.start_batch)(number))) {
            Ok(batch) => {
                queue.next_job = Some(SlotJob {
                    number,
                    batch: Arc::new(batch),
                    slot: SlotId::new(0),
                });
            }
            Err(panic) => {
                queue.deliver(number, Err(panic));
                self.has_batch.notify_one();
            }
        }
    }
}

impl WorkerPool {
    /// Starts threads on the batches that `start_batch` gives for `0..batch_count`.
    pub fn start(
        batch_count: usize,
        threads: usize,
        prefetch: usize,
        spare_pools: Arc<SparePools>,
        start_batch: impl Fn(usize) -> BatchInProgress + Send + Sync + 'static,
    ) -> Self {
        let shared = Arc::new(PoolState {
            start_batch: Box::new(start_batch),
            batch_count,
            prefetch,
            spare_pools,
            queue: Mutex::default(),
            has_room: Condvar::new(),
            has_batch: Condvar::new(),
        });
        let threads = spawn(&shared, threads);
        Self { shared, threads }
    }

    /// Waits until [`take`](Self::take) would not, or for `timeout`. It tells which.
    pub fn wait(&self, timeout: Duration) -> bool {
        if self.threads.is_err() {
            return true;
        }
        let queue = self.shared.queue();
        let has_batch = &self.shared.has_batch;
        let woken = has_batch.wait_timeout_while(queue, timeout, |queue| !queue.next_is_ready());
        let (queue, _) = woken.unwrap_or_else(PoisonError::into_inner);
        queue.next_is_ready()
    }

    /// Lifts the prefetch depth until the next batch is taken, and for `longest` at the most.
    pub fn run_ahead(&self, longest: Duration) {
        self.shared.queue().runs_ahead_until = Some(Instant::now() + longest);
        self.shared.has_room.notify_all();
    }

    /// Waits for the next batch, of which there must be one.
    pub fn take(&self) -> Result<FinishedBatch> {
        if let Err(error) = &self.threads {
            return Err(error.clone());
        }
        let mut queue = self.shared.queue();
        let number = queue.taken;
        loop {
            if let Some(batch) = queue.ready.remove(&number) {
                queue.taken += 1;
                queue.runs_ahead_until = None;
                let has_idle_workers = queue.idle_workers > 0;
                drop(queue);
                if has_idle_workers {
                    self.shared.has_room.notify_all();
                }
                return batch;
            }
            let woken = self.shared.has_batch.wait(queue);
            queue = woken.unwrap_or_else(PoisonError::into_inner);
        }
    }
}

/// Up to `count` workers. One is enough to go on with, if the system refuses more.
fn spawn(shared: &Arc<PoolState>, count: usize) -> Result<Vec<JoinHandle<()>>> {
    let mut threads = Vec::new();
    for _ in 0..count {
        let shared = shared.clone();
        let builder = thread::Builder::new().name("multitask".to_owned());
        match builder.spawn(move || shared.spare_pools.lend_for(|| shared.work())) {
            Ok(thread) => threads.push(thread),
            Err(_) if !threads.is_empty() => break,
            Err(error) => return Err(cannot_start_thread(error)),
        }
    }
    Ok(threads)
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        self.shared.queue().is_stopped = true;
        self.shared.has_room.notify_all();
        if let Ok(threads) = &mut self.threads {
            for thread in threads.drain(..) {
                // Workers turn panics into errors, so there is nothing left to report.
                let _ = thread.join();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn threads_pass_the_prefetch_depth_only_while_they_may_run_ahead() {
        let hang = Duration::from_secs(60);
        // A batch that panics is ready as soon as it has been started.
        let pool = WorkerPool::start(5, 1, 2, Arc::default(), |_| panic!("no batch"));
        let started_once_ready = |count: usize| {
            let is_behind = |queue: &mut BatchQueue| queue.ready.len() < count;
            let has_batch = &pool.shared.has_batch;
            let woken = has_batch.wait_timeout_while(pool.shared.queue(), hang, is_behind);
            woken.unwrap().0.started
        };
        assert_eq!(started_once_ready(2), 2);

        pool.run_ahead(hang);
        assert_eq!(started_once_ready(5), 5);

        assert!(pool.take().is_err());
        assert!(!pool.shared.queue().has_room(2));
    }

    #[test]
    fn a_panic_while_a_batch_is_started_takes_that_batchs_place() {
        let pool = WorkerPool::start(5, 2, 2, Arc::default(), |number| {
            panic!("no batch {number}")
        });
        for number in 0..5 {
            let error = pool.take().map(drop).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Panic);
            assert!(error.cause().ends_with(&format!("no batch {number}")));
        }
    }
}
