//! From stored labels, scores or colours to classes and back, and advice on labels that are none.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{IGNORED, Values};
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::memory::zeroed;
use crate::runtime::simd::vectorized;
use crate::task::{Classes, Fingerprint, LabelFormat, PaletteLabels};
use crate::wording;

/// The stored index of a sample that has no class.
pub(crate) const NO_LABEL: i64 = -1;

const BLACK: [u8; 3] = [0; 3];

/// Ids run from 0 up to the label that means ignored.
const ID_COUNT: usize = IGNORED as usize;

/// This many neighbours mostly share a label, and then need only one look-up.
const GROUP: usize = 32;

/// How stored labels become classes. By default each is its own class.
#[derive(Clone, Debug, Default)]
pub(crate) struct LabelRules {
    pub ignore: Vec<i64>,
    pub ignore_colors: Vec<[u8; 3]>,
    pub offset: i64,
    pub map: Option<BTreeMap<i64, u32>>,
    /// One per class, if labels may be stored as colours.
    pub colors: Vec<[u8; 3]>,
    /// It applies when a file is read, so it is among the options of reading in a fingerprint.
    pub palette: Option<PaletteLabels>,
}

impl LabelRules {
    /// The rules by which each label is its own class, or has that class's colour.
    pub fn of(classes: &Classes) -> Self {
        Self {
            colors: classes.given_colors().to_vec(),
            ..Self::default()
        }
    }

    /// The ids in `stored`: labels of as many classes as a u32 can tell apart.
    pub fn decode_ids(&self, stored: Array) -> Result<Values> {
        let ([height, width] | [height, width, 1]) = *stored.shape() else {
            let shape = wording::shape(stored.shape());
            let help = "if each id is spread over the channels, add \"combine\": [1, 256, 65536]";
            return Err(Error::shape(format!("the shape is {shape}, not (H, W)")).with_help(help));
        };
        self.decode_indices(&stored.reshape([height, width])?, ID_COUNT)
    }

    /// The labels in `stored`. Scores stay scores only if they are delivered as soft labels.
    pub fn decode(&self, stored: Array, classes: usize, format: LabelFormat) -> Result<Values> {
        match *stored.shape() {
            [height, width] | [height, width, 1] => {
                let stored = stored.reshape([height, width])?;
                let advised = |error| advise_on_indices(error, &stored, classes, self);
                self.decode_indices(&stored, classes).map_err(advised)
            }
            [_, _, _] if self.renumbers() => {
                let shape = wording::shape(stored.shape());
                let cause =
                    format!("\"map\" and \"offset\" need stored indices, but the shape is {shape}");
                let help = "remove them, and regroup the classes with a `remap` task";
                Err(Error::shape(cause).with_help(help))
            }
            [height, width, channels] if self.are_colors(&stored, channels, classes) => {
                let labels = self
                    .classes_of_colors(stored.bytes(), channels)
                    .map_err(|error| advise_on_colors(error, &stored, channels, classes))?;
                let labels = Array::new(labels, [height, width])?;
                Ok(Values::labels(labels, classes))
            }
            [_, _, channels] if channels == classes => self.decode_scores(&stored, classes, format),
            _ => {
                let shape = wording::shape(stored.shape());
                let cause = format!("the shape is {shape}, not (H, W) or (H, W, {classes})");
                let help = if self.colors.is_empty() && stored.dtype() == Dtype::U8 {
                    "correct \"classes\", or give \"colors\" for colour-coded labels or \
                     \"layout\": \"chw\" for scores first"
                } else {
                    "correct \"classes\", or give \"layout\": \"chw\" for scores first; if the \
                     channels hold an index, use \"select\" or \"combine\""
                };
                Err(Error::shape(cause).with_help(help))
            }
        }
    }

