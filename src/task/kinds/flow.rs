//! The kind `flow`.

use serde_json::{Value, json};

use super::FromKeys;
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Fingerprint, Geometry, Representation, draw};
use crate::wording;

/// Optical flow in pixels, with holes: `(H, W, 2)`, x to the right and y down.
#[derive(Clone, Debug)]
#[must_use]
pub struct Flow {
    name: String,
    encoding: Option<FlowEncoding>,
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum FlowEncoding {
    Kitti,
    Vkitti,
}

impl FlowEncoding {
    fn dataset(self) -> &'static str {
        match self {
            Self::Kitti => "KITTI",
            Self::Vkitti => "Virtual KITTI",
        }
    }

    fn fingerprint(self) -> Fingerprint {
        Fingerprint::word(match self {
            Self::Kitti => "Kitti",
            Self::Vkitti => "Vkitti",
        })
    }
}

/// KITTI stores this for no motion, and this many steps for each pixel of motion.
const KITTI_ZERO: f32 = 32768.0;
const KITTI_STEPS: f32 = 64.0;
/// Virtual KITTI stores this for a motion across the whole image.
const VKITTI_LARGEST: f64 = 65535.0;

impl Flow {
    /// Flow that is stored as it is.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            encoding: None,
        }
    }

    /// Flow in KITTI's 16-bit PNGs: (stored − 32768) / 64, with no data where the third channel is
    /// 0.
    pub fn kitti(self) -> Self {
        Self {
            encoding: Some(FlowEncoding::Kitti),
            ..self
        }
    }

    /// Flow in Virtual KITTI's 16-bit PNGs: u = (2R / 65535 − 1)(W − 1) and v likewise from G and
    /// H, with no data where B is 0.
    pub fn vkitti(self) -> Self {
        Self {
            encoding: Some(FlowEncoding::Vkitti),
            ..self
        }
    }
}

impl FromKeys for Flow {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            encoding: keys.optional("encoding")?,
        })
    }
}

impl Representation for Flow {
    super::common_hooks!();

    fn channels(&self) -> usize {
        2
    }

    /// Virtual KITTI's unit depends on the height of the whole image.
    fn decodes_rows_alone(&self) -> bool {
        !matches!(self.encoding, Some(FlowEncoding::Vkitti))
    }

    fn geometry(&self) -> Geometry {
        Geometry::image()
            .with_holes()
            .in_pixels(Some(0), Some(1))
            .signed(Some(0), Some(1))
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        match self.encoding {
            Some(FlowEncoding::Kitti) => decode_kitti(&stored),
            Some(FlowEncoding::Vkitti) => decode_vkitti(&stored),
            None => decode_plain(stored),
        }
    }

    fn encode(&self, values: &Values) -> Result<Array> {
        match self.encoding {
            Some(FlowEncoding::Kitti) => encode_kitti(values),
            Some(FlowEncoding::Vkitti) => encode_vkitti(values),
            None => values.to_array(),
        }
    }

    fn quantizes(&self) -> bool {
        self.encoding.is_some()
    }

    /// From rest to the speed that nearly all pixels stay below.
    fn draw_range(&self, values: &Values) -> Result<[f32; 2]> {
        let flow = values.to_f32()?;
        let speeds = flow.as_chunks().0.iter().map(|&[u, v]| u.hypot(v));
        let [_, fast] = draw::percentiles(speeds, 0.01);
        Ok([0.0, fast.max(1e-6)])
    }

    fn draw(&self, values: &Values, range: [f32; 2]) -> Result<Array> {
        draw::paint(values, |flow| {
            let speed = draw::fraction(flow[0].hypot(flow[1]), range);
            wheel(flow[1].atan2(flow[0])).map(|hue| draw::byte(1.0 - speed * (1.0 - hue)))
        })
    }

    fn fingerprint(&self) -> Option<String> {
        let encoding = self.encoding.map(FlowEncoding::fingerprint);
        Fingerprint::of("Flow")
            .with("name", &self.name)
            .with("encoding", encoding)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({"kind": "flow", "encoding": self.encoding}))
    }
}

fn describe(stored: &Array) -> String {
    format!("{} {}", stored.dtype(), wording::shape(stored.shape()))
}

fn decode_plain(stored: Array) -> Result<Values> {
    let &[height, width, 3] = stored.shape() else {
        return Ok(stored.into());
    };
    if stored.dtype() == Dtype::U16 {
        let cause = format!("flow is (H, W, 2), not {}", describe(&stored));
        let help = "if this is KITTI's format, add \"encoding\": \"kitti\" to the task; \
                    for Virtual KITTI's, add \"encoding\": \"vkitti\"";
        return Err(Error::shape(cause).with_help(help));
    }
    // PFM cannot hold two channels, so flow is stored there with a third that is zero.
    if stored.dtype() == Dtype::F32 {
        let numbers = stored.to_vec::<f32>()?;
        let (pixels, _) = numbers.as_chunks();
        if pixels.iter().all(|&[_, _, third]| third == 0.0) {
            let first_two = [(height, 3 * width as isize), (width, 3), (2, 1)];
            return Ok(stored.strided(0, &first_two)?.into());
        }
    }
    Ok(stored.into())
}

