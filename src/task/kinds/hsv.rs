//! The kind `hsv`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{FromKeys, InputRole, check_inputs, input_names};
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::values::color::hue_saturation_value;
use crate::task::{Fingerprint, Geometry, Representation};

/// Hue, saturation and value of a colour image, each from 0 to 1: `(H, W, 3)`.
#[derive(Clone, Debug)]
pub struct Hsv {
    name: String,
    from: [String; 1],
}

impl Hsv {
    /// Derived from the task `rgb`.
    pub fn new(name: impl Into<String>, rgb: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            from: [rgb.into()],
        }
    }
}

impl FromKeys for Hsv {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            from: input_names(keys, ["RGB"])?,
        })
    }
}

impl Representation for Hsv {
    super::common_hooks!(channels: 3);

    fn dependencies(&self) -> &[String] {
        &self.from
    }

    fn bind(&self, inputs: &[&dyn Representation]) -> Result<Option<Arc<dyn Representation>>> {
        check_inputs(inputs, &[InputRole::Image { channels: 3 }])?;
        Ok(None)
    }

    /// Hue is an angle: blending the reds at 0.99 and 0.01 would give cyan.
    fn geometry(&self) -> Geometry {
        Geometry::image().nearest()
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let colors = inputs[0].color_range()?;
        let mut pixels = inputs[0].to_f32()?;
        for pixel in pixels.as_chunks_mut().0 {
            *pixel = if pixel.iter().all(|channel| channel.is_finite()) {
                let [hue, saturation, value] = hue_saturation_value(colors.level(*pixel));
                [hue, saturation, value / colors.span()]
            } else {
                [f32::NAN; 3]
            };
        }
        Values::new(pixels, inputs[0].shape())
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Hsv")
            .with("name", &self.name)
            .with("from", &self.from)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({"kind": "hsv", "from": self.from}))
    }
}
