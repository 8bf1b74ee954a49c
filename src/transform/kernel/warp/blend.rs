//! Blends the four sources of each pixel in a run, or picks the nearest.
//!
//! Every loop blends down the two columns first, and then across, so all give the same bits.

use bytemuck::{Pod, cast_slice, pod_read_unaligned};

use super::source::{Lookahead, SourcePixels};
use super::taps::Taps;
use crate::runtime::simd::vectorized;
use crate::transform::kernel::planes::Planes;
use crate::transform::kernel::resample::{all_finite, each_spoiled_pixel};

/// The elements in a short vector.
const VECTOR: usize = 4;
/// How many pixels have their sources fetched before they are blended.
const GROUP: usize = 128;

/// The four sources of a pixel. Each row has the left one first.
#[derive(Clone, Copy)]
struct Square<T> {
    upper: [T; 2],
    lower: [T; 2],
}

/// Where a pixel lies between its four sources, from 0 to 1.
#[derive(Clone, Copy)]
struct Position {
    right: f32,
    down: f32,
}

impl<T: Copy> Square<T> {
    #[inline(always)]
    fn map<U>(self, convert: impl Fn(T) -> U) -> Square<U> {
        Square {
            upper: [convert(self.upper[0]), convert(self.upper[1])],
            lower: [convert(self.lower[0]), convert(self.lower[1])],
        }
    }

    #[inline(always)]
    fn nearest(self, position: Position, halfway: [f32; 2]) -> T {
        let is_right = position.right > halfway[0];
        let is_lower = position.down > halfway[1];
        let of_row = |[left, right]: [T; 2]| if is_right { right } else { left };
        let upper = of_row(self.upper);
        let lower = of_row(self.lower);
        if is_lower { lower } else { upper }
    }
}

impl Square<f32> {
    #[inline(always)]
    fn blend(self, Position { right, down }: Position) -> f32 {
        let left_column = self.upper[0] * (1.0 - down) + self.lower[0] * down;
        let right_column = self.upper[1] * (1.0 - down) + self.lower[1] * down;
        left_column * (1.0 - right) + right_column * right
    }
}

/// Fills `out`, which ends in slack, from a source of any number of channels.
pub(super) fn blend_floats(
    source: &SourcePixels<'_, f32>,
    taps: Taps<'_>,
    has_holes: bool,
    out: &mut [f32],
) {
    let channels = source.strides().column;
    match channels {
        1 if has_holes => return blend_one_channel_without_holes(source, taps, out),
        1 => blend_one_channel(source, taps, out),
        2 => blend_short_pixels::<2>(source, taps, out),
        3 => blend_short_pixels::<3>(source, taps, out),
        4 => blend_short_pixels::<4>(source, taps, out),
        _ => blend_long_pixels(source, taps, out),
    }
    if has_holes {
        mend_holes(source, taps, &mut out[..taps.starts.len() * channels]);
    }
}

/// Fills `out` from a source of three bytes for each pixel.
pub(super) fn blend_color_bytes(source: &SourcePixels<'_, u8>, taps: Taps<'_>, out: &mut [f32]) {
    blend_in_groups(source, taps, out.as_chunks_mut().0, blend_color_words);
}

/// As [`blend_color_bytes`], into planes.
pub(super) fn blend_color_planes(source: &SourcePixels<'_, u8>, taps: Taps<'_>, out: Planes<'_>) {
    let rows = source.upper_and_lower_rows();
    let [reds, greens, blues] = out;
    vectorized!({
        let mut upper = [[0; 2]; GROUP];
        let mut lower = [[0; 2]; GROUP];
        for (index, taps) in taps.chunks(GROUP).enumerate() {
            fetch(rows, taps.starts, &mut upper, &mut lower);
            taps.lookahead.request(rows[0], taps.starts);
            let len = taps.starts.len();
            let reds = &mut reds[index * GROUP..][..len];
            let greens = &mut greens[index * GROUP..][..len];
            let blues = &mut blues[index * GROUP..][..len];
            let outs = reds.iter_mut().zip(greens).zip(blues);
            for (((red, green), blue), (words, position)) in outs.zip(squares(&upper, &lower, taps))
            {
                [*red, *green, *blue] = blend_color_words(words, position);
            }
        }
    });
}

/// The two words of each row hold the three bytes of the left pixel and then those of the right.
#[inline(always)]
fn blend_color_words(words: Square<u32>, position: Position) -> [f32; 3] {
    let mut pixel = [0.0; 3];
    for (channel, value) in pixel.iter_mut().enumerate() {
        let pair = |words| [byte_of(words, channel), byte_of(words, 3 + channel)];
        let upper = pair(words.upper);
        let lower = pair(words.lower);
        *value = Square { upper, lower }.blend(position);
    }
    pixel
}

