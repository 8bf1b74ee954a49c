//! Finding each task's files in a source.

use std::borrow::Cow;
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use super::layout::{self, Folders};
use super::paths::ListingBuilder;
use super::pattern::{Match, Pattern};
use super::search::{Extensions, Search, is_other_photo};
use super::shared::SharedListing;
use super::walk::{Walk, Walks};
use super::{Index, Listing};
use crate::dataset::PerTask;
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::{File, Source};
use crate::task::{ID, Location, Task};

/// Lists each task that can have files. What is wrong with single files goes to `faults`, and the
/// listing goes on.
pub(crate) fn list_tasks(
    source: &Arc<dyn Source>,
    tasks: &PerTask<Task>,
    faults: &mut Vec<Error>,
) -> Result<Index> {
    let candidates = walk_for(tasks, &**source)?;
    // One choice for all tasks, or their ids would not match.
    let keeps_parts = candidates.iter().flatten().any(Candidates::needs_parts);

    let mut listings = Vec::new();
    let mut shared = Vec::new();
    let mut broken_links: Vec<Error> = Vec::new();
    let all: Vec<&Candidates<'_>> = candidates.iter().flatten().collect();
    for (task, candidates) in candidates.entries() {
        let mut listing = None;
        if let Some(candidates) = candidates {
            let blame = candidates.task.blame();
            for fault in candidates.faults_of_walks() {
                match candidates.concern(fault, &**source) {
                    Concern::None => {}
                    Concern::Possible => broken_links.push(fault.clone()),
                    Concern::Likely => faults.push(blame(fault.clone())),
                }
            }
            let report = |fault| faults.push(blame(fault));
            if candidates.task.storage().is_shared() {
                shared.push((task, candidates.shared_files(source, report)));
            } else {
                listing = Some(candidates.samples(source, keeps_parts, &all, report));
            }
        }
        listings.push(listing);
    }
    // The walks take more memory than anything that follows.
    drop(candidates);

    let mut index = Index::new(listings.into_iter().collect());
    broken_links.sort_by(|a, b| a.file().cmp(&b.file()));
    broken_links.dedup_by(|a, b| a.file() == b.file());
    broken_links.retain(|link| faults.iter().all(|fault| fault.file() != link.file()));
    index.broken_links = broken_links;
    for (id, listing) in shared {
        let task = &tasks[id];
        let report = |fault: Error| faults.push(fault.in_task(task.name()));
        if let Some(column) = listing.into_column(&index.ids, task, report) {
            index.add_shared(id, column);
        }
    }
    Ok(index)
}

fn walk_for<'a>(
    tasks: &'a PerTask<Task>,
    source: &dyn Source,
) -> Result<PerTask<Option<Candidates<'a>>>> {
    // The tasks of a dataset all have its formats.
    let formats = tasks.first().map(|task| &task.storage().formats);
    let has_format = |path: &str| formats.is_some_and(|formats| formats.split(path).is_some());
    let mut walks = Walks::new(source, &has_format);
    let of_task = |task: &'a Task| Candidates::of(task, &mut walks).map_err(task.blame());
    tasks.iter().map(of_task).collect()
}

/// Whether something that could not be listed hides files of a task.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Concern {
    None,
    /// It is a broken link that only a wildcard for folders could match.
    Possible,
    Likely,
}

/// A file of one sample.
struct Found<'a> {
    file: File<'a>,
    id: Cow<'a, str>,
    /// The byte of the path at which the id ends.
    id_end: usize,
}

/// The files among which those of one task are.
struct Candidates<'a> {
    task: &'a Task,
    search: Search,
    /// That of the task's folder, or one for each of its patterns.
    walks: Vec<Rc<Walk>>,
    extensions: Extensions,
}