    /// The label of a whole sample: an index, or the highest of its scores. If the classes are
    /// soft, it is a 0 or 1 for each.
    pub fn decode_of_sample(&self, stored: &Array, classes: &Classes) -> Result<Values> {
        let count = classes.len();
        let are_several = classes.format() != LabelFormat::Indices;
        let class = match stored.len() {
            len if len == count && are_several => return flags_of_sample(stored),
            1 if !are_several => match stored.to_vec::<f64>()?[0] {
                number if number == NO_LABEL as f64 => IGNORED,
                number => self.class_of_number(number, count).map_err(|error| {
                    error.with_help("give a class's index from 0, or add the number to \"ignore\"")
                })?,
            },
            len if len == count => best_class(&stored.to_vec()?),
            _ => {
                let shape = wording::shape(stored.shape());
                let help = match are_several {
                    true => "give a 0 or 1 for each class",
                    false => "give one index; labels for each pixel are a \"classification\"",
                };
                let cause = format!("the shape {shape} does not fit a label of {count} classes");
                return Err(Error::shape(cause).with_help(help));
            }
        };
        Ok(Values::labels(Array::new(vec![class], [])?, count))
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("Rules")
            .with("ignore", &self.ignore)
            .with("ignore_colors", &self.ignore_colors)
            .with("offset", self.offset)
            .with("map", &self.map)
            .with("colors", &self.colors)
    }

    pub fn renumbers(&self) -> bool {
        self.map.is_some() || self.offset != 0
    }

    /// The colour that is read as ignored, if there is one.
    pub fn ignored_color(&self) -> Option<&[u8; 3]> {
        let of_class = |&label: &i64| self.colors.get(usize::try_from(label).ok()?);
        let listed = self.ignore_colors.first();
        listed.or_else(|| self.ignore.iter().find_map(of_class))
    }

    /// With three or four classes, bytes can be colours or one-hot, and only their values tell.
    pub fn is_ambiguous(&self, classes: usize) -> bool {
        !self.colors.is_empty() && matches!(classes, 3 | 4)
    }

    fn are_colors(&self, stored: &Array, channels: usize, classes: usize) -> bool {
        let could_be_colors =
            !self.colors.is_empty() && matches!(channels, 3 | 4) && stored.dtype() == Dtype::U8;
        could_be_colors && !(channels == classes && self.are_one_hot(stored.bytes(), channels))
    }

    fn are_one_hot(&self, bytes: &[u8], channels: usize) -> bool {
        let sum = |pixel: &[u8]| pixel.iter().map(|&byte| u32::from(byte)).sum::<u32>();
        match bytes.chunks_exact(channels).map(sum).max() {
            Some(0) => !self.colors.contains(&BLACK),
            Some(1) => true,
            _ => false,
        }
    }

    fn decode_scores(&self, stored: &Array, classes: usize, format: LabelFormat) -> Result<Values> {
        let mut scores = stored.to_vec::<f32>()?;
        let labels: Vec<u32> = scores
            .chunks_exact(classes)
            .map(|pixel| self.unless_ignored(best_class(pixel)))
            .collect();
        if format != LabelFormat::Soft {
            let labels = Array::new(labels, &stored.shape()[..2])?;
            return Ok(Values::labels(labels, classes));
        }
        for (pixel, label) in scores.chunks_exact_mut(classes).zip(labels) {
            if label == IGNORED {
                pixel.fill(f32::NAN);
            }
        }
        Ok(Values::scores(Array::new(scores, stored.shape())?))
    }

    fn unless_ignored(&self, class: u32) -> u32 {
        if self.ignore.contains(&class.into()) {
            IGNORED
        } else {
            class
        }
    }

    fn decode_indices(&self, stored: &Array, classes: usize) -> Result<Values> {
        let are_bytes = stored.dtype() == Dtype::U8;
        let labels = if are_bytes && self.are_own_classes(stored.bytes(), classes) {
            stored.clone()
        } else if are_bytes && classes <= usize::from(u8::MAX) {
            let labels = self.classes_of_bytes(stored.bytes(), classes)?;
            Array::new(labels, stored.shape())?
        } else {
            Array::new(self.classes_of_numbers(stored, classes)?, stored.shape())?
        };
        Ok(Values::labels(labels, classes))
    }

    /// Whether the bytes can stay as they are: each is its own class, or is ignored and no class.
    fn are_own_classes(&self, labels: &[u8], classes: usize) -> bool {
        let is_class = |label: &i64| (0..classes as i64).contains(label);
        if self.renumbers() || self.ignore.iter().any(is_class) {
            return false;
        }
        let last_class = (classes - 1).min(u8::MAX.into()) as u8;
        let mut ignored_bytes = self.ignore.iter().flat_map(|&label| u8::try_from(label));
        let ignored = ignored_bytes.next().unwrap_or(0);
        vectorized!({
            // Bits and not `any`, so that the loop has no branch.
            let mut strays = 0;
            for &label in labels {
                strays |= u8::from(label > last_class) & u8::from(label != ignored);
            }
            strays == 0
        })
    }

