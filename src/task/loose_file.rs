//! Loading and saving one file of a task, outside any dataset.

use std::path::Path;

use candle_core::{Device, Tensor};

use super::values::{Values, labels};
use super::{Decoder, Encoder, LabelFormat, Rounding, Task, used_indices};
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, Result};
use crate::io::format;
use crate::io::source::{self, TreeFile};
use crate::runtime::memory::zeroed;

impl Task {
    /// The values in a file, channels last and not normalized, on the CPU.
    ///
    /// Floats become f32. Integers keep their values, as u8, u32 or i64, unless they are depths or
    /// have a scale, range or invalid value. Holes are NaN. Labels come as a reader delivers them.
    ///
    /// A task with [`valid_from`](Self::with_valid_from) is refused, as one file lacks its holes.
    pub fn load_from_disk(&self, path: impl AsRef<Path>) -> Result<Tensor> {
        let path = path.as_ref();
        self.validate_for_one_file()
            .and_then(|()| load(self.decoder(), path))
            .map_err(|error| error.in_file(path.display()).in_task(self.name()))
    }

    /// Writes values, as [`load_from_disk`](Self::load_from_disk) gives them, to an npy or npz
    /// file, whole or not at all.
    ///
    /// The scale, label map and the like are inverted. Values that would not be read back equal
    /// are refused, with the first such pixel. [`Writer`](crate::evaluate::Writer) takes any
    /// prediction.
    pub fn save_to_disk(&self, values: &Tensor, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.validate_for_one_file()
            .and_then(|()| save(self.decoder(), values, path))
            .map_err(|error| error.in_file(path.display()).in_task(self.name()))
    }

    fn validate_for_one_file(&self) -> Result<()> {
        if self.objects().is_some() {
            let help = "use `MultiTaskReader::get_raw`, or an `evaluate::Writer`";
            return Err(Error::config("objects are no single tensor").with_help(help));
        }
        self.validate()
    }
}

fn load(decoder: Decoder<'_>, path: &Path) -> Result<Tensor> {
    if let Some(mask) = &decoder.storage.valid_from {
        let cause = format!("its holes come from {mask:?}, which one file cannot tell");
        let help = "use `MultiTaskReader::get_raw`, or a task without \"valid_from\"";
        return Err(Error::config(cause).with_help(help));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let folder = match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    };
    let source = source::open(folder, &Default::default())?;
    let bytes = source.read(TreeFile::at(&name), decoder.limits().array())?;
    let facts = decoder.picture_facts(&name, &bytes);
    let stored = decoder.read(&name, bytes)?;
    if let Some(palette) = facts.and_then(|facts| facts.palette) {
        decoder.check_palette(&used_indices(&stored), &palette)?;
    }
    let values = decoder.decode(stored)?;
    loaded_array(decoder, &values)?.to_tensor(&Device::Cpu)
}

/// The values in the dtype that `Task::load_from_disk` promises.
fn loaded_array(decoder: Decoder<'_>, values: &Values) -> Result<Array> {
    let classes = decoder.representation.classes();
    if decoder.is_image() && classes.is_some_and(|it| it.format() != LabelFormat::Indices) {
        return class_scores(decoder, values);
    }
    let stored = values.stored();
    match stored.dtype() {
        // candle cannot index by these two, and has no casts for them on CUDA.
        Dtype::I16 | Dtype::I32 if values.is_plain() => stored.cast(Dtype::I64, Overflow::Wrap),
        dtype if values.is_plain() && !dtype.is_float() => Ok(stored.clone()),
        _ => values.to_array(),
    }
}

/// `(H, W, classes)` f32, all zero where ignored.
fn class_scores(decoder: Decoder<'_>, values: &Values) -> Result<Array> {
    let size = values.image_size()?;
    let shape = [size.height, size.width, decoder.representation.channels()];
    decoder.limits().array_size(&shape, size_of::<f32>())?;
    let mut scores: Vec<f32> = zeroed(shape.iter().product())?;
    if values.are_labels() {
        labels::one_hot(&values.to_labels()?, &mut scores);
    } else {
        values.read(0, &mut scores);
    }
    for score in &mut scores {
        if score.is_nan() {
            *score = 0.0;
        }
    }
    Array::new(scores, shape)
}

fn save(decoder: Decoder<'_>, tensor: &Tensor, path: &Path) -> Result<()> {
    let values = decoder.conform(Array::from_tensor(tensor)?.into())?;
    let encoder = Encoder::new(decoder, Rounding::Exact);
    let stored = encoder.in_file_layout(encoder.encode(&values)?)?;
    let deflate = true;
    format::save(path, &stored, decoder.storage.key.as_deref(), deflate)
}
