//! The built-in kinds of task, each in a file of its own, and what they have in common.

mod classification;
mod depth;
mod depth_from_disparity;
mod depth_from_distance;
mod derived;
mod disparity;
mod edges;
mod flow;
mod hsv;
mod ids;
mod intrinsics;
mod label;
mod labels_from_objects;
mod normals;
mod normals_from_depth;
mod npz;
mod objects;
mod points;
mod pose;
mod remap;
mod rgb;
mod text;
mod vector;
mod vote;

use std::sync::Arc;

pub use classification::Classification;
pub use depth::Depth;
pub use depth_from_disparity::DepthFromDisparity;
pub use depth_from_distance::DepthFromDistance;
pub use derived::Derived;
pub use disparity::Disparity;
pub use edges::Edges;
pub use flow::Flow;
pub use hsv::Hsv;
pub use ids::Ids;
pub use intrinsics::Intrinsics;
pub use label::Label;
pub use labels_from_objects::LabelsFromObjects;
pub use normals::Normals;
pub use normals_from_depth::NormalsFromDepth;
pub use npz::Npz;
pub use objects::Objects;
pub(crate) use objects::{Categories, segments};
pub use points::Points;
pub use pose::Pose;
pub use remap::Remap;
pub use rgb::Rgb;
pub use text::Text;
pub use vector::Vector;
pub use vote::Vote;

use super::{Classes, Representation};
use crate::error::{Error, Result};
use crate::io::format::Pixels;
use crate::io::keys::Keys;

/// A kind that a manifest can name.
trait FromKeys: Representation + Sized {
    /// Takes the keys that are the kind's own.
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self>;
}

type Build = fn(&str, &mut Keys) -> Result<Arc<dyn Representation>>;

fn build<Kind: FromKeys>(name: &str, keys: &mut Keys) -> Result<Arc<dyn Representation>> {
    Ok(Arc::new(Kind::from_keys(name, keys)?))
}

/// Each kind's name in a manifest, and how it is built from its keys.
pub(crate) const BUILT_IN: &[(&str, Build)] = &[
    ("npz", build::<Npz>),
    ("rgb", build::<Rgb>),
    ("classification", build::<Classification>),
    ("ids", build::<Ids>),
    ("depth", build::<Depth>),
    ("disparity", build::<Disparity>),
    ("normals", build::<Normals>),
    ("flow", build::<Flow>),
    ("intrinsics", build::<Intrinsics>),
    ("pose", build::<Pose>),
    ("vector", build::<Vector>),
    ("label", build::<Label>),
    ("text", build::<Text>),
    ("objects", Objects::STORED),
    ("remap", build::<Remap>),
    ("vote", build::<Vote>),
    ("hsv", build::<Hsv>),
    ("edges", build::<Edges>),
    ("normals_from_depth", build::<NormalsFromDepth>),
    ("depth_from_disparity", build::<DepthFromDisparity>),
    ("depth_from_distance", build::<DepthFromDistance>),
    ("points", build::<Points>),
    ("labels_from_objects", build::<LabelsFromObjects>),
    ("objects_from_ids", Objects::FROM_IDS),
];

/// How a built-in kind with this many channels reads a picture. The trait's default leaves colours
/// to a kind of one channel, because a user's `decode` may unpack them.
fn pixels_for(channels: usize) -> Pixels {
    match channels {
        1 => Pixels::Gray,
        2 => Pixels::Stored,
        _ => Pixels::Colors,
    }
}

/// The tasks in `from`, which must be as many as `roles`.
fn input_names<const N: usize>(keys: &mut Keys, roles: [&str; N]) -> Result<[String; N]> {
    keys.required_list("from")?.try_into().map_err(|names| {
        Error::config(format!("\"from\" cannot be {names:?}"))
            .with_help(format!("name the tasks for {}", roles.join(" and ")))
    })
}

/// What a dependency has to be.
#[derive(Clone, Copy)]
enum InputRole {
    Image { channels: usize },
    Camera,
    Pose,
    Vector,
}

impl InputRole {
    fn fits(self, input: &dyn Representation) -> bool {
        let geometry = input.geometry();
        match self {
            Self::Image { channels } => {
                let has_labels = input.classes().is_some() || input.has_ids();
                geometry.is_image() && !has_labels && input.channels() == channels
            }
            Self::Camera => geometry.is_camera(),
            Self::Pose => geometry.is_pose(),
            Self::Vector => geometry.is_fixed() && input.classes().is_none(),
        }
    }

    fn describe(self) -> String {
        match self {
            Self::Image { channels } => format!("an image with {channels} channels"),
            Self::Camera => "intrinsics".to_owned(),
            Self::Pose => "a pose".to_owned(),
            Self::Vector => "a vector".to_owned(),
        }
    }
}

/// Refuses dependencies that do not fit their roles.
fn check_inputs(inputs: &[&dyn Representation], roles: &[InputRole]) -> Result<()> {
    for (&input, role) in inputs.iter().zip(roles) {
        if !role.fits(input) {
            let cause = format!("it needs {}, but depends on {input}", role.describe());
            return Err(Error::config(cause).with_help("check \"from\" and its order"));
        }
    }
    Ok(())
}

/// The classes of a dependency that must have some.
fn classes_of(input: &dyn Representation) -> Result<&Classes> {
    let classes = input.classes().filter(|_| input.geometry().is_image());
    classes.ok_or_else(|| {
        Error::config(format!(
            "it needs an image of labels, but depends on {input}"
        ))
        .with_help("check \"from\"")
    })
}

/// The hooks that all built-in kinds answer alike. Each has a field `name`.
macro_rules! common_hooks {
    () => {
        fn name(&self) -> &str {
            &self.name
        }

        fn decodes_pixels_alone(&self) -> bool {
            true
        }

        fn keeps_size(&self) -> bool {
            true
        }
    };
    (channels: $channels:literal) => {
        super::common_hooks!();

        fn channels(&self) -> usize {
            $channels
        }

        fn pixels(&self) -> crate::io::format::Pixels {
            super::pixels_for($channels)
        }

        fn decodes_rows_alone(&self) -> bool {
            true
        }
    };
}
use common_hooks;

/// The hooks of a kind that is drawn as depth is: through a colour map, without its outliers.
macro_rules! color_map_hooks {
    () => {
        fn draw_range(&self, values: &crate::task::values::Values) -> Result<[f32; 2]> {
            crate::task::draw::robust_range(values)
        }

        fn draw(
            &self,
            values: &crate::task::values::Values,
            range: [f32; 2],
        ) -> Result<crate::array::Array> {
            crate::task::draw::color_map(values, range)
        }
    };
}
use color_map_hooks;
