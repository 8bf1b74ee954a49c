//! The kind `intrinsics`.

use serde_json::{Value, json};

use super::FromKeys;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Fingerprint, Geometry, Representation};
use crate::wording;

/// How far the last row of a stored camera may be from `[0, 0, 1]`. Files round their numbers.
const TOLERANCE: f64 = 0.01;

/// A pinhole camera matrix, `(3, 3)`, in which the centre of the first pixel is at 0. Each entry is
/// a channel.
///
/// A file holds the matrix, `fx fy cx cy`, or a 3×4 or 4×4 matrix with the camera in its left 3×3.
/// A matrix may also be one row or column of its 9, 12 or 16 numbers by rows.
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

    fn decode(&self, stored: Array) -> Result<Values> {
        let mut shape = stored.shape().to_vec();
        shape.retain(|&length| length != 1);
        let matrix = match *shape {
            [3, 3] => return Ok(stored.reshape([3, 3])?.into()),
            [4] => from_focal_lengths_and_centre(&stored.to_vec()?),
            [9] => left_block(&stored.to_vec()?, 3)?,
            [3 | 4, 4] | [12 | 16] => left_block(&stored.to_vec()?, 4)?,
            _ => {
                let shape = wording::shape(stored.shape());
                let help = "store a camera as a 3×3, 3×4 or 4×4 matrix, as its numbers by rows, \
                            or as fx fy cx cy";
                let cause = format!("the shape is {shape}, not (3, 3)");
                return Err(Error::shape(cause).with_help(help));
            }
        };
        Values::new(matrix.concat(), [3, 3])
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Intrinsics")
            .with("name", &self.name)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({"kind": "intrinsics"}))
    }
}

fn from_focal_lengths_and_centre(numbers: &[f64]) -> [[f64; 3]; 3] {
    let [fx, fy, cx, cy] = [0, 1, 2, 3].map(|index| numbers[index]);
    [[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]]
}

/// The left 3×3 of a matrix that is stored by rows, if that is a camera.
///
/// A pose, a projection with a rotation in it and a camera by columns have as many numbers, and
/// only the last row tells them apart.
fn left_block(numbers: &[f64], columns: usize) -> Result<[[f64; 3]; 3]> {
    let matrix = [0, 1, 2].map(|row| [0, 1, 2].map(|column| numbers[row * columns + column]));
    let last_row = matrix[2];
    let mut pairs = last_row.iter().zip([0.0, 0.0, 1.0]);
    if pairs.any(|(entry, wanted)| (entry - wanted).abs() > TOLERANCE) {
        let cause = format!("the camera's last row is {last_row:?}, not [0, 0, 1]");
        let help = if columns == 3 {
            "if its 9 numbers are stored by columns, add \"select\": [0, 3, 6, 1, 4, 7, 2, 5, 8]"
        } else {
            "store the camera by rows and with no rotation in it; a pose has the kind \"pose\""
        };
        return Err(Error::corrupt(cause).with_help(help));
    }
    Ok(matrix)
}
