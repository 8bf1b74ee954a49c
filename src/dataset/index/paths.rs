//! One task's files in a source, with their paths kept in a few bytes each.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexSet;

use super::known::{ContentHash, Fact, Known, KnownFiles};
use super::{Column, DecodedPart, FileId, Ids, Listing, TaskFiles, natural_order};
use crate::array::{Area, Array, Part};
use crate::error::{Error, Result};
use crate::io::format::{self, Header, PlainArray, Probed};
use crate::io::source::{File, OpenFile, Source};
use crate::runtime::digest::Digest;
use crate::task::Decoder;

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

struct Paths {
    source: Arc<dyn Source>,
    templates: Vec<PathTemplate>,
    /// For each file, the index of its template.
    template_of: Vec<u32>,
    /// One for each file, or none if the source tells them only when asked.
    stamps: Vec<u64>,
    known: KnownFiles,
}

impl Paths {
    fn path(&self, file: FileId, id: &str) -> String {
        let template = self.template_of[file.index()];
        self.templates[template as usize].path_of(id)
    }

    /// A file's bytes, which probing may have `fetched` already.
    fn contents(
        &self,
        file: FileId,
        path: &str,
        decoder: Decoder<'_>,
        fetched: Option<Bytes>,
    ) -> Result<Bytes> {
        let stamp = self.known_stamp(file);
        match fetched {
            Some(bytes) => Ok(bytes),
            None => self
                .source
                .read(File { path, stamp }, decoder.limits().array()),
        }
    }

    fn known_stamp(&self, file: FileId) -> Option<u64> {
        self.stamps.get(file.index()).copied()
    }

    fn open_local(&self, path: &str, decoder: Decoder<'_>) -> Result<Option<OpenFile>> {
        self.source
            .open_local(File::at(path), decoder.limits().array())
    }

    fn remember(&self, file: FileId, known: Known) {
        self.known.set(file, self.template_of.len(), known);
    }

    /// The header that a file had when it was last seen, if it has not changed since.
    fn known_header(&self, file: FileId, path: &str) -> Option<Header> {
        let known = self.known.get(file)?;
        let is_unchanged = self.source.version(path) == Some(known.version);
        is_unchanged.then(|| known.fact.into_header())
    }

    /// Some rows of a file that has been verified, if it is unchanged until they have been read.
    fn verified_rows(&self, file: FileId, open: &OpenFile, rows: &Range<usize>) -> Option<Part> {
        let known = self.known.get(file)?;
        let Fact::Verified(array) = known.fact else {
            return None;
        };
        let is_unchanged = || open.version() == Some(known.version);
        if !is_unchanged() {
            return None;
        }
        let part = array.read_rows(open, rows)?;
        is_unchanged().then_some(part)
    }

    /// Reads, verifies and decodes a whole file, and notes where its rows are for the next crop.
    fn verify(
        &self,
        file: FileId,
        path: &str,
        open: &OpenFile,
        decoder: Decoder<'_>,
    ) -> Result<DecodedPart> {
        let version = open.version();
        let bytes = open.read_whole(decoder.limits().array())?;
        let array = decoder.read(path, bytes.clone())?;
        let plain = PlainArray::within(&bytes, &array);
        // Decoding comes first: a bad label must fail in every epoch, wherever the crop falls.
        let decoded = DecodedPart::of(Part::whole(array), decoder)?;
        if let Some(version) = version
            && let Some(plain) = plain
            && open.version() == Some(version)
        {
            let fact = Fact::Verified(plain);
            self.remember(file, Known { version, fact });
        }
        Ok(decoded)
    }

    /// At least `area` of a file that has no checksum, but in which damage shifts all later pixels.
    /// Only its end shows that, so the first read of these `bytes` decodes all of them.
    fn verified_part(
        &self,
        file: FileId,
        path: &str,
        bytes: Bytes,
        decoder: Decoder<'_>,
        area: &Area,
    ) -> Result<Part> {
        let contents = ContentHash::of(&bytes);
        if self.known.is_croppable(file, contents) {
            return decoder.read_part(path, bytes, area);
        }
        let Some(whole) = format::whole_area(decoder.formats(), path, &bytes, &decoder.options())
        else {
            return decoder.read(path, bytes).map(Part::whole);
        };
        let part = decoder.read_part(path, bytes, &whole)?;
        if part.place.is_some() {
            self.known
                .set_croppable(file, self.template_of.len(), contents);
        }
        Ok(part)
    }
}

/// Some rows of a file that has no checksum, so that reading the others would verify nothing.
fn unchecked_rows(
    path: &str,
    open: &OpenFile,
    decoder: Decoder<'_>,
    rows: &Range<usize>,
) -> Option<Part> {
    let mut array = PlainArray::in_unchecked(decoder.formats(), path, open, &decoder.options())?;
    array.header.shape = decoder.shape_when_read(&array.header.shape);
    if decoder.is_stored_channels_first(&array.header.shape) {
        return None;
    }
    array.read_rows(open, rows)
}

