//! The ways to name a sample of a reader.

use super::{MultiTaskReader, View};
use crate::dataset::SampleId;
use crate::error::{Error, ErrorKind, Result};
use crate::wording;

/// A sample's index or its id.
pub trait SampleKey: sealed::AsKey {}

impl<K: sealed::AsKey + ?Sized> SampleKey for K {}

mod sealed {
    pub enum Key<'a> {
        Index(usize),
        Id(&'a str),
    }

    pub trait AsKey {
        fn as_key(&self) -> Key<'_>;
    }

    impl AsKey for usize {
        fn as_key(&self) -> Key<'_> {
            Key::Index(*self)
        }
    }

    impl AsKey for str {
        fn as_key(&self) -> Key<'_> {
            Key::Id(self)
        }
    }

    impl AsKey for String {
        fn as_key(&self) -> Key<'_> {
            Key::Id(self)
        }
    }

    impl<K: AsKey + ?Sized> AsKey for &K {
        fn as_key(&self) -> Key<'_> {
            K::as_key(self)
        }
    }
}

pub(super) fn find(reader: &MultiTaskReader, key: impl SampleKey) -> Result<SampleId> {
    match key.as_key() {
        sealed::Key::Index(index) => by_index(reader.view(), index),
        sealed::Key::Id(id) => by_id(reader.view(), id)
            .ok_or_else(|| wording::unknown(ErrorKind::Missing, "id", id, reader.ids())),
    }
}

fn by_index(view: &View, index: usize) -> Result<SampleId> {
    let samples = view.samples();
    samples.get(index).copied().ok_or_else(|| {
        let cause = format!("there is no sample {index} among {}", samples.len());
        Error::new(ErrorKind::Missing, cause)
    })
}

fn by_id(view: &View, id: &str) -> Option<SampleId> {
    let sample = SampleId::new(view.dataset().index.ids.find(id)?);
    view.contains(sample).then_some(sample)
}
