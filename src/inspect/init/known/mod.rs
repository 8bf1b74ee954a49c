//! The manifest of a known dataset, fitted to what has been downloaded of it.

mod datasets;
mod fitting;

use serde_json::Value;

use self::datasets::{KNOWN, Known};
use self::fitting::Fitting;
use super::{Draft, trial};
use crate::error::{Error, ErrorKind, Result};
use crate::io::text;
use crate::limits::Limits;
use crate::reader::ReaderBuilder;
use crate::reader::manifest::Coverage;
use crate::wording;

impl Draft {
    /// The names that [`ReaderBuilder::draft_manifest_like`] takes.
    pub fn known_datasets() -> impl Iterator<Item = &'static str> + Clone {
        KNOWN.iter().map(|known| known.name)
    }
}

impl ReaderBuilder {
    /// The built-in manifest of one of the [known datasets](Draft::known_datasets), without the
    /// tasks and splits that have no files under the root, and without what depends on those.
    ///
    /// The name's letter case and punctuation do not matter. No sample is read.
    ///
    /// ```no_run
    /// use candle_multitask::MultiTaskReader;
    ///
    /// let draft = MultiTaskReader::builder("/data/cityscapes").draft_manifest_like("cityscapes")?;
    /// std::fs::write("/data/cityscapes/multitask.json", draft.to_string())?;
    /// let reader = MultiTaskReader::open("/data/cityscapes")?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn draft_manifest_like(self, dataset: &str) -> Result<Draft> {
        let known = find(dataset)?;
        // The user's limits are for the user's files.
        let manifest = text::json(known.manifest.as_bytes(), &Limits::default())?;
        let (source, _, limits) = self.connect()?;
        let coverage = Coverage::of(&manifest, &source, limits)?;
        if coverage.ids == 0 {
            return Err(nothing_matches(known, &manifest).in_file(source.locate("")));
        }

        let mut fitting = Fitting::new(manifest);
        for task in &coverage.tasks {
            if task.is_image() {
                fitting.mark_as_image(task.name());
            }
        }
        fitting.remove_tasks(&coverage.absent_tasks);
        for (split, reason) in &coverage.absent_splits {
            fitting.remove_split(split, &reason.headline());
        }

        let mut draft = fitting.finish();
        draft.notes.extend(coverage.faults.iter().map(trial::mend));
        draft.notes.extend(known.doubt.map(str::to_owned));
        draft.notes.push(ADVICE.to_owned());
        Ok(draft)
    }
}

const ADVICE: &str = "only the names of the files were looked at, so run `check` and `plot`; \
                      for training, add \"normalization\": \"standardization\"";

fn find(name: &str) -> Result<&'static Known> {
    let wanted = letters_and_digits(name);
    for known in KNOWN {
        if letters_and_digits(known.name) == wanted {
            return Ok(known);
        }
    }
    let names: Vec<&str> = Draft::known_datasets().collect();
    let mut help = format!("the known datasets are {}", names.join(", "));
    if let Some(nearest) = wording::nearest(name, names) {
        help = format!("did you mean {nearest:?}? {help}");
    }
    Err(Error::config(format!("unknown dataset {name:?}")).with_help(help))
}

/// A name in one spelling, so that `7-Scenes` is `7scenes`.
fn letters_and_digits(name: &str) -> String {
    let kept = name.chars().filter(|letter| letter.is_alphanumeric());
    kept.flat_map(char::to_lowercase).collect()
}

fn nothing_matches(known: &Known, manifest: &Value) -> Error {
    let cause = format!("no file lies where {:?} has its files", known.name);
    let help = format!(
        "give the folder below which they lie at {}; for another layout, leave out --like",
        wording::list(fitting::expected_paths(manifest))
    );
    Error::new(ErrorKind::Missing, cause).with_help(help)
}
