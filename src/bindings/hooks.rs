//! Steps and tasks whose work a function on arrays does. They adapt that function to
//! [`Transform`] and [`Representation`].

use std::sync::Arc;

use super::evaluate::writable_values;
use super::reader::with_our_labels;
use crate::array::Array;
use crate::batch::WritableArray;
use crate::error::{Error, Result};
use crate::geometry::{Axes, Warp};
use crate::io::format::Pixels;
use crate::io::text;
use crate::limits::Limits;
use crate::reader::MultiTaskReader;
use crate::reader::manifest::Registry;
use crate::runtime::memory::zeroed;
use crate::task::values::labels::LabelRules;
use crate::task::values::{ColorRange, Values};
use crate::task::{Classes, Frames, Geometry, Representation, Task};
use crate::transform::{Canvas, Interpolation, Motion, Params, Random, StepInputs, Transform};

/// As [`MultiTaskReader::with_frames`], [`MultiTaskReader::with_shapes`] and
/// [`MultiTaskReader::with_transforms`], from JSON.
pub fn with_transforms(
    reader: &MultiTaskReader,
    registry: &Registry,
    steps: &str,
    frames: Option<&str>,
    shapes: Option<&str>,
) -> Result<MultiTaskReader> {
    let steps = registry.steps(parsed(steps, "the steps")?)?;
    let mut reader = reader.clone();
    if let Some(frames) = frames {
        reader = reader.with_frames(parsed::<Frames>(frames, "\"frames\"")?)?;
    }
    if let Some(shapes) = shapes {
        reader = reader.with_shapes(parsed::<Vec<_>>(shapes, "\"shapes\"")?)?;
    }
    reader.with_transforms(steps)
}

fn parsed<T: serde::de::DeserializeOwned>(json: &str, what: &str) -> Result<T> {
    let document = text::json(json.as_bytes(), &Limits::default())?;
    serde_json::from_value(document).map_err(|error| Error::config_from(error).within(what))
}

/// A step whose function gets each colour image and a seed, and gives one of the same shape and
/// dtype. That is u8 for files of 8 bits, and otherwise f32 with black at 0 and white at 1.
pub struct ColorStep<F>(pub F);

impl<F> Transform for ColorStep<F>
where
    F: Fn(WritableArray, u64) -> Result<Array> + Send + Sync + 'static,
{
    fn name(&self) -> &str {
        "ColorStep"
    }

    fn applies_to(&self, task: &dyn Representation) -> bool {
        task.geometry().is_color()
    }

    fn needs_equal_sizes(&self) -> bool {
        false
    }

    fn motion(&self) -> Motion {
        Motion::None
    }

    fn make_params(&self, _: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        Ok(Params::new(random.bits()))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let seed = *params.get::<u64>()?;
        let levels = Levels {
            range: canvas.color_range()?,
            are_bytes: canvas.was_stored_as_bytes(),
        };
        canvas.map_true(|values| {
            let (image, has_holes) = levels.of(&values)?;
            let changed = (self.0)(WritableArray::copy_of(&image)?, seed)?;
            if (changed.dtype(), changed.shape()) != (image.dtype(), image.shape()) {
                let cause = format!("its function got an {image:?}, and gave an {changed:?}");
                let help = "keep the shape and the dtype; a WarpStep can move pixels";
                return Err(Error::config(cause).with_help(help));
            }
            levels.to_true_values(changed, has_holes.then_some(&values))
        })
    }
}

/// The numbers in which a function sees a colour image.
struct Levels {
    range: ColorRange,
    are_bytes: bool,
}

impl Levels {
    fn white(&self) -> f32 {
        if self.are_bytes { 255.0 } else { 1.0 }
    }

    fn are_true_values(&self) -> bool {
        self.range.is_level() && self.range.span() == self.white()
    }

    /// The image with black in its holes and its padding, and whether it has any.
    fn of(&self, values: &Values) -> Result<(Array, bool)> {
        let len = values.stored().len();
        let mut has_holes = false;
        let mut read = |start, levels: &mut [f32]| {
            values.read(start, levels);
            has_holes |= levels.iter().fold(false, |any, x| any | x.is_nan());
            if !self.are_true_values() {
                let factor = self.white() / self.range.span();
                for pixel in levels.as_chunks_mut().0 {
                    *pixel = self.range.level(*pixel).map(|level| level * factor);
                }
            }
        };
        let run = values.run();
        let image = if self.are_bytes {
            let mut bytes: Vec<u8> = zeroed(len)?;
            let mut levels = vec![0.0; run];
            for (index, bytes) in bytes.chunks_mut(run).enumerate() {
                read(index * run, &mut levels[..bytes.len()]);
                for (byte, &level) in bytes.iter_mut().zip(&levels) {
                    *byte = nearest_byte(level);
                }
            }
            Array::new(bytes, values.shape())
        } else {
            let mut levels: Vec<f32> = zeroed(len)?;
            for (index, levels) in levels.chunks_mut(run).enumerate() {
                read(index * run, levels);
                for level in levels.iter_mut().filter(|level| level.is_nan()) {
                    *level = 0.0;
                }
            }
            Array::new(levels, values.shape())
        };
        Ok((image?, has_holes))
    }

