//! The kind `normals_from_depth`.

use std::sync::Arc;

use glam::DVec3;
use serde_json::{Value, json};

use super::{FromKeys, InputRole, Normals, check_inputs, input_names};
use crate::error::Result;
use crate::geometry::{Axes, Rays, Size};
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Fingerprint, Geometry, Representation};

/// Unit normals from depth along the optical axis: x right, y down, z forward.
///
/// They face the camera, so a wall straight ahead has (0, 0, −1).
#[derive(Clone, Debug)]
pub struct NormalsFromDepth {
    name: String,
    from: [String; 2],
}

impl NormalsFromDepth {
    /// Derived from the tasks `depth` and `intrinsics`.
    pub fn new(
        name: impl Into<String>,
        depth: impl Into<String>,
        intrinsics: impl Into<String>,
    ) -> Self {
        Self {
            name: name.into(),
            from: [depth.into(), intrinsics.into()],
        }
    }
}

impl FromKeys for NormalsFromDepth {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            from: input_names(keys, ["depth", "intrinsics"])?,
        })
    }
}

impl Representation for NormalsFromDepth {
    super::common_hooks!(channels: 3);

    fn dependencies(&self) -> &[String] {
        &self.from
    }

    fn geometry(&self) -> Geometry {
        Normals::new("").with_axes(Axes::OPENCV).geometry()
    }

    fn bind(&self, inputs: &[&dyn Representation]) -> Result<Option<Arc<dyn Representation>>> {
        check_inputs(
            inputs,
            &[InputRole::Image { channels: 1 }, InputRole::Camera],
        )?;
        Ok(None)
    }

    fn knows_lenses(&self) -> bool {
        true
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let surface = Surface {
            size: inputs[0].image_size()?,
            depth: inputs[0].to_f32()?,
            rays: inputs[1].to_rays(inputs[0].image_size()?)?,
        };
        let Size { height, width } = surface.size;
        let mut normals = Vec::with_capacity(3 * height * width);
        for y in 0..height {
            for x in 0..width {
                normals.extend(surface.normal(x, y).unwrap_or([f32::NAN; 3]));
            }
        }
        Values::new(normals, [height, width, 3])
    }

    fn draw_range(&self, values: &Values) -> Result<[f32; 2]> {
        Normals::new("").draw_range(values)
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("NormalsFromDepth")
            .with("name", &self.name)
            .with("from", &self.from)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({"kind": "normals_from_depth", "from": self.from}))
    }
}

/// The points in space that a depth image shows.
struct Surface {
    size: Size,
    depth: Vec<f32>,
    rays: Rays,
}

impl Surface {
    /// The point of a pixel, unless that is a hole or lies outside the image.
    fn point(&self, x: usize, y: usize) -> Option<DVec3> {
        if x >= self.size.width || y >= self.size.height {
            return None;
        }
        let depth = f64::from(self.depth[y * self.size.width + x]);
        let has_data = depth.is_finite() && depth > 0.0;
        has_data.then(|| self.rays.point_at(x, y, depth))
    }

    fn normal(&self, x: usize, y: usize) -> Option<[f32; 3]> {
        let here = self.point(x, y)?;
        // Beside a hole or the border, the pixel itself stands in for its neighbour. Left of the
        // first column, `wrapping_sub` lands outside the image.
        let neighbour = |x, y| self.point(x, y).unwrap_or(here);
        let right = neighbour(x + 1, y) - neighbour(x.wrapping_sub(1), y);
        let down = neighbour(x, y + 1) - neighbour(x, y.wrapping_sub(1));
        let normal = down.cross(right);
        Some((normal / normal.length()).as_vec3().into())
    }
}
