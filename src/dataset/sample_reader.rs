//! Probing, reading and decoding the tasks of one sample, with each entry decoded once. A clip has
//! such a reader for each frame.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use bytes::Bytes;

use super::examples::size_of_missing_image;
use super::task_source::{FunctionResult, SourceEntry, StoredPart, camera_matrix};
use super::{Clip, Clips, Dataset, PerTask, SampleId, TaskId, consistency};
use crate::array::{Area, Array, Dtype, ImagePart, PartRequest};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::io::format::{Header, PictureFacts, Probed};
use crate::task::Task;
use crate::task::values::color::Colors;
use crate::task::values::{ColorRange, Values};
use crate::transform::{Band, Input, SampleContext, UnreadImage};

/// Its methods take tasks that the sample has, and their errors name the file, task and sample.
pub(crate) struct SampleReader<'a> {
    dataset: &'a Dataset,
    sample: SampleId,
    known: RefCell<PerTask<TaskProgress>>,
    /// Whether each file is held to the others of its task and its view.
    is_checked: bool,
    /// It keeps what a dataset's function has given, for the sample's other tasks.
    _from_function: Option<Arc<FunctionResult>>,
}

/// What has been learnt of one task so far.
#[derive(Default)]
struct TaskProgress {
    probed: Option<Probed>,
    size: Option<Size>,
    /// Kept only if they will be needed again, so that other buffers are reused while they are hot.
    values: Option<Values>,
}

impl<'a> SampleReader<'a> {
    pub fn new(dataset: &'a Dataset, sample: SampleId) -> Self {
        let known = RefCell::new(dataset.graph.tasks.map(|_| TaskProgress::default()));
        Self {
            dataset,
            sample,
            known,
            is_checked: true,
            _from_function: dataset.function.as_ref().map(|it| it.hold(sample.index())),
        }
    }

    /// A reader that takes each file on its own. Its shapes are right, but its values may not be.
    pub fn unchecked(dataset: &'a Dataset, sample: SampleId) -> Self {
        Self {
            is_checked: false,
            ..Self::new(dataset, sample)
        }
    }

    /// A reader that [decodes](Self::decode) arrays which have been resized to `size`.
    pub fn of_resized(dataset: &'a Dataset, sample: SampleId, size: Size) -> Self {
        let mut reader = Self::new(dataset, sample);
        let graph = &dataset.graph;
        // The header of a camera's image would tell the size before resizing.
        for task in graph.tasks.ids() {
            if let Some(image) = graph.camera_image_for(task) {
                reader.known.get_mut()[image].size = Some(size);
            }
        }
        reader
    }

