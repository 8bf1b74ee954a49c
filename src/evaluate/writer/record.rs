//! The file in which a folder of predictions notes how one task is stored.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::io::version::StoredFormat;
use crate::io::{output, text};
use crate::limits::Limits;

const FORMAT: StoredFormat = StoredFormat {
    name: "predictions-record",
    version: 1,
};

/// Its fields are the keys of the file.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    version: u64,
    pub task: String,
    pub extension: String,
    /// The task's entry in the manifest.
    pub keys: Value,
}

impl Record {
    pub fn new(task: &str, extension: &str, keys: Value) -> Self {
        Self {
            version: FORMAT.version,
            task: task.to_owned(),
            extension: extension.to_owned(),
            keys,
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let blame = |error: Error| error.in_file(path.display());
        let damaged = |error| blame(error).with_help("write the predictions to a new folder");
        let document = text::json_file(path, &Limits::default()).map_err(damaged)?;
        // A later version may have other fields, and its number is the better thing to report.
        if let Some(version) = document["version"].as_u64() {
            FORMAT.check(version).map_err(blame)?;
        }
        serde_json::from_value(document).map_err(|error| damaged(Error::corrupt(error)))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        output::write(path, format!("{}\n", json!(self)).as_bytes())
    }
}
