//! PNG of 1 to 16 bits. The `image` crate would expand palettes and stretch greys, which destroys labels.

use std::io::Cursor;

use bytes::Bytes;
use png::{BitDepth, ColorType, Decoder, Transformations};

use super::{Options, Pixels};
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the PNG is cut short or damaged ({error})"))
}

pub(super) fn read(bytes: Bytes, options: &Options<'_>) -> Result<Array> {
    let mut decoder = Decoder::new(Cursor::new(&bytes[..]));
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().map_err(damaged)?;
    let (height, width) = (header.height as usize, header.width as usize);
    let declared = options.limits.array_size(
        &[height, width, header.color_type.samples()],
        (header.bit_depth as usize).div_ceil(8),
    )?;
    if declared / (8 * super::BEST_DEFLATE_RATIO) > bytes.len() {
        return Err(damaged("it declares more pixels than it can hold"));
    }
    if options.pixels == Pixels::Colors
        && (header.color_type == ColorType::Indexed || (header.bit_depth as u8) < 8)
    {
        decoder.set_transformations(Transformations::EXPAND);
    }

    let mut reader = decoder.read_info().map_err(damaged)?;
    let (color, depth) = reader.output_color_type();
    let dtype = if depth == BitDepth::Sixteen {
        Dtype::U16
    } else {
        Dtype::U8
    };
    let shape = vec![height, width, color.samples()];
    options.limits.array_size(&shape, dtype.size())?;
    let mut pixels = Scratch::new(
        reader
            .output_buffer_size()
            .ok_or_else(|| damaged("it is too large"))?,
    )?;
    let frame = reader.next_frame(&mut pixels).map_err(damaged)?;
    reader.finish().map_err(damaged)?;
    if frame.buffer_size() != pixels.len() {
        return Err(damaged("its first frame does not cover it"));
    }

    let array = match depth {
        BitDepth::Sixteen => Array::from_bytes(dtype, shape, pixels.freeze())?.byte_swapped()?,
        BitDepth::Eight => Array::from_bytes(dtype, shape, pixels.freeze())?,
        _ => Array::from_bytes(
            dtype,
            shape,
            unpacked(&pixels, frame.line_size, width, depth as usize)?,
        )?,
    };
    super::picture::finish(array, reader.info().exif_metadata.as_deref(), options)
}

/// One byte per pixel from rows that pack several into each, the first in the highest bits.
fn unpacked(packed: &[u8], row_bytes: usize, width: usize, bits: usize) -> Result<Bytes> {
    let mut out = Scratch::new(packed.len() / row_bytes * width)?;
    for (out, row) in out
        .chunks_exact_mut(width)
        .zip(packed.chunks_exact(row_bytes))
    {
        for (x, out) in out.iter_mut().enumerate() {
            *out = (row[x * bits / 8] << (x * bits % 8)) >> (8 - bits);
        }
    }
    Ok(out.freeze())
}