    pub fn dataset(&self) -> &'a Dataset {
        self.dataset
    }

    pub fn id(&self) -> SampleId {
        self.sample
    }

    /// What the steps need to plan a task: an image's size from headers, or else decoded values.
    pub fn probe(&self, task: TaskId) -> Result<Input<'_>> {
        if self.kept(task).is_none()
            && let Some(size) = self.size_from_headers(task)?
        {
            let reader = self;
            return Ok(Input::Unread(Box::new(ProbedImage { reader, task, size })));
        }
        self.values_to_keep(task).map(Input::Values)
    }

    /// The size of an image. It is decoded only if headers cannot tell.
    pub fn size(&self, task: TaskId) -> Result<Size> {
        match self.size_from_headers(task)? {
            Some(size) => Ok(size),
            None => self.values_to_keep(task)?.image_size(),
        }
    }

    /// The size of the cameras' `image`, which the sample need not have.
    pub fn camera_image_size(&self, image: TaskId) -> Result<Size> {
        let known_size = self.known.borrow()[image].size;
        if let Some(size) = known_size {
            Ok(size)
        } else if self.dataset.has(image, self.sample) {
            self.size(image)
        } else {
            size_of_missing_image(self, image).map_err(self.blame(image))
        }
    }

    /// At least these pixels of an image that has been probed.
    pub fn area(&self, task: TaskId, wanted: PartRequest) -> Result<Band> {
        self.read_area(task, wanted, Self::values)
    }

    /// All values of a task.
    pub fn values(&self, task: TaskId) -> Result<Values> {
        let graph = &self.dataset.graph;
        let has = |task| self.dataset.has(task, self.sample);
        let must_derive =
            |task| has(task) && self.kept(task).is_none() && self.entry(task).is_none();
        if !graph.dependencies[task].is_empty() && self.kept(task).is_none() {
            for dependency in graph.with_dependencies(&[task], must_derive) {
                // Only a mask can be missing here.
                if dependency != task && has(dependency) {
                    self.load(dependency)?;
                }
            }
        }
        self.load(task)
    }

    /// A task's stored array, if the dataset's data has one for the sample.
    pub fn stored(&self, task: TaskId) -> Result<Option<Array>> {
        let Some(file) = self.file(task) else {
            return Ok(None);
        };
        let graph = &self.dataset.graph;
        if let Some(camera) = file.camera()
            && let Some(image) = graph.camera_image(graph.tasks[task].view())
            && !graph.tasks[image].is_derived()
        {
            let matrix = camera_matrix(camera, self.camera_image_size(image)?);
            return matrix.map(Some).map_err(self.blame(task));
        }
        let facts = self.facts_in_question(task, file)?;
        let array = file.read(self.take_fetched(task));
        let array = array.map_err(self.blame(task))?;
        if let Some(facts) = facts {
            consistency::check_picture(self, task, &facts, &array).map_err(self.blame(task))?;
        }
        // The dtype of an empty list says nothing of its units.
        if !array.is_empty() {
            self.check_dtype(task, array.dtype(), consistency::check_encoding)?;
        }
        Ok(Some(array))
    }

    /// How a task's file is stored, if it is a picture that has not been read yet.
    pub fn picture_facts(
        &self,
        task: TaskId,
        file: SourceEntry<'_>,
    ) -> Result<Option<PictureFacts>> {
        let decoder = self.dataset.task(task).decoder();
        // The contents tell of a file that has no name.
        let name = file.file_name();
        if name
            .as_ref()
            .is_some_and(|it| !decoder.formats().is_picture(it))
        {
            return Ok(None);
        }
        self.header(task)?;
        let bytes = self.fetched_bytes(task);
        Ok(bytes.and_then(|bytes| decoder.picture_facts(&name.unwrap_or_default(), &bytes)))
    }

    /// The same, if they must be checked once the picture has been read.
    fn facts_in_question(
        &self,
        task: TaskId,
        file: SourceEntry<'_>,
    ) -> Result<Option<PictureFacts>> {
        let is_from_files = self.is_checked && self.dataset.pack.is_none();
        if !(is_from_files && consistency::looks_at_pictures(self.dataset, task)) {
            return Ok(None);
        }
        let has_labels = self.dataset.task(task).has_labels();
        let facts = self.picture_facts(task, file)?;
        Ok(facts.filter(|facts| consistency::is_in_question(facts, has_labels)))
    }

    fn check_dtype(
        &self,
        task: TaskId,
        dtype: Dtype,
        check: fn(&Self, TaskId, Dtype) -> Result<()>,
    ) -> Result<()> {
        if !self.is_checked {
            return Ok(());
        }
        check(self, task, dtype).map_err(self.blame(task))
    }

    /// The same values, knowing their task's black and white if they are colours.
    fn with_colors(&self, task: TaskId, values: Values) -> Result<Values> {
        let is_color = self.dataset.task(task).geometry().is_color();
        if !(self.is_checked && is_color) || values.known_colors().is_some() {
            return Ok(values);
        }
        let range = consistency::color_range(self.dataset, task)?;
        Ok(values.with_colors(Some(Colors::Usually(range))))
    }

    /// The contents of a task's file, if probing has fetched them.
    fn take_fetched(&self, task: TaskId) -> Option<Bytes> {
        self.known.borrow_mut()[task].probed.as_mut()?.bytes.take()
    }

    /// The values of `stored`. Without it they are those of the task's source, or else are derived
    /// anew from dependencies that have been loaded.
    pub fn decode(&self, task: TaskId, stored: Option<Array>) -> Result<Values> {
        let definition = self.dataset.task(task);
        let from_source = || {
            let entry = self.entry(task).filter(|entry| !entry.is_derived())?;
            Some(entry.read(None))
        };
        let values = match stored.map(Ok).or_else(from_source) {
            Some(stored) => stored.and_then(|stored| definition.decoder().decode(stored)),
            None => self.derive(task),
        };
        let values = values.and_then(|values| self.fitted(definition, values));
        let values = values.and_then(|values| self.masked(task, self.with_colors(task, values)?));
        let values = values.map_err(self.blame(task))?;
        let known = &mut self.known.borrow_mut()[task];
        if definition.is_image() && known.size.is_none() {
            known.size = Some(values.image_size()?);
        }
        if self.dataset.graph.is_input[task] {
            known.values = Some(values.clone());
        }
        Ok(values)
    }

    /// The same values, in the pixels of their image if they are objects.
    fn fitted(&self, task: &Task, values: Values) -> Result<Values> {
        let image = || self.dataset.graph.camera_image(task.view());
        match task.objects().and_then(|objects| Some((objects, image()?))) {
            Some((objects, image)) => objects.fit(&values, self.camera_image_size(image)?),
            None => Ok(values),
        }
    }

    /// What a derived task's inputs give, even if it has a file.
    pub fn derived(&self, task: TaskId) -> Result<Values> {
        for &input in &self.dataset.graph.inputs[task] {
            self.values(input)?;
        }
        let values = self
            .derive(task)
            .and_then(|values| self.masked(task, values));
        values.map_err(self.blame(task))
    }

    /// A task's values, less those that its `valid_from` takes away.
    fn masked(&self, task: TaskId, values: Values) -> Result<Values> {
        let Some(mask) = self.dataset.graph.masks[task] else {
            return Ok(values);
        };
        let has_mask = self.dataset.has(mask, self.sample);
        let mask = has_mask.then(|| self.values(mask)).transpose()?;
        let decoder = self.dataset.task(task).decoder();
        decoder.valid_where(&values, mask.as_ref())
    }

    fn blame(&self, task: TaskId) -> impl Fn(Error) -> Error + use<'a> {
        self.dataset.blame(task, self.sample)
    }

    fn entry(&self, task: TaskId) -> Option<SourceEntry<'a>> {
        self.dataset.entry(task, self.sample)
    }

    fn file(&self, task: TaskId) -> Option<SourceEntry<'a>> {
        self.dataset.file(task, self.sample)
    }

    fn kept(&self, task: TaskId) -> Option<Values> {
        self.known.borrow()[task].values.clone()
    }

    /// As [`values`](Self::values), for a task that will be read again.
    pub fn values_to_keep(&self, task: TaskId) -> Result<Values> {
        let values = self.values(task)?;
        self.known.borrow_mut()[task].values = Some(values.clone());
        Ok(values)
    }

    /// The values of a task whose dependencies, if it needs them, are kept.
    fn load(&self, task: TaskId) -> Result<Values> {
        if let Some(values) = self.kept(task) {
            return Ok(values);
        }
        let stored = self.stored(task)?;
        if let Some(stored) = &stored {
            // Not in `stored`, since a pack keeps the dtype, and a key can settle this later.
            self.check_dtype(task, stored.dtype(), consistency::check_bit_depth)?;
        }
        self.decode(task, stored)
    }

    fn derive(&self, task: TaskId) -> Result<Values> {
        let graph = &self.dataset.graph;
        let camera_sizes = self.camera_resizing(task)?;
        let mut inputs = Vec::new();
        for &input in &graph.inputs[task] {
            let values = self.load(input)?;
            inputs.push(match camera_sizes {
                Some((from, to)) if graph.tasks[input].geometry().is_camera() => {
                    values.with_camera(|camera| camera.resized(from, to))?
                }
                _ => values,
            });
        }
        graph.tasks[task].decoder().derive(&inputs)
    }

    /// The sizes of a camera's own image and of the first image among a task's inputs, if they
    /// differ.
    fn camera_resizing(&self, task: TaskId) -> Result<Option<(Size, Size)>> {
        let graph = &self.dataset.graph;
        let Some(camera_image) = graph.camera_image_for(task) else {
            return Ok(None);
        };
        let Some(input) = graph.first_image_input(task) else {
            return Ok(None);
        };
        let from = self.camera_image_size(camera_image)?;
        let to = self.size(input)?;
        Ok((from != to).then_some((from, to)))
    }

    /// The dtype and shape of a task's stored array, if they can be told without decoding.
    pub fn header(&self, task: TaskId) -> Result<Option<Header>> {
        let Some(file) = self.file(task) else {
            return Ok(None);
        };
        let probed = &mut self.known.borrow_mut()[task].probed;
        if probed.is_none() {
            *probed = Some(file.probe().map_err(self.blame(task))?);
        }
        Ok(probed.as_ref().and_then(|probed| probed.header.clone()))
    }

    /// The contents of a task's file, if its header needed them and they are not yet decoded.
    pub fn fetched_bytes(&self, task: TaskId) -> Option<Bytes> {
        self.known.borrow()[task].probed.as_ref()?.bytes.clone()
    }

    /// The size of an image, unless only a user's `decode` or `derive` can tell.
    fn size_from_headers(&self, task: TaskId) -> Result<Option<Size>> {
        let graph = &self.dataset.graph;
        // A derived image has the size of its input, which may be derived in turn.
        let mut origin = task;
        let size = loop {
            let kind = graph.tasks[origin].representation();
            let known_size = self.known.borrow()[origin].size;
            if known_size.is_some() || !kind.geometry().is_image() {
                break known_size;
            }
            if self.entry(origin).is_some() {
                let is_told = kind.keeps_size() || self.reads_rows_alone(origin);
                let header = if is_told { self.header(origin)? } else { None };
                break header.and_then(|header| image_size(&header.shape));
            }
            match graph.first_image_input(origin) {
                Some(input) if kind.keeps_size() => origin = input,
                _ => break None,
            }
        };
        if !graph.tasks[task].is_image() {
            return Ok(None);
        }
        self.known.borrow_mut()[task].size = size;
        Ok(size)
    }

    /// Whether some rows of a task's file can be read and decoded without the others.
    fn reads_rows_alone(&self, task: TaskId) -> bool {
        let kind = self.dataset.task(task).representation();
        kind.decodes_rows_alone() && self.file(task).is_some_and(|file| file.reads_rows())
    }

    /// `read_whole` is used where the area cannot be read alone, or all is needed anyway.
    fn read_area(
        &self,
        task: TaskId,
        wanted: PartRequest,
        read_whole: fn(&Self, TaskId) -> Result<Values>,
    ) -> Result<Band> {
        if let Some(file) = self.file(task).filter(|_| wanted.draft > 1) {
            return self
                .read_draft(task, file, &wanted)
                .map_err(self.blame(task));
        }
        let mut area = wanted.area;
        let planned = self.size(task)?;
        let graph = &self.dataset.graph;
        let kind = graph.tasks[task].representation();
        if !kind.decodes_pixels_alone() {
            area.columns = 0..planned.width;
        }
        let is_needed_whole = graph.is_input[task]
            || graph.masks[task].is_some()
            || self.kept(task).is_some()
            || area == Area::whole(planned.height, planned.width);
        let mut file = self.file(task);
        file.take_if(|_| is_needed_whole || !kind.decodes_rows_alone());
        let (band, found) = match file {
            Some(file) if self.facts_in_question(task, file)?.is_none() => {
                self.read_part(task, file, area).map_err(self.blame(task))?
            }
            _ => {
                let values = read_whole(self, task)?;
                let size = values.image_size()?;
                (Band::whole(values), size)
            }
        };
        if found != planned {
            return Err(self.blame(task)(size_changed(planned, found)));
        }
        Ok(band)
    }

    /// Whether a task is a JPEG whose colours may be averaged before they are decoded.
    fn can_draft(&self, task: TaskId) -> bool {
        let graph = &self.dataset.graph;
        let definition = &graph.tasks[task];
        let facts = || self.picture_facts(task, self.file(task)?).ok().flatten();
        definition.geometry().is_color()
            && definition.representation().decodes_pixels_alone()
            && !definition.storage().units.makes_holes()
            && !graph.is_input[task]
            && graph.masks[task].is_none()
            && facts().is_some_and(|facts| facts.format == "JPEG" && facts.bits == 8)
    }

    /// A shrunk area. Its rows and columns are counted in boxes too.
    fn read_draft(
        &self,
        task: TaskId,
        file: SourceEntry<'_>,
        wanted: &PartRequest,
    ) -> Result<Band> {
        let planned = self.size(task)?;
        let checked = self
            .facts_in_question(task, file)?
            .map(|_| self.stored(task));
        let ImagePart { mut array, place } = match checked.transpose()?.flatten() {
            Some(array) => ImagePart::whole(array),
            None => file.read_part(self.take_fetched(task), wanted)?.part,
        };
        let found = place.map(|it| [it.image_height, it.image_width].into());
        let found = found
            .or(image_size(array.shape()))
            .unwrap_or(Size::from([0, 0]));
        if found != planned || array.dtype() != Dtype::U8 {
            return Err(size_changed(planned, found));
        }
        if place.is_none() {
            array = array.shrunk(&wanted.area, wanted.draft)?;
        }
        self.check_dtype(task, Dtype::U8, consistency::check_encoding)?;
        self.check_dtype(task, Dtype::U8, consistency::check_bit_depth)?;
        Ok(Band {
            values: self.dataset.task(task).decoder().decode(array)?,
            first_row: wanted.area.rows.start / wanted.draft,
            first_column: wanted.area.columns.start / wanted.draft,
        })
    }

    /// At least `area` of a file, and the size that its whole image has turned out to have.
    fn read_part(&self, task: TaskId, file: SourceEntry<'_>, area: Area) -> Result<(Band, Size)> {
        let fetched = self.take_fetched(task);
        let StoredPart { part, on_decoded } = file.read_part(fetched, &area.into())?;
        let stored_size = image_size(part.array.shape());
        let dtype = part.array.dtype();
        let values = self.dataset.task(task).decoder().decode(part.array)?;
        if let Some(on_decoded) = on_decoded {
            on_decoded();
        }
        self.check_dtype(task, dtype, consistency::check_encoding)?;
        self.check_dtype(task, dtype, consistency::check_bit_depth)?;
        let size = values.image_size()?;
        let Some(place) = part.place else {
            return Ok((Band::whole(values), size));
        };
        if let Some(stored_size) = stored_size.filter(|&stored| stored != size) {
            return Err(size_changed(stored_size, size));
        }
        let band = Band {
            values,
            first_row: place.top,
            first_column: place.left,
        };
        Ok((band, [place.image_height, place.image_width].into()))
    }
}

