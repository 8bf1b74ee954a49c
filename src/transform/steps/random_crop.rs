//! The step `random_crop`.

use serde::Serialize;

use super::crop::last_corner;
use super::{HasSize, Size};
use crate::error::{Error, Result};
use crate::geometry::{self, Point};
use crate::io::keys::Keys;
use crate::task::Representation;
use crate::task::values::{IGNORED, Values};
use crate::transform::{Canvas, Motion, Params, Random, Step, StepInputs, Transform};

/// How often a crop is drawn at most. The last draw is kept, whatever it shows.
const MOST_DRAWS: usize = 10;

/// Keeps a random part. Every offset is equally likely, and too small an image is an error.
///
/// ```
/// use candle_multitask::transform::RandomCrop;
///
/// let step = RandomCrop::new([512, 1024]).max_class_share(0.75, "semantic");
/// ```
#[derive(Clone, Debug)]
pub struct RandomCrop {
    size: Size,
    limit: Option<ClassLimit>,
}

/// How much of a crop one class of a task may take.
#[derive(Clone, Debug)]
struct ClassLimit {
    share: f64,
    task: String,
}

impl RandomCrop {
    /// A crop of this size.
    pub fn new(size: impl Into<Size>) -> Self {
        Self {
            size: size.into(),
            limit: None,
        }
    }

    /// Draws up to ten times, until no class of the label task `by` has more than `share` of the
    /// pixels that are not ignored. A crop in which all are ignored is drawn again too.
    #[must_use]
    pub fn max_class_share(self, share: f64, by: impl Into<String>) -> Self {
        let task = by.into();
        Self {
            limit: Some(ClassLimit { share, task }),
            ..self
        }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        let step = Self::new(Size::required(keys)?);
        let share = keys.optional("max_class_share")?;
        let by = keys.optional::<String>("by")?;
        match (share, by) {
            (Some(share), Some(by)) => Ok(step.max_class_share(share, by).into()),
            (None, None) => Ok(step.into()),
            _ => Err(Error::config("\"max_class_share\" and \"by\" go together")
                .with_help("give both, with the name of a label task as \"by\"")),
        }
    }

    fn draw_corner(&self, image: [usize; 2], grid: usize, random: &mut Random) -> Point {
        let last = last_corner(image, self.size);
        let x = random.below(last.x / grid + 1) * grid;
        let y = random.below(last.y / grid + 1) * grid;
        Point { x, y }
    }

    /// Uses up the draws whose crop of `labels` is over the limit. A view of another size skips
    /// the same ones.
    fn skip_poor_draws(
        &self,
        labels: &Values,
        limit: &ClassLimit,
        inputs: &StepInputs<'_>,
        random: &mut Random,
    ) -> Result<()> {
        let own = geometry::Size::from(labels.size()?);
        let (width, factor) = (own.width, inputs.downscale_of(&limit.task));
        let size = geometry::Size::from(self.size.sides()).rescaled(factor, 1);
        let labels = labels.to_labels()?;
        for _ in 1..MOST_DRAWS {
            let mut after_draw = random.clone();
            let image = own.rescaled(1, factor).into();
            let Point { x, y } = self.draw_corner(image, inputs.grid, &mut after_draw);
            let corner = Point {
                x: x / factor,
                y: y / factor,
            };
            // A crop that does not fit is refused when it is made.
            if !size.fits_at(corner, own) {
                break;
            }
            let rows = labels.chunks_exact(width).skip(corner.y).take(size.height);
            let counts = count_classes(rows.map(|row| &row[corner.x..][..size.width]));
            if is_mixed(&counts, limit.share) {
                break;
            }
            *random = after_draw;
        }
        Ok(())
    }
}

/// The number of pixels of each class.
fn count_classes<'a>(rows: impl Iterator<Item = &'a [u32]>) -> Vec<usize> {
    let mut counts = Vec::new();
    for row in rows {
        // Labels come in long runs, and adding to one count for each pixel would be slower.
        for run in row.chunk_by(PartialEq::eq).filter(|run| run[0] != IGNORED) {
            let class = run[0] as usize;
            if class >= counts.len() {
                counts.resize(class + 1, 0);
            }
            counts[class] += run.len();
        }
    }
    counts
}

/// Whether there are labels, and no class has more than `share` of them.
fn is_mixed(counts: &[usize], share: f64) -> bool {
    let Some(&largest) = counts.iter().max() else {
        return false;
    };
    let total: usize = counts.iter().sum();
    largest as f64 / total as f64 <= share
}

#[derive(Serialize)]
struct CropParams {
    x: usize,
    y: usize,
}

impl HasSize for RandomCrop {
    fn size_mut(&mut self) -> Option<&mut Size> {
        Some(&mut self.size)
    }
}

impl Transform for RandomCrop {
    fn name(&self) -> &str {
        "random_crop"
    }

    fn motion(&self) -> Motion {
        Motion::AlongRows
    }

    fn can_pad(&self) -> bool {
        false
    }

    fn reads(&self) -> &[String] {
        match &self.limit {
            Some(limit) => std::slice::from_ref(&limit.task),
            None => &[],
        }
    }

    fn validate_read(&self, task: &dyn Representation) -> Result<()> {
        if task.classes().is_some() && task.geometry().is_image() {
            return Ok(());
        }
        let cause = format!(
            "\"by\" names {:?}, which has no classes for its pixels",
            task.name()
        );
        Err(Error::config(cause).with_help("name a label task"))
    }

    fn validate(&self) -> Result<()> {
        self.size.validate()?;
        if let Some(ClassLimit { share, .. }) = self.limit
            && !(0.0 < share && share <= 1.0)
        {
            let cause = format!("\"max_class_share\" cannot be {share}");
            return Err(Error::config(cause).with_help("give a share above 0 and up to 1"));
        }
        Ok(())
    }

    fn make_params(&self, inputs: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        if let Some(limit) = &self.limit
            && let Some(labels) = inputs.values_of(&limit.task)
        {
            self.skip_poor_draws(labels, limit, inputs, random)?;
        }
        let Point { x, y } = self.draw_corner(inputs.size(), inputs.grid, random);
        Ok(Params::new(CropParams { x, y }))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let &CropParams { x, y } = params.get()?;
        canvas.crop([x, y], self.size.sides())
    }
}
