//! The manifests that `init --like` prints, each on a made-up tree with its dataset's layout.

use super::*;

/// A camera that is 1, 2 and 3 from the world's origin, and is not turned.
const MOVED: [f32; 16] = [
    1., 0., 0., 1., 0., 1., 0., 2., 0., 0., 1., 3., 0., 0., 0., 1.,
];
const MOVED_TEXT: &str = "1 0 0 1\n0 1 0 2\n0 0 1 3\n0 0 0 1\n";

fn camera(focal_length: f32, cx: f32, cy: f32) -> [f32; 9] {
    [focal_length, 0., cx, 0., focal_length, cy, 0., 0., 1.]
}

#[test]
fn a_flip_negates_the_x_of_dronescapes_normals() -> TestResult {
    const NORMALS: &str = "normals_sfm_manual202204";
    let tree = Tree::new()?;
    tree.array(&format!("{NORMALS}/a.npz"), &[0.2f32, 0.9, 0.5], &[1, 1, 3])?;
    let mut manifest = MultiTaskReader::builder(tree.0.path())
        .draft_manifest_like("dronescapes")?
        .manifest()
        .clone();
    manifest["transforms"] = json!([{"op": "random_horizontal_flip", "prob": 1}]);
    tree.file("multitask.json", manifest.to_string())?;
    let sample = MultiTaskReader::open(tree.0.path())?.get(0)?;
    assert_values(&sample, NORMALS, &[0.6, 0.8, 0.])
}

#[test]
fn invpts_nyud_has_its_normals_and_edges_in_bytes() -> TestResult {
    let tree = Tree::new()?;
    tree.photo("images/0001.png", 2, 9)?;
    tree.png8("normals/0001.png", Rgb, &[255, 0, 204, 127, 127, 127])?;
    tree.png8("edge/0001.png", Grayscale, &[255, 0])?;
    let sample = tree.open_like("nyud-invpt")?.get(0)?;
    assert_values(&sample, "normals", &[1., -1., 0.6, NAN, NAN, NAN])?;
    assert_values(&sample, "edges", &[1., 0.])
}

#[test]
fn camvid_has_a_pair_of_folders_for_each_split() -> TestResult {
    let tree = Tree::new()?;
    for split in ["train", "val", "test"] {
        tree.photo(&format!("{split}/a.png"), 3, 9)?;
        tree.png8(&format!("{split}annot/a.png"), Grayscale, &[0, 10, 11])?;
    }
    let reader = tree.open_like("camvid")?;
    assert_eq!(ids(&reader), ["test/a", "train/a", "val/a"]);
    assert_eq!(ids(&reader.split("val")?), ["val/a"]);
    assert_eq!(integers(&reader.get(0)?, "semantic")?, [0, 10, IGNORED]);
    assert_eq!(class_name(&reader, "semantic", 10)?, "bicyclist");
    Ok(())
}

#[test]
fn ade20k_reads_the_150_classes_of_the_benchmark() -> TestResult {
    let id = "validation/ADE_val_00000001";
    let tree = Tree::new()?;
    tree.photo(&format!("images/{id}.jpg"), 3, 9)?;
    tree.png8(&format!("annotations/{id}.png"), Grayscale, &[0, 1, 150])?;
    let reader = tree.open_like("ade20k")?.split("val")?;
    assert_eq!(integers(&reader.get(id)?, "semantic")?, [IGNORED, 0, 149]);
    assert_eq!(class_name(&reader, "semantic", 149)?, "flag");
    Ok(())
}

#[test]
fn the_full_ade20k_has_its_classes_in_red_and_green() -> TestResult {
    let id = "ADE/training/urban/street/ADE_train_00000001";
    let tree = Tree::new()?;
    tree.photo(&format!("images/{id}.jpg"), 3, 9)?;
    let colors = [0, 0, 0, 30, 5, 77, 140, 104, 200];
    tree.png8(&format!("images/{id}_seg.png"), Rgb, &colors)?;
    tree.png8(&format!("images/{id}_parts_1.png"), Rgb, &colors)?;
    let reader = tree.open_like("ade20k")?.split("train")?;
    assert_eq!(ids(&reader), [id]);
    // 3 · 256 + 5 = 773 and 14 · 256 + 104 = 3688, counted from 1.
    assert_eq!(integers(&reader.get(0)?, "objects")?, [IGNORED, 772, 3687]);
    Ok(())
}

