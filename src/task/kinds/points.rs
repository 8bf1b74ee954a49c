//! The kind `points`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{FromKeys, InputRole, check_inputs};
use crate::error::{Error, Result};
use crate::geometry::{Camera, Pose, Size};
use crate::io::keys::Keys;
use crate::runtime::memory::zeroed;
use crate::task::values::Values;
use crate::task::{Fingerprint, Geometry, Representation};

/// The point in space that each pixel shows, in the depth's unit: `(H, W, 3)`. It has no data
/// where the depth is not positive, and is not normalized by default.
///
/// ```
/// use candle_multitask::Points;
///
/// let seen_from_the_camera = Points::new("points", "depth", "intrinsics");
/// let in_the_world = Points::new("points", "depth", "intrinsics").in_world_frame("pose");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Points {
    name: String,
    /// The depth, the intrinsics and perhaps a pose.
    from: Vec<String>,
}

/// The place of the pose among the dependencies.
const POSE: usize = 2;

impl Points {
    /// Points in the camera's frame, derived from the tasks `depth` and `intrinsics`. x points
    /// right, y down and z forward.
    pub fn new(
        name: impl Into<String>,
        depth: impl Into<String>,
        intrinsics: impl Into<String>,
    ) -> Self {
        Self {
            name: name.into(),
            from: vec![depth.into(), intrinsics.into()],
        }
    }

    /// The same points in the world's frame, as the task `pose` places them.
    pub fn in_world_frame(mut self, pose: impl Into<String>) -> Self {
        self.from.truncate(POSE);
        self.from.push(pose.into());
        self
    }
}

impl FromKeys for Points {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        let from: Vec<String> = keys.required_list("from")?;
        match from.as_slice() {
            [depth, camera] => Ok(Self::new(name, depth, camera)),
            [depth, camera, pose] => Ok(Self::new(name, depth, camera).in_world_frame(pose)),
            _ => Err(
                Error::config(format!("\"from\" cannot be {from:?}")).with_help(
                    "name the tasks for depth and intrinsics, and a pose for the world's frame",
                ),
            ),
        }
    }
}

impl Representation for Points {
    super::common_hooks!(channels: 3);

    fn dependencies(&self) -> &[String] {
        &self.from
    }

    fn geometry(&self) -> Geometry {
        let image = Geometry::image().with_holes();
        match self.from.get(POSE) {
            Some(_) => image.in_world_frame(),
            None => image.in_camera_frame(),
        }
    }

    fn bind(&self, inputs: &[&dyn Representation]) -> Result<Option<Arc<dyn Representation>>> {
        let roles = [
            InputRole::Image { channels: 1 },
            InputRole::Camera,
            InputRole::Pose,
        ];
        check_inputs(inputs, &roles)?;
        Ok(None)
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let Size { height, width } = inputs[0].image_size()?;
        let depths = inputs[0].to_f32()?;
        let camera = Camera::from_matrix(&inputs[1].to_f64()?);
        let pose = match inputs.get(POSE) {
            Some(pose) => Some(Pose::from_matrix(&pose.to_f64()?)),
            None => None,
        };
        let mut points: Vec<f32> = zeroed(3 * depths.len())?;
        let rows = points.as_chunks_mut().0.chunks_exact_mut(width);
        for (y, (row, depths)) in rows.zip(depths.chunks_exact(width)).enumerate() {
            for (x, (out, &depth)) in row.iter_mut().zip(depths).enumerate() {
                let has_data = depth > 0.0 && depth.is_finite();
                if !has_data {
                    *out = [f32::NAN; 3];
                    continue;
                }
                let mut point = camera.point_at(x as f64, y as f64, depth.into());
                if let Some(pose) = pose {
                    point = pose.apply(point);
                }
                *out = point.as_vec3().into();
            }
        }
        Values::new(points, [height, width, 3])
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Points")
            .with("name", &self.name)
            .with("from", &self.from)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({"kind": "points", "from": self.from}))
    }
}
