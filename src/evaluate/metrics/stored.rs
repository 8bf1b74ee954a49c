//! The JSON in which an accumulator goes from one process to another.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::frames::ScoredFrames;
use super::totals::Totals;
use crate::error::{Error, ErrorKind, Result};
use crate::io::version::StoredFormat;

const FORMAT: StoredFormat = StoredFormat {
    name: "metrics",
    version: 2,
};

/// What every version starts with.
#[derive(Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Deserialize)]
pub(super) struct Contents {
    pub version: u64,
    settings: Map<String, Value>,
    pub totals: Totals,
    #[serde(default)]
    pub frames: ScoredFrames,
}

pub(super) fn document(
    settings: &Map<String, Value>,
    totals: &Totals,
    frames: &ScoredFrames,
) -> Value {
    json!({
        "format": FORMAT.name,
        "version": FORMAT.version,
        "settings": settings,
        "totals": totals,
        "frames": frames,
    })
}

/// What a document holds, if it was made with these settings.
pub(super) fn contents(document: &Value, settings: &Map<String, Value>) -> Result<Contents> {
    match Header::deserialize(document) {
        Ok(header) if header.format == FORMAT.name => FORMAT.check(header.version)?,
        _ => {
            let error = Error::new(
                ErrorKind::Corrupt,
                "it is not a saved accumulator of metrics",
            );
            return Err(error.with_help("give a file that Metrics::save has written"));
        }
    }
    let contents = Contents::deserialize(document);
    let contents = contents.map_err(|error| Error::corrupt(&error).with_source(error))?;
    check_settings(settings, &contents.settings)?;
    Ok(contents)
}

/// Refuses to merge accumulators that do not measure the same thing.
pub(super) fn check_settings(ours: &Map<String, Value>, theirs: &Map<String, Value>) -> Result<()> {
    for key in ours.keys().chain(theirs.keys()) {
        let our_value = ours.get(key).unwrap_or(&Value::Null);
        let their_value = theirs.get(key).unwrap_or(&Value::Null);
        if our_value != their_value {
            let cause = format!(
                "metrics whose {key:?} is {their_value} do not merge into those with {our_value}"
            );
            let help = "score all parts with the same task and the same options";
            return Err(Error::new(ErrorKind::State, cause).with_help(help));
        }
    }
    Ok(())
}
