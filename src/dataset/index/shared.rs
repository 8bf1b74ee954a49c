//! Files that many samples share: one for all, or one for the ids inside a folder.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::parsed::Parsed;
use super::rows::Usage;
use super::{Column, FileId, Ids, RowTable, TaskFiles, rows};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::{self, BUILT_IN_FORMATS, Header, Probed};
use crate::io::source::{File, Source};
use crate::runtime::digest::Digest;
use crate::task::{Decoder, Task};

struct SharedFile {
    path: String,
    /// The file is for the ids inside this folder, or for all if it is empty.
    folder: String,
    /// It is taken before the file is parsed, and never again. A later one would put the
    /// statistics of the array that is kept under the stamp of another.
    stamp: u64,
}

impl SharedFile {
    fn in_source(&self) -> File<'_> {
        File {
            path: &self.path,
            stamp: Some(self.stamp),
        }
    }

    /// The samples that it is for, in words.
    fn audience(&self) -> String {
        match self.folder.as_str() {
            "" => "all samples".to_owned(),
            folder => format!("the ids that start with {:?}", format!("{folder}/")),
        }
    }
}

/// One task's shared files, before the ids are known.
pub(super) struct SharedListing {
    source: Arc<dyn Source>,
    files: Vec<SharedFile>,
}

impl SharedListing {
    /// `found` has each file with its folder. Of two for one folder the first is kept, and
    /// `report` is told.
    pub fn new<'a>(
        source: &Arc<dyn Source>,
        found: impl Iterator<Item = (File<'a>, &'a str)>,
        mut report: impl FnMut(Error),
    ) -> Self {
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|&(file, folder)| (folder, file.path));
        let mut files = Vec::new();
        for rivals in found.chunk_by(|(_, a), (_, b)| a == b) {
            let (first, folder) = rivals[0];
            let stamp = match first.stamp.map_or_else(|| source.stamp(first.path), Ok) {
                Ok(stamp) => stamp,
                Err(fault) => {
                    report(fault);
                    continue;
                }
            };
            let file = SharedFile {
                path: first.path.to_owned(),
                folder: folder.to_owned(),
                stamp,
            };
            if let Some((second, _)) = rivals.get(1) {
                report(two_for_one_folder(&file, second.path, &**source));
            }
            files.push(file);
        }
        let source = source.clone();
        Self { source, files }
    }

    /// The file of each of `ids`. It is `None` if no file was found.
    pub fn into_column(
        self,
        ids: &Arc<Ids>,
        task: &Task,
        mut report: impl FnMut(Error),
    ) -> Option<Column> {
        let first = self.files.first()?;
        let mut entries = deepest_files(&self.files, ids);
        if ids.len() > 0 && entries.iter().all(Option::is_none) {
            report(for_no_sample(first, ids).in_file(self.source.locate(&first.path)));
        }
        let has_rows = task.storage().rows;
        let files = SharedFiles {
            parsed: Parsed::new(self.files.len()),
            tables: has_rows.then(|| Tables::new(task, ids, &entries, self.files.len())),
            source: self.source,
            files: self.files,
        };
        if has_rows {
            files.keep_those_with_rows(&mut entries, ids, task.decoder(), report);
        }
        let files = Arc::new(files);
        Some(Column { entries, files })
    }
}

/// For each id, the file of the deepest folder that it lies in.
fn deepest_files(files: &[SharedFile], ids: &Ids) -> Vec<Option<FileId>> {
    let mut by_folder = HashMap::new();
    for (index, file) in files.iter().enumerate() {
        by_folder.insert(file.folder.as_str(), FileId::new(index));
    }
    let deepest = |id: &str| {
        let folders = id.rmatch_indices('/').map(|(end, _)| &id[..end]);
        let mut files = folders.chain([""]).filter_map(|it| by_folder.get(it));
        files.next().copied()
    };
    ids.iter().map(deepest).collect()
}

fn two_for_one_folder(file: &SharedFile, other: &str, source: &dyn Source) -> Error {
    let other = source.locate(other);
    let cause = format!("this file and {other} are both for {}", file.audience());
    let help = "if each sample has its own file, mark the part that names it with {id}; \
                otherwise let \"files\" match only one";
    Error::config(cause)
        .in_file(source.locate(&file.path))
        .with_help(help)
}

fn for_no_sample(file: &SharedFile, ids: &Ids) -> Error {
    let cause = format!("this file is for {}, and there are none", file.audience());
    let help = format!(
        "the ids are like {:?}; give the other tasks the same {{folder}} in their \"files\"",
        ids.get(0)
    );
    Error::new(ErrorKind::Missing, cause).with_help(help)
}

struct SharedFiles {
    source: Arc<dyn Source>,
    files: Vec<SharedFile>,
    /// It is there if each file is a table, of which a sample gets one row.
    tables: Option<Tables>,
    parsed: Parsed,
}

/// What it takes to tell whether the tables of a task fit their samples.
struct Tables {
    usage: Usage,
    ids: Arc<Ids>,
    /// For each file, the positions of the ids that it is for.
    samples: Vec<Vec<u32>>,
    /// For each file, why it does not fit. That is found when a row is first read.
    misfits: Vec<OnceLock<Option<Error>>>,
}

