//! Where a pack came from, and what its text files held when it was written. That tells whether
//! replacing it would lose anything.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::dataset::Dataset;
use crate::runtime::digest;

#[derive(Serialize, Deserialize)]
pub(crate) struct Provenance {
    /// A hash of the dataset's root. A pack that is handed on should not tell its path.
    root: u64,
    /// The only split that was packed.
    pub split: Option<String>,
    /// A hash of each text file, by its name.
    files: BTreeMap<String, u64>,
}

impl Provenance {
    pub fn new<'a>(
        dataset: &Dataset,
        split: Option<&str>,
        files: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let hashed = |(name, text): (&str, &str)| (name.into(), digest::of_bytes(text.as_bytes()));
        Self {
            root: hash_of_root(dataset),
            split: split.map(str::to_owned),
            files: files.map(hashed).collect(),
        }
    }

    pub fn is_of(&self, dataset: &Dataset) -> bool {
        self.root == hash_of_root(dataset)
    }

    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// Whether the pack was written with a file of this name and these contents.
    pub fn has_file(&self, name: &str, contents: &[u8]) -> bool {
        self.files.get(name) == Some(&digest::of_bytes(contents))
    }
}

fn hash_of_root(dataset: &Dataset) -> u64 {
    digest::of_bytes(dataset.source.identity().as_bytes())
}
