//! Middlebury's `.flo` and Sintel's `.dpt`: a tag, the width and height, then little-endian floats.

use bytes::Bytes;

use super::interface::{FileView, required_methods};
use super::writing::{cannot_hold, side};
use super::{DecodeOptions, Format, Header};
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::limits::Limits;

const HEADER_BYTES: usize = 12;
const DEPTH_CHANNELS: usize = 1;
const FLOW_CHANNELS: usize = 2;

/// The format marks flow that is not known with a value larger than this.
const UNKNOWN_BEYOND: f32 = 1e9;

/// What is written for flow that is not known.
const UNKNOWN: f32 = 1e10;

pub(super) struct FloFormat;

impl Format for FloFormat {
    required_methods!(&["flo"]);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        probe(file, FLOW_CHANNELS, options.limits)
    }

    fn probes_in_parts(&self) -> bool {
        true
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let stored = read(bytes, FLOW_CHANNELS, options.limits)?;
        let mut flow = stored.to_vec::<f32>()?;
        for value in &mut flow {
            *value = if value.abs() > UNKNOWN_BEYOND {
                f32::NAN
            } else {
                *value
            };
        }
        Array::new(flow, stored.shape())
    }
}

pub(super) struct DptFormat;

impl Format for DptFormat {
    required_methods!(&["dpt"]);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        probe(file, DEPTH_CHANNELS, options.limits)
    }

    fn probes_in_parts(&self) -> bool {
        true
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        read(bytes, DEPTH_CHANNELS, options.limits)
    }
}

fn read(bytes: Bytes, channels: usize, limits: &Limits) -> Result<Array> {
    let header = header(&bytes, bytes.len() as u64, channels, limits)?;
    header.into_array(bytes.slice(HEADER_BYTES..))
}

fn probe(file: &FileView<'_>, channels: usize, limits: &Limits) -> Option<Header> {
    let mut buffer = [0; HEADER_BYTES];
    header(file.read_at(0, &mut buffer)?, file.len, channels, limits).ok()
}

/// Reads the header of a file that starts with `prefix`, and checks it against the file's length.
fn header(prefix: &[u8], file_len: u64, channels: usize, limits: &Limits) -> Result<Header> {
    let (words, _) = prefix.as_chunks::<4>();
    let [[b'P', b'I', b'E', b'H'], width, height, ..] = *words else {
        return Err(Error::corrupt(
            "the file does not start with the tag PIEH and a size",
        ));
    };
    let height = u32::from_le_bytes(height) as usize;
    let width = u32::from_le_bytes(width) as usize;
    let header = Header {
        dtype: Dtype::F32,
        shape: vec![height, width, channels],
    };
    header.check_len(file_len - HEADER_BYTES as u64, limits)?;
    Ok(header)
}

/// The contents of a `.flo` file.
pub(crate) fn write_flow(flow: &Array) -> Result<Vec<u8>> {
    let &[height, width, FLOW_CHANNELS] = flow.shape() else {
        return Err(cannot_hold(".flo", "two channels", flow));
    };
    let mut bytes = b"PIEH".to_vec();
    bytes.extend(side(width)?.to_le_bytes());
    bytes.extend(side(height)?.to_le_bytes());
    for value in flow.to_vec::<f32>()? {
        let stored = if value.is_nan() {
            UNKNOWN
        } else {
            value.clamp(-UNKNOWN_BEYOND, UNKNOWN_BEYOND)
        };
        bytes.extend(stored.to_le_bytes());
    }
    Ok(bytes)
}
