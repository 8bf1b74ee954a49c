//! Drafting a manifest from a folder, in six steps.
//!
//! 1. [`tree`] sorts the files into groups that may be tasks, by their paths alone, and [`regroup`]
//!    corrects that by a few of their contents.
//! 2. [`guess`] reads each group, and guesses its kind and keys.
//! 3. [`pairing`] finds the ids that the groups share, and [`tasks`] writes a pattern for each.
//! 4. [`scenes`] and [`shared_files`] find cameras and tables of poses among the files that are
//!    left.
//! 5. The draft is opened. [`tables`] and [`sample_labels`] add what names its samples,
//!    [`dry_run`] corrects it and reads some samples with it, and [`splits`] divides its ids by
//!    folders and lists.
//! 6. [`unmatched`] names every file that is still unused.
//!
//! Patterns that the user gives take the place of the search in the first four. A [`known`] dataset
//! needs none of them. A root without pictures may have them in archives or in Parquet files.

mod draft;
mod dry_run;
mod guess;
mod known;
mod names;
mod objects;
mod pairing;
mod regroup;
mod sample_labels;
mod scenes;
mod shared_files;
mod splits;
mod tables;
mod tasks;
mod tree;
mod unmatched;

pub use self::draft::Draft;

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use self::guess::{FileAccess, Kind, Outcome};
use self::names::Hint;
use self::objects::Annotations;
use self::sample_labels::Sidecars;
use self::scenes::SceneFiles;
use self::tables::TableSearch;
use self::tasks::DraftTasks;
use self::unmatched::{GIVE_PATTERNS, UnmatchedFiles};
use crate::dataset::index::natural_order;
use crate::dataset::pack::MANIFEST;
use crate::dataset::search::Pattern;
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::{Formats, Precedence};
use crate::io::source::{FileTree, extension_start, is_archive, with_archives};
use crate::reader::ReaderBuilder;
use crate::wording;

const NORMALIZATION_NOTE: &str =
    "values stay in their stored units; for training, add \"normalization\": \"standardization\"";

const STACKS_NOTE: &str = "not sure: each file is taken for one sample; if an array holds many \
    along its first axis, give each task its \"files\" and \"rows\": true";

/// No more arrays than this may each hold a whole split.
const MOST_STACKS: usize = 4;
/// No more pictures than this beside archives or Parquet files are taken to belong to a README.
const MOST_ILLUSTRATIONS: usize = 2;
/// With archives in more folders than this, `*` stands for the folders too.
const MOST_NAMED_FOLDERS: usize = 8;

/// The patterns of each task, by its name.
type GivenTasks = IndexMap<String, Vec<String>>;

impl ReaderBuilder {
    /// Guesses a manifest from the files under the root.
    ///
    /// It reads some files of each task, and all the files of a task that may hold labels.
    pub fn draft_manifest(self) -> Result<Draft> {
        self.draft(&GivenTasks::new())
    }

