//! From stored labels, scores or colours to classes.

use std::collections::{BTreeMap, HashMap};

use super::decoded::{IGNORED, Values, best_class};
use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::memory::zeroed;
use crate::runtime::simd::vectorized;
use crate::wording;

/// How stored labels become classes. By default each is its own class.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    pub ignore: Vec<i64>,
    pub ignore_colors: Vec<[u8; 3]>,
    pub offset: i64,
    pub map: Option<BTreeMap<i64, u32>>,
    /// One per class, if labels may be stored as colours.
    pub colors: Vec<[u8; 3]>,
}

impl Rules {
    /// The labels in `stored`. Scores stay scores if `soft`.
    pub fn decode(&self, stored: Array, classes: usize, soft: bool) -> Result<Values> {
        match *stored.shape() {
            [height, width] | [height, width, 1] => self.indices(stored.reshape([height, width])?, classes),
            [_, _, _] if self.map.is_some() || self.offset != 0 => {
                Err(Error::shape(format!("\"map\" and \"offset\" need stored indices, but the shape is {}", wording::shape(stored.shape())))
                    .with_help("remove them, and regroup the classes with a `remap` task"))
            }
            [height, width, channels] if self.are_colors(&stored, channels, classes) => {
                let labels = self.colored(&stored.to_vec()?, channels)?;
                Ok(Values::labels(Array::new(labels, [height, width])?, classes))
            }
            [height, width, channels] if channels == classes => {
                let mut scores = stored.to_vec::<f32>()?;
                let kept = |class: u32| if self.ignore.contains(&class.into()) { IGNORED } else { class };
                let labels: Vec<u32> = scores.chunks_exact(classes).map(best_class).map(kept).collect();
                if !soft {
                    return Ok(Values::labels(Array::new(labels, [height, width])?, classes));
                }
                scores.chunks_exact_mut(classes).zip(labels).filter(|pixel| pixel.1 == IGNORED).for_each(|pixel| pixel.0.fill(f32::NAN));
                Ok(Values::scores(Array::new(scores, stored.shape())?))
            }
            _ => Err(Error::shape(format!("the shape is {}, not (H, W) or (H, W, {classes})", wording::shape(stored.shape())))
                .with_help("correct \"classes\", or give \"colors\" for colour-coded labels or \"layout\": \"chw\" for scores first")),
        }
    }

    /// With three or four classes, bytes can also be one-hot, and only their values tell.
    pub fn is_ambiguous(&self, classes: usize) -> bool {
        !self.colors.is_empty() && matches!(classes, 3 | 4)
    }

    fn are_colors(&self, stored: &Array, channels: usize, classes: usize) -> bool {
        let could_be =
            !self.colors.is_empty() && matches!(channels, 3 | 4) && stored.dtype() == Dtype::U8;
        let black = self.colors.contains(&[0; 3]);
        let ones = |pixel: &[u8]| pixel.iter().map(|&byte| u32::from(byte)).sum::<u32>();
        let one_hot = || {
            stored
                .bytes()
                .chunks_exact(channels)
                .map(ones)
                .max()
                .is_some_and(|most| most == 1 || most == 0 && !black)
        };
        could_be && !(channels == classes && one_hot())
    }

    fn class_of(&self, label: i64, classes: usize) -> Result<u32> {
        if self.ignore.contains(&label) || label == i64::from(IGNORED) {
            return Ok(IGNORED);
        }
        if let Some(map) = &self.map {
            return Ok(map.get(&label).copied().unwrap_or(IGNORED));
        }
        let class = u32::try_from(label.saturating_add(self.offset))
            .ok()
            .filter(|&class| (class as usize) < classes);
        class.ok_or_else(|| {
            Error::new(ErrorKind::Label, format!("label {label} is not one of the {classes} classes"))
                .with_help(format!("if {label} marks unlabelled pixels, add \"ignore\": {label} to the task; otherwise correct \"classes\""))
        })
    }

    fn indices(&self, stored: Array, classes: usize) -> Result<Values> {
        if stored.dtype() == Dtype::U8 && self.are_own_classes(stored.bytes(), classes) {
            return Ok(Values::labels(stored, classes));
        }
        if stored.dtype() == Dtype::U8 && classes < 256 {
            let mut seen = [false; 256];
            stored
                .bytes()
                .iter()
                .for_each(|&label| seen[usize::from(label)] = true);
            let mut table = [u8::MAX; 256];
            for label in (0..256).filter(|&label| seen[label]) {
                table[label] = self.class_of(label as i64, classes)? as u8;
            }
            let labels = stored
                .bytes()
                .iter()
                .map(|&label| table[usize::from(label)])
                .collect();
            return Ok(Values::labels(
                Array::new::<u8>(labels, stored.shape())?,
                classes,
            ));
        }

        const RUN: usize = 2048;
        let (mut labels, mut numbers) = (zeroed::<u32>(stored.len())?, [0f64; RUN]);
        // Labels come in long runs, so most need no look-up.
        let mut last = (f64::NAN, IGNORED);
        for (index, labels) in labels.chunks_mut(RUN).enumerate() {
            stored.read(index * RUN, &mut numbers[..labels.len()]);
            for (label, &number) in labels.iter_mut().zip(&numbers) {
                if number != last.0 {
                    last = (number, self.class_of_number(number, classes)?);
                }
                *label = last.1;
            }
        }
        Ok(Values::labels(Array::new(labels, stored.shape())?, classes))
    }

