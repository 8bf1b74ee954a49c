//! The pictures in sheets and reports: large images, overlays, legends, scales and splits.

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use candle_multitask::{
    Array, Derived, Geometry, PlotOptions, ReaderBuilder, Representation, Result, Values,
};
use image::RgbImage;
use serde_json::{Value, json};

use crate::common::*;

const HEIGHT: usize = 120;
const WIDTH: usize = 2400;
/// How far the first row of pictures is from the top of a sheet.
const FIRST_CELL_TOP: u32 = 82;
const RED: [u8; 3] = [255, 0, 0];
const BLUE: [u8; 3] = [0, 0, 255];
const BLACK: [u8; 3] = [0; 3];

/// The pixels of an image whose left, middle and right thirds each have one value.
fn thirds<T: Copy>(values: [T; 3]) -> impl Iterator<Item = T> {
    (0..HEIGHT * WIDTH).map(move |pixel| values[pixel % WIDTH * 3 / WIDTH])
}

/// A photo and labels that are both red, then without data, then blue.
fn striped_dataset() -> Data {
    let data = Data::new();
    let photo = thirds([[1.0, 0.0, 0.0], [f32::NAN; 3], [0.0, 0.0, 1.0]]);
    data.put("rgb/0.npy", [HEIGHT, WIDTH, 3], photo.flatten());
    data.put("labels/0.npy", [HEIGHT, WIDTH], thirds([0u8, 255, 1]));
    data.describe(json!({
        "tasks": {
            "rgb": {"kind": "rgb", "mask": true},
            "labels": with(classes(2), json!({"colors": [RED, BLUE], "ignore": 255})),
        },
    }));
    data
}

/// The colours in the middle of each third of the `width` pixels from `left` on.
fn colors_of_thirds(image: &RgbImage, left: u32, width: u32, row: u32) -> [[u8; 3]; 3] {
    [1, 3, 5].map(|sixths| image.get_pixel(left + width * sixths / 6, row).0)
}

fn page_of(data: &Data, builder: ReaderBuilder) -> TestResult<String> {
    builder.report(data.beside("report.html"))?;
    Ok(fs::read_to_string(data.beside("report.html"))?)
}

/// The pictures of the samples in a report, without their scales.
fn pictures_in(page: &str) -> TestResult<Vec<RgbImage>> {
    let mut pictures = Vec::new();
    for rest in page.split("alt='' src='data:image/png;base64,").skip(1) {
        let (encoded, _) = rest.split_once('\'').ok_or("a picture has no end")?;
        pictures.push(image::load_from_memory(&STANDARD.decode(encoded)?)?.into_rgb8());
    }
    Ok(pictures)
}

#[test]
fn a_sheet_keeps_the_colours_and_holes_of_a_large_image_in_either_layout() {
    let data = striped_dataset();
    let channels_first = data
        .builder()
        .transform(candle_multitask::transform::Permute::new());
    for builder in [data.builder(), channels_first] {
        let sheet = builder.build().unwrap().sheet([0], 0).unwrap();
        sheet.save(data.beside("sheet.png")).unwrap();
        let image = image::open(data.beside("sheet.png")).unwrap().into_rgb8();
        // The cells are 320 by 16 pixels, with a margin of 8 around them.
        let row = FIRST_CELL_TOP + 6;
        for left in [8, 336] {
            assert_eq!(colors_of_thirds(&image, left, 320, row), [RED, BLACK, BLUE]);
        }
    }
}

#[test]
fn a_report_keeps_the_colours_and_holes_of_a_large_image() {
    let data = striped_dataset();
    let pictures = pictures_in(&page_of(&data, data.builder()).unwrap()).unwrap();
    // The photo, the labels, and the one over the other.
    assert_eq!(pictures.len(), 3);
    for image in pictures {
        assert_eq!(image.dimensions(), (200, 10));
        assert_eq!(colors_of_thirds(&image, 0, 200, 5), [RED, BLACK, BLUE]);
    }
}

