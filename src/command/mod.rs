//! The `multitask` command: arguments and printing. It is no part of the library's API.
//!
//! The work is all the library's, which these files call `candle_multitask` as any program would.

// The comments on arguments are the text of `--help`, in which `<task>` is no HTML.
#![allow(rustdoc::invalid_html_tags)]

mod arguments;
mod bench;
mod commands;
mod escaping;
mod eval;
#[cfg(target_os = "linux")]
mod interrupt;
mod options;
mod panics;
mod tables;
mod terminal;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use crate::batch::OutputKind;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().collect();
    run(&arguments, OutputKind::Tensors)
}

/// Runs a command line that starts with the program's name. `bench` times batches of `kind`.
///
/// It takes over the process: its signals, its hook for panics, and its exit on bad usage.
pub(crate) fn run(arguments: &[OsString], kind: OutputKind) -> ExitCode {
    let command = arguments::parse(arguments);
    #[cfg(target_os = "linux")]
    interrupt::watch();

    let outcome = panics::as_errors(|| commands::run(command, kind));

    #[cfg(target_os = "linux")]
    interrupt::wait_if_interrupted();
    outcome.unwrap_or_else(|error| {
        terminal::print_error(&error);
        ExitCode::FAILURE
    })
}
