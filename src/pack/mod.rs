//! Writing a dataset as a pack, in units that are each written whole, by any rank, in any order.
//! `dataset::pack` has the format, and reads it.
//!
//! A finished `unit` leaves a receipt. A later run skips the units whose receipts still fit their
//! files, and the merge turns all receipts into the index, which the `folder` puts in place
//! together with the `manifest`.

mod folder;
mod manifest;
mod resizing;
mod shard_writer;
mod unit;

use std::path::{Path, PathBuf};

use folder::{Access, PackFolder};
use indexmap::IndexSet;
use manifest::TextFile;
use resizing::ResizeFilters;
use unit::{PackOptions, Receipt, WorkUnit};

use crate::dataset::pack::catalog::{Catalog, PackProvenance, PackedTask, UsedColors};
use crate::dataset::pack::{STATISTICS, hash_of_fitting};
use crate::dataset::search::Origin;
use crate::dataset::statistics::{Statistics, Summary, total_key};
use crate::dataset::{Dataset, PerTask, SampleId, TaskId, example_shape};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::io::output::UNFINISHED_WORK;
use crate::reader::normalization::are_from_pack;
use crate::reader::{MultiTaskReader, View};
use crate::runtime::rank::Rank;
use crate::runtime::threads::{self, Workers};

/// Each worker holds a shard in memory, so an object store's many threads would be too many.
const WORKERS_PER_CORE: usize = 4;

/// Receipts are read this many at a time, since each holds its samples' summaries.
const RECEIPTS_AT_ONCE: usize = 64;

/// Writes a reader's samples as a pack: safetensors shards that are quick to read.
///
/// The pack opens as any root does and gives bit-identical results, unless it is
/// [resized](Self::resize).
///
/// - The folder must be new, empty or a pack, and must not lie where a task looks for files. An
///   older pack of the same dataset is replaced, and others only with [`force`](Self::force).
/// - At every moment the older pack or the new one opens, so there must be room for both. A reader
///   that has the older one open gets an error once it needs a shard that is gone.
/// - If a run is killed or the disk fills, running it again finishes the job. Finished shards are
///   kept if their files have not changed.
/// - It is an error if another run is writing to the folder. That rests on file locks, which on a
///   cluster must reach all machines. Where the file system has none, runs are not kept apart.
/// - Under `rotate_camera`, flow must not point into a frame that has another camera and is not
///   packed.
/// - Each worker holds about 64 MiB of samples at a time.
///
/// The pack holds each frame once, and carries the manifest with its transforms and `frames`. If
/// the reader had no manifest, or code replaced one of its tasks, it has none and is opened with
/// the same builder. A manifest cannot hold steps that were made in code, so it is an error if such
/// steps have taken the place of its own. Give them to the reader of the pack.
///
/// ```
/// use candle_multitask::MultiTaskReader;
///
/// # let folder = tempfile::tempdir()?;
/// # let pack = folder.path().join("scene.pack");
/// let reader = MultiTaskReader::open("data/scene")?;
/// reader.packer(&pack).write()?;
/// assert_eq!(MultiTaskReader::open(&pack)?.statistics()?, reader.statistics()?);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Packer<'a> {
    view: &'a View,
    /// All that is packed, in order.
    frames: Vec<SampleId>,
    folder: PathBuf,
    options: PackOptions,
    force: bool,
}

impl MultiTaskReader {
    /// Prepares to pack this reader's samples, with all the dataset's tasks, into `folder`.
    pub fn packer(&self, folder: impl AsRef<Path>) -> Packer<'_> {
        Packer::new(self.view(), folder.as_ref().to_owned())
    }
}

impl<'a> Packer<'a> {
    fn new(view: &'a View, folder: PathBuf) -> Self {
        let mut clips = view.open.splits.values().chain([&view.open.all]);
        Self {
            view,
            frames: manifest::packed_frames(view),
            folder,
            options: PackOptions {
                has_clips: clips.any(|clips| clips.shape().has_neighbours()),
                ..PackOptions::default()
            },
            force: false,
        }
    }

    /// Whether derived tasks are stored too, and not computed again at each read. Default: false.
    pub fn store_derived(mut self, store_derived: bool) -> Self {
        self.options.store_derived = store_derived;
        self
    }

    /// Whether images are compressed, without loss. Default: false.
    ///
    /// A crop then decodes only the tiles that it touches. Other programs see the compressed
    /// images in the shards as bytes.
    pub fn compress(mut self, compress: bool) -> Self {
        self.options.compress = compress;
        self
    }

