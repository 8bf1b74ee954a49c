//! The cameras and images of a COLMAP model, binary or text. Its 3D points are never read.

use std::collections::HashMap;

use bytes::Buf;

use super::{FocalLength, ListedCamera, ListedImage};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::{Pose, Size, vector};
use crate::io::text;

/// The name of each camera model by its number and, for those that are read, how many focal lengths
/// and coefficients it has. The principal point lies between these.
const MODELS: [(&str, Option<[usize; 2]>); 12] = [
    ("SIMPLE_PINHOLE", Some([1, 0])),
    ("PINHOLE", Some([2, 0])),
    ("SIMPLE_RADIAL", Some([1, 1])),
    ("RADIAL", Some([1, 2])),
    ("OPENCV", Some([2, 4])),
    ("OPENCV_FISHEYE", Some([2, 4])),
    ("FULL_OPENCV", Some([2, 8])),
    ("FOV", None),
    ("SIMPLE_RADIAL_FISHEYE", Some([1, 1])),
    ("RADIAL_FISHEYE", Some([1, 2])),
    ("THIN_PRISM_FISHEYE", None),
    ("RAD_TAN_THIN_PRISM_FISHEYE", None),
];

/// A feature is two f64 and the id of its 3D point.
const FEATURE_BYTES: u64 = 24;

#[derive(Clone, Copy)]
pub(super) struct CameraModel {
    focal_lengths: usize,
    coefficients: usize,
    pub is_fisheye: bool,
}

impl CameraModel {
    pub fn named(name: &str) -> Result<Self> {
        let known = MODELS.iter().find(|(it, _)| it.eq_ignore_ascii_case(name));
        let Some(&(name, Some([focal_lengths, coefficients]))) = known else {
            let cause = format!("the camera model {name} is not supported");
            let help = "undistort the images, as with `colmap image_undistorter`";
            return Err(Error::new(ErrorKind::Unsupported, cause).with_help(help));
        };
        Ok(Self {
            focal_lengths,
            coefficients,
            is_fisheye: name.ends_with("FISHEYE"),
        })
    }

    fn parameters(self) -> usize {
        self.focal_lengths + 2 + self.coefficients
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(cause).with_help("copy or export the COLMAP model again")
}

/// Whether a path could be that of a model's cameras, in the binary form.
pub(crate) fn is_binary(path: &str) -> bool {
    path.ends_with("cameras.bin")
}

/// A model's cameras, by their ids.
#[derive(Default)]
pub(crate) struct Cameras(HashMap<u32, ListedCamera>);

impl Cameras {
    pub fn from_binary(bytes: &[u8]) -> Result<Self> {
        let mut cameras = Self::default();
        for_each_record(bytes, |rest| {
            let (id, number) = (whole(rest.try_get_u32_le())?, whole(rest.try_get_u32_le())?);
            let model = match MODELS.get(number as usize) {
                Some((name, _)) => CameraModel::named(name)?,
                None => CameraModel::named(&number.to_string())?,
            };
            let sides = [whole(rest.try_get_u64_le())?, whole(rest.try_get_u64_le())?];
            cameras.add(id, model, sides, &floats(rest, model.parameters())?)
        })?;
        Ok(cameras)
    }

    pub fn from_text(bytes: &[u8]) -> Result<Self> {
        let mut cameras = Self::default();
        for_each_line(bytes, |words| {
            let [id, model, width, height, parameters @ ..] = words else {
                return if words.is_empty() {
                    Ok(())
                } else {
                    Err(damaged("it is cut short"))
                };
            };
            let parameters: Vec<_> = parameters
                .iter()
                .map(|it| parse(it))
                .collect::<Result<_>>()?;
            let sides = [parse(width)?, parse(height)?];
            cameras.add(parse(id)?, CameraModel::named(model)?, sides, &parameters)
        })?;
        Ok(cameras)
    }

    fn add(&mut self, id: u32, model: CameraModel, sides: [u64; 2], numbers: &[f64]) -> Result<()> {
        let (found, wanted) = (numbers.len(), model.parameters());
        if found != wanted {
            return Err(damaged(format!(
                "camera {id} has {found} parameters, not {wanted}"
            )));
        }
        let (focal, rest) = numbers.split_at(model.focal_lengths);
        let [width, height] = sides.map(|side| u32::try_from(side).unwrap_or(0) as usize);
        let camera = ListedCamera {
            size: Some(Size { height, width }),
            focal_x: FocalLength::Pixels(focal[0]),
            focal_y: focal.get(1).copied().map(FocalLength::Pixels),
            // COLMAP puts the centre of the first pixel at a half.
            centre: [Some(rest[0] - 0.5), Some(rest[1] - 0.5)],
            lens: super::lens(model.is_fisheye, &rest[2..])?,
        };
        let Some(camera) = camera.if_possible() else {
            return Err(damaged(format!(
                "camera {id} has an impossible size or parameter"
            )));
        };
        match self.0.insert(id, camera) {
            Some(_) => Err(damaged(format!("two cameras have the id {id}"))),
            None => Ok(()),
        }
    }

