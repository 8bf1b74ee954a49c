//! Storing a resized image in the dtype, units and encoding that the source's pixels had.

use super::steps::{
    BLENDING_ERROR, OutOfRange, Quantizer, decodes_to, neighbour, quantize, round, step, undo_units,
};
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::{Size, nearest_source};
use crate::runtime::memory::zeroed;
use crate::task::Decoder;
use crate::task::values::Values;

/// The advice for a task that cannot be stored resized.
pub(crate) const RESIZE_LATER: &str = "pack without --resize, and add a `resize` to the transforms";

pub(super) fn cannot_store(reason: &str) -> Error {
    let cause = format!("it cannot be stored resized: {reason}");
    Error::new(ErrorKind::Unsupported, cause).with_help(RESIZE_LATER)
}

/// For each pixel of a resized image, the source's pixel under its centre.
pub(crate) struct NearestPixels {
    from: Size,
    to: Size,
    /// Indices in row-major order.
    sources: Vec<usize>,
}

impl NearestPixels {
    pub fn new(from: Size, to: Size) -> Result<Self> {
        let mut sources = zeroed(to.pixels())?;
        for (y, row) in sources.chunks_exact_mut(to.width).enumerate() {
            let row_start = nearest_source(y, from.height, to.height) * from.width;
            for (x, source) in row.iter_mut().enumerate() {
                *source = row_start + nearest_source(x, from.width, to.width);
            }
        }
        Ok(Self { from, to, sources })
    }

    /// The elements of the resized image, from those of the source.
    pub fn pick<T: bytemuck::Pod>(&self, elements: &[T]) -> Result<Vec<T>> {
        let per_pixel = elements.len() / self.from.pixels();
        let mut picked = zeroed(self.sources.len() * per_pixel)?;
        for (pixel, source) in picked.chunks_exact_mut(per_pixel).zip(&self.sources) {
            pixel.copy_from_slice(&elements[source * per_pixel..][..per_pixel]);
        }
        Ok(picked)
    }

    /// The shape that an array of the source's pixels has once it is resized.
    fn shape_of(&self, stored: &Array) -> Result<Vec<usize>> {
        if Size::of_shape(stored.shape()) != Some(self.from) {
            return Err(cannot_store("its `decode` changes the height or width"));
        }
        Ok([&[self.to.height, self.to.width], &stored.shape()[2..]].concat())
    }

    /// The nearest pixels of `stored` as they are, so that they keep their marks and colours.
    pub fn pick_stored(&self, decoder: Decoder<'_>, stored: &Array) -> Result<Array> {
        let shape = self.shape_of(stored)?;
        decoder.limits().array_size(&shape, stored.dtype().size())?;
        let resized = Array::from_bytes(stored.dtype(), shape, self.pick(stored.bytes())?.into())?;

        // A kind may decode a pixel by its place or its neighbours, or take a shape for another.
        let values = decoder.decode(stored.clone())?;
        let shape = self.shape_of(values.stored())?;
        let wanted = Values::new(self.pick(&values.to_f32()?)?, shape)?;
        if !decodes_to(decoder, &resized, &wanted)? {
            return Err(cannot_store(
                "its nearest stored pixels decode to other values",
            ));
        }
        Ok(resized)
    }
}

/// Rounds one blended image, by the source's pixels at each stage of decoding.
pub(super) struct SourceQuantizer<'a> {
    decoder: Decoder<'a>,
    nearest: NearestPixels,
    /// The dtype of the file.
    dtype: Dtype,
    /// The source after `select` and `combine`.
    channels: Array,
    /// The source after the kind's `decode`.
    raw: Values,
    source: &'a Values,
    resized: &'a Values,
}

impl<'a> SourceQuantizer<'a> {
    /// `source` are the values of `stored`.
    pub fn new(
        decoder: Decoder<'a>,
        stored: &Array,
        source: &'a Values,
        resized: &'a Values,
    ) -> Result<Self> {
        let nearest = NearestPixels::new(source.image_size()?, resized.image_size()?)?;
        // The numbers are worked on in f64.
        let shape = nearest.shape_of(stored)?;
        decoder.limits().array_size(&shape, size_of::<f64>())?;
        let channels = decoder.apply_channel_keys(stored.clone())?;
        Ok(Self {
            decoder,
            nearest,
            dtype: stored.dtype(),
            raw: decode_raw(decoder, channels.clone())?,
            channels,
            source,
            resized,
        })
    }

