//! Batches in a fixed order, made ahead by threads.
//!
//! `order.rs` decides an epoch's order, `schedule.rs` deals it to the ranks, and `pool.rs` has the
//! threads that an [`Epoch`] takes its batches from. `join.rs` makes several datasets into one.

mod builder;
mod epoch;
mod join;
mod order;
mod pool;
mod schedule;
mod state;

pub use builder::LoaderBuilder;
pub use epoch::{Epoch, Loader};
pub use state::LoaderState;
