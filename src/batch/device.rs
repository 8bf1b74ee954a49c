//! What differs between the devices that batches are delivered on.

use candle_core::Device;

use crate::array::Dtype;
use crate::error::Result;

/// Whether a device can widen and normalize values that are delivered as `dtype`.
pub(super) fn can_convert_on(device: &Device, dtype: Dtype) -> bool {
    match device {
        Device::Cpu => true,
        Device::Cuda(_) => dtype != Dtype::BF16 || has_bf16_kernels(device),
        // Its kernels use fast math, in which the comparisons that find NaN are not reliable.
        Device::Metal(_) => false,
    }
}

/// candle's bf16 kernels need compute capability 8.0.
#[cfg(feature = "cuda")]
fn has_bf16_kernels(device: &Device) -> bool {
    let Ok(cuda) = device.as_cuda_device() else {
        return false;
    };
    let capability = cuda.cuda_stream().context().compute_capability();
    capability.is_ok_and(|(major, _)| major >= 8)
}

/// Without the `cuda` feature the GPU cannot be asked, even if candle was built for it.
#[cfg(not(feature = "cuda"))]
fn has_bf16_kernels(_: &Device) -> bool {
    false
}

/// Waits for this thread's uploads, before a batch leaves the thread.
///
/// CUDA has a stream for each thread. Metal has one queue for all, which keeps the order by itself.
/// Waiting there would wait for the trainer's work too, and can drop the trainer's fences.
pub(super) fn finish_uploads(device: &Device) -> Result<()> {
    if device.is_cuda() {
        device.synchronize()?;
    }
    Ok(())
}
