//! The times of a loader's stages. Only bounds that hold on any machine are asserted.

use std::thread;
use std::time::{Duration, Instant};

use candle_multitask::{Array, Dtype, Format, Header, Loader, Registry, Result, Stage};
use serde_json::{Value, json};

use crate::common::*;

const DELAY: Duration = Duration::from_millis(20);
const SAMPLES: u32 = 2;
const STAGES: [Stage; 4] = [Stage::Probe, Stage::Plan, Stage::Read, Stage::Write];

/// Colour images of 2×2 pixels, which take at least `DELAY` to decode.
struct Slow;

impl Format for Slow {
    fn extensions(&self) -> &[&str] {
        &["slow"]
    }

    fn probe(&self, _: &[u8], _: Option<&str>) -> Result<Header> {
        Ok(Header::new(Dtype::U8, [2, 2, 3]))
    }

    fn decode(&self, file: &[u8], _: Option<&str>) -> Result<Array> {
        thread::sleep(DELAY);
        Array::new(file.to_vec(), [2, 2, 3])
    }
}

fn slow_loader(data: &Data, transforms: Value) -> Result<Loader> {
    for sample in 0..SAMPLES {
        data.write(&format!("rgb/{sample}.slow"), [7; 12]);
    }
    data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}}, "transforms": transforms}));
    let builder = data.builder().registry(Registry::new().format(Slow));
    let loader = builder.build()?.loader();
    loader.threads(1).time_stages(true).build()
}

#[test]
fn a_read_counts_once_and_for_its_task_even_if_a_step_causes_it() -> TestResult {
    for transforms in [json!([]), json!([{"op": "color_jitter", "contrast": 0.5}])] {
        let data = Data::new();
        let loader = slow_loader(&data, transforms)?;
        // The second epoch would fail the last bound if it held the times of the first.
        for number in 0..2 {
            let start = Instant::now();
            let mut epoch = loader.epoch(number);
            for batch in &mut epoch {
                batch?;
            }
            let elapsed = start.elapsed();

            let times = epoch.times().unwrap();
            let read = times.of_task("rgb", Stage::Read);
            assert!(read >= SAMPLES * DELAY);
            assert_eq!(times.of_stage(Stage::Read), read);
            assert_eq!(times.of_task("rgb", Stage::Plan), Duration::ZERO);
            let total: Duration = STAGES.map(|stage| times.of_stage(stage)).iter().sum();
            assert!(total <= elapsed);
        }
    }
    Ok(())
}

#[test]
fn a_loader_has_no_times_unless_it_is_asked_for_them() -> TestResult {
    let data = Data::counting(2);
    let mut epoch = data.open().loader().build()?.epoch(0);
    epoch.next().unwrap()?;
    assert!(epoch.times().is_none());
    Ok(())
}
