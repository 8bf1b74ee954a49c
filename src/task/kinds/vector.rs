//! The kind `vector`.

use serde_json::{Value, json};

use super::FromKeys;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::{Fingerprint, Geometry, Representation};

/// An array of any shape that geometry leaves alone, such as an action or a time step.
#[derive(Clone, Debug)]
#[must_use]
pub struct Vector {
    name: String,
    channels: usize,
}

impl Vector {
    /// A task whose elements share one set of statistics.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            channels: 1,
        }
    }

    /// Keeps statistics for this many elements apart, counting in row-major order and starting
    /// over.
    pub fn with_channels(self, channels: usize) -> Self {
        Self { channels, ..self }
    }
}

impl FromKeys for Vector {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self::new(name).with_channels(keys.optional("channels")?.unwrap_or(1)))
    }
}

impl Representation for Vector {
    super::common_hooks!();

    fn channels(&self) -> usize {
        self.channels
    }

    fn geometry(&self) -> Geometry {
        Geometry::fixed()
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Vector")
            .with("name", &self.name)
            .with("channels", self.channels)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({"kind": "vector", "channels": self.channels}))
    }
}
