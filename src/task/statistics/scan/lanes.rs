//! The inner loop of the scan of floats, which sums eight neighbouring elements side by side.
//!
//! It names its vectors. Left to the compiler, it runs at half the speed with AVX-512.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f64x8};

use crate::task::values::Float;

/// How many floats are summed side by side. It fixes the order of the additions, so it must not
/// depend on the instruction set.
pub(super) const LANES: usize = 8;

/// A float of which [`LANES`] make a vector.
pub(super) trait Lane: Float + SimdFloatElement {
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    const ONE: Self;
    const LARGEST: Self;
}

impl Lane for f32 {
    type Vector<S: Simd> = f32x8<S>;
    const ONE: Self = 1.0;
    const LARGEST: Self = Self::MAX;
}

impl Lane for f64 {
    type Vector<S: Simd> = f64x8<S>;
    const ONE: Self = 1.0;
    const LARGEST: Self = Self::MAX;
}

/// Sums for eight neighbouring elements, and for every later eight that fall on the same channels.
#[derive(Clone, Copy)]
pub(super) struct Lanes<T> {
    /// Sums are taken around a channel's first value: f32 data near 1e6 would otherwise lose its
    /// variance.
    pub first: [T; LANES],
    pub count: [u64; LANES],
    pub min: [T; LANES],
    pub max: [T; LANES],
    pub sum: [f64; LANES],
    pub squares: [f64; LANES],
}

impl<T: Lane> Lanes<T> {
    pub const EMPTY: Self = Self {
        first: [<T as Float>::NAN; LANES],
        count: [0; LANES],
        min: [<T as Float>::NAN; LANES],
        max: [<T as Float>::NAN; LANES],
        sum: [0.0; LANES],
        squares: [0.0; LANES],
    };

    /// Whether a value that is not finite has been added as if it were.
    pub fn is_spoilt(&self) -> bool {
        !self.sum.iter().all(|sum| sum.is_finite())
    }

    /// These lanes with every `step`th group added, whose values `load` gives. The groups must be
    /// few enough to count in an `f32`.
    ///
    /// Without `HOLES` it is faster, and a value that is not finite spoils the sums.
    #[inline(always)]
    pub fn with_groups<const HOLES: bool, S: Simd, Group>(
        &self,
        simd: S,
        groups: &[Group],
        step: usize,
        load: impl Fn(&Group) -> [T; LANES],
    ) -> Self {
        let zero = T::Vector::splat(simd, T::zeroed());
        let one = T::Vector::splat(simd, T::ONE);
        // A lane without a first value has only holes here, and zero keeps its sums finite.
        let first = T::Vector::from_slice(simd, &self.first);
        let first = are_finite::<T, S>(simd, first).select(first, zero);
        let wide_first = widened::<T, S>(simd, first);

        let mut min = T::Vector::from_slice(simd, &self.min);
        let mut max = T::Vector::from_slice(simd, &self.max);
        let mut sum = f64x8::from_slice(simd, &self.sum);
        let mut squares = f64x8::from_slice(simd, &self.squares);
        let mut holes = zero;
        let mut next = 0;
        while let Some(group) = groups.get(next) {
            let mut values = T::Vector::from_slice(simd, &load(group));
            if HOLES {
                // The first value changes neither the sums nor the range, so it can fill a hole.
                let are_finite = are_finite::<T, S>(simd, values);
                values = are_finite.select(values, first);
                holes += are_finite.select(zero, one);
            }
            // Instruction sets differ in which of 0 and -0 their `min` and `max` give.
            min = min.simd_lt(values).select(min, values);
            max = max.simd_gt(values).select(max, values);
            let distances = widened::<T, S>(simd, values) - wide_first;
            sum += distances;
            squares += distances * distances;
            next += step;
        }

        let mut added = *self;
        let groups_added = (next / step) as u64;
        for (count, &holes) in added.count.iter_mut().zip(holes.as_slice()) {
            *count += groups_added - Into::<f64>::into(holes) as u64;
        }
        min.store_slice(&mut added.min);
        max.store_slice(&mut added.max);
        sum.store_slice(&mut added.sum);
        squares.store_slice(&mut added.squares);
        added
    }
}

#[inline(always)]
fn are_finite<T: Lane, S: Simd>(
    simd: S,
    values: T::Vector<S>,
) -> <T::Vector<S> as SimdBase<S>>::Mask {
    values.abs().simd_le(T::Vector::splat(simd, T::LARGEST))
}

#[inline(always)]
fn widened<T: Lane, S: Simd>(simd: S, values: T::Vector<S>) -> f64x8<S> {
    let mut wide = [0.0; LANES];
    for (wide, &value) in wide.iter_mut().zip(values.as_slice()) {
        *wide = value.into();
    }
    f64x8::from_slice(simd, &wide)
}
