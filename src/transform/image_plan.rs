//! The work that has been planned on one image's pixels.

use std::borrow::Cow;

use super::following::PendingMoves;
use super::kernel::{Band, Gaussian, Interpolation, Pass, PixelOp};
use super::plan::ValueOp;
use super::{UnreadImage, check_has_signs};
use crate::array::{Area, Dtype};
use crate::error::{Error, Result};
use crate::geometry::{Direction, LensMap, Point, Size, Warp};
use crate::task::values::{ColorRange, Values};
use crate::task::{Follows, Geometry, Scaling, Space, Task};

/// The image before any step.
pub(super) enum Original<'a> {
    Unread(Box<dyn UnreadImage + 'a>),
    Values(Values),
}

pub(super) struct ImagePlan<'a> {
    task: &'a Task,
    geometry: Geometry,
    original: Original<'a>,
    color_range: Option<ColorRange>,
    /// What the pass starts from, if a step has had it read, or computed by earlier passes.
    source: Option<Band>,
    /// Applied in f64 while the pass reads its source.
    scaling_on_read: Option<Scaling>,
    pass: Pass,
    /// All that is done to the values, by this pass and by earlier ones.
    ops: Vec<ValueOp>,
    /// The moves that the values have not followed yet.
    pub pending: PendingMoves,
    /// The moves that the kind's own hook has not been given yet.
    pending_for_hook: Warp,
    /// Whether the dataset has a pose, whose world a flip mirrors.
    has_pose: bool,
    /// How the result of the pass differs from true values. A user's step after `normalize` sees
    /// scaled values, and a built-in one after that needs true values again.
    scaled_by: Option<Scaling>,
    was_padded: bool,
    /// Whether the present pass has a warp.
    has_warp: bool,
    /// Whether the values differ from the stored ones in more than place and sign.
    is_altered: bool,
    /// Whether `"draft": true` would have made a resize faster.
    pub forgoes_draft: bool,
}

/// An image's plan once no step is left.
pub(super) struct FinalPass {
    /// The source of the pass, unless that is still to be read.
    pub source: Option<Band>,
    pub scaling_on_read: Option<Scaling>,
    pub pass: Pass,
    pub ops: Vec<ValueOp>,
    pub scaled_by: Option<Scaling>,
    pub was_padded: bool,
    pub is_altered: bool,
}

impl<'a> ImagePlan<'a> {
    pub fn new(task: &'a Task, original: Original<'a>, size: Size, has_pose: bool) -> Self {
        Self {
            task,
            geometry: task.geometry(),
            original,
            color_range: None,
            source: None,
            scaling_on_read: None,
            pass: Pass::new(size),
            ops: Vec::new(),
            pending: PendingMoves::NONE,
            pending_for_hook: Warp::IDENTITY,
            has_pose,
            scaled_by: None,
            was_padded: false,
            has_warp: false,
            is_altered: false,
            forgoes_draft: false,
        }
    }

    pub fn crop(&mut self, corner: Point, size: Size) {
        self.pass.crop(corner, size);
    }

    pub fn pad(&mut self, size: Size) {
        self.pass.pad(size);
        self.was_padded |= self.pass.is_padded();
    }

    pub fn flip(&mut self, direction: Direction) {
        self.pass.flip(direction);
    }

    pub fn resize(&mut self, size: Size, interpolation: Interpolation) -> Result<()> {
        // Labels could join any resize to a warp, but their padding would then differ from that of
        // the images, which cannot.
        if self.has_warp && !interpolation.suits_warps() && size != self.pass.size() {
            self.start_another_pass()?;
        }
        let interpolation = if self.is_never_blended() || size == self.pass.size() {
            Interpolation::Nearest
        } else {
            interpolation
        };
        // Directions are blended at the unit length that an earlier resize has given them.
        if self.geometry.is_unit_length() && self.pending.is_resampled && !self.pass.blends() {
            self.catch_up();
        }
        if !self.pass.can_resize(interpolation) {
            self.start_another_pass()?;
        }
        self.pass.resize(size, interpolation, self.has_holes());
        self.is_altered |= self.pass.blends();
        self.pending.is_resampled = true;
        Ok(())
    }

    /// The same, from a draft if that is `allowed` and the file can give one.
    pub fn resize_or_draft(
        &mut self,
        size: Size,
        interpolation: Interpolation,
        allowed: bool,
    ) -> Result<()> {
        // Averaging first would change the order of the steps.
        let is_untouched = !self.pass.blends() && !self.pass.changes_pixels();
        self.resize(size, interpolation)?;
        let can_draft = is_untouched
            && self.source.is_none()
            && self.pass.largest_draft() > 1
            && matches!(&self.original, Original::Unread(image) if image.can_draft());
        if can_draft && allowed {
            self.pass.start_from_draft();
        }
        self.forgoes_draft |= can_draft && !allowed;
        Ok(())
    }

