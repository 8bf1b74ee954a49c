//! Storing a camera, or another small array, that has followed its image through a resize.

use super::cannot_store;
use crate::array::Array;
use crate::error::Result;
use crate::task::Decoder;
use crate::task::values::Values;

impl Decoder<'_> {
    /// An array that decodes to `followed`, which is what has become of `stored`.
    pub fn encode_followed(&self, stored: &Array, followed: &Values) -> Result<Array> {
        // A camera that is marked as unknown stays so.
        if self.decodes_to(stored, followed)? {
            return Ok(stored.clone());
        }
        if self.representation.geometry().is_camera() {
            let exact = Array::new(followed.to_f64()?, followed.shape())?;
            let matrix = self.units().invert(exact, self.representation.channels())?;
            for form in forms_of_camera(matrix)? {
                if let Ok(array) = self.invert_channel_keys(form)
                    && self.decodes_to(&array, followed)?
                {
                    return Ok(array);
                }
            }
        }
        let reason = "its new values would not be read back through its settings and `encode`";
        let encoded = self.encode(followed);
        encoded.map_err(|error| cannot_store(reason).with_source(error))
    }
}

/// A 3×3 camera in each of the forms that a task's `select` may expect.
fn forms_of_camera(matrix: Array) -> Result<Vec<Array>> {
    let numbers = matrix.to_vec::<f64>()?;
    let focal_lengths_and_centre = [0, 4, 2, 5].map(|index| numbers[index]).to_vec();
    let with_translation = |row: &[f64]| [row[0], row[1], row[2], 0.0];
    let projection: Vec<f64> = numbers.chunks_exact(3).flat_map(with_translation).collect();
    let square = [&projection[..], &[0.0, 0.0, 0.0, 1.0]].concat();
    Ok(vec![
        matrix,
        Array::new(numbers, [9])?,
        Array::new(focal_lengths_and_centre, [4])?,
        Array::new(projection.clone(), [3, 4])?,
        Array::new(projection, [12])?,
        Array::new(square, [16])?,
    ])
}
