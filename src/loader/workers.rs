//! Threads that take the samples of the next few batches one at a time, and hand batches over in order.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use crate::batch::{Assembly, Batch};
use crate::error::{Error, Result};
use crate::runtime::threads::guarded;

/// Whoever writes the last sample of a batch finishes it, so memory depends on the prefetch depth and not on threads.
pub(super) struct Pool {
    shared: Arc<Shared>,
    threads: Result<Vec<JoinHandle<()>>>,
}

struct Shared {
    assemble: Box<dyn Fn(usize) -> Assembly + Send + Sync>,
    batches: usize,
    prefetch: usize,
    queue: Mutex<Queue>,
    room: Condvar,
    finished: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The latest batch, while it has a slot that nobody has taken, and that slot.
    open: Option<(Arc<Assembly>, usize)>,
    started: usize,
    taken: usize,
    ready: HashMap<usize, Result<Batch>>,
    stopped: bool,
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A batch's number, the batch and a slot of it; or `None` when there will be no more.
    fn next_job(&self) -> Option<(usize, Arc<Assembly>, usize)> {
        let is_full = |queue: &mut Queue| {
            !queue.stopped
                && queue.open.is_none()
                && queue.started < self.batches
                && queue.started - queue.taken >= self.prefetch
        };
        let mut queue = self
            .room
            .wait_while(self.queue(), is_full)
            .unwrap_or_else(PoisonError::into_inner);
        let (assembly, slot) = match queue.open.take() {
            _ if queue.stopped => return None,
            Some(open) => open,
            None if queue.started == self.batches => return None,
            None => {
                queue.started += 1;
                (Arc::new((self.assemble)(queue.started - 1)), 0)
            }
        };
        queue.open = (slot + 1 < assembly.len()).then(|| (assembly.clone(), slot + 1));
        Some((queue.started - 1, assembly, slot))
    }

    fn work(&self) {
        while let Some((number, assembly, slot)) = self.next_job() {
            assembly.write(slot);
            // After a stop, the queue may have let go of a batch that is not all written.
            if let Some(assembly) = Arc::into_inner(assembly).filter(|_| !self.queue().stopped) {
                let batch = guarded(|| assembly.finish());
                self.queue().ready.insert(number, batch);
                self.finished.notify_one();
            }
        }
    }
}

impl Pool {
    pub fn start(
        batches: usize,
        threads: usize,
        prefetch: usize,
        assemble: impl Fn(usize) -> Assembly + Send + Sync + 'static,
    ) -> Self {
        let (queue, room, finished) = Default::default();
        let shared = Arc::new(Shared {
            assemble: Box::new(assemble),
            batches,
            prefetch,
            queue,
            room,
            finished,
        });
        let spawn = || {
            let shared = shared.clone();
            thread::Builder::new()
                .name("multitask".to_owned())
                .spawn(move || shared.work())
        };
        // One thread is enough to go on with, if the system refuses more.
        let threads = spawn().map(|first| {
            [first]
                .into_iter()
                .chain((1..threads).map_while(|_| spawn().ok()))
                .collect()
        });
        Self {
            threads: threads.map_err(|error| {
                Error::from(error)
                    .within("cannot start a thread")
                    .with_help("run fewer threads or processes")
            }),
            shared,
        }
    }

    /// Waits for the next batch, of which there must be one.
    pub fn take(&self) -> Result<Batch> {
        self.threads.as_ref().map_err(Clone::clone)?;
        let mut queue = self.shared.queue();
        let number = queue.taken;
        loop {
            if let Some(batch) = queue.ready.remove(&number) {
                queue.taken += 1;
                self.shared.room.notify_all();
                return batch;
            }
            queue = self
                .shared
                .finished
                .wait(queue)
                .unwrap_or_else(PoisonError::into_inner);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.queue().stopped = true;
        self.shared.room.notify_all();
        self.threads
            .iter_mut()
            .flat_map(std::mem::take)
            .for_each(|thread| drop(thread.join()));
    }
}
