//! The client's errors, in words that say what to do.

use std::error::Error as _;

use crate::error::{Error, ErrorKind};

pub(super) const CHECK_SETTINGS: &str = "check the server, AWS_ENDPOINT_URL and AWS_REGION; \
    an http:// endpoint needs AWS_ALLOW_HTTP=true";

pub(super) const GIVE_CREDENTIALS: &str = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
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
pub(super) fn describe(error: &object_store::Error) -> String {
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
