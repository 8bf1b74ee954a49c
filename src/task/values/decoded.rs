//! One task's data for one sample.

use super::units::{Float, Units};
use crate::array::{Array, Dtype, Element};
use crate::error::{Error, Result};
use crate::runtime::memory::zeroed;
use crate::runtime::simd::vectorized;
use crate::wording;

/// The label of a pixel that is outside the loss. candle's `gather` skips it.
pub const IGNORED: u32 = u32::MAX;

/// A direction shorter than this is a mark for no data.
const SHORTEST_DIRECTION: f32 = 0.5;

/// One task's data for one sample, in its true units and before normalization. Cloning it is cheap.
///
/// An image is `(H, W, channels)` with NaN for no data, and labels are `(H, W)` with [`IGNORED`].
#[derive(Clone, Debug)]
pub struct Values {
    array: Array,
    meaning: Meaning,
}

#[derive(Clone, Debug)]
enum Meaning {
    Numbers {
        channels: usize,
        units: Option<Units>,
        directions: bool,
    },
    /// u8, where anything from `classes` up is ignored, or u32 with [`IGNORED`].
    Labels { classes: u32 },
    /// f32 with a channel per class, all NaN where ignored.
    Scores,
}

/// The elements as they are, which keep their dtype until they are read.
impl From<Array> for Values {
    fn from(array: Array) -> Self {
        let channels = if let [_, _, channels] = *array.shape() {
            channels
        } else {
            1
        };
        Self {
            array,
            meaning: Meaning::Numbers {
                channels,
                units: None,
                directions: false,
            },
        }
    }
}

impl Values {
    /// Numbers, or the class indices of a task that has classes, in row-major order.
    pub fn new<T: Element>(elements: Vec<T>, shape: impl Into<Vec<usize>>) -> Result<Self> {
        Array::new(elements, shape).map(Self::from)
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.array.shape()
    }

    /// The height and width, or an error if there are not two axes.
    pub fn size(&self) -> Result<[usize; 2]> {
        let not_an_image = || {
            Error::shape(format!(
                "expected an image, but the shape is {}",
                wording::shape(self.shape())
            ))
        };
        self.shape().first_chunk().copied().ok_or_else(not_an_image)
    }

    /// The values in row-major order. Ignored labels are NaN.
    pub fn to_f32(&self) -> Result<Vec<f32>> {
        let mut values = zeroed(self.array.len())?;
        values
            .chunks_mut(self.run())
            .enumerate()
            .for_each(|(index, run)| self.read(index * self.run(), run));
        Ok(values)
    }

    /// The class of each pixel in row-major order, or [`IGNORED`]. Of scores, it is the first highest.
    pub fn to_labels(&self) -> Result<Vec<u32>> {
        match self.meaning {
            Meaning::Scores => Ok(self
                .to_f32()?
                .chunks_exact(self.channels())
                .map(best_class)
                .collect()),
            Meaning::Labels { .. } => {
                let mut labels = zeroed(self.array.len())?;
                self.read_labels(0, &mut labels);
                Ok(labels)
            }
            Meaning::Numbers { .. } => Ok(self
                .to_f32()?
                .into_iter()
                .map(|x| if x >= 0.0 { x as u32 } else { IGNORED })
                .collect()),
        }
    }

    pub(crate) fn labels(array: Array, classes: usize) -> Self {
        Self {
            array,
            meaning: Meaning::Labels {
                classes: classes as u32,
            },
        }
    }

    pub(super) fn scores(array: Array) -> Self {
        Self {
            array,
            meaning: Meaning::Scores,
        }
    }

    /// The same numbers, to be read through `units`. Directions that are too short are read as NaN.
    pub(crate) fn in_units(self, channels: usize, units: &Units, directions: bool) -> Result<Self> {
        let array = if self.is_plain() {
            self.array
        } else {
            self.to_array()?
        };
        let units = if units.is_plain() {
            None
        } else {
            Some(units.for_dtype(array.dtype())?)
        };
        Ok(Self {
            array,
            meaning: Meaning::Numbers {
                channels,
                units,
                directions,
            },
        })
    }

    pub(crate) fn reshape(self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        Ok(Self {
            array: self.array.reshape(shape)?,
            meaning: self.meaning,
        })
    }

    /// The array as it is stored.
    pub(crate) fn stored(&self) -> &Array {
        &self.array
    }

    /// u32 for labels, and otherwise f32.
    pub(crate) fn to_array(&self) -> Result<Array> {
        if self.are_labels() {
            Array::new(self.to_labels()?, self.shape())
        } else {
            Array::new(self.to_f32()?, self.shape())
        }
    }

    pub(crate) fn are_labels(&self) -> bool {
        matches!(self.meaning, Meaning::Labels { .. })
    }

