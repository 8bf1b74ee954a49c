//! Tests that hold the fast decoder to what the `png` crate gives.

use libdeflater::{CompressionLvl, Compressor};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::*;
use crate::limits::Limits;
use crate::runtime::simd::on_every_level;

const KINDS: [(ColorType, BitDepth); 9] = [
    (ColorType::Indexed, BitDepth::Eight),
    (ColorType::Grayscale, BitDepth::Eight),
    (ColorType::Grayscale, BitDepth::Sixteen),
    (ColorType::GrayscaleAlpha, BitDepth::Eight),
    (ColorType::GrayscaleAlpha, BitDepth::Sixteen),
    (ColorType::Rgb, BitDepth::Eight),
    (ColorType::Rgb, BitDepth::Sixteen),
    (ColorType::Rgba, BitDepth::Eight),
    (ColorType::Rgba, BitDepth::Sixteen),
];

/// A chunk's name and data.
type NamedChunk = (&'static [u8; 4], Vec<u8>);

/// A PNG before it is compressed.
#[derive(Clone, Debug)]
struct Draft {
    color: ColorType,
    depth: BitDepth,
    width: usize,
    /// The code of each row's filter.
    filters: Vec<u8>,
    /// The filtered bytes, which are repeated to fill the rows.
    filling: Vec<u8>,
}

impl Draft {
    fn photo(filters: &[u8]) -> Self {
        Self {
            color: ColorType::Rgb,
            depth: BitDepth::Eight,
            width: 7,
            filters: filters.to_vec(),
            filling: (0..=250).collect(),
        }
    }

    fn stored_rows(&self) -> Vec<u8> {
        let row_bytes = self.width * self.color.samples() * dtype_for(self.depth).size();
        let mut filling = self.filling.iter().cycle();
        let mut rows = Vec::new();
        for &filter in &self.filters {
            rows.push(filter);
            rows.extend(filling.by_ref().take(row_bytes));
        }
        rows
    }

    /// Its chunks, with the pixels in two.
    fn chunks(&self) -> Vec<NamedChunk> {
        let rows = self.stored_rows();
        let mut compressor = Compressor::new(CompressionLvl::default());
        let mut stream = vec![0; compressor.zlib_compress_bound(rows.len())];
        let len = compressor.zlib_compress(&rows, &mut stream).unwrap();

        let mut header = (self.width as u32).to_be_bytes().to_vec();
        header.extend((self.filters.len() as u32).to_be_bytes());
        header.extend([self.depth as u8, self.color as u8, 0, 0, 0]);
        let mut chunks = vec![(b"IHDR", header)];
        if self.color == ColorType::Indexed {
            chunks.push((b"PLTE", vec![7; 3 * 256]));
        }
        chunks.push((b"IDAT", stream[..len / 2].to_vec()));
        chunks.push((b"IDAT", stream[len / 2..len].to_vec()));
        chunks.push((b"IEND", Vec::new()));
        chunks
    }
}

fn file_of(chunks: &[NamedChunk]) -> Bytes {
    let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
    for (name, data) in chunks {
        let checked = [name.as_slice(), data].concat();
        file.extend((data.len() as u32).to_be_bytes());
        file.extend(&checked);
        file.extend(crc32fast::hash(&checked).to_be_bytes());
    }
    file.into()
}

/// What the crate alone decodes.
fn expected(file: &[u8]) -> Result<Array> {
    let limits = Limits::default();
    let (reader, picture) = open(file, &DecodeOptions::plain(&limits))?;
    decode_with_crate(reader, &picture)
}

/// What the fast decoder alone decodes.
fn found(file: &[u8], area: &Area) -> Option<Bytes> {
    let limits = Limits::default();
    let (reader, _) = open(file, &DecodeOptions::plain(&limits)).ok()?;
    decode_ordinary(file, &reader, area).unwrap()
}

fn cropped(image: &Array, area: &Area) -> Vec<u8> {
    let pixel_bytes = image.shape()[2] * image.dtype().size();
    let mut bytes = Vec::new();
    for row in area.rows.clone() {
        let first_pixel = row * image.shape()[1] + area.columns.start;
        let len = area.columns.len() * pixel_bytes;
        bytes.extend(&image.bytes()[first_pixel * pixel_bytes..][..len]);
    }
    bytes
}

fn any_filters() -> impl Strategy<Value = Vec<u8>> {
    let mixes = vec![
        vec![0, 1, 2, 3, 4],
        vec![0, 1],
        vec![2, 3, 4],
        vec![1],
        vec![3],
        vec![4],
        // Strips that are summed row by row then alternate with the others.
        [vec![1; 20], vec![4]].concat(),
    ];
    select(mixes).prop_flat_map(|mix| prop::collection::vec(select(mix), 1..52))
}

fn any_draft() -> impl Strategy<Value = Draft> {
    // Small differences between neighbours make Paeth's ties frequent.
    let small = prop::collection::vec(select(vec![0, 1, 2, 254, 255]), 101);
    let filling = prop_oneof![small, prop::collection::vec(any::<u8>(), 101)];
    let parts = (select(KINDS.to_vec()), 1..36usize, any_filters(), filling);
    parts.prop_map(|((color, depth), width, filters, filling)| Draft {
        color,
        depth,
        width,
        filters,
        filling,
    })
}

fn any_span(len: usize) -> impl Strategy<Value = std::ops::Range<usize>> {
    (0..len, 0..len).prop_map(|(a, b)| a.min(b)..a.max(b) + 1)
}

fn any_draft_and_area() -> impl Strategy<Value = (Draft, Area)> {
    any_draft().prop_flat_map(|draft| {
        let spans = (any_span(draft.filters.len()), any_span(draft.width));
        (
            Just(draft),
            spans.prop_map(|(rows, columns)| Area { rows, columns }),
        )
    })
}

#[test]
fn every_mix_of_filters_gives_the_crates_pixels_in_every_area() {
    let config = Config {
        cases: 150,
        failure_persistence: None,
        ..Config::default()
    };
    let fixed_draws = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut runner = TestRunner::new_with_rng(config, fixed_draws);
    let outcome = runner.run(&any_draft_and_area(), |(draft, area)| {
        let file = file_of(&draft.chunks());
        let image = expected(&file).unwrap();
        let whole = Area::whole(draft.filters.len(), draft.width);
        assert!(found(&file, &whole).unwrap() == image.bytes());
        let part = cropped(&image, &area);
        on_every_level(|| assert!(found(&file, &area).unwrap() == part));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_crop_far_above_the_last_row_gives_the_crates_pixels() {
    let draft = Draft {
        width: 200,
        ..Draft::photo(&[4, 3, 2, 4].repeat(50))
    };
    let file = file_of(&draft.chunks());
    let area = Area {
        rows: 5..20,
        columns: 3..30,
    };
    assert!(found(&file, &area).unwrap() == cropped(&expected(&file).unwrap(), &area));
}

#[test]
fn a_crop_is_declined_if_any_byte_is_changed_or_missing() {
    let file = file_of(&Draft::photo(&[1, 4, 3]).chunks());
    let corner = Area::whole(1, 1);
    assert!(found(&file, &corner).is_some());
    for position in 0..file.len() {
        let mut changed = file.to_vec();
        changed[position] ^= 1;
        assert_eq!(found(&changed, &corner), None, "changed at {position}");
        assert_eq!(found(&file[..position], &corner), None, "cut at {position}");
    }
}

#[test]
fn chunks_that_the_crate_refuses_are_declined() {
    let chunks = Draft::photo(&[1, 4, 3]).chunks();
    let between_pixels = 2;
    let after_pixels = 3;
    let strays = [
        (between_pixels, b"tEXt"),
        (after_pixels, b"IHDR"),
        (after_pixels, b"WHAT"),
        (after_pixels, b"IEND"),
        (after_pixels, b"fdAT"),
        (after_pixels, b"fcTL"),
    ];
    for (position, name) in strays {
        let mut chunks = chunks.clone();
        chunks.insert(position, (name, vec![1; 13]));
        let file = file_of(&chunks);
        assert!(expected(&file).is_err(), "{}", name.escape_ascii());
        assert_eq!(found(&file, &Area::whole(1, 1)), None);
    }
}

#[test]
fn optional_chunks_change_no_pixel() {
    let mut chunks = Draft::photo(&[1, 4, 3]).chunks();
    chunks.insert(3, (b"tEXt", b"Title\0a".to_vec()));
    chunks.insert(1, (b"tRNS", vec![0, 0, 0, 1, 0, 2]));
    let file = file_of(&chunks);
    assert!(found(&file, &Area::whole(3, 7)).unwrap() == expected(&file).unwrap().bytes());
}

#[test]
fn an_unknown_filter_is_an_error() {
    let limits = Limits::default();
    let file = file_of(&Draft::photo(&[1, 5, 3]).chunks());
    let error = PngFormat
        .read_array(file, &DecodeOptions::plain(&limits))
        .unwrap_err();
    assert_eq!(error.kind(), crate::error::ErrorKind::Corrupt);
}

#[test]
fn a_wrong_zlib_checksum_is_tolerated_as_the_crate_does() {
    let limits = Limits::default();
    let mut chunks = Draft::photo(&[1, 4, 3]).chunks();
    let image = expected(&file_of(&chunks)).unwrap();
    let (_, end_of_stream) = &mut chunks[2];
    *end_of_stream.last_mut().unwrap() ^= 1;
    assert_eq!(
        PngFormat
            .read_array(file_of(&chunks), &DecodeOptions::plain(&limits))
            .unwrap(),
        image
    );
}

#[test]
fn an_area_outside_the_picture_is_declined() {
    let file = file_of(&Draft::photo(&[1, 4, 3]).chunks());
    for area in [Area::whole(4, 7), Area::whole(3, 8), Area::whole(0, 0)] {
        assert_eq!(found(&file, &area), None);
    }
}
