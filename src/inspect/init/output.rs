//! Writing a draft without losing a file.

use std::fs;
use std::path::Path;

use super::Draft;
use crate::dataset::pack::{MANIFEST, Pack};
use crate::error::{Error, Result};
use crate::io::source::OnDisk;
use crate::io::{output, text};
use crate::limits::Limits;
use crate::reader::ReaderBuilder;

/// A path that a draft may be written to.
pub(crate) struct ManifestOutput<'a> {
    path: &'a Path,
    may_replace: bool,
}

impl ReaderBuilder {
    /// Refuses a file that exists, unless `force` is set and it is none of the dataset's data.
    pub(crate) fn manifest_output<'a>(
        &self,
        path: &'a Path,
        force: bool,
    ) -> Result<ManifestOutput<'a>> {
        if let Ok(existing) = fs::canonicalize(path)
            && let Some(role) = self.role_of(&existing)?
        {
            return Err(Error::config(format!("the output would replace {role}"))
                .in_file(path.display())
                .with_help("write to another path"));
        }
        if !force && path.symlink_metadata().is_ok() {
            return Err(Error::config("the file exists")
                .in_file(path.display())
                .with_help("add --force to replace it, or write to another path"));
        }
        Ok(ManifestOutput {
            path,
            may_replace: force,
        })
    }

    /// What a file is to the dataset. No manifest tells yet, so all files below the root count.
    fn role_of(&self, file: &Path) -> Result<Option<&'static str>> {
        let is_at = |other: &Path| fs::canonicalize(other).is_ok_and(|other| other == file);
        let (source, _, limits) = self.connect()?;
        match source.on_disk() {
            OnDisk::Folder => {}
            OnDisk::Archive(path) => return Ok(is_at(path).then_some("the archive")),
            OnDisk::No | OnDisk::Unknown => return Ok(None),
        }
        // The manifest of a pack cannot be drafted again.
        let is_pack = Pack::open(&source, &limits)?.is_some();
        let is_own_manifest = is_at(source.locate(MANIFEST).as_ref());
        if !is_pack && (is_own_manifest || holds_a_manifest(file, &limits)) {
            return Ok(None);
        }
        let mut is_listed = false;
        source.list("", &mut |listed| {
            is_listed |= listed.is_ok_and(|listed| is_at(source.locate(listed.path).as_ref()));
        })?;
        Ok(is_listed.then_some("a file of the dataset"))
    }
}

fn holds_a_manifest(file: &Path, limits: &Limits) -> bool {
    let is_small = |file: fs::Metadata| file.is_file() && file.len() <= limits.manifest().bytes;
    if !fs::metadata(file).is_ok_and(is_small) {
        return false;
    }
    let bytes = fs::read(file).unwrap_or_default();
    let document = text::json(&bytes, limits).unwrap_or_default();
    // Statistics have "tasks" too, but no kinds.
    let tasks = document["tasks"].as_object();
    tasks.is_some_and(|tasks| tasks.values().any(|task| task["kind"].is_string()))
}

impl ManifestOutput<'_> {
    pub fn write(&self, draft: &Draft) -> Result<()> {
        let text = format!("{draft}\n");
        if self.may_replace {
            output::write(self.path, text.as_bytes())
        } else {
            output::write_new(self.path, text.as_bytes())
        }
    }
}