    /// Drafts a manifest of these tasks, each given as its name and the
    /// [pattern](crate::Task::with_files) of its files. Only their kinds and keys are guessed.
    ///
    /// A name that comes again gets another pattern.
    ///
    /// ```
    /// use candle_multitask::MultiTaskReader;
    ///
    /// let tasks = [("photo", "rgb/{id}.png"), ("truth", "depth/{id}.png")];
    /// let draft = MultiTaskReader::builder("data/scene").draft_manifest_of(tasks)?;
    /// assert_eq!(draft.manifest()["tasks"]["truth"]["kind"], "depth");
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn draft_manifest_of(
        self,
        tasks: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Draft> {
        let mut given = GivenTasks::new();
        for (name, pattern) in tasks {
            given.entry(name.into()).or_default().push(pattern.into());
        }
        if given.is_empty() {
            return Err(Error::config("no task is given")
                .with_help("give a name and a pattern, or call `draft_manifest`"));
        }
        self.draft(&given)
    }

    /// Without `given` tasks, it looks for them.
    fn draft(&self, given: &GivenTasks) -> Result<Draft> {
        let (root, workers, limits) = self.connect()?;
        let mut notes = Vec::new();
        let mut paths = list_files(&*root, &mut notes)?;
        let is_data = |path: &&String| dry_run::is_picture_or_array(path, self.formats());
        let has_no_data = paths.iter().filter(is_data).count() <= MOST_ILLUSTRATIONS;
        let archives = archive_patterns(if has_no_data { &paths } else { &[] });
        let source = with_archives(&root, &archives, false, &workers, self.cache_folder())?;
        if !archives.is_empty() {
            notes.clear();
            paths = list_files(&*source, &mut notes)?;
        }
        let access = FileAccess {
            source: &*source,
            workers: &workers,
            limits: &limits,
            formats: self.formats(),
        };
        let tables = TableSearch {
            source: &source,
            access: &access,
            paths: &paths,
        };
        let mut unmatched = UnmatchedFiles::new(&paths, self.formats());
        let mut tasks = DraftTasks::default();
        if given.is_empty() && has_no_data && archives.is_empty() {
            unmatched.mark_used(tables.add_parquet(&mut tasks)?);
        }
        let has_files = tasks.entries.is_empty();
        let annotations = match given.is_empty() && has_files {
            true => Annotations::find(&paths, &access),
            false => Annotations::default(),
        };
        if !given.is_empty() {
            tasks = given_tasks(given, &paths, &access, &mut unmatched)?;
        } else if has_files {
            tasks = find_tasks(&paths, &annotations, &access, &mut unmatched)?;
            let pictures = paths
                .iter()
                .filter(|it| self.formats().is_picture(it))
                .count();
            let photos = tasks.entries.values().filter(|it| it.kind == Kind::Rgb);
            let for_one_task = match photos.count() > 1 && annotations.lists_all(pictures) {
                true => sample_labels::for_all_pictures(&paths, &access),
                false => sample_labels::over_class_folders(&tasks, &paths, &unmatched, &access),
            };
            if let Some(patterns) = for_one_task {
                let mut others = UnmatchedFiles::new(&paths, self.formats());
                let photos = GivenTasks::from([("rgb".to_owned(), patterns)]);
                let mut one = given_tasks(&photos, &paths, &access, &mut others)?;
                if one.entries[0].kind == Kind::Rgb && !one.entries[0].has_unlike_files {
                    others.mark_used(Sidecars::find(&paths, &access).add(&mut one, &access)?);
                    (tasks, unmatched) = (one, others);
                }
            }
        }
        if !tasks.entries.is_empty() {
            unmatched.mark_used(annotations.add(&mut tasks, &paths, &access));
        }
        tasks.archives = archives;
        if tasks.entries.is_empty() {
            notes.extend(unmatched.notes());
            return Err(nothing_readable(&access, &notes));
        }
        let open = |tasks: &DraftTasks| {
            let mut faults = Vec::new();
            let manifest = tasks.to_manifest();
            match self.try_manifest(root.clone(), &manifest, &mut faults) {
                Ok(dataset) => Ok((manifest, dataset, faults)),
                Err(error) if given.is_empty() => Err(no_draft(error)),
                Err(error) => Err(error),
            }
        };
        let (mut manifest, mut dataset, mut faults) = open(&tasks)?;
        let has_lost_tables = dry_run::leave_out_unfit_tables(&dataset, &mut tasks);
        let count = tasks.entries.len();
        let mut used_tables = Vec::new();
        if given.is_empty() && has_files {
            used_tables = tables.add_beside(&dataset, unmatched.unused(), &mut tasks)?;
            sample_labels::add_class_folders(&dataset, &mut tasks);
        }
        let has_changed = has_lost_tables || tasks.entries.len() > count;
        if dry_run::settle_exif(&dataset, &mut tasks, &workers)? || has_changed {
            drop(dataset);
            (manifest, dataset, faults) = open(&tasks)?;
        }
        notes.append(&mut tasks.notes);

        if let Some(policy) = dry_run::policy_for_gaps(&dataset, &tasks, &mut notes) {
            manifest["missing"] = policy.into();
        }
        unmatched.mark_used(used_tables.iter().copied());
        match annotations.add_splits(&mut manifest, &paths, &access) {
            none if none.is_empty() => {
                splits::add(&mut manifest, &dataset, &limits, &mut unmatched)
            }
            lists => unmatched.mark_used(lists),
        }
        used_tables.extend(annotations.paths_in_use(&dataset));
        splits::add_from_tables(&mut manifest, &used_tables);
        notes.extend(dry_run::note_on_sizes(&dataset));
        let is_picture = |path: &String| self.formats().is_picture(path);
        if dataset.samples().count() <= MOST_STACKS && has_files && !paths.iter().any(is_picture) {
            notes.push(STACKS_NOTE.to_owned());
        }
        notes.extend(dry_run::note_on_sequences(&dataset, &tasks));
        faults.extend(dry_run::faults_of_samples(&dataset, &workers)?);
        dry_run::note_faults(&faults, &mut notes);

        let mut warnings = dry_run::warnings(&dataset, &tasks, &manifest);
        if given.is_empty() {
            warnings.extend(dry_run::warning_of_unused_files(
                &paths,
                &unmatched,
                self.formats(),
            ));
        }
        notes.extend(unmatched.notes());
        notes.push(NORMALIZATION_NOTE.to_owned());
        notes.append(&mut warnings);
        Ok(Draft { manifest, notes })
    }
}

/// The paths of all files but the manifest, in natural order.
fn list_files(source: &dyn FileTree, notes: &mut Vec<String>) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    source.list("", &mut |file| match file {
        Ok(file) if file.path == MANIFEST => {}
        Ok(file) => paths.push(file.path.to_owned()),
        Err(error) => notes.push(dry_run::fault_note(&error)),
    })?;
    paths.sort_unstable_by(|a, b| natural_order(a, b));
    Ok(paths)
}

