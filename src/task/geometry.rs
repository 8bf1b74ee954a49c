//! How values behave when the pixels of their image move.

use super::Fingerprint;
use crate::error::{Error, Result};
use crate::geometry::Direction;

/// What moving the pixels does to a kind of task.
///
/// It is plain data, so that no step has to know a kind by name.
///
/// ```
/// use candle_multitask::Geometry;
///
/// // Optical flow: it has holes, is measured in pixels, and points along x and y.
/// let flow = Geometry::image().with_holes().in_pixels(Some(0), Some(1)).signed(Some(0), Some(1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Geometry {
    domain: Domain,
    nearest: bool,
    holes: bool,
    color: bool,
    unit: bool,
    distance: bool,
    pixels: AxisChannels,
    signed: AxisChannels,
    follows: Follows,
    /// Whether it is only known which channel points along x.
    lacks_axes: bool,
}

/// How values follow a warp, beyond what their channels in pixels and their signs say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Follows {
    Nothing,
    /// Each pixel turns with the camera.
    CameraFrame,
    /// Each pixel is mirrored with the world.
    WorldFrame,
    Pose,
    /// `Representation::follow_warp` does it.
    Hook,
}

/// What kind of array the values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    Image,
    Camera,
    Fixed,
    List,
    Text,
    Objects,
}

/// The channels that belong to the image's x and y.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct AxisChannels {
    x: Option<usize>,
    y: Option<usize>,
}

impl AxisChannels {
    const NONE: Self = Self { x: None, y: None };
}

impl Geometry {
    /// An image whose pixels move and blend, and whose values mean the same wherever they are.
    pub const fn image() -> Self {
        Self {
            domain: Domain::Image,
            nearest: false,
            holes: false,
            color: false,
            unit: false,
            distance: false,
            pixels: AxisChannels::NONE,
            signed: AxisChannels::NONE,
            follows: Follows::Nothing,
            lacks_axes: false,
        }
    }

    /// A 3×3 camera matrix, which follows the `rgb` task of its view, or else its first image.
    pub const fn camera() -> Self {
        Self {
            domain: Domain::Camera,
            ..Self::image()
        }
    }

    /// An array of any shape that no built-in step touches.
    pub const fn fixed() -> Self {
        Self {
            domain: Domain::Fixed,
            ..Self::image()
        }
    }

    /// `(N, channels)` numbers, where each sample has its own N, which may be 0.
    ///
    /// A batch pads the lists to the longest, or to one row, and its mask tells the rows from the
    /// padding. With [`with_warp_hook`](Self::with_warp_hook), a list follows an image as a camera
    /// does. That hook and [`Canvas::retain_rows`](crate::transform::Canvas::retain_rows) may drop
    /// rows.
    pub const fn list() -> Self {
        Self {
            domain: Domain::List,
            ..Self::image()
        }
    }

    /// The bytes of a string, which a batch holds beside its tensors.
    pub(crate) const fn text() -> Self {
        Self {
            domain: Domain::Text,
            ..Self::image()
        }
    }

    /// Boxes, masks and keypoints, which follow an image as a camera does.
    pub(crate) const fn objects() -> Self {
        Self {
            domain: Domain::Objects,
            ..Self::image()
        }
    }

    /// A 4×4 matrix from the camera to the world, which follows an image as a camera does.
    pub const fn pose() -> Self {
        Self {
            follows: Follows::Pose,
            ..Self::fixed()
        }
    }

    /// Each pixel is a point or a direction in the camera's frame: x right, y down and z forward.
    /// It turns with the camera.
    pub const fn in_camera_frame(self) -> Self {
        Self {
            follows: Follows::CameraFrame,
            ..self.signed(Some(0), Some(1))
        }
    }

    /// Each pixel is a point or a direction in the world's frame. If there is a pose, a flip
    /// mirrors it together with the world.
    pub const fn in_world_frame(self) -> Self {
        Self {
            follows: Follows::WorldFrame,
            ..self
        }
    }

