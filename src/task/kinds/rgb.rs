use crate::array::Array;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Geometry, Representation, draw};

/// A colour image in its stored units: `(H, W, 3)`. Grey is repeated, alpha dropped and a palette looked up.
#[derive(Clone, Debug)]
pub struct Rgb {
    name: String,
}

impl Rgb {
    /// A task of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }

    pub(super) fn from_keys(name: &str, _: &mut Keys) -> Result<Self> {
        Ok(Self::new(name))
    }
}

impl Representation for Rgb {
    super::built_in!(channels: 3);

    fn geometry(&self) -> Geometry {
        Geometry::image().color()
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        let (height, width, channels, step) = match *stored.shape() {
            [height, width] | [height, width, 1] => (height, width, 1, 0),
            [height, width, 4] => (height, width, 4, 1),
            _ => return Ok(stored.into()),
        };
        Ok(stored
            .strided(
                0,
                &[
                    (height, width as isize * channels),
                    (width, channels),
                    (3, step),
                ],
            )?
            .into())
    }

    /// The usual full scale that nearly all pixels fit: sharp interpolation overshoots it here and there.
    fn draw_range(&self, values: &Values) -> Result<[f32; 2]> {
        let [low, high] = draw::percentiles(values.to_f32()?.into_iter(), 0.01);
        let scale = [1.0, 255.0, 65535.0]
            .into_iter()
            .find(|top| low > -0.25 * top && high <= 1.5 * top);
        Ok(scale
            .filter(|&top| top == 1.0 || high > 1.5)
            .map_or([low, high], |top| [0.0, top]))
    }
}
