//! What a reader has learnt of one task's files, for as long as they do not change.
//!
//! It holds no values. It takes 16 bytes for each file of a task with large local arrays, and as
//! many for each file of one with cropped JPEGs, besides the starts of their rows.

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use indexmap::IndexSet;

use crate::array::{ImagePart, PartRequest};
use crate::dataset::index::EntryId;
use crate::error::Result;
use crate::io::format::{self, DecodeOptions, Header, PlainArray, RowStarts};
use crate::io::source::FileVersion;
use crate::runtime::digest;
use crate::task::Decoder;

/// The files of a task mostly share a few shapes. Past this many, others are not remembered.
const MOST_DISTINCT_FACTS: usize = 1 << 14;

/// A photo of ImageNet takes about 350 bytes. The files past this are decoded from their top.
const MOST_BYTES_OF_STARTS: usize = 256 << 20;
/// What each file's starts take besides themselves.
const BYTES_AROUND_STARTS: usize = 64;

/// What is known of one file. Shapes have their channels last.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum FileFact {
    /// Its header has been read.
    Probed(Header),
    /// All of it has matched its checksum, and the task has decoded it.
    Verified(PlainArray),
}

impl FileFact {
    pub fn into_header(self) -> Header {
        match self {
            Self::Probed(header) => header,
            Self::Verified(array) => array.header,
        }
    }
}

/// A fact, and the version of the file that it is true of.
pub(super) struct VersionedFact {
    pub version: FileVersion,
    pub fact: FileFact,
}

/// A hash of all of a file's bytes. Unlike a version, every file has one, wherever it lies.
#[derive(Clone, Copy, PartialEq)]
struct ContentHash(NonZeroU64);

impl ContentHash {
    fn of(bytes: &[u8]) -> Self {
        Self(NonZeroU64::MIN | digest::of_bytes(bytes))
    }
}

#[derive(Default)]
pub(super) struct FileMemo(Mutex<MemoRecords>);

#[derive(Default)]
struct MemoRecords {
    /// It stays empty for a task whose files are small or remote.
    by_file: Vec<Option<FactRecord>>,
    facts: IndexSet<FileFact>,
    /// What each JPEG held when all its codes were verified.
    verified: Vec<Option<(ContentHash, Arc<RowStarts>)>>,
    bytes_of_starts: usize,
}

#[derive(Clone, Copy)]
struct FactRecord {
    version: FileVersion,
    /// Its position in `facts`, counted from 1 so that an `Option` of a record is no larger.
    fact: NonZeroU32,
}

impl FileMemo {
    pub fn get(&self, file: EntryId) -> Option<VersionedFact> {
        let records = self.lock();
        let record = (*records.by_file.get(file.index())?)?;
        Some(VersionedFact {
            version: record.version,
            fact: records.facts[record.fact.get() as usize - 1].clone(),
        })
    }

    /// Notes what is known of one of `file_count` files, in place of what was.
    pub fn set(&self, file: EntryId, file_count: usize, known: VersionedFact) {
        let mut records = self.lock();
        if records.facts.len() == MOST_DISTINCT_FACTS && !records.facts.contains(&known.fact) {
            return;
        }
        let (position, _) = records.facts.insert_full(known.fact);
        records.by_file.resize(file_count, None);
        records.by_file[file.index()] = Some(FactRecord {
            version: known.version,
            fact: NonZeroU32::MIN.saturating_add(position as u32),
        });
    }

    /// At least `area` of one of `count` files.
    ///
    /// A JPEG has no checksum, and damage shifts all its later pixels. Only the end shows that, so
    /// the first read of these `bytes` goes through all of them.
    pub fn read_part(
        &self,
        decoder: Decoder<'_>,
        (file, count): (EntryId, usize),
        path: &str,
        bytes: Bytes,
        wanted: &PartRequest,
    ) -> Result<ImagePart> {
        static UNKNOWN: LazyLock<Arc<RowStarts>> =
            LazyLock::new(|| Arc::new(Box::<[_]>::from([]).into()));
        if !format::has_row_starts(decoder.formats(), path, &bytes) {
            return decoder.read_part(path, bytes, &wanted.area, &decoder.options());
        }
        let contents = ContentHash::of(&bytes);
        let known = self.lock().verified.get(file.index()).cloned().flatten();
        let known = known.and_then(|(hash, starts)| (hash == contents).then_some(starts));
        let is_new = known.is_none();
        let starts = known.unwrap_or_default();
        let options = DecodeOptions {
            row_starts: Some(&starts),
            draft: wanted.draft,
            ..decoder.options()
        };
        let part = decoder.read_part(path, bytes, &wanted.area, &options)?;
        if is_new && let Some(rows) = starts.get() {
            let mut records = self.lock();
            records.bytes_of_starts += size_of_val(&**rows) + BYTES_AROUND_STARTS;
            let has_room = records.bytes_of_starts <= MOST_BYTES_OF_STARTS;
            let starts = if has_room { starts } else { UNKNOWN.clone() };
            records.verified.resize(count, None);
            records.verified[file.index()] = Some((contents, starts));
        }
        Ok(part)
    }

    fn lock(&self) -> MutexGuard<'_, MemoRecords> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
