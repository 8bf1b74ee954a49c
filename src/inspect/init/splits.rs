//! Finding splits, from folders such as `train/` and from lists such as `val.txt`.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::io::source::{File, Source};
use crate::io::text;
use crate::limits::Limits;

/// `train`, `val` or `test`, if this is one of their many names, such as `Training_set`.
pub(super) fn usual_name(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let word = name
        .trim_end_matches("_set")
        .trim_end_matches(|letter: char| letter.is_ascii_digit());
    match word {
        "train" | "training" => Some("train"),
        "val" | "valid" | "validation" => Some("val"),
        "test" | "testing" => Some("test"),
        _ => None,
    }
}

/// The manifest's `splits`, for a dataset with these ids and these files.
pub(super) fn find(
    ids: &BTreeSet<String>,
    paths: &[String],
    source: &dyn Source,
    limits: &Limits,
) -> Map<String, Value> {
    let mut splits = from_folders(ids);
    for path in paths {
        let file_name = path.rsplit_once('/').map_or(&**path, |(_, name)| name);
        if let Some(name) = file_name.strip_suffix(".txt").and_then(usual_name)
            && !splits.contains_key(name)
            && let Ok(bytes) = source.read(File::at(path), limits.array())
            && lists_only(&bytes, ids)
        {
            splits.insert(name.to_owned(), json!({"ids": path}));
        }
    }
    splits
}

/// A split for each first folder of the ids that is named like one.
fn from_folders(ids: &BTreeSet<String>) -> Map<String, Value> {
    let folders: BTreeSet<&str> = ids
        .iter()
        .filter_map(|id| id.split_once('/'))
        .map(|(folder, _)| folder)
        .collect();
    let mut splits = Map::new();
    for folder in folders {
        let Some(usual) = usual_name(folder) else {
            continue;
        };
        // Only a split called `train` gives the statistics, so a free usual name is preferred.
        let name = if splits.contains_key(usual) {
            folder
        } else {
            usual
        };
        splits.insert(name.to_owned(), json!({"prefix": format!("{folder}/")}));
    }
    splits
}

/// Whether a file lists some of `ids`, and nothing else.
fn lists_only(bytes: &[u8], ids: &BTreeSet<String>) -> bool {
    let Ok(text) = text::decode(bytes) else {
        return false;
    };
    let mut listed = text::lines(&text).peekable();
    listed.peek().is_some() && listed.all(|id| ids.contains(id))
}
