//! Nested values to tensors, host arrays and plain lists.
//!
//! These are the conversions of MONAI, mmcv and TRI. The manual maps their Python calls to ours.
//!
//! - A dtype that candle lacks is widened in a tensor: bool to u8, u16 to u32, and i8 and u64 to
//!   i64. A u64 that does not fit is an error.
//! - A tensor keeps its gradients through casts between floats, and when a list is stacked. A value
//!   that a safe cast clamps gets the gradient 0.
//! - When a list is stacked, mixed dtypes are widened, so `[1, 2.5]` becomes floats.
//! - A dtype's name is parsed with `u8` and `i8` as Rust's types of one byte. NumPy's codes for
//!   eight bytes need their byte order: `<u8`, `<i8`.
//!
//! ```
//! use candle_multitask::convert::{Conversion, Value};
//!
//! let value = Value::from(serde_json::json!({"pose": [[1, 0], [0, 1]], "name": "left"}));
//! let tensors = Conversion::new().wrap_sequence(true).to_tensors(&value)?;
//! assert_eq!(tensors.at("pose")?.as_tensor().unwrap().dims(), [2, 2]);
//! # Ok::<(), candle_multitask::Error>(())
//! ```

mod conversion;
mod tensors;
mod value;

pub use conversion::Conversion;
pub use tensors::{
    Rule, SampleRules, image_to_tensor, to_tensor, to_tensor_by_keys, to_tensor_sample,
};
pub use value::{Container, Metadata, Origin, Value};
