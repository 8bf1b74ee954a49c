//! The spaces that depth can be delivered in.

use candle_core::{DType, Tensor};

use super::values::Values;
use crate::error::Result;

/// What is delivered for a depth. It is applied after the steps and before normalization.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Space {
    /// The depth itself.
    #[default]
    Linear,
    /// Its natural logarithm. Depth that is not positive becomes a hole.
    Log,
    /// 1 / depth. Depth that is not positive becomes a hole.
    Inverse,
}

impl Space {
    /// Takes depths into this space.
    pub(crate) fn apply(self, depths: &mut [f32]) {
        let convert = match self {
            Self::Linear => return,
            Self::Log => f32::ln,
            Self::Inverse => f32::recip,
        };
        for depth in depths {
            let is_known = *depth > 0.0 && depth.is_finite();
            *depth = if is_known { convert(*depth) } else { f32::NAN };
        }
    }

    /// Linear depths in this space, as statistics see them.
    pub(crate) fn of_values(self, depths: &Values) -> Result<Values> {
        if self == Self::Linear {
            return Ok(depths.clone());
        }
        let mut numbers = depths.to_f32()?;
        self.apply(&mut numbers);
        Values::new(numbers, depths.shape())
    }

    /// As [`apply`](Self::apply), on any device.
    pub(super) fn apply_to_tensor(self, depths: &Tensor) -> Result<Tensor> {
        let convert = match self {
            Self::Linear => return Ok(depths.clone()),
            Self::Log => Tensor::log,
            Self::Inverse => Tensor::recip,
        };
        let depths = depths.to_dtype(DType::F32)?;
        let is_known = depths.gt(0f32)?.mul(&depths.le(f32::MAX)?)?;
        let holes = Tensor::full(f32::NAN, depths.shape(), depths.device())?;
        Ok(is_known.where_cond(&convert(&depths)?, &holes)?)
    }

    /// The linear depths of values in this space.
    pub(super) fn undo_on_tensor(self, values: &Tensor) -> Result<Tensor> {
        let convert = match self {
            Self::Linear => return Ok(values.clone()),
            Self::Log => Tensor::exp,
            Self::Inverse => Tensor::recip,
        };
        Ok(convert(&values.to_dtype(DType::F32)?)?)
    }

    /// Its name in a manifest. Packs hold hashes of it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::Log => "log",
            Self::Inverse => "inverse",
        }
    }
}
