//! Where a loader is, in a form that can be saved.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::io::{keys, text};
use crate::limits::Limits;

/// How far an epoch has been consumed. It prints as one line of JSON, parses back, and works with serde.
///
/// It counts positions in the epoch's global order, so it is the same on every rank after the same number of batches,
/// and resumes with any number of threads or ranks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoaderState {
    pub(super) version: u64,
    /// Hashes, as text because many JSON readers round large numbers.
    pub(super) dataset: String,
    pub(super) order: String,
    pub(super) seed: u64,
    pub(super) epoch: u64,
    pub(super) position: u64,
}

impl LoaderState {
    /// The epoch that it is in. After that epoch's last batch, resuming gives no more of them.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// How many samples of the epoch all ranks together have consumed.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Refuses to continue `self` with a loader whose fresh state is `loader`, if the stream would be another.
    pub(super) fn check_against(&self, loader: &Self) -> Result<()> {
        keys::check_version(self.version).map_err(|error| error.within("the loader's state"))?;
        let cause = match self {
            _ if self.dataset != loader.dataset => {
                "the state is of another dataset, or of other samples of it".to_owned()
            }
            _ if self.seed != loader.seed => {
                format!(
                    "the state has the seed {}, but the loader has {}",
                    self.seed, loader.seed
                )
            }
            _ if self.order != loader.order => {
                "the state is of another order: shuffling, weights or grouping differ".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::State, cause)
            .with_help("build the loader as it was, or start a new epoch"))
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
        document["version"]
            .as_u64()
            .map_or(Ok(()), keys::check_version)
            .map_err(|error| error.within("the loader's state"))?;
        serde_json::from_value(document).map_err(|error| {
            Error::new(
                ErrorKind::State,
                format!("this is not a loader's state: {error}"),
            )
            .with_help("give what `Epoch::state` printed")
        })
    }
}
