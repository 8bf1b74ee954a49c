//! Where a loader is, in a form that can be saved.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::io::text;
use crate::io::version::StoredFormat;
use crate::limits::Limits;

const FORMAT: StoredFormat = StoredFormat {
    name: "loader-state",
    version: 1,
};

/// How far an epoch has been consumed. It prints as one line of JSON, parses back, and works with
/// serde.
///
/// It counts positions in the epoch's global order, so it is the same on every rank after the same
/// number of batches, and resumes with any number of threads or ranks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoaderState {
    version: u64,
    /// Hashes, as text because many JSON readers round large numbers.
    dataset: String,
    order: String,
    seed: u64,
    epoch: u64,
    position: u64,
}

impl LoaderState {
    /// The state before the first batch, given the hashes of the dataset and of the order.
    pub(super) fn first(dataset: u64, order: u64, seed: u64) -> Self {
        Self {
            version: FORMAT.version,
            dataset: format!("{dataset:016x}"),
            order: format!("{order:016x}"),
            seed,
            epoch: 0,
            position: 0,
        }
    }

    /// The state of the same loader before the first batch of any epoch.
    pub(super) fn at_start_of(&self, epoch: u64) -> Self {
        Self {
            epoch,
            position: 0,
            ..self.clone()
        }
    }

    pub(super) fn move_to(&mut self, position: usize) {
        self.position = position as u64;
    }

    /// The epoch that it is in. After that epoch's last batch, resuming gives no more of them.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// How many samples of the epoch all ranks together have consumed.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Refuses to continue `self` with a loader whose fresh state is `loader`, if the stream would
    /// be another.
    pub(super) fn check_against(&self, loader: &Self) -> Result<()> {
        check_version(self.version)?;
        let cause = if self.dataset != loader.dataset {
            "the state is of another dataset, or of other samples of it".to_owned()
        } else if self.seed != loader.seed {
            format!(
                "the state has the seed {}, but the loader has {}",
                self.seed, loader.seed
            )
        } else if self.order != loader.order {
            let settings = "the samples per batch, shuffling, weights or grouping";
            format!("the state is of another order: {settings} differ")
        } else {
            return Ok(());
        };
        let help = "build the loader as it was, or start a new epoch";
        Err(Error::new(ErrorKind::State, cause).with_help(help))
    }
}

impl fmt::Display for LoaderState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for LoaderState {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self> {
        let document = text::json(json.as_bytes(), &Limits::default())?;
        // A later version may have other fields, and its number is the better thing to report.
        if let Some(version) = document["version"].as_u64() {
            check_version(version)?;
        }
        serde_json::from_value(document).map_err(|error| {
            let cause = format!("this is not a loader's state: {error}");
            Error::new(ErrorKind::State, cause).with_help("give a state as a loader has saved it")
        })
    }
}

fn check_version(version: u64) -> Result<()> {
    FORMAT
        .check(version)
        .map_err(|error| error.within("the loader's state"))
}
