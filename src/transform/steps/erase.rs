//! The step `erase`.

use std::ops::Range;

use serde::Serialize;

use super::range;
use crate::array::Area;
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::transform::kernel::{PixelOp, clamp_to_range, has_data};
use crate::transform::{Canvas, Params, Random, Step, StepInputs, Transform};

/// Every row is tested against every box.
const MOST_BOXES: usize = 1000;

/// Fills random boxes of a colour image with its mean colour, as if something hid them.
///
/// A box lies inside the image, and padding in it stays padding.
///
/// ```
/// use candle_multitask::transform::Erase;
///
/// let step = Erase::new([50, 99]).boxes([1, 2]);
/// ```
#[doc(alias = "RandomErasing")]
#[derive(Clone, Debug)]
#[must_use]
pub struct Erase {
    side: [usize; 2],
    boxes: [usize; 2],
}

impl Erase {
    /// One box, whose height and width are each drawn from `[low, high]`, with both ends included.
    pub fn new(side: [usize; 2]) -> Self {
        let boxes = [1, 1];
        Self { side, boxes }
    }

    /// The `[low, high]` that the number of boxes is drawn from, with both ends included.
    pub fn boxes(self, boxes: [usize; 2]) -> Self {
        Self { boxes, ..self }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        let step = Self::new(keys.required("side")?);
        let boxes = keys.optional("boxes")?.unwrap_or(step.boxes);
        Ok(step.boxes(boxes).into())
    }

    /// Where a box lies along an axis that is `length` pixels long.
    fn draw_extent(&self, length: usize, random: &mut Random) -> Range<usize> {
        let side = range::draw_whole(random, self.side).min(length);
        let start = random.below(length - side + 1);
        start..start + side
    }
}

#[derive(Serialize)]
struct EraseParams {
    /// Each is x0, y0, x1 and y1.
    boxes: Vec<[usize; 4]>,
}

impl Transform for Erase {
    fn name(&self) -> &str {
        "erase"
    }

    super::color_hooks!();

    fn validate(&self) -> Result<()> {
        let [shortest, longest] = self.side;
        if shortest == 0 || shortest > longest {
            return Err(Error::config(format!("\"side\" cannot be {:?}", self.side))
                .with_help("give [low, high], in pixels from 1 up"));
        }
        let [fewest, most] = self.boxes;
        if fewest > most || most > MOST_BOXES {
            let cause = format!("\"boxes\" cannot be {:?}", self.boxes);
            let help = format!("give [low, high], from 0 to {MOST_BOXES}");
            return Err(Error::config(cause).with_help(help));
        }
        Ok(())
    }

    fn make_params(&self, inputs: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        let [height, width] = inputs.size();
        let mut boxes = Vec::new();
        for _ in 0..range::draw_whole(random, self.boxes) {
            let columns = self.draw_extent(width, random);
            let rows = self.draw_extent(height, random);
            boxes.push([columns.start, rows.start, columns.end, rows.end]);
        }
        Ok(Params::new(EraseParams { boxes }))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let EraseParams { boxes } = params.get()?;
        if boxes.is_empty() {
            return Ok(());
        }
        let colors = canvas.color_range()?;
        let Some(values) = canvas.true_values()? else {
            return Ok(());
        };
        let mut color = mean_color(&values)?;
        clamp_to_range(colors, &mut color);
        let area_of = |&[left, top, right, bottom]: &[usize; 4]| Area {
            rows: top..bottom,
            columns: left..right,
        };
        let boxes = boxes.iter().map(area_of).collect();
        canvas.apply(PixelOp::Erase { boxes, color });
        Ok(())
    }
}

/// Padding does not count.
fn mean_color(values: &Values) -> Result<[f32; 3]> {
    let mut sums = [0.0; 3];
    let mut count = 0u64;
    for &pixel in values.to_f32()?.as_chunks().0 {
        if has_data(pixel) {
            for (sum, value) in sums.iter_mut().zip(pixel) {
                *sum += f64::from(value);
            }
            count += 1;
        }
    }
    Ok(sums.map(|sum| (sum / count as f64) as f32))
}
