//! Refusing a file whose numbers may mean something else than those of the files beside it.
//!
//! Each refusal names a key that settles the question. None counts as bad data, since a loader that
//! skipped such files would keep an arbitrary part of the dataset.

use std::sync::Mutex;

use super::{Dataset, SampleId, SampleReader, TaskId};
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::io::format::{Orientation, Palette, PictureFacts};
use crate::runtime::cache::lock;
use crate::task::used_indices;
use crate::task::values::ColorRange;

/// A task's range of colours is found from this many of its images, evenly spaced.
const EXAMPLES: usize = 8;

/// What the files of one task have shown so far.
#[derive(Default)]
pub(super) struct Precedents {
    /// `None` until a file has been read.
    dtype: Mutex<Option<Option<(Dtype, SampleId)>>>,
    /// `None` until it is needed.
    range: Mutex<Option<Option<ColorRange>>>,
    palette: Mutex<SharedPalette>,
}

/// Readers of some samples that have a task, from the first on. They are the same for every split
/// and every order of reading.
fn examples(dataset: &Dataset, task: TaskId) -> Vec<SampleReader<'_>> {
    let samples = || dataset.samples().filter(|&id| dataset.has(task, id));
    let step = samples().count().div_ceil(EXAMPLES).max(1);
    let reader = |sample| SampleReader::unchecked(dataset, sample);
    samples().step_by(step).map(reader).collect()
}

/// `None` for a bad file, which is refused when its own turn comes.
fn unless_bad<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_bad_data() => Ok(None),
        result => result.map(Some),
    }
}

fn locate(dataset: &Dataset, task: TaskId, sample: SampleId) -> String {
    let file = dataset.file(task, sample);
    file.map_or_else(|| dataset.id(sample).to_owned(), |file| file.locate())
}

/// The dtype of a task's first sound file with any elements, and that file's sample. An empty list
/// has whatever dtype its writer defaults to.
fn first_dtype(dataset: &Dataset, task: TaskId) -> Result<Option<(Dtype, SampleId)>> {
    let mut known = lock(&dataset.precedents[task].dtype);
    if known.is_none() {
        for reader in examples(dataset, task) {
            let found = match unless_bad(reader.header(task))?.flatten() {
                Some(header) => Some((header.dtype, header.shape.contains(&0))),
                None => unless_bad(reader.stored(task))?
                    .flatten()
                    .map(|array| (array.dtype(), array.is_empty())),
            };
            if let Some((dtype, is_empty)) = found {
                *known = Some((!is_empty).then_some((dtype, reader.id())));
                if !is_empty {
                    break;
                }
            }
        }
    }
    Ok(known.flatten())
}

/// The one range of a colour task, unless its keys and its dtype give none and no usual one fits.
pub(crate) fn color_range(dataset: &Dataset, task: TaskId) -> Result<Option<ColorRange>> {
    let definition = dataset.task(task);
    let storage = definition.storage();
    if let Some(given) = storage.given_color_range() {
        return Ok(Some(given));
    }
    let mut known = lock(&dataset.precedents[task].range);
    if let Some(range) = *known {
        return Ok(range);
    }
    let mut range = None;
    if definition.representation().keeps_size()
        && let Some((dtype, _)) = first_dtype(dataset, task)?
    {
        range = ColorRange::of_dtype(dtype, &storage.units);
    }
    if range.is_none() {
        let mut failure = Ok(());
        let images = examples(dataset, task).into_iter().filter_map(|reader| {
            unless_bad(reader.values(task)).unwrap_or_else(|error| {
                failure = Err(error);
                None
            })
        });
        range = ColorRange::usual_for(images, &storage.units)?;
        failure?;
    }
    Ok(*known.insert(range))
}

/// Refuses colours that are stored as `dtype`, if that gives them another white than their task.
pub(super) fn check_bit_depth(reader: &SampleReader<'_>, task: TaskId, dtype: Dtype) -> Result<()> {
    let dataset = reader.dataset();
    let definition = dataset.task(task);
    let storage = definition.storage();
    let goes_by_dtype = definition.representation().keeps_size() && storage.white.is_none();
    if !(definition.geometry().is_color() && goes_by_dtype) {
        return Ok(());
    }
    let Some((first_dtype, first)) = first_dtype(dataset, task)? else {
        return Ok(());
    };
    let range_of = |dtype| ColorRange::of_dtype(dtype, &storage.units);
    if dtype == first_dtype || range_of(dtype) == range_of(first_dtype) {
        return Ok(());
    }
    let image = SampleReader::unchecked(dataset, reader.id()).values(task)?;
    let own = range_of(dtype).or(ColorRange::usual_for([image], &storage.units)?);
    if own.is_some() && own == color_range(dataset, task)? {
        return Ok(());
    }
    let other = locate(dataset, task, first);
    let cause = format!("its colours are {dtype}, but those of {other} are {first_dtype}");
    let help = "save all with one bit depth, or give each depth a task with its own \"files\"; if \
                the numbers do share one range, give that as the task's \"white\"";
    Err(Error::config(cause).with_help(help))
}