impl TaskFiles for Paths {
    fn locate(&self, file: FileId, id: &str) -> String {
        self.source.locate(&self.path(file, id))
    }

    fn stamp(&self, file: FileId, id: &str) -> Result<u64> {
        let path = self.path(file, id);
        let stamp = match self.known_stamp(file) {
            Some(stamp) => stamp,
            None => self.source.stamp(&path)?,
        };
        Ok(Digest::default().text(&path).number(stamp).finish())
    }

    fn probe(&self, file: FileId, id: &str, decoder: Decoder<'_>) -> Result<Probed> {
        let path = &self.path(file, id);
        if let Some(header) = self.known_header(file, path) {
            return Ok(Probed {
                header: Some(header),
                ..Probed::default()
            });
        }
        let stamp = self.known_stamp(file);
        let in_source = File { path, stamp };
        let options = decoder.options();
        let mut probed = format::probe(decoder.formats(), &*self.source, in_source, &options)?;
        if let Some(header) = &mut probed.header {
            header.shape = decoder.shape_when_read(&header.shape);
            if let Some(version) = probed.version {
                let fact = Fact::Probed(header.clone());
                self.remember(file, Known { version, fact });
            }
        }
        Ok(probed)
    }

    fn read(
        &self,
        file: FileId,
        id: &str,
        decoder: Decoder<'_>,
        fetched: Option<Bytes>,
    ) -> Result<Array> {
        let path = &self.path(file, id);
        decoder.read(path, self.contents(file, path, decoder, fetched)?)
    }

    fn decode_part(
        &self,
        file: FileId,
        id: &str,
        decoder: Decoder<'_>,
        fetched: Option<Bytes>,
        area: &Area,
    ) -> Result<DecodedPart> {
        let path = &self.path(file, id);
        if fetched.is_none()
            && PlainArray::may_be_in(decoder.formats(), path)
            && let Some(open) = self.open_local(path, decoder)?
        {
            let rows = self
                .verified_rows(file, &open, &area.rows)
                .or_else(|| unchecked_rows(path, &open, decoder, &area.rows));
            return match rows {
                Some(part) => DecodedPart::of(part, decoder),
                None => self.verify(file, path, &open, decoder),
            };
        }
        let bytes = self.contents(file, path, decoder, fetched)?;
        let part = if format::has_unchecked_parts(decoder.formats(), path, &bytes) {
            self.verified_part(file, path, bytes, decoder, area)?
        } else {
            decoder.read_part(path, bytes, area)?
        };
        DecodedPart::of(part, decoder)
    }

    fn has_pictures(&self) -> bool {
        let is_picture =
            |template: &PathTemplate| format::BUILT_IN_FORMATS.is_picture(&template.after);
        self.templates.iter().any(is_picture)
    }
}

/// One task's samples as they are found, in any order.
#[derive(Default)]
pub(super) struct ListingBuilder {
    ids: Ids,
    templates: IndexSet<PathTemplate>,
    template_of: Vec<u32>,
    stamps: Vec<u64>,
}

impl ListingBuilder {
    /// Adds a file in whose path `id` ends just before byte `id_end`.
    pub fn add(&mut self, file: File<'_>, id: &str, id_end: usize) {
        let template = PathTemplate::of(file.path, id, id_end);
        let (index, _) = self.templates.insert_full(template);
        self.template_of.push(index as u32);
        self.stamps.extend(file.stamp);
        self.ids.push(id);
    }

    /// Sorts the samples. Of two files with one id the first is kept, and `report` is told.
    pub fn finish(self, source: &Arc<dyn Source>, mut report: impl FnMut(Error)) -> Listing {
        let paths = Paths {
            source: source.clone(),
            templates: self.templates.into_iter().collect(),
            template_of: self.template_of,
            stamps: self.stamps,
            known: KnownFiles::default(),
        };
        let numbered = self.ids.iter().enumerate();
        let mut files: Vec<_> = numbered
            .map(|(index, id)| (id, FileId::new(index)))
            .collect();
        // The stable sort keeps each partition in the order of its text in memory. A million ids
        // would otherwise miss the cache at every comparison.
        files.sort_by(|&(a_id, a), &(b_id, b)| {
            let by_path = || paths.locate(a, a_id).cmp(&paths.locate(b, b_id));
            natural_order(a_id, b_id).then_with(by_path)
        });
        files.dedup_by(|&mut (id, second), &mut (first_id, first)| {
            if id == first_id {
                let other = paths.locate(second, id);
                let error = Error::config(format!("this file and {other} both have the id {id:?}"))
                    .in_file(paths.locate(first, id))
                    .with_help("remove one, or choose between them with \"files\"");
                report(error);
            }
            id == first_id
        });
        Listing {
            ids: Arc::new(files.iter().map(|&(id, _)| id).collect()),
            adds_ids: true,
            column: Column {
                entries: files.iter().map(|&(_, file)| Some(file)).collect(),
                files: Arc::new(paths),
            },
        }
    }
}
