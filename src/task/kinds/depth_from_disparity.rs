//! The kind `depth_from_disparity`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Depth, FromKeys, InputRole, check_inputs, input_names};
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Fingerprint, Geometry, Representation};

/// Depth as fx · baseline / disparity, in the baseline's unit. It has no data where the disparity
/// is not positive.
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
}

impl FromKeys for DepthFromDisparity {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        if let Some(baseline) = keys.optional("baseline")? {
            let [disparity, camera] = input_names(keys, ["disparity", "intrinsics"])?;
            return Ok(Self::new(name, disparity, camera, baseline));
        }
        let third = "the baseline, or give a number as \"baseline\"";
        let [disparity, camera, baseline] = input_names(keys, ["disparity", "intrinsics", third])?;
        Ok(Self::with_baseline_task(name, disparity, camera, baseline))
    }
}

impl Representation for DepthFromDisparity {
    super::common_hooks!(channels: 1);
    super::color_map_hooks!();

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
        check_inputs(
            inputs,
            &[
                InputRole::Image { channels: 1 },
                InputRole::Camera,
                InputRole::Vector,
            ],
        )?;
        Ok(None)
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let baseline = match self.baseline {
            Some(baseline) => baseline,
            None => only_number(&inputs[2])?,
        };
        let fx = f64::from(inputs[1].to_f32()?[0]);
        let mut pixels = inputs[0].to_f32()?;
        for pixel in &mut pixels {
            let disparity = f64::from(*pixel);
            let has_data = disparity > 0.0 && disparity.is_finite();
            *pixel = if has_data {
                (fx * baseline / disparity) as f32
            } else {
                f32::NAN
            };
        }
        Values::new(pixels, inputs[0].shape())
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("DepthFromDisparity")
            .with("name", &self.name)
            .with("from", &self.from)
            .with("baseline", self.baseline)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({
            "kind": "depth_from_disparity",
            "from": self.from,
            "baseline": self.baseline,
        }))
    }
}

fn only_number(baseline: &Values) -> Result<f64> {
    match *baseline.to_f32()? {
        [number] => Ok(number.into()),
        _ => Err(Error::shape("the baseline is not one number")
            .with_help("pick it out with its task's \"key\"")),
    }
}
