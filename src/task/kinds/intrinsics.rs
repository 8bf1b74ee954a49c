//! The kind `intrinsics`.

use super::FromKeys;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::Fingerprint;
use crate::task::{Geometry, Representation};

/// A pinhole camera matrix, `(3, 3)`, in which the centre of the first pixel is at 0. Each entry is
/// a channel.
#[derive(Clone, Debug)]
pub struct Intrinsics {
    name: String,
}

impl Intrinsics {
    /// A task of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }
}

impl FromKeys for Intrinsics {
    fn from_keys(name: &str, _: &mut Keys) -> Result<Self> {
        Ok(Self::new(name))
    }
}

impl Representation for Intrinsics {
    super::common_hooks!(channels: 9);

    fn geometry(&self) -> Geometry {
        Geometry::camera()
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Intrinsics")
            .with("name", &self.name)
            .finish()
    }
}
