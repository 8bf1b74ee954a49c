//! The choices in which published benchmarks differ.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::evaluate::OneChannel;
use crate::geometry::Size;

/// The bounds of the Garg crop, as shares of the height and of the width.
const GARG_ROWS: Range<f64> = 0.40810811..0.99189189;
const GARG_COLUMNS: Range<f64> = 0.03594771..0.96405229;

/// Those of the Eigen crop.
const EIGEN_ROWS: Range<f64> = 0.3324324..0.91351351;
const EIGEN_COLUMNS: Range<f64> = 0.0359477..0.96405229;

const NYU_SIZE: Size = Size {
    height: 480,
    width: 640,
};
const NYU_ROWS: Range<usize> = 45..471;
const NYU_COLUMNS: Range<usize> = 41..601;

/// How the images of a dataset become one figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Average {
    /// All pixels are pooled.
    Pixel,
    /// The mean over the images that have valid truth.
    Image,
}

/// The part of a depth map that is scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Crop {
    /// The crop of Garg et al. for KITTI, which is relative to the size of the image.
    Garg,
    /// Rows 45 to 470 and columns 41 to 600 of NYU Depth v2. Any size but 480×640 is refused.
    Nyu,
    /// The crop of Eigen et al. for KITTI, which is relative to the size of the image. It is
    /// refused at 480×640, where papers mean [`Nyu`](Self::Nyu) by that name.
    Eigen,
}

/// How each predicted depth map is fitted to its truth before it is scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Align {
    /// It is multiplied by the ratio of the medians.
    Median,
    /// It gets the scale and the shift with the least squared error. A negative scale is refused.
    ScaleShift,
    /// The prediction is inverse depth. It gets the scale and the shift with the least squared
    /// error in inverse depth, and is then inverted. A negative scale is refused.
    InverseScaleShift,
}

/// The protocol of a benchmark. The crop and the alignment apply to depth, and the range to depth
/// and disparity.
///
/// ```
/// use candle_multitask::evaluate::{Align, Crop, MetricOptions};
///
/// let kitti = MetricOptions::new().crop(Crop::Garg).range(0.001, 80.0).align(Align::Median);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct MetricOptions {
    pub(super) average: Option<Average>,
    pub(super) crop: Option<Crop>,
    pub(super) range: Option<DepthRange>,
    pub(super) align: Option<Align>,
    pub(super) one_channel: Option<OneChannel>,
}

impl MetricOptions {
    /// Each kind's own average, and no crop, range or alignment.
    pub fn new() -> Self {
        Self::default()
    }

    /// The default is by image for depth, and by pixel for the rest. Labels are always pooled.
    pub fn average(mut self, average: Average) -> Self {
        self.average = Some(average);
        self
    }

    /// Scores only this part of each depth map.
    pub fn crop(mut self, crop: Crop) -> Self {
        self.crop = Some(crop);
        self
    }

    /// Scores only true depths strictly between the two, and clamps the prediction to them.
    /// It also limits which true disparities count, but clamps none.
    ///
    /// Without a range, or if `low` is 0, the prediction is raised to at least 0.001.
    pub fn range(mut self, low: f64, high: f64) -> Self {
        self.range = Some(DepthRange { low, high });
        self
    }

    /// Fits each predicted depth map to the truth that is scored, before it is clamped.
    pub fn align(mut self, align: Align) -> Self {
        self.align = Some(align);
        self
    }

    /// What a single channel of floats holds, for a task of two classes.
    ///
    /// Without this it holds logits, and is refused if it lies within 0 to 1 and is not just 0 and
    /// 1. A [`Scorer`](crate::evaluate::Scorer) always takes it for probabilities.
    pub fn one_channel(mut self, one_channel: OneChannel) -> Self {
        self.one_channel = Some(one_channel);
        self
    }

