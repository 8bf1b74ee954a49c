//! Results go to stdout, and progress, notes and errors to stderr. All of it is escaped here.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use candle_multitask::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};

use super::escaping;

/// Shorter work gets no progress bar.
const BAR_DELAY: Duration = Duration::from_millis(300);

/// The long job that the library is reporting on.
static JOB: Mutex<Option<Job>> = Mutex::new(None);

struct Job {
    began: Instant,
    bar: Option<ProgressBar>,
}

fn current_job() -> MutexGuard<'static, Option<Job>> {
    JOB.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Draws a bar, if stderr is a terminal.
pub fn progress(name: &str, done: usize, total: usize) {
    if done == total {
        clear_progress();
        return;
    }
    let mut current = current_job();
    let job = current.get_or_insert_with(|| Job {
        began: Instant::now(),
        bar: None,
    });
    if job.began.elapsed() > BAR_DELAY {
        let bar = job.bar.get_or_insert_with(|| new_bar(name, total));
        bar.set_position(done as u64);
    }
}

fn new_bar(name: &str, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left")
        .expect("the template is valid");
    ProgressBar::new(total as u64)
        .with_style(style)
        .with_message(escaping::line(name))
}

fn clear_progress() {
    if let Some(job) = current_job().take()
        && let Some(bar) = job.bar
    {
        bar.finish_and_clear();
    }
}

/// Prints lines of text. Whoever laid them out has escaped the line breaks in names.
pub fn print(text: impl Display) -> Result<()> {
    write_stdout(&escaping::lines(text))
}

/// Prints something that displays as JSON.
pub fn print_json(json: impl Display) -> Result<()> {
    write_stdout(&escaping::json(json))
}

fn write_stdout(text: &str) -> Result<()> {
    clear_progress();
    match writeln!(io::stdout(), "{text}") {
        Ok(()) => Ok(()),
        // A reader that has seen enough, such as `head`, is no error.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(Error::from(error).in_file("standard output")),
    }
}

/// Prints one line to stderr.
pub fn note(text: impl Display) {
    clear_progress();
    // There is nowhere left to report that stderr has failed.
    let _ = writeln!(io::stderr(), "{}", escaping::line(text));
}

/// Prints an error's place and cause on one line, and its help on another.
pub fn print_error(error: &Error) {
    let text = error.to_string();
    if let Some(help) = error.help()
        && let Some(headline) = text.strip_suffix(&format!("\n  help: {help}"))
    {
        note(format_args!("error: {headline}"));
        note(format_args!("  help: {help}"));
    } else {
        note(format_args!("error: {text}"));
    }
}
