//! Sintel's `.cam`: a tag, then the 3×3 intrinsics and the 3×4 extrinsics as little-endian f64.

use bytes::Bytes;

use super::interface::{FileView, required_methods};
use super::{DecodeOptions, Format, Header};
use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};
use crate::wording;

const TAG: &[u8] = b"PIEH";
const INTRINSICS_BYTES: usize = 3 * 3 * size_of::<f64>();
const EXTRINSICS_BYTES: usize = 3 * 4 * size_of::<f64>();
const FILE_BYTES: usize = TAG.len() + INTRINSICS_BYTES + EXTRINSICS_BYTES;
const KEYS: [&str; 2] = ["intrinsics", "extrinsics"];

pub(super) struct CamFormat;

impl Format for CamFormat {
    required_methods!(&["cam"]);

    /// Only decoding can tell.
    fn read_header(&self, _: &FileView<'_>, _: &DecodeOptions<'_>) -> Option<Header> {
        None
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        if !bytes.starts_with(TAG) || bytes.len() != FILE_BYTES {
            return Err(Error::corrupt(format!(
                "this is not a Sintel camera, which starts with the tag PIEH and has \
                 {FILE_BYTES} bytes"
            )));
        }
        let (intrinsics, extrinsics) = bytes[TAG.len()..].split_at(INTRINSICS_BYTES);
        let (matrix, shape) = match options.key {
            Some("intrinsics") => (intrinsics, vec![3, 3]),
            Some("extrinsics") => (extrinsics, vec![3, 4]),
            Some(other) => return Err(wording::unknown(ErrorKind::Missing, "key", other, KEYS)),
            None => {
                return Err(
                    Error::new(ErrorKind::Missing, "the file holds two matrices")
                        .with_help("set the task's \"key\" to \"intrinsics\" or \"extrinsics\""),
                );
            }
        };
        options.limits.array_size(&shape, size_of::<f64>())?;
        Array::from_bytes(Dtype::F64, shape, bytes.slice_ref(matrix))
    }

    fn read_keys(&self, _: Bytes, _: &DecodeOptions<'_>) -> Result<Vec<String>> {
        Ok(KEYS.map(str::to_owned).into())
    }
}