    /// The values follow a warp through
    /// [`Representation::follow_warp`](super::Representation::follow_warp). An array that is no
    /// image, such as one of keypoints, follows an image as a camera does.
    ///
    /// The hook takes the place of [`signed`](Self::signed) and [`in_pixels`](Self::in_pixels).
    pub const fn with_warp_hook(self) -> Self {
        Self {
            follows: Follows::Hook,
            ..self
        }
    }

    /// Pixels are never blended, whatever the interpolation. Labels need not say so.
    pub const fn nearest(self) -> Self {
        Self {
            nearest: true,
            ..self
        }
    }

    /// Pixels without data stay out of blends, and a result has none where its nearest source pixel
    /// has none. The task delivers a mask by default.
    pub const fn with_holes(self) -> Self {
        Self {
            holes: true,
            ..self
        }
    }

    /// The three channels are red, green and blue: jitter, `normalize` and `bgr` apply, and padding
    /// is 0.
    pub const fn color(self) -> Self {
        Self {
            color: true,
            ..self
        }
    }

    /// Each pixel is a direction: it has no data if shorter than 0.5, has unit length after a
    /// resize, and is not normalized by default.
    pub const fn unit_length(self) -> Self {
        Self { unit: true, ..self }
    }

    /// The values are depths along the camera's axis. They change when the camera turns, and
    /// `scale_depth` divides them by the zoom.
    pub const fn distance(self) -> Self {
        Self {
            distance: true,
            ..self
        }
    }

    /// These channels are lengths in pixels along x and y, so a resize scales them.
    pub const fn in_pixels(self, x: Option<usize>, y: Option<usize>) -> Self {
        Self {
            pixels: AxisChannels { x, y },
            ..self
        }
    }

    /// These channels point along x and y, so a flip negates them.
    pub const fn signed(self, x: Option<usize>, y: Option<usize>) -> Self {
        Self {
            signed: AxisChannels { x, y },
            ..self
        }
    }

    /// The first channel points along x. The second is likely to point along y, but need not.
    pub(crate) const fn without_axes(self) -> Self {
        Self {
            lacks_axes: true,
            ..self.signed(Some(0), Some(1))
        }
    }

    /// Whether the values have a height and a width.
    pub fn is_image(&self) -> bool {
        self.domain == Domain::Image
    }

    /// Whether the values are red, green and blue.
    pub fn is_color(&self) -> bool {
        self.color
    }

    /// Whether the values are a camera matrix.
    pub fn is_camera(&self) -> bool {
        self.domain == Domain::Camera
    }

    /// Whether the values are a list of any length.
    pub fn is_list(&self) -> bool {
        self.domain == Domain::List
    }

    /// Whether the values are a string.
    pub(crate) fn is_text(&self) -> bool {
        self.domain == Domain::Text
    }

    /// Whether the values are [`Objects`](crate::Objects).
    pub fn is_objects(&self) -> bool {
        self.domain == Domain::Objects
    }

    /// Whether the values are an array of one shape that is neither an image nor a camera.
    pub fn is_fixed(&self) -> bool {
        self.domain == Domain::Fixed
    }

    /// Whether it was asked that pixels are never blended.
    pub fn is_nearest(&self) -> bool {
        self.nearest
    }

    /// Whether pixels without data stay out of blends.
    pub fn has_holes(&self) -> bool {
        self.holes
    }

    /// Whether each pixel is a direction.
    pub fn is_unit_length(&self) -> bool {
        self.unit
    }

    /// Whether the values are distances from the camera.
    pub fn is_distance(&self) -> bool {
        self.distance
    }

    /// The channels that are lengths in pixels along x and y.
    pub fn pixel_channels(&self) -> (Option<usize>, Option<usize>) {
        (self.pixels.x, self.pixels.y)
    }

    /// The channels that point along x and y.
    pub fn signed_channels(&self) -> (Option<usize>, Option<usize>) {
        (self.signed.x, self.signed.y)
    }

    /// Whether the values are a pose.
    pub fn is_pose(&self) -> bool {
        self.follows == Follows::Pose
    }

    /// Whether the values are optical flow: the way from each pixel to its place in another image.
    pub fn is_flow(&self) -> bool {
        self.pixels.x.is_some() && self.pixels.y.is_some() && self.pixels == self.signed
    }

