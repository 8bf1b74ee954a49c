//! Storing blended values in the dtype, units and encoding that the source's pixels had.
//!
//! Decoding goes from the stored array through `select` and `combine`, then through the kind's
//! `decode` to *raw* numbers, and then through the units. This goes back the same way.

use super::precision::{one_step_up, rounded};
use super::{NearestPixels, cannot_store};
use crate::array::{Array, Dtype};
use crate::error::Result;
use crate::task::Decoder;
use crate::task::decoder::rounding::{BLENDING_ERROR, Rounded, neighbour};
use crate::task::values::Values;

/// The source's pixels at each stage of decoding.
struct Source<'a> {
    decoder: Decoder<'a>,
    nearest: &'a NearestPixels,
    /// The dtype of the file.
    dtype: Dtype,
    /// After `select` and `combine`.
    channels: Array,
    raw: Values,
}

impl Decoder<'_> {
    /// An array that decodes to `resized`, but for rounding. `values` are those of `stored`.
    pub fn encode_blended(
        &self,
        stored: &Array,
        values: &Values,
        resized: &Values,
        nearest: &NearestPixels,
    ) -> Result<Array> {
        let wanted = resized.to_f32()?;
        self.check_clip(&wanted)?;
        let source = Source::new(*self, stored, nearest)?;
        let mut numbers = source.raw_numbers_of(resized)?;
        source.mark_holes(&mut numbers, values)?;

        let beside = |exact, direction| neighbour(exact, direction, source.raw_dtype());
        let encode = |numbers| source.encode(numbers);
        match self.round_keeping_data(&numbers, &wanted, beside, encode)? {
            Rounded::Whole(array) => Ok(array),
            Rounded::Lost { .. } => Err(cannot_store(
                "some of its new values are outside its \"valid_range\" or its dtype",
            )),
        }
    }

    /// Lengths in pixels change with the size, and would be clipped again when they are read.
    fn check_clip(&self, values: &[f32]) -> Result<()> {
        let Some([low, high]) = self.storage.units.clip else {
            return Ok(());
        };
        let is_outside = |&value: &f32| {
            let value = f64::from(value);
            (value - value.clamp(low, high)).abs() > 10.0 * BLENDING_ERROR * value.abs()
        };
        if values.iter().any(is_outside) {
            return Err(cannot_store(
                "some of its new values are outside its \"clip\"",
            ));
        }
        Ok(())
    }
}

impl<'a> Source<'a> {
    fn new(decoder: Decoder<'a>, stored: &Array, nearest: &'a NearestPixels) -> Result<Self> {
        // The numbers are worked on in f64.
        let shape = nearest.shape_of(stored)?;
        decoder.limits().array_size(&shape, size_of::<f64>())?;
        let channels = decoder.apply_channel_keys(stored.clone())?;
        Ok(Self {
            decoder,
            nearest,
            dtype: stored.dtype(),
            raw: decoder.decode_raw(channels.clone())?,
            channels,
        })
    }

    fn raw_dtype(&self) -> Dtype {
        self.raw.stored().dtype()
    }

    /// The raw numbers of true values, which are not finite where there is no data.
    fn raw_numbers_of(&self, values: &Values) -> Result<Vec<f64>> {
        let units = self.decoder.units();
        units
            .invert(values.to_array()?, values.channels())?
            .to_vec()
    }

