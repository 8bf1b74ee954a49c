//! Looking at a dataset: drafting its manifest, checking it, and drawing it.

mod checks;
mod findings;
mod init;
mod plot;
mod report;
mod sentinels;
mod survey;

pub use findings::{Finding, Findings};
pub use init::Draft;
