//! Finding the pages of a TIFF that are the image, among its overviews and masks.

use super::directory::{Directory, File, Tag};
use super::refusal::damaged;
use crate::error::{Error, ErrorKind, Result};

/// The flags of `NewSubfileType` that mark a smaller copy of the image, and a mask for it.
const OVERVIEW_FLAG: u64 = 1;
const MASK_FLAG: u64 = 4;

/// More than an image has channels, overviews and masks.
const MOST_PAGES: usize = 1024;

/// What matters here comes first in a description.
const DESCRIPTION_BYTES: usize = 1024;

/// The page that holds the image, or one for each of its channels if ImageJ has written it.
pub(super) fn full_size_pages(file: File<'_>) -> Result<Vec<Directory<'_>>> {
    let mut pages = all_pages(file)?;
    let Some(first) = pages.first() else {
        return Err(damaged("it has no pages"));
    };
    // A description that cannot be read does no harm to the pixels.
    let description = first.bytes(Tag::DESCRIPTION, DESCRIPTION_BYTES);
    let description = String::from_utf8_lossy(description.as_deref().unwrap_or_default());
    let images = imagej_count(&description, "images");
    if images > 1 && imagej_count(&description, "channels") == images && pages.len() == images {
        return Ok(pages);
    }
    // ImageJ and tifffile may list only the first page of a stack.
    if images > 1 || description.contains("\"truncated\": true") {
        return Err(several_pages());
    }

    let mut image = 0;
    for (index, page) in pages.iter().enumerate().skip(1) {
        if is_marked_as_extra(page)? {
            continue;
        }
        if is_marked_as_extra(&pages[image])? {
            image = index;
        } else if !is_smaller(page, &pages[image])? {
            return Err(several_pages());
        }
    }
    Ok(vec![pages.swap_remove(image)])
}

/// ImageJ describes a stack in lines such as `channels=3`, and leaves out those of 1.
fn imagej_count(description: &str, name: &str) -> usize {
    let lines = description
        .strip_prefix("ImageJ=")
        .unwrap_or_default()
        .lines();
    let mut values = lines.filter_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    values.find_map(|value| value.parse().ok()).unwrap_or(1)
}

fn all_pages(file: File<'_>) -> Result<Vec<Directory<'_>>> {
    let mut pages = Vec::new();
    let mut visited = Vec::new();
    let mut tag_bytes = 0;
    let mut offset = file.first_directory()?;
    while offset != 0 {
        if visited.contains(&offset) {
            return Err(damaged("its pages form a loop"));
        }
        if pages.len() == MOST_PAGES {
            return Err(several_pages());
        }
        visited.push(offset);
        let page = file.directory_at(offset)?;
        tag_bytes += page.stored_len() as u64;
        if tag_bytes > file.len() {
            return Err(damaged("its pages overlap"));
        }
        offset = page.next;
        pages.push(page);
    }
    Ok(pages)
}

fn is_marked_as_extra(page: &Directory<'_>) -> Result<bool> {
    let flags = page.number(Tag::NEW_SUBFILE_TYPE)?.unwrap_or(0);
    Ok(flags & (OVERVIEW_FLAG | MASK_FLAG) != 0)
}

/// Not every writer marks its overviews.
fn is_smaller(page: &Directory<'_>, image: &Directory<'_>) -> Result<bool> {
    let is_narrower = page.side(Tag::IMAGE_WIDTH)? < image.side(Tag::IMAGE_WIDTH)?;
    let is_shorter = page.side(Tag::IMAGE_LENGTH)? < image.side(Tag::IMAGE_LENGTH)?;
    Ok(is_narrower && is_shorter)
}

pub(super) fn several_pages() -> Error {
    let cause = "a TIFF of several full-size pages is not supported";
    let help = "save each page as a file, or all as the bands of one page \
                (in tifffile, give planarconfig)";
    Error::new(ErrorKind::Unsupported, cause).with_help(help)
}
