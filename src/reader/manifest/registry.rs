//! The kinds and steps that a manifest can name, and how one task or step is read.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::io::format::{Format, Formats};
use crate::io::keys::Keys;
use crate::task::{Representation, Task, TaskSpec, kinds};
use crate::transform::{self, Step};
use crate::wording;

type KindFromKeys = dyn Fn(&str, &mut Keys) -> Result<Arc<dyn Representation>> + Send + Sync;
/// It is also told how to build steps, in case it holds others.
type StepFromKeys = dyn Fn(BuildStep<'_>, &mut Keys) -> Result<Step> + Send + Sync;

/// The `kind`s and `op`s that a manifest can name, and the formats that files can have: the
/// built-in ones, and yours.
///
/// ```
/// use candle_multitask::transform::Resize;
/// use candle_multitask::{MultiTaskReader, Npz, Registry};
///
/// let registry = Registry::new()
///     .kind("spectrum", |name, keys| Ok(Npz::new(name, keys.required("bands")?)))
///     .step("thumbnail", |keys| Ok(Resize::new(keys.optional("edge")?.unwrap_or(64usize))));
/// let reader = MultiTaskReader::builder("data/scene").registry(registry).manifest().build()?;
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Registry {
    kinds: IndexMap<String, Arc<KindFromKeys>>,
    steps: IndexMap<String, Arc<StepFromKeys>>,
    formats: Formats,
}

impl Default for Registry {
    fn default() -> Self {
        let mut registry = Self {
            kinds: IndexMap::new(),
            steps: IndexMap::new(),
            formats: Formats::default(),
        };
        for &(name, build) in kinds::BUILT_IN {
            registry.kinds.insert(name.to_owned(), Arc::new(build));
        }
        for &(name, build) in transform::BUILT_IN {
            registry = registry.step(name, build);
        }
        registry
            .steps
            .insert("one_of".to_owned(), Arc::new(read_one_of));
        registry
    }
}

impl Registry {
    /// The task that one entry of a manifest describes.
    pub(crate) fn task(&self, name: &str, object: Value) -> Result<Task> {
        Keys::read(object, |keys| {
            // The kind goes first, since labels have an `offset` of their own.
            let kind = entry(&self.kinds, "kind", keys)?(name, keys)?;
            let given = TaskSpec::from_keys(keys)?;
            Ok(Task::from(kind).with_keys(|spec| *spec = given))
        })
    }

    /// The steps that a list in a manifest describes.
    pub(crate) fn steps(&self, objects: Vec<Value>) -> Result<Vec<Step>> {
        read_steps(&|keys| self.build_step(keys), objects)
    }

    /// The built-in kinds, steps and formats.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces a kind. `build` gets the task's name and keys; `files`, `scale` and the
    /// like are read for it.
    pub fn kind<R: Representation>(
        mut self,
        kind: impl Into<String>,
        build: impl Fn(&str, &mut Keys) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        self.kinds.insert(
            kind.into(),
            Arc::new(move |name, keys| Ok(Arc::new(build(name, keys)?))),
        );
        self
    }

    /// Adds or replaces a step. `build` gets its keys; `keys`, `prob` and the like are read for it.
    pub fn step<S: Into<Step>>(
        mut self,
        op: impl Into<String>,
        build: impl Fn(&mut Keys) -> Result<S> + Send + Sync + 'static,
    ) -> Self {
        self.steps.insert(
            op.into(),
            Arc::new(move |_, keys| build(keys).map(Into::into)),
        );
        self
    }

    /// Adds a file format. It replaces any other for its extensions.
    pub fn format(mut self, format: impl Format) -> Self {
        self.formats.add(Arc::new(format));
        self
    }

    pub(crate) fn with_formats(self, formats: Formats) -> Self {
        Self { formats, ..self }
    }

    pub(crate) fn formats(&self) -> &Formats {
        &self.formats
    }

    fn build_step(&self, keys: &mut Keys) -> Result<Step> {
        let build = entry(&self.steps, "op", keys)?;
        build(&|keys| self.build_step(keys), keys)
    }
}

/// The entry that the value of `key` names, in any letter case.
fn entry<'a, T>(
    entries: &'a IndexMap<String, T>,
    key: &'static str,
    keys: &mut Keys,
) -> Result<&'a T> {
    let name: String = keys.required(key)?;
    let tidied = name.trim().to_lowercase();
    entries.get(&name).or(entries.get(&tidied)).ok_or_else(|| {
        let known = entries.keys().map(String::as_str);
        wording::unknown(ErrorKind::Config, key, &name, known)
    })
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry")
            .field("kinds", &self.kinds.keys())
            .field("steps", &self.steps.keys())
            .field("formats", &self.formats)
            .finish()
    }
}

/// Makes the step that `op` names, from that step's own keys.
type BuildStep<'a> = &'a dyn Fn(&mut Keys) -> Result<Step>;

/// Each of a list of JSON objects as a step.
fn read_steps(build: BuildStep<'_>, objects: Vec<Value>) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for (number, object) in (1..).zip(objects) {
        let step = Keys::read(object.clone(), |keys| read_step(build, keys));
        let step = step.map_err(|error| error.within(format!("step {number}")))?;
        steps.push(step.with_written(object));
    }
    Ok(steps)
}

fn read_step(build: BuildStep<'_>, keys: &mut Keys) -> Result<Step> {
    // The step goes first, since a user's step may have a `prob` of its own.
    let mut step = build(keys)?;
    step = set_if_given(step, keys.optional("paired")?, Step::paired);
    step = set_if_given(step, keys.list::<String>("keys")?, Step::keys);
    step = set_if_given(step, keys.optional("prob")?, Step::probability);
    step = set_if_given(step, keys.optional("per_frame")?, Step::per_frame);
    Ok(set_if_given(
        step,
        keys.list::<i32>("frames")?,
        Step::frames,
    ))
}

/// The step `one_of`, whose own steps may be any that `build` makes.
fn read_one_of(build: BuildStep<'_>, keys: &mut Keys) -> Result<Step> {
    let steps = read_steps(build, keys.required("steps")?)?;
    let Some(weights) = keys.list::<f64>("weights")? else {
        return Ok(Step::one_of(steps));
    };
    if weights.len() != steps.len() {
        let cause = format!(
            "it has {} \"weights\" for {} \"steps\"",
            weights.len(),
            steps.len()
        );
        return Err(Error::config(cause).with_help("give one weight for each step"));
    }
    Ok(Step::one_of_weighted(steps.into_iter().zip(weights)))
}

/// `set(step, value)` if the key was given, and otherwise the step as it is.
fn set_if_given<V>(step: Step, value: Option<V>, set: impl FnOnce(Step, V) -> Step) -> Step {
    match value {
        Some(value) => set(step, value),
        None => step,
    }
}
