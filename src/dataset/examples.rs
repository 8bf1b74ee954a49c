//! What other samples tell about an array that one sample lacks.

use super::contents::SizePair;
use super::{Dataset, SampleId, SampleReader, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;

/// How many samples are tried, in case the first ones are corrupt.
const ATTEMPTS: usize = 17;

/// What `look` finds in the first sample that has all `tasks` and can be read, if any has them.
fn in_first_sample<T>(
    dataset: &Dataset,
    tasks: &[TaskId],
    look: impl Fn(&SampleReader<'_>) -> Result<T>,
) -> Result<Option<T>> {
    let has_them = |&sample: &SampleId| tasks.iter().all(|&task| dataset.has(task, sample));
    let mut first_error = None;
    for sample in dataset.samples().filter(has_them).take(ATTEMPTS) {
        match look(&SampleReader::new(dataset, sample)) {
            Ok(found) => return Ok(Some(found)),
            Err(error) if error.is_bad_data() => first_error = first_error.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    first_error.map_or(Ok(None), Err)
}

/// The shape of a task's values in one of the first samples that have it, if any has.
pub(crate) fn example_shape(dataset: &Dataset, task: TaskId) -> Result<Option<Vec<usize>>> {
    let known = &dataset.example_shapes[task];
    if let Some(shape) = known.get() {
        return Ok(shape.clone());
    }
    let shape = find_example_shape(dataset, task)?;
    Ok(known.get_or_init(|| shape).clone())
}

fn find_example_shape(dataset: &Dataset, task: TaskId) -> Result<Option<Vec<usize>>> {
    let shape_in = |sample: &SampleReader<'_>| Ok(sample.values(task)?.shape().to_vec());
    if let Some(shape) = in_first_sample(dataset, &[task], shape_in)? {
        return Ok(Some(shape));
    }
    // A pack of one split remembers what the other splits had.
    let Some(pack) = &dataset.pack else {
        return Ok(None);
    };
    Ok(pack.example_shape(dataset.graph.name(task)))
}

/// The size that the cameras' `image` would have in a sample that lacks it.
///
/// Another image of the sample may be stored at another size, so its size cannot simply stand in.
pub(super) fn size_of_missing_image(sample: &SampleReader<'_>, image: TaskId) -> Result<Size> {
    let dataset = sample.dataset();
    // The images of other views tell nothing of this one's size.
    let view = dataset.task(image).view();
    let mut images = dataset.graph.images.iter().copied();
    let other = images.find(|&it| dataset.task(it).view() == view && dataset.has(it, sample.id()));
    let Some(other) = other else {
        return example_size(dataset, image)?.ok_or_else(|| unknown_size(dataset, image));
    };
    let own_size = sample.size(other)?;
    if dataset.task(other).downscale() > 1 {
        return Ok(own_size.rescaled(1, dataset.task(other).downscale()));
    }
    match size_pair(dataset, image, other)? {
        Some(pair) if pair.other == own_size => Ok(pair.camera_image),
        Some(pair) if pair.other != pair.camera_image => Err(unknown_size(dataset, image)),
        // The two are stored at one size, as far as anything tells.
        _ => Ok(own_size),
    }
}

fn example_size(dataset: &Dataset, image: TaskId) -> Result<Option<Size>> {
    Ok(example_shape(dataset, image)?.and_then(|shape| Size::of_shape(&shape)))
}

fn size_pair(dataset: &Dataset, image: TaskId, other: TaskId) -> Result<Option<SizePair>> {
    if let Some(&known) = dataset.size_pairs[other].get() {
        return Ok(known);
    }
    let mut pair = in_first_sample(dataset, &[image, other], |sample| {
        Ok(SizePair {
            camera_image: sample.size(image)?,
            other: sample.size(other)?,
        })
    })?;
    if pair.is_none()
        && let Some(camera_image) = example_size(dataset, image)?
        && let Some(other) = example_size(dataset, other)?
    {
        pair = Some(SizePair {
            camera_image,
            other,
        });
    }
    Ok(*dataset.size_pairs[other].get_or_init(|| pair))
}

fn unknown_size(dataset: &Dataset, image: TaskId) -> Error {
    let cause = "the camera is in the pixels of this image, which the sample lacks, \
                 and other samples do not tell its size";
    Error::new(ErrorKind::Missing, cause)
        .in_task(dataset.graph.name(image))
        .with_help("add the file, or set \"missing\" to \"drop\"")
}
