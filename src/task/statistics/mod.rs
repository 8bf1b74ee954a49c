//! The statistics of one task: how they are found in its values, how they merge, and their JSON.

mod floats;
mod moments;
mod scan;

pub(crate) use moments::Moments;
pub(crate) use scan::{count_labels, moments_of_channels};
use serde_json::{Value, json};

use crate::error::{Error, ErrorKind, Result};
use crate::io::keys::Keys;

/// One task's statistics: per channel over the finite values, or the pixels of each class.
///
/// A channel with no finite value has count 0 and NaN elsewhere. A list is empty where it does not
/// apply or was not given.
#[derive(Clone, Debug, Default)]
pub struct TaskStatistics {
    count: Vec<u64>,
    min: Vec<f64>,
    max: Vec<f64>,
    mean: Vec<f64>,
    std: Vec<f64>,
    class_counts: Vec<u64>,
    image_pixels: Vec<u64>,
    ignored: u64,
}

impl TaskStatistics {
    /// Figures from elsewhere, for standardization.
    pub fn from_mean_std(mean: impl Into<Vec<f64>>, std: impl Into<Vec<f64>>) -> Self {
        Self {
            mean: mean.into(),
            std: std.into(),
            ..Self::default()
        }
    }

    /// Figures from elsewhere, for min-max normalization.
    pub fn from_min_max(min: impl Into<Vec<f64>>, max: impl Into<Vec<f64>>) -> Self {
        Self {
            min: min.into(),
            max: max.into(),
            ..Self::default()
        }
    }

    /// How many finite values each channel has.
    pub fn count(&self) -> &[u64] {
        &self.count
    }

    /// Each channel's lowest value.
    pub fn min(&self) -> &[f64] {
        &self.min
    }

    /// Each channel's highest value.
    pub fn max(&self) -> &[f64] {
        &self.max
    }

    /// Each channel's mean.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// Each channel's population standard deviation.
    pub fn std(&self) -> &[f64] {
        &self.std
    }

    /// How many pixels each class has, or how many samples for a [`Label`](crate::Label).
    pub fn class_counts(&self) -> &[u64] {
        &self.class_counts
    }

    /// For each class, how many pixels the images that contain it have in all. For a
    /// [`Label`](crate::Label), each is the number of all samples.
    pub fn image_pixels(&self) -> &[u64] {
        &self.image_pixels
    }

    /// How many pixels are ignored.
    pub fn ignored(&self) -> u64 {
        self.ignored
    }

    /// The statistics of both sets of data together.
    ///
    /// Both must be complete, and of the same channels or classes.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        let merged = if [self, other] == [&Self::default(); 2] {
            Some(Self::default())
        } else if self.count.is_empty() && other.count.is_empty() {
            self.merge_classes(other)
        } else {
            self.merge_channels(other)
        };
        let cause = "only complete statistics of the same channels or classes merge";
        merged.ok_or_else(|| Error::new(ErrorKind::Statistics, cause))
    }

    fn merge_classes(&self, other: &Self) -> Option<Self> {
        if self.class_counts.is_empty() || self.class_counts.len() != other.class_counts.len() {
            return None;
        }
        let sums = |ours: &[u64], theirs: &[u64]| {
            let pairs = ours.iter().zip(theirs);
            pairs
                .map(|(ours, theirs)| ours.saturating_add(*theirs))
                .collect()
        };
        Some(Self::of_classes(
            sums(&self.class_counts, &other.class_counts),
            sums(&self.image_pixels, &other.image_pixels),
            self.ignored.saturating_add(other.ignored),
        ))
    }

    fn merge_channels(&self, other: &Self) -> Option<Self> {
        if self.count.len() != other.count.len() {
            return None;
        }
        let mut channels = Vec::new();
        for channel in 0..self.count.len() {
            let mut moments = self.moments(channel)?;
            moments.merge(&other.moments(channel)?);
            channels.push(moments);
        }
        Some(Self::of_channels(&channels))
    }

    /// The moments of a channel, if all its figures are there.
    fn moments(&self, channel: usize) -> Option<Moments> {
        Some(Moments::from_figures(
            self.count[channel],
            *self.min.get(channel)?,
            *self.max.get(channel)?,
            *self.mean.get(channel)?,
            *self.std.get(channel)?,
        ))
    }

    pub(crate) fn of_channels(channels: &[Moments]) -> Self {
        let list = |figure: fn(&Moments) -> f64| {
            let figure_or_nan = |channel: &Moments| match channel.count {
                0 => f64::NAN,
                _ => figure(channel),
            };
            channels.iter().map(figure_or_nan).collect()
        };
        Self {
            count: channels.iter().map(|channel| channel.count).collect(),
            min: list(|channel| channel.min),
            max: list(|channel| channel.max),
            mean: list(|channel| channel.mean),
            std: list(Moments::std),
            ..Self::default()
        }
    }

    pub(crate) fn of_classes(class_counts: Vec<u64>, image_pixels: Vec<u64>, ignored: u64) -> Self {
        Self {
            class_counts,
            image_pixels,
            ignored,
            ..Self::default()
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        if !self.class_counts.is_empty() {
            return json!({
                "class_counts": self.class_counts,
                "image_pixels": self.image_pixels,
                "ignored": self.ignored,
            });
        }
        json!({
            "count": self.count,
            "min": self.min,
            "max": self.max,
            "mean": self.mean,
            "std": self.std,
        })
    }

    pub(crate) fn from_keys(keys: &mut Keys) -> Result<Self> {
        Ok(Self {
            min: figures(keys, "min")?,
            max: figures(keys, "max")?,
            mean: figures(keys, "mean")?,
            std: figures(keys, "std")?,
            count: keys.list("count")?.unwrap_or_default(),
            class_counts: keys.list("class_counts")?.unwrap_or_default(),
            image_pixels: keys.list("image_pixels")?.unwrap_or_default(),
            ignored: keys.optional("ignored")?.unwrap_or(0),
        })
    }
}

/// A list of figures in JSON, where `null` stands for NaN.
fn figures(keys: &mut Keys, key: &'static str) -> Result<Vec<f64>> {
    let listed = keys.list::<Option<f64>>(key)?.unwrap_or_default();
    let figures = listed.into_iter().map(|figure| figure.unwrap_or(f64::NAN));
    Ok(figures.collect())
}

/// Two channels without values are equal, although their figures are NaN.
impl PartialEq for TaskStatistics {
    fn eq(&self, other: &Self) -> bool {
        self.to_json() == other.to_json()
    }
}
