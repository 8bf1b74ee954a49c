//! The manifests in `docs/manifests`, each on a made-up tree with its dataset's layout.
//!
//! Every image is one row of pixels.

mod known;
mod like;

use std::fs;
use std::path::PathBuf;

use candle_core::DType;
use candle_multitask::{Array, Element, IGNORED, MultiTaskReader, Sample};
use png::ColorType::{Grayscale, Indexed, Rgb};
use png::{BitDepth, ColorType};
use serde_json::json;
use tempfile::TempDir;

use crate::common::TestResult;

const NAN: f32 = f32::NAN;

/// A temporary folder that a test fills with files.
struct Tree(TempDir);

impl Tree {
    fn new() -> TestResult<Self> {
        Ok(Self(TempDir::new()?))
    }

    /// A path in the tree, whose folder exists.
    fn path(&self, path: &str) -> TestResult<PathBuf> {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().ok_or("a file needs a folder")?)?;
        Ok(path)
    }

    fn file(&self, path: &str, contents: impl AsRef<[u8]>) -> TestResult {
        Ok(fs::write(self.path(path)?, contents)?)
    }

    fn array<T: Element>(&self, path: &str, elements: &[T], shape: &[usize]) -> TestResult {
        Ok(Array::new(elements.to_vec(), shape)?.save(self.path(path)?)?)
    }

    /// A grey picture, as PNG or JPEG.
    fn photo(&self, path: &str, width: u32, grey: u8) -> TestResult {
        let photo = image::RgbImage::from_pixel(width, 1, image::Rgb([grey; 3]));
        Ok(photo.save(self.path(path)?)?)
    }

    fn png(&self, path: &str, color: ColorType, depth: BitDepth, bytes: &[u8]) -> TestResult {
        let width = bytes.len() * 8 / depth as usize / color.samples();
        let file = fs::File::create(self.path(path)?)?;
        let mut encoder = png::Encoder::new(file, width.try_into()?, 1);
        encoder.set_color(color);
        encoder.set_depth(depth);
        if color == Indexed {
            // No colour equals its index, so reading colours for labels would show.
            let palette: Vec<u8> = (0..=255).rev().flat_map(|grey| [grey; 3]).collect();
            encoder.set_palette(palette);
        }
        Ok(encoder.write_header()?.write_image_data(bytes)?)
    }

    fn png8(&self, path: &str, color: ColorType, samples: &[u8]) -> TestResult {
        self.png(path, color, BitDepth::Eight, samples)
    }

    fn png16(&self, path: &str, color: ColorType, samples: &[u16]) -> TestResult {
        let bytes: Vec<u8> = samples
            .iter()
            .flat_map(|sample| sample.to_be_bytes())
            .collect();
        self.png(path, color, BitDepth::Sixteen, &bytes)
    }

    /// A `.flo` or `.dpt` file.
    fn middlebury(&self, path: &str, width: u32, numbers: &[f32]) -> TestResult {
        let height = 1u32;
        let mut bytes = [*b"PIEH", width.to_le_bytes(), height.to_le_bytes()].concat();
        bytes.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        self.file(path, bytes)
    }

    fn open(&self, dataset: &str) -> TestResult<MultiTaskReader> {
        let manifest = format!("docs/manifests/{dataset}.json");
        Ok(MultiTaskReader::builder(self.0.path())
            .manifest_file(manifest)
            .no_cache()
            .build()?)
    }
}

fn ids(reader: &MultiTaskReader) -> Vec<&str> {
    reader.ids().collect()
}

/// The classes of a label task, or the ones and zeros of a mask.
fn integers(sample: &Sample, key: &str) -> TestResult<Vec<u32>> {
    Ok(sample[key].flatten_all()?.to_dtype(DType::U32)?.to_vec1()?)
}

fn class_name(reader: &MultiTaskReader, task: &str, class: usize) -> TestResult<String> {
    let classes = reader
        .representations()
        .find(|found| found.name() == task)
        .and_then(|found| found.classes());
    Ok(classes.ok_or("the task has no classes")?.names()[class].to_string())
}