    /// The class of each byte, with 255 where it is ignored.
    fn classes_of_bytes(&self, labels: &[u8], classes: usize) -> Result<Vec<u8>> {
        let occurs = occurring_bytes(labels);
        let mut table = [u8::MAX; 256];
        for label in (0..256).filter(|&label| occurs[label]) {
            table[label] = self.class_of(label as i64, classes)? as u8;
        }
        Ok(looked_up(labels, &table))
    }

    fn classes_of_numbers(&self, stored: &Array, classes: usize) -> Result<Vec<u32>> {
        const CHUNK: usize = 2048;
        let mut labels = zeroed::<u32>(stored.len())?;
        let mut numbers = [0f64; CHUNK];
        // Neighbours mostly share a label, so most need no look-up.
        let mut last_number = f64::NAN;
        let mut last_class = IGNORED;
        for (index, labels) in labels.chunks_mut(CHUNK).enumerate() {
            stored.read(index * CHUNK, &mut numbers[..labels.len()]);
            for (label, &number) in labels.iter_mut().zip(&numbers) {
                if number != last_number {
                    last_class = self.class_of_number(number, classes)?;
                    last_number = number;
                }
                *label = last_class;
            }
        }
        Ok(labels)
    }

    fn class_of_number(&self, number: f64, classes: usize) -> Result<u32> {
        if number.is_nan() {
            return Ok(IGNORED);
        }
        if number.fract() == 0.0 {
            return self.class_of(number as i64, classes);
        }
        let cause = format!("label {number} is not a whole number");
        let help =
            "labels that were resized with blending are spoilt: export them again with nearest";
        Err(Error::new(ErrorKind::Label, cause).with_help(help))
    }

    fn class_of(&self, label: i64, classes: usize) -> Result<u32> {
        if self.ignore.contains(&label) || label == i64::from(IGNORED) {
            return Ok(IGNORED);
        }
        if let Some(map) = &self.map {
            return Ok(map.get(&label).copied().unwrap_or(IGNORED));
        }
        let class = label.saturating_add(self.offset);
        if (0..classes as i64).contains(&class) {
            return Ok(class as u32);
        }
        if classes == ID_COUNT {
            let cause = format!("the id {label} does not lie from 0 to {}", ID_COUNT - 1);
            let help = format!("if it marks pixels without one, add \"ignore\": {label}");
            return Err(Error::new(ErrorKind::Label, cause).with_help(help));
        }
        let cause = format!("label {label} is not one of the {classes} classes");
        let help = format!(
            "if {label} marks unlabelled pixels, add \"ignore\": {label} to the task; \
             otherwise correct \"classes\""
        );
        Err(Error::new(ErrorKind::Label, cause).with_help(help))
    }

    fn classes_of_colors(&self, pixels: &[u8], channels: usize) -> Result<Vec<u32>> {
        let mut classes = HashMap::new();
        for &color in &self.ignore_colors {
            classes.insert(color, IGNORED);
        }
        // The first of two classes with one colour wins.
        for (class, &color) in (0..).zip(&self.colors) {
            classes.entry(color).or_insert(self.unless_ignored(class));
        }

        let mut labels = zeroed(pixels.len() / channels)?;
        // Neighbours mostly share a colour, so most need no look-up.
        let mut last_color = None;
        let mut last_class = IGNORED;
        for (label, pixel) in labels.iter_mut().zip(pixels.chunks_exact(channels)) {
            let color = [pixel[0], pixel[1], pixel[2]];
            if last_color != Some(color) {
                last_class = *classes.get(&color).ok_or_else(|| unknown_color(color))?;
                last_color = Some(color);
            }
            *label = last_class;
        }
        Ok(labels)
    }

