//! Pictures of values: `(H, W, 3)` arrays of u8, black where there is no data.

mod colors;
mod legend;
pub(crate) mod lettering;
mod objects;
mod picture;
mod scale;
mod sheet;

pub(crate) use colors::{NO_DATA, byte, channels, fraction, labels, natural_range};
pub use colors::{color_map, paint, percentiles, robust_range};
pub(crate) use legend::{ClassCounts, Legend};
pub(crate) use objects::objects;
pub(crate) use picture::{Drawing, encode_png, fit_to_square, thin_tensor, thin_values};
pub(crate) use scale::{Scale, ScaleShape};
pub use sheet::Sheet;
pub(crate) use sheet::{CELL_SIDE, SheetCell};
