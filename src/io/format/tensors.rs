//! Writing safetensors files from arrays and tensors that stay where they are.

use std::cmp::Reverse;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use candle_core::Tensor;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::io::output;

/// Files are written in aligned pieces of this size. The system then caches them as large pages,
/// which read back faster than small ones.
const PIECE_BYTES: usize = 2 << 20;

/// Arrays laid out as a safetensors file.
pub(crate) struct TensorFile<'a> {
    /// The length of the JSON, then the JSON.
    pub header: Vec<u8>,
    /// Where each array starts in the file, in the order given.
    pub offsets: Vec<u64>,
    pub len: u64,
    in_file_order: Vec<&'a Array>,
}

impl<'a> TensorFile<'a> {
    /// `note` is a key and a value for the file's metadata.
    pub fn new(arrays: &'a [(String, Array)], note: Option<(&str, String)>) -> Result<Self> {
        let entries: Vec<TensorEntry<'_>> = arrays
            .iter()
            .map(|(name, array)| TensorEntry {
                name,
                dtype: array.dtype(),
                shape: array.shape(),
            })
            .collect();
        let layout = FileLayout::new(&entries, note.into_iter().collect())?;
        Ok(Self {
            header: layout.header,
            offsets: layout.offsets,
            len: layout.len,
            in_file_order: layout.order.iter().map(|&index| &arrays[index].1).collect(),
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        output::write_with(path, |file| {
            let mut writer = PieceWriter::new(file, self.len);
            writer.write(&self.header)?;
            for array in &self.in_file_order {
                writer.write(array.bytes())?;
            }
            writer.finish()
        })
    }
}

/// Writes the file that [`TensorFile`] would, without holding a second copy of the tensors.
pub(crate) fn save_tensors(
    path: &Path,
    tensors: &[(&str, &Tensor)],
    notes: Vec<(&str, String)>,
) -> Result<()> {
    let mut entries = Vec::new();
    for &(name, tensor) in tensors {
        let dtype = Dtype::try_from(tensor.dtype())?;
        entries.push(TensorEntry {
            name,
            dtype,
            shape: tensor.dims(),
        });
    }
    let layout = FileLayout::new(&entries, notes)?;
    output::produce(path, |file| {
        let mut writer = PieceWriter::new(file, layout.len);
        writer.write(&layout.header)?;
        for &index in &layout.order {
            let (_, tensor) = tensors[index];
            write_tensor(tensor, &mut writer)?;
        }
        Ok(writer.finish()?)
    })
}

/// Copies a tensor to the file in parts of at most [`PIECE_BYTES`].
fn write_tensor(tensor: &Tensor, writer: &mut PieceWriter<'_>) -> Result<()> {
    let bytes = tensor.elem_count() * tensor.dtype().size_in_bytes();
    if bytes == 0 {
        return Ok(());
    }
    if bytes <= PIECE_BYTES {
        // candle downloads all the storage behind a view, so a part on a GPU first gets its own.
        let part = if tensor.device().is_cpu() {
            tensor.clone()
        } else {
            tensor.force_contiguous()?
        };
        return Ok(writer.write(Array::from_tensor(&part)?.bytes())?);
    }
    let rows = tensor.dim(0)?;
    if rows == 1 {
        return write_tensor(&tensor.squeeze(0)?, writer);
    }
    let row_bytes = bytes / rows;
    let rows_per_part = (PIECE_BYTES / row_bytes).max(1);
    for first in (0..rows).step_by(rows_per_part) {
        let count = rows_per_part.min(rows - first);
        write_tensor(&tensor.narrow(0, first, count)?, writer)?;
    }
    Ok(())
}

/// What the file's header says of one array.
struct TensorEntry<'a> {
    name: &'a str,
    dtype: Dtype,
    shape: &'a [usize],
}

/// Where everything goes in the file.
struct FileLayout {
    header: Vec<u8>,
    /// The indices of the entries, in the order that they are stored in.
    order: Vec<usize>,
    /// Where each entry starts, in the order given.
    offsets: Vec<u64>,
    len: u64,
}

impl FileLayout {
    fn new(entries: &[TensorEntry<'_>], notes: Vec<(&str, String)>) -> Result<Self> {
        // The widest dtypes come first. That aligns every array, as readers that map the file need.
        let mut order: Vec<usize> = (0..entries.len()).collect();
        order.sort_by_key(|&index| Reverse(entries[index].dtype.size()));

        let mut starts = vec![0; entries.len()];
        let mut infos = Vec::new();
        let mut end = 0;
        for &index in &order {
            let entry = &entries[index];
            starts[index] = end;
            end += entry.shape.iter().product::<usize>() * entry.dtype.size();
            let info = TensorInfo {
                dtype: entry.dtype.to_safetensors(),
                shape: entry.shape.to_vec(),
                data_offsets: (starts[index], end),
            };
            infos.push((entry.name.to_owned(), info));
        }

        let header = encode_header(infos, notes)?;
        let offsets = starts
            .iter()
            .map(|start| (header.len() + start) as u64)
            .collect();
        let len = (header.len() + end) as u64;
        Ok(Self {
            header,
            order,
            offsets,
            len,
        })
    }
}

fn encode_header(infos: Vec<(String, TensorInfo)>, notes: Vec<(&str, String)>) -> Result<Vec<u8>> {
    let has_notes = !notes.is_empty();
    let metadata =
        Metadata::new(has_notes.then(Default::default), infos).map_err(Error::config_from)?;
    let mut document = serde_json::to_value(&metadata).map_err(Error::config_from)?;
    // The crate would write them in another order in each run.
    for (key, value) in notes {
        document["__metadata__"][key] = value.into();
    }
    let mut json = document.to_string().into_bytes();
    // The padding aligns the first array.
    json.resize(json.len().next_multiple_of(size_of::<u64>()), b' ');
    let mut header = (json.len() as u64).to_le_bytes().to_vec();
    header.append(&mut json);
    Ok(header)
}

/// Writes whole pieces only, which a `BufWriter` does not promise.
struct PieceWriter<'a> {
    file: &'a mut fs::File,
    piece: Vec<u8>,
}

impl<'a> PieceWriter<'a> {
    fn new(file: &'a mut fs::File, file_len: u64) -> Self {
        let piece = Vec::with_capacity(PIECE_BYTES.min(file_len as usize));
        Self { file, piece }
    }

    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some(rest_of_piece) = bytes.split_off(..PIECE_BYTES - self.piece.len()) {
            self.piece.extend_from_slice(rest_of_piece);
            self.file.write_all(&self.piece)?;
            self.piece.clear();
        }
        self.piece.extend_from_slice(bytes);
        Ok(())
    }