/// A task that notes the size of each image that it has to draw.
#[derive(Clone, Default)]
struct SizeRecorder(Arc<Mutex<Vec<[usize; 2]>>>);

impl Representation for SizeRecorder {
    fn name(&self) -> &str {
        "x"
    }

    fn channels(&self) -> usize {
        1
    }

    fn draw(&self, values: &Values, _: [f32; 2]) -> Result<Array> {
        let [height, width] = values.size()?;
        self.0.lock().unwrap().push([height, width]);
        Array::new(vec![0u8; height * width * 3], [height, width, 3])
    }
}

#[test]
fn only_plot_fn_colours_every_pixel_of_a_large_image() {
    let data = Data::new();
    data.put("x/0.npy", [HEIGHT, WIDTH], thirds([0u8, 1, 2]));
    let recorder = SizeRecorder::default();
    let builder = || data.bare().task(recorder.clone());

    let reader = builder().build().unwrap();
    let sample = reader.get(0).unwrap();
    reader.task("x").unwrap().plot_fn(&sample["x"]).unwrap();
    reader.sheet([0], 0).unwrap();
    builder().report(data.beside("report.html")).unwrap();

    // Three times the side of a sheet's cell, and of a report's picture. Each has a bar.
    let expected = [[HEIGHT, WIDTH], [48, 960], [2, 128], [30, 600], [2, 128]];
    assert_eq!(*recorder.0.lock().unwrap(), expected);
}

fn sheet_of(data: &Data, samples: usize) -> TestResult<RgbImage> {
    let path = data.beside("sheet.png");
    data.open().sheet(0..samples, 0)?.save(&path)?;
    Ok(image::open(path)?.into_rgb8())
}

/// What a sheet has below `rows` rows of pictures that are each `cell_height` high.
fn legend_of(sheet: &RgbImage, rows: u32, cell_height: u32) -> RgbImage {
    // A row's name takes 22 pixels, and the margin below it 8.
    let top = FIRST_CELL_TOP - 22 + rows * (22 + cell_height + 8);
    image::imageops::crop_imm(sheet, 0, top, sheet.width(), sheet.height() - top).to_image()
}

/// How many squares of this colour a legend has. Each is 16 pixels on a side.
fn swatches(legend: &RgbImage, color: [u8; 3]) -> usize {
    legend.pixels().filter(|pixel| pixel.0 == color).count() / (16 * 16)
}

#[test]
fn a_legend_has_the_classes_of_all_rows_and_no_others() -> TestResult {
    const GREEN: [u8; 3] = [0, 255, 0];
    let data = Data::new();
    data.put("y/0.npy", [1, 2], [0u8, 0]);
    data.put("y/1.npy", [1, 2], [2u8, 255]);
    for one_hot in [false, true] {
        let keys = json!({"colors": [RED, GREEN, BLUE], "ignore": 255, "one_hot": one_hot});
        data.describe(json!({"tasks": {"y": with(classes(3), keys)}}));
        for (rows, expected) in [(1, [1, 0, 0, 0]), (2, [1, 0, 1, 1])] {
            let legend = legend_of(&sheet_of(&data, rows)?, rows as u32, 160);
            let found = [RED, GREEN, BLUE, BLACK].map(|color| swatches(&legend, color));
            assert_eq!(found, expected);
        }
    }
    Ok(())
}

#[test]
fn a_legend_writes_a_name_on_one_line() -> TestResult {
    let data = Data::new();
    data.put("y/0.npy", [1, 1], [0u8]);
    let legend_with = |name: &str| -> TestResult<RgbImage> {
        data.describe(json!({"tasks": {"y": {"kind": "classification", "classes": [name, "b"]}}}));
        Ok(legend_of(&sheet_of(&data, 1)?, 1, 320))
    };
    assert_ne!(legend_with("road")?, legend_with("lane")?);
    assert_eq!(legend_with("a\nroad")?, legend_with("a road")?);
    assert_eq!(legend_with(&"road".repeat(500))?.width(), 336);
    Ok(())
}

