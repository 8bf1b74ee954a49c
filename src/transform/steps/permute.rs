//! The step `permute`.

use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::{ChannelOrder, Task};

/// Delivers images as contiguous `(C, H, W)`. Class indices, masks, cameras and vectors keep their
/// shapes.
#[doc(alias = "ToTensor")]
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Permute {
    bgr: bool,
}

impl Permute {
    /// Channels first, in their order.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the channels of colour images are also reversed.
    pub fn bgr(self, bgr: bool) -> Self {
        Self { bgr }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Self> {
        let bgr = keys.optional("bgr")?.unwrap_or(false);
        Ok(Self { bgr })
    }

    pub(crate) fn order_of(&self, task: &Task) -> ChannelOrder {
        if self.bgr && task.geometry().is_color() {
            ChannelOrder::FirstReversed
        } else {
            ChannelOrder::First
        }
    }
}
