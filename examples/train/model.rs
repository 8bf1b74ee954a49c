//! A small shared encoder with one head per task.
//!
//! It keeps to operations whose gradients candle gets right. So it enlarges by `loss::upsample`,
//! and shrinks by strides.

use candle_core::{Module, Result, Tensor, bail};
use candle_multitask::{Task, loss};
use candle_nn::{Conv2d, Conv2dConfig, GroupNorm, VarBuilder, conv2d, group_norm};

use crate::input::Input;
use crate::motion::{SHIFTS, matching_costs};
use crate::targets::is_flow;

/// How many times smaller the fine features are than the input, and the coarse ones than the fine.
const FINE_STRIDE: usize = 4;
const COARSE_STRIDE: usize = 2;
/// The height and width of an input must be multiples of this.
pub const STRIDE: usize = FINE_STRIDE * COARSE_STRIDE;
/// The channels of all features.
const FEATURES: usize = 32;
const NORM_GROUPS: usize = 4;
const NORM_EPSILON: f64 = 1e-5;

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
            norm: group_norm(NORM_GROUPS, FEATURES, NORM_EPSILON, weights.pp("norm"))?,
        })
    }
}

impl Module for Block {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        input.apply(&self.conv)?.apply(&self.norm)?.relu()
    }
}

/// Enlarges by a whole number, with gradients.
fn enlarged(features: &Tensor, times: usize) -> Result<Tensor> {
    let (_, _, height, width) = features.dims4()?;
    Ok(loss::upsample(features, [height * times, width * times])?)
}

/// Turns the shared features of the first frame, and its matches in the second, into the features
/// that flow is predicted from.
struct MotionEncoder {
    coarse: [Block; 2],
    mix: Block,
}

impl MotionEncoder {
    fn new(weights: VarBuilder) -> Result<Self> {
        Ok(Self {
            coarse: [
                Block::new(SHIFTS, COARSE_STRIDE, COARSE_STRIDE, weights.pp("down"))?,
                Block::new(FEATURES, 3, 1, weights.pp("context"))?,
            ],
            mix: Block::new(FEATURES, 1, 1, weights.pp("mix"))?,
        })
    }

    fn forward(&self, input: &Input, features: &Tensor) -> Result<Tensor> {
        let Some(second) = &input.second else {
            bail!("flow takes two frames");
        };
        let costs = matching_costs(&input.first, second, FINE_STRIDE)?;
        (features + context(&self.coarse, &costs)?)?.apply(&self.mix)
    }
}

/// Runs blocks of which the first shrinks its input, and enlarges the result again.
fn context(blocks: &[Block], fine: &Tensor) -> Result<Tensor> {
    let mut coarse = fine.clone();
    for block in blocks {
        coarse = coarse.apply(block)?;
    }
    enlarged(&coarse, COARSE_STRIDE)
}

struct Head {
    /// Only flow has one.
    motion: Option<MotionEncoder>,
    output: Conv2d,
}

impl Head {
    fn new(task: &Task, weights: VarBuilder) -> Result<Self> {
        let motion = if is_flow(task) {
            Some(MotionEncoder::new(weights.pp("motion"))?)
        } else {
            None
        };
        let output = conv2d(FEATURES, task.channels(), 1, Default::default(), weights)?;
        Ok(Self { motion, output })
    }

    fn forward(&self, input: &Input, shared: &Tensor) -> Result<Tensor> {
        let features = match &self.motion {
            Some(motion) => motion.forward(input, shared)?,
            None => shared.clone(),
        };
        enlarged(&features.apply(&self.output)?, FINE_STRIDE)
    }
}

pub struct Model {
    fine: Block,
    coarse: [Block; 3],
    mix: Block,
    heads: Vec<Head>,
}

impl Model {
    pub fn new(targets: &[&Task], weights: VarBuilder) -> Result<Self> {
        let mut heads = Vec::new();
        for task in targets {
            heads.push(Head::new(task, weights.pp("heads").pp(task.name()))?);
        }
        Ok(Self {
            fine: Block::new(3, FINE_STRIDE, FINE_STRIDE, weights.pp("fine"))?,
            coarse: [
                Block::new(FEATURES, COARSE_STRIDE, COARSE_STRIDE, weights.pp("down"))?,
                Block::new(FEATURES, 3, 1, weights.pp("context1"))?,
                Block::new(FEATURES, 3, 1, weights.pp("context2"))?,
            ],
            mix: Block::new(FEATURES, 3, 1, weights.pp("mix"))?,
            heads,
        })
    }

    /// Each head's prediction for the first frame, at its size.
    pub fn forward(&self, input: &Input) -> Result<Vec<Tensor>> {
        let fine = input.first.apply(&self.fine)?;
        let features = (&fine + context(&self.coarse, &fine)?)?.apply(&self.mix)?;
        let predict = |head: &Head| head.forward(input, &features);
        self.heads.iter().map(predict).collect()
    }
}