/// One of eight bytes. Unlike `to_ne_bytes`, a shift and a mask keep the vector's lanes whole.
#[inline(always)]
fn byte_of(words: [u32; 2], index: usize) -> f32 {
    let word = u32::from_le(words[index / size_of::<u32>()]);
    let shift = u8::BITS as usize * (index % size_of::<u32>());
    ((word >> shift) & u32::from(u8::MAX)) as f32
}

fn blend_one_channel(source: &SourcePixels<'_, f32>, taps: Taps<'_>, out: &mut [f32]) {
    blend_in_groups(source, taps, out, Square::blend);
}

/// Depth has holes in most rows, so leaving them out at once is faster than mending afterwards.
fn blend_one_channel_without_holes(
    source: &SourcePixels<'_, f32>,
    taps: Taps<'_>,
    out: &mut [f32],
) {
    let halfway = taps.halfway;
    blend_in_groups(
        source,
        taps,
        out,
        #[inline(always)]
        move |values: Square<f32>, position| {
            let counts = values.map(|value| if all_finite(&[value]) { 1.0 } else { 0.0 });
            let data = values.map(|value| if all_finite(&[value]) { value } else { 0.0 });
            let mean = data.blend(position) / counts.blend(position);
            let has_data = counts.nearest(position, halfway) > 0.0;
            if has_data { mean } else { f32::NAN }
        },
    );
}

/// Fetches two words from each of a pixel's two rows, and gives them to `blend`.
///
/// Fetching is one pixel at a time. Done in a loop of its own, it leaves the arithmetic free to
/// work on a vector of pixels.
#[inline(always)]
fn blend_in_groups<T: Pod, Word: Pod, Pixel>(
    source: &SourcePixels<'_, T>,
    taps: Taps<'_>,
    out: &mut [Pixel],
    blend: impl Fn(Square<Word>, Position) -> Pixel,
) {
    let rows = source.upper_and_lower_rows();
    vectorized!({
        let mut upper = [[Word::zeroed(); 2]; GROUP];
        let mut lower = [[Word::zeroed(); 2]; GROUP];
        for (taps, out) in taps.chunks(GROUP).zip(out.chunks_mut(GROUP)) {
            fetch(rows, taps.starts, &mut upper, &mut lower);
            taps.lookahead.request(rows[0], taps.starts);
            for (out, (words, position)) in out.iter_mut().zip(squares(&upper, &lower, taps)) {
                *out = blend(words, position);
            }
        }
    });
}

/// The words that have been fetched for each pixel, and its position between them.
#[inline(always)]
fn squares<Word: Copy>(
    upper: &[[Word; 2]],
    lower: &[[Word; 2]],
    taps: Taps<'_>,
) -> impl Iterator<Item = (Square<Word>, Position)> {
    let positions = taps.right.iter().zip(taps.down);
    let pixels = upper.iter().zip(lower).zip(positions);
    pixels.map(|((upper, lower), (&right, &down))| {
        // Copied whole, a pair would be one wide number, which halves the lanes.
        let upper = [upper[0], upper[1]];
        let lower = [lower[0], lower[1]];
        (Square { upper, lower }, Position { right, down })
    })
}

#[inline(always)]
fn fetch<T: Pod, Pair: Pod>(
    [all_rows, lower_rows]: [&[T]; 2],
    starts: &[u32],
    upper: &mut [Pair],
    lower: &mut [Pair],
) {
    // With equal lengths, one check of bounds does for both.
    let upper_rows = &all_rows[..lower_rows.len()];
    let len = size_of::<Pair>() / size_of::<T>();
    for ((&start, upper), lower) in starts.iter().zip(upper).zip(lower) {
        let pair = start as usize..start as usize + len;
        if pair.end <= lower_rows.len() {
            *upper = pod_read_unaligned(cast_slice(&upper_rows[pair.clone()]));
            *lower = pod_read_unaligned(cast_slice(&lower_rows[pair]));
        } else {
            *upper = pair_near_end(all_rows, pair.start);
            *lower = pair_near_end(lower_rows, pair.start);
        }
    }
}

/// The pair at `start`, with zeros for what lies beyond the end of `elements`.
#[cold]
fn pair_near_end<T: Pod, Pair: Pod>(elements: &[T], start: usize) -> Pair {
    let mut pair = Pair::zeroed();
    let rest: &[u8] = cast_slice(elements.get(start..).unwrap_or(&[]));
    for (byte, &stored) in bytemuck::bytes_of_mut(&mut pair).iter_mut().zip(rest) {
        *byte = stored;
    }
    pair
}