/// The size of the image that a stored array of this shape is. Decoding says why others are none.
fn image_size(shape: &[usize]) -> Option<Size> {
    let is_an_image = matches!(shape.len(), 2 | 3) && !shape.contains(&0);
    Size::of_shape(shape).filter(|_| is_an_image)
}

fn size_changed(expected: Size, found: Size) -> Error {
    let cause = format!("the values are {found}, where the header said {expected}");
    let help = "if the file was being replaced, try again; if `decode` or `derive` changes the \
                size, return false from `keeps_size` and `decodes_rows_alone`";
    Error::new(ErrorKind::Shape, cause).with_help(help)
}

struct ProbedImage<'a> {
    reader: &'a SampleReader<'a>,
    task: TaskId,
    size: Size,
}

impl UnreadImage for ProbedImage<'_> {
    fn size(&self) -> Size {
        self.size
    }

    fn color_range(&self) -> Option<ColorRange> {
        let task = self.reader.dataset.task(self.task);
        if let Some(range) = task.storage().given_color_range() {
            return Some(range);
        }
        if !task.representation().keeps_size() {
            return None;
        }
        let Ok(Some(header)) = self.reader.header(self.task) else {
            return None;
        };
        ColorRange::of_dtype(header.dtype, &task.storage().units)
    }

    fn dtype(&self) -> Option<Dtype> {
        Some(self.reader.header(self.task).ok()??.dtype)
    }

    fn can_draft(&self) -> bool {
        self.reader.can_draft(self.task)
    }

    fn read(&self, wanted: PartRequest) -> Result<Band> {
        // The last pass may want the image again.
        self.reader
            .read_area(self.task, wanted, SampleReader::values_to_keep)
    }
}

