//! The S3 client: its options, retries and credentials, the threads on which its requests run, and
//! its errors in words that say what to do.

use std::error::Error as _;
use std::process;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{BackoffConfig, RetryConfig};
use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, ErrorKind, Result};
use crate::runtime::threads;

/// The one storage option that is this crate's own: for how long a failed request is tried again.
const RETRY_OPTION: &str = "retry_seconds";
const DEFAULT_RETRY_TIME: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Without keys, the client asks the machine's metadata service for some. Most machines have no
/// such service, and their users should not wait through all the retries to hear of it.
const FIRST_CREDENTIALS_TIME: Duration = Duration::from_secs(10);

pub(super) struct Client {
    pub store: AmazonS3,
    /// Empty for AWS itself.
    pub endpoint: String,
}

impl Client {
    /// `options` take precedence over the `AWS_*` environment variables.
    pub fn connect(bucket: &str, options: &[(String, String)]) -> Result<Self> {
        let builder = configure(bucket, options)?;
        let endpoint = builder.get_config_value(&Key::Endpoint).unwrap_or_default();
        let signs_requests = !is_on(&builder, Key::SkipSignature);
        let help = if has_half_a_key(&builder) {
            GIVE_CREDENTIALS
        } else {
            CHECK_SETTINGS
        };

        let store = builder
            .build()
            .map_err(|error| Error::config_from(error).with_help(help))?;
        if signs_requests {
            wait_for(fetch_credentials(store.clone()))?;
        }
        Ok(Self { store, endpoint })
    }
}

fn configure(bucket: &str, options: &[(String, String)]) -> Result<AmazonS3Builder> {
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let mut retry_time = DEFAULT_RETRY_TIME;
    for (key, value) in options {
        let key = key.to_lowercase();
        if key == RETRY_OPTION {
            retry_time = parse_retry_time(value)?;
        } else {
            builder = builder.with_config(key.parse().map_err(Error::config_from)?, value);
        }
    }
    Ok(builder.with_retry(retry_for(retry_time)))
}

fn parse_retry_time(text: &str) -> Result<Duration> {
    if let Ok(seconds) = text.trim().parse()
        && let Ok(time) = Duration::try_from_secs_f64(seconds)
    {
        return Ok(time);
    }
    Err(Error::config(format!("{RETRY_OPTION} cannot be {text:?}"))
        .with_help("give a number of seconds, such as 60"))
}

fn retry_for(time: Duration) -> RetryConfig {
    RetryConfig {
        backoff: BackoffConfig {
            init_backoff: SHORTEST_PAUSE,
            max_backoff: LONGEST_PAUSE,
            base: 2.0,
        },
        // The client gives up when either the count or the time runs out, and the time must decide.
        max_retries: time.div_duration_f64(SHORTEST_PAUSE).ceil() as usize,
        retry_timeout: time,
    }
}

/// Whether a setting has one of the spellings that the client reads as true.
fn is_on(builder: &AmazonS3Builder, key: Key) -> bool {
    let value = builder.get_config_value(&key).unwrap_or_default();
    matches!(
        value.to_lowercase().as_str(),
        "1" | "true" | "on" | "yes" | "y"
    )
}

fn has_half_a_key(builder: &AmazonS3Builder) -> bool {
    let is_set = |key| builder.get_config_value(&key).is_some();
    is_set(Key::AccessKeyId) != is_set(Key::SecretAccessKey)
}

/// Gets the credentials before the first request, whose error would not tell a lack of them from a
/// fault of the server. The client keeps them, and renews them when they expire.
async fn fetch_credentials(store: AmazonS3) -> Result<()> {
    let no_credentials = |reason: String| {
        Error::new(
            ErrorKind::Io,
            format!("no credentials were found ({reason})"),
        )
        .with_help(GIVE_CREDENTIALS)
    };
    let credentials = store.credentials().get_credential();
    match tokio::time::timeout(FIRST_CREDENTIALS_TIME, credentials).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(error)) => Err(no_credentials(describe(&error)).with_source(error)),
        Err(_) => Err(no_credentials(format!(
            "no keys are set, and no service gave any within {FIRST_CREDENTIALS_TIME:?}"
        ))),
    }
}

const MOST_THREADS: usize = 8;