    /// Whether the values are a length along the rows, as disparity is.
    pub(crate) fn is_disparity(&self) -> bool {
        self.pixels.x.is_some() && !self.is_flow()
    }

    pub(crate) fn lacks_axes(&self) -> bool {
        self.lacks_axes
    }

    pub(crate) fn follows(&self) -> Follows {
        self.follows
    }

    /// Whether each pixel is a point in space.
    pub(crate) fn has_points(&self) -> bool {
        matches!(self.follows, Follows::CameraFrame | Follows::WorldFrame) && !self.unit
    }

    /// Whether the values have no pixels of their own, but change with those of an image.
    pub(crate) fn follows_an_image(&self) -> bool {
        self.is_in_pixels_of_an_image() || !self.is_image() && self.follows != Follows::Nothing
    }

    /// Whether the values are given in the pixels of the main image of their view.
    pub(crate) fn is_in_pixels_of_an_image(&self) -> bool {
        self.is_camera() || self.is_objects()
    }

    pub(crate) fn domain(&self) -> Domain {
        self.domain
    }

    /// The channel that a flip negates.
    pub(crate) fn signed_channel(&self, direction: Direction) -> Option<usize> {
        match direction {
            Direction::Horizontal => self.signed.x,
            Direction::Vertical => self.signed.y,
        }
    }

    /// The channel that points along the optical axis, if these are normals in the camera's frame.
    pub(crate) fn forward_channel(&self, channels: usize) -> Option<usize> {
        let across = [self.signed.x?, self.signed.y?];
        let are_normals = self.unit && channels == 3;
        (0..channels).find(|channel| are_normals && !across.contains(channel))
    }

    /// It leaves out how the values follow a warp, which changes nothing that is stored.
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let domain = match self.domain {
            Domain::Image => "Image",
            Domain::Camera => "Camera",
            Domain::Fixed => "Fixed",
            Domain::List => "List",
            Domain::Text => "Text",
            Domain::Objects => "Objects",
        };
        Fingerprint::of("Geometry")
            .with("domain", Fingerprint::word(domain))
            .with("nearest", self.nearest)
            .with("holes", self.holes)
            .with("color", self.color)
            .with("unit", self.unit)
            .with("distance", self.distance)
            .with("pixels", [self.pixels.y, self.pixels.x])
            .with("signed", [self.signed.y, self.signed.x])
    }

    pub(crate) fn validate(&self, channels: usize, has_labels: bool) -> Result<()> {
        self.check_follows_one_way()?;
        let named = [self.pixels.x, self.pixels.y, self.signed.x, self.signed.y];
        let mut named = named.into_iter().flatten();
        // Only an image of numbers has values that steps can change.
        let changes_values = self.color || self.unit || self.distance || named.clone().count() > 0;
        let fits = match (self.is_image(), has_labels) {
            (true, false) => {
                named.all(|channel| channel < channels) && (!self.color || channels == 3)
            }
            (false, true) => *self == Self::fixed() || self.is_objects(),
            _ => !changes_values,
        };
        let can_follow = match self.follows {
            Follows::CameraFrame | Follows::WorldFrame => {
                self.is_image() && channels == 3 && !has_labels
            }
            Follows::Nothing | Follows::Pose | Follows::Hook => true,
        };
        if fits && can_follow {
            return Ok(());
        }
        let what = if has_labels { "classes" } else { "channels" };
        let cause = format!("its geometry does not fit its {channels} {what}");
        Err(Error::config(cause).with_help("correct Representation::geometry"))
    }

    /// Refuses a hook or the world's frame beside another rule for the same values.
    fn check_follows_one_way(&self) -> Result<()> {
        let has_own_rule = matches!(self.follows, Follows::Hook | Follows::WorldFrame);
        let has_channels = self.pixels != AxisChannels::NONE || self.signed != AxisChannels::NONE;
        if has_own_rule && (has_channels || self.is_camera()) {
            let help = "with `with_warp_hook` or `in_world_frame`, leave out `signed`, \
                        `in_pixels`, `in_camera_frame` and `camera`";
            return Err(Error::config("its geometry follows a warp in two ways").with_help(help));
        }
        Ok(())
    }
}
