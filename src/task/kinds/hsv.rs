use std::sync::Arc;

use super::Input;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::values::color::hue_saturation_value;
use crate::task::{Geometry, Representation};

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

    pub(super) fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            from: super::inputs(keys, ["RGB"])?,
        })
    }
}

impl Representation for Hsv {
    super::built_in!(channels: 3);

    fn dependencies(&self) -> &[String] {
        &self.from
    }

    fn bind(&self, inputs: &[&dyn Representation]) -> Result<Option<Arc<dyn Representation>>> {
        super::expect(inputs, &[Input::Image(3)])
    }

    /// Hue is an angle: blending the reds at 0.99 and 0.01 would give cyan.
    fn geometry(&self) -> Geometry {
        Geometry::image().nearest()
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let (white, mut pixels) = (inputs[0].white()?, inputs[0].to_f32()?);
        for pixel in pixels.as_chunks_mut().0 {
            let [hue, saturation, value] = hue_saturation_value(*pixel);
            *pixel = if pixel.iter().all(|x| x.is_finite()) {
                [hue, saturation, value / white]
            } else {
                [f32::NAN; 3]
            };
        }
        Values::new(pixels, inputs[0].shape())
    }
}
