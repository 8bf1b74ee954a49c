//! The steps that run together, and which further steps can join them.

use std::ops::Range;
use std::sync::Arc;

use super::band::Band;
use super::changes::{Changes, PixelRun};
use super::interpolation::Interpolation;
use super::separable::Separable;
use super::warp::{self, Mapping};
use crate::error::Result;
use crate::geometry::{Direction, Point, Size, Warp};

/// Crops, flips, padding, warps, at most one blending resize, and changes of single pixels.
///
/// The source is sampled once for all of them.
#[derive(Clone)]
pub(crate) struct Pass {
    mapping: Mapping,
    /// The same steps in a form that runs faster, as long as none of them is a warp.
    separable: Option<Separable>,
    /// The interpolation of each resize that changed the size.
    resizes: Vec<Interpolation>,
    changes: Changes,
    /// Whether pixels without data stay out of the blend.
    has_holes: bool,
}

impl Pass {
    /// A pass that leaves an image of this size as it is.
    pub fn new(size: Size) -> Self {
        Self {
            mapping: Mapping::new(size),
            separable: Some(Separable::new(size)),
            resizes: Vec::new(),
            changes: Changes::default(),
            has_holes: false,
        }
    }

    /// The size of the result.
    pub fn size(&self) -> Size {
        self.mapping.size()
    }

    pub fn blends(&self) -> bool {
        self.mapping.blends()
    }

    pub fn is_padded(&self) -> bool {
        match &self.separable {
            Some(separable) => separable.is_padded(),
            None => self.mapping.is_padded(),
        }
    }

    /// Whether it changes single pixels, besides moving and blending them.
    pub fn changes_pixels(&self) -> bool {
        self.changes.has_any_before_blend() || self.changes.has_any_after_blend()
    }

    pub fn crop(&mut self, corner: Point, size: Size) {
        if let Some(separable) = &mut self.separable {
            separable.crop(corner, size);
        }
        self.changes.crop(corner);
        self.mapping.crop(corner, size);
    }

    pub fn pad(&mut self, size: Size) {
        if let Some(separable) = &mut self.separable {
            separable.pad(size);
        }
        self.mapping.pad(size);
    }

    pub fn flip(&mut self, direction: Direction) {
        if let Some(separable) = &mut self.separable {
            separable.flip(direction);
        }
        self.changes.flip(direction, self.size());
        self.mapping.flip(direction);
    }

    /// Whether a resize can still join this pass.
    pub fn can_resize(&self, interpolation: Interpolation) -> bool {
        if self.changes.depend_on_place() {
            return false;
        }
        if let Some(separable) = &self.separable {
            return separable.can_resize(interpolation);
        }
        match interpolation {
            Interpolation::Nearest => true,
            // Shrinking and then enlarging is meant to lose detail, so the two must not cancel.
            Interpolation::Linear => self.resizes.is_empty() && !self.changes_blended_pixels(),
            _ => false,
        }
    }

    /// With `has_holes`, pixels without data stay out of the blend.
    pub fn resize(&mut self, size: Size, interpolation: Interpolation, has_holes: bool) {
        if size == self.size() {
            return;
        }
        if let Some(separable) = &mut self.separable {
            separable.resize(size, interpolation);
        }
        self.resizes.push(interpolation);
        self.mapping.resize(size, interpolation);
        self.prepare_blend(interpolation, has_holes);
    }

    /// Whether a warp can still join this pass.
    pub fn can_warp(&self, interpolation: Interpolation) -> bool {
        let resizes_can_join = match self.resizes[..] {
            [] => true,
            [only] => warp::can_sample(only),
            _ => self.separable.is_none(),
        };
        warp::can_sample(interpolation)
            && resizes_can_join
            && !self.changes.depend_on_place()
            && !self.changes_blended_pixels()
    }

    /// Moves the pixels by a regular `warp`, into an image of `size`.
    ///
    /// With `has_holes`, pixels without data stay out of the blend.
    pub fn warp(&mut self, warp: &Warp, size: Size, interpolation: Interpolation, has_holes: bool) {
        self.separable = None;
        self.mapping.warp(warp, size, interpolation);
        self.prepare_blend(interpolation, has_holes);
    }

    /// Follows a step that samples with `interpolation`, and so may have made the pass blend.
    fn prepare_blend(&mut self, interpolation: Interpolation, has_holes: bool) {
        if interpolation != Interpolation::Nearest && self.blends() {
            self.has_holes |= has_holes;
            self.changes.move_before_blend();
        }
    }

    fn changes_blended_pixels(&self) -> bool {
        self.blends() && self.changes.has_any_after_blend()
    }

    pub fn change_pixels(&mut self, change: impl Fn(&mut [f32]) + Send + Sync + 'static) {
        self.changes.push(Arc::new(change));
    }

    /// Adds a change that is told where its pixels lie in the image as it stands now.
    pub fn change_pixels_at(
        &mut self,
        change: impl Fn(&mut [f32], PixelRun) + Send + Sync + 'static,
    ) {
        self.changes.push_at(Arc::new(change));
    }

    /// The rows of the source to read. There is always one, even if the result is all padding.
    pub fn source_rows(&self) -> Range<usize> {
        match &self.separable {
            Some(separable) => separable.source_rows(),
            None => self.mapping.source_area().rows,
        }
    }

    /// The stored bytes of each row of the result, if the pass only chooses rows and crops them.
    pub fn stored_rows<'a>(
        &self,
        source: &'a Band,
    ) -> Option<impl Iterator<Item = &'a [u8]> + use<'a>> {
        if self.changes_pixels() {
            return None;
        }
        self.separable.as_ref()?.stored_rows(source)
    }

    /// Gives `emit` each row of the result, channels last, with NaN for padding.
    pub fn numbers(&self, source: &Band, emit: impl FnMut(&mut [f32])) -> Result<()> {
        match &self.separable {
            Some(separable) => separable.numbers(source, &self.changes, self.has_holes, emit),
            None => warp::numbers(&self.mapping, source, &self.changes, self.has_holes, emit),
        }
    }

    /// Gives `emit` each row of the result, with padding ignored.
    pub fn labels(&self, source: &Band, emit: impl FnMut(&mut [u32])) -> Result<()> {
        match &self.separable {
            Some(separable) => separable.labels(source, emit),
            None => warp::labels(&self.mapping, source, emit),
        }
    }
}
