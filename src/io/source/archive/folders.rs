//! Many archives below a root, each seen as a folder with its own name less the extension.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::contents::{MemberContents, StoredMember};
use super::members::Members;
use super::{is_archive, members_of};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::output;
use crate::io::source::{
    FileTree, FileVersion, Glob, OnDisk, OpenFile, RangedFile, TreeFile, extension_start, is_below,
};
use crate::io::version::StoredFormat;
use crate::limits::Bound;
use crate::runtime::digest::Digest;
use crate::runtime::threads::Workers;

const INDEX_FORMAT: StoredFormat = StoredFormat {
    name: "archive-index",
    version: 1,
};

/// A tar has a header before each member, so indexing a remote one downloads it in such pieces.
const INDEXING_REQUEST_BYTES: u64 = 1 << 20;

struct ArchiveFolders {
    root: Arc<dyn FileTree>,
    /// By the folder that each is seen as.
    archives: BTreeMap<String, IndexedArchive>,
}

struct IndexedArchive {
    file: RangedFile,
    members: Members,
}

/// `root`, with the archives that match `patterns` as folders. Their indices are kept in `cache`.
///
/// Each pattern must match, unless `may_be_absent`.
pub(crate) fn with_archives(
    root: &Arc<dyn FileTree>,
    patterns: &[String],
    may_be_absent: bool,
    workers: &Workers,
    cache: Option<&Path>,
) -> Result<Arc<dyn FileTree>> {
    let mut found = BTreeMap::new();
    let mut searched = Vec::new();
    for pattern in patterns {
        let glob = Glob::new(pattern).map_err(|error| error.within("\"archives\""))?;
        let matches = glob.find(&**root, is_archive)?;
        if matches.is_empty() && !may_be_absent {
            let cause = format!("no tar or zip matches {pattern:?}");
            let error = Error::new(ErrorKind::Missing, cause).with_help("correct \"archives\"");
            return Err(error.in_file(root.locate("")));
        }
        found.extend(matches.into_iter().map(|it| (it.path.clone(), it)));
        searched.push(glob.folder().to_owned());
    }
    if found.is_empty() {
        return Ok(root.clone());
    }
    let found: Vec<_> = found.into_values().collect();
    let index = |index: usize| {
        let file = found[index].in_tree();
        IndexedArchive::open(root, file, cache).map_err(|it| it.in_file(root.locate(file.path)))
    };
    let mut tree = ArchiveFolders {
        root: root.clone(),
        archives: BTreeMap::new(),
    };
    workers.run("indexing", found.len(), index, |index, archive| {
        let path = &found[index].path;
        let folder = &path[..extension_start(path)];
        match tree.archives.insert(folder.to_owned(), archive) {
            Some(other) => Err(tree.taken(path, other.file.in_tree().path)),
            None => Ok(()),
        }
    })?;
    searched.dedup();
    for folder in searched {
        tree.refuse_real_folders(&folder)?;
    }
    Ok(Arc::new(tree))
}

impl IndexedArchive {
    fn open(root: &Arc<dyn FileTree>, listed: TreeFile<'_>, cache: Option<&Path>) -> Result<Self> {
        // A second write to a file that is this new might leave its stamp as it is.
        let is_settled = !root.is_local() || root.version(listed.path).is_some();
        let file = RangedFile::open(root, listed)?;
        let key = Digest::default().text(root.identity()).text(listed.path);
        let name = format!("archive-{:032x}.safetensors", key.finish_wide());
        let cached = cache.map(|folder| folder.join(name));
        if let Some(path) = &cached
            && let Ok(stored) = ChecksummedFile::read(path, INDEX_FORMAT)
            && stored
                .get::<u64>("stamp")
                .is_ok_and(|it| it == [file.stamp()])
            && let Some(members) = Members::from_file(&stored)
        {
            return Ok(Self { file, members });
        }
        let members = file.with_open(INDEXING_REQUEST_BYTES, |it| members_of(it, listed.path))?;
        if let Some((folder, path)) = cache.zip(cached).filter(|_| is_settled)
            && let Some(mut stored) = members.to_file()
        {
            stored.put("stamp", vec![file.stamp()])?;
            // A cache that cannot be written only costs time.
            let _ = output::create_folder(folder).and_then(|()| stored.write(&path, INDEX_FORMAT));
        }
        Ok(Self { file, members })
    }
}

