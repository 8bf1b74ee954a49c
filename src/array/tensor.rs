//! The edge between arrays and candle.

use candle_core::{DType, Device, Tensor, WithDType};
use half::{bf16, f16};

use super::{Array, Dtype, Element};
use crate::error::{Error, ErrorKind, Result};

macro_rules! with_candle_element {
    ($dtype:expr, $function:ident $arguments:tt) => {
        match $dtype {
            DType::U8 => $function::<u8> $arguments,
            DType::U32 => $function::<u32> $arguments,
            DType::I16 => $function::<i16> $arguments,
            DType::I32 => $function::<i32> $arguments,
            DType::I64 => $function::<i64> $arguments,
            DType::F16 => $function::<f16> $arguments,
            DType::BF16 => $function::<bf16> $arguments,
            DType::F32 => $function::<f32> $arguments,
            _ => $function::<f64> $arguments,
        }
    };
}

impl Array {
    /// A tensor with the same values, in [`Dtype::to_candle`]. A `u64` that `i64` cannot hold is an error.
    pub fn to_tensor(&self, device: &Device) -> Result<Tensor> {
        fn upload<T: Element + WithDType>(array: &Array, device: &Device) -> Result<Tensor> {
            Ok(Tensor::from_vec(
                array.to_vec::<T>()?,
                array.shape(),
                device,
            )?)
        }
        if self.dtype() == Dtype::U64
            && let Some(value) = self
                .to_vec::<u64>()?
                .into_iter()
                .find(|&value| i64::try_from(value).is_err())
        {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("{value} does not fit i64, candle's widest integer"),
            )
            .with_help("cast the array to float64 first"));
        }
        with_candle_element!(self.dtype().to_candle(), upload(self, device))
    }

    /// A copy of a tensor from any device.
    pub fn from_tensor(tensor: &Tensor) -> Result<Self> {
        fn download<T: Element + WithDType>(tensor: &Tensor) -> Result<Array> {
            Array::new(tensor.flatten_all()?.to_vec1::<T>()?, tensor.dims())
        }
        with_candle_element!(
            Dtype::try_from(tensor.dtype())?.to_candle(),
            download(tensor)
        )
    }
}
