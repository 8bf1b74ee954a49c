//! Resizing without blending, which works on pixels in any stored form.

use super::cannot_store;
use crate::array::Array;
use crate::error::Result;
use crate::geometry::{Size, nearest_source};
use crate::runtime::memory::zeroed;
use crate::task::Decoder;
use crate::task::values::Values;

/// For each pixel of a resized image, the source's pixel under its centre.
pub(crate) struct NearestPixels {
    from: Size,
    pub(super) to: Size,
    /// Indices in row-major order.
    pub(super) sources: Vec<usize>,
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
    pub(super) fn shape_of(&self, stored: &Array) -> Result<Vec<usize>> {
        if Size::of_shape(stored.shape()) != Some(self.from) {
            return Err(cannot_store("its `decode` changes the height or width"));
        }
        Ok([&[self.to.height, self.to.width], &stored.shape()[2..]].concat())
    }
}

impl Decoder<'_> {
    /// The nearest pixels of `stored` as they are, so that they keep their marks and colours.
    pub fn resize_unblended(&self, stored: &Array, nearest: &NearestPixels) -> Result<Array> {
        let shape = nearest.shape_of(stored)?;
        self.limits().array_size(&shape, stored.dtype().size())?;
        let resized =
            Array::from_bytes(stored.dtype(), shape, nearest.pick(stored.bytes())?.into())?;

        // A kind may decode a pixel by its place or its neighbours, or take a shape for another.
        let values = self.decode(stored.clone())?;
        let shape = nearest.shape_of(values.stored())?;
        let wanted = Values::new(nearest.pick(&values.to_f32()?)?, shape)?;
        if !self.decodes_to(&resized, &wanted)? {
            return Err(cannot_store(
                "its nearest stored pixels decode to other values",
            ));
        }
        Ok(resized)
    }
}
