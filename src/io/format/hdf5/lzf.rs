//! LZF, the fast compression that h5py brings. The crate for it is deprecated.

use hdf5_reader::FilterRegistry;
use hdf5_reader::error::Error as Hdf5Error;

pub(super) const FILTER_LZF: u16 = 32000;

/// The length in a token's first byte that says that another byte adds to it.
const LONG_MATCH: usize = 7;

/// The crate's filters, and LZF for chunks of up to `most_bytes`.
pub(super) fn filters_with_lzf(most_bytes: usize) -> FilterRegistry {
    let mut filters = FilterRegistry::new();
    filters.register(
        FILTER_LZF,
        Box::new(move |_, stored, _| {
            let invalid = || Hdf5Error::DecompressionError("invalid LZF".to_owned());
            decompress(stored, most_bytes).ok_or_else(invalid)
        }),
    );
    filters
}

/// Each token starts with three bits of a length and five of a number. With no length, that number
/// counts the bytes that follow as they are. Otherwise it starts the distance to bytes to repeat.
fn decompress(mut stored: &[u8], most_bytes: usize) -> Option<Vec<u8>> {
    let next_byte = |stored: &mut &[u8]| stored.split_off_first().map(|&byte| usize::from(byte));
    let mut out = Vec::with_capacity(stored.len());
    while let Some(token) = next_byte(&mut stored) {
        let (mut len, number) = (token / 32, token % 32);
        if len == 0 {
            out.extend_from_slice(stored.split_off(..=number)?);
        } else {
            if len == LONG_MATCH {
                len += next_byte(&mut stored)?;
            }
            let distance = number * 256 + next_byte(&mut stored)? + 1;
            let start = out.len().checked_sub(distance)?;
            let end = out.len() + len + 2;
            // The repeated bytes may include those that are being written.
            while out.len() < end {
                let count = (end - out.len()).min(out.len() - start);
                out.extend_from_within(start..start + count);
            }
        }
        if out.len() > most_bytes {
            return None;
        }
    }
    Some(out)
}