/// Refuses a depth, flow or the like in 8 or 16 bits beside one in another dtype. Such integers are
/// an encoding, and the task's one `scale` cannot fit both.
pub(super) fn check_encoding(reader: &SampleReader<'_>, task: TaskId, dtype: Dtype) -> Result<()> {
    let dataset = reader.dataset();
    let definition = dataset.task(task);
    let kind = definition.representation();
    let is_measured = kind.geometry().has_holes() && kind.keeps_size() && !definition.has_labels();
    // A pack may hold floats where the stored dtype could not, as after resizing.
    if !is_measured || definition.storage().holds_predictions || dataset.pack.is_some() {
        return Ok(());
    }
    let Some((first_dtype, first)) = first_dtype(dataset, task)? else {
        return Ok(());
    };
    let are_unlike = |narrow: Dtype, other: Dtype| match narrow {
        Dtype::U8 => other != Dtype::U8,
        Dtype::U16 => other.is_float(),
        _ => false,
    };
    if !are_unlike(dtype, first_dtype) && !are_unlike(first_dtype, dtype) {
        return Ok(());
    }
    let other = locate(dataset, task, first);
    let cause = format!("it is {dtype}, but {other} is {first_dtype}, so their units may differ");
    let help = "save all alike, or describe each sort with its own \"files\" and \"scale\", as \
                datasets to join; the kind \"npz\", with its \"channels\", reads them as they are";
    Err(Error::config(cause).with_help(help))
}

/// Whether [`check_picture`] has anything to say of a task's pictures.
pub(super) fn looks_at_pictures(dataset: &Dataset, task: TaskId) -> bool {
    let definition = dataset.task(task);
    if definition.has_labels() {
        return definition.storage().threshold.is_none();
    }
    let may_be_turned = definition.geometry().is_color() && !definition.storage().is_exif_given;
    let has_company = || others_in_view(dataset, task).next().is_some();
    may_be_turned && (has_company() || has_listed_cameras(dataset, task))
}

/// Whether a task of an image's view has `cameras`, which are for the pixels as they are stored.
fn has_listed_cameras(dataset: &Dataset, image: TaskId) -> bool {
    let mut tasks = dataset.graph.tasks.iter().filter(|it| !it.is_absent());
    tasks.any(|it| it.spec().cameras.is_some() && it.view() == dataset.task(image).view())
}

/// Refuses a picture that has been read as `stored`, for how its file holds it.
pub(super) fn check_picture(
    reader: &SampleReader<'_>,
    task: TaskId,
    facts: &PictureFacts,
    stored: &Array,
) -> Result<()> {
    let definition = reader.dataset().task(task);
    if !definition.has_labels() {
        return check_orientation(reader, task, facts.orientation, stored.shape());
    }
    if facts.is_lossy {
        let format = facts.format;
        let cause = format!("its labels are a lossy {format}, which changes them near edges");
        let help = "for a black and white mask, set \"threshold\": 128 in place of any \"map\" and \
                    \"ignore\"; otherwise export the labels again from their source, as PNG";
        return Err(Error::config(cause).with_help(help));
    }
    if let Some(white) = white_of_few_bits(facts)
        && let Some(rules) = definition.decoder().label_rules()
        && let Some(map) = &rules.map
        && map.contains_key(&255)
        && !map.contains_key(&white)
        && definition.storage().channel_key().is_none()
    {
        let cause = format!("its white is {white} and not 255, so \"map\" would ignore it");
        let help = format!("set \"threshold\": 128 in place of \"map\", or map {white} too");
        return Err(Error::config(cause).with_help(help));
    }
    match &facts.palette {
        Some(palette) if definition.decoder().assumes_indices() => {
            check_palette(reader, task, &used_indices(stored), palette)
        }
        _ => Ok(()),
    }
}

/// Whether [`check_picture`] needs to see such a picture whole.
pub(super) fn is_in_question(facts: &PictureFacts, has_labels: bool) -> bool {
    if has_labels {
        facts.is_lossy || facts.palette.is_some() || white_of_few_bits(facts).is_some()
    } else {
        facts.orientation != Orientation::UPRIGHT
    }
}

/// The stored white of a grey picture that has fewer than 8 bits, as PNG optimizers leave a mask.
fn white_of_few_bits(facts: &PictureFacts) -> Option<i64> {
    (facts.palette.is_none() && facts.bits < 8).then(|| (1 << facts.bits) - 1)
}

