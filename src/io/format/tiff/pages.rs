//! Finding the one page of a TIFF that is the image, among its overviews and masks.

use super::directory::{Directory, File, Tag};
use super::refusal::damaged;
use crate::error::{Error, ErrorKind, Result};

/// The flags of `NewSubfileType` that mark a smaller copy of the image, and a mask for it.
const OVERVIEW_FLAG: u64 = 1;
const MASK_FLAG: u64 = 4;

/// Overviews halve the size each time, so even with a mask each there are fewer than this.
const MOST_PAGES: usize = 128;

pub(super) fn full_size_page(file: File<'_>) -> Result<Directory<'_>> {
    let mut pages = all_pages(file)?.into_iter();
    let Some(mut image) = pages.next() else {
        return Err(damaged("it has no pages"));
    };
    for page in pages {
        if is_marked_as_extra(&page)? {
            continue;
        }
        if is_marked_as_extra(&image)? {
            image = page;
        } else if !is_smaller(&page, &image)? {
            return Err(several_pages());
        }
    }
    Ok(image)
}

fn all_pages(file: File<'_>) -> Result<Vec<Directory<'_>>> {
    let mut pages = Vec::new();
    let mut visited = Vec::new();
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

fn several_pages() -> Error {
    let cause = "a TIFF of several full-size pages is not supported";
    let help = "save each page as a file, or all as the bands of one page \
                (in tifffile, give planarconfig)";
    Error::new(ErrorKind::Unsupported, cause).with_help(help)
}