/// Patterns for all tars and zips among `paths`.
fn archive_patterns(paths: &[String]) -> Vec<String> {
    let patterns = |folder: fn(&str) -> String| {
        let archives = paths.iter().filter(|path| is_archive(path));
        let pattern = |path: &String| {
            let name = path.len() - names::file_name(path).len();
            format!(
                "{}*{}",
                folder(&path[..name]),
                &path[extension_start(path)..]
            )
        };
        Vec::from_iter(IndexSet::<String>::from_iter(archives.map(pattern)))
    };
    match patterns(str::to_owned) {
        few if few.len() <= MOST_NAMED_FOLDERS => few,
        _ => patterns(|folder| "*/".repeat(folder.matches('/').count())),
    }
}

fn find_tasks<'a>(
    paths: &'a [String],
    annotations: &Annotations<'a>,
    access: &FileAccess<'a>,
    unmatched: &mut UnmatchedFiles<'a>,
) -> Result<DraftTasks> {
    let odd_files = regroup::odd_files(paths, access);
    let all_paths = paths.iter().map(String::as_str);
    let sidecars = Sidecars::find(paths, access);
    let scenes = SceneFiles::find(paths, access);
    let apart: HashSet<_> = sidecars
        .paths()
        .chain(scenes.paths())
        .chain(annotations.paths())
        .chain(odd_files.keys().copied())
        .collect();
    let usual: Vec<_> = all_paths.filter(|it| !apart.contains(it)).collect();
    let mut groups = Vec::new();
    for group in tree::find_groups(&usual, access.formats) {
        groups.extend(regroup::separate_masks(group, access, unmatched));
    }
    let mut tasks = DraftTasks::default();
    for paired in pairing::pair(groups, &odd_files, access, unmatched)? {
        tasks.add_paired(paired, &usual, access.formats, unmatched);
    }
    if !odd_files.is_empty() {
        tasks.notes.push(format!(
            "named unlike the others, and read only if a task's pattern matches them too: {}",
            wording::list(odd_files.keys())
        ));
        unmatched.mark_used(odd_files.into_keys());
    }
    unmatched.mark_used(sidecars.add(&mut tasks, access)?);
    unmatched.mark_used(scenes.add(&mut tasks, &unmatched.unused(), access)?);
    shared_files::add(&mut tasks, paths, access, unmatched)?;
    Ok(tasks)
}