    /// It must come before any other step.
    pub fn undistort(&mut self, lens: LensMap) {
        let interpolation = self.allowed(Interpolation::Linear);
        self.pass.undistort(lens, interpolation, self.has_holes());
        self.note_warp();
    }

    /// See [`Move::is_open`](super::moves::Move::is_open).
    pub fn warp(
        &mut self,
        warp: &Warp,
        size: Size,
        interpolation: Interpolation,
        is_open: bool,
    ) -> Result<()> {
        let interpolation = self.allowed(interpolation);
        if !self.pass.can_warp(interpolation) {
            self.start_another_pass()?;
        }
        // Only the first pass has the lens.
        if is_open && self.source.is_none() {
            self.pass.open_frame();
        }
        self.pass.warp(warp, size, interpolation, self.has_holes());
        self.note_warp();
        Ok(())
    }

    fn note_warp(&mut self) {
        self.has_warp = true;
        self.was_padded |= self.pass.is_padded();
        self.is_altered |= self.pass.blends();
        self.pending.is_resampled = true;
    }

    fn allowed(&self, wanted: Interpolation) -> Interpolation {
        if self.is_never_blended() {
            Interpolation::Nearest
        } else {
            wanted
        }
    }

    fn is_never_blended(&self) -> bool {
        self.geometry.is_nearest() || self.task.is_classification()
    }

    fn has_holes(&self) -> bool {
        self.geometry.has_holes() || self.was_padded
    }

    fn start_another_pass(&mut self) -> Result<()> {
        self.catch_up();
        self.keep_precision();
        self.run()?;
        Ok(())
    }

    /// Lets the values follow the moves so far, inside the pass.
    fn catch_up(&mut self) {
        let pending = std::mem::replace(&mut self.pending, PendingMoves::NONE);
        if pending == PendingMoves::NONE {
            return;
        }
        self.pending_for_hook = self.pending_for_hook.then(&pending.warp);
        for op in pending.operations(self.task, self.has_pose) {
            self.scale_to(None);
            self.push(op);
        }
    }

    fn push(&mut self, op: PixelOp) {
        self.is_altered |= !op.only_negates();
        self.ops.push(ValueOp::Pixels(op.clone()));
        self.pass.push(op);
    }

    /// As [`catch_up`](Self::catch_up), and also through the kind's hook, which needs whole values.
    fn catch_up_fully(&mut self) -> Result<()> {
        self.catch_up();
        let warp = std::mem::replace(&mut self.pending_for_hook, Warp::IDENTITY);
        if self.geometry.follows() != Follows::Hook || warp == Warp::IDENTITY {
            return Ok(());
        }
        self.scale_to(None);
        let followed = self.task.representation().follow_warp(self.run()?, &warp)?;
        let followed = self.task.decoder().conform(followed)?;
        let size = self.pass.size();
        if followed.image_size()? != size {
            let cause = format!(
                "`follow_warp` gave the size {}, not {size}",
                followed.image_size()?
            );
            return Err(Error::shape(cause).with_help("let it change only the values"));
        }
        self.replace(followed, size);
        Ok(())
    }

    /// Adds an operation that sees the values as `scaling` gives them, or true values without one.
    pub fn apply(&mut self, scaling: Option<&Scaling>, op: PixelOp) {
        self.catch_up();
        self.scale_to(scaling);
        self.push(op);
    }

    /// Runs the plan so far, and goes on from its blurred true values.
    pub fn blur(&mut self, sigma: f64) -> Result<()> {
        let blurred = Gaussian::new(sigma).blur(&self.values(None)?)?;
        self.start_from(self.task.decoder().conform(blurred)?, self.pass.size());
        self.ops.push(ValueOp::Blur { sigma });
        Ok(())
    }

    /// The mean brightness of the true colours so far. Padding does not count.
    pub fn mean_grey(&mut self) -> Result<f32> {
        self.catch_up_fully()?;
        self.scale_to(None);
        let source = self.checked_source()?;
        let mean = self.pass.mean_grey(&source)?;
        self.source = Some(source);
        self.scaling_on_read = None;
        self.has_warp = false;
        self.is_altered = true;
        Ok(mean)
    }

    /// From here on, the pass holds the values as `wanted` gives them, or true values without it.
    fn scale_to(&mut self, wanted: Option<&Scaling>) {
        let Some(change) = Scaling::between(self.scaled_by.as_ref(), wanted) else {
            return;
        };
        if self.can_scale_on_read() && change.part_in_f64().is_some() {
            self.ops
                .push(ValueOp::Pixels(PixelOp::Scale(change.clone())));
            self.scaling_on_read = Some(change);
        } else {
            self.push(PixelOp::Scale(change));
        }
        self.scaled_by = wanted.cloned();
        self.is_altered = true;
    }

    /// Scaling can be moved ahead of crops, flips and blends, but not of changes to pixels.
    fn can_scale_on_read(&self) -> bool {
        self.scaled_by.is_none() && !self.pass.changes_pixels() && !self.geometry.is_unit_length()
    }

