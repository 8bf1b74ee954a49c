//! Looking at a dataset: drafting its manifest, checking it, and drawing it.

mod affixes;
mod charts;
mod check;
mod findings;
mod groups;
mod guess;
mod init;
mod oddness;
mod plot;
mod report;
mod spread;

pub use findings::{Finding, Findings};
pub use init::Draft;
