//! The known datasets. Each is a file in `docs/manifests`, a line here, and a section in
//! `docs/datasets.md`.

pub(super) struct Known {
    pub name: &'static str,
    pub manifest: &'static str,
    /// What the manifest only approximates, which `check` might not notice.
    pub doubt: Option<&'static str>,
}

impl Known {
    const fn with_doubt(self, doubt: &'static str) -> Self {
        Self {
            doubt: Some(doubt),
            ..self
        }
    }
}

/// A dataset with this name, whose manifest is this file of `docs/manifests`.
macro_rules! known {
    ($name:literal, $file:literal) => {
        Known {
            name: $name,
            manifest: include_str!(concat!("../../../../docs/manifests/", $file)),
            doubt: None,
        }
    };
}

pub(super) const KNOWN: &[Known] = &[
    known!("7scenes", "7scenes.json").with_doubt(UNCALIBRATED_PHOTOS),
    known!("ade20k", "ade20k.json"),
    known!("camvid", "camvid.json"),
    known!("cityscapes", "cityscapes.json"),
    known!("dronescapes", "dronescapes.json"),
    known!("hypersim", "hypersim.json").with_doubt(ALONG_RAYS),
    known!("kitti", "kitti_cameras.json").with_doubt(NOMINAL_BASELINE),
    known!("nyud", "nyud.json"),
    known!("nyud-invpt", "nyud_invpt.json"),
    known!("scannet", "scannet.json"),
    known!("sintel", "sintel_cameras.json").with_doubt(FAR_DEPTH),
    known!("tartanair", "tartanair.json"),
    known!("taskonomy", "taskonomy.json"),
    known!("vkitti2", "vkitti2.json"),
    known!("voc", "voc.json"),
];

const UNCALIBRATED_PHOTOS: &str =
    "the camera is that of the depth sensor, and the photos are not aligned with it";
const ALONG_RAYS: &str =
    "distance is along each pixel's ray; depth needs each scene's camera, which the download lacks";
const NOMINAL_BASELINE: &str =
    "depth uses the nominal baseline of 0.54 m, which may be 1 or 2% above a scene's own";
const FAR_DEPTH: &str =
    "depth beyond 70 counts as sky, as in evaluations; raise \"valid_range\" to keep more";
