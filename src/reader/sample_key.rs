//! The ways to name a sample of a reader.

use super::View;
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

impl View {
    /// The sample that an index or an id stands for.
    pub(crate) fn find_sample(&self, key: impl SampleKey) -> Result<SampleId> {
        find(self, key)
    }
}

pub(super) fn find(view: &View, key: impl SampleKey) -> Result<SampleId> {
    match key.as_key() {
        sealed::Key::Index(index) => by_index(view, index),
        sealed::Key::Id(id) => by_id(view, id),
    }
}

fn by_index(view: &View, index: usize) -> Result<SampleId> {
    let samples = view.samples();
    samples.get(index).copied().ok_or_else(|| {
        let cause = format!("there is no sample {index} among {}", samples.len());
        Error::new(ErrorKind::Missing, cause)
    })
}

fn by_id(view: &View, id: &str) -> Result<SampleId> {
    match view.dataset().index.ids.find(id).map(SampleId::new) {
        Some(sample) if view.samples().binary_search(&sample).is_ok() => Ok(sample),
        Some(frame) if view.contains(frame) => {
            let offsets = view.clips().shape().offsets();
            let cause =
                format!("{id:?} is no sample, since it lacks some of the frames {offsets:?}");
            let help = "a sample has the id of its frame 0, and `multitask info --json` lists them";
            Err(Error::new(ErrorKind::Missing, cause).with_help(help))
        }
        _ => Err(wording::unknown(ErrorKind::Missing, "id", id, view.ids())),
    }
}