#[test]
fn seven_scenes_has_two_marks_for_holes_and_splits_by_sequence() -> TestResult {
    let train = "heads/seq-02/frame-000000";
    let test = "heads/seq-01/frame-000000";
    let tree = Tree::new()?;
    for id in [train, test] {
        tree.photo(&format!("{id}.color.png"), 3, 9)?;
        tree.png16(&format!("{id}.depth.png"), Grayscale, &[0, 1500, 65535])?;
        tree.file(&format!("{id}.pose.txt"), MOVED_TEXT.replace(' ', "\t"))?;
    }
    tree.photo("heads/heads.png", 1, 9)?;
    tree.file("heads/TrainSplit.txt", "sequence2\n")?;

    let reader = tree.open_like("7-Scenes")?;
    assert_eq!(ids(&reader.split("train")?), [train]);
    assert_eq!(ids(&reader.split("test")?), [test]);
    let sample = reader.get(train)?;
    assert_values(&sample, "depth", &[NAN, 1.5, NAN])?;
    assert_values(&sample, "camera", &camera(585., 320., 240.))?;
    assert_values(&sample, "pose", &MOVED)
}

#[test]
fn scannet_has_two_cameras_for_each_scene_and_masks_lost_poses() -> TestResult {
    let tree = Tree::new()?;
    let lost = "-inf -inf -inf -inf\n".repeat(4);
    let matrix = |focal: u32| format!("{focal} 0 1.5 0\n0 {focal} 0.5 0\n0 0 1 0\n0 0 0 1\n");
    for (scene, focal_length, pose) in [("scene0000_00", 1170, MOVED_TEXT), ("scene1", 900, &lost)]
    {
        tree.photo(&format!("{scene}/color/0.jpg"), 4, 9)?;
        tree.png16(&format!("{scene}/depth/0.png"), Grayscale, &[0, 2250])?;
        tree.file(&format!("{scene}/pose/0.txt"), pose)?;
        let cameras = format!("{scene}/intrinsic/intrinsic");
        tree.file(&format!("{cameras}_color.txt"), matrix(focal_length))?;
        tree.file(&format!("{cameras}_depth.txt"), matrix(577))?;
    }

    let reader = tree.open_like("scannet")?;
    assert_eq!(ids(&reader), ["scene0000_00/0", "scene1/0"]);
    let sample = reader.get(0)?;
    assert_values(&sample, "depth", &[NAN, 2.25])?;
    assert_values(&sample, "camera", &camera(1170., 1.5, 0.5))?;
    assert_values(&sample, "depth_camera", &camera(577., 1.5, 0.5))?;
    assert_values(&sample, "pose", &MOVED)?;
    assert_values(&sample, "depth_pose", &MOVED)?;
    let other = reader.get(1)?;
    assert_values(&other, "camera", &camera(900., 1.5, 0.5))?;
    assert_eq!(integers(&other, "pose.valid")?, [0]);
    Ok(())
}

