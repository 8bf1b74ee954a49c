//! What the numbers mean that a model gives for labels. `eval`, `restore`, the metrics and the
//! writer all take them through here, so that they agree.

use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};
use crate::task::Task;
use crate::task::values::Values;
use crate::wording;

/// What stands for a score of ∞. It is far enough from the largest f32 to be blended.
const HIGHEST_SCORE: f32 = 1e30;

/// How far rounding may have taken a mean of probabilities beyond 0 or 1.
const ROUNDING: f32 = 1e-5;

/// The logit from which class 1 wins. It is not 0, since scores that are all zero are no class.
const LOGIT_THRESHOLD: f32 = 1e-20;

/// The fullest channel of a colour that somebody has chosen is at least this.
const DARKEST_COLOR: f32 = 64.0;

/// What a model's single channel of floats holds, for a task of two classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OneChannel {
    /// The class is 1 above 0.
    Logits,
    /// The class is 1 above one half. Values outside 0 to 1 are refused.
    Probabilities,
}

impl OneChannel {
    /// A score for each of the two classes.
    fn scores(self, channel: &[f32], shape: &[usize]) -> Result<Array> {
        let threshold = match self {
            Self::Logits => LOGIT_THRESHOLD,
            Self::Probabilities => 0.5,
        };
        if self == Self::Probabilities
            && let Some(number) = beyond_probabilities(channel)
        {
            let cause = format!("its one channel must hold probabilities, but has {number}");
            let help = "apply a sigmoid to logits, or give class indices or two class scores";
            return Err(Error::new(ErrorKind::Label, cause).with_help(help));
        }
        // The one logit decides even if it is −∞.
        let pixel = |&number: &f32| [threshold, number.clamp(-HIGHEST_SCORE, HIGHEST_SCORE)];
        let scores = channel.iter().flat_map(pixel).collect();
        Array::new(scores, [shape[0], shape[1], 2])
    }
}

/// Whether one channel of floats can be a prediction of it.
pub(super) fn has_two_classes(task: &Task) -> bool {
    task.is_classification() && task.channels() == 2
}

/// The label of a whole sample as an image of one pixel, which is how it is scored. The values of
/// any other task stay as they are.
pub(super) fn as_pixel(task: &Task, values: Values) -> Result<Values> {
    let len = values.stored().len();
    match values.shape() {
        _ if !task.is_label_of_sample() => Ok(values),
        _ if values.are_labels() => values.reshape([1, 1]),
        _ if values.is_plain() && len == 1 => Ok(values.stored().clone().reshape([1, 1])?.into()),
        _ if len == 1 => Values::new(values.to_f32()?, [1, 1]),
        _ if len == task.channels() => Values::new(values.to_f32()?, [1, 1, len]),
        shape => {
            let cause = format!("the shape {} does not fit a label", wording::shape(shape));
            let help = format!("give one index, or {} scores", task.channels());
            Err(Error::shape(cause).with_help(help))
        }
    }
}

/// The label of a whole sample, from its pixel.
pub(super) fn to_label(task: &Task, pixel: Values) -> Result<Values> {
    if pixel.are_numbers() && !are_moderate(&pixel) && pixel.to_f32()?.iter().any(|it| it.is_nan())
    {
        return Err(Error::new(ErrorKind::Label, "the prediction is NaN")
            .with_help("predict a class for every sample"));
    }
    task.decoder().conform(pixel)?.reshape([])
}

/// One image of a model's output as class indices, or as scores that are finite or NaN. Those of
/// any other kind of task stay as they are.
///
/// Unless it is `given`, one channel of floats holds logits. If it could as well hold
/// probabilities, the `whole_output` that it is a part of has to tell.
pub(super) fn of_output(
    task: &Task,
    image: Values,
    given: Option<OneChannel>,
    whole_output: impl FnOnce() -> Result<Array>,
) -> Result<Values> {
    decoded(task, image, |channel| {
        if given.is_some() || are_indices(channel) {
            return Ok(given);
        }
        let are_logits = |numbers: &[f32]| beyond_probabilities(numbers).is_some();
        if are_logits(channel) || are_logits(&whole_output()?.to_vec()?) {
            return Ok(Some(OneChannel::Logits));
        }
        let cause = "its one channel lies within 0 to 1, so it may hold probabilities or logits";
        let help = "tell this call which: one_channel=\"probabilities\" or \"logits\" in Python, \
                    and `restore_as` or `MetricOptions::one_channel` in Rust";
        Err(Error::new(ErrorKind::Label, cause).with_help(help))
    })
}

/// As [`of_output`] for a file, in which one channel of fractions holds probabilities.
pub(super) fn of_file(task: &Task, image: Values) -> Result<Values> {
    decoded(task, image, |channel| {
        Ok((!are_indices(channel)).then_some(OneChannel::Probabilities))
    })
}