#[test]
fn a_legend_of_very_many_classes_keeps_the_commonest() -> TestResult {
    // Each of 200 classes has one pixel, but the last has 201.
    let data = Data::new();
    data.put("y/0.npy", [20, 20], (0..400u32).map(|pixel| pixel.min(199)));
    let colors: Vec<[u8; 3]> = (0..200).map(|class| [class, 255, 0]).collect();
    let labels = with(classes(200), json!({"colors": colors}));
    data.describe(json!({"tasks": {"y": labels}}));

    let legend = legend_of(&sheet_of(&data, 1)?, 1, 320);
    let listed: usize = colors.iter().map(|&color| swatches(&legend, color)).sum();
    assert_eq!(listed, 96);
    assert_eq!(swatches(&legend, colors[199]), 1);
    Ok(())
}

#[test]
fn derived_floats_of_any_scale_run_from_black_to_white() -> TestResult {
    const EXPECTED: [[u8; 3]; 3] = [BLACK, [51; 3], [255; 3]];
    let data = Data::new();
    data.put("x/0.npy", [HEIGHT, WIDTH], thirds([1f32, 2., 6.]));
    data.describe(json!({"tasks": {"x": with(plain(1), json!({"deliver": false}))}}));
    for (channels, factor) in [(1, 1.0), (3, 1.0), (1, 0.001), (3, 0.001)] {
        let scaled = Derived::new("scaled", channels, ["x"], move |inputs| {
            let numbers = inputs[0].to_f32()?.into_iter();
            let pixels = numbers.flat_map(|number| vec![number * factor; channels]);
            Values::new(pixels.collect(), [HEIGHT, WIDTH, channels])
        });
        let builder = data.builder().task(scaled);
        let reader = builder.clone().build()?;

        let picture = reader.task("scaled")?.plot_fn(&reader.get(0)?["scaled"])?;
        let row: Vec<Vec<u8>> = picture.get(0)?.to_vec2()?;
        assert_eq!([0, WIDTH / 2, WIDTH - 1].map(|x| row[x].clone()), EXPECTED);

        reader.sheet([0], 0)?.save(data.beside("sheet.png"))?;
        let sheet = image::open(data.beside("sheet.png"))?.into_rgb8();
        assert_eq!(
            colors_of_thirds(&sheet, 8, 320, FIRST_CELL_TOP + 6),
            EXPECTED
        );

        let image = pictures_in(&page_of(&data, builder)?)?
            .pop()
            .ok_or("it has no picture")?;
        assert_eq!(colors_of_thirds(&image, 0, 200, 5), EXPECTED);
    }
    Ok(())
}

#[test]
fn one_far_value_does_not_darken_a_picture_and_a_sparse_mask_keeps_its_marks() -> TestResult {
    let greys = |usual: [f32; 2], rare: f32| -> TestResult<[u8; 3]> {
        let data = Data::new();
        let mut numbers = usual.repeat(50);
        numbers[2] = rare;
        data.put("x/0.npy", [1, 100], numbers);
        data.describe(json!({"tasks": {"x": plain(1)}}));
        let reader = data.open();
        let picture = reader.task("x")?.plot_fn(&reader.get(0)?["x"])?;
        let row: Vec<Vec<u8>> = picture.get(0)?.to_vec2()?;
        Ok([0, 1, 2].map(|x| row[x][0]))
    };
    assert_eq!(greys([-1., 3.], 1e6)?, [0, 255, 255]);
    assert_eq!(greys([1., 3.], 200.)?, [0, 255, 255]);
    assert_eq!(greys([0., 0.], 255.)?, [0, 0, 255]);
    assert_eq!(greys([0., 0.02], 1.)?, [0, 5, 255]);
    assert_eq!(greys([0., 0.], 0.)?, [0, 0, 0]);
    Ok(())
}

