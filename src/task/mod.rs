//! A representation with everything around it: where its files are, their units, and how it is delivered.

mod classes;
pub(crate) mod draw;
mod geometry;
pub(crate) mod kinds;
mod normalization;
mod plot;
mod reading;
mod representation;
mod scaling;
mod settings;
mod storage;
pub(crate) mod values;

pub use classes::{Classes, LabelFormat};
pub(crate) use geometry::Domain;
pub use geometry::Geometry;
pub(crate) use normalization::Delivery;
pub use normalization::Normalization;
pub use plot::PlotOptions;
pub(crate) use reading::Reading;
pub use representation::Representation;
pub use scaling::Outliers;
pub(crate) use scaling::{Line, Scaling};
pub(crate) use settings::Location;
pub use settings::{Layout, Task};

/// The most channels or classes that a task may have.
pub(crate) const MAX_CHANNELS: usize = 1 << 16;
