//! The `transforms.json` of nerfstudio, instant-ngp and Blender, and WAI's `scene_meta.json`.

use std::sync::Arc;

use serde::Deserialize;

use super::colmap::CameraModel;
use super::{FocalLength, ListedCamera, ListedImage};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::{Distortion, Size};
use crate::io::text;

#[derive(Deserialize)]
struct Document {
    frames: Vec<Frame>,
    /// Only WAI has it.
    camera_convention: Option<String>,
    #[serde(flatten)]
    camera: CameraKeys,
}

#[derive(Deserialize)]
struct Frame {
    file_path: String,
    transform_matrix: Vec<[f64; 4]>,
    #[serde(flatten)]
    camera: CameraKeys,
}

#[derive(Deserialize)]
struct CameraKeys {
    w: Option<f64>,
    h: Option<f64>,
    fl_x: Option<f64>,
    fl_y: Option<f64>,
    camera_angle_x: Option<f64>,
    camera_angle_y: Option<f64>,
    cx: Option<f64>,
    cy: Option<f64>,
    camera_model: Option<String>,
    is_fisheye: Option<bool>,
    distortion_params: Option<Vec<f64>>,
    k1: Option<f64>,
    k2: Option<f64>,
    k3: Option<f64>,
    k4: Option<f64>,
    k5: Option<f64>,
    k6: Option<f64>,
    p1: Option<f64>,
    p2: Option<f64>,
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    let help = "give \"frames\" with a \"file_path\" and a \"transform_matrix\" each, and a camera \
                with \"fl_x\" or \"camera_angle_x\"";
    Error::corrupt(cause).with_help(help)
}

pub(crate) fn images(bytes: &[u8]) -> Result<Vec<ListedImage>> {
    let document: Document = serde_json::from_str(&text::decode(bytes)?).map_err(malformed)?;
    let is_wai = match document.camera_convention.as_deref() {
        None => false,
        Some(name) if name.eq_ignore_ascii_case("opencv") => true,
        Some(other) => {
            let error = Error::corrupt(format!("its \"camera_convention\" is {other:?}"));
            return Err(
                error.with_help("only \"opencv\" is known; for nerfstudio's, remove the key")
            );
        }
    };
    let image = |frame: Frame| {
        let in_frame = |error: Error| error.within(format!("the frame {:?}", frame.file_path));
        Ok(ListedImage {
            camera: camera_of([&frame.camera, &document.camera], is_wai).map_err(in_frame)?,
            pose: pose_of(&frame.transform_matrix, is_wai).map_err(in_frame)?,
            name: frame.file_path,
        })
    };
    document.frames.into_iter().map(image).collect()
}

/// Each key comes from the first of `keys` that has it.
fn camera_of(keys: [&CameraKeys; 2], is_wai: bool) -> Result<ListedCamera> {
    let number = |key: fn(&CameraKeys) -> Option<f64>| keys.into_iter().find_map(key);
    let focal = |pixels: Option<f64>, angle: Option<f64>| {
        pixels
            .map(FocalLength::Pixels)
            .or(angle.map(FocalLength::FieldOfView))
    };
    let Some(focal_x) = keys.iter().find_map(|it| focal(it.fl_x, it.camera_angle_x)) else {
        return Err(malformed("it has no focal length"));
    };
    let size = match (number(|it| it.h), number(|it| it.w)) {
        (Some(height), Some(width)) => Some(Size::from(
            [height, width].map(|side| side.round() as u32 as usize),
        )),
        (None, None) => None,
        _ => return Err(malformed("it has only one of \"w\" and \"h\"")),
    };
    let model = keys.iter().find_map(|it| it.camera_model.as_deref());
    let is_fisheye = model
        .map(CameraModel::named)
        .transpose()?
        .is_some_and(|it| it.is_fisheye)
        || keys.iter().find_map(|it| it.is_fisheye) == Some(true);
    let first_centre = if is_wai { 0.0 } else { 0.5 };
    let camera = ListedCamera {
        size,
        focal_x,
        focal_y: keys.iter().find_map(|it| focal(it.fl_y, it.camera_angle_y)),
        centre: [number(|it| it.cx), number(|it| it.cy)].map(|it| Some(it? - first_centre)),
        lens: lens_of(keys, is_fisheye)?,
    };
    camera
        .if_possible()
        .ok_or_else(|| malformed("it has an impossible size or focal length"))
}

fn lens_of(keys: [&CameraKeys; 2], is_fisheye: bool) -> Result<Option<Arc<Distortion>>> {
    // In the order of `distortion_params`, which wins within a frame, as in nerfstudio.
    let [own, common] = keys.map(|it| match &it.distortion_params {
        Some(list) => std::array::from_fn(|index| list.get(index).copied().or(Some(0.0))),
        None => [it.k1, it.k2, it.k3, it.k4, it.p1, it.p2],
    });
    let [k1, k2, k3, k4, p1, p2] = std::array::from_fn(|at| own[at].or(common[at]).unwrap_or(0.0));
    let lists = keys.iter().filter_map(|it| it.distortion_params.as_ref());
    let has_more = lists.flat_map(|it| it.iter().skip(6)).any(|&it| it != 0.0)
        || keys
            .iter()
            .flat_map(|it| [it.k5, it.k6])
            .flatten()
            .any(|it| it != 0.0);
    let unknown = match is_fisheye {
        _ if has_more => "coefficients beyond k1 to k4, p1 and p2",
        true if [p1, p2] != [0.0; 2] => "a fisheye with p1 or p2",
        true => return super::lens(true, &[k1, k2, k3, k4]),
        false if k4 != 0.0 => "the k4 of a perspective lens",
        false => return super::lens(false, &[k1, k2, p1, p2, k3]),
    };
    Err(Error::new(
        ErrorKind::Unsupported,
        format!("OpenCV's lenses do not cover {unknown}"),
    )
    .with_help("name the COLMAP model that the file was made from, or undistort the images"))
}

fn pose_of(rows: &[[f64; 4]], is_wai: bool) -> Result<[f64; 16]> {
    if !matches!(rows.len(), 3 | 4) {
        return Err(malformed("its matrix has neither 3 nor 4 rows"));
    }
    // Others have the axes `rub`.
    let signs = if is_wai {
        [1.0; 4]
    } else {
        [1.0, -1.0, -1.0, 1.0]
    };
    let row = |index: usize| rows.get(index).unwrap_or(&[0.0, 0.0, 0.0, 1.0]);
    Ok(std::array::from_fn(|index| {
        row(index / 4)[index % 4] * signs[index % 4]
    }))
}
