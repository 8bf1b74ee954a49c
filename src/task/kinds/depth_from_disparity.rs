use std::sync::Arc;

use super::{Depth, Input};
use crate::array::Array;
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Geometry, Representation, draw};

/// Depth as fx · baseline / disparity, in the baseline's unit. It has no data where the disparity is not positive.
#[derive(Clone, Debug)]
pub struct DepthFromDisparity {
    name: String,
    from: Vec<String>,
    /// Unless the third dependency gives it.
    baseline: Option<f64>,
}

impl DepthFromDisparity {
    /// Derived from the tasks `disparity` and `intrinsics`, with one baseline for all samples.
    pub fn new(
        name: impl Into<String>,
        disparity: impl Into<String>,
        intrinsics: impl Into<String>,
        baseline: f64,
    ) -> Self {
        Self {
            name: name.into(),
            from: vec![disparity.into(), intrinsics.into()],
            baseline: Some(baseline),
        }
    }

    /// The same, with each sample's baseline in the vector task `baseline`.
    pub fn with_baseline_task(
        name: impl Into<String>,
        disparity: impl Into<String>,
        intrinsics: impl Into<String>,
        baseline: impl Into<String>,
    ) -> Self {
        Self {
            name: name.into(),
            from: vec![disparity.into(), intrinsics.into(), baseline.into()],
            baseline: None,
        }
    }

    pub(super) fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        let baseline = keys.optional("baseline")?;
        let from = match baseline {
            Some(_) => super::inputs(keys, ["disparity", "intrinsics"])?.into(),
            None => super::inputs(
                keys,
                [
                    "disparity",
                    "intrinsics",
                    "the baseline, or give a number as \"baseline\"",
                ],
            )?
            .into(),
        };
        Ok(Self {
            name: name.into(),
            from,
            baseline,
        })
    }
}

impl Representation for DepthFromDisparity {
    super::built_in!(channels: 1);

    fn dependencies(&self) -> &[String] {
        &self.from
    }

    fn geometry(&self) -> Geometry {
        Depth::new("").geometry()
    }

    fn validate(&self) -> Result<()> {
        match self.baseline {
            Some(baseline) if !(baseline > 0.0 && baseline.is_finite()) => {
                Err(Error::config(format!("\"baseline\" cannot be {baseline}"))
                    .with_help("give the distance between the cameras"))
            }
            _ => Ok(()),
        }
    }

    fn bind(&self, inputs: &[&dyn Representation]) -> Result<Option<Arc<dyn Representation>>> {
        super::expect(inputs, &[Input::Image(1), Input::Camera, Input::Number])
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let baseline = match (
            self.baseline,
            inputs.get(2).map(Values::to_f32).transpose()?.as_deref(),
        ) {
            (Some(baseline), _) => baseline,
            (None, Some(&[baseline])) => baseline.into(),
            _ => {
                return Err(Error::shape("the baseline is not one number")
                    .with_help("pick it out with its task's \"key\""));
            }
        };
        let product = f64::from(inputs[1].to_f32()?[0]) * baseline;
        let depth = |disparity: f32| {
            if disparity > 0.0 && disparity.is_finite() {
                (product / f64::from(disparity)) as f32
            } else {
                f32::NAN
            }
        };
        Values::new(
            inputs[0].to_f32()?.into_iter().map(depth).collect(),
            inputs[0].shape(),
        )
    }

    fn draw_range(&self, values: &Values) -> Result<[f32; 2]> {
        draw::robust_range(values)
    }

    fn draw(&self, values: &Values, range: [f32; 2]) -> Result<Array> {
        draw::color_map(values, range)
    }
}
