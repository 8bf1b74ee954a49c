//! The frames that an accumulator has had predictions for, so that none counts twice.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};

/// The ids in each dataset, which goes by a hash in hexadecimal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ScoredFrames(BTreeMap<String, BTreeSet<String>>);

impl ScoredFrames {
    pub fn one(dataset: u64, id: &str) -> Self {
        let ids = BTreeSet::from([id.to_owned()]);
        Self(BTreeMap::from([(format!("{dataset:016x}"), ids)]))
    }

    /// Refuses a frame that both have.
    pub fn check_apart(&self, other: &Self) -> Result<()> {
        let mut shared = other.0.iter().filter_map(|(dataset, ids)| {
            let own = self.0.get(dataset)?;
            ids.iter().find(|&id| own.contains(id))
        });
        let Some(id) = shared.next() else {
            return Ok(());
        };
        let cause = format!("the frame {id:?} has been scored already, and would count twice");
        let help = "of overlapping clips, add each frame once; call `reset` before each \
                    validation; to merge ranks, give their loaders an `evaluation_rank`";
        Err(Error::new(ErrorKind::State, cause)
            .in_sample(id)
            .with_help(help))
    }

    pub fn extend(&mut self, other: &Self) {
        for (dataset, ids) in &other.0 {
            let own = self.0.entry(dataset.clone()).or_default();
            own.extend(ids.iter().cloned());
        }
    }
}
