//! Pictures as images: laying labels over a photo, scaling, encoding, and thinning large values.
//!
//! Colouring takes many passes over every pixel, so a large image loses rows and columns first.
//! Pixels are chosen and never averaged, so labels, holes and flow keep their meaning.

use std::io::Cursor;

use candle_core::Tensor;
use image::imageops::{self, FilterType};
use image::{ImageFormat, Rgb, RgbImage};

use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::geometry::{Size, evenly_spaced};
use crate::task::values::{IGNORED, Values};
use crate::wording;

/// Enlarging by less than this would only repeat a few rows and columns, which looks like a fault.
const SMALLEST_ZOOM: f64 = 1.1;

/// Two images have the same proportions if those differ by less than this share, as rounding does.
const PROPORTION_TOLERANCE: f64 = 0.01;

/// The picture of one frame of a task.
pub(crate) struct Drawing {
    pub image: RgbImage,
    /// The size of the frame before it was thinned, if the picture shows it pixel for pixel.
    size: Option<Size>,
    /// For each pixel of labels, whether it is ignored.
    ignored: Vec<bool>,
}

impl Drawing {
    /// `picture` shows `values`, which were thinned from an image of `size` if they are an image.
    pub(in crate::task) fn new(
        picture: &Array,
        values: &Values,
        size: Option<Size>,
    ) -> Result<Self> {
        let image = to_image(picture)?;
        let size = size.filter(|_| values.shape().starts_with(&picture.shape()[..2]));
        let mut ignored = Vec::new();
        if !values.are_numbers() {
            ignored.extend(values.to_labels()?.into_iter().map(|it| it == IGNORED));
        }
        Ok(Self {
            image,
            size,
            ignored,
        })
    }

    /// A picture that shows no values pixel for pixel.
    pub fn of_image(image: RgbImage) -> Self {
        Self {
            image,
            size: None,
            ignored: Vec::new(),
        }
    }

    /// Whether each pixel of the picture stands for the pixel of the values at its place.
    pub(super) fn is_pixelwise(&self) -> bool {
        self.size.is_some()
    }

    /// These labels mixed half and half with a photo, which is bare where they are ignored. `None`
    /// if the two have different proportions.
    pub fn over(&self, photo: &Self) -> Option<RgbImage> {
        let proportion = |size: Size| size.width as f64 / size.height as f64;
        let ratio = proportion(self.size?) / proportion(photo.size?);
        if (ratio - 1.0).abs() > PROPORTION_TOLERANCE {
            return None;
        }
        let width = self.image.width().max(photo.image.width());
        let height = self.image.height().max(photo.image.height());
        let nearest = |image: &RgbImage, x: u32, y: u32| {
            let along = |place: u32, from: u32, to: u32| {
                ((2 * u64::from(place) + 1) * u64::from(to) / (2 * u64::from(from))) as u32
            };
            let x = along(x, width, image.width());
            (x, along(y, height, image.height()))
        };
        Some(RgbImage::from_fn(width, height, |x, y| {
            let below = photo.image[nearest(&photo.image, x, y)];
            let (x, y) = nearest(&self.image, x, y);
            if self.ignored.get((y * self.image.width() + x) as usize) == Some(&true) {
                return below;
            }
            let above = self.image[(x, y)];
            Rgb([0, 1, 2].map(|channel| below[channel].midpoint(above[channel])))
        }))
    }
}

/// The image in an `(H, W, 3)` array of u8.
pub(super) fn to_image(picture: &Array) -> Result<RgbImage> {
    if let &[height, width, 3] = picture.shape()
        && picture.dtype() == Dtype::U8
        && !picture.is_empty()
        && let Some(image) = RgbImage::from_raw(width as u32, height as u32, picture.to_vec()?)
    {
        return Ok(image);
    }
    Err(Error::shape(format!(
        "a picture is uint8 (H, W, 3), not {} {}",
        picture.dtype(),
        wording::shape(picture.shape())
    )))
}

/// The image scaled to fit a square. Enlarging repeats pixels, so that they can be told apart.
///
/// Shrinking blends pixels unless the image `has_scale`, on which no blend would be found: sparse
/// depth would fade into the black of its holes.
pub(crate) fn fit_to_square(image: RgbImage, side: u32, has_scale: bool) -> RgbImage {
    let zoom = f64::from(side) / f64::from(image.width().max(image.height()));
    if (1.0..SMALLEST_ZOOM).contains(&zoom) {
        return image;
    }
    let zoomed = |length: u32| ((f64::from(length) * zoom).round() as u32).max(1);
    let filter = if zoom > 1.0 || has_scale {
        FilterType::Nearest
    } else {
        FilterType::Triangle
    };
    imageops::resize(
        &image,
        zoomed(image.width()),
        zoomed(image.height()),
        filter,
    )
}

/// The bytes of a PNG file.
pub(crate) fn encode_png(image: &RgbImage) -> Result<Vec<u8>> {
    let mut png = Cursor::new(Vec::new());
    image
        .write_to(&mut png, ImageFormat::Png)
        .map_err(Error::config)?;
    Ok(png.into_inner())
}

/// How many rows and columns are kept for each one of the picture. Scaling the coloured image
/// averages them, which keeps fine patterns from turning into noise.
const OVERSAMPLING: usize = 3;

/// The rows and columns that are kept.
struct KeptLines {
    rows: Vec<u32>,
    columns: Vec<u32>,
}

impl KeptLines {
    /// Those for a picture whose longer side is `side`, unless the image is small already.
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
    let Some(kept) = KeptLines::new(image.dim(row_axis)?, image.dim(column_axis)?, side) else {
        return Ok(image.clone());
    };
    let rows = Tensor::new(kept.rows, image.device())?;
    let columns = Tensor::new(kept.columns, image.device())?;
    let kept_rows = image.contiguous()?.index_select(&rows, row_axis)?;
    Ok(kept_rows.index_select(&columns, column_axis)?)
}

/// Enough of an image for a picture whose longer side is `side`.
///
/// The result may be plain numbers, which the task has to conform before it draws them.
pub(crate) fn thin_values(image: &Values, side: u32) -> Result<Values> {
    let [height, width] = image.size()?;
    let Some(kept) = KeptLines::new(height, width, side) else {
        return Ok(image.clone());
    };
    let channels = image.channels();
    let mut numbers = Vec::<f32>::with_capacity(kept.rows.len() * kept.columns.len() * channels);
    let mut whole_row = vec![0.0; width * channels];
    for &row in &kept.rows {
        image.read(row as usize * width * channels, &mut whole_row);
        for &column in &kept.columns {
            numbers.extend_from_slice(&whole_row[column as usize * channels..][..channels]);
        }
    }

    let mut shape = vec![kept.rows.len(), kept.columns.len()];
    shape.extend_from_slice(&image.shape()[2..]);
    let thinned = Values::new(numbers, shape)?;
    if image.are_labels() {
        return Values::new(thinned.to_labels()?, thinned.shape());
    }
    Ok(thinned)
}
