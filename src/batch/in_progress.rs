//! One batch while threads write its samples, each straight into its slot.

use std::sync::{Arc, OnceLock};

use candle_core::Device;

use super::buffers::{BufferOptions, CompleteBuffers, TaskBuffers};
use super::collated::{different_shapes, no_samples};
use super::collator::Origins;
use super::mapped::{MappedSamples, SampleMap};
use super::objects::{MASKS, PaddedObjects};
use super::sample::{Placements, TaskRecord};
use super::stages::{Failure, SampleJob, WrittenSample};
use super::timing::Stopwatch;
use super::{
    Batch, BatchEntry, BatchKey, Collator, FinishedBatch, Output, OutputKind, Recipe, SharedTimes,
    SlotId, Stage, Texts, WritableArray, mask_key,
};
use crate::array::Dtype;
use crate::dataset::{Clip, Missing};
use crate::error::Result;
use crate::runtime::memory;
use crate::runtime::threads::{Workers, guarded};
use crate::task::Holes;
use crate::task::kinds::Objects;
use crate::transform::{MovedObjects, OutputShape, SampleRng, image_rank};

pub(crate) struct BatchInProgress {
    origins: Origins,
    /// One for each output.
    buffers: Vec<TaskBuffers>,
    /// One for each slot.
    outcomes: Vec<OnceLock<Result<Arc<WrittenSample>, Failure>>>,
    room_per_sample: Option<u64>,
    times: Option<Arc<SharedTimes>>,
    /// It takes the place of the buffers.
    mapped: Option<MappedSamples>,
}

impl BatchInProgress {
    pub fn new(collator: Arc<Collator>, key: BatchKey, entries: Vec<BatchEntry>) -> Self {
        let mut batch = Self {
            buffers: Vec::new(),
            outcomes: entries.iter().map(|_| OnceLock::new()).collect(),
            room_per_sample: None,
            times: None,
            mapped: None,
            origins: Origins {
                collator: collator.for_batch(key),
                key,
                entries,
            },
        };
        let kind = &batch.origins.collator.kind;
        let buffers_of = |(column, output): (usize, &Output)| {
            TaskBuffers::new(BufferOptions {
                slot_count: batch.len() * output.offsets().len(),
                kind: kind.clone(),
                pinned: batch.origins.collator.pinned.clone(),
                dtype: kind.dtype_of(&output.task),
                is_masked: output.is_masked,
                converts_on_device: batch.converts_on_device(column),
                skips_samples: batch.origins.collator.skips_corrupt,
            })
        };
        batch.buffers = batch.outputs().iter().enumerate().map(buffers_of).collect();
        batch
    }

    /// Adds the time of each stage to `times`, if there are any.
    pub fn with_times(self, times: Option<Arc<SharedTimes>>) -> Self {
        Self { times, ..self }
    }

    /// Takes each sample's arrays through `map`, if there is one.
    pub fn with_map(self, map: Option<SampleMap>) -> Self {
        let mapped = map.map(|map| MappedSamples::new(map, self.len()));
        Self { mapped, ..self }
    }

    /// Makes the samples fail at once if the whole batch would take more than `bytes`.
    pub(super) fn limit_memory(&mut self, bytes: u64) {
        self.room_per_sample = Some(bytes / self.len() as u64);
    }

    pub fn len(&self) -> usize {
        self.origins.entries.len()
    }

    /// Takes one sample through the four stages. Any thread may, once for each slot.
    pub fn write(&self, slot: SlotId) {
        if let Some(mapped) = &self.mapped {
            return mapped.write(&self.origins, slot, self.times.clone());
        }
        let job = SampleJob {
            recipe: self.recipe(slot),
            clip: self.clip(slot),
            rng: self.rng(slot),
            slot,
            buffers: &self.buffers,
            room: self.room_per_sample,
            stopwatch: self.stopwatch(),
        };
        let outcome = guarded(|| Ok(job.run())).unwrap_or_else(|panic| Err(panic.into()));
        let outcome = outcome.map(Arc::new).map_err(|failure| Failure {
            error: failure.error.in_sample(self.id(slot)),
            ..failure
        });
        self.outcomes[slot.index()].get_or_init(|| outcome);
    }

