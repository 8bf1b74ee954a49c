//! A dataset on disk that a test fills, and ways to look at what comes out.
// Each test file uses a part of this.
#![allow(dead_code)]

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use candle_core::Tensor;
use candle_multitask::{Array, Batch, Element, Error, MultiTaskReader, ReaderBuilder};
use serde_json::{Value, json};

pub const NAN: f64 = f64::NAN;
pub const IGNORED: f64 = candle_multitask::IGNORED as f64;

pub struct Data {
    pub scratch: tempfile::TempDir,
    pub root: PathBuf,
}

impl Data {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("data");
        fs::create_dir(&root).unwrap();
        Self { scratch, root }
    }

    /// The task `x`, whose sample `n` is one pixel of value `n`.
    pub fn counting(samples: usize) -> Self {
        let data = Self::new();
        (0..samples).for_each(|n| data.put(&format!("x/{n}.npy"), [1, 1], [n as f32]));
        data.describe(json!({"tasks": {"x": plain(1)}}));
        data
    }

    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// A path beside the dataset.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn put<T: Element>(
        &self,
        name: &str,
        shape: impl Into<Vec<usize>>,
        values: impl IntoIterator<Item = T>,
    ) {
        Array::new(values.into_iter().collect(), shape)
            .unwrap()
            .save(self.path(name))
            .unwrap();
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn png(&self, name: &str, [height, width, channels]: [usize; 3], pixels: &[u8]) {
        let color = [
            image::ColorType::L8,
            image::ColorType::La8,
            image::ColorType::Rgb8,
            image::ColorType::Rgba8,
        ][channels - 1];
        image::save_buffer(self.path(name), pixels, width as u32, height as u32, color).unwrap();
    }

    pub fn describe(&self, manifest: Value) -> &Self {
        self.write("multitask.json", manifest.to_string());
        self
    }

    /// A builder with no description, whose cache is beside the dataset.
    pub fn bare(&self) -> ReaderBuilder {
        MultiTaskReader::builder(&self.root).cache_dir(self.beside("cache"))
    }

    pub fn builder(&self) -> ReaderBuilder {
        self.bare().manifest()
    }

    pub fn open(&self) -> MultiTaskReader {
        self.builder().build().unwrap()
    }

    pub fn ids(&self) -> Vec<String> {
        self.open().ids().map(str::to_owned).collect()
    }

    /// All samples.
    pub fn batch(&self) -> Batch {
        all(&self.open())
    }

    /// Why opening or reading fails.
    pub fn refusal(&self) -> Error {
        self.builder()
            .build()
            .and_then(|reader| reader.batch(0..reader.len(), 0))
            .unwrap_err()
    }

    /// The command, on this dataset.
    #[cfg(feature = "cli")]
    pub fn command(
        &self,
        subcommand: &str,
        arguments: &[&dyn AsRef<OsStr>],
    ) -> std::process::Command {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_multitask"));
        command
            .arg(subcommand)
            .arg(&self.root)
            .args(arguments)
            .env("XDG_CACHE_HOME", self.beside("cache"));
        command
    }
}

pub fn plain(channels: usize) -> Value {
    json!({"kind": "npz", "channels": channels})
}

pub fn classes(count: usize) -> Value {
    json!({"kind": "classification", "classes": count})
}

/// `object` with more keys.
pub fn with(mut object: Value, more: Value) -> Value {
    object
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    object
}

pub fn scene() -> ReaderBuilder {
    MultiTaskReader::builder("data/scene").manifest().no_cache()
}

pub fn all(reader: &MultiTaskReader) -> Batch {
    reader.batch(0..reader.len(), 0).unwrap()
}

pub fn fixture(name: impl AsRef<Path>) -> PathBuf {
    Path::new("tests/fixtures").join(name)
}

/// What `tests/fixtures/generate.py` has computed with NumPy, Pillow and OpenCV.
pub fn expected() -> Value {
    serde_json::from_slice(&fs::read(fixture("expected.json")).unwrap()).unwrap()
}

pub fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

pub fn flat(tensor: &Tensor) -> Vec<f64> {
    Array::from_tensor(tensor).unwrap().to_vec().unwrap()
}

/// Every key, dtype, shape and bit.
pub fn contents(batch: &Batch) -> Vec<(String, Array)> {
    batch
        .iter()
        .map(|(key, tensor)| (key.to_owned(), Array::from_tensor(tensor).unwrap()))
        .collect()
}

#[track_caller]
pub fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let near =
        |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= tolerance || a.is_nan() && b.is_nan();
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(near),
        "{found:?} is not {expected:?}"
    );
}

#[track_caller]
pub fn assert_values(found: &Tensor, expected: &[f64]) {
    assert_near(&flat(found), expected, 1e-5);
}

#[track_caller]
pub fn assert_says(message: &impl ToString, parts: &[&str]) {
    let message = message.to_string();
    parts
        .iter()
        .for_each(|part| assert!(message.contains(part), "{part:?} is not in: {message}"));
}

/// A fixed stream of numbers below a bound.
pub fn random(mut state: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    }
}