impl ArchiveFolders {
    /// The archive that a path lies in, and the path inside that.
    fn split<'p>(&self, path: &'p str) -> Option<(&IndexedArchive, &'p str)> {
        let mut slashes = path.match_indices('/').map(|(slash, _)| slash);
        slashes.find_map(|slash| Some((self.archives.get(&path[..slash])?, &path[slash + 1..])))
    }

    fn refuse_real_folders(&self, folder: &str) -> Result<()> {
        let mut fault = None;
        self.root.list(folder, &mut |file| {
            if let Ok(file) = file
                && let Some((archive, _)) = self.split(file.path)
            {
                fault.get_or_insert_with(|| self.taken(archive.file.in_tree().path, file.path));
            }
        })?;
        fault.map_or(Ok(()), Err)
    }

    fn taken(&self, archive: &str, other: &str) -> Error {
        let folder = &archive[..extension_start(archive)];
        let cause = format!("it would be seen as the folder {folder:?}, but there is {other:?}");
        let help = "remove one of the two, or leave the archive out of \"archives\"";
        let error = Error::config(cause).with_help(help);
        error.in_file(self.root.locate(archive))
    }

    fn contents_of(&self, archive: &IndexedArchive, inside: &str) -> Result<MemberContents> {
        let contents = archive.members.contents_of(inside);
        contents.map_err(|error| error.in_file(self.locate_in(archive, inside)))
    }

    fn locate_in(&self, archive: &IndexedArchive, inside: &str) -> String {
        format!("{}/{inside}", self.root.locate(archive.file.in_tree().path))
    }

    /// Gives `work` a member's bytes as they lie in the archive, and names it in any error. The
    /// whole member is fetched at once if it is within `wanted`.
    fn with_member<T>(
        &self,
        (archive, inside): (&IndexedArchive, &str),
        wanted: u64,
        work: impl FnOnce(StoredMember) -> Result<T>,
    ) -> Result<T> {
        let contents = self.contents_of(archive, inside)?;
        let is_wanted = contents.stored_len <= wanted;
        let ahead = if is_wanted { contents.span(inside) } else { 0 };
        let result = (archive.file).with_open(ahead, |it| work(contents.stored_in(it, inside)?));
        result.map_err(|error| error.in_file(self.locate_in(archive, inside)))
    }
}

impl FileTree for ArchiveFolders {
    fn identity(&self) -> &str {
        self.root.identity()
    }

    fn locate(&self, path: &str) -> String {
        match self.split(path) {
            Some((archive, inside)) => self.locate_in(archive, inside),
            None => self.root.locate(path),
        }
    }

    fn list(&self, folder: &str, visit: &mut dyn FnMut(Result<TreeFile<'_>>)) -> Result<()> {
        let is_shown = |path: &str| {
            let archive = self.archives.get(&path[..extension_start(path)]);
            archive.is_some_and(|archive| archive.file.in_tree().path == path)
        };
        self.root.list(folder, &mut |file| {
            if !file.as_ref().is_ok_and(|file| is_shown(file.path)) {
                visit(file);
            }
        })?;
        // A listing gives the stamps of all its files, or of none.
        let has_stamps = self.root.on_disk() == OnDisk::No;
        let mut path = String::new();
        for (own, archive) in &self.archives {
            let inside = match folder {
                _ if folder.is_empty() || folder == own || is_below(folder, own) => "",
                _ if is_below(own, folder) => &folder[own.len() + 1..],
                _ => continue,
            };
            for (member, contents) in archive.members.below(inside) {
                path.clear();
                path.extend([own, "/", member]);
                visit(match contents {
                    Ok(contents) => Ok(TreeFile {
                        path: &path,
                        stamp: has_stamps.then(|| contents.stamp(archive.file.stamp())),
                    }),
                    Err(fault) => Err(fault.clone().in_file(self.locate_in(archive, member))),
                });
            }
        }
        Ok(())
    }

    fn read(&self, file: TreeFile<'_>, bound: Bound) -> Result<Bytes> {
        match self.split(file.path) {
            Some(member) => self.with_member(member, bound.bytes, |stored| stored.read(bound)),
            None => self.root.read(file, bound),
        }
    }

    fn read_range(&self, file: TreeFile<'_>, range: Range<u64>) -> Result<Bytes> {
        match self.split(file.path) {
            Some(member) => self.with_member(member, 0, |stored| stored.read_range(range)),
            None => self.root.read_range(file, range),
        }
    }

    fn read_unchanged(&self, file: TreeFile<'_>, range: Range<u64>) -> Result<Bytes> {
        match self.split(file.path) {
            Some(_) => self.read_range(file, range),
            None => self.root.read_unchanged(file, range),
        }
    }

    fn size(&self, path: &str) -> Result<u64> {
        match self.split(path) {
            Some((archive, inside)) => Ok(self.contents_of(archive, inside)?.len),
            None => self.root.size(path),
        }
    }

    fn archives(&self) -> Vec<&str> {
        let archives = self.archives.values();
        archives.map(|it| it.file.in_tree().path).collect()
    }

    fn open_local(&self, file: TreeFile<'_>, bound: Bound) -> Result<Option<OpenFile>> {
        match self.split(file.path) {
            Some((archive, _)) if !archive.file.is_local() => Ok(None),
            Some(member) => self.with_member(member, 0, |stored| stored.open_local(bound)),
            None => self.root.open_local(file, bound),
        }
    }

    fn version(&self, path: &str) -> Option<FileVersion> {
        let archive = self.split(path).map(|(it, _)| it.file.in_tree().path);
        self.root.version(archive.unwrap_or(path))
    }

    fn stamp(&self, path: &str) -> Result<u64> {
        match self.split(path) {
            Some((archive, inside)) => Ok(self
                .contents_of(archive, inside)?
                .stamp(archive.file.stamp())),
            None => self.root.stamp(path),
        }
    }

    fn on_disk(&self) -> OnDisk<'_> {
        self.root.on_disk()
    }
}
