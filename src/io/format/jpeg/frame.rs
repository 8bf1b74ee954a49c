//! How a JPEG's pixels are coded, and whether it has all of them.

use super::segments::{END_OF_IMAGE, START_OF_SCAN, Segments};
use crate::error::{Error, Result};
use crate::io::format::picture;

pub(super) const FORMAT: &str = "JPEG";

const FIRST_PROCESS: u8 = 0xc0;
const NUMBER_OF_LINES: u8 = 0xdc;

/// Each scan is a pass over all pixels. Usual files have about ten.
pub(super) const MOST_SCANS: usize = 100;

/// The segment that says how the pixels are coded.
pub(super) struct Frame<'a> {
    /// The number n of its marker, which the standard calls SOFn.
    process: u8,
    pub bits: u8,
    has_height: bool,
    /// The id, the sampling factors and the quantization table of each.
    components: &'a [[u8; 3]],
    later_segments: Segments<'a>,
}

impl<'a> Frame<'a> {
    pub fn find(file: &'a [u8]) -> Option<Self> {
        // The gaps in these ranges are the markers of tables.
        let is_frame = |code| matches!(code, 0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf);
        let mut segments = Segments::of(file);
        let segment = segments.find(|segment| is_frame(segment.code))?;
        let (&[bits, height_high, height_low, ..], components) =
            segment.body.split_first_chunk::<6>()?;
        Some(Self {
            process: segment.code - FIRST_PROCESS,
            bits,
            has_height: [height_high, height_low] != [0, 0],
            components: components.as_chunks().0,
            later_segments: segments,
        })
    }

    pub fn is_lossless(&self) -> bool {
        matches!(self.process, 3 | 7 | 11 | 15)
    }

    fn is_progressive(&self) -> bool {
        matches!(self.process, 2 | 6 | 10 | 14)
    }

    fn is_hierarchical(&self) -> bool {
        matches!(self.process, 5..=7 | 13..=15)
    }

    pub fn is_arithmetic(&self) -> bool {
        self.process >= 9
    }

    fn is_followed_by(&self, code: u8) -> bool {
        let mut segments = self.later_segments.clone();
        segments.any(|segment| segment.code == code)
    }

    /// The header of each scan.
    fn scans(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let segments = self.later_segments.clone();
        segments.filter_map(|segment| (segment.code == START_OF_SCAN).then_some(segment.body))
    }

    /// Refuses the valid files that the decoder would misread, or take for damaged.
    pub fn check_is_supported(&self) -> Result<()> {
        let bits = self.bits;
        let count = self.components.len();
        let are_valid_bits = bits == 12 || self.is_lossless() && (2..=16).contains(&bits);
        // The decoder takes only powers of two.
        let has_thirds = |&[_, factors, _]: &[u8; 3]| factors / 16 == 3;
        let cause = if self.is_hierarchical() {
            "it is hierarchical".to_owned()
        } else if bits != 8 && are_valid_bits {
            format!("it has {bits} bits")
        } else if count > 4 {
            format!("it has {count} channels")
        } else if self.components.iter().any(has_thirds) {
            "it has a sampling factor of 3".to_owned()
        } else if !self.has_height && self.is_followed_by(NUMBER_OF_LINES) {
            "its height comes after its pixels".to_owned()
        } else {
            return Ok(());
        };
        Err(picture::unsupported(FORMAT, cause))
    }

    /// Refuses a file that ends between two scans. It would decode to a blurred or grey picture.
    pub fn check_is_complete(&self) -> Result<()> {
        // An arithmetic code may leave out its last zeros, so only this marker shows a cut.
        if self.is_arithmetic() && !self.is_followed_by(END_OF_IMAGE) {
            return Err(damaged("it has no end"));
        }
        let is_complete = if self.is_progressive() {
            self.has_all_coefficients()?
        } else {
            self.has_all_components()
        };
        if !is_complete {
            return Err(damaged("it lacks its last scans"));
        }
        Ok(())
    }

    /// A scan's header starts with the number of its components.
    fn has_all_components(&self) -> bool {
        let mut count = 0;
        self.scans().any(|scan| {
            count += scan.first().map_or(0, |&count| usize::from(count));
            count >= self.components.len()
        })
    }

    /// Whether some scan holds the lowest bit of each coefficient of each component.
    fn has_all_coefficients(&self) -> Result<bool> {
        // By a component's id, a bit for each of its 64 coefficients.
        let mut finished = [0u64; 256];
        for (index, scan) in self.scans().enumerate() {
            if index == MOST_SCANS {
                let cause = format!("it has over {MOST_SCANS} scans");
                return Err(picture::unsupported(FORMAT, cause));
            }
            if let [_, components @ .., first @ 0..64, last @ 0..64, bits] = scan
                && bits.is_multiple_of(16)
            {
                let coefficients = (u64::MAX << first) & (u64::MAX >> (63 - last));
                for &[id, _tables] in components.as_chunks().0 {
                    finished[usize::from(id)] |= coefficients;
                }
            }
        }
        let is_finished = |&[id, ..]: &[u8; 3]| finished[usize::from(id)] == u64::MAX;
        Ok(self.components.iter().all(is_finished))
    }
}

pub(super) fn damaged(cause: &str) -> Error {
    picture::damaged(FORMAT, cause)
}
