//! What the steps have drawn for a sample and done to its images, as plain data.

use std::fmt;

use serde_json::Value;

use super::kernel::PixelOp;
use super::moves::Move;
use super::origin::MovedWorld;
use super::{Params, Pipeline, Placement};
use crate::error::Result;
use crate::geometry::{LensMap, Size, Warp};

/// One thing that is done to the values of an image.
#[derive(Clone, Debug)]
pub(super) enum ValueOp {
    Pixels(PixelOp),
    Blur {
        sigma: f64,
    },
    /// A user's function has replaced all values.
    Function,
}

impl PartialEq for ValueOp {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Pixels(op), Self::Pixels(other)) => op == other,
            (Self::Blur { sigma }, Self::Blur { sigma: other }) => sigma == other,
            // Nothing can tell whether two functions do the same.
            _ => false,
        }
    }
}

impl fmt::Display for ValueOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pixels(op) => op.fmt(f),
            Self::Blur { sigma } => write!(f, "blur {sigma:.3}"),
            Self::Function => f.write_str("a step's own function"),
        }
    }
}

/// All that the steps do to one image. A batch keeps it, to explain a sample and to undo its moves.
#[derive(Clone, Debug)]
pub(crate) struct PlannedImage {
    pub placement: Placement,
    /// Whether `"draft": true` would have made it faster.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub forgoes_draft: bool,
    pub(super) downscale: usize,
    pub(super) lens: Option<Box<LensMap>>,
    pub(super) world: Option<Box<MovedWorld>>,
    pub(super) moves: Vec<Move>,
    pub(super) ops: Vec<ValueOp>,
    /// Each task of flow that starts in this image, with the warp of the image that it points into.
    pub(super) flow_targets: Vec<(String, Result<Warp>)>,
}

/// One draw of a step that has run.
#[derive(Clone, Debug)]
pub(crate) struct DrawnStep {
    /// Its index in the pipeline, and then that in each `one_of` that it lies in.
    pub(super) path: Vec<usize>,
    pub(super) params: Params,
    /// The indices of the inputs that got this draw.
    pub(super) inputs: Vec<usize>,
}

/// The steps that one sample got with the numbers that they drew, and what that does to each image.
///
/// It prints a line for each step and each image, with sizes as height×width and places as
/// `[x, y]`. Cameras, poses and lists have no line, since they follow their image. Two plans are
/// equal if the same steps drew the same numbers, and do the same to images of the same sizes. One
/// in which a function of yours changes pixels equals no other.
///
/// ```
/// use candle_multitask::MultiTaskReader;
///
/// let reader = MultiTaskReader::open("data/scene")?.split("train")?;
/// let plan = |seed| reader.batch(["train/0"], seed)?.plan(0);
/// println!("{}", plan(1)?);
/// assert_eq!(plan(1)?, plan(1)?);
/// assert_ne!(plan(1)?, plan(2)?);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    steps: Vec<StepLine>,
    images: Vec<ImageLine>,
}

#[derive(Clone, Debug, PartialEq)]
struct StepLine {
    /// Such as `2`, or `2.1` for the first choice of a `one_of`.
    number: String,
    name: String,
    params: Value,
    /// Who got this draw, unless the step gives all its tasks and frames the same one.
    inputs: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
struct ImageLine {
    name: String,
    placement: Placement,
    lens: Option<Box<LensMap>>,
    moves: Vec<Move>,
    ops: Vec<ValueOp>,
}

impl Plan {
    /// `inputs` has the name of each input that was planned, and its record if it is an image.
    pub(crate) fn new(
        pipeline: &Pipeline,
        steps: &[DrawnStep],
        inputs: &[(String, Option<&PlannedImage>)],
    ) -> Self {
        let step_line = |drawn: &DrawnStep| {
            let step = pipeline.steps_along(&drawn.path)[drawn.path.len() - 1];
            let is_for_all = step.paired
                && !step.per_frame
                && step.keys.is_none()
                && step.frames.is_none()
                && steps.iter().filter(|it| it.path == drawn.path).count() == 1;
            let names = drawn.inputs.iter().map(|&index| inputs[index].0.clone());
            let numbers: Vec<_> = drawn.path.iter().map(|it| (it + 1).to_string()).collect();
            StepLine {
                number: numbers.join("."),
                name: step.name().to_owned(),
                params: drawn.params.to_json(),
                inputs: (!is_for_all).then(|| names.collect()),
            }
        };
        let image_line = |(name, image): &(String, Option<&PlannedImage>)| {
            image.map(|image| ImageLine {
                name: name.clone(),
                placement: image.placement,
                lens: image.lens.clone(),
                moves: image.moves.clone(),
                ops: image.ops.clone(),
            })
        };
        Self {
            steps: steps.iter().map(step_line).collect(),
            images: inputs.iter().filter_map(image_line).collect(),
        }
    }

    /// The name of each step that ran, with what it drew, or with `null` if it has no [`Params`].
    ///
    /// A step that draws for each task or frame comes once for each draw. `normalize` and
    /// `permute` are the same for all samples, and are left out.
    pub fn steps(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.steps.iter().map(|step| (&*step.name, &step.params))
    }

    /// The lines that it prints. A name in one may have line breaks of its own.
    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        let steps = self.steps.iter().map(StepLine::to_string);
        steps.chain(self.images.iter().map(ImageLine::to_string))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&joined(self.lines(), "\n"))
    }
}

impl fmt::Display for StepLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {} ({})", self.number, self.name)?;
        if let Some(inputs) = &self.inputs {
            write!(f, " for {}", inputs.join(", "))?;
        }
        match in_words(&self.params) {
            params if params.is_empty() => Ok(()),
            params => write!(f, ": {params}"),
        }
    }
}

impl fmt::Display for ImageLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.placement.stored_size)?;
        if self.lens.is_some() {
            f.write_str(", undistort")?;
        }
        for next in &self.moves {
            write!(f, ", {next}")?;
        }
        if !self.ops.is_empty() {
            write!(f, "; {}", joined(&self.ops, ", "))?;
        }
        Ok(())
    }
}

/// Parameters without the quotes and braces of JSON, and with three decimals.
fn in_words(params: &Value) -> String {
    match params {
        Value::Null => String::new(),
        Value::Number(number) if number.is_f64() => {
            format!("{:.3}", number.as_f64().unwrap_or(f64::NAN))
        }
        Value::Array(items) => format!("[{}]", joined(items.iter().map(in_words), ", ")),
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            joined(
                given.map(|(key, value)| format!("{key} {}", in_words(value))),
                ", ",
            )
        }
        other => other.to_string(),
    }
}

fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(separator)
}

impl PlannedImage {
    /// What the same steps do to an image of its view that has another `downscale`.
    pub(super) fn at_downscale(&self, downscale: usize) -> Self {
        let (from, to) = (downscale, self.downscale);
        let mut other = Self {
            downscale,
            ..self.clone()
        };
        if from != to {
            let Placement {
                stored_size, warp, ..
            } = &mut other.placement;
            let size = std::mem::replace(stored_size, stored_size.rescaled(from, to));
            *warp = warp.map(|it| it.rescaled(from, to));
            if let Some(lens) = &mut other.lens {
                lens.camera = lens.camera.resized(size, *stored_size);
            }
            other.moves = self.moves.iter().map(|it| it.rescaled(from, to)).collect();
        }
        other
    }

    pub(crate) fn delivered_size(&self) -> Size {
        self.moves
            .last()
            .map_or(self.placement.stored_size, |last| last.to)
    }
}
