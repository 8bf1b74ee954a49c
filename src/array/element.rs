//! The Rust types that an array can hold, and how one number becomes another.

use half::{bf16, f16};

use super::dtype::Dtype;

/// A Rust number that an [`Array`](super::Array) can hold: an integer of up to 64 bits, `f16`,
/// `bf16`, `f32` or `f64`.
pub trait Element: Convert + Send + Sync {
    /// Its dtype.
    const DTYPE: Dtype;
}

/// The exact value of any element. Casts pass through it, and compile to direct conversions.
#[derive(Clone, Copy)]
pub enum Number {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

/// The casts of an [`Element`]. Other crates cannot name this trait, so they cannot add elements.
pub trait Convert: bytemuck::Pod {
    #[doc(hidden)]
    fn number(self) -> Number;
    #[doc(hidden)]
    fn wrapping(number: Number) -> Self;
    #[doc(hidden)]
    fn clamping(number: Number) -> Self;
}

/// Takes each type with its [`Dtype`] and its variant of [`Number`].
macro_rules! integers {
    ($($type:ty: $dtype:ident $variant:ident),*) => {$(
        impl Element for $type {
            const DTYPE: Dtype = Dtype::$dtype;
        }

        impl Convert for $type {
            #[inline(always)]
            fn number(self) -> Number {
                Number::$variant(self.into())
            }

            #[inline(always)]
            fn wrapping(number: Number) -> Self {
                match number {
                    Number::Signed(value) => value as Self,
                    Number::Unsigned(value) => value as Self,
                    // A cast from a float clamps, so go through the widest integer to wrap.
                    Number::Float(value) if value < 0.0 => value as i64 as Self,
                    Number::Float(value) => value as u64 as Self,
                }
            }

            #[inline(always)]
            fn clamping(number: Number) -> Self {
                match number {
                    Number::Signed(value) => {
                        i128::from(value).clamp(Self::MIN.into(), Self::MAX.into()) as Self
                    }
                    Number::Unsigned(value) => value.min(Self::MAX as u64) as Self,
                    Number::Float(value) => value as Self,
                }
            }
        }
    )*};
}

/// Takes each type with its [`Dtype`] and the function that rounds an `f64` to it.
macro_rules! floats {
    ($($type:ty: $dtype:ident $from_f64:expr),*) => {$(
        impl Element for $type {
            const DTYPE: Dtype = Dtype::$dtype;
        }

        impl Convert for $type {
            #[inline(always)]
            fn number(self) -> Number {
                Number::Float(self.into())
            }

            #[inline(always)]
            fn wrapping(number: Number) -> Self {
                $from_f64(number.to_f64())
            }

            #[inline(always)]
            fn clamping(number: Number) -> Self {
                $from_f64(number.to_f64().clamp(Self::MIN.into(), Self::MAX.into()))
            }
        }
    )*};
}

integers!(u8: U8 Unsigned, u16: U16 Unsigned, u32: U32 Unsigned, u64: U64 Unsigned);
integers!(i8: I8 Signed, i16: I16 Signed, i32: I32 Signed, i64: I64 Signed);
floats!(f16: F16 f16::from_f64, bf16: BF16 bf16::from_f64);
floats!(f32: F32 |value| value as f32, f64: F64 std::convert::identity);

impl Number {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        match self {
            Self::Signed(value) => value as f64,
            Self::Unsigned(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

/// Evaluates `$body` with `$type` as the Rust type of `$dtype`. Booleans are `u8`.
macro_rules! with_element {
    ($dtype:expr, $type:ident => $body:expr) => {
        with_element!(
            @match $dtype, $type, $body,
            Bool u8, U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64,
            F16 half::f16, BF16 half::bf16, F32 f32, F64 f64
        )
    };
    (@match $dtype:expr, $type:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $dtype {
            $($crate::array::Dtype::$variant => {
                type $type = $rust;
                $body
            })*
        }
    };
}
pub(crate) use with_element;
