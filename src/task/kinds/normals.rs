//! The kind `normals`.

use serde_json::{Value, json};

use super::FromKeys;
use crate::error::{Error, Result};
use crate::geometry::Axes;
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Fingerprint, Geometry, Representation};

/// Surface normals, with holes: `(H, W, 3)`. One shorter than 0.5 has no data.
#[derive(Clone, Debug)]
#[must_use]
pub struct Normals {
    name: String,
    frame: ReferenceFrame,
    axes: Option<Axes>,
}

#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum ReferenceFrame {
    Camera,
    World,
}

impl Normals {
    /// Normals in the camera's frame, whose first channel is horizontal. A vertical flip and a
    /// rotation need [`with_axes`](Self::with_axes).
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            frame: ReferenceFrame::Camera,
            axes: None,
        }
    }

    /// Where the stored x, y and z point. The normals are then delivered in `rdf`, and steps may
    /// turn them.
    pub fn with_axes(self, axes: Axes) -> Self {
        Self {
            axes: Some(axes),
            ..self
        }
    }

    /// Normals in the world's frame, which a flip mirrors only together with a pose.
    pub fn in_world_frame(self) -> Self {
        Self {
            frame: ReferenceFrame::World,
            ..self
        }
    }
}

impl FromKeys for Normals {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            frame: keys.optional("frame")?.unwrap_or(ReferenceFrame::Camera),
            axes: keys.optional("axes")?,
        })
    }
}

impl Representation for Normals {
    super::common_hooks!(channels: 3);

    fn geometry(&self) -> Geometry {
        let directions = Geometry::image().with_holes().unit_length();
        match self.frame {
            ReferenceFrame::Camera if self.axes.is_some() => directions.in_camera_frame(),
            ReferenceFrame::Camera => directions.without_axes(),
            ReferenceFrame::World => directions.in_world_frame(),
        }
    }

    fn stored_axes(&self) -> Option<Axes> {
        self.axes
    }

    fn validate(&self) -> Result<()> {
        if matches!(self.frame, ReferenceFrame::World) && self.axes.is_some() {
            let cause = "\"axes\" are a camera's, but these normals are in the world's frame";
            return Err(Error::config(cause).with_help("remove \"axes\" or \"frame\""));
        }
        Ok(())
    }

    fn draw_range(&self, _: &Values) -> Result<[f32; 2]> {
        Ok([-1.0, 1.0])
    }

    fn fingerprint(&self) -> Option<String> {
        let frame = match self.frame {
            ReferenceFrame::Camera => "Camera",
            ReferenceFrame::World => "World",
        };
        Fingerprint::of("Normals")
            .with("name", &self.name)
            .with("frame", Fingerprint::word(frame))
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({
            "kind": "normals",
            "frame": matches!(self.frame, ReferenceFrame::World).then_some("world"),
            "axes": self.axes.map(|axes| axes.to_string()),
        }))
    }
}
