//! A dataset on disk that a test fills, and ways to look at what comes out.
// Some of this is only used by the tests of a feature.
#![allow(dead_code)]

use std::fs;
use std::path::{Path, PathBuf};

use candle_core::Tensor;
use candle_multitask::{
    Array, Batch, Element, Error, LoaderBuilder, MultiTaskReader, ReaderBuilder,
};
use serde_json::{Value, json};

/// What a test returns, so that it can use `?` on any error.
pub type TestResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub const NAN: f64 = f64::NAN;
pub const IGNORED: f64 = candle_multitask::IGNORED as f64;

/// A dataset in a temporary folder, which is removed when this is dropped.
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
        for n in 0..samples {
            data.put(&format!("x/{n}.npy"), [1, 1], [n as f32]);
        }
        data.describe(json!({"tasks": {"x": plain(1)}}));
        data
    }

    /// A path in the dataset, whose folder exists.
    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// A path beside the dataset.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Saves an array in the format that the name's extension gives.
    pub fn put<T: Element>(
        &self,
        name: &str,
        shape: impl Into<Vec<usize>>,
        values: impl IntoIterator<Item = T>,
    ) {
        let array = Array::new(values.into_iter().collect(), shape).unwrap();
        array.save(self.path(name)).unwrap();
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn png(&self, name: &str, [height, width, channels]: [usize; 3], pixels: &[u8]) {
        use image::ColorType::{L8, La8, Rgb8, Rgba8};
        let color = [L8, La8, Rgb8, Rgba8][channels - 1];
        image::save_buffer(self.path(name), pixels, width as u32, height as u32, color).unwrap();
    }

    /// Writes the manifest, in place of any earlier one.
    pub fn describe(&self, manifest: Value) -> &Self {
        self.write("multitask.json", manifest.to_string());
        self
    }

    /// A builder with no description, whose cache is beside the dataset.
    pub fn bare(&self) -> ReaderBuilder {
        MultiTaskReader::builder(&self.root).cache_dir(self.beside("cache"))
    }

    /// A builder that reads the manifest.
    pub fn builder(&self) -> ReaderBuilder {
        self.bare().manifest()
    }

    pub fn open(&self) -> MultiTaskReader {
        self.builder().build().unwrap()
    }

    /// The pack in the folder `pack` beside the dataset, under the dataset's present manifest.
    pub fn pack_as_described(&self) -> Result<MultiTaskReader, Error> {
        let pack = self.beside("pack");
        fs::copy(self.path("multitask.json"), pack.join("multitask.json")).unwrap();
        MultiTaskReader::builder(pack).manifest().no_cache().build()
    }

    pub fn ids(&self) -> Vec<String> {
        self.open().ids().map(str::to_owned).collect()
    }

    /// All samples in one batch.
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
        arguments: &[&dyn AsRef<std::ffi::OsStr>],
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

/// The manifest's entry for a task of plain numbers.
pub fn plain(channels: usize) -> Value {
    json!({"kind": "npz", "channels": channels})
}

/// The manifest's entry for a task of labels.
pub fn classes(count: usize) -> Value {
    json!({"kind": "classification", "classes": count})
}

/// `object` with more keys.
pub fn with(mut object: Value, more: Value) -> Value {
    let more = more.as_object().unwrap().clone();
    object.as_object_mut().unwrap().extend(more);
    object
}

/// The rendered dataset in the repository, without a cache.
pub fn scene() -> ReaderBuilder {
    MultiTaskReader::builder("data/scene").manifest().no_cache()
}

/// All samples in one batch, with seed 0.
pub fn all(reader: &MultiTaskReader) -> Batch {
    reader.batch(0..reader.len(), 0).unwrap()
}

/// The first batch of epoch 0.
pub fn first_batch(builder: LoaderBuilder) -> TestResult<Batch> {
    let mut epoch = builder.build()?.epoch(0);
    Ok(epoch.next().ok_or("the epoch is empty")??)
}

pub fn fixture(name: impl AsRef<Path>) -> PathBuf {
    Path::new("tests/fixtures").join(name)
}

/// What `tests/fixtures/generate.py` has computed with NumPy, Pillow and OpenCV.
pub fn expected() -> Value {
    serde_json::from_slice(&fs::read(fixture("expected.json")).unwrap()).unwrap()
}

/// What the same script has computed for the steps that warp, antialias and blur.
pub fn expected_of_steps() -> Value {
    serde_json::from_slice(&fs::read(fixture("steps.json")).unwrap()).unwrap()
}

pub fn numbers(list: &Value) -> Vec<f64> {
    serde_json::from_value(list.clone()).unwrap()
}

/// A tensor's values in row-major order.
pub fn flat(tensor: &Tensor) -> Vec<f64> {
    Array::from_tensor(tensor).unwrap().to_vec().unwrap()
}

/// A batch in a form whose `==` compares every key, dtype, shape and bit.
pub fn contents(batch: &Batch) -> Vec<(String, Array)> {
    batch
        .iter()
        .map(|(key, tensor)| (key.to_owned(), Array::from_tensor(tensor).unwrap()))
        .collect()
}

/// NaN counts as equal to NaN.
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

/// Compares a task of a batch or a sample, with its channels last. Where NaN is expected, it must
/// be 0 and masked.
#[track_caller]
pub fn assert_masked<Tensors>(found: &Tensors, task: &str, expected: &[f64])
where
    Tensors: for<'a> std::ops::Index<&'a str, Output = Tensor>,
{
    let mask = flat(&found[&format!("{task}.valid")]);
    let pixels = expected.chunks(expected.len() / mask.len());
    let valid = pixels.map(|pixel| f64::from(!pixel[0].is_nan()));
    assert_eq!(mask, valid.collect::<Vec<_>>());
    let or_zero = |&value: &f64| if value.is_nan() { 0. } else { value };
    assert_values(
        &found[task],
        &expected.iter().map(or_zero).collect::<Vec<_>>(),
    );
}

#[track_caller]
pub fn assert_says(message: &impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}

/// A function that gives a fixed stream of numbers, each below the bound that it is called with.
pub fn random(mut state: u64) -> impl FnMut(usize) -> usize {
    // This is Knuth's linear congruential generator, whose low bits are poor.
    const MULTIPLIER: u64 = 6364136223846793005;
    const INCREMENT: u64 = 1442695040888963407;
    move |bound| {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT);
        (state >> 33) as usize % bound
    }
}

/// A copy of a file that is damaged at `offset`. Rounds take turns to cut it there, to flip a bit
/// and to replace the byte.
pub fn mutated(
    original: &[u8],
    offset: usize,
    round: usize,
    random: &mut impl FnMut(usize) -> usize,
) -> Vec<u8> {
    let mut bytes = original.to_vec();
    match round % 3 {
        0 => bytes.truncate(offset),
        1 => bytes[offset] ^= 1 << random(8),
        _ => bytes[offset] = [0, 255, b'9'][random(3)],
    }
    bytes
}
