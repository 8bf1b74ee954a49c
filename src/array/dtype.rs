//! Element types: their many names, their counterparts in candle and safetensors, and the Rust
//! numbers that stand for them.

use std::fmt;
use std::str::FromStr;

use candle_core::DType;
use half::{bf16, f16};

use crate::error::{Error, ErrorKind, Result};
use crate::wording;

/// The element type of an [`Array`](super::Array).
///
/// ```
/// use candle_multitask::Dtype;
///
/// for name in ["float32", "f32", "torch.float32", "np.float32", "<f4"] {
///     assert_eq!(name.parse::<Dtype>()?, Dtype::F32);
/// }
/// assert_eq!(Dtype::F32.to_string(), "float32");
/// assert_eq!(Dtype::U16.to_candle(), candle_core::DType::U32);
/// assert_eq!(Dtype::I8.bounds(), (-128.0, 127.0));
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dtype {
    /// One byte, 0 or 1.
    Bool,
    /// Unsigned, 8 bits.
    U8,
    /// Signed, 8 bits.
    I8,
    /// Unsigned, 16 bits.
    U16,
    /// Signed, 16 bits.
    I16,
    /// Unsigned, 32 bits.
    U32,
    /// Signed, 32 bits.
    I32,
    /// Unsigned, 64 bits.
    U64,
    /// Signed, 64 bits.
    I64,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// Single precision.
    F32,
    /// Double precision.
    F64,
}

/// One row of the table of dtypes.
struct Facts {
    dtype: Dtype,
    numpy_name: &'static str,
    rust_name: &'static str,
    /// NumPy's type code without a byte order.
    numpy_code: Option<&'static str>,
    candle: DType,
    safetensors: safetensors::Dtype,
    bounds: (f64, f64),
}

/// Builds [`Facts`] from rows that give their fields in order.
macro_rules! facts {
    ($(
        $dtype:ident $numpy_name:literal $rust_name:literal $numpy_code:expr,
        $candle:ident $safetensors:ident $bounds:expr;
    )*) => {
        [$(Facts {
            dtype: Dtype::$dtype,
            numpy_name: $numpy_name,
            rust_name: $rust_name,
            numpy_code: $numpy_code,
            candle: DType::$candle,
            safetensors: safetensors::Dtype::$safetensors,
            bounds: $bounds,
        }),*]
    };
}

const F16_MAX: f64 = half::f16::MAX.to_f64_const();
const BF16_MAX: f64 = half::bf16::MAX.to_f64_const();

/// The rows are in the order of the variants.
static FACTS: [Facts; 13] = facts! {
    Bool "bool"     "bool" Some("b1"), U8   BOOL (0.0, 1.0);
    U8   "uint8"    "u8"   Some("u1"), U8   U8   (0.0, u8::MAX as f64);
    I8   "int8"     "i8"   Some("i1"), I64  I8   (i8::MIN as f64, i8::MAX as f64);
    U16  "uint16"   "u16"  Some("u2"), U32  U16  (0.0, u16::MAX as f64);
    I16  "int16"    "i16"  Some("i2"), I16  I16  (i16::MIN as f64, i16::MAX as f64);
    U32  "uint32"   "u32"  Some("u4"), U32  U32  (0.0, u32::MAX as f64);
    I32  "int32"    "i32"  Some("i4"), I32  I32  (i32::MIN as f64, i32::MAX as f64);
    U64  "uint64"   "u64"  Some("u8"), I64  U64  (0.0, u64::MAX as f64);
    I64  "int64"    "i64"  Some("i8"), I64  I64  (i64::MIN as f64, i64::MAX as f64);
    F16  "float16"  "f16"  Some("f2"), F16  F16  (-F16_MAX, F16_MAX);
    BF16 "bfloat16" "bf16" None,       BF16 BF16 (-BF16_MAX, BF16_MAX);
    F32  "float32"  "f32"  Some("f4"), F32  F32  (f32::MIN as f64, f32::MAX as f64);
    F64  "float64"  "f64"  Some("f8"), F64  F64  (f64::MIN, f64::MAX);
};

impl Dtype {
    fn facts(self) -> &'static Facts {
        &FACTS[self as usize]
    }

    /// Bytes per element.
    pub fn size(self) -> usize {
        self.facts().safetensors.bitsize() / 8
    }

    /// Whether it is one of the four float types.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The lowest and highest finite values, rounded to `f64` for the 64-bit integers.
    pub fn bounds(self) -> (f64, f64) {
        self.facts().bounds
    }

    /// The same type in candle, or else a stand-in: bool → u8, u16 → u32, i8 and u64 → i64.
    pub fn to_candle(self) -> DType {
        self.facts().candle
    }

    /// Whether `f32` holds every value exactly.
    pub(crate) fn fits_f32(self) -> bool {
        self.size() <= 2 || self == Self::F32
    }

    /// NumPy's code without a byte order, such as `f4`. bf16 has none.
    pub(crate) fn numpy_code(self) -> Option<&'static str> {
        self.facts().numpy_code
    }

    pub(crate) fn from_numpy_code(code: &str) -> Option<Self> {
        let facts = FACTS.iter().find(|facts| facts.numpy_code == Some(code))?;
        Some(facts.dtype)
    }

    fn from_name(name: &str) -> Option<Self> {
        let has_name = |facts: &&Facts| facts.numpy_name == name || facts.rust_name == name;
        FACTS.iter().find(has_name).map(|facts| facts.dtype)
    }

    pub(crate) fn to_safetensors(self) -> safetensors::Dtype {
        self.facts().safetensors
    }
}

/// NumPy's name, such as `float32`.
impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.facts().numpy_name)
    }
}

/// Reads the names of NumPy, PyTorch and Rust, and NumPy's codes.
///
/// `u8` and `i8` are Rust's types of 8 bits, whereas `<u8` and `<i8` are NumPy's of 8 bytes.
impl FromStr for Dtype {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let without_module = ["torch.", "numpy.", "np."]
            .iter()
            .find_map(|module| text.strip_prefix(module))
            .unwrap_or(text);
        // NumPy writes `bool_`, since `bool` is Python's own type.
        let name = without_module.trim_end_matches('_').to_ascii_lowercase();
        let without_byte_order = name.trim_start_matches(['<', '>', '|', '=']);
        let dtype = Self::from_name(&name).or_else(|| Self::from_numpy_code(without_byte_order));
        dtype.ok_or_else(|| {
            let known = FACTS.iter().map(|facts| facts.numpy_name);
            wording::unknown(ErrorKind::Config, "dtype", text, known)
        })
    }
}

impl TryFrom<DType> for Dtype {
    type Error = Error;

    fn try_from(dtype: DType) -> Result<Self> {
        let name = dtype.as_str();
        name.parse().map_err(|_| {
            let message = format!("candle's {name} has no host array type");
            Error::new(ErrorKind::Unsupported, message).with_help("convert the tensor to f32 first")
        })
    }
}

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
