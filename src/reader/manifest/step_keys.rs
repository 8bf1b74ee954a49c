//! Reading the steps of a manifest.

use serde_json::Value;

use super::optional::with;
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::transform::Step;

/// Makes the step that `op` names, from that step's own keys.
pub(super) type BuildStep<'a> = &'a dyn Fn(&mut Keys) -> Result<Step>;

/// Each of a list of JSON objects as a step.
pub(super) fn read_steps(build: BuildStep<'_>, objects: Vec<Value>) -> Result<Vec<Step>> {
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
    step = with(step, keys.optional("paired")?, Step::paired);
    step = with(step, keys.list::<String>("keys")?, Step::keys);
    step = with(step, keys.optional("prob")?, Step::probability);
    step = with(step, keys.optional("per_frame")?, Step::per_frame);
    Ok(with(step, keys.list::<i32>("frames")?, Step::frames))
}

/// The step `one_of`, whose own steps may be any that `build` makes.
pub(super) fn read_one_of(build: BuildStep<'_>, keys: &mut Keys) -> Result<Step> {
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
