//! The kind `edges`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{FromKeys, InputRole, check_inputs, input_names};
use crate::error::Result;
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::values::color::luma;
use crate::task::{Fingerprint, Representation};

/// The Sobel gradient of a colour image's brightness: `(H, W, 1)`, with 1 for a step from black to
/// white or more.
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
}

impl FromKeys for Edges {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            from: input_names(keys, ["RGB"])?,
        })
    }
}

impl Representation for Edges {
    super::common_hooks!(channels: 1);

    fn dependencies(&self) -> &[String] {
        &self.from
    }

    fn bind(&self, inputs: &[&dyn Representation]) -> Result<Option<Arc<dyn Representation>>> {
        check_inputs(inputs, &[InputRole::Image { channels: 3 }])?;
        Ok(None)
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let [height, width] = inputs[0].size()?;
        let colors = inputs[0].color_range()?;
        let pixels = inputs[0].to_f32()?;
        let brightness = |&pixel: &[f32; 3]| luma(colors.level(pixel)) / colors.span();
        let grey: Vec<f32> = pixels.as_chunks().0.iter().map(brightness).collect();

        let mut edges = Vec::with_capacity(grey.len());
        for y in 0..height {
            let rows = neighbours(y, height);
            for x in 0..width {
                let columns = neighbours(x, width);
                let patch = rows.map(|row| columns.map(|column| grey[row * width + column]));
                edges.push(sobel(patch));
            }
        }
        Values::new(edges, [height, width, 1])
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Edges")
            .with("name", &self.name)
            .with("from", &self.from)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({"kind": "edges", "from": self.from}))
    }
}

/// A position and those on either side of it. The border pixel repeats beyond the edge.
fn neighbours(position: usize, length: usize) -> [usize; 3] {
    [
        position.saturating_sub(1),
        position,
        (position + 1).min(length - 1),
    ]
}

/// The length of the gradient in a 3×3 patch. A step from 0 to 1 gives 1.
fn sobel([above, level, below]: [[f32; 3]; 3]) -> f32 {
    let across = above[2] - above[0] + 2.0 * (level[2] - level[0]) + below[2] - below[0];
    let down = below[0] - above[0] + 2.0 * (below[1] - above[1]) + below[2] - above[2];
    ((across * across + down * down).sqrt() / 4.0).clamp(0.0, 1.0)
}
