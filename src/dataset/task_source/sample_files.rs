//! A file for each sample. The paths are kept in a few bytes each.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexSet;

use super::file_memo::{FileFact, FileMemo, VersionedFact};
use super::{IdRank, StoredPart, TaskSource};
use crate::array::{Array, ImagePart, PartRequest};
use crate::dataset::index::{Entries, EntryId, Ids, Listing, natural_order};
use crate::dataset::search::SampleFile;
use crate::error::{Error, Result};
use crate::io::format::{self, Header, PlainArray, Probed};
use crate::io::source::{FileTree, OpenFile, TreeFile};
use crate::runtime::digest::Digest;
use crate::task::{Decoder, Task};

pub(in crate::dataset) struct SampleFiles {
    tree: Arc<dyn FileTree>,
    task: Task,
    /// It is empty once the files have been assigned.
    listing: Listing,
    templates: Vec<PathTemplate>,
    /// For each file, the index of its template.
    template_of: Vec<u32>,
    /// One for each file, or none if the tree tells them only when asked.
    stamps: Vec<u64>,
    memo: FileMemo,
}

impl SampleFiles {
    /// `found` is in any order. Of two files with one id the first is kept, and `report` is told.
    pub fn new<'a>(
        tree: &Arc<dyn FileTree>,
        task: &Task,
        found: impl Iterator<Item = SampleFile<'a>>,
        report: impl FnMut(Error),
    ) -> Self {
        let mut ids = Ids::default();
        let mut templates = IndexSet::new();
        let mut template_of = Vec::new();
        let mut stamps = Vec::new();
        for SampleFile { file, id, id_end } in found {
            let (template, _) = templates.insert_full(PathTemplate::of(file.path, &id, id_end));
            template_of.push(template as u32);
            stamps.extend(file.stamp);
            ids.push(&id);
        }
        let mut files = Self {
            tree: tree.clone(),
            task: task.clone(),
            listing: Listing::default(),
            templates: templates.into_iter().collect(),
            template_of,
            stamps,
            memo: FileMemo::default(),
        };
        files.listing = files.sorted(&ids, report);
        files
    }

    /// `ids` has one for each file.
    fn sorted(&self, ids: &Ids, mut report: impl FnMut(Error)) -> Listing {
        let numbered = ids.iter().enumerate();
        let mut files: Vec<_> = numbered
            .map(|(index, id)| (id, EntryId::new(index)))
            .collect();
        // The stable sort keeps each partition in the order of its text in memory. A million ids
        // would otherwise miss the cache at every comparison.
        files.sort_by(|&(a_id, a), &(b_id, b)| {
            let by_path = || self.locate(a, a_id).cmp(&self.locate(b, b_id));
            natural_order(a_id, b_id).then_with(by_path)
        });
        files.dedup_by(|&mut (id, second), &mut (first_id, first)| {
            if id == first_id {
                let other = self.locate(second, id);
                let error = Error::config(format!("this file and {other} both have the id {id:?}"))
                    .in_file(self.locate(first, id))
                    .with_help("remove one, or choose between them with \"files\"");
                report(error);
            }
            id == first_id
        });
        Listing {
            ids: Arc::new(files.iter().map(|&(id, _)| id).collect()),
            entries: files.iter().map(|&(_, file)| Some(file)).collect(),
        }
    }

    /// Its own ids and their entries, in place of assigning those to the dataset's.
    pub(super) fn take_listing(&mut self) -> Listing {
        std::mem::take(&mut self.listing)
    }

    fn path_below_root(&self, file: EntryId, id: &str) -> String {
        let template = self.template_of[file.index()];
        self.templates[template as usize].path_of(id)
    }

    fn locate(&self, file: EntryId, id: &str) -> String {
        self.tree.locate(&self.path_below_root(file, id))
    }

    fn listed_stamp(&self, file: EntryId) -> Option<u64> {
        self.stamps.get(file.index()).copied()
    }

    /// A file's bytes, which probing may have `fetched` already.
    fn contents(&self, file: EntryId, path: &str, fetched: Option<Bytes>) -> Result<Bytes> {
        let stamp = self.listed_stamp(file);
        let bound = self.task.decoder().limits().array();
        match fetched {
            Some(bytes) => Ok(bytes),
            None => self.tree.read(TreeFile { path, stamp }, bound),
        }
    }
}

impl TaskSource for SampleFiles {
    fn id_rank(&self) -> Option<IdRank> {
        Some(IdRank::Own)
    }

    fn list_ids(&mut self, _: &mut dyn FnMut(Error)) -> Option<&Listing> {
        Some(&self.listing)
    }

    fn assign(&mut self, ids: &Arc<Ids>, _: &mut dyn FnMut(Error)) -> Entries {
        std::mem::take(&mut self.listing).into_entries(ids)
    }

    fn path(&self, file: EntryId, id: &str) -> Option<String> {
        Some(self.locate(file, id))
    }

    fn stamp(&self, file: EntryId, id: &str) -> Result<Option<u64>> {
        let path = self.path_below_root(file, id);
        let stamp = match self.listed_stamp(file) {
            Some(stamp) => stamp,
            None => self.tree.stamp(&path)?,
        };
        Ok(Some(Digest::default().text(&path).number(stamp).finish()))
    }