/// The height and width of a picture in one of the 16-bit encodings.
fn encoded_size(stored: &Array, encoding: FlowEncoding) -> Result<[usize; 2]> {
    let (Dtype::U16, &[height @ (1..), width @ (1..), 3]) = (stored.dtype(), stored.shape()) else {
        let dataset = encoding.dataset();
        let cause = format!(
            "{dataset} flow is uint16 (H, W, 3), not {}",
            describe(stored)
        );
        let help =
            "a program that saves 8 bits has spoilt it, or \"encoding\" does not belong here";
        return Err(Error::shape(cause).with_help(help));
    };
    Ok([height, width])
}

fn decode_kitti(stored: &Array) -> Result<Values> {
    let [height, width] = encoded_size(stored, FlowEncoding::Kitti)?;
    let flow_of = |&[u, v, is_known]: &[f32; 3]| {
        if is_known == 0.0 {
            [f32::NAN; 2]
        } else {
            [u, v].map(|steps| (steps - KITTI_ZERO) / KITTI_STEPS)
        }
    };
    let numbers = stored.to_vec()?;
    let flow = numbers.as_chunks().0.iter().flat_map(flow_of).collect();
    Values::new(flow, [height, width, 2])
}

fn encode_kitti(values: &Values) -> Result<Array> {
    let [height, width] = values.size()?;
    let steps = |pixels: f32| (pixels * KITTI_STEPS + KITTI_ZERO).round() as u16;
    let stored_of = |&[u, v]: &[f32; 2]| [steps(u), steps(v), u16::from(!u.is_nan())];
    let flow = values.to_f32()?;
    let stored = flow.as_chunks().0.iter().flat_map(stored_of).collect();
    Array::new(stored, [height, width, 3])
}

fn decode_vkitti(stored: &Array) -> Result<Values> {
    let [height, width] = encoded_size(stored, FlowEncoding::Vkitti)?;
    let pixels = |steps: u16, side: usize| {
        let share = 2.0 * f64::from(steps) / VKITTI_LARGEST - 1.0;
        (share * (side - 1) as f64) as f32
    };
    let flow_of = |&[u, v, is_known]: &[u16; 3]| {
        if is_known == 0 {
            [f32::NAN; 2]
        } else {
            [pixels(u, width), pixels(v, height)]
        }
    };
    let numbers = stored.to_vec()?;
    let flow = numbers.as_chunks().0.iter().flat_map(flow_of).collect();
    Values::new(flow, [height, width, 2])
}

fn encode_vkitti(values: &Values) -> Result<Array> {
    let [height, width] = values.size()?;
    let steps = |pixels: f32, side: usize| {
        let share = f64::from(pixels) / (side - 1) as f64;
        ((share + 1.0) / 2.0 * VKITTI_LARGEST).round() as u16
    };
    let stored_of =
        |&[u, v]: &[f32; 2]| [steps(u, width), steps(v, height), u16::from(!u.is_nan())];
    let flow = values.to_f32()?;
    let stored = flow.as_chunks().0.iter().flat_map(stored_of).collect();
    Array::new(stored, [height, width, 3])
}

/// The Middlebury colour wheel (Baker et al.): red to the right, then yellow down, blue left and
/// violet up.
fn wheel(angle: f32) -> [f32; 3] {
    // Each corner of the colour cube, with the number of steps from it to the next.
    const CORNERS: [([f32; 3], f32); 6] = [
        ([1., 0., 0.], 15.),
        ([1., 1., 0.], 6.),
        ([0., 1., 0.], 4.),
        ([0., 1., 1.], 11.),
        ([0., 0., 1.], 13.),
        ([1., 0., 1.], 6.),
    ];
    // The wheel has 55 colours, and a full turn goes from the first to the last.
    const STEPS_PER_TURN: f32 = 54.0;
    let mut step = (angle / std::f32::consts::TAU).rem_euclid(1.0) * STEPS_PER_TURN;
    for (corner, (from, steps)) in CORNERS.into_iter().enumerate() {
        if step <= steps {
            let to = CORNERS[(corner + 1) % CORNERS.len()].0;
            return [0, 1, 2]
                .map(|channel| from[channel] + (to[channel] - from[channel]) * step / steps);
        }
        step -= steps;
    }
    CORNERS[0].0
}
