//! Files and rows that are for the samples nearest to them in time, as those of sensors that are
//! not triggered together.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::{SampleFiles, StoredPart, TaskSource};
use crate::array::{Array, PartRequest};
use crate::dataset::index::{Entries, EntryId, Ids};
use crate::dataset::sequences::{folder_and_name, time_in};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::Probed;

/// The times of some files or rows, each with its index.
#[derive(Default)]
pub(super) struct Timeline(Vec<(f64, usize)>);

impl Timeline {
    /// Times that are not finite are left out.
    pub fn new(mut times: Vec<(f64, usize)>) -> Self {
        times.retain(|(time, _)| time.is_finite());
        times.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self(times)
    }

    /// The nearest one that is at most `within` away, and the earlier one on a tie.
    pub fn nearest(&self, time: f64, within: f64) -> Option<usize> {
        let after = self.0.partition_point(|&(own, _)| own < time);
        let around = &self.0[after.saturating_sub(1)..self.0.len().min(after + 1)];
        let distances = around
            .iter()
            .map(|&(own, index)| ((own - time).abs(), index));
        let (distance, index) = distances.min_by(|a, b| a.0.total_cmp(&b.0))?;
        (distance <= within).then_some(index)
    }
}

/// The time that an id or a file is named by.
pub(super) fn time_of(id: &str) -> Result<f64> {
    time_in(folder_and_name(id).1).ok_or_else(|| {
        Error::config(format!(
            "\"nearest\" needs names that are times, unlike {id:?}"
        ))
        .with_help("let {id} in each task's \"files\" end in a plain number, such as 1305.25")
    })
}

pub(super) fn none_is_near(within: f64) -> Error {
    Error::new(
        ErrorKind::Missing,
        format!("no sample has a time within {within} of its own"),
    )
    .with_help("give \"nearest\" in the unit of the names, which all tasks must share")
}

/// An entry is the position of a file's own id.
pub(in crate::dataset) struct NearestFiles {
    files: SampleFiles,
    within: f64,
    own_ids: Arc<Ids>,
    own_entries: Vec<Option<EntryId>>,
}

impl NearestFiles {
    pub fn new(mut files: SampleFiles, within: f64) -> Self {
        let listing = files.take_listing();
        Self {
            files,
            within,
            own_ids: listing.ids,
            own_entries: listing.entries,
        }
    }

    fn matched_to(&self, ids: &Ids) -> Result<Vec<Option<EntryId>>> {
        let mut times = HashMap::<_, Vec<_>>::new();
        for (index, id) in self.own_ids.iter().enumerate() {
            times
                .entry(folder_and_name(id).0)
                .or_default()
                .push((time_of(id)?, index));
        }
        let timelines: HashMap<_, _> = times
            .into_iter()
            .map(|(it, all)| (it, Timeline::new(all)))
            .collect();
        let entry_of = |id| {
            let (timeline, time) = (timelines.get(folder_and_name(id).0), time_of(id)?);
            Ok(timeline
                .and_then(|it| it.nearest(time, self.within))
                .map(EntryId::new))
        };
        let entries: Vec<_> = ids.iter().map(entry_of).collect::<Result<_>>()?;
        if ids.len() > 0 && entries.iter().all(Option::is_none) {
            return Err(none_is_near(self.within));
        }
        Ok(entries)
    }

    fn own(&self, entry: EntryId) -> (EntryId, &str) {
        let file = self.own_entries[entry.index()].expect("each listed id has a file");
        (file, self.own_ids.get(entry.index()))
    }
}

impl TaskSource for NearestFiles {
    fn assign(&mut self, ids: &Arc<Ids>, report: &mut dyn FnMut(Error)) -> Entries {
        if self.own_ids.len() == 0 {
            return Entries::NotFound;
        }
        Entries::PerSample(
            self.matched_to(ids)
                .map_err(report)
                .unwrap_or_else(|()| vec![None; ids.len()]),
        )
    }

    fn path(&self, entry: EntryId, _: &str) -> Option<String> {
        let (file, id) = self.own(entry);
        self.files.path(file, id)
    }

    fn stamp(&self, entry: EntryId, _: &str) -> Result<Option<u64>> {
        let (file, id) = self.own(entry);
        self.files.stamp(file, id)
    }

    fn probe(&self, entry: EntryId, _: &str) -> Result<Probed> {
        let (file, id) = self.own(entry);
        self.files.probe(file, id)
    }

    fn read(&self, entry: EntryId, _: &str, fetched: Option<Bytes>) -> Result<Array> {
        let (file, id) = self.own(entry);
        self.files.read(file, id, fetched)
    }

    fn read_part(
        &self,
        entry: EntryId,
        _: &str,
        fetched: Option<Bytes>,
        wanted: &PartRequest,
    ) -> Result<StoredPart<'_>> {
        let (file, id) = self.own(entry);
        self.files.read_part(file, id, fetched, wanted)
    }

    fn has_pictures(&self) -> bool {
        self.files.has_pictures()
    }
}
