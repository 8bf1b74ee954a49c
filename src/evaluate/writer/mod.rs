//! Saving predictions as a dataset.
//!
//! A task's `encoding` makes the contents of its files, and the `folder` says where they go.

mod encoding;
mod folder;
mod results;
mod unfinished;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use candle_core::Tensor;
use encoding::Encoding;
pub use encoding::FileFormat;
use folder::{PredictionFolder, Record};
pub(super) use results::{image_id, results_name};
pub(super) use unfinished::Unfinished;
use unfinished::WriterRun;

use super::metrics::can_be_scored;
use super::{Prediction, class_scores};
use crate::array::Array;
use crate::dataset::{Dataset, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::io::output;
use crate::reader::MultiTaskReader;
use crate::task::{ChannelOrder, Task};

/// Saves predictions as `folder/<task>/<id>.<extension>`, with a manifest that reads them back.
///
/// By default labels are PNGs of class indices, flow is `.flo`, and all else is npy in true units.
/// Objects become `folder/<task>.json`, in COCO's format for results, when the writer finishes.
/// Each file appears whole or not at all. Threads may share one writer, and ranks may each have
/// one for the same folder. It is not scored until each of them has [finished](Self::finish).
///
/// ```
/// use candle_multitask::evaluate::{Prediction, Writer};
/// use candle_multitask::{MultiTaskReader, Values};
///
/// # let scratch = tempfile::tempdir()?;
/// # let folder = scratch.path().join("predictions");
/// let reader = MultiTaskReader::open("data/scene")?;
/// let writer = Writer::new(&reader, &folder)?;
/// let metres = Values::new(vec![2.5f32; 12], [3, 4, 1])?;
/// writer.write(&Prediction::new("depth", "val/0", metres))?;
/// writer.finish()?;
///
/// let saved = MultiTaskReader::open(&folder)?.get_raw("val/0")?;
/// assert_eq!(saved["depth"].dims(), [3, 4, 1]);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[must_use]
pub struct Writer {
    reader: MultiTaskReader,
    folder: PredictionFolder,
    run: WriterRun,
    formats: HashMap<TaskId, FileFormat>,
    uses_dataset_encoding: bool,
    warnings: Vec<String>,
    /// Those of the tasks that have been begun.
    outputs: Mutex<HashMap<TaskId, Arc<TaskOutput>>>,
}

struct TaskOutput {
    /// Objects have none.
    encoding: Option<Encoding>,
    record: Record,
    /// The manifest is written after a task's first file, so a run that stops leaves a dataset.
    first_file: Once,
}

impl Writer {
    /// A writer for the images and labels of the reader's dataset, which creates `folder`.
    ///
    /// The folder must be new, empty, or one that a writer has made. It is refused if the dataset
    /// has or would find files in it, also through links. In a writer's folder, files of the same
    /// ids are replaced and others stay, but a task is refused if its earlier files have the same
    /// extension and another encoding. So is a link inside the folder on the way to a file, and an
    /// id with a part that is empty or starts with a dot.
    pub fn new(reader: &MultiTaskReader, folder: impl AsRef<Path>) -> Result<Self> {
        let path = folder.as_ref();
        let folder = PredictionFolder::claim(path, reader.view());
        let folder = folder.map_err(|error| error.in_file(path.display()))?;
        Ok(Self {
            reader: reader.clone(),
            run: WriterRun::begin(&folder)?,
            folder,
            formats: HashMap::new(),
            uses_dataset_encoding: false,
            warnings: reader.resized_to().map(resized_pack).into_iter().collect(),
            outputs: Mutex::default(),
        })
    }

    /// The format of one task's files, in place of the default.
    pub fn format(mut self, task: &str, format: FileFormat) -> Result<Self> {
        let task = match self.find(task) {
            Ok(task) => task,
            // Nobody could finish this writer any more.
            Err(error) if self.lock_outputs().is_empty() => return self.finish().and(Err(error)),
            Err(error) => return Err(error),
        };
        self.formats.insert(task, format);
        self.outputs = Mutex::default();
        Ok(self)
    }

    /// Whether files have the format, units and label ids of the dataset's own, as evaluation
    /// servers want. Default: false.
    ///
    /// The pattern is the task's first file in the dataset, so the reader must have the truth. The
    /// keys `scale`, `offset`, `invalid`, `axes`, `encoding`, `select`, `combine`, `threshold`,
    /// `map`, `colors`, `layout` and `key` are inverted.
    ///
    /// - Values are rounded, and clamped to `clip`, `valid_range` and the dtype. One that would
    ///   become the mark for holes gets the number beside it: with `"invalid": 0`, a depth of 0 is
    ///   stored as 1.
    /// - A pixel without data gets the dataset's mark for holes, and is an error if there is none.
    ///   Labels without an `ignore` get 255, 65535 or black, whichever is free.
    /// - Of several labels that `map` takes to one class, the lowest is written. A class without a
    ///   stored label is an error.
    /// - Where the dataset's format cannot be written, pictures become PNG and arrays npy, as those
    ///   of a pack do. A palette's indices become greys. [`format`](Self::format) overrides this.
    /// - A derived task has no encoding of its own, and is written as without this option.
    /// - Names stay `<task>/<id>`, so rename the files if a server wants others.
    pub fn dataset_encoding(mut self, dataset_encoding: bool) -> Self {
        self.uses_dataset_encoding = dataset_encoding;
        self.outputs = Mutex::default();
        self
    }

    /// What the user should be told, such as that the reader is a resized pack.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Writes one file, in place of any earlier one, and returns its path.
    ///
    /// Normals are made unit length, and of class scores the highest is written. The id need not
    /// be one of the reader's, but a sample of a join must be of the reader's dataset.
    pub fn write(&self, prediction: &Prediction) -> Result<PathBuf> {
        let written = self.write_file(prediction);
        written.map_err(|error| error.in_task(prediction.task()).in_sample(prediction.id()))
    }

    /// As [`write`](Self::write), for one image in true units on any device, as
    /// [`Task::restore`] gives it. Its channels may be first or last.
    pub fn write_tensor(&self, task: &str, id: &str, values: &Tensor) -> Result<PathBuf> {
        let array = self.with_channels_last(task, values);
        let array = array.map_err(|error| error.in_task(task).in_sample(id))?;
        self.write(&Prediction::new(task, id, array.into()))
    }

    /// Completes the manifest, and lets the folder be scored. Each rank calls it, in any order.
    ///
    /// Until then the writer keeps a mark in the hidden folder `.predictions`, by which scoring
    /// refuses a local folder that may mix two models. After a crash, a later run that writes all
    /// scored samples clears that, with any number of ranks.
    pub fn finish(self) -> Result<()> {
        self.folder.publish()?;
        for record in self
            .folder
            .records()?
            .iter()
            .filter(|it| it.is_of_objects())
        {
            results::join(&self.folder, record)?;
        }
        self.run.finish(&self.folder)
    }

    fn lock_outputs(&self) -> MutexGuard<'_, HashMap<TaskId, Arc<TaskOutput>>> {
        self.outputs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn dataset(&self) -> &Dataset {
        self.reader.view().dataset()
    }

    fn find(&self, name: &str) -> Result<TaskId> {
        let task = self.dataset().graph.find(name)?;
        check_can_be_written(self.dataset().task(task)).map_err(|error| error.in_task(name))?;
        Ok(task)
    }

    fn write_file(&self, prediction: &Prediction) -> Result<PathBuf> {
        let task = prediction.task();
        prediction.check_is_of(self.dataset())?;
        let id = self.find(task)?;
        let output = self.output(id)?;
        let path = self.folder.file(&output.record, prediction.id())?;
        let definition = self.dataset().task(id);
        let contents = match (&output.encoding, definition.objects()) {
            (Some(encoding), _) => class_scores::of_file(definition, prediction.values().clone())
                .and_then(|values| encoding.contents(&values)),
            (None, kind) => {
                let kind = kind.expect("only objects have no encoding");
                results::contents(self.dataset(), (id, kind), prediction)
            }
        };
        let contents = contents.map_err(|error| error.in_file(path.display()))?;
        output::create_folder(path.parent().unwrap_or(self.folder.path()))?;
        self.run.go_on()?;
        output::write(&path, &contents)?;
        self.run.note(task, prediction.id());

        if output.encoding.is_none() {
            return results::path_of(&self.folder, task);
        }
        let mut published = Ok(());
        let publish = || published = self.folder.publish();
        output.first_file.call_once(publish);
        published.map(|()| path)
    }

    fn output(&self, task: TaskId) -> Result<Arc<TaskOutput>> {
        let mut outputs = self.lock_outputs();
        if let Some(output) = outputs.get(&task) {
            return Ok(output.clone());
        }
        let format = self.formats.get(&task).copied();
        let encoding = match self.dataset().task(task).objects() {
            Some(_) => None,
            None if self.uses_dataset_encoding => {
                Some(Encoding::of_dataset(self.dataset(), task, format)?)
            }
            None => Some(Encoding::plain(self.dataset(), task, format)?),
        };
        let name = self.dataset().graph.name(task);
        let record = match &encoding {
            Some(it) => Record::new(name, it.format.extension(), it.keys.clone()),
            None => Record::of_objects(name),
        };
        self.folder.begin(&record)?;
        let output = Arc::new(TaskOutput {
            encoding,
            record,
            first_file: Once::new(),
        });
        outputs.insert(task, output.clone());
        Ok(output)
    }

    fn with_channels_last(&self, name: &str, values: &Tensor) -> Result<Array> {
        let task = self.dataset().task(self.find(name)?);
        let mut array = Array::from_tensor(values)?;
        if let [1, first, second, third] = *array.shape() {
            array = array.reshape([first, second, third])?;
        }
        let [first, height, width] = *array.shape() else {
            return Ok(array);
        };
        let channels = task.channels();
        // Labels may be `(1, H, W)`, unless that could be one row of scores or of indices.
        let could_be_one_row = width == channels || width == 1;
        if task.has_labels() && first == 1 && !could_be_one_row {
            return array.reshape([height, width]);
        }
        if first != channels {
            return Ok(array);
        }
        let delivered = self.reader.view().pipeline().delivering(task)?;
        match delivered.channel_order() {
            ChannelOrder::Last if width == channels => Ok(array),
            ChannelOrder::FirstReversed => {
                let plane = height * width;
                let backwards = (channels, -(plane as isize));
                let axes = [(height, width as isize), (width, 1), backwards];
                array.strided((channels - 1) * plane, &axes)
            }
            _ => array.transposed(&[1, 2, 0]),
        }
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("folder", &self.folder.path())
            .field("dataset_encoding", &self.uses_dataset_encoding)
            .finish()
    }
}

fn check_can_be_written(task: &Task) -> Result<()> {
    if !can_be_scored(task.representation()) {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "it is not an image, objects or a single label",
        )
        .with_help("save cameras, poses, vectors and lists with `Task::save_to_disk`"));
    }
    // A pattern in the manifest would take these for wildcards or for the end of a folder's name.
    let name = task.name();
    let is_the_manifest =
        task.objects().is_some() && results_name(name) == crate::dataset::pack::MANIFEST;
    if !folder::is_plain_path(name) || is_the_manifest || name.contains(['*', '{', '\\']) {
        return Err(Error::config("its name cannot be that of a folder")
            .with_help("rename it, and find its files with \"files\""));
    }
    Ok(())
}

fn resized_pack([height, width]: [usize; 2]) -> String {
    format!(
        "the reader is a pack that was resized to {height}×{width}, so these predictions are not \
         on the pixels of the original dataset; predict from that to compare with its files"
    )
}
