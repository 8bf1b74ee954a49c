//! Finding each task's files in a source, and remembering their paths in a few bytes each.

use std::sync::Arc;

use indexmap::IndexSet;

use super::layout::{self, Folders};
use super::pattern::Pattern;
use super::{Column, Files, Ids, Listing, natural_order};
use crate::array::Array;
use crate::error::{Error, Result};
use crate::io::format;
use crate::io::source::{self, File, Source};
use crate::runtime::digest::Digest;
use crate::task::{Location, Task};

/// The files with a known extension below a folder.
#[derive(Default)]
struct Found {
    paths: Ids,
    /// One per path, or none if the source tells them only when asked.
    stamps: Vec<u64>,
}

/// Many files' paths are `before`, then their id from byte `skip` on, then `after`.
#[derive(PartialEq, Eq, Hash)]
struct Spelling {
    before: Box<str>,
    skip: usize,
    after: Box<str>,
}

struct Paths {
    source: Arc<dyn Source>,
    spellings: Vec<Spelling>,
    spelling_of: Vec<u32>,
    stamps: Vec<u64>,
}

impl Paths {
    fn path(&self, row: u32, id: &str) -> String {
        let Spelling {
            before,
            skip,
            after,
        } = &self.spellings[self.spelling_of[row as usize] as usize];
        [before, &id[*skip..], after].concat()
    }
}

impl Files for Paths {
    fn locate(&self, row: u32, id: &str) -> String {
        self.source.locate(&self.path(row, id))
    }

    fn stamp(&self, row: u32, id: &str) -> Result<u64> {
        let path = self.path(row, id);
        let stamp = self
            .stamps
            .get(row as usize)
            .copied()
            .map_or_else(|| self.source.stamp(&path), Ok)?;
        Ok(Digest::default().text(&path).number(stamp).finish())
    }

    fn has_pictures(&self) -> bool {
        self.spellings
            .iter()
            .any(|spelling| format::is_picture(&spelling.after))
    }

    fn read(&self, row: u32, id: &str, task: &Task) -> Result<Array> {
        let path = self.path(row, id);
        let file = File {
            path: &path,
            stamp: self.stamps.get(row as usize).copied(),
        };
        task.read(&path, self.source.read(file, task.limits.array())?)
    }
}

/// One task's samples as they are found.
#[derive(Default)]
struct Gathered {
    ids: Ids,
    spellings: IndexSet<Spelling>,
    spelling_of: Vec<u32>,
    stamps: Vec<u64>,
}

impl Gathered {
    /// Adds the file `at` of `found`, whose path has the end of `id` just before byte `end`.
    fn add(&mut self, found: &Found, at: usize, id: &str, end: usize) {
        let (head, after) = found.paths.get(at as u32).split_at(end);
        let skip = if head.ends_with(id) {
            0
        } else {
            id.rfind('/').map_or(0, |slash| slash + 1)
        };
        let spelling = Spelling {
            before: head[..end - (id.len() - skip)].into(),
            skip,
            after: after.into(),
        };
        self.spelling_of
            .push(self.spellings.insert_full(spelling).0 as u32);
        self.stamps.extend(found.stamps.get(at));
        self.ids.push(id);
    }

    fn into_listing(self, source: &Arc<dyn Source>, mut fault: impl FnMut(Error)) -> Listing {
        let Self {
            ids,
            spellings,
            spelling_of,
            stamps,
        } = self;
        let paths = Paths {
            source: source.clone(),
            spellings: spellings.into_iter().collect(),
            spelling_of,
            stamps,
        };
        let locate = |row: u32| paths.locate(row, ids.get(row));
        let mut files: Vec<(&str, u32)> = ids.iter().zip(0..).collect();
        // The stable sort keeps each partition in the order of its text in memory, which a million ids need.
        files.sort_by(|a, b| natural_order(a.0, b.0).then_with(|| locate(a.1).cmp(&locate(b.1))));
        files.dedup_by(|&mut (id, second), &mut (kept, first)| {
            if id == kept {
                let cause = format!("this file and {} both have the id {id:?}", locate(second));
                fault(
                    Error::config(cause)
                        .in_file(locate(first))
                        .with_help("remove one, or choose between them with \"files\""),
                );
            }
            id == kept
        });
        Listing {
            ids: Arc::new(files.iter().map(|file| file.0).collect()),
            column: Column {
                rows: files.iter().map(|file| file.1).collect(),
                files: Arc::new(paths),
            },
        }
    }
}

fn find(source: &dyn Source, folder: &str, mut fault: impl FnMut(Error)) -> Result<Found> {
    let mut found = Found::default();
    source.list(folder, &mut |file| match file {
        Ok(file) if format::split(file.path).is_some() => {
            found.paths.push(file.path);
            found.stamps.extend(file.stamp);
        }
        Ok(_) => {}
        Err(error) => fault(error),
    })?;
    Ok(found)
}

impl Found {
    /// The samples of a task without a pattern: each one's place in `paths`, and its path below `folder` without extension.
    fn samples(&self, folder: &str) -> impl Iterator<Item = (usize, &str)> {
        let start = folder.len() + 1;
        let all = self
            .paths
            .iter()
            .enumerate()
            .filter_map(move |(at, path)| Some((at, format::split(&path[start..])?)));
        let layout = Folders::new(all.clone().map(|(_, (stem, _))| stem));
        all.filter(move |(_, (stem, extension))| layout.is_sample(stem, extension))
            .map(|(at, (stem, _))| (at, stem))
    }
}

/// Lists each task that can have files. What is wrong with single files goes to `faults`, and the listing goes on.
pub(crate) fn list_tasks(
    source: &Arc<dyn Source>,
    tasks: &[Task],
    faults: &mut Vec<Error>,
) -> Result<Vec<Option<Listing>>> {
    let mut searches = Vec::new();
    for task in tasks {
        let (folder, pattern) = match &task.location {
            Location::Constant(_) => {
                searches.push(None);
                continue;
            }
            Location::Folder => (source::below_root(task.name()).map_err(task.blame())?, None),
            Location::Pattern(pattern) => Pattern::new(pattern)
                .map(|pattern| (pattern.folder.clone(), Some(pattern)))
                .map_err(task.blame())?,
        };
        let found = find(&**source, &folder, |error| {
            faults.push(error.in_task(task.name()))
        })
        .map_err(task.blame())?;
        searches.push(Some((folder, pattern, found)));
    }
    // One choice for all tasks, or their ids would not match.
    let mut by_folder = searches
        .iter()
        .flatten()
        .filter(|(_, pattern, _)| pattern.is_none());
    let keep_parts = by_folder.any(|(folder, _, found)| {
        layout::parts_reuse_names(found.samples(folder).map(|sample| sample.1))
    });

    let mut listing_of =
        |task: &Task, (folder, pattern, found): (String, Option<Pattern>, Found)| {
            let mut gathered = Gathered::default();
            match pattern {
                Some(pattern) => {
                    for (at, path) in found.paths.iter().enumerate() {
                        pattern
                            .id_in(path)
                            .into_iter()
                            .for_each(|(id, end)| gathered.add(&found, at, &id, end));
                    }
                }
                None => found.samples(&folder).for_each(|(at, stem)| {
                    gathered.add(
                        &found,
                        at,
                        &layout::id_of(stem, keep_parts),
                        folder.len() + 1 + stem.len(),
                    )
                }),
            }
            gathered.into_listing(source, |error| faults.push(error.in_task(task.name())))
        };
    Ok(tasks
        .iter()
        .zip(searches)
        .map(|(task, search)| search.map(|search| listing_of(task, search)))
        .collect())
}
