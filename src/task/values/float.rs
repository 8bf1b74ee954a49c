//! The two types that rows are widened to.

use std::ops::Neg;

use crate::array::Element;

/// `f32` or `f64`.
pub(crate) trait Float: Neg<Output = Self> + Element + Into<f64> + PartialOrd {
    const NAN: Self;

    /// The nearest `f32`.
    fn single(self) -> f32;

    /// The nearest number to `exact`.
    fn nearest(exact: f64) -> Self;

    /// As `is_finite`, written as the comparison that vector instructions have.
    fn finite(self) -> bool;
}

macro_rules! implement_float {
    ($type:ident) => {
        impl Float for $type {
            const NAN: Self = $type::NAN;

            #[inline(always)]
            fn single(self) -> f32 {
                self as f32
            }

            #[inline(always)]
            fn nearest(exact: f64) -> Self {
                exact as Self
            }

            #[inline(always)]
            fn finite(self) -> bool {
                self.abs() <= Self::MAX
            }
        }
    };
}

implement_float!(f32);
implement_float!(f64);
