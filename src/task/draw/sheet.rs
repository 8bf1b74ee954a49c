//! A titled grid of pictures.

use std::path::Path;

use candle_core::Tensor;
use image::{RgbImage, imageops};

use super::legend::Legend;
use super::lettering::{FAINT_INK, INK, LINE_HEIGHT, PAPER, TextBox};
use super::picture::{encode_png, fit_to_square, to_image};
use super::scale::Scale;
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::io::output;

/// The longer side of each picture on a sheet that has room for it, in pixels.
pub(crate) const CELL_SIDE: u32 = 320;
const SMALLEST_CELL_SIDE: u32 = 20;
/// Smaller pictures have no room for the numbers of a scale.
const SMALLEST_SIDE_WITH_SCALE: u32 = 160;
/// The space between a picture and its scale.
const SCALE_GAP: u32 = 4;
/// The pixels of all rows together. Saving a sheet takes about nine bytes for each.
const MOST_PIXELS: usize = 1 << 25;
const GAP: u32 = 8;
/// The height of a line of text with the space below it.
const CAPTION_HEIGHT: u32 = LINE_HEIGHT + GAP / 2;
/// The height of the title and the names of the columns.
const HEADER_HEIGHT: u32 = 2 * (GAP + CAPTION_HEIGHT);

/// A titled grid of pictures from [`Task::plot_fn`](crate::Task::plot_fn), with named rows and
/// columns.
///
/// The pictures are 320 pixels on their longer side, and smaller once there are about 250 of them.
///
/// ```
/// use candle_multitask::{MultiTaskReader, Sheet};
///
/// let reader = MultiTaskReader::open("data/scene")?;
/// let sample = reader.get(0)?;
/// let truth = reader.task("depth")?.plot_fn(&sample["depth"])?;
/// let mut sheet = Sheet::new("Depth", ["truth", "prediction"]);
/// sheet.add_row(sample.id(), [Some(truth), None])?;
/// # let folder = tempfile::tempdir()?;
/// sheet.save(folder.path().join("depth.png"))?;
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sheet {
    title: String,
    columns: Vec<String>,
    rows: Vec<SheetRow>,
    legends: Vec<Legend>,
    cell_side: u32,
}

#[derive(Clone, Debug)]
struct SheetRow {
    name: String,
    cells: Vec<Option<SheetCell>>,
}

/// A picture, and the scale that goes below it.
#[derive(Clone, Debug)]
pub(crate) struct SheetCell {
    image: RgbImage,
    scale: Option<Scale>,
}

impl SheetCell {
    /// A cell whose picture fits a square of `side` pixels.
    pub fn new(image: RgbImage, scale: Option<Scale>, side: u32) -> Self {
        Self {
            image: fit_to_square(image, side, scale.is_some()),
            scale: scale.filter(|_| Self::has_room_for_scale(side)),
        }
    }

    pub fn has_room_for_scale(side: u32) -> bool {
        side >= SMALLEST_SIDE_WITH_SCALE
    }

