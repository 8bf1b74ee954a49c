//! The pack's folder: claiming it, and switching it from an older pack to the new one.

use std::collections::HashSet;
use std::fs::TryLockError;
use std::path::Path;
use std::{fs, io};

use super::manifest::TextFile;
use crate::dataset::index::Ids;
use crate::dataset::pack::catalog::{Catalog, is_shard_name};
use crate::dataset::pack::{INDEX, MANIFEST, NORMALIZATION, Pack, STATISTICS};
use crate::error::{Error, ErrorKind, Result};
use crate::io::output::{self, COMMITTED, UNFINISHED_WORK};
use crate::io::source::{self, Remote, TreeFile};
use crate::io::text;
use crate::reader::View;

/// It is never removed, since a run that had opened it would then lock another file than the next.
const LOCK: &str = ".pack-lock";
/// The folder in the unfinished work that is renamed to [`COMMITTED`] once it is whole.
const DRAFT: &str = "draft";

#[derive(Clone, Copy)]
pub(super) enum Access {
    Alone,
    /// Ranks only add shards and receipts, each of them whole, and remove nothing.
    WithOtherRanks,
}

/// A folder that this run may write to, until it is dropped.
pub(super) struct PackFolder<'a> {
    path: &'a Path,
    view: &'a View,
    force: bool,
    lock: fs::File,
}

impl<'a> PackFolder<'a> {
    /// Locks the folder and marks it as a pack in the making, unless anything would be lost.
    pub fn claim(path: &'a Path, view: &'a View, access: Access, force: bool) -> Result<Self> {
        let is_a_pack = |it: &Path| it.join(UNFINISHED_WORK).is_dir() || it.join(INDEX).is_file();
        let blame = |error: Error| error.in_file(path.display());
        view.check_folder_for_pack(path, is_a_pack).map_err(blame)?;
        output::create_folder(path)?;
        let folder = Self {
            lock: lock(&path.join(LOCK), access).map_err(blame)?,
            path,
            view,
            force,
        };
        folder.refuse_losing_a_pack()?;
        let work = path.join(UNFINISHED_WORK);
        output::create_folder(&work)?;
        let note = "This pack is unfinished. Run `multitask pack` again to finish it.\n";
        output::write(&work.join("README.txt"), note.as_bytes())?;
        Ok(folder)
    }

    fn refuse_losing_a_pack(&self) -> Result<()> {
        if self.force {
            return Ok(());
        }
        let Some(cause) = self.what_would_be_lost()? else {
            return Ok(());
        };
        let help = "choose another folder, or replace it with --force (in Rust, `Packer::force`)";
        Err(Error::config(cause)
            .in_file(self.path.display())
            .with_help(help))
    }

    fn what_would_be_lost(&self) -> Result<Option<String>> {
        let open = &self.view.open;
        let limits = &open.settings.limits;
        let source = source::open(self.path, &Remote::default())?;
        let pack = match Pack::open(&source, limits) {
            Ok(Some(pack)) => pack,
            Err(error) if error.kind() != ErrorKind::Missing => {
                let cause = error.cause();
                return Ok(Some(format!("the pack here does not open: {cause}")));
            }
            _ => return Ok(None),
        };
        let Some(provenance) = pack.provenance() else {
            let cause = "the pack here is from version 0.1, and does not tell whether it is of \
                         this dataset, or was edited";
            return Ok(Some(cause.to_owned()));
        };
        if !provenance.is_of(&open.dataset) {
            let cause = "the pack here is of a dataset at another root";
            return Ok(Some(cause.to_owned()));
        }
        for name in provenance.file_names().chain([MANIFEST]) {
            let Some(bytes) = source::optional(source.read(TreeFile::at(name), limits.array()))?
            else {
                continue;
            };
            // The same edit may have been made in the dataset.
            let is_kept = || {
                let document = open.description.document.as_ref();
                text::json(&bytes, limits).is_ok_and(|edited| Some(&edited) == document)
            };
            if !provenance.has_file(name, &bytes) && !is_kept() {
                return Ok(Some(format!("the {name} of the pack here was edited")));
            }
        }
        Ok(None)
    }

