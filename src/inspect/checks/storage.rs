//! Warnings about how a task's files are stored, for files that are read without an error.

use std::fmt;

use indexmap::IndexMap;

use crate::array::Dtype;
use crate::dataset::{Dataset, PerTask, SampleReader, TaskId, search};
use crate::error::{Error, Result};
use crate::inspect::findings::FindingsBuilder;
use crate::inspect::sentinels::SentinelDetector;
use crate::io::format::PictureFacts;
use crate::task::Task;
use crate::task::values::Values;
use crate::wording::counted;

/// One pixel in this many is searched for sentinels. It is prime, so that it does not keep to a few
/// columns.
const PIXEL_STEP: usize = 7;

/// What one file of an image has shown.
pub(in crate::inspect) struct SeenFile {
    pub task: TaskId,
    /// Its path or URL.
    location: String,
    bit_depth: Option<BitDepth>,
    sentinels: Option<SentinelDetector>,
}

impl SeenFile {
    /// Looks at the file of an image, if the sample has one that can be fetched.
    ///
    /// This comes before its values are read, so that it is fetched only once.
    pub fn of(reader: &SampleReader<'_>, task: TaskId) -> Option<Self> {
        let dataset = reader.dataset();
        let definition = dataset.task(task);
        let file = dataset.file(task, reader.id())?;
        if !definition.is_image() || file.is_derived() {
            return None;
        }
        let header = reader.header(task).ok()?;
        let bytes = reader.fetched_bytes(task);
        let facts = bytes.as_deref().and_then(PictureFacts::of);
        let facts = facts.as_ref();
        Some(Self {
            task,
            location: file.locate(),
            bit_depth: header.and_then(|header| BitDepth::of(definition, header.dtype, facts)),
            sentinels: None,
        })
    }

    pub fn add_values(&mut self, task: &Task, values: &Values) {
        self.sentinels = detector_of(task, values);
    }
}

/// What the files of one task have shown so far.
#[derive(Default)]
struct SeenTask {
    bit_depths: BitDepths,
    sentinels: SentinelDetector,
}

/// Gathers what all files have shown.
pub(in crate::inspect) struct StorageCheck<'a> {
    dataset: &'a Dataset,
    tasks: PerTask<SeenTask>,
}

impl<'a> StorageCheck<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        let tasks = dataset.graph.tasks.map(|_| SeenTask::default());
        Self { dataset, tasks }
    }

    /// Adds the files of one sample.
    pub fn add(&mut self, files: &[SeenFile]) {
        for file in files {
            let seen = &mut self.tasks[file.task];
            if let Some(bit_depth) = file.bit_depth {
                seen.bit_depths.add(bit_depth, &file.location);
            }
            if let Some(sentinels) = &file.sentinels {
                seen.sentinels.merge(sentinels);
            }
        }
    }

    /// `listing_faults` are those of opening the dataset.
    pub fn finish(self, listing_faults: &[Error], findings: &mut FindingsBuilder) -> Result<()> {
        let passed_over = search::passed_over(self.dataset)?;
        for (id, task) in self.dataset.graph.tasks.entries() {
            self.tasks[id].bit_depths.warn(task, findings);
            warn_of_sentinels(task, &self.tasks[id].sentinels, findings);
            // A second file for one id is passed over too, but it is a fault already.
            let is_about_task = |fault: &Error| fault.task() == Some(task.name());
            if listing_faults.iter().any(is_about_task) {
                continue;
            }
            for path in &passed_over[id] {
                let location = self.dataset.tree.locate(path);
                let help = "if they are samples, give the task \"files\" that match them, \
                            as a list if their extensions differ";
                let item = format!("task {:?}: {location}", task.name());
                findings.warn("files that are passed over", help, item);
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum BitDepth {
    Bits(usize),
    /// Floats of any width mean the same numbers.
    Floats,
    /// A label is the same number in any dtype that has a byte or more.
    WholeBytes,
}

impl BitDepth {
    /// The bit depth of a file, as far as it changes what the task's numbers mean.
    fn of(task: &Task, dtype: Dtype, facts: Option<&PictureFacts>) -> Option<Self> {
        let storage = task.storage();
        if task.has_labels() && storage.threshold.is_none() {
            // A palette takes as few bits as its colours need, and `select` stretches greys.
            let greys = facts.filter(|facts| facts.palette.is_none())?;
            let is_packed = greys.bits < 8 && storage.channel_key().is_none();
            return Some(if is_packed {
                Self::Bits(greys.bits.into())
            } else {
                Self::WholeBytes
            });
        }
        // An array of plain numbers is often saved in the narrowest dtype that holds it.
        let has_range = facts.is_some() || task.geometry().has_holes();
        // Colours that differ in this way are refused when they are read.
        if !has_range || task.geometry().is_color() {
            return None;
        }
        Some(if dtype.is_float() {
            Self::Floats
        } else {
            Self::Bits(8 * dtype.size())
        })
    }
}

impl fmt::Display for BitDepth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bits(1) => f.write_str("1 bit"),
            Self::Bits(bits) => write!(f, "{bits} bits"),
            Self::Floats => f.write_str("floats"),
            Self::WholeBytes => f.write_str("8 bits or more"),
        }
    }
}

