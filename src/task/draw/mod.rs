//! Pictures of values: `(H, W, 3)` arrays of u8, black where there is no data.

mod colors;
mod legend;
pub(crate) mod lettering;
mod picture;
mod range;
mod sheet;
mod thinning;

pub(crate) use colors::{NO_DATA, byte, channels, labels};
pub use colors::{color_map, paint};
pub(crate) use legend::ClassCounts;
pub(crate) use picture::{encode_png, fit_to_square, to_image};
pub(crate) use range::{fraction, natural_range};
pub use range::{percentiles, robust_range};
pub(crate) use sheet::CELL_SIDE;
pub use sheet::Sheet;
pub(crate) use thinning::{thin_tensor, thin_values};
