//! Samples that a user's function gives, in place of files.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use bytes::Bytes;

use super::{IdRank, TaskSource};
use crate::array::Array;
use crate::dataset::index::{Entries, EntryId, Ids, Listing};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::Probed;
use crate::task::Task;

/// The index takes about 50 bytes for each.
const MOST_SAMPLES: usize = 100_000_000;

/// What [a function](crate::ReaderBuilder::from_function) gives for one task of one sample.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Stored {
    /// The array that a file would hold. Keys such as `scale` and `ignore` apply to it.
    Array(Array),
    /// The contents of a file whose first bytes tell its format, such as a JPEG, a PNG or an npy.
    File(Vec<u8>),
}

impl From<Array> for Stored {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

type StoredTasks = Vec<(String, Stored)>;

/// What the function has given for one sample, once a task has needed it.
pub(crate) type FunctionResult = OnceLock<Result<StoredTasks>>;

pub(crate) type MakeSample = dyn Fn(usize) -> Result<StoredTasks> + Send + Sync;

pub(crate) struct SampleFunction {
    make: Arc<MakeSample>,
    listing: Listing,
    /// The samples that are being read, by their indices.
    held: Mutex<Vec<(usize, Weak<FunctionResult>)>>,
}

impl SampleFunction {
    pub fn new(length: usize, make: Arc<MakeSample>) -> Result<Self> {
        if !(1..=MOST_SAMPLES).contains(&length) {
            let cause = format!("a dataset without files cannot have {length} samples");
            return Err(Error::config(cause).with_help(format!("give it 1 to {MOST_SAMPLES}")));
        }
        let mut ids = Ids::default();
        for index in 0..length {
            ids.push(&index.to_string());
        }
        let listing = Listing {
            ids: Arc::new(ids),
            entries: (0..length).map(|index| Some(EntryId::new(index))).collect(),
        };
        let held = Mutex::default();
        Ok(Self {
            make,
            listing,
            held,
        })
    }

    /// While this is held, the function is called at most once for all tasks of the sample.
    pub fn hold(&self, index: usize) -> Arc<FunctionResult> {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        held.retain(|(_, result)| result.strong_count() > 0);
        let mut own = held.iter().filter(|(other, _)| *other == index);
        own.find_map(|(_, result)| result.upgrade())
            .unwrap_or_else(|| {
                let result = Arc::default();
                held.push((index, Arc::downgrade(&result)));
                result
            })
    }
}

/// One task of the function's samples.
pub(in crate::dataset) struct FunctionTask {
    pub function: Arc<SampleFunction>,
    pub task: Task,
}

impl FunctionTask {
    fn with_stored<T>(&self, entry: EntryId, take: impl FnOnce(&Stored) -> Result<T>) -> Result<T> {
        let result = self.function.hold(entry.index());
        let tasks = result.get_or_init(|| (self.function.make)(entry.index()));
        let tasks = tasks.as_ref().map_err(Error::clone)?;
        match tasks.iter().find(|(name, _)| name == self.task.name()) {
            Some((_, stored)) => take(stored),
            None => Err(
                Error::new(ErrorKind::Missing, "the function has given nothing for it")
                    .with_help("give every task of every sample, with NaN or ignored labels"),
            ),
        }
    }
}

impl TaskSource for FunctionTask {
    fn id_rank(&self) -> Option<IdRank> {
        Some(IdRank::Own)
    }

    fn list_ids(&mut self, _: &mut dyn FnMut(Error)) -> Option<&Listing> {
        Some(&self.function.listing)
    }

    fn assign(&mut self, _: &Arc<Ids>, _: &mut dyn FnMut(Error)) -> Entries {
        Entries::PerSample(self.function.listing.entries.clone())
    }

    fn probe(&self, entry: EntryId, _: &str) -> Result<Probed> {
        let bytes = self.with_stored(entry, |stored| match stored {
            Stored::Array(_) => Ok(None),
            Stored::File(contents) => Ok(Some(Bytes::copy_from_slice(contents))),
        })?;
        Ok(Probed {
            bytes,
            ..Probed::default()
        })
    }

    fn read(&self, entry: EntryId, _: &str, fetched: Option<Bytes>) -> Result<Array> {
        let decoder = self.task.decoder();
        self.with_stored(entry, |stored| match stored {
            Stored::Array(array) => {
                let limits = decoder.limits();
                limits.array_size(array.shape(), array.dtype().size())?;
                decoder.arrange(array.clone())
            }
            Stored::File(contents) => {
                let bytes = fetched.unwrap_or_else(|| Bytes::copy_from_slice(contents));
                decoder.read(&decoder.name_for(contents)?, bytes)
            }
        })
    }
}
