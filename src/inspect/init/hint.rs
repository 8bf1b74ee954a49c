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
    (Hint::Pose, &["pose", "extrinsic", "action"]),
    (Hint::Labels, LABEL_WORDS),
    (Hint::Camera, &["camera", "intrinsic", "calib"]),
    (Hint::Photo, PHOTO_WORDS),
];
const LABEL_WORDS: &[&str] = &[
    "sem", "seg", "label", "mask", "class", "annot", "gtfine", "gtcoarse",
];
const PHOTO_WORDS: &[&str] = &[
    "rgb", "image", "img", "photo", "frame", "color", "clean", "final", "jpeg",
];

impl Hint {
    /// The first hint that has a word anywhere in `name`, in either case.
    pub fn of(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        for (hint, words) in WORDS {
            if words.iter().any(|word| name.contains(word)) {
                return Some(hint);
            }
        }
        None
    }
}
