//! Results go to stdout, and progress, notes and errors to stderr. All of it is escaped here, so
//! that the names of files, tasks and classes cannot steer the terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use candle_multitask::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};

/// Shorter work gets no progress bar.
const BAR_DELAY: Duration = Duration::from_millis(300);

/// The long job that the library is reporting on.
static JOB: Mutex<Option<RunningJob>> = Mutex::new(None);

struct RunningJob {
    began: Instant,
    bar: Option<ProgressBar>,
}

fn current_job() -> MutexGuard<'static, Option<RunningJob>> {
    JOB.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Draws a bar, if stderr is a terminal.
pub fn progress(name: &str, done: usize, total: usize) {
    if done == total {
        clear_progress();
        return;
    }
    let mut current = current_job();
    let job = current.get_or_insert_with(|| RunningJob {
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
        .with_message(escape_line(name))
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
    write_stdout(&escape_lines(text))
}

/// Prints something that displays as JSON.
pub fn print_json(json: impl Display) -> Result<()> {
    write_stdout(&escape_json(json))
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
    let _ = writeln!(io::stderr(), "{}", escape_line(text));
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

/// Whether a terminal may act on this character instead of showing it.
fn steers_terminal(letter: char) -> bool {
    let breaks_line = matches!(letter, '\u{2028}' | '\u{2029}');
    let reorders_text = matches!(
        letter,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    letter.is_control() || breaks_line || reorders_text
}

/// `text` on one line, with each steering character written as in Rust: `\n`, `\u{1b}`.
pub fn escape_line(text: impl Display) -> String {
    let mut escaped = String::new();
    for letter in text.to_string().chars() {
        if steers_terminal(letter) {
            escaped.extend(letter.escape_default());
        } else {
            escaped.push(letter);
        }
    }
    escaped
}

/// The same for text whose line breaks are meant. The names in it must have none of their own.
fn escape_lines(text: impl Display) -> String {
    let lines: Vec<String> = text.to_string().split('\n').map(escape_line).collect();
    lines.join("\n")
}

/// JSON of the same meaning, with each steering character written as in JSON: `\u009b`.
fn escape_json(json: impl Display) -> String {
    let mut escaped = String::new();
    for letter in json.to_string().chars() {
        // JSON has no bare line break inside a string, and no other steering character outside.
        if steers_terminal(letter) && letter != '\n' {
            escaped += &format!("\\u{:04x}", u32::from(letter));
        } else {
            escaped.push(letter);
        }
    }
    escaped
}