impl<'a> Candidates<'a> {
    fn of(task: &'a Task, all_walks: &mut Walks<'_>) -> Result<Option<Self>> {
        let Some(search) = Search::of(task)? else {
            return Ok(None);
        };
        let walks = match &search {
            Search::Folder(folder) => vec![all_walks.of_folder(folder)?],
            Search::Patterns(patterns) => {
                let walks = patterns.iter().map(|pattern| all_walks.of_pattern(pattern));
                walks.collect::<Result<_>>()?
            }
        };
        let mut candidates = Self {
            task,
            search,
            walks,
            extensions: Extensions::Released,
        };
        // A derived task opens without files, so a preview would take the place of its values.
        if !task.is_derived() && !candidates.has_released_file() {
            candidates.extensions = Extensions::All;
        } else if candidates.has_photos_of_other_formats() {
            candidates.extensions = Extensions::WithPhotos;
        }
        Ok(Some(candidates))
    }

    /// Whether it has PNGs or JPEGs, and there may be other photos among them.
    fn has_photos_of_other_formats(&self) -> bool {
        let storage = self.task.storage();
        let mut pictures = self.walks.iter().flat_map(|walk| &walk.pictures);
        let is_picture = |found: Found<'_>| storage.formats.is_picture(found.file.path);
        pictures.any(|path| is_other_photo(path, self.task))
            && !storage.is_shared()
            && !matches!(storage.location, Location::Root)
            && self.found(false).any(is_picture)
    }

    fn has_released_file(&self) -> bool {
        let is_released = |file: File<'_>| Extensions::Released.include(file.path, self.task);
        match &self.search {
            Search::Folder(folder) => self.has_sample_in(folder),
            Search::Patterns(_) => self.matches().any(|(file, _)| is_released(file)),
        }
    }

    fn has_sample_in(&self, folder: &str) -> bool {
        // Most folders show at their first file that it is a sample, whatever the others are.
        let mut files = self.files_in(folder);
        files.any(|(_, stem)| layout::is_surely_a_sample(stem))
            || self.samples_in(folder).next().is_some()
    }

    /// The files that count in the task's `folder`, each with its path below that, less the
    /// extension.
    fn files_in(&self, folder: &str) -> impl Iterator<Item = (File<'_>, &str)> + Clone {
        let start = folder.len() + 1;
        self.walks[0].files().filter_map(move |file| {
            let (stem, _) = file.path[start..].rsplit_once('.')?;
            let counts = self.extensions.include(file.path, self.task);
            counts.then_some((file, stem))
        })
    }

    /// As [`files_in`](Self::files_in), without previews and side files.
    fn samples_in(&self, folder: &str) -> impl Iterator<Item = (File<'_>, &str)> {
        let all = self.files_in(folder);
        let layout = Folders::new(all.clone().map(|(_, stem)| stem));
        let start = folder.len() + 1;
        all.filter(move |(file, stem)| {
            let extension = &file.path[start + stem.len() + 1..];
            layout.is_sample(stem, extension)
        })
    }

    fn patterns(&self) -> &[Pattern] {
        match &self.search {
            Search::Folder(_) => &[],
            Search::Patterns(patterns) => patterns,
        }
    }