    fn class_of_number(&self, number: f64, classes: usize) -> Result<u32> {
        match number {
            _ if number.is_nan() => Ok(IGNORED),
            _ if number.fract() == 0.0 => self.class_of(number as i64, classes),
            _ => Err(Error::new(
                ErrorKind::Label,
                format!("label {number} is not a whole number"),
            )
            .with_help(
                "labels that were resized with blending are spoilt: export them again with nearest",
            )),
        }
    }

    /// Whether the bytes can stay as they are: each is its own class, or is ignored and no class.
    fn are_own_classes(&self, labels: &[u8], classes: usize) -> bool {
        let is_class = |label: &i64| (0..classes as i64).contains(label);
        if self.map.is_some() || self.offset != 0 || self.ignore.iter().any(is_class) {
            return false;
        }
        let last = (classes - 1).min(255) as u8;
        let void = self
            .ignore
            .iter()
            .find_map(|&label| u8::try_from(label).ok())
            .unwrap_or(0);
        vectorized!(labels.iter().fold(0, |strays, &label| strays
            | (u8::from(label > last) & u8::from(label != void))))
            == 0
    }

    fn colored(&self, pixels: &[u8], channels: usize) -> Result<Vec<u32>> {
        let class_of = |(class, color): (usize, &[u8; 3])| {
            (
                *color,
                if self.ignore.contains(&(class as i64)) {
                    IGNORED
                } else {
                    class as u32
                },
            )
        };
        // Backwards, so that the first of two classes with one colour wins.
        let mut classes: HashMap<_, _> =
            self.colors.iter().enumerate().rev().map(class_of).collect();
        classes.extend(self.ignore_colors.iter().map(|&color| (color, IGNORED)));
        let mut last = None;
        let look_up = |pixel: &[u8]| {
            let color = [pixel[0], pixel[1], pixel[2]];
            last = last
                .filter(|&(known, _)| known == color)
                .or_else(|| classes.get(&color).map(|&class| (color, class)));
            last.map(|(_, class)| class).ok_or_else(|| {
                Error::new(
                    ErrorKind::Label,
                    format!("the colour {color:?} is not one of \"colors\""),
                )
                .with_help(format!(
                    "if it marks unlabelled pixels, add \"ignore\": [{color:?}] to the task"
                ))
            })
        };
        pixels.chunks_exact(channels).map(look_up).collect()
    }

    /// Stored labels that have these classes, as bytes where they fit. Scores stay scores.
    pub fn encode(&self, values: &Values) -> Result<Array> {
        if !values.are_labels() {
            return values.to_array();
        }
        let inverse: HashMap<u32, i64> = self
            .map
            .iter()
            .flatten()
            .rev()
            .map(|(&label, &class)| (class, label))
            .collect();
        let label_of = |class| match class {
            IGNORED => self.ignore.first().copied().unwrap_or(IGNORED.into()),
            _ => inverse
                .get(&class)
                .copied()
                .unwrap_or(i64::from(class).saturating_sub(self.offset)),
        };
        let labels: Vec<i64> = values.to_labels()?.into_iter().map(label_of).collect();
        let fits = |dtype: &Dtype| {
            labels
                .iter()
                .all(|&label| (dtype.bounds().0..=dtype.bounds().1).contains(&(label as f64)))
        };
        let dtype = [Dtype::U8, Dtype::U32]
            .into_iter()
            .find(fits)
            .unwrap_or(Dtype::I64);
        Array::new(labels, values.shape())?.cast(dtype, Default::default())
    }
}

/// Fills `scores` with a pixel of equal length per label. An ignored one is NaN, like anything else without data.
pub(crate) fn one_hot(labels: &[u32], scores: &mut [f32]) {
    scores.fill(0.0);
    for (pixel, &label) in scores
        .chunks_exact_mut(scores.len() / labels.len())
        .zip(labels)
    {
        if label == IGNORED {
            pixel.fill(f32::NAN)
        } else {
            pixel[label as usize] = 1.0
        }
    }
}
