//! A label that is the name of the last folder in its sample's id.

use std::sync::Arc;

use bytes::Bytes;

use super::TaskSource;
use crate::array::Array;
use crate::dataset::index::{Entries, EntryId, Ids};
use crate::error::{Error, Result};
use crate::io::table::Cell;
use crate::task::Task;

pub(in crate::dataset) struct IdFolder(pub Task);

fn last_folder(id: &str) -> Option<&str> {
    id.rsplit('/').nth(1)
}

impl TaskSource for IdFolder {
    fn assign(&mut self, ids: &Arc<Ids>, report: &mut dyn FnMut(Error)) -> Entries {
        let only = EntryId::new(0);
        let mut last = None;
        for id in ids.iter().filter(|id| last_folder(id).is_some()) {
            if std::mem::replace(&mut last, last_folder(id)) != last_folder(id)
                && let Err(error) = self.read(only, id, None)
            {
                report(error.in_sample(id));
            }
        }
        if last.is_none() && ids.len() > 0 {
            let cause = format!("no id has a folder: they are like {:?}", ids.get(0));
            let help =
                "let {id} or {folder} span the folders of the classes in the photos' \"files\"";
            report(Error::config(cause).with_help(help));
        }
        Entries::PerSample(
            ids.iter()
                .map(|id| last_folder(id).and(Some(only)))
                .collect(),
        )
    }

    fn read(&self, _: EntryId, id: &str, _: Option<Bytes>) -> Result<Array> {
        let name = Cell::Text(last_folder(id).unwrap_or_default().to_owned());
        let reader = self.0.representation().cell_reader();
        let stored = reader.expect("it has been validated").stored(name, None);
        stored.map_err(|error| error.within("its folder"))
    }

    fn is_in_description(&self) -> bool {
        true
    }
}
