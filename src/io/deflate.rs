//! Inflating the entries of zip files, npz among them, and the pixels of PNGs.

use bytes::Bytes;
use deflate64::InflaterManaged;
use libdeflater::{DecompressionError, Decompressor};

use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

/// Deflate cannot compress better than this, so a file that declares more is damaged.
pub(crate) const BEST_RATIO: usize = 1032;

/// In Deflate64, a match of 18 bits stands for up to 64 KiB.
pub(crate) const BEST_DEFLATE64_RATIO: usize = 1 << 15;

/// The most that one step of inflating writes, which is a block stored without compression.
const LONGEST_STEP: usize = u16::MAX as usize;

/// Up to `declared_len` bytes from a raw deflate stream. `damaged_by` words the error.
pub(crate) fn inflate(
    deflated: &[u8],
    declared_len: usize,
    damaged_by: fn(DecompressionError) -> Error,
) -> Result<Bytes> {
    let mut inflated = Scratch::new(declared_len)?;
    // libdeflate inflates arrays faster than ISA-L, zlib-rs, fdeflate and zune-inflate.
    let len = Decompressor::new()
        .deflate_decompress(deflated, &mut inflated)
        .map_err(damaged_by)?;
    Ok(inflated.freeze().slice(..len))
}

/// Up to `declared_len` bytes from a Deflate64 stream. There are fewer if it is damaged.
pub(crate) fn inflate64(deflated: &[u8], declared_len: usize) -> Result<Bytes> {
    let mut inflated = Scratch::new(declared_len)?;
    let result = InflaterManaged::new().inflate(deflated, &mut inflated);
    Ok(inflated.freeze().slice(..result.bytes_written))
}

/// Fills `out` from the start of a zlib stream, and tells whether the stream was good for that.
pub(crate) fn fill_from_zlib(stream: &[u8], out: &mut [u8]) -> bool {
    let mut decompressor = fdeflate::Decompressor::new();
    decompressor.ignore_adler32();
    let read = decompressor.read(stream, out, 0, true);
    read.is_ok_and(|(_, written)| written == out.len())
}

/// The first `wanted_len` bytes of a zlib stream that should hold `full_len`. `None` if it is
/// damaged or has another length, as far as it was inflated.
pub(crate) fn inflate_start_of_zlib(
    stream: &[u8],
    wanted_len: usize,
    full_len: usize,
) -> Result<Option<Bytes>> {
    // libdeflate cannot be told to stop, but it writes in order and gives up at the first step that
    // does not fit. With room for one more step, it has written all that is wanted by then.
    //
    // Its manual does not promise to leave that output in place when it gives up. The test
    // `the_start_of_a_stream_is_complete_wherever_inflating_stops` holds it to that. If a newer
    // libdeflate fails that test, make `room` the full length.
    let room = full_len.min(wanted_len.saturating_add(LONGEST_STEP));
    let mut inflated = Scratch::new(room)?;
    let is_as_expected = match Decompressor::new().zlib_decompress(stream, &mut inflated) {
        Ok(len) => len == full_len,
        Err(DecompressionError::InsufficientSpace) => room < full_len,
        Err(DecompressionError::BadData) => false,
    };
    Ok(is_as_expected.then(|| inflated.freeze().slice(..wanted_len)))
}

#[cfg(test)]
mod tests {
    use libdeflater::{CompressionLvl, Compressor};

    use super::*;

    const LEN: usize = 4 * LONGEST_STEP;

    fn zlib(bytes: &[u8], level: i32) -> Vec<u8> {
        let mut compressor = Compressor::new(CompressionLvl::new(level).unwrap());
        let mut stream = vec![0; compressor.zlib_compress_bound(bytes.len())];
        let len = compressor.zlib_compress(bytes, &mut stream).unwrap();
        stream.truncate(len);
        stream
    }

    /// Bytes that are never zero, with both repeats and surprises.
    fn contents() -> Vec<u8> {
        let byte = |index: usize| 1 + (index / 3 * (index / 1000) % 251) as u8;
        (0..LEN).map(byte).collect()
    }

    #[test]
    fn the_start_of_a_stream_is_complete_wherever_inflating_stops() {
        let contents = contents();
        // Level 0 stores blocks of the greatest length.
        for level in [0, 1, 6] {
            let stream = zlib(&contents, level);
            for block_start in (0..LEN).step_by(LONGEST_STEP) {
                for wanted in [0, 1, 2, 300, LONGEST_STEP - 1].map(|more| block_start + more) {
                    // A buffer from the pool could hold the right bytes already.
                    Scratch::release_pool();
                    let start = inflate_start_of_zlib(&stream, wanted, LEN).unwrap();
                    assert!(
                        start.unwrap() == contents[..wanted],
                        "{wanted}, level {level}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_stream_of_another_length_gives_nothing() {
        let stream = zlib(&contents(), 6);
        for declared in [LEN - 1, LEN + 1, 2 * LEN] {
            assert_eq!(
                inflate_start_of_zlib(&stream, LEN - 1, declared).unwrap(),
                None
            );
        }
        let cut = &stream[..stream.len() / 4];
        assert_eq!(inflate_start_of_zlib(cut, LEN / 2, LEN).unwrap(), None);
    }
}
