//! Whether a pack would help, and which kind.

use candle_multitask::{MultiTaskReader, Result};
use serde_json::{Value, json};

use super::breakdown::Breakdown;

/// A pack is read too, so it gains little unless reading takes at least this share of the time.
const LEAST_SHARE_OF_READING: f64 = 0.5;

/// A resized pack is worth its changed values if it has at most this share of an image's pixels.
const MOST_SHARE_OF_PIXELS: f64 = 0.5;

/// Steps count as having a fixed scale if this many seeds all give the same one.
const TRIED_SEEDS: u64 = 8;

/// A warp is a 3×3 matrix.
const WARP_LEN: usize = 9;

#[derive(Clone, Copy, PartialEq)]
struct Size {
    height: usize,
    width: usize,
}

impl Size {
    fn pixels(self) -> f64 {
        self.height as f64 * self.width as f64
    }

    /// The size that a whole image would have at the scale of a warp, however that turns it.
    fn scaled_by(self, warp: &[f64]) -> Self {
        let scale_of_x = warp[0].hypot(warp[3]);
        let scale_of_y = warp[1].hypot(warp[4]);
        Self {
            height: (self.height as f64 * scale_of_y).round() as usize,
            width: (self.width as f64 * scale_of_x).round() as usize,
        }
    }
}

/// A pack that would load faster. At least one of the two reasons is there.
pub struct Advice {
    /// The share of the time that reading takes, if that is much and the dataset is no pack yet.
    share_of_reading: Option<f64>,
    resize: Option<Size>,
    is_on_s3: bool,
}

impl Advice {
    pub fn new(
        reader: &MultiTaskReader,
        breakdown: &Breakdown,
        is_on_s3: bool,
    ) -> Result<Option<Self>> {
        let share = breakdown.share_of_reading();
        let is_slow_to_read = share >= LEAST_SHARE_OF_READING && !reader.is_pack();
        let resize = shrunk_size(reader)?;
        let advice = Self {
            share_of_reading: is_slow_to_read.then_some(share),
            resize,
            is_on_s3,
        };
        Ok((is_slow_to_read || resize.is_some()).then_some(advice))
    }

    pub fn to_json(&self) -> Value {
        json!({
            "compress": self.is_on_s3,
            "resize": self.resize.map(|size| [size.height, size.width]),
        })
    }

    pub fn to_text(&self) -> String {
        let mut command = "multitask pack ROOT -o DIR".to_owned();
        if self.is_on_s3 {
            command += " --compress";
        }
        let mut lines = Vec::new();
        if let Some(share) = self.share_of_reading {
            let percent = 100.0 * share;
            lines.push(format!(
                "Reading files takes {percent:.0}% of the time, so a pack would help:"
            ));
            lines.push(format!("  {command}"));
        }
        if let Some(Size { height, width }) = self.resize {
            lines.push(format!(
                "The steps shrink images to {height}×{width}. If they begin with that `resize`, \
                 a pack can do it once,\nand rounds the result to the stored dtype:"
            ));
            lines.push(format!("  {command} --resize {height},{width}"));
        }
        if !self.is_on_s3 {
            lines.push("Add --compress if the pack would outgrow memory or lie on S3.".to_owned());
        }
        lines.join("\n")
    }
}

/// The one size that the steps scale all images of the first sample to, if that is much smaller
/// than one of them.
fn shrunk_size(reader: &MultiTaskReader) -> Result<Option<Size>> {
    let images = stored_images(reader)?;
    let mut sizes = Vec::new();
    for seed in 0..TRIED_SEEDS {
        // Advice is optional, and draws that no epoch made may not fit the sample.
        let Ok(batch) = reader.batch(0..1, seed) else {
            return Ok(None);
        };
        for image in &images {
            // A step may have moved pixels in a way that no matrix describes.
            let Ok(warps) = batch.warps(&image.task) else {
                return Ok(None);
            };
            let warps = warps.flatten_all()?.to_vec1::<f64>()?;
            let frames = warps.chunks_exact(WARP_LEN);
            sizes.extend(frames.map(|warp| image.size.scaled_by(warp)));
        }
        sizes.dedup();
        if sizes.len() != 1 {
            return Ok(None);
        }
    }
    let size = sizes[0];
    let shrinks = |image: &StoredImage| size.pixels() <= MOST_SHARE_OF_PIXELS * image.size.pixels();
    let is_worth_it = size.pixels() > 0.0 && images.iter().any(shrinks);
    Ok(is_worth_it.then_some(size))
}

struct StoredImage {
    task: String,
    size: Size,
}

/// The images that a reader delivers, with their sizes in the first sample that has them.
fn stored_images(reader: &MultiTaskReader) -> Result<Vec<StoredImage>> {
    let mut images = Vec::new();
    for task in reader.tasks()? {
        if task.representation().geometry().is_image()
            && let Some(shape) = reader.shape(task.name())?
            && let [height, width, ..] = shape[..]
        {
            images.push(StoredImage {
                task: task.name().to_owned(),
                size: Size { height, width },
            });
        }
    }
    Ok(images)
}
