//! Looking at a dataset: drafting its manifest, checking it, and drawing it.

mod agreement;
mod charts;
mod check;
mod findings;
mod init;
mod marks;
mod oddness;
mod plot;
mod report;
mod sample_checks;
mod spread;
mod stored;
mod survey;

pub use findings::{Finding, Findings};
pub use init::Draft;
