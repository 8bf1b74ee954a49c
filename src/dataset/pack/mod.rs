//! The pack format, and reading it: stored arrays in safetensors shards, with an index and
//! checksums. The manual specifies the format, and `crate::pack` writes it.
//!
//! A [`Pack`] opens the `catalog`, holds each task to the `settings` that it was packed with, and
//! gives it a source that reads the `shards`.

pub(crate) mod catalog;
pub(crate) mod compression;
mod settings;
mod shards;

use std::sync::Arc;

use catalog::{ArrayEntry, Catalog, PackProvenance, PackedTask, UsedColors};
pub(crate) use settings::{Fitting, hash_of_fitting, values_depend_on_size};
use settings::{check_classes, check_keys, has_arrays_from_files};
use shards::{PackedArrays, ShardReader};

use crate::dataset::index::{EntryId, Ids, Listing};
use crate::dataset::search::{Origin, Pattern};
use crate::dataset::task_source::TaskSource;
use crate::dataset::{Graph, Lineage, SequenceSteps, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::io::format::BUILT_IN_FORMATS;
use crate::io::output::UNFINISHED_WORK;
use crate::io::source::{self, FileTree, TreeFile};
use crate::io::text;
use crate::limits::Limits;
use crate::runtime::memory::Scratch;
use crate::task::Task;
use crate::task::kinds::Categories;
use crate::wording;

/// The manifest in the root of a dataset or a pack.
pub(crate) const MANIFEST: &str = "multitask.json";
/// It is put in place last, so a folder that has it is a complete pack.
pub(crate) const INDEX: &str = "pack-index.safetensors";
/// The statistics that a pack is normalized by, if they are not those of its own samples.
pub(crate) const NORMALIZATION: &str = "normalization.json";
/// What `stats -o` would write. Nothing reads it.
pub(crate) const STATISTICS: &str = "statistics.json";

/// An open pack, which knows which of its arrays still fit a task.
pub(crate) struct Pack {
    catalog: Arc<Catalog>,
    ids: Arc<Ids>,
    shards: Arc<ShardReader>,
}

impl Pack {
    /// The pack at the root of `source`, if there is one.
    pub fn open(source: &Arc<dyn FileTree>, limits: &Limits) -> Result<Option<Arc<Self>>> {
        let Some(bytes) = source::optional(source.read(TreeFile::at(INDEX), limits.array()))?
        else {
            refuse_unfinished(&**source)?;
            return Ok(None);
        };
        let parsed = Catalog::parse(bytes);
        let (mut catalog, ids) = parsed.map_err(|error| error.in_file(source.locate(INDEX)))?;
        Scratch::release_pool();
        if catalog.version == 1 {
            learn_files_from_manifest(&mut catalog, &**source, limits);
        }
        let catalog = Arc::new(catalog);
        let shards = ShardReader::new(source.clone(), *limits, catalog.clone());
        Ok(Some(Arc::new(Self {
            catalog,
            ids: Arc::new(ids),
            shards: Arc::new(shards),
        })))
    }

    fn position_of(&self, name: &str) -> Option<usize> {
        self.catalog.tasks.iter().position(|task| task.name == name)
    }

    fn task(&self, name: &str) -> Option<&PackedTask> {
        Some(&self.catalog.tasks[self.position_of(name)?])
    }

    /// The words of the total that was stored under `key`.
    pub fn total(&self, key: u64) -> Option<&[u64]> {
        self.catalog.statistics.get(&key).map(Vec::as_slice)
    }

    /// The patterns that a task's arrays were packed from, if that is known.
    pub fn files_of(&self, task: &str) -> Option<Origin> {
        self.task(task)?.files.clone()
    }

    /// Those of the COCO files that a task was packed from.
    pub fn categories(&self, task: &str) -> Result<Arc<Categories>> {
        let categories = self.task(task).and_then(|task| task.categories.clone());
        categories.map(Arc::new).ok_or_else(|| {
            Error::new(ErrorKind::Missing, "it was not packed from a COCO file")
                .with_help("describe the tasks as they were packed, or pack the dataset anew")
        })
    }

    pub fn used_colors(&self, task: &str) -> Option<&UsedColors> {
        self.task(task)?.palette.as_ref()
    }

    /// The shape that a task had in the samples that were not packed.
    pub fn example_shape(&self, task: &str) -> Option<Vec<usize>> {
        let shape = self.task(task)?.example_shape.clone()?;
        let elements = self.shards.limits.array_size(&shape, 1);
        let is_allowed = elements.is_ok_and(|count| count > 0);
        is_allowed.then_some(shape)
    }

    pub fn sequence_steps(&self) -> &SequenceSteps {
        &self.catalog.sequence_steps
    }

    /// The world of each of `ids`, or nothing if the pack has none.
    pub fn worlds(&self, ids: &Ids) -> Vec<Option<u32>> {
        let runs = self.catalog.worlds.iter();
        let own = runs.flat_map(|&(count, world)| std::iter::repeat_n(world, count));
        let own = Vec::from_iter(own.take(self.ids.len()));
        if own.is_empty() || *ids == *self.ids {
            return own;
        }
        ids.iter().map(|id| *own.get(self.ids.find(id)?)?).collect()
    }

    pub fn provenance(&self) -> Option<&PackProvenance> {
        self.catalog.provenance.as_ref()
    }

    /// The split that it holds, if only one was packed.
    pub fn split(&self) -> Option<&str> {
        self.provenance()?.split.as_deref()
    }

    pub fn shard_names(&self) -> impl Iterator<Item = &str> {
        self.catalog.shard_names()
    }

    /// Whether its `normalization.json` holds only for the settings that it was packed with.
    pub fn has_measured_normalization(&self) -> bool {
        !self.catalog.normalization_was_given
    }

    /// The key `archives` of the dataset that was packed.
    pub fn archives(&self) -> &[String] {
        &self.catalog.archives
    }

    pub fn is_compressed(&self) -> bool {
        self.catalog.compressed
    }

    /// The size that its images were resized to.
    pub fn resized_to(&self) -> Option<Size> {
        self.catalog.resized.map(Size::from)
    }

    /// Whether a task has the settings that it was packed with.
    pub fn has_same_lineage(&self, task: &str, lineage: Lineage) -> bool {
        let is_same = |hash| match self.catalog.version {
            1 => hash == lineage.hash_in_version_1,
            _ => hash == lineage.hash || hash == lineage.hash_in_version_2,
        };
        self.task(task).is_some_and(|task| is_same(task.lineage))
    }

    /// What the pack holds of a task, which it knows by its name.
    ///
    /// Derived arrays that may be stale are left out, so that they are derived again.
    pub fn source_of(
        &self,
        graph: &Graph,
        id: TaskId,
        lineage: Lineage,
    ) -> Result<Option<Box<dyn TaskSource>>> {
        let task = &graph.tasks[id];
        // A resized pack holds a constant camera or image for each sample, made to fit that.
        let is_fitted = self.resized_to().is_some() && Fitting::of(task) != Fitting::Untouched;
        if task.storage().constant().is_some() && !is_fitted {
            return Ok(None);
        }
        self.check_fitting(graph, id).map_err(task.blame())?;
        let version = self.catalog.version;
        let is_edited = !self.has_same_lineage(task.name(), lineage);
        check_keys(self.task(task.name()), task, version, is_edited).map_err(task.blame())?;
        let Some(position) = self.position_of(task.name()) else {
            if task.is_derived() {
                return Ok(None);
            }
            let names = self.catalog.tasks.iter().map(|task| task.name.as_str());
            let error = wording::unknown(ErrorKind::Missing, "packed task", task.name(), names);
            return Err(error.in_file(self.shards.source.locate("")));
        };
        let packed = &self.catalog.tasks[position];
        let refusal = check_classes(packed, task, version, is_edited).err();

        let is_stale = task.is_derived() && !self.can_serve_derived(graph, id, lineage);
        let rivals = self.rivals_for_folder(graph, task);
        let is_claimed = |index: usize| {
            rivals.iter().any(|(pattern, rival)| {
                let stem = format!("{}/{}", task.name(), self.ids.get(index));
                let found = pattern.find_in_stem(&stem);
                let sample = found.and_then(|found| self.ids.find(&found.id()));
                sample.is_some_and(|sample| rival.entries[sample].layout_index().is_some())
            })
        };
        let file_of = |(index, entry): (usize, &ArrayEntry)| {
            let is_derived = packed.layout_of(entry)?.derived;
            let is_wrong = if is_derived {
                is_stale
            } else {
                is_claimed(index)
            };
            (!is_wrong).then(|| EntryId::new(index))
        };
        let listing = Listing {
            ids: self.ids.clone(),
            entries: packed.entries.iter().enumerate().map(file_of).collect(),
        };
        let arrays = PackedArrays::new(self.shards.clone(), position, refusal, listing);
        Ok(Some(Box::new(arrays)))
    }

    /// The patterns of other tasks, if a derived task may have been packed from files that those
    /// claim. Packs without a provenance took all that lay in the folder of its name.
    fn rivals_for_folder(&self, graph: &Graph, task: &Task) -> Vec<(Pattern, &PackedTask)> {
        let mut rivals = Vec::new();
        let has_no_files = task.storage().patterns().is_none();
        if self.provenance().is_none() && task.is_derived() && has_no_files {
            for other in graph.tasks.iter() {
                let storage = other.storage();
                for pattern in storage.patterns().unwrap_or_default() {
                    let pattern = Pattern::new(pattern, &storage.formats).ok();
                    rivals.extend(pattern.zip(self.task(other.name())));
                }
            }
        }
        rivals
    }

    /// Refuses settings with which resizing would have given other arrays than the pack has.
    fn check_fitting(&self, graph: &Graph, id: TaskId) -> Result<()> {
        let Some(size) = self.resized_to() else {
            return Ok(());
        };
        let task = self.task(graph.name(id));
        let cause = match task.filter(|task| has_arrays_from_files(task)) {
            Some(task) if task.fitting == Some(hash_of_fitting(graph, id)) => return Ok(()),
            Some(_) => "with other settings of this task, which its arrays now depend on",
            None if graph.tasks[id].storage().constant().is_none() => return Ok(()),
            None => "without this \"value\", so that has not been made to fit",
        };
        Err(
            Error::config(format!("the pack was resized to {size} {cause}"))
                .with_help("describe the tasks as they were packed, or pack the dataset anew"),
        )
    }

    fn can_serve_derived(&self, graph: &Graph, task: TaskId, lineage: Lineage) -> bool {
        let packed = self.task(graph.name(task)).map(|task| task.lineage);
        let is_current = match self.catalog.version {
            1 => {
                packed == Some(lineage.hash_in_version_1)
                    && lineage.hash == lineage.hash_in_version_2
                    && !lineage.was_corrected
                    && !self.lacks_a_camera_image(graph, task)
            }
            _ => packed == Some(lineage.hash),
        };
        lineage.is_complete && is_current
    }

    /// Whether a task was derived, in some sample, with a camera whose image was missing. Version 1
    /// then took the camera for that of another image.
    fn lacks_a_camera_image(&self, graph: &Graph, task: TaskId) -> bool {
        let mut needed = graph.with_dependencies(&[task], |_| true).into_iter();
        let image = needed.find_map(|task| graph.camera_image_for(task));
        let packed = image.and_then(|image| self.task(graph.name(image)));
        let is_absent = |entry: &ArrayEntry| entry.layout_index().is_none();
        packed.is_some_and(|image| image.entries.iter().any(is_absent))
    }
}

fn refuse_unfinished(source: &dyn FileTree) -> Result<()> {
    let mut is_unfinished = false;
    source.list(UNFINISHED_WORK, &mut |_| is_unfinished = true)?;
    if !is_unfinished {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Missing, "this pack is unfinished")
        .in_file(source.locate(""))
        .with_help("run `multitask pack` again, with --merge if ranks wrote it"))
}

/// An index of version 1 does not say which files were packed, but the pack's own manifest does.
fn learn_files_from_manifest(catalog: &mut Catalog, source: &dyn FileTree, limits: &Limits) {
    let bytes = source.read(TreeFile::at(MANIFEST), limits.manifest());
    let Ok(manifest) = bytes.and_then(|bytes| text::json(&bytes, limits)) else {
        return;
    };
    for task in &mut catalog.tasks {
        let pattern = manifest["tasks"][&task.name]["files"].as_str();
        let pattern = pattern.and_then(|pattern| source::below_root(pattern).ok());
        // The manifest may have been edited to say what no such pack can hold.
        let files = pattern.map(Origin::Pattern);
        task.files = files.filter(|files| files.was_released(&BUILT_IN_FORMATS));
    }
}
