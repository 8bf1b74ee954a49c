//! What the name of a folder or a file says about its contents.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hint {
    Depth,
    Disparity,
    Normals,
    Flow,
    Camera,
    Pose,
    Labels,
    Photo,
}

/// The words that give each hint. Earlier hints win, so that `depth_images` is depth.
const WORDS: [(Hint, &[&str]); 8] = [
    (Hint::Depth, &["depth"]),
    (Hint::Disparity, &["disp"]),
    (Hint::Normals, &["norm"]),
    (Hint::Flow, &["flow"]),
    (Hint::Pose, POSE_WORDS),
    (Hint::Labels, LABEL_WORDS),
    (Hint::Camera, &["camera", "intrinsic", "calib"]),
    (Hint::Photo, PHOTO_WORDS),
];
const POSE_WORDS: &[&str] = &["pose", "extrinsic", "action", "traj", "c2w", "w2c"];
#[rustfmt::skip]
const LABEL_WORDS: &[&str] = &[
    "sem", "seg", "label", "mask", "class", "annot", "gtfine", "gtcoarse", "instance", "panoptic",
    "trimap", "colormap", "occlusion",
];
const PHOTO_WORDS: &[&str] = &[
    "rgb", "image", "img", "photo", "frame", "color", "colour", "clean", "final", "jpeg",
];

/// Words that only happen to contain one of those above.
#[rustfmt::skip]
const MISLEADING_WORDS: &[&str] = &[
    "flower", "roboflow", "tensorflow", "display", "abnormal", "normalized", "normalised",
    "exposed", "purpose", "extraction", "assembl", "ensemble", "basement", "classroom",
];

impl Hint {
    /// The first hint that has a word anywhere in `name`, in either case.
    pub fn of(name: &str) -> Option<Self> {
        let mut name = name.to_lowercase();
        for word in MISLEADING_WORDS {
            name = name.replace(word, " ");
        }
        for (hint, words) in WORDS {
            if words.iter().any(|word| name.contains(word)) {
                return Some(hint);
            }
        }
        None
    }

    /// Whether it names an image of measurements, and not of labels or colours.
    pub fn is_measured(self) -> bool {
        matches!(
            self,
            Self::Depth | Self::Disparity | Self::Normals | Self::Flow
        )
    }

    /// What it promises in words, unless photos may have such a name.
    pub fn expectation(self) -> Option<&'static str> {
        match self {
            Self::Depth => Some("depth"),
            Self::Disparity => Some("disparity"),
            Self::Normals => Some("normals"),
            Self::Flow => Some("flow"),
            Self::Pose => Some("poses"),
            Self::Labels => Some("labels"),
            Self::Camera | Self::Photo => None,
        }
    }
}

/// Whether a name tells of labels that number the objects in an image.
pub(super) fn names_instances(name: &str) -> bool {
    let name = name.to_lowercase();
    let words = ["inst", "panoptic", "object"];
    words.iter().any(|word| name.contains(word))
}

/// Whether a name tells of a mask that says where a measurement has data.
pub(super) fn names_validity(name: &str) -> bool {
    let name = name.to_lowercase();
    ["valid", "mask"].iter().any(|word| name.contains(word))
}

/// Whether a name tells of poses that map from the world to the camera.
pub(super) fn names_world_to_camera(name: &str) -> bool {
    let name = name.to_lowercase().replace(['_', '-', ' '], "");
    let words = ["extrinsic", "w2c", "worldtocam", "world2cam"];
    words.iter().any(|word| name.contains(word))
}

/// The name of a task that is called after the key of its array.
pub(super) fn name_of_key(key: &str) -> String {
    key.trim_matches('/').replace(['/', '.', ' '], "_")
}
