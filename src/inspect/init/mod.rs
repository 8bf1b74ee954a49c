//! Drafting a manifest from a folder, in six steps.
//!
//! 1. [`tree`] sorts the files into groups that may be tasks, by their paths alone.
//! 2. [`mixed`] parts photos from masks, and [`guess`] reads each group and guesses its kind.
//! 3. [`pairing`] finds the ids that the groups share, and [`patterns`] a pattern for each.
//! 4. [`shared`] finds cameras and tables of poses among the files that are left, and
//!    [`unfit_tables`] takes out those that the ids cannot index.
//! 5. [`trial`] opens the draft, and [`splits`] divides its ids by folders and lists.
//! 6. [`leftovers`] names every file that is still unused.

mod draft;
mod guess;
mod hint;
mod known;
mod leftovers;
mod mixed;
mod pairing;
mod patterns;
mod shared;
mod splits;
mod tasks;
mod tree;
mod trial;
mod unfit_tables;

use serde_json::json;

pub use self::draft::Draft;
use self::guess::FileAccess;
use self::leftovers::Leftovers;
use self::tasks::Tasks;
use crate::dataset::index::natural_order;
use crate::dataset::pack::MANIFEST;
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::Source;
use crate::reader::ReaderBuilder;

const NORMALIZATION_NOTE: &str =
    "values stay in their stored units; for training, add \"normalization\": \"standardization\"";

impl ReaderBuilder {
    /// Guesses a manifest from the files under the root.
    ///
    /// It reads some files of each task, and all the files of a task that may hold labels.
    pub fn draft_manifest(self) -> Result<Draft> {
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
        let mut tasks = find_tasks(&paths, &access, &mut leftovers)?;
        if tasks.entries.is_empty() {
            notes.extend(leftovers.notes());
            return Err(nothing_readable(&access, &notes));
        }
        if tasks.has_tables() {
            // The second trial meets and reports whatever faults are left.
            let manifest = json!({"tasks": tasks.entries});
            if let Ok(dataset) = self.try_manifest(source.clone(), &manifest, &mut Vec::new()) {
                unfit_tables::leave_out(&dataset, &mut tasks);
            }
        }
        notes.append(&mut tasks.notes);

        let mut manifest = json!({"tasks": tasks.entries});
        let mut faults = Vec::new();
        match self.try_manifest(source.clone(), &manifest, &mut faults) {
            Ok(dataset) => {
                if let Some(policy) = trial::policy_for_gaps(&dataset, &tasks, &mut notes) {
                    manifest["missing"] = policy.into();
                }
                let splits = splits::find(&dataset, &limits, &mut leftovers, &mut notes);
                if !splits.is_empty() {
                    manifest["splits"] = splits.into();
                }
                notes.extend(trial::note_on_sizes(&dataset));
                notes.extend(trial::note_on_sequences(&dataset, &tasks));
            }
            Err(error) => faults.push(error),
        }
        trial::note_faults(&faults, &mut notes);
        notes.extend(leftovers.notes());
        notes.push(NORMALIZATION_NOTE.to_owned());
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
    let mut groups = Vec::new();
    for group in tree::find_groups(paths, access.formats) {
        groups.extend(mixed::separate(group, access, leftovers));
    }
    let mut tasks = Tasks::default();
    for paired in pairing::pair(groups, access, leftovers)? {
        tasks.add_paired(paired, paths, access.formats, leftovers);
    }
    shared::add(&mut tasks, paths, access, leftovers)?;
    Ok(tasks)
}

fn nothing_readable(access: &FileAccess<'_>, notes: &[String]) -> Error {
    let mut cause = "there are no files that can be read".to_owned();
    for note in notes {
        cause += &format!(" ({note})");
    }
    Error::new(ErrorKind::Missing, cause)
        .in_file(access.source.locate(""))
        .with_help(format!("the formats are {}", access.formats.extensions()))
}
