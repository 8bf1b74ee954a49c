//! What a step can do to where the pixels of a canvas are.

use super::{Canvas, Content, checked};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::{Camera, Direction, Point, Size, Warp};
use crate::task::Task;
use crate::transform::Interpolation;
use crate::transform::following::{check_can_come_closer, check_can_turn, needs_camera};
use crate::transform::moves::{self, Move, SizedWarp};

impl Canvas<'_> {
    /// Keeps the part of `size` whose top left corner is at `[x, y]`. It must lie inside the image.
    pub fn crop(&mut self, [x, y]: [usize; 2], size: [usize; 2]) -> Result<()> {
        let geometry = self.task.geometry();
        // A plain vector has no image that the part could lie inside.
        if geometry.is_fixed() && !geometry.follows_an_image() {
            return Ok(());
        }
        let corner = Point { x, y };
        let size = Size::from(size);
        if size.is_empty() || !size.fits_at(corner, self.size) {
            let whole = self.size;
            let cause = format!("a crop of {size} at [{x}, {y}] does not fit an image of {whole}");
            let help = "add a `pad` or `resize` step before it, or crop less";
            return Err(Error::shape(cause).with_help(help));
        }
        if let Content::Image(image) = &mut self.content {
            image.crop(corner, size);
        }
        self.was_cropped = true;
        self.record(Move::Warp(Warp::crop(corner)), Camera::SQUARE_PIXELS, size);
        Ok(())
    }

    /// Grows to at least `size`, with pixels that have no data on the right and at the bottom.
    pub fn pad(&mut self, size: [usize; 2]) -> Result<()> {
        let padded = checked(self.size.at_least(size.into()))?;
        self.padding[0] += padded.height - self.size.height;
        self.padding[1] += padded.width - self.size.width;
        self.size = padded;
        if let Content::Image(image) = &mut self.content {
            image.pad(self.size);
        }
        Ok(())
    }

    /// Mirrors left and right.
    pub fn flip_horizontally(&mut self) {
        self.flip(Direction::Horizontal);
    }

    /// Mirrors top and bottom.
    pub fn flip_vertically(&mut self) {
        self.flip(Direction::Vertical);
    }

    fn flip(&mut self, direction: Direction) {
        if let Content::Image(image) = &mut self.content {
            image.flip(direction);
        }
        let warp = Warp::flip(direction, self.size);
        self.record(
            Move::Flip(warp, direction),
            Camera::SQUARE_PIXELS,
            self.size,
        );
    }

    /// Resizes to `[height, width]`.
    pub fn resize(&mut self, size: [usize; 2], interpolation: Interpolation) -> Result<()> {
        let warp = self.resize_pixels(size.into(), interpolation)?;
        self.record(Move::Warp(warp), Camera::SQUARE_PIXELS, size.into());
        Ok(())
    }

    /// Resizes as if the same camera had come `zoom` times as close.
    ///
    /// `size` is the present size times `zoom`, rounded. Depth is divided by the zoom, the focal
    /// lengths stay, and normals in the camera's frame turn to fit.
    pub fn come_closer(
        &mut self,
        zoom: f64,
        size: [usize; 2],
        interpolation: Interpolation,
    ) -> Result<()> {
        if !(zoom > 0.0 && zoom.is_finite()) {
            return Err(Error::config(format!("the zoom cannot be {zoom}"))
                .with_help("give Canvas::come_closer a finite zoom above 0"));
        }
        if !self.is_blank() {
            check_can_come_closer(self.task)?;
        }
        let warp = self.resize_pixels(size.into(), interpolation)?;
        self.record(Move::Closer(warp, zoom), Camera::SQUARE_PIXELS, size.into());
        Ok(())
    }

    fn resize_pixels(&mut self, size: Size, interpolation: Interpolation) -> Result<Warp> {
        let warp = Warp::resize(self.size, checked(size)?);
        if let Content::Image(image) = &mut self.content {
            image.resize(size, interpolation)?;
        }
        Ok(warp)
    }

    /// Moves each pixel by `warp` into an image of `size`, which is padded where none arrives.
    ///
    /// `interpolation` is linear or nearest. A warp that mirrors counts as a horizontal flip. One
    /// that is not affine needs intrinsics if there are depths, normals, points or poses.
    ///
    /// ```
    /// use candle_multitask::Result;
    /// use candle_multitask::transform::{Canvas, Interpolation, Motion, Random, Transform, Warp};
    ///
    /// struct Transpose;
    ///
    /// impl Transform for Transpose {
    ///     fn name(&self) -> &str { "transpose" }
    ///     fn motion(&self) -> Motion { Motion::Turn }
    ///
    ///     fn apply(&self, canvas: &mut Canvas, _: &mut Random) -> Result<()> {
    ///         let [height, width] = canvas.size();
    ///         let swap = Warp::new([[0., 1., 0.], [1., 0., 0.], [0., 0., 1.]]);
    ///         canvas.warp(&swap, [width, height], Interpolation::Nearest)
    ///     }
    /// }
    /// ```
    pub fn warp(
        &mut self,
        warp: &Warp,
        size: [usize; 2],
        interpolation: Interpolation,
    ) -> Result<()> {
        interpolation.check_suits_warps()?;
        let warp = usable(warp)?;
        let size = checked(size.into())?;
        if !warp.keeps_rows() && !self.is_blank() {
            check_can_turn(self.task)?;
        }
        let camera = self.camera_to_turn(&warp)?;
        if let Content::Image(image) = &mut self.content {
            image.warp(&warp, size, interpolation)?;
        }
        let next = if warp.matrix.determinant() < 0.0 {
            Move::Flip(warp, Direction::Horizontal)
        } else {
            Move::Warp(warp)
        };
        self.record(next, camera, size);
        Ok(())
    }

    /// The matrix of its view's camera as it stands, by rows and in the pixels of this canvas.
    ///
    /// A step that moves flow by it has to declare
    /// [`Motion::CameraTurn`](crate::transform::Motion::CameraTurn). The step is then also called
    /// for the image that the flow points into, with the camera of that image.
    pub fn intrinsics(&self) -> Result<[[f64; 3]; 3]> {
        self.has_shown_intrinsics.set(true);
        let camera = match self.camera_after(&self.moves)? {
            Some(camera) => camera,
            // Only sizes are followed, and they do not depend on the camera.
            None if self.place.has_no_files() => Camera::centred(self.size),
            None => return Err(no_intrinsics()),
        };
        Ok(Warp::from(camera.matrix()).rows())
    }

    /// The camera after `moves`, unless there is none or one of the moves is unknown.
    fn camera_after(&self, moves: &[Move]) -> Result<Option<Camera>> {
        if moves::whole_warp(moves).is_none() {
            return Ok(None);
        }
        let Some(stored) = self.place.stored_camera(self.stored_size)? else {
            return Ok(None);
        };
        let matrix = Warp::from(stored.matrix());
        if !matrix.is_regular() {
            let cause = format!("the camera matrix {:?} has no inverse", matrix.rows());
            let help = "give finite intrinsics, with focal lengths that are not 0";
            return Err(Error::corrupt(cause).with_help(help));
        }
        Ok(Some(moves::camera_after(stored, moves)))
    }

    /// The camera that tells how `warp` turns this task's values.
    fn camera_to_turn(&self, warp: &Warp) -> Result<Camera> {
        if self.is_blank() {
            return Ok(Camera::SQUARE_PIXELS);
        }
        self.camera_for(self.task, &self.moves, warp)
    }

    /// The same for any `task`, after the `earlier` moves. It is read only if it matters.
    pub(super) fn camera_for(&self, task: &Task, earlier: &[Move], warp: &Warp) -> Result<Camera> {
        if !needs_camera(task, warp) {
            return Ok(Camera::SQUARE_PIXELS);
        }
        match self.camera_after(earlier)? {
            Some(camera) => Ok(camera),
            None if warp.is_affine() => Ok(Camera::SQUARE_PIXELS),
            None => Err(no_intrinsics()),
        }
    }

    /// Notes a move into an image of `size`. The values follow when they are next looked at.
    fn record(&mut self, next: Move, camera: Camera, size: Size) {
        match &mut self.content {
            Content::Image(image) => image.pending.add(&next, camera),
            Content::Array(array) => array.pending.add(&next, camera),
            Content::Blank => {}
        }
        if self.target_moves_along {
            self.follow_target(&[next]);
        }
        if let Some(sized_warps) = &mut self.sized_warps
            && let Some(warp) = next.warp()
        {
            sized_warps.push(SizedWarp {
                warp,
                from: self.size,
                to: size,
            });
        }
        self.moves.push(next);
        self.size = size;
    }

    /// Notes moves of the image that flow points into.
    pub(in crate::transform) fn follow_target(&mut self, moves: &[Move]) {
        if let Content::Image(image) = &mut self.content {
            for warp in moves.iter().filter_map(Move::warp) {
                image.pending.add_to_target(&warp);
            }
        }
    }

    /// Lets a camera or the like follow its image through a step that was not called for it.
    pub(in crate::transform) fn follow(&mut self, moves: &[Move], size: Size) -> Result<()> {
        for &next in moves {
            let Some(warp) = next.warp() else {
                if self.task.geometry().is_pose() {
                    // A new size alone does not turn a camera.
                    self.moves.push(next);
                    continue;
                }
                let cause = "the step changes the size of the camera's image, and does not say how";
                let help = "let the step apply to the camera too, and move the camera there";
                return Err(Error::config(cause).with_help(help));
            };
            if let Move::Closer(..) = next {
                check_can_come_closer(self.task)?;
            }
            let camera = self.camera_to_turn(&warp)?;
            self.record(next, camera, size);
        }
        self.size = size;
        Ok(())
    }
}

/// The same warp with 1 as its last entry if it is affine, or an error if it is singular.
fn usable(warp: &Warp) -> Result<Warp> {
    if !warp.is_regular() {
        let cause = format!("the warp {:?} is singular", warp.rows());
        return Err(Error::config(cause).with_help("give finite numbers, and a zoom that is not 0"));
    }
    if !warp.is_affine() {
        return Ok(*warp);
    }
    let last = warp.rows()[2][2];
    Ok(Warp::new(
        warp.rows().map(|row| row.map(|entry| entry / last)),
    ))
}

fn no_intrinsics() -> Error {
    let cause = "the step needs intrinsics, and those of this view and frame are not known";
    let help = "add an `intrinsics` task with a file for every sample, \
                and put the step before any that calls Canvas::map_to";
    Error::new(ErrorKind::Missing, cause).with_help(help)
}
