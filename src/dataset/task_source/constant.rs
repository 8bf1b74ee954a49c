//! A task's `value`: one array for every sample.

use std::sync::Arc;

use bytes::Bytes;

use super::TaskSource;
use crate::array::Array;
use crate::dataset::index::{Entries, EntryId, Ids};
use crate::error::{Error, Result};

pub(in crate::dataset) struct Constant(pub Array);

impl TaskSource for Constant {
    fn assign(&mut self, _: &Arc<Ids>, _: &mut dyn FnMut(Error)) -> Entries {
        Entries::Same(EntryId::new(0))
    }

    fn read(&self, _: EntryId, _: &str, _: Option<Bytes>) -> Result<Array> {
        Ok(self.0.clone())
    }

    fn is_in_description(&self) -> bool {
        true
    }
}
