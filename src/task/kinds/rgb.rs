//! The kind `rgb`.

use serde_json::{Value, json};

use super::FromKeys;
use crate::array::Array;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Fingerprint, Geometry, Representation, draw};

/// A colour image in its stored units: `(H, W, 3)`. Grey is repeated, alpha dropped and a palette
/// looked up.
#[derive(Clone, Debug)]
pub struct Rgb {
    name: String,
}

impl Rgb {
    /// A task of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }
}

impl FromKeys for Rgb {
    fn from_keys(name: &str, _: &mut Keys) -> Result<Self> {
        Ok(Self::new(name))
    }
}

impl Representation for Rgb {
    super::common_hooks!(channels: 3);

    fn geometry(&self) -> Geometry {
        Geometry::image().color()
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        // A stride of 0 between the three channels repeats the grey, and one of 1 skips the alpha.
        let axes = match *stored.shape() {
            [height, width] | [height, width, 1] => [(height, width as isize), (width, 1), (3, 0)],
            [height, width, 4] => [(height, 4 * width as isize), (width, 4), (3, 1)],
            _ => return Ok(stored.into()),
        };
        Ok(stored.strided(0, &axes)?.into())
    }

    /// The usual full scale that nearly all pixels fit: sharp interpolation overshoots it here and
    /// there.
    fn draw_range(&self, values: &Values) -> Result<[f32; 2]> {
        let [low, high] = draw::percentiles(values.to_f32()?.into_iter(), 0.01);
        let fits = |white: f32| low > -0.25 * white && high <= 1.5 * white;
        // Small values that are well below 0 are not a dark picture in bytes.
        let whites: &[f32] = if high > 1.5 {
            &[255.0, 65535.0]
        } else {
            &[1.0]
        };
        Ok(match whites.iter().copied().find(|&white| fits(white)) {
            Some(white) => [0.0, white],
            None => [low, high],
        })
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Rgb").with("name", &self.name).finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({"kind": "rgb"}))
    }
}
