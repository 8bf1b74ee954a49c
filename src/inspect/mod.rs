//! Looking at a dataset: drafting its manifest, checking it, and drawing it.

mod charts;
mod checks;
mod findings;
mod init;
mod oddness;
mod plot;
mod report;
mod sentinels;
mod spread;
mod survey;

pub use findings::{Finding, Findings};
pub use init::Draft;
