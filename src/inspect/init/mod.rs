//! Drafting a manifest from a folder, in six steps.
//!
//! 1. [`tree`] sorts the files into groups that may be tasks, by their paths alone. Those with
//!    [`odd_names`] have no say in that.
//! 2. [`mixed`] parts photos from masks, and [`guess`] reads each group and guesses its kind.
//! 3. [`pairing`] finds the ids that the groups share, and [`patterns`] a pattern for each.
//! 4. [`shared`] finds cameras and tables of poses among the files that are left.
//! 5. The draft is opened. [`unfit_tables`] and [`orientation`] correct it, [`trial`] reads some
//!    samples with it, and [`splits`] divides its ids by folders and lists.
//! 6. [`leftovers`] names every file that is still unused, and [`warnings`] every sign that the
//!    layout was guessed wrongly.
//!
//! Patterns that are [`given`] take the place of the search in the first four.

mod draft;
mod given;
mod guess;
mod hint;
mod known;
mod leftovers;
mod mixed;
mod odd_names;
mod orientation;
#[cfg(feature = "cli")]
mod output;
mod pairing;
mod patterns;
mod shared;
mod splits;
mod tasks;
mod tree;
mod trial;
mod unfit_tables;
mod warnings;

use serde_json::json;

pub use self::draft::Draft;
use self::given::GivenTasks;
use self::guess::FileAccess;
use self::leftovers::Leftovers;
use self::tasks::Tasks;
use self::warnings::GIVE_PATTERNS;
use crate::dataset::index::natural_order;
use crate::dataset::pack::MANIFEST;
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::Source;
use crate::reader::ReaderBuilder;
use crate::wording;

const NORMALIZATION_NOTE: &str =
    "values stay in their stored units; for training, add \"normalization\": \"standardization\"";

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
        let (source, workers, limits) = self.connect()?;
        let access = FileAccess {
            source: &*source,
            workers: &workers,
            limits: &limits,
            formats: self.formats(),
        };
        let mut notes = Vec::new();
        let paths = list_files(&*source, &mut notes)?;
        let mut leftovers = Leftovers::new(&paths, self.formats());
        let mut tasks = if given.is_empty() {
            find_tasks(&paths, &access, &mut leftovers)?
        } else {
            given::tasks(given, &paths, &access, &mut leftovers)?
        };
        if tasks.entries.is_empty() {
            notes.extend(leftovers.notes());
            return Err(nothing_readable(&access, &notes));
        }
        let open = |tasks: &Tasks| {
            let mut faults = Vec::new();
            let manifest = json!({"tasks": tasks.entries});
            match self.try_manifest(source.clone(), &manifest, &mut faults) {
                Ok(dataset) => Ok((manifest, dataset, faults)),
                Err(error) if given.is_empty() => Err(no_draft(error)),
                Err(error) => Err(error),
            }
        };
        let (mut manifest, mut dataset, mut faults) = open(&tasks)?;
        let has_lost_tables = unfit_tables::leave_out(&dataset, &mut tasks);
        if orientation::settle(&dataset, &mut tasks, &workers)? || has_lost_tables {
            drop(dataset);
            (manifest, dataset, faults) = open(&tasks)?;
        }
        notes.append(&mut tasks.notes);

        if let Some(policy) = trial::policy_for_gaps(&dataset, &tasks, &mut notes) {
            manifest["missing"] = policy.into();
        }
        splits::add(&mut manifest, &dataset, &limits, &mut leftovers);
        notes.extend(trial::note_on_sizes(&dataset));
        notes.extend(trial::note_on_sequences(&dataset, &tasks));
        faults.extend(trial::faults_of_samples(&dataset, &workers)?);
        trial::note_faults(&faults, &mut notes);

        let mut warnings = Vec::from_iter(warnings::unlike_files(&tasks));
        warnings.extend(warnings::intruders(&tasks, &manifest));
        warnings.extend(warnings::stereo_pairs(&dataset));
        warnings.extend(trial::warning_of_unpaired_tasks(&dataset));
        if given.is_empty() {
            warnings.extend(warnings::unused_files(&paths, &leftovers, self.formats()));
        }
        notes.extend(leftovers.notes());
        notes.push(NORMALIZATION_NOTE.to_owned());
        notes.append(&mut warnings);
        Ok(Draft { manifest, notes })
    }
}

/// The paths of all files but the manifest, in natural order.
fn list_files(source: &dyn Source, notes: &mut Vec<String>) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    source.list("", &mut |file| match file {
        Ok(file) if file.path == MANIFEST => {}
        Ok(file) => paths.push(file.path.to_owned()),
        Err(error) => notes.push(trial::mend(&error)),
    })?;
    paths.sort_unstable_by(|a, b| natural_order(a, b));
    Ok(paths)
}

fn find_tasks<'a>(
    paths: &'a [String],
    access: &FileAccess<'a>,
    leftovers: &mut Leftovers<'a>,
) -> Result<Tasks> {
    let odd_files = odd_names::find(paths, access);
    let all_paths = paths.iter().map(String::as_str);
    let usual: Vec<_> = all_paths.filter(|it| !odd_files.contains_key(it)).collect();
    let mut groups = Vec::new();
    for group in tree::find_groups(&usual, access.formats) {
        groups.extend(mixed::separate(group, access, leftovers));
    }
    let mut tasks = Tasks::default();
    for paired in pairing::pair(groups, &odd_files, access, leftovers)? {
        tasks.add_paired(paired, &usual, access.formats, leftovers);
    }
    if !odd_files.is_empty() {
        tasks.notes.push(format!(
            "named unlike the others, and read only if a task's pattern matches them too: {}",
            wording::list(odd_files.keys())
        ));
        leftovers.mark_used(odd_files.into_keys());
    }
    shared::add(&mut tasks, paths, access, leftovers)?;
    Ok(tasks)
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