/// There is one for the process and it is never dropped, so that a reader may be used and dropped
/// inside another runtime.
static RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(threads::cores().min(MOST_THREADS))
        .enable_all()
        .build()
        .map_err(|error| Error::new(ErrorKind::Io, &error).with_source(error))
});

/// The process that has the runtime's threads. A fork copies the runtime, but not those.
static OWNER: LazyLock<u32> = LazyLock::new(process::id);

pub(super) fn start(work: impl Future<Output = ()> + Send + 'static) -> Result<()> {
    if *OWNER != process::id() {
        let cause = "S3 cannot be read in a process that was forked after S3 had been used";
        return Err(Error::new(ErrorKind::Io, cause)
            .with_help("start processes by \"spawn\", or fork before the dataset is opened"));
    }
    RUNTIME.as_ref().map_err(Error::clone)?.spawn(work);
    Ok(())
}

/// Runs `work` and waits for its result. `block_on` would panic inside another runtime.
pub(super) fn wait_for<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    start(async move {
        let _ = sender.send(work.await);
    })?;
    receiver.recv().unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Io, "the request could not be sent").with_help(CHECK_SETTINGS))
    })
}

pub(super) const CHECK_SETTINGS: &str = "check the server, AWS_ENDPOINT_URL and AWS_REGION; \
    an http:// endpoint needs AWS_ALLOW_HTTP=true";

const GIVE_CREDENTIALS: &str = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
    or AWS_SKIP_SIGNATURE=true for a public bucket; profiles in ~/.aws are not read";

const CHECK_ACCESS: &str = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may \
    list and read the bucket; a public bucket needs AWS_SKIP_SIGNATURE=true, \
    and profiles in ~/.aws are not read";

/// The client gives the status and the body of a failed request only in its message, as
/// `<status>: <body>`.
const REFUSALS: [&str; 2] = ["403 Forbidden", "401 Unauthorized"];

const LONGEST_QUOTE: usize = 300;

pub(super) fn explain(error: object_store::Error) -> Error {
    let description = describe(&error);
    let explained = if matches!(error, object_store::Error::NotFound { .. }) {
        Error::new(ErrorKind::Missing, "there is no such object")
            .with_help("check the bucket and the prefix")
    } else if let Some(body) = body_of_refusal(&description) {
        let cause = match reason_in(body) {
            reason if reason.is_empty() => "the server denied access".to_owned(),
            reason => format!("the server denied access: {reason:?}"),
        };
        Error::new(ErrorKind::Io, cause).with_help(CHECK_ACCESS)
    } else {
        Error::new(ErrorKind::Io, description).with_help(CHECK_SETTINGS)
    };
    explained.with_source(error)
}

/// Whether a range was refused because it starts after the object ends.
pub(super) fn is_past_the_end(error: &object_store::Error) -> bool {
    error.to_string().contains("416 Range Not Satisfiable")
}

/// The client's message with its first cause, such as "connection refused", which it may leave out.
fn describe(error: &object_store::Error) -> String {
    let message = error.to_string();
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    match causes.last().map(ToString::to_string) {
        Some(first_cause) if !message.contains(&first_cause) => format!("{message}: {first_cause}"),
        _ => message,
    }
}

fn body_of_refusal(description: &str) -> Option<&str> {
    let (_, after_status) = REFUSALS
        .iter()
        .find_map(|status| description.split_once(status))?;
    Some(after_status.trim_start_matches(':').trim())
}

/// The code and the message in an S3 error, or else the start of whatever the server sent.
/// The rest of an S3 error may repeat the request, with its session token.
fn reason_in(body: &str) -> String {
    let parts: Vec<&str> = ["Code", "Message"]
        .iter()
        .filter_map(|name| element(body, name))
        .collect();
    let reason = if parts.is_empty() {
        body.to_owned()
    } else {
        parts.join(": ")
    };
    html_escape::decode_html_entities(&reason)
        .chars()
        .take(LONGEST_QUOTE)
        .collect()
}

/// The text of the first XML element called `name`.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, after_tag) = xml.split_once(&format!("<{name}>"))?;
    let (text, _) = after_tag.split_once('<')?;
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn by_default_even_the_shortest_pauses_fill_a_minute() {
        let retry = retry_for(DEFAULT_RETRY_TIME);
        let minute = Duration::from_secs(60);
        assert_eq!(retry.retry_timeout, minute);
        assert!(retry.backoff.init_backoff * retry.max_retries as u32 >= minute);
    }
}
