//! The pictures in sheets and reports: large images, legends, and the scale of plain numbers.

use std::fs;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use candle_multitask::{Array, Derived, Representation, Result, Values};
use image::RgbImage;
use serde_json::json;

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
    data.builder().report(data.beside("report.html")).unwrap();
    let page = fs::read_to_string(data.beside("report.html")).unwrap();
    let pictures: Vec<&str> = page.split("base64,").skip(1).collect();
    assert_eq!(pictures.len(), 2);
    for picture in pictures {
        let (encoded, _) = picture.split_once('\'').unwrap();
        let png = STANDARD.decode(encoded).unwrap();
        let image = image::load_from_memory(&png).unwrap().into_rgb8();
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

    // Three times the side of a sheet's cell, and of a report's picture.
    let expected = [[HEIGHT, WIDTH], [48, 960], [30, 600]];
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

        builder.report(data.beside("report.html"))?;
        let page = fs::read_to_string(data.beside("report.html"))?;
        let (_, last_picture) = page.rsplit_once("base64,").ok_or("it has no picture")?;
        let (encoded, _) = last_picture.split_once('\'').ok_or("it has no end")?;
        let image = image::load_from_memory(&STANDARD.decode(encoded)?)?.into_rgb8();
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
