//! The kind `disparity`.

use super::FromKeys;
use crate::array::Array;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Fingerprint, Geometry, Representation, draw};

/// Horizontal stereo disparity in pixels, with holes: `(H, W, 1)`.
#[derive(Clone, Debug)]
pub struct Disparity {
    name: String,
}

impl Disparity {
    /// A task of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }
}

impl FromKeys for Disparity {
    fn from_keys(name: &str, _: &mut Keys) -> Result<Self> {
        Ok(Self::new(name))
    }
}

impl Representation for Disparity {
    super::common_hooks!(channels: 1);

    fn geometry(&self) -> Geometry {
        Geometry::image().with_holes().in_pixels(Some(0), None)
    }

    fn draw_range(&self, values: &Values) -> Result<[f32; 2]> {
        draw::robust_range(values)
    }

    fn draw(&self, values: &Values, range: [f32; 2]) -> Result<Array> {
        draw::color_map(values, range)
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Disparity")
            .with("name", &self.name)
            .finish()
    }
}
