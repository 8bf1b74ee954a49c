//! The files that lie among a task's own, and that no task reads.

use super::candidates::{Walk, Walks};
use super::layout::Folders;
use super::{Extensions, Pattern, Search};
use crate::dataset::index::natural_order;
use crate::dataset::{Dataset, PerTask, SampleId, TaskId};
use crate::error::Result;

/// For each task, the paths below the root of the files that it passes over, in natural order.
/// The folders are listed again. A pack has no such files.
///
/// Without `files`, these are the files in the task's folder, less Dronescapes' previews and side
/// files. With `files`, they are those that would match with another extension.
pub(crate) fn passed_over(dataset: &Dataset) -> Result<PerTask<Vec<String>>> {
    let tasks = &dataset.graph.tasks;
    if dataset.pack.is_some() {
        return Ok(tasks.map(|_| Vec::new()));
    }
    let searches = tasks.iter().map(Search::of).collect::<Result<_>>()?;
    let unread = UnreadFiles { dataset, searches };
    let mut walks = Walks::new(&*dataset.tree, &|_| true);
    let of_task = |task| unread.passed_over_by(task, &mut walks);
    tasks.ids().map(of_task).collect()
}

struct UnreadFiles<'a> {
    dataset: &'a Dataset,
    searches: PerTask<Option<Search>>,
}

impl UnreadFiles<'_> {
    fn passed_over_by(&self, task: TaskId, walks: &mut Walks<'_>) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        let mut add_unless_read = |path: &str| {
            let mut readers = std::iter::once(task).chain(self.searches.ids());
            if !readers.any(|reader| self.is_read_by(reader, path)) {
                paths.push(path.to_owned());
            }
        };
        match &self.searches[task] {
            Some(Search::Folder(folder)) => {
                let walk = walks.of_folder(folder)?;
                for path in without_previews(&walk, folder) {
                    add_unless_read(path);
                }
            }
            Some(Search::Patterns(patterns)) if !self.is_shared(task) => {
                for pattern in patterns {
                    for file in walks.of_pattern(pattern)?.files() {
                        if self.nearly_matches(task, pattern, file.path) {
                            add_unless_read(file.path);
                        }
                    }
                }
            }
            _ => {}
        }
        paths.sort_by(|a, b| natural_order(a, b));
        paths.dedup();
        Ok(paths)
    }

    fn is_shared(&self, task: TaskId) -> bool {
        self.dataset.task(task).storage().is_shared()
    }

    /// Whether a path looks like that of one of the task's files, but for its extension.
    fn nearly_matches(&self, task: TaskId, pattern: &Pattern, path: &str) -> bool {
        let stem = path.rsplit_once('.').map_or(path, |(stem, _)| stem);
        let Some(found) = pattern.find_in_stem(stem) else {
            return false;
        };
        // A pattern that starts with a wildcard would otherwise claim every README.
        let is_side_file = self.dataset.task(task).is_image() && path.ends_with(".json");
        let could_be_data = !is_side_file && Extensions::All.include(path, self.dataset.task(task));
        if pattern.folder().is_empty() && !could_be_data {
            return false;
        }
        // Whoever names an extension has chosen between a sample's files.
        let index = &self.dataset.index;
        let sample = index.ids.find(&found.id()).map(SampleId::new);
        pattern.is_open() || sample.is_none_or(|sample| index.entry(task, sample).is_none())
    }

    fn is_read_by(&self, task: TaskId, path: &str) -> bool {
        let dataset = self.dataset;
        match &self.searches[task] {
            None => false,
            // Those that are nearest to no sample are left over by design.
            Some(search) if dataset.task(task).spec().nearest.is_some() => {
                search.could_take(path, dataset.task(task))
            }
            Some(Search::Patterns(patterns)) if self.is_shared(task) => {
                patterns.iter().any(|pattern| pattern.find(path).is_some())
            }
            Some(search) => {
                let sample =
                    search.sample_at(path, |id| dataset.index.ids.find(id).map(SampleId::new));
                let file = sample.and_then(|sample| dataset.file(task, sample));
                file.is_some_and(|file| file.locate() == dataset.tree.locate(path))
            }
        }
    }
}

/// The paths in a task's folder that are no previews or side files.
fn without_previews<'a>(walk: &'a Walk, folder: &str) -> impl Iterator<Item = &'a str> {
    let start = folder.len() + 1;
    let split = move |path: &'a str| {
        let inside = &path[start..];
        inside.rsplit_once('.').unwrap_or((inside, ""))
    };
    let paths = walk.files().map(|file| file.path);
    let layout = Folders::new(paths.clone().map(|path| split(path).0));
    paths.filter(move |path| {
        let (stem, extension) = split(path);
        layout.is_sample(stem, extension)
    })
}