#[test]
fn tartanair_takes_a_row_of_poses_for_each_frame_and_turns_their_axes() -> TestResult {
    let run = "office/Easy/P000";
    let tree = Tree::new()?;
    for (side, east) in [("left", 2.), ("right", 2.25)] {
        for frame in ["000000", "000001"] {
            tree.photo(&format!("{run}/image_{side}/{frame}_{side}.png"), 2, 9)?;
            let depth = format!("{run}/depth_{side}/{frame}_{side}_depth.npy");
            tree.array(&depth, &[3.5f32, 10000.], &[1, 2])?;
            let segments = format!("{run}/seg_{side}/{frame}_{side}_seg.npy");
            tree.array(&segments, &[0u8, 255], &[1, 2])?;
        }
        let poses = format!("0 0 0 0 0 0 1\n1 {east} 3 0 0 0 1\n");
        tree.file(&format!("{run}/pose_{side}.txt"), poses)?;
    }
    let pair = format!("{run}/flow/000000_000001");
    tree.array(&format!("{pair}_flow.npy"), &[1f32, 2., 3., 4.], &[1, 2, 2])?;
    tree.array(&format!("{pair}_mask.npy"), &[0u8, 0], &[1, 2])?;

    let reader = tree.open_like("TartanAir")?;
    let last = "office/Easy/P000/000001";
    assert_eq!(ids(&reader), ["office/Easy/P000/000000", last]);
    assert_values(&reader.get(0)?, "flow", &[1., 2., 3., 4.])?;
    let sample = reader.get(last)?;
    assert!(!sample.has("flow"));
    assert_values(&sample, "depth", &[3.5, NAN])?;
    assert_values(&sample, "depth_right", &[3.5, NAN])?;
    assert_eq!(integers(&sample, "segments")?, [0, 255]);
    assert_values(&sample, "camera_right", &camera(320., 320., 240.))?;
    // The camera looks along the world's x. Its right is the world's y, and its down is z.
    let pose = |east: f32| {
        let rows = [[0., 0., 1., 1.], [1., 0., 0., east], [0., 1., 0., 3.]];
        [rows.concat(), vec![0., 0., 0., 1.]].concat()
    };
    assert_values(&sample, "pose", &pose(2.))?;
    assert_values(&sample, "pose_right", &pose(2.25))
}

#[test]
fn virtual_kitti_gives_metres_pixels_of_flow_and_classes_by_colour() -> TestResult {
    let path = |folder: &str, name: &str| format!("Scene01/clone/frames/{folder}/{name}");
    let tree = Tree::new()?;
    tree.photo(&path("rgb/Camera_0", "rgb_00000.jpg"), 3, 0)?;
    tree.photo(&path("rgb/Camera_1", "rgb_00000.jpg"), 3, 255)?;
    let depth = path("depth/Camera_0", "depth_00000.png");
    tree.png16(&depth, Grayscale, &[1250, 65535, 100])?;
    let flow = path("forwardFlow/Camera_0", "flow_00000.png");
    tree.png16(&flow, Rgb, &[65535, 0, 1, 9, 9, 0, 0, 0, 1])?;
    let labels = path("classSegmentation/Camera_0", "classgt_00000.png");
    tree.png8(&labels, Rgb, &[100, 60, 100, 0, 0, 0, 0, 139, 139])?;

    let reader = tree.open_like("vkitti2")?;
    assert_eq!(ids(&reader), ["Scene01/clone/00000"]);
    let sample = reader.get(0)?;
    assert_values(&sample, "rgb_right", &[255.; 9])?;
    assert_values(&sample, "depth", &[12.5, NAN, 1.])?;
    // The ends of the range are the width less one, and the height less one.
    assert_values(&sample, "flow", &[2., 0., NAN, NAN, -2., 0.])?;
    assert_eq!(integers(&sample, "semantic")?, [5, IGNORED, 13]);
    assert_eq!(class_name(&reader, "semantic", 5)?, "road");
    assert_values(&sample, "camera", &camera(725.0087, 620.5, 187.))
}

#[cfg(feature = "hdf5")]
#[test]
fn hypersim_gives_distances_but_no_camera_and_normals_that_face_the_camera() -> TestResult {
    let camera = "ai_001_001/images/scene_cam_00";
    let tree = Tree::new()?;
    let photo = format!("{camera}_final_preview/frame.0007.tonemap.jpg");
    tree.photo(&photo, 3, 9)?;
    for name in ["depth_meters", "normal_cam", "semantic"] {
        let bytes = fs::read(format!("tests/fixtures/hypersim/{name}.hdf5"))?;
        let path = format!("{camera}_geometry_hdf5/frame.0007.{name}.hdf5");
        tree.file(&path, bytes)?;
    }

    let reader = tree.open_like("hypersim")?;
    assert_eq!(ids(&reader), [format!("{camera}/0007")]);
    let sample = reader.get(0)?;
    assert_values(&sample, "distance", &[2., 4., NAN])?;
    assert!(!sample.has("camera") && !sample.has("depth"));
    let normals = [0., 0., -1., 0., -1., 0., NAN, NAN, NAN];
    assert_values(&sample, "normals", &normals)?;
    assert_eq!(integers(&sample, "semantic")?, [0, 39, IGNORED]);
    Ok(())
}