    /// The error of a slot that has been written, unless there is none or the sample is skipped.
    pub(super) fn check(&self, slot: SlotId) -> Result<()> {
        match self.outcome(slot) {
            Err(failure) if !(self.origins.collator.skips_corrupt && failure.is_bad_data) => {
                Err(failure.error.clone())
            }
            _ => Ok(()),
        }
    }

    /// The batch, on its device and with every upload complete. Every slot must be written.
    pub fn finish(mut self) -> Result<FinishedBatch> {
        if let Some(mapped) = self.mapped {
            return mapped.finish(self.origins);
        }
        let mut buffers = std::mem::take(&mut self.buffers);
        let mut batch = Batch::empty();
        for slot in self.slots() {
            self.check(slot)?;
            batch.push_sample(self.id(slot), self.origins.entries[slot.index()].dataset);
            if let Err(failure) = self.outcome(slot) {
                batch.push_skipped(failure.error.clone());
                for (buffers, output) in buffers.iter_mut().zip(self.outputs()) {
                    for frame in slot.of_frames(output.offsets().len()) {
                        buffers.discard(frame);
                    }
                }
            }
        }

        // Shapes come first. A sample of another shape has not been written.
        let outputs = self.outputs();
        let mut shapes = Vec::new();
        for (column, buffers) in buffers.iter_mut().enumerate() {
            let geometry = outputs[column].task.geometry();
            if geometry.is_text() || geometry.is_objects() {
                shapes.push(None);
                continue;
            }
            let written = buffers.write_lists();
            let shape = written.and_then(|()| self.common_shape(column, &buffers.shapes()));
            shapes.push(Some(shape.map_err(outputs[column].task.blame())?));
        }
        let mut finished = FinishedBatch {
            batch,
            arrays: Vec::new(),
        };
        for (column, (mut buffers, shape)) in buffers.into_iter().zip(shapes).enumerate() {
            let output = &outputs[column];
            let name = output.task.name();
            if let Some(kind) = output.task.objects() {
                let deliver = || self.deliver_objects(column, kind, &mut finished);
                let delivered = self.stopwatch().time(Stage::Write, Some(name), deliver);
                delivered.map_err(output.task.blame())?;
                continue;
            }
            let Some(shape) = shape else {
                self.deliver_texts(column, &mut finished.batch);
                continue;
            };
            let record = self.record(column, &buffers.shapes());
            finished.batch.push_record(name, record);

            let count = output.offsets().len();
            let fill = |frame: SlotId| self.fill(column, frame.of_sample(count));
            let deliver = || self.deliver(output, buffers.complete(shape, fill)?, &mut finished);
            let delivered = self.stopwatch().time(Stage::Write, Some(name), deliver);
            delivered.map_err(output.task.blame())?;
        }
        let wait = || finish_uploads(&self.origins.collator.device);
        self.stopwatch().time(Stage::Write, None, wait)?;
        // A sample that was skipped has no plan.
        let outcomes = self.outcomes.into_iter().filter_map(OnceLock::into_inner);
        let samples = outcomes.map(Result::unwrap_or_default).collect();
        finished.batch.set_origins(self.origins, samples);
        Ok(finished)
    }

    /// Adds an output's values and its mask to the batch, as tensors or as arrays.
    fn deliver(
        &self,
        output: &Output,
        buffers: CompleteBuffers,
        finished: &mut FinishedBatch,
    ) -> Result<()> {
        let collator = &self.origins.collator;
        let name = output.task.name();
        // A buffer has the frames of all samples along its first axis.
        let mut leading_axes = vec![self.len()];
        leading_axes.extend(output.frame_axis());
        match collator.kind {
            OutputKind::Tensors => {
                let mut tensors = buffers.into_tensors(&collator.device)?;
                if collator.normalizes_bytes
                    && let Some(scaling) = output.task.scaling_of_bytes()?
                {
                    tensors.normalize_bytes(&scaling, output.task.channel_order())?;
                }
                for (key, tensor) in with_keys(name, tensors.values, tensors.mask) {
                    let shape = [&leading_axes, &tensor.dims()[1..]].concat();
                    finished.batch.set_tensor(key, tensor.reshape(shape)?);
                }
            }
            OutputKind::Arrays(_) => {
                let (values, mask) = buffers.into_only_buffer().into_arrays();
                for (key, array) in with_keys(name, values, mask) {
                    let array = array.with_leading_axes(&leading_axes);
                    finished.arrays.push((key, array));
                }
            }
        }
        Ok(())
    }

