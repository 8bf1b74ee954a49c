//! Scoring stored predictions against a dataset.
//!
//! A [`Scorer`] holds what the user has chosen. A `Comparison` pairs the truth with the
//! `Predictions`, and adds the samples up into `Totals`. Those become [`Scores`], either at once
//! or by way of the ranks' `parts`. A `ranking` keeps the samples for the `worst_sheet`.

mod agreement;
mod comparison;
mod doubts;
mod fitting;
mod layout;
mod parts;
mod predictions;
mod ranking;
mod scorer;
mod scores;
mod strays;
mod totals;
mod undescribed;
mod worst_sheet;

pub use scorer::Scorer;
pub use scores::Scores;
