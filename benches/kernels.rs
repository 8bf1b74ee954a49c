//! The kernels on one 540×960 image that is already in memory, on one thread.

use std::time::Duration;

use candle_multitask::transform::{
    ColorJitter, Interpolation, Permute, RandomCrop, RandomFlip, Resize, Step,
};
use candle_multitask::*;
use criterion::{Criterion, criterion_group, criterion_main};

#[global_allocator]
static ALLOCATOR: BatchAllocator = BatchAllocator::new();

/// Each kind in its usual dtype, as a constant. One pixel in fifty of the floats is a hole.
fn tasks() -> [Task; 5] {
    let constant = |task: Task, channels: usize, dtype: Dtype| {
        let value = |at: usize| {
            if dtype.is_float() && at / channels % 500 < 10 {
                f32::NAN
            } else {
                (1 + at / 97 % 11) as f32
            }
        };
        let values = Array::new(
            (0..540 * 960 * channels).map(value).collect(),
            [540, 960, channels],
        );
        task.with_value(
            values
                .and_then(|values| values.cast(dtype, Overflow::Wrap))
                .unwrap(),
        )
    };
    [
        constant(Rgb::new("rgb").into(), 3, Dtype::U8),
        constant(Depth::new("depth").into(), 1, Dtype::F32),
        constant(Normals::new("normals").into(), 3, Dtype::F16),
        constant(Flow::new("flow").into(), 2, Dtype::F16),
        constant(Classification::new("labels", 12).into(), 1, Dtype::U8),
    ]
}

fn kernels(criterion: &mut Criterion) {
    // Constants need one file to make a sample.
    let root = tempfile::tempdir().unwrap();
    Array::new(vec![0u8], [1])
        .unwrap()
        .save(root.path().join("0.npy"))
        .unwrap();
    let builder = MultiTaskReader::builder(root.path())
        .task(Task::new(Vector::new("id")).with_files("{id}.npy"))
        .no_cache()
        .threads(1);
    let all = tasks()
        .into_iter()
        .fold(builder, ReaderBuilder::task)
        .normalization(Normalization::Standardization)
        .build()
        .unwrap();

    let train = |interpolation| -> Vec<Step> {
        vec![
            Resize::new([360, 640]).interpolation(interpolation).into(),
            RandomCrop::new(256).into(),
            RandomFlip::horizontal().into(),
            Permute::new().into(),
        ]
    };
    let jitter = [
        train(Interpolation::Linear)[..3].to_vec(),
        vec![
            ColorJitter::new()
                .brightness(0.2)
                .contrast(0.2)
                .saturation(0.2)
                .hue(0.1)
                .into(),
        ],
    ]
    .concat();
    for task in tasks() {
        let (mut reader, mut group) = (
            all.with_tasks([task.name()]).unwrap(),
            criterion.benchmark_group(task.name()),
        );
        group.bench_function("statistics", |bencher| {
            bencher.iter(|| reader.statistics().unwrap())
        });
        let pipelines = [
            ("whole", vec![]),
            ("linear", train(Interpolation::Linear)),
            ("cubic", train(Interpolation::Cubic)),
            ("jitter", jitter.clone()),
        ];
        for (name, steps) in pipelines
            .into_iter()
            .take(if task.name() == "rgb" { 4 } else { 2 })
        {
            reader.set_transforms(steps).unwrap();
            group.bench_function(name, |bencher| bencher.iter(|| reader.get(0).unwrap()));
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1)).sample_size(20);
    targets = kernels
}
criterion_main!(benches);
