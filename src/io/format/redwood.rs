//! The trajectories of Redwood and Open3D: for each pose, a line of three integers and the four
//! lines of its matrix.

use bytes::Bytes;

use super::interface::{FileView, required_methods};
use super::{DecodeOptions, Format, Header};
use crate::array::Array;
use crate::error::{Error, Result};
use crate::io::table::parse_number;
use crate::io::text;

const LINES_OF_A_POSE: usize = 5;

pub(super) struct RedwoodFormat;

fn malformed(cause: String) -> Error {
    Error::corrupt(cause).with_help("give each pose a line of three integers, and four of a matrix")
}

impl Format for RedwoodFormat {
    required_methods!(&["log"]);

    fn read_header(&self, _: &FileView<'_>, _: &DecodeOptions<'_>) -> Option<Header> {
        None
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let text = text::decode(&bytes)?.replace("\r\n", "\n");
        let lines = text
            .split(['\n', '\r'])
            .zip(1..)
            .filter(|(line, _)| !line.trim().is_empty());
        let count = lines.clone().count();
        let shape = [count / LINES_OF_A_POSE, 4, 4];
        let mut entries = Vec::with_capacity(options.limits.array_size(&shape, 8)? / 8);
        for (index, (line, number)) in lines.enumerate() {
            let words = line.split_whitespace().take(5);
            let numbers: Option<Vec<f64>> = words.map(|word| parse_number(word, true)).collect();
            match (index % LINES_OF_A_POSE, numbers.as_deref()) {
                (0, Some(ids @ [_, _, _])) if ids.iter().all(|id| id.fract() == 0.0) => {}
                (0, _) => return Err(malformed(format!("line {number} is not three integers"))),
                (_, Some(row @ [_, _, _, _])) => entries.extend_from_slice(row),
                _ => return Err(malformed(format!("line {number} is not four numbers"))),
            }
        }
        if count == 0 || count % LINES_OF_A_POSE != 0 {
            return Err(malformed(format!("it is cut short after {count} lines")));
        }
        Array::new(entries, shape)
    }
}