pub(crate) struct ClipReader<'a> {
    clips: &'a Clips,
    clip: Clip,
    /// One for each offset of the clip's shape.
    frames: Vec<FrameReaders<'a>>,
}

/// Each is made when it is first needed, and is `None` if there is no such frame.
#[derive(Default)]
struct FrameReaders<'a> {
    own: OnceCell<Option<SampleReader<'a>>>,
    /// That of the frame after it, where the clip does not have that. Flow points into it.
    next: OnceCell<Option<SampleReader<'a>>>,
}

impl<'a> ClipReader<'a> {
    pub fn new(clips: &'a Clips, clip: Clip) -> Self {
        let offsets = clips.shape().offsets().iter();
        Self {
            clips,
            clip,
            frames: offsets.map(|_| FrameReaders::default()).collect(),
        }
    }

    /// The reader of the frame at an offset of the clip, or at one more than such an offset.
    ///
    /// The latter may lie outside the split, since flow still points into it.
    pub fn frame(&self, offset: i32) -> Option<&SampleReader<'a>> {
        let offsets = self.clips.shape().offsets();
        let reader = match offsets.binary_search(&offset) {
            Ok(index) => &self.frames[index].own,
            Err(_) => &self.frames[offsets.binary_search(&offset.checked_sub(1)?).ok()?].next,
        };
        let open = || {
            let dataset = self.clips.dataset();
            let frame = self.clip.frame(dataset, offset)?;
            Some(SampleReader::new(dataset, frame))
        };
        reader.get_or_init(open).as_ref()
    }
}

impl SampleContext for ClipReader<'_> {
    fn tasks(&self) -> &[Task] {
        &self.clips.dataset().graph.tasks
    }

    fn first_offset(&self, task: &Task) -> i32 {
        let frames = task
            .frames()
            .or(self.clips.shape().settings().frames.as_ref());
        frames.map_or(0, |frames| frames.offsets()[0])
    }

    fn image_size(&self, image: &str, offset: i32) -> Result<Size> {
        let Some(frame) = self.frame(offset) else {
            let cause = format!("the sample has no frame {offset}");
            return Err(Error::new(ErrorKind::Missing, cause).in_task(image));
        };
        frame.camera_image_size(frame.dataset().graph.find(image)?)
    }

    fn probe(&self, task: &str, offset: i32) -> Result<Option<Input<'_>>> {
        let dataset = self.clips.dataset();
        let task = dataset.graph.find(task)?;
        match self.frame(offset) {
            Some(frame) if dataset.has(task, frame.id()) => frame.probe(task).map(Some),
            _ => Ok(None),
        }
    }
}
