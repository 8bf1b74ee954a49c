//! Results to stdout, and progress and notes to stderr.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use candle_multitask::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};

/// Shorter work gets no bar.
const PATIENCE: Duration = Duration::from_millis(300);

/// When the present job began, and its bar once it has one.
static JOB: Mutex<Option<(Instant, Option<ProgressBar>)>> = Mutex::new(None);

/// Draws a bar, if stderr is a terminal.
pub fn progress(job: &str, done: usize, total: usize) {
    let mut state = JOB.lock().unwrap_or_else(PoisonError::into_inner);
    let (began, bar) = state.get_or_insert_with(|| (Instant::now(), None));
    if began.elapsed() > PATIENCE {
        let style = || {
            ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left")
                .expect("the template is valid")
        };
        bar.get_or_insert_with(|| {
            ProgressBar::new(total as u64)
                .with_style(style())
                .with_message(inert(job))
        })
        .set_position(done as u64);
    }
    drop(state);
    if done == total {
        clear_progress();
    }
}

fn clear_progress() {
    if let Some((_, Some(bar))) = JOB.lock().unwrap_or_else(PoisonError::into_inner).take() {
        bar.finish_and_clear();
    }
}

/// Text in which a file's name cannot steer the terminal.
fn inert(text: impl Display) -> String {
    text.to_string().replace(
        |letter: char| letter.is_control() && letter != '\n',
        "\u{fffd}",
    )
}

pub fn print(text: impl Display) -> Result<()> {
    write_out(&inert(text))
}

/// JSON escapes what it must itself.
pub fn print_json(json: &serde_json::Value) -> Result<()> {
    write_out(&json.to_string())
}

/// A reader that has seen enough, such as `head`, is no error.
fn write_out(text: &str) -> Result<()> {
    clear_progress();
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::from(error).in_file("standard output"))
        }
        _ => Ok(()),
    }
}

pub fn note(text: impl Display) {
    clear_progress();
    let _ = writeln!(io::stderr(), "{}", inert(text));
}
