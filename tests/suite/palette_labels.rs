//! The key `palette`, and the advice for labels that are no classes.

use std::fs;

use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::{IGNORED, *};

const COLORS: [[u8; 3]; 3] = [[0, 0, 0], [200, 0, 0], [0, 90, 0]];
const BY_COLOR: [f64; 10] = [0., 1., 2., 2., 1., 2., 2., 0., 1., 1.];
const BY_INDEX: [f64; 10] = [1., 2., 0., 0., 2., 0., 0., 1., 2., 2.];

/// A dataset of one picture, whose palette has the task's colours in another order.
fn reordered(ending: &str) -> Data {
    let data = Data::new();
    let picture = fs::read(fixture(format!("formats/picture-reordered{ending}"))).unwrap();
    data.write(&format!("y/0{ending}"), picture);
    data
}

fn describe(data: &Data, keys: Value) -> &Data {
    let task = with(with(classes(3), json!({"colors": COLORS})), keys);
    data.describe(json!({"tasks": {"y": task}}))
}

fn labels(data: &Data, keys: Value) -> Vec<f64> {
    flat(&describe(data, keys).batch()["y"])
}

#[test]
fn the_key_decides_between_listed_colours_and_indices() {
    for extension in [".png", ".gif", ".bmp"] {
        let data = reordered(extension);
        assert_says(&describe(&data, json!({})).refusal(), &["\"palette\""]);
        assert_eq!(labels(&data, json!({"palette": "colors"})), BY_COLOR);
        assert_eq!(labels(&data, json!({"palette": "indices"})), BY_INDEX);
    }
}

#[test]
fn the_key_has_a_typed_value() -> TestResult {
    let task = Classification::new("y", 3).colors(COLORS);
    let task = Task::new(task.palette(PaletteLabels::Indices));
    let found = task.load_from_disk(fixture("formats/picture-reordered.png"))?;
    assert_values(&found, &BY_INDEX);
    Ok(())
}

#[test]
fn indices_are_read_where_no_listed_colour_speaks_against_them() {
    let data = reordered(".png");
    for keys in [
        json!({"colors": [[0, 0, 0], [200, 0, 0], [1, 2, 3]]}),
        json!({"colors": [[0, 0, 0], [200, 0, 0], [200, 0, 0]]}),
    ] {
        assert_says(&describe(&data, keys).refusal(), &["\"palette\""]);
    }
    for keys in [
        json!({"colors": null}),
        json!({"colors": [[1, 1, 1], [0, 0, 0], [0, 0, 0]]}),
        json!({"map": {"0": 0, "1": 1, "2": 2}}),
    ] {
        assert_eq!(labels(&data, keys.clone()), BY_INDEX, "{keys}");
    }
}

#[test]
fn ignored_colours_classes_and_marks_are_ignored() {
    let data = reordered(".png");
    let without_green = BY_COLOR.map(|class| if class == 2. { IGNORED } else { class });
    let labels = |data: &Data, keys| labels(data, with(keys, json!({"palette": "colors"})));
    let keys = json!({"colors": [[0, 0, 0], [200, 0, 0], [1, 2, 3]], "ignore": [[0, 90, 0]]});
    assert_eq!(labels(&data, keys), without_green);
    assert_eq!(labels(&data, json!({"ignore": 2})), without_green);

    // The index 255 is black here, which is also the colour of a class.
    let found = labels(&reordered("-255.png"), json!({"ignore": 255}));
    assert_eq!(found[0], IGNORED);
    assert_eq!(found[1..], BY_COLOR[1..]);
}

#[test]
fn a_palette_key_that_cannot_be_followed_is_refused() {
    let data = reordered(".png");
    let other_colors = json!([[0, 0, 0], [200, 0, 0], [1, 2, 3]]);
    for (keys, cause) in [
        (
            json!({"palette": "colors", "colors": other_colors}),
            "[0, 90, 0]",
        ),
        (
            json!({"palette": "colors", "colors": null}),
            "needs \"colors\"",
        ),
        (json!({"palette": "colors", "offset": 1}), "\"offset\""),
        (json!({"palette": "indices", "select": [0]}), "\"select\""),
    ] {
        assert_says(&describe(&data, keys).refusal(), &[cause]);
    }
}