    /// Normalizes first, in f64, if rounding the values to f32 would spoil their normalization.
    fn keep_precision(&mut self) {
        // A task that is only read by a step has no statistics, and is never normalized.
        if let Ok(Some(scaling)) = self.task.normalizer().scaling()
            && let Some(first) = scaling.part_in_f64()
            && self.task.space() == Space::Linear
            && self.can_scale_on_read()
        {
            self.scale_to(Some(&first));
        }
    }

    /// Where black and white lie in the original image.
    pub fn color_range(&mut self) -> Result<ColorRange> {
        let range = match (self.color_range, &self.original) {
            (Some(known), _) => known,
            (None, Original::Values(values)) => values.color_range()?,
            (None, Original::Unread(image)) => match image.color_range() {
                Some(range) => range,
                None => {
                    let Size { height, width } = image.size();
                    image
                        .read(Area::whole(height, width).into())?
                        .values
                        .color_range()?
                }
            },
        };
        self.color_range = Some(range);
        Ok(range)
    }

    /// A given white does not bound the values.
    fn fits_bytes(&mut self) -> Result<bool> {
        let is_bounded = self.task.spec().white.is_none() || self.stored_dtype() == Some(Dtype::U8);
        Ok(is_bounded && self.color_range()? == ColorRange::BYTES)
    }

    /// The dtype of the image before any step, if that is known.
    pub fn stored_dtype(&self) -> Option<Dtype> {
        match &self.original {
            Original::Values(values) => Some(values.stored().dtype()),
            Original::Unread(image) => image.dtype(),
        }
    }

    /// The image so far, as `scaling` gives it, or in true values without one.
    pub fn values(&mut self, scaling: Option<&Scaling>) -> Result<Values> {
        self.catch_up_fully()?;
        self.scale_to(scaling);
        self.run()
    }

    /// Goes on from what a user's function has made of the last [`values`](Self::values).
    pub fn replace(&mut self, values: Values, size: Size) {
        self.ops.push(ValueOp::Function);
        self.start_from(values, size);
    }

    fn start_from(&mut self, values: Values, size: Size) {
        self.source = Some(Band::whole(values));
        self.pass = Pass::new(size);
        self.has_warp = false;
        self.is_altered = true;
    }

    /// The source of a pass that is about to run, if its result is within the limits.
    fn checked_source(&self) -> Result<Band> {
        let source = match (&self.source, &self.original) {
            (Some(source), _) => source.clone(),
            (None, Original::Values(values)) => Band::whole(values.clone()),
            (None, Original::Unread(image)) => image.read(self.pass.request())?,
        };
        check_has_signs(self.task, &source)?;
        let Size { height, width } = self.pass.size();
        let shape = [height, width, source.values.channels()];
        let limits = self.task.decoder().limits();
        limits.array_size(&shape, size_of::<f32>())?;
        Ok(scaled_on_read(&source, self.scaling_on_read.as_ref()).into_owned())
    }

    /// Runs the pass, and starts a new one on its result.
    fn run(&mut self) -> Result<Values> {
        let source = self.checked_source()?;
        let size = self.pass.size();
        let shape = [size.height, size.width, source.values.channels()];
        let values = if source.values.are_labels() {
            Values::new(self.pass.all_labels(&source)?, &shape[..2])?
        } else {
            Values::new(self.pass.all_numbers(&source)?, shape)?
        };
        let values = self.task.decoder().conform(values)?;
        self.scaling_on_read = None;
        self.start_from(values.clone(), size);
        Ok(values)
    }

    pub fn finish(mut self) -> Result<FinalPass> {
        self.catch_up_fully()?;
        let space = self.task.space();
        if space != Space::Linear {
            self.apply(None, PixelOp::ToSpace(space));
        }
        if self.task.dtype() != Dtype::U8 {
            self.keep_precision();
        } else if self.fits_bytes()? {
            self.scale_to(None);
        } else {
            return Err(
                Error::config("its colours do not run from 0 to 255, as those of u8 do").with_help(
                    "bring them there with \"scale\", which is 1 / 257 for 16 bits, \
                                and no \"white\", or remove \"dtype\": \"u8\"",
                ),
            );
        }
        let original = match self.original {
            Original::Values(values) => Some(Band::whole(values)),
            Original::Unread(_) => None,
        };
        Ok(FinalPass {
            source: self.source.or(original),
            scaling_on_read: self.scaling_on_read,
            pass: self.pass,
            ops: self.ops,
            scaled_by: self.scaled_by,
            was_padded: self.was_padded,
            is_altered: self.is_altered,
        })
    }
}

/// The same rows, to be scaled while they are read.
pub(super) fn scaled_on_read<'a>(source: &'a Band, scaling: Option<&Scaling>) -> Cow<'a, Band> {
    match scaling {
        None => Cow::Borrowed(source),
        Some(scaling) => Cow::Owned(Band {
            values: source.values.clone().scaled(scaling),
            ..*source
        }),
    }
}
