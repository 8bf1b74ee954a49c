//! The kind `pose`.

use serde_json::{Value, json};

use super::FromKeys;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::geometry::{self, Axes, Convention, vector};
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Fingerprint, Geometry, Representation};
use crate::wording;

/// How far a stored rotation may be from an exact one. Files round their numbers.
const TOLERANCE: f64 = 0.01;

/// Where a camera is: a `(4, 4)` matrix from the camera's frame to the world's. The camera's x
/// points right, y down and z forward. Each entry is a channel.
///
/// A file holds a 4×4 or 3×4 matrix, its 16 or 12 numbers by rows, or `tx ty tz qx qy qz qw`. If
/// one of them is not finite, the pose has no data. The task's scale multiplies the translation
/// only.
///
/// ```
/// use candle_multitask::{Axes, Convention, Pose, Task};
///
/// let extrinsics = Pose::new("pose").with_convention(Convention::WorldToCamera);
/// let in_millimetres = Task::new(extrinsics.with_axes(Axes::OPENGL)).with_scale([0.001]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Pose {
    name: String,
    convention: Convention,
    axes: Axes,
}

impl Pose {
    /// Poses that are stored as they are delivered.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            convention: Convention::CameraToWorld,
            axes: Axes::OPENCV,
        }
    }

    /// Which way the stored poses map points. Default: from the camera to the world.
    pub fn with_convention(self, convention: Convention) -> Self {
        Self { convention, ..self }
    }

    /// The axes of the stored camera, which must be right-handed. Default: `rdf`.
    pub fn with_axes(self, axes: Axes) -> Self {
        Self { axes, ..self }
    }
}

impl FromKeys for Pose {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            convention: keys.optional("convention")?.unwrap_or_default(),
            axes: keys.optional("axes")?.unwrap_or_default(),
        })
    }
}

impl Representation for Pose {
    super::common_hooks!();

    fn channels(&self) -> usize {
        16
    }

    fn geometry(&self) -> Geometry {
        Geometry::pose()
    }

    fn stored_axes(&self) -> Option<Axes> {
        Some(self.axes)
    }

    fn validate(&self) -> Result<()> {
        if self.axes.is_right_handed() {
            return Ok(());
        }
        let cause = format!("the \"axes\" \"{}\" are left-handed", self.axes);
        Err(Error::config(cause)
            .with_help("a pose needs right-handed axes, such as \"rdf\", \"rub\" or \"frd\""))
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        let matrix = match stored_pose(&stored)? {
            Some(pose) => pose.delivered_from(self.convention, self.axes).to_matrix(),
            None => vec![f64::NAN; 16],
        };
        Values::new(matrix, [4, 4])
    }

    fn encode(&self, values: &Values) -> Result<Array> {
        let numbers = Array::new(values.to_f64()?, values.shape())?;
        let Some(pose) = stored_pose(&numbers)? else {
            return Ok(numbers);
        };
        let stored = pose.stored_as(self.convention, self.axes);
        Array::new(stored.to_matrix(), [4, 4])
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Pose")
            .with("name", &self.name)
            .with("convention", self.convention.to_string())
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({
            "kind": "pose",
            "convention": self.convention.to_string(),
            "axes": self.axes.to_string(),
        }))
    }
}

/// The pose in an array, or `None` if a number is not finite.
fn stored_pose(stored: &Array) -> Result<Option<geometry::Pose>> {
    let mut shape = stored.shape().to_vec();
    shape.retain(|&length| length != 1);
    if !matches!(*shape, [3 | 4, 4] | [7 | 12 | 16]) {
        let shape = wording::shape(stored.shape());
        let help = "store a 4×4 or 3×4 matrix, its 16 or 12 numbers by rows, \
                    or tx ty tz qx qy qz qw; \"select\" drops a column of times";
        return Err(Error::shape(format!("a pose cannot have the shape {shape}")).with_help(help));
    }
    let numbers = stored.to_vec::<f64>()?;
    if numbers.iter().any(|number| !number.is_finite()) {
        return Ok(None);
    }
    let pose = match *numbers {
        [tx, ty, tz, x, y, z, w] => {
            geometry::Pose::from_quaternion([tx, ty, tz].into(), unit_quaternion([x, y, z, w])?)
        }
        _ => rigid_matrix(&numbers)?,
    };
    Ok(Some(pose))
}

fn unit_quaternion(mut parts: [f64; 4]) -> Result<[f64; 4]> {
    let length = vector::normalize(&mut parts);
    if (length - 1.0).abs() > TOLERANCE {
        let cause = format!("the pose's quaternion has the length {length:.3}, not 1");
        return Err(Error::corrupt(cause).with_help("store the numbers as tx ty tz qx qy qz qw"));
    }
    Ok(parts)
}

/// The pose in the 12 or 16 numbers of a matrix.
fn rigid_matrix(numbers: &[f64]) -> Result<geometry::Pose> {
    let pose = geometry::Pose::from_matrix(numbers);
    let distance = pose.distance_from_orthonormal();
    if distance > TOLERANCE {
        let cause = format!("the pose's rotation is off orthonormal by {distance:.3}");
        let help = "store a rotation and a translation by rows, with no intrinsics or zoom in \
                    them; if one number fills the poses that are unknown, give it as \"invalid\"";
        return Err(Error::corrupt(cause).with_help(help));
    }
    let last_row = &numbers[12..];
    let mut pairs = last_row.iter().zip([0.0, 0.0, 0.0, 1.0]);
    if pairs.any(|(entry, wanted)| (entry - wanted).abs() > TOLERANCE) {
        let cause = format!("the pose's last row is {last_row:?}, not [0, 0, 0, 1]");
        return Err(Error::corrupt(cause).with_help("if it is stored by columns, transpose it"));
    }
    if pose.rotation.determinant() < 0.0 {
        let help = "one of its two frames is left-handed; negate an axis of that frame";
        return Err(Error::corrupt("the pose's rotation is a mirror").with_help(help));
    }
    Ok(pose)
}
