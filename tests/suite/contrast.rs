//! Contrast jitter, whose mean is found without storing the image.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use candle_multitask::Error;
use candle_multitask::transform::*;
use serde_json::{Value, json};

use crate::common::*;

const HEIGHT: usize = 37;
const WIDTH: usize = 83;
const FACTOR: f32 = 1.25;

fn photo() -> Data {
    let data = Data::new();
    let mut below = random(5);
    let pixels = (0..HEIGHT * WIDTH * 3).map(|_| below(256) as u8);
    data.put("rgb/0.npy", [HEIGHT, WIDTH, 3], pixels);
    data
}

fn contrast() -> Value {
    json!({"op": "color_jitter", "contrast": [FACTOR, FACTOR]})
}

fn describe(data: &Data, steps: &[Value]) {
    data.describe(json!({"tasks": {"rgb": {"kind": "rgb", "mask": true}}, "transforms": steps}));
}

/// Steps that lead to each of the ways in which the mean is found.
fn ways_to_move() -> Vec<Vec<Value>> {
    let resize = json!({"op": "resize", "size": [50, 70]});
    vec![
        vec![],
        vec![json!({"op": "random_crop", "size": [20, 41]})],
        vec![resize.clone(), json!({"op": "pad", "size": [55, 90]})],
        vec![json!({"op": "resize", "size": [30, 100], "interpolation": "cubic"})],
        vec![resize, json!({"op": "random_affine", "degrees": [20, 20]})],
    ]
}

/// torchvision's formula, with the greys of the valid pixels summed in order in f64.
fn with_contrast(values: &[f64], mask: &[f64]) -> Vec<f64> {
    let mut sum = 0.0;
    for (pixel, valid) in values.as_chunks::<3>().0.iter().zip(mask) {
        let [red, green, blue] = pixel.map(|value| value as f32);
        sum += valid * f64::from(0.299 * red + 0.587 * green + 0.114 * blue);
    }
    let mean = (sum / mask.iter().sum::<f64>()) as f32;
    let change = |(index, &value): (usize, &f64)| {
        let changed = (value as f32 * FACTOR + mean * (1.0 - FACTOR)).clamp(0.0, 255.0);
        mask[index / 3] * f64::from(changed)
    };
    values.iter().enumerate().map(change).collect()
}

#[test]
fn contrast_has_the_bits_of_its_formula_in_both_layouts() {
    let data = photo();
    for mut steps in ways_to_move() {
        describe(&data, &steps);
        let before = data.batch();
        let expected = with_contrast(&flat(&before["rgb"]), &flat(before.mask("rgb").unwrap()));

        steps.push(contrast());
        describe(&data, &steps);
        assert_eq!(flat(&data.batch()["rgb"]), expected, "{steps:?}");

        steps.push(json!({"op": "permute"}));
        describe(&data, &steps);
        let channels_last = data.batch()["rgb"].permute((0, 2, 3, 1)).unwrap();
        assert_eq!(flat(&channels_last), expected, "{steps:?}");
    }
}

#[test]
fn a_mean_that_depends_on_the_order_is_summed_in_order() {
    // The large greys absorb the small ones between them, and then cancel. That leaves the last.
    let mut reds = [8.0_f32; 64];
    reds[0] = 1e30;
    reds[62] = -1e30;
    let data = Data::new();
    data.put(
        "rgb/0.npy",
        [1, 64, 3],
        reds.map(|red| [red, 0.0, 0.0]).concat(),
    );
    describe(&data, &[json!({"op": "color_jitter", "contrast": [0, 0]})]);
    let mean = f64::from(0.299_f32 * 8.0 / 64.0);
    assert_eq!(flat(&data.batch()["rgb"]), [mean; 64 * 3]);
}

/// Counts the values that its function is given.
#[derive(Debug)]
struct Count(Arc<AtomicUsize>);

impl Transform for Count {
    fn name(&self) -> &str {
        "count"
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<(), Error> {
        let count = self.0.clone();
        canvas.map_pixels(move |values| {
            count.fetch_add(values.len(), Ordering::Relaxed);
        })
    }
}

#[test]
fn a_users_function_before_contrast_sees_each_pixel_once() {
    let data = photo();
    describe(&data, &[]);
    let count = Arc::new(AtomicUsize::new(0));
    let builder = data.builder().transform(Count(count.clone()));
    let reader = builder.transform(ColorJitter::new().contrast(0.5)).build();
    let reader = reader.unwrap();
    count.store(0, Ordering::Relaxed);
    reader.batch([0], 0).unwrap();
    assert_eq!(count.load(Ordering::Relaxed), HEIGHT * WIDTH * 3);
}
