//! Element types, their many names, and their counterparts in candle and safetensors.

use std::fmt;
use std::str::FromStr;

use candle_core::DType;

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

struct Facts {
    dtype: Dtype,
    /// NumPy's name, Rust's name and NumPy's type code.
    names: [&'static str; 3],
    candle: DType,
    safetensors: safetensors::Dtype,
    bounds: (f64, f64),
}

macro_rules! facts {
    ($($dtype:ident $names:tt $candle:ident $safetensors:ident $bounds:expr;)*) => {
        [$(Facts { dtype: Dtype::$dtype, names: $names, candle: DType::$candle, safetensors: safetensors::Dtype::$safetensors, bounds: $bounds }),*]
    };
}

/// In the order of the variants.
static FACTS: [Facts; 13] = facts! {
    Bool ["bool", "bool", "b1"] U8 BOOL (0.0, 1.0);
    U8 ["uint8", "u8", "u1"] U8 U8 (0.0, u8::MAX as f64);
    I8 ["int8", "i8", "i1"] I64 I8 (i8::MIN as f64, i8::MAX as f64);
    U16 ["uint16", "u16", "u2"] U32 U16 (0.0, u16::MAX as f64);
    I16 ["int16", "i16", "i2"] I16 I16 (i16::MIN as f64, i16::MAX as f64);
    U32 ["uint32", "u32", "u4"] U32 U32 (0.0, u32::MAX as f64);
    I32 ["int32", "i32", "i4"] I32 I32 (i32::MIN as f64, i32::MAX as f64);
    U64 ["uint64", "u64", "u8"] I64 U64 (0.0, u64::MAX as f64);
    I64 ["int64", "i64", "i8"] I64 I64 (i64::MIN as f64, i64::MAX as f64);
    F16 ["float16", "f16", "f2"] F16 F16 (-65504.0, 65504.0);
    BF16 ["bfloat16", "bf16", ""] BF16 BF16 (half::bf16::MIN.to_f64_const(), half::bf16::MAX.to_f64_const());
    F32 ["float32", "f32", "f4"] F32 F32 (f32::MIN as f64, f32::MAX as f64);
    F64 ["float64", "f64", "f8"] F64 F64 (f64::MIN, f64::MAX);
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

    /// candle's equal, or else a wider type: bool → u8, u16 → u32, i8 and u64 → i64.
    pub fn to_candle(self) -> DType {
        self.facts().candle
    }

    /// Whether `f32` holds every value exactly.
    pub(crate) fn fits_f32(self) -> bool {
        self.size() <= 2 || self == Self::F32
    }

    /// NumPy's code without a byte order, such as `f4`. bf16 has none.
    pub(crate) fn numpy_code(self) -> Option<&'static str> {
        Some(self.facts().names[2]).filter(|code| !code.is_empty())
    }

    pub(crate) fn from_numpy_code(code: &str) -> Option<Self> {
        FACTS
            .iter()
            .map(|facts| facts.dtype)
            .find(|dtype| dtype.numpy_code() == Some(code))
    }

    pub(crate) fn to_safetensors(self) -> safetensors::Dtype {
        self.facts().safetensors
    }
}

/// NumPy's name, such as `float32`.
impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.facts().names[0])
    }
}

/// Reads the names of NumPy, PyTorch and Rust, and NumPy's codes. `u8` and `i8` are Rust's; `<u8` and `<i8` are NumPy's.
impl FromStr for Dtype {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = ["torch.", "numpy.", "np."]
            .iter()
            .find_map(|module| text.strip_prefix(module))
            .unwrap_or(text);
        let name = name.trim_end_matches('_').to_ascii_lowercase();
        let named = FACTS
            .iter()
            .find(|facts| facts.names[..2].contains(&&*name))
            .map(|facts| facts.dtype);
        named
            .or_else(|| Self::from_numpy_code(name.trim_start_matches(['<', '>', '|', '='])))
            .ok_or_else(|| {
                wording::unknown(
                    ErrorKind::Config,
                    "dtype",
                    text,
                    FACTS.iter().map(|facts| facts.names[0]),
                )
            })
    }
}

impl TryFrom<DType> for Dtype {
    type Error = Error;

    fn try_from(dtype: DType) -> Result<Self> {
        dtype.as_str().parse().map_err(|_| {
            Error::new(
                ErrorKind::Unsupported,
                format!("candle's {} has no host array type", dtype.as_str()),
            )
            .with_help("convert the tensor to f32 first")
        })
    }
}
