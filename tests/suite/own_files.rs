//! Formats and sources that users add.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use candle_multitask::{
    Array, DataSource, Dtype, Error, ErrorKind, Format, Header, Limits, MemorySource, Npz,
    ReaderBuilder, Registry, Result,
};
use serde_json::json;

use crate::common::*;

/// A byte for the height, one for the width, and one for each pixel, which is multiplied.
#[derive(Clone, Default)]
struct Tiny {
    factor: u8,
    decoded: Arc<AtomicUsize>,
}

fn tiny(factor: u8) -> Tiny {
    Tiny {
        factor,
        ..Tiny::default()
    }
}

impl Format for Tiny {
    fn extensions(&self) -> &[&str] {
        &["tiny"]
    }

    fn probe(&self, file: &[u8], _: Option<&str>) -> Result<Header> {
        let [height, width, ..] = *file else {
            return Err(Error::new(ErrorKind::Corrupt, "no sides"));
        };
        Ok(Header::new(Dtype::U8, [height.into(), width.into()]))
    }

    fn decode(&self, file: &[u8], _: Option<&str>) -> Result<Array> {
        self.decoded.fetch_add(1, Ordering::Relaxed);
        let pixels: Vec<u8> = file[2..].iter().map(|pixel| pixel * self.factor).collect();
        let height = usize::from(file[0]);
        let width = pixels.len() / height;
        Array::new(pixels, [height, width])
    }

    fn fingerprint(&self) -> String {
        self.factor.to_string()
    }
}

fn with_format(data: &Data, format: Tiny) -> ReaderBuilder {
    data.describe(json!({"tasks": {"x": plain(1)}}));
    data.builder().registry(Registry::new().format(format))
}

fn mean_of_x(builder: ReaderBuilder) -> f64 {
    let statistics = builder.build().unwrap().statistics().unwrap();
    statistics.to_json()["tasks"]["x"]["mean"][0]
        .as_f64()
        .unwrap()
}

#[test]
fn a_registered_format_is_listed_and_read() {
    let data = Data::new();
    data.write("x/a.tiny", [1, 2, 7, 8]);
    data.write("x/b.TINY", [1, 2, 9, 10]);
    let reader = with_format(&data, tiny(1)).build().unwrap();
    assert_values(&all(&reader)["x"], &[7.0, 8.0, 9.0, 10.0]);
}

