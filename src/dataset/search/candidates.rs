//! Walking the folders, and telling which of their files are each task's.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::layout::{self, Folders};
use super::pattern::{Match, Pattern};
use super::{Extensions, Search, is_other_photo};
use crate::dataset::index::Ids;
use crate::dataset::pack::MANIFEST;
use crate::dataset::{PerTask, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::io::cameras::colmap;
use crate::io::format::BUILT_IN_FORMATS;
use crate::io::source::{FileTree, TreeFile};
use crate::task::{ID, Location, Task};

/// The files of all tasks. It takes more memory than the sources that are made from it.
pub(in crate::dataset) struct FoundFiles<'a> {
    tree: &'a dyn FileTree,
    /// `None` for a task that cannot have files.
    candidates: PerTask<Option<Candidates<'a>>>,
    /// Whether ids keep their `partN` folders. It is one choice for all tasks, or their ids would
    /// not match.
    keeps_parts: bool,
}

impl<'a> FoundFiles<'a> {
    pub fn walk(tree: &'a dyn FileTree, tasks: &'a PerTask<Task>) -> Result<Self> {
        // The tasks of a dataset all have its formats.
        let formats = tasks.first().map(|task| &task.storage().formats);
        let has_format = |path: &str| {
            formats.is_some_and(|formats| formats.split(path).is_some()) || colmap::is_binary(path)
        };
        let mut walks = Walks::new(tree, &has_format);
        let of_task = |task: &'a Task| Candidates::of(task, &mut walks).map_err(task.blame());
        let candidates: PerTask<_> = tasks.iter().map(of_task).collect::<Result<_>>()?;
        Ok(Self {
            tree,
            keeps_parts: candidates.iter().flatten().any(Candidates::needs_parts),
            candidates,
        })
    }

    /// The files of a task that has one for each sample, in any order.
    pub fn of_samples(&self, task: TaskId) -> Option<impl Iterator<Item = SampleFile<'_>>> {
        let candidates = self.candidates[task].as_ref()?;
        // The folder of a derived task's name may well hold its input.
        let gives_way =
            candidates.task.is_derived() && matches!(candidates.search, Search::Folder(_));
        let is_free = move |found: &SampleFile<'_>| {
            let mut all = self.candidates.iter().flatten();
            !(gives_way && all.any(|other| other.claims(found.file.path)))
        };
        let is_second_choice =
            |found: &SampleFile<'_>| candidates.is_second_choice(found.file.path);
        let own = move || candidates.found(self.keeps_parts).filter(is_free);
        let mut taken = HashSet::new();
        if candidates.extensions == Extensions::WithPhotos {
            taken.extend(own().filter(|it| !is_second_choice(it)).map(|it| it.id));
        }
        Some(own().filter(move |found| !(is_second_choice(found) && taken.contains(&found.id))))
    }

    /// The files of a task whose samples share them, each with the folder that it is for.
    pub fn shared(&self, task: TaskId) -> Option<impl Iterator<Item = (TreeFile<'_>, &str)>> {
        let candidates = self.candidates[task].as_ref()?;
        let is_shared = candidates.task.storage().is_shared();
        is_shared.then(|| {
            candidates
                .matches()
                .map(|(file, found)| (file, found.folder))
        })
    }

    /// What could not be listed, and is likely to hide files of a task.
    pub fn faults(&self, task: TaskId) -> impl Iterator<Item = &Error> {
        self.faults_of_concern(task, Concern::Likely)
    }

    /// The links that lead nowhere, that only a wildcard for folders could match, and that are not
    /// among `faults`.
    pub fn broken_links(&self, faults: &[Error]) -> Vec<Error> {
        let of_task = |task| self.faults_of_concern(task, Concern::Possible);
        let mut links: Vec<Error> = self.candidates.ids().flat_map(of_task).cloned().collect();
        links.sort_by(|a, b| a.file().cmp(&b.file()));
        links.dedup_by(|a, b| a.file() == b.file());
        links.retain(|link| faults.iter().all(|fault| fault.file() != link.file()));
        links
    }

    fn faults_of_concern(&self, task: TaskId, concern: Concern) -> impl Iterator<Item = &Error> {
        self.candidates[task].iter().flat_map(move |candidates| {
            let faults = candidates.faults_of_walks().into_iter();
            faults.filter(move |fault| candidates.concern(fault, self.tree) == concern)
        })
    }
}

/// Whether something that could not be listed hides files of a task.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Concern {
    None,
    /// It is a broken link that only a wildcard for folders could match.
    Possible,
    Likely,
}

