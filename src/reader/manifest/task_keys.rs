//! Reading one task of a manifest.

use std::sync::Arc;

use serde_json::Value;

use super::optional::with;
use crate::error::{Error, Result};
use crate::io::format;
use crate::io::keys::Keys;
use crate::task::{Frames, Representation, Task};

/// A task of `kind`, with the keys that every kind takes.
pub(super) fn read_task(kind: Arc<dyn Representation>, keys: &mut Keys) -> Result<Task> {
    let task = with_location(Task::from(kind), keys)?;
    let task = with_storage_keys(task, keys)?;
    let task = with_camera_keys(task, keys)?;
    with_output_keys(task, keys)
}

fn with_camera_keys(mut task: Task, keys: &mut Keys) -> Result<Task> {
    task = with(task, keys.optional::<String>("view")?, Task::with_view);
    task = with(task, keys.optional::<String>("to")?, Task::with_to);
    Ok(task)
}

fn with_location(task: Task, keys: &mut Keys) -> Result<Task> {
    let task = with(task, keys.optional("rows")?, Task::with_rows);
    let files = keys.list::<String>("files")?;
    let value = keys.optional::<Value>("value")?;
    match (files, value) {
        (None, None) => Ok(task),
        (Some(patterns), None) => Ok(task.with_file_patterns(patterns)),
        (None, Some(value)) => {
            let array = format::json::array(&value).map_err(|error| error.within("\"value\""))?;
            Ok(task.with_value(array))
        }
        (Some(_), Some(_)) => {
            Err(Error::config("it has both \"files\" and a \"value\"")
                .with_help("keep one of the two"))
        }
    }
}

fn with_storage_keys(mut task: Task, keys: &mut Keys) -> Result<Task> {
    task = with(task, keys.optional::<String>("key")?, Task::with_key);
    task = with(task, keys.optional("exif")?, Task::with_exif);
    task = with(task, keys.optional("layout")?, Task::with_layout);
    task = with(task, keys.list::<usize>("select")?, Task::with_select);
    task = with(task, keys.list::<f64>("combine")?, Task::with_combine);
    task = with(task, keys.optional("threshold")?, Task::with_threshold);
    task = with(task, keys.list::<f64>("invalid")?, Task::with_invalid_any);
    task = with(task, keys.list::<f64>("scale")?, Task::with_scale);
    task = with(task, keys.list::<f64>("offset")?, Task::with_offset);
    task = with(task, keys.optional("valid_range")?, Task::with_valid_range);
    task = with(task, keys.optional("clip")?, Task::with_clip);
    let other_task = keys.optional::<String>("valid_from")?;
    task = with(task, other_task, Task::with_valid_from);
    task = with(task, keys.optional("white")?, Task::with_white);
    task = with(task, keys.optional("black")?, Task::with_black);
    Ok(task)
}

fn with_output_keys(mut task: Task, keys: &mut Keys) -> Result<Task> {
    let normalization = keys.optional("normalization")?;
    task = with(task, normalization, Task::with_normalization);
    task = with(task, keys.optional("outliers")?, Task::with_outliers);
    task = with(task, keys.optional("mask")?, Task::with_mask);
    task = with(task, keys.optional("holes")?, Task::with_holes);
    task = with(task, keys.optional("deliver")?, Task::with_deliver);
    task = with(task, keys.optional("space")?, Task::with_space);
    task = with(task, keys.optional::<Frames>("frames")?, Task::with_frames);
    let other_task = keys.optional::<String>("normalize_as")?;
    task = with(task, other_task, Task::with_normalize_as);
    if let Some(name) = keys.optional::<String>("dtype")? {
        task = task.with_dtype(name.parse()?);
    }
    Ok(task)
}
