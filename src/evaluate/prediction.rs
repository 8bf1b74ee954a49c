//! What a model says of one stored image.

use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::runtime::digest::Digest;
use crate::task::values::Values;

/// One task of one sample as a model predicts it, in true units and at the stored size.
///
/// Pixels that the model did not see are NaN, or [`IGNORED`](crate::IGNORED) for labels.
#[derive(Clone, Debug)]
pub struct Prediction {
    task: String,
    id: String,
    values: Values,
    provenance: Provenance,
}

/// What `restore` knows of a prediction, and its values do not show.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Provenance {
    /// Its dataset's number in a join.
    pub dataset: usize,
    /// The [`identity`] of that dataset, if there was a join.
    pub joined: Option<u64>,
    /// Whether its ignored labels are pixels that the model did not see, or gave NaN for.
    pub has_gaps: bool,
}

impl Prediction {
    /// A prediction from values that are `(H, W, channels)` in true units, or `(H, W)` labels.
    pub fn new(task: impl Into<String>, id: impl Into<String>, values: Values) -> Self {
        Self {
            task: task.into(),
            id: id.into(),
            values,
            provenance: Provenance::default(),
        }
    }

    /// The name of the task.
    pub fn task(&self) -> &str {
        &self.task
    }

    /// The id of the sample. In a clip, that is the id of the frame.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The predicted values.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// The dataset of its sample, counted from 0 in the order of joining.
    pub fn dataset(&self) -> usize {
        self.provenance.dataset
    }

    pub(crate) fn provenance(&self) -> Provenance {
        self.provenance
    }

    pub(crate) fn with_provenance(self, provenance: Provenance) -> Self {
        Self { provenance, ..self }
    }

    /// Refuses a sample of a join beside another dataset, where its id may be another image.
    pub(super) fn check_is_of(&self, dataset: &Dataset) -> Result<()> {
        let joined = self.provenance.joined;
        if joined.is_none_or(|own| own == identity(dataset, &self.task)) {
            return Ok(());
        }
        let number = self.dataset();
        let cause = format!("the prediction is for dataset {number} of a join, not for this one");
        let help = "give it to the reader or writer of its own dataset, whose number is its \
                    `dataset`; to use it for this one all the same, make a new Prediction of its \
                    values";
        let error = Error::config(cause).with_help(help).in_file(dataset.root());
        Err(error.in_task(&self.task).in_sample(&self.id))
    }
}

/// A hash of where a task's truth lies, which is the same for all splits and readers of a dataset.
pub(super) fn identity(dataset: &Dataset, task: &str) -> u64 {
    let mut digest = Digest::default().text(dataset.source.identity());
    // Two manifests may find different datasets below one root.
    let graph = &dataset.graph;
    if let Ok(task) = graph.find(task) {
        for read in graph.with_dependencies(&[task], |_| true) {
            for pattern in dataset.task(read).storage().patterns().unwrap_or_default() {
                digest = digest.text(pattern);
            }
        }
    }
    digest.finish()
}
