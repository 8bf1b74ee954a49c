//! The kind `points`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{FromKeys, InputRole, check_inputs};
use crate::array::{Array, Dtype, Element};
use crate::error::{Error, Result};
use crate::geometry::{Pose, Rays, Size};
use crate::io::keys::Keys;
use crate::runtime::memory::zeroed;
use crate::task::values::{Float, Values};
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
/// Further from the world's origin, as in a map's coordinates, points are kept in f64. So they are
/// still exact once a pose's `origin` has brought them near.
const FAR: f64 = 1024.0;

fn points<T: Float + Element>(
    depths: &[f32],
    size: Size,
    rays: &Rays,
    pose: Option<Pose>,
) -> Result<Values> {
    let mut points: Vec<T> = zeroed(3 * depths.len())?;
    let rows = points.as_chunks_mut().0.chunks_exact_mut(size.width);
    for (y, (row, depths)) in rows.zip(depths.chunks_exact(size.width)).enumerate() {
        for (x, (out, &depth)) in row.iter_mut().zip(depths).enumerate() {
            let has_data = depth > 0.0 && depth.is_finite();
            if !has_data {
                *out = [T::NAN; 3];
                continue;
            }
            let point = rays.point_at(x, y, depth.into());
            *out = pose
                .map_or(point, |it| it.apply(point))
                .to_array()
                .map(T::nearest);
        }
    }
    Values::new(points, [size.height, size.width, 3])
}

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

    fn knows_lenses(&self) -> bool {
        true
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let size = inputs[0].image_size()?;
        let (depths, rays) = (inputs[0].to_f32()?, inputs[1].to_rays(size)?);
        let pose = match inputs.get(POSE) {
            Some(pose) => Some(Pose::from_matrix(&pose.to_f64()?)),
            None => None,
        };
        if pose.is_some_and(|it| it.translation.abs().max_element() > FAR) {
            points::<f64>(&depths, size, &rays, pose)
        } else {
            points::<f32>(&depths, size, &rays, pose)
        }
    }

    fn encode(&self, values: &Values) -> Result<Array> {
        match values.stored().dtype() {
            Dtype::F64 => Array::new(values.to_f64()?, values.shape()),
            _ => values.to_array(),
        }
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
