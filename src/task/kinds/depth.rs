//! The kind `depth`.

use super::FromKeys;
use crate::array::Array;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Fingerprint, Geometry, Representation, draw};

/// Distance from the camera, with holes: `(H, W, 1)`.
#[derive(Clone, Debug)]
pub struct Depth {
    name: String,
}

impl Depth {
    /// A task of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }
}

impl FromKeys for Depth {
    fn from_keys(name: &str, _: &mut Keys) -> Result<Self> {
        Ok(Self::new(name))
    }
}

impl Representation for Depth {
    super::common_hooks!(channels: 1);

    fn geometry(&self) -> Geometry {
        Geometry::image().with_holes().distance()
    }

    fn draw_range(&self, values: &Values) -> Result<[f32; 2]> {
        draw::robust_range(values)
    }

    fn draw(&self, values: &Values, range: [f32; 2]) -> Result<Array> {
        draw::color_map(values, range)
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Depth").with("name", &self.name).finish()
    }
}