/// A NaN in `expected` stands for a pixel that is masked.
#[track_caller]
fn assert_values(sample: &Sample, task: &str, expected: &[f32]) -> TestResult {
    let mut found = sample[task].flatten_all()?.to_vec1::<f32>()?;
    if let Some(mask) = sample.get(&format!("{task}.valid")) {
        let mask = mask.flatten_all()?.to_vec1::<u8>()?;
        let channels = found.len() / mask.len();
        for (pixel, valid) in found.chunks_mut(channels).zip(mask) {
            if valid == 0 {
                pixel.fill(NAN);
            }
        }
    }
    let agree = |(a, b): (&f32, &f32)| (a - b).abs() < 1e-4 || a.is_nan() && b.is_nan();
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(agree),
        "{task}: {found:?} ≠ {expected:?}"
    );
    Ok(())
}

#[test]
fn dronescapes_clips_depth_centres_normals_and_keeps_unlabelled_frames() -> TestResult {
    const DEPTH: &str = "depth_sfm_manual202204";
    const NORMALS: &str = "normals_sfm_manual202204";
    let tree = Tree::new()?;
    for id in ["part0/lake_2", "part1/lake_10"] {
        let normals = [0.5f32, 0.5, 1., 0., 0., 0., 0.2, 0.9, 0.5];
        tree.array(&format!("rgb/{id}.npz"), &[9u8; 9], &[1, 3, 3])?;
        tree.array(&format!("{DEPTH}/{id}.npz"), &[42.5f32, 0., 900.], &[1, 3])?;
        tree.array(&format!("{NORMALS}/{id}.npz"), &normals, &[1, 3, 3])?;
    }
    tree.array("semantic_segprop8/lake_2.npz", &[0u8, 5, 7], &[1, 3])?;

    let reader = tree.open("dronescapes")?;
    assert_eq!(ids(&reader), ["lake_2", "lake_10"]);
    let sample = reader.get("lake_2")?;
    assert_values(&sample, DEPTH, &[42.5, NAN, 300.])?;
    let normals = [0., 0., 1., NAN, NAN, NAN, -0.6, 0.8, 0.];
    assert_values(&sample, NORMALS, &normals)?;
    assert_eq!(integers(&sample, "semantic_segprop8")?, [0, 5, 7]);
    assert_eq!(class_name(&reader, "semantic_segprop8", 5)?, "water");
    assert!(!reader.get("lake_10")?.has("semantic_segprop8"));
    Ok(())
}

#[test]
fn cityscapes_gives_training_classes_and_metres_from_each_frames_camera() -> TestResult {
    let train = "train/ulm/ulm_000001_000019";
    let val = "val/lindau/lindau_000002_000019";
    let tree = Tree::new()?;
    for (id, fx, baseline) in [(train, 2000, 0.25), (val, 1000, 0.2)] {
        tree.photo(&format!("leftImg8bit/{id}_leftImg8bit.png"), 5, 9)?;
        tree.photo(&format!("gtFine/{id}_gtFine_color.png"), 4, 9)?;
        let labels = format!("gtFine/{id}_gtFine_labelIds.png");
        tree.png8(&labels, Grayscale, &[7, 26, 33, 9, 7])?;
        let disparity = format!("disparity/{id}_disparity.png");
        tree.png16(&disparity, Grayscale, &[0, 1, 2561, 12801, 65])?;
        let camera = json!({
            "extrinsic": {
                "baseline": baseline,
                "pitch": 0.04, "roll": 0, "x": 1.5, "y": 0, "yaw": 0, "z": 1.25,
            },
            "intrinsic": {"fx": fx, "fy": 2100, "u0": 1.5, "v0": 0.25},
        });
        tree.file(&format!("camera/{id}_camera.json"), camera.to_string())?;
    }
    let unlabelled = "leftImg8bit/train_extra/trier/trier_000000_000019_leftImg8bit.png";
    tree.photo(unlabelled, 4, 9)?;

    let reader = tree.open("cityscapes")?;
    assert_eq!(ids(&reader), [train, val]);
    assert_eq!(ids(&reader.split("train")?), [train]);
    assert_eq!(ids(&reader.split("val")?), [val]);
    let sample = reader.get(train)?;
    assert_eq!(integers(&sample, "semantic")?, [0, 13, 18, IGNORED, 0]);
    assert_eq!(class_name(&reader, "semantic", 13)?, "car");
    let camera = [2000., 0., 1.5, 0., 2100., 0.25, 0., 0., 1.];
    assert_values(&sample, "camera", &camera)?;
    // (2561 − 1) / 256 = 10 pixels, and 2000 · 0.25 / 10 = 50 metres. The last would be 2 km.
    assert_values(&sample, "disparity", &[NAN, 0., 10., 50., 0.25])?;
    assert_values(&sample, "depth", &[NAN, NAN, 50., 10., NAN])?;
    assert_eq!(integers(&sample, "disparity.valid")?, [0, 1, 1, 1, 1]);
    assert_eq!(integers(&sample, "depth.valid")?, [0, 0, 1, 1, 0]);
    assert_values(&reader.get(val)?, "depth", &[NAN, NAN, 20., 4., NAN])
}