    /// Stores every image at `[height, width]`, as a `resize` gives it, but rounded to its stored
    /// dtype. Flow, disparity and cameras are made to fit. If the first step that moves pixels is a
    /// `resize` to that size, its filter is used, and otherwise a linear one with antialiasing.
    ///
    /// | Task | How it is stored |
    /// |---|---|
    /// | Labels, ids, and kinds that are never blended | The file's nearest pixels, as they are |
    /// | A task without holes that a `valid_from` names | The same, so that it masks the same |
    /// | Other images | Blended, in the file's dtype, units and encoding |
    /// | Flow and disparity | The same, and measured in the new pixels |
    /// | Cameras, and kinds with `follow_warp` | Fitted to the image of their view |
    /// | Derived tasks | Derived from the resized inputs, whether or not they are stored |
    /// | Poses and vectors | Unchanged |
    ///
    /// Holes keep their `invalid` value and stay out of blends, and a blend that would round to
    /// that value gets the number beside it. A blended image loses its alpha, and the channels that
    /// `select` leaves out. A constant camera is stored for each sample, while its `value` in the
    /// manifest stays the original. The statistics are of the resized values, unless they were
    /// given.
    ///
    /// Packing is refused, with the file and the task, if:
    ///
    /// - a resized value does not fit its dtype, encoding, `valid_range` or `clip`;
    /// - a derived task that a `valid_from` names would mask other pixels;
    /// - a kind's `encode` does not undo its `decode`.
    ///
    /// Nor can a pack be resized that is normalized by the statistics of a split that it lacks.
    pub fn resize(mut self, size: [usize; 2]) -> Self {
        self.options.resize = Some(size.into());
        self
    }

