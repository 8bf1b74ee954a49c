//! Reading the steps of a manifest.

use serde_json::Value;

use super::Registry;
use super::parse::with;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::Step;

/// Each of a list of JSON objects as a step.
pub(super) fn read_steps(registry: &Registry, objects: Vec<Value>) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for (number, object) in (1..).zip(objects) {
        let step = Keys::read(object, |keys| read_step(registry, keys));
        steps.push(step.map_err(|error| error.within(format!("step {number}")))?);
    }
    Ok(steps)
}

fn read_step(registry: &Registry, keys: &mut Keys) -> Result<Step> {
    let step = registry.build_step(keys)?;
    let step = with(step, keys.optional("paired")?, Step::paired);
    Ok(with(step, keys.list::<String>("keys")?, Step::keys))
}