impl Tables {
    fn new(task: &Task, ids: &Arc<Ids>, entries: &[Option<FileId>], files: usize) -> Self {
        let mut samples = vec![Vec::new(); files];
        for (sample, file) in (0..).zip(entries) {
            if let Some(file) = file {
                samples[file.index()].push(sample);
            }
        }
        Self {
            usage: Usage::of(task),
            ids: ids.clone(),
            samples,
            misfits: vec![OnceLock::new(); files],
        }
    }
}

impl SharedFiles {
    fn table<'a>(&'a self, tables: &'a Tables, file: usize, rows: Array) -> RowTable<'a> {
        let id_of = |&sample: &u32| tables.ids.get(sample as usize);
        RowTable {
            path: &self.files[file].path,
            rows,
            ids: tables.samples[file].iter().map(id_of).collect(),
            usage: tables.usage,
        }
    }

    /// Takes the file from each sample that has no row in it.
    fn keep_those_with_rows(
        &self,
        entries: &mut [Option<FileId>],
        ids: &Ids,
        decoder: Decoder<'_>,
        mut report: impl FnMut(Error),
    ) {
        let mut counts = vec![None; self.files.len()];
        let mut unnumbered = Vec::new();
        for (id, entry) in ids.iter().zip(entries) {
            let Some(file) = *entry else {
                continue;
            };
            let count = *counts[file.index()]
                .get_or_insert_with(|| self.rows_to_expect(file, decoder, &mut report));
            let row = rows::row_of(id);
            if row.is_none() {
                unnumbered.push(id);
            }
            if row.is_none_or(|row| row >= count) {
                *entry = None;
            }
        }
        if !unnumbered.is_empty() {
            report(rows::ids_without_numbers(&unnumbered));
        }
    }

    /// A damaged table is taken to have every row. Like any damaged file, it then fails only the
    /// samples that read it.
    fn rows_to_expect(
        &self,
        file: FileId,
        decoder: Decoder<'_>,
        report: &mut impl FnMut(Error),
    ) -> usize {
        let error = match self.count_rows(file, decoder) {
            Ok(count) => return count,
            Err(error) => error,
        };
        // These may pass, and two ranks must not come to different samples because of that.
        if matches!(error.kind(), ErrorKind::Io | ErrorKind::Memory) {
            report(error.in_file(self.locate(file, "")));
        }
        usize::MAX
    }

    fn count_rows(&self, file: FileId, decoder: Decoder<'_>) -> Result<usize> {
        let in_source = self.files[file.index()].in_source();
        let options = decoder.options();
        let probed = format::probe(decoder.formats(), &*self.source, in_source, &options)?;
        Ok(match probed.header {
            Some(header) => rows::table_shape(in_source.path, &header.shape, decoder)?[0],
            None => self.whole(file, decoder, probed.bytes)?.shape()[0],
        })
    }

    /// A file's table, or else the array that all its samples get.
    fn whole(&self, file: FileId, decoder: Decoder<'_>, fetched: Option<Bytes>) -> Result<Array> {
        let in_source = self.files[file.index()].in_source();
        let path = in_source.path;
        self.parsed.get(file.index(), || {
            let bytes = match fetched {
                Some(bytes) => bytes,
                None => self.source.read(in_source, decoder.limits().array())?,
            };
            if self.tables.is_none() {
                return decoder.read(path, bytes);
            }
            let table = format::read(decoder.formats(), path, bytes, &decoder.options())?;
            let shape = rows::table_shape(path, table.shape(), decoder)?;
            table.reshape(shape)
        })
    }
}

impl TaskFiles for SharedFiles {
    fn locate(&self, file: FileId, _: &str) -> String {
        self.source.locate(&self.files[file.index()].path)
    }

    fn stamp(&self, file: FileId, _: &str) -> Result<u64> {
        let file = &self.files[file.index()];
        let digest = Digest::default().text(&file.path).number(file.stamp);
        Ok(digest.number(self.tables.is_some().into()).finish())
    }

    /// Parsing once costs less than probing for each sample. A fault is left for `read` to tell.
    fn probe(&self, file: FileId, id: &str, decoder: Decoder<'_>) -> Result<Probed> {
        let array = self.read(file, id, decoder, None).ok();
        let header = array.map(|array| Header {
            dtype: array.dtype(),
            shape: array.shape().to_vec(),
        });
        Ok(Probed {
            header,
            ..Probed::default()
        })
    }

    fn read(
        &self,
        file: FileId,
        id: &str,
        decoder: Decoder<'_>,
        _: Option<Bytes>,
    ) -> Result<Array> {
        let whole = self.whole(file, decoder, None)?;
        let Some(tables) = &self.tables else {
            return Ok(whole);
        };
        let misfit = || self.table(tables, file.index(), whole.clone()).misfit();
        match tables.misfits[file.index()].get_or_init(misfit) {
            Some(error) => Err(error.clone()),
            None => decoder.arrange(rows::row_in(&whole, id)?),
        }
    }

    fn tables(&self, decoder: Decoder<'_>) -> Vec<RowTable<'_>> {
        let Some(tables) = &self.tables else {
            return Vec::new();
        };
        let in_use = (0..self.files.len()).filter(|&file| !tables.samples[file].is_empty());
        let table_of = |file| {
            let rows = self.whole(FileId::new(file), decoder, None).ok()?;
            Some(self.table(tables, file, rows))
        };
        in_use.filter_map(table_of).collect()
    }

    fn has_pictures(&self) -> bool {
        let is_picture = |file: &SharedFile| BUILT_IN_FORMATS.is_picture(&file.path);
        self.files.iter().any(is_picture)
    }
}
