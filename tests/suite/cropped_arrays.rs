//! Crops of large npy and npz files, which read only their rows where that skips no check.
#![cfg(unix)]

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use candle_multitask::transform::CenterCrop;
use candle_multitask::{
    Array, Error, ErrorKind, MultiTaskReader, Normalization, ReaderBuilder, Representation, Values,
};
use serde_json::json;

use crate::common::*;

const HEIGHT: usize = 300;
const WIDTH: usize = 250;
const CROP: usize = 10;

/// A position in the first row of each file here, far from the crop.
const IN_FIRST_ROW: u64 = 400;

/// An image of one channel, whose pixels count up from `first`.
fn counting_image(height: usize, first: usize) -> Array {
    let pixels = (first..first + height * WIDTH).map(|number| number as f32);
    Array::new(pixels.collect(), [height, WIDTH]).unwrap()
}

/// The pixels in the centre of that image.
fn centre(height: usize, first: usize) -> Vec<f64> {
    let middle = |side: usize| -> Range<usize> { (side - CROP) / 2..(side + CROP) / 2 };
    let mut pixels = Vec::new();
    for y in middle(height) {
        for x in middle(WIDTH) {
            pixels.push((first + y * WIDTH + x) as f64);
        }
    }
    pixels
}

/// A dataset whose task `x` has the one file `name`.
fn one_image(name: &str) -> Data {
    let data = Data::new();
    counting_image(HEIGHT, 0).save(data.path(name)).unwrap();
    data.describe(json!({"tasks": {"x": plain(1)}}));
    data
}

fn cropping(builder: ReaderBuilder) -> MultiTaskReader {
    let builder = builder.no_cache().normalization(Normalization::None);
    let builder = builder.threads(1).transform(CenterCrop::new(CROP));
    builder.build().unwrap()
}

fn crop(reader: &MultiTaskReader) -> Result<Vec<f64>, Error> {
    Ok(flat(&reader.batch(0..1, 0)?["x"]))
}

/// A reader trusts the times of a file only when they are two seconds old.
fn let_files_age() {
    std::thread::sleep(Duration::from_millis(2100));
}

/// Changes a byte, and leaves the file its inode, size and modification time.
fn damage_in_place(path: &Path, position: u64) {
    let mut options = fs::File::options();
    let file = options.read(true).write(true).open(path).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    let mut byte = [0];
    file.read_exact_at(&mut byte, position).unwrap();
    file.write_all_at(&[!byte[0]], position).unwrap();
    file.set_modified(modified).unwrap();
}