/// The left edge of a column of a sheet.
fn column_left(column: u32) -> u32 {
    8 + 328 * column
}

fn red_and_blue_labels(more: Value) -> Value {
    let labels = with(classes(2), json!({"colors": [RED, BLUE], "ignore": 255}));
    with(labels, more)
}

#[test]
fn labels_lie_over_the_photo_of_their_view_and_ignored_pixels_show_it_bare() -> TestResult {
    const EXPECTED: [[u8; 3]; 3] = [[140, 50, 10], [25, 100, 21], [12, 50, 138]];
    let data = Data::new();
    data.png("rgb/0.png", [1, 3, 3], &[200; 9]);
    data.png("side/0.png", [1, 3, 3], &[25, 100, 21].repeat(3));
    data.put("y/0.npy", [1, 3], [0u8, 255, 1]);
    for one_hot in [false, true] {
        data.describe(json!({"normalization": "standardization", "tasks": {
            "rgb": {"kind": "rgb"},
            "side": {"kind": "rgb", "view": "side"},
            "y": red_and_blue_labels(json!({"view": "side", "one_hot": one_hot})),
        }}));
        let sheet = sheet_of(&data, 1)?;
        let colors = |column| colors_of_thirds(&sheet, column_left(column), 320, FIRST_CELL_TOP);
        assert_eq!(colors(2), [RED, BLACK, BLUE]);
        assert_eq!(colors(3), EXPECTED);

        let page = page_of(&data, data.builder())?;
        assert_says(&page, &["y on side"]);
        assert_eq!(
            colors_of_thirds(&pictures_in(&page)?[3], 0, 200, 5),
            EXPECTED
        );
    }
    Ok(())
}

#[test]
fn labels_lie_over_the_photo_of_their_own_frame() -> TestResult {
    let data = Data::new();
    for frame in 0..2 {
        data.png(&format!("rgb/{frame}.png"), [1, 1, 3], &[1, 100 * frame, 0]);
        data.put(&format!("y/{frame}.npy"), [1, 1], [0u8]);
    }
    data.describe(json!({"tasks": {
        "rgb": {"kind": "rgb", "frames": [0, 1]},
        "y": red_and_blue_labels(json!({"frames": [1]})),
    }}));
    let sheet = sheet_of(&data, 1)?;
    assert_eq!(sheet.width(), column_left(4));
    assert_eq!(sheet[(column_left(3), FIRST_CELL_TOP)].0, [128, 50, 0]);
    Ok(())
}

#[test]
fn labels_lie_only_over_a_photo_of_their_proportions() -> TestResult {
    for ([height, width], pictures) in [([2, 4], 3), ([2, 2], 2)] {
        let data = Data::new();
        data.png(
            "rgb/0.png",
            [height, width, 3],
            &vec![9; height * width * 3],
        );
        data.put("y/0.npy", [1, 2], [0u8, 1]);
        let tasks = json!({"rgb": {"kind": "rgb"}, "y": red_and_blue_labels(json!({}))});
        data.describe(json!({"tasks": tasks}));
        assert_eq!(
            pictures_in(&page_of(&data, data.builder())?)?.len(),
            pictures
        );
    }
    Ok(())
}

#[track_caller]
fn assert_alike(found: [u8; 3], expected: [u8; 3], tolerance: u8) {
    let is_near = |channel: usize| found[channel].abs_diff(expected[channel]) <= tolerance;
    assert!((0..3).all(is_near), "{found:?} is not {expected:?}");
}

