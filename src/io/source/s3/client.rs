//! Setting up the S3 client: its options, its retries and its credentials.

use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{BackoffConfig, RetryConfig};

use super::background;
use super::errors::{CHECK_SETTINGS, GIVE_CREDENTIALS, describe};
use crate::error::{Error, ErrorKind, Result};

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
            background::wait_for(fetch_credentials(store.clone()))?;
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
