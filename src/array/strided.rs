//! Copies a strided view, such as a transposed or flipped array, into row-major order.

/// Fills `out` with the view of `source` that starts at element `start`.
///
/// Each axis has a length and a stride in elements. An element has 1, 2, 4 or 8 bytes.
pub(super) fn copy_view(
    source: &[u8],
    element_bytes: usize,
    start: usize,
    axes: &[(usize, isize)],
    out: &mut [u8],
) {
    if out.is_empty() {
        return;
    }
    match element_bytes {
        1 => gather::<1>(source.as_chunks().0, start, axes, out.as_chunks_mut().0),
        2 => gather::<2>(source.as_chunks().0, start, axes, out.as_chunks_mut().0),
        4 => gather::<4>(source.as_chunks().0, start, axes, out.as_chunks_mut().0),
        _ => gather::<8>(source.as_chunks().0, start, axes, out.as_chunks_mut().0),
    }
}

fn gather<const BYTES: usize>(
    source: &[[u8; BYTES]],
    start: usize,
    axes: &[(usize, isize)],
    out: &mut [[u8; BYTES]],
) {
    match *axes {
        [] => out[0] = source[start],
        // The last two axes share one call, since the last is often only a few channels long.
        [(_, pixel_stride), (channels, channel_stride)] => {
            for (index, pixel) in out.chunks_exact_mut(channels).enumerate() {
                let pixel_start = advance(start, index, pixel_stride);
                for (channel, element) in pixel.iter_mut().enumerate() {
                    *element = source[advance(pixel_start, channel, channel_stride)];
                }
            }
        }
        [(len, stride), ref inner_axes @ ..] => {
            for (index, part) in out.chunks_exact_mut(out.len() / len).enumerate() {
                gather(source, advance(start, index, stride), inner_axes, part);
            }
        }
    }
}

/// The element that is `steps` strides from `start`.
#[inline(always)]
fn advance(start: usize, steps: usize, stride: isize) -> usize {
    start.wrapping_add_signed(steps as isize * stride)
}
