//! The segments of a JPEG, found without decoding anything.

const MARKER: u8 = 0xff;
const APPLICATION_1: u8 = 0xe1;
pub(super) const END_OF_IMAGE: u8 = 0xd9;
pub(super) const START_OF_SCAN: u8 = 0xda;

pub(super) struct Segment<'a> {
    /// The second byte of its marker.
    pub code: u8,
    /// What follows its length.
    pub body: &'a [u8],
}

/// The segments up to the end of the image, or up to the first that is cut short. The codes of the
/// scans and any stray bytes are skipped.
#[derive(Clone)]
pub(super) struct Segments<'a> {
    rest: &'a [u8],
}

impl<'a> Segments<'a> {
    pub fn of(file: &'a [u8]) -> Self {
        Self { rest: file }
    }

    pub fn before_pixels(self) -> impl Iterator<Item = Segment<'a>> {
        self.take_while(|segment| segment.code != START_OF_SCAN)
    }
}

impl<'a> Iterator for Segments<'a> {
    type Item = Segment<'a>;

    fn next(&mut self) -> Option<Segment<'a>> {
        loop {
            self.rest = &self.rest[memchr::memchr(MARKER, self.rest)? + 1..];
            let (&code, after) = self.rest.split_first()?;
            match code {
                END_OF_IMAGE => {
                    self.rest = &[];
                    return Some(Segment { code, body: &[] });
                }
                // These start with their length, which counts itself. One may hold a thumbnail.
                0xc0..=0xcf | 0xda..=0xfe => {
                    let len = u16::from_be_bytes(*after.first_chunk()?);
                    let (segment, rest) = after.split_at_checked(len.into())?;
                    self.rest = rest;
                    let body = segment.get(2..).unwrap_or_default();
                    return Some(Segment { code, body });
                }
                _ => {}
            }
        }
    }
}

/// As in Pillow and OpenCV, only the first EXIF segment counts, and only before the pixels.
pub(super) fn find_exif(file: &[u8]) -> Option<&[u8]> {
    Segments::of(file)
        .before_pixels()
        .filter(|segment| segment.code == APPLICATION_1)
        .find_map(|segment| segment.body.strip_prefix(b"Exif\0\0"))
}
