//! A titled grid of pictures.

use std::io::Cursor;
use std::path::Path;

use candle_core::Tensor;
use image::imageops::{self, FilterType};
use image::{ImageFormat, Rgb, RgbImage};

use super::lettering::{self, INK, LINE_HEIGHT, PAPER};
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::io::output;
use crate::limits::Limits;
use crate::wording;

const CELL: u32 = 320;
const GAP: u32 = 8;
const FAINT: Rgb<u8> = Rgb([150, 154, 164]);

/// A titled grid of pictures from [`Task::plot_fn`](crate::Task::plot_fn), with named rows and columns.
///
/// ```
/// use candle_multitask::{MultiTaskReader, Sheet};
///
/// let reader = MultiTaskReader::open("data/scene")?;
/// let sample = reader.get(0)?;
/// let mut sheet = Sheet::new("Depth", ["truth", "prediction"]);
/// sheet.add_row(sample.id(), [Some(reader.task("depth")?.plot_fn(&sample["depth"])?), None])?;
/// # let folder = tempfile::tempdir()?;
/// sheet.save(folder.path().join("depth.png"))?;
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sheet {
    title: String,
    columns: Vec<String>,
    rows: Vec<(String, Vec<Option<RgbImage>>)>,
}

pub(crate) fn to_image(picture: &Array) -> Result<RgbImage> {
    let image = match (picture.dtype(), picture.shape()) {
        (Dtype::U8, &[height, width, 3]) if !picture.is_empty() => {
            RgbImage::from_raw(width as u32, height as u32, picture.to_vec()?)
        }
        _ => None,
    };
    let found = format!("{} {}", picture.dtype(), wording::shape(picture.shape()));
    image.ok_or_else(|| Error::shape(format!("a picture is uint8 (H, W, 3), not {found}")))
}

/// Scaled to fit a square. Enlarging repeats pixels, so that they can be told apart.
pub(crate) fn fitted(image: RgbImage, side: u32) -> RgbImage {
    let zoom = f64::from(side) / f64::from(image.width().max(image.height()));
    if (1.0..1.1).contains(&zoom) {
        return image;
    }
    let [width, height] = [image.width(), image.height()]
        .map(|length| ((f64::from(length) * zoom).round() as u32).max(1));
    imageops::resize(
        &image,
        width,
        height,
        if zoom > 1.0 {
            FilterType::Nearest
        } else {
            FilterType::Triangle
        },
    )
}

impl Sheet {
    /// A sheet with no rows yet.
    pub fn new(
        title: impl Into<String>,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            title: title.into(),
            columns: columns.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
        }
    }

    /// Adds a row with an `(H, W, 3)` u8 picture, or none, for each column.
    pub fn add_row(
        &mut self,
        name: impl Into<String>,
        pictures: impl IntoIterator<Item = Option<Tensor>>,
    ) -> Result<()> {
        let cell = |picture: Tensor| Ok(fitted(to_image(&Array::from_tensor(&picture)?)?, CELL));
        let cells = pictures
            .into_iter()
            .map(|picture| picture.map(cell).transpose())
            .collect::<Result<Vec<_>>>()?;
        if cells.len() != self.columns.len() {
            return Err(Error::shape(format!(
                "a row has {} pictures, but the sheet has {} columns",
                cells.len(),
                self.columns.len()
            )));
        }
        let cell = CELL as usize;
        Limits::default()
            .array_size(&[self.rows.len() + 1, cells.len(), cell, cell], 3)
            .map_err(|error| error.with_help("draw fewer rows"))?;
        self.rows.push((name.into(), cells));
        Ok(())
    }

    /// Writes the sheet as a PNG, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut png = Cursor::new(Vec::new());
        self.render()
            .write_to(&mut png, ImageFormat::Png)
            .map_err(Error::config)?;
        output::write(path.as_ref(), png.get_ref())
    }

    fn render(&self) -> RgbImage {
        let line = LINE_HEIGHT + GAP / 2;
        let height_of = |cells: &[Option<RgbImage>]| {
            line + cells
                .iter()
                .flatten()
                .map(RgbImage::height)
                .fold(line, u32::max)
                + GAP
        };
        let left = |column: usize| GAP + column as u32 * (CELL + GAP);
        let (width, mut top) = (left(self.columns.len().max(1)), 2 * (GAP + line));
        let mut sheet = RgbImage::from_pixel(
            width,
            top + self.rows.iter().map(|row| height_of(&row.1)).sum::<u32>(),
            PAPER,
        );
        lettering::write(&mut sheet, &self.title, [GAP, GAP], width - 2 * GAP, INK);
        for (column, name) in self.columns.iter().enumerate() {
            lettering::write(&mut sheet, name, [left(column), top - line], CELL, INK);
        }
        for (name, cells) in &self.rows {
            lettering::write(&mut sheet, name, [GAP, top], width - 2 * GAP, FAINT);
            for (column, cell) in cells.iter().enumerate() {
                match cell {
                    Some(cell) => imageops::replace(
                        &mut sheet,
                        cell,
                        left(column).into(),
                        (top + line).into(),
                    ),
                    None => lettering::write(
                        &mut sheet,
                        "(none)",
                        [left(column), top + line],
                        CELL,
                        FAINT,
                    ),
                }
            }
            top += height_of(cells);
        }
        sheet
    }
}
