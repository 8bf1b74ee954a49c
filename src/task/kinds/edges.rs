use std::sync::Arc;

use super::Input;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::Representation;
use crate::task::values::Values;
use crate::task::values::color::luma;

/// The Sobel gradient of a colour image's brightness: `(H, W, 1)`, with 1 for a step from black to white or more.
#[derive(Clone, Debug)]
pub struct Edges {
    name: String,
    from: [String; 1],
}

impl Edges {
    /// Derived from the task `rgb`.
    pub fn new(name: impl Into<String>, rgb: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            from: [rgb.into()],
        }
    }

    pub(super) fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            from: super::inputs(keys, ["RGB"])?,
        })
    }
}

impl Representation for Edges {
    super::built_in!(channels: 1);

    fn dependencies(&self) -> &[String] {
        &self.from
    }

    fn bind(&self, inputs: &[&dyn Representation]) -> Result<Option<Arc<dyn Representation>>> {
        super::expect(inputs, &[Input::Image(3)])
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let ([height, width], white) = (inputs[0].size()?, inputs[0].white()?);
        let grey: Vec<f32> = inputs[0]
            .to_f32()?
            .as_chunks()
            .0
            .iter()
            .map(|&pixel| luma(pixel) / white)
            .collect();
        let around = |at: usize, len: usize| [at.saturating_sub(1), at, (at + 1).min(len - 1)];
        let gradient = |pixel: usize| {
            let [above, level, below] = around(pixel / width, height)
                .map(|y| around(pixel % width, width).map(|x| grey[y * width + x]));
            let across = above[2] - above[0] + 2.0 * (level[2] - level[0]) + below[2] - below[0];
            let down = below[0] - above[0] + 2.0 * (below[1] - above[1]) + below[2] - above[2];
            ((across * across + down * down).sqrt() / 4.0).clamp(0.0, 1.0)
        };
        Values::new((0..grey.len()).map(gradient).collect(), [height, width, 1])
    }
}
