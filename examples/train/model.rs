//! A small shared encoder with one head per task.
//!
//! It keeps to ops whose gradients candle has right: it enlarges by broadcasting, and shrinks by strides.

use candle_core::{Module, Result, Tensor};
use candle_nn::{Conv2d, Conv2dConfig, GroupNorm, VarBuilder, conv2d, group_norm};

/// The height and width of an input must be multiples of this.
pub const STRIDE: usize = 8;
const WIDTH: usize = 32;

struct Block(Conv2d, GroupNorm);

impl Block {
    fn new(
        [from, to]: [usize; 2],
        kernel: usize,
        stride: usize,
        weights: VarBuilder,
    ) -> Result<Self> {
        let config = Conv2dConfig {
            padding: (kernel - stride) / 2,
            stride,
            ..Default::default()
        };
        Ok(Self(
            conv2d(from, to, kernel, config, weights.pp("conv"))?,
            group_norm(4, to, 1e-5, weights.pp("norm"))?,
        ))
    }
}

impl Module for Block {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        input.apply(&self.0)?.apply(&self.1)?.relu()
    }
}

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
        let block = |name: &str, from, kernel, stride| {
            Block::new([from, WIDTH], kernel, stride, weights.pp(name))
        };
        let head = |(name, channels)| {
            conv2d(
                WIDTH,
                channels,
                1,
                Default::default(),
                weights.pp("heads").pp(name),
            )
        };
        Ok(Self {
            fine: block("fine", 3, 4, 4)?,
            coarse: [
                block("down", WIDTH, 2, 2)?,
                block("context1", WIDTH, 3, 1)?,
                block("context2", WIDTH, 3, 1)?,
            ],
            mix: block("mix", WIDTH, 3, 1)?,
            heads: heads.map(head).collect::<Result<_>>()?,
        })
    }

    /// Each head's prediction for `(B, 3, H, W)` images, at their size.
    pub fn forward(&self, rgb: &Tensor) -> Result<Vec<Tensor>> {
        let fine = rgb.apply(&self.fine)?;
        let coarse = self
            .coarse
            .iter()
            .try_fold(fine.clone(), |features, block| features.apply(block))?;
        let features = (fine + enlarged(&coarse, 2)?)?.apply(&self.mix)?;
        self.heads
            .iter()
            .map(|head| enlarged(&features.apply(head)?, 4))
            .collect()
    }
}