    /// An array that decodes to the resized values, but for rounding.
    pub fn encode(&self) -> Result<Array> {
        let wanted = self.resized.to_f32()?;
        self.check_clip(&wanted)?;
        let shape = self.nearest.shape_of(self.raw.stored())?;
        quantize(self, self.raw_numbers_of(self.resized)?, &shape, &wanted)
    }

    /// Lengths in pixels change with the size, and would be clipped again when they are read.
    fn check_clip(&self, values: &[f32]) -> Result<()> {
        let Some([low, high]) = self.decoder.storage.units.clip else {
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

    fn raw_dtype(&self) -> Dtype {
        self.raw.stored().dtype()
    }

    fn raw_numbers_of(&self, values: &Values) -> Result<Vec<f64>> {
        undo_units(self.decoder, values.to_array()?)?.to_vec()
    }

    /// Whether `encoded` decodes to `raw`, to within what one step of its numbers changes.
    fn decodes_near(&self, encoded: &Array, raw: &Array) -> Result<bool> {
        let found = decode_raw(self.decoder, encoded.clone())?;
        if found.shape() != raw.shape() {
            return Ok(false);
        }
        let found = found.to_f64()?;
        let next = decode_raw(self.decoder, one_step_up(encoded)?)?.to_f64()?;
        let changes = found.iter().zip(next).map(|(a, b)| (a - b).abs());
        let tolerance = changes.filter(|it| it.is_finite()).fold(0.0, f64::max);
        let is_near = |(found, wanted): (f64, f64)| {
            let both_lack_data = !found.is_finite() && !wanted.is_finite();
            both_lack_data || (found - wanted).abs() <= tolerance + BLENDING_ERROR * wanted.abs()
        };
        Ok(found.into_iter().zip(raw.to_vec()?).all(is_near))
    }
}

impl Quantizer for SourceQuantizer<'_> {
    fn decoder(&self) -> Decoder<'_> {
        self.decoder
    }

    fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// Each number without data gets the mark that the source has there.
    fn mark_holes(&self, numbers: &mut [f64]) -> Result<()> {
        if numbers.iter().all(|number| number.is_finite()) {
            return Ok(());
        }
        let channels = self.source.channels();
        let raw = self.raw.to_f64()?;
        let known = self.raw_numbers_of(self.source)?;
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

    fn undo_kind(&self, numbers: Vec<f64>, shape: &[usize]) -> Result<Array> {
        let refuse = OutOfRange::Refuse(cannot_store);
        let raw = round(numbers, shape, self.raw_dtype(), refuse)?;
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
        let encoded = round(encoded.to_vec()?, encoded.shape(), dtype, refuse)?;
        if !self.decodes_near(&encoded, &raw).unwrap_or(false) {
            let reason = "its encoding cannot hold its new values, or its kind has no `encode` \
                          that undoes its `decode`";
            return Err(cannot_store(reason));
        }
        Ok(encoded)
    }

    fn beside(&self, exact: f64, direction: f64) -> f64 {
        neighbour(exact, direction, self.raw_dtype())
    }

    fn refuse_weights(&self) -> Error {
        cannot_store("its \"combine\" cannot give some of its new values")
    }

    fn refuse_lost_pixel(&self, _: usize) -> Error {
        cannot_store("some of its new values are outside its \"valid_range\" or its dtype")
    }
}

/// What the kind makes of an image's channels, before any units, as a plain array.
fn decode_raw(decoder: Decoder<'_>, channels: Array) -> Result<Values> {
    let raw = decoder.conform(decoder.representation.decode(channels)?)?;
    if raw.is_plain() {
        return Ok(raw);
    }
    Values::new(raw.to_f64()?, raw.shape())
}

/// Each number of `array` one step higher, where its dtype has room for that.
fn one_step_up(array: &Array) -> Result<Array> {
    let mut numbers = array.to_vec::<f64>()?;
    for number in &mut numbers {
        *number += step(*number, array.dtype());
    }
    Array::new(numbers, array.shape())?.cast(array.dtype(), Overflow::Clamp)
}
