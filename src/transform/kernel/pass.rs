//! The steps that run together, and which further steps can join them.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::Band;
use super::color::MeanGrey;
use super::interpolation::Interpolation;
use super::pixel_ops::{PixelOp, PixelOps};
use super::planes::{self, EmitPlanes, PlanarRow, Planes, are_color_bytes};
use super::separable::Separable;
use super::warp::{self, Mapping};
use crate::array::{Area, Array, Dtype, PartRequest};
use crate::error::Result;
use crate::geometry::runs::Runs;
use crate::geometry::{Direction, LensMap, Point, Size, Warp};
use crate::runtime::memory::{Row, Scratch, zeroed};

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
    ops: PixelOps,
    /// Whether pixels without data stay out of the blend.
    has_holes: bool,
    /// Whether some step has cropped, flipped, padded, resized or warped.
    moves_pixels: bool,
    /// What lies between the source and these steps, if a step has asked for the mean.
    earlier: Option<Arc<Measured>>,
}

impl Pass {
    /// A pass that leaves an image of this size as it is.
    pub fn new(size: Size) -> Self {
        Self {
            mapping: Mapping::new(size),
            separable: Some(Separable::new(size)),
            resizes: Vec::new(),
            ops: PixelOps::default(),
            has_holes: false,
            moves_pixels: false,
            earlier: None,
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
        self.ops.has_any_before_blend() || self.ops.has_any_after_blend() || self.follows_another()
    }

    /// Whether it starts from the f32 result of an earlier pass over the source.
    pub fn follows_another(&self) -> bool {
        self.earlier.is_some()
    }

    pub fn crop(&mut self, corner: Point, size: Size) {
        self.moves_pixels |= size != self.size();
        if let Some(separable) = &mut self.separable {
            separable.crop(corner, size);
        }
        self.ops.crop(corner);
        self.mapping.crop(corner, size);
    }

    pub fn pad(&mut self, size: Size) {
        self.moves_pixels |= size.at_least(self.size()) != self.size();
        if let Some(separable) = &mut self.separable {
            separable.pad(size);
        }
        self.mapping.pad(size);
    }

    pub fn flip(&mut self, direction: Direction) {
        self.moves_pixels = true;
        if let Some(separable) = &mut self.separable {
            separable.flip(direction);
        }
        self.ops.flip(direction, self.size());
        self.mapping.flip(direction);
    }

    /// Whether a resize can still join this pass.
    pub fn can_resize(&self, interpolation: Interpolation) -> bool {
        if self.ops.depend_on_place() {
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
        self.moves_pixels = true;
        self.resizes.push(interpolation);
        self.mapping.resize(size, interpolation);
        self.prepare_blend(interpolation, has_holes);
    }

    /// Whether a warp can still join this pass.
    pub fn can_warp(&self, interpolation: Interpolation) -> bool {
        let resizes_can_join = match self.resizes[..] {
            [] => true,
            [only] => only.suits_warps(),
            _ => self.separable.is_none(),
        };
        interpolation.suits_warps()
            && resizes_can_join
            && !self.ops.depend_on_place()
            && !self.changes_blended_pixels()
    }

    /// Moves the pixels by a regular `warp`, into an image of `size`.
    ///
    /// With `has_holes`, pixels without data stay out of the blend.
    pub fn warp(&mut self, warp: &Warp, size: Size, interpolation: Interpolation, has_holes: bool) {
        self.moves_pixels = true;
        self.separable = None;
        self.mapping.warp(warp, size, interpolation);
        self.prepare_blend(interpolation, has_holes);
    }

    /// Undoes the lens of the source, before any other step.
    pub fn undistort(&mut self, lens: LensMap, interpolation: Interpolation, has_holes: bool) {
        (self.moves_pixels, self.separable) = (true, None);
        self.mapping.undistort(lens, interpolation);
        self.prepare_blend(interpolation, has_holes);
    }

    /// Shows the result through a lens, after all other steps that move pixels.
    pub fn distort(&mut self, lens: LensMap, interpolation: Interpolation, has_holes: bool) {
        (self.moves_pixels, self.separable) = (true, None);
        self.mapping.distort(lens, interpolation);
        self.prepare_blend(interpolation, has_holes);
    }

    /// Lets the next warp or lens show what lies outside the image as it stands.
    pub fn open_frame(&mut self) {
        self.mapping.open_frame();
    }

    /// Follows a step that samples with `interpolation`, and so may have made the pass blend.
    fn prepare_blend(&mut self, interpolation: Interpolation, has_holes: bool) {
        if interpolation != Interpolation::Nearest && self.blends() {
            self.has_holes |= has_holes;
            self.ops.move_before_blend();
        }
    }

    fn changes_blended_pixels(&self) -> bool {
        self.blends() && self.ops.has_any_after_blend()
    }

    /// Adds an operation. It is told where its pixels lie in the image as that stands now.
    pub fn push(&mut self, op: PixelOp) {
        self.ops.push(op);
    }

    /// The mean brightness of the colours so far. From now on, the pass needs this same `source`.
    ///
    /// Later steps give the bits that they would if the result had been stored in between.
    pub fn mean_grey(&mut self, source: &Band) -> Result<f32> {
        let (measured, mean) = Measured::run(self, source)?;
        // Later steps can simply join a pass that has moved nothing.
        let can_go_on = matches!(measured, Measured::Repeated(_)) && !self.moves_pixels;
        if !can_go_on {
            *self = Self {
                earlier: Some(Arc::new(measured)),
                ..Self::new(self.size())
            };
        }
        Ok(mean)
    }

    /// Whether it takes few operations for each pixel, and calls no function of a user's.
    fn is_cheap_to_repeat(&self, source: &Band) -> bool {
        self.separable.is_some()
            && !self.follows_another()
            && self.resizes.iter().copied().all(Interpolation::suits_warps)
            && self.ops.suit_planes()
            && source.values.are_exact_in_f32()
    }

    /// The source pixels to read. There is always one, even if the result is all padding.
    pub fn source_area(&self) -> Area {
        match &self.separable {
            Some(separable) => separable.source_area(),
            None => self.mapping.source_area(),
        }
    }

    /// The largest factor by which the source of its blending resize could be shrunk first.
    pub fn largest_draft(&self) -> usize {
        self.separable.as_ref().map_or(1, Separable::largest_draft)
    }

    /// Lets that resize start from a source that is so shrunk, unless a warp joins it later.
    pub fn start_from_draft(&mut self) {
        if let Some(separable) = &mut self.separable {
            separable.start_from_draft();
        }
    }

    /// What is to be read for it.
    pub fn request(&self) -> PartRequest {
        PartRequest {
            area: self.source_area(),
            draft: self.separable.as_ref().map_or(1, Separable::draft),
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
    pub fn numbers(&self, source: &Band, mut emit: impl FnMut(&mut [f32])) -> Result<()> {
        let Some(earlier) = &self.earlier else {
            return self.own_numbers(source, &mut emit);
        };
        if self.moves_pixels {
            return self.own_numbers(&earlier.to_band(source)?, &mut emit);
        }
        let mut start = Point { x: 0, y: 0 };
        earlier.numbers(source, |row| {
            self.ops.apply_after_blend(row, start);
            start.y += 1;
            emit(row);
        })
    }

    /// As [`numbers`](Self::numbers), from what any earlier pass has given.
    fn own_numbers(&self, source: &Band, emit: &mut dyn FnMut(&mut [f32])) -> Result<()> {
        match &self.separable {
            Some(separable) => separable.numbers(source, &self.ops, self.has_holes, emit),
            None => warp::numbers(&self.mapping, source, &self.ops, self.has_holes, emit),
        }
    }

    /// As [`numbers`](Self::numbers) for three channels, with each row in planes.
    pub fn planes(&self, source: &Band, emit: EmitPlanes<'_>) -> Result<()> {
        if self.ops.suit_planes() {
            let mut change_and_emit = |mut row: Planes<'_>| {
                self.ops.apply_to_planes(&mut row);
                emit(row);
            };
            if let Some(earlier) = &self.earlier {
                if !self.moves_pixels {
                    return earlier.planes(source, &mut change_and_emit);
                }
            } else if are_color_bytes(&source.values) {
                if let Some(separable) = &self.separable {
                    return separable.planes(source, &mut change_and_emit);
                }
                if self.blends() {
                    return warp::planes(&self.mapping, source, &mut change_and_emit);
                }
            }
        }
        let mut row = PlanarRow::new(self.size().width)?;
        self.numbers(source, |pixels| {
            planes::split(pixels, row.pixels());
            emit(row.pixels());
        })
    }

    /// Gives `emit` each row of the result, with padding ignored.
    pub fn labels(&self, source: &Band, emit: impl FnMut(&mut [u32])) -> Result<()> {
        match &self.separable {
            Some(separable) => separable.labels(source, emit),
            None => warp::labels(&self.mapping, source, emit),
        }
    }

    /// Moves the rows of masks as [`labels`](Self::labels) would move their pixels. It must not
    /// blend.
    pub fn masks(&self, masks: &mut [Runs]) -> Result<()> {
        match &self.separable {
            Some(separable) if self.moves_pixels => separable.masks(masks),
            Some(_) => {}
            None => warp::masks(&self.mapping, masks)?,
        }
        Ok(())
    }

    /// All rows of [`numbers`](Self::numbers), one after the other.
    pub fn all_numbers(&self, source: &Band) -> Result<Vec<f32>> {
        let len = self.size().pixels() * source.values.channels();
        collect_rows(len, |emit| self.numbers(source, emit))
    }

    /// All rows of [`labels`](Self::labels), one after the other.
    pub fn all_labels(&self, source: &Band) -> Result<Vec<u32>> {
        collect_rows(self.size().pixels(), |emit| self.labels(source, emit))
    }
}

/// The `len` elements of the rows that `produce` emits, one row after the other.
fn collect_rows<T: bytemuck::Pod>(
    len: usize,
    produce: impl FnOnce(&mut dyn FnMut(&mut [T])) -> Result<()>,
) -> Result<Vec<T>> {
    let mut all = zeroed(len)?;
    let mut filled = 0;
    produce(&mut |row| {
        all[filled..][..row.len()].copy_from_slice(row);
        filled += row.len();
    })?;
    Ok(all)
}

/// A pass that has run once to find the mean of its colours, and whose result is wanted again.
enum Measured {
    /// Running it again is faster than writing its result to memory and reading that back.
    Repeated(Box<Pass>),
    /// The three planes of the first row, then those of the second, and so on.
    Kept { rows: Scratch, size: Size },
}

impl Measured {
    /// Runs `pass`, and also gives the mean brightness of its result.
    fn run(pass: &Pass, source: &Band) -> Result<(Self, f32)> {
        let mut sum = MeanGrey::new(pass.size().width)?;
        let measured = if pass.is_cheap_to_repeat(source) {
            pass.planes(source, &mut |row| sum.add(row))?;
            Self::Repeated(Box::new(pass.clone()))
        } else {
            Self::keep(pass, source, &mut |row| sum.add(row))?
        };
        Ok((measured, sum.get()))
    }

    fn keep(pass: &Pass, source: &Band, emit: EmitPlanes<'_>) -> Result<Self> {
        let size = pass.size();
        let mut rows = room_for_colors(size)?;
        let mut unwritten = cast_slice_mut(&mut rows).chunks_exact_mut(size.width);
        pass.planes(source, &mut |row| {
            for (plane, kept) in row.iter().zip(&mut unwritten) {
                kept.copy_from_slice(plane);
            }
            emit(row);
        })?;
        Ok(Self::Kept { rows, size })
    }

    fn size(&self) -> Size {
        match self {
            Self::Repeated(pass) => pass.size(),
            Self::Kept { size, .. } => *size,
        }
    }

    /// Gives `emit` each row of the result as planes.
    fn planes(&self, source: &Band, emit: EmitPlanes<'_>) -> Result<()> {
        let (rows, size) = match self {
            Self::Repeated(pass) => return pass.planes(source, emit),
            Self::Kept { rows, size } => (rows, size),
        };
        let mut row = PlanarRow::new(size.width)?;
        let mut unread = cast_slice(rows).chunks_exact(size.width);
        for _ in 0..size.height {
            for (plane, kept) in row.pixels().into_iter().zip(&mut unread) {
                plane.copy_from_slice(kept);
            }
            emit(row.pixels());
        }
        Ok(())
    }

    /// Gives `emit` each row of the result, channels last.
    fn numbers(&self, source: &Band, mut emit: impl FnMut(&mut [f32])) -> Result<()> {
        let mut pixels = Row::zeroed(3 * self.size().width)?;
        self.planes(source, &mut |row| {
            planes::join(row, &mut pixels);
            emit(&mut pixels);
        })
    }

    /// The whole result, for a pass that does not take its pixels in order.
    fn to_band(&self, source: &Band) -> Result<Band> {
        let Size { height, width } = self.size();
        let mut memory = room_for_colors(self.size())?;
        let mut unwritten = cast_slice_mut(&mut memory).chunks_exact_mut(3 * width);
        self.planes(source, &mut |row| {
            if let Some(pixels) = unwritten.next() {
                planes::join(row, pixels);
            }
        })?;
        let array = Array::from_bytes(Dtype::F32, vec![height, width, 3], memory.freeze())?;
        Ok(Band::whole(array.into()))
    }
}

fn room_for_colors(size: Size) -> Result<Scratch> {
    Scratch::new(size.pixels() * size_of::<[f32; 3]>())
}

#[cfg(test)]
mod tests {
    use super::Interpolation::{Cubic, Linear, Nearest};
    use super::*;

    const SIZE: Size = Size {
        height: 40,
        width: 60,
    };

    fn shift(x: f64, y: f64) -> Warp {
        Warp::new([[1.0, 0.0, x], [0.0, 1.0, y], [0.0, 0.0, 1.0]])
    }

    fn resized(interpolation: Interpolation) -> Pass {
        let mut pass = Pass::new(SIZE);
        pass.resize([30, 50].into(), interpolation, false);
        pass
    }

    #[test]
    fn a_warp_joins_only_a_linear_or_nearest_resize() {
        assert!(resized(Linear).can_warp(Linear));
        assert!(resized(Nearest).can_warp(Linear));
        assert!(!resized(Cubic).can_warp(Linear));
    }

    #[test]
    fn one_linear_resize_joins_a_warp() {
        let mut pass = Pass::new(SIZE);
        pass.push(PixelOp::Multiply(vec![2.0]));
        pass.warp(&shift(0.3, 0.0), SIZE, Linear, false);
        assert!(pass.can_warp(Linear));
        assert!(!pass.can_resize(Cubic));
        assert!(pass.can_resize(Linear));
        pass.resize([30, 50].into(), Linear, false);
        assert!(!pass.can_resize(Linear));
    }

    #[test]
    fn no_warp_joins_a_change_of_blended_pixels() {
        let mut pass = resized(Linear);
        pass.push(PixelOp::Multiply(vec![2.0]));
        assert!(!pass.can_warp(Linear));
    }

    #[test]
    fn nothing_that_samples_joins_a_change_by_place() {
        let mut pass = Pass::new(SIZE);
        pass.push(PixelOp::function_of_place(|row, run| {
            row.fill(run.y() as f32)
        }));
        assert!(!pass.can_warp(Nearest));
        assert!(!pass.can_resize(Nearest));
    }

    #[test]
    fn a_quarter_turn_from_a_cosine_neither_blends_nor_pads() {
        let (sine, cosine) = 90_f64.to_radians().sin_cos();
        let turn = Warp::new([[cosine, sine, 0.0], [-sine, cosine, 59.0], [0.0, 0.0, 1.0]]);
        let mut pass = Pass::new(SIZE);
        pass.warp(&turn, [60, 40].into(), Linear, true);
        assert!(!pass.blends());
        assert!(!pass.is_padded());
    }

    #[test]
    fn a_warp_reads_only_the_rows_under_its_result() {
        let rows_read = |down: f64, interpolation| {
            let mut pass = Pass::new(SIZE);
            pass.warp(&shift(0.0, down), [5, 60].into(), interpolation, false);
            pass.source_area().rows
        };
        assert_eq!(rows_read(-10.25, Linear), 10..16);
        assert_eq!(rows_read(-10.25, Nearest), 10..15);
        assert_eq!(rows_read(-10.0, Linear), 10..15);
        assert_eq!(rows_read(100.0, Linear).len(), 1);
    }
}
