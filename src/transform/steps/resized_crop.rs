//! The step `random_resized_crop`.

use serde::Serialize;

use super::resize::with_antialias;
use super::{HasSize, Size, range};
use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::{
    Canvas, Interpolation, Motion, Params, Random, Step, StepInputs, Transform,
};

/// How often a part is drawn before the middle of the image is taken.
const MOST_DRAWS: usize = 10;

/// Keeps a part of a random area and shape, and resizes it, as torchvision's `RandomResizedCrop`.
///
/// If ten draws give no part that fits, it keeps the largest middle part of an allowed shape.
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomResizedCrop {
    size: Size,
    area: [f64; 2],
    ratio: [f64; 2],
    interpolation: Interpolation,
    antialias: bool,
    draft: bool,
}

impl RandomResizedCrop {
    /// Parts that are resized to this size.
    pub fn new(size: impl Into<Size>) -> Self {
        Self {
            size: size.into(),
            area: [0.08, 1.0],
            ratio: [3.0 / 4.0, 4.0 / 3.0],
            interpolation: Interpolation::Linear,
            antialias: false,
            draft: false,
        }
    }

    /// The `[low, high]` of the part's share of the image. Default: 0.08 to 1.
    pub fn area(self, area: [f64; 2]) -> Self {
        Self { area, ..self }
    }

    /// The `[low, high]` of the part's width over its height. Default: 3/4 to 4/3.
    pub fn ratio(self, ratio: [f64; 2]) -> Self {
        Self { ratio, ..self }
    }

    /// How pixels blend. Labels always take the nearest.
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self {
            interpolation,
            ..self
        }
    }

    /// As [`Resize::antialias`](super::Resize::antialias). It is off by default, whereas
    /// torchvision's is on.
    pub fn antialias(self, antialias: bool) -> Self {
        Self { antialias, ..self }
    }

    /// As [`Resize::draft`](super::Resize::draft).
    pub fn draft(self, draft: bool) -> Self {
        Self { draft, ..self }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        let default = Self::new(Size::required(keys)?);
        let step = Self {
            area: keys.optional("area")?.unwrap_or(default.area),
            ratio: keys.optional("ratio")?.unwrap_or(default.ratio),
            interpolation: keys.optional("interpolation")?.unwrap_or_default(),
            antialias: keys.optional("antialias")?.unwrap_or(false),
            draft: keys.optional("draft")?.unwrap_or(false),
            ..default
        };
        Ok(step.into())
    }

    /// The size of a random part, if one of the draws fits the image.
    fn draw_part(&self, image: [usize; 2], random: &mut Random) -> Option<[usize; 2]> {
        let [height, width] = image;
        for _ in 0..MOST_DRAWS {
            let area = height as f64 * width as f64 * range::draw(random, self.area);
            let ratio = range::draw_by_logarithm(random, self.ratio);
            let part_height = rounded((area / ratio).sqrt());
            let part_width = rounded((area * ratio).sqrt());
            if (1..=height).contains(&part_height) && (1..=width).contains(&part_width) {
                return Some([part_height, part_width]);
            }
        }
        None
    }

    /// The size of the largest part that has an allowed shape.
    fn largest_part(&self, [height, width]: [usize; 2]) -> [usize; 2] {
        let [narrowest, widest] = self.ratio;
        let part_height = rounded(width as f64 / narrowest).clamp(1, height);
        let part_width = rounded(height as f64 * widest).clamp(1, width);
        [part_height, part_width]
    }
}

/// Halves go to the even side, as in Python.
fn rounded(side: f64) -> usize {
    side.round_ties_even() as usize
}

#[derive(Serialize)]
struct PartParams {
    x: usize,
    y: usize,
    size: [usize; 2],
}

impl HasSize for RandomResizedCrop {
    fn size_mut(&mut self) -> Option<&mut Size> {
        Some(&mut self.size)
    }
}

impl Transform for RandomResizedCrop {
    fn name(&self) -> &str {
        "random_resized_crop"
    }

    fn motion(&self) -> Motion {
        Motion::AlongRows
    }

    fn can_pad(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<()> {
        self.size.validate()?;
        let help = "give shares of the image, above 0 and up to 1";
        range::check("area", self.area, |area| 0.0 < area && area <= 1.0, help)?;
        range::check_factors("ratio", self.ratio)?;
        with_antialias(self.interpolation, self.antialias)?;
        Ok(())
    }

    fn make_params(&self, inputs: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        // In blocks of the grid, so that an image with a `downscale` has the same part.
        let image @ [height, width] = inputs.size().map(|side| (side / inputs.grid).max(1));
        let (size, x, y);
        if let Some(part) = self.draw_part(image, random) {
            size = part;
            x = random.below(width - size[1] + 1);
            y = random.below(height - size[0] + 1);
        } else {
            size = self.largest_part(image);
            x = (width - size[1]) / 2;
            y = (height - size[0]) / 2;
        }
        let [[x, y], size] = [[x, y], size].map(|pair| pair.map(|it| it * inputs.grid));
        Ok(Params::new(PartParams { x, y, size }))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let &PartParams { x, y, size } = params.get()?;
        canvas.crop([x, y], size)?;
        let interpolation = with_antialias(self.interpolation, self.antialias)?;
        canvas.resize_or_draft(self.size.sides(), interpolation, self.draft)
    }
}
