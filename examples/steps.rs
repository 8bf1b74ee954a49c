//! Draws the manual's pictures from `data/scene`: what each step does, and samples of each guide.
//!
//! `cargo run --release --example steps [-- FOLDER]`

use std::fs;
use std::path::{Path, PathBuf};

use candle_multitask::transform::{
    Blur, ColorJitter, Erase, Gamma, Grayscale, Noise, Pad, RandomAffine, RandomCrop, RandomFlip,
    RandomResizedCrop, RandomRotate90, RotateCamera, Step,
};
use candle_multitask::{MultiTaskReader, PlotOptions, Sheet};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SCENE: &str = "data/scene";
const SAMPLE: &str = "train/4";
const SEED: u64 = 1;
/// Tasks whose values show a move, beside the photo.
const MOVING_TASKS: [&str; 3] = ["rgb", "normals", "flow"];

/// Each guide's name and text, and the tasks of its picture.
const GUIDES: [(&str, &str, &[&str]); 3] = [
    (
        "segmentation",
        include_str!("../docs/guides/segmentation.md"),
        &["rgb", "semantic", "ground"],
    ),
    (
        "depth",
        include_str!("../docs/guides/depth.md"),
        &["rgb", "depth", "slope"],
    ),
    (
        "flow",
        include_str!("../docs/guides/flow.md"),
        &["rgb", "flow"],
    ),
];

/// Steps, each under the name of its `op`.
type NamedSteps = Vec<(&'static str, Step)>;

fn crops() -> NamedSteps {
    let always = |flip: RandomFlip| Step::from(flip).probability(1.0);
    vec![
        ("random_crop", RandomCrop::new([72, 96]).into()),
        ("pad", Pad::new([150, 200]).into()),
        ("random_horizontal_flip", always(RandomFlip::horizontal())),
        ("random_vertical_flip", always(RandomFlip::vertical())),
        (
            "random_resized_crop",
            RandomResizedCrop::new([120, 160]).area([0.3, 0.4]).into(),
        ),
    ]
}

fn warps() -> NamedSteps {
    let affine = RandomAffine::new().degrees([20.0, 20.0]);
    let camera = RotateCamera::new().yaw([15.0, 15.0]).pitch([-8.0, -8.0]);
    vec![
        ("random_affine", affine.into()),
        ("random_rotate90", RandomRotate90::new().turns([1]).into()),
        ("rotate_camera", camera.into()),
    ]
}

fn colours() -> NamedSteps {
    let jitter = ColorJitter::new().brightness(0.4).saturation(0.6).hue(0.3);
    vec![
        ("color_jitter", jitter.into()),
        ("gamma", Gamma::new([2.0, 2.0]).into()),
        ("grayscale", Grayscale::new().into()),
        ("blur", Blur::new([2.0, 2.0]).into()),
        ("noise", Noise::new([0.08, 0.08]).into()),
        ("erase", Erase::new([30, 50]).into()),
    ]
}

/// One sample as it is stored and after each step alone, with a row for each task.
fn sheet_of_steps(title: &str, steps: NamedSteps, tasks: &[&str]) -> Result<Sheet> {
    let mut columns = vec![("no step", None)];
    columns.extend(steps.into_iter().map(|(name, step)| (name, Some(step))));

    let mut sheet = Sheet::new(title, columns.iter().map(|(name, _)| *name));
    for &name in tasks {
        let mut pictures = Vec::new();
        for (_, step) in &columns {
            let builder = MultiTaskReader::builder(SCENE).manifest();
            let reader = builder.transforms(step.clone()).build()?;
            let sample = reader.batch([SAMPLE], SEED)?.sample(0)?;
            let options = PlotOptions::new().mask(sample.mask(name));
            pictures.push(Some(reader.task(name)?.plot_with(&sample[name], &options)?));
        }
        sheet.add_row(name, pictures)?;
    }
    Ok(sheet)
}

/// Two training samples, by the manifest that a guide starts with.
fn sheet_of_guide(page: &str, tasks: &[&str]) -> Result<Sheet> {
    let first_block = page.split("```").nth(1);
    let json = first_block.and_then(|block| block.strip_prefix("json"));
    let manifest = tempfile::NamedTempFile::new()?;
    fs::write(&manifest, json.ok_or("a guide has no manifest")?)?;

    let builder = MultiTaskReader::builder(SCENE).manifest_file(manifest.path());
    let reader = builder.split("train").build()?.with_tasks(tasks)?;
    Ok(reader.sheet([SAMPLE, "train/14"], SEED)?)
}

fn save(sheet: &Sheet, folder: &Path, name: &str) -> Result<()> {
    let path = folder.join(format!("{name}.png"));
    sheet.save(&path)?;
    println!("drew {}", path.display());
    Ok(())
}

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args().nth(1).unwrap_or("pictures".into()));
    fs::create_dir_all(&folder)?;

    let sheet = sheet_of_steps("Crops, padding and flips", crops(), &MOVING_TASKS)?;
    save(&sheet, &folder, "steps-crops")?;
    let sheet = sheet_of_steps("Warps", warps(), &MOVING_TASKS)?;
    save(&sheet, &folder, "steps-warps")?;
    let sheet = sheet_of_steps("Colours", colours(), &["rgb"])?;
    save(&sheet, &folder, "steps-colours")?;

    for (name, page, tasks) in GUIDES {
        save(&sheet_of_guide(page, tasks)?, &folder, name)?;
    }
    Ok(())
}
