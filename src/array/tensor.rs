//! Turns arrays into candle's tensors and back.

use candle_core::{DType, Device, Tensor, WithDType};
use half::{bf16, f16};

use super::{Array, Dtype, Element};
use crate::error::{Error, ErrorKind, Result};

/// Calls a generic function with the Rust type of a dtype that [`Dtype::to_candle`] returned.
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
    /// A tensor with the same values, in [`Dtype::to_candle`].
    ///
    /// A `u64` that `i64` cannot hold is an error.
    pub fn to_tensor(&self, device: &Device) -> Result<Tensor> {
        if self.dtype() == Dtype::U64 {
            check_fits_i64(&self.to_vec()?)?;
        }
        with_candle_element!(self.dtype().to_candle(), upload(self, device))
    }

    /// A copy of a tensor from any device.
    pub fn from_tensor(tensor: &Tensor) -> Result<Self> {
        let dtype = Dtype::try_from(tensor.dtype())?;
        with_candle_element!(dtype.to_candle(), download(tensor))
    }
}

fn check_fits_i64(values: &[u64]) -> Result<()> {
    let Some(value) = values.iter().find(|&&value| i64::try_from(value).is_err()) else {
        return Ok(());
    };
    let message = format!("{value} does not fit i64, candle's widest integer");
    Err(Error::new(ErrorKind::Unsupported, message).with_help("cast the array to float64 first"))
}

fn upload<T: Element + WithDType>(array: &Array, device: &Device) -> Result<Tensor> {
    let elements = array.to_vec::<T>()?;
    Ok(Tensor::from_vec(elements, array.shape(), device)?)
}

fn download<T: Element + WithDType>(tensor: &Tensor) -> Result<Array> {
    let elements = tensor.flatten_all()?.to_vec1::<T>()?;
    Array::new(elements, tensor.dims())
}