    fn deliver_objects(
        &self,
        column: usize,
        kind: &Objects,
        finished: &mut FinishedBatch,
    ) -> Result<()> {
        let Collator {
            kind: output_kind,
            device,
            ..
        } = &*self.origins.collator;
        let output = &self.outputs()[column];
        let (name, count) = (output.task.name(), output.offsets().len());
        let mut frames = vec![None; self.len() * count];
        for (slot, frames) in self.slots().zip(frames.chunks_mut(count)) {
            let written = self.outcome(slot).iter().flat_map(|sample| &sample.frames);
            for frame in written.filter(|frame| frame.column == column) {
                frames[frame.position] = frame.objects.as_deref();
            }
        }
        let shape_of = |it: &MovedObjects| OutputShape::of_array(&[it.size.height, it.size.width]);
        let shapes = Vec::from_iter(frames.iter().map(|frame| frame.map(shape_of)));
        finished
            .batch
            .push_record(name, self.record(column, &shapes));

        let leading = Vec::from_iter([self.len()].into_iter().chain(output.frame_axis()));
        let padded = PaddedObjects::new(kind, &frames, &leading);
        for (suffix, array) in padded.arrays(output_kind)? {
            let key = format!("{name}{suffix}");
            match output_kind {
                OutputKind::Tensors => finished.batch.set_tensor(key, array.to_tensor(device)?),
                OutputKind::Arrays(_) => {
                    finished.arrays.push((key, WritableArray::copy_of(&array)?))
                }
            }
        }
        if !kind.has_masks {
            return Ok(());
        }
        let size = match frames.iter().any(Option::is_some) {
            true => self.common_shape(column, &shapes)?.values,
            false => self.size_of_view(output.task.view()),
        };
        let (key, masks) = (
            format!("{name}{MASKS}"),
            padded.masks([size[0], size[1]].into(), output_kind)?,
        );
        match output_kind {
            OutputKind::Tensors => {
                let masks = masks.into_tensors(device)?.values;
                finished
                    .batch
                    .set_tensor(key, masks.reshape([padded.axes, size].concat())?);
            }
            OutputKind::Arrays(_) => {
                finished
                    .arrays
                    .push((key, masks.into_arrays().0.with_leading_axes(&padded.axes)));
            }
        }
        Ok(())
    }

    /// The height and width that the best image of a view is delivered at, or 1×1 without one.
    fn size_of_view(&self, view: Option<&str>) -> Vec<usize> {
        let task_of = |column: usize| &self.outputs()[column].task;
        let samples = self.slots().flat_map(|slot| self.outcome(slot));
        let frames = samples.flat_map(|sample| &sample.frames);
        let images = frames.filter_map(|it| Some((task_of(it.column), it.image.as_ref()?)));
        let best = images
            .filter(|(task, _)| task.view() == view)
            .min_by_key(|(task, _)| image_rank(task));
        let size = best.map(|(task, it)| it.delivered_size().rescaled(1, task.downscale()).into());
        size.or_else(|| {
            let column = (0..self.outputs().len())
                .find(|&it| task_of(it).is_image() && task_of(it).view() == view)?;
            self.shape_of_fills(column).ok()?.mask.try_into().ok()
        })
        .unwrap_or([1, 1])
        .to_vec()
    }

    fn deliver_texts(&self, column: usize, batch: &mut Batch) {
        let output = &self.outputs()[column];
        let count = output.offsets().len();
        let mut each = vec![String::new(); self.len() * count];
        let mut present = vec![false; self.len()];
        for slot in self.slots() {
            let texts = self.outcome(slot).iter().flat_map(|sample| &sample.texts);
            for ([_, position], text) in texts.filter(|([own, _], _)| *own == column) {
                each[slot.index() * count + position].clone_from(text);
                present[slot.index()] = true;
            }
        }
        let (name, frame_axis, placements) = (output.task.name(), output.frame_axis(), None);
        batch.push_record(
            name,
            TaskRecord {
                present,
                placements,
            },
        );
        batch
            .texts
            .insert(name.to_owned(), Texts { frame_axis, each });
    }