    /// Whether these are checked labels or scores of this many classes.
    pub(crate) fn are_labels_of(&self, count: usize) -> bool {
        match self.meaning {
            Meaning::Numbers { .. } => false,
            Meaning::Labels { classes } => classes as usize == count,
            Meaning::Scores => self.channels() == count,
        }
    }

    pub(crate) fn are_numbers(&self) -> bool {
        matches!(self.meaning, Meaning::Numbers { .. })
    }

    /// Whether the values are the stored numbers, except that short directions are NaN.
    pub(crate) fn has_stored_units(&self) -> bool {
        !matches!(self.meaning, Meaning::Numbers { units: Some(_), .. })
    }

    /// Whether the values are the stored numbers.
    pub(crate) fn is_plain(&self) -> bool {
        matches!(
            self.meaning,
            Meaning::Numbers {
                units: None,
                directions: false,
                ..
            }
        )
    }

    /// Elements per pixel.
    pub(crate) fn channels(&self) -> usize {
        match self.meaning {
            Meaning::Numbers { channels, .. } => channels.max(1),
            Meaning::Labels { .. } => 1,
            Meaning::Scores => self.shape()[2],
        }
    }

    /// A number of elements that is whole pixels and stays in the first-level cache.
    pub(crate) fn run(&self) -> usize {
        self.channels() * (4096 / self.channels()).max(1).next_multiple_of(8)
    }

    /// Full brightness, if these are colours. Where the dtype does not tell, it is the usual scale that fits them.
    pub(crate) fn white(&self) -> Result<f32> {
        let units = if let Meaning::Numbers { units, .. } = &self.meaning {
            units.clone()
        } else {
            None
        };
        match units.unwrap_or_default().white(self.array.dtype()) {
            Some(white) => Ok(white),
            None => {
                let brightest = self
                    .to_f32()?
                    .into_iter()
                    .filter(|value| value.is_finite())
                    .fold(0.0, f32::max);
                Ok([1.0, 255.0]
                    .into_iter()
                    .find(|white| brightest <= 1.5 * white)
                    .unwrap_or(65535.0))
            }
        }
    }

    /// The values of the whole pixels from element `start` on.
    pub(crate) fn read<T: Float>(&self, start: usize, out: &mut [T]) {
        match &self.meaning {
            Meaning::Numbers {
                units: Some(units),
                channels,
                ..
            } => {
                // In f64, so that each value is rounded once and the statistics see the same ranges as the samples.
                let mut exact = vec![0.0; out.len()];
                self.array.read(start, &mut exact);
                units.apply(&mut exact, *channels);
                crate::array::cast_into(Dtype::F64, bytemuck::cast_slice(&exact), out);
            }
            _ => self.array.read(start, out),
        }
        match self.meaning {
            Meaning::Numbers {
                directions: true,
                channels,
                ..
            } => void_short_directions(out, channels),
            Meaning::Labels { classes } => out
                .iter_mut()
                .filter(|label| (**label).into() >= f64::from(classes))
                .for_each(|label| *label = T::NAN),
            _ => {}
        }
    }

    /// The labels from pixel `start` on.
    pub(crate) fn read_labels(&self, start: usize, out: &mut [u32]) {
        let Meaning::Labels { classes } = self.meaning else {
            unreachable!("only labels are read as labels")
        };
        if self.array.dtype() == Dtype::U8 {
            let stored = &self.array.bytes()[start..start + out.len()];
            vectorized!(for (out, &label) in out.iter_mut().zip(stored) {
                *out = if u32::from(label) < classes {
                    label.into()
                } else {
                    IGNORED
                };
            });
        } else {
            self.array.read(start, out);
        }
    }
}

fn void_short_directions<T: Float>(row: &mut [T], channels: usize) {
    #[inline(always)]
    fn is_short<T: Float>(pixel: &[T]) -> bool {
        let mut squares = 0.0;
        for x in pixel {
            squares += x.single() * x.single();
        }
        squares < SHORTEST_DIRECTION * SHORTEST_DIRECTION
    }
    // Looking is vectorized and storing is not, and most rows have nothing to store.
    let pixels = &*row;
    let short = vectorized!(channels => {
        let mut short = 0;
        for pixel in pixels.chunks_exact(channels) {
            short |= u32::from(is_short(pixel));
        }
        short
    });
    if short != 0 {
        vectorized!(channels => for pixel in row.chunks_exact_mut(channels) {
            if is_short(pixel) {
                pixel.fill(T::NAN);
            }
        });
    }
}

/// The first class with the highest score, unless the scores are all zero or not all finite.
pub(super) fn best_class(scores: &[f32]) -> u32 {
    if scores.iter().any(|score| !score.is_finite()) || scores.iter().all(|&score| score == 0.0) {
        return IGNORED;
    }
    (0..scores.len()).fold(0, |best, class| {
        if scores[class] > scores[best] {
            class
        } else {
            best
        }
    }) as u32
}
