//! Naming and checking the tasks that a derived kind depends on.

use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::task::{Classes, Representation};

/// The tasks in `from`, which must be as many as `roles`.
pub(super) fn from_keys<const N: usize>(keys: &mut Keys, roles: [&str; N]) -> Result<[String; N]> {
    keys.required_list("from")?.try_into().map_err(|names| {
        Error::config(format!("\"from\" cannot be {names:?}"))
            .with_help(format!("name the tasks for {}", roles.join(" and ")))
    })
}

/// What a dependency has to be.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Image { channels: usize },
    Camera,
    Pose,
    Vector,
}

impl Role {
    fn fits(self, input: &dyn Representation) -> bool {
        let geometry = input.geometry();
        match self {
            Self::Image { channels } => {
                let has_labels = input.classes().is_some() || input.has_ids();
                geometry.is_image() && !has_labels && input.channels() == channels
            }
            Self::Camera => geometry.is_camera(),
            Self::Pose => geometry.is_pose(),
            Self::Vector => geometry.is_fixed(),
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
pub(super) fn check(inputs: &[&dyn Representation], roles: &[Role]) -> Result<()> {
    for (&input, role) in inputs.iter().zip(roles) {
        if !role.fits(input) {
            let cause = format!("it needs {}, but depends on {input}", role.describe());
            return Err(Error::config(cause).with_help("check \"from\" and its order"));
        }
    }
    Ok(())
}

/// The classes of a dependency that must have some.
pub(super) fn classes_of(input: &dyn Representation) -> Result<&Classes> {
    input.classes().ok_or_else(|| {
        Error::config(format!("it needs labels, but depends on {input}"))
            .with_help("check \"from\"")
    })
}
