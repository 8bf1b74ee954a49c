//! The kind `npz`.

use serde_json::{Value, json};

use super::FromKeys;
use crate::error::Result;
use crate::io::format::Pixels;
use crate::io::keys::Keys;
use crate::task::{Fingerprint, Representation};

/// Any image of numbers, from any format: `(H, W, channels)`.
#[derive(Clone, Debug)]
pub struct Npz {
    name: String,
    channels: usize,
}

impl Npz {
    /// A task with this many values per pixel.
    pub fn new(name: impl Into<String>, channels: usize) -> Self {
        Self {
            name: name.into(),
            channels,
        }
    }
}

impl FromKeys for Npz {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self::new(name, keys.required("channels")?))
    }
}

impl Representation for Npz {
    super::common_hooks!();

    fn channels(&self) -> usize {
        self.channels
    }

    fn pixels(&self) -> Pixels {
        super::pixels_for(self.channels)
    }

    fn decodes_rows_alone(&self) -> bool {
        true
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Npz")
            .with("name", &self.name)
            .with("channels", self.channels)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({"kind": "npz", "channels": self.channels}))
    }
}
