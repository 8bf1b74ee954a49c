//! Datasets from a function or from arrays.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use candle_multitask::*;

use crate::common::*;

#[test]
fn the_function_is_called_once_for_all_tasks_of_a_frame_and_not_on_opening() -> TestResult {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let builder = ReaderBuilder::from_function(100_000, move |index| {
        counter.fetch_add(1, SeqCst);
        let array = |value: usize| Array::new(vec![value as f32], [1, 1]).map(Stored::from);
        Ok(vec![
            ("a".into(), array(index)?),
            ("b".into(), array(2 * index)?),
        ])
    });
    let tasks = builder.task(Npz::new("a", 1)).task(Npz::new("b", 1));
    let reader = tasks.frames([0, 1]).build()?;
    assert_eq!(calls.load(SeqCst), 0);
    let batch = reader.batch([9, 99_998], 0)?;
    assert_values(&batch["a"], &[9., 10., 99_998., 99_999.]);
    assert_values(&batch["b"], &[18., 20., 199_996., 199_998.]);
    assert_eq!(calls.load(SeqCst), 4);
    Ok(())
}

#[test]
fn arrays_get_the_keys_of_their_tasks_and_can_be_packed() -> TestResult {
    let depth = Array::new(vec![1000u16, 0, 3000, 4000], [2, 1, 2])?;
    let speed = Array::new(vec![5f32, 6.], [2])?;
    let described = |builder: ReaderBuilder| {
        let depth = Task::new(Depth::new("depth")).with_scale([0.001]);
        builder.task(depth).task(Vector::new("speed")).build()
    };
    let arrays = [("depth", depth.clone()), ("speed", speed)];
    let reader = described(ReaderBuilder::from_arrays(arrays)?)?;
    let data = Data::new();
    reader.packer(data.beside("pack")).write()?;
    for reader in [
        reader,
        described(MultiTaskReader::builder(data.beside("pack")))?,
    ] {
        let batch = all(&reader);
        assert_values(&batch["depth"], &[1., 0., 3., 4.]);
        assert_values(&batch["depth.valid"], &[1., 0., 1., 1.]);
        assert_values(&batch["speed"], &[5., 6.]);
    }
    let short = [("depth", depth), ("speed", Array::new(vec![5f32], [1])?)];
    let error = ReaderBuilder::from_arrays(short).unwrap_err();
    assert_says(&error, &["speed", "has 2"]);
    Ok(())
}

#[test]
fn files_are_decoded_and_checked_as_those_of_a_folder_are() -> TestResult {
    let data = Data::new();
    data.png("0.png", [1, 2, 1], &[0, 1]);
    let mut jpeg = std::io::Cursor::new(Vec::new());
    image::GrayImage::new(2, 1).write_to(&mut jpeg, image::ImageFormat::Jpeg)?;
    let files = [
        std::fs::read(data.path("0.png"))?,
        jpeg.into_inner(),
        b"text".to_vec(),
    ];
    let builder = ReaderBuilder::from_function(4, move |index| {
        let file = files.get(index).cloned().map(Stored::File);
        Ok(Vec::from_iter(file.map(|file| ("labels".into(), file))))
    });
    let reader = builder.task(Classification::new("labels", 2)).build()?;
    assert_values(&reader.get(0)?["labels"], &[0., 1.]);
    for (index, words) in [(1, "JPEG"), (2, "known format"), (3, "nothing")] {
        let sample = format!("sample \"{index}\"");
        assert_says(&reader.get(index).unwrap_err(), &[&sample, "labels", words]);
    }
    Ok(())
}

#[test]
fn a_length_that_cannot_be_is_refused() {
    for length in [0, usize::MAX] {
        let builder = ReaderBuilder::from_function(length, |_| Ok(Vec::new()));
        let error = builder.task(Rgb::new("rgb")).build().unwrap_err();
        assert_says(&error, &[&format!("{length} samples")]);
    }
}
