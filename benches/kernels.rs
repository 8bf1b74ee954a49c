//! The kernels on one 540×960 image that is already in memory, on one thread.

use std::path::Path;
use std::time::Duration;

use candle_multitask::transform::{
    ColorJitter, Interpolation, Permute, RandomAffine, RandomCrop, RandomFlip, RandomRotate90,
    Resize, RotateCamera, Step,
};
use candle_multitask::*;
use criterion::{Criterion, criterion_group, criterion_main};

#[global_allocator]
static ALLOCATOR: BatchAllocator = BatchAllocator::new();

const HEIGHT: usize = 540;
const WIDTH: usize = 960;

/// A task whose value is one constant image. In floats, 10 of every 500 pixels are holes.
fn constant(task: impl Into<Task>, channels: usize, dtype: Dtype) -> Result<Task> {
    let value = |element: usize| {
        let pixel = element / channels;
        if dtype.is_float() && pixel % 500 < 10 {
            f32::NAN
        } else {
            (1 + element / 97 % 11) as f32
        }
    };
    let values = (0..HEIGHT * WIDTH * channels).map(value).collect();
    let image = Array::new(values, [HEIGHT, WIDTH, channels])?;
    Ok(task.into().with_value(image.cast(dtype, Overflow::Wrap)?))
}

/// One sample with each kind of task in its usual dtype.
fn open(root: &Path) -> Result<MultiTaskReader> {
    // Constants alone make no sample, so one task has a file.
    Array::new(vec![0u8], [1])?.save(root.join("0.npy"))?;
    let camera = vec![800.0, 0.0, 479.5, 0.0, 800.0, 269.5, 0.0, 0.0, 1.0];
    let camera = Array::new(camera, [3, 3])?;
    let normals = Normals::new("normals").with_axes(Axes::OPENCV);
    MultiTaskReader::builder(root)
        .task(Task::new(Intrinsics::new("camera")).with_value(camera))
        .task(Task::new(Vector::new("id")).with_files("{id}.npy"))
        .task(constant(Rgb::new("rgb"), 3, Dtype::U8)?)
        .task(constant(Depth::new("depth"), 1, Dtype::F32)?)
        .task(constant(normals, 3, Dtype::F16)?)
        .task(constant(Flow::new("flow"), 2, Dtype::F16)?)
        .task(constant(Classification::new("labels", 12), 1, Dtype::U8)?)
        .normalization(Normalization::Standardization)
        .no_cache()
        .threads(1)
        .build()
}

/// The geometry of the `train` job, and one more step.
fn training_steps(interpolation: Interpolation, last: impl Into<Step>) -> Vec<Step> {
    vec![
        Resize::new([360, 640]).interpolation(interpolation).into(),
        RandomCrop::new(256).into(),
        RandomFlip::horizontal().into(),
        last.into(),
    ]
}

/// The pipelines that a task is timed with, by name.
fn pipelines(task: &str) -> Vec<(&'static str, Vec<Step>)> {
    use Interpolation::{Cubic, Linear};
    let turn = || RandomAffine::new().degrees([15.0; 2]).scale([1.1; 2]);
    let quarter_turn = RandomRotate90::new().turns([1]);
    let camera_turn = RotateCamera::new().yaw([8.0; 2]).roll([5.0; 2]);
    let mut pipelines = vec![
        ("whole", vec![]),
        ("linear", training_steps(Linear, Permute::new())),
        ("turn", vec![turn().into(), Permute::new().into()]),
        ("linear and turn", training_steps(Linear, turn())),
        ("quarter turn", vec![quarter_turn.into()]),
        ("camera turn", vec![camera_turn.into()]),
    ];
    if task == "rgb" {
        let jitter = ColorJitter::new()
            .brightness(0.2)
            .contrast(0.2)
            .saturation(0.2)
            .hue(0.1);
        pipelines.push(("cubic", training_steps(Cubic, Permute::new())));
        pipelines.push(("jitter", training_steps(Linear, jitter)));
    }
    pipelines
}

fn kernels(criterion: &mut Criterion) {
    let root = tempfile::tempdir().unwrap();
    let all_tasks = open(root.path()).unwrap();
    for task in ["rgb", "depth", "normals", "flow", "labels"] {
        let mut reader = all_tasks.with_tasks([task]).unwrap();
        let mut group = criterion.benchmark_group(task);
        group.bench_function("statistics", |bencher| {
            bencher.iter(|| reader.statistics().unwrap())
        });
        for (name, steps) in pipelines(task) {
            reader.set_transforms(steps).unwrap();
            group.bench_function(name, |bencher| bencher.iter(|| reader.get(0).unwrap()));
        }
    }
}

fn short_runs() -> Criterion {
    Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
}

criterion_group! {
    name = benches;
    config = short_runs();
    targets = kernels
}
criterion_main!(benches);
