//! Naming the pixel that a stored array does not give back.

use crate::error::Result;
use crate::task::values::Values;
use crate::wording;

/// The first pixel of `wanted` that `found` misses by more than `tolerance`, in words.
pub(super) fn describe_first(
    found: &Values,
    wanted: &Values,
    is_image: bool,
    tolerance: f32,
) -> Result<Option<String>> {
    if found.shape() != wanted.shape() {
        let shape = wording::shape(found.shape());
        return Ok(Some(format!("they would be read with the shape {shape}")));
    }
    let mut pairs = wanted.to_f32()?.into_iter().zip(found.to_f32()?);
    let Some(index) = pairs.position(|(a, b)| !are_near(a, b, tolerance)) else {
        return Ok(None);
    };
    let pixel = index / wanted.channels();
    let given = if is_image {
        describe_pixel(wanted, pixel)?
    } else {
        format!("element {pixel} is {}", value_at(wanted, pixel)?)
    };
    let read = value_at(found, pixel)?;
    Ok(Some(format!("{given}, and would be read as {read}")))
}

/// Whether two numbers differ by `tolerance` at most. NaN is near NaN, and infinity near itself.
pub(super) fn are_near(a: f32, b: f32, tolerance: f32) -> bool {
    a == b || (a - b).abs() <= tolerance || a.is_nan() && b.is_nan()
}

/// The place and the value of an image's pixel, which is counted in row-major order.
pub(in crate::task) fn describe_pixel(image: &Values, pixel: usize) -> Result<String> {
    let width = image.image_size()?.width;
    let row = pixel / width;
    let column = pixel % width;
    let value = value_at(image, pixel)?;
    Ok(format!(
        "the pixel at row {row}, column {column} is {value}"
    ))
}

fn value_at(values: &Values, pixel: usize) -> Result<String> {
    let channels = values.channels();
    let numbers = values.to_f32()?;
    Ok(match &numbers[pixel * channels..][..channels] {
        [label] if label.is_nan() && values.are_labels() => "ignored".to_owned(),
        [number] => number.to_string(),
        several => format!("{several:?}"),
    })
}