/// The tasks whose patterns the user gives, so that only their kinds are guessed.
fn given_tasks<'a>(
    given: &GivenTasks,
    paths: &'a [String],
    access: &FileAccess<'_>,
    unmatched: &mut UnmatchedFiles<'a>,
) -> Result<DraftTasks> {
    let mut tasks = DraftTasks::default();
    for (name, patterns) in given {
        let mut files = Vec::new();
        for pattern in patterns {
            let matched = matches(pattern, paths, access.formats);
            files.extend(matched.map_err(|error| error.in_task(name))?);
        }
        let mut guess = match guess::guess(access, telling_name(name, &patterns[0]), &files)? {
            Outcome::Guessed(guess) => *guess,
            Outcome::Unreadable(error) => return Err(error.in_task(name)),
        };
        let others = std::mem::take(&mut guess.other_arrays);
        if !others.is_empty() {
            let keys = wording::list(others.iter().map(|(_, other)| json!(other.spec.key)));
            guess.add_caveat(format!("other tasks could take the \"key\" {keys}"));
        }
        tasks.add(name, guess, patterns, files.len());
        unmatched.mark_used(files);
    }
    Ok(tasks)
}

/// The files that a pattern matches. There is at least one.
fn matches<'a>(text: &str, paths: &'a [String], formats: &Formats) -> Result<Vec<&'a str>> {
    let pattern = Pattern::new(text, formats)?;
    let all = paths.iter().map(String::as_str);
    let readable = all.filter(|path| formats.split(path).is_some());
    let matched = readable.clone().filter(|path| pattern.find(path).is_some());
    let mut files: Vec<_> = matched.collect();
    // Under an open extension, text beside images only describes them.
    let is_no_text = |path: &&str| formats.precedence(path) != Some(Precedence::Text);
    if files.iter().any(is_no_text) {
        files.retain(is_no_text);
    }
    if !files.is_empty() {
        return Ok(files);
    }
    let mut help = "write the path below the root, with {id} for the sample's name".to_owned();
    if let Some(example) = wording::nearest(text, readable.clone()).or(readable.clone().next()) {
        help += &format!("; one of the files is {example}");
    }
    Err(Error::new(ErrorKind::Missing, format!("no file matches {text:?}")).with_help(help))
}

/// The task's name if it tells a kind, or else the last name in its pattern that does.
fn telling_name<'a>(name: &'a str, pattern: &'a str) -> &'a str {
    let stem = pattern.rsplit_once('.').map_or(pattern, |(stem, _)| stem);
    let mut names = std::iter::once(name).chain(stem.rsplit('/'));
    names.find(|name| Hint::of(name).is_some()).unwrap_or(name)
}

fn no_draft(error: Error) -> Error {
    let error = error.within("no draft opens");
    // An interrupt or a failed read has nothing to do with the patterns.
    match error.kind() {
        ErrorKind::Config | ErrorKind::Missing => error.with_help(GIVE_PATTERNS),
        _ => error,
    }
}

fn nothing_readable(access: &FileAccess<'_>, notes: &[String]) -> Error {
    let mut cause = "there are no files that can be read".to_owned();
    for note in notes {
        cause += &format!(" ({note})");
    }
    Error::new(ErrorKind::Missing, cause)
        .in_file(access.source.locate(""))
        .with_help(format!(
            "the formats are {}; if the files have one of those, {GIVE_PATTERNS}",
            access.formats.extensions()
        ))
}
