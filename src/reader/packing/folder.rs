//! The pack's folder: claiming it, and switching it from an older pack to the new one.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use super::description::TextFile;
use crate::dataset::Dataset;
use crate::dataset::index::Ids;
use crate::dataset::pack::{
    Catalog, INDEX, MANIFEST, NORMALIZATION, UNFINISHED_WORK, is_shard_name,
};
use crate::error::{Error, Result};
use crate::io::output;

/// Marks the folder as a pack in the making, unless it holds anything else.
pub(super) fn claim(folder: &Path, dataset: &Dataset) -> Result<()> {
    if let Some(cause) = objection(folder, dataset) {
        return Err(Error::config(cause)
            .in_file(folder.display())
            .with_help("choose a new or empty folder"));
    }
    let work = folder.join(UNFINISHED_WORK);
    output::create_folder(&work)?;
    let note = "This pack is unfinished. Run `multitask pack` again to finish it.\n";
    output::write(&work.join("README.txt"), note.as_bytes())
}

/// Why a pack cannot be written to `folder`, if anything speaks against it.
fn objection(folder: &Path, dataset: &Dataset) -> Option<&'static str> {
    if folder.to_string_lossy().contains("://") {
        return Some("a pack is written to a local folder, and uploaded afterwards");
    }
    let absolute = fs::canonicalize(folder);
    if absolute.is_ok_and(|folder| folder.display().to_string() == dataset.source.identity()) {
        return Some("this is the dataset itself");
    }
    // Emptiness comes first: another rank may be starting too, and makes the work folder before
    // any file.
    let has_files = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
    let is_a_pack = || folder.join(UNFINISHED_WORK).is_dir() || Catalog::is_in(folder);
    (has_files && !is_a_pack()).then_some("the folder is not empty, and is not a pack")
}

/// Completes the pack, and removes what is left of an older one.
///
/// Everything is written in full inside the work folder first. If the disk fills, the older pack
/// is therefore still whole, and the switch itself takes no space.
pub(super) fn publish(folder: &Path, catalog: Catalog, ids: Ids, files: &[TextFile]) -> Result<()> {
    let work = folder.join(UNFINISHED_WORK);
    let shards: HashSet<String> = catalog.shard_names().map(str::to_owned).collect();
    for file in files {
        output::write(&work.join(&file.name), file.text.as_bytes())?;
    }
    catalog.write(ids, &work.join(INDEX))?;

    switch(folder, files)
        .and_then(|()| tidy(folder, &shards))
        .map_err(|error| Error::from(error).in_file(folder.display()))
}

/// Moves the new files into place. The old index goes first and the new one comes last, so that
/// neither is ever read with the other's manifest.
fn switch(folder: &Path, files: &[TextFile]) -> io::Result<()> {
    for old in [INDEX, MANIFEST, NORMALIZATION] {
        match fs::remove_file(folder.join(old)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    let work = folder.join(UNFINISHED_WORK);
    let names = files.iter().map(|file| file.name.as_str());
    for name in names.chain([INDEX]) {
        fs::rename(work.join(name), folder.join(name))?;
    }
    Ok(())
}

/// Removes the shards that the index does not name, and all unfinished work.
fn tidy(folder: &Path, shards: &HashSet<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_old_shard = is_shard_name(&name) && !shards.contains(&name);
        if is_old_shard || name.starts_with(output::UNFINISHED) {
            fs::remove_file(entry.path())?;
        }
    }
    fs::remove_dir_all(folder.join(UNFINISHED_WORK))
}
