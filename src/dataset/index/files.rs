//! The stored arrays of one task, be they files in a folder or parts of a pack.

use std::num::NonZeroU32;

use bytes::Bytes;

use super::RowTable;
use crate::array::{Area, Array, Dtype, Part, Place};
use crate::error::Result;
use crate::io::format::Probed;
use crate::task::Decoder;
use crate::task::values::Values;

/// An array's position among those of its task. An `Option` of it takes four bytes too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileId(NonZeroU32);

impl FileId {
    pub fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// The values of a [`Part`] of an image.
pub(crate) struct DecodedPart {
    pub values: Values,
    /// The shape and dtype of the array that they were decoded from.
    pub stored_shape: Vec<usize>,
    pub stored_dtype: Dtype,
    /// `None` if they are the whole image.
    pub place: Option<Place>,
}

impl DecodedPart {
    pub fn of(part: Part, decoder: Decoder<'_>) -> Result<Self> {
        Ok(Self {
            stored_shape: part.array.shape().to_vec(),
            stored_dtype: part.array.dtype(),
            values: decoder.decode(part.array)?,
            place: part.place,
        })
    }
}

/// The methods are also given the sample's `id`, which saves keeping it twice.
/// Arrays and headers have their channels last.
pub(crate) trait TaskFiles: Send + Sync {
    /// The path or URL, for messages.
    fn locate(&self, file: FileId, id: &str) -> String;

    /// A number that changes with the file's path and contents.
    fn stamp(&self, file: FileId, id: &str) -> Result<u64>;

    fn probe(&self, file: FileId, id: &str, decoder: Decoder<'_>) -> Result<Probed>;

    /// `fetched` is the file's contents, if `probe` has given them.
    fn read(
        &self,
        file: FileId,
        id: &str,
        decoder: Decoder<'_>,
        fetched: Option<Bytes>,
    ) -> Result<Array>;

    /// Whether `decode_part` reads about as few rows as it is asked for, from every file.
    fn reads_rows(&self) -> bool {
        false
    }

    /// At least `area` of an image whose header has been probed.
    fn decode_part(
        &self,
        file: FileId,
        id: &str,
        decoder: Decoder<'_>,
        fetched: Option<Bytes>,
        _area: &Area,
    ) -> Result<DecodedPart> {
        let array = self.read(file, id, decoder, fetched)?;
        DecodedPart::of(Part::whole(array), decoder)
    }

    /// Whether any of them is, or was packed from, a PNG or JPEG.
    fn has_pictures(&self) -> bool;

    /// The tables that can be read and are for some samples, if the task has `rows`.
    fn tables(&self, _decoder: Decoder<'_>) -> Vec<RowTable<'_>> {
        Vec::new()
    }

    /// Whether the array was computed from other tasks, and never was a file.
    fn is_derived(&self, _file: FileId) -> bool {
        false
    }
}

/// One task's array of one sample. Its methods are those of [`TaskFiles`].
#[derive(Clone, Copy)]
pub(crate) struct StoredArray<'a> {
    pub(super) files: &'a dyn TaskFiles,
    pub(super) file: FileId,
    pub(super) id: &'a str,
}

impl StoredArray<'_> {
    pub fn locate(self) -> String {
        self.files.locate(self.file, self.id)
    }

    pub fn stamp(self) -> Result<u64> {
        self.files.stamp(self.file, self.id)
    }

    pub fn probe(self, decoder: Decoder<'_>) -> Result<Probed> {
        self.files.probe(self.file, self.id, decoder)
    }

    pub fn read(self, decoder: Decoder<'_>, fetched: Option<Bytes>) -> Result<Array> {
        self.files.read(self.file, self.id, decoder, fetched)
    }

    pub fn reads_rows(self) -> bool {
        self.files.reads_rows()
    }

    pub fn decode_part(
        self,
        decoder: Decoder<'_>,
        fetched: Option<Bytes>,
        area: &Area,
    ) -> Result<DecodedPart> {
        self.files
            .decode_part(self.file, self.id, decoder, fetched, area)
    }

    pub fn is_derived(self) -> bool {
        self.files.is_derived(self.file)
    }
}