#[test]
fn the_limits_hold_before_a_registered_format_decodes() {
    let data = Data::new();
    data.write("x/a.tiny", [200, 200]);
    let format = tiny(1);
    let builder = with_format(&data, format.clone()).limits(Limits::default().array_bytes(1000));
    let error = builder.build().unwrap().get(0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert_eq!(format.decoded.load(Ordering::Relaxed), 0);
}

#[test]
fn the_faults_of_a_registered_format_name_the_file_and_the_task() {
    for (bytes, cause) in [(&[1][..], "no sides"), (&[1, 2, 5], "probe gave")] {
        let data = Data::new();
        data.write("x/a.tiny", bytes);
        let reader = with_format(&data, tiny(1)).build().unwrap();
        assert_says(&reader.get(0).unwrap_err(), &["a.tiny", "\"x\"", cause]);
    }
}

#[test]
fn a_changed_format_refreshes_the_statistics() {
    let data = Data::new();
    data.write("x/a.tiny", [1, 2, 1, 3]);
    assert_eq!(mean_of_x(with_format(&data, tiny(1))), 2.0);
    assert_eq!(mean_of_x(with_format(&data, tiny(10))), 20.0);
}

/// As [`Tiny`], but it crops, and notes the rows and columns of each crop.
#[derive(Clone, Default)]
struct Cropping {
    whole: Tiny,
    crops: Arc<Mutex<Vec<[Range<usize>; 2]>>>,
    /// How many rows its crops have too many.
    extra_rows: usize,
}

impl Format for Cropping {
    fn extensions(&self) -> &[&str] {
        self.whole.extensions()
    }

    fn probe(&self, file: &[u8], key: Option<&str>) -> Result<Header> {
        self.whole.probe(file, key)
    }

    fn decode(&self, file: &[u8], key: Option<&str>) -> Result<Array> {
        self.whole.decode(file, key)
    }

    fn decode_crop(
        &self,
        file: &[u8],
        _: Option<&str>,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Result<Option<Array>> {
        let mut crops = self.crops.lock().unwrap();
        crops.push([rows.clone(), columns.clone()]);
        let shape = [rows.len() + self.extra_rows, columns.len()];
        let kept = file[2..].chunks(file[1].into()).skip(rows.start);
        let pixels = kept.take(shape[0]).flat_map(|row| &row[columns.clone()]);
        Array::new(pixels.copied().collect::<Vec<u8>>(), shape).map(Some)
    }
}

/// Rows 1 and 2 and columns 2 to 4 of an image whose 4×6 pixels count up from 0.
fn with_crop(data: &Data, format: impl Format) -> ReaderBuilder {
    data.write(
        "x/a.tiny",
        [4, 6].into_iter().chain(0..24).collect::<Vec<u8>>(),
    );
    let crop = json!({"op": "crop", "pos": [2, 1], "size": [2, 3]});
    data.describe(json!({"tasks": {"x": plain(1)}, "transforms": [crop]}));
    data.builder().registry(Registry::new().format(format))
}

const CROPPED: [f64; 6] = [8.0, 9.0, 10.0, 14.0, 15.0, 16.0];

#[test]
fn a_registered_format_that_crops_is_asked_only_for_the_crop() {
    let data = Data::new();
    let format = Cropping::default();
    let reader = with_crop(&data, format.clone()).build().unwrap();
    assert_values(&all(&reader)["x"], &CROPPED);
    assert_eq!(*format.crops.lock().unwrap(), [[1..3, 2..5]]);
    assert_eq!(format.whole.decoded.load(Ordering::Relaxed), 0);
}

#[test]
fn a_registered_format_that_does_not_crop_is_decoded_once_for_a_crop() {
    let data = Data::new();
    let format = tiny(1);
    let reader = with_crop(&data, format.clone()).build().unwrap();
    assert_values(&all(&reader)["x"], &CROPPED);
    assert_eq!(format.decoded.load(Ordering::Relaxed), 1);
}

#[test]
fn the_crop_of_a_registered_format_is_held_to_its_probe_and_to_the_limits() {
    let data = Data::new();
    let format = Cropping {
        extra_rows: 1,
        ..Cropping::default()
    };
    let reader = with_crop(&data, format).build().unwrap();
    let error = reader.get(0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape);
    assert_says(
        &error,
        &["a.tiny", "\"x\"", "decode_crop", "(2, 3)", "(3, 3)"],
    );

    let format = Cropping::default();
    let builder = with_crop(&data, format.clone()).limits(Limits::default().array_bytes(1000));
    data.write("x/a.tiny", [200, 200]);
    let error = builder.build().unwrap().get(0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(format.crops.lock().unwrap().is_empty());
}

fn one_pixel(value: f32) -> MemorySource {
    let mut source = MemorySource::new();
    let array = Array::new(vec![value], [1, 1]).unwrap();
    source.add_array("x/0.npy", &array).unwrap();
    source.add_file("x/.hidden.npy", "?");
    source.add_file(
        "multitask.json",
        json!({"tasks": {"x": plain(1)}}).to_string(),
    );
    source
}

#[test]
fn arrays_in_memory_are_a_dataset_whose_statistics_are_never_stale() {
    let cache = tempfile::tempdir().unwrap();
    for value in [1.0, 2.0] {
        let builder = ReaderBuilder::from_source(one_pixel(value)).manifest();
        assert_eq!(mean_of_x(builder.cache_dir(cache.path())), f64::from(value));
    }
    assert_eq!(std::fs::read_dir(cache.path()).unwrap().count(), 0);
}

/// It claims that its one file has this length, and gives three bytes of it.
struct Short(u64);

impl DataSource for Short {
    fn name(&self) -> &str {
        "short"
    }

    fn files(&self) -> Result<Vec<(String, u64)>> {
        Ok(vec![("x/0.npy".to_owned(), self.0)])
    }

    fn read(&self, _: &str, _: Range<u64>) -> Result<Vec<u8>> {
        Ok(vec![0; 3])
    }
}

#[test]
fn a_source_is_held_to_the_limits_and_to_its_own_lengths() {
    for (len, kind) in [(10, ErrorKind::Io), (1 << 40, ErrorKind::Limit)] {
        let builder = ReaderBuilder::from_source(Short(len)).task(Npz::new("x", 1));
        let error = builder.build().unwrap().get(0).unwrap_err();
        assert_eq!(error.kind(), kind);
        assert_eq!(error.file(), Some("short/x/0.npy"));
    }
}

/// It lists these paths, and has no bytes.
struct Listing(&'static [&'static str]);

impl DataSource for Listing {
    fn name(&self) -> &str {
        "listing"
    }

    fn files(&self) -> Result<Vec<(String, u64)>> {
        Ok(self.0.iter().map(|&path| (path.to_owned(), 0)).collect())
    }

    fn read(&self, _: &str, _: Range<u64>) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

#[test]
fn a_source_that_lists_a_path_twice_or_in_another_form_is_refused() {
    for (listing, cause) in [
        (Listing(&["x/0.npy", "x/1.npy", "x/0.npy"]), "twice"),
        (Listing(&["x//0.npy"]), "one / between parts"),
        (Listing(&["../x/0.npy"]), "not a path below"),
    ] {
        let builder = ReaderBuilder::from_source(listing).task(Npz::new("x", 1));
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_says(&error, &["listing", "0.npy", cause]);
    }
}