    /// Gives each number without data the mark that the source's `values` have there.
    fn mark_holes(&self, numbers: &mut [f64], values: &Values) -> Result<()> {
        if numbers.iter().all(|number| number.is_finite()) {
            return Ok(());
        }
        let channels = values.channels();
        let raw = self.raw.to_f64()?;
        let known = self.raw_numbers_of(values)?;
        let is_hole = |index: &usize| !known[*index].is_finite();
        let first_hole_in = |channel| (channel..known.len()).step_by(channels).find(is_hole);
        let first_holes: Vec<Option<usize>> = (0..channels).map(first_hole_in).collect();

        for (pixel, source) in numbers
            .chunks_exact_mut(channels)
            .zip(&self.nearest.sources)
        {
            for (channel, number) in pixel.iter_mut().enumerate() {
                let nearest = source * channels + channel;
                if number.is_finite() {
                    continue;
                }
                if is_hole(&nearest) {
                    *number = raw[nearest];
                } else if !self.raw_dtype().is_float() {
                    // In a kind without holes, a lack of data spreads. Integers have no NaN for it.
                    *number = raw[first_holes[channel].unwrap_or(nearest)];
                }
            }
        }
        Ok(())
    }

    /// The stored array of the resized image's raw numbers.
    fn encode(&self, numbers: Vec<f64>) -> Result<Array> {
        let storage = self.decoder.storage;
        let limits = self.decoder.limits();
        let is_image = true;
        let shape = self.nearest.shape_of(self.raw.stored())?;
        let mut array = self.encode_as_kind(rounded(numbers, &shape, self.raw_dtype())?)?;
        if let Some(combination) = &storage.combination {
            let shares = combination.shares_in(self.dtype, &array, limits)?;
            let reason = "its \"combine\" cannot give some of its new values";
            array = shares.ok_or_else(|| cannot_store(reason))?;
        }
        if let Some(selection) = &storage.selection {
            array = selection.invert(array, is_image, limits)?;
        }
        Ok(array)
    }

    /// Undoes the kind's `decode`.
    fn encode_as_kind(&self, raw: Array) -> Result<Array> {
        let dtype = self.channels.dtype();
        let shape = self.nearest.shape_of(&self.channels)?;
        if self.raw_dtype() == dtype && self.raw.stored().bytes() == self.channels.bytes() {
            return raw.reshape(shape);
        }
        let mut encoded = self.decoder.representation.encode(&raw.clone().into())?;
        // Greys that were repeated as colours are stored once again.
        let was_grey = self.channels.len() == self.raw.image_size()?.pixels();
        let pixels = self.nearest.to.pixels();
        if was_grey && encoded.len() == pixels * raw.shape()[2] {
            let first_channel = [(pixels, raw.shape()[2] as isize)];
            encoded = encoded.strided(0, &first_channel)?.reshape(shape)?;
        }
        let encoded = rounded(encoded.to_vec()?, encoded.shape(), dtype)?;
        if !self.decodes_near(&encoded, &raw).unwrap_or(false) {
            let reason = "its encoding cannot hold its new values, or its kind has no `encode` \
                          that undoes its `decode`";
            return Err(cannot_store(reason));
        }
        Ok(encoded)
    }

    /// Whether `encoded` decodes to `raw`, to within what one step of its numbers changes.
    fn decodes_near(&self, encoded: &Array, raw: &Array) -> Result<bool> {
        let found = self.decoder.decode_raw(encoded.clone())?;
        if found.shape() != raw.shape() {
            return Ok(false);
        }
        let found = found.to_f64()?;
        let next = self.decoder.decode_raw(one_step_up(encoded)?)?.to_f64()?;
        let changes = found.iter().zip(next).map(|(a, b)| (a - b).abs());
        let tolerance = changes.filter(|it| it.is_finite()).fold(0.0, f64::max);
        let is_near = |(found, wanted): (f64, f64)| {
            let both_lack_data = !found.is_finite() && !wanted.is_finite();
            both_lack_data || (found - wanted).abs() <= tolerance + BLENDING_ERROR * wanted.abs()
        };
        Ok(found.into_iter().zip(raw.to_vec()?).all(is_near))
    }
}

impl Decoder<'_> {
    /// What the kind makes of an image's channels, before any units, as a plain array.
    fn decode_raw(&self, channels: Array) -> Result<Values> {
        let raw = self.conform(self.representation.decode(channels)?)?;
        if raw.is_plain() {
            return Ok(raw);
        }
        Values::new(raw.to_f64()?, raw.shape())
    }
}
