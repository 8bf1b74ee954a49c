//! Choosing the source for a root.

use std::path::Path;
use std::sync::Arc;

use super::archive::Archive;
use super::folder::Folder;
#[cfg(feature = "s3")]
use super::s3::Bucket;
use super::{FileTree, Remote};
use crate::error::{Error, ErrorKind, Result};

/// Opens a folder, an archive, or an address such as `s3://bucket/prefix`.
#[cfg_attr(not(feature = "s3"), allow(unused_variables))]
pub(crate) fn open(root: &Path, remote: &Remote) -> Result<Arc<dyn FileTree>> {
    let Some((scheme, place)) = root.to_str().and_then(|root| root.split_once("://")) else {
        return open_on_disk(root).map_err(|error| error.in_file(root.display()));
    };
    #[cfg(feature = "s3")]
    if scheme.eq_ignore_ascii_case("s3") {
        return Ok(Arc::new(Bucket::open(place, remote)?));
    }
    let cause = format!("this build cannot read {scheme}:// addresses");
    Err(Error::new(ErrorKind::Unsupported, cause)
        .in_file(root.display())
        .with_help("use a folder, or s3:// in a build with `--features s3`"))
}

fn open_on_disk(root: &Path) -> Result<Arc<dyn FileTree>> {
    if std::fs::metadata(root)?.is_dir() {
        Ok(Arc::new(Folder::open(root)?))
    } else {
        Ok(Arc::new(Archive::open(root)?))
    }
}
