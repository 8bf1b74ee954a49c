//! Scoring stored predictions against a dataset.
//!
//! A [`Scorer`] holds what the user has chosen. A `Comparison` pairs the truth with the
//! `Predictions`, and adds the samples up into `Totals`. Those become [`Scores`], either at once
//! or by way of the ranks' `parts`.

mod agreement;
mod comparison;
mod doubts;
mod fitting;
mod layout;
mod parts;
mod predictions;
mod scorer;
mod scores;
mod strays;
mod totals;

pub(super) use comparison::{Comparison, Pair, ScoredTask};
pub use scorer::Scorer;
pub use scores::Scores;