    /// What the batch notes of an output, given the shapes of the frames that have it.
    fn record(&self, column: usize, shapes: &[Option<OutputShape>]) -> TaskRecord {
        let output = &self.outputs()[column];
        let samples = shapes.chunks(output.offsets().len());
        let has_a_frame = |frames: &[Option<OutputShape>]| frames.iter().any(Option::is_some);
        TaskRecord {
            present: samples.map(has_a_frame).collect(),
            placements: output.task.is_image().then(|| self.placements(column)),
        }
    }

    fn placements(&self, column: usize) -> Placements {
        let output = &self.outputs()[column];
        let count = output.offsets().len();
        let mut each = vec![None; self.len() * count];
        for (slot, placements) in self.slots().zip(each.chunks_mut(count)) {
            let frames = self.outcome(slot).iter().flat_map(|sample| &sample.frames);
            for frame in frames.filter(|frame| frame.column == column) {
                placements[frame.position] = frame.image.as_ref().map(|image| image.placement);
            }
        }
        Placements {
            frame_axis: output.frame_axis(),
            each,
        }
    }

    /// The one shape that an output has in all frames, given the shapes of those that have it.
    fn common_shape(&self, column: usize, shapes: &[Option<OutputShape>]) -> Result<OutputShape> {
        let count = self.outputs()[column].offsets().len();
        let frames = SlotId::all(shapes.len());
        let slots = frames.map(|frame| frame.of_sample(count)).zip(shapes);
        let mut present = slots.filter_map(|(slot, shape)| Some((slot, shape.as_ref()?)));
        let Some((first, expected)) = present.next() else {
            return self.shape_of_fills(column);
        };
        match present.find(|&(_, shape)| shape != expected) {
            None => Ok(expected.clone()),
            Some((other, shape)) => Err(different_shapes(
                (self.id(first), expected.for_messages()),
                (self.id(other), shape.for_messages()),
            )),
        }
    }

    /// The shape that an output would have in the first sound sample, if that had it.
    fn shape_of_fills(&self, column: usize) -> Result<OutputShape> {
        let is_sound = |&slot: &SlotId| self.outcome(slot).is_ok();
        let slot = self.slots().find(is_sound).unwrap_or(SlotId::new(0));
        let mut planned = self.outcome(slot).iter().flat_map(|sample| &sample.fills);
        let recipe = self.recipe(slot);
        let shape = match planned.find(|(filled, _)| *filled == column) {
            Some((_, shape)) => shape.clone(),
            None => recipe.shape_of_fill(&recipe.outputs[column], &self.rng(slot)),
        };
        shape.map_err(|error| error.in_sample(self.id(slot)))
    }

    /// The numbers that are repeated in place of an output which a sample lacks.
    fn fill(&self, column: usize, slot: SlotId) -> Vec<f32> {
        let recipe = self.recipe(slot);
        let Output {
            task, is_masked, ..
        } = &recipe.outputs[column];
        // NaN in a skipped sample's input would reach the weights through any mask.
        let is_skipped = self.outcome(slot).is_err();
        let is_nan = match recipe.missing {
            _ if is_skipped || task.has_labels() => false,
            Missing::FillNan => true,
            Missing::FillNone => {
                let is_normalized = matches!(task.normalizer().scaling(), Ok(Some(_)));
                !is_masked || !is_normalized && task.holes() != Some(Holes::Zero)
            }
            _ => false,
        };
        if is_nan {
            return vec![f32::NAN];
        }
        task.identity_for_holes().unwrap_or_else(|| vec![0.0])
    }

    /// Whether to leave an output's last steps to the device. That pays only if all samples of the
    /// batch are likely to need the same ones.
    fn converts_on_device(&self, column: usize) -> bool {
        let task = &self.outputs()[column].task;
        let is_alike = |slot: SlotId| {
            // Each dataset of a join has its own statistics.
            let is_like_first =
                self.origins.entries[slot.index()].dataset == self.origins.entries[0].dataset;
            let has_same_scaling = task.has_indices() || is_like_first;
            has_same_scaling && self.recipe(slot).outputs[column].is_in_all_of(&self.clip(slot))
        };
        let collator = &self.origins.collator;
        collator.converts_on_device
            && matches!(collator.kind, OutputKind::Tensors)
            && can_convert_on(&collator.device, task.dtype())
            && self.slots().all(is_alike)
    }

