//! The `multitask` command. Its code is in the library's `command` module, where the Python package
//! can reach it too.

use std::process::ExitCode;

use candle_multitask::BatchAllocator;

#[global_allocator]
static ALLOCATOR: BatchAllocator = BatchAllocator::new();

fn main() -> ExitCode {
    candle_multitask::command::main()
}
