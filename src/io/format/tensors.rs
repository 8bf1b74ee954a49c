//! Writing safetensors files from arrays that stay where they are.

use std::io::Write;
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};

use crate::array::Array;
use crate::error::{Error, Result};
use crate::io::output;

const PIECE: usize = 2 << 20;

/// Arrays laid out as a safetensors file.
pub(crate) struct TensorFile<'a> {
    /// The length of the JSON, then the JSON.
    pub header: Vec<u8>,
    /// Where each array starts in the file, in the order given.
    pub offsets: Vec<u64>,
    pub len: u64,
    ordered: Vec<&'a Array>,
}

impl<'a> TensorFile<'a> {
    /// `note` is a key and a value for the file's metadata.
    pub fn new(arrays: &'a [(String, Array)], note: Option<(&str, String)>) -> Result<Self> {
        // Widest first, which aligns every tensor, as readers that map the file need.
        let mut order: Vec<usize> = (0..arrays.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(arrays[index].1.dtype().size()));
        let (mut offsets, mut infos, mut end) = (vec![0; arrays.len()], Vec::new(), 0);
        for &index in &order {
            let (name, array) = &arrays[index];
            let data_offsets = (end, end + array.bytes().len());
            infos.push((
                name.clone(),
                TensorInfo {
                    dtype: array.dtype().to_safetensors(),
                    shape: array.shape().to_vec(),
                    data_offsets,
                },
            ));
            (offsets[index], end) = (end as u64, data_offsets.1);
        }
        let metadata = Metadata::new(
            note.map(|(key, value)| [(key.to_owned(), value)].into()),
            infos,
        )
        .map_err(Error::config)?;
        let mut json = serde_json::to_vec(&metadata).map_err(Error::config)?;
        json.resize(json.len().next_multiple_of(8), b' ');
        let header = [&(json.len() as u64).to_le_bytes()[..], &json].concat();
        offsets
            .iter_mut()
            .for_each(|offset| *offset += header.len() as u64);
        Ok(Self {
            len: (header.len() + end) as u64,
            header,
            offsets,
            ordered: order.iter().map(|&index| &arrays[index].1).collect(),
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        output::write_with(path, |file| {
            // In aligned pieces, which the system caches as large pages that read back faster than small ones.
            let mut piece = Vec::with_capacity(PIECE.min(self.len as usize));
            for mut bytes in [&self.header[..]]
                .into_iter()
                .chain(self.ordered.iter().map(|array| array.bytes()))
            {
                while let Some(rest_of_piece) = bytes.split_off(..PIECE - piece.len()) {
                    piece.extend_from_slice(rest_of_piece);
                    file.write_all(&piece)?;
                    piece.clear();
                }
                piece.extend_from_slice(bytes);
            }
            file.write_all(&piece)?;
            file.sync_all()
        })
    }
}