    fn probe(&self, file: EntryId, id: &str) -> Result<Probed> {
        let path = &self.path_below_root(file, id);
        if let Some(header) = self.remembered_header(file, path) {
            return Ok(Probed {
                header: Some(header),
                ..Probed::default()
            });
        }
        let decoder = self.task.decoder();
        let stamp = self.listed_stamp(file);
        let in_tree = TreeFile { path, stamp };
        let options = decoder.options();
        let mut probed = format::probe(decoder.formats(), &*self.tree, in_tree, &options)?;
        if let Some(header) = &mut probed.header {
            header.shape = decoder.shape_when_read(&header.shape);
            if let Some(version) = probed.version {
                let fact = FileFact::Probed(header.clone());
                self.remember(file, VersionedFact { version, fact });
            }
        }
        Ok(probed)
    }

    fn read(&self, file: EntryId, id: &str, fetched: Option<Bytes>) -> Result<Array> {
        let path = &self.path_below_root(file, id);
        let bytes = self.contents(file, path, fetched)?;
        self.task.decoder().read(path, bytes)
    }

    fn read_part(
        &self,
        file: EntryId,
        id: &str,
        fetched: Option<Bytes>,
        wanted: &PartRequest,
    ) -> Result<StoredPart<'_>> {
        let decoder = self.task.decoder();
        let path = &self.path_below_root(file, id);
        let bound = decoder.limits().array();
        if fetched.is_none()
            && PlainArray::may_be_in(decoder.formats(), path)
            && let Some(open) = self.tree.open_local(TreeFile::at(path), bound)?
        {
            let rows = self
                .verified_rows(file, &open, &wanted.area.rows)
                .or_else(|| unchecked_rows(path, &open, decoder, &wanted.area.rows));
            return match rows {
                Some(part) => Ok(part.into()),
                None => self.verify(file, path, &open),
            };
        }
        let bytes = self.contents(file, path, fetched)?;
        let among = (file, self.template_of.len());
        Ok(self
            .memo
            .read_part(decoder, among, path, bytes, wanted)?
            .into())
    }

    fn has_pictures(&self) -> bool {
        let is_picture =
            |template: &PathTemplate| format::BUILT_IN_FORMATS.is_picture(&template.after);
        self.templates.iter().any(is_picture)
    }
}

/// Reading less of a file that has been seen before.
impl SampleFiles {
    fn remember(&self, file: EntryId, known: VersionedFact) {
        self.memo.set(file, self.template_of.len(), known);
    }

    /// The header that a file had when it was last seen, if it has not changed since.
    fn remembered_header(&self, file: EntryId, path: &str) -> Option<Header> {
        let known = self.memo.get(file)?;
        let is_unchanged = self.tree.version(path) == Some(known.version);
        is_unchanged.then(|| known.fact.into_header())
    }

    /// Some rows of a file that has been verified, if it is unchanged until they have been read.
    fn verified_rows(
        &self,
        file: EntryId,
        open: &OpenFile,
        rows: &Range<usize>,
    ) -> Option<ImagePart> {
        let known = self.memo.get(file)?;
        let FileFact::Verified(array) = known.fact else {
            return None;
        };
        let is_unchanged = || open.version() == Some(known.version);
        if !is_unchanged() {
            return None;
        }
        let part = array.read_rows(open, rows)?;
        is_unchanged().then_some(part)
    }

    /// Reads and verifies a whole file. Where its rows are is noted only once it has been decoded:
    /// a bad label must fail in every epoch, wherever the crop falls.
    fn verify(&self, file: EntryId, path: &str, open: &OpenFile) -> Result<StoredPart<'_>> {
        let decoder = self.task.decoder();
        let version = open.version();
        let bytes = open.read_whole(decoder.limits().array())?;
        let array = decoder.read(path, bytes.clone())?;
        let plain = PlainArray::within(&bytes, &array);
        let mut stored = StoredPart::from(ImagePart::whole(array));
        if let Some(version) = version
            && let Some(plain) = plain
            && open.version() == Some(version)
        {
            let fact = FileFact::Verified(plain);
            let known = VersionedFact { version, fact };
            stored.on_decoded = Some(Box::new(move || self.remember(file, known)));
        }
        Ok(stored)
    }
}

/// Some rows of a file that has no checksum, so that reading the others would verify nothing.
fn unchecked_rows(
    path: &str,
    open: &OpenFile,
    decoder: Decoder<'_>,
    rows: &Range<usize>,
) -> Option<ImagePart> {
    let mut array = PlainArray::in_unchecked(decoder.formats(), path, open, &decoder.options())?;
    array.header.shape = decoder.shape_when_read(&array.header.shape);
    if decoder.is_stored_channels_first(&array.header.shape) {
        return None;
    }
    array.read_rows(open, rows)
}

/// What many paths share: each is `before`, then its id without the first `skipped` bytes, then
/// `after`.
#[derive(PartialEq, Eq, Hash)]
struct PathTemplate {
    before: Box<str>,
    skipped: usize,
    after: Box<str>,
}

impl PathTemplate {
    /// The template of a `path` in which `id` ends just before byte `id_end`.
    fn of(path: &str, id: &str, id_end: usize) -> Self {
        let (head, after) = path.split_at(id_end);
        // Other folders may lie between the parts of an id. Then only its last part is taken.
        let skipped = match id.rfind('/') {
            Some(slash) if !head.ends_with(id) => slash + 1,
            _ => 0,
        };
        let taken = id.len() - skipped;
        Self {
            before: head[..id_end - taken].into(),
            skipped,
            after: after.into(),
        }
    }

    fn path_of(&self, id: &str) -> String {
        [&self.before, &id[self.skipped..], &self.after].concat()
    }
}
