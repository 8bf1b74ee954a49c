//! Leaving out rows and columns of a large image, before it is coloured for a small picture.
//!
//! Colouring takes many passes over every pixel. Pixels are chosen and never averaged, so labels,
//! holes and flow keep their meaning.

use candle_core::Tensor;

use crate::error::Result;
use crate::geometry::evenly_spaced;
use crate::task::values::Values;

/// How many rows and columns are kept for each one of the picture. Scaling the coloured image
/// averages them, which keeps fine patterns from turning into noise.
const OVERSAMPLING: usize = 3;

/// The rows and columns that are kept.
struct Grid {
    rows: Vec<u32>,
    columns: Vec<u32>,
}

impl Grid {
    /// The grid for a picture whose longer side is `side`, unless the image is small already.
    fn new(height: usize, width: usize, side: u32) -> Option<Self> {
        let step = height.max(width) as f64 / (OVERSAMPLING * side as usize) as f64;
        (step > 1.0).then(|| Self {
            rows: kept_lines(height, step),
            columns: kept_lines(width, step),
        })
    }
}

/// The middle of each of the equal parts, about `step` long, that make up `0..length`.
fn kept_lines(length: usize, step: f64) -> Vec<u32> {
    let parts = ((length as f64 / step).round() as usize).max(1);
    evenly_spaced(length, parts)
        .map(|line| line as u32)
        .collect()
}

/// Enough of an image for a picture whose longer side is `side`. Its columns are the axis after
/// `row_axis`.
pub(crate) fn thin_tensor(image: &Tensor, row_axis: usize, side: u32) -> Result<Tensor> {
    let column_axis = row_axis + 1;
    let Some(grid) = Grid::new(image.dim(row_axis)?, image.dim(column_axis)?, side) else {
        return Ok(image.clone());
    };
    let rows = Tensor::new(grid.rows, image.device())?;
    let columns = Tensor::new(grid.columns, image.device())?;
    let kept_rows = image.contiguous()?.index_select(&rows, row_axis)?;
    Ok(kept_rows.index_select(&columns, column_axis)?)
}

/// Enough of an image for a picture whose longer side is `side`.
///
/// The result may be plain numbers, which the task has to conform before it draws them.
pub(crate) fn thin_values(image: &Values, side: u32) -> Result<Values> {
    let [height, width] = image.size()?;
    let Some(grid) = Grid::new(height, width, side) else {
        return Ok(image.clone());
    };
    let channels = image.channels();
    let mut numbers = Vec::<f32>::with_capacity(grid.rows.len() * grid.columns.len() * channels);
    let mut whole_row = vec![0.0; width * channels];
    for &row in &grid.rows {
        image.read(row as usize * width * channels, &mut whole_row);
        for &column in &grid.columns {
            numbers.extend_from_slice(&whole_row[column as usize * channels..][..channels]);
        }
    }

    let mut shape = vec![grid.rows.len(), grid.columns.len()];
    shape.extend_from_slice(&image.shape()[2..]);
    let thinned = Values::new(numbers, shape)?;
    if image.are_labels() {
        return Values::new(thinned.to_labels()?, thinned.shape());
    }
    Ok(thinned)
}
