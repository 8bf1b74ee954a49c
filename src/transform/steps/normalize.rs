//! The step `normalize`.

use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::task::{Outliers, Scaling, Task};

/// (x − mean) / std with given numbers, in place of a task's statistical normalization.
///
/// Without `keys` it applies to colour images only.
#[derive(Clone, Debug)]
pub struct Normalize {
    mean: Vec<f64>,
    std: Vec<f64>,
}

impl Normalize {
    /// One number or one per channel, in the order that the channels have at this step.
    pub fn new(mean: impl Into<Vec<f64>>, std: impl Into<Vec<f64>>) -> Self {
        Self {
            mean: mean.into(),
            std: std.into(),
        }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Self> {
        let mean = keys.required_list("mean")?;
        let std = keys.required_list("std")?;
        Ok(Self { mean, std })
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let Self { mean, std } = self;
        let are_finite = mean.iter().chain(std).all(|number| number.is_finite());
        if are_finite && std.iter().all(|&std| std > 0.0) {
            return Ok(());
        }
        let cause = format!("\"mean\" and \"std\" cannot be {mean:?} and {std:?}");
        Err(Error::config(cause).with_help("give finite numbers, and a std above 0"))
    }

    pub(crate) fn scaling(&self, task: &Task) -> Result<Scaling> {
        if task.has_labels() || task.geometry().is_text() {
            return Err(Error::config("labels and text are never normalized")
                .with_help("remove the task from \"keys\""));
        }
        if task.geometry().is_pose() {
            return Err(Error::config("a pose is never normalized")
                .with_help("remove the task from \"keys\""));
        }
        let channels = task.channels();
        let per_channel = |numbers: &[f64]| match numbers {
            [one] => Ok(vec![*one; channels]),
            _ if numbers.len() == channels => Ok(numbers.to_vec()),
            _ => Err(
                Error::config(format!("{numbers:?} does not fit {channels} channels"))
                    .with_help("give one number, or one per channel"),
            ),
        };
        Ok(Scaling {
            centre: per_channel(&self.mean)?,
            spread: per_channel(&self.std)?,
            outliers: Outliers::Keep,
        })
    }
}
