//! Opening a reader, and its samples, batches and tasks for arrays, in which an ignored label is
//! -100.

use bytes::Bytes;
use candle_core::{DType, Device, Tensor};

use crate::array::{Array, Dtype};
use crate::batch::{
    Batch, BatchEntry, Collator, FinishedBatch, OutputKind, Recipe, Texts, WritableArray, mask_key,
    task_of_key,
};
use crate::dataset::Missing;
use crate::dataset::statistics::Statistics;
use crate::error::{Error, Result};
use crate::io::text;
use crate::limits::Limits;
use crate::reader::{BadFiles, MultiTaskReader, ReaderBuilder, SampleKey};
use crate::task::values::IGNORED;
use crate::task::{PlotOptions, Task};
use crate::transform::IGNORED_SIGNED;

/// Starts from the JSON of a manifest.
pub fn with_manifest(builder: ReaderBuilder, json: String) -> ReaderBuilder {
    builder.manifest_text(json)
}

/// As [`ReaderBuilder::holes`], by the name that a manifest uses.
pub fn with_holes(builder: ReaderBuilder, name: &str) -> Result<ReaderBuilder> {
    let holes = serde_json::from_value(name.into());
    let holes = holes.map_err(|error| Error::config(error.to_string()).within("holes"))?;
    Ok(builder.holes(holes))
}

/// Reads what [`Statistics::to_json`] gives.
pub fn statistics_from_json(json: &str) -> Result<Statistics> {
    Statistics::from_json(text::json(json.as_bytes(), &Limits::default())?)
}

/// As [`MultiTaskReader::batch`].
pub fn batch(
    reader: &MultiTaskReader,
    keys: impl IntoIterator<Item = impl SampleKey>,
    seed: u64,
) -> Result<FinishedBatch> {
    let recipe = reader.view().recipe(BadFiles::Refuse)?.clone();
    reader.batch_by(recipe, keys, seed, OutputKind::arrays())
}

/// Whether the reader is of a split or a part that is kept for validation or tests.
pub fn is_held_out(reader: &MultiTaskReader) -> bool {
    reader.view().is_held_out()
}

/// As [`MultiTaskReader::get`], for any seed and epoch. It is a batch of one whose arrays have no
/// axis of samples.
pub fn sample(
    reader: &MultiTaskReader,
    key: impl SampleKey,
    seed: u64,
    epoch: u64,
) -> Result<FinishedBatch> {
    let view = reader.view();
    let recipe = view.recipe(BadFiles::Refuse)?;
    let collator = Collator {
        recipes: vec![recipe.clone()],
        kind: OutputKind::arrays(),
        device: Device::Cpu,
        converts_on_device: false,
        normalizes_bytes: false,
        pinned: None,
        seed,
        skips_corrupt: false,
    };
    collator.check()?;
    let entry = BatchEntry {
        dataset: 0,
        sample: view.find_sample(key)?,
        repeat: 0,
    };
    let batch = collator.collate_in(epoch, vec![entry], view.workers())?;
    Ok(only_sample(batch, recipe))
}

/// As [`MultiTaskReader::get_raw`], in the form of [`sample`].
pub fn raw_sample(reader: &MultiTaskReader, key: impl SampleKey) -> Result<FinishedBatch> {
    let recipe = reader.view().raw_recipe()?;
    let batch = reader.batch_by(recipe.clone(), [key], 0, OutputKind::arrays())?;
    Ok(only_sample(batch, &recipe))
}

fn only_sample(finished: FinishedBatch, recipe: &Recipe) -> FinishedBatch {
    let FinishedBatch {
        mut batch,
        mut arrays,
    } = finished;
    if recipe.missing == Missing::FillNone {
        for output in &recipe.outputs {
            let (task, has_objects) = (output.task.name(), output.task.objects().is_some());
            if batch.present(task) == Some(&[false]) {
                let is_of_objects = |key: &str| has_objects && task_of_key(key) == Some(task);
                arrays.retain(|(key, _)| {
                    key != task && *key != mask_key(task) && !is_of_objects(key)
                });
                batch.texts.shift_remove(task);
            }
        }
    }
    let arrays = arrays.into_iter();
    let arrays = arrays.map(|(key, array)| (key, array.with_leading_axes(&[])));
    FinishedBatch {
        batch,
        arrays: arrays.collect(),
    }
}

