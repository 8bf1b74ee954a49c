//! The one error type: a kind to match on, a place, a cause and a way out.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, io};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Reading or writing failed. The data may be fine, and trying again may work.
    Io,
    /// A file, sample, task or split is not there.
    Missing,
    /// A file is damaged, or is not what its name says.
    Corrupt,
    /// A file is well formed but holds something that this crate does not read.
    Unsupported,
    /// Input is past one of the [`Limits`](crate::Limits).
    Limit,
    /// Memory ran out.
    Memory,
    /// An array has the wrong shape, or sizes that must agree do not.
    Shape,
    /// A label or colour is neither a class nor ignored.
    Label,
    /// A manifest, a builder or an argument asks for something impossible.
    Config,
    /// Tasks depend on each other in a circle.
    Cycle,
    /// Statistics are absent or do not fit the task.
    Statistics,
    /// Saved state belongs to another dataset, order or version.
    State,
    /// A candle operation or device failed.
    Tensor,
    /// Code on a worker thread panicked.
    Panic,
    /// A Python function in the pipeline raised an exception, which is the error's source.
    Hook,
}

/// A failure that names its file, task, sample and cause, and says what to do about it.
///
/// Where another library or the system failed first, [`source`](std::error::Error::source) gives
/// that error. Its words are in this error's message already.
///
/// ```
/// use candle_multitask::{Error, ErrorKind};
///
/// let error = Error::new(ErrorKind::Label, "label 255 is not one of the 19 classes")
///     .in_file("semantic/0042.png")
///     .in_task("semantic")
///     .with_help("add \"ignore\": 255 to the task");
/// assert_eq!(
///     error.to_string(),
///     "semantic/0042.png: task \"semantic\": label 255 is not one of the 19 classes\n  \
///      help: add \"ignore\": 255 to the task"
/// );
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    cause: String,
    file: Option<String>,
    task: Option<String>,
    sample: Option<String>,
    help: Option<String>,
    source: Option<SharedSource>,
}

/// `Arc` keeps the error cloneable. A source is only ever read, so a panic cannot leave it half
/// changed.
type SharedSource = Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>;

impl Error {
    /// An error with a cause and no place yet. The reader adds the place to errors from your
    /// hooks.
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        let cause = cause.to_string();
        Self(Box::new(Details {
            kind,
            cause,
            file: None,
            task: None,
            sample: None,
            help: None,
            source: None,
        }))
    }

    /// Names the file, unless one is named already.
    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.0.file.get_or_insert_with(|| file.to_string());
        self
    }

    /// Names the task, unless one is named already.
    pub fn in_task(mut self, task: &str) -> Self {
        self.0.task.get_or_insert_with(|| task.to_owned());
        self
    }

    /// Names the sample, unless one is named already.
    pub fn in_sample(mut self, id: &str) -> Self {
        self.0.sample.get_or_insert_with(|| id.to_owned());
        self
    }

    /// Says what to do about it.
    pub fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    /// Keeps the error that led to this one, for [`source`](std::error::Error::source) to return.
    /// The message stays as it is.
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(Box::new(source))));
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause alone, without place or help.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The path or URL of the file at fault.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The task at fault.
    pub fn task(&self) -> Option<&str> {
        self.0.task.as_deref()
    }

    /// The id of the sample at fault.
    pub fn sample(&self) -> Option<&str> {
        self.0.sample.as_deref()
    }

    /// What to do about it.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// Place and cause on one line.
    pub(crate) fn headline(&self) -> String {
        let place = match (self.file(), self.sample()) {
            (Some(file), _) => format!("{file}: "),
            (None, Some(id)) => format!("sample {id:?}: "),
            (None, None) => String::new(),
        };
        let task = match self.task() {
            Some(task) => format!("task {task:?}: "),
            None => String::new(),
        };
        format!("{place}{task}{}", self.cause())
    }

    /// Puts `context` in front of the cause.
    pub(crate) fn within(mut self, context: impl fmt::Display) -> Self {
        self.0.cause = format!("{context}: {}", self.0.cause);
        self
    }

    /// Whether one sample's data is to blame, as opposed to the set-up or the machine.
    pub(crate) fn is_bad_data(&self) -> bool {
        use ErrorKind::*;
        matches!(
            self.kind(),
            Missing | Corrupt | Unsupported | Limit | Shape | Label
        )
    }

    pub(crate) fn config(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Config, cause)
    }

    /// An error of configuration with the words of `source`, which it keeps.
    pub(crate) fn config_from(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::config(&source).with_source(source)
    }

    pub(crate) fn shape(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Shape, cause)
    }

    pub(crate) fn corrupt(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, cause).with_help("copy, download or export the file again")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        if let Some(help) = self.help() {
            write!(f, "\n  help: {help}")?;
        }
        Ok(())
    }
}

// `main` and `unwrap` print with `Debug`, and people read that too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let AssertUnwindSafe(source) = self.0.source.as_deref()?;
        Some(source.as_ref())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        let (kind, help) = match error.kind() {
            NotFound => (
                ErrorKind::Missing,
                "check the path, and that nothing has been moved",
            ),
            PermissionDenied | ReadOnlyFilesystem => (
                ErrorKind::Io,
                "check the permissions of the file and its folder",
            ),
            StorageFull | QuotaExceeded | FileTooLarge => {
                (ErrorKind::Io, "free some space, or write elsewhere")
            }
            _ => (ErrorKind::Io, "check the path and the disk, then try again"),
        };
        Self::new(kind, &error).with_help(help).with_source(error)
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::new(ErrorKind::Tensor, &error).with_source(error)
    }
}

/// Lets `?` work on batches inside a function that returns `candle_core::Result`.
impl From<Error> for candle_core::Error {
    fn from(error: Error) -> Self {
        Self::wrap(error)
    }
}