#[test]
fn sintel_gives_pairs_with_cameras_and_takes_the_sky_for_a_hole() -> TestResult {
    let first = "cave_9/frame_0001";
    let tree = Tree::new()?;
    let intrinsics = [700., 0., 0.5, 0., 700., 0., 0., 0., 1.];
    let world_to_camera = [1., 0., 0., -1., 0., 1., 0., -2., 0., 0., 1., -3.];
    let mut camera_file = b"PIEH".to_vec();
    for number in intrinsics.into_iter().chain(world_to_camera) {
        camera_file.extend(f64::to_le_bytes(number));
    }
    for (id, grey) in [(first, 1), ("cave_9/frame_0002", 2)] {
        tree.photo(&format!("clean/{id}.png"), 2, grey)?;
        tree.middlebury(&format!("depth/{id}.dpt"), 2, &[0.75, 1e10])?;
        tree.file(&format!("camdata_left/{id}.cam"), &camera_file)?;
        let disparities = format!("disparities/{id}.png");
        tree.png8(&disparities, Rgb, &[3, 32, 0, 0, 1, 128])?;
    }
    tree.middlebury(&format!("flow/{first}.flo"), 2, &[1.5, -2., 0., 40.])?;

    let reader = tree.open_like("sintel")?;
    assert_eq!(ids(&reader), [first]);
    let sample = reader.get(0)?;
    assert_values(&sample, "clean", &[[1.; 6], [2.; 6]].concat())?;
    assert_values(&sample, "flow", &[1.5, -2., 0., 40.])?;
    assert_values(&sample, "depth", &[0.75, NAN].repeat(2))?;
    // 4 · 3 + 32 / 64, and 1 / 64 + 128 / 16384.
    assert_values(&sample, "disparity", &[12.5, 0.0234375].repeat(2))?;
    assert_values(&sample, "camera", &camera(700., 0.5, 0.).repeat(2))?;
    assert_values(&sample, "pose", &MOVED.repeat(2))
}

#[test]
fn kitti_gives_a_camera_for_each_view_and_depth_in_metres() -> TestResult {
    let tree = Tree::new()?;
    for photo in ["2/000010_10", "2/000010_11", "3/000010_10"] {
        tree.photo(&format!("image_{photo}.png"), 2, 9)?;
    }
    let flow = [32768 + 96, 32768 - 128, 1, 0, 0, 0];
    tree.png16("flow_occ/000010_10.png", Rgb, &flow)?;
    tree.png16("disp_occ_0/000010_10.png", Grayscale, &[0, 27 * 256])?;
    let calibration = "calib_time: 01-Jan-2012 12:00:00\n\
                       K_02: 9 0 9 0 9 9 0 0 1\n\
                       P_rect_02: 700 0 0.5 40 0 700 0.25 0.2 0 0 1 0.002\n\
                       P_rect_03: 700 0 1.5 -338 0 700 0.25 2 0 0 1 0.002\n";
    tree.file("calib_cam_to_cam/000010.txt", calibration)?;

    let sample = tree.open_like("kitti")?.get("000010")?;
    assert_values(&sample, "flow", &[1.5, -2., NAN, NAN])?;
    assert_values(&sample, "camera", &camera(700., 0.5, 0.25))?;
    assert_values(&sample, "camera_next", &camera(700., 0.5, 0.25))?;
    assert_values(&sample, "camera_right", &camera(700., 1.5, 0.25))?;
    // 700 · 0.54 / 27 = 14.
    assert_values(&sample, "depth", &[NAN, 14.])
}
