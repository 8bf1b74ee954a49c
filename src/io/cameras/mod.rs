//! Files that list the images of a scene with their cameras and poses, in our conventions.

pub(crate) mod colmap;
pub(crate) mod transforms;

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::geometry::{Camera, Distortion, Size};

pub(crate) struct ListedImage {
    /// As the file writes it.
    pub name: String,
    pub camera: ListedCamera,
    /// By rows, from a camera with the axes `rdf` to the world.
    pub pose: [f64; 16],
}

/// Some files leave out whatever follows from the size of the image.
#[derive(Clone)]
pub(crate) struct ListedCamera {
    pub size: Option<Size>,
    focal_x: FocalLength,
    /// `None` for square pixels.
    focal_y: Option<FocalLength>,
    /// The principal point, with the centre of the first pixel at 0. `None` is the middle.
    centre: [Option<f64>; 2],
    pub lens: Option<Arc<Distortion>>,
}

#[derive(Clone, Copy)]
enum FocalLength {
    Pixels(f64),
    /// The angle across the image, in radians.
    FieldOfView(f64),
}

impl FocalLength {
    fn is_possible(self) -> bool {
        match self {
            Self::Pixels(length) => length > 0.0 && length.is_finite(),
            Self::FieldOfView(angle) => angle > 0.0 && angle < std::f64::consts::PI,
        }
    }

    fn in_pixels(self, side: f64) -> f64 {
        match self {
            Self::Pixels(length) => length,
            Self::FieldOfView(angle) => side / 2.0 / (angle / 2.0).tan(),
        }
    }
}

impl ListedCamera {
    /// `None` unless it could have taken an image.
    fn if_possible(self) -> Option<Self> {
        let is_possible = self.focal_x.is_possible()
            && self.focal_y.is_none_or(FocalLength::is_possible)
            && self.centre.into_iter().flatten().all(f64::is_finite)
            && self.size.is_none_or(|it| it.height > 0 && it.width > 0);
        is_possible.then_some(self)
    }

    /// The camera of a copy of its image that has this size.
    pub fn fitted_to(&self, image: Size) -> Result<Camera> {
        let own = self.size.unwrap_or(image);
        let [height, width] = [own.height, own.width].map(|side| side as f64);
        let scales = |side: usize, of: f64| [-1.0, 1.0].map(|error| (side as f64 + error) / of);
        let (down, across) = (scales(image.height, height), scales(image.width, width));
        if down[0] > across[1] || across[0] > down[1] {
            let cause =
                format!("its camera is for an image of {own}, which no scale makes {image}");
            let help = "use the images that the cameras were found from, or resized copies; if \
                        EXIF data turns them, set \"exif\": false in their task";
            return Err(Error::config(cause).with_help(help));
        }
        let fx = self.focal_x.in_pixels(width);
        let camera = Camera {
            fx,
            fy: self.focal_y.map_or(fx, |it| it.in_pixels(height)),
            cx: self.centre[0].unwrap_or((width - 1.0) / 2.0),
            cy: self.centre[1].unwrap_or((height - 1.0) / 2.0),
            skew: 0.0,
        };
        Ok(camera.resized(own, image))
    }
}

/// The lens of these coefficients, unless they are those of a pinhole.
fn lens(is_fisheye: bool, coefficients: &[f64]) -> Result<Option<Arc<Distortion>>> {
    if !is_fisheye && coefficients.iter().all(|&it| it == 0.0) {
        return Ok(None);
    }
    let lens = Distortion::new(is_fisheye, coefficients).ok_or_else(|| {
        Error::corrupt("a coefficient of a lens is not finite")
            .with_help("export the cameras again")
    })?;
    Ok(Some(Arc::new(lens)))
}

/// Whether the key `cameras` names JSON files, and not the folders of COLMAP's models.
pub(crate) fn is_json(path: &str) -> bool {
    path.to_ascii_lowercase().ends_with(".json")
}
