//! A decoder for the kind of JPEG that nearly all photos are, which can leave out what lies outside
//! an area.
//!
//! It reads one Huffman-coded scan of grey, or of YCbCr whose chroma is whole or halved. Its values
//! are those of `zune-jpeg`, to the bit. It reports no errors: at anything unusual or
//! damaged it gives `None`, and the file is left to that crate.
//!
//! A scan is a sequence of MCUs, each with the blocks of 8×8 coefficients that cover one small
//! rectangle. Their codes have no fixed length, so those before the area must be read too. Only the
//! blocks inside it are turned into pixels. With restart markers, the codes above it are skipped.
//!
//! It needs AVX2, and a file of at least 16 KiB. `jpegtran -copy all` makes a progressive file
//! baseline without loss.

mod headers;
mod huffman;
mod idct;
mod pixels;
mod scan;
#[cfg(test)]
mod tests;

use std::ops::Range;

use bytes::Bytes;
use fearless_simd::Avx2;

use self::headers::{Headers, SIDE};
use self::huffman::Codes;
use self::pixels::{Plane, SPARE_BYTES, Upsampler, to_rgb};
use self::scan::Scan;
use crate::array::Area;
use crate::runtime::memory::Scratch;
use crate::runtime::simd;

/// In a smaller file, building the tables of codes takes longer than they save.
const FEWEST_BYTES: usize = 16 << 10;

/// `zune-jpeg` upsamples the narrowest images in another way.
const LEAST_WIDTH: usize = 16;

/// The grey or RGB pixels in `area` of a file whose headers `zune-jpeg` has accepted.
pub(super) fn decode(file: &[u8], area: &Area) -> Option<Bytes> {
    let avx2 = simd::level().as_avx2()?;
    let headers = Headers::read(file)?;
    let is_small = file.len() < FEWEST_BYTES || headers.width < LEAST_WIDTH;
    let is_inside = area.rows.end <= headers.height && area.columns.end <= headers.width;
    if is_small || !is_inside || area.rows.is_empty() || area.columns.is_empty() {
        return None;
    }
    let scan = Scan::read(&headers)?;
    let codes = Codes::of_components(&headers)?;

    let row_len = area.columns.len() * headers.components.len();
    let len = area.rows.len() * row_len;
    let mut pixels = Scratch::new(len + SPARE_BYTES).ok()?;
    let mut decoder = Decoder::new(avx2, &headers, area);
    let mut reader = scan.reader_from(decoder.mcus.rows.start * headers.mcus_across());
    let mut next_row = area.rows.start;
    for mcu_row in reader.next_mcu() / headers.mcus_across()..decoder.mcus.rows.end {
        read_mcu_row(avx2, &mut reader, &codes, &mut decoder, mcu_row)?;
        if mcu_row < decoder.mcus.rows.start {
            continue;
        }
        for plane in &mut decoder.planes {
            plane.transform(avx2, mcu_row)?;
        }
        while next_row < decoder.rows_ready_after(mcu_row) {
            let start = (next_row - area.rows.start) * row_len;
            decoder.write_row(next_row, &mut pixels[start..]);
            next_row += 1;
        }
    }
    reader.finish()?;
    Some(pixels.freeze().slice(..len))
}

fearless_simd::kernel!(
    /// Reads what is left of a row of MCUs. Processors with AVX2 also shift bits faster.
    fn read_mcu_row(
        _avx2: Avx2,
        reader: &mut scan::Reader<'_>,
        codes: &[Codes],
        decoder: &mut Decoder<'_>,
        mcu_row: usize,
    ) -> Option<()> {
        let across = decoder.headers.mcus_across();
        for column in reader.next_mcu() - mcu_row * across..across {
            if reader.start_mcu()? == scan::Start::OfInterval {
                for plane in &mut decoder.planes {
                    plane.restart();
                }
            }
            let mcus = &decoder.mcus;
            let is_wanted = mcus.rows.contains(&mcu_row) && mcus.columns.contains(&column);
            let wanted_column = is_wanted.then(|| column - mcus.columns.start);
            // A copy stays in registers.
            let mut bits = reader.bits;
            for (plane, codes) in decoder.planes.iter_mut().zip(codes) {
                plane.read_blocks(&mut bits, codes, wanted_column)?;
            }
            reader.bits = bits;
        }
        Some(())
    }
);

/// What turns the blocks around an area into its pixels.
struct Decoder<'a> {
    avx2: Avx2,
    headers: &'a Headers<'a>,
    area: &'a Area,
    /// The MCUs that the area's pixels depend on.
    mcus: Area,
    planes: Vec<Plane>,
    /// One for each plane of chroma.
    upsamplers: [Upsampler; 2],
}

impl<'a> Decoder<'a> {
    fn new(avx2: Avx2, headers: &'a Headers<'a>, area: &'a Area) -> Self {
        let mcus = Area {
            rows: mcus_around(&area.rows, headers.mcu_height(), headers.height),
            columns: mcus_around(&area.columns, headers.mcu_width(), headers.width),
        };
        let components = headers.components.iter();
        let planes = components.map(|component| Plane::new(component, mcus.columns.len()));
        let left = mcus.columns.start * headers.mcu_width();
        let right = (mcus.columns.end * headers.mcu_width()).min(headers.width);
        Self {
            avx2,
            headers,
            area,
            planes: planes.collect(),
            upsamplers: std::array::from_fn(|_| Upsampler::new(headers, right - left)),
            mcus,
        }
    }

    /// The end of the rows that can be written once this row of MCUs has been transformed.
    fn rows_ready_after(&self, mcu_row: usize) -> usize {
        if mcu_row + 1 == self.mcus.rows.end {
            return self.area.rows.end;
        }
        // The last row may be blended with chroma from the MCUs below it.
        let last_row = (mcu_row + 1) * self.headers.mcu_height() - 1;
        last_row.min(self.area.rows.end)
    }

    /// Writes the area's part of a row to the start of `out`, and perhaps some spare bytes.
    fn write_row(&mut self, row: usize, out: &mut [u8]) {
        let skipped = self.area.columns.start - self.mcus.columns.start * self.headers.mcu_width();
        let width = self.area.columns.len();
        let luma = &self.planes[0].samples_from(row)[skipped..];
        let [_, blue_plane, red_plane] = &self.planes[..] else {
            out[..width].copy_from_slice(&luma[..width]);
            return;
        };
        let [blue_upsampler, red_upsampler] = &mut self.upsamplers;
        let blue = &blue_upsampler.row(blue_plane, row)[skipped..];
        let red = &red_upsampler.row(red_plane, row)[skipped..];
        to_rgb(self.avx2, [luma, blue, red], width, out);
    }
}

/// Along one axis, the MCUs that hold `pixels` and the neighbours that share their chroma.
fn mcus_around(pixels: &Range<usize>, mcu_len: usize, image_len: usize) -> Range<usize> {
    let neighbours = usize::from(mcu_len > SIDE);
    let start = pixels.start.saturating_sub(neighbours);
    let end = (pixels.end + neighbours).min(image_len);
    start / mcu_len..end.div_ceil(mcu_len)
}
