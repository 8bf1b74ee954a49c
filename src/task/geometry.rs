//! How values behave when their image is resized, cropped or flipped.

use crate::error::{Error, Result};

/// What resizing, cropping and flipping do to a kind of task. It is plain data, which the fused kernel interprets.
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
    pub(crate) domain: Domain,
    pub(crate) nearest: bool,
    pub(crate) holes: bool,
    pub(crate) color: bool,
    pub(crate) unit: bool,
    pub(crate) distance: bool,
    /// The channels for y and x, in the order of an image's axes.
    pub(crate) pixels: [Option<usize>; 2],
    pub(crate) signed: [Option<usize>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    Image,
    Camera,
    Fixed,
}

impl Geometry {
    /// An image whose pixels move and blend, and whose values mean the same wherever they are.
    pub const fn image() -> Self {
        let (pixels, signed) = ([None; 2], [None; 2]);
        Self {
            domain: Domain::Image,
            nearest: false,
            holes: false,
            color: false,
            unit: false,
            distance: false,
            pixels,
            signed,
        }
    }

    /// A 3×3 camera matrix, which follows the sample's `rgb` task, or else its first image.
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

    /// Pixels are never blended, whatever the interpolation. Labels need not say so.
    pub const fn nearest(self) -> Self {
        Self {
            nearest: true,
            ..self
        }
    }

    /// Pixels without data stay out of blends, and a result has none where its nearest source pixel has none.
    /// The task delivers a mask by default.
    pub const fn with_holes(self) -> Self {
        Self {
            holes: true,
            ..self
        }
    }

    /// The three channels are red, green and blue: jitter, `normalize` and `bgr` apply, and padding is 0.
    pub const fn color(self) -> Self {
        Self {
            color: true,
            ..self
        }
    }

    /// Each pixel is a direction: it has no data if shorter than 0.5, has unit length after a resize,
    /// and is not normalized by default.
    pub const fn unit_length(self) -> Self {
        Self { unit: true, ..self }
    }

    /// The values are distances from the camera, which `scale_depth` divides by the zoom.
    pub const fn distance(self) -> Self {
        Self {
            distance: true,
            ..self
        }
    }

    /// These channels are lengths in pixels along x and y, so a resize scales them.
    pub const fn in_pixels(self, x: Option<usize>, y: Option<usize>) -> Self {
        Self {
            pixels: [y, x],
            ..self
        }
    }

    /// These channels point along x and y, so a flip negates them.
    pub const fn signed(self, x: Option<usize>, y: Option<usize>) -> Self {
        Self {
            signed: [y, x],
            ..self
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

    /// Whether built-in steps leave the values alone.
    pub fn is_fixed(&self) -> bool {
        self.domain == Domain::Fixed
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
        (self.pixels[1], self.pixels[0])
    }

    /// The channels that point along x and y.
    pub fn signed_channels(&self) -> (Option<usize>, Option<usize>) {
        (self.signed[1], self.signed[0])
    }

    pub(crate) fn validate(&self, channels: usize, labels: bool) -> Result<()> {
        let beyond = self
            .pixels
            .iter()
            .chain(&self.signed)
            .flatten()
            .any(|&channel| channel >= channels);
        let has_traits = Self {
            domain: Domain::Image,
            nearest: false,
            holes: false,
            ..*self
        } != Self::image();
        if beyond
            || self.color && channels != 3
            || has_traits && (labels || !self.is_image())
            || labels && !self.is_image()
        {
            let what = if labels { "classes" } else { "channels" };
            return Err(
                Error::config(format!("its geometry does not fit its {channels} {what}"))
                    .with_help("correct Representation::geometry"),
            );
        }
        Ok(())
    }
}
