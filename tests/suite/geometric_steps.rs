//! Where the steps that warp, resize, crop and pad take pixels, and the settings that they refuse.

use std::collections::HashSet;

use candle_multitask::MultiTaskReader;
use candle_multitask::transform::*;
use serde_json::{Value, json};

use crate::common::*;

/// The size of the image `source` in steps.json.
const SOURCE: [usize; 2] = [12, 14];

/// One image of plain numbers after a step.
fn after(step: Value, size: [usize; 2], values: Vec<f64>) -> candle_core::Tensor {
    let data = Data::new();
    data.put("x/0.npy", size, values);
    data.describe(json!({"tasks": {"x": plain(1)}, "transforms": [step]}));
    data.batch()["x"].clone()
}

fn size_after(step: Value, [height, width]: [usize; 2]) -> Vec<usize> {
    let image = after(step, [height, width], vec![0.0; height * width]);
    image.dims()[1..3].to_vec()
}

/// A dataset of one image, `grid`, in which each pixel holds its own x and y.
fn grid([height, width]: [usize; 2]) -> Data {
    let data = Data::new();
    let pixels = (0..height * width).flat_map(|n| [(n % width) as f32, (n / width) as f32]);
    data.put("grid/0.npy", [height, width, 2], pixels);
    data.describe(json!({"tasks": {"grid": plain(2)}}));
    data
}

/// The `grid` after a step, with where each pixel has come from.
struct Moved {
    height: usize,
    width: usize,
    sources: Vec<f64>,
}

impl Moved {
    fn source_of(&self, x: usize, y: usize) -> &[f64] {
        &self.sources[2 * (y * self.width + x)..][..2]
    }
}

/// The `grid` that a reader delivers, for each of this many seeds.
fn read_often(reader: &MultiTaskReader, seeds: u64) -> Vec<Moved> {
    let moved_with = |seed| {
        let batch = reader.batch([0], seed).unwrap();
        Moved {
            height: batch["grid"].dims()[1],
            width: batch["grid"].dims()[2],
            sources: flat(&batch["grid"]),
        }
    };
    (0..seeds).map(moved_with).collect()
}

fn moved_often(data: &Data, step: impl Into<Step>, seeds: u64) -> Vec<Moved> {
    read_often(&data.builder().transform(step).build().unwrap(), seeds)
}

fn moved(data: &Data, step: impl Into<Step>) -> Moved {
    moved_often(data, step, 1).remove(0)
}

#[test]
fn a_turn_and_a_zoom_equal_opencv() -> TestResult {
    let opencv = expected_of_steps();
    let step = json!({"op": "random_affine", "degrees": [30, 30], "scale": [1.25, 1.25]});
    let image = after(step, SOURCE, numbers(&opencv["source"]));
    let middle = image.narrow(1, 3, 6)?.narrow(2, 3, 8)?;
    assert_near(&flat(&middle), &numbers(&opencv["rotated"]), 0.01);
    Ok(())
}

#[test]
fn an_affine_warp_shears_then_zooms_then_turns_then_shifts() {
    let step = RandomAffine::new()
        .shear([45.0; 2])
        .scale([2.0; 2])
        .degrees([90.0; 2])
        .translate([0.2; 2]);
    // The centre is (7, 2). The pixel (6.5, 3) lies (−½, 1) from it. The shear takes that to
    // (½, 1), the zoom to (1, 2), the turn to (2, −1), and the shift by (3, 1) to (5, 0).
    let image = moved(&grid([5, 15]), step);
    assert_near(image.source_of(12, 2), &[6.5, 3.0], 1e-4);
}

#[test]
fn one_number_is_drawn_either_way_and_for_each_axis() {
    let data = grid([11, 21]);
    let shift = json!({"op": "random_affine", "translate": 0.2, "interpolation": "nearest"});
    data.describe(json!({"tasks": {"grid": plain(2)}, "transforms": [shift]}));
    let mut shifts = HashSet::new();
    for image in read_often(&data.open(), 600) {
        let source = image.source_of(10, 5);
        assert_eq!(source[0].fract(), 0.0);
        shifts.insert([10 - source[0] as i32, 5 - source[1] as i32]);
    }
    // A fifth is 4.2 pixels across and 2.2 down.
    let all = (-4..=4).flat_map(|x| (-2..=2).map(move |y| [x, y]));
    assert_eq!(shifts, all.collect());
}

