//! Draws one training sample under three seeds, and its depth beside a blurred copy in the same
//! colours.
//!
//! `cargo run --release --example plots [-- ROOT [SHEET.png]]`

use candle_multitask::{MultiTaskReader, PlotOptions, Result, Sheet};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let root = arguments.next().unwrap_or("data/scene".into());
    let sheet_path = arguments.next().unwrap_or("plots.png".into());

    let reader = MultiTaskReader::open(root)?.split("train")?;
    let rgb = reader.task("rgb")?;
    let depth = reader.task("depth")?;

    let mut sheet = Sheet::new("Augmentation", ["rgb", "depth", "blurred depth"]);
    for seed in 0..3 {
        let sample = reader.batch([0], seed)?.sample(0)?;
        let (_, height, width) = sample["depth"].dims3()?;
        let blurred = sample["depth"]
            .unsqueeze(0)?
            .avg_pool2d(8)?
            .upsample_nearest2d(height, width)?
            .squeeze(0)?;

        let masked = PlotOptions::new().mask(sample.mask("depth"));
        let range = depth.plot_range(&sample["depth"], &masked)?;
        let shared = masked.range(range);
        let pictures = [
            rgb.plot_fn(&sample["rgb"])?,
            depth.plot_with(&sample["depth"], &shared)?,
            depth.plot_with(&blurred, &shared)?,
        ];
        sheet.add_row(format!("{}, seed {seed}", sample.id()), pictures.map(Some))?;
    }
    sheet.save(sheet_path)
}