/// A file of one sample.
pub(in crate::dataset) struct SampleFile<'a> {
    pub file: TreeFile<'a>,
    pub id: Cow<'a, str>,
    /// The byte of the path at which the id ends.
    pub id_end: usize,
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
            extensions: Extensions::Primary,
        };
        // A derived task opens without files, so a preview would take the place of its values.
        if !task.is_derived() && !candidates.has_primary_file() {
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
        let is_picture = |found: SampleFile<'_>| storage.formats.is_picture(found.file.path);
        pictures.any(|path| is_other_photo(path, self.task))
            && !storage.is_shared()
            && !matches!(storage.location, Location::Root)
            && self.found(false).any(is_picture)
    }

    fn has_primary_file(&self) -> bool {
        let is_primary = |file: TreeFile<'_>| Extensions::Primary.include(file.path, self.task);
        match &self.search {
            Search::Folder(folder) => self.has_sample_in(folder),
            Search::Patterns(_) => self.matches().any(|(file, _)| is_primary(file)),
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
    fn files_in(&self, folder: &str) -> impl Iterator<Item = (TreeFile<'_>, &str)> + Clone {
        let start = folder.len() + 1;
        self.walks[0].files().filter_map(move |file| {
            let (stem, _) = file.path[start..].rsplit_once('.')?;
            let counts = self.extensions.include(file.path, self.task);
            counts.then_some((file, stem))
        })
    }

    /// As [`files_in`](Self::files_in), without previews and side files.
    fn samples_in(&self, folder: &str) -> impl Iterator<Item = (TreeFile<'_>, &str)> {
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
    fn matches(&self) -> impl Iterator<Item = (TreeFile<'_>, Match<'_>)> {
        (0..self.patterns().len()).flat_map(|index| self.matches_of(index))
    }

    /// The files that one pattern matches, and no earlier one.
    fn matches_of(&self, index: usize) -> impl Iterator<Item = (TreeFile<'_>, Match<'_>)> {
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

    fn found(&self, keeps_parts: bool) -> Box<dyn Iterator<Item = SampleFile<'_>> + '_> {
        let Search::Folder(folder) = &self.search else {
            return Box::new(self.matches().map(|(file, found)| SampleFile {
                file,
                id: found.id(),
                id_end: found.id_end,
            }));
        };
        Box::new(self.samples_in(folder).map(move |(file, stem)| SampleFile {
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

    fn concern(&self, fault: &Error, tree: &dyn FileTree) -> Concern {
        let root = tree.locate("");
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

/// What lies below one folder.
#[derive(Default)]
pub(super) struct Walk {
    paths: Ids,
    /// One for each path, or none if the tree tells them only when asked.
    stamps: Vec<u64>,
    /// The first picture with each extension.
    pictures: Vec<String>,
    last_ending: String,
    /// What could not be listed, such as a link that leads nowhere.
    faults: Vec<Error>,
}

impl Walk {
    pub fn files(&self) -> impl Iterator<Item = TreeFile<'_>> + Clone {
        self.paths.iter().enumerate().map(|(index, path)| TreeFile {
            path,
            stamp: self.stamps.get(index).copied(),
        })
    }

    fn push(&mut self, file: TreeFile<'_>) {
        self.paths.push(file.path);
        self.stamps.extend(file.stamp);
        // Nearly every file has the extension of the one before it.
        let ending = &file.path[file.path.rfind('.').unwrap_or(0)..];
        if ending != self.last_ending {
            ending.clone_into(&mut self.last_ending);
            let is_new = !self.pictures.iter().any(|path| path.ends_with(ending));
            if is_new && BUILT_IN_FORMATS.is_picture(file.path) {
                self.pictures.push(file.path.to_owned());
            }
        }
    }
}

/// Each folder is walked once, however many tasks lie in it.
pub(super) struct Walks<'a> {
    tree: &'a dyn FileTree,
    /// Which paths are kept. A manifest never is.
    is_wanted: &'a dyn Fn(&str) -> bool,
    by_folder: HashMap<String, Rc<Walk>>,
}

impl<'a> Walks<'a> {
    pub fn new(tree: &'a dyn FileTree, is_wanted: &'a dyn Fn(&str) -> bool) -> Self {
        Self {
            tree,
            is_wanted,
            by_folder: HashMap::new(),
        }
    }

    pub fn of_folder(&mut self, folder: &str) -> Result<Rc<Walk>> {
        if let Some(walk) = self.by_folder.get(folder) {
            return Ok(walk.clone());
        }
        let mut walk = Walk::default();
        self.tree.list(folder, &mut |file| match file {
            Ok(file) if (self.is_wanted)(file.path) && !is_manifest(file.path) => walk.push(file),
            Ok(_) => {}
            Err(fault) => walk.faults.push(fault),
        })?;
        let walk = Rc::new(walk);
        self.by_folder.insert(folder.to_owned(), walk.clone());
        Ok(walk)
    }

    /// A walk that holds all matches of a pattern.
    pub fn of_pattern(&mut self, pattern: &Pattern) -> Result<Rc<Walk>> {
        // One camera in the root is no reason to list the whole dataset. If it is not there, the
        // walk finds it with an extension in other letters, or says what is wrong.
        if let Some(path) = pattern.only_path()
            && !is_manifest(&path)
            && let Ok(stamp) = self.tree.stamp(&path)
        {
            let mut walk = Walk::default();
            walk.push(TreeFile {
                path: &path,
                stamp: Some(stamp),
            });
            return Ok(Rc::new(walk));
        }
        self.of_folder(pattern.folder())
    }
}

fn is_manifest(path: &str) -> bool {
    let before = path.strip_suffix(MANIFEST);
    before.is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
}