    /// Writes the last piece, and waits until the file is on disk.
    fn finish(self) -> io::Result<()> {
        self.file.write_all(&self.piece)?;
        self.file.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device};

    use super::*;

    #[test]
    fn streamed_tensors_make_the_same_file_as_arrays() -> Result<()> {
        // Each of the two rows is larger than a piece, and is not contiguous.
        let large = Tensor::arange(0i64, 600_000, &Device::Cpu)?.reshape((1, 300_000, 2))?;
        let large = large.transpose(1, 2)?;
        let bytes = Tensor::new(&[1u8, 2, 3], &Device::Cpu)?;
        let scalar = Tensor::new(0.5f32, &Device::Cpu)?;
        let empty = Tensor::zeros((0, 3), DType::BF16, &Device::Cpu)?;
        let tensors = [
            ("bytes", &bytes),
            ("large", &large),
            ("scalar", &scalar),
            ("empty", &empty),
        ];
        let note = || Some(("ids", "[]".to_owned()));

        let folder = tempfile::tempdir()?;
        let streamed = folder.path().join("streamed");
        save_tensors(&streamed, &tensors, note().into_iter().collect())?;

        let mut arrays = Vec::new();
        for (name, tensor) in tensors {
            arrays.push((name.to_owned(), Array::from_tensor(tensor)?));
        }
        let held = folder.path().join("held");
        TensorFile::new(&arrays, note())?.write(&held)?;
        assert!(fs::read(&streamed)? == fs::read(&held)?);

        let loaded = candle_core::safetensors::load(&streamed, &Device::Cpu)?;
        let odd_numbers: Vec<i64> = (1..600_000).step_by(2).collect();
        assert!(loaded["large"].to_vec3::<i64>()?[0][1] == odd_numbers);
        Ok(())
    }
}
