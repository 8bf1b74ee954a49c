//! The key `lens`, and how a lens travels with the array of its camera.

use serde::{Deserialize, Serialize};

use super::Task;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::geometry::Distortion;

/// A camera from `cameras` that has a lens: its matrix, and then [`Distortion::to_numbers`]. Packs
/// hold such arrays.
pub(crate) const SHAPE_WITH_LENS: [usize; 2] = [6, 3];

/// The lens of a camera, for [`Task::with_lens`]. The last coefficients may be left out.
///
/// ```
/// use candle_multitask::{Intrinsics, Lens, Task};
///
/// let camera = Task::new(Intrinsics::new("camera")).with_lens(Lens::OpenCv(vec![-0.25, 0.08]));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value", into = "serde_json::Value")]
#[non_exhaustive]
pub enum Lens {
    /// The images have been undistorted already, whatever a file of cameras says.
    Ignore,
    /// OpenCV's `[k1, k2, p1, p2, k3, k4, k5, k6]`.
    OpenCv(Vec<f64>),
    /// The `[k1, k2, k3, k4]` of OpenCV's fisheye.
    Fisheye(Vec<f64>),
}

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "\"ignore\", or a \"model\" with \"coefficients\""
)]
struct Written {
    model: String,
    coefficients: Vec<f64>,
}

impl TryFrom<serde_json::Value> for Lens {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        if value == "ignore" {
            return Ok(Self::Ignore);
        }
        let written: Written = serde_json::from_value(value).map_err(|it| it.to_string())?;
        match &*written.model.to_ascii_lowercase() {
            "opencv" => Ok(Self::OpenCv(written.coefficients)),
            "fisheye" => Ok(Self::Fisheye(written.coefficients)),
            _ => Err(format!(
                "the model {:?} is neither \"opencv\" nor \"fisheye\"",
                written.model
            )),
        }
    }
}

impl From<Lens> for serde_json::Value {
    fn from(lens: Lens) -> Self {
        let (model, coefficients) = match lens {
            Lens::Ignore => return "ignore".into(),
            Lens::OpenCv(coefficients) => ("opencv".into(), coefficients),
            Lens::Fisheye(coefficients) => ("fisheye".into(), coefficients),
        };
        serde_json::json!(Written {
            model,
            coefficients
        })
    }
}

impl Lens {
    /// How it bends rays, if it does.
    pub(super) fn distortion(&self) -> Result<Option<Distortion>> {
        let (distortion, names) = match self {
            Self::Ignore => return Ok(None),
            Self::OpenCv(given) => (
                Distortion::new(false, given),
                "k1, k2, p1, p2, k3, k4, k5, k6",
            ),
            Self::Fisheye(given) => (Distortion::new(true, given), "k1, k2, k3, k4"),
        };
        let distortion = distortion.ok_or_else(|| {
            Error::config("its \"lens\" has too many coefficients, or one that is not finite")
                .with_help(format!("give [{names}], or the first of those"))
        })?;
        Ok(Some(distortion).filter(|it| !it.is_pinhole()))
    }
}

impl Task {
    /// Whether it is a camera to which its keys may give a lens.
    pub(crate) fn may_have_lens(&self) -> bool {
        match &self.spec().lens {
            Some(lens) => *lens != Lens::Ignore,
            None => self.spec().cameras.is_some() && self.geometry().is_camera(),
        }
    }
}

/// The stored array of a camera from `cameras`.
pub(crate) fn join_lens(matrix: Array, lens: Option<Distortion>) -> Result<Array> {
    let Some(lens) = lens else {
        return Ok(matrix);
    };
    Array::new(
        [&matrix.to_vec()?, &lens.to_numbers()[..]].concat(),
        SHAPE_WITH_LENS,
    )
}

/// The inverse of [`join_lens`].
pub(crate) fn split_lens(stored: Array) -> Result<(Array, Option<Distortion>)> {
    if stored.shape() != SHAPE_WITH_LENS {
        return Ok((stored, None));
    }
    let lens = Distortion::from_numbers(&stored.to_vec()?[9..]);
    let damaged = || Error::corrupt("its lens is not finite").with_help("pack the dataset anew");
    Ok((stored.rows(0..3), Some(lens.ok_or_else(damaged)?)))
}
