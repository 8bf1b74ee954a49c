//! A small shared encoder with one head per task.
//!
//! It keeps to operations whose gradients candle gets right. So it enlarges by broadcasting, and
//! shrinks by strides.

use candle_core::{Module, Result, Tensor};
use candle_nn::{Conv2d, Conv2dConfig, GroupNorm, VarBuilder, conv2d, group_norm};

/// How many times smaller the fine features are than the input, and the coarse ones than the fine.
const FINE_STRIDE: usize = 4;
const COARSE_STRIDE: usize = 2;
/// The height and width of an input must be multiples of this.
pub const STRIDE: usize = FINE_STRIDE * COARSE_STRIDE;
/// The channels of all features.
const FEATURES: usize = 32;

struct Block {
    conv: Conv2d,
    norm: GroupNorm,
}

impl Block {
    fn new(inputs: usize, kernel: usize, stride: usize, weights: VarBuilder) -> Result<Self> {
        let config = Conv2dConfig {
            padding: (kernel - stride) / 2,
            stride,
            ..Default::default()
        };
        Ok(Self {
            conv: conv2d(inputs, FEATURES, kernel, config, weights.pp("conv"))?,
            norm: group_norm(4, FEATURES, 1e-5, weights.pp("norm"))?,
        })
    }
}

impl Module for Block {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        input.apply(&self.conv)?.apply(&self.norm)?.relu()
    }
}

/// Repeats each pixel `times` times along both axes.
fn enlarged(features: &Tensor, times: usize) -> Result<Tensor> {
    let (batch, channels, height, width) = features.dims4()?;
    let repeated = features
        .reshape((batch * channels, height, 1, width, 1))?
        .broadcast_as((batch * channels, height, times, width, times))?;
    repeated.reshape((batch, channels, height * times, width * times))
}

pub struct Model {
    fine: Block,
    coarse: [Block; 3],
    mix: Block,
    heads: Vec<Conv2d>,
}

impl Model {
    /// `heads` gives each one's name and channels.
    pub fn new<'a>(
        heads: impl Iterator<Item = (&'a str, usize)>,
        weights: VarBuilder,
    ) -> Result<Self> {
        let head = |(name, channels)| {
            let weights = weights.pp("heads").pp(name);
            conv2d(FEATURES, channels, 1, Default::default(), weights)
        };
        Ok(Self {
            fine: Block::new(3, FINE_STRIDE, FINE_STRIDE, weights.pp("fine"))?,
            coarse: [
                Block::new(FEATURES, COARSE_STRIDE, COARSE_STRIDE, weights.pp("down"))?,
                Block::new(FEATURES, 3, 1, weights.pp("context1"))?,
                Block::new(FEATURES, 3, 1, weights.pp("context2"))?,
            ],
            mix: Block::new(FEATURES, 3, 1, weights.pp("mix"))?,
            heads: heads.map(head).collect::<Result<_>>()?,
        })
    }

    /// Each head's prediction for `(B, 3, H, W)` images, at their size.
    pub fn forward(&self, rgb: &Tensor) -> Result<Vec<Tensor>> {
        let fine = rgb.apply(&self.fine)?;
        let mut coarse = fine.clone();
        for block in &self.coarse {
            coarse = coarse.apply(block)?;
        }
        let features = (fine + enlarged(&coarse, COARSE_STRIDE)?)?.apply(&self.mix)?;
        self.heads
            .iter()
            .map(|head| enlarged(&features.apply(head)?, FINE_STRIDE))
            .collect()
    }
}