    /// Whether a pack is replaced even if it is of a dataset at another root, was edited, is
    /// damaged, or was written by release 0.1. Default: false.
    pub fn force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }

    /// Writes the whole pack.
    pub fn write(&self) -> Result<()> {
        let filters = ResizeFilters::of(self.view)?;
        let units = self.units(&filters)?;
        let folder = self.claim(Access::Alone)?;
        self.write_units(&units)?;
        self.finish(&units, &filters, &folder)
    }

    /// Writes this rank's share of the shards.
    ///
    /// When all ranks are done, one of them calls [`merge`](Self::merge).
    pub fn write_part(&self, rank: Rank) -> Result<()> {
        let filters = ResizeFilters::of(self.view)?;
        let units = self.units(&filters)?;
        let _folder = self.claim(Access::WithOtherRanks)?;
        self.write_units(&units[rank.share(units.len())])
    }

    /// Checks that every share is written and still fits the files, and completes the pack.
    pub fn merge(&self) -> Result<()> {
        if !self.folder.join(UNFINISHED_WORK).is_dir() {
            return Err(self.unfinished());
        }
        let filters = ResizeFilters::of(self.view)?;
        self.finish(
            &self.units(&filters)?,
            &filters,
            &self.claim(Access::Alone)?,
        )
    }

    fn claim(&self, access: Access) -> Result<PackFolder<'_>> {
        PackFolder::claim(&self.folder, self.view, access, self.force)
    }

    fn write_units(&self, units: &[WorkUnit<'_>]) -> Result<()> {
        let write = |index: usize| units[index].write_unless_done();
        self.workers()
            .run("packing", units.len(), write, |_, ()| Ok(()))
    }

    fn finish(
        &self,
        units: &[WorkUnit<'_>],
        filters: &ResizeFilters,
        folder: &PackFolder<'_>,
    ) -> Result<()> {
        let view = self.view;
        let dataset = self.dataset();
        let mut catalog = self.empty_catalog();
        let is_packed = |frame: &SampleId| self.frames.binary_search(frame).is_ok();
        let training = view.open.training_frames().ok();
        let training = training.filter(|frames| frames.iter().all(is_packed));
        // The totals of the training samples come first, if the pack has those.
        let splits = manifest::packed_splits(view).map(|(_, samples)| samples);
        let groups = training.as_deref().into_iter().chain([&**view.frames()]);
        let mut totals: Vec<_> = groups
            .chain(splits)
            .map(|it| GroupTotals::new(dataset, it))
            .collect();

        let workers = Workers {
            progress: None,
            ..self.workers()
        };
        for units in units.chunks(RECEIPTS_AT_ONCE) {
            let read = |index: usize| units[index].receipt()?.ok_or_else(|| self.unfinished());
            workers.run("merging", units.len(), read, |index, receipt| {
                self.add_summaries(units[index], &receipt, &mut totals)?;
                for (position, colors) in receipt.colors.iter().enumerate() {
                    catalog.add_colors(position, colors)?;
                }
                for shard in receipt.shards {
                    catalog.push(shard);
                }
                Ok(())
            })?;
        }
        for totals in &totals {
            totals.store_in(&mut catalog, dataset);
        }

        let mut files = manifest::files(view, self.options, filters)?;
        let texts = files.iter().map(|file| (&*file.name, &*file.text));
        let split = view.own_split();
        catalog.provenance = Some(PackProvenance::new(dataset, split, texts));
        if training.is_some() {
            let statistics = totals[0].to_statistics(dataset, view.open.training_split()?);
            files.push(TextFile::json(STATISTICS, &statistics.to_json()));
        }
        let ids = self.frames.iter().map(|&frame| dataset.id(frame)).collect();
        folder.publish(catalog, ids, &files)
    }

    fn dataset(&self) -> &Dataset {
        self.view.dataset()
    }

    fn units<'u>(&'u self, filters: &'u ResizeFilters) -> Result<Vec<WorkUnit<'u>>> {
        manifest::check(self.view)?;
        manifest::check_next_cameras(self.view, &self.frames)?;
        if let Some(size) = self.options.resize {
            self.check_size(size)?;
        }
        WorkUnit::all(
            self.dataset(),
            &self.frames,
            &self.folder,
            self.options,
            filters,
        )
    }

    /// Refuses a size that this dataset cannot be given, before anything is written.
    fn check_size(&self, size: Size) -> Result<()> {
        let graph = &self.dataset().graph;
        if size.is_empty() {
            return Err(Error::config(format!("images cannot be resized to {size}"))
                .with_help("give a height and a width of at least 1"));
        }
        if graph.images.is_empty() {
            return Err(
                Error::config("no task is an image, so there is nothing to resize")
                    .with_help("pack without --resize"),
            );
        }
        if let Some(task) = graph
            .tasks
            .iter()
            .find(|it| it.objects().is_some() && !it.is_derived())
        {
            let error = Error::config("objects are stored and scored in their photos' own pixels");
            return Err(error
                .in_task(task.name())
                .with_help(crate::task::RESIZE_LATER));
        }
        for &image in &graph.images {
            let task = &graph.tasks[image];
            if task.downscale() > 1 {
                let error = Error::config("its \"downscale\" rules out one size for all images");
                return Err(error
                    .in_task(task.name())
                    .with_help(crate::task::RESIZE_LATER));
            }
            let channels = if task.is_classification() {
                1
            } else {
                task.channels()
            };
            let shape = [size.height, size.width, channels];
            // Values are worked on in f64.
            let bytes = task.decoder().limits().array_size(&shape, size_of::<f64>());
            bytes.map_err(task.blame())?;
        }
        if are_from_pack(&self.view.open) {
            let cause = "this pack is normalized by samples that it lacks, and cannot resize those";
            return Err(
                Error::config(cause).with_help("resize the dataset that it was packed from")
            );
        }
        Ok(())
    }

    fn workers(&self) -> Workers {
        let mut workers = self.view.workers().clone();
        workers.threads = workers.threads.min(WORKERS_PER_CORE * threads::cores());
        workers
    }

    fn empty_catalog(&self) -> Catalog {
        let view = self.view;
        let dataset = self.dataset();
        let size_of_source = dataset.pack.as_ref().and_then(|pack| pack.resized_to());
        let size = self.options.resize.or(size_of_source);
        let packed_task = |&task: &TaskId| {
            let has_samples = self.frames.iter().any(|&id| dataset.has(task, id));
            new_task(dataset, task, has_samples, size)
        };
        let mut catalog = Catalog::new(dataset.graph.order.iter().map(packed_task).collect());
        catalog.archives = match &dataset.pack {
            Some(pack) => pack.archives().to_vec(),
            None => view.open.description.archives.clone().unwrap_or_default(),
        };
        catalog.compressed = self.options.compress;
        catalog.resized = size.map(Size::into);
        catalog.normalization_was_given = manifest::has_given_normalization(view);
        if dataset.pack.is_some() || self.frames.len() < dataset.index.ids.len() {
            catalog.sequence_steps = dataset
                .sequences_across_worlds()
                .steps_hidden_from(&self.frames);
        }
        let worlds = dataset.worlds();
        let worlds = Vec::from_iter(self.frames.iter().filter_map(|it| worlds.get(it.index())));
        catalog.worlds = worlds
            .chunk_by(PartialEq::eq)
            .map(|run| (run.len(), *run[0]))
            .collect();
        catalog
    }

    /// Adds the summaries in a unit's receipt to the totals that its samples belong to.
    fn add_summaries(
        &self,
        unit: WorkUnit<'_>,
        receipt: &Receipt,
        totals: &mut [GroupTotals<'_>],
    ) -> Result<()> {
        let dataset = self.dataset();
        let empty = dataset.graph.tasks.map(Summary::empty);
        let lengths = empty.map(|summary| summary.to_words().len());
        let mut words = &receipt.summaries[..];
        for &sample in unit.samples {
            for &task in &dataset.graph.order {
                if !dataset.has(task, sample) {
                    continue;
                }
                let own_words = words.split_off(..lengths[task]).unwrap_or_default();
                let summary = empty[task].with_words(own_words);
                let summary = summary.ok_or_else(|| self.unfinished())?;
                for totals in totals.iter_mut() {
                    totals.add(sample, task, &summary);
                }
            }
        }
        Ok(())
    }

    fn unfinished(&self) -> Error {
        let cause = "some samples are not packed yet, or their files have changed since";
        Error::new(ErrorKind::Missing, cause)
            .in_file(self.folder.display())
            .with_help("let every rank finish, with the same files and options, before merging")
    }
}

impl std::fmt::Debug for Packer<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Packer")
            .field("root", &self.dataset().root())
            .field("split", &self.view.split())
            .field("folder", &self.folder)
            .field("store_derived", &self.options.store_derived)
            .field("compress", &self.options.compress)
            .field("resize", &self.options.resize)
            .field("force", &self.force)
            .finish_non_exhaustive()
    }
}

