//! The kind `depth_from_distance`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Depth, FromKeys, InputRole, check_inputs, input_names};
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Fingerprint, Geometry, Representation};

/// Depth along the camera's axis, from the distance along each pixel's ray. It has no data where
/// the distance is not positive.
#[derive(Clone, Debug)]
pub struct DepthFromDistance {
    name: String,
    from: [String; 2],
}

impl DepthFromDistance {
    /// Derived from the tasks `distance`, which is of the kind [`Depth`], and `intrinsics`.
    pub fn new(
        name: impl Into<String>,
        distance: impl Into<String>,
        intrinsics: impl Into<String>,
    ) -> Self {
        Self {
            name: name.into(),
            from: [distance.into(), intrinsics.into()],
        }
    }
}

impl FromKeys for DepthFromDistance {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        let [distance, camera] = input_names(keys, ["the distance", "intrinsics"])?;
        Ok(Self::new(name, distance, camera))
    }
}

impl Representation for DepthFromDistance {
    super::common_hooks!(channels: 1);
    super::color_map_hooks!();

    fn dependencies(&self) -> &[String] {
        &self.from
    }

    fn distance_along_rays(&self) -> Option<&str> {
        Some(&self.from[0])
    }

    fn geometry(&self) -> Geometry {
        Depth::new("").geometry()
    }

    fn bind(&self, inputs: &[&dyn Representation]) -> Result<Option<Arc<dyn Representation>>> {
        check_inputs(
            inputs,
            &[InputRole::Image { channels: 1 }, InputRole::Camera],
        )?;
        Ok(None)
    }

    fn knows_lenses(&self) -> bool {
        true
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let width = inputs[0].image_size()?.width;
        let rays = inputs[1].to_rays(inputs[0].image_size()?)?;
        let mut pixels = inputs[0].to_f32()?;
        for (y, row) in pixels.chunks_exact_mut(width).enumerate() {
            for (x, pixel) in row.iter_mut().enumerate() {
                let distance = f64::from(*pixel);
                let distance_at_depth_one = rays.point_at(x, y, 1.0).length();
                let has_data = distance > 0.0 && distance.is_finite();
                *pixel = if has_data {
                    (distance / distance_at_depth_one) as f32
                } else {
                    f32::NAN
                };
            }
        }
        Values::new(pixels, inputs[0].shape())
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("DepthFromDistance")
            .with("name", &self.name)
            .with("from", &self.from)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({"kind": "depth_from_distance", "from": self.from}))
    }
}