/// The files of one task, by their bit depth.
#[derive(Default)]
struct BitDepths(IndexMap<BitDepth, FileCount>);

impl BitDepths {
    fn add(&mut self, bit_depth: BitDepth, location: &str) {
        self.0.entry(bit_depth).or_default().add(location);
    }

    fn warn(&self, task: &Task, findings: &mut FindingsBuilder) {
        if self.0.len() < 2 {
            return;
        }
        let mut parts = Vec::new();
        for (bit_depth, files) in &self.0 {
            parts.push(format!("{bit_depth} in {}", files.describe()));
        }
        let help = if task.has_labels() && task.storage().threshold.is_none() {
            "white is 1 in a picture of 1 bit, and 255 in one of 8: for black and white masks, set \
             \"threshold\": 128 in place of any \"map\" and \"ignore\"; otherwise save them alike"
        } else {
            "stored numbers are never rescaled, so if their units differ, export them alike"
        };
        let item = format!("task {:?}: {}", task.name(), parts.join("; "));
        findings.warn("bit depths that differ within a task", help, item);
    }
}

/// How many files have something in common, and the first of them.
#[derive(Default)]
struct FileCount {
    count: usize,
    first: String,
}

impl FileCount {
    fn add(&mut self, location: &str) {
        if self.count == 0 {
            self.first = location.to_owned();
        }
        self.count += 1;
    }

    /// Such as "3 files, such as masks/0.jpg".
    fn describe(&self) -> String {
        match self.count {
            1 => self.first.clone(),
            count => format!("{}, such as {}", counted(count, "file"), self.first),
        }
    }
}

/// What one file tells of sentinels, unless it holds colours or labels.
fn detector_of(task: &Task, values: &Values) -> Option<SentinelDetector> {
    let is_measured = !task.geometry().is_color() && !task.has_labels();
    // Clipping piles values up on purpose.
    if !is_measured || task.storage().units.clip.is_some() {
        return None;
    }
    let numbers = values.to_f32().ok()?;
    let pixels = numbers.chunks(task.channels().max(1)).step_by(PIXEL_STEP);
    let numbers = pixels.flatten().copied();
    Some(if task.geometry().has_holes() && task.channels() == 1 {
        SentinelDetector::of_distances(numbers)
    } else {
        SentinelDetector::of(numbers.map(f64::from))
    })
}

fn warn_of_sentinels(task: &Task, detector: &SentinelDetector, findings: &mut FindingsBuilder) {
    let Some(far) = detector.find() else {
        return;
    };
    let [lowest, highest] = [far.lowest as f32, far.highest as f32];
    let values = if lowest == highest {
        with_stored_number(task, highest)
    } else {
        format!("from {lowest} to {highest}")
    };
    let percent = 100.0 * far.share;
    let name = task.name();
    let item = format!("task {name:?}: about {percent:.1}% of its values are {values}");
    let help = "if they mark holes or the sky, add their stored number to \"invalid\", or let \
                \"valid_range\" end before them; if they were measured, leave them";
    findings.warn("far values that look like a mark", help, item);
}

/// Such as "65.535 (stored as about 65535)".
fn with_stored_number(task: &Task, value: f32) -> String {
    let units = &task.storage().units;
    if units.scale.is_empty() && units.offset.is_empty() {
        return value.to_string();
    }
    let scale = units.scale.first().unwrap_or(&1.0);
    let offset = units.offset.first().unwrap_or(&0.0);
    let stored = (f64::from(value) - offset) / scale;
    format!("{value} (stored as about {stored:.0})")
}