    /// Refuses an option that none of these families of metrics goes by, since their figures would
    /// pass for those of the protocol.
    pub(in crate::evaluate) fn check_used(&self, families: &[&str]) -> Result<()> {
        let has = |family| families.contains(&family);
        let has_numbers = families.iter().any(|&family| family != "labels");
        let cause = if self.crop.is_some() && !has("depth") {
            "a crop applies to depth, and none is scored"
        } else if self.aligns() && !has("depth") {
            "an alignment applies to depth, and none is scored"
        } else if self.range.is_some() && !has("depth") && !has("disparity") {
            "a range applies to depth and disparity, and neither is scored"
        } else if self.average == Some(Average::Image) && !has_numbers {
            "labels are not averaged by image, and nothing else is scored"
        } else {
            return Ok(());
        };
        Err(Error::config(cause).with_help("leave that option out"))
    }

    pub(crate) fn aligns(&self) -> bool {
        self.align.is_some()
    }

    pub(super) fn validate(&self) -> Result<()> {
        match self.range {
            Some(range) => range.validate(),
            None => Ok(()),
        }
    }
}

/// The bounds that true depths or disparities must lie between.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct DepthRange {
    pub low: f64,
    pub high: f64,
}

impl DepthRange {
    pub const POSITIVE: Self = Self {
        low: 0.0,
        high: f64::INFINITY,
    };

    pub fn contains(self, depth: f64) -> bool {
        self.low < depth && depth < self.high
    }

    /// For saved accumulators, since JSON has no infinity, and takes 80.0 and 80 for different.
    pub fn to_text(self) -> String {
        format!("{},{}", self.low, self.high)
    }

    fn validate(self) -> Result<()> {
        let Self { low, high } = self;
        if 0.0 <= low && low < high {
            return Ok(());
        }
        let cause = format!("{low},{high} is not a range");
        Err(Error::config(cause).with_help("give LOW,HIGH with 0 <= LOW < HIGH, such as 0.001,80"))
    }
}

/// A rectangle of an image.
pub(super) struct Region {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Region {
    pub fn whole(size: Size) -> Self {
        Self {
            rows: 0..size.height,
            columns: 0..size.width,
        }
    }
}

impl Average {
    /// Saved accumulators store this name, so it never changes.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pixel => "pixel",
            Self::Image => "image",
        }
    }
}

impl Align {
    /// Saved accumulators store this name, so it never changes.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Median => "median",
            Self::ScaleShift => "scale_shift",
            Self::InverseScaleShift => "inverse_scale_shift",
        }
    }
}

impl Crop {
    /// Saved accumulators store this name, so it never changes.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Garg => "garg",
            Self::Nyu => "nyu",
            Self::Eigen => "eigen",
        }
    }

    pub(super) fn region(self, size: Size) -> Result<Region> {
        match self {
            Self::Garg => Ok(Region {
                rows: share_of(size.height, GARG_ROWS),
                columns: share_of(size.width, GARG_COLUMNS),
            }),
            Self::Eigen if size == NYU_SIZE => {
                let cause = "the eigen crop is KITTI's, but the truth is 480×640, as in NYU Depth";
                Err(Error::shape(cause).with_help("for Eigen's crop of that, use the crop nyu"))
            }
            Self::Eigen => Ok(Region {
                rows: share_of(size.height, EIGEN_ROWS),
                columns: share_of(size.width, EIGEN_COLUMNS),
            }),
            Self::Nyu if size == NYU_SIZE => Ok(Region {
                rows: NYU_ROWS,
                columns: NYU_COLUMNS,
            }),
            Self::Nyu => {
                let Size { height, width } = size;
                let cause =
                    format!("the nyu crop needs 480×640, but the truth is {height}×{width}");
                let help = "score against the whole images of NYU Depth v2, or leave the crop out";
                Err(Error::shape(cause).with_help(help))
            }
        }
    }
}

/// Both bounds are rounded down.
fn share_of(length: usize, shares: Range<f64>) -> Range<usize> {
    let length = length as f64;
    (shares.start * length) as usize..(shares.end * length) as usize
}