    fn height(&self) -> u32 {
        let scale = self.scale.as_ref();
        self.image.height() + scale.map_or(0, |scale| SCALE_GAP + scale.height())
    }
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
            legends: Vec::new(),
            cell_side: CELL_SIDE,
        }
    }

    /// Adds a row with an `(H, W, 3)` u8 picture, or none, for each column.
    pub fn add_row(
        &mut self,
        name: impl Into<String>,
        pictures: impl IntoIterator<Item = Option<Tensor>>,
    ) -> Result<()> {
        let side = self.side_with_next_row()?;
        let mut cells = Vec::new();
        for picture in pictures {
            cells.push(picture.map(|picture| to_cell(&picture, side)).transpose()?);
        }
        self.add_cells(name.into(), cells)
    }

    /// Adds a row of cells that were made for [`side_with_next_row`](Self::side_with_next_row).
    pub(crate) fn add_cells(&mut self, name: String, cells: Vec<Option<SheetCell>>) -> Result<()> {
        let side = self.side_with_next_row()?;
        if cells.len() != self.columns.len() {
            return Err(Error::shape(format!(
                "a row has {} pictures, but the sheet has {} columns",
                cells.len(),
                self.columns.len()
            )));
        }
        if side < self.cell_side {
            for cell in self.rows.iter_mut().flat_map(|row| &mut row.cells) {
                *cell = cell
                    .take()
                    .map(|it| SheetCell::new(it.image, it.scale, side));
            }
            self.cell_side = side;
        }
        self.rows.push(SheetRow { name, cells });
        Ok(())
    }

    /// The longer side that the pictures have once another row is added.
    pub(crate) fn side_with_next_row(&self) -> Result<u32> {
        let cells = (self.rows.len() + 1).saturating_mul(self.columns.len());
        let mut side = self.cell_side;
        // Halving it means that earlier rows are seldom scaled again.
        while side >= SMALLEST_CELL_SIDE {
            let mut height = CAPTION_HEIGHT + side + GAP;
            if SheetCell::has_room_for_scale(side) {
                height += SCALE_GAP + Scale::MOST_HEIGHT;
            }
            let pixels = (side + GAP) * height;
            if cells <= MOST_PIXELS / pixels as usize {
                return Ok(side);
            }
            side /= 2;
        }
        let cause = format!("a sheet has no room for {cells} pictures");
        Err(Error::new(ErrorKind::Limit, cause).with_help("draw fewer rows, tasks or frames"))
    }

    /// Removes a column in which no row has a picture.
    pub(crate) fn remove_if_empty(&mut self, column: usize) {
        if self.rows.iter().all(|row| row.cells[column].is_none()) {
            self.columns.remove(column);
            for row in &mut self.rows {
                row.cells.remove(column);
            }
        }
    }

    /// Adds a legend below the rows.
    pub(crate) fn add_legend(&mut self, legend: Legend) {
        self.legends.push(legend);
    }

    /// Writes the sheet as a PNG, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        output::write(path.as_ref(), &self.to_png()?)
    }

    pub(crate) fn to_png(&self) -> Result<Vec<u8>> {
        encode_png(&self.render())
    }

    fn render(&self) -> RgbImage {
        let side = self.cell_side;
        let width = column_left(self.columns.len(), side).max(column_left(1, side));
        let legend_height = |legend: &Legend| legend.height(width - 2 * GAP) + GAP;
        let height = HEADER_HEIGHT
            + self.rows.iter().map(SheetRow::height).sum::<u32>()
            + self.legends.iter().map(legend_height).sum::<u32>();
        let mut image = RgbImage::from_pixel(width, height, PAPER);

        across_sheet(&image, GAP).write(&mut image, &self.title, INK);
        for (column, name) in self.columns.iter().enumerate() {
            across_cell(column, side, HEADER_HEIGHT - CAPTION_HEIGHT).write(&mut image, name, INK);
        }
        let mut top = HEADER_HEIGHT;
        for row in &self.rows {
            row.render(&mut image, side, top);
            top += row.height();
        }
        for legend in &self.legends {
            let title_box = across_sheet(&image, top);
            legend.render(&mut image, &title_box);
            top += legend_height(legend);
        }
        image
    }
}

impl SheetRow {
    fn height(&self) -> u32 {
        let heights = self.cells.iter().flatten().map(SheetCell::height);
        let tallest_cell = heights.fold(CAPTION_HEIGHT, u32::max);
        CAPTION_HEIGHT + tallest_cell + GAP
    }

    fn render(&self, image: &mut RgbImage, side: u32, top: u32) {
        across_sheet(image, top).write(image, &self.name, FAINT_INK);
        let cell_top = top + CAPTION_HEIGHT;
        for (column, cell) in self.cells.iter().enumerate() {
            let Some(cell) = cell else {
                across_cell(column, side, cell_top).write(image, "(none)", FAINT_INK);
                continue;
            };
            let left = column_left(column, side);
            imageops::replace(image, &cell.image, left.into(), cell_top.into());
            if let Some(scale) = &cell.scale {
                let scale_top = cell_top + cell.image.height() + SCALE_GAP;
                let mut place = across_cell(column, side, scale_top);
                // It is as wide as its picture, as far as that leaves room for the numbers.
                let narrowest = (side * 3 / 4).max(SMALLEST_SIDE_WITH_SCALE);
                place.width = cell.image.width().max(narrowest);
                scale.render(image, &place);
            }
        }
    }
}

fn to_cell(picture: &Tensor, side: u32) -> Result<SheetCell> {
    let image = to_image(&Array::from_tensor(picture)?)?;
    Ok(SheetCell::new(image, None, side))
}

fn column_left(column: usize, side: u32) -> u32 {
    GAP + column as u32 * (side + GAP)
}

/// Room for a line of text from one margin to the other.
fn across_sheet(sheet: &RgbImage, top: u32) -> TextBox {
    TextBox {
        left: GAP,
        top,
        width: sheet.width() - 2 * GAP,
    }
}

/// Room for a line of text within one column.
fn across_cell(column: usize, side: u32, top: u32) -> TextBox {
    TextBox {
        left: column_left(column, side),
        top,
        width: side,
    }
}