    /// Those of the first dataset. The others agree with them in all that shapes a tensor.
    fn outputs(&self) -> &[Output] {
        &self.origins.collator.recipes[0].outputs
    }

    fn stopwatch(&self) -> Stopwatch<'_> {
        Stopwatch::new(self.times.as_deref())
    }

    fn slots(&self) -> impl Iterator<Item = SlotId> + use<> {
        SlotId::all(self.len())
    }

    fn outcome(&self, slot: SlotId) -> &Result<Arc<WrittenSample>, Failure> {
        let outcome = self.outcomes[slot.index()].get();
        outcome.expect("every slot is written first")
    }

    fn recipe(&self, slot: SlotId) -> &Recipe {
        self.origins.recipe(slot.index())
    }

    fn id(&self, slot: SlotId) -> &str {
        self.origins.id(slot.index())
    }

    fn clip(&self, slot: SlotId) -> Clip {
        self.origins.clip(slot.index())
    }

    fn rng(&self, slot: SlotId) -> SampleRng {
        self.origins.rng(slot.index())
    }
}

/// A task's values and its mask, if it has one, each with its key in a batch.
fn with_keys<T>(task: &str, values: T, mask: Option<T>) -> Vec<(String, T)> {
    let mut entries = vec![(task.to_owned(), values)];
    entries.extend(mask.map(|mask| (mask_key(task), mask)));
    entries
}

/// Batches that a reader makes while its caller waits, unlike those that a loader makes ahead.
impl Collator {
    /// Makes a batch of epoch 0 here and now. One that cannot fit in memory is refused at once.
    pub fn collate(self, entries: Vec<BatchEntry>, workers: &Workers) -> Result<FinishedBatch> {
        self.collate_in(0, entries, workers)
    }

    /// The same for any epoch.
    pub fn collate_in(
        self,
        epoch: u64,
        entries: Vec<BatchEntry>,
        workers: &Workers,
    ) -> Result<FinishedBatch> {
        if entries.is_empty() {
            return Err(no_samples());
        }
        let count = entries.len();
        let key = BatchKey { epoch, position: 0 };
        let mut batch = BatchInProgress::new(Arc::new(self), key, entries);
        if count > 1
            && let Some(bytes) = memory::available_bytes()
        {
            batch.limit_memory(bytes);
        }
        let write = |index| {
            let slot = SlotId::new(index);
            batch.write(slot);
            batch.check(slot)
        };
        workers.run("samples", count, write, |_, ()| Ok(()))?;
        batch.finish()
    }
}

/// Whether a device can widen and normalize values that are delivered as `dtype`.
fn can_convert_on(device: &Device, dtype: Dtype) -> bool {
    match device {
        Device::Cpu => true,
        Device::Cuda(_) => dtype != Dtype::BF16 || has_bf16_kernels(device),
        // Its kernels use fast math, in which the comparisons that find NaN are not reliable.
        Device::Metal(_) => false,
    }
}

/// candle's bf16 kernels need compute capability 8.0.
#[cfg(feature = "cuda")]
fn has_bf16_kernels(device: &Device) -> bool {
    let Ok(cuda) = device.as_cuda_device() else {
        return false;
    };
    let capability = cuda.cuda_stream().context().compute_capability();
    capability.is_ok_and(|(major, _)| major >= 8)
}

/// Without the `cuda` feature the GPU cannot be asked, even if candle was built for it.
#[cfg(not(feature = "cuda"))]
fn has_bf16_kernels(_: &Device) -> bool {
    false
}

/// Waits for this thread's uploads, before a batch leaves the thread.
///
/// CUDA has a stream for each thread. Metal has one queue for all, which keeps the order by itself.
/// Waiting there would wait for the trainer's work too, and can drop the trainer's fences.
fn finish_uploads(device: &Device) -> Result<()> {
    if device.is_cuda() {
        device.synchronize()?;
    }
    Ok(())
}
