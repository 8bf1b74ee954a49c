//! The things in the frames of one split, as a COCO file.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::camera::Frame;
use crate::world::{CLASSES, FIRST_THING};

/// The outermost pixels of a thing that can be seen.
const KEYPOINTS: [&str; 3] = ["top", "left", "right"];

#[derive(Default)]
pub struct CocoFile {
    images: Vec<Value>,
    annotations: Vec<Value>,
}

impl CocoFile {
    pub fn add(&mut self, id: &str, number: usize, frame: &Frame, [height, width]: [usize; 2]) {
        let name = format!("{id}.png");
        self.images
            .push(json!({"id": number, "file_name": name, "height": height, "width": width}));
        // Each thing's pixels, down the columns.
        let mut things = BTreeMap::<_, Vec<[usize; 2]>>::new();
        for (x, y) in (0..width).flat_map(|x| (0..height).map(move |y| (x, y))) {
            let (shape, class) = (frame.shapes[y * width + x], frame.labels[y * width + x]);
            if class >= FIRST_THING {
                things.entry((shape, class)).or_default().push([x, y]);
            }
        }
        for ((_, class), pixels) in things {
            let (left, right) = (pixels[0], pixels[pixels.len() - 1]);
            let top = *pixels.iter().min_by_key(|pixel| pixel[1]).unwrap_or(&left);
            let bottom = pixels.iter().map(|pixel| pixel[1]).fold(0, usize::max);
            let mut counts = Vec::new();
            let mut done = 0;
            let places = Vec::from_iter(pixels.iter().map(|[x, y]| x * height + y));
            for run in places.chunk_by(|place, next| place + 1 == *next) {
                counts.extend([run[0] - done, run.len()]);
                done = run[0] + run.len();
            }
            counts.push(height * width - done);
            self.annotations.push(json!({
                "id": self.annotations.len() + 1,
                "image_id": number,
                "category_id": class,
                "iscrowd": 0,
                "area": pixels.len(),
                "bbox": [left[0], top[1], right[0] + 1 - left[0], bottom + 1 - top[1]],
                "keypoints": ([top, left, right].map(|[x, y]| [x, y, 2]).concat()),
                "num_keypoints": KEYPOINTS.len(),
                "segmentation": {"size": [height, width], "counts": counts},
            }));
        }
    }

    pub fn to_json(&self) -> Value {
        let things = CLASSES.iter().enumerate().skip(FIRST_THING.into());
        let categories =
            things.map(|(id, name)| json!({"id": id, "name": name, "keypoints": KEYPOINTS}));
        let categories = Vec::from_iter(categories);
        json!({"images": self.images, "annotations": self.annotations, "categories": categories})
    }
}
