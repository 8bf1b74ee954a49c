//! From a task's values back to a stored array: the inverse of the [`Decoder`].
//!
//! Decoding applies the channel keys, then the kind's `decode`, and then the units. `steps` undoes
//! each of those. What happens to a value that no stored number gives is up to the [`Rounding`]:
//! the exact policy is in this file, and `nearest` and `resized` have the two that round.

mod nearest;
mod resized;
mod steps;

use nearest::NearestQuantizer;
pub(crate) use nearest::{Codebook, StoredForm};
pub(crate) use resized::{NearestPixels, RESIZE_LATER};
use resized::{SourceQuantizer, cannot_store};
use steps::{decodes_to, undo_channel_keys, undo_units};

use super::Decoder;
use super::values::Values;
use crate::array::{Array, Overflow};
use crate::error::{Error, ErrorKind, Result};

/// What becomes of values that a task's files cannot hold exactly.
#[derive(Clone, Copy)]
pub(crate) enum Rounding<'a> {
    /// They are refused. The array has whichever dtype loses nothing.
    Exact,
    /// They are rounded and clamped to what the codebook has, as predictions are. It is for images
    /// of a built-in kind.
    Nearest(&'a Codebook),
    /// They are `values` after a resize, and are stored as `stored` holds those. A blended image is
    /// rounded to the same dtype but never clamped, and anything else stays exact.
    AsSource {
        stored: &'a Array,
        values: &'a Values,
    },
}

/// Makes the arrays that a decoder reads as given values.
pub(crate) struct Encoder<'a> {
    decoder: Decoder<'a>,
    rounding: Rounding<'a>,
}

impl<'a> Encoder<'a> {
    pub fn new(decoder: Decoder<'a>, rounding: Rounding<'a>) -> Self {
        Self { decoder, rounding }
    }

    /// The stored array, with its channels last, for values that have the task's shape.
    pub fn encode(&self, values: &Values) -> Result<Array> {
        let decoder = self.decoder;
        let is_blended = decoder.is_image() && decoder.representation.classes().is_none();
        match self.rounding {
            Rounding::Exact => self.exactly(values),
            Rounding::Nearest(codebook) => self.nearest(codebook, values),
            Rounding::AsSource {
                stored,
                values: source,
            } if is_blended => SourceQuantizer::new(decoder, stored, source, values)?.encode(),
            Rounding::AsSource { stored, .. } => self.exactly_like(stored, values),
        }
    }

    /// An encoded array with its channels where the task's files have them.
    pub fn in_file_layout(&self, stored: Array) -> Result<Array> {
        if self.decoder.is_stored_channels_first(stored.shape()) {
            return stored.transposed(&[2, 0, 1]);
        }
        Ok(stored)
    }

    /// The first pixel of `wanted` that `stored` misses by more than `tolerance`, in words.
    pub fn first_mismatch(
        &self,
        stored: &Array,
        wanted: &Values,
        tolerance: f32,
    ) -> Result<Option<String>> {
        steps::first_mismatch(self.decoder, stored, wanted, tolerance)
    }

    fn exactly(&self, values: &Values) -> Result<Array> {
        let decoder = self.decoder;
        let stored = undo_channel_keys(decoder, self.in_stored_units(values)?, None)?;
        // f32 would round integers beyond 2^24, so they are tried as they are first.
        let are_integers = values.is_plain() && !values.stored().dtype().is_float();
        if are_integers && decodes_to(decoder, values.stored(), values)? {
            return Ok(values.stored().clone());
        }
        if are_integers && decoder.storage.combination.is_some() {
            let exact = undo_channel_keys(decoder, values.stored().clone(), None)?;
            if decodes_to(decoder, &exact, values)? {
                return Ok(exact);
            }
        }
        if decodes_to(decoder, &stored, values)? {
            return Ok(stored);
        }
        let mut cause = "these values would not be read back as they are".to_owned();
        if let Ok(Some(mismatch)) = self.first_mismatch(&stored, values, 0.0) {
            cause = format!("{cause}: {mismatch}");
        }
        let help = "they lie outside the task's range, encoding or label map, or equal its \
                    invalid value; save them through a plainer task, or save predictions with \
                    `evaluate::Writer`";
        Err(Error::new(ErrorKind::Unsupported, cause).with_help(help))
    }

    /// The kind's `encode` comes first here, since it may narrow to f32 what the units give in f64.
    fn in_stored_units(&self, values: &Values) -> Result<Array> {
        let kind = self.decoder.representation;
        if self.decoder.is_pose() {
            let factor = self.decoder.storage.units.translation_scale().recip();
            return kind.encode(&values.with_translation_scaled(factor)?);
        }
        undo_units(self.decoder, kind.encode(values)?)
    }

    /// An array that decodes to exactly `followed`, which is what has become of `source`.
    fn exactly_like(&self, source: &Array, followed: &Values) -> Result<Array> {
        let decoder = self.decoder;
        // A camera that is marked as unknown stays so.
        if decodes_to(decoder, source, followed)? {
            return Ok(source.clone());
        }
        if decoder.representation.geometry().is_camera() {
            let exact = Array::new(followed.to_f64()?, followed.shape())?;
            for form in forms_of_camera(undo_units(decoder, exact)?)? {
                if let Ok(array) = undo_channel_keys(decoder, form, None)
                    && decodes_to(decoder, &array, followed)?
                {
                    return Ok(array);
                }
            }
        }
        let reason = "its new values would not be read back through its settings and `encode`";
        let encoded = self.exactly(followed);
        encoded.map_err(|error| cannot_store(reason).with_source(error))
    }

    fn nearest(&self, codebook: &Codebook, values: &Values) -> Result<Array> {
        let kind = self.decoder.representation;
        let dtype = codebook.form.dtype;
        if kind.has_ids() {
            return kind.encode(values)?.cast(dtype, Overflow::Clamp);
        }
        let array = match &codebook.labels {
            Some(table) => table.encode(values)?,
            None => NearestQuantizer::new(self.decoder, dtype, values).encode()?,
        };
        codebook.form.with_file_channels(self.decoder, array)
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
