//! The kind `disparity`.

use serde_json::{Value, json};

use super::FromKeys;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::{Fingerprint, Geometry, Representation};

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
    super::color_map_hooks!();

    fn geometry(&self) -> Geometry {
        Geometry::image().with_holes().in_pixels(Some(0), None)
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Disparity")
            .with("name", &self.name)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({"kind": "disparity"}))
    }
}