    fn find<'p>(&self, pattern: &Pattern, path: &'p str) -> Option<Match<'p>> {
        let found = pattern.find(path)?;
        (!pattern.is_open() || self.extensions.include(path, self.task)).then_some(found)
    }

    /// Each file that a pattern matches, once.
    fn matches(&self) -> impl Iterator<Item = (File<'_>, Match<'_>)> {
        (0..self.patterns().len()).flat_map(|index| self.matches_of(index))
    }

    /// The files that one pattern matches, and no earlier one.
    fn matches_of(&self, index: usize) -> impl Iterator<Item = (File<'_>, Match<'_>)> {
        let pattern = &self.patterns()[index];
        let earlier = &self.patterns()[..index];
        self.walks[index].files().filter_map(move |file| {
            let found = self.find(pattern, file.path)?;
            let takes_it = |other| self.find(other, file.path).is_some();
            (!earlier.iter().any(takes_it)).then_some((file, found))
        })
    }

    /// Whether two `partN` folders have a sample of one name.
    fn needs_parts(&self) -> bool {
        let Search::Folder(folder) = &self.search else {
            return false;
        };
        let mut files = self.walks[0].files();
        files.any(|file| layout::may_lie_in_a_part(file.path))
            && layout::parts_reuse_names(self.samples_in(folder).map(|(_, stem)| stem))
    }

    fn found(&self, keeps_parts: bool) -> Box<dyn Iterator<Item = Found<'_>> + '_> {
        let Search::Folder(folder) = &self.search else {
            return Box::new(self.matches().map(|(file, found)| Found {
                file,
                id: found.id(),
                id_end: found.id_end,
            }));
        };
        Box::new(self.samples_in(folder).map(move |(file, stem)| Found {
            file,
            id: layout::id_of(stem, keeps_parts).into(),
            id_end: folder.len() + 1 + stem.len(),
        }))
    }

    /// Whether the task's `files` match a path.
    fn claims(&self, path: &str) -> bool {
        let mut patterns = self.patterns().iter();
        patterns.any(|pattern| self.find(pattern, path).is_some())
    }

    /// Whether a file counts only if its id has no other.
    fn is_second_choice(&self, path: &str) -> bool {
        let is_named = |pattern: &Pattern| !pattern.is_open() && pattern.find(path).is_some();
        self.extensions == Extensions::WithPhotos
            && is_other_photo(path, self.task)
            && !self.patterns().iter().any(is_named)
    }

    /// `all` has the candidates of every task.
    fn samples(
        &self,
        source: &Arc<dyn Source>,
        keeps_parts: bool,
        all: &[&Self],
        report: impl FnMut(Error),
    ) -> Listing {
        // The folder of a derived task's name may well hold its input.
        let gives_way = self.task.is_derived() && matches!(self.search, Search::Folder(_));
        let is_free = |found: &Found<'_>| {
            !(gives_way && all.iter().any(|other| other.claims(found.file.path)))
        };
        let is_second_choice = |found: &Found<'_>| self.is_second_choice(found.file.path);
        let own = || self.found(keeps_parts).filter(is_free);
        let mut taken = HashSet::new();
        if self.extensions == Extensions::WithPhotos {
            taken.extend(own().filter(|it| !is_second_choice(it)).map(|it| it.id));
        }
        let mut samples = ListingBuilder::default();
        for found in own() {
            if !(is_second_choice(&found) && taken.contains(&found.id)) {
                samples.add(found.file, &found.id, found.id_end);
            }
        }
        samples.finish(source, report)
    }

    fn shared_files(&self, source: &Arc<dyn Source>, report: impl FnMut(Error)) -> SharedListing {
        let files = self.matches().map(|(file, found)| (file, found.folder));
        SharedListing::new(source, files, report)
    }

    fn faults_of_walks(&self) -> Vec<&Error> {
        let mut faults = Vec::new();
        for (index, walk) in self.walks.iter().enumerate() {
            let is_same = |earlier| Rc::ptr_eq(earlier, walk);
            if !self.walks[..index].iter().any(is_same) {
                faults.extend(&walk.faults);
            }
        }
        faults
    }

    fn concern(&self, fault: &Error, source: &dyn Source) -> Concern {
        let root = source.locate("");
        let Some(path) = fault.file().and_then(|file| file.strip_prefix(&root)) else {
            return Concern::Likely;
        };
        let path = path.replace(std::path::MAIN_SEPARATOR, "/");
        let path = path.trim_start_matches('/');
        let is_link = fault.kind() == ErrorKind::Missing;
        let concern_of = |pattern: &Pattern| match has_extension(path) {
            true if self.find(pattern, path).is_some() => Concern::Likely,
            false if pattern.could_lie_in(path) => {
                if is_link && pattern.takes_any_folder_at(path) {
                    Concern::Possible
                } else {
                    Concern::Likely
                }
            }
            _ => Concern::None,
        };
        match &self.search {
            Search::Patterns(patterns) => {
                let concerns = patterns.iter().map(concern_of);
                concerns.max().unwrap_or(Concern::None)
            }
            Search::Folder(folder) => {
                let whole = Pattern::new(&format!("{folder}/{ID}"), &self.task.storage().formats);
                whole.map_or(Concern::Likely, |whole| concern_of(&whole))
            }
        }
    }
}

/// Whether a name ends as those of files do. `scene.0001` may well be a folder.
fn has_extension(path: &str) -> bool {
    let Some((_, extension)) = path.rsplit_once('.') else {
        return false;
    };
    extension.len() <= 4
        && extension.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && extension
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric())
}