/// As [`Batch::warps`]. It is `None` for a key that is no image's.
pub fn warps(batch: &Batch, key: &str) -> Result<Option<WritableArray>> {
    if batch.placements(key).is_err() {
        return Ok(None);
    }
    writable(&batch.warps(key)?).map(Some)
}

/// The names of a batch's tasks.
pub fn task_names(batch: &Batch) -> Vec<&str> {
    batch.task_names().collect()
}

/// The strings of each of a batch's tasks of text.
pub fn texts(batch: &Batch) -> impl Iterator<Item = (&String, &Texts)> {
    batch.texts.iter()
}

/// Whether each frame of each sample has a task's objects. It is `None` for another kind of task.
pub fn frames_with_objects(batch: &Batch, task: &str) -> Result<Option<Vec<Vec<bool>>>> {
    if batch
        .delivered_task(0, task)?
        .is_none_or(|task| task.objects().is_none())
    {
        return Ok(None);
    }
    let of = |sample| {
        Ok(batch
            .objects_of(sample, task)?
            .iter()
            .map(Option::is_some)
            .collect())
    };
    (0..batch.len()).map(of).collect::<Result<_>>().map(Some)
}

/// A batch's epoch and its position in that, and how often each of its samples has come in that
/// before.
pub fn draws(batch: &Batch) -> Result<((u64, usize), Vec<u32>)> {
    batch.draws()
}

/// The PNG of a sheet of a batch's first `rows` samples, given those rows of its tasks and masks.
pub fn sheet(mut batch: Batch, arrays: Vec<(String, Array)>, rows: usize) -> Result<Vec<u8>> {
    for (key, array) in arrays {
        let tensor = match batch.delivered_task(0, &key)? {
            Some(task) if task.has_indices() => tensor_of(task, array)?.to_dtype(DType::U32)?,
            _ => array.to_tensor(&Device::Cpu)?,
        };
        batch.set_tensor(key, tensor);
    }
    batch.sheet(rows)?.to_png()
}

/// An array in the little-endian `bytes`, without a copy. `dtype` is NumPy's name for it.
pub fn array_from_bytes(
    dtype: &str,
    shape: Vec<usize>,
    bytes: impl AsRef<[u8]> + Send + 'static,
) -> Result<Array> {
    Array::from_bytes(dtype.parse()?, shape, Bytes::from_owner(bytes))
}

/// As [`Task::restore`].
pub fn restore_units(task: &Task, values: Array) -> Result<WritableArray> {
    writable(&task.restore(&values.to_tensor(&Device::Cpu)?)?)
}

/// As [`Task::plot_with`].
pub fn plot(
    task: &Task,
    values: Array,
    mask: Option<Array>,
    options: PlotOptions,
) -> Result<WritableArray> {
    let mask = mask.map(|mask| mask.to_tensor(&Device::Cpu)).transpose()?;
    let options = options.mask(mask.as_ref());
    writable(&task.plot_with(&tensor_of(task, values)?, &options)?)
}

fn writable(tensor: &Tensor) -> Result<WritableArray> {
    WritableArray::copy_of(&Array::from_tensor(tensor)?)
}

pub(super) fn tensor_of(task: &Task, values: Array) -> Result<Tensor> {
    with_our_labels(task, values)?.to_tensor(&Device::Cpu)
}

/// The array with [`IGNORED`] in place of -100, if it holds the task's class indices or ids.
pub(super) fn with_our_labels(task: &Task, values: Array) -> Result<Array> {
    let is_signed = matches!(
        values.dtype(),
        Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64
    );
    if !(task.has_labels() && is_signed) {
        return Ok(values);
    }
    // They stay i64, so that any other negative number is refused as it was given.
    let mut labels = values.to_vec::<i64>()?;
    for label in &mut labels {
        if *label == IGNORED_SIGNED {
            *label = IGNORED.into();
        }
    }
    Array::new(labels, values.shape())
}