#[test]
fn the_bar_of_a_depth_has_the_colours_of_its_picture_and_true_numbers() -> TestResult {
    let sheet_with = |stored: [u16; 3], keys: Value| {
        let data = Data::new();
        data.put("x/0.npy", [HEIGHT, WIDTH], thirds(stored));
        data.describe(json!({"tasks": {"x": with(json!({"kind": "depth"}), keys)}}));
        sheet_of(&data, 1)
    };
    // The picture is 16 pixels high, and the bar is 4 below it.
    let bar_top = FIRST_CELL_TOP + 20;
    let sheet = sheet_with([2, 4, 6], json!({}))?;
    let colors = colors_of_thirds(&sheet, 8, 320, FIRST_CELL_TOP);
    for (x, color) in [8, 168, 327].into_iter().zip(colors) {
        assert_alike(sheet[(x, bar_top)].0, color, 4);
    }

    let numbers = |sheet| image::imageops::crop_imm(&sheet, 0, bar_top + 14, 336, 18).to_image();
    let keys = json!({"scale": 0.001, "space": "log", "normalization": "standardization"});
    let expected = numbers(sheet);
    assert_eq!(numbers(sheet_with([2000, 4000, 6000], keys)?), expected);
    assert_ne!(numbers(sheet_with([2, 4, 8], json!({}))?), expected);
    Ok(())
}

#[test]
fn sparse_depth_keeps_the_colours_of_its_scale_when_it_shrinks() -> TestResult {
    let data = Data::new();
    let sparse = (0..HEIGHT * WIDTH).map(|pixel| 7 * u8::from(pixel % 7 == 0));
    data.put("x/0.npy", [HEIGHT, WIDTH], sparse);
    data.describe(json!({"tasks": {"x": {"kind": "depth", "invalid": 0}}}));
    let sheet = sheet_of(&data, 1)?;
    let on_the_bar = sheet[(8, FIRST_CELL_TOP + 20)].0;
    let on_the_sheet = image::imageops::crop_imm(&sheet, 8, FIRST_CELL_TOP, 320, 16).to_image();
    let in_the_report = pictures_in(&page_of(&data, data.builder())?)?.remove(0);
    for picture in [on_the_sheet, in_the_report] {
        let colors: BTreeSet<[u8; 3]> = picture.pixels().map(|pixel| pixel.0).collect();
        assert_eq!(colors, [BLACK, on_the_bar].into());
    }
    Ok(())
}

#[test]
fn each_picture_in_a_report_has_the_numbers_of_its_own_range() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 2], [2000u16, 6500]);
    // Of 1 to 101, the lowest and the highest two lie beyond the colours.
    data.put("x/1.npy", [1, 101], (1..=101u16).map(|it| 100 * it));
    data.describe(json!({"tasks": {"x": {"kind": "depth", "scale": 0.001}}}));
    let page = page_of(&data, data.builder())?;
    let bars = [
        "<span>2</span><span>6.5</span>",
        "<span>≤ 0.3</span><span>≥ 9.9</span>",
    ];
    assert_says(&page, &bars);
    assert_says(&page, &["unit; scale 0.001"]);
    assert!(!page.contains("metre"));
    Ok(())
}

#[test]
fn the_wheel_of_flow_has_each_motion_in_its_direction_and_the_speed_at_its_rim() -> TestResult {
    let data = Data::new();
    let motions = thirds([[5f32, 0.], [0., -2.5], [-3., 4.]]);
    data.put("x/0.npy", [HEIGHT, WIDTH, 2], motions.flatten());
    data.describe(json!({"tasks": {"x": {"kind": "flow"}}}));
    let sheet = sheet_of(&data, 1)?;
    // The wheel has a radius of 24 pixels.
    let colors = colors_of_thirds(&sheet, 8, 320, FIRST_CELL_TOP);
    for ([x, y], color) in [[47, 24], [24, 12], [10, 42]].into_iter().zip(colors) {
        assert_alike(sheet[(8 + x, FIRST_CELL_TOP + 20 + y)].0, color, 12);
    }
    let page = page_of(&data, data.builder())?;
    assert_says(&page, &["<span>5 px<br>at the rim", "in pixels"]);
    Ok(())
}