#[test]
fn a_pack_keeps_the_classes_and_refuses_another_palette_key() -> TestResult {
    let data = reordered(".png");
    describe(&data, json!({"palette": "colors"}))
        .open()
        .packer(data.beside("pack"))
        .write()?;
    assert_values(&all(&data.pack_as_described()?)["y"], &BY_COLOR);
    describe(&data, json!({"palette": "indices"}));
    assert_says(&data.pack_as_described().unwrap_err(), &["palette"]);
    Ok(())
}

fn advice_for(labels: Vec<u8>, count: usize) -> String {
    let data = Data::new();
    data.png("y/0.png", [1, labels.len(), 1], &labels);
    let error = data
        .describe(json!({"tasks": {"y": classes(count)}}))
        .refusal();
    error.help().unwrap().to_owned()
}

#[test]
fn a_black_and_white_mask_is_told_threshold_and_never_ignore() {
    let blended = vec![0, 0, 1, 3, 0, 130, 250, 254, 255, 255];
    for advice in [
        advice_for(vec![0, 255], 2),
        advice_for(vec![255, 255], 2),
        advice_for(vec![0, 255], 1),
        advice_for(blended.clone(), 2),
        advice_for(blended, 19),
    ] {
        assert_says(&advice, &["\"threshold\": 128"]);
        assert!(!advice.contains("ignore"), "{advice}");
    }
}

#[test]
fn other_stray_labels_get_advice_that_fits_them() {
    assert_says(&advice_for(vec![0, 1, 255], 2), &["\"ignore\": 255"]);
    assert_says(
        &advice_for(vec![0, 128, 255], 3),
        &["[0, 128, 255]", "\"map\""],
    );
    assert_says(
        &advice_for(vec![0, 255], 19),
        &["\"threshold\"", "only if 255"],
    );
}

#[test]
fn colours_of_sixteen_bits_are_told_select_and_not_colors() -> TestResult {
    let data = Data::new();
    data.write("y/0.ppm", "P3 1 1 65535\n1 300 0\n");
    let error = describe(&data, json!({})).refusal();
    assert_says(&error, &["\"select\"", "\"combine\""]);
    assert!(!error.to_string().contains("\"colors\""), "{error}");
    assert_eq!(labels(&data, json!({"select": [0]})), [1.]);
    Ok(())
}

#[test]
fn a_pack_that_was_read_by_colour_refuses_other_colours() -> TestResult {
    let data = reordered(".png");
    let reader = describe(&data, json!({"palette": "colors"})).open();
    reader.packer(data.beside("pack")).write()?;
    assert_values(&all(&data.pack_as_described()?)["y"], &BY_COLOR);
    describe(&data, json!({"palette": "colors", "ignore": [COLORS[1]]}));
    assert_says(&data.pack_as_described().unwrap_err(), &["colors", "anew"]);
    Ok(())
}

#[test]
fn the_labels_that_a_users_format_reads_from_a_picture_are_not_looked_up_in_its_palette() {
    struct Counting;

    impl Format for Counting {
        fn extensions(&self) -> &[&str] {
            &["png"]
        }

        fn probe(&self, _: &[u8], _: Option<&str>) -> Result<Header> {
            Ok(Header::new(Dtype::U8, [1, 3]))
        }

        fn decode(&self, _: &[u8], _: Option<&str>) -> Result<Array> {
            Array::new(vec![0u8, 1, 2], [1, 3])
        }

        fn fingerprint(&self) -> String {
            "counting".to_owned()
        }
    }

    let data = reordered(".png");
    let builder = describe(&data, json!({})).builder();
    let reader = builder.registry(Registry::new().format(Counting)).build();
    assert_values(&all(&reader.unwrap())["y"], &[0., 1., 2.]);
}
