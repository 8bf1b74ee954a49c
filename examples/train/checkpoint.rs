//! The weights and the loader's state in one file, so that they always belong together.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use candle_multitask::LoaderState;
use candle_nn::VarMap;
use safetensors::SafeTensors;

use crate::Result;

/// The key of the file's metadata that holds the loader's state.
const STATE_KEY: &str = "loader";

/// Replaces the file in one step, so that an interrupted run leaves the previous checkpoint.
pub fn save(weights: &VarMap, state: &LoaderState, path: &Path) -> Result<()> {
    let variables = weights.data().lock().map_err(|_| "poisoned")?;
    let tensors = variables.iter().map(|(name, var)| (name, var.as_tensor()));
    let metadata = HashMap::from([(STATE_KEY.to_owned(), state.to_string())]);
    let unfinished = path.with_extension("unfinished");
    safetensors::serialize_to_file(tensors, Some(metadata), &unfinished)?;
    Ok(fs::rename(unfinished, path)?)
}

pub fn load(weights: &mut VarMap, path: &Path) -> Result<LoaderState> {
    let bytes = fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let (_, header) = SafeTensors::read_metadata(&bytes)?;
    weights.load(path)?;
    let metadata = header.metadata().as_ref();
    let Some(state) = metadata.and_then(|metadata| metadata.get(STATE_KEY)) else {
        return Err("the checkpoint has no loader state".into());
    };
    Ok(state.parse()?)
}
