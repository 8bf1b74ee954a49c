//! A kind of task of your own, and a task derived from it by a closure.

use candle_multitask::{
    Array, Derived, Geometry, MultiTaskReader, Representation, Result, Task, Values,
};

/// Inverse depth, decoded from files that hold half millimetres with 0 for the sky.
struct Nearness;

impl Representation for Nearness {
    fn name(&self) -> &str {
        "nearness"
    }

    fn channels(&self) -> usize {
        1
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        let inverse = |stored: f32| {
            if stored == 0.0 {
                f32::NAN
            } else {
                2000.0 / stored
            }
        };
        let nearness = stored.to_vec()?.into_iter().map(inverse).collect();
        Values::new(nearness, stored.shape())
    }

    fn geometry(&self) -> Geometry {
        Geometry::image().with_holes()
    }

    // This lets statistics be cached. Change it whenever `decode` changes.
    fn fingerprint(&self) -> Option<String> {
        Some("1".to_owned())
    }
}

fn main() -> Result<()> {
    let close = Derived::new("close", 2, ["nearness"], |inputs| {
        let nearness = inputs[0].to_f32()?;
        let labels = nearness.iter().map(|&value| u8::from(value > 0.25));
        Values::new(labels.collect(), inputs[0].size()?)
    });
    let reader = MultiTaskReader::builder("data/scene")
        .manifest()
        .task(Task::new(Nearness).with_files("depth/{id}.png"))
        .task(close.with_classes(["beyond 4 m", "within 4 m"]))
        .split("train")
        .build()?;

    let statistics = reader.statistics()?;
    let batch = reader.batch(0..4, 0)?;
    println!(
        "{}: mean {:.3?}, {:?}",
        reader.task("nearness")?,
        statistics.task("nearness")?.mean(),
        batch["nearness"]
    );
    println!(
        "{}: counts {:?}, {:?}",
        reader.task("close")?,
        statistics.task("close")?.class_counts(),
        batch["close"]
    );
    Ok(())
}