    /// Stored labels that have these classes, as bytes where they fit. Scores stay scores.
    pub fn encode(&self, values: &Values) -> Result<Array> {
        if !values.are_labels() {
            return values.to_array();
        }
        // Of several labels with one class, the lowest is written.
        let mut mapped_labels = HashMap::new();
        for (&label, &class) in self.map.iter().flatten() {
            mapped_labels.entry(class).or_insert(label);
        }
        let ignored = self.ignore.first().copied().unwrap_or(IGNORED.into());
        let label_of = |class: u32| match mapped_labels.get(&class) {
            _ if class == IGNORED => ignored,
            Some(&label) => label,
            None => i64::from(class).saturating_sub(self.offset),
        };
        let labels: Vec<i64> = values.to_labels()?.into_iter().map(label_of).collect();

        let dtype = if labels.iter().all(|&label| u8::try_from(label).is_ok()) {
            Dtype::U8
        } else if labels.iter().all(|&label| u32::try_from(label).is_ok()) {
            Dtype::U32
        } else {
            Dtype::I64
        };
        Array::new(labels, values.shape())?.cast(dtype, Overflow::Wrap)
    }
}

fn flags_of_sample(stored: &Array) -> Result<Values> {
    let flags = stored.to_vec::<f32>()?;
    if let Some(other) = flags.iter().find(|&&flag| flag != 0.0 && flag != 1.0) {
        let cause = format!("it has {other} for a class, and not 0 or 1");
        let help =
            "write 0 or 1; the kind \"vector\" takes any numbers, with a \"scale\" if need be";
        return Err(Error::new(ErrorKind::Label, cause).with_help(help));
    }
    Ok(Values::scores(Array::new(flags, [stored.len()])?))
}

/// Whether each byte is among `labels`.
pub(crate) fn occurring_bytes(labels: &[u8]) -> [bool; 256] {
    let mut occurs = [false; 256];
    let mut note = |labels: &[u8]| {
        for &label in labels {
            occurs[usize::from(label)] = true;
        }
    };
    let (groups, rest) = labels.as_chunks();
    for group in groups {
        match shared_label(group) {
            Some(label) => note(&[label]),
            None => note(group),
        }
    }
    note(rest);
    occurs
}

/// The entry of `table` for each label.
fn looked_up(labels: &[u8], table: &[u8; 256]) -> Vec<u8> {
    let class_of = |label: u8| table[usize::from(label)];
    let mut classes = Vec::with_capacity(labels.len());
    let (groups, rest) = labels.as_chunks();
    for group in groups {
        match shared_label(group) {
            Some(label) => classes.extend_from_slice(&[class_of(label); GROUP]),
            None => classes.extend(group.iter().copied().map(class_of)),
        }
    }
    classes.extend(rest.iter().copied().map(class_of));
    classes
}

fn shared_label(group: &[u8; GROUP]) -> Option<u8> {
    (*group == [group[0]; GROUP]).then_some(group[0])
}

pub(crate) fn unknown_color(color: [u8; 3]) -> Error {
    let cause = format!("the colour {color:?} is not one of \"colors\"");
    let help = format!(
        "if it is the colour of a class, correct \"colors\"; if it marks unlabelled pixels, add \
         \"ignore\": [{color:?}] to the task"
    );
    Error::new(ErrorKind::Label, cause).with_help(help)
}

/// The first class with the highest score, unless the scores are all zero or not all finite.
pub(crate) fn best_class(scores: &[f32]) -> u32 {
    let mut best = 0;
    let mut highest = f32::NEG_INFINITY;
    let mut are_finite = true;
    for (class, &score) in (0..).zip(scores) {
        are_finite &= score.is_finite();
        if score > highest {
            best = class;
            highest = score;
        }
    }
    if !are_finite || highest == 0.0 && scores.iter().all(|&score| score == 0.0) {
        return IGNORED;
    }
    best
}

/// Fills `scores` with a pixel of equal length for each label.
/// An ignored one is NaN, like anything else without data.
pub(crate) fn one_hot(labels: &[u32], scores: &mut [f32]) {
    let classes = scores.len() / labels.len();
    scores.fill(0.0);
    for (pixel, &label) in scores.chunks_exact_mut(classes).zip(labels) {
        if label == IGNORED {
            pixel.fill(f32::NAN);
        } else {
            pixel[label as usize] = 1.0;
        }
    }
}