    pub fn images_from_binary(&self, bytes: &[u8]) -> Result<Vec<ListedImage>> {
        let mut images = Vec::new();
        for_each_record(bytes, |rest| {
            whole(rest.try_get_u32_le())?;
            let (pose, camera) = (floats(rest, 7)?, whole(rest.try_get_u32_le())?);
            let name = whole(std::ffi::CStr::from_bytes_until_nul(rest))?.to_bytes();
            let (length, name) = (name.len(), String::from_utf8_lossy(name).into_owned());
            rest.advance(length + 1);
            let features = whole(rest.try_get_u64_le())?.saturating_mul(FEATURE_BYTES);
            *rest = whole(rest.get(whole(usize::try_from(features))?..).ok_or(()))?;
            images.push(self.image(name, camera, &pose)?);
            Ok(())
        })?;
        Ok(images)
    }

    pub fn images_from_text(&self, bytes: &[u8]) -> Result<Vec<ListedImage>> {
        let mut images = Vec::new();
        let mut follows_an_image = false;
        for_each_line(bytes, |words| {
            // The line of an image's features may be empty, and editors then often drop it.
            let could_be_features =
                words.len() % 3 == 0 && words.last().is_some_and(|it| it.parse::<i128>().is_ok());
            if std::mem::take(&mut follows_an_image) && could_be_features || words.is_empty() {
                return Ok(());
            }
            let Some(([_, pose @ .., camera], name @ [_, ..])) = words.split_at_checked(9) else {
                return Err(damaged("it is cut short"));
            };
            let pose: Vec<_> = pose.iter().map(|it| parse(it)).collect::<Result<_>>()?;
            images.push(self.image(name.join(" "), parse(camera)?, &pose)?);
            follows_an_image = true;
            Ok(())
        })?;
        Ok(images)
    }

    /// `pose` is `qw qx qy qz tx ty tz`, from the world to the camera.
    fn image(&self, name: String, camera: u32, pose: &[f64]) -> Result<ListedImage> {
        let Some(camera) = self.0.get(&camera).cloned() else {
            return Err(damaged(format!(
                "{name:?} has the camera {camera}, which is not listed"
            )));
        };
        let mut rotation = [pose[1], pose[2], pose[3], pose[0]];
        let is_unit = (vector::normalize(&mut rotation) - 1.0).abs() <= 0.01;
        if !(is_unit && pose.iter().all(|it| it.is_finite())) {
            return Err(damaged(format!("the pose of {name:?} is no rigid motion")));
        }
        let to_camera = Pose::from_quaternion([pose[4], pose[5], pose[6]].into(), rotation);
        let matrix = to_camera.inverse().to_matrix();
        Ok(ListedImage {
            name,
            camera,
            pose: std::array::from_fn(|index| matrix[index]),
        })
    }
}

fn whole<T, E>(read: Result<T, E>) -> Result<T> {
    read.map_err(|_| damaged("it is cut short, or a count in it is too large"))
}

fn floats(rest: &mut &[u8], count: usize) -> Result<Vec<f64>> {
    (0..count).map(|_| whole(rest.try_get_f64_le())).collect()
}

fn parse<T: std::str::FromStr>(word: &str) -> Result<T> {
    word.parse()
        .map_err(|_| damaged(format!("{word:.40} is not the number that belongs there")))
}

/// Nothing is reserved for the count, so one that is too large only runs into the end.
fn for_each_record(mut rest: &[u8], mut read: impl FnMut(&mut &[u8]) -> Result<()>) -> Result<()> {
    for _ in 0..whole(rest.try_get_u64_le())? {
        read(&mut rest)?;
    }
    match rest.len() {
        0 => Ok(()),
        more => Err(damaged(format!("{more} bytes follow its last record"))),
    }
}

/// Gives the words of each line that is no comment.
fn for_each_line(bytes: &[u8], mut read: impl FnMut(&[&str]) -> Result<()>) -> Result<()> {
    let text = text::decode(bytes)?;
    let mut words = Vec::new();
    for (line, number) in text.lines().flat_map(|it| it.split('\r')).zip(1_u64..) {
        if !line.trim_start().starts_with('#') {
            words.clear();
            words.extend(line.split_whitespace());
            read(&words).map_err(|error| error.within(format!("line {number}")))?;
        }
    }
    Ok(())
}