/// The other images that show what `image` shows, and may have files.
fn others_in_view(dataset: &Dataset, image: TaskId) -> impl Iterator<Item = TaskId> {
    let view = dataset.task(image).view();
    let images = dataset.graph.images.iter().copied();
    images.filter(move |&other| {
        other != image && dataset.task(other).view() == view && dataset.has_files(other)
    })
}

/// Refuses a photo that EXIF has turned to `shape`, unless the other images of its view are seen to
/// go with it.
fn check_orientation(
    reader: &SampleReader<'_>,
    photo: TaskId,
    orientation: Orientation,
    shape: &[usize],
) -> Result<()> {
    let dataset = reader.dataset();
    if has_listed_cameras(dataset, photo) {
        let cause = "its EXIF data turns or mirrors it, which COLMAP and its like ignore";
        let help = "set \"exif\" in the photos' task: false if the cameras were found from these \
                    files, or true if from copies that had been turned";
        return Err(Error::config(cause).with_help(help));
    }
    let reader = SampleReader::unchecked(dataset, reader.id());
    for other in others_in_view(dataset, photo) {
        let definition = dataset.task(other);
        let Some(file) = dataset.file(other, reader.id()) else {
            continue;
        };
        let facts = reader.picture_facts(other, file)?;
        let is_turned_alike = facts.is_some_and(|facts| facts.orientation == orientation);
        if is_turned_alike && definition.storage().exif {
            continue;
        }
        let size = reader.size(other)?;
        let has_same_format = shape[0].cmp(&shape[1]) == size.height.cmp(&size.width);
        if orientation.swaps_axes && shape[0] != shape[1] && has_same_format {
            continue;
        }
        let cause = format!(
            "its EXIF data turns or mirrors it, which may part it from the task {:?}",
            definition.name()
        );
        let help = "set \"exif\" in the photos' task: true if the other images fit the photos as a \
                    viewer shows them, or false if they fit the stored pixels; set one, and look \
                    at `multitask plot`";
        return Err(Error::config(cause).with_help(help));
    }
    Ok(())
}

/// The colour of each index, as far as a task's files have told.
#[derive(Default)]
struct SharedPalette {
    /// It is empty until a file has had a palette.
    entries: Vec<Option<PaletteEntry>>,
    /// Once two files disagree, it is not known which is right, and so all are refused.
    conflict: Option<Error>,
}

#[derive(Clone, Copy)]
struct PaletteEntry {
    color: [u8; 3],
    /// Whether a pixel has this index.
    is_used: bool,
    sample: SampleId,
}

fn check_palette(
    reader: &SampleReader<'_>,
    task: TaskId,
    used: &[u8],
    palette: &Palette,
) -> Result<()> {
    let dataset = reader.dataset();
    dataset.task(task).decoder().check_palette(used, palette)?;
    let mut shared = lock(&dataset.precedents[task].palette);
    if shared.entries.is_empty() {
        // A reader of one split, or of one rank's share, is held to the first file too.
        let first = examples(dataset, task).swap_remove(0);
        let mut found = None;
        if let Some(file) = dataset.file(task, first.id()) {
            let facts = unless_bad(first.picture_facts(task, file))?.flatten();
            let indices = unless_bad(first.stored(task))?.flatten();
            found = facts.and_then(|facts| facts.palette).zip(indices);
        }
        shared.entries.resize(256, None);
        if let Some((palette, indices)) = found {
            shared.add(dataset, task, first.id(), &used_indices(&indices), &palette);
        }
    }
    shared.add(dataset, task, reader.id(), used, palette);
    shared.conflict.clone().map_or(Ok(()), Err)
}

impl SharedPalette {
    fn add(
        &mut self,
        dataset: &Dataset,
        task: TaskId,
        sample: SampleId,
        used: &[u8],
        palette: &Palette,
    ) {
        for (index, &color) in (0..=u8::MAX).zip(&palette.colors) {
            let is_used = used.binary_search(&index).is_ok();
            // Writers pad a palette with black or with greys.
            if !is_used && color == [color[0]; 3] {
                continue;
            }
            let own = PaletteEntry {
                color,
                is_used,
                sample,
            };
            let known = self.entries[usize::from(index)].get_or_insert(own);
            if known.color == color {
                known.is_used |= is_used;
            } else if (is_used || known.is_used) && self.conflict.is_none() {
                let cause = format!(
                    "its palette gives the index {index} {color:?}, but that of {} gives it {:?}",
                    locate(dataset, task, known.sample),
                    known.color
                );
                let help = "if the colours stand for the classes, list them in \"colors\" and set \
                            \"palette\": \"colors\"; if the indices do, set it to \"indices\"";
                let error = Error::config(cause).with_help(help);
                self.conflict = Some(dataset.blame(task, sample)(error));
            }
        }
    }
}
