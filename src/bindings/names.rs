//! The choices of `evaluate` by their names, which are those of the command's flags.

use crate::error::{ErrorKind, Result};
use crate::evaluate::{Align, Average, Crop, FileFormat, OneChannel};
use crate::wording;

/// `pixel` or `image`.
pub fn average(name: &str) -> Result<Average> {
    let choices = [Average::Pixel, Average::Image].map(|each| (each.name(), each));
    choose("average", name, &choices)
}

/// `garg`, `eigen` or `nyu`.
pub fn crop(name: &str) -> Result<Crop> {
    let choices = [Crop::Garg, Crop::Eigen, Crop::Nyu].map(|each| (each.name(), each));
    choose("crop", name, &choices)
}

/// `median`, `scale_shift` or `inverse_scale_shift`.
pub fn align(name: &str) -> Result<Align> {
    let choices = [Align::Median, Align::ScaleShift, Align::InverseScaleShift];
    choose("alignment", name, &choices.map(|each| (each.name(), each)))
}

/// `logits` or `probabilities`.
pub fn one_channel(name: &str) -> Result<OneChannel> {
    let choices = [
        ("logits", OneChannel::Logits),
        ("probabilities", OneChannel::Probabilities),
    ];
    choose("one_channel", name, &choices)
}

/// The name of a variant, in lower case.
pub fn file_format(name: &str) -> Result<FileFormat> {
    let choices = [
        ("npy", FileFormat::Npy),
        ("npz", FileFormat::Npz),
        ("png8", FileFormat::Png8),
        ("png16", FileFormat::Png16),
        ("flo", FileFormat::Flo),
        ("pfm", FileFormat::Pfm),
    ];
    choose("format", name, &choices)
}

fn choose<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
    if let Some(&(_, choice)) = choices.iter().find(|(known, _)| *known == name) {
        return Ok(choice);
    }
    let known = choices.iter().map(|&(known, _)| known);
    Err(wording::unknown(ErrorKind::Config, what, name, known))
}
