//! Normalizing a task's tensors, and undoing it.

use candle_core::Tensor;

use super::{ChannelOrder, Outliers, Representation, Scaling, Space, TaskSpec, TaskStatistics};
use crate::error::{Error, ErrorKind, Result};
use crate::wording;

/// How values are scaled by a dataset's statistics.
///
/// In both ways, a result that is not finite becomes 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Normalization {
    /// Values stay as they are.
    #[default]
    None,
    /// (x − min) / (max − min) per channel.
    MinMax,
    /// (x − mean) / std per channel.
    Standardization,
}

/// Finds a task's scaling, and applies it to tensors.
pub(crate) struct Normalizer<'a> {
    pub(super) representation: &'a dyn Representation,
    pub(super) spec: &'a TaskSpec,
    pub(super) statistics: Option<&'a TaskStatistics>,
    /// The pipeline's `normalize` steps, which replace the method. In the stored channel order.
    pub(super) from_steps: Option<&'a Scaling>,
    pub(super) channel_order: ChannelOrder,
}

/// Applies or undoes a scaling on a tensor whose channels lie along an axis.
type Rescale = fn(&Scaling, &Tensor, usize) -> Result<Tensor>;

impl Normalizer<'_> {
    /// The method that was chosen for this task, as opposed to a reader's default.
    pub fn own_method(&self) -> Option<Normalization> {
        self.spec.normalization
    }

    pub(super) fn method(&self) -> Normalization {
        self.spec.normalization.unwrap_or_default()
    }

    fn space(&self) -> Space {
        self.spec.space.unwrap_or_default()
    }

    /// Whether a tensor of this shape has the task's channels first, as it is delivered.
    pub(super) fn has_channels_first(&self, shape: &[usize]) -> bool {
        let channels = self.representation.channels();
        let fits = matches!(*shape, [.., first, _, _] if first == channels);
        fits && self.channel_order != ChannelOrder::Last
    }

    /// Whether delivering the task takes statistics that it does not have yet.
    pub fn needs_statistics(&self) -> bool {
        self.method() != Normalization::None
            && self.statistics.is_none()
            && self.from_steps.is_none()
    }

    /// The scaling of the pipeline's `normalize` steps, if it has any for the task.
    pub fn scaling_of_steps(&self) -> Option<Scaling> {
        self.from_steps.cloned()
    }

    /// The scaling that the task is delivered with.
    pub fn scaling(&self) -> Result<Option<Scaling>> {
        match self.from_steps {
            Some(scaling) => Ok(Some(scaling.clone())),
            None => self.scaling_by(self.method()),
        }
    }

    pub(super) fn scaling_by(&self, method: Normalization) -> Result<Option<Scaling>> {
        let none = TaskStatistics::default();
        let figures = self.statistics.unwrap_or(&none);
        let (scaling, needed_figures) = match method {
            Normalization::None => return Ok(None),
            Normalization::MinMax => (min_max(figures), "min and max"),
            Normalization::Standardization => (
                standardization(figures, self.spec.outliers.unwrap_or_default()),
                "mean and std",
            ),
        };
        let channels = self.representation.channels();
        let fits = scaling.centre.len() == channels && scaling.spread.len() == channels;
        if !fits || scaling.spread.iter().any(|&spread| spread < 0.0) {
            let cause = format!("it has no valid {needed_figures} for its {channels} channels");
            let help = "give it statistics with set_normalization or a file from \
                        `multitask stats -o`";
            return Err(Error::new(ErrorKind::Statistics, cause)
                .in_task(self.representation.name())
                .with_help(help));
        }
        Ok(Some(scaling))
    }

    pub(super) fn apply(&self, method: Normalization, values: &Tensor) -> Result<Tensor> {
        let values = self.space().apply_to_tensor(values)?;
        self.rescale(&values, self.scaling_by(method)?, Scaling::apply_to_tensor)
    }

    pub(super) fn undo(&self, method: Normalization, values: &Tensor) -> Result<Tensor> {
        self.in_true_units(values, self.scaling_by(method)?)
    }

    /// Undoes the scaling that the task is delivered with.
    pub(super) fn restore(&self, values: &Tensor) -> Result<Tensor> {
        self.in_true_units(values, self.scaling()?)
    }

    fn in_true_units(&self, values: &Tensor, scaling: Option<Scaling>) -> Result<Tensor> {
        let unscaled = self.rescale(values, scaling, Scaling::undo_on_tensor)?;
        self.space().undo_on_tensor(&unscaled)
    }

    fn rescale(
        &self,
        values: &Tensor,
        scaling: Option<Scaling>,
        rescale: Rescale,
    ) -> Result<Tensor> {
        let Some(mut scaling) = scaling else {
            return Ok(values.clone());
        };
        let shape = values.dims();
        if self.has_channels_first(shape) {
            if self.channel_order == ChannelOrder::FirstReversed {
                scaling = scaling.reversed();
            }
            return rescale(&scaling, values, shape.len() - 3);
        }

        let channels = self.representation.channels();
        let fits = if self.representation.geometry().is_image() {
            channels == 1 || shape.last() == Some(&channels)
        } else {
            values.elem_count().is_multiple_of(channels)
        };
        if !fits {
            let shape = wording::shape(shape);
            let cause = format!("a tensor of shape {shape} does not have its {channels} channels");
            return Err(Error::shape(cause).in_task(self.representation.name()));
        }
        let pixels = values.reshape(((), channels))?;
        Ok(rescale(&scaling, &pixels, 1)?.reshape(shape)?)
    }
}

fn min_max(figures: &TaskStatistics) -> Scaling {
    let ranges = figures.min().iter().zip(figures.max());
    Scaling {
        centre: figures.min().to_vec(),
        spread: ranges.map(|(min, max)| max - min).collect(),
        outliers: Outliers::Keep,
    }
}

fn standardization(figures: &TaskStatistics, outliers: Outliers) -> Scaling {
    Scaling {
        centre: figures.mean().to_vec(),
        spread: figures.std().to_vec(),
        outliers,
    }
}