    /// The inverse of [`of`](Self::of), with the holes of the image that the function got.
    fn to_true_values(&self, image: Array, holes: Option<&Values>) -> Result<Values> {
        if self.are_true_values() && holes.is_none() {
            return Ok(image.into());
        }
        let mut numbers: Vec<f32> = image.to_vec()?;
        let factor = self.range.span() / self.white();
        for pixel in numbers.as_chunks_mut::<3>().0 {
            *pixel = self.range.unlevel(pixel.map(|level| level * factor));
        }
        if let Some(before) = holes {
            for (number, before) in numbers.iter_mut().zip(before.to_f32()?) {
                *number = if before.is_nan() { before } else { *number };
            }
        }
        Values::new(numbers, image.shape())
    }
}

/// NaN becomes 0. Unlike a cast, this compiles to vector instructions.
fn nearest_byte(level: f32) -> u8 {
    /// From here on an f32 has no fraction, so adding it rounds into the lowest bits.
    const WHOLE: f32 = 8_388_608.0;
    let level = if level > 0.0 { level } else { 0.0 };
    let level = if level < 255.0 { level } else { 255.0 };
    (level + WHOLE).to_bits() as u8
}

/// A matrix from old pixels to new ones, and the new height and width.
pub type DrawnWarp = ([[f64; 3]; 3], [usize; 2]);

/// A step whose function gets the height and width and a seed, once for each sample.
pub struct WarpStep<F>(pub F);

impl<F> Transform for WarpStep<F>
where
    F: Fn([usize; 2], u64) -> Result<DrawnWarp> + Send + Sync + 'static,
{
    fn name(&self) -> &str {
        "WarpStep"
    }

    fn make_params(&self, inputs: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        (self.0)(inputs.size(), random.bits()).map(Params::new)
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let (rows, size) = *params.get::<DrawnWarp>()?;
        canvas.warp(&Warp::new(rows), size, Interpolation::Linear)
    }
}

/// A task of any stored kind, whose arrays a function makes from the true values of others.
pub struct DerivedTask {
    /// What the keys of a manifest have made of it.
    as_stored: Task,
    inputs: Vec<String>,
    fingerprint: Option<String>,
    function: Box<dyn Fn(Vec<WritableArray>) -> Result<Array> + Send + Sync>,
}

impl DerivedTask {
    /// A reader with one more task. `keys` is the JSON of a task in a manifest.
    pub fn added_to(
        reader: &MultiTaskReader,
        name: &str,
        keys: &str,
        inputs: Vec<String>,
        fingerprint: Option<String>,
        function: impl Fn(Vec<WritableArray>) -> Result<Array> + Send + Sync + 'static,
    ) -> Result<MultiTaskReader> {
        let task = Registry::new().task(name, parsed(keys, "the keys")?);
        let task = task.map_err(|error| error.in_task(name))?;
        if !task.needs_files() {
            let cause = "its keys give it values already, so the function would not be called";
            let help = "give the kind that its files would have, such as \"depth\" or \"npz\"";
            return Err(Error::config(cause).in_task(name).with_help(help));
        }
        let derived = Self {
            as_stored: task.clone(),
            inputs,
            fingerprint,
            function: Box::new(function),
        };
        let names_files = task.storage().patterns().is_some();
        let mut reader = reader.clone();
        reader.add_task(task.with_representation(Arc::new(derived)))?;
        let dataset = reader.view().dataset();
        if dataset.has_files(dataset.graph.find(name)?) && !names_files {
            let cause = "the dataset has files of this name, which would be read in its place";
            return Err(Error::config(cause)
                .in_task(name)
                .with_help("choose another name"));
        }
        Ok(reader)
    }

    fn stored_kind(&self) -> &dyn Representation {
        self.as_stored.representation()
    }
}

/// Methods of [`Representation`] that answer as those of the stored kind do.
macro_rules! as_stored_kind {
    ($($method:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(#[allow(private_interfaces)]
        fn $method(&self, $($argument: $type),*) -> $result {
            self.stored_kind().$method($($argument),*)
        })*
    };
}

impl Representation for DerivedTask {
    as_stored_kind! {
        name() -> &str;
        channels() -> usize;
        kind() -> &str;
        classes() -> Option<&Classes>;
        has_ids() -> bool;
        geometry() -> Geometry;
        stored_axes() -> Option<Axes>;
        pixels() -> Pixels;
        decode(stored: Array) -> Result<Values>;
        encode(values: &Values) -> Result<Array>;
        validate() -> Result<()>;
        draw_range(values: &Values) -> Result<[f32; 2]>;
        draw(values: &Values, range: [f32; 2]) -> Result<Array>;
        label_rules() -> Option<&LabelRules>;
        in_words(values: &Values) -> Option<String>;
        quantizes() -> bool;
        check_loading() -> Result<()>;
    }

    fn dependencies(&self) -> &[String] {
        &self.inputs
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let inputs = inputs.iter().map(writable_values).collect::<Result<_>>()?;
        let array = with_our_labels(&self.as_stored, (self.function)(inputs)?)?;
        let decoder = self.as_stored.decoder();
        // A loader that skips corrupt samples must not hide a function that is wrong for all.
        let values = decoder
            .arrange(array)
            .and_then(|array| decoder.decode(array));
        let values = values.map_err(|error| {
            let help = error.help().filter(|_| self.as_stored.has_labels());
            let help = help.unwrap_or("correct the function, or the task's kind and keys");
            Error::config(format!("its function's result: {}", error.cause())).with_help(help)
        })?;
        if values.are_numbers() && !values.is_plain() {
            return Ok(values.to_array()?.into());
        }
        Ok(values)
    }

    fn fingerprint(&self) -> Option<String> {
        let of_kind = self.stored_kind().fingerprint()?;
        Some(format!("{:?} as {of_kind}", self.fingerprint.as_ref()?))
    }
}
