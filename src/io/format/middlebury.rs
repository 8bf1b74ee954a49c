//! Middlebury's `.flo` and Sintel's `.dpt`: a tag, the width and height, then little-endian floats.

use bytes::Bytes;

use super::Options;
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};

/// The format's mark for flow that is not known.
const UNKNOWN_BEYOND: f32 = 1e9;

fn read(bytes: Bytes, channels: usize, options: &Options<'_>) -> Result<Array> {
    let [[b'P', b'I', b'E', b'H'], width, height, ..] = *bytes.as_chunks::<4>().0 else {
        return Err(Error::corrupt(
            "the file does not start with the tag PIEH and a size",
        ));
    };
    let shape = vec![
        u32::from_le_bytes(height) as usize,
        u32::from_le_bytes(width) as usize,
        channels,
    ];
    super::payload(Dtype::F32, shape, bytes.slice(12..), options.limits)
}

pub(super) fn read_depth(bytes: Bytes, options: &Options<'_>) -> Result<Array> {
    read(bytes, 1, options)
}

pub(super) fn read_flow(bytes: Bytes, options: &Options<'_>) -> Result<Array> {
    let stored = read(bytes, 2, options)?;
    let mut flow = stored.to_vec::<f32>()?;
    flow.iter_mut().for_each(|value| {
        *value = if value.abs() > UNKNOWN_BEYOND {
            f32::NAN
        } else {
            *value
        }
    });
    Array::new(flow, stored.shape())
}