/// A kind whose red is its value, or else the step to it from the pixel before.
struct Heights {
    draws_slopes: bool,
}

impl Representation for Heights {
    fn name(&self) -> &str {
        "x"
    }

    fn channels(&self) -> usize {
        1
    }

    fn draw(&self, values: &Values, _: [f32; 2]) -> Result<Array> {
        let [height, width] = values.size()?;
        let mut before = 0.0;
        let mut colors = Vec::new();
        for value in values.to_f32()? {
            colors.extend([(value - before) as u8, 0, 0]);
            before = if self.draws_slopes { value } else { 0.0 };
        }
        Array::new(colors, [height, width, 3])
    }
}

#[test]
fn a_users_kind_gets_a_scale_only_if_a_colour_stands_for_a_value() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 3], [10f32, 30., 90.]);
    for draws_slopes in [false, true] {
        let page = page_of(&data, data.bare().task(Heights { draws_slopes }))?;
        assert_eq!(
            page.contains("<span>10</span><span>90</span>"),
            !draws_slopes
        );
        assert_eq!(page.contains("alt=scale"), !draws_slopes);
    }
    Ok(())
}

/// Two samples to train on, of different sizes, and one to validate on.
fn two_splits() -> Data {
    let data = Data::new();
    data.put("x/train/0.npy", [1, 2], [1u8, 0]);
    data.put("y/train/0.npy", [1, 2], [0u8, 0]);
    data.put("x/train/1.npy", [2, 1], [0u8, 3]);
    data.put("y/train/1.npy", [2, 1], [0u8, 1]);
    data.put("x/val/0.npy", [1, 4], [4u8, 4, 4, 4]);
    data.put("y/val/0.npy", [1, 4], [1u8, 1, 255, 255]);
    data.describe(json!({
        "tasks": {"x": {"kind": "depth", "invalid": 0}, "y": red_and_blue_labels(json!({}))},
        "splits": {"train": {"prefix": "train/"}, "<u>val": {"prefix": "val/"}},
    }));
    data
}

/// The text of a page, with one `|` for each run of tags.
fn text_of(page: &str) -> String {
    let pieces = page
        .split('<')
        .filter_map(|piece| Some(piece.split_once('>')?.1.trim()));
    let pieces: Vec<&str> = pieces.filter(|piece| !piece.is_empty()).collect();
    pieces.join("|")
}

#[test]
fn a_report_has_the_splits_side_by_side() -> TestResult {
    let data = two_splits();
    let page = page_of(&data, data.builder())?;
    assert!(!page.contains("<u>"));
    assert_says(
        &text_of(&page),
        &[
            "|all samples|train|&lt;u&gt;val|samples|3|2|1|",
            "|(1–2)×(1–4)|25.00% holes|(1–2)×(1–2)|50.00% holes|1×4|0% holes|",
            "|25.00% ignored|(1–2)×(1–2)|0% ignored|1×4|50.00% ignored|",
            // The count, the mean, the deviation and the minimum.
            "|all samples|6|3.3333|1.1055|1|",
            "|train|2|2|1|1|",
            "|&lt;u&gt;val|4|4|0|4|",
            // Each class's shares, and then its pixels.
            "|0|37.50%|75.00%|0%|3|1|37.50%|25.00%|50.00%|3|ignored|25.00%|0%|50.00%|2|",
        ],
    );

    let chosen = text_of(&page_of(&data, data.builder().split("train"))?);
    assert_says(&chosen, &["|train|samples|2|", "|0|2|2|1|1|"]);
    assert!(!chosen.contains("all samples"));
    Ok(())
}

