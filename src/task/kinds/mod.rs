//! The built-in kinds of task. Each is also a `kind` in a manifest.

mod classification;
mod depth;
mod depth_from_disparity;
mod derived;
mod disparity;
mod edges;
mod flow;
mod hsv;
mod intrinsics;
mod normals;
mod normals_from_depth;
mod npz;
mod remap;
mod rgb;
mod vector;
mod vote;

use std::sync::Arc;

pub use classification::Classification;
pub use depth::Depth;
pub use depth_from_disparity::DepthFromDisparity;
pub use derived::Derived;
pub use disparity::Disparity;
pub use edges::Edges;
pub use flow::Flow;
pub use hsv::Hsv;
pub use intrinsics::Intrinsics;
pub use normals::Normals;
pub use normals_from_depth::NormalsFromDepth;
pub use npz::Npz;
pub use remap::Remap;
pub use rgb::Rgb;
pub use vector::Vector;
pub use vote::Vote;

use super::{Classes, LabelFormat, Representation};
use crate::error::{Error, Result};
use crate::io::keys::Keys;

type FromKeys = fn(&str, &mut Keys) -> Result<Arc<dyn Representation>>;

macro_rules! manifest_kinds {
    ($($name:literal => $kind:ty,)*) => {
        /// Each kind's name in a manifest, and how it is built from its keys.
        pub(crate) const BUILT_IN: &[(&str, FromKeys)] = &[$(($name, |name, keys| Ok(Arc::new(<$kind>::from_keys(name, keys)?)))),*];
    };
}

manifest_kinds! {
    "npz" => Npz,
    "rgb" => Rgb,
    "classification" => Classification,
    "depth" => Depth,
    "disparity" => Disparity,
    "normals" => Normals,
    "flow" => Flow,
    "intrinsics" => Intrinsics,
    "vector" => Vector,
    "remap" => Remap,
    "vote" => Vote,
    "hsv" => Hsv,
    "edges" => Edges,
    "normals_from_depth" => NormalsFromDepth,
    "depth_from_disparity" => DepthFromDisparity,
}

/// The hooks that built-in kinds share. Each has a `name`, and `Debug` prints all that it depends on.
/// If that text changes between releases, statistics are only computed again.
macro_rules! built_in {
    (channels: $channels:literal) => {
        super::built_in!();

        fn channels(&self) -> usize {
            $channels
        }

        fn decodes_rows_alone(&self) -> bool {
            true
        }
    };
    () => {
        fn name(&self) -> &str {
            &self.name
        }

        fn fingerprint(&self) -> Option<String> {
            Some(format!("{self:?}"))
        }
    };
}
use built_in;

/// The tasks in `from`, which must be as many as `roles`.
fn inputs<const N: usize>(keys: &mut Keys, roles: [&str; N]) -> Result<[String; N]> {
    let wrong = |names| {
        Error::config(format!("\"from\" cannot be {names:?}"))
            .with_help(format!("name the tasks for {}", roles.join(" and ")))
    };
    keys.required_list("from")?.try_into().map_err(wrong)
}

/// What a dependency has to be.
#[derive(Clone, Copy)]
enum Input {
    Image(usize),
    Camera,
    Number,
}

/// The answer to [`Representation::bind`] of a kind that only checks its inputs.
fn expect(
    inputs: &[&dyn Representation],
    expected: &[Input],
) -> Result<Option<Arc<dyn Representation>>> {
    for (input, expected) in inputs.iter().zip(expected) {
        let (geometry, numbers) = (input.geometry(), input.classes().is_none());
        let (fits, role) = match *expected {
            Input::Image(channels) => (
                geometry.is_image() && numbers && input.channels() == channels,
                format!("an image with {channels} channels"),
            ),
            Input::Camera => (geometry.is_camera(), "intrinsics".to_owned()),
            Input::Number => (geometry.is_fixed(), "a vector".to_owned()),
        };
        if !fits {
            return Err(
                Error::config(format!("it needs {role}, but depends on {input}"))
                    .with_help("check \"from\" and its order"),
            );
        }
    }
    Ok(None)
}

/// What the keys `one_hot` and `soft` ask for.
fn format_from(keys: &mut Keys) -> Result<LabelFormat> {
    match (keys.optional("one_hot")?, keys.optional("soft")?) {
        (Some(true), Some(true)) => Err(Error::config(
            "labels cannot be both \"one_hot\" and \"soft\"",
        )
        .with_help("keep one of the two")),
        (Some(true), _) => Ok(LabelFormat::OneHot),
        (_, Some(true)) => Ok(LabelFormat::Soft),
        _ => Ok(LabelFormat::Indices),
    }
}

/// The classes of a dependency that must have some.
fn classes_of(input: &dyn Representation) -> Result<&Classes> {
    input.classes().ok_or_else(|| {
        Error::config(format!("it needs labels, but depends on {input}"))
            .with_help("check \"from\"")
    })
}
