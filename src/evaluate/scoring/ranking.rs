//! The few samples with the largest errors, among any number.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::dataset::index::natural_order;

pub(super) const KEPT_SAMPLES: usize = 100;

/// The worst sample comes first, and equal ones come in the order of their ids.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Ranking {
    samples: Vec<Ranked>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ranked {
    pub id: String,
    pub error: f64,
}

impl Ranking {
    pub fn add(&mut self, id: &str, error: f64) {
        let comes_before = |other: &Ranked| {
            let by_error = error.total_cmp(&other.error);
            by_error.then_with(|| natural_order(&other.id, id)) == Ordering::Less
        };
        let place = self.samples.partition_point(comes_before);
        if place < KEPT_SAMPLES {
            let id = id.to_owned();
            self.samples.insert(place, Ranked { id, error });
            self.samples.truncate(KEPT_SAMPLES);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for sample in &other.samples {
            self.add(&sample.id, sample.error);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    pub fn worst(&self, count: usize) -> &[Ranked] {
        &self.samples[..count.min(self.samples.len())]
    }
}