    /// Completes the pack, and removes what is left of an older one.
    ///
    /// Everything is written in full inside the work folder first, and one rename then makes it the
    /// pack. Wherever the run ends, or if the disk fills, one of the two is therefore whole.
    pub fn publish(&self, catalog: Catalog, ids: Ids, files: &[TextFile]) -> Result<()> {
        let blame = |error: io::Error| Error::from(error).in_file(self.path.display());
        let draft = self.path.join(UNFINISHED_WORK).join(DRAFT);
        self.move_into_place().map_err(blame)?;
        unless_absent(fs::remove_dir_all(&draft)).map_err(blame)?;
        output::create_folder(&draft)?;
        let mut names: HashSet<String> = catalog.shard_names().map(str::to_owned).collect();
        for file in files {
            output::write(&draft.join(&file.name), file.text.as_bytes())?;
            names.insert(file.name.clone());
        }
        catalog.write(ids, &draft.join(INDEX))?;

        // Packing takes long enough for an edit.
        self.refuse_losing_a_pack()?;
        self.commit(&draft, &names)
            .and_then(|()| self.move_into_place())
            .and_then(|()| self.tidy(&names))
            .map_err(blame)
    }

    fn commit(&self, draft: &Path, names: &HashSet<String>) -> io::Result<()> {
        // A pack without a manifest must never be read with that of the older one.
        if !names.contains(MANIFEST) {
            unless_absent(fs::remove_file(self.path.join(MANIFEST)))?;
        }
        fs::rename(draft, draft.with_file_name(COMMITTED))
    }

    /// Moves the committed files to the pack's own, which a killed run may have begun.
    ///
    /// The old index goes first and the new one comes last. So a copy in a bucket or an archive,
    /// where committed files do not count, never has one with the other's manifest.
    fn move_into_place(&self) -> io::Result<()> {
        let committed = self.path.join(UNFINISHED_WORK).join(COMMITTED);
        if committed.join(INDEX).is_file() {
            unless_absent(fs::remove_file(self.path.join(INDEX)))?;
            for entry in fs::read_dir(&committed)? {
                let name = entry?.file_name();
                if name != INDEX {
                    fs::rename(committed.join(&name), self.path.join(&name))?;
                }
            }
            fs::rename(committed.join(INDEX), self.path.join(INDEX))?;
        }
        unless_absent(fs::remove_dir_all(committed))
    }

    /// Removes the files of older packs, which are not among `names`, and all unfinished work.
    fn tidy(&self, names: &HashSet<String>) -> io::Result<()> {
        for entry in fs::read_dir(self.path)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_of_a_pack = is_shard_name(&name) || name == NORMALIZATION || name == STATISTICS;
            if is_of_a_pack && !names.contains(&name) || name.starts_with(output::UNFINISHED) {
                fs::remove_file(entry.path())?;
            }
        }
        fs::remove_dir_all(self.path.join(UNFINISHED_WORK))
    }
}

impl Drop for PackFolder<'_> {
    fn drop(&mut self) {
        // Closing is not enough while a process that was forked meanwhile has the file open.
        let _ = self.lock.unlock();
    }
}

/// The system frees the lock when its process ends, however it does.
fn lock(path: &Path, access: Access) -> Result<fs::File> {
    let mut options = fs::File::options();
    let file = options.read(true).append(true).create(true).open(path)?;
    let locked = match access {
        Access::Alone => file.try_lock(),
        Access::WithOtherRanks => file.try_lock_shared(),
    };
    match locked {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::new(
            ErrorKind::Io,
            "another run is writing this pack",
        )
        .with_help("wait for it to end; to share the work among processes, give each a --rank")),
        // Some clusters mount their disks without locks, and could otherwise not pack at all.
        Err(TryLockError::Error(error)) if error.kind() == io::ErrorKind::Unsupported => Ok(file),
        Err(TryLockError::Error(error)) => Err(Error::from(error).within("cannot lock it")),
    }
}

fn unless_absent(removal: io::Result<()>) -> io::Result<()> {
    match removal {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
