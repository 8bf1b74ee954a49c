//! Loading and saving one file of a task, outside any dataset.

use std::path::Path;

use candle_core::{Device, Tensor};

use super::values::{Values, labels};
use super::{Decoder, LabelFormat, used_indices};
use crate::array::{Array, Dtype, Overflow};
use crate::error::Result;
use crate::io::format;
use crate::io::source::{self, File};
use crate::runtime::memory::zeroed;

pub(super) fn load(decoder: Decoder<'_>, path: &Path) -> Result<Tensor> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let folder = match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    };
    let source = source::open(folder, &Default::default())?;
    let bytes = source.read(File::at(&name), decoder.limits().array())?;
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
    if classes.is_some_and(|classes| classes.format() != LabelFormat::Indices) {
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

pub(super) fn save(decoder: Decoder<'_>, tensor: &Tensor, path: &Path) -> Result<()> {
    let values = decoder.conform(Array::from_tensor(tensor)?.into())?;
    let mut stored = decoder.encode(&values)?;
    if decoder.is_stored_channels_first(stored.shape()) {
        stored = stored.transposed(&[2, 0, 1])?;
    }
    let deflate = true;
    format::save(path, &stored, decoder.storage.key.as_deref(), deflate)
}
