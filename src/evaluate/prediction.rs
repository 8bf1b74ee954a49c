//! What a model says of one stored image.

use crate::task::values::Values;

/// One task of one sample as a model predicts it, in true units and at the stored size.
///
/// Pixels that the model did not see are NaN, or [`IGNORED`](crate::IGNORED) for labels.
#[derive(Clone, Debug)]
pub struct Prediction {
    task: String,
    id: String,
    values: Values,
}

impl Prediction {
    /// A prediction from values that are `(H, W, channels)` in true units, or `(H, W)` labels.
    pub fn new(task: impl Into<String>, id: impl Into<String>, values: Values) -> Self {
        Self {
            task: task.into(),
            id: id.into(),
            values,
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
}
