//! Inflating the entries of zip files, npz among them, and the pixels of PNGs.

mod prefix;

use bytes::Bytes;
use deflate64::InflaterManaged;
use libdeflater::{DecompressionError, Decompressor};

pub(crate) use self::prefix::READ_AHEAD;
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

/// Deflate cannot compress better than this, so a file that declares more is damaged.
pub(crate) const BEST_RATIO: usize = 1032;

/// In Deflate64, a match of 18 bits stands for up to 64 KiB.
pub(crate) const BEST_DEFLATE64_RATIO: usize = 1 << 15;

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

/// The first `wanted_len` bytes of a zlib stream, unless it is damaged or ends before them.
/// `padded` is the stream and [`READ_AHEAD`] other bytes.
pub(crate) fn inflate_start_of_zlib(padded: &[u8], wanted_len: usize) -> Result<Option<Bytes>> {
    let mut inflated = Scratch::new(wanted_len + prefix::SPARE_BYTES)?;
    let is_filled = prefix::inflate(padded, &mut inflated).is_some();
    Ok(is_filled.then(|| inflated.freeze().slice(..wanted_len)))
}

/// All of a zlib stream, unless it is damaged or does not hold exactly `len` bytes.
pub(crate) fn inflate_zlib(stream: &[u8], len: usize) -> Result<Option<Bytes>> {
    let mut inflated = Scratch::new(len)?;
    let result = Decompressor::new().zlib_decompress(stream, &mut inflated);
    Ok((result == Ok(len)).then(|| inflated.freeze()))
}

/// They hold the start of a stream to what was compressed, and to what libdeflate inflates.
#[cfg(test)]
mod tests {
    use libdeflater::{CompressionLvl, Compressor};
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::runtime::simd::on_every_level;

    fn zlib(bytes: &[u8], level: i32) -> Vec<u8> {
        let mut compressor = Compressor::new(CompressionLvl::new(level).unwrap());
        let mut stream = vec![0; compressor.zlib_compress_bound(bytes.len())];
        let len = compressor.zlib_compress(bytes, &mut stream).unwrap();
        stream.truncate(len);
        stream
    }

    fn start_of(stream: &[u8], len: usize) -> Option<Bytes> {
        inflate_start_of_zlib(&[stream, &[0xff; READ_AHEAD]].concat(), len).unwrap()
    }

    /// Literals, lengths and distances from the very common to the very rare, which gives codes of
    /// all lengths.
    fn contents(len: usize, rng: &mut ChaCha8Rng) -> Vec<u8> {
        let share_of_matches = [0.0, 0.05, 0.5][rng.random_range(0..3)];
        let spread = [1, 3, 8, 256][rng.random_range(0..4)];
        let mut bytes = vec![0];
        while bytes.len() < len {
            if !rng.random_bool(share_of_matches) {
                let rarity = rng.random::<u32>().leading_zeros();
                bytes.push((rarity * spread + rng.random_range(0..spread)) as u8);
                continue;
            }
            let [farthest, longest] = [15, 9].map(|bits| 1usize << rng.random_range(0..=bits));
            let distance = rng.random_range(1..=farthest.min(bytes.len()));
            for _ in 0..rng.random_range(1..=longest) {
                bytes.push(bytes[bytes.len() - distance]);
            }
        }
        bytes
    }

    #[test]
    fn the_start_of_a_stream_is_complete_wherever_inflating_stops() {
        for seed in 0..120 {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            // The shortest get the fixed codes, and the longest several blocks.
            let contents = contents([80, 3_000, 150_000][seed as usize % 3], &mut rng);
            let stream = zlib(&contents, [0, 1, 6, 12][rng.random_range(0..4)]);
            for wanted in [0, 1, rng.random_range(0..contents.len()), contents.len()] {
                // A buffer from the pool could hold the right bytes already.
                Scratch::release_pool();
                let start = start_of(&stream, wanted).unwrap();
                assert!(start == contents[..wanted], "seed {seed}, {wanted} bytes");
            }
            assert_eq!(start_of(&stream, contents.len() + 1), None);
        }
    }

    #[test]
    fn every_instruction_set_gives_the_same_bytes() {
        let contents = contents(50_000, &mut ChaCha8Rng::seed_from_u64(1));
        let stream = zlib(&contents, 6);
        on_every_level(|| assert!(start_of(&stream, 40_000).unwrap() == contents[..40_000]));
    }

    #[test]
    fn a_damaged_stream_gives_nothing_or_what_libdeflate_gives() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        for _ in 0..3_000 {
            let contents = contents(600, &mut rng);
            let mut stream = zlib(&contents, 6);
            let checksum_at = stream.len() - 4;
            let cut = &stream[..rng.random_range(0..checksum_at - 2)];
            assert_eq!(start_of(cut, contents.len()), None);

            stream[rng.random_range(2..checksum_at)] ^= 1 << rng.random_range(0..8);
            let start = start_of(&stream, 300);
            let whole = inflate(&stream[2..], 1 << 20, Error::config_from);
            if let (Some(start), Ok(whole)) = (start, whole) {
                assert!(whole.starts_with(&start));
            }
        }
    }

    #[test]
    fn a_whole_stream_of_another_length_gives_nothing() {
        let stream = zlib(&[7; 1_000], 6);
        assert!(inflate_zlib(&stream, 1_000).unwrap().unwrap() == [7; 1_000][..]);
        for declared in [999, 1_001] {
            assert_eq!(inflate_zlib(&stream, declared).unwrap(), None);
        }
    }
}