#[test]
fn quarter_turns_are_exact_and_counter_clockwise() {
    let check = |turns: u8, size: [usize; 2], expected: [f64; 6]| {
        let step = json!({"op": "random_rotate90", "turns": [turns]});
        let image = after(step, [2, 3], vec![1., 2., 3., 4., 5., 6.]);
        assert_eq!(image.dims()[1..3], size);
        assert_eq!(flat(&image), expected);
    };
    check(0, [2, 3], [1., 2., 3., 4., 5., 6.]);
    check(1, [3, 2], [3., 6., 2., 5., 1., 4.]);
    check(2, [2, 3], [6., 5., 4., 3., 2., 1.]);
    check(3, [3, 2], [4., 1., 5., 2., 6., 3.]);

    let images = moved_often(&grid([2, 2]), RandomRotate90::new(), 40);
    let corner_of = |image: &Moved| format!("{:?}", image.source_of(0, 0));
    let corners: HashSet<String> = images.iter().map(corner_of).collect();
    assert_eq!(corners.len(), 4);
}

/// A `grid` of 41×61 with a camera whose principal point is (28, 21).
fn grid_with_camera(fy: f64) -> Data {
    let data = grid([41, 61]);
    let camera = json!({"kind": "intrinsics", "value": [[50, 0, 28], [0, fy, 21], [0, 0, 1]]});
    data.describe(json!({"tasks": {"grid": plain(2), "camera": camera}}));
    data
}

#[test]
fn the_camera_turns_by_yaw_then_pitch_then_roll() {
    let step = RotateCamera::new()
        .yaw([10.0; 2])
        .pitch([6.0; 2])
        .roll([25.0; 2]);
    // The new pixel (38, 17) is the ray (0.2, −0.1, 1). The transposed rotation takes it back.
    let turn = numbers(&expected_of_steps()["camera_turned"]);
    let [x, y, z] = [0, 1, 2].map(|axis| 0.2 * turn[axis] - 0.1 * turn[3 + axis] + turn[6 + axis]);
    let expected = [28.0 + 50.0 * x / z, 21.0 + 40.0 * y / z];
    // The picture moves alike if the camera's y axis points up.
    for fy in [40.0, -40.0] {
        let image = moved(&grid_with_camera(fy), step.clone());
        assert_near(image.source_of(38, 17), &expected, 1e-3);
    }
}

#[test]
fn a_new_lens_has_square_pixels_and_is_centred() -> TestResult {
    let data = grid_with_camera(40.0);
    let camera_after = |step: RotateCamera| -> TestResult<Vec<f64>> {
        let sample = data.builder().transform(step).build()?.get(0)?;
        assert_eq!(sample["grid"].dims(), [10, 20, 2]);
        Ok(flat(&sample["camera"]))
    };
    let step = RotateCamera::new().yaw([-5.0, 5.0]).size([10, 20]);
    let old_lens = [50., 0., 28., 0., 40., 21., 0., 0., 1.];
    assert_near(&camera_after(step.clone())?, &old_lens, 1e-4);
    let new_lens = [10., 0., 9.5, 0., 10., 4.5, 0., 0., 1.];
    assert_near(&camera_after(step.fov([90.0; 2]))?, &new_lens, 1e-4);
    Ok(())
}

#[test]
fn antialiasing_equals_pillow() {
    let pillow = expected_of_steps();
    let cases = pillow["antialiased"].as_array().unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let step = json!({
            "op": "resize",
            "size": case["size"],
            "interpolation": case["interpolation"],
            "antialias": true,
        });
        let image = after(step, SOURCE, numbers(&pillow["source"]));
        assert_near(&flat(&image), &numbers(&case["values"]), 2e-3);
    }
}

