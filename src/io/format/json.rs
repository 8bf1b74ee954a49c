//! Numbers, nested lists of them, and cameras in JSON files.

use bytes::Bytes;
use serde_json::{Map, Value};

use super::Options;
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::io::text;
use crate::wording;

pub(super) fn read(bytes: Bytes, options: &Options<'_>) -> Result<Array> {
    let document = text::json(&bytes, options.limits)?;
    let mut value = &document;
    for part in options.key.into_iter().flat_map(|key| key.split('.')) {
        let inner = value
            .get(part)
            .or_else(|| value.get(part.parse::<usize>().ok()?));
        let known = value
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .map(String::as_str)
            .collect::<Vec<_>>();
        value = inner.ok_or_else(|| wording::unknown(ErrorKind::Missing, "key", part, known))?;
    }
    array(value)
}

/// A number or nested lists in their shape, with `null` as NaN; or a camera as its 3×3 matrix.
pub(crate) fn array(value: &Value) -> Result<Array> {
    if let Value::Object(object) = value {
        // Cityscapes keeps the camera one level down, beside the vehicle's pose.
        let mut inner = object
            .values()
            .filter_map(Value::as_object)
            .filter_map(camera);
        let matrix = camera(object)
            .or_else(|| inner.next().filter(|_| inner.next().is_none()))
            .ok_or_else(|| {
                Error::shape(format!(
                    "expected numbers, or one camera with fx, fy, cx and cy, but found the keys {}",
                    wording::list(object.keys())
                ))
                .with_help("name the numbers with the task's \"key\", such as \"camera.K\"")
            })?;
        return Array::new(matrix, [3, 3]);
    }
    let levels = std::iter::successors(value.as_array(), |list| list.first()?.as_array());
    let (shape, mut numbers): (Vec<usize>, _) = (levels.map(Vec::len).collect(), Vec::new());
    flatten(value, &shape, &mut numbers)?;
    Array::new(numbers, shape)
}

fn camera(object: &Map<String, Value>) -> Option<Vec<f64>> {
    let number = |names: &[&str]| names.iter().find_map(|name| object.get(*name)?.as_f64());
    let (cx, cy) = (number(&["cx", "u0"])?, number(&["cy", "v0"])?);
    Some(vec![
        number(&["fx"])?,
        0.0,
        cx,
        0.0,
        number(&["fy"])?,
        cy,
        0.0,
        0.0,
        1.0,
    ])
}

fn flatten(value: &Value, shape: &[usize], numbers: &mut Vec<f64>) -> Result<()> {
    match (value, shape) {
        (Value::Array(items), [len, rest @ ..]) if items.len() == *len => {
            return items
                .iter()
                .try_for_each(|item| flatten(item, rest, numbers));
        }
        (Value::Number(_) | Value::Null, []) => numbers.push(value.as_f64().unwrap_or(f64::NAN)),
        (Value::Bool(truth), []) => numbers.push(u8::from(*truth).into()),
        _ => {
            return Err(Error::shape("expected numbers in lists of equal length")
                .with_help("write numbers without quotes, and every row in full"));
        }
    }
    Ok(())
}
