//! What is computed from one RGB pixel.

/// Brightness by ITU-R BT.601.
#[inline(always)]
pub(crate) fn luma([red, green, blue]: [f32; 3]) -> f32 {
    0.299 * red + 0.587 * green + 0.114 * blue
}

/// Hue and saturation from 0 to 1, and the value in the units of the input.
#[inline(always)]
pub(crate) fn hue_saturation_value([red, green, blue]: [f32; 3]) -> [f32; 3] {
    let value = red.max(green).max(blue);
    let chroma = value - red.min(green).min(blue);
    let (sixths, towards) = match value {
        _ if value == red => (if green < blue { 6.0 } else { 0.0 }, green - blue),
        _ if value == green => (2.0, blue - red),
        _ => (4.0, red - green),
    };
    if chroma > 0.0 && value > 0.0 {
        [(sixths + towards / chroma) / 6.0, chroma / value, value]
    } else {
        [0.0, 0.0, value]
    }
}
