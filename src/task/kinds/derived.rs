//! A task that a closure derives.

use std::fmt;
use std::sync::Arc;

use crate::error::Result;
use crate::task::values::Values;
use crate::task::{Classes, Geometry, Representation};

type Derive = dyn Fn(&[Values]) -> Result<Values> + Send + Sync;

/// A task computed by a closure from the values of others.
///
/// ```
/// use candle_multitask::{Derived, MultiTaskReader, Values};
///
/// let near = Derived::new("near", 2, ["depth"], |inputs| {
///     let labels = inputs[0].to_f32()?.iter().map(|&metres| u8::from(metres < 5.0)).collect();
///     Values::new(labels, inputs[0].size()?)
/// });
/// let mut reader = MultiTaskReader::open("data/scene")?;
/// reader.add_task(near.with_classes(["far", "near"]))?;
/// assert_eq!(reader.get(0)?["near"].dtype(), candle_core::DType::U32);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Derived {
    name: String,
    channels: usize,
    from: Vec<String>,
    derive: Arc<Derive>,
    classes: Option<Classes>,
    geometry: Geometry,
    fingerprint: Option<String>,
}

impl Derived {
    /// `derive` gets the values of the tasks in `from`, in that order, before normalization and
    /// transforms.
    pub fn new(
        name: impl Into<String>,
        channels: usize,
        from: impl IntoIterator<Item = impl Into<String>>,
        derive: impl Fn(&[Values]) -> Result<Values> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            channels,
            from: from.into_iter().map(Into::into).collect(),
            derive: Arc::new(derive),
            classes: None,
            geometry: Geometry::image(),
            fingerprint: None,
        }
    }

    /// Makes it a task of labels, with as many channels as classes.
    pub fn with_classes(self, classes: impl Into<Classes>) -> Self {
        let classes = classes.into();
        Self {
            channels: classes.len(),
            classes: Some(classes),
            ..self
        }
    }

    /// How the values behave under transforms. By default they are a plain image.
    pub fn with_geometry(self, geometry: Geometry) -> Self {
        Self { geometry, ..self }
    }

    /// Lets its statistics be cached, and what a pack has stored of it be used.
    ///
    /// Change the text whenever you change the closure.
    pub fn with_fingerprint(self, fingerprint: impl Into<String>) -> Self {
        Self {
            fingerprint: Some(fingerprint.into()),
            ..self
        }
    }
}

impl Representation for Derived {
    fn name(&self) -> &str {
        &self.name
    }

    fn channels(&self) -> usize {
        self.channels
    }

    fn dependencies(&self) -> &[String] {
        &self.from
    }

    fn classes(&self) -> Option<&Classes> {
        self.classes.as_ref()
    }

    fn geometry(&self) -> Geometry {
        self.geometry
    }

    fn decodes_rows_alone(&self) -> bool {
        true
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        (self.derive)(inputs)
    }

    fn fingerprint(&self) -> Option<String> {
        self.fingerprint.clone()
    }
}

impl fmt::Debug for Derived {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self as &dyn Representation, f)
    }
}
