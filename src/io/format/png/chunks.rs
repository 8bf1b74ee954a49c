//! The chunks of a PNG, and their checksums.

const SIGNATURE_BYTES: usize = 8;

/// A chunk is the length of its data, a name, the data, and a checksum of the name and the data.
struct Chunk<'a> {
    name: &'a [u8; 4],
    data: &'a [u8],
    name_and_data: &'a [u8],
    checksum: u32,
}

impl Chunk<'_> {
    fn is_intact(&self) -> bool {
        crc32fast::hash(self.name_and_data) == self.checksum
    }

    /// Whether the pixels are the same without it.
    fn is_optional(&self) -> bool {
        self.name[0].is_ascii_lowercase()
    }
}

/// The chunks of a file, up to the first that is cut short.
struct Chunks<'a> {
    rest: &'a [u8],
}

impl<'a> Chunks<'a> {
    fn of(file: &'a [u8]) -> Self {
        let rest = file.get(SIGNATURE_BYTES..).unwrap_or_default();
        Self { rest }
    }
}

impl<'a> Iterator for Chunks<'a> {
    type Item = Chunk<'a>;

    fn next(&mut self) -> Option<Chunk<'a>> {
        let (len, after_len) = self.rest.split_first_chunk::<4>()?;
        let (name, after_name) = after_len.split_first_chunk::<4>()?;
        let (data, after_data) = after_name.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        let (checksum, rest) = after_data.split_first_chunk::<4>()?;
        self.rest = rest;
        Some(Chunk {
            name,
            data,
            name_and_data: &after_len[..name.len() + data.len()],
            checksum: u32::from_be_bytes(*checksum),
        })
    }
}

/// The first intact EXIF chunk. It may come after the pixels, where the decoder would find it only
/// by inflating them.
pub(super) fn find_exif(file: &[u8]) -> Option<&[u8]> {
    Chunks::of(file)
        .take_while(|chunk| chunk.name != b"IEND")
        .find(|chunk| chunk.name == b"eXIf" && chunk.is_intact())
        .map(|chunk| chunk.data)
}

/// Where a chunk lies, relative to the chunks that hold the pixels.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Before,
    Within,
    After,
}

/// Joins the compressed pixels in `buffer`, which is no shorter than the file, and counts them.
///
/// `None` unless the file is one still picture whose chunks are all intact and in order. What the
/// chunks before the pixels say is for the `png` crate to judge.
pub(super) fn join_pixel_chunks(file: &[u8], buffer: &mut [u8]) -> Option<usize> {
    let mut len = 0;
    let mut position = Position::Before;
    for chunk in Chunks::of(file) {
        if !chunk.is_intact() {
            return None;
        }
        match chunk.name {
            b"acTL" | b"fcTL" | b"fdAT" => return None,
            b"IDAT" if position != Position::After => {
                buffer[len..][..chunk.data.len()].copy_from_slice(chunk.data);
                len += chunk.data.len();
                position = Position::Within;
            }
            b"IEND" if chunk.data.is_empty() => return Some(len),
            _ if position == Position::Before => {}
            _ if chunk.is_optional() => position = Position::After,
            _ => return None,
        }
    }
    None
}