/// Each task's total over some samples.
struct GroupTotals<'a> {
    samples: &'a [SampleId],
    summaries: PerTask<Summary>,
}

impl<'a> GroupTotals<'a> {
    fn new(dataset: &Dataset, samples: &'a [SampleId]) -> Self {
        let summaries = dataset.graph.tasks.map(Summary::empty);
        Self { samples, summaries }
    }

    /// Adds a summary, if its sample is one of these.
    fn add(&mut self, sample: SampleId, task: TaskId, summary: &Summary) {
        if self.samples.binary_search(&sample).is_ok() {
            self.summaries[task].merge(summary);
        }
    }

    fn store_in(&self, catalog: &mut Catalog, dataset: &Dataset) {
        let ids = dataset.hash_ids(self.samples);
        for (task, summary) in self.summaries.entries() {
            catalog
                .statistics
                .insert(total_key(dataset, task, ids), summary.to_words());
        }
    }

    fn to_statistics(&self, dataset: &Dataset, split: Option<&str>) -> Statistics {
        let totals = self.summaries.entries();
        let totals = totals.map(|(task, summary)| (task, summary.to_statistics()));
        Statistics::measured(&dataset.graph, split, totals)
    }
}

/// What the index records of a task, with no arrays yet. `has_samples` tells whether any packed
/// sample has it, and `resized` is the size of the pack's images, if they were resized.
fn new_task(dataset: &Dataset, id: TaskId, has_samples: bool, resized: Option<Size>) -> PackedTask {
    let task = dataset.task(id);
    let files = match &dataset.pack {
        Some(pack) => pack.files_of(task.name()),
        None => Origin::of(task),
    };
    let mut example_shape = if has_samples {
        None
    } else {
        // Samples that are not packed need not be sound.
        example_shape(dataset, id).unwrap_or_default()
    };
    if let Some(size) = resized
        && task.is_image()
        && let Some([height, width, ..]) = example_shape.as_deref_mut()
    {
        *height = size.height;
        *width = size.width;
    }
    let palette = match &dataset.pack {
        Some(pack) => pack.used_colors(task.name()).cloned(),
        None => task.decoder().assumes_indices().then(UsedColors::default),
    };
    let of_coco = task.objects().filter(|it| it.coco_pattern().is_some());
    PackedTask {
        name: task.name().to_owned(),
        reading: task.decoder().read_options(dataset.has_pictures(id)),
        lineage: dataset.lineages[id].hash,
        layouts: IndexSet::new(),
        files,
        example_shape,
        fitting: resized.map(|_| hash_of_fitting(&dataset.graph, id)),
        palette,
        categories: of_coco.map(|objects| (**objects.categories()).clone()),
        entries: Vec::new(),
    }
}