/// `error` with better advice, if the whole of the `(H, W)` labels suggests any.
///
/// One label cannot show what is wrong: 255 is the object in a black and white mask, and unlabelled
/// among indices.
fn advise_on_indices(error: Error, stored: &Array, classes: usize, rules: &LabelRules) -> Error {
    let Ok(values) = stored.to_vec::<f64>() else {
        return error;
    };
    let white = white_of(&values, stored.dtype());
    let is_pure_mask = values.iter().all(|&value| value == 0.0 || value == white);
    if is_blended_mask(&values, white, classes) || is_pure_mask && classes <= 2 {
        return error.with_help(threshold_advice(white, classes));
    }
    if is_pure_mask {
        let threshold = threshold_for(white);
        return error.with_help(format!(
            "if this is a black and white mask, give the task \"classes\": 2 and \"threshold\": \
             {threshold}; only if {white} marks unlabelled pixels, list it in \"ignore\""
        ));
    }
    if rules.renumbers() {
        return error;
    }
    match spread_levels(&values, &rules.ignore, classes) {
        Some(levels) => error.with_help(format!(
            "the file has the labels {levels:?}; if they stand for classes, give the class of \
             each in \"map\", together with those of the other files"
        )),
        None => error,
    }
}

/// `error` with better advice, if the colours of `stored` are a mask with blended edges.
fn advise_on_colors(error: Error, stored: &Array, channels: usize, classes: usize) -> Error {
    let brightness = |pixel: &[u8]| pixel[..3].iter().copied().map(f64::from).sum::<f64>() / 3.0;
    let pixels = stored.bytes().chunks_exact(channels);
    let values: Vec<f64> = pixels.map(brightness).collect();
    let white = u8::MAX.into();
    if classes == 2 && is_blended_mask(&values, white, classes) {
        return error.with_help(threshold_advice(white, classes));
    }
    error
}

/// The lowest usual white that the values fit.
fn white_of(values: &[f64], dtype: Dtype) -> f64 {
    let highest = values.iter().copied().fold(0.0, f64::max);
    if highest <= 1.0 && dtype.is_float() {
        1.0
    } else if highest <= u8::MAX.into() {
        u8::MAX.into()
    } else {
        u16::MAX.into()
    }
}

/// Whether most values are near black or white, and some lie on the way to white, where low
/// indices with a mark for unlabelled pixels have none.
fn is_blended_mask(values: &[f64], white: f64, classes: usize) -> bool {
    /// A value is nearly black or white within this share of the whole range.
    const NEAR: f64 = 1.0 / 8.0;
    /// The share of pixels that are nearly black or white in a mask with blended edges.
    const LEAST_SHARE_AT_ENDS: f64 = 0.75;
    /// Fewer than this may be classes, or further marks.
    const LEAST_BLENDS: usize = 3;
    let is_near_an_end = |value: &&f64| value.min(white - **value).abs() <= NEAR * white;
    let at_ends = values.iter().filter(is_near_an_end).count();
    let is_blend = |value: &&f64| **value > white / 2.0 && **value < white;
    let blends = values.iter().filter(is_blend).map(|value| value.to_bits());
    let least_blends = if classes <= 2 { 1 } else { LEAST_BLENDS };
    at_ends as f64 >= LEAST_SHARE_AT_ENDS * values.len() as f64
        && blends.collect::<BTreeSet<_>>().len() >= least_blends
}

fn threshold_for(white: f64) -> f64 {
    if white > 1.0 {
        (white / 2.0).ceil()
    } else {
        white / 2.0
    }
}

fn threshold_advice(white: f64, classes: usize) -> String {
    let threshold = threshold_for(white);
    let two_classes = if classes == 2 {
        ""
    } else {
        "\"classes\": 2 and "
    };
    format!(
        "this is a black and white mask: give the task {two_classes}\"threshold\": {threshold}, \
         which makes its bright pixels class 1"
    )
}

/// The labels in use, if there are no more of them than classes and several are no class.
fn spread_levels(values: &[f64], ignored: &[i64], classes: usize) -> Option<Vec<i64>> {
    /// A longer list would not be read.
    const MOST_LEVELS: usize = 16;
    if values.iter().any(|value| value.fract() != 0.0) {
        return None;
    }
    let mut levels: BTreeSet<i64> = values.iter().map(|&value| value as i64).collect();
    levels.retain(|level| !ignored.contains(level));
    let is_stray = |level: &&i64| !(0..classes as i64).contains(level);
    let strays = levels.iter().filter(is_stray).count();
    (strays >= 2 && levels.len() <= classes.min(MOST_LEVELS)).then(|| Vec::from_iter(levels))
}
