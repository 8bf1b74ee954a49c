//! What the steps that change colours have in common. They leave NaN, which is padding, as it is.

use crate::runtime::simd::vectorized;
use crate::task::values::ColorRange;

/// The hooks that all colour steps answer alike: they move no pixel, and are only for colour
/// images, which need not have one size.
macro_rules! color_hooks {
    () => {
        fn motion(&self) -> crate::transform::Motion {
            crate::transform::Motion::None
        }

        fn applies_to(&self, task: &dyn crate::task::Representation) -> bool {
            task.geometry().is_color()
        }

        fn needs_equal_sizes(&self) -> bool {
            false
        }
    };
}
pub(super) use color_hooks;

/// `value`, kept between 0 and `white`. NaN stays NaN.
#[inline(always)]
pub(super) fn clamped(value: f32, white: f32) -> f32 {
    // In this form, each comparison is one instruction.
    let value = if value < 0.0 { 0.0 } else { value };
    if value > white { white } else { value }
}

/// Lets `change` see `pixels` with every channel running from 0 to the white that it is given, and
/// keeps its results in that range.
pub(super) fn change_from_black(
    colors: ColorRange,
    pixels: &mut [f32],
    change: impl FnOnce(&mut [f32], f32),
) {
    let white = colors.span();
    if !colors.is_level() {
        vectorized!([pixels] for pixel in pixels.as_chunks_mut().0 {
            *pixel = colors.level(*pixel);
        });
    }
    change(pixels, white);
    vectorized!([pixels] for value in pixels {
        *value = clamped(*value, white);
    });
    if !colors.is_level() {
        vectorized!(for pixel in pixels.as_chunks_mut().0 {
            *pixel = colors.unlevel(*pixel);
        });
    }
}

/// Keeps `pixels` between black and white.
pub(super) fn clamp_to_range(colors: ColorRange, pixels: &mut [f32]) {
    change_from_black(colors, pixels, |_, _| {});
}

/// Whether a pixel is neither padding nor a hole.
#[inline(always)]
pub(super) fn has_data([red, green, blue]: [f32; 3]) -> bool {
    red.is_finite() & green.is_finite() & blue.is_finite()
}
