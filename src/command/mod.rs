//! The `multitask` command: arguments and printing. It is no part of the library's API.
//!
//! The work is all the library's, which these files call `candle_multitask` as any program would.

// The comments on arguments are the text of `--help`, in which `<task>` is no HTML.
#![allow(rustdoc::invalid_html_tags)]

mod arguments;
mod bench;
mod commands;
mod eval;
#[cfg(target_os = "linux")]
mod interrupt;
mod options;
mod tables;
mod terminal;

use std::env;
use std::ffi::OsString;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use candle_multitask::{Error, ErrorKind, Result};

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

    let outcome = with_panics_as_errors(|| commands::run(command, kind));

    #[cfg(target_os = "linux")]
    interrupt::wait_if_interrupted();
    outcome.unwrap_or_else(|error| {
        terminal::print_error(&error);
        ExitCode::FAILURE
    })
}

/// Runs `work`. Panics are printed as they happen only if `RUST_BACKTRACE` is `full`.
///
/// The library turns a decoder's panic on a damaged file into an error that names the file. Rust
/// would print the panic as well, which looks like a crash.
fn with_panics_as_errors<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
    let last_panic = || LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner);
    let prints = std::env::var_os("RUST_BACKTRACE").is_some_and(|setting| setting == "full");
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        *last_panic() = panic.to_string();
        if prints {
            print(panic);
        }
    }));
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let cause = format!("the command {}", last_panic());
        Err(Error::new(ErrorKind::Panic, cause)
            .with_help("this is a fault in multitask; report it, with RUST_BACKTRACE=full"))
    })
}
