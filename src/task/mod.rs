//! A representation with everything around it: where its files are, their units, and how it is delivered.

mod normalization;
mod plot;
mod reading;
mod settings;
mod storage;

pub(crate) use normalization::Delivery;
pub use normalization::Normalization;
pub use plot::PlotOptions;
pub(crate) use reading::Reading;
pub(crate) use settings::Location;
pub use settings::{Layout, Task};
