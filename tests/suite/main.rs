//! The tests of the public API and the command. They are one program, so that they are linked once.

mod common;

#[cfg(feature = "cli")]
mod command;
mod convert;
mod datasets;
mod device;
mod error_sources;
mod faults;
mod formats;
mod inspect;
mod loader;
mod loss;
#[cfg(feature = "cli")]
mod mpi;
mod pack;
mod pictures;
mod reader;
#[cfg(feature = "s3")]
mod s3;
mod statistics;
mod stored_formats;
mod transforms;
