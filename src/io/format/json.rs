//! Numbers, nested lists of them, and cameras in JSON files.

use bytes::Bytes;
use serde_json::{Map, Value};

use super::interface::{FileView, required_methods};
use super::{DecodeOptions, Format, Header};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::io::text;
use crate::wording;

pub(super) struct JsonFormat;

impl Format for JsonFormat {
    required_methods!(&["json"]);

    /// Only decoding can tell.
    fn read_header(&self, _: &FileView<'_>, _: &DecodeOptions<'_>) -> Option<Header> {
        None
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let document = text::json(&bytes, options.limits)?;
        let mut value = &document;
        if let Some(key) = options.key {
            for part in key.split('.') {
                value = child(value, part)?;
            }
        }
        array(value)
    }

    /// The dotted paths of the numbers, lists and cameras in a file's nested objects.
    fn read_keys(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        if let Value::Object(object) = text::json(&bytes, options.limits)? {
            add_keys(&object, "", &mut keys);
        }
        Ok(keys)
    }
}

fn add_keys(object: &Map<String, Value>, prefix: &str, keys: &mut Vec<String>) {
    for (name, value) in object {
        match value {
            Value::Object(inner) if camera_matrix(inner).is_none() => {
                add_keys(inner, &format!("{prefix}{name}."), keys);
            }
            Value::String(_) | Value::Null => {}
            _ => keys.push(format!("{prefix}{name}")),
        }
    }
}

/// The entry of an object, or the item of a list, that one part of a dotted path names.
fn child<'a>(value: &'a Value, name: &str) -> Result<&'a Value> {
    let mut known = Vec::new();
    match value {
        Value::Object(object) => match object.get(name) {
            Some(entry) => return Ok(entry),
            None => known.extend(object.keys().map(String::as_str)),
        },
        Value::Array(items) => {
            if let Ok(index) = name.parse::<usize>()
                && let Some(item) = items.get(index)
            {
                return Ok(item);
            }
        }
        _ => {}
    }
    Err(wording::unknown(ErrorKind::Missing, "key", name, known))
}

/// A number or nested lists in their shape, with `null` as NaN; or a camera as its 3×3 matrix.
pub(crate) fn array(value: &Value) -> Result<Array> {
    if let Value::Object(object) = value {
        return Array::new(find_camera(object)?, [3, 3]);
    }
    let shape = shape_of(value);
    let mut numbers = Vec::new();
    flatten(value, &shape, &mut numbers)?;
    Array::new(numbers, shape)
}

fn find_camera(object: &Map<String, Value>) -> Result<Vec<f64>> {
    if let Some(matrix) = camera_matrix(object) {
        return Ok(matrix);
    }
    // Cityscapes keeps the camera one level down, beside the vehicle's pose.
    let mut nested = object
        .values()
        .filter_map(Value::as_object)
        .filter_map(camera_matrix);
    if let Some(matrix) = nested.next()
        && nested.next().is_none()
    {
        return Ok(matrix);
    }
    let keys = wording::list(object.keys());
    let cause = format!(
        "expected numbers, or one camera with fx, fy, cx and cy, but found the keys {keys}"
    );
    Err(Error::shape(cause)
        .with_help("name the numbers with the task's \"key\", such as \"camera.K\""))
}

fn camera_matrix(object: &Map<String, Value>) -> Option<Vec<f64>> {
    let number = |name: &str| object.get(name).and_then(Value::as_f64);
    let fx = number("fx")?;
    let fy = number("fy")?;
    let cx = number("cx").or_else(|| number("u0"))?;
    let cy = number("cy").or_else(|| number("v0"))?;
    Some([[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]].concat())
}

/// The length of the first list on each level.
fn shape_of(value: &Value) -> Vec<usize> {
    let mut shape = Vec::new();
    let mut level = Some(value);
    while let Some(Value::Array(items)) = level {
        shape.push(items.len());
        level = items.first();
    }
    shape
}

fn flatten(value: &Value, shape: &[usize], numbers: &mut Vec<f64>) -> Result<()> {
    match (value, shape) {
        (Value::Array(items), [len, inner_shape @ ..]) if items.len() == *len => {
            for item in items {
                flatten(item, inner_shape, numbers)?;
            }
        }
        (Value::Number(_) | Value::Null, []) => numbers.push(value.as_f64().unwrap_or(f64::NAN)),
        (Value::Bool(truth), []) => numbers.push(f64::from(*truth)),
        _ => {
            return Err(Error::shape("expected numbers in lists of equal length")
                .with_help("write numbers without quotes, and every row in full"));
        }
    }
    Ok(())
}