#[test]
fn the_histograms_of_the_splits_share_labelled_axes() -> TestResult {
    let data = two_splits();
    let page = page_of(&data, data.builder())?;
    assert_says(
        &text_of(&page),
        &["|0%|50%|100%|1|2|3|4|share of values|x|"],
    );
    // The chart is 280 by 110, with a bin for each of 1 to 4 and a tick in its middle.
    let train = "M0 110V55.0H70.0V110.0H140.0V55.0H210.0V110.0H280.0V110";
    let val = "M0 110V110.0H70.0V110.0H140.0V110.0H210.0V0.0H280.0V110";
    assert_says(&page, &[train, val, "x=245.0 y=127>4<"]);
    Ok(())
}

#[test]
fn a_report_without_findings_says_what_was_checked_and_what_cannot_be() -> TestResult {
    let data = Data::counting(3);
    let page = page_of(&data, data.builder())?;
    assert_says(
        &page,
        &[
            "0 faults, 0 warnings",
            "What was checked",
            "What no check can see",
        ],
    );
    for untrue in ["nothing is wrong", "held-out split"] {
        assert!(!page.contains(untrue), "the page says {untrue}");
    }
    Ok(())
}

struct Pairs;

impl Representation for Pairs {
    fn name(&self) -> &str {
        "x"
    }

    fn channels(&self) -> usize {
        2
    }

    fn geometry(&self) -> Geometry {
        Geometry::list()
    }
}

#[test]
fn a_list_is_drawn_without_its_padding_and_reported_with_its_lengths() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [2, 2], [1f32, 5., 3., 5.]);
    data.put("x/1.npy", [0, 2], [0f32; 0]);
    let reader = data.bare().task(Pairs).build()?;
    let batch = all(&reader);
    for (index, rows) in [(0, 2), (1, 0)] {
        let sample = batch.sample(index)?;
        let options = PlotOptions::new().mask(sample.mask("x"));
        let picture = reader.task("x")?.plot_with(&sample["x"], &options)?;
        // A line for the length and one for each row, and two margins.
        assert_eq!(picture.dim(0)?, (1 + rows) * 18 + 16);
    }
    reader.sheet(0..2, 0)?.save(data.beside("sheet.png"))?;

    let text = text_of(&page_of(&data, data.bare().task(Pairs))?);
    assert_says(&text, &["|0–2 rows|", "|0|2|2|1|1|", "|1|2|5|0|5|"]);
    Ok(())
}

#[cfg(feature = "cli")]
#[test]
fn explain_prints_the_crop_that_each_drawn_sample_got() -> TestResult {
    use crate::command::stdout_of;

    let data = Data::new();
    let ids = ["a", "b\u{1b}[2J"];
    for id in ids {
        // Each pixel is as grey as twenty times its column.
        let pixels: Vec<u8> = (0..10).flat_map(|column| [20 * column; 3]).collect();
        data.png(&format!("rgb/{id}.png"), [1, 10, 3], &pixels);
    }
    data.describe(json!({
        "tasks": {"two\nlines": {"kind": "rgb", "files": "rgb/{id}.png"}},
        "transforms": [{"op": "random_crop", "size": [1, 1]}],
    }));
    let path = data.beside("sheet.png");
    assert_eq!(stdout_of(data.command("plot", &[&"-o", &path])), "");
    for seed in ["1", "2"] {
        let plot = data.command("plot", &[&"-o", &path, &"--seed", &seed, &"--explain"]);
        let printed = stdout_of(plot);
        let lines: Vec<&str> = printed.lines().collect();
        assert_eq!((lines.len(), lines[0], lines[3]), (6, "a", r"b\u{1b}[2J"));

        let sheet = image::open(&path)?.into_rgb8();
        for (row, lines) in (0..).zip(lines.chunks(3)) {
            let column = sheet[(8, FIRST_CELL_TOP + 350 * row)][0] / 20;
            assert!(lines[1].starts_with("  step 1 (random_crop)"), "{printed}");
            assert_says(&lines[1], &[&format!("x {column}, y 0")]);
            assert!(lines[2].starts_with(r"  two\nlines: 1×10"), "{printed}");
        }
    }
    Ok(())
}