#[test]
fn nyud_counts_classes_from_zero_and_masks_zeros() -> TestResult {
    let tree = Tree::new()?;
    for (split, id) in [("train", "0003"), ("val", "0001")] {
        let normals = [0.6f32, 0., -0.8, 0., 1., 0., 0., 0., 0.];
        tree.photo(&format!("images/{id}.jpg"), 3, 9)?;
        tree.array(&format!("depth/{id}.npy"), &[2.5f32, 0., 9.75], &[1, 3])?;
        tree.array(&format!("normals/{id}.npy"), &normals, &[1, 3, 3])?;
        tree.array(&format!("edge/{id}.npy"), &[0f64, 1., 0.], &[1, 3])?;
        tree.png8(&format!("segmentation/{id}.png"), Grayscale, &[0, 1, 40])?;
        tree.file(&format!("gt_sets/{split}.txt"), format!("{id}\n"))?;
    }

    let reader = tree.open("nyud")?;
    assert_eq!(ids(&reader.split("train")?), ["0003"]);
    assert_eq!(ids(&reader.split("val")?), ["0001"]);
    let sample = reader.get("0003")?;
    assert_eq!(integers(&sample, "semantic")?, [IGNORED, 0, 39]);
    assert_eq!(class_name(&reader, "semantic", 39)?, "other prop");
    assert_values(&sample, "depth", &[2.5, NAN, 9.75])?;
    let normals = [0.6, 0., -0.8, 0., 1., 0., NAN, NAN, NAN];
    assert_values(&sample, "normals", &normals)?;
    assert_values(&sample, "edges", &[0., 1., 0.])
}

#[test]
fn voc_reads_palette_indices_and_drops_photos_without_labels() -> TestResult {
    let tree = Tree::new()?;
    for (split, id) in [("train", "2007_000001"), ("val", "2008_000002")] {
        tree.photo(&format!("JPEGImages/{id}.jpg"), 4, 9)?;
        let labels = format!("SegmentationClass/{id}.png");
        tree.png8(&labels, Indexed, &[0, 15, 255, 20])?;
        let list = format!("ImageSets/Segmentation/{split}.txt");
        tree.file(&list, format!("{id}\n"))?;
    }
    tree.photo("JPEGImages/2007_000005.jpg", 4, 9)?;

    let reader = tree.open("voc")?;
    assert_eq!(ids(&reader), ["2007_000001", "2008_000002"]);
    assert_eq!(ids(&reader.split("train")?), ["2007_000001"]);
    assert_eq!(ids(&reader.split("val")?), ["2008_000002"]);
    assert_eq!(integers(&reader.get(0)?, "semantic")?, [0, 15, IGNORED, 20]);
    assert_eq!(class_name(&reader, "semantic", 15)?, "person");
    Ok(())
}

