//! Nested values to tensors, host arrays and plain lists.
//!
//! `docs/conversions.md` maps the Python calls to these.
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
mod lists;
mod origin;
mod sample_rules;
mod tensors;
mod value;

pub use conversion::Conversion;
pub use origin::{Container, Metadata, Origin};
pub use sample_rules::{Rule, SampleRules, to_tensor_sample};
pub use tensors::{image_to_tensor, to_tensor, to_tensor_by_keys};
pub use value::Value;
