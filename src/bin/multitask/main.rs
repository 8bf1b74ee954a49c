//! The `multitask` command: arguments and printing. The work is all the library's.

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

use std::process::ExitCode;

use candle_multitask::BatchAllocator;

#[global_allocator]
static ALLOCATOR: BatchAllocator = BatchAllocator::new();

fn main() -> ExitCode {
    let command = arguments::parse();
    #[cfg(target_os = "linux")]
    interrupt::watch();

    let outcome = panics::as_errors(|| commands::run(command));

    #[cfg(target_os = "linux")]
    interrupt::wait_if_interrupted();
    outcome.unwrap_or_else(|error| {
        terminal::print_error(&error);
        ExitCode::FAILURE
    })
}