#[test]
fn kitti_pairs_frames_and_gives_flow_and_disparity_in_pixels() -> TestResult {
    let tree = Tree::new()?;
    for id in ["000000", "000010"] {
        tree.photo(&format!("image_2/{id}_10.png"), 2, 1)?;
        tree.photo(&format!("image_2/{id}_11.png"), 2, 2)?;
        tree.photo(&format!("image_3/{id}_10.png"), 2, 3)?;
        tree.photo(&format!("image_3/{id}_11.png"), 2, 4)?;
        let flow = [32768 + 96, 32768 - 128, 1, 0, 0, 0];
        tree.png16(&format!("flow_occ/{id}_10.png"), Rgb, &flow)?;
        tree.png16(&format!("disp_occ_0/{id}_10.png"), Grayscale, &[0, 3200])?;
        tree.png16(&format!("disp_occ_1/{id}_10.png"), Grayscale, &[256, 0])?;
    }

    let reader = tree.open("kitti")?;
    assert_eq!(ids(&reader), ["000000", "000010"]);
    let sample = reader.get("000010")?;
    for (task, grey) in [("rgb", 1.), ("rgb_next", 2.), ("rgb_right", 3.)] {
        assert_values(&sample, task, &[grey; 6])?;
    }
    assert_eq!(reader.task("rgb_right")?.view(), Some("right"));
    assert_values(&sample, "flow", &[1.5, -2., NAN, NAN])?;
    assert_eq!(integers(&sample, "flow.valid")?, [1, 0]);
    assert_values(&sample, "disparity", &[NAN, 12.5])?;
    assert_values(&sample, "disparity_next", &[1., NAN])
}

#[test]
fn sintel_keeps_the_last_frame_of_a_scene_without_flow() -> TestResult {
    let first = "cave_9/frame_0001";
    let last = "cave_9/frame_0002";
    let tree = Tree::new()?;
    for id in [first, last] {
        tree.photo(&format!("clean/{id}.png"), 2, 1)?;
        tree.photo(&format!("final/{id}.png"), 2, 2)?;
        tree.middlebury(&format!("depth/{id}.dpt"), 2, &[0.75, 31.])?;
        tree.png8(&format!("invalid/{id}.png"), Grayscale, &[1, 0])?;
    }
    tree.middlebury(&format!("flow/{first}.flo"), 2, &[1.5, -2., 0., 40.])?;
    tree.png8(&format!("occlusions/{first}.png"), Grayscale, &[0, 255])?;

    let reader = tree.open("sintel")?;
    assert_eq!(ids(&reader), [first, last]);
    let sample = reader.get(first)?;
    assert_values(&sample, "final", &[2.; 6])?;
    assert_values(&sample, "flow", &[1.5, -2., 0., 40.])?;
    assert_values(&sample, "depth", &[0.75, 31.])?;
    assert_eq!(integers(&sample, "occlusions")?, [0, 1]);
    assert_eq!(integers(&sample, "invalid")?, [1, 0]);
    assert_eq!(reader.missing_ids("flow")?, [last]);
    Ok(())
}

#[test]
fn taskonomy_gives_metres_and_masks_holes_and_uncertain_labels() -> TestResult {
    let labelled = "ashby/point_0_view_1";
    let unlabelled = "brill/point_0_view_1";
    let tree = Tree::new()?;
    for id in [labelled, unlabelled] {
        let path = |domain: &str| format!("{domain}/taskonomy/{id}_domain_{domain}.png");
        let normals = [204, 128, 26, 128, 128, 128, 127, 255, 127];
        tree.photo(&path("rgb"), 3, 9)?;
        tree.png16(&path("depth_zbuffer"), Grayscale, &[1280, 65535, 512])?;
        tree.png8(&path("normal"), Rgb, &normals)?;
    }
    let labels = format!("segment_semantic/taskonomy/{labelled}_domain_segmentsemantic.png");
    tree.png8(&labels, Grayscale, &[0, 1, 17])?;

    let reader = tree.open("taskonomy")?;
    assert_eq!(ids(&reader), [labelled, unlabelled]);
    let sample = reader.get(labelled)?;
    assert_values(&sample, "depth", &[2.5, NAN, 1.])?;
    // A stored n is (2n − 255) / 255.
    let normals = [153., 1., -203., NAN, NAN, NAN, -1., 255., -1.].map(|n| n / 255.);
    assert_values(&sample, "normals", &normals)?;
    assert_eq!(integers(&sample, "semantic")?, [IGNORED, 0, 16]);
    assert_eq!(class_name(&reader, "semantic", 16)?, "vase");
    assert!(!reader.get(unlabelled)?.has("semantic"));
    Ok(())
}
