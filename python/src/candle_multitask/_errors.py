"""The one exception for all that Rust refuses."""


class Error(Exception):
    """A failure that names its file, task, sample and cause, and says what to do about it.

    Its text is that of the Rust error.
    """

    # Tracebacks and pickles name it as users import it.
    __module__ = "candle_multitask"

    kind: str
    """Rust's `ErrorKind` in lower case, such as "missing", "corrupt" or "config"."""
    cause: str
    file: str | None
    task: str | None
    sample: str | None
    help: str | None


def new_error(kind: str, cause: str, help: str) -> Error:
    """One that Python itself has found, which has no file, task or sample."""
    error = Error(f"{cause}\n  help: {help}")
    error.kind, error.cause, error.help = kind, cause, help
    error.file = error.task = error.sample = None
    return error