/// `meaning` says what one channel of floats holds, or `None` for class indices.
fn decoded(
    task: &Task,
    image: Values,
    meaning: impl FnOnce(&[f32]) -> Result<Option<OneChannel>>,
) -> Result<Values> {
    let image = as_pixel(task, image)?;
    if !task.is_classification() || !image.are_numbers() || image.shape().contains(&0) {
        return Ok(image);
    }
    match *image.shape() {
        [_, _] | [_, _, 1] => {
            let are_floats = image.stored().dtype().is_float() || !image.has_stored_units();
            if !are_floats || !has_two_classes(task) {
                return Ok(image);
            }
            let channel = image.to_f32()?;
            match meaning(&channel)? {
                Some(meaning) => Ok(meaning.scores(&channel, image.shape())?.into()),
                None => Ok(image),
            }
        }
        [_, _, channels] if channels == task.channels() => {
            refuse_colors(task, &image)?;
            without_infinities(image)
        }
        _ => Ok(image),
    }
}

fn beyond_probabilities(numbers: &[f32]) -> Option<f32> {
    let is_beyond = |number: &f32| (number - 0.5).abs() > 0.5 + ROUNDING;
    numbers.iter().copied().find(is_beyond)
}

/// Whether floats hold the indices of two classes, and perhaps marks for no class.
fn are_indices(channel: &[f32]) -> bool {
    let is_index = |number: &f32| number.is_nan() || *number >= 0.0 && number.fract() == 0.0;
    let is_class = |number: &f32| number.is_nan() || *number <= 1.0;
    channel.iter().all(is_index) && channel.iter().any(is_class)
}

/// Whether `holds` is true of each row of an image, which is widened one row at a time.
fn all_rows(image: &Values, mut holds: impl FnMut(&[f32]) -> bool) -> bool {
    let mut row = vec![0.0; image.shape()[1..].iter().product()];
    (0..image.shape()[0]).all(|index| {
        image.read(index * row.len(), &mut row);
        holds(&row)
    })
}

/// Whether no score is NaN or next to infinite.
pub(super) fn are_moderate(scores: &Values) -> bool {
    // Bits and not `all`, so that the loop has no branch.
    let is_moderate = |all, score: &f32| all & (score.abs() <= HIGHEST_SCORE);
    all_rows(scores, |row| row.iter().fold(true, is_moderate))
}

/// A score of −∞ rules its class out. A pixel at which all are ruled out has no prediction.
fn without_infinities(scores: Values) -> Result<Values> {
    if !scores.stored().dtype().is_float() || are_moderate(&scores) {
        return Ok(scores);
    }
    let mut numbers = scores.to_f32()?;
    for pixel in numbers.chunks_exact_mut(scores.shape()[2]) {
        if pixel.iter().all(|&score| score == f32::NEG_INFINITY) {
            pixel.fill(f32::NAN);
        }
        for score in pixel {
            *score = score.clamp(-HIGHEST_SCORE, HIGHEST_SCORE);
        }
    }
    Values::new(numbers, scores.shape())
}

/// With three or four classes, a picture of the labels has the shape of their scores.
fn refuse_colors(task: &Task, image: &Values) -> Result<()> {
    if !matches!(task.channels(), 3 | 4) || !task.is_image() || !is_picture(task, image) {
        return Ok(());
    }
    let cause = "it holds the colours of a picture, and no class scores";
    let help = "give class indices, or scores as floats; files of colour-coded bytes need a \
                manifest of their own with \"colors\"";
    Err(Error::new(ErrorKind::Label, cause).with_help(help))
}

fn is_picture(task: &Task, image: &Values) -> bool {
    let channels = task.channels();
    let mut pixels: Vec<Vec<f32>> = Vec::new();
    // A picture of labels has a colour for each class, and perhaps one for no class.
    let are_few = all_rows(image, |row| {
        row.chunks_exact(channels).all(|pixel| {
            if !pixels.iter().any(|seen| seen == pixel) {
                pixels.push(pixel.to_vec());
            }
            pixels.len() <= channels + 1
        })
    });
    let numbers = || pixels.iter().flatten().copied();
    let is_one_hot = |pixel: &Vec<f32>| {
        let are_bits = pixel.iter().all(|&number| number == 0.0 || number == 1.0);
        are_bits && pixel.iter().sum::<f32>() <= 1.0
    };
    if !are_few || pixels.iter().all(is_one_hot) {
        return false;
    }
    let is_grey = |pixel: &Vec<f32>| pixel[0] == pixel[1] && pixel[1] == pixel[2];
    if image.stored().dtype() == Dtype::U8
        && (numbers().any(|number| number >= DARKEST_COLOR) || pixels.iter().all(is_grey))
    {
        return true;
    }
    let mut colors = vec![[0; 3]];
    colors.extend(task.classes().into_iter().flat_map(|it| it.colors()));
    if let Some(rules) = task.decoder().label_rules() {
        colors.extend(&rules.ignore_colors);
    }
    [1.0, 255.0].into_iter().any(|unit: f32| {
        let is_near = |(number, &byte): (&f32, &u8)| (number * unit - f32::from(byte)).abs() < 0.01;
        let is_listed = |pixel: &Vec<f32>| {
            let mut colors = colors.iter();
            colors.any(|color| pixel.iter().zip(color).all(is_near))
        };
        pixels.iter().all(is_listed)
    })
}