/// Stores a dataset's manifest and its file `name` in a zip beside it, in that order.
fn zipped(data: &Data, name: &str) -> ReaderBuilder {
    let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
    for name in ["multitask.json", name] {
        let (mut entry, config) = archive.new_file(name).start().unwrap();
        let mut writer = config.wrap(&mut entry);
        let contents = fs::read(data.path(name)).unwrap();
        writer.write_all(&contents).unwrap();
        let (_, descriptor) = writer.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    fs::write(data.beside("data.zip"), archive.finish().unwrap()).unwrap();
    MultiTaskReader::builder(data.beside("data.zip")).manifest()
}

#[track_caller]
fn assert_fails_its_checksum(reader: &MultiTaskReader) {
    let error = crop(reader).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert_says(&error, &["x/0.np", "checksum"]);
}

/// Whether `work` reads as much as one image, by the kernel's count for this thread.
#[cfg(target_os = "linux")]
fn reads_whole_file(work: impl FnOnce()) -> bool {
    let bytes_read = || -> usize {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        let count = counts.lines().find_map(|line| line.strip_prefix("rchar: "));
        count.unwrap().parse().unwrap()
    };
    let before = bytes_read();
    work();
    let read = bytes_read() - before;
    let row_bytes = WIDTH * size_of::<f32>();
    assert!(read >= CROP * row_bytes, "another thread did the reading");
    read >= HEIGHT * row_bytes
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_with_a_checksum_is_read_whole_once_and_then_by_rows() {
    let npy = one_image("x/0.npy");
    let npz = one_image("x/0.npz");
    let cases = [
        ("npy", npy.builder(), [false, false]),
        ("npz", npz.builder(), [true, false]),
        ("npy in a zip", zipped(&npy, "x/0.npy"), [true, false]),
        ("npz in a zip", zipped(&npz, "x/0.npz"), [true, false]),
    ];
    let_files_age();
    for (case, builder, expected) in cases {
        let reader = cropping(builder);
        let read_crop = || assert_eq!(crop(&reader).unwrap(), centre(HEIGHT, 0), "{case}");
        let found = [reads_whole_file(read_crop), reads_whole_file(read_crop)];
        assert_eq!(found, expected, "{case}");
        let measure = || drop(reader.statistics().unwrap());
        assert!(reads_whole_file(measure), "{case}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_whose_time_cannot_be_trusted_is_verified_every_time() {
    let data = one_image("x/0.npz");
    let file = fs::File::options().write(true).open(data.path("x/0.npz"));
    let tomorrow = std::time::SystemTime::now() + Duration::from_secs(24 * 60 * 60);
    file.unwrap().set_modified(tomorrow).unwrap();
    let_files_age();
    let reader = cropping(data.builder());
    for _ in 0..3 {
        assert!(reads_whole_file(|| drop(crop(&reader).unwrap())));
    }
}

#[test]
fn a_change_in_place_outside_the_crop_is_found() {
    let npz = one_image("x/0.npz");
    let npy = one_image("x/0.npy");
    let cases = [
        (cropping(npz.builder()), npz.path("x/0.npz")),
        (cropping(zipped(&npz, "x/0.npz")), npz.beside("data.zip")),
        (cropping(zipped(&npy, "x/0.npy")), npy.beside("data.zip")),
    ];
    let_files_age();
    for (reader, path) in &cases {
        for _ in 0..2 {
            assert_eq!(crop(reader).unwrap(), centre(HEIGHT, 0));
        }
        damage_in_place(path, IN_FIRST_ROW);
        assert_fails_its_checksum(reader);
    }
    let_files_age();
    for (reader, _) in &cases {
        assert_fails_its_checksum(reader);
        assert_fails_its_checksum(reader);
    }
}

#[test]
fn a_change_just_after_a_new_file_was_verified_is_found() {
    let data = one_image("x/0.npz");
    let reader = cropping(data.builder());
    assert_eq!(crop(&reader).unwrap(), centre(HEIGHT, 0));
    damage_in_place(&data.path("x/0.npz"), IN_FIRST_ROW);
    assert_fails_its_checksum(&reader);
}

#[test]
fn a_link_that_is_turned_to_an_old_file_of_another_size_gives_that_file() {
    let data = one_image("x/0.npz");
    let other = data.beside("other.npz");
    counting_image(200, 7).save(&other).unwrap();
    let reader = cropping(data.builder());
    let_files_age();
    assert_eq!(crop(&reader).unwrap(), centre(HEIGHT, 0));
    fs::remove_file(data.path("x/0.npz")).unwrap();
    std::os::unix::fs::symlink(other, data.path("x/0.npz")).unwrap();
    for _ in 0..2 {
        assert_eq!(crop(&reader).unwrap(), centre(200, 7));
    }
}

#[test]
fn a_bad_label_outside_the_crop_of_an_npz_fails_every_time() {
    let data = Data::new();
    let labels = (0..HEIGHT * WIDTH).map(|pixel| if pixel == 0 { 9u8 } else { 1 });
    data.put("x/0.npz", [HEIGHT, WIDTH], labels);
    data.describe(json!({"tasks": {"x": classes(2)}}));
    let reader = cropping(data.builder());
    let_files_age();
    for _ in 0..2 {
        assert_eq!(crop(&reader).unwrap_err().kind(), ErrorKind::Label);
    }
}

/// The task `x`, which counts the rows that it decodes.
struct CountsRows(Arc<AtomicUsize>);

impl Representation for CountsRows {
    fn name(&self) -> &str {
        "x"
    }

    fn channels(&self) -> usize {
        1
    }

    fn decode(&self, stored: Array) -> Result<Values, Error> {
        self.0.fetch_add(stored.shape()[0], Relaxed);
        Values::new(stored.to_vec::<f32>()?, stored.shape())
    }

    fn keeps_size(&self) -> bool {
        true
    }

    fn decodes_rows_alone(&self) -> bool {
        true
    }
}

#[test]
fn the_first_crop_of_an_npz_decodes_each_row_once() {
    let data = one_image("x/0.npz");
    let rows = Arc::new(AtomicUsize::new(0));
    let reader = cropping(data.bare().task(CountsRows(rows.clone())));
    let_files_age();
    for expected in [HEIGHT, CROP] {
        assert_eq!(crop(&reader).unwrap(), centre(HEIGHT, 0));
        assert_eq!(rows.swap(0, Relaxed), expected);
    }
}

/// Replaces a part of an npy file's header with another of the same length.
fn edit_header(path: &Path, old: &str, new: &str) {
    let mut bytes = fs::read(path).unwrap();
    let mut windows = bytes.windows(old.len());
    let start = windows.position(|text| text == old.as_bytes()).unwrap();
    bytes[start..start + old.len()].copy_from_slice(new.as_bytes());
    fs::write(path, bytes).unwrap();
}

#[test]
fn every_way_to_store_an_image_gives_the_same_crop() {
    let image = counting_image(HEIGHT, 0);
    let reshaped = |shape: &[usize]| image.clone().reshape(shape).unwrap();
    let data = Data::new();
    let path = |name: &str| data.path(name);
    image.save_compressed(path("deflated/0.npz")).unwrap();
    for extension in ["npy", "npz"] {
        let batch_of_one = reshaped(&[1, HEIGHT, WIDTH, 1]);
        let name = format!("batched_{extension}/0.{extension}");
        batch_of_one.save(path(&name)).unwrap();
        let name = format!("chw_{extension}/0.{extension}");
        reshaped(&[1, HEIGHT, WIDTH]).save(path(&name)).unwrap();
    }
    let swapped = (0..HEIGHT * WIDTH).map(|number| (number as u32).swap_bytes());
    data.put("big_endian/0.npy", [HEIGHT, WIDTH], swapped);
    edit_header(&path("big_endian/0.npy"), "<u4", ">u4");
    let by_columns = (0..HEIGHT * WIDTH).map(|at| (at % HEIGHT * WIDTH + at / HEIGHT) as f32);
    data.put("fortran/0.npy", [HEIGHT, WIDTH], by_columns);
    edit_header(&path("fortran/0.npy"), "False", "True ");
    let channels_first = with(plain(1), json!({"layout": "chw"}));
    let tasks = json!({
        "deflated": plain(1), "big_endian": plain(1), "fortran": plain(1),
        "batched_npy": plain(1), "batched_npz": plain(1),
        "chw_npy": channels_first, "chw_npz": channels_first,
    });
    let reader = cropping(data.describe(json!({"tasks": tasks})).builder());
    let_files_age();
    for _ in 0..2 {
        let batch = reader.batch(0..1, 0).unwrap();
        for task in tasks.as_object().unwrap().keys() {
            assert_eq!(flat(&batch[task.as_str()]), centre(HEIGHT, 0), "{task}");
        }
    }
}

#[test]
fn an_npy_that_is_cut_short_below_the_crop_is_corrupt() {
    let data = one_image("x/0.npy");
    let bytes = fs::read(data.path("x/0.npy")).unwrap();
    data.write("x/0.npy", &bytes[..bytes.len() - 1]);
    let error = crop(&cropping(data.builder())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
}