/// Blends a whole short vector for each pixel. The next pixel overwrites the spare elements.
fn blend_short_pixels<const CHANNELS: usize>(
    source: &SourcePixels<'_, f32>,
    taps: Taps<'_>,
    out: &mut [f32],
) {
    let [upper_rows, lower_rows] = source.upper_and_lower_rows();
    vectorized!({
        let upper_rows = &upper_rows[..lower_rows.len()];
        for (x, (start, position)) in pixels_of(taps).enumerate() {
            let upper = &upper_rows[start..start + CHANNELS + VECTOR];
            let lower = &lower_rows[start..start + CHANNELS + VECTOR];
            let mut pixel = [0.0; VECTOR];
            for (lane, value) in pixel.iter_mut().enumerate() {
                let values = Square {
                    upper: [upper[lane], upper[CHANNELS + lane]],
                    lower: [lower[lane], lower[CHANNELS + lane]],
                };
                *value = values.blend(position);
            }
            out[x * CHANNELS..x * CHANNELS + VECTOR].copy_from_slice(&pixel);
        }
    });
}

/// The channels of such pixels fill vectors by themselves.
fn blend_long_pixels(source: &SourcePixels<'_, f32>, taps: Taps<'_>, out: &mut [f32]) {
    let rows = source.upper_and_lower_rows();
    let channels = source.strides().column;
    vectorized!(for (pixel, (start, position)) in
        out.chunks_exact_mut(channels).zip(pixels_of(taps))
    {
        let sources = sources_at(rows, start, pixel.len());
        for (channel, value) in pixel.iter_mut().enumerate() {
            *value = sources.map(|source| source[channel]).blend(position);
        }
    });
}

/// Blends each pixel that a hole has spoiled again, this time without the holes.
///
/// A pixel whose nearest source is a hole stays one, so holes neither grow nor shrink.
fn mend_holes(source: &SourcePixels<'_, f32>, taps: Taps<'_>, out: &mut [f32]) {
    let rows = source.upper_and_lower_rows();
    each_spoiled_pixel(
        out,
        source.strides().column,
        #[inline(always)]
        |x, pixel| {
            let position = Position {
                right: taps.right[x],
                down: taps.down[x],
            };
            let sources = sources_at(rows, taps.starts[x] as usize, pixel.len());
            if !all_finite(sources.nearest(position, taps.halfway)) {
                return pixel.fill(f32::NAN);
            }
            let data = sources.map(|source| all_finite(source).then_some(source));
            let weight = data.map(|data| f32::from(data.is_some())).blend(position);
            for (channel, value) in pixel.iter_mut().enumerate() {
                let values = data.map(|data| data.map_or(0.0, |source| source[channel]));
                *value = values.blend(position) / weight;
            }
        },
    );
}

/// Where the upper left source of each pixel starts, and the pixel's position from there.
#[inline(always)]
fn pixels_of(taps: Taps<'_>) -> impl Iterator<Item = (usize, Position)> {
    let positions = taps.right.iter().zip(taps.down);
    let pixels = taps.starts.iter().zip(positions);
    pixels.map(|(&start, (&right, &down))| (start as usize, Position { right, down }))
}

#[inline(always)]
fn sources_at([upper, lower]: [&[f32]; 2], start: usize, channels: usize) -> Square<&[f32]> {
    let right = start + channels;
    Square {
        upper: [&upper[start..][..channels], &upper[right..][..channels]],
        lower: [&lower[start..][..channels], &lower[right..][..channels]],
    }
}

/// Copies the source pixel at each of `starts` to `out`, which ends in slack.
pub(super) fn pick<T: Pod, Out: Pod + From<T>>(
    source: &SourcePixels<'_, T>,
    starts: &[u32],
    lookahead: Lookahead,
    out: &mut [Out],
) {
    let [elements, _] = source.upper_and_lower_rows();
    let channels = source.strides().column;
    match channels {
        1 => pick_short_pixels::<T, Out, 1, 1>(elements, starts, out),
        2 => pick_short_pixels::<T, Out, 2, 2>(elements, starts, out),
        3 => pick_short_pixels::<T, Out, 3, VECTOR>(elements, starts, out),
        _ => {
            for (pixel, &start) in out.chunks_exact_mut(channels).zip(starts) {
                for (value, &stored) in pixel.iter_mut().zip(&elements[start as usize..]) {
                    *value = stored.into();
                }
            }
        }
    }
    lookahead.request(elements, starts);
}

/// Copies `LEN` elements for each pixel. The next pixel overwrites those beyond its channels.
fn pick_short_pixels<T: Pod, Out: Pod + From<T>, const CHANNELS: usize, const LEN: usize>(
    elements: &[T],
    starts: &[u32],
    out: &mut [Out],
) {
    vectorized!(for (x, &start) in starts.iter().enumerate() {
        let stored = &elements[start as usize..start as usize + LEN];
        let mut pixel = [Out::zeroed(); LEN];
        for (value, &stored) in pixel.iter_mut().zip(stored) {
            *value = stored.into();
        }
        out[x * CHANNELS..x * CHANNELS + LEN].copy_from_slice(&pixel);
    });
}
