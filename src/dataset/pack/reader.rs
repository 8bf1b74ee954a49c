//! An open pack: which of its arrays still fit a task, and verified bytes from its shards.

use std::iter;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use super::arrays::PackedArrays;
use super::blocks::Blocks;
use super::catalog::{ArrayLayout, Catalog, Entry, PackedTask, Shard, Span};
use super::{Fitting, INDEX, MANIFEST, UNFINISHED_WORK, hash_of_fitting};
use crate::dataset::index::{Column, FileId, Ids, Listing, Origin};
use crate::dataset::{Graph, Lineage, SequenceSteps, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::io::format::BUILT_IN_FORMATS;
use crate::io::format::Pixels;
use crate::io::source::{self, File, Source};
use crate::io::text;
use crate::limits::Limits;
use crate::runtime::memory::Scratch;
use crate::task::{PaletteLabels, Task};
use crate::wording;

pub(crate) struct Pack {
    pub(super) source: Arc<dyn Source>,
    pub(super) limits: Limits,
    pub(super) catalog: Catalog,
    ids: Arc<Ids>,
    /// For each shard, the index of the sample after its last.
    shard_ends: Vec<usize>,
    /// For each shard that has been used, its blocks.
    blocks: Vec<Mutex<Option<Arc<Blocks>>>>,
}

impl Pack {
    /// The pack at the root of `source`, if there is one.
    pub fn open(source: &Arc<dyn Source>, limits: &Limits) -> Result<Option<Arc<Self>>> {
        let Some(bytes) = source::optional(source.read(File::at(INDEX), limits.array()))? else {
            refuse_unfinished(&**source)?;
            return Ok(None);
        };
        let parsed = Catalog::parse(bytes);
        let (mut catalog, ids) = parsed.map_err(|error| error.in_file(source.locate(INDEX)))?;
        Scratch::release_pool();
        if catalog.version == 1 {
            learn_files_from_manifest(&mut catalog, &**source, limits);
        }
        let mut shard_ends = Vec::new();
        let mut end = 0;
        for shard in &catalog.shards {
            end += shard.samples as usize;
            shard_ends.push(end);
        }
        Ok(Some(Arc::new(Self {
            source: source.clone(),
            limits: *limits,
            ids: Arc::new(ids),
            shard_ends,
            blocks: catalog.shards.iter().map(|_| Mutex::default()).collect(),
            catalog,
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

    /// The shape that a task had in the samples that were not packed.
    pub fn example_shape(&self, task: &str) -> Option<Vec<usize>> {
        let shape = self.task(task)?.example_shape.clone()?;
        let is_allowed = self.limits.array_size(&shape, 1).is_ok_and(|len| len > 0);
        is_allowed.then_some(shape)
    }

    pub fn sequence_steps(&self) -> &SequenceSteps {
        &self.catalog.sequence_steps
    }

    pub fn shard_names(&self) -> impl Iterator<Item = &str> {
        self.catalog.shard_names()
    }

    /// Whether its `normalization.json` holds only for the settings that it was packed with.
    pub fn has_measured_normalization(&self) -> bool {
        !self.catalog.normalization_was_given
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
        let hash = match self.catalog.version {
            1 => lineage.hash_in_version_1,
            _ => lineage.hash,
        };
        self.task(task).is_some_and(|task| task.lineage == hash)
    }

    /// What the pack holds of a task, which it knows by its name.
    ///
    /// Derived arrays that may be stale are left out, so that they are derived again.
    pub fn list(
        self: &Arc<Self>,
        graph: &Graph,
        id: TaskId,
        lineage: Lineage,
    ) -> Result<Option<Listing>> {
        let task = &graph.tasks[id];
        // A resized pack holds a constant camera or image for each sample, made to fit that.
        let is_fitted = self.resized_to().is_some() && Fitting::of(task) != Fitting::Untouched;
        if task.storage().constant().is_some() && !is_fitted {
            return Ok(None);
        }
        self.check_fitting(graph, id).map_err(task.blame())?;
        self.check_keys_for_files(task, lineage)
            .map_err(task.blame())?;
        check_origin(self.task(task.name()), task).map_err(task.blame())?;
        let Some(position) = self.position_of(task.name()) else {
            if task.is_derived() {
                return Ok(None);
            }
            let names = self.catalog.tasks.iter().map(|task| task.name.as_str());
            let error = wording::unknown(ErrorKind::Missing, "packed task", task.name(), names);
            return Err(error.in_file(self.source.locate("")));
        };
        let packed = &self.catalog.tasks[position];
        check_settings(packed, task, self.catalog.version).map_err(task.blame())?;

        let is_stale = task.is_derived() && !self.can_serve_derived(graph, id, lineage);
        let file_of = |(index, entry): (usize, &Entry)| {
            let layout = packed.layout_of(entry)?;
            (!(layout.derived && is_stale)).then(|| FileId::new(index))
        };
        Ok(Some(Listing {
            ids: self.ids.clone(),
            adds_ids: !packed.files.as_ref().is_some_and(Origin::is_shared),
            column: Column {
                entries: packed.entries.iter().enumerate().map(file_of).collect(),
                files: Arc::new(PackedArrays::new(self.clone(), position)),
            },
        }))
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

    /// Refuses a new key for stored files on a derived task of which no files were packed.
    fn check_keys_for_files(&self, task: &Task, lineage: Lineage) -> Result<()> {
        let storage = task.storage();
        let list_of_marks = (storage.units.invalid.len() > 1).then_some("invalid");
        let Some(key) = storage.channel_key().or(list_of_marks) else {
            return Ok(());
        };
        let is_new = task.is_derived() && !self.has_same_lineage(task.name(), lineage);
        if !is_new || self.task(task.name()).is_some_and(has_arrays_from_files) {
            return Ok(());
        }
        let cause = format!("{key:?} applies to stored files, and the pack has none of it");
        Err(Error::config(cause).with_help("give it to the tasks that it is derived from"))
    }

    fn can_serve_derived(&self, graph: &Graph, task: TaskId, lineage: Lineage) -> bool {
        let may_be_wrong = self.catalog.version == 1
            && (lineage.was_corrected || self.lacks_a_camera_image(graph, task));
        lineage.is_complete && self.has_same_lineage(graph.name(task), lineage) && !may_be_wrong
    }

    /// Whether a task was derived, in some sample, with a camera whose image was missing. Version 1
    /// then took the camera for that of another image.
    fn lacks_a_camera_image(&self, graph: &Graph, task: TaskId) -> bool {
        let mut needed = graph.with_dependencies(&[task], |_| true).into_iter();
        let image = needed.find_map(|task| graph.camera_image_for(task));
        let packed = image.and_then(|image| self.task(graph.name(image)));
        let is_absent = |entry: &Entry| entry.layout_index().is_none();
        packed.is_some_and(|image| image.entries.iter().any(is_absent))
    }

    /// The index of the shard that holds a sample.
    pub(super) fn shard_of(&self, file: FileId) -> usize {
        self.shard_ends.partition_point(|&end| end <= file.index())
    }

    /// Whole blocks of `block_bytes` each from a shard, if their checksums match.
    /// `first_block` is the index of the first among the shard's checksums.
    pub(super) fn read_blocks(
        &self,
        shard_index: usize,
        range: Range<u64>,
        first_block: usize,
        block_bytes: usize,
    ) -> Result<Option<Bytes>> {
        let shard = &self.catalog.shards[shard_index];
        let blocks = self.blocks(shard_index)?;
        let bytes = self.read(shard, range)?;
        let stamp = self.local_stamp(shard)?;
        let is_sound = blocks.verify(first_block, bytes.chunks(block_bytes), stamp);
        Ok(is_sound.then_some(bytes))
    }

    /// Some blocks of the compressed array at `entry`, in one read, if they are sound and take no
    /// more than `most_bytes`. `wanted` counts from the array's first block.
    pub(super) fn read_compressed_blocks(
        &self,
        shard_index: usize,
        entry: Entry,
        wanted: Range<usize>,
        most_bytes: usize,
    ) -> Result<Option<Vec<Bytes>>> {
        let shard = &self.catalog.shards[shard_index];
        let blocks = self.blocks(shard_index)?;
        let first_block = entry.first_block as usize;
        let Some(ends) = blocks.ends.get(first_block..first_block + wanted.end) else {
            return Ok(None);
        };
        let (earlier_ends, ends) = ends.split_at(wanted.start);
        let start = earlier_ends.last().copied().unwrap_or(0);
        let end = ends.last().copied().unwrap_or(start);
        if !iter::once(&start).chain(ends).is_sorted() || end > most_bytes as u64 {
            return Ok(None);
        }
        let in_shard = |byte: u64| entry.offset.saturating_add(byte);
        let mut bytes = self.read(shard, in_shard(start)..in_shard(end))?;
        if bytes.len() as u64 != end - start {
            return Ok(None);
        }
        let mut parts = Vec::new();
        let mut part_start = start;
        for &part_end in ends {
            parts.push(bytes.split_to((part_end - part_start) as usize));
            part_start = part_end;
        }
        let stamp = self.local_stamp(shard)?;
        let slices = parts.iter().map(|part| &part[..]);
        let is_sound = blocks.verify(first_block + wanted.start, slices, stamp);
        Ok(is_sound.then_some(parts))
    }

    fn read(&self, shard: &Shard, range: Range<u64>) -> Result<Bytes> {
        let file = File {
            path: &shard.name,
            stamp: Some(shard.checksums.crc32.into()),
        };
        self.source.read_range(file, range)
    }

    fn local_stamp(&self, shard: &Shard) -> Result<Option<u64>> {
        if !self.source.is_local() {
            return Ok(None);
        }
        self.source.stamp(&shard.name).map(Some)
    }

    /// A shard's blocks. At its first use, its header and length are checked too.
    fn blocks(&self, shard_index: usize) -> Result<Arc<Blocks>> {
        let known = self.blocks[shard_index].lock();
        let mut known = known.unwrap_or_else(PoisonError::into_inner);
        if let Some(blocks) = &*known {
            return Ok(blocks.clone());
        }
        let shard = &self.catalog.shards[shard_index];
        let stamp = self.local_stamp(shard)?;
        let last_byte = shard.bytes.saturating_sub(1);
        self.read(shard, last_byte..last_byte + 1)?;
        self.read_span(shard, shard.header, "its header")?;
        let table = self.read_span(shard, shard.checksums, "its checksums")?;
        let ends = match shard.block_ends {
            Some(span) => self.read_span(shard, span, "the ends of its blocks")?,
            None => Bytes::new(),
        };
        let blocks = Arc::new(Blocks::new(&table, &ends, stamp));
        *known = Some(blocks.clone());
        Ok(blocks)
    }

    fn read_span(&self, shard: &Shard, span: Span, what: &str) -> Result<Bytes> {
        self.limits.array().admit(span.bytes.into(), what)?;
        let end = span.offset.saturating_add(span.bytes.into());
        let bytes = self.read(shard, span.offset..end)?;
        if crc32fast::hash(&bytes) != span.crc32 {
            return Err(damaged(what));
        }
        Ok(bytes)
    }
}

pub(super) fn damaged(what: &str) -> Error {
    let cause = format!("the shard is damaged: the checksum of {what} does not match");
    Error::corrupt(cause).with_help("copy the shard again, or pack the dataset anew")
}

fn refuse_unfinished(source: &dyn Source) -> Result<()> {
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
fn learn_files_from_manifest(catalog: &mut Catalog, source: &dyn Source, limits: &Limits) {
    let bytes = source.read(File::at(MANIFEST), limits.manifest());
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

fn has_arrays_from_files(packed: &PackedTask) -> bool {
    packed.layouts.iter().any(|layout| !layout.derived)
}

/// Refuses `files` and `rows` other than those that the task was packed with.
fn check_origin(packed: Option<&PackedTask>, task: &Task) -> Result<()> {
    let storage = task.storage();
    // A pack needs no `files`, so only those that are given have to agree.
    let Some(new) = Origin::of(task).filter(|_| storage.patterns().is_some()) else {
        return Ok(());
    };
    let old = packed.and_then(|packed| packed.files.as_ref());
    // The first release compared them only where it had packed files, and knew which.
    let was_compared = old.is_some() && packed.is_some_and(has_arrays_from_files);
    if !was_compared && new.was_released(&storage.formats) {
        return Ok(());
    }
    let cause = match old {
        Some(old) if old.agrees_with(&new, &storage.formats) => return Ok(()),
        Some(old) => format!("it was packed from {old}, but its \"files\" are now {new}"),
        None => format!("its \"files\" are {new}, but it was not packed from those"),
    };
    let help = "describe the task as it was packed, or pack the dataset anew";
    Err(Error::config(cause).with_help(help))
}

/// Refuses settings that would have given other arrays than those that were packed from files.
fn check_settings(packed: &PackedTask, task: &Task, version: u64) -> Result<()> {
    if !has_arrays_from_files(packed) {
        return Ok(());
    }
    let help = "describe the task as it was packed, or pack the dataset anew";
    let old = &packed.reading;
    let mut new = task.decoder().read_options(old.pictures.is_some());
    // Version 1 had no such key, and stored the indices of every palette.
    if version == 1 && task.decoder().palette_labels() == Some(PaletteLabels::Indices) {
        new = new.with_palette(None);
    }
    let are_indices = packed.layouts.iter().all(|layout| layout.shape.len() == 2);
    let have_channels = packed.layouts.iter().all(|layout| layout.shape.len() == 3);
    // Pictures that gave an axis of channels were read whole, and with three or more as colours.
    let is_in_color =
        |layout: &ArrayLayout| matches!(*layout.shape, [_, _, channels] if channels >= 3);
    let suit_threshold =
        task.storage().threshold.is_some() && packed.layouts.iter().all(is_in_color);
    let agree = *old == new
        || are_indices && old.clone().for_indices() == new.clone().for_indices()
        || have_channels && old.clone().with_pixels(Pixels::Channels) == new
        || suit_threshold && old.clone().with_pixels(Pixels::Colors) == new;
    if !agree {
        let mut cause = format!("it was packed with {old}, but is now read with {new}");
        if let Some(key) = task.storage().channel_key() {
            cause += &format!(", as {key:?} needs");
        }
        return Err(Error::config(cause).with_help(help));
    }
    Ok(())
}
