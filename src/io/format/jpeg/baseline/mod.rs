//! A decoder for the kind of JPEG that nearly all photos are, which can leave out what lies outside
//! an area.
//!
//! It reads one Huffman-coded scan of grey, or of YCbCr whose chroma is whole or halved. Its values
//! are those of `zune-jpeg`, to the bit. It reports no errors: at anything unusual or
//! damaged it gives `None`, and the file is left to that crate.
//!
//! A scan is a sequence of MCUs, each with the blocks of 8×8 coefficients that cover one small
//! rectangle. Their codes have no fixed length, and only the
//! blocks inside the area are turned into pixels. The first read goes through all codes, which
//! verifies them, and notes where each row of MCUs starts. Later ones read only the rows of their
//! area, and each only up to its right edge.
//!
//! It needs AVX2. `jpegtran -copy all` makes a progressive file baseline without loss.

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
use super::{RowStart, RowStarts};
use crate::array::{Area, Boxes, Shrinker};
use crate::runtime::memory::Scratch;
use crate::runtime::simd;

/// The height, width and channels of a file that is of this decoder's kind.
pub(super) fn shape(file: &[u8]) -> Option<[usize; 3]> {
    let headers = Headers::read(file)?;
    Some([headers.height, headers.width, headers.components.len()])
}

/// The grey or RGB pixels in `area`, with each of `boxes` as one.
///
/// If `starts` is set, it must be from these same bytes. Otherwise they are verified, and it is
/// set.
pub(super) fn decode(file: &[u8], area: &Area, boxes: Boxes, starts: &RowStarts) -> Option<Bytes> {
    let avx2 = simd::level().as_avx2()?;
    let headers = Headers::read(file)?;
    let is_inside = area.rows.end <= headers.height && area.columns.end <= headers.width;
    if !is_inside || area.rows.is_empty() || area.columns.is_empty() {
        return None;
    }
    let scan = Scan::read(&headers)?;
    let codes = Codes::of_components(&headers)?;

    let channels = headers.components.len();
    let [height, width] = boxes.count(area);
    let len = height * width * channels;
    let mut pixels = Scratch::new(len + SPARE_BYTES).ok()?;
    let mut decoder = Decoder::new(avx2, &headers, area);
    if boxes.factor == 1 {
        decoder.run(&scan, &codes, starts, |decoder, row| {
            decoder.write_row(
                row,
                &mut pixels[(row - area.rows.start) * width * channels..],
            );
        })?;
    } else {
        let mut shrinker = Shrinker::new(boxes, area, channels, &mut pixels);
        let mut full_row = vec![0; area.columns.len() * channels + SPARE_BYTES];
        decoder.run(&scan, &codes, starts, |decoder, row| {
            decoder.write_row(row, &mut full_row);
            shrinker.push(&full_row);
        })?;
    }
    Some(pixels.freeze().slice(..len))
}

fearless_simd::kernel!(
    /// Reads the first `count` MCUs of a row. Processors with AVX2 also shift bits faster.
    fn read_mcus(
        _avx2: Avx2,
        reader: &mut scan::Reader<'_>,
        codes: &[Codes],
        decoder: &mut Decoder<'_>,
        mcu_row: usize,
        count: usize,
    ) -> Option<()> {
        for column in 0..count {
            let mcus = &decoder.mcus;
            let is_wanted = mcus.rows.contains(&mcu_row) && mcus.columns.contains(&column);
            let wanted_column = is_wanted.then(|| column - mcus.columns.start);
            // A copy stays in registers.
            let mut bits = reader.bits;
            let planes = decoder.planes.iter_mut().zip(codes);
            for ((plane, codes), dc) in planes.zip(&mut reader.dc) {
                plane.read_blocks(&mut bits, codes, dc, wanted_column)?;
            }
            reader.bits = bits;
            reader.end_mcu()?;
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

    /// Reads the scan, and gives `emit` the number of each row of the area once it can be written.
    fn run(
        &mut self,
        scan: &Scan,
        codes: &[Codes],
        starts: &RowStarts,
        mut emit: impl FnMut(&mut Self, usize),
    ) -> Option<()> {
        let across = self.headers.mcus_across();
        let (rows, count) = match starts.get() {
            None => (0..self.headers.mcu_count() / across, across),
            Some(starts) if starts.is_empty() => (0..self.mcus.rows.end, across),
            Some(_) => (self.mcus.rows.clone(), self.mcus.columns.end),
        };
        let mut found = Vec::with_capacity(if starts.get().is_some() { 0 } else { rows.end });
        let mut reader = scan.reader_at(0, RowStart::default())?;
        let mut next_row = self.area.rows.start;
        for mcu_row in rows {
            match starts.get().map(|starts| starts.get(mcu_row)) {
                Some(Some(&start)) => reader = scan.reader_at(mcu_row * across, start)?,
                Some(None) => {}
                None => found.push(reader.position()?),
            }
            read_mcus(self.avx2, &mut reader, codes, self, mcu_row, count)?;
            if !self.mcus.rows.contains(&mcu_row) {
                continue;
            }
            for plane in &mut self.planes {
                plane.transform(self.avx2, mcu_row)?;
            }
            while next_row < self.rows_ready_after(mcu_row) {
                emit(self, next_row);
                next_row += 1;
            }
        }
        starts.get_or_init(|| found.into());
        Some(())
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
