//! Finding each task's files in a source. A folder is walked once, however many tasks lie in it.

use std::collections::HashMap;
use std::sync::Arc;

use super::layout::{self, Folders};
use super::paths::ListingBuilder;
use super::pattern::{Pattern, files_of};
use super::{Ids, Listing};
use crate::dataset::PerTask;
use crate::error::{Error, Result};
use crate::io::format;
use crate::io::source::{self, File, Source};
use crate::task::{Location, Task};

/// What lies below one folder.
#[derive(Default)]
struct Walk {
    /// The files with a known extension.
    paths: Ids,
    /// One for each path, or none if the source tells them only when asked.
    stamps: Vec<u64>,
    /// What could not be listed, such as a link that leads nowhere.
    faults: Vec<Error>,
}

impl Walk {
    fn of(source: &dyn Source, folder: &str) -> Result<Self> {
        let mut walk = Self::default();
        source.list(folder, &mut |file| match file {
            Ok(file) if format::BUILT_IN_FORMATS.split(file.path).is_some() => {
                walk.paths.push(file.path);
                walk.stamps.extend(file.stamp);
            }
            Ok(_) => {}
            Err(fault) => walk.faults.push(fault),
        })?;
        Ok(walk)
    }

    fn files(&self) -> impl Iterator<Item = File<'_>> + Clone {
        self.paths.iter().enumerate().map(|(index, path)| File {
            path,
            stamp: self.stamps.get(index).copied(),
        })
    }

    /// The samples of a task without a pattern, each with its path below `folder` less the
    /// extension.
    fn samples_in(&self, folder: &str) -> impl Iterator<Item = (File<'_>, &str)> {
        let start = folder.len() + 1;
        let all = self.files().filter_map(move |file| {
            let (stem, extension) = format::BUILT_IN_FORMATS.split(&file.path[start..])?;
            Some((file, stem, extension))
        });
        let layout = Folders::new(all.clone().map(|(_, stem, _)| stem));
        all.filter(move |(_, stem, extension)| layout.is_sample(stem, extension))
            .map(|(file, stem, _)| (file, stem))
    }
}

/// Where one task's files are looked for.
struct Search {
    folder: String,
    /// `None` if all of the folder is the task's.
    pattern: Option<Pattern>,
}

impl Search {
    fn of(task: &Task) -> Result<Option<Self>> {
        Ok(match &task.storage().location {
            Location::Constant(_) => None,
            Location::Folder => Some(Self {
                folder: source::below_root(task.name())?,
                pattern: None,
            }),
            Location::Pattern(pattern) => {
                let pattern = Pattern::new(pattern)?;
                Some(Self {
                    folder: pattern.folder().to_owned(),
                    pattern: Some(pattern),
                })
            }
        })
    }

    fn samples(&self, walk: &Walk, keeps_parts: bool) -> ListingBuilder {
        let mut samples = ListingBuilder::default();
        let Some(pattern) = &self.pattern else {
            for (file, stem) in walk.samples_in(&self.folder) {
                let id_end = self.folder.len() + 1 + stem.len();
                samples.add(file, &layout::id_of(stem, keeps_parts), id_end);
            }
            return samples;
        };
        for file in walk.files() {
            if let Some(found) = pattern.find_id(file.path) {
                samples.add(file, &found.id, found.end);
            }
        }
        samples
    }

    /// Whether two `partN` folders have a sample of one name.
    fn needs_parts(&self, walk: &Walk) -> bool {
        let stems = || walk.samples_in(&self.folder).map(|(_, stem)| stem);
        self.pattern.is_none() && layout::parts_reuse_names(stems())
    }
}

/// Lists each task that can have files. What is wrong with single files goes to `faults`, and the
/// listing goes on.
pub(crate) fn list_tasks(
    source: &Arc<dyn Source>,
    tasks: &PerTask<Task>,
    faults: &mut Vec<Error>,
) -> Result<PerTask<Option<Listing>>> {
    let mut searches = Vec::new();
    let mut walks = HashMap::new();
    for task in tasks.iter() {
        let search = Search::of(task).map_err(task.blame())?;
        if let Some(Search { folder, .. }) = &search
            && !walks.contains_key(folder)
        {
            let walk = Walk::of(&**source, folder).map_err(task.blame())?;
            walks.insert(folder.clone(), walk);
        }
        searches.push(search);
    }
    // One choice for all tasks, or their ids would not match.
    let needs_parts = |search: &Search| search.needs_parts(&walks[&search.folder]);
    let keeps_parts = searches.iter().flatten().any(needs_parts);

    let mut listings = Vec::new();
    for (task, search) in tasks.iter().zip(&searches) {
        let Some(search) = search else {
            listings.push(None);
            continue;
        };
        let walk = &walks[&search.folder];
        faults.extend(faults_of(task, walk, &**source));
        let report = |fault: Error| faults.push(fault.in_task(task.name()));
        let samples = search.samples(walk, keeps_parts);
        listings.push(Some(samples.finish(source, report)));
    }
    Ok(listings.into_iter().collect())
}

/// The faults of a walk that may hide a file of `task`.
fn faults_of(task: &Task, walk: &Walk, source: &dyn Source) -> Vec<Error> {
    if walk.faults.is_empty() {
        return Vec::new();
    }
    let root = source.locate("");
    let pattern = files_of(task).and_then(|files| Pattern::new(&files).ok());
    let may_hide_a_file = |fault: &&Error| {
        let path = fault.file().and_then(|file| file.strip_prefix(&root));
        let (Some(pattern), Some(path)) = (&pattern, path) else {
            return true;
        };
        let path = path.replace(std::path::MAIN_SEPARATOR, "/");
        pattern.could_concern(path.trim_start_matches('/'))
    };
    let own = walk.faults.iter().filter(may_hide_a_file);
    own.map(|fault| fault.clone().in_task(task.name()))
        .collect()
}
