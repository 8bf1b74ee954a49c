//! Normalizing a task's tensors, and undoing it.

use candle_core::Tensor;

use super::settings::Task;
use crate::dataset::statistics::TaskStatistics;
use crate::error::{Error, ErrorKind, Result};
use crate::task::{Outliers, Scaling};
use crate::transform::kernel::{self};
use crate::wording;

/// How values are scaled by a dataset's statistics. In both ways, a result that is not finite becomes 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Normalization {
    /// Values stay as they are, NaN included.
    #[default]
    None,
    /// (x − min) / (max − min) per channel.
    MinMax,
    /// (x − mean) / std per channel.
    Standardization,
}

/// What a reader's pipeline does to a task besides moving its pixels.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Delivery {
    pub channels_first: bool,
    pub reversed: bool,
    /// The pipeline's `normalize` steps, which replace the statistical normalization. In the stored channel order.
    pub fixed: Option<Scaling>,
}

impl Task {
    /// Its normalization.
    pub fn normalization(&self) -> Normalization {
        self.normalization.unwrap_or_default()
    }

    /// The statistics that it is normalized by.
    pub fn statistics(&self) -> Option<&TaskStatistics> {
        self.statistics.as_ref()
    }

    /// Sets the normalization and its statistics, if they fit the task.
    pub fn set_normalization(
        &mut self,
        normalization: Normalization,
        statistics: TaskStatistics,
    ) -> Result<()> {
        let changed = Self {
            normalization: Some(normalization),
            statistics: Some(statistics),
            ..self.clone()
        };
        changed.validate().map_err(self.blame())?;
        changed.scaling_by(normalization)?;
        *self = changed;
        Ok(())
    }

    /// (x − min) / (max − min), as f32.
    ///
    /// This and the methods below take a sample or a batch, in the layout that the task is delivered in or channels last.
    pub fn normalize(&self, values: &Tensor) -> Result<Tensor> {
        self.rescale(
            values,
            self.scaling_by(Normalization::MinMax)?,
            kernel::scale_tensor,
        )
    }

    /// (x − mean) / std, as f32, with the task's rule for outliers.
    pub fn standardize(&self, values: &Tensor) -> Result<Tensor> {
        self.rescale(
            values,
            self.scaling_by(Normalization::Standardization)?,
            kernel::scale_tensor,
        )
    }

    /// The inverse of [`normalize`](Self::normalize).
    pub fn unnormalize(&self, values: &Tensor) -> Result<Tensor> {
        self.rescale(
            values,
            self.scaling_by(Normalization::MinMax)?,
            kernel::unscale_tensor,
        )
    }

    /// The inverse of [`standardize`](Self::standardize).
    pub fn unstandardize(&self, values: &Tensor) -> Result<Tensor> {
        self.rescale(
            values,
            self.scaling_by(Normalization::Standardization)?,
            kernel::unscale_tensor,
        )
    }

    /// Undoes whichever normalization a reader delivers the task with, `normalize` steps included.
    pub fn restore(&self, values: &Tensor) -> Result<Tensor> {
        self.rescale(values, self.scaling()?, kernel::unscale_tensor)
    }

    /// Whether delivering it takes statistics that it does not have yet.
    pub(crate) fn needs_statistics(&self) -> bool {
        self.normalization() != Normalization::None
            && self.statistics.is_none()
            && self.delivery.fixed.is_none()
    }

    /// The normalization that it is delivered with.
    pub(crate) fn scaling(&self) -> Result<Option<Scaling>> {
        self.delivery.fixed.clone().map_or_else(
            || self.scaling_by(self.normalization()),
            |fixed| Ok(Some(fixed)),
        )
    }

    fn scaling_by(&self, normalization: Normalization) -> Result<Option<Scaling>> {
        let none = TaskStatistics::default();
        let figures = self.statistics.as_ref().unwrap_or(&none);
        let (names, centre, spread, outliers) = match normalization {
            Normalization::None => return Ok(None),
            Normalization::MinMax => (
                "min and max",
                figures.min(),
                figures
                    .max()
                    .iter()
                    .zip(figures.min())
                    .map(|(max, min)| max - min)
                    .collect(),
                Outliers::Keep,
            ),
            Normalization::Standardization => (
                "mean and std",
                figures.mean(),
                figures.std().to_vec(),
                self.outliers,
            ),
        };
        let channels = self.channels();
        if centre.len() != channels
            || spread.len() != channels
            || spread.iter().any(|&spread| spread < 0.0)
        {
            return Err(Error::new(
                ErrorKind::Statistics,
                format!("it has no valid {names} for its {channels} channels"),
            )
            .in_task(self.name())
            .with_help(
                "give it statistics with set_normalization or a file from `multitask stats -o`",
            ));
        }
        Ok(Some(Scaling {
            centre: centre.to_vec(),
            spread,
            outliers,
        }))
    }

    /// Whether a tensor of this shape has the task's channels first, as it is delivered.
    pub(crate) fn has_channels_first(&self, shape: &[usize]) -> bool {
        self.delivery.channels_first
            && shape
                .len()
                .checked_sub(3)
                .is_some_and(|axis| shape[axis] == self.channels())
    }

    fn rescale(
        &self,
        values: &Tensor,
        scaling: Option<Scaling>,
        apply: fn(&Tensor, &Scaling, usize) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let Some(scaling) = scaling else {
            return Ok(values.clone());
        };
        let (shape, channels) = (values.dims(), self.channels());
        if self.has_channels_first(shape) {
            return apply(
                values,
                &if self.delivery.reversed {
                    scaling.reversed()
                } else {
                    scaling
                },
                shape.len() - 3,
            );
        }
        let fits = if self.is_image() {
            channels == 1 || shape.last() == Some(&channels)
        } else {
            values.elem_count().is_multiple_of(channels)
        };
        if !fits {
            return Err(Error::shape(format!(
                "a tensor of shape {} does not have its {channels} channels",
                wording::shape(shape)
            ))
            .in_task(self.name()));
        }
        Ok(apply(&values.reshape(((), channels))?, &scaling, 1)?.reshape(shape)?)
    }
}
