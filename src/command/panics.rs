//! A panic is reported once, as an error.
//!
//! The library turns a decoder's panic on a damaged file into an error that names the file. Rust
//! would print the panic as well, which looks like a crash.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};

use candle_multitask::{Error, ErrorKind, Result};

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

/// Runs `work`. Panics are printed as they happen only if `RUST_BACKTRACE` is `full`.
pub fn as_errors<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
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
