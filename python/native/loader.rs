//! A loader and its epochs. `_loader.py` decides which epoch comes next.

use std::time::Duration;

use candle_multitask::bindings::{self, ArrayEpoch, ArrayLoader};
use candle_multitask::{Error, ErrorKind, LoaderBuilder, Rank, Result};
use pyo3::prelude::*;

use crate::batch::{Parts, Record, into_parts};
use crate::errors::OrRaise;
use crate::hooks::Hook;
use crate::reader::Reader;
use crate::task::Task;
use crate::waiting::{SIGNAL_INTERVAL, run};

/// The index of this process and the number of processes, as a launcher has set them.
#[pyfunction]
pub fn rank_of_launcher(py: Python<'_>) -> PyResult<(usize, usize)> {
    let rank = bindings::rank_of_launcher().or_raise(py)?;
    Ok((rank.index(), rank.size()))
}

/// Each is the method of [`LoaderBuilder`] with its name.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    batch_size: Option<usize>,
    images_per_batch: Option<usize>,
    shuffle: bool,
    seed: u64,
    drop_last: bool,
    samples_per_batch: Option<Vec<usize>>,
    pool_statistics: bool,
    weighted: Option<(Vec<f64>, usize)>,
    group_by_size: bool,
    /// The rank that each call will give, if that is known already.
    rank: Option<(usize, usize)>,
    /// Whether it is the `evaluation_rank`.
    evaluates: bool,
    skip_corrupt: bool,
    threads: Option<usize>,
    prefetch: Option<usize>,
}

impl Options {
    fn build(self, builder: LoaderBuilder) -> Result<ArrayLoader> {
        let mut builder = builder
            .seed(self.seed)
            .drop_last(self.drop_last)
            .pool_statistics(self.pool_statistics)
            .group_by_size(self.group_by_size)
            .skip_corrupt(self.skip_corrupt);
        if let Some(batch_size) = self.batch_size {
            builder = builder.batch_size(batch_size);
        }
        if let Some(images) = self.images_per_batch {
            builder = builder.images_per_batch(images);
        }
        if self.shuffle {
            builder = builder.shuffle(self.seed);
        }
        if let Some(counts) = self.samples_per_batch {
            builder = builder.samples_per_batch(counts);
        }
        if let Some((weights, draws)) = self.weighted {
            builder = builder.weighted(weights, draws);
        }
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        let (index, size) = self.rank.unwrap_or((0, 1));
        let rank = Rank::new(index, size)?;
        builder = if self.evaluates {
            builder.evaluation_rank(rank)
        } else {
            builder.rank(rank)
        };
        ArrayLoader::build(builder, self.prefetch)
    }
}

#[pyclass(frozen, module = "candle_multitask._native")]
pub struct Loader(ArrayLoader);

#[pymethods]
impl Loader {
    #[new]
    fn new(
        py: Python<'_>,
        reader: &Reader,
        joined: Vec<PyRef<'_, Reader>>,
        options: Options,
    ) -> PyResult<Self> {
        let mut builder = reader.0.loader();
        for other in joined {
            builder = builder.join(&other.0);
        }
        run(py, move || options.build(builder)).map(Self)
    }

    fn statistics(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.0.statistics().or_raise(py)?.to_json().to_string())
    }

    fn task(&self, py: Python<'_>, name: &str) -> PyResult<Task> {
        self.0.task(name).cloned().map(Task).or_raise(py)
    }

    fn batch_count(&self, py: Python<'_>, epoch: u64, rank: (usize, usize)) -> PyResult<usize> {
        let loader = self.0.clone();
        run(py, move || Ok(on_rank(&loader, rank)?.batch_count(epoch)))
    }

    fn first_state(&self, epoch: u64) -> String {
        self.0.first_state(epoch)
    }

    fn check_state(&self, py: Python<'_>, state: String) -> PyResult<()> {
        let loader = self.0.clone();
        run(py, move || loader.check_state(&state))
    }

    fn state_after(
        &self,
        py: Python<'_>,
        epoch: u64,
        batches: usize,
        rank: (usize, usize),
    ) -> PyResult<String> {
        let loader = self.0.clone();
        run(py, move || {
            Ok(on_rank(&loader, rank)?.state_after(epoch, batches))
        })
    }

    fn layouts(&self) -> Vec<(&str, bool, Option<usize>)> {
        self.0.layouts()
    }

    fn scalings_of_bytes(&self, py: Python<'_>) -> PyResult<Vec<(String, Vec<[f32; 3]>)>> {
        let loader = self.0.clone();
        run(py, move || loader.scalings_of_bytes())
    }

    fn remake(
        &self,
        py: Python<'_>,
        key: (u64, usize),
        samples: Vec<(usize, String, u32)>,
        are_repeats: bool,
    ) -> PyResult<Record> {
        let loader = self.0.clone();
        run(py, move || loader.remake(key, &samples, are_repeats)).map(Record)
    }

    fn resume(
        &self,
        py: Python<'_>,
        state: String,
        rank: (usize, usize),
        map: Option<Hook>,
    ) -> PyResult<Epoch> {
        let loader = self.0.clone();
        let map = map.map(Hook::into_map);
        run(py, move || on_rank(&loader, rank)?.resume(&state, map)).map(Epoch)
    }
}

fn on_rank(loader: &ArrayLoader, (index, size): (usize, usize)) -> Result<ArrayLoader> {
    loader.on_rank(Rank::new(index, size)?)
}

#[pyclass(module = "candle_multitask._native")]
pub struct Epoch(ArrayEpoch);

#[pymethods]
impl Epoch {
    /// The next batch, the state after it and whether it is the last, or `None` after the last.
    fn take(this: &Bound<'_, Self>) -> PyResult<Option<(Parts, String, bool)>> {
        let py = this.py();
        let Ok(mut this) = this.try_borrow_mut() else {
            let cause = "another thread is waiting for the next batch of this iteration";
            let error = Error::new(ErrorKind::State, cause).with_help("let one thread take them");
            return Err(error).or_raise(py);
        };
        let epoch = &mut this.0;
        // If the batch is ready, the GIL is kept. Getting it back from a busy thread takes 5 ms.
        let mut is_ready = epoch.wait(Duration::ZERO).or_raise(py)?;
        while !is_ready {
            is_ready = py.detach(|| epoch.wait(SIGNAL_INTERVAL)).or_raise(py)?;
            py.check_signals()?;
        }
        let taken = epoch.take().or_raise(py)?;
        let is_last = epoch.batches_left() == 0;
        Ok(taken.map(|(batch, state)| (into_parts(batch), state, is_last)))
    }
}

impl Drop for Epoch {
    fn drop(&mut self) {
        if self.0.is_open() {
            Python::try_attach(|py| py.detach(|| self.0.close()));
        }
    }
}
