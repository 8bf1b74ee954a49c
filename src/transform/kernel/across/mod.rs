//! Gathers and blends the pixels of one row, which is the horizontal half of a pass.
//!
//! There are four ways to do it, and all give the same bits. The plain loops in this file work for
//! any pixels and taps. [`pairs`], `shuffles` and `windows` are faster for the common ones.

mod pairs;
#[cfg(target_arch = "x86_64")]
mod shuffles;
#[cfg(target_arch = "x86_64")]
mod windows;

use self::pairs::Pairs;
#[cfg(target_arch = "x86_64")]
use self::shuffles::Shuffles;
#[cfg(target_arch = "x86_64")]
use self::windows::Windows;
use super::SLACK;
use super::axis::Taps;
use super::planes::Planes;
use crate::runtime::simd::{LANES, vectorized};

/// Tables are built only for pixels of up to this many channels. Wider ones fill vectors anyway.
const MOST_TABLE_CHANNELS: usize = 4;
/// Tables are built only for rows of fewer pixels than this, which keeps them small.
const TABLE_PIXELS_LIMIT: usize = 1 << 16;

/// The columns of a pass, prepared once and then applied to each row.
pub(super) struct Across<'a> {
    columns: &'a Taps,
    channels: usize,
    method: Method,
}

enum Method {
    Plain,
    Pairs(Pairs),
    #[cfg(target_arch = "x86_64")]
    Shuffles(Shuffles),
    #[cfg(target_arch = "x86_64")]
    Windows(Windows),
}

impl Method {
    fn fastest(columns: &Taps, channels: usize) -> Self {
        let suits_tables = channels <= MOST_TABLE_CHANNELS
            && columns.width <= LANES
            && columns.span.len().max(columns.content.len()) < TABLE_PIXELS_LIMIT;
        // For these pixels, shuffles are slower and their table would crowd the cache.
        if suits_tables && channels > 2 && columns.width == 2 {
            return Self::Pairs(Pairs::new(columns, channels));
        }
        #[cfg(target_arch = "x86_64")]
        if suits_tables
            && channels == 1
            && let Some(windows) = Windows::new(columns)
        {
            return Self::Windows(windows);
        }
        #[cfg(target_arch = "x86_64")]
        if suits_tables
            && let Some(avx2) = crate::runtime::simd::level().as_avx2()
            && !columns.is_copy()
        {
            return Self::Shuffles(Shuffles::new(avx2, columns, channels));
        }
        Self::Plain
    }
}

impl<'a> Across<'a> {
    pub fn new(columns: &'a Taps, channels: usize) -> Self {
        Self {
            columns,
            channels,
            method: Method::fastest(columns, channels),
        }
    }

    /// Computes `out` from `row`. Both end in [`SLACK`].
    ///
    /// With one tap, bits are only moved, so labels may be passed as floats.
    pub fn run(&self, row: &[f32], out: &mut [f32]) {
        match &self.method {
            Method::Plain => run_plain(self.columns, self.channels, row, out),
            Method::Pairs(pairs) => pairs.run(row, out),
            #[cfg(target_arch = "x86_64")]
            Method::Shuffles(shuffles) => shuffles.run(row, out),
            #[cfg(target_arch = "x86_64")]
            Method::Windows(windows) => windows.run([row], [out]),
        }
    }

    /// Whether three planes of one channel each are faster than pixels of three channels.
    pub fn suits_planes(&self) -> bool {
        match self.method {
            #[cfg(target_arch = "x86_64")]
            Method::Windows(_) | Method::Shuffles(_) => true,
            _ => self.columns.is_copy(),
        }
    }

    /// As [`run`](Self::run), for each of three planes.
    pub fn run_planes(&self, rows: [&[f32]; 3], outs: Planes<'_>) {
        #[cfg(target_arch = "x86_64")]
        if let Method::Windows(windows) = &self.method {
            return windows.run(rows, outs);
        }
        for (row, out) in rows.into_iter().zip(outs) {
            self.run(row, out);
        }
    }
}

fn run_plain(columns: &Taps, channels: usize, row: &[f32], out: &mut [f32]) {
    let out = &mut out[..columns.content.len() * channels];
    match columns.width {
        1 => copy_pixels(columns, channels, row, out),
        2 => blend_two_taps(columns, channels, row, out),
        _ => blend_any_taps(columns, channels, row, out),
    }
}

fn copy_pixels(columns: &Taps, channels: usize, row: &[f32], out: &mut [f32]) {
    vectorized!(channels => {
        for (pixel, &source) in out.chunks_exact_mut(channels).zip(&columns.sources) {
            pixel.copy_from_slice(&row[source * channels..][..channels]);
        }
    })
}

fn blend_two_taps(columns: &Taps, channels: usize, row: &[f32], out: &mut [f32]) {
    let sources = columns.sources.as_chunks::<2>().0;
    let weights = columns.weights.as_chunks::<2>().0;
    let taps = sources.iter().zip(weights);
    vectorized!(channels => {
        for (pixel, (&[left, right], &weights)) in out.chunks_exact_mut(channels).zip(taps) {
            let left = &row[left * channels..][..channels];
            let right = &row[right * channels..][..channels];
            for channel in 0..channels {
                pixel[channel] = left[channel] * weights[0] + right[channel] * weights[1];
            }
        }
    })
}

fn blend_any_taps(columns: &Taps, channels: usize, row: &[f32], out: &mut [f32]) {
    vectorized!(channels => {
        for (x, pixel) in out.chunks_exact_mut(channels).enumerate() {
            let (sources, weights) = columns.of(x);
            // Adding to -0.0 changes no number, whereas 0.0 + -0.0 would lose the sign.
            pixel.fill(-0.0);
            for (&source, &weight) in sources.iter().zip(weights) {
                let source = &row[source * channels..][..channels];
                for (sum, value) in pixel.iter_mut().zip(source) {
                    *sum += value * weight;
                }
            }
        }
    })
}
