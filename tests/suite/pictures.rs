//! The pictures of large images in sheets and reports.

use std::fs;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use candle_multitask::{Array, Representation, Result, Values};
use image::RgbImage;
use serde_json::json;

use crate::common::*;

const HEIGHT: usize = 120;
const WIDTH: usize = 2400;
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
        let row = image.height() - 18;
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