#[test]
fn sizes_follow_the_longer_edge_and_multiples() {
    let check = |op: &str, keys: Value, expected: [usize; 2]| {
        let step = with(json!({"op": op}), keys);
        assert_eq!(size_after(step.clone(), [30, 40]), expected, "{step}");
    };
    check("resize", json!({"size": 25, "longest": true}), [18, 25]);
    check("resize", json!({"size": 1, "longest": true}), [1, 1]);
    // Before they are rounded, these are 20×26.7, 37.5×50 and 2×21.
    check("resize", json!({"size": 20, "multiple_of": 7}), [21, 28]);
    let both = json!({"size": 50, "longest": true, "multiple_of": 15});
    check("resize", both, [45, 45]);
    let thin = json!({"size": [2, 21], "multiple_of": 8});
    check("resize", thin, [8, 24]);

    check("pad", json!({"multiple_of": 8}), [32, 40]);
    check("pad", json!({"size": [33, 9], "multiple_of": 16}), [48, 48]);

    let stretched = json!({"scale": [2, 2], "stretch": [0.75, 0.75], "log": true});
    check("random_resize", stretched, [45, 60]);
    let too_low = json!({"scale": [0.5, 0.5], "at_least": [45, 20]});
    check("random_resize", too_low, [45, 60]);
    let too_narrow = json!({"scale": [1, 1], "stretch": [0.5, 0.5], "at_least": [9, 80]});
    check("random_resize", too_narrow, [60, 80]);
    let large_enough = json!({"scale": [2, 2], "at_least": 31});
    check("random_resize", large_enough, [60, 80]);
}

#[test]
fn logarithms_make_halving_as_likely_as_doubling() {
    let data = grid([1, 40]);
    let share_shrunk = |step: RandomResize| {
        let images = moved_often(&data, step, 400);
        images.iter().filter(|image| image.width < 40).count() as f64 / 400.0
    };
    let step = RandomResize::new([0.25, 4.0]);
    let shares = [share_shrunk(step.clone()), share_shrunk(step.log(true))];
    assert_near(&shares, &[0.2, 0.5], 0.07);
}

#[test]
fn each_axis_is_stretched_on_its_own() {
    let step = RandomResize::new([1.0; 2]).stretch([1.0, 2.0]);
    let images = moved_often(&grid([10, 10]), step, 20);
    assert!(images.iter().any(|image| image.height < image.width));
    assert!(images.iter().any(|image| image.height > image.width));
}

/// The x, y, width and height of each part that a step has enlarged to 40×40.
fn parts_of(data: &Data, step: RandomResizedCrop, seeds: u64) -> Vec<[f64; 4]> {
    let part_of = |image: Moved| {
        let first = image.source_of(0, 0);
        let last = image.source_of(39, 39);
        let width = last[0] - first[0] + 1.0;
        let height = last[1] - first[1] + 1.0;
        [first[0], first[1], width, height]
    };
    let images = moved_often(data, step.interpolation(Interpolation::Nearest), seeds);
    images.into_iter().map(part_of).collect()
}

#[test]
fn a_resized_crop_has_the_drawn_area_and_shape() {
    // Half of 12×12 at a ratio of 2 is 6 rows of 12, which fit at seven heights.
    let step = RandomResizedCrop::new(40).area([0.5; 2]).ratio([2.0; 2]);
    let mut tops = HashSet::new();
    for [x, y, width, height] in parts_of(&grid([12, 12]), step, 60) {
        assert_eq!([x, width, height], [0., 12., 6.]);
        tops.insert(y as usize);
    }
    assert_eq!(tops, (0..7).collect());
}

#[test]
fn a_resized_crop_that_never_fits_takes_the_middle() {
    let step = RandomResizedCrop::new(40).area([0.9, 1.0]);
    let of_wide = parts_of(&grid([6, 30]), step.clone(), 1);
    assert_eq!(of_wide, [[11., 0., 8., 6.]]);
    let of_tall = parts_of(&grid([30, 6]), step, 1);
    assert_eq!(of_tall, [[0., 11., 6., 8.]]);
}

/// A `grid` of one row with these `labels`, in which 9 is ignored.
fn labelled_row(labels: &[u8]) -> Data {
    let data = grid([1, labels.len()]);
    data.put("labels/0.npy", [1, labels.len()], labels.to_vec());
    let labels = with(classes(2), json!({"ignore": 9}));
    data.describe(json!({"tasks": {"grid": plain(2), "labels": labels}}));
    data
}

fn crop_starts(data: &Data, step: RandomCrop) -> Vec<usize> {
    let images = moved_often(data, step, 200);
    let start_of = |image: &Moved| image.source_of(0, 0)[0] as usize;
    images.iter().map(start_of).collect()
}

