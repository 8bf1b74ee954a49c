//! Where a task's stored arrays come from: the [`TaskSource`] trait, and a file for each source.
//!
//! A source finds its *entries*, such as files, and tells which one each sample has. It reads an
//! entry as a stored array, and leaves it to the sample reader to make values of that. A pack's
//! arrays are a source too. `opening.rs` chooses among them.

mod annotations;
mod cameras;
mod constant;
mod file_memo;
mod function;
mod id_folder;
mod nearest;
mod sample_files;
mod shared_files;
mod shared_rows;
mod table_rows;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(super) use annotations::{CocoFiles, CocoObjects, YoloObjects};
use bytes::Bytes;
pub(super) use cameras::{CameraFiles, ListedCameras, camera_matrix};
pub(super) use constant::Constant;
pub use function::Stored;
pub(super) use function::{FunctionResult, FunctionTask};
pub(crate) use function::{MakeSample, SampleFunction};
pub(super) use id_folder::IdFolder;
pub(super) use nearest::NearestFiles;
pub(super) use sample_files::SampleFiles;
pub(super) use shared_files::SharedFiles;
pub(crate) use shared_rows::RowTable;
pub(super) use shared_rows::SharedRows;
pub(super) use table_rows::TableRows;

use super::SampleId;
use super::index::{Entries, EntryId, Ids, Listing};
use crate::array::{Array, ImagePart, PartRequest};
use crate::error::{Error, Result};
use crate::io::cameras::ListedCamera;
use crate::io::format::Probed;

/// Finds and reads the stored arrays of one task. Arrays and headers have their channels last.
///
/// Opening lets the sources of the best rank [list ids](Self::list_ids), and then lets each source
/// [`assign`](Self::assign) its entries to the samples that these make. The methods that take an
/// entry are also given the sample's `id`, which saves keeping it twice.
pub(crate) trait TaskSource: Send + Sync {
    /// How good its claim is to say which samples there are. Without one, it serves those of other
    /// sources.
    fn id_rank(&self) -> Option<IdRank> {
        None
    }

    /// The samples that it brings into the dataset.
    fn list_ids(&mut self, _report: &mut dyn FnMut(Error)) -> Option<&Listing> {
        None
    }

    /// The entry of each of the dataset's `ids`. It is called once, and before anything is read.
    /// What is wrong with single entries goes to `report`.
    fn assign(&mut self, ids: &Arc<Ids>, report: &mut dyn FnMut(Error)) -> Entries;

    /// The path or URL of the file that an entry is read from, if there is one.
    fn path(&self, _entry: EntryId, _id: &str) -> Option<String> {
        None
    }

    /// A name whose extension tells the entry's format, if the entry is a file that has one.
    fn file_name(&self, entry: EntryId, id: &str) -> Option<String> {
        self.path(entry, id)
    }

    /// A number that changes whenever the entry does. Without one, no statistics are cached.
    fn stamp(&self, _entry: EntryId, _id: &str) -> Result<Option<u64>> {
        Ok(None)
    }

    /// The dtype and shape of an entry, if they cost less than reading it.
    fn probe(&self, _entry: EntryId, _id: &str) -> Result<Probed> {
        Ok(Probed::default())
    }

    /// `fetched` is the bytes that `probe` has given, if any.
    fn read(&self, entry: EntryId, id: &str, fetched: Option<Bytes>) -> Result<Array>;

    /// At least `area` of an image that has been probed.
    fn read_part(
        &self,
        entry: EntryId,
        id: &str,
        fetched: Option<Bytes>,
        _wanted: &PartRequest,
    ) -> Result<StoredPart<'_>> {
        Ok(ImagePart::whole(self.read(entry, id, fetched)?).into())
    }

    /// The camera of an entry, if it is yet to be fitted to the sample's image.
    fn camera(&self, _entry: EntryId) -> Option<&ListedCamera> {
        None
    }

    /// For a pose from `cameras`, the number of its file. Each file has a world of its own.
    fn world(&self, _entry: EntryId) -> Option<u32> {
        None
    }

    /// Whether `read_part` reads about as few rows as it is asked for, from every entry.
    fn reads_rows(&self) -> bool {
        false
    }

    /// Whether any entry is, or was packed from, a PNG or JPEG.
    fn has_pictures(&self) -> bool {
        false
    }

    /// The tables that can be read and are for some samples, if the task has `rows`.
    fn tables(&self) -> Vec<RowTable<'_>> {
        Vec::new()
    }

    /// The paths below the root of the files that say what its entries are, such as tables.
    fn index_files(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The samples that one of those names, in order, if `path` is one.
    fn samples_listed_in(&self, _path: &str) -> Option<Vec<SampleId>> {
        None
    }

    /// What `check` should tell of those files.
    fn warnings(&self) -> Vec<SourceWarning> {
        Vec::new()
    }

    /// Whether reading one entry may take decompressing many.
    fn has_costly_rows(&self) -> bool {
        false
    }

    /// Whether the entry was computed from other tasks, and then stored.
    fn is_derived(&self, _entry: EntryId) -> bool {
        false
    }

    /// Whether its arrays are part of the task's description, and so are no data to pack or check.
    fn is_in_description(&self) -> bool {
        false
    }
}

/// What a source's ids rest on, from the weakest to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum IdRank {
    /// The rows of shared files.
    Rows,
    /// A column that names samples.
    Column,
    /// Entries that are samples by themselves, such as a file for each.
    Own,
}

pub(crate) struct SourceWarning {
    pub title: &'static str,
    pub help: &'static str,
    pub item: String,
}

/// Some pixels of a stored image.
pub(crate) struct StoredPart<'a> {
    pub part: ImagePart,
    /// To be called once the part has been decoded without an error. A source may then trust the
    /// pixels outside later crops.
    pub on_decoded: Option<Box<dyn FnOnce() + 'a>>,
}

impl From<ImagePart> for StoredPart<'_> {
    fn from(part: ImagePart) -> Self {
        let on_decoded = None;
        Self { part, on_decoded }
    }
}

/// One sample's entry of one source. Its methods are those of [`TaskSource`].
#[derive(Clone, Copy)]
pub(crate) struct SourceEntry<'a> {
    pub(super) source: &'a dyn TaskSource,
    pub(super) entry: EntryId,
    pub(super) id: &'a str,
}

impl<'a> SourceEntry<'a> {
    pub fn path(self) -> Option<String> {
        self.source.path(self.entry, self.id)
    }

    pub fn file_name(self) -> Option<String> {
        self.source.file_name(self.entry, self.id)
    }

    /// What a message calls it: its path, or else its sample's id.
    pub fn locate(self) -> String {
        self.path().unwrap_or_else(|| self.id.to_owned())
    }

    pub fn stamp(self) -> Result<Option<u64>> {
        self.source.stamp(self.entry, self.id)
    }

    pub fn probe(self) -> Result<Probed> {
        self.source.probe(self.entry, self.id)
    }

    pub fn read(self, fetched: Option<Bytes>) -> Result<Array> {
        self.source.read(self.entry, self.id, fetched)
    }

    pub fn read_part(self, fetched: Option<Bytes>, wanted: &PartRequest) -> Result<StoredPart<'a>> {
        self.source.read_part(self.entry, self.id, fetched, wanted)
    }

    pub fn camera(self) -> Option<&'a ListedCamera> {
        self.source.camera(self.entry)
    }

    pub fn reads_rows(self) -> bool {
        self.source.reads_rows()
    }

    pub fn is_derived(self) -> bool {
        self.source.is_derived(self.entry)
    }
}
