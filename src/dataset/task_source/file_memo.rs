//! What a reader has learnt of one task's files, for as long as they do not change.
//!
//! It holds no values. It takes 16 bytes for each file of a task with large local arrays, and 8 for
//! each file of one with cropped JPEGs.

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use indexmap::IndexSet;

use crate::array::{Area, ImagePart};
use crate::dataset::index::EntryId;
use crate::error::Result;
use crate::io::format::{self, Header, PlainArray};
use crate::io::source::FileVersion;
use crate::runtime::digest;
use crate::task::Decoder;

/// The files of a task mostly share a few shapes. Past this many, others are not remembered.
const MOST_DISTINCT_FACTS: usize = 1 << 14;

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
    /// What each file held when all of it was decoded, if its crops are not checked by themselves.
    croppable: Vec<Option<ContentHash>>,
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
    /// Some formats have no checksum, but damage shifts all their later pixels. Only the end shows
    /// that, so the first read of these `bytes` decodes all of them.
    pub fn read_part(
        &self,
        decoder: Decoder<'_>,
        (file, count): (EntryId, usize),
        path: &str,
        bytes: Bytes,
        area: &Area,
    ) -> Result<ImagePart> {
        if !format::has_unchecked_parts(decoder.formats(), path, &bytes) {
            return decoder.read_part(path, bytes, area);
        }
        let contents = Some(ContentHash::of(&bytes));
        if self.lock().croppable.get(file.index()) == Some(&contents) {
            return decoder.read_part(path, bytes, area);
        }
        let Some(whole) = format::whole_area(decoder.formats(), path, &bytes, &decoder.options())
        else {
            return decoder.read(path, bytes).map(ImagePart::whole);
        };
        let part = decoder.read_part(path, bytes, &whole)?;
        if part.place.is_some() {
            let mut records = self.lock();
            records.croppable.resize(count, None);
            records.croppable[file.index()] = contents;
        }
        Ok(part)
    }

    fn lock(&self) -> MutexGuard<'_, MemoRecords> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
