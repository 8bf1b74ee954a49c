//! Work spread over threads, with results in order, panics as errors, and a way to end it early.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use crate::error::{Error, ErrorKind, Result};

/// Items are worked on in rounds of this many, which bounds the results that are held at once.
const ITEMS_PER_ROUND: usize = 4096;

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

pub(crate) fn cannot_start_thread(error: std::io::Error) -> Error {
    Error::from(error)
        .within("cannot start a thread")
        .with_help("run fewer threads or processes")
}

/// Runs `work`, with a panic turned into an error.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catching(work).unwrap_or_else(|message| {
        let cause = format!("a worker panicked: {message}");
        Err(Error::new(ErrorKind::Panic, cause))
    })
}

/// The result of `work`, or the message of its panic.
pub(crate) fn catching<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| message_of(&*panic).to_owned())
}

fn message_of(panic: &(dyn Any + Send)) -> &str {
    if let Some(message) = panic.downcast_ref::<String>() {
        message
    } else if let Some(message) = panic.downcast_ref::<&str>() {
        message
    } else {
        "no message"
    }
}

impl Workers {
    /// Runs `work` on `0..count`, and hands each result to `collect` in order.
    ///
    /// Of several errors, the one with the lowest index is returned, whatever the timing.
    pub fn run<T: Send>(
        &self,
        job: &str,
        count: usize,
        work: impl Fn(usize) -> Result<T> + Sync,
        mut collect: impl FnMut(usize, T) -> Result<()>,
    ) -> Result<()> {
        let interrupt = Interrupt::of_this_thread();
        let work = |index| interrupt.check().and_then(|()| work(index));
        let done = AtomicUsize::new(0);
        let report_one_done = || {
            if let Some(progress) = &self.progress {
                progress(job, done.fetch_add(1, Relaxed) + 1, count);
            }
        };
        for start in (0..count).step_by(ITEMS_PER_ROUND) {
            let end = count.min(start + ITEMS_PER_ROUND);
            let queue = Queue::new(start..end);
            let threads = self.threads.min(end - start);
            let mut outcomes = on_threads(threads, || queue.work_off(work, report_one_done));
            outcomes.sort_unstable_by_key(|outcome| outcome.index);
            for outcome in outcomes {
                collect(outcome.index, outcome.result?)?;
            }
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

struct Outcome<T> {
    index: usize,
    result: Result<T>,
}

/// Hands out the indices of a range in order, each to one thread.
struct Queue {
    next: AtomicUsize,
    end: usize,
}

impl Queue {
    fn new(indices: Range<usize>) -> Self {
        Self {
            next: AtomicUsize::new(indices.start),
            end: indices.end,
        }
    }

    fn take(&self) -> Option<usize> {
        let index = self.next.fetch_add(1, Relaxed);
        (index < self.end).then_some(index)
    }

    /// Works until the queue is empty. An error empties it for all threads, which by then have
    /// taken every lower index.
    fn work_off<T>(
        &self,
        work: impl Fn(usize) -> Result<T>,
        report_one_done: impl Fn(),
    ) -> Vec<Outcome<T>> {
        let mut outcomes = Vec::new();
        while let Some(index) = self.take() {
            let result = guarded(|| work(index));
            if result.is_err() {
                self.next.store(self.end, Relaxed);
            }
            outcomes.push(Outcome { index, result });
            report_one_done();
        }
        outcomes
    }
}

/// Runs `work` on `threads` threads, of which this is one, and joins what they return.
fn on_threads<T: Send>(threads: usize, work: impl Fn() -> Vec<T> + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let mut others = Vec::new();
        for _ in 1..threads {
            match thread::Builder::new().spawn_scoped(scope, &work) {
                Ok(other) => others.push(other),
                // If the system refuses a thread, the others do its share.
                Err(_) => break,
            }
        }
        let mut results = work();
        for other in others {
            match other.join() {
                Ok(more) => results.extend(more),
                Err(panic) => resume_unwind(panic),
            }
        }
        results
    })
}

thread_local!(static CURRENT: RefCell<Interrupt> = RefCell::default());

/// A flag that [`Workers`] look at before each item, so that another thread can end a job early.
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