#[test]
fn a_crop_is_drawn_again_while_one_class_fills_it() {
    // The crops at 0 and 1 hold one class, that at 2 none, and only that at 5 holds two.
    let data = labelled_row(&[0, 0, 9, 9, 0, 0, 1]);
    let free = RandomCrop::new([1, 2]);
    let starts = crop_starts(&data, free.clone().max_class_share(0.5, "labels"));
    let mixed = starts.iter().filter(|&&start| start == 5).count();
    // All ten draws miss with a chance of (5/6)^10.
    assert_near(&[mixed as f64 / 200.0], &[1.0 - 0.1615], 0.07);

    // A first draw that is good enough is the one that a crop without a limit takes.
    let data = labelled_row(&[0, 1, 0, 1, 0, 1]);
    let limited = free.clone().max_class_share(0.5, "labels");
    assert_eq!(crop_starts(&data, limited), crop_starts(&data, free));
}

#[test]
fn a_crop_can_only_go_by_labels() {
    let data = labelled_row(&[0, 1, 0]);
    let step = json!({"op": "random_crop", "size": 1, "max_class_share": 0.5, "by": "grid"});
    data.describe(json!({"tasks": {"grid": plain(2)}, "transforms": [step]}));
    let error = data.builder().build().unwrap_err();
    assert_says(&error, &["random_crop", "\"grid\"", "no classes"]);
}

#[test]
fn each_step_says_how_it_moves_pixels() {
    let shear = RandomAffine::new().shear([-5.0, 5.0]).scale([0.5, 2.0]);
    assert_eq!(shear.motion(), Motion::AlongRows);
    assert_eq!(shear.degrees([0.0, 5.0]).motion(), Motion::Turn);
    assert_eq!(RandomRotate90::new().motion(), Motion::Turn);
    let half_turns = RandomRotate90::new().turns([0, 2]);
    assert_eq!(half_turns.motion(), Motion::AlongRows);
    assert_eq!(RotateCamera::new().motion(), Motion::CameraTurn);
    let zoom = RandomResize::new([1.0, 2.0]);
    assert_eq!(zoom.motion(), Motion::AlongRows);
    assert_eq!(zoom.scale_depth(true).motion(), Motion::Closer);
    assert_eq!(RandomFlip::vertical().motion(), Motion::Flip);
    assert_eq!(ColorJitter::new().motion(), Motion::None);
}

#[test]
fn settings_that_cannot_work_are_refused_with_advice() {
    let data = grid_with_camera(40.0);
    let check = |op: &str, keys: Value, advice: &str| {
        let step = with(json!({"op": op}), keys);
        data.describe(json!({"tasks": {"grid": plain(2)}, "transforms": [step]}));
        let error = data.builder().build().unwrap_err();
        assert_says(&error.help().unwrap(), &[advice]);
    };
    check("random_affine", json!({"scale": [0, 1]}), "singular");
    check("random_affine", json!({"shear": 90}), "singular");
    check("random_affine", json!({"degrees": [5, -5]}), "lower number");
    check("random_affine", json!({"degrees": 1e308}), "finite");
    check("random_affine", json!({"translate": 10}), "shares");
    check("random_affine", json!({"interpolation": "area"}), "nearest");
    check("random_rotate90", json!({"turns": []}), "at least one");
    check("random_rotate90", json!({"turns": [90]}), "0 to 3");
    check("rotate_camera", json!({"fov": [90, 180]}), "below 180");
    check("rotate_camera", json!({"size": 0}), "one pixel");

    let zoom = |keys| with(json!({"scale": [1, 2]}), keys);
    let closer = zoom(json!({"stretch": [1, 2], "scale_depth": true}));
    check("random_resize", closer, "remove one");
    check("random_resize", zoom(json!({"stretch": [0, 1]})), "above 0");
    check("random_resize", zoom(json!({"at_least": 0})), "one pixel");

    let sized = |keys| with(json!({"size": [4, 4]}), keys);
    check("resize", sized(json!({"longest": true})), "longer edge");
    check("resize", sized(json!({"multiple_of": 0})), "one pixel");
    let nearest = sized(json!({"antialias": true, "interpolation": "nearest"}));
    check("resize", nearest, "cubic");
    check("pad", json!({"multiple_of": 0}), "one pixel");
    check("pad", json!({}), "add it");
    let percentages = sized(json!({"area": [8, 100]}));
    check("random_resized_crop", percentages, "up to 1");
    check("random_crop", sized(json!({"by": "grid"})), "give both");
    let percentage = sized(json!({"by": "grid", "max_class_share": 75}));
    check("random_crop", percentage, "up to 1");

    let not_a_number = RotateCamera::new().pitch([NAN, 1.0]);
    let error = Pipeline::new([not_a_number.into()]).unwrap_err();
    assert_says(&error, &["rotate_camera", "\"pitch\""]);
}
