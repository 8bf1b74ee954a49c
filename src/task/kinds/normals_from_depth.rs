use std::sync::Arc;

use super::{Input, Normals};
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Geometry, Representation};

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

    pub(super) fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            from: super::inputs(keys, ["depth", "intrinsics"])?,
        })
    }
}

impl Representation for NormalsFromDepth {
    super::built_in!(channels: 3);

    fn dependencies(&self) -> &[String] {
        &self.from
    }

    fn geometry(&self) -> Geometry {
        Normals::new("").geometry()
    }

    fn bind(&self, inputs: &[&dyn Representation]) -> Result<Option<Arc<dyn Representation>>> {
        super::expect(inputs, &[Input::Image(1), Input::Camera])
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let ([height, width], depth, camera) =
            (inputs[0].size()?, inputs[0].to_f32()?, inputs[1].to_f32()?);
        let [fx, skew, cx, fy, cy] = [0, 1, 2, 4, 5].map(|entry| f64::from(camera[entry]));
        let point = |x: usize, y: usize| {
            let z = f64::from(
                (x < width && y < height)
                    .then(|| depth[y * width + x])
                    .filter(|z| z.is_finite() && *z > 0.0)?,
            );
            let down = (y as f64 - cy) / fy;
            Some([(x as f64 - cx - skew * down) / fx * z, down * z, z])
        };
        let normal = |x: usize, y: usize| {
            let here = point(x, y)?;
            // Beside a hole or the border, the pixel itself stands in for its neighbour.
            let tangent = |before: Option<[f64; 3]>, after: Option<[f64; 3]>| {
                [0, 1, 2].map(|i| after.unwrap_or(here)[i] - before.unwrap_or(here)[i])
            };
            let (right, down) = (
                tangent(point(x.wrapping_sub(1), y), point(x + 1, y)),
                tangent(point(x, y.wrapping_sub(1)), point(x, y + 1)),
            );
            let cross =
                [(1, 2), (2, 0), (0, 1)].map(|(i, j)| down[i] * right[j] - down[j] * right[i]);
            let length = cross.iter().map(|x| x * x).sum::<f64>().sqrt();
            Some(cross.map(|x| (x / length) as f32))
        };
        let normals = (0..depth.len())
            .flat_map(|pixel| normal(pixel % width, pixel / width).unwrap_or([f32::NAN; 3]));
        Values::new(normals.collect(), [height, width, 3])
    }

    fn draw_range(&self, values: &Values) -> Result<[f32; 2]> {
        Normals::new("").draw_range(values)
    }
}
